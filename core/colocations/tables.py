"""Where the joins keep their tables of row instances: in memory, or in a scratch database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Protocol

from trodden.core.errors import UsageError

MAX_MEMORY_BYTES = 2**30
MAX_DISK_BYTES = 16 * 2**30
_PAGE_BYTES = 2**16


class Tables(Protocol):
    """Numbered tables, each in pieces."""

    def append(self, table: int, piece: bytes) -> None: ...
    def pieces(self, table: int) -> Iterator[bytes]: ...
    def drop(self, table: int) -> None: ...


class _MemoryTables:
    def __init__(self) -> None:
        self._tables: dict[int, list[bytes]] = {}
        self._bytes = 0

    def append(self, table: int, piece: bytes) -> None:
        self._bytes += len(piece)
        if self._bytes > MAX_MEMORY_BYTES:
            raise UsageError(
                f"the tables of join-z passed its memory limit of {MAX_MEMORY_BYTES / 2**30:g} GB; "
                "use algorithm join-d, which keeps them on disk, or auto, which needs none"
            )
        self._tables.setdefault(table, []).append(piece)

    def pieces(self, table: int) -> Iterator[bytes]:
        return iter(self._tables[table])

    def drop(self, table: int) -> None:
        self._bytes -= sum(map(len, self._tables.pop(table, ())))


class _DatabaseTables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES}; PRAGMA max_page_count = {MAX_DISK_BYTES // _PAGE_BYTES};
            PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF;
            CREATE TABLE piece (owner INTEGER, content BLOB); CREATE INDEX by_owner ON piece (owner);
        """)

    def append(self, table: int, piece: bytes) -> None:
        self._database.execute("INSERT INTO piece VALUES (?, ?)", (table, piece))

    def pieces(self, table: int) -> Iterator[bytes]:
        return (piece for (piece,) in self._database.execute("SELECT content FROM piece WHERE owner = ?", (table,)))

    def drop(self, table: int) -> None:
        self._database.execute("DELETE FROM piece WHERE owner = ?", (table,))


@contextmanager
def tables_for(algorithm: str) -> Iterator[Tables]:
    if algorithm == "join-z":
        yield _MemoryTables()
        return
    try:
        # SQLite deletes a database with no name as soon as it has opened it, so even a crash leaves no file.
        with closing(sqlite3.connect("")) as database:
            yield _DatabaseTables(database)
    except sqlite3.OperationalError as error:
        raise UsageError(
            f"join-d has no room for its tables, which may take {MAX_DISK_BYTES / 2**30:g} GB of the temporary folder "
            f"({error}); use algorithm auto, which needs none"
        ) from None
