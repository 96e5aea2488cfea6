"""Dense projections as vertical bitmaps, as in SPAM (Ayres and others, 2002), counted by last positions, as in LAPIN
(Yang and Kitsuregawa, 2005).

Once most of a pattern's sessions hold most of the steps that are left, trying each step is faster than scanning. The
pattern's projection is then written to the arena as a table, which all its descendants share.

A table has a column for each step, with a few int32 words for each session and a bit for each element. Bit 0 stands for
the start. For itemsets, a word's sign says that the column has more of the session in later words. A row of a
projection is two cells: the word of the session's first match, and the matches in that word.

The table's lasts have a byte for each word of each column: its highest bit, or `_LATER` if later words have more. A
step can follow a row's first match if that byte is greater. The bytes of `SIMD_WIDTH` columns, a block, are adjacent,
so one comparison tries them all. Its outcome is the row's hits, by which a child's rows are then picked. Columns are
numbered by falling support, so that long patterns need only the first block.

Invariant: a row's bits are the elements of that word at which the pattern can end, and each session has at most one
row.

Unlike SPAM, which has bitmaps of the whole database, a table covers one projection, and sessions without a match get no
row. A step is tried only if it was frequent one level up.
"""

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes
from trodden.core.jit import helper, inline, lowest_bit, unsigned, widened
from trodden.core.sequences.database import ITEMSET, OPENS, SIMD_WIDTH, EncodedDatabase, opening_step
from trodden.core.sequences.lanes import BYTE_LANE_CELLS, MOST_ROWS, count_later, with_bit
from trodden.core.sequences.prefixspan.projection import (
    IN_CORPUS,
    ROW,
    ROWS_MASK,
    SUPPORT_SHIFT,
    Projection,
    ScanBuffers,
    ends_pattern,
)
from trodden.core.sequences.trie import sort_range

BITMAP_ROW = 2
_LATER = 31
_MORE = -(2**_LATER)

# The cells before a pattern's rows say where to find:
_COLUMN = -4  # the column of its last step; 0 for the table's root
_JOINED = -3  # the rows of the pattern that this step joined an element of, or 0
_SESSIONS = -2  # each word's session, in the place of column 0
_CANDIDATES = -1  # the end of a list of steps with their columns' numbers, which follows that cell
_HEAD = 4
# The cells before the sessions' column say:
_WORDS = -3  # how many words a column has
_LASTS = -2  # where to find the lasts, block by block
_HITS = -1  # and the hits of the pattern that was counted last, after a block's supports
_TABLE_HEAD = 3

# A table needs this many steps, each on average in at least one of `_SPARSEST` sessions.
_LEAST_STEPS = 3
_SPARSEST = 20
_CELLS_FOR_A_TOKEN = 20


@helper
def bitmap_size(
    encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, touched: int, scanned: int, min_support: int
) -> int:
    """Return the cells that a table of the steps with this much support would take, or 0 if it would not pay."""
    if encoded.scanner > ITEMSET or (encoded.scanner == ITEMSET and not encoded.ranks.size):
        return 0
    steps = held = 0
    for at in range(touched):
        support = buffers.step_counts[buffers.touched[at]] & ROWS_MASK
        steps, held = steps + (support >= min_support), held + support * (support >= min_support)
    sessions, words = (rows.end - rows.first) // ROW, _most_words(rows, scanned)
    cells = (steps + 1) * (words + 2) + _blocks(steps) * (BYTE_LANE_CELLS + 1) * words + BITMAP_ROW * sessions
    pays = steps >= _LEAST_STEPS and steps * sessions <= _SPARSEST * held and cells < _CELLS_FOR_A_TOKEN * scanned
    return cells + _TABLE_HEAD + 2 * SIMD_WIDTH + _HEAD if pays else 0


@inline
def _most_words(rows: Projection, scanned: int) -> int:
    return (rows.end - rows.first) // ROW + scanned // (_LATER - 1)


@inline
def _blocks(steps: int) -> int:
    return steps // SIMD_WIDTH + 1


@helper
def build_bitmaps(
    encoded: EncodedDatabase,
    buffers: ScanBuffers,
    rows: Projection,
    touched: int,
    scanned: int,
    min_support: int,
    top: int,
) -> tuple[int, int]:
    """Write a table of the counted steps with this much support from `top` on. Return the ends of the new rows."""
    arena, words, sessions = buffers.arena, _most_words(rows, scanned), top + _TABLE_HEAD
    steps = _number_columns(buffers, (rows.end - rows.first) // ROW, touched, min_support, top)
    lasts = sessions + (steps + 1) * words
    hits = lasts + _blocks(steps) * BYTE_LANE_CELLS * words + SIMD_WIDTH
    candidates = hits + _blocks(steps) * words + SIMD_WIDTH
    for cell in range(sessions, hits):
        arena[unsigned(cell)] = 0
    arena[sessions + _WORDS], arena[sessions + _LASTS], arena[sessions + _HITS] = words, lasts, hits
    for at in range(steps):
        number = buffers.roles[buffers.touched[at]]
        arena[candidates + 2 * number - 1], arena[candidates + 2 * number] = buffers.touched[at], number
    arena[candidates] = candidates + 2 * steps + 1
    first = end = _put_head(arena, arena[candidates], 0, 0, sessions, candidates)
    word, as_bytes = 0, arena.view(np.int8)
    for row in range(rows.first, rows.end, ROW):
        arena[unsigned(end)], arena[unsigned(end + 1)] = word, 1
        end += BITMAP_ROW
        last_word = _set_row_bits(encoded, buffers, as_bytes, rows, row, word, sessions)
        arena[sessions + last_word] = arena[row + 2]
        for earlier in range(last_word - 1, word - 1, -1):
            arena[sessions + earlier] = arena[row + 2]
            for block in range(_blocks(steps)):
                start = _last_of(lasts, words, block * SIMD_WIDTH, earlier)
                for lane in range(SIMD_WIDTH):
                    as_bytes[np.uint64(start + lane)] |= _LATER * (as_bytes[np.uint64(start + lane + SIMD_WIDTH)] != 0)
            for cell in range(sessions + words + earlier, lasts * (encoded.scanner == ITEMSET), words):
                arena[unsigned(cell)] |= _MORE * (arena[unsigned(cell + 1)] != 0)
        word = last_word + 1
    return first, end


@inline
def _number_columns(buffers: ScanBuffers, sessions: int, touched: int, min_support: int, top: int) -> int:
    """Put the steps with this much support first among the touched, with their numbers as roles. Count them."""
    arena, steps, count = buffers.arena, buffers.touched, 0
    for at in range(touched):
        if buffers.step_counts[steps[at]] & ROWS_MASK >= min_support:
            steps[at], steps[count] = steps[count], steps[at]
            count += 1
    for at in range(count):  # a key fits a cell, since it is less than the table's size
        arena[top + at] = (sessions - (buffers.step_counts[steps[at]] & ROWS_MASK)) * count + at
    if _blocks(count) > 1:
        sort_range(arena, top, top + count)
    for at in range(count):
        buffers.roles[steps[arena[top + at] % count]] = at + 1
    return count


@inline
def _last_of(lasts: int, words: int, number: int, word: int) -> int:
    """Return the place, among the arena's bytes, of the last of one word of a column."""
    return 4 * lasts + (number // SIMD_WIDTH * words + word) * SIMD_WIDTH + number % SIMD_WIDTH


@inline
def _set_row_bits(
    encoded: EncodedDatabase,
    buffers: ScanBuffers,
    as_bytes: NDArray[np.int8],
    rows: Projection,
    row: int,
    word: int,
    sessions: int,
) -> int:
    """Set a session's bits and lasts, and return its last word. A step's role is its column's number, or 0."""
    arena, numbers = buffers.arena, buffers.roles
    tokens = encoded.tokens if rows.form == IN_CORPUS else arena
    words, lasts = arena[sessions + _WORDS], arena[sessions + _LASTS]
    bit, is_used, joins, follows = 1, 0, 1, 0
    for at in range(arena[row], arena[row + 1]):
        token = tokens[unsigned(at)]
        opens = token // OPENS & 1
        bit, is_used = bit + (opens & is_used), is_used & ~opens
        if bit == _LATER:
            word, bit = word + 1, 1
        step = unsigned(opening_step(token))
        number = numbers[step]
        if encoded.scanner == ITEMSET:
            joins, follows = joins & ~opens, follows | opens
            number *= follows
            if joins and numbers[step + 1]:
                arena[sessions + numbers[step + 1] * words + word] |= 1 << bit
                as_bytes[_last_of(lasts, words, numbers[step + 1], word)] = bit
                is_used = 1
            joins |= ends_pattern(token, rows.step)
        # The tokens of other steps go to the sessions' column, which is written afterward.
        arena[unsigned(sessions + number * words + word)] |= 1 << bit
        as_bytes[np.uint64(_last_of(lasts, words, number, word))] = bit
        is_used |= number != 0
    return word


@inline
def _put_head(arena: Codes, top: int, column: int, joined: int, sessions: int, candidates: int) -> int:
    first = top + _HEAD
    arena[first + _COLUMN], arena[first + _JOINED] = column, joined
    arena[first + _SESSIONS], arena[first + _CANDIDATES] = sessions, candidates
    return first


@inline
def is_table_root(arena: Codes, rows: Projection) -> bool:
    """Tell whether these rows belong to the pattern for which their table was built."""
    return bool(arena[rows.first + _COLUMN] == 0)


@inline
def session_of(arena: Codes, rows: Projection, row: int) -> int:
    return int(arena[arena[rows.first + _SESSIONS] + arena[row]])


@inline
def most_candidates(arena: Codes, rows: Projection) -> int:
    candidates = arena[rows.first + _CANDIDATES]
    return int(arena[candidates] - candidates)


@inline
def most_cells(arena: Codes, rows: Projection) -> int:
    return most_candidates(arena, rows) * (rows.end - rows.first + _HEAD + 2 + BITMAP_ROW)


@helper
def count_bitmaps(
    encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, min_support: int, top: int
) -> tuple[int, int]:
    """Count the steps with this much support, and list them from `top` on. Return their number and the cost."""
    arena, count, is_root = buffers.arena, (rows.end - rows.first) // BITMAP_ROW, is_table_root(buffers.arena, rows)
    theirs, sessions = arena[rows.first + _CANDIDATES], arena[rows.first + _SESSIONS]
    supports = arena[sessions + _HITS] - SIMD_WIDTH
    touched, cost, block = widened(0), 0, -1
    for at in range(theirs + 1, arena[theirs], 2):
        step, number = arena[unsigned(at)], arena[unsigned(at + 1)]
        if is_root or not step & 1:
            if number // SIMD_WIDTH != block:
                block, cost = number // SIMD_WIDTH, cost + count
                _count_block(arena, rows, block, supports)
            support = widened(arena[unsigned(supports + number % SIMD_WIDTH)])
            if support >= min_support:
                touched = _list_step(buffers, top, touched, step, number, support)
    if encoded.scanner == ITEMSET and not is_root:
        for at in range(theirs + 1, arena[theirs], 2):
            step, number = arena[at], arena[at + 1]
            if not (step ^ rows.step) & 1 and encoded.ranks[step >> 1] > encoded.ranks[rows.step >> 1]:
                support, tried = _count_joins(arena, rows, number, min_support, top + 2 * most_candidates(arena, rows))
                cost += tried
                if support >= min_support:
                    touched = _list_step(buffers, top, touched, step | 1, number, support)
    arena[top] = top + 2 * touched + 1
    return touched, cost


@inline
def _count_block(arena: Codes, rows: Projection, block: int, supports: int) -> None:
    """Write the rows' hits in a block of columns, and the support of each of those columns."""
    count, sessions = (rows.end - rows.first) // BITMAP_ROW, arena[rows.first + _SESSIONS]
    start = block * arena[sessions + _WORDS]
    lasts, hits = arena[sessions + _LASTS] + start * BYTE_LANE_CELLS, arena[sessions + _HITS] + start
    cells = arena[supports:]
    for lane in range(SIMD_WIDTH):
        cells[lane] = 0
    for done in range(0, count, MOST_ROWS):
        count_later(arena, rows.first + BITMAP_ROW * done, min(count - done, MOST_ROWS), lasts, hits + done, supports)


@inline
def _list_step(buffers: ScanBuffers, top: int, touched: int, step: int, number: int, support: int) -> int:
    buffers.touched[unsigned(touched)], buffers.stamps[unsigned(step)] = step, number
    buffers.step_counts[unsigned(step)] = widened(support) << SUPPORT_SHIFT | support
    buffers.arena[unsigned(top + 2 * touched + 1)], buffers.arena[unsigned(top + 2 * touched + 2)] = step, number
    return touched + 1


@inline
def _column(arena: Codes, rows: Projection, number: int) -> int:
    sessions = arena[rows.first + _SESSIONS]
    return int(sessions + number * arena[sessions + _WORDS])


@inline
def _count_joins(arena: Codes, rows: Projection, number: int, min_support: int, spare: int) -> tuple[int, int]:
    """Count the rows whose last element a column can join, giving up below `min_support`. Also return the cost."""
    column, row, support = _column(arena, rows, number), rows.first, (rows.end - rows.first) // BITMAP_ROW
    is_unsure = False
    while row < rows.end and support >= min_support:  # without the second test, it compiles to slower vector gathers
        matches = arena[unsigned(column + arena[unsigned(row)])] & arena[unsigned(row + 1)]
        support, is_unsure, row = support - (matches == 0), is_unsure | (matches == _MORE), row + BITMAP_ROW
    if is_unsure and support >= min_support:  # the items may go on in later words without ever meeting
        first = _put_head(arena, spare, column, rows.first, 0, 0)
        support = (_put_joined(arena, rows, column, first) - first) // BITMAP_ROW
    return support, (row - rows.first) // BITMAP_ROW


@helper
def refine(arena: Codes, rows: Projection, step: int, number: int, candidates: int, top: int) -> tuple[int, int]:
    """Write from `top` on the rows that go on with a step that was just counted. Return where they start and end."""
    column, joined = _column(arena, rows, number), rows.first * (step & 1 and not is_table_root(arena, rows))
    first = _put_head(arena, top, column, joined, arena[rows.first + _SESSIONS], candidates)
    return first, _put_joined(arena, rows, column, first) if joined else _put_later(arena, rows, number, first)


@inline
def _put_later(arena: Codes, rows: Projection, number: int, end: int) -> int:
    """Write the rows that have a hit in this column, with its matches after their first."""
    count, sessions = (rows.end - rows.first) // BITMAP_ROW, arena[rows.first + _SESSIONS]
    column = _column(arena, rows, number)
    hits = arena[sessions + _HITS] + number // SIMD_WIDTH * arena[sessions + _WORDS]
    for done in range(0, count, SIMD_WIDTH):
        chosen = with_bit(arena, hits + done, number % SIMD_WIDTH) & (1 << min(count - done, SIMD_WIDTH)) - 1
        while chosen:
            row, chosen = rows.first + BITMAP_ROW * (done + lowest_bit(chosen)), chosen & chosen - 1
            word, matches = arena[unsigned(row)], arena[unsigned(row + 1)]
            matches = arena[unsigned(column + word)] & (matches ^ -widened(matches))
            while not matches & ~_MORE:
                word += 1
                matches = arena[unsigned(column + word)]
            arena[unsigned(end)], arena[unsigned(end + 1)] = word, matches
            end += BITMAP_ROW
    return end


@helper
def _put_joined(arena: Codes, rows: Projection, column: int, first: int) -> int:
    """Write the rows in which the last element can also have this column's item."""
    end = first
    for row in range(rows.first, rows.end, BITMAP_ROW):
        word = arena[unsigned(row)]
        matches = arena[unsigned(column + word)] & arena[unsigned(row + 1)]
        while matches == _MORE:
            word, matches, head = word + 1, -1, first
            while head:
                matches &= arena[arena[head + _COLUMN] + word]
                head = arena[head + _JOINED]
        arena[unsigned(end)], arena[unsigned(end + 1)] = word, matches
        end += BITMAP_ROW * (matches != 0)
    return end
