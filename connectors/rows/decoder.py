"""From the batches of a file or of some messages to checked events."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.spelling import Spelling
from trodden.connectors.decoded import Decoded, Tally, merged
from trodden.connectors.fields.plans import Planner
from trodden.connectors.limits import MAX_WAITING_BATCHES
from trodden.connectors.rows.batches import Batch
from trodden.connectors.rows.conversion import Converter, Unsettled
from trodden.connectors.rows.plausibility import first_look, screen_detail
from trodden.connectors.rows.sieve import Sieve
from trodden.core.errors import UsageError


class Decoder:
    """Decodes the batches of one origin, in order."""

    def __init__(self, planner: Planner, *, learns: bool = True) -> None:
        """Unless it `learns`, no row is evidence for how another is spelled."""
        self.planner = planner
        self.spelling = Spelling(planner.settings, learns)
        self._complete = planner.kind.completer(planner.settings, planner.origin)
        self._converter = Converter(planner, self.spelling)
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
                if self._converter.found or not problem:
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
            with suppress(Unsettled):
                self._converter.convert(batch, Tally(), now)
        try:
            while self._waiting:
                decoded = self.decode(self._waiting[0], now)
                self._waiting.popleft()
                self.doubt = None
                yield decoded
        except Unsettled as doubt:
            self.doubt = str(doubt)
            if len(self._waiting) >= MAX_WAITING_BATCHES:
                self.finish()

    def finish(self) -> None:
        if self.doubt:
            raise UsageError(self.doubt)

    def decode(self, batch: Batch, now: int = 0) -> Decoded:
        tally = Tally()
        tally.add(batch.tally)
        converted = self._converter.convert(batch, tally, now)
        if not converted:
            return tally.decoded(defaults=batch.defaults)
        events, rows = converted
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
