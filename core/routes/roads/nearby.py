"""The sections near a point, by spatial hashing (Teschner et al., 2003).

Space is cut into cubes, so no pole or antimeridian is special. A segment is listed once, in the bucket of the cube
that holds its middle. Cubes may share a bucket, which costs time and changes no result.

Invariant: a segment that comes within r of a point has its middle within r + LONGEST_SEGMENT / 2 of it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.jit import inline, kernel

LONGEST_SEGMENT = 64  # metres
_CUBE = 128
# The columns of a match: how far AWAY the nearest point of a SECTION is, how far ALONG the section, and where.
AWAY, SECTION, ALONG, X, Y, Z = range(6)


class Segments(NamedTuple):
    points: NDArray[np.float32]
    """x, y, z by vertex."""
    along: NDArray[np.float32]
    """Metres from the start of the segment's section."""
    sections: Codes
    """By segment. The last vertex of a way starts none, and has -1."""
    bucket_starts: Codes
    listed: Codes
    """The segments, bucket by bucket."""


def index_segments(points: NDArray[np.float32], along: NDArray[np.float32], sections: Codes) -> Segments:
    bucket_starts = np.zeros(2 ** (sections.size // 2).bit_length() + 1, np.int32)
    segments = Segments(points, along, sections, bucket_starts, np.empty(np.count_nonzero(sections >= 0), np.int32))
    _fill_buckets(segments)
    return segments


@inline
def _cube(metres: float) -> int:
    return math.floor(metres / _CUBE)


@inline
def _bucket(bucket_starts: Codes, i: int, j: int, k: int) -> int:
    return (i * 73_856_093 + j * 19_349_663 + k) & (bucket_starts.size - 2)


@kernel
def _fill_buckets(segments: Segments) -> None:
    """Sort by counting: find where each bucket ends, then fill it backwards."""
    points, starts = segments.points, segments.bucket_starts
    for fills in (False, True):
        for at in range(len(points) - 1):
            if segments.sections[at] >= 0:
                i, j = _cube((points[at, 0] + points[at + 1, 0]) / 2), _cube((points[at, 1] + points[at + 1, 1]) / 2)
                bucket = _bucket(starts, i, j, _cube((points[at, 2] + points[at + 1, 2]) / 2))
                starts[bucket] += -1 if fills else 1
                if fills:
                    segments.listed[starts[bucket]] = at
        for bucket in range(1, 0 if fills else starts.size):
            starts[bucket] += starts[bucket - 1]


@inline
def project(points: NDArray[np.float32], segment: int, x: float, y: float, z: float) -> tuple[float, ...]:
    """Return the squared distance to a segment's nearest point, its metres along the segment, and its x, y, z."""
    ax, ay, az = np.float64(points[segment, 0]), np.float64(points[segment, 1]), np.float64(points[segment, 2])
    dx, dy, dz = points[segment + 1, 0] - ax, points[segment + 1, 1] - ay, points[segment + 1, 2] - az
    squared = max(dx * dx + dy * dy + dz * dz, 1e-9)
    share = min(max(((x - ax) * dx + (y - ay) * dy + (z - az) * dz) / squared, 0.0), 1.0)
    ax, ay, az = ax + share * dx, ay + share * dy, az + share * dz
    return (x - ax) ** 2 + (y - ay) ** 2 + (z - az) ** 2, share * math.sqrt(squared), ax, ay, az


@inline
def _is_ahead(away: float, section: int, matches: Floats, row: int) -> bool:
    return bool(away < matches[row, AWAY] or (away == matches[row, AWAY] and section < matches[row, SECTION]))


@inline
def find_nearest(segments: Segments, x: float, y: float, z: float, radius: float, matches: Floats) -> int:
    """Fill `matches` with the nearest sections within the radius, by distance and then number. Return how many."""
    count, reach, points = 0, radius + LONGEST_SEGMENT / 2 + 2, segments.points
    for i in range(_cube(x - reach), _cube(x + reach) + 1):
        for j in range(_cube(y - reach), _cube(y + reach) + 1):
            for k in range(_cube(z - reach), _cube(z + reach) + 1):
                bucket = _bucket(segments.bucket_starts, i, j, k)
                for listed in range(segments.bucket_starts[bucket], segments.bucket_starts[bucket + 1]):
                    segment = segments.listed[listed]
                    squared, along, near_x, near_y, near_z = project(points, segment, x, y, z)
                    if squared > radius * radius:
                        continue
                    away, section, at = math.sqrt(squared), segments.sections[segment], 0
                    while at < count and matches[at, SECTION] != section:
                        at += 1
                    at = min(at, len(matches) - 1)  # the section's own row, else a free one, else the farthest
                    if at == count:
                        count += 1
                    elif not _is_ahead(away, section, matches, at):
                        continue
                    while at and _is_ahead(away, section, matches, at - 1):
                        for column in range(Z + 1):
                            matches[at, column] = matches[at - 1, column]
                        at -= 1
                    matches[at, AWAY], matches[at, SECTION] = away, section
                    matches[at, ALONG] = segments.along[segment] + along
                    matches[at, X], matches[at, Y], matches[at, Z] = near_x, near_y, near_z
    return count


def sections_near(segments: Segments, points: Floats, radius: float, most: int = 1) -> tuple[Ints, Floats]:
    """Return a row for each point with its nearest sections, padded with -1, and another with their distances."""
    matches = np.full((len(points), most, Z + 1), -1.0)
    _match_each(segments, np.array(points, np.float64, order="C"), float(radius), matches)
    return matches[:, :, SECTION].astype(np.int64), matches[:, :, AWAY]


@kernel
def _match_each(segments: Segments, points: Floats, radius: float, matches: Floats) -> None:
    for row in range(len(points)):
        if not math.isnan(points[row, 0]):
            find_nearest(segments, points[row, 0], points[row, 1], points[row, 2], radius, matches[row])
