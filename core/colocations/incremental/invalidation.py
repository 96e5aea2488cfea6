"""Works out which sites must be searched again after sites were added, removed or changed in weight.

- A change of weight alone changes only the bounds.
- An added site can only help its neighbours. It and those of them that took no part become unverified candidates.
- A removed site can only harm the neighbours whose witness it was in. Those become unverified.

Witnesses are too large to keep, so each verified site has a 32-bit fingerprint with a few bits of each member. A false
match costs one needless search, and a true one is never missed. So every site that stays verified still has a witness.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.bitsets import WORD, clear_bit, has_bit, word_at
from trodden.core.colocations.neighbours import Grid, gather
from trodden.core.colocations.participation import ParticipationBitmaps, inherited, weight_of
from trodden.core.colocations.sites import SiteWeights
from trodden.core.colocations.witness import fingerprint_field
from trodden.core.executor import SearchExecutor
from trodden.core.jit import StopFlag, inline, kernel, lowest_bit, stopped, unsigned

_MAX_ENTRIES = 2**24


class SiteChanges(NamedTuple):
    """The sites whose weight changed. Those of feature f are `starts[f]:starts[f + 1]`."""

    starts: Ints
    slots: Ints
    amounts: Ints
    lists: Ints
    """If site i was added or removed, its neighbours of feature f are the entries from `lists[i * features + f]` on."""
    words: Ints
    """For each entry, a word of that feature's slots."""
    members: Ints
    """For each entry, the neighbours in that word."""

    @staticmethod
    def of(
        grid: Grid, site_weights: SiteWeights, slots: Ints, amounts: Ints, executor: SearchExecutor
    ) -> SiteChanges | None:
        """List the changed sites' neighbours, or return None if they are too many. The grid must be current."""
        if (lists := slots.size * (site_weights.firsts.size - 1)) > _MAX_ENTRIES:
            return None
        order = np.argsort(slots)
        sites = np.searchsorted(slots[order], site_weights.firsts), slots[order], amounts[order]
        for room in (_MAX_ENTRIES // 16, _MAX_ENTRIES):
            change = SiteChanges(*sites, np.zeros(lists + 1, np.int64), *np.empty((2, room), np.int64))
            complete = _list_neighbours(grid, site_weights, change, executor.flag)
            executor.check()
            if complete:
                return change
        return None


class ChangeFilter(NamedTuple):
    """Tells which patterns a change can affect, like a Bloom filter: changed site i has the bit `i % 63`."""

    own: Ints
    """For each feature, the bits of its changed sites."""
    near: Ints
    """For each feature, the bits of the changed sites that may have, or have had, a neighbour of it."""

    @staticmethod
    def of(change: SiteChanges, site_weights: SiteWeights) -> ChangeFilter:
        bits, counts = 1 << np.arange(change.slots.size) % 63, np.diff(change.starts)
        own = np.zeros(counts.size, np.int64)
        np.bitwise_or.at(own, np.repeat(np.arange(counts.size), counts), bits)
        weights = site_weights.weights[change.slots]
        unlisted = (weights != 0) & (weights != change.amounts)
        has_neighbour = (np.diff(change.lists).reshape(bits.size, counts.size) > 0) | unlisted[:, None]
        near = np.bitwise_or.reduce(has_neighbour * bits[:, None], axis=0)
        near[counts > 0] = -1  # the neighbour may have been removed too
        return ChangeFilter(own, near)

    def affects(self, patterns: Codes) -> Mask:
        """Flag the patterns with the feature of a changed site that is near all their other features."""
        flags = np.empty(len(patterns), np.bool_)
        _flag_affected(patterns, *self, flags)
        return flags


@kernel
def _flag_affected(patterns: Codes, own: Ints, near: Ints, flags: Mask) -> None:
    for row in range(len(patterns)):
        of_any, near_all = 0, -1
        for position in range(patterns.shape[1]):
            feature = unsigned(patterns[row, position])
            of_any, near_all = of_any | own[feature], near_all & near[feature]
            if not near_all:
                break
        flags[row] = of_any & near_all != 0


@inline
def _is_new_site(site_weights: SiteWeights, change: SiteChanges, index: int) -> bool:
    """Tell whether a changed site had no instances before."""
    return bool(site_weights.weights[change.slots[index]] == change.amounts[index])


@kernel
def _list_neighbours(grid: Grid, site_weights: SiteWeights, change: SiteChanges, stop: StopFlag) -> bool:
    """Fill in the lists of `change`. Returns False if they do not fit."""
    features, end = site_weights.firsts.size - 1, 0
    found = np.empty(site_weights.weights.size + 1, np.int32)
    for own in range(features):
        for index in range(change.starts[own], change.starts[own + 1]):
            site = change.slots[index]
            is_added_or_removed = _is_new_site(site_weights, change, index) or not site_weights.weights[site]
            for feature in range(features):
                count = gather(grid, site, feature, found) if is_added_or_removed and feature != own else 0
                if end + count > change.words.size or stopped(stop):
                    return False
                last = -1
                for at in range(count):
                    word = found[at] - site_weights.firsts[feature] >> 5
                    if word != last:
                        change.words[end], change.members[end] = word, 0
                        last, end = word, end + 1
                    change.members[end - 1] |= 1 << (np.int64(found[at]) & 31)
                change.lists[index * features + feature + 1] = end
    return True


@kernel
def reopen(
    site_weights: SiteWeights,
    below: ParticipationBitmaps,
    bitmaps: ParticipationBitmaps,
    parents: Codes,
    rows: Ints,
    change: SiteChanges,
    stop: StopFlag,
) -> None:
    """Update the bounds of these rows, and mark the sites that need a search. `below` must be current already."""
    for row in rows:
        if stopped(stop):
            return
        pattern, own_parents = bitmaps.patterns[row], parents[row]
        for position, feature in enumerate(pattern):
            for index in range(change.starts[feature], change.starts[feature + 1]):
                _apply_weight_change(site_weights, bitmaps, row, position, change, index)
        for position, feature in enumerate(pattern):
            for index in range(change.starts[feature], change.starts[feature + 1]):
                if _is_new_site(site_weights, change, index):
                    _reopen_around_new_site(site_weights, below, bitmaps, own_parents, row, position, change, index)


@inline
def _apply_weight_change(
    site_weights: SiteWeights, bitmaps: ParticipationBitmaps, row: int, position: int, change: SiteChanges, index: int
) -> None:
    site = change.slots[index]
    number = site - site_weights.firsts[bitmaps.patterns[row, position]]
    bit = bitmaps.blocks[row, position] * WORD + number
    if has_bit(bitmaps.candidates, bit):
        bitmaps.bounds[row, position] += change.amounts[index]
        if not site_weights.weights[site]:
            clear_bit(bitmaps.candidates, bit)
            clear_bit(bitmaps.unverified, bit)
            _reopen_dependants(site_weights, bitmaps, row, position, number, change, index)


@inline
def _entries(site_weights: SiteWeights, change: SiteChanges, index: int, feature: int) -> tuple[int, int]:
    """Return the span of entries that lists a changed site's neighbours of one feature."""
    at = index * (site_weights.firsts.size - 1) + feature
    return change.lists[at], change.lists[at + 1]


@inline
def _reopen_dependants(
    site_weights: SiteWeights,
    bitmaps: ParticipationBitmaps,
    row: int,
    own: int,
    number: int,
    change: SiteChanges,
    index: int,
) -> None:
    """Mark as unverified the neighbours of a removed site whose fingerprint matches it, or all if none are kept."""
    size = bitmaps.patterns.shape[1]
    field, gone = fingerprint_field(-1, own, size), fingerprint_field(number, own, size)
    for position in range(size):
        first, last = _entries(site_weights, change, index, bitmaps.patterns[row, position])
        for at in range(first, last):
            word = bitmaps.blocks[row, position] + change.words[at]
            members, dependants = change.members[at] & word_at(bitmaps.candidates, word), 0
            if not bitmaps.fingerprints.size:
                members, dependants = 0, members
            while members:
                bit = lowest_bit(members)
                dependants |= (word_at(bitmaps.fingerprints, word * WORD + bit) & field == gone) << bit
                members &= members - 1
            bitmaps.unverified[word] |= dependants


@inline
def _reopen_around_new_site(
    site_weights: SiteWeights,
    below: ParticipationBitmaps,
    bitmaps: ParticipationBitmaps,
    parents: Codes,
    row: int,
    own: int,
    change: SiteChanges,
    index: int,
) -> None:
    """Make candidates of a new site and of its neighbours that took no part, unless the parents rule them out."""
    number = change.slots[index] - site_weights.firsts[bitmaps.patterns[row, own]]
    _add_candidates(site_weights, below, bitmaps, parents, row, own, number >> 5, 1 << (number & 31))
    if has_bit(bitmaps.candidates, bitmaps.blocks[row, own] * WORD + number):
        for position in range(bitmaps.patterns.shape[1]):
            first, last = _entries(site_weights, change, index, bitmaps.patterns[row, position])
            for at in range(first, last):
                _add_candidates(
                    site_weights, below, bitmaps, parents, row, position, change.words[at], change.members[at]
                )


@inline
def _add_candidates(
    site_weights: SiteWeights,
    below: ParticipationBitmaps,
    bitmaps: ParticipationBitmaps,
    parents: Codes,
    row: int,
    position: int,
    word: int,
    members: int,
) -> None:
    """Make unverified candidates of the sites in `members` that are none yet and take part in all parents."""
    feature, at = bitmaps.patterns[row, position], bitmaps.blocks[row, position] + word
    bits = members & ~word_at(bitmaps.candidates, at)
    if bits:
        bits &= inherited(site_weights, below, parents, feature, position, word)
        bitmaps.candidates[at] |= bits
        bitmaps.unverified[at] |= bits
        bitmaps.bounds[row, position] += weight_of(site_weights, feature, word, bits)
