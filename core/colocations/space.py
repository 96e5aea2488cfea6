"""Embeds planar and spherical positions in one Euclidean space, so that a single distance test serves both.

A place is a row of four float64: x, y, z, and the time in microseconds, which is 0 without `within`. Two instances
are neighbours exactly when their x, y, z are at most `Space.reach` apart and their times at most `within`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trodden.core.arrays import Columns, Floats, Ints
from trodden.core.jit import inline, kernel
from trodden.core.window.dedup import scrambled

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
        """The radius of the sphere on which points `distance` metres apart on Earth have a chord of `distance`."""
        return self.distance / (2 * math.sin(min(self.distance / EARTH_RADIUS, math.pi) / 2))

    def places(self, instances: Columns) -> Floats:
        """Return the place of each instance, with shape (instances, 4)."""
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
        else:  # the plane lies far above the sphere, so that the two kinds of position are never neighbours
            places[row, 0], places[row, 1], places[row, 2] = east[row], north[row], 4 * radius


def hashes_of(places: Floats) -> Ints:
    """Return a 64-bit hash of each place."""
    hashes = np.empty(len(places), np.int64)
    _hash_rows(places.view(np.int64), hashes)
    return hashes


@kernel
def _hash_rows(words: Ints, hashes: Ints) -> None:
    for row in range(hashes.size):
        hashed = 0
        for axis in range(4):
            hashed = scrambled(hashed ^ words[row, axis])
        hashes[row] = hashed


@inline
def same_place(places: Floats, row: int, others: Floats, other: int) -> bool:
    same = True
    for axis in range(4):
        same &= places[row, axis] == others[other, axis]
    return same
