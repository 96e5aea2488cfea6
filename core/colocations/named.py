"""Searching for patterns that are known by name, prevalent or not: for shuffles, earlier periods and maps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.bits import flags_of
from trodden.core.colocations.levels import Candidates
from trodden.core.colocations.marks import Marks
from trodden.core.colocations.scene import MAX_FEATURES, Scene
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew

_BATCH_WORDS = 2**22


class NamedPatterns:
    def __init__(self, patterns: Sequence[Sequence[str]], scene: Scene) -> None:
        """The scene must have all their features. Any tally with its feature numbers can then search for them."""
        self._numbers = [[scene.numbers[name] for name in pattern] for pattern in patterns]
        words = scene.sites.words.tolist()
        ends = np.cumsum([sum(words[feature] + len(pattern) for feature in pattern) for pattern in self._numbers])
        batches = np.split(np.arange(ends.size), np.flatnonzero(np.diff(ends // _BATCH_WORDS)) + 1)
        self._batches = [_Batch.of(rows.tolist(), self._numbers) for rows in batches if rows.size]

    def prevalences(self, tally: WitnessTally, crew: Crew) -> Floats:
        prevalences = np.empty(len(self._numbers))
        for batch in self._batches:
            for rows, marks in batch.settled(tally, crew):
                prevalences[rows] = (marks.bounds / tally.sites.totals[marks.patterns]).min(axis=1)
        return prevalences

    def participants(self, tally: WitnessTally, crew: Crew) -> Iterator[list[Ints]]:
        """For each pattern, and each of its features as they were named, the slots of the participating sites."""
        firsts, words = tally.sites.firsts, tally.sites.words
        for batch in self._batches:
            found = {row: (marks, at) for rows, marks in batch.settled(tally, crew) for at, row in enumerate(rows)}
            for row, (marks, at) in sorted(found.items()):
                slots = {
                    feature: firsts[feature] + np.flatnonzero(flags_of(marks.possible[block : block + words[feature]]))
                    for feature, block in zip(marks.patterns[at].tolist(), marks.blocks[at], strict=True)
                }
                yield [slots[feature] for feature in self._numbers[row]]


class _Batch(NamedTuple):
    """Patterns whose marks fit in memory together."""

    sizes: list[tuple[list[int], Codes]]
    """The rows of each size, and their patterns."""
    pairs: Ints
    """The keys of the pairs in them, rising; none if there are too few patterns for searching those first to pay."""

    @staticmethod
    def of(rows: list[int], numbers: list[list[int]]) -> _Batch:
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for row in rows:
            by_size[len(numbers[row])].append(row)
        sizes = [(alike, np.sort(np.array([numbers[row] for row in alike], np.int32))) for alike in by_size.values()]
        keys = [_pair_keys(patterns).ravel() for _, patterns in sizes]
        pairs, in_larger = np.unique(np.concatenate(keys)), len(rows) - len(by_size[2])
        return _Batch(sizes, pairs if pairs.size <= in_larger else pairs[:0])

    def settled(self, tally: WitnessTally, crew: Crew) -> Iterator[tuple[list[int], Marks]]:
        pairs = np.column_stack(np.divmod(self.pairs, MAX_FEATURES)).astype(np.int32)
        below = tally.exact_marks(Candidates.without_parents(pairs), Marks.none(1), crew)
        for rows, patterns in self.sizes:
            if pairs.size:
                yield rows, tally.exact_marks(*self._on_pairs(patterns, below), crew)
            else:
                yield rows, tally.exact_marks(Candidates.without_parents(patterns), below, crew)

    def _on_pairs(self, patterns: Codes, pairs: Marks) -> tuple[Candidates, Marks]:
        """For the parent without a feature, put in the sites of the other features that are neighbours of that one."""
        others = _others(patterns)
        blocks = pairs.blocks[np.searchsorted(self.pairs, _pair_keys(patterns)), (others > patterns[..., None]) * 1]
        parents = np.arange(patterns.size, dtype=np.int32).reshape(patterns.shape)
        return Candidates(patterns, parents), pairs._replace(blocks=blocks.reshape(patterns.size, -1).copy())


def _others(patterns: Codes) -> Codes:
    """By pattern and position, the features at all other positions."""
    size = patterns.shape[1]
    others: Codes = patterns[:, np.nonzero(~np.eye(size, dtype=np.bool_))[1].reshape(size, size - 1)]
    return others


def _pair_keys(patterns: Codes) -> Ints:
    """A number for the pair of each feature with each of its `_others`."""
    own, others = patterns[..., None].astype(np.int64), _others(patterns)
    keys: Ints = np.minimum(own, others) * MAX_FEATURES + np.maximum(own, others)
    return keys
