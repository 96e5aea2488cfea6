"""How far each session gets along given steps, under the time limits of GSP (Srikant and Agrawal, 1996).

A match of a step is a run of a session, from time `low` to `high`, that holds all the step's terms. A term is a name,
and may stand for several items. For paths, an event's position serves as its time, and the greatest gap is 1.

Invariant: after each step, the scratch arrays hold the tightest runs that complete the steps so far, in order, each
with the latest start that such a chain can have. All three times rise along that list, so the latest run that is early
enough is the best one to follow, and one pass for each step is enough. With no greatest gap or span, the first will do.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask, starts_of
from trodden.core.jit import inline, kernel, unsigned
from trodden.core.sequences.database import Matching, SequenceDatabase, Timing
from trodden.core.sequences.views.tallies import DURATION_BITS
from trodden.core.times import FOREVER

_LOW, _HIGH, _START = range(3)
_UNSEEN = -(2**62)


class Steps(NamedTuple):
    classes: Codes
    """For each item code, its column of `accepts`. It is 0 for an item that no term stands for."""
    accepts: Mask
    """A row for each term."""
    firsts: Ints
    """Step i has the terms `firsts[i]:firsts[i + 1]`."""
    timing: Timing
    contiguous: bool

    @staticmethod
    def of(steps: Sequence[Sequence[Ints]], alphabet: int, matching: Matching) -> Steps:
        """Each step is a list of terms, and each term the codes that it stands for."""
        terms = [term for step in steps for term in step]
        named, classes = np.unique(np.concatenate(terms)), np.zeros(alphabet, np.int32)
        classes[named] = np.arange(1, named.size + 1)
        accepts = np.zeros((len(terms), named.size + 1), np.bool_)
        for number, term in enumerate(terms):
            accepts[number, classes[term]] = True
        timing = Timing(max_gap=1) if matching.contiguous else matching.timing
        return Steps(classes, accepts, starts_of(np.array(list(map(len, steps)))), timing, matching.contiguous)


class Matches(NamedTuple):
    depths: Ints
    """How many of the steps each session takes."""
    following: Ints
    """The code of the item that comes after its last such step is first reached, or -1."""
    waits: Ints
    """A key of `Durations` for each step taken but the first. Its cell is the session's own plus the step's index."""

    @staticmethod
    def of(database: SequenceDatabase, steps: Steps, cells: Ints | None = None) -> Matches:
        """Without a cell for each session, there are no waits."""
        size, longest = len(database), np.diff(database.starts).max(initial=0)
        most = 0 if cells is None else min(size * (steps.firsts.size - 2), database.items.size)
        found = Matches(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(most, np.int64))
        scratch = np.empty((2, longest, 3), np.int64), np.empty(len(steps.accepts), np.int64)
        own = found.depths if cells is None else cells
        count = _match(steps, database.items, database.times, database.starts, own, *scratch, found)
        return found._replace(waits=found.waits[:count])


@kernel
def _match(
    steps: Steps, items: Codes, times: Ints, starts: Ints, cells: Ints, runs: Ints, seen: Ints, found: Matches
) -> int:
    count = 0
    for session in range(starts.size - 1):
        last, end, depth, size = starts[session] - 1, starts[session + 1], 0, 0
        while depth < steps.firsts.size - 1:
            size, row, wait = _match_step(steps, depth, items, times, last + 1, end, runs, size, seen)
            if not size:
                break
            if depth and found.waits.size:
                wait = times[row] - times[row - 1] if steps.contiguous else wait
                found.waits[count] = (cells[session] + depth) << DURATION_BITS | min(
                    (wait + 500) // 1000, (1 << DURATION_BITS) - 1
                )
                count += 1
            last, depth = row, depth + 1
        after = last + 1
        while depth and not steps.contiguous and after < end and times[after] == times[last]:
            after += 1
        found.depths[session], found.following[session] = depth, items[after] if depth and after < end else -1
    return count


@inline
def _match_step(
    steps: Steps, step: int, items: Codes, times: Ints, begin: int, end: int, runs: Ints, earlier: int, seen: Ints
) -> tuple[int, int, int]:
    """List a step's runs after the `earlier` ones of the step before. Return their number, and of the first its last
    row and its wait since the earliest run that it can follow.
    """
    window, min_gap, max_gap, max_span = steps.timing
    now, before = step & 1, 1 - (step & 1)
    first_suffices = min(max_gap, max_span) == FOREVER or step == steps.firsts.size - 2
    size, first, wait, followed = 0, -1, 0, -1
    for term in range(steps.firsts[step], steps.firsts[step + 1]):
        seen[term] = _UNSEEN
    for row in range(begin, end):
        column = steps.classes[unsigned(items[row])]
        if not column:
            continue
        low = high = row if steps.contiguous else times[row]
        is_own = False
        for term in range(steps.firsts[step], steps.firsts[step + 1]):
            if steps.accepts[term, unsigned(column)]:
                seen[term], is_own = high, True
            low = min(low, seen[term])
        if not is_own or low == _UNSEEN or high - low > window:
            continue
        while followed + 1 < earlier and low - runs[before, followed + 1, _HIGH] > min_gap:
            followed += 1
        start = low
        if step:
            if followed < 0 or high - runs[before, followed, _LOW] > max_gap:
                continue
            start = runs[before, followed, _START]
        if high - start > max_span:
            continue
        if not size:
            first = row
            for at in range(followed + 1):
                wait = high - runs[before, at, _HIGH]
                if high - runs[before, at, _LOW] <= max_gap and high - runs[before, at, _START] <= max_span:
                    break
        runs[now, size, _LOW], runs[now, size, _HIGH], runs[now, size, _START] = low, high, start
        size += 1
        if first_suffices:
            break
    return size, first, wait
