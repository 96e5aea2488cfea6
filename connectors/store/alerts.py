"""What reports must remember across a restart, in small files beside the store that are replaced whole.

They change at the pace of reports, so in the store's own file they would hold up the commits of events. A backup
is one file, so it has them in a table, which is unpacked when the backup is first opened as a store.
"""

import logging
import re
import shutil
import sqlite3
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from trodden.connectors.sinks import replace_file
from trodden.connectors.store.forgotten import Forgotten

FOLDER = "alerts"
_FILE = re.compile(r"topics\.msgpack|streams/\w[\w.-]*/\w[\w.-]*\.msgpack")
T = TypeVar("T")


class Emerged(msgspec.Struct, frozen=True):
    """The rows that have emerged and not faded."""

    keys: dict[bytes, int | None]
    """The JSON that identifies each, with the time since which it has been out of range."""
    schema: bytes | None
    names: dict[bytes, bytes] = {}
    """By the same keys, a JSON object with what people call each row, where its key does not say."""


class Missed(msgspec.Struct, frozen=True):
    """One message that a destination has not taken yet. Its rows are JSON objects, by the JSON that identifies them."""

    first: bool
    emerged: dict[bytes, bytes]
    faded: dict[bytes, bytes]
    dropped: int
    id: str

    def after_forgetting(self, forgotten: Forgotten) -> "Missed":
        """Keep only the rows of single devices that name none of the ids. Any other may have counted their events."""

        def stays(row: dict[str, object]) -> bool:
            return "device" in row and not any(value in forgotten.under(key) for key, value in row.items())

        emerged, faded = (
            {key: row for key, row in side.items() if stays(msgspec.json.decode(row))}
            for side in (self.emerged, self.faded)
        )
        return Missed(False, emerged, faded, self.dropped, self.id)


class Alerts(msgspec.Struct, frozen=True):
    digest: str = ""
    """Of the options under which the rows emerged."""
    emerged: Emerged | None = None
    missed: dict[str, list[Missed]] = {}
    """By the key of the destination, oldest first."""


def alerts_path(state: Path, stream: str, report: str) -> Path:
    return state / FOLDER / "streams" / stream / f"{report}.msgpack"


def topics_path(state: Path) -> Path:
    return state / FOLDER / "topics.msgpack"


def read(path: Path, shape: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=shape)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        logging.getLogger("trodden").warning("%s cannot be read, and is started anew: %s", path, error)
        return None


def write(state: Path, path: Path, value: object) -> None:
    (state / FOLDER).mkdir(0o700, exist_ok=True)
    replace_file(path, [msgspec.msgpack.encode(value)], durable=True)


def forget_alerts(state: Path, stream: str, forgotten: Forgotten, running: Container[str] = ()) -> None:
    """Erase ids from the stored alerts of a stream. The reports that are running erase their own."""
    for path in list((state / FOLDER).rglob(".trodden-*.tmp")):  # left by a crash
        path.unlink()
    for path in _files_of(state, stream):
        if path.stem not in running:
            stored = (read(path, Alerts) or Alerts()).missed
            missed = {to: [message.after_forgetting(forgotten) for message in some] for to, some in stored.items()}
            write(state, path, Alerts(missed=missed))


def keep_alerts(state: Path, stream: str, reports: Container[str]) -> None:
    """Delete the stored alerts of a stream's other reports."""
    for path in _files_of(state, stream):
        if path.stem not in reports:
            path.unlink()


def move_alerts(state: Path, old: str, new: str) -> None:
    """Give one stream's stored alerts to another. Where both have a report, the other's stay."""
    for path in _files_of(state, old):
        if not (target := alerts_path(state, new, path.stem)).exists():
            target.parent.mkdir(exist_ok=True)
            path.rename(target)
    drop_alerts(state, old)


def drop_alerts(state: Path, stream: str) -> None:
    for folder in {path.parent for path in _files_of(state, stream)}:
        shutil.rmtree(folder)


def all_files(state: Path) -> dict[str, bytes]:
    """Return the content of each file, by its path within the folder."""
    files = {}
    for path in (state / FOLDER).rglob("*.msgpack"):
        with suppress(FileNotFoundError):  # its report has just left the config
            files[path.relative_to(state / FOLDER).as_posix()] = path.read_bytes()
    return files


def pack(backup: sqlite3.Connection, files: Mapping[str, bytes]) -> None:
    with backup:
        backup.execute("CREATE TABLE IF NOT EXISTS alerts (path TEXT PRIMARY KEY, content BLOB NOT NULL)")
        backup.executemany("REPLACE INTO alerts VALUES (?, ?)", files.items())


def unpack(database: sqlite3.Connection, state: Path) -> None:
    """If the store is a restored backup, put its alerts in the place of any others. A crash midway loses nothing."""
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'alerts'").fetchone():
        shutil.rmtree(state / FOLDER, ignore_errors=True)
        for path, content in database.execute("SELECT path, content FROM alerts").fetchall():
            if _FILE.fullmatch(path):
                write(state, state / FOLDER / path, msgspec.Raw(content))
        database.execute("DROP TABLE alerts")


def _files_of(state: Path, stream: str) -> list[Path]:
    return [path for path in (state / FOLDER).glob("streams/*/*.msgpack") if path.parent.name == stream]
