"""What the kinds `sequences` and `paths` do alike."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Columns, Ints, Mask
from trodden.core.crew import Crew
from trodden.core.events import SEQ, TIME, Field, Need, Origin
from trodden.core.kind import Kind
from trodden.core.result import Result
from trodden.core.runs import Runs, changes
from trodden.core.sessions import text
from trodden.core.sessions.advice import none_frequent, none_wanted
from trodden.core.sessions.database import Database
from trodden.core.sessions.options import PatternQuery, SessionSettings
from trodden.core.sessions.question import Question
from trodden.core.sessions.ranking import Selection
from trodden.core.sessions.renaming import renamed
from trodden.core.sessions.search import Found, search
from trodden.core.sessions.watch import CountingWatch
from trodden.core.timerange import in_time_range
from trodden.core.times import FOREVER, SECOND
from trodden.core.watch import Watch

if TYPE_CHECKING:
    from trodden.core.snapshot import Snapshot

Q = TypeVar("Q", bound=PatternQuery)

SESSION = Field(
    "session",
    "text",
    ("sessionid", "sid", "case", "caseid", "caseconceptname", "visit", "visitid", "sequenceid"),
    ("sequence", "trace", "traceid"),
)
USER = Field(
    "user",
    "text",
    ("userid", "uid", "visitor", "visitorid", "customer", "customerid", "clientid"),
    ("username", "anonymousid", "distinctid", "userpseudoid", "client", "device", "deviceid", "ip"),
)
ITEM = Field(
    "item",
    "texts",
    ("items", "itemid", "page", "pagepath", "url", "path", "activity", "conceptname"),
    ("event", "eventname", "eventtype", "action", "product", "productid", "sku", "screen", "uri", "category"),
)


class SessionKind(Kind[SessionSettings, Q]):
    """A stretch is one session, and so is a unit. Units keep their `session` and `user` columns."""

    def fields(self, settings: SessionSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        return SESSION, USER, TIME, ITEM, SEQ

    def needs(self, settings: SessionSettings, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        always: tuple[Need, ...] = (("session",), ("user",)), (("item",),)
        positions_will_do = origin.is_file and "time" not in found and settings.window == FOREVER
        return always if positions_will_do else (*always, (("time",),))

    def derive(self, events: pa.Table, settings: SessionSettings) -> pa.Table:
        return renamed(events, settings)

    def owners(self, events: Columns) -> Ints:
        """Even for sessions, odd for users. An event with a session belongs to that, whichever user it names."""
        if "user" not in events:
            return np.multiply(events["session"], 2, dtype=np.int64)
        by_user = 2 * events["user"].astype(np.int64) + 1
        return np.where(events["session"] < 0, by_user, 2 * events["session"]) if "session" in events else by_user

    def reach(self, events: Columns, settings: SessionSettings) -> int:
        has_session = "session" in events and events["session"].max() >= 0
        return FOREVER if has_session or not settings.session_gap else settings.session_gap

    def stretch_starts(self, events: Columns, owners: Ints, settings: SessionSettings) -> Mask:
        starts = changes(owners)
        if "user" in events and settings.session_gap:
            starts[1:] |= (np.diff(events["time"]) > settings.session_gap) & (owners[1:] & 1 == 1)
        return starts

    def database(self, units: Runs | None, settings: SessionSettings, query: Q) -> Database:
        """The events that a query sees. Repeats merge last, as they would had the others never come."""
        database = Database.of(units)
        if query.filters_time:
            database = database.where(in_time_range(database.times, query))
        return database.where(~self.repeats(database)) if settings.merge_repeats else database

    def everything(self, snapshot: Snapshot[SessionSettings], query: Q, crew: Crew) -> Database:
        return self.database(snapshot.units(crew), snapshot.settings, query)

    @abstractmethod
    def repeats(self, database: Database) -> Mask:
        """Flag the events of the steps that repeat the one before."""

    @abstractmethod
    def question(self, query: Q) -> Question: ...

    @abstractmethod
    def table(self, selection: Selection, question: Question, units: int, crew: Crew) -> tuple[pa.Table, int]:
        """The best patterns, and how many there are in all."""

    def search(self, snapshot: Snapshot[SessionSettings], query: Q, crew: Crew) -> Result:
        database, question = self.everything(snapshot, query, crew), self.question(query)
        units = question.units_in(database)
        found = search(database, snapshot.names("item"), units, question, crew)
        return self.answer(found, units, snapshot, query, crew)

    def watch(self, query: Q) -> Watch[SessionSettings, Q]:
        return CountingWatch(self, query)

    def answer(self, found: Found, units: int, snapshot: Snapshot[SessionSettings], query: Q, crew: Crew) -> Result:
        question = self.question(query)
        selection = Selection.of(found, question, crew)
        patterns, total = self.table(selection, question, units, crew)
        total = total if found.total is None else found.total
        if total:
            return Result(patterns=patterns, total=total, units=units)
        if selection.frequent.size:
            note = none_wanted(found.goal.least, question)
        else:
            note = none_frequent(self.everything(snapshot, query, crew), found.goal.least, question)
        return Result(patterns=patterns, total=0, units=units, notes=(note,))

    def flat(self, patterns: pa.Table) -> pa.Table:
        return text.flat(patterns)

    def spmf(self, result: Result) -> Iterable[bytes | memoryview]:
        return text.spmf_lines(result.patterns)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        times = [SECOND, 2 * SECOND] * 2
        return pa.table({"session": list("1122"), "time": times, "item": list("abab")}), {"min_support": 2}
