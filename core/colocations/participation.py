"""Participation bitmaps: what is known of each site in each pattern of one size.

Layout: for each pattern and each of its features there is a block of words with a bit for every slot of that feature.
The bitsets `candidates` and `unverified` share these blocks, and give a site one of three states:

    candidates  unverified
    0           0           it is in no row instance
    1           1           it has not been searched yet
    1           0           it has a witness, so it takes part

Invariant: `bounds` is the total weight of a block's candidates, and so never below its participating instances.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.colocations.bitsets import WORD, Words, word_at
from trodden.core.colocations.sites import SiteWeights
from trodden.core.jit import StopFlag, count_bits, inline, kernel, lowest_bit, stopped

_STRIPE_SLOTS = 2**14
_CACHED_SLOTS = 2**17


class ParticipationBitmaps(NamedTuple):
    """The state of all patterns of one size. The first three arrays have the shape (patterns, size)."""

    patterns: Codes
    """Features ascend within a row, and rows are in lexicographic order."""
    blocks: Ints
    """For each pattern and position, the word at which its bits start."""
    bounds: Ints
    """The instances at candidate sites. Once no site is unverified, these are the participating ones."""
    candidates: Words
    """Sites that are not known to be in no row instance."""
    unverified: Words
    """Candidates that have no witness yet."""
    fingerprints: Words
    """For each bit, a fingerprint of that site's witness. Empty, except in a standing query."""

    @staticmethod
    def none(size: int) -> ParticipationBitmaps:
        rows, bitset = np.zeros((0, size), np.int64), np.zeros(0, np.uint32)
        return ParticipationBitmaps(rows.astype(np.int32), rows, rows, bitset, bitset, bitset)


@inline
def inherited(
    site_weights: SiteWeights, below: ParticipationBitmaps, parents: Codes, feature: int, position: int, word: int
) -> int:
    """Return one word of a feature's slots, with the sites that take part in every parent that has the feature.

    `parents[i]` is the row in `below` of the pattern without its feature i.
    """
    bits = word_at(site_weights.filled, (site_weights.firsts[feature] >> 5) + word)
    for dropped in range(parents.size):
        if dropped != position:
            bits &= word_at(below.candidates, below.blocks[parents[dropped], position - (position > dropped)] + word)
    return bits


@inline
def words_of(site_weights: SiteWeights, feature: int) -> int:
    words: int = (site_weights.firsts[feature + 1] - site_weights.firsts[feature]) >> 5
    return words


@inline
def stripes_of(site_weights: SiteWeights) -> int:
    """Return the number of stripes. Each is the same share of every feature's slots, and fits the CPU's cache."""
    slots: int = site_weights.weights.size
    return 1 if slots < _CACHED_SLOTS else slots // _STRIPE_SLOTS


@inline
def stripe_words(site_weights: SiteWeights, feature: int, stripe: int) -> tuple[int, int]:
    """Return the range of a feature's words that is in this stripe."""
    words, stripes = words_of(site_weights, feature), stripes_of(site_weights)
    return words * stripe // stripes, words * (stripe + 1) // stripes


@inline
def weight_of(site_weights: SiteWeights, feature: int, word: int, bits: int) -> int:
    """Count the instances at the sites in `bits`, which is one word of a feature's slots."""
    first = site_weights.firsts[feature] + word * WORD
    weight, multiple = count_bits(bits), bits & word_at(site_weights.multiple, first >> 5)
    while multiple:
        weight += site_weights.weights[first + lowest_bit(multiple)] - 1
        multiple &= multiple - 1
    return weight


@kernel
def flag_promising(
    site_weights: SiteWeights,
    below: ParticipationBitmaps,
    patterns: Codes,
    parents: Codes,
    needed: Ints,
    flags: Mask,
    stop: StopFlag,
) -> None:
    """Set the flag of each pattern in which every feature inherits at least the instances that it needs."""
    for row in range(len(patterns)):
        if stopped(stop):
            return
        if not flags[row]:
            flags[row] = _is_promising(site_weights, below, patterns[row], parents[row], needed)


@inline
def _is_promising(
    site_weights: SiteWeights, below: ParticipationBitmaps, pattern: Codes, parents: Codes, needed: Ints
) -> bool:
    for position, feature in enumerate(pattern):
        missing = needed[feature]
        for word in range(words_of(site_weights, feature)):
            if missing <= 0:
                break
            missing -= weight_of(
                site_weights, feature, word, inherited(site_weights, below, parents, feature, position, word)
            )
        if missing > 0:
            return False
    return True


@kernel
def inherit_from_parents(
    site_weights: SiteWeights, below: ParticipationBitmaps, bitmaps: ParticipationBitmaps, parents: Codes, rows: Ints
) -> None:
    """Reset these rows: the sites that take part in all parents become unverified candidates."""
    for row in rows:
        for position, feature in enumerate(bitmaps.patterns[row]):
            block, bound = bitmaps.blocks[row, position], 0
            for word in range(words_of(site_weights, feature)):
                bits = inherited(site_weights, below, parents[row], feature, position, word)
                bitmaps.candidates[block + word] = bitmaps.unverified[block + word] = bits
                bound += weight_of(site_weights, feature, word, bits)
            bitmaps.bounds[row, position] = bound
