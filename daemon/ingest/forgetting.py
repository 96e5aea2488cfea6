"""Erasing a device or user from the store, and keeping their events out when they come again.

What stays of an id is a tombstone: a keyed hash of it, with the time up to which its events are refused. An event with
no time cannot be placed before or after that, so each erased one gets a tombstone of its own, and any other is new.
"""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from ipaddress import ip_address
from itertools import combinations_with_replacement
from pathlib import PurePath
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.positions import from_store
from trodden.connectors.store.database import migrate, transaction
from trodden.connectors.store.event_log import EventLog, SetAside, stored_stream, stored_streams
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.arrays import Mask
from trodden.core.errors import UsageError, suggest
from trodden.core.events import ID_COLUMNS, UTC_OFFSET, is_annotation, times_of
from trodden.core.options.common import TAG_PREFIX
from trodden.core.times import FOREVER, MINUTE, NO_TIME
from trodden.daemon.runtime import clock

_WORD = re.compile(r"[^\W_]+")
_ANY_TAG = ""


@dataclass(frozen=True)
class Tombstones:
    salts: list[bytes]
    until: dict[bytes, int]
    """By digest, the time up to which events are refused."""

    @staticmethod
    def of(stored: EventLog) -> "Tombstones":
        return Tombstones(stored.salts(), stored.forgotten())

    def refused(self, events: pa.Table, in_future: Mask) -> Mask:
        """Flag the events that were forgotten. Those of a forgotten id that are `in_future` are among them."""
        if not self.until:
            return np.zeros(events.num_rows, np.bool_)
        until = np.full(events.num_rows, -FOREVER)
        for column, ids in _naming_columns(events).items():
            by_code = np.array([*(self._id_until(column, id or "") for id in ids.dictionary.to_pylist()), -FOREVER])
            until = np.maximum(until, by_code[_codes(ids)])
        times = times_of(events)
        refused: Mask = (times <= until) | (in_future & (until != -FOREVER))
        if (rows := np.flatnonzero(refused & (times == NO_TIME))).size:
            refused[rows] = [self._until(text) != -FOREVER for text in _row_texts(events.take(rows))]
        return refused

    def storable(self, positions: Mapping[str, bytes | None]) -> Mapping[str, bytes | None]:
        """Return these positions of followed files, with None for each file that is named after a forgotten id.

        Such a file is read from its start after a restart, and what was forgotten in it is refused again.
        """
        if not self.until:
            return positions
        return {key: None if held is None or self._names_an_id(key, held) else held for key, held in positions.items()}

    def _names_an_id(self, key: str, held: bytes) -> bool:
        [(path, position)] = from_store({key: held}).items()
        return any(self._until(name) != -FOREVER for file in {path, position.origin} for name in _ids_in(file))

    def _id_until(self, column: str, id: str) -> int:
        if is_annotation(column):
            return max(self._until(_in_tag(column, id)), self._until(_in_tag(_ANY_TAG, id)))
        address = id[: id.find(" ") + 1]
        return max(self._until(id), self._until(address)) if address else self._until(id)

    def _until(self, text: str) -> int:
        return max(self.until.get(_digest(text, salt), -FOREVER) for salt in self.salts)


@dataclass
class Erased:
    """What `forget` did. Events are counted with their repeats."""

    events: int = 0
    messages: int = 0
    """Of those that were set aside."""
    elsewhere: dict[str, int] = field(default_factory=dict)
    """The other streams that have these ids, with how many events."""
    by_tag: dict[str, int] = field(default_factory=dict)
    """How many of the events were erased only for a tag, by its name."""
    left_in_tags: dict[str, int] = field(default_factory=dict)
    """The tags in which an id that is a bare number was left, with how many events."""


class Erasure:
    """One call of `forget`. Call `begin`, then exhaust `steps`; commits may come between steps, but no compaction."""

    def __init__(self, database: sqlite3.Connection, stream: str, forgotten: Forgotten) -> None:
        self.stream = stream
        self._database, self._stored = database, EventLog(database, stream)
        self._ids, self._in_tags, tag = forgotten.ids, forgotten.in_tags, forgotten.tag
        # A visitor in an access log is an address, a space and an agent.
        self._prefixes = [f"{id} " for id in self._ids if _is_address(id)]
        self._tag = TAG_PREFIX + tag if tag else None
        self._tombstones = [_in_tag(self._tag or _ANY_TAG, id) for id in self._in_tags]
        self._tombstones += [] if tag else [*self._ids, *self._prefixes]
        self._turns: list[list[int]] = []
        self.erased = Erased()

    def begin(self) -> None:
        """Store the tombstones, and erase all but the events. What is committed after this is new data."""
        stored = self._stored
        stored_stream(self._database, stored.name)
        if self._tag and self._tag not in (columns := stored.columns()):
            tags = [column.removeprefix(TAG_PREFIX) for column in columns if _is_tag(column)]
            tag = self._tag.removeprefix(TAG_PREFIX)
            raise UsageError(f"no stored event of {stored.name} has the tag {tag!r:.80}; {suggest(tag, tags)}")
        with transaction(self._database):
            migrate(self._database)
            stored.set_checkpoint(None)
            self._mark(self._tombstones, clock.now())
            _drop_named_positions(stored)
            for message in filter(self._mentions_an_id, stored.set_aside()):
                stored.drop_set_aside(message)
                self.erased.messages += 1
        self._turns = stored.turns(held_too=True)

    def steps(self) -> Iterator[None]:
        """Erase the events, and count those in other streams. Each step is short, and a transaction of its own."""
        for ids in self._turns:
            with transaction(self._database):
                self.erased.events += self._stored.rewrite(self._without_theirs, ids)
            yield
        elsewhere = self.erased.elsewhere
        for name in [stream.name for stream in stored_streams(self._database) if stream.name != self._stored.name]:
            other = EventLog(self._database, name)
            for ids in other.turns(held_too=True):
                if count := sum(int(self._theirs(other.read(id), Erased()).sum()) for id in ids):
                    elsewhere[name] = elsewhere.get(name, 0) + count
                yield

    def _theirs(self, events: pa.Table, account: Erased) -> Mask:
        """Flag the events to erase, and count in `account` what the tags have to do with it."""
        theirs, columns = np.zeros(events.num_rows, np.bool_), _naming_columns(events)
        columns = {name: ids for name, ids in columns.items() if self._tag in (None, name)}
        for name, ids in columns.items():
            if _is_tag(name):
                _count(account.by_tag, name, found := _matching(ids, self._in_tags) & ~theirs)
                theirs |= found
            else:
                theirs |= _matching(ids, self._ids, self._prefixes)
        for name in filter(_is_tag, columns):
            _count(account.left_in_tags, name, _matching(columns[name], self._ids) & ~theirs)
        return theirs

    def _without_theirs(self, events: pa.Table) -> pa.Table:
        if not (theirs := self._theirs(events, self.erased)).any():
            return events
        times, now = times_of(events), clock.now()
        # A device's clock may run a little ahead of ours.
        if (latest := int(times.max(where=theirs & (times <= now + MINUTE), initial=now))) > now:
            self._mark(self._tombstones, latest)
        self._mark(_row_texts(events.filter(theirs & (times == NO_TIME))), NO_TIME)
        return events.filter(~theirs)

    def _mark(self, texts: list[str], until: int) -> None:
        salt = self._stored.salts()[0]
        for text in texts:
            self._stored.mark_forgotten(_digest(text, salt), until)

    def _mentions_an_id(self, message: SetAside) -> bool:
        """Search the message's bytes, since decoding it would crash."""
        spellings = {normalize(form, id) for id in self._ids for form in ("NFC", "NFD")}
        escaped = {json.dumps(text, ensure_ascii=ascii)[1:-1] for text in spellings for ascii in (False, True)}
        spellings |= escaped | {text.replace("/", r"\/") for text in escaped}
        whole = (message.topic.encode() + b"\n" + message.payload).lower()
        return any(text.encode(errors="replace").lower() in whole for text in spellings)


def apply_tombstones(stored: EventLog) -> None:
    """Erase all that a stream's tombstones would refuse, for when it has taken in another stream."""
    if (tombstones := Tombstones.of(stored)).until:
        soon = clock.now() + MINUTE
        for ids in stored.turns(held_too=True):
            stored.rewrite(lambda events: events.filter(~tombstones.refused(events, times_of(events) > soon)), ids)
        _drop_named_positions(stored)


def _drop_named_positions(stored: EventLog) -> None:
    storable = Tombstones.of(stored).storable(stored.positions())
    stored.move_positions({key: None for key, held in storable.items() if held is None})


def _digest(text: str, salt: bytes) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), key=salt, digest_size=16).digest()


def _in_tag(column: str, id: str) -> str:
    """Return the text of the tombstone that refuses an id in a tag, but not in a field."""
    return f"\0{column}\0{id}"


def _is_tag(column: str) -> bool:
    return is_annotation(column) and column != UTC_OFFSET


def _naming_columns(events: pa.Table) -> dict[str, pa.DictionaryArray]:
    """Return the columns that may name a person: the ids, and then the tags."""
    names = [name for name in ID_COLUMNS if name in events.column_names] + sorted(filter(_is_tag, events.column_names))
    return {name: events[name].combine_chunks().dictionary_encode() for name in names}


def _matching(ids: pa.DictionaryArray, wanted: list[str], prefixes: Sequence[str] = ()) -> Mask:
    matches = [pc.is_in(ids.dictionary, pa.array(wanted, pa.string()))]
    matches += [pc.starts_with(ids.dictionary, prefix).fill_null(False) for prefix in prefixes]
    by_code = reduce(pc.or_, matches).to_numpy(zero_copy_only=False)
    return np.append(by_code, False)[_codes(ids)] if by_code.any() else np.zeros(len(ids), np.bool_)


def _count(by_tag: dict[str, int], column: str, flags: Mask) -> None:
    if count := int(flags.sum()):
        tag = column.removeprefix(TAG_PREFIX)
        by_tag[tag] = by_tag.get(tag, 0) + count


def _codes(ids: pa.DictionaryArray) -> np.ndarray:
    """Return each row's place in the dictionary, or -1 where it has no id."""
    return np.asarray(ids.indices.cast(pa.int32()).fill_null(-1))


def _row_texts(events: pa.Table) -> list[str]:
    """Return a text for each event that is the same whenever it comes. A negative `seq` only orders events."""
    events = events.drop_columns(list(filter(is_annotation, events.column_names)))
    return [
        repr(sorted((name, v) for name, v in row.items() if v is not None and not (name == "seq" and v < 0)))
        for row in events.to_pylist()
    ]


def _ids_in(path: str) -> set[str]:
    """Return the ids that a file may be named after: those of its two folders, and each run of words in its name.

    A bare number within a longer name is left out, as it is far more often a date or the count of a rotation.
    """
    file = PurePath(normalize("NFC", path))
    name = file.name
    runs = (name[first.start() : last.end()] for first, last in combinations_with_replacement(_WORD.finditer(name), 2))
    folders = file.parent.parts[-2:]
    return {*folders, "/".join(folders), file.stem, name.partition(".")[0], *(run for run in runs if not run.isdigit())}


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(text))
    return False
