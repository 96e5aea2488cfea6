"""From rows of any format to events."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import whole
from trodden.connectors.cells.spelling import Spelling, Undecided
from trodden.connectors.decoded import Decoded, Tally, merged
from trodden.connectors.fields.plans import NotData, Planner
from trodden.connectors.limits import MAX_WAITING_BATCHES
from trodden.connectors.rows.batches import Batch, Part
from trodden.connectors.rows.columns import read_columns
from trodden.connectors.rows.plausibility import first_look, screen_detail
from trodden.connectors.rows.sieve import Sieve, lacking_in, require
from trodden.core.arrays import Ints
from trodden.core.errors import UsageError
from trodden.core.events import concat_events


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
        is_first = self.planner.origin.is_file and not self.has_events
        notes = first_look(events, batch.parts[0].plan, self.planner) if is_first else []
        self.has_events = True
        if self._complete:
            messages = np.zeros(rows.size, np.int64) if batch.messages is None else batch.messages[rows]
            plain, events = events, self._complete(events, messages)
            self.has_stamped |= events is not plain
        return tally.decoded(self._screened(events, Sieve(rows, batch.locate, tally)), batch.defaults, notes)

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
            if batch.retained is not None and not plan.source_of("time"):
                sieve.ignore("retained", batch.retained[part.rows])
            sieve.reject(reason, np.ones(part.rows.size, np.bool_), lambda _: str(plan.problem))
            return pa.table({}), part.rows[:0]
        columns = read_columns(part, self.spelling, sieve)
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


class _Unsettled(Exception):
    """`Undecided`, with the source of its row."""


def _one_row_an_item(events: pa.Table, rows: Ints, name: str) -> tuple[pa.Table, Ints]:
    lists = whole(events[name])
    owners = pc.list_parent_indices(lists).to_numpy()
    return events.drop_columns(name).take(owners).append_column(name, lists.flatten()), rows[owners]


def _interleaved(converted: list[tuple[pa.Table, Ints]]) -> tuple[pa.Table, Ints]:
    rows = np.concatenate([rows for _, rows in converted])
    order = np.argsort(rows, kind="stable")
    return concat_events([events for events, _ in converted]).take(order), rows[order]
