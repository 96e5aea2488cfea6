"""The trips that one query mines: those that start in its time range, without their rare places.

Cutting out a rare place and joining its neighbours is NFTM's rule. We depart from it where that would make a route
leap over the map: cells join only across a short gap, roads across none, and with `rare_places = "break"`
no places join.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs, take_rows
from trodden.core.executor import SearchExecutor
from trodden.core.jit import kernel
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.base import Places
from trodden.core.routes.places.sphere import distance
from trodden.core.times import FOREVER, NO_TIME, to_micros
from trodden.core.window.dictionary import Names, supports_in
from trodden.core.window.snapshot import Snapshot
from trodden.core.window.tables import Table
from trodden.core.window.time_range import in_time_range

BREAK = -1
"""Stands in a trip for rare places that no route may cross."""


class FrequentTrips(NamedTuple):
    """Trips as the numbers of their frequent places, end to end. A row of `places` and `visits` is called a step."""

    places: Codes
    starts: Ints
    """Trip t is the steps `starts[t]:starts[t + 1]`."""
    visits: Ints
    """Where each step is among the rows of the trips."""


def stretches_in_range(snapshot: Snapshot[RouteSettings], query: RouteQuery) -> Snapshot[RouteSettings]:
    """Leave out, unread, the stretches in which nothing can start between `since` and `until`."""
    return snapshot.between(*time_bounds(query)) if query.since or query.until else snapshot


def time_bounds(query: RouteQuery) -> tuple[int, int]:
    return to_micros(query.since) if query.since else NO_TIME, to_micros(query.until) if query.until else FOREVER


def trips_in_range(
    snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor, also: Sequence[Table] = ()
) -> Runs | None:
    """Return the trips of the query's devices that start in its time range, each of them whole."""
    trips = stretches_in_range(snapshot, query).units(executor, also)
    if not trips or not (query.device or query.filters_time):
        return trips
    return trips.where(is_asked_for(departures(trips), snapshot.names("device"), query))


def trips_to_mine(
    snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor, also: Sequence[Table] = ()
) -> Runs | None:
    """Return the trips in range. For distinct routes on roads, each takes the others' way where it has no fix."""
    trips = trips_in_range(snapshot, query, executor, also)
    if not (trips and snapshot.settings.roads and query.select == "distinct"):
        return trips
    from trodden.core.routes.roads.voting import with_voted_ways

    return with_voted_ways(trips)


def departures(trips: Runs) -> Columns:
    """Return each trip's first visit, with the time at which the trip starts."""
    return take_rows(trips.columns, trips.starts[:-1]) | {"time": trips.heads["start"]}


def is_asked_for(rows: Columns, devices: Names, query: RouteQuery) -> Mask:
    """Flag the rows that are of the query's devices and in its time range."""
    chosen = in_time_range(rows, query)
    if query.device:
        ids, globs = set(query.device), [word for word in query.device if set(word) & set("*?[")]
        names = [devices[code] for code in range(len(devices))]
        wanted = [name in ids or any(fnmatchcase(name, glob) for glob in globs) for name in names]
        chosen &= np.array(wanted, np.bool_)[rows["device"]]
    return chosen


def without_rare_places(
    visited: Codes, starts: Ints, places: Places, min_support: int, query: RouteQuery
) -> tuple[FrequentTrips, Places]:
    """Return the trips without their rare places, and the frequent places.

    Those are numbered anew in their own order, so that nothing after this depends on how the events arrived.
    """
    is_frequent = supports_in(visited, starts, len(places)) >= min_support
    if query.min_visits > min_support:
        is_frequent &= np.bincount(visited, minlength=len(places)) >= query.min_visits
    kept = np.flatnonzero(is_frequent)
    kept = kept[places.take(kept).order()]
    numbers = np.full(len(places), BREAK, np.int32)
    numbers[kept] = np.arange(kept.size)
    places = places.take(kept)

    frequent = FrequentTrips(
        np.empty(visited.size, np.int32), np.zeros(starts.size, np.int64), np.empty(visited.size, np.int64)
    )
    skips, join_across = query.rare_places == "skip", places.join_across
    count = _pass_over_rare(numbers[visited], starts, skips, places.is_cell, places.centres, join_across, frequent)
    return FrequentTrips(frequent.places[:count], frequent.starts, frequent.visits[:count]), places


@kernel
def _pass_over_rare(
    visited: Codes,
    starts: Ints,
    skips: bool,
    is_cell: Mask,
    centres: Floats,
    join_across: float,
    frequent: FrequentTrips,
) -> int:
    """Copy the visits that are not BREAK, with one BREAK wherever two may not join. Return the number of steps."""
    count = 0
    for trip in range(starts.size - 1):
        for visit in range(starts[trip], starts[trip + 1]):
            place = visited[visit]
            if place == BREAK:
                continue
            if count > frequent.starts[trip] and visited[visit - 1] == BREAK:
                before = frequent.places[count - 1]
                if not skips or (is_cell[place] and distance(centres, before, place) > join_across):
                    frequent.places[count], frequent.visits[count] = BREAK, visit - 1
                    count += 1
                elif before == place:
                    continue
            frequent.places[count], frequent.visits[count] = place, visit
            count += 1
        frequent.starts[trip + 1] = count
    return count
