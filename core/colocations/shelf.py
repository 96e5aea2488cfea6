"""Where the marks of one size lie between refreshes, while patterns come and go and features get more slots."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.bits import WORD
from trodden.core.colocations.marks import Marks
from trodden.core.jit import kernel
from trodden.core.runs import spans, starts_of

_FINGERPRINTED_WORDS = 4
"""Where the features have fewer on average, searching all of a site's neighbours again is as quick."""
_BYTES_PER_CELL = 24
"""For one feature of one pattern: itself, its parent, its block and its bound."""


class TooMuchToKeep(Exception):
    """The counters, or the neighbours of one change, would take too much memory."""


class Shelf(NamedTuple):
    marks: Marks
    words: Ints
    """Each feature's words when the blocks were laid out."""
    used: int
    """The end of the last block. Those of patterns that are no longer candidates lie unused."""
    has_prints: bool

    @staticmethod
    def empty(size: int, words: Ints) -> Shelf:
        return Shelf(Marks.none(size), words[:0], 0, bool(words.mean() >= _FINGERPRINTED_WORDS))

    @property
    def bytes(self) -> int:
        return self._bytes_for(self.marks.patterns, self.marks.possible.size)

    def _bytes_for(self, patterns: Codes, room: int) -> int:
        return patterns.size * _BYTES_PER_CELL + room * 4 * (2 + WORD * self.has_prints)

    def rows_of(self, patterns: Codes) -> Ints:
        """-1 for a pattern that is not here."""
        rows = np.empty(len(patterns), np.int64)
        _match_rows(patterns, self.marks.patterns, rows)
        return rows

    def holding(self, patterns: Codes, origins: Ints, words: Ints, most_bytes: int) -> Shelf:
        """A shelf for these patterns, with the marks of those that have a row here. It may share this one's planes."""
        marks, known = self.marks, origins >= 0
        same_layout = np.array_equal(words, self.words)
        if same_layout and known.all() and known.size == len(marks.patterns):
            return self
        if not len(marks.patterns):
            return self._anew(patterns, words, most_bytes)
        blocks, bounds = marks.blocks.take(origins, axis=0), marks.bounds.take(origins, axis=0)
        starts = self.used + starts_of(words[patterns[~known]].ravel())
        if same_layout and starts[-1] <= marks.possible.size:
            blocks[~known] = starts[:-1].reshape(-1, patterns.shape[1])
            marks = marks._replace(patterns=patterns, blocks=blocks, bounds=bounds)
            return self._replace(marks=marks, used=int(starts[-1]))
        shelf = self._anew(patterns, words, most_bytes)
        wider, lengths = shelf.marks._replace(bounds=bounds), self.words[patterns[known]].ravel()
        source, target = spans(blocks[known].ravel(), lengths), spans(wider.blocks[known].ravel(), lengths)
        wider.possible[target], wider.open[target] = marks.possible[source], marks.open[source]
        if self.has_prints:
            wider.prints.reshape(-1, WORD)[target] = marks.prints.reshape(-1, WORD)[source]
        return shelf._replace(marks=wider)

    def _anew(self, patterns: Codes, words: Ints, most_bytes: int) -> Shelf:
        starts = starts_of(words[patterns].ravel())
        room = int(starts[-1]) * 5 // 4 + 1
        if self._bytes_for(patterns, room) > most_bytes:
            raise TooMuchToKeep
        planes = (np.zeros(size, np.uint32) for size in (room, room, room * WORD * self.has_prints))
        blocks = starts[:-1].reshape(patterns.shape)
        return Shelf(Marks(patterns, blocks, np.empty_like(blocks), *planes), words, int(starts[-1]), self.has_prints)


@kernel
def _match_rows(rows: Codes, others: Codes, matches: Ints) -> None:
    """The place of each row among the others, or -1. Both are sorted."""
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
