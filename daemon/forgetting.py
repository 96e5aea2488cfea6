"""Erasing one device or user, and keeping them out when their events come again."""

import hashlib
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from ipaddress import ip_address
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.store.stream import StoredStream, stream_kinds, transaction
from trodden.core.arrays import Mask
from trodden.core.errors import UsageError, suggest
from trodden.core.events import times_of
from trodden.core.times import FOREVER, MINUTE
from trodden.daemon import clock

_IDENTITIES = ("device", "user", "session", "instance")


@dataclass(frozen=True)
class Forgotten:
    salt: bytes
    until: dict[bytes, int]
    """For the digest of each forgotten id, the time up to which its events are refused."""

    @staticmethod
    def of(stored: StoredStream) -> "Forgotten":
        return Forgotten(stored.salt, stored.forgotten())

    def digest(self, identity: str) -> bytes:
        return hashlib.blake2b(identity.encode(errors="replace"), key=self.salt, digest_size=16).digest()

    def among(self, events: pa.Table, in_future: Mask) -> Mask:
        refused = np.zeros(events.num_rows, np.bool_)
        for name in set(_IDENTITIES) & set(events.column_names) if self.until else ():
            ids = events[name].combine_chunks().dictionary_encode()
            until = [self._until(id or "") for id in ids.dictionary.to_pylist()]
            until_by_row = np.array([*until, -FOREVER])[ids.indices.cast(pa.int32()).fill_null(-1).to_numpy()]
            refused |= (times_of(events) <= until_by_row) | (in_future & (until_by_row != -FOREVER))
        return refused

    def _until(self, identity: str) -> int:
        names = {identity, identity[: identity.find(" ") + 1] or identity}
        return max(self.until.get(self.digest(name), -FOREVER) for name in names)


def erase(database: sqlite3.Connection, stream: str, identity: str) -> int:
    """Delete one id's events from the store, and return how many they were."""
    if stream not in (known := stream_kinds(database)):
        raise UsageError(f"the store has no stream {stream!r:.80}; {suggest(stream, known)}")
    stored, until, identity = StoredStream(database, stream), clock.now(), normalize("NFC", identity).strip()
    # A visitor in an access log is an address, a space and an agent.
    starts = [f"{identity} "] if _is_address(identity) else []

    def others(events: pa.Table) -> pa.Table:
        nonlocal until
        columns = [events[name].cast(pa.string()) for name in _IDENTITIES if name in events.column_names]
        if not columns:
            return events
        matches = [pc.equal(column, identity) for column in columns]
        matches += [pc.starts_with(column, start) for column in columns for start in starts]
        theirs = reduce(pc.or_, [match.fill_null(False) for match in matches])
        times = times_of(events.filter(theirs))
        until = int(times.max(where=times <= clock.now() + MINUTE, initial=until))
        return events.filter(pc.invert(theirs))

    with transaction(database):
        erased = stored.rewrite(others)
        for name in identity, *starts:
            stored.mark_forgotten(Forgotten.of(stored).digest(name), until)
    return erased


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(text))
    return False


def scrub(database: sqlite3.Connection) -> None:
    """Deleted rows stay in the write-ahead log until it is cut."""
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a backup or another reader keeps the old data on disk; try again after it")
