"""The raw rows of a batch as one table, with a column for each field."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import whole
from trodden.connectors.cells.spelling import Spelling, Undecided
from trodden.connectors.decoded import Tally
from trodden.connectors.fields.plans import NotData, Plan, Planner
from trodden.connectors.rows.batches import Batch
from trodden.connectors.rows.columns import read_columns
from trodden.connectors.rows.sieve import Sieve, lacking_in, require
from trodden.core.arrays import Ints, Mask
from trodden.core.events import concat_events


class Unsettled(Exception):
    """`Undecided`, with the source of its row."""


class Converter:
    def __init__(self, planner: Planner, spelling: Spelling) -> None:
        self._planner = planner
        self._spelling = spelling
        self.found: set[str] = set()
        """The fields that any usable row so far has had a place for."""

    def convert(self, batch: Batch, tally: Tally, now: int) -> tuple[pa.Table, Ints] | None:
        """The events in the order of their rows, and the row of each. The other rows go to the tally."""
        usable = (part.plan for part in batch.parts if not part.plan.problem)
        self.found.update(field.name for plan in usable for field, _ in plan.sources)
        converted = []
        for part in batch.parts:
            sieve = Sieve(part.rows, batch.locate, tally)
            retained = None if batch.retained is None else batch.retained[part.rows]
            for condition in part.plan.skips:
                sieve.ignore("skipped", condition.holds(part.cells))
            if part.plan.problem:
                _reject_all(part.plan, sieve, retained)
                continue
            try:
                columns = read_columns(part, self._spelling, sieve)
            except Undecided as doubt:
                raise Unsettled(f"{batch.locate(int(part.rows[doubt.row]))[0]}: {doubt}") from None
            events, rows = self._complete_rows(columns, part.plan, sieve, retained, now)
            if rows.size:
                converted.append((events, rows))
        return _interleaved(converted) if converted else None

    def _complete_rows(
        self, columns: dict[str, pa.Array], plan: Plan, sieve: Sieve, retained: Mask | None, now: int
    ) -> tuple[pa.Table, Ints]:
        if retained is not None:
            sieve.ignore("retained", retained & lacking_in(columns, "time", retained.size))
        if self._planner.stamps_time:
            columns["time"] = columns.get("time", pa.nulls(sieve.rows.size, pa.int64())).fill_null(now)
        # In a file, a row that lacks what the others have is incomplete.
        for need in self._planner.needs(self.found) if self._planner.origin.is_file else plan.needs:
            require(need, columns, sieve)
        events, rows = sieve.sift(pa.Table.from_arrays(list(columns.values()), list(columns)))
        for name, values in columns.items():
            if pa.types.is_list(values.type):
                events, rows = _one_row_an_item(events, rows, name)
        return events, rows


def _reject_all(plan: Plan, sieve: Sieve, retained: Mask | None) -> None:
    if retained is not None and not plan.source_of("time"):
        sieve.ignore("retained", retained)
    reason = "missing_field" if isinstance(plan.problem, NotData) else "unclear_field"
    sieve.reject(reason, np.ones(sieve.rows.size, np.bool_), lambda _: str(plan.problem))


def _one_row_an_item(events: pa.Table, rows: Ints, name: str) -> tuple[pa.Table, Ints]:
    lists = whole(events[name])
    owners = pc.list_parent_indices(lists).to_numpy()
    return events.drop_columns(name).take(owners).append_column(name, lists.flatten()), rows[owners]


def _interleaved(converted: list[tuple[pa.Table, Ints]]) -> tuple[pa.Table, Ints]:
    if len(converted) == 1:
        return converted[0]
    rows = np.concatenate([rows for _, rows in converted])
    order = np.argsort(rows, kind="stable")
    return concat_events([events for events, _ in converted]).take(order), rows[order]
