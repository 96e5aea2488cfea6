"""Counting by witnesses, with marks that are kept from one refresh to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.changes import Change, Reach, reopen
from trodden.core.colocations.grid import Grid, find_sites, insert_sites, remove_sites
from trodden.core.colocations.levels import Candidates, Level
from trodden.core.colocations.marks import Marks
from trodden.core.colocations.options import ColocationQuery
from trodden.core.colocations.shelf import Shelf, TooMuchToKeep
from trodden.core.colocations.sites import Merged, Sites
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew, Part

MAX_COUNTER_BYTES = 2**30


class _Kept(NamedTuple):
    """What one refresh leaves the next about the patterns of one size."""

    shelf: Shelf
    level: Level
    waiting: Candidates
    """Those that their parents ruled out."""
    source: Level | None = None
    """The level that the candidates were made from."""

    def comes_from(self, level: Level) -> bool:
        if self.source is None or self.source.patterns is not level.patterns:
            return False
        return np.array_equal(self.source.chosen, level.chosen)


class Counters(WitnessTally):
    """Each round of counting, from the pairs up, follows one `apply`."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites, changing=True)
        self._earlier: dict[int, _Kept] = {}
        self._kept: dict[int, _Kept] = {}
        self._change: Change | None = None
        self._reach: Reach | None = None

    def apply(self, changes: Merged, crew: Crew) -> None:
        slots = self._place(changes)
        self.census = self.sites.census()
        self._change = Change.of(self.grid, self.census, slots, changes.weights, crew)
        if self._change is None:
            raise TooMuchToKeep
        self._reach = Reach.of(self._change, self.census)
        self._earlier, self._kept = self._kept, {}

    def _place(self, changes: Merged) -> Ints:
        """Bring the sites and the grid forward. Returns the slots of the changes."""
        sites, firsts = self.sites, self.sites.firsts
        numbers = np.empty(changes.features.size, np.int64)
        cells = sites.lattice.cells(changes.places)
        find_sites(self.grid, firsts, changes.features, changes.places, cells, numbers)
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
        return slots

    def above(self, level: Level, needed: Ints, query: ColocationQuery, crew: Crew) -> Level:
        """Most changes leave most levels with the candidates that they had, which then need not be made again."""
        size = level.patterns.shape[1] + 1
        kept = self._earlier.get(size)
        if (
            kept
            and kept.comes_from(level)
            and np.array_equal(kept.shelf.words, self.sites.words)
            and not self.promising(kept.waiting, needed, crew).any()
        ):
            del self._earlier[size]
            known = np.ones(len(kept.level.patterns), np.bool_)
            counted = self._refreshed(kept.shelf.marks, kept.level.parents, known, kept.level.chosen, needed, crew)
            self._kept[size] = kept._replace(level=counted, source=level)
        else:
            counted = super().above(level, needed, query, crew)
            self._kept[size] = self._kept[size]._replace(source=level)
        return counted

    def count(self, candidates: Candidates, needed: Ints, crew: Crew) -> Level:
        size, words = candidates.patterns.shape[1], self.sites.words
        earlier = self._earlier.pop(size, None)
        shelf = earlier.shelf if earlier else Shelf.empty(size, words)
        origins = shelf.rows_of(candidates.patterns)
        promising = self.promising(candidates, needed, crew, anyway=origins >= 0)
        (patterns, parents), origins = candidates.where(promising), origins[promising]
        others = sum(kept.shelf.bytes for kept in (self._earlier | self._kept).values())
        shelf = shelf.holding(patterns, origins, words, MAX_COUNTER_BYTES - others)
        known, settled = origins >= 0, np.zeros(origins.size, np.bool_)
        if earlier:
            settled[known] = earlier.level.chosen[origins[known]]
        level = self._refreshed(shelf.marks, parents, known, settled, needed, crew)
        self._kept[size] = _Kept(shelf, level, candidates.where(~promising))
        return level

    def _refreshed(self, marks: Marks, parents: Codes, known: Mask, settled: Mask, needed: Ints, crew: Crew) -> Level:
        """A pattern that fell short is not `settled`, since its search stopped early."""
        rows = np.flatnonzero(~settled | self._reach.affects(marks.patterns) if self._reach else ~settled)
        self.search(marks, parents, rows, ~known[rows], needed, crew)
        self.below = marks
        return Level.of(Candidates(marks.patterns, parents), marks.bounds, self.sites.totals, needed)

    def work(self, marks: Marks, new: Mask) -> int:
        changed = self._change.slots.size * marks.patterns.shape[1] // self.sites.totals.size if self._change else 0
        return super().work(marks, new) + changed * new.size

    def open(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, part: Part) -> None:
        super().open(marks, parents, rows, new, part)
        if self._change:
            reopen(self.census, self.below, marks, parents, rows[~new], self._change, part.stop)
