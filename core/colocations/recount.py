"""Runs the witness search for given patterns, prevalent or not: for shuffles, earlier periods and maps.

Such patterns come without their parents. Where many share the same pairs, the pairs are searched first and stand in
for the parents, since a site can only take part if it has a neighbour of each other feature.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.bitsets import flags_of
from trodden.core.colocations.candidates import CandidatePatterns
from trodden.core.colocations.participation import ParticipationBitmaps
from trodden.core.colocations.sites import MAX_FEATURES, InstanceLayout
from trodden.core.colocations.witness import WitnessCounter
from trodden.core.executor import SearchExecutor

_BATCH_WORDS = 2**22


def measures_of(patterns: pa.Table, layout: InstanceLayout, count: Callable[[list[list[str]]], Floats]) -> pa.Table:
    """Measure the rows of a result. `count` gives the prevalences of those whose features all have instances."""
    totals = dict(zip(layout.numbers, layout.sites.totals.tolist(), strict=False))
    named, prevalences = patterns["features"].to_pylist(), np.zeros(len(patterns))
    rarest = np.array([min(totals.get(name, 0) for name in pattern) for pattern in named])
    prevalences[rarest > 0] = count(list(compress(named, rarest)))
    return pa.table({"prevalence": prevalences, "fewest_instances": rarest})


def no_measures(size: int) -> pa.Table:
    return pa.table({"prevalence": np.zeros(size), "fewest_instances": np.zeros(size, np.int64)})


class NamedPatterns:
    """Patterns given by the names of their features, in batches whose bitmaps fit in memory."""

    def __init__(self, patterns: Sequence[Sequence[str]], layout: InstanceLayout) -> None:
        """Number the features as `layout` does, which must have them all. Counters must use the same numbers."""
        self.numbers = [[layout.numbers[name] for name in pattern] for pattern in patterns]
        self.features = np.zeros(len(layout.numbers), np.bool_)
        """Flags those that are in some pattern."""
        self.features[list(set().union(*self.numbers))] = True
        words = layout.sites.words.tolist()
        ends = np.cumsum([sum(words[feature] + len(pattern) for feature in pattern) for pattern in self.numbers])
        batches = np.split(np.arange(ends.size), np.flatnonzero(np.diff(ends // _BATCH_WORDS)) + 1)
        self._batches = [_Batch.of(rows.tolist(), self.numbers) for rows in batches if rows.size]

    def prevalences(self, counter: WitnessCounter, executor: SearchExecutor) -> Floats:
        prevalences = np.empty(len(self.numbers))
        for batch in self._batches:
            for rows, bitmaps in batch.verified(counter, executor):
                prevalences[rows] = (bitmaps.bounds / counter.sites.totals[bitmaps.patterns]).min(axis=1)
        return prevalences

    def participants(self, counter: WitnessCounter, executor: SearchExecutor) -> Iterator[list[Ints]]:
        """Yield for each pattern the slots of the participating sites, by feature in the order given."""
        firsts, words = counter.sites.firsts, counter.sites.words
        for batch in self._batches:
            found = {
                row: (bitmaps, at) for rows, bitmaps in batch.verified(counter, executor) for at, row in enumerate(rows)
            }
            for row, (bitmaps, at) in sorted(found.items()):
                slots = {
                    feature: firsts[feature]
                    + np.flatnonzero(flags_of(bitmaps.candidates[block : block + words[feature]]))
                    for feature, block in zip(bitmaps.patterns[at].tolist(), bitmaps.blocks[at], strict=True)
                }
                yield [slots[feature] for feature in self.numbers[row]]


class _Batch(NamedTuple):
    """Patterns whose bitmaps fit in memory together."""

    sizes: list[tuple[list[int], Codes]]
    """The rows of each size, and their patterns."""
    pairs: Ints
    """The sorted keys of the pairs in them. Empty if the patterns are too few for searching pairs first to pay."""

    @staticmethod
    def of(rows: list[int], numbers: list[list[int]]) -> _Batch:
        by_size: defaultdict[int, list[int]] = defaultdict(list)
        for row in rows:
            by_size[len(numbers[row])].append(row)
        sizes = [(alike, np.sort(np.array([numbers[row] for row in alike], np.int32))) for alike in by_size.values()]
        keys = [_pair_keys(patterns).ravel() for _, patterns in sizes]
        pairs, in_larger = np.unique(np.concatenate(keys)), len(rows) - len(by_size[2])
        return _Batch(sizes, pairs if pairs.size <= in_larger else pairs[:0])

    def verified(
        self, counter: WitnessCounter, executor: SearchExecutor
    ) -> Iterator[tuple[list[int], ParticipationBitmaps]]:
        """Yield the rows of each size with their exact bitmaps."""
        pairs = np.column_stack(np.divmod(self.pairs, MAX_FEATURES)).astype(np.int32)
        below = counter.exact_bitmaps(CandidatePatterns.without_parents(pairs), ParticipationBitmaps.none(1), executor)
        for rows, patterns in self.sizes:
            if pairs.size:
                yield rows, counter.exact_bitmaps(*self._on_pairs(patterns, below), executor)
            else:
                yield rows, counter.exact_bitmaps(CandidatePatterns.without_parents(patterns), below, executor)

    def _on_pairs(self, patterns: Codes, pairs: ParticipationBitmaps) -> tuple[CandidatePatterns, ParticipationBitmaps]:
        """Make stand-ins for the parents: in the one without feature f, the sites with a neighbour of f take part."""
        others = _others(patterns)
        blocks = pairs.blocks[np.searchsorted(self.pairs, _pair_keys(patterns)), (others > patterns[..., None]) * 1]
        parents = np.arange(patterns.size, dtype=np.int32).reshape(patterns.shape)
        return CandidatePatterns(patterns, parents), pairs._replace(blocks=blocks.reshape(patterns.size, -1).copy())


def _others(patterns: Codes) -> Codes:
    """Return the features at all other positions, with shape (patterns, size, size - 1)."""
    size = patterns.shape[1]
    others: Codes = patterns[:, np.nonzero(~np.eye(size, dtype=np.bool_))[1].reshape(size, size - 1)]
    return others


def _pair_keys(patterns: Codes) -> Ints:
    """Return a key for the pair of each feature with each of its `_others`."""
    own, others = patterns[..., None].astype(np.int64), _others(patterns)
    keys: Ints = np.minimum(own, others) * MAX_FEATURES + np.maximum(own, others)
    return keys
