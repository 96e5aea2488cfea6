"""A standing query that keeps its counters current."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trodden.core.arrays import Columns, Ints
from trodden.core.colocations.advice import check_distance
from trodden.core.colocations.answer import Source
from trodden.core.colocations.counters import Counters
from trodden.core.colocations.empty import no_instances
from trodden.core.colocations.instances import events_of, instances_of
from trodden.core.colocations.mining import mine
from trodden.core.colocations.movers import Movers
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.pairs import all_pairs
from trodden.core.colocations.scene import MAX_FEATURES, Scene
from trodden.core.colocations.shelf import TooMuchToKeep
from trodden.core.colocations.sites import Merged
from trodden.core.crew import Crew
from trodden.core.result import Result
from trodden.core.runs import concat_rows
from trodden.core.snapshot import Snapshot
from trodden.core.turnover import turnover
from trodden.core.watch import Watch

if TYPE_CHECKING:
    from trodden.core.kind import Kind

_SPARE_SLOTS = 0.1
_MOST_FEATURES = 1000  # counters are kept for every pair
_TURNOVERS = 3  # after which the lattice may fit no more, and the sites are scattered in memory


class ColocationWatch(Watch[ColocationSettings, ColocationQuery]):
    def __init__(
        self, kind: Kind[ColocationSettings, ColocationQuery], query: ColocationQuery, rebuilds: bool = True
    ) -> None:
        """With `rebuilds`, it starts afresh whenever that is quicker."""
        super().__init__(kind, query)
        self._rebuilds = rebuilds
        self._state: _State | None = None
        self._too_many_events = np.inf

    def update(
        self,
        snapshot: Snapshot[ColocationSettings],
        query: ColocationQuery,
        crew: Crew,
        before: tuple[Snapshot[ColocationSettings], ColocationQuery] | None,
    ) -> Result:
        if not before:
            self._state = None
        if snapshot.settings.distance is not None and snapshot.events < self._too_many_events:
            try:
                return self._counted(Source(snapshot, query), crew)
            except TooMuchToKeep:
                self._state, self._too_many_events = None, snapshot.events / 2
        return self.kind.search(snapshot, query, crew)

    def _counted(self, source: Source, crew: Crew) -> Result:
        if self._state and self._state.follow(source, self._rebuilds, crew):
            return replace(self._state.answer(crew), way="counted")
        self._state, instances = None, instances_of(*source, crew)
        if not instances["time"].size:
            return no_instances(source)
        self._state = _State(source, instances)
        return replace(self._state.answer(crew), way="rebuilt")


class _State:
    def __init__(self, source: Source, instances: Columns) -> None:
        self._source = source
        self._scene = Scene.of(instances, source.snapshot.names("feature"), source.space, _SPARE_SLOTS)
        self._counters = Counters(self._scene.sites)
        self._movers = Movers(instances)
        self._changes_left = 2 * _TURNOVERS * self._scene.instances + 1000

    def answer(self, crew: Crew) -> Result:
        if not self._scene.instances:
            return no_instances(self._source)
        query = self._source.query
        notes = check_distance(self._scene, query)
        features = np.flatnonzero(self._scene.sites.totals >= query.min_instances)
        if features.size > _MOST_FEATURES or len(self._scene.numbers) > MAX_FEATURES:
            raise TooMuchToKeep
        return mine(self._scene, self._counters, all_pairs(features, query), self._source, notes, crew)

    def follow(self, source: Source, may_give_up: bool, crew: Crew) -> bool:
        """Bring the counters forward, or return False if they are to be built anew."""
        old, new = self._source, source
        if not (change := turnover(*old, *new)):
            return False
        went, came = map(events_of, change)
        went, came = self._movers.resolve(went, came, new.snapshot.names("feature"))
        count, size = went["time"].size + came["time"].size, self._scene.instances
        self._changes_left -= count
        if may_give_up and (count > size // 5 + 10 or self._changes_left < 0):
            return False
        features = np.concatenate([self._numbers(went, old), self._numbers(came, new)])
        amounts = np.repeat([-1, 1], [went["time"].size, came["time"].size])
        both = concat_rows([went, came])
        self._scene.planar += int(amounts.sum(where=~both["spherical"]))
        self._source = new
        try:
            self._counters.apply(Merged.of(features, new.space.places(both), amounts), crew)
        except TooMuchToKeep:
            return False
        return True

    def _numbers(self, instances: Columns, source: Source) -> Ints:
        """By name, since a code may mean another feature in another snapshot."""
        names, numbers = source.snapshot.names("feature"), self._scene.numbers
        codes, inverse = np.unique(instances["feature"], return_inverse=True)
        return np.array([numbers.setdefault(names[code], len(numbers)) for code in codes.tolist()], np.int64)[inverse]
