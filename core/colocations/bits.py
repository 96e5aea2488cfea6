"""Sets of sites as planes of 32-bit words."""

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Mask
from trodden.core.jit import lean

Words = NDArray[np.uint32]
WORD = 32


def plane_of(flags: Mask) -> Words:
    return np.packbits(flags, bitorder="little").view(np.uint32)


def flags_of(plane: Words) -> Mask:
    return np.unpackbits(plane.view(np.uint8), bitorder="little").view(np.bool_)


@lean
def word_at(plane: Words, index: int) -> int:
    return np.int64(plane[index])  # type: ignore[return-value]


@lean
def has(plane: Words, bit: int) -> bool:
    return word_at(plane, bit >> 5) >> (bit & 31) & 1 == 1


@lean
def put(plane: Words, bit: int) -> None:
    plane[bit >> 5] = word_at(plane, bit >> 5) | 1 << (bit & 31)


@lean
def drop(plane: Words, bit: int) -> None:
    plane[bit >> 5] = word_at(plane, bit >> 5) & ~(1 << (bit & 31))
