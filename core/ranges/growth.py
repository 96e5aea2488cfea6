"""Pattern growth, an attribute at a time, by branch and bound over boxes of ranges.

To extend a whole box at once, each reading weighs in with the most that it could give any range of the box. What is
not frequent even so is dropped and the box is quartered. At a single range the weights and supports are exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.jit import kernel, lean, stopped
from trodden.core.ranges.intervals import Intervals, probability, ranked, row_keys
from trodden.core.ranges.sweep import Found, Tally, is_empty, record, sweep
from trodden.core.runs import changes

_FIRST_ROOM, _MOST_ROOM = 2**12, 2**20
_LEVEL, _DEPTH, _READINGS, _PREFIX = range(4)


class Readings(NamedTuple):
    """The distinct readings in order of their values, so that no sum depends on arrival.

    Attributes are taken in a fixed order, and the depth of one is its place in that order.
    """

    attributes: Ints
    intervals: Codes
    """By depth and reading."""
    twins: Codes
    """By depth and reading: the first reading that is the same at all greater depths."""
    repeats: Floats

    @staticmethod
    def of(intervals: Codes, attributes: Ints) -> "Readings":
        columns = intervals[attributes]
        _, places = ranked(row_keys([column - column.min() for column in columns[::-1]]))
        repeats = np.bincount(places)
        examples = np.empty(repeats.size, np.int64)
        examples[places] = np.arange(places.size)
        columns = columns.take(examples, axis=1)
        twins, differs = np.zeros_like(columns), np.zeros(repeats.size, np.bool_)
        for depth in range(len(columns) - 1, 0, -1):
            differs |= changes(columns[depth])
            twins[depth - 1] = np.maximum.accumulate(np.arange(differs.size) * differs)
        return Readings(attributes, columns, twins, repeats.astype(np.float64))


class Stack(NamedTuple):
    """The boxes that wait to be extended. Level d + 1 holds the readings that the box at depth d left."""

    tasks: Ints
    """Rows of: the level of the readings, the depth of the box, how many readings matter, and the prefix."""
    boxes: Codes
    """For each task and depth, the ranges that may still be frequent."""
    readings: Codes
    weights: Floats
    """By level and reading."""
    sizes: Ints
    """Of each level."""


def extend(
    intervals: Intervals, readings: Readings, tally: Tally, depth: int, boxes: Codes, report: Callable[[int], None]
) -> Found:
    """The patterns of several attributes that begin in `boxes[depth]`. Reports each batch's size as it comes."""
    stack = _stack_with(readings, depth, boxes)
    batches, height, rows, room = [], 1, 0, _FIRST_ROOM
    while height and not stopped(tally.stop):
        batch = Found.empty(room)
        height, filled = _grow(intervals, readings, tally, stack, height, batch, rows)
        batches.append(Found(batch.links[:filled], batch.supports[:filled]))
        report(int(np.count_nonzero(batch.supports[:filled])))
        rows += filled
        room = room * 4 if room < _MOST_ROOM or not filled else _MOST_ROOM
    return Found(*(np.concatenate(parts) for parts in zip(Found.empty(0), *batches, strict=True)))


def _stack_with(readings: Readings, depth: int, boxes: Codes) -> Stack:
    depths, count = readings.intervals.shape
    # At each depth: a task for each later attribute, and three for each time that a box is quartered.
    height = depths * (depths + 3 * int(boxes.max()).bit_length()) + 2
    stack = Stack(
        np.empty((height, 4), np.int64),
        np.empty((height, depths, 4), np.int32),
        np.empty((depths, count + 1), np.int32),
        np.zeros((depths, count)),
        np.zeros(depths, np.int64),
    )
    stack.tasks[0], stack.boxes[0] = (0, depth, count, -1), boxes
    stack.readings[0, :count], stack.weights[0] = np.arange(count), readings.repeats
    return stack


@kernel
def _grow(
    intervals: Intervals, readings: Readings, tally: Tally, stack: Stack, height: int, found: Found, earlier: int
) -> tuple[int, int]:
    """Work until the stack is empty or `found` is full. Returns the stack's height and the rows filled."""
    boxes = np.empty_like(stack.boxes[0])
    filled = height * 0  # a literal 0 would compile each callee twice
    while height and not stopped(tally.stop):
        task = stack.tasks[height - 1]
        level, depth, prefix = task[_LEVEL], task[_DEPTH], task[_PREFIX]
        _copy(stack.boxes[height - 1], boxes)
        box = boxes[depth]
        count, weight = _weigh(intervals, readings, stack, task, box)
        exact = box[0] == box[1] and box[2] == box[3]
        # Bounds are recorded past the end of `found`, which is to say not at all.
        row = filled + 1 if exact else found.supports.size
        extensions = 0
        if weight >= tally.floor:
            for later in range(depth + 1, len(boxes)):
                if not is_empty(boxes[later]):
                    _weigh_intervals(intervals, readings, stack, depth + 1, later, tally.weights)
                    attribute = readings.attributes[later]
                    extensions += sweep(
                        intervals, tally, attribute, boxes[later], found, row + extensions, earlier + filled
                    )
        if not extensions:
            height -= 1
        elif not exact:
            height = _push_quarters(stack, height - 1, level, depth, count, prefix, boxes)
        elif row + extensions > found.supports.size:
            break
        else:
            record(found, filled, prefix, box[0], box[2], 0.0)
            height = _push_extensions(stack, height - 1, depth, earlier + filled, boxes)
            filled = row + extensions
    return height, filled


@lean
def _weigh(intervals: Intervals, readings: Readings, stack: Stack, task: Ints, box: Codes) -> tuple[int, float]:
    """Move the readings that contain a range of the box to the front, and weigh them into the next level.

    Returns their number and their weight. Readings that no later attribute tells apart become one.
    """
    level, depth = task[_LEVEL], task[_DEPTH]
    given, weights = stack.readings[level], stack.weights[level]
    kept, kept_weights = stack.readings[depth + 1], stack.weights[depth + 1]
    chosen, twins = readings.intervals[depth], readings.twins[depth]
    first_start, last_start, first_end, last_end = box[0], box[1], box[2], box[3]
    for place in range(stack.sizes[depth + 1]):
        kept_weights[kept[place]] = 0
    count = 0
    for place in range(task[_READINGS]):
        reading = given[place]
        interval = chosen[reading]
        given[place], given[count] = given[count], reading
        count += (intervals.low[interval] <= last_start) & (intervals.high[interval] >= first_end)
    size, total = 0, 0.0
    for place in range(count):
        reading = given[place]
        interval, twin = chosen[reading], twins[reading]
        start, end = max(intervals.low[interval], first_start), min(intervals.high[interval], last_end)
        weight = weights[reading] * probability(intervals, interval, start, end)
        kept[size] = twin
        size += (kept_weights[twin] == 0) & (weight != 0)
        kept_weights[twin] += weight
        total += weight
    stack.sizes[depth + 1] = size
    return count, total


@lean
def _weigh_intervals(
    intervals: Intervals, readings: Readings, stack: Stack, level: int, depth: int, weights: Floats
) -> None:
    attribute = readings.attributes[depth]
    for interval in range(intervals.first[attribute], intervals.first[attribute + 1]):
        weights[interval] = 0
    for place in range(stack.sizes[level]):
        reading = stack.readings[level, place]
        weights[readings.intervals[depth, reading]] += stack.weights[level, reading]


@lean
def _push_quarters(stack: Stack, height: int, level: int, depth: int, count: int, prefix: int, boxes: Codes) -> int:
    box = boxes[depth]
    starts = box[0] + 0, (box[0] + box[1]) // 2 + 1, box[1] + 1
    ends = box[2] + 0, (box[2] + box[3]) // 2 + 1, box[3] + 1
    for quarter in range(4):
        box[0], box[3] = starts[quarter // 2], ends[quarter % 2 + 1] - 1
        box[1], box[2] = min(starts[quarter // 2 + 1], box[3]) - 1, max(ends[quarter % 2], box[0] + 1)
        if box[0] <= box[1] and box[2] <= box[3]:
            height = _push(stack, height, level, depth, count, prefix, boxes)
    return height


@lean
def _push_extensions(stack: Stack, height: int, depth: int, prefix: int, boxes: Codes) -> int:
    extensible = False
    for later in range(len(boxes) - 1, depth, -1):
        if not is_empty(boxes[later]):
            if extensible:
                height = _push(stack, height, depth + 1, later, stack.sizes[depth + 1], prefix, boxes)
            extensible = True
    return height


@lean
def _push(stack: Stack, height: int, level: int, depth: int, count: int, prefix: int, boxes: Codes) -> int:
    task = stack.tasks[height]
    task[_LEVEL], task[_DEPTH], task[_READINGS], task[_PREFIX] = level, depth, count, prefix
    _copy(boxes, stack.boxes[height])
    return height + 1


@lean
def _copy(boxes: Codes, target: Codes) -> None:
    for depth in range(len(boxes)):
        for side in range(4):
            target[depth, side] = boxes[depth, side]
