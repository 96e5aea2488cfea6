"""What near means. Planar and spherical positions both become places, (x, y, z, time), with one straight reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trodden.core.arrays import Columns, Floats, Ints
from trodden.core.jit import kernel, lean
from trodden.core.repeats import scrambled

EARTH_RADIUS = 6_371_008.8
_TOLERANCE = 1e-9  # so that 0.1 and 0.4 are 0.3 apart, as they are on paper


@dataclass(frozen=True)
class Space:
    distance: float
    within: int | None

    @property
    def reach(self) -> float:
        return self.distance * (1 + _TOLERANCE)

    @property
    def radius(self) -> float:
        """Of the sphere on which the chord under an arc of `distance` metres is `distance` long."""
        return self.distance / (2 * math.sin(min(self.distance / EARTH_RADIUS, math.pi) / 2))

    def places(self, instances: Columns) -> Floats:
        places = np.zeros((instances["time"].size, 4))
        _embed(instances["east"], instances["north"], instances["spherical"], self.radius, places)
        if self.within is not None:
            places[:, 3] = instances["time"]
        return places


@kernel
def _embed(east: Floats, north: Floats, spherical: np.ndarray, radius: float, places: Floats) -> None:
    for row in range(east.size):
        if spherical[row]:
            lon, lat = math.radians(east[row]), math.radians(north[row])
            ring = radius * math.cos(lat)
            places[row, 0], places[row, 1] = ring * math.cos(lon), ring * math.sin(lon)
            places[row, 2] = radius * math.sin(lat)
        else:  # on a plane that is out of the sphere's reach
            places[row, 0], places[row, 1], places[row, 2] = east[row], north[row], 4 * radius


def tags_of(places: Floats) -> Ints:
    """A hash of each place."""
    tags = np.empty(len(places), np.int64)
    _tag(places.view(np.int64), tags)
    return tags


@kernel
def _tag(words: Ints, tags: Ints) -> None:
    for row in range(tags.size):
        tag = 0
        for axis in range(4):
            tag = scrambled(tag ^ words[row, axis])
        tags[row] = tag


@lean
def same_place(places: Floats, row: int, others: Floats, other: int) -> bool:
    same = True
    for axis in range(4):
        same &= places[row, axis] == others[other, axis]
    return same
