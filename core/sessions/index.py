"""The sessions of a window, with bitmaps that find those that may hold a pattern."""

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import StopFlag, inline, kernel, lean, stopped
from trodden.core.sessions.containment import element_end, find_element, next_element
from trodden.core.sessions.corpus import ADJACENT, ITEM_SHIFT, TIMED, Corpus, unsigned
from trodden.core.sessions.goal import TASK, Records
from trodden.core.sessions.grower import Grower
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.scanners.board import SCRAP
from trodden.core.sessions.scanners.choice import put_row, row_cells
from trodden.core.sessions.trie import Nodes, spell

Words = NDArray[np.uint64]

_BITMAPS = 1024
"""Items share bitmaps, so that their number does not matter. One more flags the sessions that are still there."""
_CELLS_AT_ONCE = 2**20


class Index:
    """Sessions are added at the end and struck out in place, until the room is used up."""

    def __init__(self, corpus: Corpus, origins: Ints) -> None:
        sessions, tokens = origins.size * 3 // 2 + 64, corpus.tokens.size * 3 // 2 + 1024
        self._origins = np.empty(sessions, np.int64)
        self._sessions = 0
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
        _set_bits(held.tokens, held.starts, first, last, held.scanner == ADJACENT, self._bitmaps)
        return True

    def strike(self, origins: Ints) -> None:
        sessions = np.flatnonzero(np.isin(self._origins[: self._sessions], origins)).astype(np.uint64)
        np.bitwise_and.at(self._bitmaps[_BITMAPS], sessions >> 6, ~(np.uint64(1) << (sessions & 63)))

    def locate(self, targets: Codes, grower: Grower, stop: StopFlag) -> int:
        """Set tasks that recount the first of these nodes, in this order. Returns how many."""
        corpus, tasks = self.corpus, np.zeros(targets.size, TASK)
        most_rows = int(corpus.starts[self._sessions]) if corpus.scanner == ADJACENT else self._sessions
        grower.reserve(_CELLS_AT_ONCE + 5 * (most_rows + 1))
        scratch = np.empty(LONGEST + 1, np.int32), np.empty((self._sessions + 63) // 64, np.uint64)
        count, top, effort = _locate(
            corpus, self._bitmaps, grower.nodes, targets, grower.board.arena, tasks, *scratch, stop
        )
        tasks["top"] = top
        grower.set_tasks(tasks[:count][::-1])
        grower.progress["effort"] += effort
        return count


@inline
def _bitmap_of(item: int, before: int) -> int:
    """For an item alone, `before` is -1."""
    return (item + (before + 1) * 389) % _BITMAPS


@kernel
def _set_bits(tokens: Codes, starts: Ints, first: int, last: int, with_pairs: bool, bitmaps: Words) -> None:
    for session in range(first, last):
        word, bit, before = session >> 6, np.uint64(1) << np.uint64(session & 63), -1
        bitmaps[_BITMAPS, word] |= bit
        for at in range(starts[session], starts[session + 1]):
            item = tokens[at] >> ITEM_SHIFT
            bitmaps[_bitmap_of(item, -1), word] |= bit
            if with_pairs:
                bitmaps[_bitmap_of(item, before), word] |= bit
                before = item


@kernel
def _locate(
    corpus: Corpus,
    bitmaps: Words,
    nodes: Nodes,
    targets: Codes,
    arena: Codes,
    tasks: Records,
    steps: Codes,
    candidates: Words,
    stop: StopFlag,
) -> tuple[int, int, int]:
    count, top, effort = 0, SCRAP, 0
    while count < targets.size and top < _CELLS_AT_ONCE and not stopped(stop):
        index, task = targets[count], tasks[count]
        size = spell(nodes, index, steps, 0)
        _intersect(bitmaps, steps, size, corpus.scanner == ADJACENT, candidates)
        # The scanner itself follows the steps that take more than a first match.
        width = nodes[index]["width"]
        matched = 0 if corpus.scanner == TIMED else size - width * (width > 1)
        task["toward"], task["first"] = index, top
        for _ in range(size - matched):
            index = nodes[index]["parent"]
        top, scanned = _put_rows(corpus, candidates, steps, size, matched, arena, top)
        task["node"], task["end"] = index, top
        count, effort = count + 1, effort + scanned + size * candidates.size // 8
    return count, top, effort


@lean
def _intersect(bitmaps: Words, steps: Codes, size: int, by_pairs: bool, candidates: Words) -> None:
    for word in range(candidates.size):
        candidates[word] = bitmaps[_BITMAPS, word]
    for at in range(size):
        bitmap = _bitmap_of(steps[at] >> 1, steps[at - 1] >> 1 if by_pairs and at else -1)
        for word in range(candidates.size):
            candidates[word] &= bitmaps[bitmap, word]


@lean
def _put_rows(
    corpus: Corpus, candidates: Words, steps: Codes, size: int, matched: int, arena: Codes, top: int
) -> tuple[int, int]:
    cells, scanned = row_cells(corpus.scanner), 0
    for word in range(candidates.size):
        bits = candidates[word]
        while bits:
            rest = bits & bits - np.uint64(1)
            session, bits = 64 * word + _count_bits((bits ^ rest) - np.uint64(1)), rest
            start, end = corpus.starts[session], corpus.starts[session + 1]
            scanned += end - start
            if corpus.scanner == ADJACENT and size:
                for at in range(start, end - size + 1):
                    if _is_run_at(corpus.tokens, at, steps, size):
                        top = put_row(arena, top, cells, at + size, end, session)
                continue
            # Under an element window, a session may hold a pattern that it lacks without one.
            resume = start if corpus.has_window else _match(corpus.tokens, start, end, steps, size, matched)
            if resume >= 0:
                top = put_row(arena, top, cells, resume, end, session)
    return top, scanned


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
def _match(tokens: Codes, start: int, end: int, steps: Codes, size: int, matched: int) -> int:
    """The token after the first match of `steps[:matched]`, or -1 if the session lacks the whole pattern."""
    first, resume = 0, start
    while first < size:
        last = next_element(steps, first, size)
        at = find_element(tokens, start, end, 1, steps, first, last)
        if at < 0:
            return -1
        if last == matched:
            resume = at + 1 if matched == size else element_end(tokens, at)
        first, start = last, element_end(tokens, at)
    return resume
