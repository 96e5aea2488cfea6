"""Incremental witness search, this project's own: a refresh searches only the sites that a change can affect.

The sites, the grid and the participation bitmaps of every level are kept. A refresh applies the changed sites and then
runs the ordinary level-wise loop, in which a known pattern starts from its old bitmaps (see `invalidation.py`).
With `by`, the same is kept for each value's instances, in which only the listed patterns are counted.

Invariant: after a refresh, each kept pattern's candidates include all its participating sites, and each verified site
has a witness among the current sites. A pattern that is not prevalent may keep unverified sites for a later refresh.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.answering.split import units_by_value, with_by
from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs, concat_rows
from trodden.core.colocations.advice import check_distance, no_instances
from trodden.core.colocations.candidates import CandidatePatterns, CountedLevel
from trodden.core.colocations.incremental.invalidation import ChangeFilter, SiteChanges, reopen
from trodden.core.colocations.incremental.store import BitmapStore, CountersTooLarge
from trodden.core.colocations.instances import MovingInstances, events_of, latest
from trodden.core.colocations.neighbours import Grid, find_sites, insert_sites, remove_sites
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.pairs import all_pairs
from trodden.core.colocations.participation import ParticipationBitmaps
from trodden.core.colocations.recount import measures_of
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
_MOST_VALUES = 64  # of `by`, each with counters of its own
_MOST_ID_ROWS = 2**22  # each value has a row for every instance id

_Delta = Delta[ColocationSettings, ColocationQuery]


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
    """What is kept of some instances: all of a query's, or those with one value of `by`."""

    layout: InstanceLayout
    counter: _IncrementalCounter
    moving: MovingInstances
    changes_left: int
    """How many more instances may be added or removed before the layout is made anew."""

    @staticmethod
    def of(units: list[Runs], source: SearchInput) -> _State | None:
        """Return None if there is no instance to fit a lattice to."""
        features = source.snapshot.names("feature")
        instances = latest(events_of(in_range(units, source.query)), features)
        if not (count := instances["time"].size):
            return None
        layout = InstanceLayout.of(instances, features, source.space, _SPARE_SLOTS)
        changes_left = 2 * _REPLACEMENTS * count + 1000
        return _State(layout, _IncrementalCounter(layout.sites), MovingInstances(instances), changes_left)

    def apply(self, gone: list[Runs], new: list[Runs], delta: _Delta, rebuilds: bool, executor: SearchExecutor) -> bool:
        """Apply some of the delta's units. Returns False, and is then unusable, if it should be made anew."""
        layout = self.layout
        removed, added = self.moving.resolve(
            events_of(in_range(gone, delta.old_query)),
            events_of(in_range(new, delta.new_query)),
            delta.new.names("feature"),
        )
        amounts = np.repeat([-1, 1], [removed["time"].size, added["time"].size])
        self.changes_left -= amounts.size
        is_large = amounts.size > layout.instances * _MOST_CHANGED_SHARE + 10
        if rebuilds and (is_large or self.changes_left < 0):
            return False
        features = np.concatenate(
            [_feature_numbers(layout, removed, delta.old), _feature_numbers(layout, added, delta.new)]
        )
        both = concat_rows([removed, added])
        layout.planar += int(amounts.sum(where=~both["spherical"]))
        return self.counter.apply(WeightedSites.of(features, layout.sites.space.places(both), amounts), executor)

    def prevalences(self, named: list[list[str]], executor: SearchExecutor) -> Floats:
        """Count given patterns to the end, in place of the level-wise loop."""
        numbers = [sorted(self.layout.numbers[name] for name in pattern) for pattern in named]
        found, needed = np.empty(len(named)), np.zeros_like(self.layout.sites.totals)
        for size in set(map(len, numbers)):
            rows = sorted((row for row, own in enumerate(numbers) if len(own) == size), key=numbers.__getitem__)
            candidates = CandidatePatterns.without_parents(np.array([numbers[row] for row in rows], np.int32))
            found[rows] = self.counter.count(candidates, needed, executor).prevalences
        return found


class ColocationCounters(Counters[ColocationSettings, ColocationQuery]):
    _input: SearchInput

    def __init__(self, *, rebuilds: bool = True) -> None:
        """With `rebuilds`, ask to be built anew whenever that is quicker than applying a delta."""
        self._rebuilds = rebuilds
        self._state: _State | None = None
        self._by_value: dict[str, _State | None] | None = None
        """None stands for a state that is to be made anew. Without the dict, `by` is left to a recount."""
        self._too_many_events = math.inf
        """Once the counters were too large, half of the events that the window held then."""

    def build(self, snapshot: Snapshot[ColocationSettings], query: ColocationQuery, executor: SearchExecutor) -> None:
        self._state, self._input, self._by_value = None, SearchInput(snapshot, query), {} if query.by else None
        if self._input.distance is None or snapshot.events >= self._too_many_events:
            raise CountersTooCostly
        self._state = _State.of(snapshot.unit_parts(executor), self._input)
        if not self._state:
            raise CountersTooCostly  # a search of nothing is free

    def apply(self, delta: _Delta, executor: SearchExecutor) -> bool:
        if not (self._state and self._state.apply(delta.removed, delta.added, delta, self._rebuilds, executor)):
            return False
        self._input = SearchInput(delta.new, delta.new_query)
        if self._by_value:
            removed = units_by_value(delta.removed, delta.old, delta.old_query)
            added = units_by_value(delta.added, delta.new, delta.new_query)
            for value in self._by_value.keys() | added.keys():
                gone, new = ([side[value]] if value in side else [] for side in (removed, added))
                state = self._by_value.get(value)
                if not (state and state.apply(gone, new, delta, self._rebuilds, executor)):
                    self._by_value[value] = None
        return True

    def result(self, executor: SearchExecutor) -> Result:
        assert self._state
        layout, query = self._state.layout, self._input.query
        if not layout.instances:
            return no_instances(self._input)
        notes = check_distance(layout, query)
        features = np.flatnonzero(layout.sites.totals >= query.min_instances)
        if features.size <= _MOST_FEATURES and len(layout.numbers) <= MAX_FEATURES:
            with suppress(CountersTooLarge):
                found = mine(layout, self._state.counter, all_pairs(features, query), self._input, notes, executor)
                return self._split(found, executor)
        self._state, self._too_many_events = None, self._input.snapshot.events / 2
        raise CountersTooCostly

    def _split(self, result: Result, executor: SearchExecutor) -> Result:
        """Add `by`, from the state of each value."""
        (snapshot, query), kept = self._input, self._by_value
        if kept is None or not result.patterns:
            return result
        if not kept or None in kept.values():
            by_value = units_by_value(snapshot.unit_parts(executor), snapshot, query)
            if len(by_value) > _MOST_VALUES or len(by_value) * len(snapshot.names("instance")) > _MOST_ID_ROWS:
                self._by_value = None
                return result
            kept = {value: kept.get(value) or _State.of([units], self._input) for value, units in by_value.items()}
        states = {value: state for value, state in kept.items() if state and state.layout.instances}
        self._by_value = dict(states)

        def measures(value: str) -> pa.Table:
            state = states[value]
            return measures_of(result.patterns, state.layout, lambda named: state.prevalences(named, executor))

        return with_by(result, list(states), measures, query)


def _feature_numbers(layout: InstanceLayout, instances: Columns, snapshot: Snapshot[ColocationSettings]) -> Ints:
    """Return each instance's feature number, adding new features. Names decide, since snapshots reuse codes."""
    names, numbers = snapshot.names("feature"), layout.numbers
    codes, inverse = np.unique(instances["feature"], return_inverse=True)
    return np.array([numbers.setdefault(names[code], len(numbers)) for code in codes.tolist()], np.int64)[inverse]
