"""Paths, by refining lists of positions. A row is the token after one occurrence, and its session."""

from trodden.core.jit import helper
from trodden.core.sessions.corpus import OPENS, Corpus, opening_step, unsigned
from trodden.core.sessions.scanners.board import DELIVERED, Board, Projection, weight

ADJACENT_ROW = 2


@helper
def scan_adjacent(corpus: Corpus, board: Board, rows: Projection, delivering: bool) -> tuple[int, int]:
    arena, tokens, tallies, stamps, cursors = board.arena, corpus.tokens, board.tallies, board.stamps, board.cursors
    touched = scanned = 0
    for row in range(rows.first, rows.end, ADJACENT_ROW):
        start, session = arena[unsigned(row)], arena[unsigned(row + 1)]
        # Any item of the session follows the empty path.
        end = corpus.starts[session + 1] if rows.step < 0 else start + (tokens[unsigned(start)] & OPENS == 0)
        scanned += end - start
        for at in range(start, end):
            step = unsigned(opening_step(tokens[unsigned(at)]))
            if delivering:
                cursor = cursors[step] + ADJACENT_ROW * (board.roles[step] // DELIVERED)
                cursors[step] = cursor
                arena[unsigned(cursor - 2)], arena[unsigned(cursor - 1)] = at + 1, session
            else:
                board.touched[unsigned(touched)] = step
                touched += tallies[step] == 0
                counts = corpus.by_occurrence | (stamps[step] != session + 1)
                tallies[step] += 1 + counts * weight(session, corpus.leaving)
                stamps[step] = session + 1
    return touched, scanned
