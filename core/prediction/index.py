"""An inverted index of n-grams: where in one chunk's trails a run of symbols ends, latest first.

Each row is entered under a hash of its symbol. Where that bucket is large, the row is entered
again under a hash of its last two symbols, and so on. The index is thus a suffix trie that is only as deep as its
counts call for, and a look-up reads few rows that it does not want.

Layout: one sorted array of int64 entries. From the high bits down, an entry holds the run's length less one, the run's
hash, and the row's rank from the latest. A bucket is therefore a range in order of time, found by binary search.

Invariant: if a run's bucket is over _LARGEST_BUCKET, each of its rows that has an earlier symbol is also in a bucket
one symbol longer, up to LONGEST_RUN. Hashes may collide, so each row found is checked against the run itself.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Columns, Ints, Mask, Runs, changes, spans
from trodden.core.jit import inline, kernel

LONGEST_RUN = 8
_LARGEST_BUCKET = 256
_HASH_BITS, _RANK_BITS = 27, 32
_RANK_MASK = 2**_RANK_BITS - 1
_MIXER = 0x5851F42D4C957F2D


class _IndexArrays(NamedTuple):
    """What the kernels read of an index."""

    entries: Ints
    rows: Codes
    """By rank."""
    symbols: Ints
    times: Ints
    trail: Codes
    """The trail of each row."""
    stretch: Ints
    """The stretch of each trail."""


class SuffixIndex:
    def __init__(self, trails: Runs) -> None:
        self.trails = trails
        symbols, times = trails["symbol"], trails["time"]
        trail = np.repeat(np.arange(len(trails), dtype=np.int32), trails.lengths)
        self._step_starts = self._step = None
        if "opens" in trails.columns:
            self._step_starts = np.append(np.flatnonzero(trails["opens"]), trails.rows)
            self._step = np.cumsum(trails["opens"], dtype=np.int32) - 1
        rows = np.argsort(-times)
        entries = _entries(symbols, rows, rows - trails.starts[trail[rows]])
        self.arrays = _IndexArrays(entries, rows.astype(np.int32), symbols, times, trail, trails.origins)

    def _step_ends(self, rows: Ints) -> Ints:
        """Return the first row of the step after each row's own. A step has several rows if it is a set of items."""
        if self._step is None or self._step_starts is None:
            return rows + 1
        ends: Ints = self._step_starts[self._step[rows] + 1]
        return ends

    def find(self, run: Ints, keys: Ints, alive: Mask, since: int, most: int) -> Ints:
        """Return the latest `most` rows from `since` on at which the run ends, and any that tie with the last.

        `keys` is `keys_of(run)`, and `alive` flags the stretches that count.
        """
        return _find(self.arrays, run, keys, alive, since, most)

    def goes_on(self, rows: Ints) -> Mask:
        """Flag the rows whose trail has a later step."""
        return self._step_ends(rows) < self.trails.starts[self.arrays.trail[rows] + 1]

    def last_steps(self, rows: Ints) -> Columns:
        """Return the `time`, `trail` and any `device` of rows that do not go on."""
        own = {name: self.trails[name][rows] for name in ("time", "device") if name in self.trails.columns}
        return own | {"trail": self.arrays.trail[rows]}

    def next_steps(self, rows: Ints) -> Columns:
        """Return a row for each symbol that follows one of these rows: `symbol`, `wait`, `trail` and any `device`."""
        following, trails = self._step_ends(rows), self.trails
        if self._step is not None:
            widths = self._step_ends(following) - following
            rows, following = np.repeat(rows, widths), spans(following, widths)
        waits = trails["time"][following] - trails["time"][rows]
        steps = {"symbol": trails["symbol"][following], "wait": waits, "trail": self.arrays.trail[rows]}
        return steps | {"device": trails["device"][rows]} if "device" in trails.columns else steps


def keys_of(run: Ints) -> Ints:
    """Return the bucket keys of a run's last symbol, its last two, and so on."""
    keys = [np.zeros(1, np.int64)]
    for back in range(run.size):
        keys.append(_extended_keys(keys[-1], run[::-1][back : back + 1], back))
    return np.concatenate(keys)[1:]


def _extended_keys(keys: Ints, symbols: Ints, back: int) -> Ints:
    """Return the keys of runs that are extended by the symbols `back` places before their ends."""
    hashes: Ints = ((keys * _MIXER + symbols) * _MIXER >> 64 - _HASH_BITS) & (2**_HASH_BITS - 1)
    return hashes | back << _HASH_BITS


def _entries(symbols: Ints, rows: Ints, depths: Ints) -> Ints:
    """Return the sorted entries of `rows`, which are latest first. `depths` counts the symbols before each."""
    levels, ranks, keys = [], np.arange(rows.size), np.zeros(rows.size, np.int64)
    for back in range(LONGEST_RUN):
        levels.append(np.sort(_extended_keys(keys, symbols[rows[ranks] - back], back) << _RANK_BITS | ranks))
        if ranks.size <= _LARGEST_BUCKET:
            break
        keys, ranks = levels[-1] >> _RANK_BITS, levels[-1] & _RANK_MASK
        sizes = np.diff(np.flatnonzero(changes(keys)), append=keys.size)
        goes_on = np.repeat(sizes > _LARGEST_BUCKET, sizes) & (depths[ranks] > back)
        keys, ranks = keys[goes_on], ranks[goes_on]
    return np.concatenate(levels)


@kernel
def _find(arrays: _IndexArrays, run: Ints, keys: Ints, alive: Mask, since: int, most: int) -> Ints:
    start = end = 0
    for key in keys:
        start, end = _lower_bound(arrays.entries, key), _lower_bound(arrays.entries, key + 1)
        if end - start <= _LARGEST_BUCKET:
            break
    found, count = np.empty(end - start, np.int64), 0
    for at in range(start, end):
        row = arrays.rows[arrays.entries[at] & _RANK_MASK]
        if arrays.times[row] < since:
            break
        if _ends_at(arrays, run, row) and alive[arrays.stretch[arrays.trail[row]]]:
            found[count] = row
            count += 1
            if count == most:
                since = arrays.times[row]
    return found[:count]


@inline
def _lower_bound(entries: Ints, key: int) -> int:
    """Return the position of the first entry whose key is not less than this one."""
    low, high = 0, entries.size
    while low < high:
        middle = (low + high) >> 1
        if entries[middle] >> _RANK_BITS < key:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _ends_at(arrays: _IndexArrays, run: Ints, row: int) -> bool:
    first, at = row - run.size + 1, 0
    if first < 0 or arrays.trail[first] != arrays.trail[row]:
        return False
    while at < run.size and arrays.symbols[first + at] == run[at]:
        at += 1
    return at == run.size
