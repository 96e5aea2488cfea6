"""Which patterns emerged and which faded from one emission of a report to the next."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from trodden.connectors.store.alerts import Emerged
from trodden.core.answering.ask import before_having
from trodden.core.answering.having import far_from_holding, holding, measure
from trodden.core.answering.where import narrowed
from trodden.core.compare import periods
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Limit
from trodden.core.kinds import KINDS
from trodden.core.options.common import Query
from trodden.core.times import iso
from trodden.core.window.snapshot import Snapshot
from trodden.daemon.output.text import json_rows
from trodden.daemon.runtime.clock import Throttle

MOST_UNLISTED = 100_000
MOST_UNSENT = 100_000
_NAMES = ("name", "from", "to", "via", "step")  # an id alone would not tell people what has faded

Entries = dict[bytes, bytes]
"""JSON objects, by the JSON of what identifies their patterns."""


@dataclass(frozen=True)
class Changes:
    first: bool = False
    """Whether these start from nothing, and so replace whatever the reader knows."""
    emerged: Entries = field(default_factory=dict)
    faded: Entries = field(default_factory=dict)
    dropped: int = 0
    largest: int = 0
    """If these were joined from several emissions, the most entries that one of them had."""
    id: str = field(default_factory=lambda: secrets.token_hex(16), compare=False)
    """The same at each try to send these."""

    def __bool__(self) -> bool:
        return bool(self.first or self.emerged or self.faded)

    @property
    def size(self) -> int:
        return len(self.emerged) + len(self.faded)

    def followed_by(self, later: "Changes") -> "Changes":
        """Join these changes and later ones, for a destination that missed these."""
        if later.first or not self:
            return later
        if not later:
            return self
        largest = max(part.largest or part.size for part in (self, later))
        room = max(MOST_UNSENT, 2 * largest)
        emerged, lost = _joined(self.emerged, later.emerged, room)
        faded, also_lost = _joined(self.faded, later.faded, room)
        return Changes(self.first, emerged, faded, self.dropped + later.dropped + lost + also_lost, largest)

    def shown(self) -> dict[str, object]:
        emerged, faded = (msgspec.Raw(b"[%b]" % b",".join(side.values())) for side in (self.emerged, self.faded))
        shown: dict[str, object] = {"first": self.first, "emerged": emerged, "faded": faded}
        return shown | {"dropped": self.dropped} if self.dropped else shown


def _joined(earlier: Entries, later: Entries, room: int) -> tuple[Entries, int]:
    """Return the later entries after at most `room` earlier ones, and how many of the oldest did not fit."""
    kept = {key: entry for key, entry in earlier.items() if key not in later}
    excess = max(0, len(kept) - room)
    return {**dict(islice(kept.items(), excess, None)), **later}, excess


class _Verdict(NamedTuple):
    """What became of a pattern that is off the list."""

    holds: bool
    is_far_out: bool
    measures: Mapping[str, object]


class ChangeTracker:
    """Remembers the patterns that have emerged and not faded.

    One that drops off the list may be as frequent as ever, behind `top` or inside a longer one, so it is recounted.
    It fades with hysteresis: at once if it is far outside the frequency range, and else after `fade_after`.
    """

    def __init__(self, kind: str, query: Query, fade_after: int, known: Emerged | None = None) -> None:
        self._kind, self._query, self._fade_after = KINDS[kind].load(), query, fade_after
        entry = KINDS[kind].view(query.view)
        self._view, self._has_counts = entry.load(), entry.has_counts
        self._can_fade = entry.has_counts or entry.is_live
        self._is_first = known is None
        self._patterns: pa.Table | None = None
        self._schema = pa.ipc.read_schema(pa.py_buffer(known.schema)) if known and known.schema else None
        self._listed: dict[bytes, int] = {}
        self._unlisted: dict[bytes, int | None] = dict(known.keys) if known else {}
        """Longest off the list first, each with the time since which it has been out of range."""
        self._names: Entries = dict(known.names) if known else {}
        """What each was called when it emerged. By the time that it fades, the window may have no trace of it."""
        self._is_measured = True
        # Measuring reads the whole window, which a report with counters otherwise never does.
        self._throttle = Throttle(factor=3, longest=10)

    def known(self) -> Emerged:
        schema = self._schema.serialize().to_pybytes() if self._schema else None
        return Emerged(self._unlisted | dict.fromkeys(self._listed), schema, self._names)

    def step(self, patterns: pa.Table, snapshot: Snapshot[Any], now: int, executor: SearchExecutor) -> Changes:
        """Take the next emission's patterns. If this fails, nothing has changed."""
        listed, unlisted, emerged, is_measured = self._listed, dict(self._unlisted), {}, self._is_measured
        names = self._names
        if patterns is not self._patterns:
            identities = self._view.identities(patterns)
            self._schema = identities.schema if patterns.num_rows else self._schema
            listed = {key: row for row, key in enumerate(_objects(identities))}
            new = {key: row for key, row in listed.items() if key not in self._listed and key not in unlisted}
            if new:
                self._keep_known_keys(listed, new, patterns)
            rows = patterns.take(pa.array(new.values(), pa.int64()))
            emerged = _entries(list(new), rows, now)
            if new and self._can_fade and (naming := [name for name in _NAMES if name in rows.column_names]):
                names = names | dict(zip(new, _objects(rows.select(naming)), strict=True))
            unlisted = {key: unlisted.get(key) for key in (*unlisted, *self._listed) if key not in listed}
            is_measured = False
        faded: Entries = {}
        if not self._can_fade:  # a trip has no measure that could fade, so it just leaves the list
            unlisted.clear()
        is_due = not is_measured or any(self._is_overdue(since, now) for since in unlisted.values())
        if unlisted and is_due and not self._throttle.rest:
            with self._throttle.timed():
                faded = self._take_faded(unlisted, max(MOST_UNLISTED, len(listed)), snapshot, now, executor)
            is_measured = True
        changes, self._is_first = Changes(self._is_first, emerged, faded), False
        self._patterns, self._listed, self._unlisted, self._is_measured = patterns, listed, unlisted, is_measured
        self._names = {key: own for key, own in names.items() if key not in faded} if faded else names
        return changes

    def _keep_known_keys(self, listed: dict[bytes, int], new: dict[bytes, int], patterns: pa.Table) -> None:
        """List each new pattern that is only a known one, shifted, under the key with which that emerged."""
        known, keys = [key for key in (*self._listed, *self._unlisted) if key not in listed], list(new)
        rows = patterns.take(pa.array(new.values(), pa.int64())) if known else patterns.slice(0, 0)
        for row, number in self._view.successors(self._query, map(msgspec.json.decode, known), rows).items():
            del new[keys[row]]
            listed[known[number]] = listed.pop(keys[row])

    def _is_overdue(self, out_since: int | None, now: int) -> bool:
        return out_since is not None and now - out_since >= self._fade_after

    def _take_faded(
        self, unlisted: dict[bytes, int | None], room: int, snapshot: Snapshot[Any], now: int, executor: SearchExecutor
    ) -> Entries:
        """Measure the unlisted patterns, and take out those that have faded or for which there is no room."""
        keys, gone = list(unlisted), set()
        verdicts = dict(zip(keys, self._verdicts(keys, snapshot, self._query.at(now), executor), strict=True))
        for key, verdict in verdicts.items():
            since = unlisted[key]
            unlisted[key] = None if verdict.holds else now if since is None else since
            if self._is_overdue(unlisted[key], now) or verdict.is_far_out:
                gone.add(key)
        untracked = set([key for key in keys if key not in gone][:-room])
        faded = {}
        for key in filter((gone | untracked).__contains__, keys):
            del unlisted[key]
            more = msgspec.json.decode(self._names.get(key, b"{}")) | ({"untracked": True} if key in untracked else {})
            faded[key] = msgspec.json.encode(
                msgspec.json.decode(key) | more | verdicts[key].measures | {"at": iso(now)}
            )
        return faded

    def _verdicts(
        self, keys: list[bytes], snapshot: Snapshot[Any], query: Query, executor: SearchExecutor
    ) -> list[_Verdict]:
        matching = narrowed(self._kind, snapshot, query)
        verdicts = self._recounted(keys, matching, query, executor) if self._has_counts else None
        if verdicts and not query.having:
            return verdicts
        rows = before_having(self._view, matching, query, executor).patterns
        numbers = {key: row for row, key in enumerate(_objects(self._view.identities(rows)))}
        found = [at for at, key in enumerate(keys) if key in numbers]
        rows = rows.take(pa.array([numbers[keys[at]] for at in found], pa.int64()))
        # A row that the search no longer finds cannot be shown to hold.
        verdicts = [v._replace(holds=False) for v in verdicts or [_Verdict(False, True, {})] * len(keys)]
        tested = {test.subject: measure(rows, test.subject).to_pylist() for test in query.having}
        holds, is_far_out = holding(rows, query.having), far_from_holding(rows, query.having)
        for row, at in enumerate(found):
            measures = {**verdicts[at].measures, **{name: values[row] for name, values in tested.items()}}
            verdicts[at] = _Verdict(bool(holds[row]), bool(is_far_out[row]), measures)
        return verdicts

    def _recounted(
        self, keys: list[bytes], matching: Snapshot[Any], query: Query, executor: SearchExecutor
    ) -> list[_Verdict]:
        query = periods(query, matching)[0] if query.compare else query
        identities = pa.Table.from_pylist(list(map(msgspec.json.decode, keys)), self._schema)
        measures, units = self._view.recount(matching, query, identities, executor)
        limits = self._view.limits(query, units)
        return [
            _Verdict(_is_in_range(values, limits), _is_far_out(values, limits), msgspec.json.decode(shown))
            for values, shown in zip(measures.to_pylist(), _objects(measures), strict=True)
        ]


def _is_in_range(values: Mapping[str, float | None], limits: Mapping[str, Limit]) -> bool:
    return all((value := values[name]) is not None and limit.holds(value) for name, limit in limits.items())


def _is_far_out(values: Mapping[str, float | None], limits: Mapping[str, Limit]) -> bool:
    return any((value := values[name]) is not None and limit.is_far_from(value) for name, limit in limits.items())


def _entries(keys: list[bytes], rows: pa.Table, now: int) -> dict[bytes, bytes]:
    return dict(zip(keys, _objects(rows.append_column("at", pa.repeat(iso(now), rows.num_rows))), strict=True))


def _objects(rows: pa.Table) -> list[bytes]:
    return b"".join(json_rows(rows, "\n")).splitlines()
