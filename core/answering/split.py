"""`by`: each row's measures for each value of a tag, an id, the hour or the weekday."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Columns, Ints, Runs, starts_of, take_rows
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result, View
from trodden.core.options.common import Query
from trodden.core.times import DAY, HOUR, NO_TIME, WEEKDAYS
from trodden.core.window.snapshot import Extract, Snapshot
from trodden.core.window.time_range import clock_times, weekdays

MOST_RECOUNTED_VALUES = 1000
MOST_MEASURES = 5_000_000


class Groups(NamedTuple):
    """Some rows, grouped by their value of the query's `by`."""

    numbers: Ints
    """For each row, the position of its value among the labels."""
    labels: pa.Array
    """The values that occur, numbers first and by value. The empty text, last, stands for no value."""

    @staticmethod
    def of(rows: Columns, snapshot: Snapshot[Any], query: Query) -> Groups:
        """`rows` are events or visits, with their `time`, offset and tags."""
        assert query.by
        if snapshot.settings.is_clock_part(query.by):
            return Groups.of_codes(_clock_codes(rows, query), snapshot, query)
        codes = rows.get(snapshot.settings.column_of(query.by), np.full(rows["time"].size, -1))
        return Groups.of_codes(codes, snapshot, query)

    @staticmethod
    def of_codes(codes: Ints, snapshot: Snapshot[Any], query: Query) -> Groups:
        """A code is that of a text, an hour or a weekday, or -1 for no value."""
        assert query.by
        if snapshot.settings.is_clock_part(query.by):
            texts = pa.array(list(map(str, range(24))) if query.by == "hour" else [day[:3] for day in WEEKDAYS])
            order = np.arange(len(texts))
        else:
            names = snapshot.names(snapshot.settings.column_of(query.by))
            texts, order = names.texts, names.natural_order
        order, is_used = np.append(order, len(texts)), np.zeros(len(texts) + 1, np.bool_)
        is_used[codes] = True
        order, positions = order[is_used[order]], np.empty(len(texts) + 1, np.int64)
        positions[order] = np.arange(order.size)
        return Groups(positions[codes], pa.concat_arrays([texts, pa.array([""])]).take(order))

    def column(self, size: int, rows: Ints, numbers: Ints, measures: pa.Table) -> pa.Array:
        """Build the `by` column of an answer with `size` rows, from the measures of pairs of a row and a value."""
        order = np.lexsort((numbers, rows))
        starts = starts_of(np.bincount(rows, minlength=size)).astype(np.int32)
        values = pa.StructArray.from_arrays(
            [c.combine_chunks().take(order) for c in measures.columns], fields=measures.schema
        )
        return pa.MapArray.from_arrays(starts, self.labels.take(numbers[order]), values)


def _clock_codes(rows: Columns, query: Query) -> Ints:
    local = clock_times(rows, query)
    return np.where(rows["time"] != NO_TIME, local % DAY // HOUR if query.by == "hour" else weekdays(local), -1)


def first_values(units: Runs, column: str) -> Ints:
    """Return the code of each unit's first value in a column of texts, or -1."""
    if column not in units.columns:
        return np.full(len(units), -1)
    codes: Ints = units[column][units.starts[:-1]].astype(np.int64)
    if (empty := np.flatnonzero(codes < 0)).size and (filled := np.flatnonzero(units[column] >= 0)).size:
        found = np.append(filled, units.rows)[np.searchsorted(filled, units.starts[empty])]
        is_own = found < units.starts[empty + 1]
        codes[empty[is_own]] = units[column][found[is_own]]
    return codes


def codes_by(units: Runs, snapshot: Snapshot[Any], query: Query) -> Ints:
    """Return the code of each unit's first value for `by`."""
    assert query.by
    if snapshot.settings.is_clock_part(query.by):
        return _clock_codes(take_rows(units.columns, units.starts[:-1]), query)
    return first_values(units, snapshot.settings.column_of(query.by))


def too_many_values(query: Query, count: int) -> UsageError:
    return UsageError(f"{query.by} has {count:,} values, and by takes {MOST_RECOUNTED_VALUES:,}; choose with where")


def too_many_rows(query: Query, rows: int, values: int) -> UsageError:
    return UsageError(f"{rows:,} rows are too many to split by {values:,} values of {query.by}; set top")


def units_by_value(parts: list[Runs], snapshot: Snapshot[Any], query: Query) -> dict[str, Runs]:
    """Split units by their first value for `by`, in the order of `Groups.labels`."""
    if not parts:
        return {}
    units = Runs.concat(parts)
    groups = Groups.of_codes(codes_by(units, snapshot, query), snapshot, query)
    if (count := len(groups.labels)) > MOST_RECOUNTED_VALUES:
        raise too_many_values(query, count)
    order, starts = np.argsort(groups.numbers.astype(np.int16), kind="stable"), starts_of(np.bincount(groups.numbers))
    return dict(zip(groups.labels.to_pylist(), map(units.take, np.split(order, starts[1:-1])), strict=True))


def split_by_recount(
    view: View[Any, Any], snapshot: Snapshot[Any], query: Query, result: Result, executor: SearchExecutor
) -> Result:
    """Add `by` to a result by recounting its rows in each value's units."""
    if not result.patterns or not (by_value := units_by_value(snapshot.unit_parts(executor), snapshot, query)):
        return result

    def measures(value: str) -> pa.Table:
        extract = Extract(snapshot.settings, snapshot.dictionaries, snapshot.extent, False, by_value[value])
        return view.recount(extract, query, result.patterns, executor).measures

    return with_by(result, list(by_value), measures, query)


def with_by(result: Result, values: list[str], measures_of: Callable[[str], pa.Table], query: Query) -> Result:
    """Add the column `by`, from the measures of all rows for each value."""
    patterns = result.patterns
    if len(values) * len(patterns) > MOST_MEASURES:
        raise too_many_rows(query, len(patterns), len(values))
    measures = pa.concat_tables(map(measures_of, values))
    found = np.flatnonzero(pc.greater(measures.column(0), 0).fill_null(False))
    numbers, rows = np.divmod(found, len(patterns))
    by = Groups(numbers, pa.array(values, pa.string())).column(len(patterns), rows, numbers, measures.take(found))
    return replace(result, patterns=patterns.append_column("by", by))
