"""What a scanner writes on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline

# A tally holds a step's support above this many bits, and the number of its rows below.
SUPPORT_SHIFT = 32
ROWS_MASK = 2**SUPPORT_SHIFT - 1

# A step's role in a delivery. Without one, its tokens are left out of the children's projections.
KEPT = 1
DELIVERED = 2

# What the rows of a projection point into: the corpus, a reduced copy in the arena, or a table of bitmaps there.
IN_CORPUS, COPIED, PACKED = range(3)

SCRAP = 4
"""The arena's first cells take the rows that nobody wants, which spares the scanners a branch."""


class Board(NamedTuple):
    arena: Codes
    touched: Codes
    """The steps that have a tally. The arrays below have a cell for each step, wiped between patterns."""
    tallies: Ints
    stamps: Codes
    roles: Codes
    cursors: Codes
    """Where the step's next row goes."""

    @staticmethod
    def blank(alphabet: int, cells: int) -> Board:
        touched, stamps, roles, cursors = np.zeros((4, 2 * alphabet + 2), np.int32)
        cursors[:] = SCRAP
        return Board(np.empty(cells, np.int32), touched, np.zeros(touched.size, np.int64), stamps, roles, cursors)


class Projection(NamedTuple):
    first: int
    end: int
    """Its rows are `arena[first:end]`."""
    step: int
    """The pattern's last step, or -1 if it has none."""
    form: int


@inline
def weight(session: int, leaving: int) -> int:
    """What a session adds to a tally's support."""
    return -1 << SUPPORT_SHIFT if session < leaving else 1 << SUPPORT_SHIFT


@inline
def wipe(board: Board, touched: int) -> None:
    for index in range(touched):
        step = board.touched[index]
        board.tallies[step] = board.stamps[step] = board.roles[step] = 0
        board.cursors[step] = SCRAP
