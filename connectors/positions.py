"""How far a followed file has been read, and how to know it again."""

import os
import zlib
from collections.abc import Mapping
from typing import IO, NamedTuple

import msgspec

from trodden.connectors.limits import MIB

_TAIL_BYTES = 64 * 1024


class Stamp(NamedTuple):
    """What changes when a file does."""

    inode: int
    size: int
    modified: int
    changed: int

    @staticmethod
    def of(status: os.stat_result) -> "Stamp":
        return Stamp(status.st_ino, status.st_size, status.st_mtime_ns // 1000, status.st_ctime_ns)


class Position(msgspec.Struct, frozen=True):
    origin: str
    """The name under which the file was first read. It keeps it when it is renamed."""
    stamp: Stamp
    is_done: bool = False
    """Whether nothing is left to do while the file has this stamp."""
    is_rotated: bool = False
    has_events: bool = False
    offset: int = 0
    checksum: int = 0
    """Of all the bytes before the offset."""
    tail_checksum: int = 0
    whole_size: int = -1
    """The size with which it replaced another file."""

    @property
    def is_finished(self) -> bool:
        """Whether nobody is expected to add to it, so that its last line needs no line break."""
        return self.is_rotated or self.stamp.size == self.whole_size

    def advanced(self, file: IO[bytes], offset: int) -> "Position":
        checksum = _checksum(file, self.offset, offset, self.checksum)
        return msgspec.structs.replace(
            self, offset=offset, checksum=checksum, tail_checksum=_tail_checksum(file, offset)
        )

    def is_start_of(self, file: IO[bytes], stamp: Stamp) -> bool:
        """Whether the file still starts with what was read. Of a large one that just grew, only the end is compared."""
        if stamp.size < self.offset or _tail_checksum(file, self.offset) != self.tail_checksum:
            return False
        just_grew = stamp.inode == self.stamp.inode and stamp.size > self.stamp.size
        return (just_grew and self.offset > 16 * MIB) or _checksum(file, 0, self.offset) == self.checksum


def for_store(positions: Mapping[str, Position | None]) -> dict[str, bytes | None]:
    """A path need not be UTF-8, so its key has a letter for each byte."""
    return {
        os.fsencode(path).decode("latin-1"): msgspec.msgpack.encode(position) if position else None
        for path, position in positions.items()
    }


def from_store(stored: Mapping[str, bytes]) -> dict[str, Position]:
    return {
        os.fsdecode(key.encode("latin-1")): msgspec.msgpack.decode(held, type=Position) for key, held in stored.items()
    }


def _tail_checksum(file: IO[bytes], offset: int) -> int:
    return _checksum(file, max(0, offset - _TAIL_BYTES), offset)


def _checksum(file: IO[bytes], start: int, stop: int, checksum: int = 0) -> int:
    resume = file.tell()
    file.seek(start)
    for at in range(start, stop, MIB):
        checksum = zlib.crc32(file.read(min(MIB, stop - at)), checksum)
    file.seek(resume)
    return checksum
