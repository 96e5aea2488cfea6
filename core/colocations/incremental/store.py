"""Keeps the participation bitmaps of one pattern size between refreshes, while the candidates change.

A new pattern's blocks are appended after the last block, and those of a dropped pattern are left unused. When room
runs out or a feature gets more slots, the blocks in use are copied to new arrays with a quarter to spare.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, spans, starts_of
from trodden.core.colocations.bitsets import WORD
from trodden.core.colocations.participation import ParticipationBitmaps
from trodden.core.jit import kernel

_FINGERPRINTED_WORDS = 4
"""With fewer words of slots per feature, searching all neighbours again is as quick as keeping fingerprints."""
_BYTES_PER_POSITION = 24
"""For one feature of one pattern: itself, its parent, its block and its bound."""


class CountersTooLarge(Exception):
    """The bitmaps of a standing query would take too much memory."""


class BitmapStore(NamedTuple):
    bitmaps: ParticipationBitmaps
    words: Ints
    """Each feature's words when the blocks were laid out."""
    used: int
    """The end of the last block. Those of patterns that are no longer candidates lie unused."""
    has_fingerprints: bool

    @staticmethod
    def empty(size: int, words: Ints) -> BitmapStore:
        return BitmapStore(ParticipationBitmaps.none(size), words[:0], 0, bool(words.mean() >= _FINGERPRINTED_WORDS))

    @property
    def bytes(self) -> int:
        return self._bytes_for(self.bitmaps.patterns, self.bitmaps.candidates.size)

    def _bytes_for(self, patterns: Codes, room: int) -> int:
        return patterns.size * _BYTES_PER_POSITION + room * 4 * (2 + WORD * self.has_fingerprints)

    def rows_of(self, patterns: Codes) -> Ints:
        """Return the row of each of these sorted patterns, or -1 for one that is not stored."""
        rows = np.empty(len(patterns), np.int64)
        _match_rows(patterns, self.bitmaps.patterns, rows)
        return rows

    def with_patterns(self, patterns: Codes, old_rows: Ints, words: Ints, most_bytes: int) -> BitmapStore:
        """Return a store for these patterns, which keeps the bitmaps of those with a row in `old_rows`.

        It may share this store's arrays, so this one must not be used again.
        """
        bitmaps, known = self.bitmaps, old_rows >= 0
        same_layout = np.array_equal(words, self.words)
        if same_layout and known.all() and known.size == len(bitmaps.patterns):
            return self
        if not len(bitmaps.patterns):
            return self._allocate(patterns, words, most_bytes)
        blocks, bounds = bitmaps.blocks.take(old_rows, axis=0), bitmaps.bounds.take(old_rows, axis=0)
        starts = self.used + starts_of(words[patterns[~known]].ravel())
        if same_layout and starts[-1] <= bitmaps.candidates.size:
            blocks[~known] = starts[:-1].reshape(-1, patterns.shape[1])
            bitmaps = bitmaps._replace(patterns=patterns, blocks=blocks, bounds=bounds)
            return self._replace(bitmaps=bitmaps, used=int(starts[-1]))
        store = self._allocate(patterns, words, most_bytes)
        wider, lengths = store.bitmaps._replace(bounds=bounds), self.words[patterns[known]].ravel()
        source, target = spans(blocks[known].ravel(), lengths), spans(wider.blocks[known].ravel(), lengths)
        wider.candidates[target], wider.unverified[target] = bitmaps.candidates[source], bitmaps.unverified[source]
        if self.has_fingerprints:
            wider.fingerprints.reshape(-1, WORD)[target] = bitmaps.fingerprints.reshape(-1, WORD)[source]
        return store._replace(bitmaps=wider)

    def _allocate(self, patterns: Codes, words: Ints, most_bytes: int) -> BitmapStore:
        starts = starts_of(words[patterns].ravel())
        room = int(starts[-1]) * 5 // 4 + 1
        if self._bytes_for(patterns, room) > most_bytes:
            raise CountersTooLarge
        bitsets = (np.zeros(size, np.uint32) for size in (room, room, room * WORD * self.has_fingerprints))
        blocks = starts[:-1].reshape(patterns.shape)
        return BitmapStore(
            ParticipationBitmaps(patterns, blocks, np.empty_like(blocks), *bitsets),
            words,
            int(starts[-1]),
            self.has_fingerprints,
        )


@kernel
def _match_rows(rows: Codes, others: Codes, matches: Ints) -> None:
    """Write to `matches` the index of each row among `others`, or -1. Both are sorted."""
    at = 0
    for row in range(len(rows)):
        lead = 1
        while at < len(others):
            lead = position = 0
            while lead == 0 and position < rows.shape[1]:
                lead = others[at, position] - rows[row, position]
                position += 1
            if lead >= 0:
                break
            at += 1
        matches[row] = at if lead == 0 else -1
