"""Positions as x, y, z in metres from the Earth's centre, where no pole or antimeridian is special."""

import math

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Floats
from trodden.core.jit import inline, kernel, unsigned

EARTH_RADIUS = 6_371_008.8
_QUARTER_DEGREES = np.radians(np.arange(-720, 721) / 4)
_SINES, _COSINES = np.sin(_QUARTER_DEGREES), np.cos(_QUARTER_DEGREES)


def to_points(lat: Floats, lon: Floats) -> Floats:
    """Convert degrees to an array of shape (n, 3)."""
    points = np.empty((lat.size, 3))
    _fill_points(np.ascontiguousarray(lat, np.float64), np.ascontiguousarray(lon, np.float64), points)
    return points


@kernel
def _fill_points(lat: Floats, lon: Floats, points: Floats) -> None:
    for row in range(lat.size):
        (up, from_axis), (sine, cosine) = _sine_and_cosine(lat[row]), _sine_and_cosine(lon[row])
        points[row, 0] = EARTH_RADIUS * from_axis * cosine
        points[row, 1] = EARTH_RADIUS * from_axis * sine
        points[row, 2] = EARTH_RADIUS * up


@inline
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Return the sine and cosine, as exactly as `math` does and faster.

    The angle is the sum of a quarter degree, which is looked up, and a small rest, for which a short series will do.
    """
    nearest = unsigned(int(min(max(degrees, -180.0), 180.0) * 4 + 720.5) if degrees == degrees else 0)
    rest = math.radians(degrees - (nearest - 720.0) / 4)
    sine, cosine = rest - rest**3 * (1 / 6), 1 - rest**2 * (1 / 2 - rest**2 * (1 / 24))
    return _SINES[nearest] * cosine + _COSINES[nearest] * sine, _COSINES[nearest] * cosine - _SINES[nearest] * sine


def to_degrees(points: Floats) -> tuple[Floats, Floats]:
    """Return the latitudes and the longitudes."""
    x, y, z = points.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


@inline
def distance(points: NDArray[np.floating], a: int, b: int) -> float:
    """Return the straight distance between two rows, which are never counted from the end.

    Over 100 km it is a metre shorter than the great circle.
    """
    return apart(points, a, points, b)


@inline
def apart(points: NDArray[np.floating], a: int, others: NDArray[np.floating], b: int) -> float:
    """Like `distance`, between rows of two tables."""
    a, b = unsigned(a), unsigned(b)
    x, y, z = points[a, 0] - others[b, 0], points[a, 1] - others[b, 1], points[a, 2] - others[b, 2]
    return math.sqrt(x * x + y * y + z * z)
