"""Sets of sites as arrays of 32-bit words. Bit `i` of the set is bit `i % 32` of word `i // 32`."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Mask
from trodden.core.jit import inline

Words = NDArray[np.uint32]
WORD = 32


def bitset_of(flags: Mask) -> Words:
    return np.packbits(flags, bitorder="little").view(np.uint32)


def flags_of(bitset: Words) -> Mask:
    return np.unpackbits(bitset.view(np.uint8), bitorder="little").view(np.bool_)


@inline
def word_at(bitset: Words, index: int) -> int:
    """Read a word as an int64, so that kernels never mix signed and unsigned arithmetic."""
    return np.int64(bitset[index])  # type: ignore[return-value]


@inline
def has_bit(bitset: Words, bit: int) -> bool:
    return word_at(bitset, bit >> 5) >> (bit & 31) & 1 == 1


@inline
def set_bit(bitset: Words, bit: int) -> None:
    bitset[bit >> 5] = word_at(bitset, bit >> 5) | 1 << (bit & 31)


@inline
def clear_bit(bitset: Words, bit: int) -> None:
    bitset[bit >> 5] = word_at(bitset, bit >> 5) & ~(1 << (bit & 31))
