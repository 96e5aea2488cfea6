"""The search by size that every algorithm shares: a pattern is a candidate when all its parents are prevalent."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.options import ColocationQuery
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns
from trodden.core.jit import StopFlag, kernel, stopped

ADVICE = "raise min_prevalence or min_instances, set max_size or contains, or lower distance"
_MANY_CANDIDATES = 20_000_000


class Level(NamedTuple):
    """Patterns of one size, as rising feature numbers, in rising order."""

    patterns: Codes
    parents: Codes
    """For each position, the row one level down of the pattern without it. One feature's row is its number."""
    counts: Ints
    """The participating instances at each position."""
    rows: Ints
    """Where the tally has each pattern."""

    @staticmethod
    def none() -> Level:
        pairs = np.zeros((0, 2), np.int32)
        return Level(pairs, pairs, pairs.astype(np.int64), np.zeros(0, np.int64))

    def where(self, chosen: Mask) -> Level:
        return Level(*(column.compress(chosen, axis=0) for column in self))

    def reaches(self, needed: Ints) -> Mask:
        return np.asarray(reduce(np.logical_and, (self.counts >= needed[self.patterns]).T))

    def prevalences(self, totals: Ints) -> np.ndarray:
        return np.asarray(reduce(np.minimum, (self.counts / totals[self.patterns]).T))


class Tally(Protocol):
    def count(self, patterns: Codes, parents: Codes, needed: Ints, crew: Crew) -> tuple[Ints, Ints]:
        """Count one level's candidates, whose parents are rows of the last call's answer. Pairs come with none.

        Returns the rows that may be prevalent, and their counts. Those of pairs and prevalent patterns are exact.
        """


def count_pairs(tally: Tally, pairs: Codes, needed: Ints, crew: Crew) -> Level:
    rows, counts = tally.count(pairs, np.zeros((len(pairs), 0), np.int32), needed, crew)
    return Level(pairs[rows], np.ascontiguousarray(pairs[rows, ::-1]), counts, np.arange(rows.size))


def prevalent_levels(tally: Tally, level: Level, needed: Ints, query: ColocationQuery, crew: Crew) -> Iterator[Level]:
    """These prevalent pairs, and the levels above them."""
    found = 0
    while len(level.patterns):
        found += len(level.patterns)
        if found > query.max_patterns:
            raise TooManyPatterns(query.max_patterns, ADVICE)
        yield level
        if level.patterns.shape[1] == query.max_size:
            return
        patterns, parents = _candidates(level, query, crew)
        if not len(patterns):
            return
        rows, counts = tally.count(patterns, level.rows.astype(np.int32)[parents], needed, crew)
        level = Level(patterns.take(rows, axis=0), parents.take(rows, axis=0), counts, np.arange(rows.size))
        level = level.where(level.reaches(needed))


def check_candidates(count: int, query: ColocationQuery) -> None:
    if count > max(query.max_patterns, _MANY_CANDIDATES):
        raise TooManyPatterns(query.max_patterns, ADVICE)


def _candidates(level: Level, query: ColocationQuery, crew: Crew) -> tuple[Codes, Codes]:
    families = np.searchsorted(level.parents[:, -1], np.arange(level.parents.max() + 2))
    most, room = max(query.max_patterns, _MANY_CANDIDATES), min(8 * len(level.patterns), 2**20)
    while True:
        patterns, parents = np.empty((2, room, level.patterns.shape[1] + 1), np.int32)
        count = _join_siblings(level.patterns, level.parents, families, patterns, parents, most, crew.flag)
        crew.check()
        check_candidates(count, query)
        if count <= room:
            return patterns[:count], parents[:count]
        room = count


@kernel
def _join_siblings(
    patterns: Codes, parents: Codes, families: Ints, wider: Codes, wider_parents: Codes, most: int, stop: StopFlag
) -> int:
    """Count the candidates, and write those that there is room for.

    The patterns that extend one prefix are a family. A pattern with a later sibling's last feature is a candidate if
    each of its other parents' families has that feature too.
    """
    count, last = 0, patterns.shape[1] - 1
    cursors = np.empty(last + 2, np.int64)
    for row in range(len(patterns)):
        if count > most or stopped(stop):
            break
        for position in range(last):
            cursors[position] = families[parents[row, position]]
        for sibling in range(row + 1, families[parents[row, last] + 1]):
            feature, complete = patterns[sibling, last], True
            for position in range(last):
                at, end = cursors[position], families[parents[row, position] + 1]
                while at < end and patterns[at, last] < feature:
                    at += 1
                cursors[position] = at
                if at == end or patterns[at, last] != feature:
                    complete = False
                    break
            if complete and count < len(wider):
                cursors[last], cursors[last + 1] = sibling, row
                for position in range(last + 2):
                    wider[count, position] = patterns[row, position] if position <= last else feature
                    wider_parents[count, position] = cursors[position]
            count += complete
    return count
