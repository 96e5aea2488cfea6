"""Where recounts start. Finding a pattern's sessions is dear, so many doubtful nodes may share an ancestor's."""

import numpy as np

from trodden.core.arrays import Codes, Floats, Mask
from trodden.core.jit import kernel
from trodden.core.sessions.trie import DUE, Nodes

# Rough nanoseconds for each session of a pattern, and for each of its events.
_FINDING, _FINDING_EVENT = 100, 8
_PASSING, _PASSING_EVENT = 12, 4


def plan_sweeps(nodes: Nodes, doubtful: Codes, sessions: int, events: int) -> Codes:
    """The cheapest nodes from which to reach the doubtful ones, none below another. The way down is marked as due."""
    due = np.empty(min(nodes.size, int(nodes["size"][doubtful].sum()) + 1), np.int32)
    due = np.sort(due[: _mark_ancestors(nodes, doubtful, due)])
    parents, sizes = np.searchsorted(due, nodes["parent"][due]), nodes["size"][due].astype(np.int64)
    supports, length = np.where(due, nodes["support"][due], sessions), events / max(sessions, 1)
    finding = supports * (_FINDING + _FINDING_EVENT * length) * (due > 0)
    # Projections shrink quickly on the way down.
    passing = supports * (_PASSING + _PASSING_EVENT * length / (1 + sizes) ** 2)
    apart = np.zeros(due.size)
    apart[np.searchsorted(due, doubtful)] = np.inf
    order = np.argsort(sizes, kind="stable").astype(np.int32)
    is_swept = np.zeros(due.size, np.bool_)
    _choose(order, parents.astype(np.int32), finding, passing, apart, is_swept)
    is_inside = is_swept[parents] & (due > 0)
    nodes["marks"][due[~is_inside]] &= ~DUE
    return due.compress(is_swept & ~is_inside)


@kernel
def _mark_ancestors(nodes: Nodes, doubtful: Codes, due: Codes) -> int:
    count = 0
    for index in doubtful:
        while index >= 0 and not nodes[index]["marks"] & DUE:
            nodes[index]["marks"] |= DUE
            due[count], count, index = index, count + 1, nodes[index]["parent"]
    return count


@kernel
def _choose(order: Codes, parents: Codes, finding: Floats, passing: Floats, apart: Floats, is_swept: Mask) -> None:
    """From the deepest up, weigh one sweep from a node against the best plans for its children."""
    for at in order[:0:-1]:
        apart[parents[at]] += min(apart[at], finding[at] + passing[at])
        passing[parents[at]] += passing[at]
    for at in order:
        is_swept[at] = is_swept[parents[at]] or finding[at] + passing[at] <= apart[at]
