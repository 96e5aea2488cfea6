"""Paths, by refining lists of positions. A row is the token after one occurrence, what lies ahead, and the session.

What lies ahead is the next few items as the low digits of a negative number, each its code plus 1, or 0 for the
session's end. A row fetches them when it has none left, so that long lists seldom jump about in the corpus.
"""

from trodden.core.arrays import Codes
from trodden.core.jit import helper, inline, unsigned
from trodden.core.sessions.corpus import ITEM_SHIFT, OPENS, Corpus
from trodden.core.sessions.scanners.board import DELIVERED, Board, Projection, weight
from trodden.core.sessions.scanners.narrow import ROW

_NOTHING_AHEAD = -1


@helper
def scan_adjacent(corpus: Corpus, board: Board, rows: Projection, delivering: bool) -> tuple[int, int]:
    arena, bits = board.arena, 1
    while 1 << bits <= board.touched.size // 2:
        bits += 1
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, ahead, session = arena[unsigned(row)], arena[unsigned(row + 1)], arena[unsigned(row + 2)]
        if rows.step < 0:  # any item of the session follows the empty path
            for at in range(start, corpus.starts[session + 1]):
                item = corpus.tokens[unsigned(at)] >> ITEM_SHIFT
                touched = _meet(corpus, board, item, at + 1, _NOTHING_AHEAD, session, touched, delivering)
            scanned += corpus.starts[session + 1] - start
            continue
        if ahead >= _NOTHING_AHEAD:
            ahead = _look_ahead(corpus.tokens, start, bits)
            arena[unsigned(row + 1)] = ahead
        digit = ahead & (1 << bits) - 1
        if digit:
            touched = _meet(corpus, board, digit - 1, start + 1, ahead >> bits, session, touched, delivering)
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
def _meet(
    corpus: Corpus, board: Board, item: int, after: int, ahead: int, session: int, touched: int, delivering: bool
) -> int:
    """Tally or deliver one occurrence, and return the number of steps that have a tally."""
    arena, step = board.arena, unsigned(2 * item)
    if delivering:
        cursor = board.cursors[step] + ROW * (board.roles[step] // DELIVERED)
        board.cursors[step] = cursor
        arena[unsigned(cursor - 3)], arena[unsigned(cursor - 2)], arena[unsigned(cursor - 1)] = after, ahead, session
        return touched
    board.touched[unsigned(touched)] = step
    is_new = board.tallies[step] == 0
    counts = corpus.by_occurrence | (board.stamps[step] != session + 1)
    board.tallies[step] += 1 + counts * weight(session, corpus.leaving)
    board.stamps[step] = session + 1
    return touched + 1 if is_new else touched
