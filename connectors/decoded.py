"""What comes of reading input: events, and an account of the rows that were rejected or left out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import NamedTuple, TypeVar

import pyarrow as pa

from trodden.core.arrays import Ints
from trodden.core.errors import UsageError, suggest
from trodden.core.events import concat_events
from trodden.core.options.common import TAG_PREFIX, Query

T = TypeVar("T")

_GATHERED_ROWS = 50_000
_NOTES_SHOWN = 5
_KEYS_SHOWN, _KEY_LENGTH = 30, 60
SAMPLES_PER_REASON = 5
SAMPLE_LENGTH = 200
NO_EVENTS = pa.Table.from_arrays([], [])


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False


@dataclass(frozen=True)
class Rejection:
    reason: str
    """One of a small fixed set of words, such as bad_time: it becomes a metric's label."""
    source: str
    """`file:line`, or a topic."""
    detail: str
    """One sentence that names the cause."""
    input: str
    """The start of the row or message."""


class Skip(NamedTuple):
    """A sample of what a rule leaves out. It has no values, since a rule may be there to keep them out."""

    rule: str
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"the rule is '{self.rule}'" + (
            f", and a sample has the keys {', '.join(self.keys)}" if self.keys else ""
        )


@dataclass(frozen=True, eq=False)
class Decoded:
    events: pa.Table
    """Completed and screened; see `core.events`. With no rows, it may have no columns."""
    rejected: Counter[str] = field(default_factory=Counter)
    samples: list[Rejection] = field(default_factory=list)
    """The first few rejections for each reason."""
    ignored: Counter[str] = field(default_factory=Counter)
    """What was left out on purpose, such as a status message or a request for a style sheet."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """Query defaults that the format implies, where the kind has the option."""
    notes: tuple[str, ...] = ()
    """Sentences for the user, such as which file was passed over."""
    skips: dict[str, Skip] = field(default_factory=dict)
    """A sample for each rule that left out rows as `skipped`."""
    columns: frozenset[str] = frozenset()
    """If tags are asked for, the names of the input's columns and of the annotations that were found."""
    absent: Mapping[str, str] | None = None
    """The names in the settings that none of these rows has, each with the message for it. None with no rows."""
    messages: Ints | None = None
    """In a batch of messages that has events, the number of each event's message."""
    assumes_utc: bool = False
    """Whether times with no offset were read as UTC, for lack of `input_timezone`."""


def doubt_of_zone(read: "Decoded | InputSummary", query: Query) -> str | None:
    """Someone who asks by a local clock may well have local times, and UTC would shift every hour of the answer."""
    if not read.assumes_utc or str(query.timezone) == "UTC":
        return None
    return f"Times with no offset count as UTC unless input_timezone is set; set it to {query.timezone} or to UTC."


class RefusedBody(UsageError):
    """An HTTP body of which nothing can be read. It is counted as one rejection."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Rejections:
    """The account of one batch, as it is being decoded."""

    def __init__(self) -> None:
        self.rejected: Counter[str] = Counter()
        self.samples: list[Rejection] = []
        self.ignored: Counter[str] = Counter()
        self.skips: dict[str, Skip] = {}

    def reject(self, reason: str, source: str, detail: str, text: str | bytes = "") -> None:
        if self.rejected[reason] < SAMPLES_PER_REASON:
            start = text[:SAMPLE_LENGTH]
            shown = start if isinstance(start, str) else start.decode(errors="replace")
            self.samples.append(Rejection(reason, source, detail, shown.rstrip("\r\n")))
        self.rejected[reason] += 1

    def reject_each(
        self, reason: str, rows: Sequence[int] | Ints, describe: Callable[[int], tuple[str, str, str | bytes]]
    ) -> None:
        """Only the rows that become samples are described, by their source, the cause and their text."""
        for row in rows[:SAMPLES_PER_REASON]:
            self.reject(reason, *describe(int(row)))
        if len(rows) > SAMPLES_PER_REASON:
            self.rejected[reason] += len(rows) - SAMPLES_PER_REASON

    def ignore(self, reason: str, count: int = 1) -> None:
        if count:
            self.ignored[reason] += count

    def skip(self, rule: str, keys: Iterable[str] = (), count: int = 1) -> None:
        """Leave out rows with these keys, as a rule of `skip_if` or of a preset says."""
        self.ignore("skipped", count)
        if count and rule not in self.skips:
            self.skips[rule] = Skip(rule, tuple(key[:_KEY_LENGTH] for key in islice(keys, _KEYS_SHOWN)))

    def add(self, other: "Rejections | Decoded") -> None:
        self.samples = _first_few([*self.samples, *other.samples])
        self.rejected.update(other.rejected)
        self.ignored.update(other.ignored)
        self.skips = other.skips | self.skips

    def decoded(
        self, events: pa.Table = NO_EVENTS, defaults: Mapping[str, object] = {}, notes: Iterable[str] = ()
    ) -> Decoded:
        notes = tuple(dict.fromkeys(notes))
        return Decoded(events, self.rejected, self.samples, self.ignored, defaults, notes, self.skips)


def _first_few(samples: list[Rejection]) -> list[Rejection]:
    seen: Counter[str] = Counter()
    kept = []
    for sample in samples:
        seen[sample.reason] += 1
        if seen[sample.reason] <= SAMPLES_PER_REASON:
            kept.append(sample)
    return kept


def merged(parts: Sequence[Decoded]) -> Decoded:
    if len(parts) == 1:
        return parts[0]
    rejections = Rejections()
    for part in parts:
        rejections.add(part)
    tables = [part.events for part in parts if part.events.num_rows]
    defaults = {name: value for part in parts for name, value in part.defaults.items()}
    notes = (note for part in parts for note in part.notes)
    joined = rejections.decoded(concat_events(tables) if tables else NO_EVENTS, defaults, notes)
    absent = reduce(_absent_in_both, (part.absent for part in parts), None)
    columns, assumes_utc = frozenset().union(*(p.columns for p in parts)), any(p.assumes_utc for p in parts)
    return replace(joined, columns=columns, absent=absent, assumes_utc=assumes_utc)


def _absent_in_both(one: Mapping[str, str] | None, other: Mapping[str, str] | None) -> Mapping[str, str] | None:
    if one is None or other is None:
        return other if one is None else one
    return {name: message for name, message in one.items() if name in other}


def gathered(parts: Iterable[T], decoded_of: Callable[[T], Decoded]) -> Iterator[list[T]]:
    """Small parts in groups, since each costs a fixed amount to store and to add to a window."""
    group: list[T] = []
    rows = 0
    for part in parts:
        group.append(part)
        rows += decoded_of(part).events.num_rows
        if rows >= _GATHERED_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


class InputSummary:
    """What became of all the rows that `mine` or `replay` has read."""

    def __init__(self) -> None:
        self.accepted = 0
        self.repeated = 0
        """How many of the accepted events equal an earlier one, and so add nothing."""
        self.rejected: Counter[str] = Counter()
        self.ignored: Counter[str] = Counter()
        self.notes: dict[str, None] = {}
        self.defaults: dict[str, object] = {}
        """The query options that their formats imply."""
        self.columns: set[str] = set()
        self.assumes_utc = False
        self._absent: Mapping[str, str] | None = None
        self._first: dict[str, Rejection] = {}
        self._skips: dict[str, Skip] = {}

    def add(self, decoded: Decoded, in_future: int = 0) -> None:
        self.accepted += decoded.events.num_rows - in_future
        self.rejected += decoded.rejected + Counter(in_future=in_future)
        self.ignored += decoded.ignored
        self.notes |= dict.fromkeys(decoded.notes)
        self.defaults |= decoded.defaults
        self.columns |= decoded.columns
        self.assumes_utc |= decoded.assumes_utc
        self._absent = _absent_in_both(self._absent, decoded.absent)
        self._skips = decoded.skips | self._skips
        for sample in decoded.samples:
            self._first.setdefault(sample.reason, sample)

    def require_events(self) -> None:
        if self.accepted:
            if self._absent:  # in a mix of formats, a name need only be right for one
                raise UsageError(next(iter(self._absent.values())))
            return
        if cause := self._commonest_cause():
            raise UsageError(f"no row is usable: {cause}")
        if self._skips:
            raise UsageError(f"no row is usable: {self}; {next(iter(self._skips.values()))}")
        raise UsageError(f"no row is usable: {self}" if self.rejected or self.ignored else "the input has no rows")

    def defaults_for(self, query: type[Query]) -> dict[str, object]:
        """Return those of the implied options that this kind of query has."""
        return {name: value for name, value in self.defaults.items() if name in query.declared()}

    def require_tags(self, tags: Iterable[str]) -> None:
        for tag in tags:
            if TAG_PREFIX + tag.lower() not in self.columns:
                known = {name.removeprefix(TAG_PREFIX) for name in self.columns} - {""}
                raise UsageError(f"the input has no column {tag!r:.80}; {suggest(tag, known, 30)}")

    def lines(self) -> list[str]:
        notes = list(self.notes)
        more = [f"and {len(notes) - _NOTES_SHOWN:,} more such notes"] if len(notes) > _NOTES_SHOWN else []
        cause = self._commonest_cause()
        return [*notes[:_NOTES_SHOWN], *more, *([cause] if cause else []), str(self)]

    def _commonest_cause(self) -> str | None:
        samples = (self._first[reason] for reason, _ in self.rejected.most_common() if reason in self._first)
        return next((f"{sample.source}: {sample.detail.removesuffix('.')}" for sample in samples), None)

    def __str__(self) -> str:
        parts = [f"read {self.accepted:,} event{'' if self.accepted == 1 else 's'}"]
        if self.repeated:
            parts[0] += f", {self.repeated:,} of them repeated"
        for verb, counts in (("rejected", self.rejected), ("left out", self.ignored)):
            if counts:
                reasons = (f"{count:,} {reason}{self._where(reason)}" for reason, count in counts.most_common())
                parts.append(f"{verb} {', '.join(reasons)}")
        return "; ".join(parts)

    def _where(self, reason: str) -> str:
        return f" (first at {self._first[reason].source})" if reason in self._first else ""
