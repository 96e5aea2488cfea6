"""One query, from the window's trips to ranked routes: align, grow, select, filter and rank."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import id_texts, no_such_row
from trodden.core.arrays import Codes, Ints, Runs, changes, concat_rows, take_rows
from trodden.core.errors import TooManyPatterns, UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.options.base import THRESHOLD
from trodden.core.routes.columns import longitude_of
from trodden.core.routes.corridors.followers import Followers
from trodden.core.routes.corridors.listing import SettledRoutes
from trodden.core.routes.distinct import distinct_routes
from trodden.core.routes.frequent import trips_to_mine, without_rare_places
from trodden.core.routes.growth import AFTER, BEFORE, LONGEST, SHORTEST, START, SUPPORT, GrowthLimits, Routes, grow
from trodden.core.routes.ids import ROUTE, route_hashes
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.passes import RoutePasses
from trodden.core.routes.place_filter import PlaceFilter
from trodden.core.routes.places.base import Places
from trodden.core.routes.places.models import place_model, places_of, streets_of
from trodden.core.routes.results import no_routes, route_columns
from trodden.core.routes.tracks import TRACKS
from trodden.core.routes.tree import build_tree
from trodden.core.routes.views.counting import Tally
from trodden.core.routes.views.empty import why_empty
from trodden.core.routes.views.journey_note import journey_note
from trodden.core.routes.views.journeys import Ends
from trodden.core.routes.views.listing import trips_listed
from trodden.core.routes.views.timeline import Timeline
from trodden.core.routes.visits import events_of, no_trips
from trodden.core.window.snapshot import Snapshot
from trodden.core.window.tables import UNITS

_ANY_LENGTH = 2**31 - 2
# An answer holds about 100 bytes for each place of each route.
_MOST_PLACES_LISTED = 50_000_000
_FEWEST_IN_CANDIDATE, _RARER_IN_CELLS = 3, 5


def search_routes(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
    search = _searched(snapshot, query, executor)
    result = (
        search.result(snapshot, query) if search else Result(patterns=no_routes(snapshot.settings), total=0, units=0)
    )
    notes = [journey_note(search.first_visits(query) if search else None, snapshot, query, executor)]
    notes += [None if result.total else _why_no_routes(search, snapshot, query, executor)]
    return replace(result, notes=(*filter(None, notes), *result.notes))


def trips_behind(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
    search = _searched(snapshot, query, executor)
    if not search or not (tally := search.behind(query.behind)):
        raise no_such_row("routes", query)
    firsts = changes(tally.units)
    passes = tally.starts["time"][firsts], tally.micros[firsts]
    return trips_listed(search.trips.take(tally.units[firsts]), passes, snapshot, query, executor)


def _searched(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> "_Search | None":
    """Search, or return None if there are no trips. Where a drill-down may follow, the snapshot keeps the search."""

    def search() -> _Search | None:
        settles = query.select == "distinct" and query.min_length > 1 and place_model(snapshot.settings).settles()
        trips = trips_to_mine(snapshot, query, executor, [TRACKS] * settles)
        if not trips:
            PlaceFilter(places_of(no_trips(), snapshot)[0], query)  # which refuses a misspelt place
            return None
        places, visited = places_of(trips, snapshot)
        places.align(visited, trips.starts)
        if settles and places.has_position.all():
            _free_if_last_use(snapshot, query, executor, UNITS)
            followers = Followers.of(trips, snapshot, query, executor)
            _free_if_last_use(snapshot, query, executor, TRACKS.name)
            return _SettledSearch(followers, visited, places, query, executor)
        return _Search(trips, visited, places, query, executor)

    if query.is_final:
        _refuse_unknown_places(snapshot, query, executor)
    if query.is_final or not snapshot.settings.individuals:
        return search()
    found = snapshot.remembered("routes", query.without_listing(), search)
    return found and found.run_by(executor)


def _free_if_last_use(
    snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor, table: str
) -> None:
    """Free what the search has copied, unless `by`, an earlier period or the note on journeys may read it again."""
    if query.is_final and not (query.by or query.since or query.until or (query.starts_with and query.ends_with)):
        snapshot.free_prepared(table, executor)


def _refuse_unknown_places(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> None:
    """In a stream, a later event may bring the name of a place. In a file it is a mistake."""
    if len(snapshot.names("place")) and (query.starts_with or query.ends_with or query.contains):
        Ends.of(Timeline.of(snapshot, query, executor), snapshot, query)


class _Search:
    """The frequent routes of some aligned trips. Making one builds the tree and grows the route groups."""

    _covers_touching = True
    _unfiltered: Routes | None = None
    """If places are asked for: the distinct routes that would be listed otherwise."""

    def __init__(
        self, trips: Runs, visited: Codes, places: Places, query: RouteQuery, executor: SearchExecutor
    ) -> None:
        self._query, self._units, self.trips = query, len(trips), trips
        self._aligned = visited, places
        self._min_support, self._max_support = query.support_range(len(trips))
        self._frequent, self._places = without_rare_places(visited, trips.starts, places, self._min_support, query)
        self._asked = PlaceFilter(self._places, query)
        self._max_length = min(query.max_length or _ANY_LENGTH, _ANY_LENGTH)

        tree = build_tree(self._frequent, trips["time"][self._frequent.visits], len(self._places))
        closed_only = np.full(len(self._places), query.select != "all" and not query.max_length)
        if self._asked.ends_with is not None:
            closed_only &= ~self._asked.ends_with
        self._route_groups, ends = grow(tree, GrowthLimits(self._min_support, self._max_length, closed_only), executor)
        self._passes = RoutePasses(tree, ends, trips, self._frequent.visits, executor)
        self.routes = self._listed()

    def run_by(self, executor: SearchExecutor) -> "_Search":
        """Return the search for another request, whose own executor can stop it."""
        twin = copy(self)
        twin._passes = replace(self._passes, executor=executor)
        return twin

    def result(self, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> Result:
        patterns, total, notes = self._rows(query)
        if query.by:
            tally, trips = self.tally(query), self.trips
            # A settled pass starts between two visits, and so perhaps in an hour in which its trip has none.
            units = np.append(np.repeat(np.arange(len(trips)), trips.lengths), tally.units)
            everything = units, concat_rows([events_of(trips), tally.starts])
            patterns = patterns.append_column("by", tally.split(tally.members, everything, snapshot, query))
        longitude = longitude_of(self._aligned[1].centres)
        return Result(patterns=patterns, total=total, units=self._units, notes=notes, longitude=longitude)

    def has_routes(self) -> bool:
        return bool(self.routes.size)

    def tally(self, query: RouteQuery) -> Tally:
        """Return every pass of the routes that the query lists."""
        return self._tally(self._best(query))

    def behind(self, wanted: str | None) -> Tally | None:
        """Return every pass of the route with this id, if there is one."""
        ids = id_texts(
            ROUTE, route_hashes(self.routes.first_step, self.routes.length, self._frequent.places, self._places)
        )
        row = ids.index(wanted).as_py()
        return self._tally(self.routes.take(slice(row, row + 1))) if row >= 0 else None

    def _rows(self, query: RouteQuery) -> tuple[pa.Table, int, tuple[str, ...]]:
        """Return the rows, their number before `top`, and notes."""
        best = self._best(query)
        if best.length.sum() > _MOST_PLACES_LISTED:
            raise UsageError(f"{best.size:,} routes this long are too many to list; set top, or raise min_support")
        patterns = route_columns(best, self._frequent.places, self._places, self._passes, self._units, query)
        return patterns, self.routes.size, self._aligned[1].model.notes(self.trips)

    def _tally(self, routes: Routes) -> Tally:
        (route, first, last), trips = self._passes.each(routes), self.trips
        micros = (trips["time"][last] - trips["time"][first]).astype(np.float64)
        return Tally(route, routes.size, trips.run_of(first), take_rows(events_of(trips), first), micros)

    def first_visits(self, query: RouteQuery) -> tuple[Ints, Ints] | None:
        """Return the origin and the time at which each pass of the listed routes starts, if both ends are given."""
        if not (query.starts_with and query.ends_with):
            return None
        tally = self.tally(query)
        return self.trips.origins[tally.units], tally.starts["time"]

    def best_support(self) -> int:
        """Return the highest `min_support` that gives a route, which is that of the best two places, or 0."""
        options = {"min_support": 1, "max_length": 2, "select": "all", "rare_places": "break"}
        pairs = replace(
            RouteQuery.parse(options), min_visits=self._query.min_visits, min_devices=self._query.min_devices
        )
        return int(_Search(self.trips, *self._aligned, pairs, self._passes.executor).routes.support.max(initial=0))

    def _best(self, query: RouteQuery) -> Routes:
        is_ranked = query.select == "distinct"
        return self.routes.take(slice(query.top or None)) if is_ranked else self.routes.best_first(query.top)

    def _listed(self) -> Routes:
        steps, is_distinct = self._frequent.places, self._query.select == "distinct"
        routes = self._filtered(self._asked.passed(self._selected(cuts=is_distinct), steps))
        if not is_distinct:
            return routes
        distinct = partial(distinct_routes, step_places=steps, places=self._places, touching=self._covers_touching)
        if not self._asked:
            return distinct(routes)
        # The routes of the whole list come first, as they are there, or a rarer or shorter one could take their place.
        self._unfiltered = distinct(self._filtered(self._selected(cuts=False)))
        # Any other ends where it enters a place of several cells, so that it holds all the trips that enter there.
        for inside, inward in (self._asked.starts_with, 1), (self._asked.ends_with, -1):
            if inside is not None:
                step = routes.first_step if inward > 0 else routes.last_step
                routes = routes.take((routes.length == 1) | ~inside[steps[step + inward * (routes.length > 1)]])
        return distinct(routes, first=self._asked.passed(self._unfiltered, steps))

    def _selected(self, cuts: bool) -> Routes:
        """List the routes that `select` asks for. `cuts` ends them at the places asked for, though all trips go on."""
        query, route_groups, tree, ends = self._query, self._route_groups, self._passes.tree, self._passes.ends
        shortest = route_groups[:, SHORTEST]
        if query.select != "all":
            beaten_by = self._min_support if query.select == "maximal" else route_groups[:, SUPPORT]
            at_limit = route_groups[:, LONGEST] == self._max_length
            closed_at_start, closed_at_end = route_groups[:, BEFORE] < beaten_by, route_groups[:, AFTER] < beaten_by
            if cuts and self._asked.ends_with is not None:
                closed_at_end = self._asked.ends_with[tree.place[ends[route_groups[:, START]]]]
            if cuts and self._asked.starts_with is not None:
                shortest, chosen = np.where(closed_at_end, shortest, route_groups[:, LONGEST]), closed_at_end | at_limit
            else:
                shortest, chosen = route_groups[:, LONGEST], closed_at_start & (closed_at_end | at_limit)
            route_groups, shortest = route_groups[chosen], shortest[chosen]
        shortest = np.maximum(shortest, min(query.min_length, _ANY_LENGTH))
        if np.maximum(route_groups[:, LONGEST] - shortest + 1, 0).sum() > query.max_patterns:
            raise TooManyPatterns(query.max_patterns, "raise min_support, set max_length, or select closed routes")
        return Routes.of(route_groups, shortest, tree, ends)

    def _filtered(self, routes: Routes) -> Routes:
        """Apply the query's other filters, the cheap ones first."""
        query, routes = self._query, routes.take(routes.support <= self._max_support)
        if query.min_devices > 1:
            routes = routes.take(self._passes.devices(routes) >= query.min_devices)
        if query.min_km:
            if routes.size and not self._places.has_position.any():
                raise UsageError("min_km needs positions, and these places are only names")
            routes = routes.take(self._passes.km(routes, streets_of(self._places.settings)) >= query.min_km)
        return routes


class _SettledSearch(_Search):
    """A search whose distinct routes are only candidates, which are then settled against the fixes."""

    _covers_touching = False  # only the fixes can tell the next street from a near copy

    def __init__(
        self, followers: Followers, visited: Codes, places: Places, query: RouteQuery, executor: SearchExecutor
    ) -> None:
        # A candidate may be much rarer and shorter than the route that it becomes.
        least = query.support_range(len(followers.trips))[0]
        least = min(least, max(_FEWEST_IN_CANDIDATE, least // _RARER_IN_CELLS))
        loose = replace(query, min_support=THRESHOLD.parse(least), min_km=None, min_length=2)
        super().__init__(followers.trips, visited, places, loose, executor)
        keys, passes = self._places.keys[self._frequent.places] if len(self._places) else places.keys, self._passes
        anywhere = replace(query, starts_with=None, ends_with=None, contains=())
        whole = self._unfiltered and SettledRoutes(followers, places, self._unfiltered, keys, passes, anywhere)
        self._settled = SettledRoutes(followers, places, self.routes, keys, passes, query, whole)

    def result(self, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> Result:
        return replace(super().result(snapshot, query), memo=None if query.is_final else self._settled.followers.memo)

    def has_routes(self) -> bool:
        return bool(self._settled.best(1, self._passes.executor)[0])

    def tally(self, query: RouteQuery) -> Tally:
        return self._settled.followers.tally(self._settled.best(query.top, self._passes.executor)[0])

    def behind(self, wanted: str | None) -> Tally | None:
        route = self._settled.with_id(wanted, self._passes.executor)
        return route and self._settled.followers.tally([route])

    def _rows(self, query: RouteQuery) -> tuple[pa.Table, int, tuple[str, ...]]:
        best, total = self._settled.best(query.top, self._passes.executor)
        return self._settled.table(best, query), total, self._settled.notes()


def _why_no_routes(
    search: _Search | None, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor
) -> str:
    least = query.support_range(len(search.trips))[0] if search else 0
    if search and 0 < (best := search.best_support()) < least:
        lower = replace(query, min_support=THRESHOLD.parse(best))
        if (found := _searched(snapshot, lower, executor)) and found.has_routes():
            return f"No route has {least:,} trips; min_support = {best} would give some."

    def has_routes(snapshot: Snapshot[RouteSettings], lifted: RouteQuery) -> bool:
        try:
            found = _searched(snapshot, replace(lifted, is_final=False), executor)  # more searches may follow
        except TooManyPatterns:
            return True
        return bool(found and found.has_routes())

    note = why_empty("routes", snapshot, query, has_routes)
    return note or place_model(snapshot.settings, snapshot.names("place")).why_no_trips()
