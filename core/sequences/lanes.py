"""The vector instructions of the sequence kernels, each on `SIMD_WIDTH` neighbouring cells or bytes at once.

They are written as LLVM, since Numba does not make good instructions of these loops. The Python function under each
says what it does, and runs when the JIT is off.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes
from trodden.core.jit import instruction, lowest_bit
from trodden.core.sequences.database import ITEM_SHIFT, SIMD_WIDTH

Letters = NDArray[np.uint8]

BYTE_LANE_CELLS = SIMD_WIDTH // 4
"""The int32 cells that hold a byte for each lane."""
MOST_ROWS = 255
"""`count_later` counts in bytes."""


def _integer(bits: int) -> Any:
    from llvmlite import ir  # only a compile needs it

    return ir.IntType(bits)


def _vector(bits: int) -> Any:
    from llvmlite import ir

    return ir.VectorType(_integer(bits), SIMD_WIDTH)


def _in_each_lane(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_vector(value.type.width)(0), value, _integer(32)(0))
    return builder.shuffle_vector(first, first, _vector(32)(0))


def _vector_at(builder: Any, cells: Any, start: Any, bits: int = 32) -> Any:
    return builder.bitcast(builder.gep(cells, [start]), _vector(bits).as_pointer())


def _define_test(test: Any) -> Any:
    """Define an instruction that tests a vector of cells against a number, and returns a bit for each that passes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        values = builder.load(_vector_at(builder, cells, arguments[1]), align=4)
        passed = test(builder, values, _in_each_lane(builder, arguments[2]))
        return builder.zext(builder.bitcast(passed, _integer(SIMD_WIDTH)), _integer(64))

    def define(typing_context: Any, cells: Any, start: Any, number: Any) -> Any:
        from numba import int32, int64

        return int64(cells, int64, int32), generate

    return define


def _has_item(builder: Any, tokens: Any, item: Any) -> Any:
    return builder.icmp_signed("==", builder.ashr(tokens, tokens.type(ITEM_SHIFT)), item)


def _has_bit(builder: Any, cells: Any, bit: Any) -> Any:
    return builder.icmp_signed("<", builder.shl(cells, builder.sub(cells.type(31), bit)), cells.type(0))


def _checked(cells: NDArray[Any], start: int, count: int = SIMD_WIDTH) -> NDArray[Any]:
    """Slice with the JIT off. Numba's bounds checks do not see vector loads, so this checks them."""
    if not 0 <= start <= cells.size - count:
        raise IndexError(start)
    return cells[start : start + count]


def _as_bits(flags: Any) -> int:
    return int(np.packbits(flags, bitorder="little").view("<u4")[0])


@instruction(_define_test(_has_item))
def holding(tokens: Codes, start: int, item: int) -> int:
    """Return a bit for each of the `SIMD_WIDTH` tokens from `start` on that has the item."""
    return _as_bits(_checked(tokens, start) >> ITEM_SHIFT == item)


@instruction(_define_test(_has_bit))
def with_bit(cells: Codes, start: int, bit: int) -> int:
    """Return a bit for each of the `SIMD_WIDTH` cells from `start` on that has this bit."""
    return _as_bits(_checked(cells, start) >> bit & 1)


def _define_count_later(
    typing_context: Any, arena: Any, rows: Any, count: Any, lasts: Any, hits: Any, supports: Any
) -> Any:
    from numba import int64, void
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = context.make_array(arena)(context, builder, arguments[0]).data
        rows, count, lasts, hits, supports = arguments[1:]
        totals, index = cgutils.alloca_once_value(builder, _vector(8)(0)), _integer(64)
        with cgutils.for_range(builder, count) as loop:
            row = builder.gep(cells, [builder.add(rows, builder.mul(loop.index, index(2)))])
            word, matches = builder.load(row), builder.load(builder.gep(row, [index(1)]))
            start = builder.add(lasts, builder.mul(builder.sext(word, index), index(BYTE_LANE_CELLS)))
            first = builder.trunc(builder.cttz(matches, cgutils.true_bit), _integer(8))
            theirs = builder.load(_vector_at(builder, cells, start, 8), align=4)
            later = builder.icmp_signed(">", theirs, _in_each_lane(builder, first))
            builder.store(builder.bitcast(later, _integer(32)), builder.gep(cells, [builder.add(hits, loop.index)]))
            builder.store(builder.add(builder.load(totals), builder.zext(later, _vector(8))), totals)
        sums = _vector_at(builder, cells, supports)
        added = builder.add(builder.load(sums, align=4), builder.zext(builder.load(totals), _vector(32)))
        builder.store(added, sums, align=4)
        return context.get_dummy_value()

    return void(arena, *[int64] * 5), generate


@instruction(_define_count_later)
def count_later(arena: Codes, rows: int, count: int, lasts: int, hits: int, supports: int) -> None:
    """Compare the first match of each of up to `MOST_ROWS` rows of a table with its word's bytes in `lasts`.

    The lanes whose byte is greater become the bits of the row's cell in `hits`, and add 1 to their cell in `supports`.
    """
    for at, (word, matches) in enumerate(_checked(arena, rows, 2 * count).reshape(-1, 2).tolist()):
        later = _checked(arena, lasts + word * BYTE_LANE_CELLS, BYTE_LANE_CELLS).view(np.int8) > lowest_bit(matches)
        arena.view(np.uint32)[hits + at] = _as_bits(later)
        _checked(arena, supports)[:] += later


def _define_copy_letters(typing_context: Any, source: Any, start: Any, target: Any, end: Any) -> Any:
    from numba import int64, void

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ours = context.make_array(source)(context, builder, arguments[0]).data
        theirs = context.make_array(target)(context, builder, arguments[2]).data
        letters = builder.load(_vector_at(builder, ours, arguments[1], 8), align=1)
        builder.store(letters, _vector_at(builder, theirs, arguments[3], 8), align=1)
        return context.get_dummy_value()

    return void(source, int64, target, int64), generate


@instruction(_define_copy_letters)
def copy_letters(source: Letters, start: int, target: Letters, end: int) -> None:
    _checked(target, end)[:] = _checked(source, start)
