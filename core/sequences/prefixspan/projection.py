"""Projected databases, and the scanners that count a pattern's extensions in one and project it onto each of them.

These are the pseudo-projections of PrefixSpan (Pei and others, 2001). A pattern's projection is a list of rows in one
int32 array, the arena, which is used as a stack. What a row holds depends on the scanner:

SINGLE_ITEM  Elements of one item, and no time limits. A row is what follows the first match: start, end, session.
ITEMSET      The same for elements of several items. A row may start inside an element.
TIMED        Under time limits the first match may not be the one that extends, so a session may have many rows.
             A row is a match of the pattern's last element: the token at which its run of elements starts, its
             latest token, the token before which the run must end, the one before which the pattern must end, and
             the session. Of the matches whose runs start together, only the one with the latest earlier elements is
             kept, since it leaves the most room under every limit.
CONTIGUOUS   Paths, by the position lists of IndFCSS. A row is the token after one occurrence, the next few items,
             and the session. The items are the low digits of a negative number, each a code plus 1, or 0 for the
             session's end. They are fetched when none is left, so that long lists seldom jump about in memory.

Invariant: the rows of one session are adjacent, and `ScanBuffers` is wiped between patterns.

Unlike the paper, one pass counts all extensions and a second projects onto all of them. The first two scanners also
copy the rows' tokens without the items that have become infrequent, so that each level has less to scan.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import StopFlag, helper, inline, stopped, unsigned, widened
from trodden.core.sequences.database import (
    ITEM_SHIFT,
    ITEMSET,
    JOINABLE,
    LAST,
    OPENS,
    PAST_MAX_GAP,
    PAST_MIN_GAP,
    PAST_SPAN,
    PAST_WINDOW,
    SAME_ITEM,
    SINGLE_ITEM,
    TIMED,
    EncodedDatabase,
    opening_step,
)

# A step's count holds a step's support above this many bits, and the number of its rows below.
SUPPORT_SHIFT = 32
ROWS_MASK = 2**SUPPORT_SHIFT - 1

# A step's role in a projection. Without one, its tokens are left out of the children's projections.
KEPT = 1
PROJECTED = 2

# What the rows of a projection point into: the database, a reduced copy in the arena, or a table of bitmaps there.
IN_CORPUS, COPIED, BITMAP = range(3)

DISCARD = 4
"""The arena's first cells take the rows that nobody wants, which spares the scanners a branch."""

# The cells in a row.
ROW = 3
TIMED_ROW = 5

_NOTHING_AHEAD = -1


class ScanBuffers(NamedTuple):
    """Scratch arrays for one projection pass: the projected rows, and a support count for each candidate extension."""

    arena: Codes
    touched: Codes
    """The steps that have a count. The arrays below have a cell for each step, wiped between patterns."""
    step_counts: Ints
    stamps: Codes
    """The row or session that last counted the step; for bitmaps, the number of the step's column."""
    roles: Codes
    cursors: Codes
    """Where the step's next row goes."""

    @staticmethod
    def blank(alphabet: int, cells: int) -> ScanBuffers:
        touched, stamps, roles, cursors = np.zeros((4, 2 * alphabet + 2), np.int32)
        cursors[:] = DISCARD
        return ScanBuffers(np.empty(cells, np.int32), touched, np.zeros(touched.size, np.int64), stamps, roles, cursors)


class Projection(NamedTuple):
    """Where a pattern's projected database is in the arena."""

    first: int
    end: int
    """Its rows are `arena[first:end]`."""
    step: int
    """The pattern's last step, or -1 if it has none."""
    form: int


@inline
def weight(session: int, removed: int) -> int:
    """Return what a session adds to a step's count: a support of 1, or of -1 if the session is being removed."""
    return widened(-1 << SUPPORT_SHIFT if session < removed else 1 << SUPPORT_SHIFT)


@inline
def wipe(buffers: ScanBuffers, touched: int) -> None:
    """Reset the cells of the first `touched` steps, for the next pattern."""
    for index in range(touched):
        step = buffers.touched[index]
        buffers.step_counts[step] = buffers.stamps[step] = buffers.roles[step] = 0
        buffers.cursors[step] = DISCARD


@helper
def _count_single_items(encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection) -> tuple[int, int]:
    arena, step_counts, steps = buffers.arena, buffers.step_counts, buffers.touched
    tokens = encoded.tokens if rows.form == IN_CORPUS else arena
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, end, unit = arena[row], arena[row + 1], weight(arena[row + 2], encoded.removed) + 1
        scanned += end - start
        for at in range(start, end):
            token = tokens[unsigned(at)]
            step, counts = unsigned(opening_step(token)), token & LAST
            steps[unsigned(touched)] = step
            touched += counts & (step_counts[step] == 0)
            step_counts[step] += unit * counts
    return touched, scanned


@helper
def _project_single_items(encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, top: int) -> int:
    arena, roles, cursors = buffers.arena, buffers.roles, buffers.cursors
    tokens = encoded.tokens if rows.form == IN_CORPUS else arena
    for row in range(rows.first, rows.end, ROW):
        start, session = top, arena[row + 2]
        for at in range(arena[row], arena[row + 1]):
            token = tokens[unsigned(at)]
            arena[unsigned(top)] = token
            top += roles[unsigned(opening_step(token))] & KEPT
        # Backward, an item's last token takes a new row, and each earlier one overwrites it.
        for at in range(top - 1, start - 1, -1):
            token = arena[unsigned(at)]
            step = unsigned(opening_step(token))
            cursor = cursors[step] + ROW * (token & LAST & roles[step] // PROJECTED)
            cursors[step] = cursor
            arena[unsigned(cursor - 3)] = at + 1
            arena[unsigned(cursor - 2)] = top
            arena[unsigned(cursor - 1)] = session
    return top


@inline
def ends_pattern(token: int, last_step: int) -> bool:
    """Tell whether the pattern's last element is complete at this token."""
    return (token >> ITEM_SHIFT == last_step >> 1) & (token & JOINABLE >= JOINABLE * (last_step & 1))


@helper
def _count_itemsets(encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection) -> tuple[int, int]:
    arena, step_counts, stamps, steps = buffers.arena, buffers.step_counts, buffers.stamps, buffers.touched
    tokens = encoded.tokens if rows.form == IN_CORPUS else arena
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, end, unit = arena[row], arena[row + 1], weight(arena[row + 2], encoded.removed) + 1
        scanned += end - start
        joins, follows = 1, 0
        for at in range(start, end):
            token = tokens[unsigned(at)]
            opens = token // OPENS & 1
            joins, follows = joins & ~opens, follows | opens
            step, counts = unsigned(opening_step(token)), token & LAST & follows
            steps[unsigned(touched)] = step
            touched += counts & (step_counts[step] == 0)
            step_counts[step] += unit * counts
            if joins and stamps[step + 1] != row:
                stamps[step + 1] = row
                steps[unsigned(touched)] = step + 1
                touched += step_counts[step + 1] == 0
                step_counts[step + 1] += unit
            joins |= ends_pattern(token, rows.step)
    return touched, scanned


@helper
def _project_itemsets(encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, top: int) -> int:
    arena, roles, stamps, cursors = buffers.arena, buffers.roles, buffers.stamps, buffers.cursors
    tokens = encoded.tokens if rows.form == IN_CORPUS else arena
    for row in range(rows.first, rows.end, ROW):
        start = top
        joins, follows, unopened = 1, 0, 0
        for at in range(arena[row], arena[row + 1]):
            token = tokens[unsigned(at)]
            opens = token // OPENS & 1
            joins, follows, unopened = joins & ~opens, follows | opens, unopened | opens
            step = unsigned(opening_step(token))
            kept = (roles[step] & follows | roles[step + 1] & joins) & KEPT
            arena[unsigned(top)] = token & ~JOINABLE | OPENS * unopened | JOINABLE * joins
            top, unopened = top + kept, unopened & ~kept
            joins |= ends_pattern(token, rows.step)
        follows = 0
        for at in range(start, top):
            token = arena[unsigned(at)]
            follows |= token & OPENS
            step = unsigned(opening_step(token))
            if follows and roles[step] & PROJECTED and stamps[step] != -row:
                stamps[step], cursors[step] = -row, _put(arena, cursors[step], at + 1, top, arena[row + 2])
            step += 1
            if token & JOINABLE and roles[step] & PROJECTED and stamps[step] != -row:
                stamps[step], cursors[step] = -row, _put(arena, cursors[step], at + 1, top, arena[row + 2])
    return top


@inline
def _put(arena: Codes, cursor: int, start: int, end: int, session: int) -> int:
    arena[cursor], arena[cursor + 1], arena[cursor + 2] = start, end, session
    return cursor + ROW


@helper
def _scan_timed(
    encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, projecting: bool, stop: StopFlag
) -> tuple[int, int]:
    arena, tokens, reach, ranks = buffers.arena, encoded.tokens, encoded.reach, encoded.ranks
    step_counts, stamps, cursors = buffers.step_counts, buffers.stamps, buffers.cursors
    touched = scanned = 0
    for row in range(rows.first, rows.end, TIMED_ROW):
        start, latest, limit, deadline, session = (
            arena[row],
            arena[row + 1],
            arena[row + 2],
            arena[row + 3],
            arena[row + 4],
        )
        stamp = -session - 1 if projecting else session + 1
        joins = rows.step >= 0
        following, last_start, gap_end = start, deadline, deadline
        if joins:
            following = latest + reach[latest, PAST_MIN_GAP]
            last_start = gap_end = min(start + reach[start, PAST_MAX_GAP], deadline)
            if row + TIMED_ROW < rows.end:  # the next match serves the runs that can follow it
                rival = arena[row + TIMED_ROW + 1]
                last_start = min(gap_end, rival + reach[rival, PAST_MIN_GAP])
        # First the items that can join this run, and then each run that can follow it.
        while (joins or following < last_start) and not stopped(stop):
            if not joins:
                start = latest = following
                following += 1
                if not tokens[start] & OPENS:
                    continue
                if rows.step < 0:
                    deadline = gap_end = start + reach[start, PAST_SPAN]
                limit = min(gap_end, start + reach[start, PAST_WINDOW])
            scanned += limit - start
            for at in range(start if encoded.has_window else latest + joins, limit):
                step = opening_step(tokens[at]) + joins
                if encoded.has_window and (
                    at - reach[at, SAME_ITEM] >= start or (joins and ranks[step >> 1] <= ranks[rows.step >> 1])
                ):
                    continue
                is_first = stamps[step] != stamp
                if not is_first and encoded.first_match_suffices and limit - start == 1:
                    continue
                stamps[step] = stamp
                if not projecting:
                    buffers.touched[touched] = step
                    touched += step_counts[step] == 0
                    step_counts[step] += 1 + is_first * weight(session, encoded.removed)
                elif buffers.roles[step] & PROJECTED:
                    cursor = cursors[step]
                    arena[cursor], arena[cursor + 1], arena[cursor + 2] = start, max(at, latest), limit
                    arena[cursor + 3], arena[cursor + 4] = deadline, session
                    cursors[step] = cursor + TIMED_ROW
            joins = False
    return touched, scanned


@helper
def _scan_contiguous(
    encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, projecting: bool
) -> tuple[int, int]:
    arena, bits = buffers.arena, 1
    while 1 << bits <= buffers.touched.size // 2:
        bits += 1
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, ahead, session = arena[unsigned(row)], arena[unsigned(row + 1)], arena[unsigned(row + 2)]
        if rows.step < 0:  # any item of the session follows the empty path
            for at in range(start, encoded.starts[session + 1]):
                item = encoded.tokens[unsigned(at)] >> ITEM_SHIFT
                touched = _visit_occurrence(
                    encoded, buffers, item, at + 1, _NOTHING_AHEAD, session, touched, projecting
                )
            scanned += encoded.starts[session + 1] - start
            continue
        if ahead >= _NOTHING_AHEAD:
            ahead = _look_ahead(encoded.tokens, start, bits)
            arena[unsigned(row + 1)] = ahead
        digit = ahead & (1 << bits) - 1
        if digit:
            touched = _visit_occurrence(
                encoded, buffers, digit - 1, start + 1, ahead >> bits, session, touched, projecting
            )
        scanned += 1
    return touched, scanned


@inline
def _look_ahead(tokens: Codes, at: int, bits: int) -> int:
    ahead = shift = 0
    while shift + bits < 32 and not tokens[unsigned(at)] & OPENS:
        ahead |= (tokens[unsigned(at)] >> ITEM_SHIFT) + 1 << shift
        at, shift = at + 1, shift + bits
    return ahead | -1 << (shift + bits if shift + bits < 32 else shift)


@inline
def _visit_occurrence(
    encoded: EncodedDatabase,
    buffers: ScanBuffers,
    item: int,
    after: int,
    ahead: int,
    session: int,
    touched: int,
    projecting: bool,
) -> int:
    """Count or project one occurrence of a path, and return the number of steps that now have a count."""
    arena, step = buffers.arena, unsigned(2 * item)
    if projecting:
        cursor = buffers.cursors[step] + ROW * (buffers.roles[step] // PROJECTED)
        buffers.cursors[step] = cursor
        arena[unsigned(cursor - 3)], arena[unsigned(cursor - 2)], arena[unsigned(cursor - 1)] = after, ahead, session
        return touched
    buffers.touched[unsigned(touched)] = step
    is_new = buffers.step_counts[step] == 0
    counts = encoded.by_occurrence | (buffers.stamps[step] != session + 1)
    buffers.step_counts[step] += 1 + counts * weight(session, encoded.removed)
    buffers.stamps[step] = session + 1
    return touched + 1 if is_new else touched


@inline
def row_cells(scanner: int) -> int:
    return TIMED_ROW if scanner == TIMED else ROW


@inline
def put_row(arena: Codes, top: int, cells: int, start: int, end: int, session: int) -> int:
    """Write the row of a session in which the pattern is matched up to `start`. Returns the new top."""
    arena[top] = start
    for cell in range(top + 1, top + cells - 1):
        arena[cell] = end
    arena[top + cells - 1] = session
    return top + cells


@helper
def scan(encoded: EncodedDatabase, buffers: ScanBuffers, rows: Projection, top: int, stop: StopFlag) -> tuple[int, int]:
    """Count the steps that follow a pattern if `top` is 0. Return how many there are, and how many tokens were read.

    Given the `top` of the arena, write each projected step's rows at its cursor instead. The tokens that they point to
    may be copied from `top` on, and the second number is then the size of that copy.
    """
    projecting = top > 0
    if encoded.scanner == SINGLE_ITEM:
        return (
            (0, _project_single_items(encoded, buffers, rows, top) - top)
            if projecting
            else _count_single_items(encoded, buffers, rows)
        )
    if encoded.scanner == ITEMSET:
        return (
            (0, _project_itemsets(encoded, buffers, rows, top) - top)
            if projecting
            else _count_itemsets(encoded, buffers, rows)
        )
    if encoded.scanner == TIMED:
        touched, scanned = _scan_timed(encoded, buffers, rows, projecting, stop)
    else:
        touched, scanned = _scan_contiguous(encoded, buffers, rows, projecting)
    return touched, 0 if projecting else scanned
