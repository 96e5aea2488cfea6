"""The store's file: its schema and migration, its lock, and the checks that refuse one that cannot be trusted."""

import os
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from trodden.connectors.store import alerts
from trodden.core.errors import UsageError

FILE_NAME = "trodden.db"
CACHE_FOLDER = "cache"
FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"trod")
# A new store is made in format 1 and then migrated, so that it cannot differ from an old one.
_FORMAT_1 = f"""
BEGIN;
-- Events at or before `edge` may have been deleted. `salt` is one or more keys for the digests in `forgotten`.
CREATE TABLE streams (name TEXT PRIMARY KEY, kind TEXT NOT NULL, edge INTEGER NOT NULL, salt BLOB NOT NULL);
-- `data` is as in blocks.py. `oldest` and `newest` are null when no event has a time. `held` ones are not yet due.
CREATE TABLE batches (
    id INTEGER PRIMARY KEY, stream TEXT NOT NULL, held INTEGER NOT NULL, events INTEGER NOT NULL,
    oldest INTEGER, newest INTEGER, columns TEXT NOT NULL, crc INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE INDEX batches_by_stream ON batches (stream, held, events, oldest, newest, columns);
CREATE TABLE positions (stream TEXT, key TEXT, position BLOB NOT NULL, PRIMARY KEY (stream, key));
CREATE TABLE forgotten (stream TEXT, digest BLOB, until INTEGER NOT NULL, PRIMARY KEY (stream, digest));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
# A store of format 1 may lack these tables, and means the same as if they were empty.
_OPTIONAL_TABLES = (
    # The `window` with which the stream last ran.
    "windows (stream TEXT PRIMARY KEY, length INTEGER NOT NULL)",
    # No event after `edge` is deleted before the clock says `until`.
    "pins (stream TEXT, until INTEGER, edge INTEGER NOT NULL, PRIMARY KEY (stream, until))",
    # Messages that were being decoded at repeated crashes.
    "set_aside (stream TEXT NOT NULL, time INTEGER NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL)",
)
_TO_FORMAT_2 = (
    *(f"CREATE TABLE IF NOT EXISTS {table}" for table in _OPTIONAL_TABLES),
    # A sealed batch is sorted and compressed.
    "ALTER TABLE batches ADD COLUMN sealed INTEGER NOT NULL DEFAULT 0",
    # A checkpoint is a window, kept outside the store, that has all batches up to a generation. New events get their
    # stream's generation, which each checkpoint raises.
    "ALTER TABLE batches ADD COLUMN generation INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE streams ADD COLUMN generation INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE checkpoints (stream TEXT PRIMARY KEY, generation INTEGER NOT NULL, name TEXT NOT NULL)",
    "DROP INDEX batches_by_stream",
    "CREATE INDEX batches_by_stream ON batches (stream, held, events, oldest, newest, columns, sealed, generation)",
    "PRAGMA user_version = 2",
)
_UNUSED_BYTES = 32 * 2**20
STREAM_TABLES = ("batches", "positions", "forgotten", "windows", "pins", "set_aside", "checkpoints")
"""The tables with a column `stream`."""


class InUse(UsageError):
    """A daemon, or another command, has the state folder."""


class Damaged(UsageError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"the store {path} is damaged ({cause}); restore a backup, or move it away to start empty")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the state folder, private, and keep other daemons out: WAL alone would admit them."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if all(path.name.startswith(FILE_NAME) for path in folder.iterdir()):  # made for us, perhaps for a backup
            with suppress(PermissionError):
                folder.chmod(0o700)
        _create_private(folder / "lock")
        lock = sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)
    except OSError as error:
        raise UsageError(f"cannot write to the state folder {folder}: {error.strerror}") from None
    with closing(lock):
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")  # SQLite's file locks are portable
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InUse(f"another trodden is using the state folder {folder}") from None
            raise UsageError(f"cannot lock the state folder {folder}: {error}") from None
        yield


def _create_private(path: Path) -> None:
    # Closing any descriptor of a file would drop this process's locks on it, so an existing one is left unopened.
    if not path.exists():
        path.touch(0o600)
    elif not os.access(path, os.W_OK):
        raise PermissionError(0, f"{path.name} is read-only")


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """Open or create the store, whose lock the caller holds. Nothing is written before it has passed its checks."""
    path = folder / FILE_NAME
    try:
        _create_private(path)
    except OSError as error:
        raise UsageError(f"cannot write to the state folder {folder}: {error.strerror}") from None
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        with refusing_damage(path):
            is_new = not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            if not is_new:
                _check_format(database, path)
                _check_pages(database, path)
            database.execute("PRAGMA page_size = 16384")
            for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                database.execute(f"PRAGMA {setting}")
            database.execute(f"PRAGMA journal_size_limit = {32 * 2**20}")
            if is_new:
                database.executescript(_FORMAT_1)
                with transaction(database):
                    migrate(database)
            try:
                alerts.unpack(database, folder)
            except OSError as error:
                raise UsageError(f"cannot restore the backup's alerts in {folder}: {error.strerror}") from None
    except UsageError:
        database.close()
        raise
    return database


def migrate(database: sqlite3.Connection) -> None:
    """Bring the store to the current format, within the caller's transaction. No event is touched."""
    if database.execute("PRAGMA user_version").fetchone()[0] == 1:
        for statement in _TO_FORMAT_2:
            database.execute(statement)


def shrink(database: sqlite3.Connection) -> None:
    """Give unused pages back to the file system, if they are most of the file. It happens whole or not at all."""
    pragmas = "freelist_count", "page_count", "page_size"
    unused, pages, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas)
    if 2 * unused > pages and unused * size > _UNUSED_BYTES:
        database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def remove_stale_caches(database: sqlite3.Connection, folder: Path, in_use: Collection[str] = ()) -> None:
    """Delete each window's cache in the state folder, unless the store has a checkpoint in it or it is in use."""
    kept = {name.partition("/")[0] for [name] in database.execute("SELECT name FROM checkpoints")} | {*in_use}
    for path in (folder / CACHE_FOLDER).glob("[0-9a-f]" * 16):
        if path.name not in kept:
            shutil.rmtree(path)


def open_for_reading(path: Path, *, check_pages: bool = True) -> sqlite3.Connection:
    """Open a store, also beside a running daemon. Checking its pages reads the whole file."""
    if not path.is_file():
        raise UsageError(f"there is no store at {path}")
    with refusing_damage(path):
        database = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None, check_same_thread=False
        )
        _check_format(database, path)
        if check_pages:
            _check_pages(database, path)
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Make the block's changes all or none. When it ends without an error, they are synced to the disk."""
    database.execute("BEGIN IMMEDIATE")
    try:
        yield
        database.execute("COMMIT")
    finally:
        if database.in_transaction:
            database.execute("ROLLBACK")


def truncate_wal(database: sqlite3.Connection) -> None:
    """Empty the write-ahead log, where deleted rows would otherwise stay readable."""
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a backup or another reader keeps the old data on disk; try again after it")


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into sentences for the user."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UsageError(f"cannot use the store {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise Damaged(path, error) from None


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise UsageError(f"{path} is not a store of trodden")
    if (format := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise UsageError(
            f"the store {path} has format {format}, and this trodden reads up to {FORMAT}; upgrade trodden"
        )


def _check_pages(database: sqlite3.Connection, path: Path) -> None:
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Damaged(path, verdict.splitlines()[-1])


def back_up(folder: Path, target: Path) -> None:
    """Write a consistent copy of the store with its alerts, without stopping the daemon."""
    # These are read first. What the events have raised since is then found again, and no alert is lost.
    stored_alerts = alerts.all_files(folder)
    with closing(open_for_reading(folder / FILE_NAME)) as database:
        try:
            target.touch(0o600, exist_ok=False)
        except OSError as error:
            raise UsageError(f"cannot create {target}: {error.strerror}") from None
        try:
            database.execute("VACUUM INTO ?", (str(target),))
            if stored_alerts:
                with closing(sqlite3.connect(target)) as backup:
                    alerts.pack(backup, stored_alerts)
            with target.open("rb+") as copy:
                os.fsync(copy.fileno())
        except BaseException as error:
            target.unlink()
            if isinstance(error, sqlite3.Error):
                raise OSError(f"cannot write {target}: {error}") from None
            raise
