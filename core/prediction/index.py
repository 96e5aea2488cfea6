"""Where in one chunk's trails a run of symbols ends, latest first.

Each row that has a next step is filed under a hash of its symbol. Where that is crowded, it is filed again under a hash
of its last two symbols, and so on. A look-up therefore reads few rows that it doesn't want.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Columns, Ints, Mask
from trodden.core.jit import kernel, lean
from trodden.core.runs import Runs, changes, spans

LONGEST_RUN = 8
CROWDED = 256
# An entry is the run's length less one, its hash, and the row's rank from the latest.
_HASH_BITS, _RANK_BITS = 27, 32
_RANK_MASK = 2**_RANK_BITS - 1
_MIXER = 0x5851F42D4C957F2D


class Filed(NamedTuple):
    entries: Ints
    rows: Codes
    """By rank."""
    symbols: Ints
    times: Ints
    trail: Codes
    """For each row."""
    origins: Ints


class Index:
    def __init__(self, trails: Runs) -> None:
        self.trails = trails
        symbols, times = trails["symbol"], trails["time"]
        trail = np.repeat(np.arange(len(trails), dtype=np.int32), trails.lengths)
        self._step_starts = self._step = None
        if "opens" in trails.columns:
            self._step_starts = np.append(np.flatnonzero(trails["opens"]), trails.rows)
            self._step = np.cumsum(trails["opens"], dtype=np.int32) - 1
        rows = np.flatnonzero(self._step_ends(np.arange(trails.rows)) < trails.starts[1:][trail])
        rows = rows[np.argsort(-times[rows])]
        entries = _entries(symbols, rows, rows - trails.starts[trail[rows]])
        self.filed = Filed(entries, rows.astype(np.int32), symbols, times, trail, trails.origins)

    def _step_ends(self, rows: Ints) -> Ints:
        if self._step is None or self._step_starts is None:
            return rows + 1
        ends: Ints = self._step_starts[self._step[rows] + 1]
        return ends

    def find(self, run: Ints, keys: Ints, alive: Mask, since: int, most: int) -> Ints:
        """The latest `most` rows from this time on at which the run ends, and any that tie with the last of them."""
        return _find(self.filed, run, keys, alive, since, most)

    def next_steps(self, rows: Ints) -> Columns:
        """For each symbol that follows one of these rows: itself, its `wait`, its `trail` and that one's `device`."""
        following, trails = self._step_ends(rows), self.trails
        if self._step is not None:
            widths = self._step_ends(following) - following
            rows, following = np.repeat(rows, widths), spans(following, widths)
        waits = trails["time"][following] - trails["time"][rows]
        steps = {"symbol": trails["symbol"][following], "wait": waits, "trail": self.filed.trail[rows]}
        return steps | {"device": trails["device"][rows]} if "device" in trails.columns else steps


def keys_of(run: Ints) -> Ints:
    """What a run's last symbol is filed under, then its last two, and so on."""
    keys = [np.zeros(1, np.int64)]
    for back in range(run.size):
        keys.append(_longer(keys[-1], run[::-1][back : back + 1], back))
    return np.concatenate(keys)[1:]


def _longer(keys: Ints, symbols: Ints, back: int) -> Ints:
    hashes: Ints = ((keys * _MIXER + symbols) * _MIXER >> 64 - _HASH_BITS) & (2**_HASH_BITS - 1)
    return hashes | back << _HASH_BITS


def _entries(symbols: Ints, rows: Ints, depths: Ints) -> Ints:
    """`depths` says how many symbols of its trail come before each row."""
    levels, ranks, keys = [], np.arange(rows.size), np.zeros(rows.size, np.int64)
    for back in range(LONGEST_RUN):
        levels.append(np.sort(_longer(keys, symbols[rows[ranks] - back], back) << _RANK_BITS | ranks))
        if ranks.size <= CROWDED:
            break
        keys, ranks = levels[-1] >> _RANK_BITS, levels[-1] & _RANK_MASK
        sizes = np.diff(np.flatnonzero(changes(keys)), append=keys.size)
        goes_on = np.repeat(sizes > CROWDED, sizes) & (depths[ranks] > back)
        keys, ranks = keys[goes_on], ranks[goes_on]
    return np.concatenate(levels)


@kernel
def _find(filed: Filed, run: Ints, keys: Ints, alive: Mask, since: int, most: int) -> Ints:
    start = end = 0
    for key in keys:
        start, end = _place_of(filed.entries, key), _place_of(filed.entries, key + 1)
        if end - start <= CROWDED:
            break
    found, count = np.empty(end - start, np.int64), 0
    for at in range(start, end):
        row = filed.rows[filed.entries[at] & _RANK_MASK]
        if filed.times[row] < since:
            break
        if _ends_at(filed, run, row) and alive[filed.origins[filed.trail[row]]]:
            found[count] = row
            count += 1
            if count == most:
                since = filed.times[row]
    return found[:count]


@lean
def _place_of(entries: Ints, key: int) -> int:
    low, high = 0, entries.size
    while low < high:
        middle = (low + high) >> 1
        if entries[middle] >> _RANK_BITS < key:
            low = middle + 1
        else:
            high = middle
    return low


@lean
def _ends_at(filed: Filed, run: Ints, row: int) -> bool:
    first, at = row - run.size + 1, 0
    if first < 0 or filed.trail[first] != filed.trail[row]:
        return False
    while at < run.size and filed.symbols[first + at] == run[at]:
        at += 1
    return at == run.size
