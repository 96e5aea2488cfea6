"""From each header entry, grow the routes that end in that place, backwards through the tree.

The nodes at which a route ends are a range of one array. Growing the route sorts that range by the place before it,
so every longer route's nodes are a range within the shorter one's, and no conditional tree is needed.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Mask
from trodden.core.crew import Crew, Part
from trodden.core.errors import UsageError
from trodden.core.jit import StopFlag, helper, kernel, stopped
from trodden.core.routes.tree import ROOT, Tree
from trodden.core.routes.trips import BREAK

# The columns of a family: the routes of SHORTEST to LONGEST places that all end at the nodes `ends[START:END]`.
# BEFORE is the best support of the longest with a place before it; AFTER, of any with a place after it.
START, END, SUPPORT, SHORTEST, LONGEST, BEFORE, AFTER = range(7)
# The rows of a tally, by place.
_TRIPS, _TRIPS_END, _NODES, _SEEN = range(4)
_NODES_FOR_A_THREAD = 50_000
# Only trips that repeat one loop thousands of times come near this; their work grows with the square.
_STEPS_FOR_A_NODE, _STEPS_ANYWAY = 200, 2_000_000_000


class Growth(NamedTuple):
    min_support: int
    max_length: int
    closed_only: Mask
    """By place: whether routes that end there may be passed over when every pass goes on to the same next place."""


def grow(tree: Tree, growth: Growth, crew: Crew) -> tuple[Codes, Codes]:
    """The families, in an order that depends on the threads, and the nodes that they refer to."""
    parts = crew.share(_grow_part, tree, growth, parts=1 if tree.place.size < _NODES_FOR_A_THREAD else None)
    offset = 0
    for families, ends in parts:
        families[:, [START, END]] += offset
        offset += ends.size
    return np.concatenate([families for families, _ in parts]), np.concatenate([ends for _, ends in parts])


def _grow_part(tree: Tree, growth: Growth, part: Part) -> tuple[Codes, Codes]:
    # Consecutive places with about equal work, so that ranges still follow the places' order.
    work = np.cumsum(tree.support)
    first, end = np.searchsorted(
        work, np.array([part.number, part.number + 1]) * work.max(initial=0) // part.of, side="right"
    )
    room = int(np.count_nonzero((tree.place >= first) & (tree.place < end)))
    families, ends = np.empty((2 * room, 7), np.int32), np.empty(room, np.int32)
    scratch, tally = np.empty((4, tree.place.size), np.int32), np.zeros((4, tree.support.size), np.int32)
    budget = max(_STEPS_ANYWAY, _STEPS_FOR_A_NODE * room)
    count = _grow(tree, growth, int(first), int(end), families, ends, scratch, tally, budget, part.stop)
    if count < 0:
        raise UsageError("the trips repeat the same places too often to follow; set max_length, or a shorter trip_gap")
    return families[:count], ends


@kernel
def _grow(
    tree: Tree,
    growth: Growth,
    first_place: int,
    end_place: int,
    families: Codes,
    ends: Codes,
    scratch: Codes,
    tally: Codes,
    budget: int,
    stop: StopFlag,
) -> int:
    tips = scratch[0]  # beside each end, the node at which the route starts
    filled = found = 0
    for place in range(first_place, end_place):
        families[found, START], node = filled, tree.first_node[place]
        while node != ROOT:
            ends[filled] = tips[filled] = node
            filled, node = filled + 1, tree.link[node]
        families[found, END], families[found, SUPPORT], families[found, SHORTEST] = filled, tree.support[place], 1
        waiting, queued = found, found + 1
        while waiting < queued and not stopped(stop):
            start, end, length = families[waiting, START], families[waiting, END], families[waiting, SHORTEST]
            support = families[waiting, SUPPORT]
            waiting += 1
            after, always_same = _look_ahead(tree, ends[start:end], scratch[1], tally)
            if always_same and growth.closed_only[place]:
                continue
            longest = length + _extend_together(tree, tips[start:end], growth.max_length - length)
            budget -= (longest - length + 2) * (end - start)
            if budget < 0:
                return -1
            before = 0
            if longest < growth.max_length:
                before, added = _branch(
                    tree, growth, ends[start:end], tips[start:end], scratch, tally, families[queued:]
                )
                for child in range(queued, queued + added):
                    families[child, START] += start
                    families[child, END] += start
                    families[child, SHORTEST] = longest + 1
                queued += added
            for column, value in enumerate((start, end, support, length)):
                families[found, column] = value
            families[found, LONGEST], families[found, BEFORE], families[found, AFTER] = longest, before, after
            found += 1
    return found


@helper
def _count(tree: Tree, ends: Codes, marks: Codes, tally: Codes) -> int:
    """Tally the nodes and trips of `ends`, in depth-first order, by the place of the node beside each in `marks`."""
    kinds = 0
    for at in range(ends.size):
        place, node = tree.place[marks[at]], ends[at]
        if place == BREAK:
            continue
        if tally[_NODES, place] == 0:
            tally[_SEEN, kinds], tally[_TRIPS, place], tally[_TRIPS_END, place] = place, 0, 0
            kinds += 1
        tally[_NODES, place] += 1
        if tree.first_trip[node] >= tally[_TRIPS_END, place]:  # otherwise an ancestor has counted these trips
            tally[_TRIPS, place] += tree.end_trip[node] - tree.first_trip[node]
            tally[_TRIPS_END, place] = tree.end_trip[node]
    return kinds


@helper
def _insert(values: Codes, count: int, value: int) -> None:
    while count and values[count - 1] > value:
        values[count] = values[count - 1]
        count -= 1
    values[count] = value


@helper
def _look_ahead(tree: Tree, ends: Codes, children: Codes, tally: Codes) -> tuple[int, bool]:
    """The best support with one more place after, and whether every pass goes on to the same place."""
    count, all_go_on = 0, True
    for node in ends:
        child, going_on = node + 1, 0
        while child < tree.end_node[node]:
            if tree.place[child] != BREAK:
                _insert(children, count, child)
                count, going_on = count + 1, going_on + tree.end_trip[child] - tree.first_trip[child]
            child = tree.end_node[child]
        all_go_on &= going_on == tree.end_trip[node] - tree.first_trip[node]
    kinds, best = _count(tree, children[:count], children, tally), 0
    for place in tally[_SEEN, :kinds]:
        best, tally[_NODES, place] = max(best, tally[_TRIPS, place]), 0
    return best, all_go_on and kinds == 1


@helper
def _extend_together(tree: Tree, tips: Codes, most: int) -> int:
    """Move the tips back for as long as they all come from the same place; return by how many places."""
    for steps in range(most):
        place = tree.place[tree.parent[tips[0]]]
        for tip in tips:
            if place == BREAK or tree.place[tree.parent[tip]] != place:
                return steps
        for at in range(tips.size):
            tips[at] = tree.parent[tips[at]]
    return most


@helper
def _branch(
    tree: Tree, growth: Growth, ends: Codes, tips: Codes, scratch: Codes, tally: Codes, queue: Codes
) -> tuple[int, int]:
    """Sort the ends by the place before and queue the frequent groups; return the best support, and how many."""
    frequent, old_ends, parents = scratch[1], scratch[2], scratch[3]
    for at in range(ends.size):
        old_ends[at], parents[at] = ends[at], tree.parent[tips[at]]
    kinds = _count(tree, ends, parents, tally)
    best = added = rest = 0
    for place in tally[_SEEN, :kinds]:
        best = max(best, tally[_TRIPS, place])
        if tally[_TRIPS, place] >= growth.min_support:
            _insert(frequent, added, place)
            added += 1
    for group, place in enumerate(frequent[:added]):
        queue[group, START], queue[group, END] = rest, rest + tally[_NODES, place]
        queue[group, SUPPORT] = tally[_TRIPS, place]
        tally[_NODES, place], rest = rest, queue[group, END]
    for at in range(ends.size):
        place = tree.place[parents[at]]
        if place != BREAK and tally[_TRIPS, place] >= growth.min_support:
            to = tally[_NODES, place]
            tally[_NODES, place] += 1
        else:
            to, rest = rest, rest + 1
        ends[to], tips[to] = old_ends[at], parents[at]
    for place in tally[_SEEN, :kinds]:
        tally[_NODES, place] = 0
    return best, added
