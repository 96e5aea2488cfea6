"""The sessions of a window, with bitmaps that find those that may hold a pattern."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import StopFlag, inline, kernel, lean, stopped, unsigned
from trodden.core.sessions.containment import element_end, find_element, next_element
from trodden.core.sessions.corpus import ADJACENT, ITEM_SHIFT, JOINABLE, TIMED, WIDE, Corpus
from trodden.core.sessions.goal import TASK, Records
from trodden.core.sessions.grower import Grower
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.scanners.board import COPIED, IN_CORPUS, SCRAP
from trodden.core.sessions.scanners.choice import put_row, row_cells
from trodden.core.sessions.scanners.narrow import ROW
from trodden.core.sessions.trie import Nodes, spell

Words = NDArray[np.uint64]

_BITMAPS = 1024
"""Items share bitmaps, so that their number does not matter. One more flags the sessions that are still there."""
_MOST_REPETITIONS = 15
_CELLS_AT_ONCE = 2**20
_SESSION_EFFORT = 20


class _Sieve(NamedTuple):
    bitmaps: Words
    steps: Codes
    met: Codes
    sessions: Words
    """Those that may hold the pattern in `steps`."""


class Index:
    """Sessions are added at the end and struck out in place, until the room is used up."""

    def __init__(self, corpus: Corpus, origins: Ints) -> None:
        sessions, tokens = origins.size * 3 // 2 + 64, corpus.tokens.size * 3 // 2 + 1024
        self._origins = np.empty(sessions, np.int64)
        self._sessions = 0
        self._met = np.zeros(_BITMAPS, np.int32)
        self._bitmaps = np.zeros((_BITMAPS + 1, sessions // 64 + 1), np.uint64)
        reach = np.empty((tokens if corpus.scanner == TIMED else 0, corpus.reach.shape[1]), np.int32)
        self.corpus = corpus._replace(
            tokens=np.empty(tokens, np.int32), starts=np.zeros(sessions + 1, np.int64), reach=reach
        )
        self.add(corpus, origins)

    def add(self, batch: Corpus, origins: Ints) -> bool:
        """Take the sessions of a batch that are not leaving. False if there is no room for them."""
        skipped, held = int(batch.starts[batch.leaving]), self.corpus
        first, last = self._sessions, self._sessions + origins.size
        start = int(held.starts[first])
        tokens, reach = batch.tokens[skipped:], batch.reach[skipped:]
        if last > self._origins.size or start + tokens.size > held.tokens.size:
            return False
        held.tokens[start : start + tokens.size] = tokens
        held.reach[start : start + len(reach)] = reach
        held.starts[first : last + 1] = batch.starts[batch.leaving :] + (start - skipped)
        self._origins[first:last], self._sessions = origins, last
        self.corpus = held._replace(scanner=max(held.scanner, batch.scanner), ranks=batch.ranks)
        _set_bits(held.tokens, held.starts, first, last, held.scanner == ADJACENT, self._bitmaps, self._met)
        return True

    def strike(self, origins: Ints) -> None:
        sessions = np.flatnonzero(np.isin(self._origins[: self._sessions], origins)).astype(np.uint64)
        np.bitwise_and.at(self._bitmaps[_BITMAPS], sessions >> 6, ~(np.uint64(1) << (sessions & 63)))

    def locate(self, targets: Codes, enough: Ints, grower: Grower, stop: StopFlag) -> int:
        """Set tasks that recount the first of these nodes, in this order. Returns how many.

        For each, no more than `enough` sessions are taken.
        """
        corpus, tasks = self.corpus, np.zeros(targets.size, TASK)
        grower.reserve(_CELLS_AT_ONCE + ROW * int(corpus.starts[self._sessions]) + 5 * (self._sessions + 1))
        sessions = np.empty((self._sessions + 63) // 64, np.uint64)
        sieve = _Sieve(self._bitmaps, np.empty(LONGEST + 1, np.int32), self._met, sessions)
        count, top, effort = _locate(corpus, sieve, grower.nodes, targets, enough, grower.board.arena, tasks, stop)
        tasks["top"] = top
        grower.set_tasks(tasks[:count][::-1])
        grower.progress["effort"] += effort
        return count


@inline
def _bitmap_of(item: int, context: int) -> int:
    """The context is 0 for an item as such. For paths it may be 1 more than the item before, and else a repetition."""
    return (item + context * 389) % _BITMAPS


@inline
def _repetition(met: Codes, item: int) -> int:
    """How often an item of this one's bitmap was met before."""
    met[item % _BITMAPS] += 1
    return min(int(met[item % _BITMAPS]) - 1, _MOST_REPETITIONS)


@kernel
def _set_bits(tokens: Codes, starts: Ints, first: int, last: int, by_pairs: bool, bitmaps: Words, met: Codes) -> None:
    for session in range(first, last):
        word, bit, before = session >> 6, np.uint64(1) << np.uint64(session & 63), -1
        bitmaps[_BITMAPS, word] |= bit
        for at in range(starts[session], starts[session + 1]):
            item = tokens[at] >> ITEM_SHIFT
            bitmaps[_bitmap_of(item, 0), word] |= bit
            bitmaps[_bitmap_of(item, before + 1 if by_pairs else _repetition(met, item)), word] |= bit
            before = item
        for at in range(starts[session], starts[session + 1]):
            met[(tokens[at] >> ITEM_SHIFT) % _BITMAPS] = 0


@kernel
def _locate(
    corpus: Corpus,
    sieve: _Sieve,
    nodes: Nodes,
    targets: Codes,
    enough: Ints,
    arena: Codes,
    tasks: Records,
    stop: StopFlag,
) -> tuple[int, int, int]:
    count, top, effort = 0, SCRAP, 0
    while count < targets.size and top < _CELLS_AT_ONCE and not stopped(stop):
        index, task = targets[count], tasks[count]
        size = spell(nodes, index, sieve.steps, 0)
        _intersect(sieve, size, corpus.scanner == ADJACENT)
        end, scanned = _put_rows(corpus, sieve, size, enough[count], arena, top)
        # Under time limits the first match will not do, so the scanner follows the steps from the root.
        task["node"], task["toward"] = 0 if corpus.scanner == TIMED else index, index
        task["first"], task["end"], task["form"] = top, end, IN_CORPUS
        if corpus.scanner == WIDE and nodes[index]["width"] > 1:
            task["form"], end = (
                COPIED,
                _copy_rows(corpus.tokens, sieve.steps, size - nodes[index]["width"], size, arena, top, end),
            )
        count, top, effort = count + 1, end, effort + scanned + size * sieve.sessions.size // 4
    return count, top, effort


@lean
def _intersect(sieve: _Sieve, size: int, by_pairs: bool) -> None:
    bitmaps, sessions, before = sieve.bitmaps, sieve.sessions, -1
    for word in range(sessions.size):
        sessions[word] = bitmaps[_BITMAPS, word]
    for at in range(size):
        item = sieve.steps[at] >> 1
        bitmap, before = _bitmap_of(item, before + 1 if by_pairs else _repetition(sieve.met, item)), item
        for word in range(sessions.size):
            sessions[word] &= bitmaps[bitmap, word]
    for at in range(size):
        sieve.met[(sieve.steps[at] >> 1) % _BITMAPS] = 0


@lean
def _put_rows(corpus: Corpus, sieve: _Sieve, size: int, enough: int, arena: Codes, top: int) -> tuple[int, int]:
    cells, tokens, steps, scanned = row_cells(corpus.scanner), corpus.tokens, sieve.steps, 0
    for word in range(sieve.sessions.size):
        bits = sieve.sessions[word]
        while bits and enough:
            rest = bits & bits - np.uint64(1)
            session, bits = 64 * word + _count_bits((bits ^ rest) - np.uint64(1)), rest
            start, end = corpus.starts[session], corpus.starts[session + 1]
            scanned += end - start + _SESSION_EFFORT
            if corpus.scanner == ADJACENT and size:
                for at in range(start, end - size + 1):
                    if _is_run_at(tokens, at, steps, size):
                        top = put_row(arena, top, cells, at + size, end, session)
                continue
            # Under an element window, a session may hold a pattern that it lacks without one.
            after = start if corpus.has_window else _first_match(tokens, start, end, steps, size)
            if after >= 0:
                top = put_row(arena, top, cells, start if corpus.scanner == TIMED else after, end, session)
                enough -= 1
    return top, scanned


@lean
def _copy_rows(tokens: Codes, steps: Codes, first: int, last: int, arena: Codes, rows: int, top: int) -> int:
    """Copy what the rows point to, with the further matches of `steps[first:last]` flagged. Returns the new top."""
    for row in range(rows, top, ROW):
        start, end = arena[row], arena[row + 1]
        shift = top - start
        for at in range(start, end):
            arena[unsigned(at + shift)] = tokens[unsigned(at)]
        arena[row], arena[row + 1], top = top, end + shift, end + shift
        match = find_element(tokens, start, end, 1, steps, first, last)
        while match >= 0:
            arena[match + shift] |= JOINABLE
            match = find_element(tokens, match + 1, end, 1, steps, first, last)
    return top


@inline
def _count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:  # compiles to one instruction
        bits &= bits - np.uint64(1)
        count += 1
    return count


@inline
def _is_run_at(tokens: Codes, start: int, steps: Codes, size: int) -> bool:
    at = 0
    while at < size and tokens[unsigned(start + at)] >> ITEM_SHIFT == steps[unsigned(at)] >> 1:
        at += 1
    return at == size


@inline
def _first_match(tokens: Codes, start: int, end: int, steps: Codes, size: int) -> int:
    """The token after the earliest match of a pattern, or -1."""
    first, at = 0, start - 1
    while first < size:
        last = next_element(steps, first, size)
        at = find_element(tokens, start, end, 1, steps, first, last)
        if at < 0:
            return -1
        first, start = last, element_end(tokens, at)
    return at + 1
