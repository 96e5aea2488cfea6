"""From rows of any format to events."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import Read, any_of, flags, whole
from trodden.connectors.cells.numbers import read_integers, read_numbers, survey
from trodden.connectors.cells.spelling import Spelling, Undecided
from trodden.connectors.cells.texts import read_texts
from trodden.connectors.cells.times import read_times
from trodden.connectors.decoded import Decoded, Tally, merged
from trodden.connectors.devices import seem_row_numbers, seem_several_tracks
from trodden.connectors.expressions import Cells, Column, Constant, simplified
from trodden.connectors.limits import MAX_WAITING_BATCHES
from trodden.connectors.plans import NotData, Plan, Planner, listed
from trodden.connectors.sieve import (
    REASONS,
    SWAPPED,
    Locate,
    Sieve,
    bad_detail,
    lacking_in,
    require,
    screen_detail,
    seem_swapped,
)
from trodden.core.arrays import Ints, Mask
from trodden.core.errors import UsageError
from trodden.core.events import Field, concat_events


class Part(NamedTuple):
    """The rows of a batch that share a plan."""

    plan: Plan
    cells: Cells
    rows: Ints


@dataclasses.dataclass(frozen=True)
class Batch:
    parts: list[Part]
    locate: Locate
    tally: Tally = dataclasses.field(default_factory=Tally)
    """What the format has already left out."""
    messages: Ints | None = None
    """The number of each row's message."""
    retained: Mask | None = None
    defaults: Mapping[str, object] = dataclasses.field(default_factory=dict)


def table_part(plan: Plan, table: pa.Table) -> list[Part]:
    cells = Cells(table.num_rows, lambda name: whole(table[name]))
    return [Part(plan, cells, np.arange(table.num_rows))] if table.num_rows else []


class Decoder:
    """Decodes the batches of one origin, in order."""

    def __init__(self, planner: Planner, *, learns: bool = True) -> None:
        """Unless it `learns`, no row is evidence for how another is spelled."""
        self.planner = planner
        self.spelling = Spelling(planner.settings, learns)
        self._complete = planner.kind.completer(planner.settings, planner.origin)
        self._found: set[str] = set()
        self._waiting: deque[Batch] = deque()
        self.doubt: str | None = None
        """Why batches are waiting, if any are."""
        self.has_events = False
        self.has_stamped = False
        """Whether the completer has changed a batch, so that a row may depend on those before it."""

    def decode_all(self, batches: Iterable[Batch], now: int = 0) -> Iterator[Decoded]:
        """Decode a whole file. It is an error if none of its rows has the fields."""
        held: list[Decoded] = []
        problem: UsageError | None = None
        for batch in batches:
            problem = problem or next((part.plan.problem for part in batch.parts if part.plan.problem), None)
            for decoded in self.feed(batch, now):
                held.append(decoded)
                if self._found or not problem:
                    yield merged(held)
                    held = []
        self.finish()
        if problem and any(decoded.rejected for decoded in held):
            raise problem
        yield from held

    def feed(self, batch: Batch, now: int) -> Iterator[Decoded]:
        """Decode what can be. A batch waits, with all after it, for the evidence that settles its spelling."""
        self._waiting.append(batch)
        if len(self._waiting) > 1:
            with suppress(_Unsettled):
                self._convert_all(batch, Tally(), now)
        try:
            while self._waiting:
                decoded = self.decode(self._waiting[0], now)
                self._waiting.popleft()
                self.doubt = None
                yield decoded
        except _Unsettled as doubt:
            self.doubt = str(doubt)
            if len(self._waiting) >= MAX_WAITING_BATCHES:
                self.finish()

    def finish(self) -> None:
        if self.doubt:
            raise UsageError(self.doubt)

    def decode(self, batch: Batch, now: int = 0) -> Decoded:
        tally = Tally()
        tally.add(batch.tally)
        converted = self._convert_all(batch, tally, now)
        if not converted:
            return tally.decoded(defaults=batch.defaults)
        events, rows = converted[0] if len(converted) == 1 else _interleaved(converted)
        notes = [] if self.has_events else [*self.spelling.notes, *self._first_look(batch, events)]
        self.has_events = True
        if self._complete:
            messages = np.zeros(rows.size, np.int64) if batch.messages is None else batch.messages[rows]
            plain, events = events, self._complete(events, messages)
            self.has_stamped |= events is not plain
        return tally.decoded(self._screened(events, Sieve(rows, batch.locate, tally)), batch.defaults, notes)

    def _first_look(self, batch: Batch, events: pa.Table) -> list[str]:
        if not self.planner.origin.is_file:
            return []
        if (swapped := seem_swapped(events)).sum() > max(2, swapped.size / 2):
            raise UsageError(f"{SWAPPED} (a latitude is {events['lat'][swapped.argmax()]}); map each with --field")
        plan, settings = batch.parts[0].plan, self.planner.settings
        if self.planner.implied or "device" in dict(settings.fields) or (("device",),) not in plan.needs:
            return []
        source = next((source for field, source in plan.sources if field.name == "device"), None)
        advice = "say which is the device with --field device=COLUMN, or insist with --field device="
        if isinstance(source, Column) and simplified(source.name) == "id" and seem_row_numbers(events):
            raise UsageError(f"the column {source.name} counts rows, not devices; {advice}{source.name}")
        if not isinstance(source, Constant):
            return []
        if plan.unused and seem_several_tracks(events, getattr(settings, "max_speed", math.inf)):
            raise UsageError(f"these points are of several devices; among {listed(plan.unused)}, {advice}@file")
        unused = f", and {listed(plan.unused)} are not used" if plan.unused else ""
        return [f"A file with no device column is taken as one device{unused}; --field device=COLUMN names one."]

    def _screened(self, events: pa.Table, sieve: Sieve) -> pa.Table:
        for reason, chosen in self.planner.kind.screen(events, self.planner.settings).items():
            sieve.reject(reason, chosen, partial(screen_detail, reason, events))
        return sieve.sift(events)[0]

    def _convert_all(self, batch: Batch, tally: Tally, now: int) -> list[tuple[pa.Table, Ints]]:
        usable = (part.plan for part in batch.parts if not part.plan.problem)
        self._found.update(field.name for plan in usable for field, _ in plan.sources)
        converted = []
        for part in batch.parts:
            try:
                events, rows = self._convert(part, batch, tally, now)
            except Undecided as doubt:
                raise _Unsettled(f"{batch.locate(int(part.rows[doubt.row]))[0]}: {doubt}") from None
            if events.num_rows:
                converted.append((events, rows))
        return converted

    def _convert(self, part: Part, batch: Batch, tally: Tally, now: int) -> tuple[pa.Table, Ints]:
        plan, sieve = part.plan, Sieve(part.rows, batch.locate, tally)
        for condition in plan.skips:
            sieve.ignore("skipped", condition.holds(part.cells))
        if plan.problem:
            reason = "missing_field" if isinstance(plan.problem, NotData) else "unclear_field"
            if batch.retained is not None and all(field.name != "time" for field, _ in plan.sources):
                sieve.ignore("retained", batch.retained[part.rows])
            sieve.reject(reason, np.ones(part.rows.size, np.bool_), lambda _: str(plan.problem))
            return pa.table({}), part.rows[:0]
        columns = self._read_fields(part, sieve)
        if batch.retained is not None:
            sieve.ignore("retained", batch.retained[part.rows] & lacking_in(columns, "time", part.rows.size))
        if self.planner.stamps_time:
            columns["time"] = columns.get("time", pa.nulls(part.rows.size, pa.int64())).fill_null(now)
        # In a file, a row that lacks what the others have is incomplete.
        for need in self.planner.needs(self._found) if self.planner.origin.is_file else plan.needs:
            require(need, columns, sieve)
        events, rows = sieve.sift(pa.Table.from_arrays(list(columns.values()), list(columns)))
        for name, values in columns.items():
            if pa.types.is_list(values.type):
                events, rows = _one_row_an_item(events, rows, name)
        return events, rows

    def _read_fields(self, part: Part, sieve: Sieve) -> dict[str, pa.Array]:
        given = [(field, source.values(part.cells, field.type)) for field, source in part.plan.sources]
        for field, cells in given:
            if field.type == "number":
                survey(cells, self.spelling)
        columns = {}
        for field, cells in given:
            columns[field.name], bad = self._read(field, cells)
            if bad is not None and not field.lenient:
                sieve.reject(REASONS[field.type], bad, partial(bad_detail, field, cells))
        return columns

    def _read(self, field: Field, cells: pa.Array) -> Read:
        if field.type == "texts" and (pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)):
            return _read_lists(cells)
        if field.type == "time":
            return read_times(cells, self.spelling)
        if field.type == "number":
            return read_numbers(cells, self.spelling, degrees=field.name in ("lat", "lon"))
        return read_integers(cells) if field.type == "integer" else read_texts(cells)


class _Unsettled(Exception):
    """`Undecided`, with the source of its row."""


def _read_lists(cells: pa.Array) -> Read:
    """Lists of texts without their empty ones; a list that has none left is null."""
    texts, bad = read_texts(cells.flatten())
    owners = pc.list_parent_indices(cells).to_numpy()
    counts = np.bincount(owners[flags(texts.is_valid())], minlength=len(cells))
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, texts.drop_null(), mask=pa.array(counts == 0))
    return lists, None if bad is None else any_of(np.bincount(owners[bad], minlength=len(cells)) > 0)


def _one_row_an_item(events: pa.Table, rows: Ints, name: str) -> tuple[pa.Table, Ints]:
    lists = whole(events[name])
    owners = pc.list_parent_indices(lists).to_numpy()
    return events.drop_columns(name).take(owners).append_column(name, lists.flatten()), rows[owners]


def _interleaved(converted: list[tuple[pa.Table, Ints]]) -> tuple[pa.Table, Ints]:
    rows = np.concatenate([rows for _, rows in converted])
    order = np.argsort(rows, kind="stable")
    return concat_events([events for events, _ in converted]).take(order), rows[order]
