"""Which files a user's paths, folders and globs mean, and what their names say."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from trodden.core.errors import UsageError

# Paths are strings where thousands are looked at twice a second.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH207

_UNFINISHED = (".tmp", ".part", ".crdownload", "~")
_PACKING = re.compile(r"(\.(gz|bz2|xz|zst|\d+)|-\d{8,})+$", re.IGNORECASE)


class Files(NamedTuple):
    given: str
    paths: list[Path]
    is_group: bool


def find_files(given: str) -> Files:
    path = Path(given).expanduser()
    if given == "-":
        return Files(given, [], is_group=False)
    try:
        if path.exists() and not path.is_dir():
            return Files(given, [path], is_group=False)
        if paths := files_matching(str(path)):
            return Files(given, list(map(Path, paths)), is_group=True)
    except OSError as error:
        raise UsageError(explained(given, error)) from None
    raise UsageError(f"{given}: {'the folder has no files' if path.is_dir() else 'there is no such file'}")


def files_matching(pattern: str) -> list[str]:
    """The files of a glob, and those within the folders that it matches."""
    matches = [pattern] if os.path.exists(pattern) else _glob(pattern)
    files = (file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match]))
    return sorted({file for file in files if os.path.isfile(file) and not file.endswith(_UNFINISHED)})


def _glob(pattern: str) -> list[str]:
    """Excel keeps a lock file, named with ~$, beside each open workbook."""
    return [match for match in glob.glob(pattern, recursive=True) if f"{os.sep}~$" not in os.sep + match]


def is_hidden(path: str) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) and part.strip(".") for part in path.split("/"))


def _walk(folder: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not is_hidden(name)]
        yield from (os.path.join(parent, name) for name in names if not is_hidden(name))


def bare_name(name: str) -> PurePath:
    """The path without the endings of compression and rotation, as in a.csv.1.gz."""
    path = PurePath(name)
    bare = _PACKING.sub("", path.name)
    return path.with_name(bare) if PurePath(bare).suffix else path


def explained(name: str, error: Exception) -> str:
    """The error as a sentence that starts with the file's name."""
    cause = (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)
    return cause if cause.startswith(name) else f"{name}: {cause}"
