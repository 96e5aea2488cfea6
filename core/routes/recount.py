"""The support and travel time of given routes, for reports and `compare`.

Alignment and rare places depend on the trips of a search, so the same road can be other places in another period.
Routes and trips are therefore brought into the terms of one search before they are matched. No tree is built: an
inverted index gives the visits to a route's first place, and the trip is followed from each.

A settled route needs none of that: its line and width say which trips follow it, by the rule that counted it.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Floats, Ints, Mask, Runs, starts_of
from trodden.core.executor import SearchExecutor
from trodden.core.jit import StopFlag, inline, kernel, stopped
from trodden.core.kind import Recount
from trodden.core.routes.corridors.followers import Followers
from trodden.core.routes.frequent import trips_to_mine, without_rare_places
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.base import Places
from trodden.core.routes.places.models import places_of
from trodden.core.routes.places.sphere import distance
from trodden.core.routes.quantile import quantile
from trodden.core.routes.views.counting import recounted
from trodden.core.window.snapshot import Snapshot

_SUPPORT, _DEVICES, _MEDIAN = range(3)  # the columns of `counts`
_NEARLY_RARE = 1.25  # a place with under this many times `min_support` may have been rare when a route was found


class _Trips(NamedTuple):
    visited: Codes
    trip: Ints
    """The number of each visit's trip."""
    times: Ints
    devices: Codes
    by_place: Ints
    """The visits of place p are `by_place[place_starts[p]:place_starts[p + 1]]`."""
    place_starts: Ints
    may_skip: Mask
    is_cell: Mask
    centres: Floats
    join_across: float


class _Routes(NamedTuple):
    rows: Ints
    """Where these are among the patterns. The others have a place that no trip visits."""
    places: Codes
    starts: Ints


def recount_routes(
    snapshot: Snapshot[RouteSettings], query: RouteQuery, patterns: pa.Table, executor: SearchExecutor
) -> Recount:
    """Measure routes found earlier. They are aligned as the trips now are, and may pass over nearly rare places."""
    if "within" in patterns.column_names:
        return _recount_corridors(snapshot, query, patterns, executor)
    trips, counts = trips_to_mine(snapshot, query, executor), np.zeros((len(patterns), 3))
    if trips and patterns:
        places, visited = places_of(trips, snapshot)
        routes = _numbered(patterns, places)
        both = np.append(visited, routes.places)
        places.align(both, np.append(trips.starts, routes.starts[1:] + trips.rows), voters=len(trips))
        visited, routes = both[: trips.rows], routes._replace(places=both[trips.rows :])
        min_support = math.ceil(_NEARLY_RARE * query.support_range(len(trips))[0])
        may_skip = _skipped(visited, trips.starts, places, min_support, query)
        _measure(_indexed(trips, visited, places, may_skip), routes, counts, executor)
    return _recount(counts, len(trips or ()), query)


def recount_earlier_routes(
    snapshot: Snapshot[RouteSettings], now: RouteQuery, then: RouteQuery, patterns: pa.Table, executor: SearchExecutor
) -> Recount:
    """Measure routes in an earlier period, whose trips take the alignment and the rare places of the later ones."""
    if "within" in patterns.column_names:
        return _recount_corridors(snapshot, then, patterns, executor)
    earlier, counts = trips_to_mine(snapshot, then, executor), np.zeros((len(patterns), 3))
    if earlier and patterns and (later := trips_to_mine(snapshot, now, executor)):
        both = Runs.concat([later, earlier])
        places, visited = places_of(both, snapshot)
        places.align(visited, both.starts, voters=len(later))
        may_skip = _skipped(visited[: later.rows], later.starts, places, now.support_range(len(later))[0], now)
        trips = _indexed(earlier, visited[later.rows :], places, may_skip)
        _measure(trips, _numbered(patterns, places), counts, executor)
    return _recount(counts, len(earlier or ()), then)


def _recount_corridors(
    snapshot: Snapshot[RouteSettings], query: RouteQuery, patterns: pa.Table, executor: SearchExecutor
) -> Recount:
    if not (trips := trips_to_mine(snapshot, query, executor)):
        return _recount(np.zeros((len(patterns), 3)), 0, query)
    tally = Followers.of(trips, snapshot, query, executor).recount(patterns, executor)
    medians = tally.members.medians(tally.micros[tally.members.items])
    return recounted(tally.supports, tally.devices, medians, len(trips), query)


def _numbered(patterns: pa.Table, places: Places) -> _Routes:
    """Turn the patterns' place names into numbers."""
    numbers = {name: number for number, name in enumerate(places.names())}
    routes = patterns["places"].cast(pa.list_(pa.string())).to_pylist()
    known = {row: names for row, names in enumerate(routes) if all(name in numbers for name in names)}
    steps = np.array([numbers[name] for names in known.values() for name in names], np.int32)
    return _Routes(
        np.array(list(known), np.int64), steps, starts_of(np.array(list(map(len, known.values())), np.int64))
    )


def _skipped(visited: Codes, starts: Ints, places: Places, min_support: int, query: RouteQuery) -> Mask:
    """Flag the places that routes pass over in a search of these trips."""
    if query.rare_places == "break":
        return np.zeros(len(places), np.bool_)
    return ~np.isin(places.keys, without_rare_places(visited, starts, places, min_support, query)[1].keys)


def _indexed(trips: Runs, visited: Codes, places: Places, may_skip: Mask) -> _Trips:
    return _Trips(
        visited,
        np.repeat(np.arange(len(trips)), trips.lengths),
        trips["time"],
        trips["device"],
        np.argsort(visited, kind="stable"),
        starts_of(np.bincount(visited, minlength=len(places))),
        may_skip,
        places.is_cell,
        places.centres,
        places.join_across,
    )


def _measure(trips: _Trips, routes: _Routes, counts: Floats, executor: SearchExecutor) -> None:
    _follow_all(
        trips, routes, np.full(trips.devices.max() + 1, -1), np.empty(trips.visited.size), counts, executor.flag
    )
    executor.check()


def _recount(counts: Floats, units: int, query: RouteQuery) -> Recount:
    supports, devices = counts[:, _SUPPORT].astype(np.int64), counts[:, _DEVICES].astype(np.int64)
    return recounted(supports, devices, counts[:, _MEDIAN], units, query)


@kernel
def _follow_all(
    trips: _Trips, routes: _Routes, last_route: Ints, durations: Floats, counts: Floats, stop: StopFlag
) -> None:
    for route, row in enumerate(routes.rows):
        if stopped(stop):
            return
        start, end = routes.starts[route], routes.starts[route + 1]
        passes, last_trip, last_end = 0, -1, -1
        for at in range(trips.place_starts[routes.places[start]], trips.place_starts[routes.places[start] + 1]):
            first = trips.by_place[at]
            last = _follow(trips, first, routes.places, start, end)
            if last < 0 or last == last_end:  # or the same pass again, after a detour through rare places
                continue
            durations[passes] = trips.times[last] - trips.times[first]
            counts[row, _SUPPORT] += trips.trip[first] != last_trip
            counts[row, _DEVICES] += last_route[trips.devices[first]] != route
            passes, last_trip, last_end, last_route[trips.devices[first]] = passes + 1, trips.trip[first], last, route
        if passes:
            counts[row, _MEDIAN] = quantile(durations[:passes], 0.5)


@inline
def _follow(trips: _Trips, first: int, places: Codes, start: int, end: int) -> int:
    """Return the visit at which a pass of `places[start:end]` from the visit `first` ends, or -1."""
    visit = first
    for step in range(start + 1, end):
        here, wanted = places[step - 1], places[step]
        while True:
            visit += 1
            if visit == trips.visited.size or trips.trip[visit] != trips.trip[first]:
                return -1
            place = trips.visited[visit]
            if place == wanted:
                break
            if place != here and not trips.may_skip[place]:
                return -1
        skipped = trips.visited[visit - 1] != here
        if skipped and trips.is_cell[here] and distance(trips.centres, here, wanted) > trips.join_across:
            return -1
    return visit
