"""Text in blocks of whole lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.arrays import strings
from trodden.connectors.decoded import Tally
from trodden.connectors.limits import MAX_ROW_LINES, MIB, size_text
from trodden.connectors.streams.sources import well_formed
from trodden.core.arrays import Ints

BLOCK_BYTES = 4 * MIB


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

    def source_of(self, line: int) -> str:
        return f"{self.name}:{self.first_line + line}"

    def locate(self, line: int) -> tuple[str, bytes]:
        return self.source_of(line), self.data[self.starts[line] : self.starts[line + 1]]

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
            self.offset += len(data)
            if not data.endswith(b"\n") and self.offset != end:
                data = self._with_last_line(data, stream, tally)
            if self._has_quotes and count_of(data, b'"') % 2:
                data += self._rest_of_quote(stream, end)
            data = well_formed(data if data.endswith(b"\n") else data + b"\n")
            block = Block(self._name, data, self._line, count_of(data, b"\n"), tally)
            self._line += block.line_count
            yield block

    def _next_line(self, stream: IO[bytes], most: int) -> bytes:
        line = stream.readline(most)
        self.offset += len(line)
        return line

    def _with_last_line(self, data: bytes, stream: IO[bytes], tally: Tally) -> bytes:
        """With the rest of the last line; or, if that is too long, with an empty line for it."""
        start = data.rfind(b"\n") + 1
        rest = self._next_line(stream, self._longest)
        if len(data) - start + len(rest) <= self._longest:
            return data + rest
        line = self._line + count_of(data, b"\n")
        detail = f"the line is longer than {size_text(self._longest)}"
        tally.reject("too_large", f"{self._name}:{line}", detail, data[start:])
        while rest and not rest.endswith(b"\n"):
            rest = self._next_line(stream, MIB)
        return data[:start] + b"\n"

    def _rest_of_quote(self, stream: IO[bytes], end: int | None) -> bytes:
        """The lines up to the one that closes an open quote."""
        rest = b""
        for _ in range(MAX_ROW_LINES):
            if rest.count(b'"') % 2 or len(rest) > MIB or (end is not None and self.offset >= end):
                break
            rest += self._next_line(stream, self._longest)
        return rest
