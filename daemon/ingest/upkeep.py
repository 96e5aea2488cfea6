"""All that changes the store and the windows beside commits: loading, compaction, sealing, checkpoints and erasure.

These are long jobs. They run on the store's thread in short turns, so commits go on meanwhile.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from trodden.connectors.store.database import (
    CACHE_FOLDER,
    migrate,
    remove_stale_caches,
    shrink,
    transaction,
    truncate_wal,
)
from trodden.connectors.store.event_log import Batch, StoredStream, TimeSlice, stored_streams
from trodden.core.arrays import Mask
from trodden.core.events import concat_events
from trodden.core.times import retention_text
from trodden.core.window.dedup import repeat_finder, without_rows
from trodden.daemon.ingest.admission import set_window
from trodden.daemon.ingest.checkpoints import Checkpoints
from trodden.daemon.ingest.forgetting import Erasure
from trodden.daemon.ingest.stream import NewWindow, Stream
from trodden.daemon.ingest.writer import StoreWriter, StreamWriter
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import log

Turns = Iterator[Callable[[], object] | None]
"""A long job. Each `next` is one turn on the store's thread, and may give work to do off it before the next."""

_MERGES_A_TURN = 8
_HARMLESS_REPEATS = 100_000
_PROGRESS_SECONDS = 5


def run_turns(turns: Turns) -> None:
    """Do a long job at once, where no commit can be waiting."""
    for work in turns:
        if work:
            work()


class Upkeep:
    """Belongs to the store's thread."""

    def __init__(self, writer: StoreWriter) -> None:
        self._database = database = writer.database
        self._state = Path(database.execute("PRAGMA database_list").fetchone()[2]).parent
        self._streams = {
            stream.name: _StreamUpkeep(database, own, self._state / CACHE_FOLDER, self._remove_stale_caches)
            for stream, own in writer.streams.items()
        }

    def load(self) -> list[StoredStream]:
        """Fill the windows, and return the stored streams that have events but are not in the config.

        All events are checked before any change to the store is committed.
        """
        with transaction(self._database):
            migrate(self._database)
            for own in self._streams.values():
                own.register()
        try:
            for own in self._streams.values():
                own.seal_backlog()
            shrink(self._database)
        except sqlite3.OperationalError as error:
            log.warning("the store is not compacted now, which loses nothing: %s", error)
        for own in self._streams.values():
            own.load()
        with suppress(OSError):
            self._remove_stale_caches()
        return [found for found in stored_streams(self._database) if found.events and found.name not in self._streams]

    def is_due(self) -> bool:
        """Tell whether `maintaining` has work. Any thread may ask."""
        return any(own.is_due() for own in self._streams.values())

    def hurry_checkpoints(self) -> None:
        """Let no checkpoint wait for its rest, since the input has ended."""
        for own in self._streams.values():
            own.checkpoints.throttle.charge(0)

    def maintaining(self) -> Turns:
        """Do a bounded share of releasing due events, ending pins, checkpoints, compacting, sealing and expiring."""
        for own in self._streams.values():
            yield from own.maintaining()

    def forgetting(self, erasure: Erasure) -> Turns:
        """Erase ids from a stored stream, and from its window if it is running."""
        erasure.begin()
        own = self._streams.get(erasure.stream)
        yield from own.forgetting(erasure) if own else erasure.steps()
        self._remove_stale_caches()
        truncate_wal(self._database)

    def retracting(self, stream: Stream, events: pa.Table) -> Turns:
        """Remove these very events, from the store and the window."""
        return self._streams[stream.name].retracting(events)

    def _remove_stale_caches(self) -> None:
        in_use = [cache.folder.name for own in self._streams.values() if (cache := own.stream.cache)]
        remove_stale_caches(self._database, self._state, in_use)


class _StreamUpkeep:
    def __init__(
        self, database: sqlite3.Connection, writer: StreamWriter, caches: Path, remove_stale_caches: Callable[[], None]
    ) -> None:
        self._database, self._writer, self._remove_stale_caches = database, writer, remove_stale_caches
        self.stream, self._stored = writer.stream, writer.stored
        self.checkpoints = Checkpoints(database, self.stream, caches)
        self._must_rebuild = False
        """The window is damaged, or may have something that the store no longer has."""
        self._distinct_at_least = 0

    # Loading

    def register(self) -> None:
        self._stored.register(self.stream.config.entry.name)
        self._stored.check()
        set_window(self._stored, self.stream.config.settings.window)

    def seal_backlog(self) -> None:
        """Compress what a store of format 1 holds. The store is whole without that."""
        total, told = self._stored.count_unsealed(), float("-inf")
        while ids := self._stored.batches_to_seal():
            if time.monotonic() - told > _PROGRESS_SECONDS:
                done, told = 1 - self._stored.count_unsealed() / total, time.monotonic()
                log.info("%s: compressing %s stored events; %d%% done", self.stream.name, f"{total:,}", 100 * done)
            run_turns(self._sealing(ids))

    def load(self) -> None:
        stream = self.stream
        stream.replace_window(self._first_window())
        events, kept = stream.snapshot_blocking().events, retention_text(stream.config.settings.window)
        log.info("%s: has %s events, and %s", stream.name, f"{events:,}", kept)
        self._writer.tell_of_held_back()
        self._writer.read_set_aside()

    def _first_window(self) -> NewWindow:
        """Fill a window from the stream's checkpoint and the events after it, or else from all events."""
        stored, edge = self._stored, self._writer.read_policy().retention.edge
        if restored := self.checkpoints.restored_window(edge):
            window, generation = restored
            window.add(stored.events_after(generation))
            return window
        if stored.checkpoint():
            with transaction(self._database):
                stored.set_checkpoint(None)
        with suppress(OSError):
            self._remove_stale_caches()  # first, since the new one needs the room
        window = self.checkpoints.empty_window(edge)
        window.add(stored.events())
        return window

    # Maintenance

    def is_due(self) -> bool:
        policy = self._writer.policy
        return (
            not self._writer.is_compact
            or self._must_rebuild
            or self.stream.is_damaged
            or policy.has_due_events
            or policy.has_ended_pins
            or self.checkpoints.is_due(policy.retention.edge)
        )

    def maintaining(self) -> Turns:
        writer = self._writer
        if self.stream.is_damaged and not self._must_rebuild:
            log.warning("%s: its cache is damaged, so its window is being rebuilt from the store", self.stream.name)
            self._must_rebuild = True
        with suppress(OSError):  # of deleting the old cache, which the next start tries again
            yield from self._rebuilding()
        if self.checkpoints.is_due(edge := writer.policy.retention.edge):
            yield from self.checkpoints.making(edge)
        if writer.policy.has_due_events:
            self._release()
        if writer.policy.has_ended_pins:
            with transaction(self._database):
                self._stored.drop_pins(clock.now())
            writer.set_policy(replace(writer.policy, pins=frozenset(self._stored.pins())))
            writer.tell_of_held_back()
            writer.is_compact = False
        if not writer.is_compact:
            yield from self._compacting()

    def _release(self) -> None:
        """Admit held events again. What is still not due goes back, whatever the limit on held events is by now."""
        stored, policy = self._stored, self._writer.policy
        with transaction(self._database):
            events = stored.take_held(max(policy.next_due, clock.latest_due(policy.settings)))
            still_held, next_due = stored.held()
            policy, admission = replace(policy, in_future=-events.num_rows, next_due=next_due).admit(events, 0)
            admission.store(stored)
        self._writer.hand_over(replace(policy, in_future=still_held + admission.in_future.num_rows), admission)

    def _compacting(self) -> Turns:
        """Take one step: merge small or expired batches, or else seal a block, or else drop repeats."""
        stored, policy = self._stored, self._writer.policy
        if groups := stored.batches_to_compact(policy.deletion_edge, policy.retention.length // 10):
            with transaction(self._database):
                for ids in groups[:_MERGES_A_TURN]:
                    stored.merge(ids, policy.deletion_edge)
        elif ids := stored.batches_to_seal():
            yield from self._sealing(ids)
        else:
            self._writer.is_compact = True
            if policy.pins:
                self._writer.tell_of_held_back(may_skip=True)
            yield from self._dropping_repeats()

    def _sealing(self, ids: list[int]) -> Turns:
        """Compress batches off the store's thread, and then swap them for the block in one transaction."""
        batches, block = [self._stored.read(id) for id in ids], list[Batch]()
        yield lambda: block.append(Batch.of(concat_events(batches), sealed=True))
        with transaction(self._database):
            self._stored.replace(ids, block[0])

    def _dropping_repeats(self) -> Turns:
        """Remove repeats once they may be half of the store, as when a followed file is published anew each night."""
        stored, count = self._stored, self._stored.count()

        def is_bloated() -> bool:
            return count > 2 * self._distinct_at_least + _HARMLESS_REPEATS

        if is_bloated():
            snapshot = self.stream.snapshot_blocking()
            self._distinct_at_least = count if snapshot.truncated or self._writer.policy.pins else snapshot.events
        if is_bloated():
            for part in stored.time_slices():  # equal events have equal times
                kept = partial(_without_repeats, part, repeat_finder())
                for id in stored.batches_in(part):
                    with transaction(self._database):
                        count -= stored.rewrite(kept, [id])
                    yield None
            self._distinct_at_least = count

    # Taking events out

    def forgetting(self, erasure: Erasure) -> Turns:
        self._writer.read_policy()
        self._writer.read_set_aside()
        self._must_rebuild = True  # even if no event is erased: a window may have the id of expired ones
        yield from erasure.steps()
        yield from self._rebuilding()
        self.stream.intake.drop_samples()

    def retracting(self, events: pa.Table) -> Turns:
        for ids in self._stored.turns(held_too=True):
            with transaction(self._database):
                if self._stored.rewrite(lambda batch: without_rows(batch, events), ids):
                    self._stored.set_checkpoint(None)
                    self._must_rebuild = True
            yield None
        with suppress(OSError):
            yield from self._rebuilding()

    def _rebuilding(self) -> Turns:
        """If the window is to be rebuilt, fill another from the store while this one goes on, and delete its cache."""
        if not self._must_rebuild:
            return
        stored = self._stored
        with transaction(self._database):
            stored.set_checkpoint(None)
        window = self.checkpoints.empty_window(self._writer.read_policy().retention.edge)
        seen: set[int] = set()
        for _ in range(3):  # each pass catches up with what was committed during the one before
            for ids in stored.turns(without=seen):
                seen.update(ids)
                yield partial(window.add, [stored.read(id) for id in ids])
            yield window.settle
        window.add(stored.read(id) for ids in stored.turns(without=seen) for id in ids)
        self.stream.replace_window(window)
        self._must_rebuild = False
        self._writer.tell_of_held_back()
        yield self.stream.snapshot_blocking
        self._remove_stale_caches()


def _without_repeats(part: TimeSlice, find: Callable[[pa.Table], Mask], events: pa.Table) -> pa.Table:
    if (flags := part.holds(events)).any():
        flags[flags] = find(events.filter(flags))
    return events.filter(~flags) if flags.any() else events
