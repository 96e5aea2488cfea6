"""Counting by witnesses, afresh."""

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.bits import WORD
from trodden.core.colocations.grid import Grid
from trodden.core.colocations.levels import ADVICE, Candidates, Level, Tally
from trodden.core.colocations.marks import Marks, flag_promising, open_inherited
from trodden.core.colocations.sites import Sites
from trodden.core.colocations.witness import settle
from trodden.core.crew import Crew, Part
from trodden.core.errors import UsageError
from trodden.core.runs import starts_of

MAX_MARK_BYTES = 2**30
_SITES_WORTH_A_PART = 15_000


class WitnessTally(Tally):
    def __init__(self, sites: Sites, pairs: Marks | None = None, *, changing: bool = False) -> None:
        """`pairs` are the settled marks of the pairs that it will be asked for, if they are known."""
        self._pairs = pairs
        self.sites = sites
        self.grid = Grid.of(sites, holes=changing)
        self.census = sites.census()
        self.below = Marks.none(1)
        """The marks that parents are rows of."""

    def count(self, candidates: Candidates, needed: Ints, crew: Crew) -> Level:
        if self._pairs:
            self.below, self._pairs = self._pairs, None
        else:
            candidates = candidates.where(self.promising(candidates, needed, crew))
            self.below = self._searched(candidates, needed, crew)
        return Level.of(candidates, self.below.bounds, self.sites.totals, needed)

    def exact_marks(self, candidates: Candidates, below: Marks, crew: Crew) -> Marks:
        """Of any patterns of one size, prevalent or not."""
        self.below = below
        return self._searched(candidates, np.zeros_like(self.sites.totals), crew)

    def _searched(self, candidates: Candidates, needed: Ints, crew: Crew) -> Marks:
        patterns = candidates.patterns
        starts = starts_of(self.sites.words[patterns].ravel())
        if starts[-1] * 8 > MAX_MARK_BYTES:
            raise UsageError(f"the patterns of {patterns.shape[1]} features need over 1 GB to count; {ADVICE}")
        possible, open_ = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
        blocks = starts[:-1].reshape(patterns.shape)
        marks = Marks(patterns, blocks, np.empty_like(blocks), possible, open_, np.zeros(0, np.uint32))
        self.search(marks, candidates.parents, np.arange(len(patterns)), np.ones(len(patterns), np.bool_), needed, crew)
        return marks._replace(open=marks.prints)

    def promising(self, candidates: Candidates, needed: Ints, crew: Crew, anyway: Mask | None = None) -> Mask:
        """Flag the candidates that their parents do not rule out, and those that are wanted `anyway`."""
        if not candidates.parents.size:
            return np.ones(len(candidates.patterns), np.bool_)
        flags = np.zeros(len(candidates.patterns), np.bool_) if anyway is None else anyway.copy()
        flag_promising(self.census, self.below, *candidates, needed, flags, crew.flag)
        crew.check()
        return flags

    def search(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, needed: Ints, crew: Crew) -> None:
        """Settle these rows. `new` flags those among them that have no marks yet."""
        if marks.patterns.shape[1] == 2:  # the best pair is reported even when it falls short
            needed = np.zeros_like(needed)
        parts = min(self.work(marks, new) // _SITES_WORTH_A_PART, crew.threads)
        crew.share(self._search_part, marks, parents, rows, new, needed, parts=max(1, parts))

    def work(self, marks: Marks, new: Mask) -> int:
        """About how many sites are to be looked at."""
        return marks.possible.size * WORD * int(np.count_nonzero(new)) // max(1, len(marks.patterns))

    def _search_part(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, needed: Ints, part: Part) -> None:
        run = rows.size // (16 * part.of) + 1  # of rows, which share parents and cache lines
        own = np.arange(rows.size) // run % part.of == part.number
        self.open(marks, parents, rows[own], new[own], part)
        settle(self.grid, self.census, marks, rows[own], needed, part.stop)

    def open(self, marks: Marks, parents: Codes, rows: Ints, new: Mask, part: Part) -> None:
        open_inherited(self.census, self.below, marks, parents, rows[new])
