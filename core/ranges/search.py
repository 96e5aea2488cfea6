"""From a snapshot and a query to an answer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Floats
from trodden.core.crew import Crew
from trodden.core.errors import suggest
from trodden.core.query import Settings
from trodden.core.ranges.columns import MAX_ATTRIBUTES
from trodden.core.ranges.intervals import Scales, index_readings, rounded_outward
from trodden.core.ranges.mining import attainable_support, mine
from trodden.core.ranges.options import EVERY_ATTRIBUTE, RangeQuery
from trodden.core.ranges.patterns import Patterns, best, columns_of
from trodden.core.ranges.slots import attributes_in, out_of_slots
from trodden.core.ranges.summary import summarize
from trodden.core.result import Result
from trodden.core.runs import take_rows
from trodden.core.snapshot import Snapshot
from trodden.core.timerange import in_time_range

ALLOWANCE = 1e-9


def search(snapshot: Snapshot[Settings], query: RangeQuery, crew: Crew) -> Result:
    units = snapshot.units(crew)
    if units is None:
        return _nothing(0, "There are no readings.")
    readings = units.columns
    if query.filters_time:
        readings = take_rows(readings, in_time_range(readings["time"], query))
    count = readings["time"].size
    if not count:
        return _nothing(0, "There are no readings in the time range.")
    known = attributes_in(readings, snapshot)
    wanted = {name.casefold() for name in query.attributes}
    bounds = out_of_slots(readings, snapshot, [name for name in known if not wanted or name.casefold() in wanted])
    for name, (low, high) in bounds.items():
        if step := query.step_of(name):
            bounds[name] = rounded_outward(low, high, step)
    result = _answer(bounds, count, query, crew) if bounds or not known else _nothing(count, "No attribute is chosen.")
    return replace(result, notes=(*_unknown_names(query, known), *result.notes))


def _answer(bounds: dict[str, tuple[Floats, Floats]], count: int, query: RangeQuery, crew: Crew) -> Result:
    if not any((low < high).any() for low, high in bounds.values()):
        return _nothing(count, "No reading has an interval wider than a point.")
    scales, intervals, chosen = index_readings(bounds, query.density)
    floor = max(float(query.min_support.of(count)) - ALLOWANCE, ALLOWANCE)
    found = mine(scales, intervals, chosen, floor, query.max_patterns, crew)
    if not found.supports.size:
        enough = attainable_support(scales, intervals, chosen, floor, crew)
        return _nothing(count, f"No range reaches min_support; with min_support = {enough} some would.")
    ceiling = float(query.max_support.of(count)) + ALLOWANCE if query.max_support else np.inf
    rows = np.flatnonzero((found.supports > 0) & (found.supports <= ceiling))
    if not rows.size:
        return _nothing(count, "Every frequent pattern is above max_support.")
    if query.select == "all":
        patterns = pa.table(columns_of(best(found, rows, query.top), scales, count))
        return Result(patterns=patterns, total=rows.size, units=count)
    summary = summarize(found, rows, scales, query.clusters, crew)
    entries = summary.table(scales, count)
    extra = {"summary": {"patterns": rows.size, "distance": round(summary.distance, 6)}}
    notes = (f"This is a summary of {rows.size:,} frequent patterns; select = all lists them.",)
    return Result(patterns=entries[: query.top or None], total=entries.num_rows, units=count, notes=notes, extra=extra)


def _unknown_names(query: RangeQuery, known: list[str]) -> Iterator[str]:
    """A stream may not have seen an attribute yet, so this is no error."""
    folded = {EVERY_ATTRIBUTE, *(name.casefold() for name in known)}
    for option, names in (("attributes", query.attributes), ("step", dict(query.step))):
        for name in names:
            if name.casefold() not in folded:
                yield f"{option} names {name!r:.80}, which no reading has; {suggest(name, known[:MAX_ATTRIBUTES])}"


def _nothing(readings: int, note: str) -> Result:
    patterns = Patterns(np.zeros((0, 0, 2), np.int32), np.zeros(0))
    columns = columns_of(patterns, Scales([], np.zeros(0), np.zeros(1, np.int64)), 1)
    return Result(patterns=pa.table(columns), total=0, units=readings, notes=(note,))
