"""Uber's H3 grid as integer keys that kernels can compute, so that the H3 library is not called for each point.

H3 projects the globe on the faces of an icosahedron and lays a triangular lattice on each. A cell is the area that is
nearest to one lattice point.

Layout: a key is the face, then the lattice coordinates i and j in 26 bits each.

Invariant: two points have the same canonical key exactly if H3 puts them in the same cell.
"""

import math
from functools import cache
from itertools import combinations

import numpy as np
from h3.api import basic_int as h3

from trodden.core.arrays import Floats, Ints
from trodden.core.jit import helper, inline, kernel, widened
from trodden.core.routes.places.sphere import EARTH_RADIUS, to_degrees, to_points

# The rows of a face's frame: its centre, its two lattice steps, and the vectors that measure a point in those steps.
_CENTRE, _STEP_I, _STEP_J, _MEASURE_I, _MEASURE_J = range(5)
_BITS = 26
_BIAS = 1 << (_BITS - 1)
_AROUND = ((1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1))


@cache
def face_frames(resolution: int) -> Floats:
    """Return each face's frame, in shape (20, 5, 3), from H3's twelve pentagons on the icosahedron's corners."""
    corners = to_points(*np.array([h3.cell_to_latlng(cell) for cell in h3.get_pentagons(0)]).T) / EARTH_RADIUS
    touching = (corners @ corners.T > 0.4).tolist()
    faces = [(a, b, c) for a, b, c in combinations(range(12), 3) if touching[a][b] & touching[b][c] & touching[a][c]]
    triangles = corners[np.array(faces)]
    centre = triangles.sum(axis=1)
    centre /= np.linalg.norm(centre, axis=1, keepdims=True)
    # At resolution 0 a corner is two steps from the centre. Each further one is √7 times finer; odd ones are turned.
    to_corner = triangles[:, 0] / (triangles[:, 0] * centre).sum(axis=1, keepdims=True) - centre
    along = to_corner / (2 * 7 ** (resolution / 2))
    across = np.cross(centre, along)
    turn = resolution % 2 * math.asin(math.sqrt(3 / 28))
    step_i, step_j = (math.cos(angle) * along + math.sin(angle) * across for angle in (turn, turn + math.pi / 3))
    area = (np.cross(step_i, step_j) * centre).sum(axis=1, keepdims=True)
    return np.stack([centre, step_i, step_j, np.cross(step_j, centre) / area, np.cross(centre, step_i) / area], axis=1)


def touching_distance(resolution: int) -> float:
    """Return the metres within which centres touch: touching cells are up to 1 step apart, and others from 1.09."""
    return 1.04 * EARTH_RADIUS * float(np.linalg.norm(face_frames(resolution)[0, _STEP_I]))


@helper
def nearest_face(faces: Floats, x: float, y: float, z: float) -> tuple[int, float]:
    """Return the nearest icosahedron face, and how far the point can move before another is nearer."""
    nearest, greatest, second = 0, 0.0, 0.0
    for face in range(20):
        height = faces[face, _CENTRE, 0] * x + faces[face, _CENTRE, 1] * y + faces[face, _CENTRE, 2] * z
        second = max(second, min(height, greatest))
        if height > greatest * (1 + 1e-12):  # on an edge, the first face wins whatever the rounding
            nearest, greatest = face, height
    return nearest, greatest - second


@inline
def face_key(faces: Floats, face: int, x: float, y: float, z: float) -> int:
    """Return the key of a point's cell on this face. A cell on an edge has such a key on each of its faces."""
    height = faces[face, _CENTRE, 0] * x + faces[face, _CENTRE, 1] * y + faces[face, _CENTRE, 2] * z
    i = (faces[face, _MEASURE_I, 0] * x + faces[face, _MEASURE_I, 1] * y + faces[face, _MEASURE_I, 2] * z) / height
    j = (faces[face, _MEASURE_J, 0] * x + faces[face, _MEASURE_J, 1] * y + faces[face, _MEASURE_J, 2] * z) / height
    whole_i, whole_j = math.floor(i + 0.5), math.floor(j + 0.5)
    rest_i, rest_j = i - whole_i, j - whole_j
    more_i, more_j = math.floor(rest_i + rest_j / 2 + 0.5), math.floor(rest_j + rest_i / 2 + 0.5)
    more = more_i << _BITS if abs(rest_i) >= abs(rest_j) else more_j
    return int((widened(face) << 2 * _BITS) + (whole_i + _BIAS << _BITS) + whole_j + _BIAS + more)


@inline
def _on_face(faces: Floats, key: int, axis: int) -> float:
    """Return one coordinate of a key's lattice point, on the plane that touches the unit sphere at its face."""
    face, i, j = key >> 2 * _BITS, (key >> _BITS) % (2 * _BIAS) - _BIAS, key % (2 * _BIAS) - _BIAS
    return float(faces[face, _CENTRE, axis] + i * faces[face, _STEP_I, axis] + j * faces[face, _STEP_J, axis])


@helper
def canonical_key(faces: Floats, key: int) -> int:
    """Return the key of the same cell on the face that is nearest to its centre."""
    x, y, z = _on_face(faces, key, 0), _on_face(faces, key, 1), _on_face(faces, key, 2)
    return face_key(faces, nearest_face(faces, x, y, z)[0], x, y, z)


def cell_centres(keys: Ints, resolution: int) -> Floats:
    points = np.empty((keys.size, 3))
    _fill_centres(face_frames(resolution), np.array(keys), points)
    return points


@kernel
def _fill_centres(faces: Floats, keys: Ints, points: Floats) -> None:
    for row in range(keys.size):
        x, y, z = _on_face(faces, keys[row], 0), _on_face(faces, keys[row], 1), _on_face(faces, keys[row], 2)
        scale = EARTH_RADIUS / math.sqrt(x * x + y * y + z * z)
        points[row, 0], points[row, 1], points[row, 2] = x * scale, y * scale, z * scale


def keys_around(keys: Ints, resolution: int) -> Ints:
    """Return six keys for each cell, among which are all that touch it."""
    around: Ints = keys[:, None] + np.array([(i << _BITS) + j for i, j in _AROUND])
    _make_canonical(face_frames(resolution), around.reshape(-1))
    return around


@kernel
def _make_canonical(faces: Floats, keys: Ints) -> None:
    for row in range(keys.size):
        keys[row] = canonical_key(faces, keys[row])


def h3_names(points: Floats, resolution: int) -> list[str]:
    """Return the H3 id of the cell around each point."""
    lat, lon = to_degrees(points)
    return [f"{h3.latlng_to_cell(*at, resolution):x}" for at in zip(lat.tolist(), lon.tolist(), strict=True)]
