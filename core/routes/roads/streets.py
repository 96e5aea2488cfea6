"""Lines that follow the streets, and the names of those streets.

A place on a road has the key `ROAD | edge`. A line is given as waypoints, each with the key of the place that it is in,
and gains the vertices that lie between them. From a waypoint that is on no road, it goes straight to the next.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Floats, Ints, changes, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.places.sphere import to_degrees
from trodden.core.routes.roads.graph import Edges
from trodden.core.routes.roads.matcher import Matched, match
from trodden.core.routes.roads.nearby import Segments, project, sections_near
from trodden.core.routes.roads.profiles import RoadMap
from trodden.core.times import MINUTE

ROAD = 1 << 60
_MOST_VIA, _LEAST_SHARE = 3, 0.1  # of a line's length
_NAMED_WITHIN, _LOOKED_AT = 100, 16  # metres, and sections


class Lines(NamedTuple):
    """Line l is the next `lengths[l]` rows of the other arrays."""

    lengths: Ints
    points: Floats
    streets: Codes
    """The street from each point to the next, or -1."""

    @property
    def steps(self) -> Floats:
        """The metres from each point to the next of its line."""
        steps: Floats = np.linalg.norm(np.diff(self.points, axis=0, append=self.points[-1:]), axis=1)
        steps[np.cumsum(self.lengths) - 1] *= 0
        return steps

    @property
    def km(self) -> Floats:
        return (np.add.reduceat(self.steps, starts_of(self.lengths)[:-1]) / 1000).round(3)


def edges_of(keys: Ints) -> Ints:
    """Return the edge of each place, or -1 if it is not on a road."""
    return np.where(keys >= ROAD, keys & 0xFFFFFFFF, -1)


class Streets:
    def __init__(self, roads: RoadMap) -> None:
        self._roads, self._graph = roads, roads.graph()

    def names(self, streets: Codes) -> list[str | None]:
        names: list[str | None] = self._graph.names.take(pa.array(streets, mask=streets < 0)).to_pylist()
        return names

    def of_places(self, keys: Ints) -> Codes:
        return self._of_edges(edges_of(keys))

    def _of_edges(self, edges: Ints) -> Codes:
        return np.where(edges >= 0, self._graph.edges.streets[edges >> 1], np.int32(-1))

    def number_of(self, name: str) -> int:
        return int(self._graph.names.index(name).as_py())

    def nearest(self, points: Floats) -> pa.Array:
        """Return the name of the nearest street that has one and is close to each point, or null."""
        streets = self._of_edges(2 * sections_near(self._graph.segments, points, _NAMED_WITHIN, _LOOKED_AT)[0])
        first = streets[np.arange(len(points)), (streets >= 0).argmax(axis=1)]
        return self._graph.names.take(pa.array(first, mask=first < 0))

    def through(self, keys: Ints, waypoints: Floats, lengths: Ints) -> tuple[Lines, Floats]:
        """Draw lines, each through the next `lengths[l]` waypoints. Also return the km of each leg between two."""
        lines, before, _ = self._followed(edges_of(keys), waypoints, starts_of(lengths))
        return lines, np.delete(np.bincount(before, lines.steps), np.cumsum(lengths) - 1) / 1000

    def whole_lines(self, keys: Ints) -> list[list[list[float]] | None]:
        """Return the line of each place as longitudes and latitudes, or None if it is not on a road."""

        def line(edge: int) -> list[list[float]]:
            first, last = self._graph.edges.vertices[[edge & ~1, edge | 1]]
            lat, lon = to_degrees(self._graph.segments.points[first : last + 1].astype(np.float64))
            return list(np.stack([lon, lat], axis=1).round(6).tolist())[:: -1 if edge & 1 else 1]

        return [line(edge) if edge >= 0 else None for edge in edges_of(keys).tolist()]

    def driven(self, matched: Matched, times: Ints) -> tuple[Lines, Ints, Ints]:
        """Draw trips, given the times of their fixes. Also return each point's time, and the last fix not after it."""
        lines, rows, shares = self._followed(matched.edges, matched.points, matched.starts)
        later = np.minimum(rows + 1, matched.times.size - 1)
        at = matched.times[rows] + (shares * (matched.times[later] - matched.times[rows])).astype(np.int64)
        fixes = matched.fixes[np.where(shares > 0, later, rows)]
        line_of = np.repeat(np.arange(lines.lengths.size), lines.lengths)
        kept = np.roll(changes(at) | changes(line_of), -1)  # the last point of each time
        at, fixes = at[kept], fixes[kept]
        while (late := np.flatnonzero(times[fixes] > at)).size:
            fixes[late] -= 1
        return Lines(np.bincount(line_of[kept]), lines.points[kept], lines.streets[kept]), at, fixes

    def snapped(self, shapes: Floats) -> Lines:
        """Match lines that have no times, and equally many points each."""
        times = np.tile(np.arange(shapes.shape[1]), len(shapes)) * 10 * MINUTE
        return self.driven(match(self._roads, shapes.reshape(-1, 3), times, times == 0), times)[0]

    def via(self, lines: Lines) -> pa.Array:
        """List each line's main streets, in the order in which it reaches them."""
        line_of, steps = np.repeat(np.arange(lines.lengths.size), lines.lengths), np.nan_to_num(lines.steps)
        named, whole = np.flatnonzero(lines.streets >= 0), np.bincount(line_of, steps)
        pairs = line_of[named] << 32 | lines.streets[named]
        is_new = changes(pairs)
        pairs, firsts, pair_of = np.unique(pairs[is_new], return_index=True, return_inverse=True)
        metres, line = np.bincount(pair_of[np.cumsum(is_new) - 1], steps[named]), pairs >> 32
        order = np.lexsort((firsts, -metres, line))
        rank = np.arange(order.size) - np.searchsorted(line, line)
        main = order[(rank == 0) | ((rank < _MOST_VIA) & (metres[order] >= _LEAST_SHARE * whole[line]))]
        main = main[np.argsort(firsts[main])]
        offsets = starts_of(np.bincount(line[main], minlength=lines.lengths.size)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self._graph.names.take(pairs[main] & 0xFFFFFFFF))

    def _followed(self, edges: Ints, waypoints: Floats, starts: Ints) -> tuple[Lines, Ints, Floats]:
        """Return the lines, and for each point the waypoint before it and how far it is towards the next."""
        graph, on_roads = self._graph, edges[edges >= 0]
        room = edges.size + int(np.abs(graph.edges.vertices[on_roads] - graph.edges.vertices[on_roads ^ 1]).sum())
        rows, shares, points = np.empty(room, np.int64), np.empty(room), np.empty((room, 3))
        waypoints = np.array(waypoints, np.float64, order="C")
        count = _follow(graph.segments, graph.edges, edges, waypoints, starts, rows, shares, points)
        rows = rows[:count]
        lines = Lines(np.diff(np.searchsorted(rows, starts)), points[:count], self._of_edges(edges)[rows])
        return lines, rows, shares[:count]


@inline
def _place_on(segments: Segments, edges: Edges, edge: int, points: Floats, row: int) -> tuple[float, ...]:
    """Return how far along an edge's section its nearest point to a row of `points` is, and that point."""
    first, last = edges.vertices[edge & ~1], edges.vertices[edge | 1]
    least, best = math.inf, (0.0, 0.0, 0.0, 0.0)
    for step in range(last - first):
        segment = last - 1 - step if edge & 1 else first + step
        squared, along, x, y, z = project(segments.points, segment, points[row, 0], points[row, 1], points[row, 2])
        if squared < least - 1e-6:  # where a loop closes, its start counts
            least, best = squared, (segments.along[segment] + along, x, y, z)
    return best


@kernel
def _follow(
    segments: Segments,
    edges: Edges,
    taken: Ints,
    waypoints: Floats,
    starts: Ints,
    rows: Ints,
    shares: Floats,
    points: Floats,
) -> int:
    count = 0
    for line in range(starts.size - 1):
        for row in range(starts[line], starts[line + 1]):
            edge, rows[count], shares[count] = taken[row], row, 0.0
            start, x, y, z = 0.0, waypoints[row, 0], waypoints[row, 1], waypoints[row, 2]
            if edge >= 0:
                start, x, y, z = _place_on(segments, edges, edge, waypoints, row)
            points[count, 0], points[count, 1], points[count, 2] = x, y, z
            count += 1
            if edge < 0 or row + 1 == starts[line + 1]:
                continue
            if taken[row + 1] >= 0 and taken[row + 1] != edge:
                end = 0.0 if edge & 1 else edges.metres[edge >> 1]
            else:
                end = _place_on(segments, edges, edge, waypoints, row + 1)[0]
            first, last = edges.vertices[edge & ~1], edges.vertices[edge | 1]
            for step in range(1, last - first):
                vertex = last - step if edge & 1 else first + step
                if min(start, end) + 0.5 < segments.along[vertex] < max(start, end) - 0.5 and (end < start) == edge & 1:
                    rows[count], shares[count] = row, (segments.along[vertex] - start) / (end - start)
                    for axis in range(3):
                        points[count, axis] = segments.points[vertex, axis]
                    count += 1
    return count
