"""Finds the frequent U2 patterns (Liu's univariate uncertain patterns) by pattern growth with branch and bound.

The patterns and their expected support are Liu's. The search is this project's own, and builds no U2P-tree.
Adding an attribute never raises the support, so patterns grow one attribute at a time, in a fixed order. Widening a
range can raise or lower it, so ranges are pruned in boxes instead.

A box is four indexes of bounds. It holds the ranges that start from `box[0]` to `box[1]` and end from `box[2]` to
`box[3]`. To extend a whole box at once, each reading is weighted by the most that it gives any range of the box. One
sweep for each later attribute then finds the extensions that could be frequent. If there are any, the box is quartered.

Invariant: a reading's weight for a box is at least its weight for each range in it, so no frequent pattern is pruned.
For a box of one range the weights are exact, and only then are patterns recorded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, changes
from trodden.core.jit import StopFlag, inline, kernel, stopped, unsigned
from trodden.core.ranges.intervals import Intervals, probability
from trodden.core.ranges.readings import sum_equal_rows

_FIRST_BATCH_ROWS, _MAX_BATCH_ROWS = 2**12, 2**20
_COPIES = 8
"""How many copies of all readings a stack has room for at first."""
_DEPTH, _PREFIX, _FIRST, _END = range(4)
_Task = tuple[int, int, int, int]


class RangeTree(NamedTuple):
    """A prefix tree of patterns. Each row adds one range to the pattern of its prefix row."""

    links: Codes
    """Rows of prefix (-1 for none), start and end."""
    supports: Floats
    """0 in a row that only serves as a prefix."""

    @staticmethod
    def empty(rows: int) -> "RangeTree":
        return RangeTree(np.empty((rows, 3), np.int32), np.empty(rows))


class SweepBuffers(NamedTuple):
    """One thread's scratch arrays for `_sweep`, with the threshold and the stop flag."""

    weights: Floats
    """For each interval, the weight of the readings that have it."""
    by_end: Floats
    """For each bound, a sum over the intervals that end there."""
    up_to_end: Floats
    """For each bound, the normal mass below it of the intervals that reach it."""
    min_support: float
    stop: StopFlag

    @staticmethod
    def of(intervals: Intervals, min_support: float, stop: StopFlag) -> "SweepBuffers":
        bounds = intervals.bounds.size
        return SweepBuffers(np.zeros(intervals.low.size), np.empty(bounds), np.empty(bounds), min_support, stop)


@inline
def _is_empty(box: Codes) -> bool:
    return bool(box[0] > box[1])


@inline
def _record(tree: RangeTree, row: int, prefix: int, start: int, end: int, support: float) -> None:
    if row < tree.supports.size:
        tree.links[row, 0], tree.links[row, 1], tree.links[row, 2] = prefix, start, end
        tree.supports[row] = support


@kernel
def sweep_singles(intervals: Intervals, buffers: SweepBuffers, attribute: int, box: Codes, tree: RangeTree) -> int:
    """Run `_sweep` for the patterns of one range."""
    return _sweep(intervals, buffers, attribute, box, tree, 0, -1)


@inline
def _sweep(
    intervals: Intervals, buffers: SweepBuffers, attribute: int, box: Codes, tree: RangeTree, row: int, prefix: int
) -> int:
    """Count the frequent ranges in a box, and shrink it around them. Record them from `row` on, while they fit.

    The start moves up, and each interval whose low it passes is added at the bound where it ends. A running sum over
    the ends, from the furthest down, then covers exactly the intervals that contain the range.
    """
    first_start, last_start, first_end, last_end = box[0], box[1], box[2], box[3]
    box[0], box[1], box[2], box[3] = last_start + 1, -1, last_end, first_end
    for end in range(first_end, last_end + 1):
        buffers.by_end[end] = buffers.up_to_end[end] = 0
    normal = intervals.below.size > 0
    first = entered = intervals.first[attribute]
    count = furthest = 0
    for start in range(first_start, last_start + 1):
        if stopped(buffers.stop):
            break
        nearest = max(first_end, start + 1)
        while intervals.low[entered] <= start:
            end = min(intervals.high[entered], last_end)
            if buffers.weights[entered] and end >= nearest:
                furthest = max(furthest, end)
                if normal:
                    _add_up_to_ends(intervals, buffers, entered, nearest, end)
                else:
                    buffers.by_end[end] += buffers.weights[entered] * intervals.density[entered]
            entered += 1
        if normal:
            _total_up_to_start(intervals, buffers, first, entered, start, nearest, furthest)
        reaching, before = 0.0, count
        for end in range(furthest, nearest - 1, -1):
            reaching += buffers.by_end[end]
            width = intervals.bounds[end] - intervals.bounds[start]
            support = buffers.up_to_end[end] - reaching if normal else reaching * width
            if support >= buffers.min_support:
                _record(tree, row + count, prefix, start, end, support)
                box[2], box[3] = min(box[2], end), max(box[3], end)
                count += 1
        if count > before:
            box[0], box[1] = min(box[0], start), start
    return count


@inline
def _add_up_to_ends(intervals: Intervals, buffers: SweepBuffers, interval: int, nearest: int, furthest: int) -> None:
    """Add an interval's weighted normal mass below each end from `nearest` to `furthest` to `up_to_end`."""
    weight, below = buffers.weights[interval], intervals.below[intervals.origin[interval] + nearest :]
    totals = buffers.up_to_end[nearest : furthest + 1]
    for end in range(totals.size):
        totals[end] += weight * below[end]


@inline
def _total_up_to_start(
    intervals: Intervals, buffers: SweepBuffers, first: int, last: int, start: int, nearest: int, furthest: int
) -> None:
    """Set `by_end` to the weighted normal mass below `start`, summed by the bound at which the intervals end.

    A range's mass is the mass below its end less the mass below its start.
    """
    for end in range(nearest, furthest + 1):
        buffers.by_end[end] = 0
    for interval in range(first, last):
        end = min(intervals.high[interval], furthest)
        if end >= nearest:
            buffers.by_end[end] += buffers.weights[interval] * intervals.below[intervals.origin[interval] + start]


class OrderedReadings(NamedTuple):
    """The distinct readings, sorted by value so that no sum depends on the order of arrival.

    An attribute's depth is its place in the order of growth. Readings are sorted by the deepest attribute first, so
    those that agree in all attributes still to come are adjacent, and can be merged into one.
    """

    attributes: Ints
    intervals: Codes
    """By depth and reading."""
    representatives: Codes
    """By depth and reading: the first reading that is the same at all greater depths."""
    repeats: Floats

    @staticmethod
    def of(chosen: Codes, repeats: Ints, attributes: Ints) -> "OrderedReadings":
        last_first, repeats = sum_equal_rows([chosen[attribute] for attribute in attributes[::-1]], repeats)
        columns = np.array(last_first[::-1])
        representatives, differs = np.zeros_like(columns), np.zeros(repeats.size, np.bool_)
        for depth in range(len(columns) - 1, 0, -1):
            differs |= changes(columns[depth])
            representatives[depth - 1] = np.maximum.accumulate(np.arange(differs.size) * differs)
        return OrderedReadings(attributes, columns, representatives, repeats.astype(np.float64))

    def distinct_from(self, depth: int) -> tuple[Ints, Floats]:
        """Return the readings that differ at this depth or a greater one, and how many each stands for."""
        if not depth:
            return np.arange(self.repeats.size), self.repeats
        firsts = np.flatnonzero(changes(self.representatives[depth - 1]))
        return firsts, np.add.reduceat(self.repeats, firsts)


class _TaskStack(NamedTuple):
    """The boxes that wait to be extended. Each task's readings lie above those of the tasks below it."""

    tasks: Ints
    """Rows of: the depth of the box, the pattern that it extends, and where its readings start and end."""
    boxes: Codes
    """For each task and depth, the ranges that may still be frequent."""
    readings: Codes
    """Ascending within a task, so that those with one representative are adjacent."""
    weights: Floats
    """What each of them contributes to the task's pattern."""


def extend(
    intervals: Intervals,
    readings: OrderedReadings,
    buffers: SweepBuffers,
    depth: int,
    boxes: Codes,
    report: Callable[[int], None],
) -> RangeTree:
    """Find the patterns of several attributes that begin in `boxes[depth]`. `report` gets the size of each batch."""
    stack = _stack_with(readings, depth, boxes)
    batches, height, rows, room = [], 1, 0, _FIRST_BATCH_ROWS
    while height and not stopped(buffers.stop):
        if (needed := _readings_needed(stack.tasks[height - 1])) > stack.weights.size:
            stack = _TaskStack(*stack[:2], np.resize(stack.readings, 2 * needed), np.resize(stack.weights, 2 * needed))
        batch = RangeTree.empty(room)
        height, filled = _grow(intervals, readings, buffers, stack, height, batch, rows)
        batches.append(RangeTree(batch.links[:filled], batch.supports[:filled]))
        report(int(np.count_nonzero(batch.supports[:filled])))
        rows += filled
        room = room * 4 if room < _MAX_BATCH_ROWS or not filled else _MAX_BATCH_ROWS
    return RangeTree(*(np.concatenate(parts) for parts in zip(RangeTree.empty(0), *batches, strict=True)))


def _stack_with(readings: OrderedReadings, depth: int, boxes: Codes) -> _TaskStack:
    firsts, repeats = readings.distinct_from(depth)
    depths, count = len(readings.intervals), firsts.size
    # At each depth: a task for each later attribute, and three for each time that a box is quartered.
    height = depths * (depths + 3 * int(boxes.max()).bit_length()) + 2
    tasks, all_boxes = np.empty((height, 4), np.int64), np.empty((height, depths, 4), np.int32)
    stack = _TaskStack(tasks, all_boxes, np.empty(_COPIES * count, np.int32), np.empty(_COPIES * count))
    tasks[0], all_boxes[0] = (depth, -1, 0, count), boxes
    stack.readings[:count], stack.weights[:count] = firsts, repeats
    return stack


@kernel
def _readings_needed(task: Ints) -> int:
    """Return how many readings the stack must hold to run a task, which puts up to two copies above its own."""
    return int(task[_END] + 2 * (task[_END] - task[_FIRST]))


@kernel
def _grow(
    intervals: Intervals,
    readings: OrderedReadings,
    buffers: SweepBuffers,
    stack: _TaskStack,
    height: int,
    tree: RangeTree,
    earlier: int,
) -> tuple[int, int]:
    """Work until the stack is empty or room runs out. Returns the stack's height and the rows filled."""
    boxes = np.empty_like(stack.boxes[0])
    filled = height * 0  # a literal 0 would compile each callee twice
    while height and _readings_needed(stack.tasks[height - 1]) <= stack.weights.size and not stopped(buffers.stop):
        task = stack.tasks[height - 1]
        depth, prefix, first = task[_DEPTH], task[_PREFIX], task[_END]
        _copy(stack.boxes[height - 1], boxes)
        box = boxes[depth]
        middle = _select(intervals, readings.intervals[depth], box, stack, task[_FIRST], first)
        end, weight = _weigh(intervals, readings, depth, box, stack, first, middle)
        exact = box[0] == box[1] and box[2] == box[3]
        # Upper bounds must not be recorded, so their rows start past the end of `tree`.
        start = row = filled + 1 if exact else tree.supports.size
        for later in range(depth + 1, len(boxes)):
            if weight >= buffers.min_support and not _is_empty(boxes[later]):
                _weigh_intervals(intervals, readings, later, stack, middle, end, buffers.weights)
                row += _sweep(intervals, buffers, readings.attributes[later], boxes[later], tree, row, earlier + filled)
        if row == start:
            height -= 1
        elif not exact:
            height = _push_quarters(stack, height - 1, (depth, prefix, first, middle), boxes)
        elif row > tree.supports.size:
            break
        else:
            _record(tree, filled, prefix, box[0], box[2], 0.0)
            height = _push_extensions(stack, height - 1, (depth, earlier + filled, middle, end), boxes)
            filled = row
    return height, filled


@inline
def _select(intervals: Intervals, chosen: Codes, box: Codes, stack: _TaskStack, first: int, end: int) -> int:
    """Copy the readings that contain some range of the box to `end` and after. Returns where the copies end."""
    last_start, first_end, top = box[1], box[2], end
    for place in range(first, end):
        reading = stack.readings[unsigned(place)]
        interval = unsigned(chosen[unsigned(reading)])
        stack.readings[unsigned(top)], stack.weights[unsigned(top)] = reading, stack.weights[unsigned(place)]
        top += (intervals.low[interval] <= last_start) & (intervals.high[interval] >= first_end)
    return top


@inline
def _weigh(
    intervals: Intervals, readings: OrderedReadings, depth: int, box: Codes, stack: _TaskStack, first: int, end: int
) -> tuple[int, float]:
    """Copy readings to `end` and after, each weighted by the most that it gives a range of the box.

    Readings with one representative are merged. Returns where the copies end, and their total weight.
    """
    chosen, representatives, first_start, last_end = (
        readings.intervals[depth],
        readings.representatives[depth],
        box[0],
        box[3],
    )
    last, representative, merged, total = end - 1, -1, 0.0, 0.0
    for place in range(first, end):
        reading = unsigned(stack.readings[unsigned(place)])
        interval = unsigned(chosen[reading])
        low, high = max(intervals.low[interval], first_start), min(intervals.high[interval], last_end)
        weight = stack.weights[unsigned(place)] * probability(intervals, interval, unsigned(low), unsigned(high))
        is_new = representatives[reading] != representative
        last, representative, merged, total = (
            last + is_new,
            representatives[reading],
            merged * (not is_new) + weight,
            total + weight,
        )
        stack.readings[unsigned(last)], stack.weights[unsigned(last)] = representative, merged
    return last + 1, total


@inline
def _weigh_intervals(
    intervals: Intervals,
    readings: OrderedReadings,
    depth: int,
    stack: _TaskStack,
    first: int,
    end: int,
    weights: Floats,
) -> None:
    """Set `weights` to the total weight of the stack's readings `first:end` in each interval of one attribute."""
    attribute, chosen = readings.attributes[depth], readings.intervals[depth]
    for interval in range(intervals.first[attribute], intervals.first[attribute + 1]):
        weights[unsigned(interval)] = 0
    for place in range(first, end):
        weights[unsigned(chosen[unsigned(stack.readings[unsigned(place)])])] += stack.weights[unsigned(place)]


@inline
def _push_quarters(stack: _TaskStack, height: int, task: _Task, boxes: Codes) -> int:
    """Halve a box's starts and its ends, and push a task for each quarter that holds a range."""
    box = boxes[task[_DEPTH]]
    starts = box[0] + 0, (box[0] + box[1]) // 2 + 1, box[1] + 1
    ends = box[2] + 0, (box[2] + box[3]) // 2 + 1, box[3] + 1
    for quarter in range(4):
        box[0], box[3] = starts[quarter // 2], ends[quarter % 2 + 1] - 1
        box[1], box[2] = min(starts[quarter // 2 + 1], box[3]) - 1, max(ends[quarter % 2], box[0] + 1)
        if box[0] <= box[1] and box[2] <= box[3]:
            height = _push(stack, height, task, boxes)
    return height


@inline
def _push_extensions(stack: _TaskStack, height: int, task: _Task, boxes: Codes) -> int:
    """Push a task for each later attribute that has frequent ranges and is followed by another that has."""
    depth, prefix, first, end = task
    extensible = False
    for later in range(len(boxes) - 1, depth, -1):
        if not _is_empty(boxes[later]):
            if extensible:
                height = _push(stack, height, (later, prefix, first, end), boxes)
            extensible = True
    return height


@inline
def _push(stack: _TaskStack, height: int, task: _Task, boxes: Codes) -> int:
    for column in range(4):
        stack.tasks[height, column] = task[column]
    _copy(boxes, stack.boxes[height])
    return height + 1


@inline
def _copy(boxes: Codes, target: Codes) -> None:
    for depth in range(len(boxes)):
        for side in range(4):
            target[depth, side] = boxes[depth, side]
