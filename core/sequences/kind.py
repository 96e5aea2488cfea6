"""The kinds `sequences` and `paths`: how clicks become sessions, and how a query over them is answered.

A search takes three steps: `database` picks the events, prefixspan/search.py mines them into a trie, and `answer`
selects and ranks the trie's patterns. A standing query replaces only the second step, with incremental/.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import lists, no_such_row
from trodden.core.arrays import Codes, Columns, Ints, Mask, Runs, changes, spans, starts_of, take_rows
from trodden.core.events import SEQ, TIME, Field, Need, Origin, SequenceNumberer
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Counters, Kind, Limit, Predictor, Recount, Result
from trodden.core.sequences.database import SequenceDatabase
from trodden.core.sequences.ids import IDENTITY, MOST_IDENTIFIED, identified, pattern_ids
from trodden.core.sequences.items import unknown_items
from trodden.core.sequences.numbering import SEQ_REPEAT, ClickNumberer
from trodden.core.sequences.options import PathQuery, PatternQuery, SequenceQuery, SessionSettings
from trodden.core.sequences.outcome import Conversions, OutcomeCounters, cut_sessions
from trodden.core.sequences.prefixspan.search import FrequentTrie, search
from trodden.core.sequences.recount import recount_patterns
from trodden.core.sequences.results import Selection, best_rules
from trodden.core.sequences.rewrite import renamed
from trodden.core.sequences.sessions import sessions_seen, without_repeats
from trodden.core.sequences.task import MiningTask
from trodden.core.sequences.text import csv_columns, spmf_lines
from trodden.core.sequences.visitors import proxy_notes
from trodden.core.times import FOREVER, SECOND
from trodden.core.window.snapshot import Snapshot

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
    """What sequences and paths share. A stretch is one session, and so is a unit."""

    identity = IDENTITY
    has_itemsets: bool
    """Whether the events of one time are one step, a set of items."""

    def fields(self, settings: SessionSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        return SESSION, USER, TIME, ITEM, SEQ

    def needs(self, settings: SessionSettings, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        always: tuple[Need, ...] = (("session",), ("user",)), (("item",),)
        positions_will_do = origin.is_file and "time" not in found and settings.window == FOREVER
        return always if positions_will_do else (*always, (("time",),))

    def derive(self, events: pa.Table, settings: SessionSettings) -> pa.Table:
        return renamed(events, settings.rewrite, settings.ignore)

    def partition_keys(self, events: Columns) -> Ints:
        """Return an even key for each session and an odd one for each user. An event with both is its session's."""
        if "user" not in events:
            return np.multiply(events["session"], 2, dtype=np.int64)
        by_user = 2 * events["user"].astype(np.int64) + 1
        return np.where(events["session"] < 0, by_user, 2 * events["session"]) if "session" in events else by_user

    def reach(self, events: Columns, settings: SessionSettings) -> int:
        has_session = "session" in events and events["session"].max() >= 0
        return FOREVER if has_session or not settings.session_gap else settings.session_gap

    def stretch_starts(self, events: Columns, partition_keys: Ints, settings: SessionSettings) -> Mask:
        starts = changes(partition_keys)
        if "user" in events and settings.session_gap:
            starts[1:] |= (np.diff(events["time"]) > settings.session_gap) & (partition_keys[1:] & 1 == 1)
        return starts

    def database(self, units: Runs | None, snapshot: Snapshot[SessionSettings], query: Q) -> SequenceDatabase:
        """Return the events in which a query finds its patterns."""
        if query.outcome:
            return cut_sessions(units, snapshot, query)[0]
        return sessions_seen(units, snapshot.settings, query)

    def whole_database(
        self, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor
    ) -> SequenceDatabase:
        return self.database(snapshot.units(executor), snapshot, query)

    @abstractmethod
    def table(
        self, selection: Selection, task: MiningTask, units: int, executor: SearchExecutor
    ) -> tuple[pa.Table, int]:
        """Return the best patterns as a table, and how many there are before `top`."""

    def search(self, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor) -> Result:
        result = self.mine(snapshot, query, executor)
        if not query.outcome:
            return result
        conversions = Conversions.of(result.patterns, snapshot.units(executor), snapshot, query, executor)
        return conversions.added_to(result, snapshot, query, executor)

    def mine(self, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor) -> Result:
        database, task = self.whole_database(snapshot, query, executor), MiningTask.of(query)
        units = task.units_in(database)
        found = search(database, snapshot.names("item"), units, task, executor)
        return self.answer(found, units, snapshot, query, executor)

    def recount(
        self, snapshot: Snapshot[SessionSettings], query: Q, patterns: pa.Table, executor: SearchExecutor
    ) -> Recount:
        database, names = self.whole_database(snapshot, query, executor), snapshot.names("item")
        identities = self.identities(patterns)
        measures, units = recount_patterns(identities, database, names, MiningTask.of(query), executor)
        if query.outcome:
            conversions = Conversions.of(identities, snapshot.units(executor), snapshot, query, executor)
            measures = conversions.beside(measures, units)
        return Recount(measures, units)

    def completed(
        self, result: Result, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor
    ) -> Result:
        return replace(result, notes=(*result.notes, *proxy_notes(snapshot, executor)))

    def behind(self, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor) -> Result:
        """List the sessions that hold a pattern, or all of a rule's."""
        from trodden.core.sequences.views.matches import Matches, Steps  # most runs never need this kernel
        from trodden.core.sequences.views.sessions import listed

        names, units = snapshot.names("item"), snapshot.units(executor)
        elements = self._with_id(snapshot, query, executor)
        terms = [[np.array([names.code_of(item)]) for item in element] for element in elements]
        assert units, "they have the pattern"
        numbered = replace(units, origins=np.arange(len(units)))
        searched, holders = self.database(numbered, snapshot, query), np.zeros(len(units), np.bool_)
        matches = Matches.of(searched, Steps.of(terms, len(names), MiningTask.of(query).matching))
        holders[searched.origins] = matches.depths == len(terms)
        whole = sessions_seen(numbered, snapshot.settings, query)
        return listed(units, whole, holders[whole.origins], snapshot, query)

    def _with_id(self, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor) -> list[list[str]]:
        """Return the elements of the pattern that `behind` names. It is most likely among the best."""
        for top in (MOST_IDENTIFIED, 0):
            result = self.mine(snapshot, replace(query, top=top, order=None), executor)
            for batch in self.identities(result.patterns).to_batches(10 * MOST_IDENTIFIED):
                executor.check()
                if (row := pattern_ids(pa.table(batch)).index(query.behind).as_py()) >= 0:
                    return [step if self.has_itemsets else [step] for step in batch.columns[-1][row].as_py()]
            if result.total <= top:
                break
        raise no_such_row(self.name, query)

    def limits(self, query: Q, units: int) -> dict[str, Limit]:
        confidence = MiningTask.of(query).min_confidence
        limits = super().limits(query, units)
        return limits | {"confidence": Limit(float(confidence))} if confidence else limits

    def incremental(self, query: Q) -> Counters[SessionSettings, Q] | None:
        from trodden.core.sequences.incremental.refresh import SessionCounters  # `mine` does without

        counters: Counters[SessionSettings, Q] = SessionCounters(self)
        return OutcomeCounters(counters) if query.outcome else counters

    def predictor(self) -> Predictor[SessionSettings]:
        return _SessionPredictor(self)

    def answer(
        self, found: FrequentTrie, units: int, snapshot: Snapshot[SessionSettings], query: Q, executor: SearchExecutor
    ) -> Result:
        """Turn a trie of frequent patterns into the query's result, with a note on why if it is empty."""
        task = MiningTask.of(query)
        selection = Selection.of(found, task, executor)
        patterns, total = self.table(selection, task, units, executor)
        total = total if found.total is None else found.total
        notes = () if total else unknown_items(query.item_filters.values(), snapshot, executor)
        if not total and not notes:
            least = found.params.min_support
            if selection.frequent.size:
                notes = (_why_none_wanted(least, task),)
            else:
                notes = (_why_none_frequent(self.whole_database(snapshot, query, executor), least, task),)
        result = Result(patterns=patterns, total=total, units=units, notes=notes)
        return result if query.outcome else identified(result)

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        return csv_columns(patterns)

    def spmf(self, result: Result) -> Iterable[bytes | memoryview]:
        return spmf_lines(result.patterns)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        times = [SECOND, 2 * SECOND] * 2
        return pa.table({"session": list("1122"), "time": times, "item": list("abab")}), {"min_support": 2}


class _SessionPredictor(Predictor[SessionSettings]):
    """Reads each session as a trail, whose symbols are the codes of its items."""

    step = "item"

    def __init__(self, kind: SessionKind[Any]) -> None:
        self._kind = kind

    def trails(self, units: Runs, settings: SessionSettings) -> Runs:
        sessions = SequenceDatabase.of(units)
        if settings.merge_repeats:
            sessions = without_repeats(sessions, has_itemsets=self._kind.has_itemsets)
        columns = {"symbol": sessions.items.astype(np.int64), "time": sessions.times}
        if self._kind.has_itemsets and not (opens := sessions.opens(sessions.times)).all():
            return Runs(columns | {"opens": opens}, sessions.starts, sessions.origins)
        return Runs(columns, sessions.starts, sessions.origins)

    def named(self, text: str, snapshot: Snapshot[SessionSettings]) -> list[int] | None:
        """Look up an item by its name, or by the text that events give before `rewrite` and `ignore`."""
        names = snapshot.names("item")
        if (code := names.code_of(text)) >= 0:
            return [code]
        if "," in text:  # a rule that ends in .* would take a whole list for one item
            return None
        events = renamed(pa.table({"item": [text]}), snapshot.settings.rewrite, snapshot.settings.ignore)
        codes = list(map(names.code_of, events["item"].to_pylist()))
        return None if -1 in codes else codes

    def described(self, symbols: Ints, snapshot: Snapshot[SessionSettings]) -> list[dict[str, Any]]:
        names = snapshot.names("item")
        return [{"item": names[code]} for code in symbols.tolist()]

    def merges_repeats(self, settings: SessionSettings) -> bool:
        return settings.merge_repeats


class SequenceKind(SessionKind[SequenceQuery]):
    name = "sequences"
    has_itemsets = True

    def sequence_numberer(self, settings: SessionSettings, origin: Origin) -> SequenceNumberer:
        return ClickNumberer(origin, with_ranks=False)

    def derive(self, events: pa.Table, settings: SessionSettings) -> pa.Table:
        return super().derive(events.drop_columns({"seq"} & set(events.column_names)), settings)

    def prepare(self, stretches: Runs, settings: SessionSettings) -> Runs:
        """Make each element a set. The window has its items in order, but twice if two users or `rewrite` gave one."""
        if not settings.rewrite and not {"session", "user"} <= stretches.columns.keys():
            return stretches
        events = SequenceDatabase.of(stretches)
        kept = events.opens(events.times, events.items)
        return Runs(
            take_rows(stretches.columns, kept), starts_of(kept.view(np.int8))[stretches.starts], stretches.origins
        )

    def mine(self, snapshot: Snapshot[SessionSettings], query: SequenceQuery, executor: SearchExecutor) -> Result:
        if query.algorithm == "auto":
            return super().mine(snapshot, query, executor)
        from trodden.core.sequences.classic.methods import search_classic  # most runs never need these kernels

        database, task = self.whole_database(snapshot, query, executor), MiningTask.of(query)
        found, passes = search_classic(database, snapshot.names("item"), task, executor)
        result = self.answer(found, len(database), snapshot, query, executor)
        return replace(result, extra={"passes": passes}) if query.explain else result

    def incremental(self, query: SequenceQuery) -> Counters[SessionSettings, SequenceQuery] | None:
        return super().incremental(query) if query.algorithm == "auto" else None

    def table(
        self, selection: Selection, task: MiningTask, units: int, executor: SearchExecutor
    ) -> tuple[pa.Table, int]:
        supports = selection.nodes["support"]
        if task.min_confidence is None:
            chosen, total = selection.best(task.query.top), selection.wanted.size
            sides = {"elements": _elements(selection, chosen, task)}
            ratio, wholes = "share", np.asarray(units)
        else:
            premises, chosen, total = best_rules(selection, task, executor)
            sides = {"if": _elements(selection, premises, task), "then": _elements(selection, chosen, task)}
            if task.looks_forward:
                skipped, lengths = (selection.nodes["length"][side].astype(np.int64) for side in (premises, chosen))
                new = spans(starts_of(lengths)[:-1] + skipped, lengths - skipped)
                sides["next"] = lists(lengths - skipped, sides["then"].values.take(new))
            ratio, wholes = "confidence", supports[premises]
        own = supports[chosen].astype(np.int64)
        return pa.table(sides | {"support": own, ratio: own / wholes}), total


def _elements(selection: Selection, chosen: Codes, task: MiningTask) -> pa.Array:
    """Return these nodes' patterns as lists of elements, each of which is a list of items."""
    patterns, items = selection.spelled(chosen, task)
    opens = np.append(patterns.steps & 1 == 0, True)
    firsts = np.arange(opens.size, dtype=np.int32)
    elements = pa.ListArray.from_arrays(firsts if opens.all() else firsts[opens], items)
    return pa.ListArray.from_arrays(starts_of(selection.nodes["length"][chosen]).astype(np.int32), elements)


class PathKind(SessionKind[PathQuery]):
    name = "paths"
    has_itemsets = False

    def fields(self, settings: SessionSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        return (*super().fields(settings, columns), SEQ_REPEAT)

    def sequence_numberer(self, settings: SessionSettings, origin: Origin) -> SequenceNumberer:
        return ClickNumberer(origin, with_ranks=True)

    def prepare(self, stretches: Runs, settings: SessionSettings) -> Runs:
        """Order the events of one time by `seq`. The window has them by item, and then by `seq`."""
        if "seq" not in stretches.columns:
            return stretches
        events, seq = SequenceDatabase.of(stretches), stretches["seq"]
        opens = events.opens(events.times)
        if opens.all():
            return stretches
        rows = np.arange(stretches.rows)
        tied = np.flatnonzero(~(opens & np.append(opens[1:], True)))
        rows[tied] = tied[np.lexsort((seq[tied], np.cumsum(opens[tied])))]
        return Runs(take_rows(stretches.columns, rows), stretches.starts, stretches.origins)

    def table(
        self, selection: Selection, task: MiningTask, units: int, executor: SearchExecutor
    ) -> tuple[pa.Table, int]:
        patterns, items = selection.spelled(selection.best(task.query.top), task)
        paths = pa.ListArray.from_arrays(patterns.starts.astype(np.int32), items)
        table = pa.table({"items": paths, "support": patterns.supports, "share": patterns.supports / units})
        return table, selection.wanted.size


def _why_none_frequent(database: SequenceDatabase, min_support: int, task: MiningTask) -> str:
    if not len(database):
        return "There are no sessions in this time range." if task.query.filters_time else "There are no sessions."
    by_occurrence = task.matching.by_occurrence
    supports = np.bincount(database.items) if by_occurrence else database.supports(int(database.items.max()) + 1)
    return f"No item has a support of {min_support:,}; the commonest has {supports.max():,}, so lower min_support."


def _why_none_wanted(min_support: int, task: MiningTask) -> str:
    query = task.query
    given = ["min_length"] * (query.min_length > 1) + ["min_confidence"] * bool(task.min_confidence)
    given += ["max_support"] * bool(query.max_support) + list(query.item_filters)
    return (
        f"No pattern with a support of {min_support:,} or more meets {' and '.join(given)}; loosen that or min_support."
    )
