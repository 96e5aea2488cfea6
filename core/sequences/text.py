"""Patterns as text: cells for CSV, and the lines that SPMF writes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline, kernel, unsigned, widened
from trodden.core.sequences.database import SIMD_WIDTH
from trodden.core.sequences.lanes import Letters, copy_letters
from trodden.core.sequences.show import THEN, WITH, instead_text

_ROWS_AT_ONCE = 2**15
_MISREAD = re.compile(r"\s|%(?=[0-9A-Fa-f]{2})|^(?:-(?=[12]$)|#|=(?==>$))")
"""What would pass for SPMF's own syntax, or for an escape."""


def csv_columns(patterns: pa.Table) -> pa.Table:
    columns = []
    for column in patterns.columns:
        if pa.types.is_list(column.type):
            whole = column.combine_chunks()
            column = _joined(whole, _with_endings(_names(whole), (WITH, THEN, "")))
        columns.append(column)
    return pa.table(columns, patterns.column_names)


def plain_columns(rows: pa.Table) -> pa.Table:
    """Return the rows of a view other than the patterns, with one text or number in each column."""
    columns: dict[str, pa.Array] = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_struct(column.type):
            columns |= {f"{name}_{field.name}": pc.struct_field(column, field.name) for field in column.type}
        elif not pa.types.is_list(column.type):
            columns[name] = column
        elif pa.types.is_struct(column.type.value_type):
            columns[name] = pa.array(map(instead_text, column.to_pylist()), pa.string())
        else:
            columns[name] = pc.binary_join(column, THEN)
    return pa.table(columns)


def spmf_lines(patterns: pa.Table) -> Iterator[memoryview]:
    if not patterns.num_rows:
        return
    *premises, last = [column.combine_chunks() for column in patterns.columns if pa.types.is_list(column.type)][:2]
    words = _with_endings([_MISREAD.sub(_escaped, name) for name in _names(last)], (" ", " -1 ", " -1 "))
    for start in range(0, patterns.num_rows, _ROWS_AT_ONCE):
        rows = patterns.slice(start, _ROWS_AT_ONCE)
        supports = rows["support"].combine_chunks()
        if premises:
            confidences = rows["confidence"].combine_chunks()
            sides = [_joined(side[start:][: len(rows)], words) for side in (*premises, last)]
            lines = _end_to_end(sides[0], "==> ", sides[1], "#SUP: ", supports, " #CONF: ", confidences, "\n")
        else:  # few supports differ, so each is written once
            coded = supports.dictionary_encode()
            with_tails = pa.concat_arrays([words, _end_to_end("#SUP: ", coded.dictionary, "\n")])
            lines = _joined(last[start:][: len(rows)], with_tails, coded.indices.to_numpy() + len(words))
        yield memoryview(lines.buffers()[2])[: int(_offsets(lines)[-1])]


def _end_to_end(*pieces: str | pa.Array) -> pa.Array:
    large = pa.large_string()
    texts = (pa.scalar(piece, large) if isinstance(piece, str) else piece.cast(large) for piece in (*pieces, ""))
    return pc.binary_join_element_wise(*texts)


def _escaped(match: re.Match[str]) -> str:
    return "%2D" if match[0] == "-" else quote(match[0])


def _names(patterns: pa.Array) -> list[str]:
    while pa.types.is_list(patterns.type):
        patterns = patterns.values
    return list(patterns.dictionary.to_pylist())


def _with_endings(names: list[str], endings: tuple[str, str, str]) -> pa.Array:
    """Write each name three times: as it ends inside an element, at an element's end, and at a pattern's end."""
    return pa.array([name + ending for name in names for ending in endings], pa.large_string())


def _joined(patterns: pa.Array, words: pa.Array, tails: Codes | None = None) -> pa.Array:
    """Write each pattern as one text, given the `words` that `_with_endings` makes of its dictionary.

    `tails` chooses one more word to follow each pattern.
    """
    items, starts = patterns.values, patterns.offsets.to_numpy()
    if pa.types.is_list(items.type):
        items, element_starts = items.values, items.offsets.to_numpy()
    else:  # each item of a path is an element
        element_starts = starts[:0]
    tails = np.zeros(0, np.int32) if tails is None else tails
    bounds, ends = _offsets(words), np.zeros(starts.size, np.int64)
    letters = np.frombuffer(words.buffers()[2].to_pybytes() + bytes(SIMD_WIDTH), np.uint8)
    layout = items.indices.to_numpy(), element_starts, starts, tails
    _write(*layout, letters, bounds, ends, np.empty(0, np.uint8))
    _write(*layout, letters, bounds, ends, text := np.empty(ends[-1] + SIMD_WIDTH, np.uint8))
    return pa.LargeStringArray.from_buffers(len(patterns), pa.py_buffer(ends), pa.py_buffer(text))


@kernel
def _write(
    items: Codes,
    element_starts: Codes,
    starts: Codes,
    tails: Codes,
    letters: Letters,
    bounds: Ints,
    ends: Ints,
    text: Letters,
) -> None:
    """Note where each pattern's text ends, and write it unless `text` is empty."""
    end = 0
    for row in range(starts.size - 1):
        for element in range(starts[row], starts[row + 1]):
            first, last = widened(element), widened(element)
            if element_starts.size:
                first, last = element_starts[unsigned(element)], element_starts[unsigned(element + 1)] - 1
            for at in range(first, last):
                end = _put(3 * items[unsigned(at)], letters, bounds, text, end)
            end = _put(3 * items[unsigned(last)] + 1 + (element + 1 == starts[row + 1]), letters, bounds, text, end)
        if tails.size:
            end = _put(tails[row], letters, bounds, text, end)
        ends[row + 1] = end


@inline
def _put(word: int, letters: Letters, bounds: Ints, text: Letters, end: int) -> int:
    """Copy a word in whole vectors, which is quicker than its exact length. The next word overwrites the excess."""
    start, size = bounds[unsigned(word)], bounds[unsigned(word + 1)] - bounds[unsigned(word)]
    for done in range(0, size if text.size else 0, SIMD_WIDTH):
        copy_letters(letters, start + done, text, end + done)
    return int(end + size)


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
