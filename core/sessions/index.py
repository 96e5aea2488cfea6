"""The sessions of a window, with bitmaps of those that may hold a step."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline, kernel
from trodden.core.sessions.corpus import ADJACENT, ITEM_SHIFT, TIMED, Corpus

_BITMAPS = 1024
"""Items share bitmaps, so that their number does not matter."""
_MOST_REPETITIONS = 15


class Index:
    """Sessions are added at the end and struck out in place, until the room is used up."""

    def __init__(self, corpus: Corpus, origins: Ints) -> None:
        sessions, tokens = origins.size * 3 // 2 + 64, corpus.tokens.size * 3 // 2 + 1024
        self.sessions = 0
        self.present = np.zeros(sessions, np.bool_)
        self.bitmaps = np.zeros((_BITMAPS, sessions // 64 + 1), np.int64)
        self._origins = np.empty(sessions, np.int64)
        reach = np.empty((tokens if corpus.scanner == TIMED else 0, corpus.reach.shape[1]), np.int32)
        self.corpus = corpus._replace(
            tokens=np.empty(tokens, np.int32), starts=np.zeros(sessions + 1, np.int64), reach=reach
        )
        self.add(corpus, origins)

    def add(self, batch: Corpus, origins: Ints) -> bool:
        """Take the sessions of a batch that are not leaving. False if there is no room for them."""
        skipped, held = int(batch.starts[batch.leaving]), self.corpus
        first, last = self.sessions, self.sessions + origins.size
        start = int(held.starts[first])
        tokens, reach = batch.tokens[skipped:], batch.reach[skipped:]
        if last > self._origins.size or start + tokens.size > held.tokens.size:
            return False
        held.tokens[start : start + tokens.size] = tokens
        held.reach[start : start + len(reach)] = reach
        held.starts[first : last + 1] = batch.starts[batch.leaving :] + (start - skipped)
        self._origins[first:last], self.present[first:last], self.sessions = origins, True, last
        self.corpus = held._replace(scanner=max(held.scanner, batch.scanner), ranks=batch.ranks)
        met = np.zeros(_BITMAPS, np.int32)
        _set_bits(held.tokens, held.starts, first, last, held.scanner == ADJACENT, self.bitmaps, met)
        return True

    def strike(self, origins: Ints) -> None:
        self.present[: self.sessions] &= ~np.isin(self._origins[: self.sessions], origins)


@inline
def bitmap_of_step(steps: Codes, at: int, by_pairs: bool) -> int:
    """The bitmap that has every session with the pattern `steps[: at + 1]`."""
    item = steps[at] >> 1
    if by_pairs:
        return _bitmap_of(item, (steps[at - 1] >> 1) + 1 if at else 0)
    met = 0
    for earlier in range(at):
        met += (steps[earlier] >> 1) % _BITMAPS == item % _BITMAPS
    return _bitmap_of(item, min(met, _MOST_REPETITIONS))


@inline
def _bitmap_of(item: int, context: int) -> int:
    """The context is 0 for an item as such.

    Otherwise it is, for paths, 1 more than the item before; and for sequences, how many earlier items share its bitmap.
    """
    return (item + context * 389) % _BITMAPS


@kernel
def _set_bits(tokens: Codes, starts: Ints, first: int, last: int, by_pairs: bool, bitmaps: Ints, met: Codes) -> None:
    for session in range(first, last):
        word, bit, before = session >> 6, 1 << (session & 63), -1
        for at in range(starts[session], starts[session + 1]):
            item = tokens[at] >> ITEM_SHIFT
            context = before + 1 if by_pairs else min(met[item % _BITMAPS], _MOST_REPETITIONS)
            bitmaps[_bitmap_of(item, 0), word] |= bit
            bitmaps[_bitmap_of(item, context), word] |= bit
            met[item % _BITMAPS] += 1
            before = item
        for at in range(starts[session], starts[session + 1]):
            met[(tokens[at] >> ITEM_SHIFT) % _BITMAPS] = 0
