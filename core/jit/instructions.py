"""What kernels need and Numba does not offer: an atomic read, casts, and the processor's instructions on bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trodden.core.jit.kernels import inline, instruction

StopFlag = NDArray[np.uint8]


def _define_stopped(typing_context: Any, flag: Any) -> Any:
    from numba import boolean

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load_atomic(context.make_array(flag)(context, builder, arguments[0]).data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return boolean(flag), generate


@instruction(_define_stopped)
def stopped(flag: StopFlag) -> bool:
    """Tell whether the search was told to stop. A plain read in a compiled loop would never see the flag change."""
    return bool(flag[0])


@inline
def unsigned(index: int) -> int:
    """Mark an index as not negative, which spares a hot loop the test for that."""
    return np.uint32(index)  # type: ignore[return-value]


@inline
def widened(value: int) -> int:
    """Make a constant or a narrow integer an int64, as for the field of a tuple, whose type would otherwise vary."""
    return np.int64(value)  # type: ignore[return-value]


def _define_on_word(name: str, *, counts_zeros: bool = False) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.core.cgutils import false_bit

        # The second argument says that a word of zeros has 64 of them.
        return getattr(builder, name)(*arguments, *[false_bit] * counts_zeros)

    def define(typing_context: Any, bits: Any) -> Any:
        from numba import int64

        return int64(int64), generate

    return define


@instruction(_define_on_word("ctpop"))
def count_bits(bits: int) -> int:
    """Count the ones in a 64-bit word."""
    return (int(bits) % 2**64).bit_count()


@instruction(_define_on_word("cttz", counts_zeros=True))
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest one in a 64-bit word, or 64 if there is none."""
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


@instruction(_define_on_word("ctlz", counts_zeros=True))
def _leading_zeros(bits: int) -> int:
    return 64 - (int(bits) % 2**64).bit_length()


@inline
def highest_bit(bits: int) -> int:
    """Return the position of the highest one in a 64-bit word, or -1 if there is none."""
    return 63 - _leading_zeros(bits)
