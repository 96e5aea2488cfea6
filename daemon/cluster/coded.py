"""Rows on their way between processes. Each process has codes of its own, so the texts travel with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Columns, Ints
from trodden.core.events import columns_of
from trodden.core.jit import kernel
from trodden.core.kind import Kind
from trodden.core.repeats import scrambled
from trodden.core.runs import concat_rows, take_rows
from trodden.core.vocabulary import Names


@dataclass(frozen=True, eq=False)
class Coded:
    columns: Columns
    texts: Mapping[str, pa.Array]
    """For each column of codes, what they stand for."""

    def __sizeof__(self) -> int:
        """Dask places tasks, and spills to disk, by this."""
        return sum(array.nbytes for array in (*self.columns.values(), *self.texts.values()))

    @staticmethod
    def of(events: pa.Table) -> Coded:
        """Derived events, in the form that a window holds them in."""
        texts = {}

        def encode(name: str, column: pa.Array) -> Codes:
            encoded = column.dictionary_encode()
            texts[name] = encoded.dictionary.cast(pa.string())
            return _codes(encoded)

        return Coded(columns_of(events, encode), texts)

    @staticmethod
    def joined(parts: Sequence[Coded]) -> Coded:
        """One code for each text, in arrays that share nothing with the parts."""
        columns, texts = [dict(part.columns) for part in parts], {}
        for name in {name for part in parts for name in part.texts}:
            holders = [(part.texts[name], own) for part, own in zip(parts, columns, strict=True) if name in part.texts]
            united = pa.concat_arrays([known for known, _ in holders]).dictionary_encode()
            texts[name] = united.dictionary
            codes = np.split(_codes(united), np.cumsum([len(known) for known, _ in holders])[:-1])
            for (_, own), new in zip(holders, codes, strict=True):
                own[name] = _recoded(own[name], new)
        rows = concat_rows(columns) if len(parts) > 1 else {name: array.copy() for name, array in columns[0].items()}
        return Coded(rows, texts)

    def names(self) -> dict[str, Names]:
        return {name: Names(texts.to_pylist()) for name, texts in self.texts.items()}

    def dealt(self, kind: Kind[Any, Any], count: int) -> list[Coded]:
        """The rows in so many groups, by their values alone. All events of one owner get the same group."""
        by_value = {name: _recoded(self.columns[name], _hashes(texts)) for name, texts in self.texts.items()}
        owners = kind.owners(self.columns | by_value)
        groups, order, ends = np.empty(owners.size, np.int16), np.empty_like(owners), np.zeros(count + 1, np.int64)
        _order_by_group(owners, groups, ends, order)
        return [self._take(rows) for rows in np.split(order, ends[: count - 1])]

    def _take(self, rows: Ints) -> Coded:
        """With only the texts that these rows use."""
        columns, texts = take_rows(self.columns, rows), {}
        for name, known in self.texts.items():
            used = np.zeros(len(known) + 1, np.bool_)  # the last is for -1
            used[columns[name]] = True
            columns[name] = _recoded(columns[name], np.cumsum(used[:-1], dtype=np.int32) - 1)
            texts[name] = known.filter(used[:-1])
        return Coded(columns, texts)


@kernel
def _order_by_group(owners: Ints, groups: NDArray[np.int16], ends: Ints, order: Ints) -> None:
    """A stable counting sort. `ends` has one place more than there are groups."""
    count = ends.size - 1
    for row in range(owners.size):
        groups[row] = (scrambled(owners[row]) & 0xFFFFFFFF) * count >> 32
        ends[groups[row] + 1] += 1
    for group in range(count):
        ends[group + 1] += ends[group]
    for row in range(owners.size):
        order[ends[groups[row]]] = row
        ends[groups[row]] += 1


def _codes(encoded: pa.DictionaryArray) -> Codes:
    return np.asarray(encoded.indices.cast(pa.int32()).fill_null(-1))


def _recoded(codes: Codes, new: Codes) -> Codes:
    return np.append(new, np.int32(-1)).take(codes)


def _hashes(texts: pa.Array) -> Codes:
    """Small enough to pass for codes, which kinds double."""
    values = texts.cast(pa.binary()).to_pylist()
    return np.array([-1 if text is None else crc32(text) >> 2 for text in values], np.int32)
