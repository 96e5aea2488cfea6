"""A running stream: its window, which lives on a thread of its own and is seen through snapshots."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from trodden.connectors.messages import Body, DecodedBodies, MessageDecoder
from trodden.connectors.store.cache import WindowCache
from trodden.connectors.store.reader import screened
from trodden.core.arrays import Ints, Mask
from trodden.core.events import times_of
from trodden.core.times import FOREVER, NO_TIME, SECOND
from trodden.core.window.chunk import CacheDamaged
from trodden.core.window.snapshot import WindowSnapshot
from trodden.core.window.window import Window, WindowState
from trodden.daemon.config.load import StreamConfig
from trodden.daemon.ingest.intake import Intake
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import log
from trodden.daemon.runtime.metrics import Metrics
from trodden.daemon.runtime.notices import Notices

T = TypeVar("T")

_QUEUE_BYTES = 64 * 2**20
_QUEUE_ENTRY_BYTES = 2000
_OCCUPANCY_BUCKETS = 16


class _Occupancy:
    """Bounds on how full a window is, kept without waiting for its thread.

    Invariant: the events later than `safe_after`, with those that have no time, are at most `max_events`. So none of
    them has been pushed out.
    """

    def __init__(self, max_events: int) -> None:
        self.at_most = 0
        self.safe_after = NO_TIME
        self._room = max_events
        self._bucket_events = max_events // _OCCUPANCY_BUCKETS
        self._buckets: deque[tuple[int, int]] = deque()
        """The latest arrivals, as a count of events and the time of the newest."""

    def add(self, times: Ints) -> None:
        self.add_counts(times.size, int(np.count_nonzero(times != NO_TIME)), int(times.max(initial=NO_TIME)))

    def add_counts(self, events: int, count: int, newest: int) -> None:
        """`count` of the events have a time."""
        self.at_most += events
        self._room -= events
        if self._buckets and self._buckets[-1][0] < self._bucket_events:
            earlier_count, earlier_newest = self._buckets.pop()
            count, newest = count + earlier_count, max(newest, earlier_newest)
        self._buckets.append((count, newest))
        while self._buckets and self._room < 0:
            count, newest = self._buckets.popleft()
            self._room, self.safe_after = self._room + count, max(self.safe_after, newest)


class NewWindow:
    """A window that is being filled from the store, by one thread at a time, to replace a stream's own."""

    def __init__(self, stream: "Stream", edge: int, cache: WindowCache) -> None:
        self._name, self._kind, self._settings = stream.name, stream.kind, stream.config.settings
        self.window = Window(self._kind, self._settings, edge, cache)
        self.cache, self.unsaved_events = cache, 0
        self.occupancy = _Occupancy(self._settings.max_events)

    def restore(self, state: WindowState) -> None:
        self.window.restore(state)
        self.occupancy.safe_after = state.truncated_edge
        for _, alive, index in sorted(state.chunks, key=lambda chunk: int(chunk.stretches["last"].max())):
            lengths, last = index["length"][alive], index["last"][alive]
            timed = lengths.sum(where=last != NO_TIME)
            self.occupancy.add_counts(int(lengths.sum()), int(timed), int(last.max(initial=NO_TIME)))

    def add(self, batches: Iterable[pa.Table]) -> None:
        for stored in batches:
            events = screened(stored, self._kind, self._settings, self._name).events
            with suppress(CacheDamaged):  # the cache says so itself, and another window is then filled
                self.window.add(events)
            self.occupancy.add(times_of(events))
            self.unsaved_events += events.num_rows

    def settle(self) -> None:
        """Do now the work that the window would put off until its next snapshot."""
        with suppress(CacheDamaged):
            self.window.snapshot()
        self.window.take_repeats()  # those in the store are no new input


class Stream:
    """The store's thread calls the methods that change the window or block; the event loop calls the others."""

    def __init__(self, name: str, config: StreamConfig, metrics: Metrics) -> None:
        self.name = name
        self.config = config
        self.kind = config.entry.load()
        self.decoder = MessageDecoder(self.kind, config.settings, config.topics)
        self.notices = Notices(f"{name}: ")
        self.intake = Intake(name, metrics, self.notices)
        self.committed = asyncio.Event()
        """Set after each commit, for the one task that follows them to clear."""
        self.set_aside: frozenset[tuple[str, bytes]] = frozenset()
        """The topics and payloads of the messages that are never to be decoded."""
        self.cache: WindowCache | None = None
        self.unsaved_events = 0
        """How many events a start would have to replay."""
        self._thread = ThreadPoolExecutor(1, f"window-{name}")
        self._decoding = ThreadPoolExecutor(1, f"decode-{name}")  # more would only contend for the GIL
        self._window = Window(self.kind, config.settings)
        self._window_cache: WindowCache | None = None
        """`cache`, as the window's thread sees it."""
        self.latest: WindowSnapshot[Any] = self._window.snapshot()
        self._queue: deque[tuple[Future[None], int]] = deque()
        self._occupancy = _Occupancy(config.settings.max_events)
        self._gauge_throttle = clock.Throttle(factor=9, longest=15)
        self._gauge_snapshot: asyncio.Future[WindowSnapshot[Any]] | None = None
        metrics.queue_bytes.labels(name).set_function(self._queued_bytes)
        metrics.window_events.labels(name).set_function(lambda: self.latest.events)
        metrics.window_crowded.labels(name).set_function(lambda: self.latest.truncated)
        metrics.lag.labels(name).set_function(self._lag)

    def decode_bodies(self, bodies: Sequence[Body]) -> "asyncio.Future[DecodedBodies]":
        return asyncio.wrap_future(self._decoding.submit(self.decoder.decode_bodies, bodies))

    def replace_window(self, new: NewWindow) -> None:
        def replace() -> None:
            self._snapshot_or_latest()  # counts the last repeats of the window that is replaced
            new.settle()
            self._window, self._window_cache = new.window, new.cache

        self._queue.append((self._thread.submit(replace), _QUEUE_ENTRY_BYTES))
        if self.cache:
            self.cache.close()
        self._occupancy, self.cache, self.unsaved_events = new.occupancy, new.cache, new.unsaved_events

    @property
    def is_damaged(self) -> bool:
        """Whether the window has lost part of its cache. It then takes no events and gives no snapshot."""
        return bool(self.cache and self.cache.is_damaged)

    def saving(self) -> Future[Callable[[], WindowState]]:
        """Return `Window.saving` with every event that was committed before this call."""
        return self._thread.submit(self._with_window, Window.saving)

    def add(self, events: pa.Table) -> Mask:
        """Queue events for the window, and flag those that max_events keeps out of it.

        Blocks while the window is far behind, which stops commits and, in turn, reading.
        """
        self._queue.append((self._thread.submit(self._add, events), events.nbytes + _QUEUE_ENTRY_BYTES))
        self.unsaved_events += events.num_rows
        while self._queue and (self._queue[0][0].done() or self._queued_bytes() > _QUEUE_BYTES):
            self._queue.popleft()[0].result()
        times = times_of(events)
        self._occupancy.add(times)
        flags: Mask = (times <= self._occupancy.safe_after) & (times != NO_TIME)
        if flags.any():  # only now must we wait for the window
            snapshot = self.snapshot_blocking()
            oldest = FOREVER if snapshot.oldest is None else snapshot.oldest
            flags &= (times < oldest) & snapshot.truncated
        return flags

    def room_for_timeless(self, events: pa.Table, not_yet_added: int) -> int:
        """Return how many events with no time fit in max_events. It is exact only when these might not all fit."""
        if "time" in events.column_names and not events["time"].null_count:
            return 0
        room = self.config.settings.max_events - not_yet_added
        if events.num_rows and self._occupancy.at_most + events.num_rows > room:
            self._occupancy.at_most = self.snapshot_blocking().events
        return room - self._occupancy.at_most

    def snapshot_blocking(self) -> WindowSnapshot[Any]:
        """Like `snapshot`, but while the window is damaged it gives the last one, for its counts."""
        return self._thread.submit(self._snapshot_or_latest).result()

    def snapshot(self) -> "asyncio.Future[WindowSnapshot[Any]]":
        """Return a snapshot with every event that was committed before this call."""
        return asyncio.wrap_future(self._thread.submit(self._snapshot))

    def repeats_so_far(self) -> Future[int]:
        """Return how many repeats there were since the start, among all events committed before this call."""

        def count() -> int:
            self._snapshot_or_latest()
            return self.intake.repeated

        return self._thread.submit(count)

    def caught_up(self) -> "asyncio.Future[None]":
        """Wait until the window has taken every event that was committed before this call."""
        return asyncio.wrap_future(self._thread.submit(lambda: None))

    async def refresh_gauges(self, patience: float) -> None:
        """Bring `latest` up to date for the gauges, unless scrapes would take over a tenth of the thread's time."""
        if self._gauge_snapshot or self._gauge_throttle.rest:
            return
        started = time.monotonic()

        def rest(_: object) -> None:
            self._gauge_snapshot, spent = None, time.monotonic() - started
            self._gauge_throttle.charge(spent if spent > patience else 0)

        self._gauge_snapshot = asyncio.wrap_future(self._thread.submit(self._snapshot_or_latest))
        self._gauge_snapshot.add_done_callback(rest)
        await asyncio.wait([self._gauge_snapshot], timeout=patience)

    def close(self) -> None:
        for thread in self._thread, self._decoding:
            thread.shutdown(wait=False, cancel_futures=True)

    def _with_window(self, work: Callable[[Window[Any]], T]) -> T:
        """Any failure may leave the window without some events, and then it must neither answer nor be saved."""
        if (cache := self._window_cache) and cache.is_damaged:
            raise CacheDamaged(f"the cache of {self.name} is damaged, so its window is being rebuilt from the store")
        try:
            return work(self._window)
        except Exception:
            if cache:
                cache.is_damaged = True
            raise

    def _add(self, events: pa.Table) -> None:
        with suppress(CacheDamaged):  # the next window gets them from the store
            self._with_window(lambda window: window.add(events))

    def _snapshot_or_latest(self) -> WindowSnapshot[Any]:
        with suppress(CacheDamaged):
            self._snapshot()
        return self.latest

    def _snapshot(self) -> WindowSnapshot[Any]:
        snapshot = self._with_window(Window.snapshot)
        self.intake.count_repeated(self._window.take_repeats())
        if snapshot.truncated and not self.latest.truncated:
            log.warning("%s: the window has reached max_events, and keeps only the newest events", self.name)
        self.latest = snapshot
        return snapshot

    def _queued_bytes(self) -> int:
        return sum(size for job, size in tuple(self._queue) if not job.done())

    def _lag(self) -> float:
        newest = self.latest.newest
        return float("nan") if newest is None else (clock.now() - newest) / SECOND
