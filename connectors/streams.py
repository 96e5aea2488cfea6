"""Files as streams of bytes: decompressed, in UTF-8, and in blocks of whole lines."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.arrays import strings
from trodden.connectors.decoded import Tally
from trodden.connectors.limits import (
    FREE_EXPANSION_BYTES,
    MAX_DOCUMENT_BYTES,
    MAX_EXPANSION,
    MAX_ROW_LINES,
    MIB,
    size_text,
)
from trodden.core.arrays import Ints
from trodden.core.errors import UsageError

BLOCK_BYTES = 4 * MIB
HEAD_BYTES = 64 * 1024
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma", rb"\x28\xb5\x2f\xfd": "zstd"}
_PACKING = re.compile(r"(\.(gz|bz2|xz|zst|\d+)|-\d{8,})+$", re.IGNORECASE)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _stream_of(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(chunks))


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, MIB), b"")


@dataclass(frozen=True)
class Source:
    """An open input, and a look at how it starts."""

    name: str
    """As the user knows it."""
    stream: IO[bytes]
    head: bytes
    is_plain: bool = True
    """Whether the stream's bytes are those of the file."""

    @staticmethod
    def of(name: str, stream: IO[bytes]) -> Source:
        """The input, decompressed if it is compressed."""
        source = Source._peeked(name, stream, is_plain=True)
        for magic, compression in _COMPRESSIONS.items():
            if re.match(magic, source.head):
                return Source._peeked(name, _stream_of(_expanded(source.stream, compression)), is_plain=False)
        return source

    @staticmethod
    def _peeked(name: str, stream: IO[bytes], *, is_plain: bool) -> Source:
        head = stream.read(HEAD_BYTES)
        if len(head) < HEAD_BYTES:
            stream = io.BytesIO(head)
        elif isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO) and stream.seekable():
            stream.seek(-len(head), io.SEEK_CUR)
        else:
            stream = _stream_of(chain([head], chunks_of(stream)))
        return Source(name, stream, head, is_plain)

    def as_text(self, encoding: str | None) -> Source:
        """In UTF-8, with lines that end in a line feed."""
        source = self
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        if encoding and not self.head.startswith(codecs.BOM_UTF8):
            source = self._changed(
                text.encode() for text in codecs.iterdecode(chunks_of(self.stream), encoding, "replace")
            )
        if b"\r" in source.head[:-1] and b"\n" not in source.head:
            source = source._changed(chunk.replace(b"\r", b"\n") for chunk in chunks_of(source.stream))
        return replace(source, head=source.head.removeprefix(codecs.BOM_UTF8))

    def _changed(self, chunks: Iterable[bytes]) -> Source:
        return Source._peeked(self.name, _stream_of(chunks), is_plain=False)

    def whole(self) -> bytes:
        chunks = []
        for chunk in chunks_of(self.stream):
            chunks.append(chunk)
            check_document_size(len(chunks) * MIB)
        return b"".join(chunks)

    def seekable(self) -> IO[bytes]:
        return self.stream if self.stream.seekable() else io.BytesIO(self.whole())


def bare_name(name: str) -> PurePath:
    """The path without the endings of compression and rotation, as in a.csv.1.gz."""
    path = PurePath(name)
    bare = _PACKING.sub("", path.name)
    return path.with_name(bare) if PurePath(bare).suffix else path


def check_document_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise UsageError(f"it holds over {size_text(MAX_DOCUMENT_BYTES)} in one piece; use CSV, JSON Lines or Parquet")


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise UsageError(f"it expands to over {MAX_EXPANSION} times its size; if that is right, unpack it first")


def _expanded(stream: IO[bytes], compression: str) -> Iterator[bytes]:
    packed = unpacked = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed
        while chunk := stream.read(HEAD_BYTES):
            packed += len(chunk)
            yield chunk

    inner = _stream_of(counted())
    library = None if compression == "zstd" else import_module(compression)
    for chunk in _unpacked(library.open(inner) if library else pa.CompressedInputStream(inner, compression)):
        unpacked += len(chunk)
        check_expansion(packed, unpacked)
        yield chunk


def _unpacked(stream: IO[bytes]) -> Iterator[bytes]:
    try:
        yield from chunks_of(stream)
    except UsageError:
        raise
    except Exception as error:  # each library has errors of its own, with no common base
        raise UsageError(f"it is damaged or cut short ({error})") from None


def guarded(member: IO[bytes]) -> IO[bytes]:
    """A member of an archive, whose damage is a UsageError."""
    return _stream_of(_unpacked(member))


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, the last one also with its line feed."""

    name: str
    data: bytes
    first_line: int
    line_count: int
    tally: Tally
    """What was left out of them."""

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n")) + 1])

    def lines(self) -> pa.Array:
        return strings(self.data, self.starts)

    def locate(self, line: int) -> tuple[str, bytes]:
        return f"{self.name}:{self.first_line + line}", self.data[self.starts[line] : self.starts[line + 1]]

    def reject(self, lines: Sequence[int] | Ints, reason: str, detail: str) -> None:
        def describe(line: int) -> tuple[str, str, bytes]:
            source, text = self.locate(line)
            return source, detail, text

        self.tally.reject_each(reason, lines, describe)

    def after(self, lines: int) -> Block:
        """Without the first lines."""
        start = 0
        for _ in range(lines):
            start = self.data.index(b"\n", start) + 1
        return Block(self.name, self.data[start:], self.first_line + lines, self.line_count - lines, self.tally)


def count_of(data: bytes, letter: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(letter))) if letter in data else 0


class Splitter:
    """Cuts a file into blocks, and can go on later where it stopped."""

    def __init__(self, name: str, longest: int, *, has_quotes: bool) -> None:
        self._name = name
        self._longest = longest
        self._has_quotes = has_quotes
        self._line = 1
        self.offset = 0
        """How many of the stream's bytes are in the blocks so far."""

    def blocks(self, stream: IO[bytes], end: int | None = None) -> Iterator[Block]:
        """The blocks from the stream's position, which must be at `offset`, up to the end of a line at `end`."""
        while data := stream.read(BLOCK_BYTES if end is None else min(BLOCK_BYTES, end - self.offset)):
            tally = Tally()
            if not data.endswith(b"\n") and self.offset + len(data) != end:
                data = self._with_last_line(data, stream, tally)
            if self._has_quotes and count_of(data, b'"') % 2:
                data += self._rest_of_quote(stream, None if end is None else end - self.offset - len(data))
            self.offset += len(data)
            data = _valid(data.removeprefix(codecs.BOM_UTF8) if self._line == 1 else data)
            block = Block(self._name, data, self._line, count_of(data, b"\n"), tally)
            self._line += block.line_count
            yield block

    def _with_last_line(self, data: bytes, stream: IO[bytes], tally: Tally) -> bytes:
        start = data.rfind(b"\n") + 1
        data += stream.readline(max(1, self._longest + 1 - (len(data) - start)))
        if len(data) - start <= self._longest:
            return data
        source = self._at(data[:start])
        tally.reject("too_large", source, f"the line is longer than {size_text(self._longest)}", data[start:])
        self.offset += len(data) - start - 1
        while not data.endswith(b"\n") and (rest := stream.readline(MIB)):
            self.offset += len(rest)
            if rest.endswith(b"\n"):
                break
        return data[:start] + b"\n"

    def _at(self, before: bytes) -> str:
        line = self._line + before.count(b"\n")
        return f"{self._name}:{line}"

    def _rest_of_quote(self, stream: IO[bytes], room: int | None) -> bytes:
        """The lines up to the one that closes an open quote."""
        rest = b""
        for _ in range(MAX_ROW_LINES):
            if rest.count(b'"') % 2 or len(rest) > MIB or (room is not None and len(rest) >= room):
                break
            rest += stream.readline(self._longest)
        return rest


def _valid(data: bytes) -> bytes:
    ended = data if data.endswith(b"\n") else data + b"\n"
    return ended if ended.isascii() else ended.decode(errors="replace").encode()
