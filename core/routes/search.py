"""One query, from the window's trips to ranked routes."""

from dataclasses import replace

import numpy as np

from trodden.core.arrays import Codes, Mask
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns, UsageError
from trodden.core.result import Result
from trodden.core.routes.align import align
from trodden.core.routes.columns import no_routes, route_columns
from trodden.core.routes.distinct import distinct
from trodden.core.routes.found import Routes
from trodden.core.routes.grow import AFTER, BEFORE, LONGEST, SHORTEST, START, SUPPORT, Growth, grow
from trodden.core.routes.measure import Passes
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places import Places
from trodden.core.routes.tree import build_tree
from trodden.core.routes.trips import trips_in_range, without_rare_places
from trodden.core.runs import Runs
from trodden.core.snapshot import Snapshot
from trodden.core.times import seconds

_ANY_LENGTH = 2**31 - 2
_SPARSE_SECONDS = 180
_SPARSE_ADVICE = "resolution = 8 suits fixes that are minutes apart, with fill = 15km if they are 5 minutes or more."
# An answer holds about 100 bytes for each place of each route.
_MOST_PLACES_LISTED = 50_000_000


def search_routes(snapshot: Snapshot[RouteSettings], query: RouteQuery, crew: Crew) -> Result:
    settings, units = snapshot.settings, snapshot.units(crew)
    trips = units and trips_in_range(units, snapshot.names("device"), query)
    if not trips:
        return Result(patterns=no_routes(settings), total=0, units=0, notes=(_why_no_trips(snapshot, units),))
    places, visited = Places.of(trips, snapshot.names("place"), settings)
    align(visited, trips.starts, places)
    result = _Search(trips, visited, places, query, crew).result()
    if not result.total and not result.notes:
        result = replace(result, notes=(_better_threshold(trips, visited, places, query, crew),))
    if settings.resolution > 8 and not settings.zones and (apart := _median_fix_seconds(trips)) >= _SPARSE_SECONDS:
        note = f"These fixes are about {apart / 60:.0f} minutes apart: {_SPARSE_ADVICE}"
        result = replace(result, notes=(*result.notes, note))
    return result


class _Search:
    def __init__(self, trips: Runs, visited: Codes, places: Places, query: RouteQuery, crew: Crew) -> None:
        self._query, self._units = query, len(trips)
        self._least, self._most = query.support_range(len(trips))
        self._walks, self._places = without_rare_places(visited, trips.starts, places, self._least, query)
        self._starts, self._passes_by, self._finishes = map(self._meant_by, ("starts_with", "contains", "ends_with"))
        self._max_length = min(query.max_length or _ANY_LENGTH, _ANY_LENGTH)

        tree = build_tree(self._walks, trips["time"][self._walks.visits], len(self._places))
        closed_only = np.full(len(self._places), query.select != "all" and not query.max_length)
        if self._finishes is not None:
            closed_only &= ~self._finishes
        self._families, ends = grow(tree, Growth(self._least, self._max_length, closed_only), crew)
        self._passes = Passes(tree, ends, trips, self._walks.visits, crew)

    def _meant_by(self, option: str) -> Mask | None:
        text = getattr(self._query, option)
        return self._places.meant_by(option, text) if text else None

    def result(self) -> Result:
        query = self._query
        routes = self._filtered(self._selected())
        if query.select == "distinct":
            routes = distinct(routes, self._walks.places, self._places)
            best = routes.take(slice(query.top or None))
        else:
            best = routes.best_first(query.top)
        if best.length.sum() > _MOST_PLACES_LISTED:
            raise UsageError(f"{best.size:,} routes this long are too many to list; set top, or raise min_support")
        notes: tuple[str, ...] = ()
        if not routes.size and (self._families[:, LONGEST] >= min(2, query.min_length)).any():
            notes = (f"Some routes have {self._least:,} trips or more, but none of them passes the other options.",)
        patterns = route_columns(best, self._walks.places, self._places, self._passes, self._units, query.timezone)
        return Result(patterns=patterns, total=routes.size, units=self._units, notes=notes)

    def _selected(self) -> Routes:
        query, families, tree, ends = self._query, self._families, self._passes.tree, self._passes.ends
        shortest = families[:, SHORTEST]
        if query.select != "all":
            beaten_by = self._least if query.select == "maximal" else families[:, SUPPORT]
            at_limit = families[:, LONGEST] == self._max_length
            first_stands, last_stands = families[:, BEFORE] < beaten_by, families[:, AFTER] < beaten_by
            # For `distinct`, a route asked to start or end somewhere is cut there, even if its trips all go further.
            if query.select == "distinct" and self._finishes is not None:
                last_stands = self._finishes[tree.place[ends[families[:, START]]]]
            if query.select == "distinct" and self._starts is not None:
                shortest, chosen = np.where(last_stands, shortest, families[:, LONGEST]), last_stands | at_limit
            else:
                shortest, chosen = families[:, LONGEST], first_stands & (last_stands | at_limit)
            families, shortest = families[chosen], shortest[chosen]
        shortest = np.maximum(shortest, min(query.min_length, _ANY_LENGTH))
        if np.maximum(families[:, LONGEST] - shortest + 1, 0).sum() > query.max_patterns:
            raise TooManyPatterns(query.max_patterns, "raise min_support, set max_length, or select closed routes")
        return Routes.of(families, shortest, tree, ends)

    def _filtered(self, routes: Routes) -> Routes:
        query, walked = self._query, self._walks.places
        keep = routes.support <= self._most
        if self._starts is not None:
            keep &= self._starts[walked[routes.first_step]]
        if self._finishes is not None:
            keep &= self._finishes[walked[routes.last_step]]
        if self._passes_by is not None:
            passed = np.append(0, np.cumsum(self._passes_by[walked]))
            keep &= passed[routes.last_step + 1] > passed[routes.first_step]
        routes = routes.take(keep)
        if query.min_devices > 1:
            routes = routes.take(self._passes.devices(routes) >= query.min_devices)
        if query.min_km:
            if routes.size and not (self._places.keys >= 0).any():
                raise UsageError("min_km needs positions, and these places are only names")
            routes = routes.take(self._passes.km(routes) >= query.min_km)
        return routes


def _better_threshold(trips: Runs, visited: Codes, places: Places, query: RouteQuery, crew: Crew) -> str:
    options = {"min_support": 1, "max_length": 2, "select": "all", "rare_places": "break", "top": 1}
    pairs = replace(RouteQuery.parse(options), min_visits=query.min_visits, min_devices=query.min_devices)
    best = _Search(trips, visited, places, pairs, crew).result().patterns["support"].to_pylist()
    if not best:
        return f"No route has min_devices = {query.min_devices} and min_visits = {query.min_visits}, at any support."
    return f"No route has {query.support_range(len(trips))[0]:,} trips; min_support = {best[0]} would give some."


def _why_no_trips(snapshot: Snapshot[RouteSettings], units: Runs | None) -> str:
    if not snapshot.events:
        return "There are no points yet."
    if units:
        return f"None of the {len(units):,} trips is in the time range and of the devices asked for."
    settings = snapshot.settings
    if len(snapshot.names("place")):
        return f"There are no trips: no device was in two places within trip_gap ({seconds(settings.trip_gap)} s)."
    if settings.zones:
        return "There are no trips: no device went from one zone to another. Are the zones' corners longitude first?"
    return (
        "There are no trips: no device changed cells without a silence, a stay or a jump "
        f"(trip_gap {seconds(settings.trip_gap)} s, stay {seconds(settings.stay)} s, "
        f"max_speed {settings.max_speed:g} km/h). If fixes are kilometres apart, raise fill."
    )


def _median_fix_seconds(trips: Runs) -> float:
    if "fix_seconds" not in trips.columns:
        return 0
    return float(np.median(np.nan_to_num(trips["fix_seconds"][trips.starts[:-1]])))
