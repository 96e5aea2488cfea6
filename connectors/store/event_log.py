"""What the store holds for one stream: batches of events, and the little state that goes with them.

A batch is one row of `batches`: a table (blocks.py) with a checksum, and the span of its times. Commits append small,
plain batches, and compaction merges those of like size, as in a size-tiered LSM tree. Once they have enough events,
the oldest are sealed: sorted by device or user and time, and compressed into one block. An event may be held twice,
since the window drops repeats.

Invariant: every event that was appended, is later than the `floor` and was not forgotten is in some batch.
The caller groups changes with `transaction`.
"""

import re
import secrets
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.connectors.store.blocks import compressed, plain, table_in
from trodden.connectors.store.database import STREAM_TABLES
from trodden.core.arrays import Mask
from trodden.core.errors import UsageError, suggest
from trodden.core.events import ID_COLUMNS, Retention, concat_events, times_of
from trodden.core.times import FOREVER, NO_TIME, iso

BLOCK_EVENTS = 2**18
_SLICE_EVENTS = 2**21
_SMALL_BATCH = 2**13
_MERGE_WIDTH = 32
_TURN_EVENTS = 2**16
_BATCH_OVERHEAD = 100  # reading a batch costs as much as this many events
_SALT_BYTES = 16


class StoredStream(NamedTuple):
    name: str
    kind: str
    events: int
    """Counting repeats."""

    def as_orphan(self) -> str:
        """Return what to tell the operator if this stream is not in the config."""
        return (
            f"the store has {self.events:,} events of the stream {self.name} ({self.kind}), which is not in the "
            f"config, so they never expire. Run `trodden rename {self.name} NEW` to keep them, or "
            f"`trodden drop {self.name}`"
        )


class Pin(NamedTuple):
    """Keeps the events after `edge` on disk until the clock says `until`, though they may have left the window."""

    until: int
    edge: int


class SetAside(NamedTuple):
    """A message that was being decoded at repeated crashes, and when it was given up on."""

    time: int
    topic: str
    payload: bytes


class Checkpoint(NamedTuple):
    """A window in a cache, which has the events of all batches up to a generation."""

    generation: int
    folder: str
    name: str


class Batch(NamedTuple):
    """Events in the form that they are stored in."""

    events: int
    oldest: int | None
    newest: int | None
    columns: str
    crc: int
    data: memoryview
    sealed: bool

    @staticmethod
    def of(events: pa.Table, *, sealed: bool) -> "Batch":
        times = times_of(events)
        times = times[times != NO_TIME]
        oldest, newest = (int(times.min()), int(times.max())) if times.size else (None, None)
        data = compressed(_in_order(events)) if sealed else plain(events)
        columns = ",".join(sorted(events.column_names))
        return Batch(events.num_rows, oldest, newest, columns, zlib.crc32(data), data, sealed)


class TimeSlice(NamedTuple):
    """The events with a time in `(after, until]`. NO_TIME counts as a time."""

    after: int
    until: int

    def holds(self, events: pa.Table) -> Mask:
        times = times_of(events)
        inside: Mask = (times > self.after) & (times <= self.until)
        return inside


def stored_streams(database: sqlite3.Connection) -> list[StoredStream]:
    events = "SELECT coalesce(sum(events), 0) FROM batches WHERE stream = name"
    return [StoredStream(*row) for row in database.execute(f"SELECT name, kind, ({events}) FROM streams ORDER BY name")]


def stored_stream(database: sqlite3.Connection, name: str) -> StoredStream:
    known = {stream.name: stream for stream in stored_streams(database)}
    if name not in known:
        raise UsageError(f"the store has no stream {name!r:.80}; {suggest(name, known)}")
    return known[name]


class EventLog:
    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self.name = name

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        """Run a statement in which `?1` is the stream's name."""
        return self._database.execute(statement, (self.name, *values))

    # The stream as a whole

    def register(self, kind: str) -> None:
        """Add the stream if it is new. Its kind may change only while it has no events."""
        salt = secrets.token_bytes(_SALT_BYTES)
        self._execute("INSERT OR IGNORE INTO streams VALUES (?1, ?2, ?3, ?4, 0)", kind, NO_TIME, salt)
        [stored] = self._execute("SELECT kind FROM streams WHERE name = ?1").fetchone()
        if stored != kind:
            if self._execute("SELECT 1 FROM batches WHERE stream = ?1").fetchone():
                raise UsageError(
                    f"the stream {self.name} is stored as {stored}, not {kind}; give the new one another name"
                )
            self._execute("UPDATE streams SET kind = ?2 WHERE name = ?1", kind)
            self._execute("DELETE FROM positions WHERE stream = ?1")
            self.set_checkpoint(None)

    def absorb(self, other: "EventLog") -> None:
        """Take all that another stream of this kind has. Where both follow a file, this one's position stays."""
        salts = b"".join([*self.salts(), *other.salts()])
        self._execute("UPDATE streams SET edge = ?2, salt = ?3 WHERE name = ?1", min(self.floor, other.floor), salts)
        # Together they may span more than the window. With no length known, the next start pins what falls outside.
        self._execute("DELETE FROM windows WHERE stream IN (?1, ?2)", other.name)
        self._execute("DELETE FROM checkpoints WHERE stream IN (?1, ?2)", other.name)
        self._execute("UPDATE streams SET generation = (SELECT max(generation) FROM streams) WHERE name = ?1")
        for table in STREAM_TABLES:
            self._execute(f"UPDATE OR IGNORE {table} SET stream = ?1 WHERE stream = ?2", other.name)
        other.drop()

    def rename(self, name: str) -> None:
        self._execute("UPDATE streams SET name = ?2 WHERE name = ?1", name)
        for table in STREAM_TABLES:
            self._execute(f"UPDATE {table} SET stream = ?2 WHERE stream = ?1", name)
        self.name = name

    def drop(self) -> None:
        self._execute("DELETE FROM streams WHERE name = ?1")
        for table in STREAM_TABLES:
            self._execute(f"DELETE FROM {table} WHERE stream = ?1")

    def columns(self) -> set[str]:
        """Return the names of the columns that any stored event has."""
        found = self._execute("SELECT DISTINCT columns FROM batches WHERE stream = ?1")
        return {name for [names] in found for name in names.split(",")}

    # Retention

    @property
    def floor(self) -> int:
        """The time up to which events may have been deleted. No window reaches behind it."""
        return int(self._execute("SELECT edge FROM streams WHERE name = ?1").fetchone()[0])

    def raise_floor(self, time: int) -> None:
        self._execute("UPDATE streams SET edge = ?2 WHERE name = ?1 AND edge < ?2", time)

    def newest(self) -> int:
        """Return the time of the newest event that is due, or NO_TIME."""
        [newest] = self._execute("SELECT max(newest) FROM batches WHERE stream = ?1 AND held = 0").fetchone()
        return NO_TIME if newest is None else int(newest)

    def edge(self, length: int | None) -> int:
        """Return the lower edge of a window of this length over the stored events. With no length, it is the floor."""
        return self.floor if length is None else max(self.floor, self.newest() - length)

    def window_length(self) -> int | None:
        """Return the `window` with which the stream last ran, if the store has it."""
        row = self._has("windows") and self._execute("SELECT length FROM windows WHERE stream = ?1").fetchone()
        return int(row[0]) if row else None

    def set_window_length(self, length: int) -> None:
        self._execute("REPLACE INTO windows VALUES (?1, ?2)", length)

    def pins(self) -> list[Pin]:
        return [Pin(*row) for row in self._execute("SELECT until, edge FROM pins WHERE stream = ?1")]

    def add_pin(self, pin: Pin) -> None:
        self._execute(
            "INSERT INTO pins VALUES (?1, ?2, ?3) ON CONFLICT (stream, until) DO UPDATE SET edge = min(edge, ?3)", *pin
        )

    def drop_pins(self, now: int) -> None:
        """Delete the pins whose time is up."""
        self._execute("DELETE FROM pins WHERE stream = ?1 AND until <= ?2", now)

    def count_between(self, after: int, until: int) -> int:
        """Count the events that are due and have a time in `(after, until]`, repeats included."""
        if until <= after:
            return 0
        inside = "oldest > ?2 AND newest <= ?3"
        query = f"SELECT total(events) FROM batches WHERE stream = ?1 AND held = 0 AND {inside}"
        count = int(self._execute(query, after, until).fetchone()[0])
        for id in self._ids(f"held = 0 AND newest > ?2 AND oldest <= ?3 AND NOT ({inside})", after, until):
            times = times_of(self.read(id))
            count += int(np.count_nonzero((times > after) & (times <= until)))
        return count

    # Followed files, forgotten ids, and messages that were set aside

    def positions(self) -> dict[str, bytes]:
        return dict(self._execute("SELECT key, position FROM positions WHERE stream = ?1"))

    def move_positions(self, positions: Mapping[str, bytes | None]) -> None:
        """Store how far followed files have been read. None deletes a position."""
        for key, position in positions.items():
            if position is None:
                self._execute("DELETE FROM positions WHERE stream = ?1 AND key = ?2", key)
            else:
                self._execute("REPLACE INTO positions VALUES (?1, ?2, ?3)", key, position)

    def salts(self) -> list[bytes]:
        """Return the keys of the digests in `forgotten`: the stream's own, then those of streams that it absorbed."""
        [joined] = self._execute("SELECT salt FROM streams WHERE name = ?1").fetchone()
        return [joined[start : start + _SALT_BYTES] for start in range(0, len(joined), _SALT_BYTES)]

    def forgotten(self) -> dict[bytes, int]:
        return dict(self._execute("SELECT digest, until FROM forgotten WHERE stream = ?1"))

    def mark_forgotten(self, digest: bytes, until: int) -> None:
        upsert = "ON CONFLICT (stream, digest) DO UPDATE SET until = max(until, ?3)"
        self._execute(f"INSERT INTO forgotten VALUES (?1, ?2, ?3) {upsert}", digest, until)

    def set_aside(self) -> list[SetAside]:
        query = "SELECT time, topic, payload FROM set_aside WHERE stream = ?1"
        return [SetAside(*row) for row in self._execute(query)] if self._has("set_aside") else []

    def add_set_aside(self, message: SetAside) -> None:
        self.drop_set_aside(message)
        self._execute("INSERT INTO set_aside VALUES (?1, ?2, ?3, ?4)", *message)

    def drop_set_aside(self, message: SetAside) -> None:
        self._execute(
            "DELETE FROM set_aside WHERE stream = ?1 AND topic = ?2 AND payload = ?3", message.topic, message.payload
        )

    # Checkpoints

    def checkpoint(self) -> Checkpoint | None:
        row = self._execute("SELECT generation, name FROM checkpoints WHERE stream = ?1").fetchone()
        names = row and re.fullmatch(r"(\w+)/(\w+)", row[1])
        return Checkpoint(row[0], *names.groups()) if names else None

    def set_checkpoint(self, checkpoint: Checkpoint | None) -> None:
        self._execute("DELETE FROM checkpoints WHERE stream = ?1")
        if checkpoint:
            self._execute("INSERT INTO checkpoints VALUES (?1, ?2, ?3 || '/' || ?4)", *checkpoint)

    def end_generation(self) -> int:
        """Return the current generation. Events that are appended from now on have a later one."""
        self._execute("UPDATE streams SET generation = generation + 1 WHERE name = ?1")
        return int(self._execute("SELECT generation - 1 FROM streams WHERE name = ?1").fetchone()[0])

    def events_after(self, generation: int) -> Iterator[pa.Table]:
        """Like `events`, for the batches that may have events of a later generation."""
        return map(self.read, self._ids("held = 0 AND generation > ?2", generation))

    # Events

    def append(self, events: pa.Table, *, held: bool = False) -> None:
        """Add events. `held` ones are ahead of the clock, and wait until they are due."""
        for start in range(0, events.num_rows, BLOCK_EVENTS):
            some = events.slice(start, BLOCK_EVENTS)
            self._insert(Batch.of(some, sealed=not held and 2 * some.num_rows > BLOCK_EVENTS), held)

    def _insert(self, batch: Batch, held: bool, generation: int | None = None) -> None:
        current = "(SELECT generation FROM streams WHERE name = ?1)"
        values = f"NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, coalesce(?10, {current}, 0)"
        self._execute(f"INSERT INTO batches VALUES ({values})", held, *batch, generation)

    def events(self, *, held_too: bool = False) -> Iterator[pa.Table]:
        """Yield the batches, oldest first, which is the quickest for a window."""
        return map(self.read, self._ids("held <= ?2", held_too))

    def read(self, id: int) -> pa.Table:
        return table_in(self._checked(id))

    def check(self) -> None:
        """Refuse the stream if any batch is damaged."""
        for id in self._ids("1"):
            self._checked(id)

    def _checked(self, id: int) -> bytes:
        query = "SELECT events, oldest, newest, crc, data FROM batches WHERE id = ?"
        events, oldest, newest, crc, data = self._database.execute(query, (id,)).fetchone()
        if not isinstance(data, bytes) or zlib.crc32(data) != crc:
            span = "" if oldest is None else f" from {iso(oldest)} to {iso(newest)}"
            raise sqlite3.DatabaseError(
                f"block {id} of {self.name}, with {events:,} events{span}, does not match its checksum"
            )
        return data

    def time_slices(self) -> list[TimeSlice]:
        """Divide all time into slices whose events fit in memory, if each batch is spread evenly over its span."""
        query = "SELECT events, oldest, newest FROM batches WHERE stream = ?1 AND oldest IS NOT NULL"
        events, oldest, newest = np.array(self._execute(query).fetchall(), np.int64).reshape(-1, 3).T
        times = np.linspace(oldest, newest, 64, axis=1).astype(np.int64).ravel()
        order = np.argsort(times)
        numbers = np.cumsum(np.repeat(events / 64, 64)[order]) // _SLICE_EVENTS
        cuts = np.unique(times[order][np.flatnonzero(np.diff(numbers))]).tolist()
        return [TimeSlice(*pair) for pair in pairwise([NO_TIME - 1, NO_TIME, *cuts, FOREVER])]

    def batches_in(self, part: TimeSlice, *, held_too: bool = False) -> list[int]:
        """Return the ids of the batches that may have events in a slice."""
        if part.until == NO_TIME:  # any batch with times may have events without one, too
            return self._ids("held <= ?2", held_too)
        return self._ids("held <= ?2 AND newest > ?3 AND oldest <= ?4", held_too, *part)

    def turns(self, *, held_too: bool = False, without: Container[int] = ()) -> list[list[int]]:
        """Return the ids of the batches, in groups that are each quick enough to handle between two commits."""
        groups: list[list[int]] = []
        room = 0
        for id, events in self._execute(
            "SELECT id, events FROM batches WHERE stream = ?1 AND held <= ?2 ORDER BY oldest, id", held_too
        ):
            if id not in without:
                if room <= 0:
                    groups.append([])
                    room = _TURN_EVENTS
                groups[-1].append(id)
                room -= events + _BATCH_OVERHEAD
        return groups

    def count(self) -> int:
        """Count the events that are due, repeats included."""
        return int(self._execute("SELECT total(events) FROM batches WHERE stream = ?1 AND held = 0").fetchone()[0])

    def held(self) -> tuple[int, int]:
        """Return how many events are not yet due, and the time of the first."""
        count, oldest = self._execute(
            "SELECT total(events), min(oldest) FROM batches WHERE stream = ?1 AND held = 1"
        ).fetchone()
        return int(count), FOREVER if oldest is None else oldest

    def take_held(self, until: int) -> pa.Table:
        """Remove and return some held batches that have events up to this time."""
        batches: list[pa.Table] = []
        for id in self._ids("held = 1 AND oldest <= ?2", until):
            batches.append(self._take(id))
            if sum(batch.num_rows for batch in batches) >= _SMALL_BATCH:
                break
        return concat_events(batches)

    def rewrite(self, kept: Callable[[pa.Table], pa.Table], ids: Iterable[int]) -> int:
        """Keep only some events of these batches, and return how many were removed."""
        removed = 0
        for id in ids:
            events = self.read(id)
            if (rest := kept(events)).num_rows < events.num_rows:
                self.replace([id], self._like(id, rest))
                removed += events.num_rows - rest.num_rows
        return removed

    def batches_to_compact(self, edge: int, slack: int) -> list[list[int]]:
        """Return groups to `merge`: each batch with events over `slack` behind the edge, or small ones of like size."""
        groups = [[id] for id in self._ids("held = 0 AND (newest <= ?2 OR oldest <= ?3)", edge, edge - slack)]
        tiers = defaultdict(list)
        small = "SELECT id, held, events, columns FROM batches WHERE stream = ?1 AND events < ?2 AND sealed = 0"
        for id, held, events, columns in [] if groups else self._execute(small, _SMALL_BATCH):
            tiers[held, columns, events.bit_length() // 5].append(id)
        return groups + [sorted(ids)[: 4 * _MERGE_WIDTH] for ids in tiers.values() if len(ids) >= _MERGE_WIDTH]

    def merge(self, ids: list[int], edge: int) -> None:
        """Make these batches one, without the events at or behind the edge."""
        events = concat_events([self.read(id) for id in ids])
        times = times_of(events)
        inside = Retention(FOREVER, edge).holds(times)
        self.raise_floor(int(times.max(where=~inside, initial=NO_TIME)))
        self.replace(ids, self._like(ids[0], events.filter(inside)))

    def batches_to_seal(self) -> list[int]:
        """Return the oldest plain batches that have the same columns and together fill a block, if any do."""
        query = "SELECT id, events, columns FROM batches WHERE stream = ?1 AND held = 0 AND sealed = 0 ORDER BY oldest"
        ids, counts = defaultdict(list), Counter[str]()
        for id, events, columns in self._execute(query).fetchall():
            ids[columns].append(id)
            counts[columns] += events
            if counts[columns] >= BLOCK_EVENTS:
                return ids[columns]
        return []

    def count_unsealed(self) -> int:
        return int(self._execute("SELECT total(events) FROM batches WHERE stream = ?1 AND sealed = 0").fetchone()[0])

    def replace(self, ids: list[int], batch: Batch | None) -> None:
        """Put one batch, or none, in the place of those that its events came from."""
        query = "SELECT held, generation FROM batches WHERE id = ?"
        held, generation = max(self._database.execute(query, (id,)).fetchone() for id in ids)
        for id in ids:
            self._delete(id)
        if batch:
            self._insert(batch, held, generation)

    def _like(self, id: int, events: pa.Table) -> Batch | None:
        """Make a batch of what is left of this one. A small rest is left plain, to be sealed with others."""
        [sealed] = self._database.execute("SELECT sealed FROM batches WHERE id = ?", (id,)).fetchone()
        sealed = bool(sealed) and events.num_rows * 32 >= BLOCK_EVENTS
        return Batch.of(events, sealed=sealed) if events.num_rows else None

    def _has(self, table: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone())

    def _ids(self, condition: str, *values: object) -> list[int]:
        rows = self._execute(f"SELECT id FROM batches WHERE stream = ?1 AND {condition} ORDER BY oldest, id", *values)
        return [id for [id] in rows]

    def _delete(self, id: int) -> None:
        self._database.execute("DELETE FROM batches WHERE id = ?", (id,))

    def _take(self, id: int) -> pa.Table:
        events = self.read(id)
        self._delete(id)
        return events


def _in_order(events: pa.Table) -> pa.Table:
    """Sort by device or user, and then by time, so that each row differs little from the one before."""
    events, order = events.combine_chunks(), np.argsort(times_of(events), kind="stable")
    if name := next((name for name in ID_COLUMNS if name in events.column_names), None):
        codes = np.asarray(events[name].chunk(0).dictionary_encode().indices.fill_null(0))[order]
        order = order[np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")]  # by radix if narrow
    return events.take(order)
