"""An input as a stream of bytes: decompressed and, if it is text, in UTF-8."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import webencodings  # type: ignore[import-untyped]
from xopen import xopen

from trodden.connectors.limits import MIB, check_document_size, check_expansion
from trodden.core.errors import UsageError

HEAD_BYTES = 64 * 1024
_PZSTD = b"P*M\x18"  # a skippable frame, by which xopen does not know Zstandard


class Source(NamedTuple):
    """An open input, and a look at how it starts."""

    name: str
    """As the user knows it."""
    stream: IO[bytes]
    head: bytes
    is_plain: bool
    """Whether the stream's bytes are those of the file, so that reading can go on at an offset."""

    @staticmethod
    def of(name: str, file: IO[bytes]) -> Source:
        """The input, decompressed if it is compressed."""
        head = file.read(HEAD_BYTES)
        packed = _stream_of(chain([head], chunks_of(file)))
        unpacked = xopen(packed, "rb", threads=0, format="zst" if head.startswith(_PZSTD) else None)
        if unpacked is not packed:
            return _derived(name, _within_expansion(unpacked, packed))
        if not file.seekable():
            return Source(name, packed, head, is_plain=True)
        file.seek(-len(head), io.SEEK_CUR)
        return Source(name, file, head, is_plain=True)

    def as_text(self, encoding: str | None) -> Source:
        """In UTF-8, with lines that end in a line feed. A byte-order mark overrides the encoding."""
        codec = codecs.lookup(encoding or "utf-8")
        head, found = webencodings.decode(self.head, webencodings.Encoding(codec.name, codec))
        if found.name == "utf-8" and ("\n" in head or "\r" not in head[:-1]):
            return self._replace(head=head.encode())
        # The wrapper closes its stream, and a followed file must stay open.
        text = io.TextIOWrapper(_stream_of(chunks_of(self.stream)), found.codec_info.name, "replace")
        source = _derived(self.name, iter(lambda: text.read(MIB).encode(), b""))
        return source._replace(head=well_formed(source.head))

    def whole(self) -> bytes:
        chunks = []
        for chunk in chunks_of(self.stream):
            chunks.append(chunk)
            check_document_size(len(chunks) * MIB)
        return b"".join(chunks)

    def seekable(self) -> IO[bytes]:
        return self.stream if self.stream.seekable() else io.BytesIO(self.whole())


def well_formed(text: bytes) -> bytes:
    """UTF-8 that Arrow and msgspec accept: bad bytes are replaced, and there is no byte-order mark."""
    return text if text.isascii() else text.decode("utf-8-sig", "replace").encode()


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, MIB), b"")


def guarded(member: IO[bytes]) -> IO[bytes]:
    """A member of an archive, whose damage is a UsageError."""
    return _stream_of(_unpacked(member))


def _unpacked(stream: IO[bytes]) -> Iterator[bytes]:
    try:
        yield from chunks_of(stream)
    except UsageError:
        raise
    except Exception as error:  # each library has errors of its own, with no common base
        raise UsageError(f"it is damaged or cut short ({error})") from None


def _within_expansion(unpacked: IO[bytes], packed: IO[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in _unpacked(unpacked):
        size += len(chunk)
        check_expansion(packed.tell(), size)
        yield chunk


def _derived(name: str, chunks: Iterable[bytes]) -> Source:
    stream = _stream_of(chunks)
    return Source(name, stream, stream.peek(), is_plain=False)


def _stream_of(chunks: Iterable[bytes]) -> io.BufferedReader[_Chunks]:
    return io.BufferedReader(_Chunks(chunks), HEAD_BYTES)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self._position += size
        return size
