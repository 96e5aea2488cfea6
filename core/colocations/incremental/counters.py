"""Incremental witness search, this project's own: a refresh searches only the sites that a change can affect.

The sites, the grid and the participation bitmaps of every level are kept. A refresh applies the changed sites and then
runs the ordinary level-wise loop, in which a known pattern starts from its old bitmaps (see `invalidation.py`).

Invariant: after a refresh, each kept pattern's candidates include all its participating sites, and each verified site
has a witness among the current sites. A pattern that is not prevalent may keep unverified sites for a later refresh.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Columns, Ints, Mask, concat_rows
from trodden.core.colocations.advice import check_distance, no_instances
from trodden.core.colocations.candidates import CandidatePatterns, CountedLevel
from trodden.core.colocations.incremental.invalidation import ChangeFilter, SiteChanges, reopen
from trodden.core.colocations.incremental.store import BitmapStore, CountersTooLarge
from trodden.core.colocations.instances import MovingInstances, events_of, instances_of
from trodden.core.colocations.neighbours import Grid, find_sites, insert_sites, remove_sites
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.pairs import all_pairs
from trodden.core.colocations.participation import ParticipationBitmaps
from trodden.core.colocations.results import SearchInput
from trodden.core.colocations.search import mine
from trodden.core.colocations.sites import MAX_FEATURES, InstanceLayout, Sites, WeightedSites
from trodden.core.colocations.witness import WitnessCounter
from trodden.core.executor import Partition, SearchExecutor
from trodden.core.kind import Counters, CountersTooCostly, Result
from trodden.core.window.snapshot import Delta, Snapshot
from trodden.core.window.time_range import in_range

MAX_COUNTER_BYTES = 2**30
_SPARE_SLOTS = 0.1  # the share of extra slots for arrivals
_MOST_FEATURES = 1000  # counters are kept for every pair
_REPLACEMENTS = 3  # of all instances; by then the lattice may fit badly, and neighbours are scattered in memory
_MOST_CHANGED_SHARE = 0.2  # of the instances in one refresh; past it, building anew is quicker


class _KeptLevel(NamedTuple):
    """What one refresh keeps for the next about the patterns of one size."""

    store: BitmapStore
    level: CountedLevel
    ruled_out: CandidatePatterns
    """The candidates that were not searched, because they inherit too few sites."""
    source: CountedLevel | None = None
    """The level that the candidates were made from."""

    def comes_from(self, level: CountedLevel) -> bool:
        """Tell whether this level would generate the same candidates as `source` did."""
        if self.source is None or self.source.patterns is not level.patterns:
            return False
        return np.array_equal(self.source.chosen, level.chosen)


class _IncrementalCounter(WitnessCounter):
    """A witness counter that reuses the last refresh's bitmaps. Each `apply` must be followed by one full count."""

    def __init__(self, sites: Sites) -> None:
        super().__init__(sites, changing=True)
        self._earlier: dict[int, _KeptLevel] = {}
        self._kept: dict[int, _KeptLevel] = {}
        self._change: SiteChanges | None = None
        self._filter: ChangeFilter | None = None

    def apply(self, changes: WeightedSites, executor: SearchExecutor) -> bool:
        """Apply changed weights. Returns False, and is then unusable, if they have too many neighbours to list."""
        slots = self._place(changes)
        self.site_weights = self.sites.site_weights()
        self._change = SiteChanges.of(self.grid, self.site_weights, slots, changes.weights, executor)
        if self._change is None:
            return False
        self._filter = ChangeFilter.of(self._change, self.site_weights)
        self._earlier, self._kept = self._kept, {}
        return True

    def _place(self, changes: WeightedSites) -> Ints:
        """Apply the changes to the sites and the grid, and return their slots."""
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

    def above(
        self, level: CountedLevel, needed: Ints, query: ColocationQuery, executor: SearchExecutor
    ) -> CountedLevel:
        """Count the next level. Most changes leave its candidates as they were, so they are not generated again."""
        size = level.patterns.shape[1] + 1
        kept = self._earlier.get(size)
        if (
            kept
            and kept.comes_from(level)
            and np.array_equal(kept.store.words, self.sites.words)
            and not self.promising(kept.ruled_out, needed, executor).any()
        ):
            del self._earlier[size]
            known = np.ones(len(kept.level.patterns), np.bool_)
            counted = self._refreshed(
                kept.store.bitmaps, kept.level.parents, known, kept.level.chosen, needed, executor
            )
            self._kept[size] = kept._replace(level=counted, source=level)
        else:
            counted = super().above(level, needed, query, executor)
            self._kept[size] = self._kept[size]._replace(source=level)
        return counted

    def count(self, candidates: CandidatePatterns, needed: Ints, executor: SearchExecutor) -> CountedLevel:
        size, words = candidates.patterns.shape[1], self.sites.words
        earlier = self._earlier.pop(size, None)
        store = earlier.store if earlier else BitmapStore.empty(size, words)
        old_rows = store.rows_of(candidates.patterns)
        promising = self.promising(candidates, needed, executor, anyway=old_rows >= 0)
        (patterns, parents), old_rows = candidates.where(promising), old_rows[promising]
        others = sum(kept.store.bytes for kept in (self._earlier | self._kept).values())
        store = store.with_patterns(patterns, old_rows, words, MAX_COUNTER_BYTES - others)
        known, verified = old_rows >= 0, np.zeros(old_rows.size, np.bool_)
        if earlier:
            verified[known] = earlier.level.chosen[old_rows[known]]
        level = self._refreshed(store.bitmaps, parents, known, verified, needed, executor)
        self._kept[size] = _KeptLevel(store, level, candidates.where(~promising))
        return level

    def _refreshed(
        self,
        bitmaps: ParticipationBitmaps,
        parents: Codes,
        known: Mask,
        verified: Mask,
        needed: Ints,
        executor: SearchExecutor,
    ) -> CountedLevel:
        """Search the rows that the change affects, and those not `verified`, whose last search stopped early."""
        rows = np.flatnonzero(~verified | self._filter.affects(bitmaps.patterns) if self._filter else ~verified)
        self.search(bitmaps, parents, rows, ~known[rows], needed, executor)
        self.below = bitmaps
        return CountedLevel.of(CandidatePatterns(bitmaps.patterns, parents), bitmaps.bounds, self.sites.totals, needed)

    def work(self, bitmaps: ParticipationBitmaps, new: Mask) -> int:
        changed = self._change.slots.size * bitmaps.patterns.shape[1] // self.sites.totals.size if self._change else 0
        return super().work(bitmaps, new) + changed * new.size

    def _start(self, bitmaps: ParticipationBitmaps, parents: Codes, rows: Ints, new: Mask, part: Partition) -> None:
        super()._start(bitmaps, parents, rows, new, part)
        if self._change:
            reopen(self.site_weights, self.below, bitmaps, parents, rows[~new], self._change, part.stop)


@dataclass(eq=False)
class _State:
    """Everything that `build` makes and `apply` updates."""

    layout: InstanceLayout
    counter: _IncrementalCounter
    moving: MovingInstances
    changes_left: int
    """How many more instances may be added or removed before the layout is made anew."""


class ColocationCounters(Counters[ColocationSettings, ColocationQuery]):
    _input: SearchInput

    def __init__(self, *, rebuilds: bool = True) -> None:
        """With `rebuilds`, ask to be built anew whenever that is quicker than applying a delta."""
        self._rebuilds = rebuilds
        self._state: _State | None = None
        self._too_many_events = math.inf
        """Once the counters were too large, half of the events that the window held then."""

    def build(self, snapshot: Snapshot[ColocationSettings], query: ColocationQuery, executor: SearchExecutor) -> None:
        self._state, self._input = None, SearchInput(snapshot, query)
        if self._input.distance is None or snapshot.events >= self._too_many_events:
            raise CountersTooCostly
        instances = instances_of(snapshot, query, executor)
        if not (count := instances["time"].size):
            raise CountersTooCostly  # there is nothing to fit a lattice to, and a search of nothing is free
        layout = InstanceLayout.of(instances, snapshot.names("feature"), self._input.space, _SPARE_SLOTS)
        changes_left = 2 * _REPLACEMENTS * count + 1000
        self._state = _State(layout, _IncrementalCounter(layout.sites), MovingInstances(instances), changes_left)

    def apply(self, delta: Delta[ColocationSettings, ColocationQuery], executor: SearchExecutor) -> bool:
        if (state := self._state) is None:
            return False
        self._input = SearchInput(delta.new, delta.new_query)
        removed, added = state.moving.resolve(
            events_of(in_range(delta.removed, delta.old_query)),
            events_of(in_range(delta.added, delta.new_query)),
            delta.new.names("feature"),
        )
        amounts = np.repeat([-1, 1], [removed["time"].size, added["time"].size])
        state.changes_left -= amounts.size
        is_large = amounts.size > state.layout.instances * _MOST_CHANGED_SHARE + 10
        if self._rebuilds and (is_large or state.changes_left < 0):
            return False
        features = np.concatenate(
            [_feature_numbers(state.layout, removed, delta.old), _feature_numbers(state.layout, added, delta.new)]
        )
        both = concat_rows([removed, added])
        state.layout.planar += int(amounts.sum(where=~both["spherical"]))
        return state.counter.apply(WeightedSites.of(features, self._input.space.places(both), amounts), executor)

    def result(self, executor: SearchExecutor) -> Result:
        assert self._state
        layout, query = self._state.layout, self._input.query
        if not layout.instances:
            return no_instances(self._input)
        notes = check_distance(layout, query)
        features = np.flatnonzero(layout.sites.totals >= query.min_instances)
        if features.size <= _MOST_FEATURES and len(layout.numbers) <= MAX_FEATURES:
            with suppress(CountersTooLarge):
                return mine(layout, self._state.counter, all_pairs(features, query), self._input, notes, executor)
        self._state, self._too_many_events = None, self._input.snapshot.events / 2
        raise CountersTooCostly


def _feature_numbers(layout: InstanceLayout, instances: Columns, snapshot: Snapshot[ColocationSettings]) -> Ints:
    """Return each instance's feature number, adding new features. Names decide, since snapshots reuse codes."""
    names, numbers = snapshot.names("feature"), layout.numbers
    codes, inverse = np.unique(instances["feature"], return_inverse=True)
    return np.array([numbers.setdefault(names[code], len(numbers)) for code in codes.tolist()], np.int64)[inverse]
