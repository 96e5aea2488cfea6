"""Files that are read, and then followed as they grow, rotate, appear or are replaced."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from trodden.connectors.decoded import Decoded, Tally, gathered, merged
from trodden.connectors.fields.checking import check_settings
from trodden.connectors.files import read_source
from trodden.connectors.formats import open_lines
from trodden.connectors.formats.base import LineFormat
from trodden.connectors.paths import explained, files_matching
from trodden.connectors.positions import Position, Stamp, for_store, from_store
from trodden.connectors.rotation import relocate, stamps_of
from trodden.connectors.streams.sources import Source
from trodden.core.errors import UsageError
from trodden.core.kind import Kind
from trodden.core.query import Settings
from trodden.core.times import HOUR, MINUTE, SECOND

QUIET = 10 * SECOND
"""How long a file must be unchanged to count as written."""


@dataclass(frozen=True)
class Followed:
    """Events, and the positions to store in the same transaction. None deletes a position."""

    decoded: Decoded
    positions: Mapping[str, bytes | None]


class _Failure(NamedTuple):
    stamp: Stamp | None
    time: int


class Follower:
    def __init__(
        self, patterns: Sequence[str], kind: Kind[Any, Any], settings: Settings, positions: Mapping[str, bytes]
    ) -> None:
        check_settings(kind, settings)
        self._patterns = list(map(os.path.normpath, patterns))
        self._kind = kind
        self._settings = settings
        self._positions = from_store(positions)
        # A file that gave nothing is read again at each start, since the settings may have been corrected.
        self._fruitless = {position.origin for position in self._positions.values() if not position.has_events}
        self._readers: dict[str, LineFormat] = {}
        self._failures: dict[str, _Failure] = {}
        self._rotated: set[str] = set()
        self._earlier: dict[str, Stamp] = {}

    def poll(self, now: int) -> Iterator[Followed]:
        """What is new. Each result must be stored before the next is asked for."""
        for group in gathered(self._changes(now), lambda followed: followed.decoded):
            positions = {key: held for followed in group for key, held in followed.positions.items()}
            yield Followed(merged([followed.decoded for followed in group]), positions)

    def _changes(self, now: int) -> Iterator[Followed]:
        matched: set[str] = set()
        for pattern in self._patterns:
            try:
                matched.update(files_matching(pattern))
            except OSError as error:
                yield from self._report(pattern, None, error, now)
        stamps = stamps_of(matched | {path for path, position in self._positions.items() if position.is_rotated})
        if moves := self._relocate(stamps, matched):
            yield Followed(Tally().decoded(), moves)
        for path, stamp in sorted(stamps.items(), key=lambda pair: pair[1].modified):
            if self._is_due(path, stamp, now):
                try:
                    yield from self._read(path, now)
                    self._failures.pop(path, None)
                except (UsageError, OSError) as error:
                    self._readers.pop(path, None)
                    yield from self._report(path, stamp, error, now)
        self._earlier = stamps
        self._failures = {path: f for path, f in self._failures.items() if path in stamps or f.time == now}
        # A reader holds its file's state, which can be built again if an idle file grows.
        self._readers = {p: r for p, r in self._readers.items() if p in stamps and now - stamps[p].modified < HOUR}

    def _is_due(self, path: str, stamp: Stamp, now: int) -> bool:
        if (failure := self._failures.get(path)) and failure.stamp == stamp:
            return abs(now - failure.time) > MINUTE
        position = self._positions.get(path)
        return not (position and position.is_done and position.stamp == stamp) or position.origin in self._fruitless

    def _report(self, path: str, stamp: Stamp | None, error: Exception, now: int) -> Iterator[Followed]:
        is_new = path not in self._failures
        self._failures[path] = _Failure(stamp, now)
        if is_new:
            tally = Tally()
            tally.reject("unreadable_file", _printable(path), _printable(explained(path, error)))
            yield Followed(tally.decoded(), {})

    def _relocate(self, stamps: dict[str, Stamp], matched: set[str]) -> dict[str, bytes | None]:
        """Let each position follow its file's content, and add the rotated files to the stamps."""
        before = self._positions
        after, unseen = relocate(before, stamps)
        self._positions = after
        self._rotated = {position.origin for position in after.values() if position.is_rotated}
        for path, stamp in stamps_of(unseen | (stamps.keys() - matched - after.keys())).items():
            after[path] = Position(f"{_printable(path)}.{stamp.modified}", stamp, is_rotated=True)
        changed = [path for path in before.keys() | after.keys() if before.get(path) is not after.get(path)]
        for path in changed:
            self._readers.pop(path, None)
        stamps |= {path: after[path].stamp for path in changed if path in after}
        return for_store({path: after.get(path) for path in changed})

    def _new_origin(self, path: str, stamp: Stamp) -> str:
        """The path, unless a rotated file has taken that name with it."""
        name = _printable(path)
        return f"{name}.{stamp.modified}" if any(origin.startswith(name) for origin in self._rotated) else name

    def _stored(self, path: str, position: Position, decoded: Decoded) -> Followed:
        self._positions[path] = position
        return Followed(decoded, for_store({path: position}))

    def _read(self, path: str, now: int) -> Iterator[Followed]:
        with Path(path).open("rb") as file:
            stamp = Stamp.of(os.fstat(file.fileno()))
            position = self._positions.get(path) or Position(self._new_origin(path, stamp), stamp)
            if position.stamp != stamp and not (
                stamp.inode == position.stamp.inode and position.is_start_of(file, stamp)
            ):
                return  # it changed just now; the next poll finds out how
            if position.origin in self._fruitless and not position.has_events:
                position = Position(position.origin, stamp, is_rotated=position.is_rotated)
            self._fruitless.discard(position.origin)
            position = replace(position, stamp=stamp, is_done=False)
            if reader := self._readers.pop(path, None) or self._line_reader(path, file, position, now):
                yield from self._read_lines(path, file, reader, position, now)
            elif self._earlier.get(path) == stamp or _is_quiet(stamp, now):
                yield from self._read_whole(path, file, position, now)

    def _read_whole(self, path: str, file: IO[bytes], position: Position, now: int) -> Iterator[Followed]:
        file.seek(0)
        for decoded in read_source(Source.of(_printable(path), file), position.origin, self._kind, self._settings, now):
            position = replace(position, has_events=position.has_events or decoded.events.num_rows > 0)
            yield Followed(decoded, {})
        position = replace(position.advanced(file, position.stamp.size), is_done=True)
        yield self._stored(path, position, Tally().decoded())

    def _line_reader(self, path: str, file: IO[bytes], position: Position, now: int) -> LineFormat | None:
        """A reader that has seen the file up to the position; none if the file can only be read whole."""
        reader = open_lines(_printable(path), file, position.origin, self._kind, self._settings, has_clock=True)
        if reader:
            for block in reader.splitter.blocks(file, position.offset):
                list(reader.decoder.feed(reader.parse(block), now))
        return reader

    def _read_lines(
        self, path: str, file: IO[bytes], reader: LineFormat, position: Position, now: int
    ) -> Iterator[Followed]:
        stamp, splitter = position.stamp, reader.splitter
        is_quiet = _is_quiet(stamp, now)
        end = stamp.size if is_quiet and position.is_finished else reader.end_of_rows(file, stamp.size, is_quiet)
        file.seek(splitter.offset)
        for block in splitter.blocks(file, end):
            decoded = list(reader.decoder.feed(reader.parse(block), now))
            if not reader.decoder.doubt:
                position = position.advanced(file, splitter.offset)
                position = replace(
                    position, is_done=position.offset == stamp.size, has_events=reader.decoder.has_events
                )
            if decoded:
                yield self._stored(path, position, merged(decoded))
        reader.decoder.finish()
        if reader.decoder.has_events:  # before that, a longer start may show another format or header
            self._readers[path] = reader
        if not position.is_done and (is_quiet or end == stamp.size):
            notes = [f"The last line of {reader.name} waits for its line break."] if end < stamp.size else []
            yield self._stored(path, replace(position, is_done=True), Tally().decoded(notes=notes))
        elif path in self._positions:
            self._positions[path] = position


def _printable(text: str) -> str:
    """File names need not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _is_quiet(stamp: Stamp, now: int) -> bool:
    return abs(now - stamp.modified) > QUIET
