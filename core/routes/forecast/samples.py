"""Pieces of travel as points at even distances, so that tracks with any rate of fixes can be compared.

Layout: piece p is rows `starts[p]:starts[p + 1]` of one table. Its first and last samples are its ends.

Invariant: neighbouring samples of a piece are at most its `step` apart. A search for the samples near a position can
therefore pass over as many as its distance from the present one allows, by the triangle inequality.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Floats, Ints, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.places.sphere import apart
from trodden.core.times import SECOND

STEP = 100.0  # metres
_MOST_STEPS = 2048


class Samples(NamedTuple):
    points: Floats
    """x, y and z, and the seconds since the piece started, in single precision."""
    starts: Ints
    steps: Floats
    """The metres between the samples of each piece."""

    @staticmethod
    def of(points: Floats, times: Ints, along: Floats, first: Ints, last: Ints) -> "Samples":
        """Sample the rows from each `first` to its `last`. `along` has the metres up to each row."""
        metres = along[last] - along[first]
        counts = np.minimum(np.ceil(metres / STEP), _MOST_STEPS).astype(np.int64)
        starts = starts_of(counts + 1)
        table: NDArray[Any] = np.empty((starts[-1], 4), np.float32)
        samples = Samples(table, starts, np.maximum(metres / np.maximum(counts, 1), 1))
        _fill(points.astype(np.float32, copy=False), times, along, first, last, samples)
        return samples

    @property
    def seconds(self) -> Floats:
        """How long each piece takes."""
        return np.asarray(self.points[self.starts[1:] - 1, 3], np.float64)


@kernel
def _fill(points: Floats, times: Ints, along: Floats, first: Ints, last: Ints, samples: Samples) -> None:
    for piece in range(first.size):
        row, start, end = first[piece], samples.starts[piece], samples.starts[piece + 1]
        for at in range(start, end):
            wanted, share = along[first[piece]] + (at - start) * samples.steps[piece], 0.0
            while row < last[piece] and (at == end - 1 or along[row + 1] < wanted):
                row += 1
            after = min(row + 1, last[piece])
            if along[after] > along[row]:
                share = (wanted - along[row]) / (along[after] - along[row])
            for axis in range(3):
                samples.points[at, axis] = points[row, axis] + share * (points[after, axis] - points[row, axis])
            samples.points[at, 3] = (times[row] - times[first[piece]] + share * (times[after] - times[row])) / SECOND


@inline
def nearest(
    points: Floats, first: int, last: int, step: float, others: Floats, other: int, reach: float, enough: float
) -> tuple[float, int]:
    """Return the distance and row of the sample from `last` back to `first` that is nearest to a position.

    With none within `reach`, that is `reach` and -1. The search ends early at one that is within `enough`.
    """
    least, found, row = reach, -1, last
    while row >= first and least > enough:
        metres = apart(points, row, others, other)
        if metres < least:
            least, found = metres, row
        row -= max(1, int((metres - least) / step))
    return least, found
