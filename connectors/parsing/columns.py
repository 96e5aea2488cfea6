"""What all parsing of columns shares, and the parsing of ids, items and other texts.

A `read_*` function returns a `Read`: the values, with nulls for the empty and the bad ones, and flags for the bad ones
if there are any. Plain numbers and times are cast by Arrow. The others are grouped by `Layouts`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trodden.connectors.limits import MAX_TEXT_BYTES
from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.options.common import DecodingSettings

Bytes = NDArray[np.uint8]
Read = tuple[pa.Array, Mask | None]

DAMAGED = "\ufffd"
"""Stands for bytes that are not text, and for an object or a list where one value belongs."""
_IS_PLAIN_END = np.isin(np.arange(256), list(b"0123456789Z"))
_EMPTY_WORDS = frozenset((b"", *rb"- -- --- ? na n/a #n/a nan nat null none \n unavailable unknown missing".split()))
"""What spreadsheets, databases and Home Assistant write for a missing number or time."""
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_LONGEST_LAYOUT = 80
_PADDING = pc.TrimOptions(" \t\r\n\0\xa0\u200b\u3000\ufeff")


def array_of(values: list[Any], wanted: str) -> pa.Array:
    """Return Python values as an array that loses nothing that a field of the wanted type needs."""
    types = set(map(type, values)) - {type(None)}
    with suppress(pa.ArrowInvalid, OverflowError, UnicodeEncodeError):
        if types <= {str}:
            return pa.array(values, pa.string())
        if types == {int}:
            return pa.array(values, pa.int64())
        if types == {float} or (types == {int, float} and wanted == "number"):
            return pa.array(values, pa.float64())
    if wanted == "number":  # with an exponent, 1.234 is not open to being read as thousands
        values = [f"{value:.17e}" if type(value) is float else value for value in values]
    if wanted == "texts" and list in types:
        lists = [value if type(value) is list else [value] for value in values]
        return pa.array([list(map(text_of, texts)) for texts in lists], pa.list_(pa.string()))
    return pa.array(list(map(text_of, values)), pa.string())


def text_of(value: object) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="surrogatepass").decode(errors="replace")
    if value is None or value != value:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return DAMAGED if isinstance(value, dict | list) else str(value)


def scalar(text: str | None) -> pa.Scalar:
    """Return a string scalar. Left to guess the type, Arrow would first try to import time zone libraries."""
    return pa.scalar(text, pa.string())


def as_strings(values: pa.Array) -> pa.Array:
    if pa.types.is_string(values.type):
        return values
    if pa.types.is_dictionary(values.type):
        return as_strings(values.dictionary).take(values.indices)
    if values.type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_integer(values.type):
        return values.cast(pa.string())
    return pa.array(list(map(text_of, values.to_pylist())), pa.string())


def flags(booleans: pa.Array) -> Mask:
    """Return them as NumPy flags, with a null as false."""
    known = booleans.fill_null(False) if booleans.null_count else booleans
    mask: Mask = known.to_numpy(zero_copy_only=False)
    return mask


def only(values: NDArray[Any], valid: Mask) -> pa.Array:
    return pa.array(values) if valid.all() else pa.array(values, mask=~valid)


def any_of(bad: Mask) -> Mask | None:
    return bad if bad.any() else None


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def coded(codes: NDArray[Any], texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32, copy=False)), texts, safe=False)


def buffers_of(texts: pa.Array) -> tuple[Bytes, Codes]:
    """Return the bytes in which the strings lie, and the bounds of each."""
    _, offsets, data = texts.buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)


def lengths_of(texts: pa.Array) -> Codes:
    """Return each text's length in bytes, with 0 for a null."""
    _, bounds = buffers_of(texts)
    lengths: Codes = bounds[1:] - bounds[:-1]
    return lengths * flags(texts.is_valid()) if texts.null_count else lengths


def content(texts: pa.Array) -> bytes:
    """Return the bytes of all the strings, one after another."""
    data, bounds = buffers_of(texts)
    return data[bounds[0] : bounds[-1]].tobytes()


def strings(data: bytes | Bytes, offsets: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), offsets.size - 1, buffers)


def row_strings(letters: Bytes) -> pa.Array:
    return strings(np.ascontiguousarray(letters), np.arange(len(letters) + 1) * letters.shape[1])


class AmbiguousValue(Exception):
    """A cell can be read in two ways, and nothing so far says which. Later cells may."""

    def __init__(self, row: int, detail: str) -> None:
        super().__init__(detail)
        self.row = row


@dataclass
class Conventions:
    settings: DecodingSettings
    learns: bool = False
    """Whether one cell is evidence for another, as in a file. If not, a cell that can be read in two ways is bad."""
    date_orders: set[str] = field(default_factory=set)
    decimal_marks: set[bytes] = field(default_factory=set)
    group_marks: set[bytes] = field(default_factory=set)
    has_semicolons: bool = False
    has_numeric_times: bool = False
    assumes_utc: bool = False
    """Whether a time has had no offset, with no `input_timezone` to say its zone."""


def end_plainly(texts: pa.Array) -> Mask:
    """Flag the texts that end as a number or an ISO time does, and a word for a missing value does not."""
    data, bounds = buffers_of(texts)
    are_filled: Mask = bounds[1:] > bounds[:-1]
    return are_filled & _IS_PLAIN_END.take(data.take(bounds[1:] - 1)) if data.size else are_filled


def read_by_cast(texts: pa.Array, are_plain: Mask, plain_type: pa.DataType, read: Callable[[pa.Array], Read]) -> Read:
    """Let Arrow convert the plain texts, if it can, so that `read` has only the odd ones to parse."""
    count = np.count_nonzero(are_plain)
    if count * 2 <= len(texts):  # so few say nothing of the column
        return read(texts)
    are_all = count == len(texts)
    try:
        plain = (texts if are_all else pc.if_else(are_plain, texts, scalar(None))).cast(plain_type)
    except pa.ArrowInvalid:
        return read(texts)
    values, bad = read(plain)
    if are_all:
        return values, bad
    odd = np.flatnonzero(~are_plain)
    try:
        odd_values, odd_bad = read(texts.take(odd))
    except AmbiguousValue as ambiguity:
        raise AmbiguousValue(int(odd[ambiguity.row]), str(ambiguity)) from None
    bad = np.zeros(len(texts), np.bool_) if bad is None else bad
    bad[odd] = False if odd_bad is None else odd_bad
    return pc.replace_with_mask(values, ~are_plain, odd_values), any_of(bad)


class Layouts:
    """Texts grouped by their layout: the text in lower case, with each digit as 0.

    A column has few layouts, so a regular expression can look at each, and NumPy does the work for each row.
    """

    def __init__(self, texts: pa.Array) -> None:
        self._texts = pc.utf8_trim_whitespace(texts.fill_null("") if texts.null_count else texts)
        _, offsets = buffers_of(self._texts)
        encoded = strings(content(self._texts).translate(_DIGITS_TO_ZERO).lower(), offsets).dictionary_encode()
        self._layouts: list[bytes] = encoded.dictionary.cast(pa.binary()).to_pylist()
        self._codes = encoded.indices.to_numpy()
        self.filled: Mask = np.array([layout not in _EMPTY_WORDS for layout in self._layouts], np.bool_)[self._codes]

    def __iter__(self) -> Iterator[tuple[bytes, Ints]]:
        """Yield each layout that might be a number or a time, with its rows."""
        order = np.argsort(self._codes.astype(np.min_scalar_type(len(self._layouts))), kind="stable")
        starts = [0, *np.bincount(self._codes).cumsum().tolist()]
        for code, layout in enumerate(self._layouts):
            if b"0" in layout and len(layout) <= _LONGEST_LAYOUT:
                yield layout, order[starts[code] : starts[code + 1]]

    def letters(self, rows: Ints) -> Bytes:
        """Return the bytes of rows that share a layout, as a matrix."""
        texts = self._texts if rows.size == len(self._texts) else self._texts.take(rows)
        return np.frombuffer(content(texts), np.uint8).reshape(rows.size, -1)


def read_texts(values: pa.Array) -> Read:
    """Return a dictionary of the trimmed texts. The work is done once for each distinct one."""
    if not pa.types.is_dictionary(values.type):
        values = (values if pa.types.is_floating(values.type) else as_strings(values)).dictionary_encode()
    trimmed = pc.utf8_trim(as_strings(values.dictionary), options=_PADDING)
    if is_wide := len(trimmed) and not content(trimmed).isascii():  # é and a space each have two encodings
        composed = [text and normalize("NFC", text).replace("\xa0", " ") for text in trimmed.to_pylist()]
        trimmed = pa.array(composed, pa.string())
    lengths = lengths_of(trimmed)
    bad = lengths > MAX_TEXT_BYTES
    if is_wide:
        bad |= flags(pc.match_substring(trimmed, DAMAGED))
    usable = (lengths > 0) & ~bad
    if usable.all() and trimmed.equals(values.dictionary) and values.type.index_type == pa.int32():
        return values, None
    distinct = trimmed.take(only(np.arange(len(trimmed)), usable)).dictionary_encode()
    texts = pa.DictionaryArray.from_arrays(distinct.indices.take(values.indices), distinct.dictionary)
    return texts, any_of(flags(pa.array(bad).take(values.indices)))


def read_lists(values: pa.Array) -> Read:
    """Return lists of texts without their empty ones; a list that has none left is null."""
    texts, bad = read_texts(values.flatten())
    owners = pc.list_parent_indices(values).to_numpy()
    counts = np.bincount(owners[flags(texts.is_valid())], minlength=len(values))
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, texts.drop_null(), mask=pa.array(counts == 0))
    return lists, None if bad is None else any_of(np.bincount(owners[bad], minlength=len(values)) > 0)


def filled_strings(values: pa.Array) -> pa.Array:
    """Return trimmed strings, with nulls for the empty ones."""
    texts = pc.utf8_trim_whitespace(as_strings(values))
    filled = lengths_of(texts) > 0
    return texts if filled.all() else texts.take(only(np.arange(len(texts)), filled))
