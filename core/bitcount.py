"""The processor's instructions for counting the bits of a 64-bit word, which Numba does not offer."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from trodden.core.jit import inline


def _instruction(name: str, *more: Any) -> Any:
    def define(typing_context: Any, bits: Any) -> Any:
        return numba.int64(numba.int64), lambda _, builder, __, arguments: getattr(builder, name)(*arguments, *more)

    return intrinsic(define)


_64_IF_NONE = ir.IntType(1)(0)
_ones = _instruction("ctpop")
_zeros_below, _zeros_above = _instruction("cttz", _64_IF_NONE), _instruction("ctlz", _64_IF_NONE)


@inline
def count_bits(bits: int) -> int:
    return int(_ones(bits))


@inline
def lowest_bit(bits: int) -> int:
    """64 if there is none."""
    return int(_zeros_below(bits))


@inline
def highest_bit(bits: int) -> int:
    """-1 if there is none."""
    return int(63 - _zeros_above(bits))
