"""What near means. Planar and spherical positions both become places, (x, y, z, time), with one straight reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trodden.core.arrays import Codes, Columns, Floats, Ints
from trodden.core.colocations.lean import lean
from trodden.core.jit import kernel
from trodden.core.repeats import scrambled

EARTH_RADIUS = 6_371_008.8
_TOLERANCE = 1e-9  # so that 0.1 and 0.4 are 0.3 apart, as they are on paper

# A cell's number is a linear function of its three coordinates, so a table of any size 2**n wraps space round a torus.
# These steps spread it evenly for each n, and keep a cell's 27 neighbours apart from n = 5 on.
_ROW_STEP = 78_256_163
_TIME_STEP = 2_654_435_753
_CELL_MASK = 2**30 - 1
_FARTHEST_CELL = 2.0**38  # up to here, rounding moves a place by less than a cell's margin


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

    @property
    def rows(self) -> Ints:
        """The steps from a cell to the middles of the rows of three cells that hold its neighbours, own row first."""
        moments = (0,) if self.within is None else (0, -1, 1)
        return np.array([moment * _TIME_STEP + row * _ROW_STEP for moment in moments for row in (0, -1, 1)])

    def places(self, instances: Columns) -> Floats:
        places = np.zeros((instances["time"].size, 4))
        _embed(instances["east"], instances["north"], instances["spherical"], self.radius, places)
        if self.within is not None:
            places[:, 3] = instances["time"]
        return places

    def cells(self, places: Floats, axes: Floats) -> Codes:
        """Cells are squares in the plane of two `axes`. A projection moves no places apart, so any axes are right."""
        cells = np.empty(len(places), np.int32)
        _number_cells(places, axes, self.reach * 1.001, (self.within or 0) + 1, cells)
        return cells


def widest_axes(places: Floats) -> Floats:
    """The two directions in which the places spread most."""
    sample = places[:: len(places) // 500 + 1, :3]
    centred = sample - sample.sum(axis=0) / max(1, len(sample))
    return np.ascontiguousarray(np.linalg.eigh(centred.T @ centred).eigenvectors.T[:0:-1])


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


@kernel
def _number_cells(places: Floats, axes: Floats, width: float, duration: int, cells: Codes) -> None:
    scale = 1 / width
    for row in range(len(places)):
        along = across = 0.0
        for axis in range(3):
            steps = min(max(places[row, axis] * scale, -_FARTHEST_CELL), _FARTHEST_CELL)
            along += steps * axes[0, axis]
            across += steps * axes[1, axis]
        cell = math.floor(along) + (math.floor(across) & _CELL_MASK) * _ROW_STEP
        if places[row, 3]:
            cell += (int(places[row, 3]) // duration & _CELL_MASK) * _TIME_STEP
        cells[row] = cell & _CELL_MASK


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
