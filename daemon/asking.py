"""The steps of `mine` that are the same in this process and on a cluster's workers."""

from typing import Any

import pyarrow as pa

from trodden.core.crew import Crew
from trodden.core.events import times_of
from trodden.core.kinds import KINDS
from trodden.core.query import Query
from trodden.core.snapshot import Snapshot
from trodden.daemon.answer import Answer


def without_early(events: pa.Table, due: int) -> pa.Table:
    early = times_of(events) > due
    return events.filter(~early) if early.any() else events


def answer_to(kind: str, query: Query, snapshot: Snapshot[Any], crew: Crew) -> Answer:
    return Answer.of(kind, query, snapshot, KINDS[kind].load().ask(snapshot, query, crew))
