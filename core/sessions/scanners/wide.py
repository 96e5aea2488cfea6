"""Elements of several items, and no time limits. Rows are as for narrow elements, but may start inside an element."""

from trodden.core.arrays import Codes
from trodden.core.jit import helper, inline, unsigned
from trodden.core.sessions.corpus import ITEM_SHIFT, JOINABLE, LAST, OPENS, Corpus, opening_step
from trodden.core.sessions.scanners.board import DELIVERED, IN_CORPUS, KEPT, Board, Projection, weight
from trodden.core.sessions.scanners.narrow import ROW


@inline
def ends_pattern(token: int, last_step: int) -> bool:
    """Whether the pattern's last element is complete at this token."""
    return (token >> ITEM_SHIFT == last_step >> 1) & (token & JOINABLE >= JOINABLE * (last_step & 1))


@helper
def count_wide(corpus: Corpus, board: Board, rows: Projection) -> tuple[int, int]:
    arena, tallies, stamps, steps = board.arena, board.tallies, board.stamps, board.touched
    tokens = corpus.tokens if rows.form == IN_CORPUS else arena
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, end, unit = arena[row], arena[row + 1], weight(arena[row + 2], corpus.leaving) + 1
        scanned += end - start
        joins, follows = 1, 0
        for at in range(start, end):
            token = tokens[unsigned(at)]
            opens = token // OPENS & 1
            joins, follows = joins & ~opens, follows | opens
            step, counts = unsigned(opening_step(token)), token & LAST & follows
            steps[unsigned(touched)] = step
            touched += counts & (tallies[step] == 0)
            tallies[step] += unit * counts
            if joins and stamps[step + 1] != row:
                stamps[step + 1] = row
                steps[unsigned(touched)] = step + 1
                touched += tallies[step + 1] == 0
                tallies[step + 1] += unit
            joins |= ends_pattern(token, rows.step)
    return touched, scanned


@helper
def deliver_wide(corpus: Corpus, board: Board, rows: Projection, top: int) -> int:
    arena, roles, stamps, cursors = board.arena, board.roles, board.stamps, board.cursors
    tokens = corpus.tokens if rows.form == IN_CORPUS else arena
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
            if follows and roles[step] & DELIVERED and stamps[step] != -row:
                stamps[step], cursors[step] = -row, _put(arena, cursors[step], at + 1, top, arena[row + 2])
            step += 1
            if token & JOINABLE and roles[step] & DELIVERED and stamps[step] != -row:
                stamps[step], cursors[step] = -row, _put(arena, cursors[step], at + 1, top, arena[row + 2])
    return top


@inline
def _put(arena: Codes, cursor: int, start: int, end: int, session: int) -> int:
    arena[cursor], arena[cursor + 1], arena[cursor + 2] = start, end, session
    return cursor + ROW
