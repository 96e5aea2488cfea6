"""Counting by witnesses, afresh."""

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.bits import WORD, flags_of
from trodden.core.colocations.grid import Grid
from trodden.core.colocations.levels import ADVICE
from trodden.core.colocations.marks import Marks, flag_promising, open_inherited
from trodden.core.colocations.sites import Sites
from trodden.core.colocations.witness import settle
from trodden.core.crew import Crew, Part
from trodden.core.errors import UsageError
from trodden.core.runs import starts_of

MAX_MARK_BYTES = 2**30
_BATCH_WORDS = 2**20
_SITES_WORTH_A_PART = 15_000


class WitnessTally:
    def __init__(self, sites: Sites, pairs: Marks | None = None, *, changing: bool = False) -> None:
        """`pairs` are the settled marks of the pairs that it will be asked for, if they are known."""
        self._pairs = pairs
        self.sites = sites
        self.grid = Grid.of(sites, holes=changing)
        self.census = sites.census()
        self.below = Marks.none(1)

    def count(self, patterns: Codes, parents: Codes, needed: Ints, crew: Crew) -> tuple[Ints, Ints]:
        if self._pairs:
            self.below, self._pairs = self._pairs, None
            return np.arange(len(patterns)), self.below.bounds
        rows = self.promising(patterns, parents, needed, np.zeros(len(patterns), np.bool_), crew)
        self.below = self._searched(patterns.take(rows, axis=0), parents.take(rows, axis=0), needed, crew)
        return rows, self.below.bounds

    def exact_counts(self, patterns: Codes, crew: Crew) -> Ints:
        """The counts of any patterns of one size, prevalent or not."""
        batches = np.array_split(patterns, min(len(patterns), self.words(patterns).sum() // _BATCH_WORDS + 1))
        return np.concatenate([self._alone(batch, crew).bounds for batch in batches])

    def participants(self, pattern: Codes, crew: Crew) -> list[Ints]:
        """For each feature of a pattern, the slots of its participating sites."""
        marks = self._alone(pattern[None], crew)
        blocks = np.split(flags_of(marks.possible), marks.blocks[0, 1:] * WORD)
        return [np.flatnonzero(block) + first for block, first in zip(blocks, self.sites.firsts[pattern], strict=True)]

    def _alone(self, patterns: Codes, crew: Crew) -> Marks:
        no_parents = np.zeros((len(patterns), 0), np.int32)
        return self._searched(patterns, no_parents, np.zeros_like(self.sites.totals), crew)

    def _searched(self, patterns: Codes, parents: Codes, needed: Ints, crew: Crew) -> Marks:
        starts = starts_of(self.words(patterns).ravel())
        if starts[-1] * 8 > MAX_MARK_BYTES:
            raise UsageError(f"the patterns of {patterns.shape[1]} features need over 1 GB to count; {ADVICE}")
        possible, open_ = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
        blocks = starts[:-1].reshape(patterns.shape)
        marks = Marks(patterns, blocks, np.empty_like(blocks), possible, open_, np.zeros(0, np.uint32))
        self.search(marks, parents, np.ones(len(patterns), np.bool_), needed, crew)
        return marks._replace(open=marks.prints)

    def words(self, patterns: Codes) -> Ints:
        words: Ints = (np.diff(self.sites.firsts) // WORD)[patterns]
        return words

    def promising(self, patterns: Codes, parents: Codes, needed: Ints, anyway: Mask, crew: Crew) -> Ints:
        if patterns.shape[1] == 2:
            return np.arange(len(patterns))
        flag_promising(self.census, self.below, patterns, parents, needed, anyway, crew.flag)
        crew.check()
        return np.flatnonzero(anyway)

    def search(self, marks: Marks, parents: Codes, new: Mask, needed: Ints, crew: Crew) -> None:
        """Open the sites of the new patterns, and settle all that are open."""
        if marks.patterns.shape[1] == 2:  # the best pair is reported even when it falls short
            needed = np.zeros_like(needed)
        parts = min(self.work(marks, new) // _SITES_WORTH_A_PART, crew.threads)
        crew.share(self._search_part, marks, parents, new, needed, parts=max(1, parts))

    def work(self, marks: Marks, new: Mask) -> int:
        """About how many sites are to be looked at."""
        return int(self.words(marks.patterns.compress(new, axis=0)).sum()) * WORD

    def _search_part(self, marks: Marks, parents: Codes, new: Mask, needed: Ints, part: Part) -> None:
        run = new.size // (16 * part.of) + 1  # of rows, which share parents and cache lines
        rows = np.flatnonzero(np.arange(new.size) // run % part.of == part.number)
        self.open(marks, parents, rows, new[rows], part)
        settle(self.grid, self.census, marks, rows, needed, part.stop)

    def open(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, part: Part) -> None:
        open_inherited(self.census, self.below, marks, parents, rows[new])
