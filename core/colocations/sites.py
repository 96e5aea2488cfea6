"""Sites: instances of one feature at one place, counted once with a weight."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.colocations.bits import WORD, Words, plane_of
from trodden.core.colocations.lattice import CELL_BITS, Lattice
from trodden.core.colocations.space import Space, same_place, tags_of
from trodden.core.jit import kernel
from trodden.core.runs import spans, starts_of


class Merged(NamedTuple):
    """Distinct pairs of feature and place."""

    features: Ints
    places: Floats
    tags: Ints
    weights: Ints

    @staticmethod
    def of(features: Ints, places: Floats, amounts: Ints) -> Merged:
        """Sum the amounts of equal rows, and drop those that come to 0."""
        tags, sums = tags_of(places), np.zeros(features.size, np.int64)
        table = np.full(2 ** (2 * features.size).bit_length(), -1, np.int32)
        _sum_equal(features, places, tags, amounts, table, sums)
        return Merged(features, places, tags, sums).where(sums != 0)

    def where(self, chosen: np.ndarray) -> Merged:
        return self if chosen.all() else Merged(*(column.compress(chosen, axis=0) for column in self))


@kernel
def _sum_equal(features: Ints, places: Floats, tags: Ints, amounts: Ints, table: Codes, sums: Ints) -> None:
    last = table.size - 1
    for row in range(features.size):
        slot = (tags[row] ^ features[row] * 0x9E3779B1) & last
        while table[slot] >= 0:
            first = table[slot]
            if tags[first] == tags[row] and features[first] == features[row] and same_place(places, row, places, first):
                break
            slot = (slot + 1) & last
        if table[slot] < 0:
            table[slot] = row
        sums[table[slot]] += amounts[row]


class Census(NamedTuple):
    """How many instances each slot holds. A feature has the slots `firsts[f]:firsts[f + 1]`, in whole words."""

    firsts: Ints
    weights: Codes
    filled: Words
    heavy: Words
    """The sites of more than one instance."""


class Sites:
    def __init__(self, space: Space, merged: Merged, features: int, spare: float = 0.0) -> None:
        """Give each feature's sites slots in the order of their cells, so that neighbours are near in memory."""
        self.space = space
        self.lattice = Lattice.fitted(space, merged.places)
        cells = self.lattice.cells(merged.places)
        counts = np.bincount(merged.features, minlength=features)
        self.firsts = starts_of(whole_words(counts * (1 + spare)))
        order = _order(merged.features, cells)
        slots, source = spans(self.firsts[:-1], counts), np.zeros(self.firsts[-1], np.int64)
        source[slots] = order
        self.places: Floats = merged.places.take(source, axis=0)
        self.cells: Codes = cells[source]
        self.bucket_shift = _bucket_shift(self.cells)
        self.tags: Ints = merged.tags[source]
        self.weights = np.zeros(source.size, np.int32)
        self.weights[slots] = merged.weights[order]
        self.totals = np.bincount(merged.features, merged.weights, features).astype(np.int64)

    @property
    def words(self) -> Ints:
        """How many words each feature's slots take."""
        return np.diff(self.firsts) // WORD

    def census(self) -> Census:
        return Census(self.firsts, self.weights, plane_of(self.weights > 0), plane_of(self.weights > 1))

    def free_slots(self, features: Ints) -> Ints:
        """An empty slot for each of these features, which may be new. A feature's sites keep their order."""
        wanted = np.bincount(features, minlength=self.totals.size)
        free = np.flatnonzero(self.weights == 0)
        starts = np.searchsorted(free, self.firsts)
        if wanted.size > self.totals.size or (wanted > np.diff(starts)).any():
            self._widen(wanted, np.diff(starts))
            return self.free_slots(features)
        slots = np.empty(features.size, np.int64)
        slots[np.argsort(features)] = free[spans(starts[:-1], wanted)]
        return slots

    def _widen(self, wanted: Ints, free: Ints) -> None:
        self.totals, sizes, free = (
            np.pad(a, (0, wanted.size - a.size)) for a in (self.totals, np.diff(self.firsts), free)
        )
        self.firsts = starts_of(np.where(wanted > free, whole_words((sizes + wanted) * 1.25), sizes))
        slots = spans(self.firsts[:-1], sizes)

        def moved(column: np.ndarray) -> np.ndarray:
            wider = np.zeros((self.firsts[-1], *column.shape[1:]), column.dtype)
            wider[slots] = column
            return wider

        self.places, self.cells = moved(self.places), moved(self.cells)
        self.tags, self.weights = moved(self.tags), moved(self.weights)

    def fill(self, slots: Ints, sites: Merged) -> None:
        self.places[slots], self.tags[slots] = sites.places, sites.tags
        self.cells[slots] = self.lattice.cells(sites.places)

    def add(self, slots: Ints, changes: Merged) -> None:
        self.weights[slots] += changes.weights
        np.add.at(self.totals, changes.features, changes.weights)


def _order(features: Ints, cells: Codes) -> Ints:
    """By feature, and by as much of the cell's number as fits in one word with that and the row."""
    row_bits = features.size.bit_length()
    cell_bits = min(CELL_BITS, 63 - row_bits - int(features.max()).bit_length())
    keys = (features << cell_bits | cells >> CELL_BITS - cell_bits) << row_bits | np.arange(features.size)
    keys.sort()
    keys &= 2**row_bits - 1
    return keys


def _bucket_shift(cells: Codes) -> int:
    """Sparse sites get buckets of many cells, so that a grid wraps less often, as long as few buckets get crowded."""
    step = cells.size // 1000 + 1
    differences = cells[:-3:step] ^ cells[3::step]
    crowded = [np.mean(differences >> shift == 0) for shift in range(7)]
    return int(np.searchsorted(crowded, crowded[0] + 0.08)) - 1


def whole_words(slots: np.ndarray) -> Ints:
    rounded: Ints = np.ceil(slots / WORD).astype(np.int64) * WORD
    return rounded
