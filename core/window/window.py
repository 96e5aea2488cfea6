"""A sliding window over one stream's events, kept so that a change redoes only the stretches that it can touch.

Layout, as in a log-structured merge tree (O'Neil et al., 1996): new events wait in a buffer. A flush takes the stored
stretches that they touch out of their chunks, sorts and cuts both together, and writes the result as new chunks.
Compaction then merges small chunks of like size, and rewrites those in which many stretches are dead.

With a cache, the chunks that no flush has touched for longest leave memory, and the whole window can be saved and
restored.

Invariant: after a flush, the live stretches are exactly those that `stretches.py` would make of all events at once.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Columns, Ints, Mask, Runs, concat_rows, take_rows
from trodden.core.events import Retention, columns_of, times_of, without_annotations
from trodden.core.kind import Kind
from trodden.core.options.common import Settings
from trodden.core.times import NO_TIME
from trodden.core.window.chunk import Cache, Chunk, ChunkFiles
from trodden.core.window.dictionary import Dictionaries, Dictionary
from trodden.core.window.snapshot import Extent, Lent, MaskedChunk, WindowSnapshot
from trodden.core.window.stretches import cut_stretches, derived, distinct_events, order_by

S = TypeVar("S", bound=Settings)

CHUNK_EVENTS = 2**19
_MERGE_WIDTH = 4
"""So many chunks of like size are merged into one."""


class SavedChunk(NamedTuple):
    files: ChunkFiles
    alive: Mask
    stretches: Columns
    """The chunk's index, if it was read back."""


class WindowState(NamedTuple):
    """All of a window, with its chunks in a cache."""

    chunks: list[SavedChunk]
    texts: dict[str, list[str | None]]
    edge: int
    truncated_edge: int
    serial: int


class Window(Generic[S]):
    """Use a window from one thread. Its snapshots may be read from any."""

    def __init__(self, kind: Kind[S, Any], settings: S, edge: int = NO_TIME, cache: Cache | None = None) -> None:
        self._cache = cache
        self._used_at: WeakKeyDictionary[Chunk, int] = WeakKeyDictionary()
        """For each chunk, the number of the last flush that made or read it."""
        self._flushes = 0
        self._kind = kind
        self._settings = settings
        self._retention = Retention(settings.window, edge)
        self._truncated_edge = NO_TIME
        self._dictionaries = Dictionaries()
        self._chunks: list[MaskedChunk] = []
        self._serial = 0
        self._repeats = 0
        self._lent = Lent()
        self._pending: list[Columns] = []
        self._room = CHUNK_EVENTS
        """How many more events may wait before a flush."""
        self._snapshot: WindowSnapshot[S] | None = None

    def add(self, events: pa.Table) -> None:
        """Take decoded events. The work waits for the next snapshot, or until enough have come."""
        if not events.num_rows:
            return
        self._retention = self._retention.after(times_of(events))
        self._snapshot = None
        if (events := derived(self._kind, self._settings, events)).num_rows:
            self._pending.append(columns_of(events, self._dictionaries.encode))
            self._room -= events.num_rows + 100  # a tiny batch has its overhead too
        if self._room <= 0:
            self._flush()

    def snapshot(self) -> WindowSnapshot[S]:
        if self._snapshot is None:
            self._flush()
            names, truncated = self._dictionaries.names(), self._truncated_edge > self._retention.edge
            search_bytes = self._cache.search_bytes if self._cache and self._cache.resident_events else None
            self._snapshot = WindowSnapshot(
                self._settings, names, self._extent(), truncated, tuple(self._chunks), self._lent, search_bytes
            )
        return self._snapshot

    def take_repeats(self) -> int:
        """Return how many added events were dropped as repeats since the last call. A snapshot brings it up to date."""
        repeats, self._repeats = self._repeats, 0
        return repeats

    def saving(self) -> Callable[[], WindowState]:
        """Return a function, for any thread, that saves the window as it is now. That one raises OSError."""
        names, chunks, cache = self.snapshot().dictionaries, tuple(self._chunks), self._cache
        numbers = self._retention.edge, self._truncated_edge, self._serial
        assert cache

        def save() -> WindowState:
            saved = [SavedChunk(masked.chunk.saved(cache), masked.alive, {}) for masked in chunks]
            return WindowState(saved, {column: texts.as_list() for column, texts in names.items()}, *numbers)

        return save

    def restore(self, state: WindowState) -> None:
        """Fill a new window with a state that was saved under the same settings."""
        assert self._cache
        self._chunks = [
            MaskedChunk(Chunk(one.stretches, one.files, self._kind.units(), self._settings), one.alive)
            for one in state.chunks
        ]
        for masked in self._chunks:
            masked.chunk.is_resident = self._cache.resident_events is None
        self._dictionaries.update({column: Dictionary(texts) for column, texts in state.texts.items()})
        self._retention = self._retention.raised_to(state.edge)
        self._truncated_edge, self._serial, self._snapshot = state.truncated_edge, state.serial, None

    def _extent(self) -> Extent:
        first = np.array([masked.oldest for masked in self._chunks], np.int64)
        last = np.array([masked.newest for masked in self._chunks], np.int64)
        return Extent.of(first, last, sum(masked.events for masked in self._chunks))

    def _flush(self) -> None:
        fresh, self._pending = self._pending, []
        self._flushes += 1
        # Input in no order touches everything each time, so wait for many more events than would be redone.
        self._room = max(CHUNK_EVENTS, 8 * self._rebuild_stretches(fresh))
        if (excess := sum(masked.events for masked in self._chunks) - self._settings.max_events) > 0:
            self._truncated_edge = max(self._truncated_edge, self._time_of_oldest(excess))
            self._rebuild_stretches([])
        self._compact()
        self._drop_unused_codes()
        self._free_memory()

    def _stretches_of(self, chunk: Chunk) -> Runs:
        """Read a chunk that the next flush may well need again."""
        chunk.is_resident, self._used_at[chunk] = True, self._flushes
        return chunk.stretches()

    def _free_memory(self) -> None:
        """Of the resident chunks, keep those that were used last."""
        if not self._cache or (room := self._cache.resident_events) is None:
            return
        resident = [masked.chunk for masked in self._chunks if masked.chunk.is_resident]
        with suppress(OSError):  # on a full disk they stay in memory
            for chunk in sorted(resident, key=lambda chunk: -self._used_at[chunk]):
                if room <= 0:
                    chunk.leave_memory(self._cache)
                room -= chunk.rows

    def _rebuild_stretches(self, fresh: list[Columns]) -> int:
        """Replace the stretches that new events or the edge touch.

        Returns an estimate of how many stored events the next flush will redo: as many as this one did, or those of
        the longest new stretch, which may well go on. Those redone for a repeat do not count, since input that comes
        again touches only as much as it brings.
        """
        retention = self._retention.raised_to(self._truncated_edge)
        if not (probes := fresh + self._expire(retention)):
            return 0
        touched = [part for batch in _in_batches(probes) for part in self._take_near(batch)] if self._chunks else []
        events, redone = dict(concat_rows(touched + fresh)), sum(part["time"].size for part in touched)
        for parts in fresh, probes, touched:  # so that the sort can reuse their memory
            parts.clear()
        if not (distinct := distinct_events(self._kind, events, retention, self._dictionaries.names())):
            return redone
        stretches, partition_keys = cut_stretches(self._kind, self._settings, *distinct, self._serial)
        self._serial += len(stretches)
        self._repeats += (repeats := events["time"].size - stretches.rows)
        self._chunks += self._chunked(stretches, partition_keys)
        return max(redone - repeats, int(stretches.lengths.max()))

    def _expire(self, retention: Retention) -> list[Columns]:
        """Drop the stretches behind the edge. For each that it cuts through, return an event placed on the edge."""
        probes = []
        for index, masked in enumerate(self._chunks):
            if masked.oldest <= retention.edge:
                chunk = masked.chunk
                self._chunks[index] = masked = masked.without(~retention.holds(chunk.last))
                if (cut := masked.alive & ~retention.holds(chunk.first)).any():
                    stretches = self._stretches_of(chunk)
                    firsts = take_rows(stretches.columns, stretches.starts[:-1][cut])
                    probes.append(firsts | {"time": np.full(firsts["time"].size, retention.edge)})
        return probes

    def _take_near(self, probes: Columns) -> list[Columns]:
        """Remove the stretches within the kind's reach of these events, and return their events."""
        probes = without_annotations(probes)
        reach, period = self._kind.reach(probes, self._settings), self._kind.cut_period(self._settings)
        spans = [masked.chunk.filled_span(period) for masked in self._chunks]
        # Of input in order of time, few events are early enough to touch anything, and only those need sorting.
        if not (is_early := probes["time"] <= max(last for _, last in spans) + reach).any():
            return []
        probes = probes if is_early.all() else take_rows(probes, is_early)
        partition_keys, times = self._kind.partition_keys(probes), probes["time"]
        # Nor can a key above all that are stored, as is that of a new session.
        if not (is_old := partition_keys <= max(masked.chunk.partition_keys[-1] for masked in self._chunks)).any():
            return []
        partition_keys, times = partition_keys[is_old], times[is_old]
        if (order := order_by(partition_keys, times)) is not None:
            partition_keys, times = partition_keys[order], times[order]
        earliest, latest, touched = int(times.min()) - reach, int(times.max()) + reach, []
        for index, (masked, (first, last)) in enumerate(zip(self._chunks, spans, strict=True)):
            is_near = first <= latest and last >= earliest
            if is_near and (near := masked.chunk.near(partition_keys, times, reach, period) & masked.alive).any():
                touched.append(self._stretches_of(masked.chunk).where(near).columns)
                self._chunks[index] = masked.without(near)
        return touched

    def _chunked(self, stretches: Runs, partition_keys: Ints) -> list[MaskedChunk]:
        if len(cuts := stretches.cuts(CHUNK_EVENTS)) == 1:
            parts = [(stretches, partition_keys)]
        else:
            parts = [deepcopy((stretches.slice_of(start, end), partition_keys[start:end])) for start, end in cuts]
        chunks = [Chunk.of(*part, self._kind.units(), self._settings) for part in parts]
        self._used_at.update(dict.fromkeys(chunks, self._flushes))
        return list(map(MaskedChunk.whole, chunks))

    def _time_of_oldest(self, count: int) -> int:
        """Return the time of the `count`-th oldest event that has one."""
        oldest = np.empty(0, np.int64)
        for masked in sorted(self._chunks, key=lambda masked: masked.oldest):
            if oldest.size == count and masked.oldest >= oldest[-1]:
                break
            stretches = self._stretches_of(masked.chunk)
            times = stretches["time"][np.repeat(masked.alive & (masked.chunk.first != NO_TIME), stretches.lengths)]
            oldest = np.concatenate([oldest, times])
            if oldest.size >= count:
                oldest = np.partition(oldest, count - 1)[:count]
        return int(oldest.max(initial=NO_TIME))

    def _compact(self) -> None:
        """Merge small chunks of like size, and rewrite those in which over a quarter of the events are dead."""
        kept: list[MaskedChunk] = []
        tiers: defaultdict[int, list[MaskedChunk]] = defaultdict(list)
        for masked in self._chunks:
            if masked.events * 4 < masked.chunk.rows * 3:
                kept += self._merged([masked]) if masked.events else []
            elif masked.events * _MERGE_WIDTH > CHUNK_EVENTS:
                kept.append(masked)
            else:
                tiers[masked.events.bit_length() // 2].append(masked)
        for tier in tiers.values():
            kept += self._merged(tier) if len(tier) >= _MERGE_WIDTH else tier
        self._chunks = kept

    def _merged(self, chunks: list[MaskedChunk]) -> list[MaskedChunk]:
        stretches = Runs.concat([masked.chunk.stretches().where(masked.alive) for masked in chunks])
        partition_keys = np.concatenate([masked.chunk.partition_keys[masked.alive] for masked in chunks])
        if (order := order_by(partition_keys, stretches["time"][stretches.starts[:-1]])) is not None:
            stretches, partition_keys = stretches.take(order), partition_keys[order]
        return self._chunked(stretches, partition_keys)

    def _drop_unused_codes(self) -> None:
        """Forget the texts of events that have left."""
        if max(self._retention.edge, self._truncated_edge) == NO_TIME:
            return
        for column, dictionary in self._dictionaries.items():
            if dictionary.needs_sweep:
                used = np.zeros(len(dictionary.names) + 1, np.bool_)  # the last is for -1
                for masked in self._chunks:
                    used[masked.chunk.stretches().columns.get(column, -1)] = True
                dictionary.sweep(used[:-1])


def _in_batches(parts: list[Columns]) -> list[Columns]:
    """Join the small parts. Copying a large one would cost more than another pass over the chunks."""
    large = [part for part in parts if part["time"].size >= CHUNK_EVENTS]
    small = [part for part in parts if part["time"].size < CHUNK_EVENTS]
    return [*large, concat_rows(small)] if small else large
