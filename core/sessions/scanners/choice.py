"""The scanner that a corpus calls for."""

from trodden.core.arrays import Codes
from trodden.core.jit import StopFlag, helper, inline
from trodden.core.sessions.corpus import NARROW, TIMED, WIDE, Corpus
from trodden.core.sessions.scanners.adjacent import scan_adjacent
from trodden.core.sessions.scanners.board import Board, Projection
from trodden.core.sessions.scanners.narrow import ROW, count_narrow, deliver_narrow
from trodden.core.sessions.scanners.timed import TIMED_ROW, scan_timed
from trodden.core.sessions.scanners.wide import count_wide, deliver_wide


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
def scan(corpus: Corpus, board: Board, rows: Projection, top: int, stop: StopFlag) -> tuple[int, int]:
    """Tally the steps that follow a pattern, and return how many there are and how many tokens that took.

    Given the `top` of the arena, deliver rows to the steps' cursors instead. What they point to may be copied from
    there on, and the second number is then the size of the copy.
    """
    delivering = top > 0
    if corpus.scanner == NARROW:
        return (0, deliver_narrow(corpus, board, rows, top) - top) if delivering else count_narrow(corpus, board, rows)
    if corpus.scanner == WIDE:
        return (0, deliver_wide(corpus, board, rows, top) - top) if delivering else count_wide(corpus, board, rows)
    if corpus.scanner == TIMED:
        touched, scanned = scan_timed(corpus, board, rows, delivering, stop)
    else:
        touched, scanned = scan_adjacent(corpus, board, rows, delivering)
    return touched, 0 if delivering else scanned
