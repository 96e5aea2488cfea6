"""A standing query."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Generic, TypeVar

from trodden.core.crew import Crew
from trodden.core.query import Query, Settings
from trodden.core.result import Result

if TYPE_CHECKING:
    from trodden.core.kind import Kind
    from trodden.core.snapshot import Snapshot

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)


class Watch(Generic[S, Q]):
    """Answers one query for one window's snapshots, oldest first, on one thread at a time."""

    def __init__(self, kind: Kind[S, Q], query: Q) -> None:
        self.kind = kind
        self.query = query
        self._latest: tuple[Snapshot[S], Q, Result] | None = None

    def refresh(self, snapshot: Snapshot[S], crew: Crew, now: int = 0) -> Result:
        query = self.query.at(now)
        # Forgotten first, so that after a failure the next update starts afresh.
        latest, self._latest = self._latest, None
        if latest and latest[0] is snapshot and latest[1] == query:
            result = replace(latest[2], way="unchanged")
        elif query.compare:  # both periods move with time, so counters would not help
            result = self.kind.ask(snapshot, query, crew)
        else:
            before = latest[:2] if latest and latest[0].lineage is snapshot.lineage else None
            result = self.update(snapshot, query, crew, before)
        self._latest = snapshot, query, result
        return result

    def update(self, snapshot: Snapshot[S], query: Q, crew: Crew, before: tuple[Snapshot[S], Q] | None) -> Result:
        """Search again. A kind with counters brings them forward from `before`, whose query may differ in `since`."""
        return self.kind.search(snapshot, query, crew)
