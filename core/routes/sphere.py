"""Positions as x, y, z in metres from the Earth's centre, where no pole or antimeridian is special."""

import math

import numpy as np

from trodden.core.arrays import Floats
from trodden.core.jit import kernel, lean

EARTH_RADIUS = 6_371_008.8


def to_points(lat: Floats, lon: Floats) -> Floats:
    points = np.empty((lat.size, 3))
    _fill_points(np.ascontiguousarray(lat, np.float64), np.ascontiguousarray(lon, np.float64), points)
    return points


@kernel
def _fill_points(lat: Floats, lon: Floats, points: Floats) -> None:
    for row in range(lat.size):
        north, east = math.radians(lat[row]), math.radians(lon[row])
        from_axis = EARTH_RADIUS * math.cos(north)
        points[row, 0] = from_axis * math.cos(east)
        points[row, 1] = from_axis * math.sin(east)
        points[row, 2] = EARTH_RADIUS * math.sin(north)


def to_degrees(points: Floats) -> tuple[Floats, Floats]:
    """Latitudes and longitudes."""
    x, y, z = points.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


@lean
def distance(points: Floats, a: int, b: int) -> float:
    """In a straight line, which over 100 km is a metre shorter than the great circle."""
    x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
    return math.sqrt(x * x + y * y + z * z)
