"""From a snapshot and a query to an answer."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Ints
from trodden.core.crew import Crew
from trodden.core.errors import UsageError, suggest
from trodden.core.query import Settings
from trodden.core.ranges.columns import MAX_ATTRIBUTES
from trodden.core.ranges.intervals import Scales, index_readings
from trodden.core.ranges.mining import attainable_support, mine
from trodden.core.ranges.options import EVERY_ATTRIBUTE, RangeQuery
from trodden.core.ranges.patterns import Patterns, best, columns_of
from trodden.core.ranges.readings import Readings
from trodden.core.ranges.slots import names_ever_held
from trodden.core.ranges.summary import summarize
from trodden.core.ranges.sweep import Found
from trodden.core.result import Result
from trodden.core.snapshot import Snapshot

ALLOWANCE = 1e-9


def search(snapshot: Snapshot[Settings], query: RangeQuery, crew: Crew) -> Result:
    if query.is_final and (mistake := next(_unknown_names(query, names_ever_held(snapshot.vocabularies)), None)):
        raise UsageError(mistake)
    return answer(Readings.of(snapshot, query, crew), query, crew)


def answer(readings: Readings, query: RangeQuery, crew: Crew) -> Result:
    if not readings.number:
        return _nothing(0, f"There are no readings{' in the time range' if query.filters_time else ''}.")
    result = _mined(readings, query, crew)
    return replace(result, notes=(*_unknown_names(query, readings.names), *result.notes))


def _mined(readings: Readings, query: RangeQuery, crew: Crew) -> Result:
    count, names = readings.number, readings.names
    if names and not readings.attributes:
        return _nothing(count, "No attribute is chosen.")
    attributes = {names[name]: attribute for name, attribute in readings.attributes.items() if attribute.spans.any()}
    if not attributes:
        return _nothing(count, "No reading has an interval wider than a point.")
    indexed = index_readings(attributes, readings.repeats, query.density)
    floor = max(float(query.min_support.of(count)) - ALLOWANCE, ALLOWANCE)
    found = mine(indexed, floor, query.max_patterns, crew)
    if not found.supports.size:
        enough = attainable_support(indexed, floor, crew)
        return _nothing(count, f"No range reaches min_support; with min_support = {enough} some would.")
    ceiling = float(query.max_support.of(count)) + ALLOWANCE if query.max_support else np.inf
    rows = np.flatnonzero((found.supports > 0) & (found.supports <= ceiling))
    if not rows.size:
        return _nothing(count, "Every frequent pattern is above max_support.")
    return _selected(found, rows, indexed.scales, count, query, crew)


def _selected(found: Found, rows: Ints, scales: Scales, count: int, query: RangeQuery, crew: Crew) -> Result:
    if query.select == "all":
        patterns = pa.table(columns_of(best(found, rows, query.top), scales, count))
        return Result(patterns=patterns, total=rows.size, units=count)
    summary = summarize(found, rows, scales, query.clusters, crew)
    entries = summary.table(scales, count)
    extra = {"summary": {"patterns": rows.size, "distance": round(summary.distance, 6)}}
    notes = (f"This is a summary of {rows.size:,} frequent patterns; select = all lists them.",)
    return Result(patterns=entries[: query.top or None], total=entries.num_rows, units=count, notes=notes, extra=extra)


def _unknown_names(query: RangeQuery, known: Collection[str]) -> Iterator[str]:
    """`known` are without letter case."""
    for option, names in (("attributes", query.attributes), ("step", dict(query.step))):
        for name in names:
            if name != EVERY_ATTRIBUTE and name.casefold() not in known:
                choices = sorted(known)[:MAX_ATTRIBUTES]
                yield f"{option} names {name!r:.80}, which no reading has; {suggest(name, choices)}"


def _nothing(readings: int, note: str) -> Result:
    patterns = Patterns(np.zeros((0, 0, 2), np.int32), np.zeros(0))
    columns = columns_of(patterns, Scales([], np.zeros(0), np.zeros(1, np.int64)), 1)
    return Result(patterns=pa.table(columns), total=0, units=readings, notes=(note,))
