"""The expected supports of all ranges of one attribute, from a weight on each of its intervals.

A box is a set of ranges: those that start from bound `box[0]` to `box[1]` and end from `box[2]` to `box[3]`.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats
from trodden.core.jit import StopFlag, kernel, lean, stopped
from trodden.core.ranges.intervals import Intervals


class Found(NamedTuple):
    """A tree of patterns. Each adds one range to its prefix."""

    links: Codes
    """Rows of prefix (-1 for none), start and end."""
    supports: Floats
    """0 in a row that only serves as a prefix."""

    @staticmethod
    def empty(rows: int) -> "Found":
        return Found(np.empty((rows, 3), np.int32), np.empty(rows))


class Tally(NamedTuple):
    """One thread's working space."""

    weights: Floats
    """For each interval."""
    by_end: Floats
    up_to_end: Floats
    """These two have a number for each bound."""
    floor: float
    stop: StopFlag

    @staticmethod
    def of(intervals: Intervals, floor: float, stop: StopFlag) -> "Tally":
        bounds = intervals.bounds.size
        return Tally(np.zeros(intervals.low.size), np.empty(bounds), np.empty(bounds), floor, stop)


@lean
def is_empty(box: Codes) -> bool:
    return bool(box[0] > box[1])


@lean
def record(found: Found, row: int, prefix: int, start: int, end: int, support: float) -> None:
    if row < found.supports.size:
        found.links[row, 0], found.links[row, 1], found.links[row, 2] = prefix, start, end
        found.supports[row] = support


@kernel
def sweep_singles(intervals: Intervals, tally: Tally, attribute: int, box: Codes, found: Found) -> int:
    """`sweep`, for patterns of one range."""
    return sweep(intervals, tally, attribute, box, found, 0, -1)


@lean
def sweep(intervals: Intervals, tally: Tally, attribute: int, box: Codes, found: Found, row: int, prefix: int) -> int:
    """Count the frequent ranges in a box, and shrink it around them. Record them from `row` on, while they fit.

    The start moves up, and takes in the intervals that it passes. Those that reach an end then contain the range.
    """
    first_start, last_start, first_end, last_end = box[0], box[1], box[2], box[3]
    box[0], box[1], box[2], box[3] = last_start + 1, -1, last_end, first_end
    for end in range(first_end, last_end + 1):
        tally.by_end[end] = tally.up_to_end[end] = 0
    normal = intervals.below.size > 0
    first = entered = intervals.first[attribute]
    count = furthest = 0
    for start in range(first_start, last_start + 1):
        if stopped(tally.stop):
            break
        nearest = max(first_end, start + 1)
        while intervals.low[entered] <= start:
            end = min(intervals.high[entered], last_end)
            if tally.weights[entered] and end >= nearest:
                furthest = max(furthest, end)
                if normal:
                    _add_up_to_ends(intervals, tally, entered, nearest, end)
                else:
                    tally.by_end[end] += tally.weights[entered] * intervals.density[entered]
            entered += 1
        if normal:
            _total_up_to_start(intervals, tally, first, entered, start, nearest, furthest)
        reaching, before = 0.0, count
        for end in range(furthest, nearest - 1, -1):
            reaching += tally.by_end[end]
            width = intervals.bounds[end] - intervals.bounds[start]
            support = tally.up_to_end[end] - reaching if normal else reaching * width
            if support >= tally.floor:
                record(found, row + count, prefix, start, end, support)
                box[2], box[3] = min(box[2], end), max(box[3], end)
                count += 1
        if count > before:
            box[0], box[1] = min(box[0], start), start
    return count


@lean
def _add_up_to_ends(intervals: Intervals, tally: Tally, interval: int, nearest: int, furthest: int) -> None:
    weight, below = tally.weights[interval], intervals.below[intervals.origin[interval] + nearest :]
    totals = tally.up_to_end[nearest : furthest + 1]
    for end in range(totals.size):
        totals[end] += weight * below[end]


@lean
def _total_up_to_start(
    intervals: Intervals, tally: Tally, first: int, last: int, start: int, nearest: int, furthest: int
) -> None:
    """A normal mass is the difference of two others. This is the one below the start, by how far intervals reach."""
    for end in range(nearest, furthest + 1):
        tally.by_end[end] = 0
    for interval in range(first, last):
        end = min(intervals.high[interval], furthest)
        if end >= nearest:
            tally.by_end[end] += tally.weights[interval] * intervals.below[intervals.origin[interval] + start]
