"""Cheapest paths by a contraction hierarchy (Geisberger et al., 2008), searched as in RPHAST (Delling et al., 2011).

Junctions are taken out one by one, the least important first. Where a cheapest path led through one, a shortcut joins
its neighbours. A junction keeps the links that it had when it was taken out, so all links lead up the hierarchy.

Layout: a link is a row with the OTHER junction, the cost and the path OUT to it, and those back IN. A path below the
number of edges is that edge. Any other is a shortcut, made of the two paths in its row of `halves`.

Invariant: between two junctions, some cheapest path goes only up and then only down, if it costs at most FARTHEST.
That limit keeps the work of contracting in proportion to the map.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, spans, starts_of
from trodden.core.jit import inline, kernel, unsigned

COST_A_METRE = 100
FARTHEST = 20_000 * COST_A_METRE
NO_WAY = 2**29
_OTHER, _OUT, _IN, _PATH_OUT, _PATH_IN = range(5)
# The columns of a junction during contraction: its FIRST link, how many it has and has ROOM for, and its LEVEL.
_FIRST, _DEGREE, _ROOM, _LEVEL = range(4)
_WAITING, _LINKS, _SHORTCUTS = range(3)
_JUNCTIONS_AT_ONCE = 20_000
_HEAP = 4096


class Hierarchy(NamedTuple):
    starts: Codes
    """Junction j has the links `starts[j]:starts[j + 1]`."""
    links: Codes
    halves: Codes


class _Contraction(NamedTuple):
    """The graph that is left, with each link listed at both of its ends."""

    junctions: Codes
    links: Codes
    halves: Codes
    waiting: Ints
    """A binary heap of `priority << 32 | junction`."""
    used: Ints
    """How many rows of `waiting`, `links` and `halves` are."""
    costs: Codes
    """Scratch for a witness search, all NO_WAY."""


def contract(tails: Codes, costs: Codes, progress: Callable[[int, int], None]) -> Hierarchy:
    degrees = np.bincount(tails)
    junctions = np.zeros((degrees.size, 4), np.int32)
    junctions[:, _FIRST], junctions[:, _ROOM] = starts_of(degrees)[:-1], degrees
    links, halves = np.empty((2 * tails.size, 5), np.int32), np.empty((tails.size, 2), np.int32)
    used, unreached = np.array([degrees.size, tails.size, 0]), np.full(degrees.size, NO_WAY, np.int32)
    graph = _Contraction(junctions, links, halves, np.arange(degrees.size), used, unreached)
    _link_edges(graph, tails, costs)
    while used[_WAITING]:
        if not _contract_some(graph, tails.size):
            graph = graph._replace(links=_doubled(graph.links, used[_LINKS]))
            graph = graph._replace(halves=_doubled(graph.halves, used[_SHORTCUTS]))
        progress(degrees.size - int(used[_WAITING]), degrees.size)
    degrees = junctions[:, _DEGREE].astype(np.int64)
    links = graph.links.take(spans(junctions[:, _FIRST].astype(np.int64), degrees), axis=0)
    return Hierarchy(starts_of(degrees).astype(np.int32), links, graph.halves[: used[_SHORTCUTS]])


def _doubled(rows: Codes, used: int) -> Codes:
    larger = np.empty((2 * len(rows), rows.shape[1]), np.int32)
    larger[:used] = rows[:used]
    return larger


@inline
def _push(heap: Ints, size: int, key: int) -> None:
    while size and heap[(size - 1) >> 1] > key:
        heap[size], size = heap[(size - 1) >> 1], (size - 1) >> 1
    heap[size] = key


@inline
def _pop(heap: Ints, size: int) -> int:
    """Take out the least key, given the size that the heap then has."""
    least, key, at = heap[0], heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[at], at = heap[child], child
    heap[at] = key
    return int(least)


@inline
def _link_to(graph: _Contraction, junction: int, other: int) -> int:
    """Return the row of a link, which is made if there is none."""
    links, first, degree = graph.links, graph.junctions[junction, _FIRST], graph.junctions[junction, _DEGREE]
    for link in range(first, first + degree):
        if links[link, _OTHER] == other:
            return link
    if degree == graph.junctions[junction, _ROOM]:
        for at in range(degree):
            for column in range(5):
                links[graph.used[_LINKS] + at, column] = links[first + at, column]
        first = graph.used[_LINKS]
        graph.junctions[junction, _FIRST], graph.junctions[junction, _ROOM] = first, 2 * degree
        graph.used[_LINKS] += 2 * degree
    graph.junctions[junction, _DEGREE] += 1
    link = first + degree
    links[link, _OTHER], links[link, _OUT], links[link, _IN] = other, NO_WAY, NO_WAY
    links[link, _PATH_OUT] = links[link, _PATH_IN] = -1
    return int(link)


@inline
def _add_path(graph: _Contraction, tail: int, head: int, cost: int, path: int) -> None:
    out, back = _link_to(graph, tail, head), _link_to(graph, head, tail)
    if cost < graph.links[out, _OUT]:
        graph.links[out, _OUT] = graph.links[back, _IN] = cost
        graph.links[out, _PATH_OUT] = graph.links[back, _PATH_IN] = path


@kernel
def _link_edges(graph: _Contraction, tails: Codes, costs: Codes) -> None:
    for edge in range(tails.size):
        if tails[edge] != tails[edge ^ 1]:
            _add_path(graph, tails[edge], tails[edge ^ 1], costs[edge], edge)


@kernel
def _contract_some(graph: _Contraction, edges: int) -> bool:
    """Take out some junctions, and return False if the arrays must grow first.

    A priority is checked when it comes to the top, and the junction waits again if another is then ahead of it.
    """
    junctions, links, used = graph.junctions, graph.links, graph.used
    heap, reached, needed = np.empty(_HEAP, np.int64), np.empty(_HEAP, np.int64), np.empty((0, 2), np.int64)
    for _ in range(_JUNCTIONS_AT_ONCE):
        if not used[_WAITING]:
            break
        junction = graph.waiting[0] & 0xFFFFFFFF
        first, degree = junctions[junction, _FIRST], junctions[junction, _DEGREE]
        room = 0
        for link in range(first, first + degree):
            room += 4 * (junctions[links[link, _OTHER], _DEGREE] + degree)
        if used[_LINKS] + room > len(links) or used[_SHORTCUTS] + degree * degree > len(graph.halves):
            return False
        if len(needed) < degree * degree:
            needed = np.empty((4 * degree * degree, 2), np.int64)
        count = removed = 0
        for arrival in range(first, first + degree):
            removed += int(links[arrival, _IN] < NO_WAY) + int(links[arrival, _OUT] < NO_WAY)
            if links[arrival, _IN] < NO_WAY:
                count = _find_shortcuts(graph, junction, arrival, heap, reached, needed, count)
        key = (junctions[junction, _LEVEL] * 2 + 16 * count // max(removed, 1) + degree // 2) << 32 | junction
        used[_WAITING] -= 1
        _pop(graph.waiting, used[_WAITING])
        if used[_WAITING] and key >> 32 > graph.waiting[0] >> 32:
            _push(graph.waiting, used[_WAITING], key)
            used[_WAITING] += 1
            continue
        for link in range(first, first + degree):
            other = links[link, _OTHER]
            gone, last = _link_to(graph, other, junction), junctions[other, _FIRST] + junctions[other, _DEGREE] - 1
            for column in range(5):
                links[gone, column] = links[last, column]
            junctions[other, _DEGREE] -= 1
            junctions[other, _LEVEL] = max(junctions[other, _LEVEL], junctions[junction, _LEVEL] + 1)
        for at in range(count):
            arrival, departure, shortcut = needed[at, 0], needed[at, 1], used[_SHORTCUTS]
            graph.halves[shortcut, 0], graph.halves[shortcut, 1] = links[arrival, _PATH_IN], links[departure, _PATH_OUT]
            cost = links[arrival, _IN] + links[departure, _OUT]
            _add_path(graph, links[arrival, _OTHER], links[departure, _OTHER], cost, edges + shortcut)
            used[_SHORTCUTS] += 1
    return True


@inline
def _find_shortcuts(
    graph: _Contraction, junction: int, arrival: int, heap: Ints, reached: Ints, needed: Ints, count: int
) -> int:
    """Add to `needed` each departure that no path around the junction matches after this arrival. Return the count.

    The search for such witnesses is Dijkstra's, cut short: one that it misses only costs a needless shortcut.
    """
    junctions, links, costs = graph.junctions, graph.links, graph.costs
    first, degree, start = junctions[junction, _FIRST], junctions[junction, _DEGREE], links[arrival, _OTHER]
    costs[start], heap[0], reached[0], size, seen = 0, start, start, 1, 1
    most, departure = min(_HEAP - 1, 12 * degree * degree), first
    while size and seen < most:
        through = min(links[arrival, _IN] + links[departure, _OUT], NO_WAY)
        if through > FARTHEST or costs[links[departure, _OTHER]] <= through or heap[0] >> 32 >= through:
            departure += 1
            if departure == first + degree:
                break
            continue
        size -= 1
        key = _pop(heap, size)
        cost, at = key >> 32, unsigned(key & 0xFFFFFFFF)
        if cost > costs[at]:
            continue
        for link in range(junctions[at, _FIRST], junctions[at, _FIRST] + junctions[at, _DEGREE]):
            other, further = unsigned(links[link, _OTHER]), cost + links[link, _OUT]
            if further < costs[other] and other != junction and seen < most:
                costs[other], reached[seen] = further, other
                _push(heap, size, further << 32 | int(other))
                size, seen = size + 1, seen + 1
    for departure in range(first, first + degree):
        through = links[arrival, _IN] + links[departure, _OUT]
        if through <= FARTHEST and costs[links[departure, _OTHER]] > through:
            needed[count, 0], needed[count, 1] = arrival, departure
            count += 1
    for at in range(seen):
        costs[reached[at]] = NO_WAY
    return count


class Search(NamedTuple):
    """Scratch for searches, by junction. Zeros are a clean state, so a large map's pages are touched only if used."""

    gains: Codes
    """The bound of the search less the cheapest cost, or 0 if the junction is not reached within it."""
    parents: Codes
    """The junction before it on that path, or a negative number that the caller gave with the source."""
    paths: Codes
    """The path from that parent."""
    cursors: Codes
    """One more than the next link to follow, or 0 if the junction is not selected."""
    selected: Codes
    """Each selected junction comes after all that are above it."""
    stack: Codes


def new_search(hierarchy: Hierarchy) -> Search:
    return Search(*np.zeros((len(Search._fields), hierarchy.starts.size), np.int32))


@inline
def select(hierarchy: Hierarchy, search: Search, junction: int, bound: int, count: int) -> int:
    """Add a source or a target to the selection, with all above it that may be within the bound. Return the count."""
    starts, links, cursors, stack = hierarchy.starts, hierarchy.links, search.cursors, search.stack
    if cursors[junction]:
        return count
    stack[0], cursors[junction], depth = junction, starts[junction] + 1, 1
    while depth:
        at = unsigned(stack[depth - 1])
        for row in range(cursors[at] - 1, starts[at + 1]):
            link = unsigned(row)
            other = unsigned(links[link, _OTHER])
            if not cursors[other] and min(links[link, _OUT], links[link, _IN]) < bound:
                cursors[at], cursors[other], stack[depth] = row + 2, starts[other] + 1, other
                depth += 1
                break
        else:
            search.selected[count] = at
            count, depth = count + 1, depth - 1
    return count


@inline
def sweep(hierarchy: Hierarchy, search: Search, count: int) -> None:
    """Carry the gains of the sources up through the selection, and then down."""
    starts, links, gains = hierarchy.starts, hierarchy.links, search.gains
    for position in range(count - 1, -1, -1):
        at = unsigned(search.selected[position])
        gain = gains[at]
        for row in range(starts[at], starts[at + 1] if gain else 0):
            link = unsigned(row)
            other = unsigned(links[link, _OTHER])
            if gain - links[link, _OUT] > gains[other]:
                gains[other] = gain - links[link, _OUT]
                search.parents[other], search.paths[other] = at, links[link, _PATH_OUT]
    for position in range(count):
        at = unsigned(search.selected[position])
        gain, best = gains[at], -1
        for row in range(starts[at], starts[at + 1]):
            link = unsigned(row)
            offered = gains[unsigned(links[link, _OTHER])] - links[link, _IN]
            if offered > gain:
                gain, best = offered, row
        if best >= 0:
            gains[at], search.parents[at], search.paths[at] = gain, links[best, _OTHER], links[best, _PATH_IN]


@inline
def clear(search: Search, count: int) -> None:
    for position in range(count):
        search.gains[search.selected[position]] = search.cursors[search.selected[position]] = 0
