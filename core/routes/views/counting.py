"""What all views that count have in common: rows, their measures, `by`, `compare` and `behind`.

A view only says which items there are, such as passes or visits, and to which row each belongs. Everything else is
read from that one list, so a row's support, its split and the trips behind it cannot disagree.

Layout: items are in the order of their units. A stable counting sort groups them by row, so that within a row the
items of one unit are next to each other.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.answering.columns import QUANTILES, id_texts, no_such_row, nullable, quantile_columns, row_with_id
from trodden.core.answering.split import MOST_MEASURES, Groups, too_many_rows
from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, changes, spans, starts_of, take_rows
from trodden.core.executor import SearchExecutor
from trodden.core.jit import kernel
from trodden.core.kind import Recount, Result, View, ratios
from trodden.core.routes.columns import features, flat, hour_counts
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.passes import HOURS_A_DAY
from trodden.core.routes.quantile import quantile
from trodden.core.routes.views.empty import why_empty
from trodden.core.times import HOUR, SECOND
from trodden.core.window.snapshot import Snapshot
from trodden.core.window.time_range import clock_times


class Members(NamedTuple):
    """Items grouped by row. Those of row r are `items[starts[r]:starts[r + 1]]`."""

    items: Ints
    starts: Ints

    @staticmethod
    def of(rows: Ints, size: int) -> "Members":
        members = Members(np.empty(rows.size, np.int64), starts_of(np.bincount(rows, minlength=size)))
        _group(rows.astype(np.int64, copy=False), members.starts.copy(), members.items)
        return members

    @property
    def size(self) -> int:
        return self.starts.size - 1

    @property
    def rows(self) -> Ints:
        """The row of each of `items`."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def take(self, rows: Ints) -> "Members":
        lengths = self.starts[rows + 1] - self.starts[rows]
        return Members(self.items[spans(self.starts[rows], lengths)], starts_of(lengths))

    def distinct(self, numbers: Ints | Codes) -> Ints:
        """Count the different numbers, given by item, that each row has."""
        counts, own = np.zeros(self.size, np.int64), numbers[self.items].astype(np.int64, copy=False)
        _count_distinct(own, self.starts, np.full(own.max(initial=0) + 1, -1), counts)
        return counts

    def quantiles(self, values: Floats, shares: Iterable[float]) -> Floats:
        """Return quantiles for each row, of values that are in the order of `items`. NaN stands for no value."""
        wanted = np.array(list(shares), np.float64)
        found = np.full((self.size, wanted.size), np.nan)
        _fill_quantiles(np.array(values, np.float64), self.starts, wanted, found)
        return found

    def medians(self, values: Floats) -> Floats:
        return self.quantiles(values, [0.5])[:, 0]


@dataclass(frozen=True, eq=False)
class Tally:
    """Some items, each with its row."""

    rows: Ints
    size: int
    """How many rows there are."""
    units: Ints
    """The trip, journey or visit of each item, in rising order. A support counts these."""
    starts: Columns
    """The time, device and annotations with which each item starts."""
    micros: Floats
    """How long each lasts, or NaN if that is not known."""

    @cached_property
    def members(self) -> Members:
        return Members.of(self.rows, self.size)

    @cached_property
    def supports(self) -> Ints:
        return self.members.distinct(self.units)

    @cached_property
    def devices(self) -> Ints:
        return self.members.distinct(self.starts["device"])

    def seconds(self, members: Members) -> Floats:
        return (members.quantiles(self.micros[members.items], QUANTILES.values()) / SECOND).round(3)

    def hours(self, members: Members, query: RouteQuery) -> pa.Array:
        hours = clock_times(take_rows(self.starts, members.items), query) // HOUR % HOURS_A_DAY
        return hour_counts(np.bincount(members.rows * HOURS_A_DAY + hours, minlength=members.size * HOURS_A_DAY))

    def firsts(self, members: Members) -> Mask:
        """Flag each unit's first item in each row, among `members.items`."""
        return changes(members.rows) | changes(self.units[members.items])

    def split(
        self, members: Members, everything: tuple[Ints, Columns], snapshot: Snapshot[RouteSettings], query: RouteQuery
    ) -> pa.Array:
        """Return the column `by`. A unit's items in a row all have the value of the first, so supports add up.

        `everything` has the units to which the shares refer, and the events by which each has a value.
        """
        (all_units, all_starts), items = everything, members.items
        own = take_rows(self.starts, items)
        groups = Groups.of({name: np.append(own[name], all_starts[name]) for name in own}, snapshot, query)
        count, firsts = len(groups.labels), self.firsts(members)
        wholes = Members.of(groups.numbers[items.size :], count).distinct(all_units)
        values = groups.numbers[: items.size][firsts][np.cumsum(firsts) - 1]
        pairs, pair_of = np.unique(members.rows * count + values, return_inverse=True)
        if pairs.size > MOST_MEASURES:
            raise too_many_rows(query, members.size, count)
        parts = Members.of(pair_of, pairs.size)
        parts = parts._replace(items=items[parts.items])
        shown = np.flatnonzero((devices := parts.distinct(self.starts["device"])) >= query.min_devices)
        parts, (rows, numbers) = parts.take(shown), np.divmod(pairs[shown], max(count, 1))
        supports = parts.distinct(self.units)
        measures = {
            "support": supports,
            "share": supports / np.maximum(wholes[numbers], supports),  # one journey may make several passages
            "devices": devices[shown],
            "seconds": quantile_columns(self.seconds(parts)),
        }
        return groups.column(members.size, rows, numbers, pa.table(measures))


class Counted(NamedTuple):
    """All that a query counts, before rows are left out. It must not refer to the snapshot, which caches it."""

    tally: Tally
    hashes: Ints
    """What the id of each row is made of."""
    units: int
    described: Callable[[Ints, Members], Mapping[str, Any]]
    """Takes some rows and their members, and returns the view's own columns."""
    listed: Callable[[Ints, Snapshot[RouteSettings], RouteQuery, SearchExecutor], Result]
    """Takes one item of each unit, and lists those units."""
    longitude: float | None
    notes: tuple[str, ...] = ()
    allowed: Callable[[], Mask] | None = None
    """Flags the rows that pass those of the view's filters that judge whole rows."""
    unit_starts: Columns | None = None
    """How each unit starts, if some of them have no item."""


class CountingView(View[RouteSettings, RouteQuery]):
    identity = ("id",)
    has_travel_times = splits_itself = True
    name: str
    prefix: str
    """What its ids start with."""
    columns: tuple[str, ...]
    """The order of the columns, its own and the common ones."""

    @abstractmethod
    def count(
        self, snapshot: Snapshot[RouteSettings], query: RouteQuery, current: RouteQuery, executor: SearchExecutor
    ) -> Counted:
        """Find the items of `query`. If that is an earlier period, the stops or places are those of `current`."""

    @abstractmethod
    def why_none(self, snapshot: Snapshot[RouteSettings]) -> str:
        """Return a note for a window that has events but no items, whatever the options."""

    def counted(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Counted:
        """Count once for a query and for the drill-downs and splits that follow it."""
        plain = replace(query.without_listing(), min_support=RouteQuery.min_support, max_support=None)
        return snapshot.remembered("counted", (self.name, plain), lambda: self.count(snapshot, plain, plain, executor))

    def search(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
        counted = self.counted(snapshot, query, executor)
        tally, rows = counted.tally, _shown(counted, query)
        time = np.bincount(tally.rows, np.nan_to_num(tally.micros) // SECOND, tally.size)
        best = rows[np.lexsort((counted.hashes[rows], -time[rows], -tally.supports[rows]))][: query.top or None]
        members = tally.members.take(best)
        columns = {
            "id": id_texts(self.prefix, counted.hashes[best]),
            "support": tally.supports[best],
            "share": tally.supports[best] / max(counted.units, 1),
            "devices": tally.devices[best],
            "seconds": quantile_columns(tally.seconds(members)),
            "hours": tally.hours(members, query),
            **counted.described(best, members),
        }
        patterns, notes = pa.table({name: columns[name] for name in self.columns if name in columns}), counted.notes
        if query.by:
            starts = counted.unit_starts
            everything = (np.arange(starts["time"].size), starts) if starts else (tally.units, tally.starts)
            patterns = patterns.append_column("by", tally.split(members, everything, snapshot, query))
        if not rows.size:
            notes = (self.why_no_rows(snapshot, query, executor), *notes)
        return Result(patterns=patterns, total=rows.size, units=counted.units, notes=notes, longitude=counted.longitude)

    def has_rows(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> bool:
        return bool(_shown(self.counted(snapshot, query, executor), query).size)

    def why_no_rows(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> str:
        note = why_empty(self.name, snapshot, query, lambda snapshot, query: self.has_rows(snapshot, query, executor))
        return note or self.why_none(snapshot)

    def recount(
        self, snapshot: Snapshot[RouteSettings], query: RouteQuery, patterns: pa.Table, executor: SearchExecutor
    ) -> Recount:
        return self._measured(self.counted(snapshot, query, executor), patterns, query)

    def recount_earlier(
        self,
        snapshot: Snapshot[RouteSettings],
        now: RouteQuery,
        then: RouteQuery,
        patterns: pa.Table,
        executor: SearchExecutor,
    ) -> Recount:
        return self._measured(self.count(snapshot, then, now, executor), patterns, then)

    def _measured(self, counted: Counted, patterns: pa.Table, query: RouteQuery) -> Recount:
        tally = counted.tally
        rows = pc.index_in(patterns["id"], id_texts(self.prefix, counted.hashes)).fill_null(-1).to_numpy()
        members, medians = tally.members.take(rows[rows >= 0].astype(np.int64)), np.full(rows.size, np.nan)
        medians[rows >= 0] = members.medians(tally.micros[members.items])
        return recounted(
            np.append(tally.supports, 0)[rows], np.append(tally.devices, 0)[rows], medians, counted.units, query
        )

    def behind(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
        counted = self.counted(snapshot, query, executor)
        row = row_with_id(self.prefix, counted.hashes, query.behind or "")
        items = np.flatnonzero(counted.tally.rows == row)
        members = Members(items, np.array([0, items.size]))
        if members.distinct(counted.tally.starts["device"])[0] < query.min_devices:
            raise no_such_row(self.name, query)
        return counted.listed(members.items[counted.tally.firsts(members)], snapshot, query, executor)

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        return flat(patterns)

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        return features(result.patterns)


def recounted(supports: Ints, devices: Ints, median_micros: Floats, units: int, query: RouteQuery) -> Recount:
    """Make the table of measures. They are null for a row that too few devices share, even if none does."""
    hidden = (devices < query.min_devices) & (query.min_devices > 1)
    measures = {
        "support": pa.array(supports, mask=hidden),
        "share": ratios(supports, np.where(hidden, 0, units)),
        "devices": pa.array(devices, mask=hidden),
        "median_seconds": nullable(np.where(hidden | (supports == 0), np.nan, median_micros / SECOND).round(3)),
    }
    return Recount(pa.table(measures), units)


def _shown(counted: Counted, query: RouteQuery) -> Ints:
    tally, (least, most) = counted.tally, query.support_range(counted.units)
    shown = (tally.supports >= least) & (tally.supports <= most) & (tally.devices >= query.min_devices)
    return np.flatnonzero(shown & counted.allowed() if counted.allowed else shown)


@kernel
def _group(rows: Ints, ends: Ints, items: Ints) -> None:
    for item, row in enumerate(rows):
        items[ends[row]] = item
        ends[row] += 1


@kernel
def _count_distinct(numbers: Ints, starts: Ints, last_row: Ints, counts: Ints) -> None:
    for row in range(counts.size):
        for number in numbers[starts[row] : starts[row + 1]]:
            counts[row] += last_row[number] != row
            last_row[number] = row


@kernel
def _fill_quantiles(values: Floats, starts: Ints, shares: Floats, found: Floats) -> None:
    for row in range(len(found)):
        end = starts[row]
        for value in values[starts[row] : starts[row + 1]]:
            values[end] = value
            end += value == value
        for column in range(shares.size if end > starts[row] else 0):
            found[row, column] = quantile(values[starts[row] : end], shares[column])
