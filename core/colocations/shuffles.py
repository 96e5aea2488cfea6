"""Counts the participating instances of every pair of features, for many labellings of the same places at once.

Neighbours do not change when labels do, so the grid is read once for a whole batch of labellings.

Layout: instances are grouped by place, and `labels[l, i]` is the feature of instance `i` in labelling `l`. Each place
has a bitset with the bit `l * features + f` set if it holds feature `f` in labelling `l`. The union over a place's
neighbours then says which features are near it, in all labellings.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Columns, Floats, Ints, changes, starts_of, take_rows
from trodden.core.colocations.bitsets import WORD, Words, set_bit, word_at
from trodden.core.colocations.instances import instances_of, order_by_value
from trodden.core.colocations.neighbours import Grid, gather
from trodden.core.colocations.results import SearchInput
from trodden.core.colocations.sites import InstanceLayout, Sites, WeightedSites
from trodden.core.colocations.space import Space, hashes_of
from trodden.core.executor import SearchExecutor
from trodden.core.jit import StopFlag, kernel, lowest_bit, stopped, unsigned, widened

Labels = NDArray[np.int16]
_BATCH_BYTES = 2**27


class LabelledPlaces(NamedTuple):
    """The instances in an order that only their values decide, so that a seeded shuffle is always the same."""

    instances: Columns
    features: Labels
    """As a layout numbers them."""
    places: Floats
    space: Space

    @staticmethod
    def of(instances: Columns, source: SearchInput, layout: InstanceLayout) -> LabelledPlaces:
        names, space = source.snapshot.names("feature"), source.space
        order = order_by_value(instances, names, instances["time"] * (space.within is not None))
        instances = take_rows(instances, order)
        numbers = np.array([layout.numbers.get(names[code], -1) for code in range(len(names))], np.int16)
        return LabelledPlaces(instances, numbers[instances["feature"]], space.places(instances), space)

    def sites(self, labels: Labels, wanted: np.ndarray) -> Sites:
        """Lay out the instances that have one of the flagged features under these labels."""
        rows = np.flatnonzero(wanted[labels])
        weighted = WeightedSites.of(labels[rows].astype(np.int64), self.places.take(rows, axis=0), np.ones_like(rows))
        return Sites(self.space, weighted, wanted.size)


def labelled_places(source: SearchInput, layout: InstanceLayout, executor: SearchExecutor) -> LabelledPlaces:
    return LabelledPlaces.of(instances_of(source.snapshot, source.query, executor), source, layout)


class PairCounter:
    def __init__(self, labelled: LabelledPlaces, features: int) -> None:
        """Index the distinct places, whatever their features."""
        ones = np.ones(len(labelled.places), np.int64)
        sites = Sites(labelled.space, WeightedSites.of(ones * 0, labelled.places, ones), 1)
        self._grid, self._starts, self._features = Grid.of(sites), starts_of(sites.weights), features
        slots = np.repeat(np.arange(sites.weights.size), sites.weights)
        self.rows = np.empty_like(slots)
        """The instances by place."""
        self.rows[np.argsort(sites.hashes[slots])] = np.argsort(hashes_of(labelled.places))
        self._degrees = np.zeros(sites.weights.size, np.int64)
        self.batch = max(1, _BATCH_BYTES // (2 * slots.size + features * (sites.weights.size // 8 + 4 * features)))
        """How many labellings to count at once."""

    def counts(self, labellings: list[Labels], executor: SearchExecutor) -> Codes:
        """Return at `[a, l, b]` how many instances of `a` have a neighbour of `b` in labelling `l`."""
        labels, bits = np.array([own.take(self.rows) for own in labellings]), len(labellings) * self._features
        held = np.zeros((self._degrees.size, -(-bits // WORD)), np.uint32)
        counts = np.zeros((self._features, bits), np.int32)
        owners = np.arange(bits, dtype=np.int32) // self._features
        _count_pairs(self._grid, self._starts, labels, owners, held, counts, self._degrees, executor.flag)
        executor.check()
        return counts.reshape(self._features, len(labellings), self._features)

    def chances(self, totals: Ints) -> Floats:
        """Return for each feature the chance that an instance of another has it as a neighbour. Call `counts` first.

        The number of its instances among `d` neighbours is hypergeometric, so this is exact.
        """
        instances = np.bincount(self._degrees, np.diff(self._starts))
        degrees, others = np.flatnonzero(instances), self.rows.size - 1
        sizes, chances = np.sort(totals), np.zeros(totals.size)
        left = others - np.arange(degrees[-1])
        for size in sizes[changes(sizes)]:
            misses = np.append(1, np.cumprod(np.maximum(left - size, 0) / left))
            chances[totals == size] = 1 - (misses[degrees] * instances[degrees]).sum() / self.rows.size
        return chances


@kernel
def _count_pairs(
    grid: Grid, starts: Ints, labels: Labels, owners: Codes, held: Words, counts: Codes, degrees: Ints, stop: StopFlag
) -> None:
    """`owners` has the labelling of each bit. `degrees` gets how many neighbours an instance at each place has."""
    places, words = held.shape
    for place in range(places):
        own = held[place]
        for instance in range(starts[place], starts[place + 1]):
            for labelling in range(len(labels)):
                set_bit(own, labelling * len(counts) + widened(labels[labelling, instance]))
    found, near = np.empty(places + 1, np.int32), np.empty(words, np.uint32)
    for place in range(places):
        if stopped(stop) or starts[place] == starts[place + 1]:
            continue
        near[:], degree = 0, -1
        for index in range(gather(grid, place, 0, found)):
            other = unsigned(found[index])
            degree += starts[other + 1] - starts[other]
            for word in range(words):
                near[word] |= held[other, word]
        degrees[place] = degree
        for instance in range(starts[place], starts[place + 1]):
            for word in range(words):
                bits = word_at(near, word)
                while bits:
                    bit = unsigned(word * WORD + lowest_bit(bits))
                    counts[unsigned(labels[unsigned(owners[bit]), unsigned(instance)]), bit] += 1
                    bits &= bits - 1
