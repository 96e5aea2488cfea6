"""The kind `sequences`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Mask
from trodden.core.crew import Crew
from trodden.core.events import Completer, Origin
from trodden.core.result import Result
from trodden.core.runs import Runs, changes, starts_of, take_rows
from trodden.core.sequences.classic.methods import search_classic
from trodden.core.sequences.options import SequenceQuery
from trodden.core.sequences.rules import best_rules
from trodden.core.sessions.corpus import Matching, Timing
from trodden.core.sessions.database import Database
from trodden.core.sessions.kind import SessionKind
from trodden.core.sessions.options import SessionSettings
from trodden.core.sessions.question import Question
from trodden.core.sessions.ranking import Selection
from trodden.core.sessions.stamping import Stamper
from trodden.core.snapshot import Snapshot
from trodden.core.times import FOREVER
from trodden.core.watch import Watch


class Sequences(SessionKind[SequenceQuery]):
    name = "sequences"

    def completer(self, settings: SessionSettings, origin: Origin) -> Completer:
        return Stamper(origin, with_places=False)

    def derive(self, events: pa.Table, settings: SessionSettings) -> pa.Table:
        return super().derive(events.drop_columns({"seq"} & set(events.column_names)), settings)

    def prepare(self, stretches: Runs, settings: SessionSettings) -> Runs:
        """Make each element a set. The window has its items in order, but twice if two users or `rewrite` gave one."""
        if not settings.rewrite and not {"session", "user"} <= stretches.columns.keys():
            return stretches
        events = Database.of(stretches)
        kept = events.opens(events.times, events.items)
        return Runs(
            take_rows(stretches.columns, kept), starts_of(kept.view(np.int8))[stretches.starts], stretches.origins
        )

    def repeats(self, database: Database) -> Mask:
        firsts = np.flatnonzero(database.opens(database.times))
        widths = np.diff(firsts, append=database.items.size)
        earlier = np.arange(database.items.size) - np.repeat(widths, widths)
        same_items = np.logical_and.reduceat(database.items == database.items[earlier], firsts)
        return np.repeat(same_items & ~changes(widths) & ~database.opens()[firsts], widths)

    def question(self, query: SequenceQuery) -> Question:
        max_gap, max_span = (FOREVER if limit is None else limit for limit in (query.max_gap, query.max_span))
        timing = Timing(query.element_window, query.min_gap, max_gap, max_span)
        return Question(query, Matching(timing), query.max_width, query.min_confidence)

    def search(self, snapshot: Snapshot[SessionSettings], query: SequenceQuery, crew: Crew) -> Result:
        if query.algorithm == "auto":
            return super().search(snapshot, query, crew)
        database, question = self.everything(snapshot, query, crew), self.question(query)
        found, passes = search_classic(database, snapshot.names("item"), question, crew)
        result = self.answer(found, len(database), snapshot, query, crew)
        return replace(result, extra={"passes": passes}) if query.explain else result

    def watch(self, query: SequenceQuery) -> Watch[SessionSettings, SequenceQuery]:
        return super().watch(query) if query.algorithm == "auto" else Watch(self, query)

    def table(self, selection: Selection, question: Question, units: int, crew: Crew) -> tuple[pa.Table, int]:
        supports = selection.nodes["support"]
        if question.min_confidence is None:
            chosen, total = selection.best(question.query.top), selection.wanted.size
            sides = {"elements": _elements(selection, chosen, question)}
            ratio = {"share": supports[chosen] / units}
        else:
            premises, chosen, total = best_rules(selection, question, crew)
            sides = {"if": _elements(selection, premises, question), "then": _elements(selection, chosen, question)}
            ratio = {"confidence": supports[chosen] / supports[premises]}
        return pa.table(sides | {"support": supports[chosen].astype(np.int64)} | ratio), total


def _elements(selection: Selection, chosen: Codes, question: Question) -> pa.Array:
    patterns, items = selection.spelled(chosen, question)
    opens = np.append(patterns.steps & 1 == 0, True)
    firsts = np.arange(opens.size, dtype=np.int32)
    elements = pa.ListArray.from_arrays(firsts if opens.all() else firsts[opens], items)
    return pa.ListArray.from_arrays(starts_of(selection.nodes["length"][chosen]).astype(np.int32), elements)


KIND = Sequences()
