"""Between Python values, NumPy and Arrow."""

from contextlib import suppress
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Mask

Bytes = NDArray[np.uint8]
Read = tuple[pa.Array, Mask | None]

DAMAGED = "\ufffd"
"""Stands for bytes that are not text, and for an object or a list where one value belongs."""


def array_of(values: list[Any], wanted: str) -> pa.Array:
    """Python values as an array that loses nothing that a field of the wanted type needs."""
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
    """To guess a value's type, Arrow first tries to import time zone libraries, which is slow."""
    return pa.scalar(text, pa.string())


def as_strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_string(cells.type):
        return cells
    if pa.types.is_dictionary(cells.type):
        return as_strings(cells.dictionary).take(cells.indices)
    if cells.type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    return pa.array(list(map(text_of, cells.to_pylist())), pa.string())


def flags(booleans: pa.Array) -> Mask:
    """As NumPy flags, with a null as false."""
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
    """The bytes in which the strings lie, and the bounds of each."""
    _, offsets, data = texts.buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)


def lengths_of(texts: pa.Array) -> Codes:
    """In bytes; 0 for a null."""
    _, bounds = buffers_of(texts)
    lengths: Codes = bounds[1:] - bounds[:-1]
    return lengths * flags(texts.is_valid()) if texts.null_count else lengths


def content(texts: pa.Array) -> bytes:
    """The bytes of all the strings, one after another."""
    data, bounds = buffers_of(texts)
    return data[bounds[0] : bounds[-1]].tobytes()


def strings(data: bytes | Bytes, offsets: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), offsets.size - 1, buffers)


def row_strings(letters: Bytes) -> pa.Array:
    return strings(np.ascontiguousarray(letters), np.arange(len(letters) + 1) * letters.shape[1])
