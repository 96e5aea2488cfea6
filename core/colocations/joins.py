"""The join-based algorithms of Zeng, Li and Yang: a candidate's table of row instances extends its prefix's."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.grid import Grid, gather, near
from trodden.core.colocations.levels import Candidates, Level, Tally
from trodden.core.colocations.sites import Sites
from trodden.core.colocations.tables import Tables
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, stopped

_PIECE_ROWS = 2**15


class JoinTally(Tally):
    def __init__(self, sites: Sites, tables: Tables) -> None:
        self._sites = sites
        self._grid = Grid.of(sites)
        self._tables = tables
        self._numbers = count()
        self._below: list[int] = []
        self._seen = np.zeros(sites.weights.size, np.bool_)
        self._found = np.empty(np.diff(sites.firsts).max() + 1, np.int32)

    def count(self, candidates: Candidates, needed: Ints, crew: Crew) -> Level:
        patterns, parents = candidates
        counts = np.zeros(patterns.shape, np.int64)
        tables = [next(self._numbers) for _ in patterns]
        room = np.empty((_PIECE_ROWS + self._found.size, patterns.shape[1]), np.int32)
        for row, (pattern, table) in enumerate(zip(patterns, tables, strict=True)):
            for prefix in self._prefix_pieces(pattern, parents[row]):
                self._extend(prefix, int(pattern[-1]), room, table, crew)
            counts[row] = [self._take_seen(feature) for feature in pattern]
            if (counts[row] < needed[pattern]).any():
                self._tables.drop(table)
        for table in self._below:
            self._tables.drop(table)
        self._below = tables
        return Level.of(candidates, counts, self._sites.totals, needed)

    def _prefix_pieces(self, pattern: Codes, parents: Codes) -> Iterator[Codes]:
        if parents.size:
            for piece in self._tables.pieces(self._below[parents[-1]]):
                yield np.frombuffer(piece, np.int32).reshape(-1, pattern.size - 1).copy()
        else:
            slots = self._slots(pattern[0])
            yield (np.flatnonzero(self._sites.weights[slots]) + slots.start).astype(np.int32).reshape(-1, 1)

    def _extend(self, prefix: Codes, feature: int, room: Codes, table: int, crew: Crew) -> None:
        while len(prefix):
            read, written = _join(self._grid, prefix, feature, self._found, room, self._seen, crew.flag)
            crew.check()
            if written:
                self._tables.append(table, room[:written].tobytes())
            prefix = prefix[read:]

    def _take_seen(self, feature: int) -> int:
        slots = self._slots(feature)
        instances = int(self._sites.weights[slots].sum(where=self._seen[slots]))
        self._seen[slots] = False
        return instances

    def _slots(self, feature: int) -> slice:
        return slice(*self._sites.firsts[feature : feature + 2])


@kernel
def _join(
    grid: Grid, prefix: Codes, feature: int, found: Codes, rows: Codes, seen: Mask, stop: StopFlag
) -> tuple[int, int]:
    """Extend rows by a feature until a piece is full, and flag their sites. Returns the rows read and written."""
    size, written, neighbours = prefix.shape[1], 0, 0
    for row in range(len(prefix)):
        if written >= _PIECE_ROWS or stopped(stop):
            return row, written
        if row == 0 or prefix[row, 0] != prefix[row - 1, 0]:
            neighbours = gather(grid, prefix[row, 0], feature, found)
        for index in range(neighbours):
            site, fits = found[index], True
            for position in range(1, size):
                fits = fits and near(grid, prefix[row, position], site)
            if fits:
                for position in range(size + 1):
                    rows[written, position] = member = prefix[row, position] if position < size else site
                    seen[member] = True
                written += 1
    return len(prefix), written
