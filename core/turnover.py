"""Which units left a standing query's time range between two refreshes, and which entered it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from trodden.core.query import Query
from trodden.core.runs import Runs
from trodden.core.snapshot import Snapshot
from trodden.core.timerange import in_time_range
from trodden.core.times import to_micros


class Turnover(NamedTuple):
    went: list[Runs]
    """In the codes of the earlier snapshot."""
    came: list[Runs]


def turnover(old: Snapshot[Any], old_query: Query, new: Snapshot[Any], new_query: Query) -> Turnover | None:
    """For units of one row each. None if `since` has moved back, which brings in what neither snapshot singles out."""
    went = in_range([old.units_not_in(new)], old_query)
    if old_query.since and new_query.since and old_query.since != new_query.since:
        start, end = to_micros(old_query.since), to_micros(new_query.since)
        if end < start:
            return None
        passed = [
            shard.units(shard.alive & (shard.chunk.first >= start) & (shard.chunk.first < end))
            for shard in old.shards
            if shard.oldest < end and shard.newest >= start
        ]
        went = in_range(went, new_query) + in_range(passed, old_query)
    return Turnover(went, in_range([new.units_not_in(old)], new_query))


def in_range(parts: Iterable[Runs | None], query: Query) -> list[Runs]:
    """What the time options leave of units of one row each, with no empty part."""
    chosen = (units.where(in_time_range(units["time"], query)) for units in parts if units)
    return [units for units in chosen if units]
