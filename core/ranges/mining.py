"""All frequent patterns: first the ranges of each attribute, then their combinations on all threads."""

from itertools import pairwise

import numpy as np

from trodden.core.arrays import Codes
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns
from trodden.core.ranges.growth import Rows, extend
from trodden.core.ranges.intervals import Indexed, Intervals, Scales, suggested_step
from trodden.core.ranges.sweep import Found, Tally, sweep_singles

_BANDS = 6
"""The tasks for each attribute. Their number is fixed, since the order of a sum depends on its task."""


class _Budget:
    """The patterns that all threads have found."""

    def __init__(self, scales: Scales, max_patterns: int) -> None:
        self._scales = scales
        self._max_patterns = max_patterns
        self._counts: list[int] = []

    def spend(self, patterns: int) -> None:
        self._counts.append(patterns)
        if sum(self._counts) > self._max_patterns:
            finest = int(np.diff(self._scales.first_bound).argmax())
            first, last = self._scales.first_bound[finest : finest + 2]
            step = suggested_step(self._scales.names[finest], self._scales.bounds[first:last])
            advice = f"round the bounds with a step, such as {step}, raise min_support, or choose fewer attributes"
            raise TooManyPatterns(self._max_patterns, advice)


def mine(indexed: Indexed, floor: float, max_patterns: int, crew: Crew) -> Found:
    """The patterns whose expected support is at least `floor`, in an order that only the readings' values decide."""
    scales, intervals, chosen, repeats = indexed
    budget = _Budget(scales, max_patterns)
    boxes, singles = _single_ranges(scales, intervals, _tally_of_all(indexed, floor, crew), budget)
    crew.check()
    counts = np.array([found.supports.size for found in singles])
    # The last attribute is only swept, never split into boxes, so that place goes to the one with the most ranges.
    attributes = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    if attributes.size < 2:
        return _joined(singles)
    readings = Rows.of(chosen, repeats, attributes)

    def run(task: tuple[int, Codes]) -> Found:
        budget.spend(0)
        return extend(intervals, readings, Tally.of(intervals, floor, crew.flag), *task, budget.spend)

    return _joined(singles + crew.map(run, _tasks(boxes[attributes])))


def attainable_support(indexed: Indexed, floor: float, crew: Crew) -> int:
    """A count below `floor` that some range reaches. Any reading gives its own interval 1."""
    tally, count = _tally_of_all(indexed, floor, crew), int(floor) // 2
    while count > 1:
        tally = tally._replace(floor=float(count))
        boxes = enumerate(_whole_boxes(indexed.scales))
        if any(sweep_singles(indexed.intervals, tally, attribute, box, Found.empty(0)) for attribute, box in boxes):
            break
        crew.check()
        count //= 2
    return max(count, 1)


def _whole_boxes(scales: Scales) -> Codes:
    return np.array([(first, end - 2, first + 1, end - 1) for first, end in pairwise(scales.first_bound)], np.int32)


def _tally_of_all(indexed: Indexed, floor: float, crew: Crew) -> Tally:
    tally = Tally.of(indexed.intervals, floor, crew.flag)
    for chosen in indexed.chosen:
        tally.weights[:] += np.bincount(chosen, indexed.repeats, tally.weights.size)
    return tally


def _single_ranges(scales: Scales, intervals: Intervals, tally: Tally, budget: _Budget) -> tuple[Codes, list[Found]]:
    """For each attribute, the box around its frequent ranges, and those. They are counted before they are kept."""
    boxes = _whole_boxes(scales)
    singles = []
    for attribute, box in enumerate(boxes):
        count = sweep_singles(intervals, tally, attribute, box.copy(), Found.empty(0))
        budget.spend(count)
        singles.append(Found.empty(count))
        sweep_singles(intervals, tally, attribute, box, singles[-1])
    return boxes, singles


def _tasks(boxes: Codes) -> list[tuple[int, Codes]]:
    tasks = []
    for depth, (first_start, last_start, first_end, _) in enumerate(boxes[:-1]):
        for starts in np.array_split(np.arange(first_start, last_start + 1), _BANDS):
            if starts.size:
                band = boxes.copy()
                band[depth, :3] = starts[0], starts[-1], max(first_end, starts[0] + 1)
                tasks.append((depth, band))
    return tasks


def _joined(trees: list[Found]) -> Found:
    rows = 0
    for tree in trees:
        prefixes = tree.links[:, 0]
        np.add(prefixes, rows, out=prefixes, where=prefixes >= 0)
        rows += prefixes.size
    return Found(*(np.concatenate(parts) for parts in zip(*trees, strict=True)))
