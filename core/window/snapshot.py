"""A window at one moment, and the delta between two such moments.

A `Chunk` is an immutable table of stretches, sorted by partition key and time. The window never edits one: it clears
a stretch's flag in a `MaskedChunk` and writes the new version to a new chunk. A snapshot is therefore only a tuple of
masked chunks, which is cheap to take and safe to read from any thread.

A chunk's units, and each further `Table` of it, are prepared on first use and kept with it.

Invariant: each stretch has a serial number that it keeps for as long as its events are unchanged, even if compaction
moves it to another chunk. Two snapshots differ by exactly the serial numbers that only one of them has.
"""

from __future__ import annotations

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from trodden.core.arrays import Codes, Columns, Ints, Mask, Runs, changes, take_rows
from trodden.core.errors import UsageError
from trodden.core.events import UTC_OFFSET
from trodden.core.executor import SearchExecutor
from trodden.core.options.common import Query, Settings
from trodden.core.times import FOREVER, NO_TIME, to_micros
from trodden.core.window.chunk import Chunk
from trodden.core.window.dictionary import Names
from trodden.core.window.tables import Table

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)
T = TypeVar("T")
_INDEX_BYTES_PER_EVENT = 16
_MOST_BYTES_HELD = 2**27


class Lent(WeakValueDictionary[int, object]):
    """What searches have lent to a window."""

    held: object = None


class Extent(NamedTuple):
    """How many events there are, and the span of those that have a time."""

    events: int = 0
    oldest: int | None = None
    newest: int | None = None

    @staticmethod
    def of(first: Ints, last: Ints, events: int) -> Extent:
        """Measure stretches by the times of their first and last events."""
        oldest, newest = int(first.min(where=first != NO_TIME, initial=FOREVER)), int(last.max(initial=NO_TIME))
        return Extent(events, None if oldest == FOREVER else oldest, None if newest == NO_TIME else newest)

    @staticmethod
    def joined(parts: Iterable[Extent]) -> Extent:
        parts = list(parts)
        return Extent(
            sum(part.events for part in parts),
            min((part.oldest for part in parts if part.oldest is not None), default=None),
            max((part.newest for part in parts if part.newest is not None), default=None),
        )


@dataclass(frozen=True, eq=False)
class MaskedChunk:
    """A chunk, and which of its stretches are still current."""

    chunk: Chunk
    alive: Mask
    _distinct: dict[str, set[float]] = field(default_factory=dict)

    @staticmethod
    def whole(chunk: Chunk) -> MaskedChunk:
        return MaskedChunk(chunk, np.ones(chunk.serials.size, np.bool_))

    def without(self, stretches: Mask) -> MaskedChunk:
        return MaskedChunk(self.chunk, self.alive & ~stretches) if stretches.any() else self

    def units(self, chosen: Mask) -> Runs:
        """Return the units of the chosen stretches, with their serial numbers as origins."""
        return self.chosen_of(self.chunk.units_for(chosen), chosen)

    def chosen_of(self, prepared: Runs, chosen: Mask) -> Runs:
        """Like `units`, for anything that was prepared of the whole chunk."""
        prepared = prepared.where(chosen[prepared.origins])
        return replace(prepared, origins=self.chunk.serials[prepared.origins])

    def marked_in(self, prepared: Runs) -> Runs:
        """Return the current runs. If few are dead, those stay, with the origin -1, which saves a copy of the rest."""
        if 4 * self.events < 3 * self.chunk.rows:
            return self.chosen_of(prepared, self.alive)
        return replace(prepared, origins=np.where(self.alive, self.chunk.serials, -1)[prepared.origins])

    def distinct(self, column: str) -> set[float]:
        """Return the values that the current units have in a column. They are kept, so that a refresh need not look."""
        if column not in self._distinct:
            self._distinct[column] = _distinct_in(self.units(self.alive), column)
        return self._distinct[column]

    @cached_property
    def events(self) -> int:
        return int(self.chunk.lengths.sum(where=self.alive))

    @cached_property
    def oldest(self) -> int:
        """FOREVER if no event has a time."""
        return int(self.chunk.first.min(where=self.alive & (self.chunk.first != NO_TIME), initial=FOREVER))

    @cached_property
    def newest(self) -> int:
        """NO_TIME if no event has a time."""
        return int(self.chunk.last.max(where=self.alive, initial=NO_TIME))


def _distinct_in(units: Runs, column: str) -> set[float]:
    values = units.columns.get(column, np.zeros(0))
    values = np.unique(values[changes(values)])
    return set(values[~np.isnan(values)].tolist())


class ChunkUnits:
    """What code outside the window may read of one chunk, to keep an index of it. Stretches are numbered from 0."""

    def __init__(self, masked: MaskedChunk) -> None:
        self._chunk = masked.chunk
        self.key: object = masked.chunk
        """The same object in every snapshot that has this chunk. Hold it weakly, and an index goes with the chunk."""
        self.alive, self.newest = masked.alive, masked.newest
        self.last_times = masked.chunk.last

    def units(self) -> Runs:
        """Return the units of all stretches, alive or not. Their origins are the numbers of their stretches."""
        return self._chunk.units()

    def last_event(self, stretch: int) -> Columns:
        stretches = self._chunk.stretches()
        return take_rows(stretches.columns, stretches.starts[stretch + 1 : stretch + 2] - 1)

    def mentions(self, column: str) -> tuple[Codes, Ints]:
        """Return pairs of a code of this text column and a stretch that has it. A pair may come more than once."""
        stretches = self._chunk.stretches()
        if column not in stretches.columns:
            return np.zeros(0, np.int32), np.zeros(0, np.int64)
        is_new = changes(stretches[column])
        is_new[stretches.starts[:-1]] = True
        rows = np.flatnonzero(is_new)
        return stretches[column][rows], np.searchsorted(stretches.starts, rows, "right") - 1


@dataclass(frozen=True, eq=False)
class Snapshot(ABC, Generic[S]):
    """All that a search may read: the settings, the units, the names behind their codes, and the events' extent."""

    settings: S
    dictionaries: Mapping[str, Names]
    extent: Extent
    truncated: bool
    """Whether `max_events` has pushed out events that the window would otherwise hold."""
    select: Callable[[Runs], Runs] | None = field(default=None, kw_only=True)
    """What leaves only the units that match a query's `where`."""
    match: Callable[[Columns], Mask] | None = field(default=None, kw_only=True)
    """The same for single events."""
    _remembered: dict[str, tuple[Hashable, object]] = field(default_factory=dict, kw_only=True)

    @property
    def events(self) -> int:
        return self.extent.events

    @property
    def oldest(self) -> int | None:
        return self.extent.oldest

    @property
    def newest(self) -> int | None:
        return self.extent.newest

    def names(self, column: str) -> Names:
        return self.dictionaries.get(column) or Names()

    def units(self, executor: SearchExecutor, also: Sequence[Table] = ()) -> Runs | None:
        """Return all units, in an order that depends on arrival, or None if the window is empty.

        Tables that the caller will read next are cheaper if they are `also` prepared now.
        """
        if not self.select:
            return _joined(self._marked_parts(None, executor, also))
        parts = self._selected(list(self._all_unit_parts(executor, also)))
        return Runs.concat(parts) if parts else None

    def unit_parts(self, executor: SearchExecutor) -> list[Runs]:
        """Return the same units in parts, without the copy that joins them."""
        return list(self.unit_parts_in_turn(executor))

    def unit_parts_in_turn(self, executor: SearchExecutor) -> Iterator[Runs]:
        """Yield those parts. One with dead stretches is a copy, whose memory the next can then take."""
        for part in self._all_unit_parts(executor):
            yield from self._selected([part])

    def table(self, table: Table, executor: SearchExecutor) -> Runs | None:
        """Like `units`, for a further table. Its origins are those of the units, and `where` is not applied."""
        return _joined(self.table_parts(table, executor)) or None

    def table_parts(self, table: Table, executor: SearchExecutor) -> list[Runs]:
        """Return a table in parts, which may also have runs that are not current, with the origin -1."""
        return list(filter(None, self._marked_parts(table, executor)))

    def free_prepared(self, table: str, executor: SearchExecutor) -> None:
        """Give back the memory of a table. It is prepared again if it is needed."""

    def between(self, since: int, until: int) -> Snapshot[S]:
        """Return a snapshot that may leave out the stretches with no event from `since` to `until`, unread."""
        return self

    def only(self, serials: Ints) -> Snapshot[S]:
        """Return a snapshot that may leave out all stretches but those with these serial numbers, unread."""
        return self

    def lend(self, memo: object, size: int) -> None:
        """Let the searches of all snapshots of this window find an object, for as long as something else holds it.

        The window itself holds the latest one of modest `size`, in bytes, for a query that is merely asked again.
        """

    def lent(self, kind: type[T]) -> list[T]:
        """Return the objects of a class that are lent to this window, the latest first."""
        return []

    def remembered(self, name: str, key: Hashable, make: Callable[[], T]) -> T:
        """Return `make()`, and keep it for as long as this snapshot lives and no other key is given for the name.

        The key must hold all that the value depends on beside the events, `where` and `between` included.
        """
        if (kept := self._remembered.get(name)) is None or kept[0] != key:
            self._remembered.pop(name, None)
            kept = self._remembered[name] = key, make()
        return cast(T, kept[1])

    def matches(self, events: Columns) -> Mask:
        """Flag the events that match `where`, for a view that counts something else than units."""
        return self.match(events) if self.match else np.ones(events["time"].size, np.bool_)

    def values_of(self, column: str, executor: SearchExecutor) -> list[str]:
        """Return the texts that the units have in this column. Its dictionary may also hold some that have left."""
        names = self.names(column)
        return sorted(names[int(code)] for code in self._distinct(column, executor) if code >= 0)

    def utc_offsets(self, executor: SearchExecutor) -> list[int]:
        """Return the distinct offsets, in minutes, that the units' times were written with."""
        return sorted(map(int, self._distinct(UTC_OFFSET, executor)))

    def _distinct(self, column: str, executor: SearchExecutor) -> set[float]:
        return {value for units in self._all_unit_parts(executor) for value in _distinct_in(units, column)}

    def _selected(self, parts: list[Runs]) -> list[Runs]:
        return list(filter(None, map(self.select, parts))) if self.select else parts

    def _all_unit_parts(self, executor: SearchExecutor, also: Sequence[Table] = ()) -> Iterator[Runs]:
        return (part.where(part.origins >= 0) for part in self._marked_parts(None, executor, also))

    @abstractmethod
    def _marked_parts(self, table: Table | None, executor: SearchExecutor, also: Sequence[Table] = ()) -> list[Runs]:
        """Like `table_parts`, and with no table for the units."""


def _joined(marked: list[Runs]) -> Runs | None:
    """Join the current runs of some parts, copying each once."""
    if len(marked) > 1:
        return Runs.concat(marked, [part.origins >= 0 for part in marked])
    return marked[0].where(marked[0].origins >= 0) if marked else None


@dataclass(frozen=True, eq=False)
class Extract(Snapshot[S]):
    """A snapshot as plain data, with its units prepared, that can be sent to another machine."""

    prepared: Runs | None
    tables: Mapping[str, Runs] = field(default_factory=dict)
    """Those that the query needs, by name."""

    @staticmethod
    def empty(settings: S) -> Extract[S]:
        return Extract(settings, {}, Extent(), False, None)

    def _marked_parts(self, table: Table | None, executor: SearchExecutor, also: Sequence[Table] = ()) -> list[Runs]:
        found = self.tables.get(table.name) if table else self.prepared
        return [] if found is None else [found]


@dataclass(frozen=True, eq=False)
class WindowSnapshot(Snapshot[S]):
    """A snapshot that shares its chunks with a window in this process."""

    _chunks: tuple[MaskedChunk, ...]
    _lent: Lent
    """The same object for all snapshots of one window. Serial numbers mean nothing across windows."""
    _search_bytes: int | None = None
    """How many bytes of units a search may read, if the window need not fit in memory."""

    def free_prepared(self, table: str, executor: SearchExecutor) -> None:
        self.utc_offsets(executor)  # which the chunks keep, since an answer asks for them after its search
        for masked in self._chunks:
            masked.chunk.free_prepared(table)
        # The GNU C library would keep it for the threads that prepared them, and for small arrays only.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)

    def _marked_parts(self, table: Table | None, executor: SearchExecutor, also: Sequence[Table] = ()) -> list[Runs]:
        sizes: list[int] = []

        def part(masked: MaskedChunk) -> Runs:
            if self._search_bytes is not None and sum(sizes) > self._search_bytes:
                raise UsageError(
                    "this search reads too much history for the machine's memory; narrow it with last, or with since "
                    "and until"
                )
            runs = masked.marked_in(masked.chunk.prepared(table) if table else masked.chunk.units(also))
            sizes.append(sum(values.nbytes for values in runs.columns.values()))
            return runs

        return executor.map(part, self._chunks)

    def between(self, since: int, until: int) -> Snapshot[S]:
        near = (m for m in self._chunks if m.chunk.span[1] >= since and m.chunk.span[0] <= until)
        inside = (m.without((m.chunk.last < since) | (m.chunk.first > until)) for m in near)
        return replace(self, _chunks=tuple(masked for masked in inside if masked.alive.any()))

    def only(self, serials: Ints) -> Snapshot[S]:
        wanted = np.append(np.sort(serials), np.iinfo(np.int64).max)
        near = (m for m in self._chunks if m.chunk.serials.max() >= wanted[0])
        some = (m.without(wanted[np.searchsorted(wanted, m.chunk.serials)] != m.chunk.serials) for m in near)
        return replace(self, _chunks=tuple(masked for masked in some if masked.alive.any()))

    def lend(self, memo: object, size: int) -> None:
        self._lent[id(memo)] = memo
        if size <= _MOST_BYTES_HELD:
            self._lent.held = memo

    def lent(self, kind: type[T]) -> list[T]:
        return [memo for held in reversed(self._lent.valuerefs()) if isinstance(memo := held(), kind)]

    def _distinct(self, column: str, executor: SearchExecutor) -> set[float]:
        found: set[float] = set()
        for masked in sorted(self._chunks, key=lambda masked: -masked.newest):  # the newest are likely to be prepared
            if masked.chunk.may_add_to(found, column):
                executor.check()
                found |= masked.distinct(column)
        return found

    def chunk_units(self) -> list[ChunkUnits]:
        if self._search_bytes is not None and self.events * _INDEX_BYTES_PER_EVENT > self._search_bytes:
            raise UsageError(
                f"an index of all {self.events:,} events would not fit in the machine's memory; shorten the window"
            )
        return list(map(ChunkUnits, self._chunks))

    def delta(self, earlier: WindowSnapshot[S], old_query: Q, new_query: Q) -> Delta[S, Q] | None:
        """Return what changed since an earlier snapshot, or None if that is of another window."""
        return Delta(earlier, old_query, self, new_query) if earlier._lent is self._lent else None

    def _units_changed(self, other: WindowSnapshot[S], since_moved: tuple[int, int] | None) -> list[Runs]:
        """Return the units of the stretches that `other` lacks, and of those that `since` has moved over."""
        theirs = {masked.chunk: masked for masked in other._chunks}
        ours = {masked.chunk for masked in self._chunks}
        # Compaction moves stretches to other chunks, where they keep their serial numbers.
        gone = [masked.chunk.serials[masked.alive] for masked in other._chunks if masked.chunk not in ours]
        moved = np.sort(np.concatenate([*gone, [np.iinfo(np.int64).max]]))
        parts = []
        for masked in self._chunks:
            chunk, twin = masked.chunk, theirs.get(masked.chunk)
            is_crossed = since_moved and masked.oldest < since_moved[1] and masked.newest >= since_moved[0]
            if twin is masked and not is_crossed:
                continue
            chosen = masked.alive & ~twin.alive if twin else masked.alive.copy()
            if gone:
                serials = chunk.serials[chosen]
                chosen[chosen] = moved[np.searchsorted(moved, serials)] != serials
            if since_moved and is_crossed:
                chosen |= masked.alive & (chunk.last >= since_moved[0]) & (chunk.first < since_moved[1])
            if chosen.any():
                parts.append(masked.units(chosen))
        return self._selected(parts)


@dataclass(frozen=True, eq=False)
class Delta(Generic[S, Q]):
    """What changed between two refreshes of a standing query, whose queries differ at most in `since`.

    To bring counts forward, subtract `removed` as `old_query` sees it, and add `added` as `new_query` sees it. A unit
    is in both if its stretch changed, or if `since` moved over part of it. Each costs what it holds, on first use.
    """

    old: WindowSnapshot[S]
    old_query: Q
    new: WindowSnapshot[S]
    new_query: Q

    @cached_property
    def removed(self) -> list[Runs]:
        """In the codes of the old snapshot."""
        return self.old._units_changed(self.new, self._since_moved)

    @cached_property
    def added(self) -> list[Runs]:
        return self.new._units_changed(self.old, self._since_moved)

    @property
    def sides(self) -> list[tuple[int, list[Runs], WindowSnapshot[S], Q]]:
        """The removed units and then the added ones, if there are any, with their sign, snapshot and query."""
        both = (-1, self.removed, self.old, self.old_query), (1, self.added, self.new, self.new_query)
        return [side for side in both if side[1]]

    @property
    def _since_moved(self) -> tuple[int, int] | None:
        old, new = self.old_query.since, self.new_query.since
        return (to_micros(min(old, new)), to_micros(max(old, new))) if old and new and old != new else None
