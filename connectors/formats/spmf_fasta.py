"""SPMF and FASTA files, and plain lines of items. Each sequence is a session, and a position is a time in seconds."""

import re
import string
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.decoder import Decoder
from trodden.connectors.formats.base import LineFormat, batch_of
from trodden.connectors.formats.source import Block, Source
from trodden.connectors.limits import MAX_DOCUMENT_BYTES
from trodden.connectors.parsing.columns import Bytes, coded, content, flags, lengths_of, scalar, strings
from trodden.connectors.raw import RawBatch
from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel, unsigned
from trodden.core.times import SECOND

_LETTERS = string.ascii_letters.encode() + b"*.-"
_TAB, _RETURN, _SPACE, _MINUS, _ONE, _TWO = b"\t\r -12"


class _Sequences(LineFormat):
    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._mapping = self.own_mapping(["session", "time", "item"])
        # The first line tells a rotated file from the one that takes its name.
        first_line = source.head[:256].partition(b"\n")[0]
        self._prefix = f"{self.mapper.origin.name!a}:{zlib.crc32(first_line):x}:"

    def _columns(self, numbers: Ints, sessions: Codes, positions: Codes, items: pa.Array) -> dict[str, pa.Array]:
        names = pc.binary_join_element_wise(scalar(self._prefix), pa.array(numbers).cast(pa.string()), scalar(""))
        times = pa.array(np.multiply(positions, SECOND, dtype=np.int64)).view(pa.timestamp("us", "UTC"))
        return {"session": coded(sessions, names), "time": times, "item": items}


class Spmf(_Sequences):
    """A line is a sequence; -1 ends an element and -2 the sequence."""

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._item_names: dict[str, str] = {}

    def parse(self, block: Block) -> RawBatch:
        lines, numbers = self._data_lines(block)
        words, sessions, positions = _spmf_items(lines)
        items = pa.DictionaryArray.from_arrays(words.indices, self._named(words.dictionary), safe=False)
        columns = self._columns(numbers + block.first_line, sessions, positions, items)
        return batch_of(self._mapping, columns, block, lambda row: block.locate(int(numbers[sessions[row]])))

    def _data_lines(self, block: Block) -> tuple[pa.Array, Ints]:
        """Return the lines that are sequences, and their places in the block."""
        lines = block.lines()
        if not block.data.translate(None, b"0123456789 -\r\n"):
            return lines, np.arange(len(lines))
        names = re.findall(rb"(?m)^@ITEM=(\d+)=(.*\S)", block.data)
        self._item_names.update((number.decode(), name.decode()) for number, name in names)
        comments = flags(pc.match_substring_regex(lines, r"^\s*[#%@]"))
        extended = flags(pc.match_substring_regex(lines, r"<\d+>|\d[(\[]|SUtility")) & ~comments
        block.reject(
            np.flatnonzero(extended),
            "bad_row",
            "the line has SPMF's timestamps, values or utilities, which are not read",
        )
        kept = ~(comments | extended)
        return lines.filter(kept), np.flatnonzero(kept)

    def _named(self, texts: pa.Array) -> pa.Array:
        if not self._item_names:
            return texts
        return pa.array([self._item_names.get(text, text) for text in texts.to_pylist()], pa.string())


def _spmf_items(lines: pa.Array) -> tuple[pa.DictionaryArray, Codes, Codes]:
    """Return each item of these lines, its line, and the position of its element."""
    data = np.frombuffer(content(lines), np.uint8)
    letters, (ends, sessions, positions) = np.empty_like(data), np.zeros((3, data.size // 2 + len(lines) + 1), np.int32)
    count = _split(data, lengths_of(lines), letters, ends, sessions, positions)
    return strings(letters, ends[: count + 1]).dictionary_encode(), sessions[:count], positions[:count]


@kernel
def _split(data: Bytes, lengths: Codes, letters: Bytes, ends: Codes, sessions: Codes, positions: Codes) -> int:
    """Copy the words that are items to `letters`, end to end, and return their number."""
    count = used = end = 0
    for line in range(lengths.size):
        at, end, position, opens = end, end + lengths[line], 0, True
        while at < end:
            start = used
            while at < end and data[unsigned(at)] != _SPACE and not _TAB <= data[unsigned(at)] <= _RETURN:
                letters[unsigned(used)] = data[unsigned(at)]
                used, at = used + 1, at + 1
            at += 1
            if (
                used == start + 2
                and letters[unsigned(start)] == _MINUS
                and _ONE <= letters[unsigned(start + 1)] <= _TWO
            ):
                used, opens = start, True
            elif used > start:
                position, opens = position + opens, False
                ends[unsigned(count + 1)], sessions[unsigned(count)], positions[unsigned(count)] = used, line, position
                count += 1
    return count


class Lines(_Sequences):
    """A line is a sequence. Its items are between tabs, commas or semicolons, or else between spaces."""

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._separator = next((mark for mark in "\t,;" if mark.encode() in source.head), None)

    def parse(self, block: Block) -> RawBatch:
        lines = block.lines()
        pieces = pc.split_pattern(lines, self._separator) if self._separator else pc.ascii_split_whitespace(lines)
        words = pieces.values.dictionary_encode()
        is_item, codes = lengths_of(pc.utf8_trim_whitespace(words.dictionary)) > 0, words.indices.to_numpy()
        at = np.flatnonzero(is_item.take(codes))
        firsts = np.searchsorted(at, pieces.offsets.to_numpy()).astype(np.int32)
        sessions = np.repeat(np.arange(len(lines), dtype=np.int32), np.diff(firsts))
        positions = np.arange(1, at.size + 1, dtype=np.int32) - firsts.take(sessions)
        items = coded((is_item.cumsum(dtype=np.int32) - 1).take(codes.take(at)), words.dictionary.filter(is_item))
        columns = self._columns(block.first_line + np.arange(len(lines)), sessions, positions, items)
        return batch_of(self._mapping, columns, block, lambda row: block.locate(int(sessions[row])))


class Fasta(_Sequences):
    """A record is a sequence of letters, in either case."""

    longest_line = MAX_DOCUMENT_BYTES

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._record = 0
        self._length = 0

    def parse(self, block: Block) -> RawBatch:
        lines = block.lines()
        first_letters = np.frombuffer(block.data, np.uint8)[block.starts[:-1]]
        opens = first_letters == ord(">")
        kept = np.flatnonzero(~opens & (first_letters != ord(";")))
        lines = pc.ascii_trim_whitespace(lines.take(kept))
        if content(lines).translate(None, _LETTERS):
            lines = self._letters_only(lines, kept, block)
        lengths = pc.binary_length(lines).to_numpy()
        counts = np.bincount(opens.cumsum()[kept], lengths, opens.sum() + 1).astype(np.int64)
        sessions = np.repeat(np.arange(counts.size, dtype=np.int32), counts)
        positions = np.arange(1, sessions.size + 1, dtype=np.int32)
        positions -= np.repeat((counts.cumsum() - counts).astype(np.int32), counts)
        positions[: counts[0]] += self._length
        columns = self._columns(self._record + np.arange(counts.size), sessions, positions, _letters(content(lines)))
        self._record += counts.size - 1
        self._length = int(counts[-1]) + (self._length if counts.size == 1 else 0)

        def locate(row: int) -> tuple[str, bytes]:
            return block.locate(int(kept[np.searchsorted(lengths.cumsum(), row, "right")]))

        return batch_of(self._mapping, columns, block, locate, {"count": "occurrences"})

    def _letters_only(self, lines: pa.Array, numbers: Ints, block: Block) -> pa.Array:
        lines = pc.replace_substring_regex(lines, r"[\s\d]+", "")
        bad = flags(pc.match_substring_regex(lines, r"[^A-Za-z*.-]"))
        block.reject(numbers[bad], "bad_row", "the line has more than the letters of a sequence")
        return pc.if_else(bad, "", lines)


def _letters(data: bytes) -> pa.Array:
    data = data.upper()
    alphabet = bytes(letter for letter in _LETTERS if letter in data)
    codes = np.frombuffer(data.translate(bytes.maketrans(alphabet, bytes(range(len(alphabet))))), np.uint8)
    return coded(codes, pa.array(list(alphabet.decode()), pa.string()))
