"""Of the closed routes, those that each show something new."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import helper, kernel
from trodden.core.routes.found import Routes
from trodden.core.routes.places import Places
from trodden.core.routes.sphere import distance
from trodden.core.routes.trips import BREAK
from trodden.core.runs import numbered

_LEAST_NEW_PERCENT, _LEAST_NEW_PLACES = 30, 3
_SAME_DIRECTION = 0.25  # a cosine: on hexagons, steps along one road differ by up to 60°


class Moves(NamedTuple):
    """The distinct moves between two places. Move m has two sides: 2m where it leaves, and 2m + 1 where it arrives."""

    into: Codes
    """For each step of the walks, the move that led to it."""
    place: Codes
    next_side: Codes
    first_side: Codes
    """The sides at one place form a chain that starts here."""
    passed: Mask
    covered: Mask
    """By side: a route taken passes there, and passes there or next to it in that direction."""


def distinct(routes: Routes, walked: Codes, places: Places) -> Routes:
    """In the order in which they are taken."""
    routes = routes.best_first()
    before = np.roll(walked, 1)
    into, pairs = numbered(np.stack([before, walked], axis=1).view(np.int64).reshape(-1))
    place = np.array(pairs).view(np.int32)
    place[np.repeat((place[::2] == BREAK) | (place[1::2] == BREAK), 2)] = BREAK
    passed, covered = np.zeros((2, place.size), np.bool_)
    moves = Moves(into, place, np.empty_like(place), np.full(len(places), -1, np.int32), passed, covered)
    _chain_sides(moves)
    # A sorted array is a heap. Each key is minus the score, then the rank.
    heap = np.sort(np.arange(routes.size) - routes.support * routes.length * routes.size)
    taken = np.empty(routes.size, np.int64)
    count = _take_greedily(routes, walked, moves, places.neighbours(), places.is_cell, places.centres, heap, taken)
    return routes.take(taken[:count])


@kernel
def _chain_sides(moves: Moves) -> None:
    for side, place in enumerate(moves.place):
        if place != BREAK:
            moves.next_side[side], moves.first_side[place] = moves.first_side[place], side


@kernel
def _take_greedily(
    routes: Routes,
    walked: Codes,
    moves: Moves,
    neighbours: Codes,
    is_cell: Mask,
    centres: Floats,
    heap: Ints,
    taken: Ints,
) -> int:
    """Scores only fall, so a route whose score still holds when it comes to the top is the best."""
    total = size = heap.size
    count, visited = 0, np.zeros(is_cell.size, np.bool_)
    while size:
        route = heap[0] % total
        last, length = routes.last_step[route], routes.length[route]
        into = moves.into[last - length + 2 : last + 1]
        new = _new_places(into, moves.covered) if length > 1 else int(not visited[walked[last]])
        key = route - routes.support[route] * new * total
        if key == heap[0]:
            taken[count] = route
            count += 1
            for place in walked[last - length + 1 : last + 1]:
                visited[place] = True
            for move in into:
                for side in range(2 * move, 2 * move + 2):
                    _cover(side, moves, neighbours, is_cell, centres)
        if key == heap[0] or new < _LEAST_NEW_PLACES or new * 100 < length * _LEAST_NEW_PERCENT:
            size -= 1
            key = heap[size]
        _replace_top(heap[:size], key)
    return count


@helper
def _new_places(into: Codes, covered: Mask) -> int:
    new, arrived_covered = 0, False
    for move in into:
        new += not (arrived_covered | covered[2 * move])
        arrived_covered = covered[2 * move + 1]
    return new + (not arrived_covered)


@helper
def _cover(side: int, moves: Moves, neighbours: Codes, is_cell: Mask, centres: Floats) -> None:
    place, again = moves.place[side], moves.passed[side]
    moves.passed[side] = moves.covered[side] = True
    if again or not is_cell[place]:
        return
    for around in range(7):
        cell = neighbours[place, around] if around < 6 else place
        other = moves.first_side[cell] if cell >= 0 else -1
        while other >= 0:
            if not moves.covered[other]:
                moves.covered[other] = _cosine(moves.place, side // 2, other // 2, centres) > _SAME_DIRECTION
            other = moves.next_side[other]


@helper
def _cosine(place: Codes, move: int, other: int, centres: Floats) -> float:
    a, b, c, d = place[2 * move], place[2 * move + 1], place[2 * other], place[2 * other + 1]
    product = 0.0
    for axis in range(3):
        product += (centres[b, axis] - centres[a, axis]) * (centres[d, axis] - centres[c, axis])
    return product / (distance(centres, a, b) * distance(centres, c, d))


@helper
def _replace_top(heap: Ints, key: int) -> None:
    at = 0
    while 2 * at + 1 < heap.size:
        child = 2 * at + 1
        child += child + 1 < heap.size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[at], at = heap[child], child
    if heap.size:
        heap[at] = key
