"""A chunk: an immutable table of stretches, sorted by partition key and time, in memory or in a cache on disk.

Its index (each stretch's key, span of time, serial number and length) is always in memory. Its events, and all that is
prepared from them, stay in memory only while the chunk is resident. Otherwise they are read from its files at each use.

Invariant: a chunk that is not resident has files.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Protocol

import numpy as np

from trodden.core.arrays import Columns, Ints, Mask, Runs, starts_of
from trodden.core.jit import kernel
from trodden.core.options.common import Settings
from trodden.core.window.tables import UNITS, Table, prepare_tables


class CacheDamaged(Exception):
    """Events that had left memory cannot be read back. The window is of no more use, and must be filled anew."""


class ChunkFiles(Protocol):
    """One chunk in a cache."""

    name: str
    columns: dict[str, list[float] | None]
    """For each, all the values that it has, if it is an annotation and they are few."""

    def events(self) -> Columns:
        """Raises CacheDamaged."""

    def prepared(self, name: str) -> Runs | None:
        """Return what was kept under this name, or None if it is missing or damaged."""

    def keep(self, name: str, prepared: Runs) -> None:
        """Raises OSError."""


class Cache(Protocol):
    """Where a window keeps its chunks outside memory."""

    resident_events: int | None
    """How many events may stay in memory, or None for all."""
    search_bytes: int
    """How many bytes of units one search may read."""

    def save(self, index: Columns, events: Columns) -> ChunkFiles:
        """Raises OSError."""


class Chunk:
    """The origins of its stretches are their serial numbers. Any thread may read it."""

    def __init__(self, index: Columns, source: Columns | ChunkFiles, units: Table, settings: Settings) -> None:
        self.partition_keys: Ints = index["key"]
        self.first: Ints = index["first"]
        self.last: Ints = index["last"]
        self.serials: Ints = index["serial"]
        self._starts = starts_of(index["length"])
        self.span = int(self.first.min()), int(self.last.max())
        self._filled_span: tuple[int, int] | None = None
        self._events: Columns | None = source if isinstance(source, dict) else None
        self._files: ChunkFiles | None = None if isinstance(source, dict) else source
        self.columns = frozenset(source if isinstance(source, dict) else source.columns)
        self.is_resident = self._files is None
        self._units, self._settings = units, settings
        self._prepared: dict[str, Runs] = {}
        self._preparing, self._saving = Lock(), Lock()

    @staticmethod
    def of(stretches: Runs, partition_keys: Ints, units: Table, settings: Settings) -> Chunk:
        times, starts = stretches["time"], stretches.starts
        index = {"key": partition_keys, "first": times[starts[:-1]], "last": times[starts[1:] - 1]}
        index |= {"serial": stretches.origins, "length": stretches.lengths}
        return Chunk(index, stretches.columns, units, settings)

    @property
    def rows(self) -> int:
        return int(self._starts[-1])

    @property
    def lengths(self) -> Ints:
        return np.diff(self._starts)

    def may_add_to(self, known: set[float], column: str) -> bool:
        """Tell whether a column may have a value beside the known ones, without reading the events."""
        if column not in self.columns:
            return False
        values = self._files.columns[column] if self._files else None
        return values is None or not known.issuperset(values)

    def stretches(self) -> Runs:
        if (events := self._events) is None:
            assert self._files
            events = self._files.events()
            if self.is_resident:
                self._events = events
        return Runs(events, self._starts, self.serials)

    def units(self, also: Sequence[Table] = ()) -> Runs:
        return self.prepared(self._units, also)

    def units_for(self, chosen: Mask) -> Runs:
        """Return the units of at least these stretches. A delta of a few does not pay for preparing all."""
        if self._files or UNITS in self._prepared or 8 * self.lengths.sum(where=chosen) >= self.rows:
            return self.units()
        return prepare_tables([self._units], self._numbered().where(chosen), self._settings)[UNITS]

    def prepared(self, table: Table, also: Sequence[Table] = ()) -> Runs:
        """Return a table of all stretches. On first use it is made, and those in `also` with it."""
        with self._preparing:
            if table.name in self._prepared:
                return self._prepared[table.name]
            if self._files and (kept := self._files.prepared(table.name)) is not None:
                return kept
            also = [*also, self._units] if table.with_units(self._settings) else also
            missing = [table, *(other for other in also if other.name not in self._prepared)]
            self._prepared |= (made := prepare_tables(missing, self._numbered(), self._settings))
            if not self.is_resident:
                with suppress(OSError):  # then it stays in memory
                    self._write_prepared()
            return made[table.name]

    def _numbered(self) -> Runs:
        """Return the stretches with origins that count from 0, as those of all that is prepared of them do."""
        return replace(self.stretches(), origins=np.arange(self.serials.size))

    def free_prepared(self, table: str) -> None:
        with self._preparing:
            self._prepared.pop(table, None)

    def saved(self, cache: Cache) -> ChunkFiles:
        """Write the chunk to the cache, unless it is there already. Raises OSError."""
        with self._saving:
            if not self._files:
                index = {"key": self.partition_keys, "first": self.first, "last": self.last, "serial": self.serials}
                self._files = cache.save(index | {"length": self.lengths}, self.stretches().columns)
            return self._files

    def leave_memory(self, cache: Cache) -> None:
        """Stop being resident, unless a search is preparing the chunk just now. Raises OSError."""
        self.saved(cache)
        if self._preparing.acquire(blocking=False):
            try:
                self._write_prepared()
                self.is_resident, self._events = False, None
            finally:
                self._preparing.release()

    def _write_prepared(self) -> None:
        assert self._files
        for name in list(self._prepared):
            self._files.keep(name, self._prepared[name])
            del self._prepared[name]

    def near(self, partition_keys: Ints, times: Ints, reach: int, period: int | None) -> Mask:
        """Flag the stretches that have one of these events, sorted by key and time, within `reach` microseconds."""
        flags = np.zeros(self.partition_keys.size, np.bool_)
        _flag_near(self.partition_keys, self.first, self.last, partition_keys, times, reach, flags)
        long, first, last = self._long(period)
        if long.size:
            _flag_near(self.partition_keys[long], first, last, partition_keys, times, reach, own := flags[long])
            flags[long] = own
        return flags

    def filled_span(self, period: int | None) -> tuple[int, int]:
        """Return the span of time from which `near` measures. The period must be the same at each call."""
        if not self._filled_span:
            _, first, last = self._long(period)
            self._filled_span = int(first.min(initial=self.span[0])), int(last.max(initial=self.span[1]))
        return self._filled_span

    def _long(self, period: int | None) -> tuple[Ints, Ints, Ints]:
        """Return the stretches long enough to lie beside a cut by `Kind.cut_period`, and the periods that they fill."""
        if not period:
            return (np.zeros(0, np.int64),) * 3
        long = np.flatnonzero(self.last - self.first >= period // 4)
        return long, self.first[long] // period * period, self.last[long] // period * period + period


@kernel
def _flag_near(own_keys: Ints, first: Ints, last: Ints, keys: Ints, times: Ints, reach: int, flags: Mask) -> None:
    at = 0
    for stretch in range(own_keys.size):
        key, earliest = own_keys[stretch], first[stretch] - reach
        step = 1
        while step and at < keys.size:  # gallop to the first event that is not before the stretch
            ahead = min(at + step, keys.size) - 1
            if keys[ahead] < key or (keys[ahead] == key and times[ahead] < earliest):
                at, step = ahead + 1, step * 2
            else:
                step //= 2
        flags[stretch] = at < keys.size and keys[at] == key and times[at] <= last[stretch] + reach
