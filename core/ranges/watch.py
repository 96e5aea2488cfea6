"""A standing query that keeps its distinct readings current, so that a refresh never reads the whole window."""

from dataclasses import replace

from trodden.core.crew import Crew
from trodden.core.query import Settings
from trodden.core.ranges.options import RangeQuery
from trodden.core.ranges.readings import Readings
from trodden.core.ranges.search import answer
from trodden.core.ranges.slots import Slots
from trodden.core.result import Result
from trodden.core.snapshot import Snapshot
from trodden.core.turnover import turnover
from trodden.core.watch import Watch


class RangeWatch(Watch[Settings, RangeQuery]):
    """Supports are summed anew each time: brought forward, their last bits would depend on the order of arrival."""

    _readings: Readings
    _result: Result

    def update(
        self,
        snapshot: Snapshot[Settings],
        query: RangeQuery,
        crew: Crew,
        before: tuple[Snapshot[Settings], RangeQuery] | None,
    ) -> Result:
        if not (before and (change := turnover(*before, snapshot, query))):
            self._readings = Readings.of(snapshot, query, crew)
            self._result = replace(answer(self._readings, query, crew), way="rebuilt")
            return self._result
        if change.went or change.came:
            went = [Slots(units.columns, before[0].vocabularies) for units in change.went]
            came = [Slots(units.columns, snapshot.vocabularies) for units in change.came]
            self._readings = self._readings.after(went, came, query, crew)
            self._result = answer(self._readings, query, crew)
        return replace(self._result, way="counted")
