"""The kind `paths`."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Mask
from trodden.core.crew import Crew
from trodden.core.events import Completer, Origin
from trodden.core.paths.options import PathQuery
from trodden.core.runs import Runs, take_rows
from trodden.core.sessions.corpus import Matching
from trodden.core.sessions.database import Database
from trodden.core.sessions.kind import SessionKind
from trodden.core.sessions.options import SessionSettings
from trodden.core.sessions.question import Question
from trodden.core.sessions.ranking import Selection
from trodden.core.sessions.stamping import Stamper


class Paths(SessionKind[PathQuery]):
    name = "paths"

    def completer(self, settings: SessionSettings, origin: Origin) -> Completer:
        return Stamper(origin, with_places=True)

    def prepare(self, stretches: Runs, settings: SessionSettings) -> Runs:
        """Order the events of one time by `seq`. The window has them by item, and then by `seq`."""
        if "seq" not in stretches.columns:
            return stretches
        events, seq = Database.of(stretches), stretches["seq"]
        opens = events.opens(events.times)
        if opens.all():
            return stretches
        rows = np.arange(stretches.rows)
        tied = np.flatnonzero(~(opens & np.append(opens[1:], True)))
        rows[tied] = tied[np.lexsort((seq[tied], np.cumsum(opens[tied])))]
        return Runs(take_rows(stretches.columns, rows), stretches.starts, stretches.origins)

    def repeats(self, database: Database) -> Mask:
        return ~database.opens(database.items)

    def question(self, query: PathQuery) -> Question:
        return Question(query, Matching(adjacent=True, by_occurrence=query.count == "occurrences"))

    def table(self, selection: Selection, question: Question, units: int, crew: Crew) -> tuple[pa.Table, int]:
        patterns, items = selection.spelled(selection.best(question.query.top), question)
        paths = pa.ListArray.from_arrays(patterns.starts.astype(np.int32), items)
        table = pa.table({"items": paths, "support": patterns.supports, "share": patterns.supports / units})
        return table, selection.wanted.size


KIND = Paths()
