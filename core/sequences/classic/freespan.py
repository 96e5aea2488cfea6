"""FreeSpan (Han and others, 2000): one projected database for each item of the f-list, grown at any place.

The f-list has the frequent items by falling support. An item's database holds the sessions that have it, without the
items after it in the list, and gives the patterns in which it is the last of the list. Patterns of one size are the
rows of a matrix of steps, each with the list of its sessions.

Invariant: each pattern is reached once. An item that is put into a pattern is never later in the f-list than any that
the pattern has, and a repeated item goes after its equals. This takes the place of the paper's frequent item matrix.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Runs, starts_of
from trodden.core.jit import StopFlag, inline, kernel, stopped
from trodden.core.sequences.classic.base import ClassicRun, FrequentLevel, concat_levels
from trodden.core.sequences.classic.gsp import Holders, holders, set_pattern, untimed
from trodden.core.sequences.database import ITEM_SHIFT, EncodedDatabase, SequenceDatabase
from trodden.core.sequences.prefixspan.matching import (
    MatchBuffers,
    element_end,
    element_start,
    find_element,
    match_elements,
)
from trodden.core.sequences.trie import Nodes, PatternLimits

_BATCH = 256
"""The patterns that grow in one call. Their children go first, which keeps few projections in memory."""


class _Batch(NamedTuple):
    level: FrequentLevel
    parents: Codes
    projections: Holders
    """Those of the parents."""


class _InsertionCounts(NamedTuple):
    """A count for each place and item. Place 2i is the gap before element i, and place 2i + 1 is that element."""

    counts: Codes
    latest: Codes
    """The last session counted, plus 1."""
    touched: Ints
    ranks: Codes
    """Each item's place in the f-list."""


def freespan(run: ClassicRun) -> Nodes:
    f_list = np.argsort(-run.items.supports, kind="stable")
    ranks, notes = np.argsort(f_list).astype(np.int32), MatchBuffers.blank(0)
    sessions_of = holders(run, run.database, run.items)
    run.note("projections", 2, scans=1)
    levels, found = [run.items], f_list.size
    for item in f_list[::-1]:  # the databases with the most items first: an explosion shows there soonest
        encoded = untimed(_projected(run.database, sessions_of, item, ranks), ranks.size)
        count = encoded.starts.size - 1
        whole_database = Holders(np.arange(count, dtype=np.int32), np.array([0, count]))
        stack = [
            _Batch(
                FrequentLevel(run.items.steps[[item]], run.items.supports[[item]]),
                np.zeros(1, np.int32),
                whole_database,
            )
        ]
        while stack:
            level, parents, projections = _grow(run, encoded, stack.pop(), ranks, notes)
            for first in range(0, parents.size, _BATCH):
                rows = slice(first, first + _BATCH)
                stack.append(_Batch(FrequentLevel(level.steps[rows], level.supports[rows]), parents[rows], projections))
            levels.append(level)
            found += parents.size
            run.check_patterns(found, level.steps[-1:].ravel())
    return run.trie(concat_levels(levels))


def _projected(database: SequenceDatabase, sessions_of: Holders, item: int, ranks: Codes) -> SequenceDatabase:
    sessions = sessions_of.sessions[sessions_of.starts[item] : sessions_of.starts[item + 1]].astype(np.int64)
    events = Runs({"item": database.items, "time": database.times}, database.starts, database.origins).take(sessions)
    return SequenceDatabase.of(events).where(ranks[events["item"]] <= ranks[item])


def _grow(run: ClassicRun, encoded: EncodedDatabase, batch: _Batch, ranks: Codes, notes: MatchBuffers) -> _Batch:
    """Find the frequent patterns that have one item more than one of these."""
    steps, supports = batch.level
    starts, cells = starts_of(supports), (2 * batch.level.size + 1) * ranks.size
    own = Holders(np.empty(starts[-1], np.int32), starts)
    insertions = _InsertionCounts(
        np.zeros(cells, np.int32), np.zeros(cells, np.int32), np.empty(cells, np.int64), ranks
    )
    growths, tried = _scan(encoded, batch, own, notes, insertions, run.min_support, run.shape, run.executor.flag)
    run.note("projections", batch.level.size + 1, candidates=tried, frequent=len(growths))
    parents, counts = growths[:, 0].copy(), growths[:, 1].astype(np.int64)
    return _Batch(FrequentLevel(_inserted(steps, growths, notes), counts), parents, own)


@kernel
def _scan(
    encoded: EncodedDatabase,
    batch: _Batch,
    own: Holders,
    notes: MatchBuffers,
    insertions: _InsertionCounts,
    min_support: int,
    shape: PatternLimits,
    stop: StopFlag,
) -> tuple[Codes, int]:
    """Project onto each pattern, and count what fits where. Returns rows of pattern, support, place and item."""
    growths, found, tried = np.empty((batch.parents.size, 4), np.int32), 0, 0
    for row, parent in enumerate(batch.parents):
        length = set_pattern(notes, batch.level.steps[row])
        rank, place = _last_put_in(notes, length, insertions.ranks)
        kept, touched = own.starts[row], length * 0
        for session in batch.projections.sessions[
            batch.projections.starts[parent] : batch.projections.starts[parent + 1]
        ]:
            start, end = encoded.starts[session], encoded.starts[session + 1]
            if not stopped(stop) and match_elements(encoded.tokens, start, end, notes, length, False):
                own.sessions[kept] = session
                kept += 1
                touched = _count_places(encoded.tokens, notes, length, shape, rank, place, session, insertions, touched)
        while found + touched > len(growths):
            growths = np.concatenate((growths, growths))
        for cell in insertions.touched[:touched]:
            growths[found, 0], growths[found, 1] = row, insertions.counts[cell]
            growths[found, 2], growths[found, 3] = divmod(cell, insertions.ranks.size)
            found += insertions.counts[cell] >= min_support
            insertions.counts[cell] = insertions.latest[cell] = 0
        tried += touched
    return growths[:found], tried


@inline
def _last_put_in(notes: MatchBuffers, length: int, ranks: Codes) -> tuple[int, int]:
    """Return the least rank in a pattern, and the last place that has it."""
    rank, place = ranks.size, 0
    for element in range(length):
        for step in notes.steps[notes.firsts[element] : notes.firsts[element + 1]]:
            if ranks[step >> 1] <= rank:
                rank, place = ranks[step >> 1], 2 * element + 1
    return rank, place


@inline
def _count_places(
    tokens: Codes,
    notes: MatchBuffers,
    length: int,
    shape: PatternLimits,
    rank: int,
    last: int,
    session: int,
    insertions: _InsertionCounts,
    touched: int,
) -> int:
    """Count the items that fit each place: after the earliest match of what precedes it, and before the latest of the
    rest.
    """
    for place in range(2 * length + 1):
        element, below = place >> 1, rank + (place > last)
        start, end = notes.after[element] + 0, notes.before[place + 1 >> 1] + 0
        if not below:
            continue
        if not place & 1:
            if length < shape.max_length:
                touched = _count_items(tokens, start, end, place, below, session, insertions, touched)
        elif notes.firsts[element + 1] - notes.firsts[element] < shape.max_width:
            first, past = notes.firsts[element], notes.firsts[element + 1]
            while start < end:
                match = find_element(tokens, start, end, notes.steps, first, past)
                if match < 0:
                    break
                start = element_end(tokens, match)
                touched = _count_items(
                    tokens, element_start(tokens, match), start, place, below, session, insertions, touched
                )
    return touched


@inline
def _count_items(
    tokens: Codes,
    start: int,
    end: int,
    place: int,
    below: int,
    session: int,
    insertions: _InsertionCounts,
    touched: int,
) -> int:
    for at in range(start, end):
        item = tokens[at] >> ITEM_SHIFT
        cell = place * insertions.ranks.size + item
        if insertions.ranks[item] < below and insertions.latest[cell] != session + 1:
            if not insertions.counts[cell]:
                insertions.touched[touched] = cell
                touched += 1
            insertions.counts[cell] += 1
            insertions.latest[cell] = session + 1
    return touched


@kernel
def _inserted(steps: Codes, growths: Codes, notes: MatchBuffers) -> Codes:
    """Build the patterns that these rows of `_scan` describe."""
    grow_trie = np.empty((len(growths), steps.shape[1] + 1), np.int32)
    for row in range(len(growths)):
        pattern, place, item = steps[growths[row, 0]], growths[row, 2], growths[row, 3]
        set_pattern(notes, pattern)
        at = first = notes.firsts[place >> 1]
        while place & 1 and at < notes.firsts[(place >> 1) + 1] and pattern[at] >> 1 < item:
            at += 1
        for old in range(pattern.size):
            grow_trie[row, old + (old >= at)] = pattern[old]
        grow_trie[row, at] = 2 * item + (at > first)
        if place & 1 and at == first:
            grow_trie[row, at + 1] |= 1
    return grow_trie
