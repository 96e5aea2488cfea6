"""Elements of one item, and no time limits. A row is what remains of a session: start, end, session."""

from trodden.core.jit import helper, unsigned
from trodden.core.sessions.corpus import LAST, Corpus, opening_step
from trodden.core.sessions.scanners.board import DELIVERED, IN_CORPUS, KEPT, Board, Projection, weight

ROW = 3


@helper
def count_narrow(corpus: Corpus, board: Board, rows: Projection) -> tuple[int, int]:
    arena, tallies, steps = board.arena, board.tallies, board.touched
    tokens = corpus.tokens if rows.form == IN_CORPUS else arena
    touched = scanned = 0
    for row in range(rows.first, rows.end, ROW):
        start, end, unit = arena[row], arena[row + 1], weight(arena[row + 2], corpus.leaving) + 1
        scanned += end - start
        for at in range(start, end):
            token = tokens[unsigned(at)]
            step, counts = unsigned(opening_step(token)), token & LAST
            steps[unsigned(touched)] = step
            touched += counts & (tallies[step] == 0)
            tallies[step] += unit * counts
    return touched, scanned


@helper
def deliver_narrow(corpus: Corpus, board: Board, rows: Projection, top: int) -> int:
    arena, roles, cursors = board.arena, board.roles, board.cursors
    tokens = corpus.tokens if rows.form == IN_CORPUS else arena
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
            cursor = cursors[step] + ROW * (token & LAST & roles[step] // DELIVERED)
            cursors[step] = cursor
            arena[unsigned(cursor - 3)] = at + 1
            arena[unsigned(cursor - 2)] = top
            arena[unsigned(cursor - 1)] = session
    return top
