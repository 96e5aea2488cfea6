"""Names for the array types that kernels pass around, and `Runs`: rows in columns, grouped into runs.

The events of each stretch are a run, and so are the visits of each trip.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Runs:
    columns: Columns
    starts: Ints
    """Run i is rows `starts[i]:starts[i + 1]`."""
    origins: Ints
    """For each run, the stretch that it is or comes from."""
    heads: Columns = field(default_factory=dict)
    """Columns with one value for each run. They hold numbers, and never the codes of texts."""

    def __len__(self) -> int:
        return self.starts.size - 1

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    def run_of(self, rows: Ints) -> Ints:
        """Return the run that each of these rows is in."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def take(self, runs: Ints) -> Runs:
        firsts = self.starts[runs]
        lengths = self.starts[runs + 1] - firsts
        columns = take_rows(self.columns, spans(firsts, lengths))
        return Runs(columns, starts_of(lengths), self.origins[runs], take_rows(self.heads, runs))

    def cuts(self, rows: int) -> list[tuple[int, int]]:
        """Ranges of runs that have about this many rows each, or more."""
        even = np.linspace(0, self.rows, max(1, self.rows // rows) + 1)
        return list(pairwise(np.unique(np.searchsorted(self.starts, even)).tolist()))

    def slice_of(self, start: int, end: int) -> Runs:
        """These runs, sharing their memory with the rest."""
        starts, runs = self.starts[start : end + 1], slice(start, end)
        columns = take_rows(self.columns, slice(starts[0], starts[-1]))
        return Runs(columns, starts - starts[0], self.origins[runs], take_rows(self.heads, runs))

    def where(self, chosen: Mask) -> Runs:
        if 2 * (count := np.count_nonzero(chosen)) < len(self):
            return self.take(np.flatnonzero(chosen))
        return self if count == len(self) else Runs.concat([self], [chosen])

    @staticmethod
    def concat(parts: Sequence[Runs], chosen: Sequence[Mask] = ()) -> Runs:
        """Join runs, or with `chosen` the flagged ones of each part."""
        if len(parts) == 1 and not chosen:
            return parts[0]
        lengths = [part.lengths for part in parts]
        rows = [np.repeat(flags, own) for flags, own in zip(chosen, lengths, strict=False)]
        runs = concat_rows([{"rows": own, "origin": p.origins} for p, own in zip(parts, lengths, strict=True)], chosen)
        columns, heads = concat_rows([p.columns for p in parts], rows), concat_rows([p.heads for p in parts], chosen)
        return Runs(columns, starts_of(runs["rows"]), runs["origin"], heads)


def starts_of(lengths: NDArray[np.integer]) -> Ints:
    starts = np.zeros(lengths.size + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def spans(firsts: Ints, lengths: Ints) -> Ints:
    """`range(first, first + length)` for each pair, end to end."""
    starts = starts_of(lengths)
    rows = np.repeat(firsts - starts[:-1], lengths)
    rows += np.arange(starts[-1])
    return rows


def changes(values: NDArray[Any]) -> Mask:
    """Flag the first value, and each that differs from the one before."""
    flags = np.ones(values.size, np.bool_)
    np.not_equal(values[1:], values[:-1], out=flags[1:])
    return flags


def numbered(values: Ints) -> tuple[Codes, Ints]:
    """A number for each value, from 0 in the order of first appearance, and the value of each number."""
    encoded = pa.array(values).dictionary_encode()
    return np.array(encoded.indices.to_numpy()), encoded.dictionary.to_numpy()


def take_rows(columns: Columns, rows: Ints | Mask | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def absent(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """A column with no values: NaN for numbers, -1 for codes and whole numbers."""
    return np.full(count, np.nan if dtype.kind == "f" else -1, dtype)


def concat_rows(parts: Sequence[Columns], chosen: Sequence[Mask] = ()) -> Columns:
    """Join rows, or with `chosen` the flagged ones of each part. A column that some parts lack is `absent` there."""
    if len(parts) == 1:
        return take_rows(parts[0], chosen[0]) if chosen else parts[0]
    dtypes = {name: values.dtype for part in parts for name, values in part.items()}
    counts = [len(next(iter(part.values()), ())) for part in parts]
    starts = starts_of(np.array([np.count_nonzero(rows) for rows in chosen], np.int64))

    def joined(name: str) -> NDArray[Any]:
        own = [p[name] if name in p else absent(dtypes[name], n) for p, n in zip(parts, counts, strict=True)]
        if not chosen:
            return np.concatenate(own)
        whole = np.empty(starts[-1], dtypes[name])  # and one part at a time, so that each reuses the last one's memory
        for values, rows, (start, end) in zip(own, chosen, pairwise(starts), strict=True):
            whole[start:end] = values if end - start == values.size else values[rows]
        return whole

    return {name: joined(name) for name in dtypes}
