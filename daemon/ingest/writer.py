"""The commit: every change to the store and the windows, in the one order that loses nothing.

`CommitQueue` is a group commit: what arrives during one commit shares the next. It runs `StoreWriter` on a single
thread, so no two changes overlap. The steps of a commit are in `StoreWriter.commit`:

1. Admit: sort the events into due, held until due, and rejected.
2. Store them, with the positions of the files that they came from.
3. Commit to disk, with a sync.
4. Hand the due events to their windows.
5. Acknowledge. This is the caller's step, once `CommitQueue.commit` has returned. There are four callers:
   `MqttConsumer` (ingest/mqtt.py) sends the PUBACKs, `Posts` (ingest/posts.py) replies to
   each POST, `follow_files` (ingest/files.py) reads on, and `take_batch` (ingest/importing.py) answers `import`.

A crash before step 3 has ended stores nothing, and the input comes again. After it, the next start reads the events
from the store, and input that comes again is a repeat.

Long jobs (compaction, sealing, checkpoints, `forget`, rebuilding a window) run on the same thread in short turns, so
commits go on meanwhile.
"""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from trodden.connectors.decoded import Decoded
from trodden.connectors.store.database import (
    CACHE_FOLDER,
    migrate,
    remove_stale_caches,
    shrink,
    transaction,
    truncate_wal,
)
from trodden.connectors.store.event_log import Batch, EventLog, SetAside, StoredStream, TimeSlice, stored_streams
from trodden.core.arrays import Ints, Mask
from trodden.core.events import concat_events
from trodden.core.times import retention_text
from trodden.core.window.dedup import repeat_finder, without_rows
from trodden.daemon.ingest.admission import Admission, AdmissionPolicy, held_back_text, set_window
from trodden.daemon.ingest.checkpoints import Checkpoints
from trodden.daemon.ingest.forgetting import Erased, Erasure
from trodden.daemon.ingest.stream import NewWindow, Stream
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import Health, log
from trodden.daemon.runtime.metrics import Metrics

T = TypeVar("T")
Turns = Iterator[Callable[[], object] | None]
"""A long job. Each `next` is one turn on the store's thread, and may give work to do off it before the next."""

_MERGES_A_TURN = 8
_HARMLESS_REPEATS = 100_000
_MAINTENANCE_SECONDS = 0.25
_RETRY_SECONDS = 1
_PROGRESS_SECONDS = 5


def run_turns(turns: Turns) -> None:
    """Do a long job at once, where no commit can be waiting."""
    for work in turns:
        if work:
            work()


class StoreUnavailable(Exception):
    """The disk is full or read-only. Nothing of the failed change was stored."""


@dataclass(frozen=True)
class StreamBatch:
    stream: Stream
    decoded: Decoded
    positions: Mapping[str, bytes | None] = field(default_factory=dict)
    """How far followed files have been read, with these events."""
    set_aside: SetAside | None = None
    """A message to keep undecoded."""


@dataclass(frozen=True)
class CommitResult:
    accepted: int
    """The events that count, and those `in_future` that will."""
    rejected: Counter[str]
    in_future: int
    exceptions: list[tuple[str, Ints]]
    """As in `Admission`."""


class StoreWriter:
    """Belongs to the store's thread."""

    def __init__(self, database: sqlite3.Connection, streams: Sequence[Stream]) -> None:
        self._database = database
        self._stored = {stream: EventLog(database, stream.name) for stream in streams}
        self._state = Path(database.execute("PRAGMA database_list").fetchone()[2]).parent
        self._checkpoints = {stream: Checkpoints(database, stream, self._state / CACHE_FOLDER) for stream in streams}
        self._policies: dict[Stream, AdmissionPolicy] = {}
        self._to_compact = set(streams)
        self._to_rebuild: set[Stream] = set()
        """Their windows are damaged, or may have something that the store no longer has."""
        self._distinct_at_least: Counter[Stream] = Counter()
        self._recounts = {stream: clock.Throttle(factor=50, longest=60) for stream in streams}

    def load(self) -> list[StoredStream]:
        """Fill the windows, and return the stored streams that have events but are not in the config.

        All events are checked before any change to the store is committed.
        """
        with transaction(self._database):
            migrate(self._database)
            for stream, stored in self._stored.items():
                stored.register(stream.config.entry.name)
                stored.check()
                set_window(stored, stream.config.settings.window)
        self._seal_backlog()
        for stream in self._stored:
            stream.replace_window(self._first_window(stream))
            events, kept = stream.snapshot_blocking().events, retention_text(stream.config.settings.window)
            log.info("%s: has %s events, and %s", stream.name, f"{events:,}", kept)
            self._tell_of_held_back(stream)
            self._read_set_aside(stream)
        with suppress(OSError):
            self._remove_stale_caches()
        running = {stream.name for stream in self._stored}
        return [found for found in stored_streams(self._database) if found.events and found.name not in running]

    def _first_window(self, stream: Stream) -> NewWindow:
        """Fill a window from the stream's checkpoint and the events after it, or else from all events."""
        stored, edge = self._stored[stream], self._read_policy(stream).retention.edge
        if restored := self._checkpoints[stream].restored_window(edge):
            window, generation = restored
            window.add(stored.events_after(generation))
            return window
        if stored.checkpoint():
            with transaction(self._database):
                stored.set_checkpoint(None)
        with suppress(OSError):
            self._remove_stale_caches()  # first, since the new one needs the room
        window = self._checkpoints[stream].empty_window(edge)
        window.add(stored.events())
        return window

    def _remove_stale_caches(self) -> None:
        in_use = [stream.cache.folder.name for stream in self._stored if stream.cache]
        remove_stale_caches(self._database, self._state, in_use)

    def _seal_backlog(self) -> None:
        """Compress what a store of format 1 holds, and give the space back. The store is whole without that."""
        try:
            for stream, stored in self._stored.items():
                total, told = stored.count_unsealed(), float("-inf")
                while ids := stored.batches_to_seal():
                    if time.monotonic() - told > _PROGRESS_SECONDS:
                        done, told = 1 - stored.count_unsealed() / total, time.monotonic()
                        log.info("%s: compressing %s stored events; %d%% done", stream.name, f"{total:,}", 100 * done)
                    run_turns(self._seal(stored, ids))
            shrink(self._database)
        except sqlite3.OperationalError as error:
            log.warning("the store is not compacted now, which loses nothing: %s", error)

    def positions(self, stream: Stream) -> dict[str, bytes]:
        return self._stored[stream].positions()

    # Commits

    def commit(self, batches: Sequence[StreamBatch]) -> list[CommitResult]:
        """Take steps 1 to 4 for these batches. If it fails before step 4, nothing has changed."""
        policies = dict(self._policies)
        admissions: list[Admission] = []
        not_yet_in_window: Counter[Stream] = Counter()
        with transaction(self._database):
            for batch in batches:
                stream, events, stored = batch.stream, batch.decoded.events, self._stored[batch.stream]
                # 1. Admit.
                room = stream.room_for_timeless(events, not_yet_in_window[stream])
                policies[stream], admission = policies[stream].admit(events, room)
                not_yet_in_window[stream] += admission.due.num_rows
                admissions.append(admission)
                # 2. Store.
                admission.store(stored)
                stored.move_positions(policies[stream].tombstones.storable(batch.positions))
                if batch.set_aside:
                    stored.add_set_aside(batch.set_aside)
        # 3. The end of the block above has committed to disk.
        results = []
        for batch, admission in zip(batches, admissions, strict=True):
            # 4. Hand to the window.
            stream, in_future = batch.stream, admission.in_future
            accepted = self._hand_over(stream, policies[stream], admission) + in_future.num_rows
            stream.intake.count(batch.decoded, accepted, in_future)
            rejected = batch.decoded.rejected + admission.rejected
            results.append(CommitResult(accepted, rejected, in_future.num_rows, admission.exceptions))
            if batch.set_aside:
                self._read_set_aside(stream)
        return results

    def _hand_over(self, stream: Stream, policy: AdmissionPolicy, admission: Admission) -> int:
        """Give the window what has been committed, and return how many of those events count."""
        self._set_policy(stream, policy)
        self._to_compact.add(stream)
        counted: int = admission.due.num_rows
        if counted:
            counted -= admission.reject_pushed_out(stream.add(admission.due))
        if admission.rejected:
            stream.intake.count_rejected(admission.rejected, admission.samples)
        if admission.pin and not self._recounts[stream].rest:
            self._tell_of_held_back(stream)
        return counted

    def _set_policy(self, stream: Stream, policy: AdmissionPolicy) -> None:
        self._policies[stream] = policy
        stream.intake.set_in_future(policy.in_future)

    def _read_policy(self, stream: Stream) -> AdmissionPolicy:
        self._set_policy(stream, AdmissionPolicy.of(self._stored[stream], stream.config.settings))
        return self._policies[stream]

    def _tell_of_held_back(self, stream: Stream) -> None:
        policy = self._policies[stream]
        with self._recounts[stream].timed():
            count = policy.pins and self._stored[stream].count_between(policy.deletion_edge, policy.retention.edge)
        if count:
            is_new = all(notice["key"] != "held_back" for notice in stream.notices.current())
            stream.notices.post("held_back", held_back_text(count, max(policy.pins).until), log=is_new)
        else:
            stream.notices.clear("held_back")

    def _read_set_aside(self, stream: Stream) -> None:
        stream.set_aside = frozenset((found.topic, found.payload) for found in self._stored[stream].set_aside())
        if count := len(stream.set_aside):
            messages = "1 message is" if count == 1 else f"{count:,} messages are"
            cause = "set aside, since the daemon kept dying while it decoded them; see `trodden set-aside`"
            stream.notices.post("set_aside", f"{messages} {cause}", "error")
        else:
            stream.notices.clear("set_aside")

    def probe(self) -> None:
        """Write about as much as a commit does, and take it back."""
        with transaction(self._database):
            self._database.execute("REPLACE INTO positions VALUES ('', '', zeroblob(65536))")
        with transaction(self._database):
            self._database.execute("DELETE FROM positions WHERE stream = ''")

    # Maintenance

    def needs_maintenance(self) -> bool:
        """Any thread may ask."""
        return bool(self._to_compact or self._to_rebuild) or any(
            policy.has_due_events
            or policy.has_ended_pins
            or stream.is_damaged
            or self._checkpoints[stream].is_due(policy.retention.edge)
            for stream, policy in tuple(self._policies.items())
        )

    def hurry_checkpoints(self) -> None:
        """Let no checkpoint wait for its rest, since the input has ended."""
        for checkpoints in self._checkpoints.values():
            checkpoints.throttle.charge(0)

    def maintaining(self) -> Turns:
        """Do a bounded share of releasing due events, ending pins, checkpoints, compacting, sealing and expiring."""
        for stream, stored in self._stored.items():
            if stream.is_damaged and stream not in self._to_rebuild:
                log.warning("%s: its cache is damaged, so its window is being rebuilt from the store", stream.name)
                self._to_rebuild.add(stream)
            with suppress(OSError):  # of deleting the old cache, which the next start tries again
                yield from self._rebuild(stream)
            if self._checkpoints[stream].is_due(edge := self._policies[stream].retention.edge):
                yield from self._checkpoints[stream].making(edge)
            if self._policies[stream].has_due_events:
                self._release(stream)
            if self._policies[stream].has_ended_pins:
                with transaction(self._database):
                    stored.drop_pins(clock.now())
                self._set_policy(stream, replace(self._policies[stream], pins=frozenset(stored.pins())))
                self._tell_of_held_back(stream)
                self._to_compact.add(stream)
        for stream in tuple(self._to_compact):
            stored, policy = self._stored[stream], self._policies[stream]
            if groups := stored.batches_to_compact(policy.deletion_edge, policy.retention.length // 10):
                with transaction(self._database):
                    for ids in groups[:_MERGES_A_TURN]:
                        stored.merge(ids, policy.deletion_edge)
                continue
            if ids := stored.batches_to_seal():
                yield from self._seal(stored, ids)
                continue
            self._to_compact.discard(stream)
            if policy.pins and not self._recounts[stream].rest:
                self._tell_of_held_back(stream)
            yield from self._drop_repeats(stream)

    def _seal(self, stored: EventLog, ids: list[int]) -> Turns:
        """Compress batches off the store's thread, and then swap them for the block in one transaction."""
        batches, block = [stored.read(id) for id in ids], list[Batch]()
        yield lambda: block.append(Batch.of(concat_events(batches), sealed=True))
        with transaction(self._database):
            stored.replace(ids, block[0])

    def _release(self, stream: Stream) -> None:
        """Admit held events again. What is still not due goes back, whatever the limit on held events is by now."""
        stored, policy = self._stored[stream], self._policies[stream]
        with transaction(self._database):
            events = stored.take_held(max(policy.next_due, clock.latest_due(policy.settings)))
            still_held, next_due = stored.held()
            policy, admission = replace(policy, in_future=-events.num_rows, next_due=next_due).admit(events, 0)
            admission.store(stored)
        self._hand_over(stream, replace(policy, in_future=still_held + admission.in_future.num_rows), admission)

    def _drop_repeats(self, stream: Stream) -> Turns:
        """Remove repeats once they may be half of the store, as when a followed file is published anew each night."""
        stored, known = self._stored[stream], self._distinct_at_least
        count = stored.count()

        def is_bloated() -> bool:
            return count > 2 * known[stream] + _HARMLESS_REPEATS

        if is_bloated():
            snapshot = stream.snapshot_blocking()
            known[stream] = count if snapshot.truncated or self._policies[stream].pins else snapshot.events
        if is_bloated():
            for part in stored.time_slices():  # equal events have equal times
                kept = partial(_without_repeats, part, repeat_finder())
                for id in stored.batches_in(part):
                    with transaction(self._database):
                        count -= stored.rewrite(kept, [id])
                    yield None
            known[stream] = count

    # Taking events out

    def erasure(self, name: str, ids: Sequence[str], tag: str | None = None) -> Erasure:
        return Erasure(self._database, name, ids, tag)

    def forgetting(self, erasure: Erasure) -> Turns:
        """Erase ids from a stored stream, and from its window if it is running."""
        stream = next((stream for stream in self._stored if stream.name == erasure.stream), None)
        erasure.begin()
        if stream:
            self._read_policy(stream)
            self._read_set_aside(stream)
            self._to_rebuild.add(stream)  # even if no event is erased: a window may have the id of expired ones
        yield from erasure.steps()
        if stream:
            yield from self._rebuild(stream)
            stream.intake.drop_samples()
        self._remove_stale_caches()
        truncate_wal(self._database)

    def retracting(self, stream: Stream, events: pa.Table) -> Turns:
        """Remove these very events, from the store and the window."""
        stored = self._stored[stream]
        for ids in stored.turns(held_too=True):
            with transaction(self._database):
                if stored.rewrite(lambda batch: without_rows(batch, events), ids):
                    stored.set_checkpoint(None)
                    self._to_rebuild.add(stream)
            yield None
        with suppress(OSError):
            yield from self._rebuild(stream)

    def _rebuild(self, stream: Stream) -> Turns:
        """If the window is to be rebuilt, fill another from the store while this one goes on, and delete its cache."""
        if stream not in self._to_rebuild:
            return
        stored = self._stored[stream]
        with transaction(self._database):
            stored.set_checkpoint(None)
        window = self._checkpoints[stream].empty_window(self._read_policy(stream).retention.edge)
        seen: set[int] = set()
        for _ in range(3):  # each pass catches up with what was committed during the one before
            for ids in stored.turns(without=seen):
                seen.update(ids)
                yield partial(window.add, [stored.read(id) for id in ids])
            yield window.settle
        window.add(stored.read(id) for ids in stored.turns(without=seen) for id in ids)
        stream.replace_window(window)
        self._to_rebuild.discard(stream)
        self._tell_of_held_back(stream)
        yield stream.snapshot_blocking
        self._remove_stale_caches()


def _without_repeats(part: TimeSlice, find: Callable[[pa.Table], Mask], events: pa.Table) -> pa.Table:
    if (flags := part.holds(events)).any():
        flags[flags] = find(events.filter(flags))
    return events.filter(~flags) if flags.any() else events


class CommitQueue:
    """The event loop's way to the `StoreWriter`."""

    def __init__(self, writer: StoreWriter, health: Health, metrics: Metrics) -> None:
        self.writer = writer
        self._health = health
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "store")
        self._waiting: list[tuple[Sequence[StreamBatch], asyncio.Future[list[CommitResult]]]] = []
        self._called = asyncio.Event()
        self._moving_events = asyncio.Lock()
        metrics.store_writable.set_function(lambda: self.is_writable)

    @property
    def is_writable(self) -> bool:
        return "store" not in self._health.problems

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run one of the writer's methods on its thread."""
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(f"cannot write to the store: {error}") from None

    async def commit(self, batches: Sequence[StreamBatch]) -> list[CommitResult]:
        """Commit events. When this returns they are on disk, and the caller may acknowledge them (step 5)."""
        done: asyncio.Future[list[CommitResult]] = asyncio.get_running_loop().create_future()
        self._waiting.append((batches, done))
        self._called.set()
        return await done

    async def commit_with_retry(self, batches: Sequence[StreamBatch]) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self.commit(batches)
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def forget(self, stream: str, ids: Sequence[str], tag: str | None) -> Erased:
        erasure = self.writer.erasure(stream, ids, tag)
        await self._take_turns(self.writer.forgetting(erasure))
        return erasure.erased

    async def retract(self, stream: Stream, events: pa.Table) -> None:
        await self._take_turns(self.writer.retracting(stream, events))

    async def _take_turns(self, turns: Turns) -> None:
        """Run a long job. Only one runs at a time, since each may delete batches that another has listed."""
        async with self._moving_events:
            while (work := await self.call(next, turns, False)) is not False:
                if callable(work):
                    await asyncio.to_thread(work)

    async def run_commits(self) -> None:
        while True:
            await self._called.wait()
            self._called.clear()
            waiting, self._waiting = self._waiting, []
            try:
                with self._metrics.commit_seconds.time():
                    results = await self.call(self.writer.commit, [one for some, _ in waiting for one in some])
            except StoreUnavailable as error:
                self._unavailable(error)
                for _, done in waiting:
                    if not done.done():
                        done.set_exception(error)
                continue
            if any(result.accepted for result in results):
                self._health.fine("store")
            for batches, done in waiting:
                own, results = results[: len(batches)], results[len(batches) :]
                for batch in batches:
                    batch.stream.committed.set()
                if not done.done():
                    done.set_result(own)

    async def run_maintenance(self) -> None:
        while True:
            await asyncio.sleep(_MAINTENANCE_SECONDS)
            try:
                if not self.is_writable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    await self.call(self.writer.probe)
                    self._health.fine("store")
                while self.writer.needs_maintenance():
                    await self._take_turns(self.writer.maintaining())
            except StoreUnavailable as error:
                self._unavailable(error)

    def _unavailable(self, error: StoreUnavailable) -> None:
        self._health.failed("store", f"{error}; nothing is acknowledged until that ends")

    def close(self) -> None:
        """Stop the thread, after a commit that is under way."""
        self._thread.shutdown(cancel_futures=True)
