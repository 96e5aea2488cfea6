"""Lines as x, y, z in metres. A position on a line is the metres along it from its start."""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Mask
from trodden.core.jit import inline, kernel, unsigned, widened
from trodden.core.routes.places.sphere import distance

# Where a line passes a point twice, a metre from the expected position weighs as much as this many to the side.
_SURPRISE = 0.02
_LOOKED_AHEAD = 24  # segments
_CLEARED = 0.5  # half of a distance is far cheaper to prove than all of it


class Line(NamedTuple):
    points: Floats
    along: Floats
    """The position of each point."""
    turns_back: Codes
    """By segment: the nearest earlier one that may be ahead of its start, and later one that may be behind its end."""

    @staticmethod
    def through(points: Floats) -> "Line":
        size = len(points)
        line = Line(np.ascontiguousarray(points, np.float64), np.zeros(size), np.zeros((size, 2), np.int32))
        _measure(line)
        return line

    @property
    def metres(self) -> float:
        return float(self.along[-1])

    def at(self, positions: Floats) -> Floats:
        points = np.empty((positions.size, 3))
        _interpolate(self.points, self.along, positions, points)
        return points

    def between(self, start: float, end: float) -> "Line":
        inner = self.along[(self.along > start) & (self.along < end)]
        return Line.through(self.at(np.concatenate([[start], inner, [end]])))

    def position_of(self, point: Floats, expected: float) -> float:
        return _position_of(self, point, expected)

    def simplified(self, tolerance: float) -> "Line":
        keep = np.zeros(self.along.size, np.bool_)
        _douglas_peucker(self.points, tolerance, keep)
        return Line.through(self.points[keep])


@kernel
def _measure(line: Line) -> None:
    points, along = line.points, line.along
    for segment in range(along.size - 1):
        along[segment + 1] = along[segment] + distance(points, segment, segment + 1)
        for side in range(2):
            step, end, start = 2 * side - 1, segment + side, segment + 1 - side
            other = segment + step
            while 0 <= other < along.size - 1 and abs(other - segment) < _LOOKED_AHEAD:
                past = 0.0
                for axis in range(3):
                    past += (points[other + side, axis] - points[end, axis]) * (points[end, axis] - points[start, axis])
                if past <= 0:
                    break
                other += step
            line.turns_back[segment, side] = other


@kernel
def _interpolate(points: Floats, along: Floats, positions: Floats, found: Floats) -> None:
    for row, position in enumerate(positions):
        at = _segment_at(along, position)
        share = (position - along[at]) / max(along[at + 1] - along[at], 1e-9)
        for axis in range(3):
            found[row, axis] = points[at, axis] + share * (points[at + 1, axis] - points[at, axis])


@kernel
def _position_of(line: Line, point: Floats, expected: float) -> float:
    return nearest(line, point[0], point[1], point[2], 0.0, math.inf, expected)[1]


@kernel
def _douglas_peucker(points: Floats, tolerance: float, keep: Mask) -> None:
    first, keep[0], keep[-1] = 0, True, True
    while first < keep.size - 1:
        last = first + 1
        while not keep[last]:
            last += 1
        worst, greatest = -1, tolerance
        for row in range(first + 1, last):
            off = from_segment(points, first, last, points[row, 0], points[row, 1], points[row, 2])[0]
            if off > greatest:
                worst, greatest = row, off
        if worst < 0:
            first = last
        else:
            keep[worst] = True


@inline
def _segment_at(along: Floats, position: float) -> int:
    """Return the first segment that does not end before a position, or else the last."""
    low, count = widened(0), along.size - 1
    while count > 1:  # a binary search with no branch to mispredict
        low += count // 2 * (along[unsigned(low + count // 2)] < position)
        count -= count // 2
    return low


@inline
def from_segment(points: Floats, a: int, b: int, x: float, y: float, z: float) -> tuple[float, float]:
    """Return the distance of a point from the segment between two rows, and the share of it before the nearest spot."""
    a, b = unsigned(a), unsigned(b)
    dx, dy, dz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    x, y, z = x - points[a, 0], y - points[a, 1], z - points[a, 2]
    share = min(max((x * dx + y * dy + z * dz) / max(dx * dx + dy * dy + dz * dz, 1e-9), 0.0), 1.0)
    return math.sqrt((x - share * dx) ** 2 + (y - share * dy) ** 2 + (z - share * dz) ** 2), share


@inline
def clearance(line: Line, x: float, y: float, z: float, width: float) -> float:
    """Return most of the way from a point to the corridor of a line, which is not above 0 if the point is inside."""
    along, segment, least = line.along, 0, math.inf
    while segment < along.size - 1 and least > 0:
        outside = from_segment(line.points, segment, segment + 1, x, y, z)[0] - width
        least = min(least, _CLEARED * outside)
        # By the triangle inequality, the line needs this far to come any nearer than that.
        too_far, segment = along[segment + 1] + outside - least, segment + 1
        while segment < along.size - 1 and along[segment + 1] < too_far:
            segment += 1
    return least


@inline
def nearest(line: Line, x: float, y: float, z: float, low: float, high: float, expected: float) -> tuple[float, float]:
    """Match a point to one of the segments that reach into a range of positions, which must hold `expected`.

    Return its distance from that segment, and its position.
    """
    # The search goes outwards from the expected segment, since a good match early on rules out most of the others.
    points, along = line.points, line.along
    first = _segment_at(along, expected)
    first_away, first_share = from_segment(points, first, first + 1, x, y, z)
    position = (1 - first_share) * along[first] + first_share * along[first + 1]
    best, off = first_away + _SURPRISE * abs(position - expected), first_away
    for side in range(2):
        step, segment, away, share = 2 * side - 1, first, first_away, first_share
        while True:
            # Until the line turns back, it is at least as far as this segment's end is along its own direction.
            is_short_of_end = abs(side - share) * (along[segment + 1] - along[segment]) >= best
            # And by the triangle inequality, it needs this far to come any nearer than the best.
            too_far = step * along[segment + side] + away - best
            segment = line.turns_back[segment, side] if is_short_of_end else segment + step
            while 0 <= segment < along.size - 1 and step * along[segment + side] < too_far:
                segment += step
            if not (0 <= segment < along.size - 1 and along[segment] <= high and along[segment + 1] >= low):
                break
            away, share = from_segment(points, segment, segment + 1, x, y, z)
            here = (1 - share) * along[segment] + share * along[segment + 1]
            cost = away + _SURPRISE * abs(here - expected)
            if cost < best:
                best, off, position = cost, away, here
    return off, position
