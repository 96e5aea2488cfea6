"""Counting by witnesses, with marks that are kept from one refresh to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.colocations.bits import WORD
from trodden.core.colocations.changes import Change, reopen
from trodden.core.colocations.grid import Grid, entry, insert_sites, remove_sites, row_of
from trodden.core.colocations.marks import Marks
from trodden.core.colocations.sites import Merged, Sites
from trodden.core.colocations.space import same_place
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew, Part
from trodden.core.jit import kernel
from trodden.core.runs import spans, starts_of

MAX_COUNTER_BYTES = 2**30
_BYTES_PER_WORD = 4 * (2 + WORD)


class TooMuchToKeep(Exception):
    """The counters, or the neighbours of one change, would take too much memory."""


class _Kept(NamedTuple):
    marks: Marks
    words: Ints
    """Each feature's words when the blocks were laid out."""
    used: int
    """The end of the last block. Those of patterns that are no longer candidates lie unused."""


class Counters(WitnessTally):
    """Each round of `count` calls, one for each size, follows one `apply`."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites, changing=True)
        self._earlier: dict[int, _Kept] = {}
        self._kept: dict[int, _Kept] = {}
        self._change: Change | None = None

    def apply(self, changes: Merged, crew: Crew) -> None:
        sites, firsts = self.sites, self.sites.firsts
        numbers = np.empty(changes.features.size, np.int64)
        cells = sites.lattice.cells(changes.places)
        _find_sites(self.grid, firsts, changes.features, changes.places, cells, numbers)
        new = changes.where(is_new := numbers < 0)
        free = sites.free_slots(new.features)
        sites.fill(free, new)
        slots = sites.firsts[changes.features] + numbers
        slots[is_new] = free
        sites.add(slots, changes)
        gone = sites.weights[slots] == 0
        if unmoved := sites.firsts is firsts:
            remove_sites(self.grid, changes.features[gone], slots[gone])
        if not (unmoved and insert_sites(self.grid, new.features, free)):
            self.grid = Grid.of(sites, holes=True)
        self.census = sites.census()
        self._change = Change.of(self.grid, self.census, slots, changes.weights, crew)
        if self._change is None:
            raise TooMuchToKeep
        self._earlier, self._kept = self._kept, {}

    def count(self, patterns: Codes, parents: Codes, needed: Ints, crew: Crew) -> tuple[Ints, Ints]:
        size = patterns.shape[1]
        earlier = self._earlier.pop(size, None) or _Kept(Marks.none(size), np.zeros(0, np.int64), 0)
        origins = np.empty(len(patterns), np.int64)
        _match_rows(patterns, earlier.marks.patterns, origins)
        rows = self.promising(patterns, parents, needed, origins >= 0, crew)
        origins, parents = origins[rows], parents.take(rows, axis=0)
        self._kept[size] = kept = self._carried_over(earlier, patterns.take(rows, axis=0), origins)
        self.search(kept.marks, parents, origins < 0, needed, crew)
        self.below = kept.marks
        return rows, kept.marks.bounds

    def work(self, marks: Marks, new: Mask) -> int:
        changed = int(np.diff(self._change.starts)[marks.patterns].sum()) if self._change else 0
        return super().work(marks, new) + changed

    def open(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, part: Part) -> None:
        super().open(marks, parents, rows, new, part)
        if self._change:
            reopen(self.census, self.below, marks, parents, rows[~new], self._change, part.stop)

    def _carried_over(self, earlier: _Kept, patterns: Codes, origins: Ints) -> _Kept:
        """Marks for these patterns, with what is known of those that have a row in the earlier marks."""
        marks, known, words = earlier.marks, origins >= 0, np.diff(self.sites.firsts) // WORD
        same_layout = np.array_equal(words, earlier.words)
        if same_layout and known.all() and known.size == len(marks.patterns):
            return earlier
        blocks, bounds = np.empty((2, *patterns.shape), np.int64)
        blocks[known], bounds[known] = marks.blocks[origins[known]], marks.bounds[origins[known]]
        starts = earlier.used + starts_of(words[patterns[~known]].ravel())
        if same_layout and starts[-1] <= marks.possible.size:
            blocks[~known] = starts[:-1].reshape(-1, patterns.shape[1])
            return _Kept(marks._replace(patterns=patterns, blocks=blocks, bounds=bounds), words, int(starts[-1]))
        starts = starts_of(words[patterns].ravel())
        wider = self._with_room(patterns, starts, bounds)
        lengths = earlier.words[patterns[known]].ravel()
        source, target = spans(blocks[known].ravel(), lengths), spans(wider.blocks[known].ravel(), lengths)
        wider.possible[target], wider.open[target] = marks.possible[source], marks.open[source]
        wider.prints.reshape(-1, WORD)[target] = marks.prints.reshape(-1, WORD)[source]
        return _Kept(wider, words, int(starts[-1]))

    def _with_room(self, patterns: Codes, starts: Ints, bounds: Ints) -> Marks:
        room = int(starts[-1]) * 5 // 4 + 1
        others = sum(kept.marks.possible.size for kept in (self._earlier | self._kept).values())
        if (room + others) * _BYTES_PER_WORD > MAX_COUNTER_BYTES:
            raise TooMuchToKeep
        planes = (np.zeros(size, np.uint32) for size in (room, room, room * WORD))
        return Marks(patterns, starts[:-1].reshape(patterns.shape), bounds, *planes)


@kernel
def _find_sites(grid: Grid, firsts: Ints, features: Ints, places: Floats, cells: Codes, numbers: Ints) -> None:
    """The number of each site among its feature's slots, or -1."""
    for row, feature in enumerate(features):
        numbers[row] = -1
        if feature < firsts.size - 1:
            first, last = row_of(grid, feature, cells[row], 0)
            for index in range(first, last):
                site = entry(grid, index, cells[row], 0)
                if site >= 0 and same_place(places, row, grid.places, site):
                    numbers[row] = site - firsts[feature]


@kernel
def _match_rows(rows: Codes, others: Codes, matches: Ints) -> None:
    """The place of each row among the others, or -1. Both are sorted."""
    at = 0
    for row in range(len(rows)):
        lead = 1
        while at < len(others):
            lead = position = 0
            while lead == 0 and position < rows.shape[1]:
                lead = others[at, position] - rows[row, position]
                position += 1
            if lead >= 0:
                break
            at += 1
        matches[row] = at if lead == 0 else -1
