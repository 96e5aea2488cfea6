"""A road along a cell border sends some trips through one cell and some through the other. Send all the same way."""

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import kernel, lean
from trodden.core.routes.places import Places

# The columns of a corner: from one cell, through MIDDLE to LAST, COUNT times. The corners from a cell form a chain.
_MIDDLE, _LAST, _COUNT, _NEXT = range(4)


def align(visited: Codes, starts: Ints, places: Places, voters: int | None = None) -> None:
    """With `voters`, only that many trips, the first, say which way is commonest."""
    voting = starts if voters is None else starts[: voters + 1]
    corners = np.empty((visited.size, 4), np.int32)
    for _ in range(2):
        first_corner = np.full(len(places), -1, np.int32)
        _count_corners(visited, voting, places.is_cell, first_corner, corners)
        _take_commonest(visited, starts, places.centres, first_corner, corners)


@kernel
def _count_corners(visited: Codes, starts: Ints, is_cell: Mask, first_corner: Codes, corners: Codes) -> None:
    count = 0
    for trip in range(starts.size - 1):
        if not is_cell[visited[starts[trip]]]:
            continue
        for at in range(starts[trip], starts[trip + 1] - 2):
            cell, middle, last = visited[at], visited[at + 1], visited[at + 2]
            corner = first_corner[cell]
            while corner >= 0 and (corners[corner, _MIDDLE] != middle or corners[corner, _LAST] != last):
                corner = corners[corner, _NEXT]
            if corner >= 0:
                corners[corner, _COUNT] += 1
            else:
                corners[count, _MIDDLE], corners[count, _LAST], corners[count, _COUNT] = middle, last, 1
                corners[count, _NEXT], first_corner[cell] = first_corner[cell], count
                count += 1


@kernel
def _take_commonest(visited: Codes, starts: Ints, centres: Floats, first_corner: Codes, corners: Codes) -> None:
    for trip in range(starts.size - 1):
        for at in range(starts[trip], starts[trip + 1] - 2):
            corner, most = first_corner[visited[at]], 0
            while corner >= 0:
                middle, count = corners[corner, _MIDDLE], corners[corner, _COUNT]
                if corners[corner, _LAST] == visited[at + 2] and (
                    count > most or (count == most and _is_south_of(centres, middle, visited[at + 1]))
                ):
                    visited[at + 1], most = middle, count
                corner = corners[corner, _NEXT]


@lean
def _is_south_of(centres: Floats, a: int, b: int) -> bool:
    return bool(centres[a, 2] < centres[b, 2] or (centres[a, 2] == centres[b, 2] and centres[a, 0] < centres[b, 0]))
