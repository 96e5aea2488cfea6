"""Reading files, folders, archives, standard input and tables, once."""

# Paths are strings where thousands are looked at twice a second.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH118, PTH207

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from trodden.connectors.decoded import Decoded, Tally, gathered, merged
from trodden.connectors.decoder import Decoder
from trodden.connectors.formats import open_format
from trodden.connectors.plans import NotData, Planner
from trodden.connectors.presets import preset_named
from trodden.connectors.streams import Source, check_expansion, guarded
from trodden.core.errors import UsageError
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings

Progress = Callable[[int, int], None]
_NAMED_FILES = 3
_UNFINISHED = (".tmp", ".part", ".crdownload", "~")


def read_inputs(
    inputs: Sequence[Any], kind: Kind[Any, Any], settings: Settings, progress: Progress | None = None
) -> Iterator[Decoded]:
    """Decode paths (files, folders, globs, "-" for standard input) and pandas, Polars or Arrow tables."""
    check_settings(kind, settings)
    found = [find_files(os.fspath(given)) if isinstance(given, str | os.PathLike) else given for given in inputs]
    total = sum(path.stat().st_size for files in found if isinstance(files, Files) for path in files.paths)
    reading = _Reading(kind, settings, lambda done: progress(done, total) if progress else None)
    parts = (decoded for number, given in enumerate(found, 1) for decoded in reading.input(given, number))
    return map(merged, gathered(parts, lambda decoded: decoded))


def check_settings(kind: Kind[Any, Any], settings: Settings) -> None:
    """Refuse the decoding settings that no input could make right."""
    if settings.preset:
        preset_named(settings.preset)
    Planner(kind, settings, Origin("", is_file=False)).check()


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
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    files = (file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match]))
    return sorted({file for file in files if os.path.isfile(file) and not file.endswith(_UNFINISHED)})


def _is_hidden(path: str) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) and part.strip(".") for part in path.split("/"))


def _walk(folder: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        yield from (os.path.join(parent, name) for name in names if not _is_hidden(name))


def _cause(error: Exception) -> str:
    return (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)


def explained(name: str, error: Exception) -> str:
    """The error as a sentence that starts with the file's name."""
    cause = _cause(error)
    return cause if cause.startswith(name) else f"{name}: {cause}"


class _Reading:
    def __init__(self, kind: Kind[Any, Any], settings: Settings, report: Callable[[int], None]) -> None:
        self._kind = kind
        self._settings = settings
        self._report = report
        self._done = 0

    def input(self, given: Any, number: int) -> Iterator[Decoded]:
        if not isinstance(given, Files):
            return self._table(given, "table" if number == 1 else f"table {number}")
        if given.given == "-":
            return self._stream("stdin", "stdin", sys.stdin.buffer)
        return passing_over(map(self._file, given.paths)) if given.is_group else self._file(given.paths[0])

    def _table(self, data: Any, name: str) -> Iterator[Decoded]:
        from trodden.connectors.formats.tables import read_table

        if not hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
            raise UsageError(f"the data must be paths, or pandas, Polars or Arrow tables, not {type(data).__name__}")
        planner = Planner(self._kind, self._settings, Origin(name, is_file=True), {"@file": name})
        return Decoder(planner).decode_all(read_table(data, name, planner))

    def _file(self, path: Path) -> Iterator[Decoded]:
        try:
            with path.open("rb") as file:
                start, size = self._done, os.fstat(file.fileno()).st_size
                self._done += size
                for decoded in self._stream(str(path), os.path.abspath(path), file):
                    self._report(start + (min(file.tell(), size) if size else 0))
                    yield decoded
                self._report(self._done)
        except OSError as error:
            raise UsageError(explained(str(path), error)) from None

    def _stream(self, name: str, origin: str, stream: IO[bytes]) -> Iterator[Decoded]:
        try:
            yield from read_source(Source.of(name, stream), origin, self._kind, self._settings)
        except UsageError as error:
            raise (NotData if isinstance(error, NotData) else UsageError)(explained(name, error)) from None


def read_source(
    source: Source, origin: str, kind: Kind[Any, Any], settings: Settings, now: int | None = None, *, depth: int = 0
) -> Iterator[Decoded]:
    """Decode one whole file, which may be an archive of others."""
    if not source.head.strip():
        tally = Tally()
        tally.ignore("empty_file")
        yield tally.decoded()
    elif not is_archive(source):
        reader, source = open_format(source, origin, kind, settings, has_clock=now is not None)
        yield from reader.decoder.decode_all(reader.read(source), now or 0)
    elif depth:
        raise NotData("it is an archive within an archive")
    else:

        def read_member(name: str, stream: IO[bytes]) -> Iterator[Decoded]:
            try:
                member = Source.of(f"{source.name}/{name}", stream)
                yield from read_source(member, f"{origin}/{name}", kind, settings, now, depth=1)
            except UsageError as error:
                raise type(error)(explained(f"{source.name}/{name}", error)) from None

        yield from passing_over(read_member(name, stream) for name, stream in _members(source))


def is_archive(source: Source) -> bool:
    if source.head.startswith(b"PK\x03\x04"):
        return not any(
            part in source.head for part in (b"[Content_Types].xml", b"xl/work", b"opendocument.spreadsheet")
        )
    return source.head[257:262] == b"ustar"


def _members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile
    import zipfile

    try:
        if source.head.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(source.seekable()) as archive:
                members = archive.infolist()
                check_expansion(sum(m.compress_size for m in members), sum(m.file_size for m in members))
                for member in members:
                    if not member.is_dir() and not _is_hidden(member.filename):
                        yield member.filename, guarded(archive.open(member))
        else:
            with tarfile.open(fileobj=source.stream, mode="r|", bufsize=2**16) as tape:
                for entry in tape:
                    if entry.isfile() and not _is_hidden(entry.name) and (file := tape.extractfile(entry)):
                        yield entry.name, guarded(file)
    except (tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
        raise UsageError(f"the archive cannot be read ({error})") from None


def passing_over(files: Iterable[Iterator[Decoded]]) -> Iterator[Decoded]:
    """Decode a group of files, of which some may not be data. If none is, that is an error."""
    failures: list[NotData] = []
    has_events = False
    for file in files:
        try:
            for decoded in file:
                has_events |= decoded.events.num_rows > 0
                yield decoded
        except NotData as failure:
            failures.append(failure)
    if failures and not has_events:
        raise failures[len(failures) // 2]  # a README tends to come first or last
    if failures:
        tally = Tally()
        tally.ignore("other_file", len(failures))
        yield tally.decoded(notes=[f"Passed over {failure}." for failure in failures[:_NAMED_FILES]])
