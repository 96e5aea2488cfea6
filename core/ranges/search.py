"""One search for ranges: the frequent ranges of each attribute, then their combinations, then the answer."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Ints
from trodden.core.errors import TooManyPatterns, UsageError, suggest
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.ranges.fields import MAX_ATTRIBUTES, names_ever_held
from trodden.core.ranges.groups import NO_GROUPS, describe
from trodden.core.ranges.growth import OrderedReadings, RangeTree, SweepBuffers, extend, sweep_singles
from trodden.core.ranges.intervals import BoundTable, IndexedReadings, Intervals, index_readings, suggested_step
from trodden.core.ranges.options import EVERY_ATTRIBUTE, RangeQuery, RangeSettings
from trodden.core.ranges.readings import Readings, mined_names, shown_names
from trodden.core.ranges.results import RangePatterns, best, columns_of
from trodden.core.ranges.summary import summarize, with_no_clusters
from trodden.core.ranges.tallies import Tallies
from trodden.core.window.snapshot import Snapshot

_BANDS = 6
"""The tasks for each attribute. Their number is fixed, since the order of a sum depends on its task."""
_TOLERANCE = 1e-9


def search(snapshot: Snapshot[RangeSettings], query: RangeQuery, executor: SearchExecutor) -> Result:
    if query.is_final and (mistake := next(_unknown_names(query, names_ever_held(snapshot.dictionaries)), None)):
        raise UsageError(mistake)
    return answer(prepared(Readings.of(snapshot, query, executor), query), query, executor)


def prepared(readings: Readings, query: RangeQuery) -> Readings | Tallies:
    """Return the readings in the form that the query's answer is made from."""
    return Tallies(readings) if query.select == "summary" else readings


def answer(readings: Readings | Tallies, query: RangeQuery, executor: SearchExecutor) -> Result:
    """Build the result for `prepared` readings. A fresh search and a refresh both end here."""
    if not readings.number:
        result = _nothing(0, f"There are no readings{' in the time range' if query.filters_time else ''}.")
    elif readings.spellings and not mined_names(readings.spellings, query):
        result = _nothing(readings.number, "No attribute is chosen.")
    elif isinstance(readings, Tallies):
        result = _described(readings, query, executor)
    else:
        result = _mined(readings, query, executor)
    if query.select == "summary" and not result.total:
        result = replace(result, patterns=NO_GROUPS)
    elif query.select == "medoids" and not result.total:
        result = replace(result, patterns=with_no_clusters(result.patterns))
    unknown = _unknown_names(query, shown_names(readings.spellings)) if readings.number else ()
    return replace(result, notes=(*unknown, *result.notes))


def _described(tallies: Tallies, query: RangeQuery, executor: SearchExecutor) -> Result:
    count = tallies.number
    if not tallies.size(()):
        return _nothing(count, "No reading has an interval.")
    entries, steps = describe(tallies, query, executor)
    tallies.trim()
    if not entries:
        return _nothing(count, "No group has as many readings as min_support and max_support ask for.")
    share, notes = entries["support"].to_numpy().sum() / count, []
    if steps:
        sizes = ", ".join(f"{name}={size:g}" for name, size in steps.items())
        notes.append(f"The values are very fine, so the ranges are rounded outward with step {sizes}.")
    if share < 0.999:
        notes.append(f"{1 - share:.1%} of the readings are in no entry.")
    extra = {"summary": {"covered": round(float(share), 6), "step": steps}}
    return Result(patterns=entries[: query.top or None], total=len(entries), units=count, notes=(*notes,), extra=extra)


def _mined(readings: Readings, query: RangeQuery, executor: SearchExecutor) -> Result:
    count, names = readings.number, shown_names(readings.spellings)
    attributes = {
        names[name]: own for name, own in readings.attributes.items() if (own.spans.real < own.spans.imag).any()
    }
    if not attributes:
        return _nothing(count, "No reading has an interval wider than a point.")
    indexed = index_readings(attributes, readings.repeats, query.density)
    min_support = max(float(query.min_support.of(count)) - _TOLERANCE, _TOLERANCE)
    tree = mine(indexed, min_support, query.max_patterns, executor)
    if not tree.supports.size:
        enough = attainable_support(indexed, min_support, executor)
        return _nothing(count, f"No range reaches min_support; with min_support = {enough} some would.")
    max_support = float(query.max_support.of(count)) + _TOLERANCE if query.max_support else np.inf
    rows = np.flatnonzero((tree.supports > 0) & (tree.supports <= max_support))
    if not rows.size:
        return _nothing(count, "Every frequent pattern is above max_support.")
    return _selected(tree, rows, indexed.bound_table, count, query, executor)


def _selected(
    tree: RangeTree, rows: Ints, bound_table: BoundTable, count: int, query: RangeQuery, executor: SearchExecutor
) -> Result:
    if query.select == "all":
        patterns = pa.table(columns_of(best(tree, rows, query.top), bound_table, count))
        return Result(patterns=patterns, total=rows.size, units=count)
    summary = summarize(tree, rows, bound_table, query.clusters, executor)
    entries = summary.table(bound_table, count)
    extra = {"summary": {"patterns": rows.size, "distance": round(summary.distance, 6)}}
    notes = (f"This is a summary of {rows.size:,} frequent patterns; select = all lists them.",)
    return Result(patterns=entries[: query.top or None], total=entries.num_rows, units=count, notes=notes, extra=extra)


def _unknown_names(query: RangeQuery, known: Collection[str]) -> Iterator[str]:
    """Yield a message for each attribute that the query names and `known`, which is without letter case, lacks."""
    for option, names in (("attributes", query.attributes), ("step", dict(query.step))):
        for name in names:
            if name != EVERY_ATTRIBUTE and name.casefold() not in known:
                choices = sorted(known)[:MAX_ATTRIBUTES]
                yield f"{option} names {name!r:.80}, which no reading has; {suggest(name, choices)}"


def _nothing(readings: int, note: str) -> Result:
    patterns = RangePatterns(np.zeros((0, 0, 2), np.int32), np.zeros(0))
    columns = columns_of(patterns, BoundTable([], np.zeros(0), np.zeros(1, np.int64)), 1)
    return Result(patterns=pa.table(columns), total=0, units=readings, notes=(note,))


class _PatternBudget:
    """Counts the patterns that all threads have found, and ends the search past `max_patterns`."""

    def __init__(self, bound_table: BoundTable, max_patterns: int) -> None:
        self._scales = bound_table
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


def mine(indexed: IndexedReadings, min_support: float, max_patterns: int, executor: SearchExecutor) -> RangeTree:
    """Find the patterns whose expected support reaches `min_support`, in an order that only the values decide."""
    bound_table, intervals, chosen, repeats = indexed
    budget = _PatternBudget(bound_table, max_patterns)
    boxes, singles = _single_ranges(
        bound_table, intervals, _buffers_for_all_readings(indexed, min_support, executor), budget
    )
    executor.check()
    counts = np.array([tree.supports.size for tree in singles])
    # The last attribute is only swept, never split into boxes, so that place goes to the one with the most ranges.
    attributes = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    if attributes.size < 2:
        return _joined(singles)
    readings = OrderedReadings.of(chosen, repeats, attributes)

    def run(task: tuple[int, Codes]) -> RangeTree:
        budget.spend(0)
        return extend(intervals, readings, SweepBuffers.of(intervals, min_support, executor.flag), *task, budget.spend)

    return _joined(singles + executor.map(run, _tasks(boxes[attributes])))


def attainable_support(indexed: IndexedReadings, min_support: float, executor: SearchExecutor) -> int:
    """Return a whole support below `min_support` that some range reaches. At least 1 is always reached."""
    buffers, count = _buffers_for_all_readings(indexed, min_support, executor), int(min_support) // 2
    while count > 1:
        buffers = buffers._replace(min_support=float(count))
        boxes = enumerate(_whole_boxes(indexed.bound_table))
        if any(
            sweep_singles(indexed.intervals, buffers, attribute, box, RangeTree.empty(0)) for attribute, box in boxes
        ):
            break
        executor.check()
        count //= 2
    return max(count, 1)


def _whole_boxes(bound_table: BoundTable) -> Codes:
    """Return for each attribute the box of all its ranges."""
    return np.array(
        [(first, end - 2, first + 1, end - 1) for first, end in pairwise(bound_table.first_bound)], np.int32
    )


def _buffers_for_all_readings(indexed: IndexedReadings, min_support: float, executor: SearchExecutor) -> SweepBuffers:
    buffers = SweepBuffers.of(indexed.intervals, min_support, executor.flag)
    for chosen in indexed.chosen:
        buffers.weights[:] += np.bincount(chosen, indexed.repeats, buffers.weights.size)
    return buffers


def _single_ranges(
    bound_table: BoundTable, intervals: Intervals, buffers: SweepBuffers, budget: _PatternBudget
) -> tuple[Codes, list[RangeTree]]:
    """Return each attribute's frequent ranges and the box around them. They are counted before they get memory."""
    boxes = _whole_boxes(bound_table)
    singles = []
    for attribute, box in enumerate(boxes):
        count = sweep_singles(intervals, buffers, attribute, box.copy(), RangeTree.empty(0))
        budget.spend(count)
        singles.append(RangeTree.empty(count))
        sweep_singles(intervals, buffers, attribute, box, singles[-1])
    return boxes, singles


def _tasks(boxes: Codes) -> list[tuple[int, Codes]]:
    """Split each attribute's box, except the last one's, into bands of starts that threads can extend separately."""
    tasks = []
    for depth, (first_start, last_start, first_end, _) in enumerate(boxes[:-1]):
        for starts in np.array_split(np.arange(first_start, last_start + 1), _BANDS):
            if starts.size:
                band = boxes.copy()
                band[depth, :3] = starts[0], starts[-1], max(first_end, starts[0] + 1)
                tasks.append((depth, band))
    return tasks


def _joined(trees: list[RangeTree]) -> RangeTree:
    """Concatenate trees, and renumber their prefixes in place."""
    rows = 0
    for tree in trees:
        prefixes = tree.links[:, 0]
        np.add(prefixes, rows, out=prefixes, where=prefixes >= 0)
        rows += prefixes.size
    return RangeTree(*(np.concatenate(parts) for parts in zip(*trees, strict=True)))
