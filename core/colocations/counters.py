"""Counting by witnesses that are kept: a change reopens only the sites that it can affect."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.bits import WORD, drop, has, put
from trodden.core.colocations.grid import Grid, entry, gather, row_of
from trodden.core.colocations.lean import lean
from trodden.core.colocations.marks import Marks, inherited
from trodden.core.colocations.sites import Census, Merged, Sites
from trodden.core.colocations.space import same_place
from trodden.core.colocations.tally import WitnessTally
from trodden.core.colocations.witness import print_of
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, stopped
from trodden.core.runs import spans, starts_of

MAX_COUNTER_BYTES = 2**30
_BYTES_PER_WORD = 4 * (2 + WORD)
_MAX_NEIGHBOURS = 2**25


class TooMuchToKeep(Exception):
    """The counters, or the neighbours of one change, would take too much memory."""


class _Change(NamedTuple):
    """The sites whose weight changed. Those of feature f are `starts[f]:starts[f + 1]`."""

    starts: Ints
    slots: Ints
    amounts: Ints
    lists: Ints
    """Site i's neighbours of feature f start at `lists[i * features + f]`, if the site came or went."""
    neighbours: Codes


class _Kept(NamedTuple):
    marks: Marks
    words: Ints
    """Each feature's words when the blocks were laid out."""
    used: int
    """The end of the last block. Those of patterns that are no longer candidates lie unused."""


class Counters(WitnessTally):
    """Each round of `count` calls, one for each size, follows one `apply`."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites)
        self._earlier: dict[int, _Kept] = {}
        self._kept: dict[int, _Kept] = {}
        self._change: _Change | None = None

    def apply(self, changes: Merged, crew: Crew) -> None:
        sites, firsts = self.sites, self.sites.firsts
        numbers = np.empty(changes.features.size, np.int64)
        cells = sites.space.cells(changes.places, sites.axes)
        _find_sites(self.grid, firsts, changes.features, changes.places, cells, numbers)
        new = changes.where(is_new := numbers < 0)
        free = sites.free_slots(new.features)
        sites.fill(free, new)
        slots = sites.firsts[changes.features] + numbers
        slots[is_new] = free
        sites.add(slots, changes)
        self.grid, self.census = Grid.of(sites), sites.census()
        order = np.argsort(slots)
        self._change = self._described(slots[order], changes.weights[order], crew)
        self._earlier, self._kept = self._kept, {}

    def _described(self, slots: Ints, amounts: Ints, crew: Crew) -> _Change:
        if (size := slots.size * self.sites.totals.size) > _MAX_NEIGHBOURS:
            raise TooMuchToKeep
        starts = np.searchsorted(slots, self.sites.firsts)
        for room in (2**20, _MAX_NEIGHBOURS):
            neighbours = np.empty(room + self.sites.weights.size + 1, np.int32)
            change = _Change(starts, slots, amounts, np.zeros(size + 1, np.int64), neighbours)
            complete = _list_neighbours(self.grid, self.census, change, room, crew.flag)
            crew.check()
            if complete:
                return change
        raise TooMuchToKeep

    def count(self, patterns: Codes, parents: Codes, needed: Ints, crew: Crew) -> tuple[Ints, Ints]:
        size = patterns.shape[1]
        earlier = self._earlier.pop(size, None) or _Kept(Marks.none(size), np.zeros(0, np.int64), 0)
        origins = np.empty(len(patterns), np.int64)
        _match_rows(patterns, earlier.marks.patterns, origins)
        rows = self.promising(patterns, parents, needed, origins >= 0, crew)
        origins, parents = origins[rows], parents.take(rows, axis=0)
        self._kept[size] = kept = self._carried_over(earlier, patterns.take(rows, axis=0), origins)
        if self._change:
            old = np.flatnonzero(origins >= 0)
            _reopen(self.census, self.below, kept.marks, parents, old, self._change, crew.flag)
        self.search(kept.marks, parents, np.flatnonzero(origins < 0), needed, crew)
        self.below = kept.marks
        return rows, kept.marks.bounds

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
                if same_place(places, row, grid.places, entry(grid, index)):
                    numbers[row] = entry(grid, index) - firsts[feature]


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


@lean
def _came_or_went(census: Census, change: _Change, index: int) -> bool:
    weight = census.weights[change.slots[index]]
    return bool(weight == 0 or weight == change.amounts[index])


@kernel
def _list_neighbours(grid: Grid, census: Census, change: _Change, room: int, stop: StopFlag) -> bool:
    """Whether there was room for them all."""
    features, end = census.firsts.size - 1, np.int64(0)
    for own in range(features):
        for index in range(change.starts[own], change.starts[own + 1]):
            for feature in range(features):
                if feature != own and _came_or_went(census, change, index):
                    end = gather(grid, change.slots[index], feature, change.neighbours, end)  # type: ignore[arg-type, assignment]
                change.lists[index * features + feature + 1] = end
            if end > room or stopped(stop):
                return False
    return True


@kernel
def _reopen(
    census: Census, below: Marks, marks: Marks, parents: Codes, rows: Ints, change: _Change, stop: StopFlag
) -> None:
    size = marks.patterns.shape[1]
    for row in rows:
        if stopped(stop):
            return
        for position in range(size):
            _reweigh(census, marks, row, position, change)
        for position in range(size):
            feature = marks.patterns[row, position]
            for index in range(change.starts[feature], change.starts[feature + 1]):
                if not census.weights[change.slots[index]]:
                    _reopen_dependants(census, marks, row, position, change, index)
                elif _came_or_went(census, change, index):
                    _reopen_round_arrival(census, below, marks, parents[row], row, position, change, index)


@lean
def _shift(census: Census, marks: Marks, row: int, position: int) -> int:
    """From a site's slot to its bit."""
    shift: int = marks.blocks[row, position] * WORD - census.firsts[marks.patterns[row, position]]
    return shift


@lean
def _reweigh(census: Census, marks: Marks, row: int, position: int, change: _Change) -> None:
    feature, shift = marks.patterns[row, position], _shift(census, marks, row, position)
    for index in range(change.starts[feature], change.starts[feature + 1]):
        site = change.slots[index]
        if has(marks.possible, site + shift):
            marks.bounds[row, position] += change.amounts[index]
            if not census.weights[site]:
                drop(marks.possible, site + shift)
                drop(marks.open, site + shift)


@lean
def _neighbours(census: Census, change: _Change, index: int, feature: int) -> tuple[int, int]:
    at = index * (census.firsts.size - 1) + feature
    return change.lists[at], change.lists[at + 1]


@lean
def _reopen_dependants(census: Census, marks: Marks, row: int, own: int, change: _Change, index: int) -> None:
    """Reopen the neighbours of a site that went whose witness it may have been in."""
    size = marks.patterns.shape[1]
    field = print_of(np.int64(-1), own, size)  # type: ignore[arg-type]
    gone = print_of(change.slots[index] - census.firsts[marks.patterns[row, own]], own, size)
    for position in range(size):
        shift = _shift(census, marks, row, position)
        first, last = _neighbours(census, change, index, marks.patterns[row, position])
        for at in range(first, last):
            bit = change.neighbours[at] + shift
            if has(marks.possible, bit) and marks.prints[bit] & field == gone:
                put(marks.open, bit)


@lean
def _reopen_round_arrival(
    census: Census, below: Marks, marks: Marks, parents: Codes, row: int, own: int, change: _Change, index: int
) -> None:
    """Open a site that came, and its neighbours that were in no row instance, unless the parents rule it out."""
    if not _make_possible(census, below, marks, parents, row, own, change.slots[index]):
        return
    for position in range(marks.patterns.shape[1]):
        first, last = _neighbours(census, change, index, marks.patterns[row, position])
        for at in range(first, last):
            _make_possible(census, below, marks, parents, row, position, np.int64(change.neighbours[at]))  # type: ignore[arg-type]


@lean
def _make_possible(
    census: Census, below: Marks, marks: Marks, parents: Codes, row: int, position: int, site: int
) -> bool:
    feature, bit = marks.patterns[row, position], site + _shift(census, marks, row, position)
    if has(marks.possible, bit):
        return True
    if not inherited(census, below, parents, feature, position, site - census.firsts[feature] >> 5) >> (site & 31) & 1:
        return False
    put(marks.possible, bit)
    put(marks.open, bit)
    marks.bounds[row, position] += census.weights[site]
    return True
