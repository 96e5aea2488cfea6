"""Rows of small numbers, sorted and counted by one key each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Ints
from trodden.core.runs import changes


def ranked(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct values in order, and each value's place among them."""
    return np.unique(values, return_inverse=True)


def row_keys(columns: Sequence[NDArray[np.integer]]) -> Ints:
    """A number for each row of these columns of small natural numbers, which orders rows as tuples are ordered."""
    keys, room = np.zeros(columns[0].size, np.int64), 2**63
    for column in columns:
        base = int(column.max(initial=0)) + 1
        if base > room:
            distinct, keys = ranked(keys)
            room = 2**63 // distinct.size
        keys *= base
        keys += column
        room //= base
    return keys


def counted(columns: Sequence[Codes], repeats: Ints) -> tuple[list[Codes], Ints]:
    """The distinct rows of these columns in order, each with the sum of its repeats, unless that is 0."""
    keys = row_keys(columns) if columns else np.zeros_like(repeats)
    order = np.argsort(keys)
    firsts = np.flatnonzero(changes(keys[order]))
    sums = np.add.reduceat(repeats[order], firsts)
    rows = order[firsts[sums != 0]]
    return [column[rows] for column in columns], sums[sums != 0]
