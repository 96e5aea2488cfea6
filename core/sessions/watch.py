"""A standing query for sequences or paths, which chooses between its counters and a search."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns
from trodden.core.result import Result
from trodden.core.runs import Runs
from trodden.core.sessions.counters import Counters, NotWorthIt
from trodden.core.sessions.database import Database
from trodden.core.sessions.grower import TooLong
from trodden.core.sessions.options import PatternQuery, SessionSettings
from trodden.core.snapshot import Snapshot
from trodden.core.times import to_micros
from trodden.core.watch import Watch

if TYPE_CHECKING:
    from trodden.core.sessions.kind import SessionKind

Q = TypeVar("Q", bound=PatternQuery)
View = tuple[Snapshot[SessionSettings], Q]

_LARGEST_CHANGE = 0.06
"""The events of the sessions that went and came, as a share of all, past which a search is cheaper."""
_SMALL_CHANGE = 64
# The effort that one change may take, and that changes may usually take, as multiples of a build's.
_BUDGET, _USUAL_BUDGET = 3, 0.8
_LONGEST_REST = 64


class CountingWatch(Watch[SessionSettings, Q]):
    kind: SessionKind[Q]

    def __init__(self, kind: SessionKind[Q], query: Q, *, rebuilds: bool = True) -> None:
        """Without `rebuilds`, the counters take every change, whatever it costs."""
        super().__init__(kind, query)
        self._rebuilds = rebuilds
        self._counters: Counters | None = None
        self._rest = self._last_rest = 0
        self._usual_effort = 0.0

    def update(self, snapshot: Snapshot[SessionSettings], query: Q, crew: Crew, before: View[Q] | None) -> Result:
        counters, self._counters = self._counters if before else None, None
        if self._rest:
            self._rest -= 1
        else:
            try:
                if result := self._by_counters(counters, (snapshot, query), before, crew):
                    return result
            except (NotWorthIt, TooLong, TooManyPatterns):
                self._take_a_rest()
        del counters
        return self.kind.search(snapshot, query, crew)

    def _take_a_rest(self) -> None:
        """Only search for a while. What failed will likely fail again, so it is longer each time."""
        self._rest = self._last_rest = min(4 * self._last_rest + 3, _LONGEST_REST)
        self._usual_effort = 0.0

    def _by_counters(
        self, counters: Counters | None, now: View[Q], before: View[Q] | None, crew: Crew
    ) -> Result | None:
        snapshot, query = now
        names, question = snapshot.names("item"), self.kind.question(query)
        everything = partial(self.kind.everything, snapshot, query, crew)
        if before:
            went, came = self._change(before, now)
            changed = went.items.size + came.items.size
            events = counters.events if counters else snapshot.events
            if self._rebuilds and changed > _LARGEST_CHANGE * events + _SMALL_CHANGE:
                return None
        way: Literal["counted", "rebuilt"]
        if counters and not counters.are_stale(names):
            effort = counters.update(went, came, names, everything, _BUDGET if self._rebuilds else math.inf, crew)
            way, self._usual_effort = "counted", (3 * self._usual_effort + effort) / 4
            if self._rebuilds and self._usual_effort > _USUAL_BUDGET:
                self._take_a_rest()
        else:
            way, counters = "rebuilt", Counters(everything(), names, question, crew, in_haste=bool(before))
        result = self.kind.answer(counters.found(), counters.units, snapshot, query, crew)
        self._counters = counters
        return replace(result, way=way)

    def _change(self, before: View[Q], now: View[Q]) -> tuple[Database, Database]:
        """The sessions that went and those that came. One that changed is in both."""
        (old, old_query), (new, new_query) = before, now
        went, came = old.units_not_in(new), new.units_not_in(old)
        if old_query.since and new_query.since and old_query.since != new_query.since:
            early, late = sorted((to_micros(old_query.since), to_micros(new_query.since)))
            went, came = _with_those_during(went, old, early, late), _with_those_during(came, new, early, late)
        return self.kind.database(went, old.settings, old_query), self.kind.database(came, new.settings, new_query)


def _with_those_during(units: Runs | None, snapshot: Snapshot[SessionSettings], early: int, late: int) -> Runs | None:
    parts = [units] if units else []
    for shard in snapshot.shards:
        chosen = shard.alive & (shard.chunk.first < late) & (shard.chunk.last >= early)
        if units:
            chosen[chosen] = ~np.isin(shard.chunk.stretches.origins[chosen], units.origins)
        if chosen.any():
            parts.append(shard.units(chosen))
    return Runs.concat(parts) if parts else None
