"""The list of distinct routes on cells: candidates are settled, and chosen again by their settled counts.

Candidates are settled in batches, best first, and only until the answer has its `top`. The batches do not depend on
`top`, so a shorter list is the start of a longer one. A busy route is ranked by a sample of its trips, and counted in
full only if it is listed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import id_texts
from trodden.core.arrays import Codes, Floats, Ints, numbered, starts_of
from trodden.core.executor import SearchExecutor
from trodden.core.routes.corridors.followers import Followed, Followers, joined
from trodden.core.routes.corridors.lines import Line
from trodden.core.routes.corridors.settling import Candidate, Corridor, Terms, settle
from trodden.core.routes.distinct import distinct_routes
from trodden.core.routes.growth import Routes
from trodden.core.routes.ids import ROUTE, route_hashes
from trodden.core.routes.options import RouteQuery
from trodden.core.routes.passes import RoutePasses
from trodden.core.routes.place_filter import PlaceFilter
from trodden.core.routes.places.base import PlaceModel, Places
from trodden.core.routes.places.models import place_model
from trodden.core.routes.places.sphere import to_degrees, to_points
from trodden.core.routes.results import Measures, route_table
from trodden.core.routes.views.counting import Members
from trodden.core.times import SECOND

_FIRST_BATCH = 64
_READ_TO_RANK = 16_384  # trips, at most
_READ_TO_SEED = 1024  # passes
_CONVINCING = 64  # passes, from which an estimate is not twice the truth
_SHORTEST_REST = 1000  # metres at resolution 9
_SEED_GRID = 8  # metres at resolution 9
_FINER = 2  # resolutions
_SPARSE_SECONDS, _TOO_SPARSE_SECONDS = 150, 360


class _Progress(NamedTuple):
    listed: list[Followed]
    waiting: list[int]
    """The candidates that are neither settled nor covered by a listed route."""
    fine_keys: list[Ints]
    """The smaller cells of the listed routes, as far as they are known."""


@dataclass(frozen=True, eq=False)
class SettledRoutes:
    followers: Followers
    places: Places
    candidates: Routes
    candidate_keys: Ints
    """The key of the place at each step that `candidates` refer to."""
    passes: RoutePasses
    query: RouteQuery
    unfiltered: "SettledRoutes | None" = None
    """If places are asked for: the list without that filter."""
    _batches: dict[int, _Progress] = field(default_factory=dict)
    _counted: dict[int, Followed] = field(default_factory=dict)
    """The routes that have been counted in full, by their place in the list."""

    def best(self, top: int, executor: SearchExecutor) -> tuple[list[Followed], int]:
        """Return the first `top` routes, or all if that is 0, and how many there may be."""
        for listed, waiting, _ in self._progress(executor):
            if 0 < top <= len(listed) or not waiting:
                break
        rows = range(min(top or len(listed), len(listed)))
        return executor.map(partial(self._in_full, listed), rows), len(listed) + len(waiting)

    def _in_full(self, listed: list[Followed], row: int) -> Followed:
        if (route := listed[row]).one_in > 1 and row not in self._counted:
            self._counted[row] = self.followers.follow(route.corridor, route.keys, route.entries)
        return self._counted.get(row, route)

    def with_id(self, wanted: str | None, executor: SearchExecutor) -> Followed | None:
        for listed, *_ in self._progress(executor):
            routes, steps, places = self._on_cells([route.keys for route in listed])
            ids = id_texts(ROUTE, route_hashes(routes.first_step, routes.length, steps, places))
            if (row := ids.index(wanted).as_py()) >= 0:
                return self._in_full(listed, row)
        return None

    def table(self, listed: list[Followed], query: RouteQuery) -> pa.Table:
        tally = self.followers.tally(listed)
        routes, steps, places = self._on_cells([route.keys for route in listed], tally.supports)
        lines = [route.corridor.line for route in listed]
        durations = joined([np.diff(route.times()).T.reshape(-1) for route in listed]).astype(np.float64)
        passes = np.repeat(np.diff(tally.members.starts), routes.length - 1)
        legs = Members(np.arange(durations.size), starts_of(passes)).quantiles(durations, (0, 0.5, 1))
        leg_km = np.concatenate([[], *(route.leg_metres for route in listed)]) / 1000
        measures = Measures(
            devices=tally.devices,
            km=np.array([line.metres / 1000 for line in lines]).round(3),
            corners=np.array([len(line.points) for line in lines], np.int64),
            points=np.concatenate([np.zeros((0, 3)), *(line.points for line in lines)]),
            seconds=tally.seconds(tally.members),
            legs=np.column_stack([legs / SECOND, leg_km]).round(3),
            hours=tally.hours(tally.members, query),
            widths=np.array([route.corridor.width for route in listed]),
        )
        return route_table(routes, steps, places, measures, len(self.followers.trips))

    def notes(self) -> tuple[str, ...]:
        apart = float(np.median(self.followers.trips.heads["fix_seconds"]))
        if apart < _SPARSE_SECONDS:
            return ()
        note = (
            f"These fixes are about {apart / 60:.0f} minutes apart, too few to tell every trip's way, so take the "
            "counts as lower bounds. On streets, roads = an OpenStreetMap file mends that"
        )
        coarser = apart > _TOO_SPARSE_SECONDS and self.places.settings.resolution > 8
        return (note + "; without a map, try resolution = 8 and fill = 15km" * coarser + ".",)

    def _progress(self, executor: SearchExecutor) -> Iterator[_Progress]:
        """Yield the state after each batch. Requests on several threads may share the batches, which never change."""
        if not self._batches:
            self._batches[0] = self._uncovered(self._listed_anyway(executor), list(range(self.candidates.size)), [])
        progress, batch = self._batches[0], 1
        while batch == 1 or progress.waiting:
            if batch not in self._batches:
                self._batches[batch] = self._advanced(progress, _FIRST_BATCH << max(batch - 2, 0), executor)
            yield (progress := self._batches[batch])
            batch += 1

    def _listed_anyway(self, executor: SearchExecutor) -> list[Followed]:
        """Return the first routes of the unfiltered list that pass the filter, so that no other takes their place."""
        if not (self.unfiltered and (listed := next(self.unfiltered._progress(executor)).listed)):
            return []
        # What a position stands for depends on which cells are visited, so all of those are laid out too.
        routes, steps, places = self._on_cells([*(route.keys for route in listed), self.places.keys])
        return [listed[row] for row in PlaceFilter(places, self.query).passed(routes.take(slice(-1)), steps).start]

    def _advanced(self, progress: _Progress, count: int, executor: SearchExecutor) -> _Progress:
        listed, waiting, candidates = progress.listed, progress.waiting[count:], self.candidates
        if not (batch := candidates.take(np.array(progress.waiting[:count], np.int64))).size:
            return progress
        # Rounded, so that a few more passes seldom move a seed, and what followers.py knows of it still holds.
        grid = self.places.settings.scaled(_SEED_GRID)
        points = (replace(self.passes, executor=executor).lines(batch, _READ_TO_SEED)[0] / grid).round() * grid
        seeds = map(Line.through, np.split(points, np.cumsum(batch.length)[:-1]))
        found = executor.map(self._settled_parts, list(map(Candidate, seeds, batch.support.tolist())))
        routes = [*listed, *chain.from_iterable(found)]
        # Fitted lines are sharp enough to be told apart on smaller cells.
        finer = place_model(replace(self.places.settings, resolution=self.places.settings.resolution + _FINER))
        lines = [route.corridor.line for route in routes[len(progress.fine_keys) :]]
        keys = progress.fine_keys + [self._cells(line, finer)[0] for line in lines]
        laid, steps, places = self._on_cells(keys, np.array([route.support for route in routes], np.int64), finer)
        taken = distinct_routes(laid.take(slice(len(listed), None)), steps, places, laid.take(slice(len(listed))))
        return self._uncovered([routes[row] for row in taken.start], waiting, [keys[row] for row in taken.start])

    def _uncovered(self, listed: list[Followed], waiting: list[int], fine_keys: list[Ints]) -> _Progress:
        """Drop the waiting candidates that the listed routes cover."""
        if not (listed and waiting):
            return _Progress(listed, waiting, fine_keys)
        left = self.candidates.take(np.array(waiting))
        keys = [self.candidate_keys[a : b + 1] for a, b in zip(left.first_step, left.last_step, strict=True)]
        taken = self._distinct([r.keys for r in listed] + keys, [0] * len(listed) + left.support.tolist(), len(listed))
        return _Progress(listed, [waiting[number - len(listed)] for number in taken[len(listed) :]], fine_keys)

    def _settled_parts(self, candidate: Candidate) -> list[Followed]:
        """Settle a candidate, and then any long part of it that its route has left out."""
        query, routes, parts = self.query, [], [candidate.line]
        while parts:
            if not (route := self._settled(candidate._replace(line=(seed := parts.pop())))):
                continue
            routes.append(route)
            first, last = route.corridor.line.points[[0, -1]]
            rests = (0.0, seed.position_of(first, 0.0)), (seed.position_of(last, seed.metres), seed.metres)
            if not (query.starts_with or query.ends_with or query.contains or query.max_length):
                shortest = self.places.settings.scaled(_SHORTEST_REST)
                parts += [seed.between(a, b) for a, b in rests if shortest < b - a < seed.metres - shortest / 2]
        return routes

    def _settled(self, candidate: Candidate) -> Followed | None:
        """Settle a candidate. If the query's filters do not let that through, try again with the ends that it has."""
        query = self.query
        least, most = query.support_range(len(self.followers.trips))
        fixed = bool(query.starts_with or query.max_length), bool(query.ends_with or query.max_length)
        free = Terms(self.places.settings.scaled(1), least, bool(query.contains) or any(fixed), fixed)
        for terms in dict.fromkeys([free, free._replace(keeps_whole=True, fixed=(True, True))]):
            if not (corridor := settle(self.followers, candidate, terms)):
                return None
            route = self._followed(corridor)
            is_beyond_doubt = route.trips.size >= _CONVINCING and route.support >= 2 * least and not query.max_support
            if route.one_in > 1 and not (is_beyond_doubt and self._devices(route) >= query.min_devices):
                route = self.followers.follow(route.corridor, route.keys, route.entries)
            if route.support > most or route.corridor.line.metres < 1000 * (query.min_km or 0):
                return None
            is_shared = route.support >= least and self._devices(route) >= query.min_devices
            if is_shared and query.min_length <= route.keys.size <= (query.max_length or route.keys.size):
                return route
        return None

    def _devices(self, route: Followed) -> int:
        trips = self.followers.trips
        return int(np.count_nonzero(np.bincount(trips["device"][trips.starts[route.trips]])))

    def _followed(self, corridor: Corridor) -> Followed:
        line, model, most = corridor.line, self.places.model, self.query.max_length
        keys, entries = self._cells(line, model)
        if most and keys.size > most:
            keys, entries, line = keys[:most], entries[:most], line.between(0, entries[most - 1])
        # Count along the line as an answer writes it, so that a recount of that gives the same.
        lat, lon = to_degrees(line.points)
        written = Line.through(to_points(lat.round(6), lon.round(6)))
        entries, one_in = np.minimum(entries, written.metres), len(self.followers.trips) // _READ_TO_RANK
        return self.followers.follow(Corridor(written, corridor.width), keys, entries, 1 << one_in.bit_length())

    def _cells(self, line: Line, model: PlaceModel) -> tuple[Ints, Floats]:
        """Like `model.along`, for the query's own model or the finer one."""
        key = "cells" if model is self.places.model else "finer cells", line.points.tobytes()
        return self.followers.remembered(key, partial(model.along, line.points, line.along))

    def _distinct(self, keys: list[Ints], supports: list[int], given: int) -> list[int]:
        """Number the distinct ones among runs of cells, of which the first `given` are taken as they are."""
        routes, steps, places = self._on_cells(keys, np.array(supports, np.int64))
        first, rest = routes.take(slice(given)), routes.take(slice(given, None))
        numbers: list[int] = distinct_routes(rest, steps, places, first, touching=False).start.tolist()
        return numbers

    def _on_cells(
        self, keys: list[Ints], supports: Ints | None = None, model: PlaceModel | None = None
    ) -> tuple[Routes, Codes, Places]:
        """Lay runs of cells end to end, as routes whose `start` is their number."""
        steps, used = numbered(joined(keys))
        numbers, lengths = np.arange(len(keys)), np.array([run.size for run in keys], np.int64)
        routes = Routes(numbers, numbers, numbers if supports is None else supports, lengths, np.cumsum(lengths) - 1)
        return routes, steps, Places.of(model or self.places.model, used, self.places.settings)
