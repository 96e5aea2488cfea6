"""Numbered cells, such that a place's neighbours are in the cells round its own.

Cells are squares in a plane, and with `within` also spans of time. Projecting onto a plane moves no places apart, and
cells that share a number only cost time, so any lattice is right for any places.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.space import Space
from trodden.core.jit import kernel

CELL_BITS = 30
CELL_MASK = 2**CELL_BITS - 1
_FARTHEST_CELL = 2.0**38  # up to here, rounding moves a place by less than a cell's margin
_MARGIN = 1.001

# A cell's number is a linear function of its coordinates, so a table of 2**n buckets wraps space round a torus.
# The low n bits of these steps spread it evenly, and from n = 5 on keep the 27 cells round any cell apart.
_ROW_STEP = 78_256_163
_TIME_STEP = 2_654_435_753


@dataclass(frozen=True, eq=False)
class Lattice:
    space: Space
    axes: Floats
    row_step: int

    @staticmethod
    def fitted(space: Space, places: Floats) -> Lattice:
        """In the plane where the places spread most, with rows just long enough that near cells get near numbers."""
        sample = places[:: len(places) // 500 + 1, :3]
        centred = sample - sample.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[1:].copy()
        cells = min(max(np.ptp(centred @ axes[0]) / space.reach, 2**8), 2**20)
        length = 2 ** math.ceil(math.log2(cells))
        return Lattice(space, axes, length + _ROW_STEP % length)

    @property
    def rows(self) -> Ints:
        """The steps from a cell to the middles of the rows of three cells round it, its own row first."""
        moments = (0,) if self.space.within is None else (0, -1, 1)
        return np.array([moment * _TIME_STEP + row * self.row_step for moment in moments for row in (0, -1, 1)])

    def cells(self, places: Floats) -> Codes:
        cells, duration = np.empty(len(places), np.int32), (self.space.within or 0) + 1
        _number_cells(places, self.axes, 1 / (self.space.reach * _MARGIN), self.row_step, duration, cells)
        return cells


@kernel
def _number_cells(places: Floats, axes: Floats, scale: float, row_step: int, duration: int, cells: Codes) -> None:
    for row in range(len(places)):
        along = across = 0.0
        for axis in range(3):
            steps = min(max(places[row, axis] * scale, -_FARTHEST_CELL), _FARTHEST_CELL)
            along += steps * axes[0, axis]
            across += steps * axes[1, axis]
        cell = math.floor(along) + (math.floor(across) & CELL_MASK) * row_step
        if places[row, 3]:
            cell += (int(places[row, 3]) // duration & CELL_MASK) * _TIME_STEP
        cells[row] = cell & CELL_MASK
