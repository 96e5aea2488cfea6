"""Work on `LANES` cells at once. Numba would not turn these loops into vector instructions, or not into good ones."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from trodden.core.arrays import Codes
from trodden.core.bitcount import count_bits, highest_bit, lowest_bit
from trodden.core.jit import inline
from trodden.core.sessions.corpus import ITEM_SHIFT, LANES

_VECTOR = ir.VectorType(ir.IntType(32), LANES)


def _load(context: Any, builder: Any, signature: Any, cells: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(signature.args[0])(context, builder, cells).data, [start])
    return builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=4)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


def _define_holding(typing_context: Any, tokens: Any, start: Any, item: Any) -> Any:
    """A bit for each token from `start` on that has the item."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = builder.ashr(_load(context, builder, signature, *arguments[:2]), _VECTOR(ITEM_SHIFT))
        wanted = builder.insert_element(_VECTOR(0), arguments[2], _VECTOR.element(0))
        return _as_bits(builder, builder.icmp_signed("==", items, builder.shuffle_vector(wanted, wanted, _VECTOR(0))))

    return numba.int64(tokens, numba.int64, numba.int32), generate


def _define_meeting(typing_context: Any, words: Any, ours: Any, theirs: Any) -> Any:
    """A bit for each pair of words, from these two on, that share a bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = builder.and_(*(_load(context, builder, signature, arguments[0], start) for start in arguments[1:]))
        return _as_bits(builder, builder.icmp_signed("!=", both, _VECTOR(0)))

    return numba.int64(words, numba.int64, numba.int64), generate


_holding, _meeting = intrinsic(_define_holding), intrinsic(_define_meeting)


@inline
def count_meeting(words: Codes, ours: int, theirs: int) -> int:
    """How many of the `LANES` pairs of words from these two on share a bit."""
    return count_bits(_meeting(words, ours, theirs))


@inline
def find_item(tokens: Codes, start: int, end: int, item: int) -> int:
    """The first token from `start` on that has the item. If none before `end` has it, `end` or more."""
    found = _holding(tokens, start, item)
    while (found == 0) & (start + LANES < end):
        start += LANES
        found = _holding(tokens, start, item)
    return start + lowest_bit(found)


@inline
def find_last_item(tokens: Codes, start: int, end: int, item: int) -> int:
    """The last token before `end` that has the item. If none from `start` on has it, less than `start`."""
    while True:
        first = max(end - LANES, 0)
        found = _holding(tokens, first, item) & (1 << end - first) - 1
        if (found != 0) | (first <= start):
            return first + highest_bit(found)
        end = first
