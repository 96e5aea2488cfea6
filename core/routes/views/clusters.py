"""Stops: halts grouped by leader clustering in order of density, with single linkage inside a bounded radius.

Halts are first merged by the cubes of a fine grid, so that a depot costs the same however often it is visited. The
densest free cube then leads a stop. It takes the free cubes within `stay_radius`, and those within twice that which
it can reach in short hops. The hops make one stop of a wide depot, and the bound keeps a street from becoming one.

Layout: cubes are sorted by their keys, and the neighbours of each are a range of one array.

Invariant: ties go by a cube's key, so the stops do not depend on the order of the halts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trodden.core.answering.columns import hashed_texts
from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import inline, kernel
from trodden.core.routes.ids import hashed
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.models import streets_of
from trodden.core.routes.places.sphere import apart, distance, to_degrees
from trodden.core.routes.views.landmarks import Landmarks
from trodden.core.routes.views.timeline import Timeline
from trodden.core.window.snapshot import Snapshot

# In units of `stay_radius`.
_CUBE, _HOP, _WIDEST = 1 / 3, 2 / 3, 2
_AXIS_BITS = 21
_LEAST_SIDE = 7.0  # metres, at which the Earth still fits in _AXIS_BITS
_AROUND = np.array([(x << 2 * _AXIS_BITS) + (y << _AXIS_BITS) - 1 for x in (-1, 0, 1) for y in (-1, 0, 1)])
"""Added to a key, the start of each of the nine ranges of three keys around it."""
_STRIDE = 64
_USUAL_NEIGHBOURS = 32


class _Neighbours(NamedTuple):
    """Those of point p are `others[starts[p]:ends[p]]`, if `others` has room for all."""

    starts: Ints
    ends: Ints
    others: Codes
    nearest: Ints
    """-1 for a point that has none."""


class _Grid(NamedTuple):
    """Points in the order of their keys on a grid whose side is the radius of a search."""

    radius: float
    keys: Ints
    points: Floats
    numbers: Ints

    @staticmethod
    def of(points: Floats, radius: float) -> "_Grid":
        order = np.argsort(keys := _keys(points, radius))
        return _Grid(float(radius), keys[order], points.take(order, axis=0), order)


@dataclass(frozen=True, eq=False)
class Stops:
    of_halt: Ints
    """The stop of each halt of the timeline."""
    hashes: Ints
    centres: Floats
    """The mean of a stop's halts; NaN for a given place."""
    labels: dict[int, str]
    """The names of the stops that have one from the user."""
    timeline: Timeline
    _cubes: Floats
    _of_cube: Ints

    @staticmethod
    def of(timeline: Timeline, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> "Stops":
        return snapshot.remembered("stops", (timeline, query.near), lambda: Stops.found(timeline, snapshot, query.near))

    @staticmethod
    def found(timeline: Timeline, snapshot: Snapshot[RouteSettings], near: float) -> "Stops":
        """Give each halt the hash of its stop: that of a given place, a landmark, or the cube that leads it."""
        settings, spots = timeline.settings, timeline.halts.spot
        places, landmarks = timeline.codes("place", spots), Landmarks.of(settings)
        located, points = places < 0, timeline.points.take(spots, axis=0).astype(np.float64)
        cube_of, keys, cubes = _in_cubes(points[located], settings)
        weights, landmark = np.bincount(cube_of, minlength=keys.size), landmarks.around(cubes)
        free = np.flatnonzero(landmark < 0)
        leaders, cluster = np.unique(_leaders(cubes[free], weights[free], settings.stay_radius), return_inverse=True)
        landmark[free] = landmarks.nearest(_means(cluster, cubes[free], weights[free]), near)[cluster]
        by_cube, is_labelled = np.empty(keys.size, np.int64), landmark >= 0
        by_cube[free] = hashed(keys[free][leaders])[cluster]
        used = np.unique(landmark[is_labelled])
        landmark_hashes = hashed_texts(landmarks.geometries[number] for number in used)
        by_cube[is_labelled] = landmark_hashes[np.searchsorted(used, landmark[is_labelled])]

        given, place_of = np.unique(places[~located], return_inverse=True)
        given_names = [snapshot.names("place")[code] for code in given]
        given_hashes = hashed_texts(name.encode() for name in given_names)
        hashes = np.unique(np.concatenate([by_cube, given_hashes]))
        of_cube, of_halt = np.searchsorted(hashes, by_cube), np.empty(spots.size, np.int64)
        of_halt[located], of_halt[~located] = of_cube[cube_of], np.searchsorted(hashes, given_hashes)[place_of]
        named = np.searchsorted(hashes, np.concatenate([landmark_hashes, given_hashes])).tolist()
        labels = dict(zip(named, [landmarks.names[number] for number in used] + given_names, strict=True))
        return Stops(of_halt, hashes, _means(of_halt, points, np.ones(spots.size)), labels, timeline, cubes, of_cube)

    def __len__(self) -> int:
        return self.hashes.size

    def names(self, stops: Ints) -> list[str]:
        lat, lon = (degrees.tolist() for degrees in to_degrees(self.centres[stops]))
        streets = streets_of(self.timeline.settings)
        street_names = streets.nearest(self.centres[stops]).to_pylist() if streets else [None] * stops.size
        rows = zip(stops.tolist(), street_names, lat, lon, strict=True)
        return [self.labels.get(stop) or street or f"{y:.4f},{x:.4f}" for stop, street, y, x in rows]

    def of_halts_in(self, timeline: Timeline) -> Ints:
        """Return the stop of each halt of any timeline, or -1: that of the nearest cube within `stay_radius`."""
        if timeline is self.timeline:
            return self.of_halt
        spots, own = timeline.halts.spot, self.timeline.codes("place", self.timeline.halts.spot)
        places = timeline.codes("place", spots)
        by_place = np.full(max(own.max(initial=0), places.max(initial=0)) + 2, -1)
        by_place[own[own >= 0]] = self.of_halt[own >= 0]
        found, located = by_place[places], np.flatnonzero(places < 0)
        cube_of, _, cubes = _in_cubes(timeline.points[spots[located]], timeline.settings)
        found[located] = self.at(cubes)[cube_of]
        return found

    def at(self, points: Floats) -> Ints:
        """Return the stop of the nearest cube within `stay_radius` of each point, or -1."""
        found, located = np.full(len(points), -1), np.flatnonzero(~np.isnan(points[:, 0]))
        asked = _Grid.of(points[located].astype(np.float64), self._grid.radius)
        nearest = _neighbours(asked, self._grid, room=0).nearest
        found[located[nearest >= 0]] = self._of_cube[nearest[nearest >= 0]]
        return found

    @cached_property
    def _grid(self) -> _Grid:
        return _Grid.of(self._cubes, self.timeline.settings.stay_radius)


def _keys(points: Floats, side: float) -> Ints:
    x, y, z = (np.floor(points / np.float64(max(side, _LEAST_SIDE))).astype(np.int64) + 2 ** (_AXIS_BITS - 1)).T
    keys: Ints = (x << _AXIS_BITS | y) << _AXIS_BITS | z
    return keys


def _in_cubes(points: Floats, settings: RouteSettings) -> tuple[Ints, Ints, Floats]:
    """Return the cube of each point, and the key and mean position of each cube."""
    keys, cube_of = np.unique(_keys(points, _CUBE * settings.stay_radius), return_inverse=True)
    return cube_of, keys, _means(cube_of, points, np.ones(cube_of.size))


def _means(groups: Ints, points: Floats, weights: Floats | Ints) -> Floats:
    sums = np.stack([np.bincount(groups, axis * weights) for axis in points.T], axis=1)
    means: Floats = sums / np.bincount(groups, weights)[:, None]
    return means


def _neighbours(asked: _Grid, grid: _Grid, room: int) -> _Neighbours:
    """Find the grid's points that are within its radius of each one asked."""
    starts, ends, nearest = (np.full(asked.keys.size, -1) for _ in range(3))
    found = _Neighbours(starts, ends, np.empty(room, np.int32), nearest)
    _scan(asked, grid, np.zeros((2, _AROUND.size), np.int64), found)
    return found


@kernel
def _scan(asked: _Grid, grid: _Grid, cursors: Ints, found: _Neighbours) -> None:
    """Merge the sorted keys, with a cursor at the start and the end of each range around a key."""
    total = 0
    for at, point in enumerate(asked.numbers):
        least, nearest, found.starts[point] = np.inf, -1, total
        for column in range(_AROUND.size):
            first = asked.keys[at] + _AROUND[column]
            cursors[0, column] = _advanced(grid.keys, cursors[0, column], first)
            cursors[1, column] = _advanced(grid.keys, cursors[1, column], first + 3)
            for other in range(cursors[0, column], cursors[1, column]):
                metres, number = apart(asked.points, at, grid.points, other), grid.numbers[other]
                if total < found.others.size:
                    found.others[total] = number
                total += metres <= grid.radius
                if metres < least or (metres == least and number < nearest):
                    least, nearest = metres, number
        found.ends[point], found.nearest[point] = total, nearest if least <= grid.radius else -1


@inline
def _advanced(keys: Ints, at: int, wanted: int) -> int:
    """Go on to the first key that is not below the wanted one."""
    while at < keys.size and keys[at] < wanted:
        at += _STRIDE if at + _STRIDE < keys.size and keys[at + _STRIDE] < wanted else 1
    return at


def _leaders(cubes: Floats, weights: Ints, radius: float) -> Ints:
    """Return the cube that leads each cube's stop."""
    leaders = np.full(len(cubes), -1)
    if leaders.size:
        grid = _Grid.of(cubes, radius)
        nearby = _neighbours(grid, grid, room=_USUAL_NEIGHBOURS * len(cubes))
        if (total := int(nearby.ends.max())) > nearby.others.size:
            nearby = _neighbours(grid, grid, room=total)
        density = np.empty_like(weights)
        density[grid.numbers] = np.add.reduceat(weights.take(nearby.others[:total]), nearby.starts[grid.numbers])
        order, is_queued = np.lexsort((-weights, -density)), np.zeros(leaders.size, np.bool_)
        _gather(cubes, nearby, order, radius, np.empty_like(leaders), is_queued, leaders)
    return leaders


@kernel
def _gather(
    cubes: Floats, nearby: _Neighbours, order: Ints, radius: float, queue: Ints, is_queued: Mask, leaders: Ints
) -> None:
    for leader in order:
        if is_queued[leader]:
            continue
        queue[0], is_queued[leader], done, queued = leader, True, 0, 1
        while done < queued:
            cube = queue[done]
            leaders[cube], done = leader, done + 1
            for other in nearby.others[nearby.starts[cube] : nearby.ends[cube]]:
                if not is_queued[other] and (
                    cube == leader
                    or (
                        distance(cubes, cube, other) <= _HOP * radius
                        and distance(cubes, leader, other) <= _WIDEST * radius
                    )
                ):
                    queue[queued], is_queued[other] = other, True
                    queued += 1
