"""What the passes along each route say about it: devices, travel times, hours of the day and the line on the map.

A pass is one occurrence of a route in a trip, so a trip that loops has several. Each trip through one of the route's
end nodes is a pass that ends at that node's depth, and its earlier places are the steps just before. NFTM gives only
the least and greatest time on each edge of the tree. Reading the passes gives exact quantiles too.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from trodden.core.answering.columns import QUANTILES
from trodden.core.arrays import Codes, Floats, Ints, Runs, changes, spans, starts_of
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.jit import StopFlag, helper, highest_bit, kernel, stopped
from trodden.core.routes.growth import Routes
from trodden.core.routes.options import RouteQuery
from trodden.core.routes.quantile import quantile
from trodden.core.routes.tree import TrajectoryTree
from trodden.core.times import HOUR, SECOND
from trodden.core.window.dedup import scrambled
from trodden.core.window.time_range import clock_times

if TYPE_CHECKING:
    from trodden.core.routes.roads.streets import Lines, Streets

HOURS_A_DAY = 24
_ROUTES_AT_ONCE = 20_000
_MOST_PASSES = 50_000_000


@dataclass(frozen=True, eq=False)
class RoutePasses:
    """Measures any routes that were grown from one tree."""

    tree: TrajectoryTree
    ends: Codes
    trips: Runs
    visits: Ints
    """The row in the trips of each step of the `FrequentTrips`."""
    executor: SearchExecutor

    def devices(self, routes: Routes) -> Ints:
        counts, device = np.zeros(routes.size, np.int64), self.trips["device"]
        last_route = np.full(device.max(initial=0) + 1, -1)
        _count_devices(self.tree, self.ends, routes, self.visits, device, last_route, counts, self.executor.flag)
        self.executor.check()
        return counts

    def seconds(self, routes: Routes) -> tuple[Floats, Floats]:
        """Return the QUANTILES of each route, and the least, median and greatest of each leg, in seconds."""
        whole, legs = np.empty((routes.size, len(QUANTILES))), np.empty((routes.length.sum() - routes.size, 3))
        shares = np.array(list(QUANTILES.values()))
        _measure_times(
            self.tree, self.ends, routes, self.visits, self.trips["time"], shares, whole, legs, self.executor.flag
        )
        self.executor.check()
        return (whole / SECOND).round(3), (legs / SECOND).round(3)

    def hours(self, routes: Routes, query: RouteQuery) -> Codes:
        """Count each route's passes by the hour of the day in which they start."""
        counts, times = np.zeros((routes.size, HOURS_A_DAY), np.int32), clock_times(self.trips.columns, query)
        _count_hours(self.tree, self.ends, routes, self.visits, times, counts, self.executor.flag)
        self.executor.check()
        return counts

    def lines(self, routes: Routes, most: int = 2**62) -> tuple[Floats, Floats]:
        """Return the median point of entry into each place, and each route's km. Both are NaN for given places.

        Of a route with over `most` passes, about that many are read, or down to half.
        """
        # Where a route has the same passes as the next, longer one, its line is the end of that one's.
        is_longest = np.roll(changes(routes.start) | changes(routes.end), -1) | (np.diff(routes.length, append=0) <= 0)
        longest = routes.take(is_longest)
        points = np.full((3, longest.length.sum()), np.nan)
        if "x" in self.trips.columns:
            axes, times = (self.trips["x"], self.trips["y"], self.trips["z"]), self.trips["time"]
            _median_at_places(self.tree, self.ends, longest, self.visits, times, most, axes, points, self.executor.flag)
        self.executor.check()
        ends = np.cumsum(longest.length)[np.cumsum(is_longest) - is_longest]
        rows, firsts = spans(ends - routes.length, routes.length), starts_of(routes.length)[:-1]
        steps = np.linalg.norm(points - np.roll(points, 1, axis=1), axis=0)[rows]
        steps[firsts] = points[0, rows[firsts]] * 0
        return points.T.take(rows, axis=0), (np.add.reduceat(steps, firsts) / 1000).round(3)

    def each(self, routes: Routes) -> tuple[Ints, Ints, Ints]:
        """Return the route of every pass, and its first and last visit, in the order of the trips."""
        tree, widths = self.tree, routes.end - routes.start
        nodes = self.ends[spans(routes.start, widths)]
        counts = (tree.end_trip[nodes] - tree.first_trip[nodes]).astype(np.int64)
        if counts.sum() > _MOST_PASSES:
            raise UsageError(f"{routes.size:,} routes have too many passes to split; set top")
        route = np.repeat(np.repeat(np.arange(routes.size), widths), counts)
        last = tree.trip_start[spans(tree.first_trip[nodes].astype(np.int64), counts)] + np.repeat(
            tree.depth[nodes], counts
        )
        order = np.argsort(last)
        route, last = route[order], last[order]
        return route, self.visits[last - routes.length[route] + 1], self.visits[last]

    def along(self, streets: "Streets", routes: Routes) -> tuple["Lines", Floats]:
        """Return the lines as they follow the streets, and the km of each leg."""
        keys = self.trips.columns.get("key", np.broadcast_to(np.int64(-1), self.trips.rows))
        own = keys[self.visits[spans(routes.first_step, routes.length)]]
        return streets.through(own, self.lines(routes)[0], routes.length)

    def km(self, routes: Routes, streets: "Streets | None") -> Floats:
        """Return each route's length. Works in slices, since the lines of all candidates may not fit in memory."""
        slices = [
            routes.take(slice(start, start + _ROUTES_AT_ONCE)) for start in range(0, routes.size, _ROUTES_AT_ONCE)
        ]
        km = self.executor.map(lambda own: self.along(streets, own)[0].km if streets else self.lines(own)[1], slices)
        return np.concatenate([[], *km])


@helper
def _last_steps(tree: TrajectoryTree, ends: Codes, steps: Ints) -> Ints:
    """Return the step at which each pass ends, in the scratch array `steps`."""
    count = 0
    for node in ends:
        for trip in range(tree.first_trip[node], tree.end_trip[node]):
            steps[count] = tree.trip_start[trip] + tree.depth[node]
            count += 1
    return steps[:count]


@kernel
def _count_devices(
    tree: TrajectoryTree,
    ends: Codes,
    routes: Routes,
    visits: Ints,
    device: Codes,
    last_route: Ints,
    counts: Ints,
    stop: StopFlag,
) -> None:
    steps = np.empty(visits.size, np.int64)
    for route in range(counts.size):
        if stopped(stop):
            return
        for step in _last_steps(tree, ends[routes.start[route] : routes.end[route]], steps):
            counts[route] += last_route[device[visits[step]]] != route
            last_route[device[visits[step]]] = route


@kernel
def _count_hours(
    tree: TrajectoryTree, ends: Codes, routes: Routes, visits: Ints, times: Ints, counts: Codes, stop: StopFlag
) -> None:
    steps = np.empty(visits.size, np.int64)
    for route in range(len(counts)):
        if stopped(stop):
            return
        for last in _last_steps(tree, ends[routes.start[route] : routes.end[route]], steps):
            counts[route, times[visits[last - routes.length[route] + 1]] // HOUR % HOURS_A_DAY] += 1


@helper
def _durations(lasts: Ints, earlier: int, later: int, visits: Ints, times: Ints, scratch: Floats) -> Floats:
    """Return each pass's microseconds between two of its places, which are counted back from its last."""
    for at, last in enumerate(lasts):
        scratch[at] = times[visits[last - later]] - times[visits[last - earlier]]
    return scratch[: lasts.size]


@kernel
def _measure_times(
    tree: TrajectoryTree,
    ends: Codes,
    routes: Routes,
    visits: Ints,
    times: Ints,
    shares: Floats,
    whole: Floats,
    legs: Floats,
    stop: StopFlag,
) -> None:
    steps, scratch = np.empty(visits.size, np.int64), np.empty(visits.size)
    legs_end = 0
    for route in range(len(whole)):
        if stopped(stop):
            return
        nodes, count = ends[routes.start[route] : routes.end[route]], routes.length[route] - 1
        lasts = _last_steps(tree, nodes, steps)
        durations = _durations(lasts, count, 0, visits, times, scratch)
        for column, share in enumerate(shares):
            whole[route, column] = quantile(durations, share)
        legs_end += count
        for back in range(count):
            durations = _durations(lasts, back + 1, back, visits, times, scratch)
            least, greatest = np.inf, 0.0
            if back == 0:
                for node in nodes:
                    least, greatest = min(least, tree.least_time[node]), max(greatest, tree.greatest_time[node])
            else:  # these edges also carry trips that leave the route before its end
                for duration in durations:
                    least, greatest = min(least, duration), max(greatest, duration)
            leg = legs_end - 1 - back
            legs[leg, 0], legs[leg, 1], legs[leg, 2] = least, quantile(durations, 0.5), greatest


@kernel
def _median_at_places(
    tree: TrajectoryTree,
    ends: Codes,
    routes: Routes,
    visits: Ints,
    times: Ints,
    most: int,
    axes: tuple[Floats, Floats, Floats],
    medians: Floats,
    stop: StopFlag,
) -> None:
    """Write the median of each of `axes`, which are by visit, over the passes at each place of each route."""
    steps, scratch = np.empty(visits.size, np.int64), np.empty(visits.size)
    filled = 0
    for route in range(routes.length.size):
        if stopped(stop):
            return
        lasts = _last_steps(tree, ends[routes.start[route] : routes.end[route]], steps)
        lasts = lasts[: _sample(lasts, visits, times, most)]
        for back in range(routes.length[route] - 1, -1, -1):
            for axis in range(3):
                for at, last in enumerate(lasts):
                    scratch[at] = axes[axis][visits[last - back]]
                medians[axis, filled] = quantile(scratch[: lasts.size], 0.5)
            filled += 1


@helper
def _sample(lasts: Ints, visits: Ints, times: Ints, most: int) -> int:
    """Move a sample of the passes to the front, and return its size.

    It is chosen by a hash of their times, so that it does not depend on their order, and a few more seldom change it.
    """
    count, mask = 0, (1 << highest_bit((lasts.size - 1) // most) + 1) - 1
    for last in lasts:
        if not scrambled(times[visits[last]]) & mask:
            lasts[count] = last
            count += 1
    return count or lasts.size
