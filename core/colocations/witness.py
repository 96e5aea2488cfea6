"""The witness search, this project's own way to count participation without listing row instances.

The published joins list every clique of a pattern, and dense data has exponentially many. But prevalence only asks
whether a site is in some clique. So the search seeks one clique, a witness, for each unverified site, and that
verifies all its members. It works on the bitmaps of `participation.py`, and keeps their invariant.

An example: the pattern A + B + C at min_prevalence 0.3, with the sites a1 to a4, b1, b2 and c1 to c3.

    neighbours   a1, b1 and c1 all of each other; so are a2, b1 and c1; also a3-b2, a3-c2, a4-b2 and b2-c3.
    needed       2 of the 4 A, 1 of the 2 B, and 1 of the 3 C.
    inherit      a4 and c3 took no part in A + C, nor c2 in B + C. That leaves the bounds A 3, B 2, C 1.
    order        C has the least to spare, so it goes first. At min_prevalence 0.5 it would end the search here.
    c1           The first sites that fit, a1 and b1, make a witness. All three are verified.
    a2           The last witness's b1 and c1 are near a2 too, so it is verified without a look at the grid.
    a3           b2 fits, but no candidate of C does, even with backtracking. a3 is cleared, and A's bound is 2.
    b2           No candidate of A is left near it, so it is cleared. B's bound is 1.
    result       Nothing is unverified, so the bounds 2, 1, 1 are the counts. The prevalence is 1/3.

A pattern's search stops as soon as a bound falls below what its feature needs.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask, starts_of
from trodden.core.colocations.bitsets import WORD, clear_bit, has_bit, word_at
from trodden.core.colocations.candidates import ADVICE, CandidatePatterns, CountedLevel, ParticipationCounter
from trodden.core.colocations.neighbours import Grid, entry, near, row_of
from trodden.core.colocations.participation import (
    ParticipationBitmaps,
    flag_promising,
    inherit_from_parents,
    stripe_words,
    stripes_of,
)
from trodden.core.colocations.sites import Sites, SiteWeights
from trodden.core.errors import UsageError
from trodden.core.executor import Partition, SearchExecutor
from trodden.core.jit import StopFlag, inline, kernel, lowest_bit, stopped

MAX_BITMAP_BYTES = 2**30
_MIN_SITES_PER_THREAD = 15_000


class _Search(NamedTuple):
    """One thread's scratch arrays for the pattern being searched. They are indexed by position in the pattern."""

    features: Ints
    shifts: Ints
    """What to add to a site's slot to get its bit in the bitmaps."""
    clique: Ints
    """The sites chosen, or -1. They stay as a first guess for the next site."""
    choices: Codes
    firsts: Ints
    ends: Ints
    """At each depth, a position can still take `choices[firsts[position]:ends[depth, position]]`."""
    branches: Ints
    """At each depth, the position that is being tried."""


def verify(
    grid: Grid, site_weights: SiteWeights, bitmaps: ParticipationBitmaps, rows: Ints, needed: Ints, stop: StopFlag
) -> None:
    """Search each of these rows until it has no unverified site, or a feature has fewer instances than it needs."""
    size = bitmaps.patterns.shape[1]
    features, shifts, clique, firsts, branches = np.zeros((5, size), np.int64)
    choices, ends = np.empty(site_weights.weights.size + 1, np.int32), np.zeros((size + 1, size), np.int64)
    search = _Search(features, shifts, clique, choices, firsts, ends, branches)
    _verify_patterns(grid, site_weights, bitmaps, rows, needed, search, stop)


@kernel
def _verify_patterns(
    grid: Grid,
    site_weights: SiteWeights,
    bitmaps: ParticipationBitmaps,
    rows: Ints,
    needed: Ints,
    search: _Search,
    stop: StopFlag,
) -> None:
    size = search.clique.size
    for stripe in range(stripes_of(site_weights)):
        for row in rows:
            if _enter(site_weights, bitmaps, row, needed, search):
                lead = _weakest_position(bitmaps, row, needed)
                for turn in range(lead, lead + size):
                    root = turn - size * (turn >= size)
                    if not _verify_stripe(grid, site_weights, bitmaps, row, root, stripe, needed, search, stop):
                        break


@inline
def _weakest_position(bitmaps: ParticipationBitmaps, row: int, needed: Ints) -> int:
    """Return the position whose bound is nearest to what it needs, which is the likeliest to end the search."""
    best, lowest = 0, np.inf
    for position in range(bitmaps.patterns.shape[1]):
        spare = bitmaps.bounds[row, position] / (needed[bitmaps.patterns[row, position]] + 1)
        if spare < lowest:
            best, lowest = position, spare
    return best


@inline
def _enter(site_weights: SiteWeights, bitmaps: ParticipationBitmaps, row: int, needed: Ints, search: _Search) -> bool:
    """Set `search` up for a pattern. Returns False if one of its bounds is already too low."""
    for position in range(search.clique.size):
        feature = bitmaps.patterns[row, position]
        if bitmaps.bounds[row, position] < needed[feature]:
            return False
        search.features[position], search.clique[position] = feature, -1
        search.shifts[position] = bitmaps.blocks[row, position] * WORD - site_weights.firsts[feature]
    return True


@inline
def _verify_stripe(
    grid: Grid,
    site_weights: SiteWeights,
    bitmaps: ParticipationBitmaps,
    row: int,
    root: int,
    stripe: int,
    needed: Ints,
    search: _Search,
    stop: StopFlag,
) -> bool:
    """Verify or clear the unverified sites of position `root` in a stripe. Returns False if its bound gets too low."""
    feature = search.features[root]
    block, bound, fewest_needed = bitmaps.blocks[row, root], bitmaps.bounds[row, root], needed[feature]
    first, last = stripe_words(site_weights, feature, stripe)
    for word in range(first, last):
        while bitmaps.unverified[np.uint64(block + word)] and bound >= fewest_needed and not stopped(stop):
            site = site_weights.firsts[feature] + word * WORD + lowest_bit(word_at(bitmaps.unverified, block + word))
            search.clique[root] = site
            placed = _guess(grid, bitmaps, search, root)
            if placed == search.clique.size or (placed > 1 and _backtrack(grid, bitmaps, search, root, stop)):
                _mark_members(site_weights, bitmaps, search)
            else:
                clear_bit(bitmaps.unverified, site + search.shifts[root])
                clear_bit(bitmaps.candidates, site + search.shifts[root])
                bound -= site_weights.weights[site]
    bitmaps.bounds[row, root] = bound
    return bool(bound >= fewest_needed)


@inline
def _guess(grid: Grid, bitmaps: ParticipationBitmaps, search: _Search, root: int) -> int:
    """Build a clique greedily: keep the last one's members that are near the root, then add the first sites that fit.

    Returns how many positions were filled. A result of 1 proves that the root has no witness.
    """
    clique, site, placed = search.clique, search.clique[root], 0
    for position in range(clique.size):
        if clique[position] >= 0 and near(grid, site, clique[position]):
            placed += 1
        else:
            clique[position] = -1
    for position in range(clique.size):
        if clique[position] < 0:
            clique[position] = _first_fit(grid, bitmaps, search, site, position)
            if clique[position] < 0:
                break
            placed += 1
    return placed


@inline
def _first_fit(grid: Grid, bitmaps: ParticipationBitmaps, search: _Search, site: int, position: int) -> int:
    """Return the first candidate for a position that is near `site` and all members of the clique, or -1."""
    for row in range(grid.rows.size):
        first, last = row_of(grid, search.features[position], grid.cells[site], row)
        for index in range(first, last):
            other = entry(grid, index, grid.cells[site], row)
            if other >= 0 and near(grid, site, other) and has_bit(bitmaps.candidates, other + search.shifts[position]):
                fits = True
                for member in search.clique:
                    fits = fits and (member < 0 or near(grid, member, other))
                if fits:
                    return other
    return -1


@inline
def _backtrack(grid: Grid, bitmaps: ParticipationBitmaps, search: _Search, root: int, stop: StopFlag) -> bool:
    """Search all cliques around the root until one is complete, branching on the position with the fewest choices."""
    clique, ends, branches = search.clique, search.ends, search.branches
    if not _gather_choices(grid, bitmaps, search, root):
        return False
    depth = 1
    branches[depth] = _fewest_choices(search, depth)
    while depth and not stopped(stop):
        position = branches[depth]
        if ends[depth, position] == search.firsts[position]:
            clique[position] = -1
            depth -= 1
            continue
        ends[depth, position] -= 1
        clique[position] = search.choices[ends[depth, position]]
        if depth == clique.size - 1:
            return True
        if _narrow(grid, search, depth, clique[position]):
            depth += 1
            branches[depth] = _fewest_choices(search, depth)
    return False


@inline
def _gather_choices(grid: Grid, bitmaps: ParticipationBitmaps, search: _Search, root: int) -> bool:
    """List the root's candidate neighbours for each other position. Returns False if a position has none."""
    site, end = search.clique[root], 0
    for position in range(search.clique.size):
        if position != root:
            search.clique[position] = -1
            search.firsts[position] = end
            for row in range(grid.rows.size):
                first, last = row_of(grid, search.features[position], grid.cells[site], row)
                for index in range(first, last):
                    other = entry(grid, index, grid.cells[site], row)
                    if other >= 0:
                        search.choices[end] = other
                        end += near(grid, site, other) & has_bit(bitmaps.candidates, other + search.shifts[position])
            if end == search.firsts[position]:
                return False
            search.ends[1, position] = end
    return True


@inline
def _fewest_choices(search: _Search, depth: int) -> int:
    best, fewest = 0, 2**62
    for position in range(search.clique.size):
        count = search.ends[depth, position] - search.firsts[position]
        if search.clique[position] < 0 and count < fewest:
            best, fewest = position, count
    return best


@inline
def _narrow(grid: Grid, search: _Search, depth: int, site: int) -> bool:
    """Move the choices near `site` to the front of their lists, for the next depth. Returns False if one has none."""
    choices = search.choices
    for position in range(search.clique.size):
        if search.clique[position] < 0:
            end = search.firsts[position]
            for index in range(end, search.ends[depth, position]):
                other = choices[index]
                choices[index], choices[end] = choices[end], other
                end += near(grid, site, other)
            if end == search.firsts[position]:
                return False
            search.ends[depth + 1, position] = end
    return True


@inline
def _mark_members(site_weights: SiteWeights, bitmaps: ParticipationBitmaps, search: _Search) -> None:
    """Mark the clique's members as verified, and record its fingerprint for those that had no witness."""
    clique, fingerprint = search.clique, 0
    if bitmaps.fingerprints.size:
        for position in range(clique.size):
            fingerprint |= fingerprint_field(
                clique[position] - site_weights.firsts[search.features[position]], position, clique.size
            )
    for position in range(clique.size):
        bit = clique[position] + search.shifts[position]
        if bitmaps.fingerprints.size and has_bit(bitmaps.unverified, bit):
            bitmaps.fingerprints[bit] = fingerprint
        clear_bit(bitmaps.unverified, bit)


@inline
def fingerprint_field(number: int, position: int, size: int) -> int:
    """Return one member's part of a witness's fingerprint: the low bits of its offset among its feature's slots."""
    width = WORD // size
    return (number & (1 << width) - 1) << position * width


class WitnessCounter(ParticipationCounter):
    """Counts each level by the witness search, starting from the bitmaps of the level below."""

    def __init__(self, sites: Sites, pairs: ParticipationBitmaps | None = None, *, changing: bool = False) -> None:
        """Index the sites, with room for arrivals if `changing`. `pairs` has the pairs' final bitmaps, if known."""
        self._pairs = pairs
        self.sites = sites
        self.grid = Grid.of(sites, holes=changing)
        self.site_weights = sites.site_weights()
        self.below = ParticipationBitmaps.none(1)
        """The bitmaps of the last level counted, which the `parents` of the next candidates index."""

    def count(self, candidates: CandidatePatterns, needed: Ints, executor: SearchExecutor) -> CountedLevel:
        if self._pairs:
            self.below, self._pairs = self._pairs, None
        else:
            candidates = candidates.where(self.promising(candidates, needed, executor))
            self.below = self._searched(candidates, needed, executor)
        return CountedLevel.of(candidates, self.below.bounds, self.sites.totals, needed)

    def exact_bitmaps(
        self, candidates: CandidatePatterns, below: ParticipationBitmaps, executor: SearchExecutor
    ) -> ParticipationBitmaps:
        """Search patterns of one size to the end, whether they are prevalent or not."""
        self.below = below
        return self._searched(candidates, np.zeros_like(self.sites.totals), executor)

    def _searched(self, candidates: CandidatePatterns, needed: Ints, executor: SearchExecutor) -> ParticipationBitmaps:
        patterns = candidates.patterns
        starts = starts_of(self.sites.words[patterns].ravel())
        if starts[-1] * 8 > MAX_BITMAP_BYTES:
            raise UsageError(f"the patterns of {patterns.shape[1]} features need over 1 GB to count; {ADVICE}")
        in_play, unverified = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
        blocks = starts[:-1].reshape(patterns.shape)
        bitmaps = ParticipationBitmaps(
            patterns, blocks, np.empty_like(blocks), in_play, unverified, np.zeros(0, np.uint32)
        )
        self.search(
            bitmaps, candidates.parents, np.arange(len(patterns)), np.ones(len(patterns), np.bool_), needed, executor
        )
        return bitmaps._replace(unverified=np.zeros(0, np.uint32))  # the next level reads only the candidates

    def promising(
        self, candidates: CandidatePatterns, needed: Ints, executor: SearchExecutor, anyway: Mask | None = None
    ) -> Mask:
        """Flag the candidates that their parents do not rule out, and those that are wanted `anyway`."""
        if not candidates.parents.size:
            return np.ones(len(candidates.patterns), np.bool_)
        flags = np.zeros(len(candidates.patterns), np.bool_) if anyway is None else anyway.copy()
        flag_promising(self.site_weights, self.below, *candidates, needed, flags, executor.flag)
        executor.check()
        return flags

    def search(
        self,
        bitmaps: ParticipationBitmaps,
        parents: Codes,
        rows: Ints,
        new: Mask,
        needed: Ints,
        executor: SearchExecutor,
    ) -> None:
        """Verify these rows on all threads. `new` flags those among them whose bitmaps are not filled in yet."""
        if bitmaps.patterns.shape[1] == 2:  # the best pair is reported even when it falls short
            needed = np.zeros_like(needed)
        parts = min(self.work(bitmaps, new) // _MIN_SITES_PER_THREAD, executor.threads)
        executor.map_partitions(self._search_part, bitmaps, parents, rows, new, needed, parts=max(1, parts))

    def work(self, bitmaps: ParticipationBitmaps, new: Mask) -> int:
        """Estimate how many sites the search will visit, to decide how many threads are worth starting."""
        return bitmaps.candidates.size * WORD * int(np.count_nonzero(new)) // max(1, len(bitmaps.patterns))

    def _search_part(
        self, bitmaps: ParticipationBitmaps, parents: Codes, rows: Ints, new: Mask, needed: Ints, part: Partition
    ) -> None:
        run = rows.size // (16 * part.of) + 1  # adjacent rows share parents, so threads take them in runs
        own = np.arange(rows.size) // run % part.of == part.number
        self._start(bitmaps, parents, rows[own], new[own], part)
        verify(self.grid, self.site_weights, bitmaps, rows[own], needed, part.stop)

    def _start(self, bitmaps: ParticipationBitmaps, parents: Codes, rows: Ints, new: Mask, part: Partition) -> None:
        """Mark the sites of these rows that need a search as unverified."""
        inherit_from_parents(self.site_weights, self.below, bitmaps, parents, rows[new])
