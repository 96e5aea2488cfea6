"""Where recounts start. A doubtful node is recounted by itself in whole sessions, or in a sweep from an ancestor.

A sweep is a search that goes only toward doubtful nodes. It pays for many of them, since it thins the sessions out.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import kernel
from trodden.core.sessions.trie import DUE, UNBOUNDED, Nodes

# Rough nanoseconds for each session of a pattern, and for each of that session's events.
_FINDING = 5
_SCANNING, _SCANNING_EVENT = 15, 0.75
_PASSING, _PASSING_EVENT = 12, 4
_SCANS_TO_START_A_SWEEP = 3
_TRIED_FOR_ONE_FOUND = 4
_MOST_TO_WEIGH = 2**17
"""For more nodes, a plan would cost more than it could save on one sweep from the root."""


class _Costs(NamedTuple):
    """For each node. All but the first grow to take in its descendants."""

    finding: Floats
    """Its sessions, given its parent's."""
    apart: Floats
    """Its own recount, if it needs one."""
    sweeping: Floats
    passing: Floats
    """In a sweep from above."""


def plan_recounts(nodes: Nodes, doubtful: Codes, starts: Ints) -> tuple[Codes, Codes]:
    """The nodes to search from, and those that then need only one scan. The way of each sweep is marked as due.

    In both, a node comes directly after its descendants, whose places in the trie its recount may change.
    """
    due = np.empty(min(nodes.size, int(nodes["size"][doubtful].sum()) + 1), np.int32)
    due = np.sort(due[: _mark_ancestors(nodes, doubtful, due)])
    if due.size > _MOST_TO_WEIGH:
        return due[:1], due[:0]
    parents, by_size = np.searchsorted(due, nodes["parent"][due]), np.argsort(nodes["size"][due], kind="stable")
    is_doubtful, is_swept, has_children = np.zeros((3, due.size), np.bool_)
    is_doubtful[np.searchsorted(due, doubtful)] = has_children[parents[1:]] = True
    _choose(by_size, parents, _costs(nodes, due, parents, is_doubtful, np.diff(starts)), is_swept)
    nodes["marks"][due[~(is_swept & has_children)]] &= ~DUE
    order = _depth_first(by_size, parents)[::-1]
    order = order[((is_swept | is_doubtful) & ~(is_swept[parents] & (due > 0)))[order]]
    goes_deep = is_swept[order] | (nodes["bound"][due[order]] == UNBOUNDED)
    return due[order[goes_deep]], due[order[~goes_deep]]


def _costs(nodes: Nodes, due: Codes, parents: Ints, is_doubtful: Mask, lengths: Ints) -> _Costs:
    supports = np.where(due, nodes["support"][due], lengths.size).astype(np.float64)
    length = (lengths**2).sum() / max(lengths.sum(), 1)  # patterns are mostly in the longer sessions
    finding = _FINDING * np.minimum(supports[parents], _TRIED_FOR_ONE_FOUND * supports)
    scanning = supports * (_SCANNING + _SCANNING_EVENT * length)
    passing = supports * (_PASSING + _PASSING_EVENT * length / (1.0 + nodes["size"][due]) ** 2)
    return _Costs(finding, scanning * is_doubtful, scanning * _SCANS_TO_START_A_SWEEP, passing)


@kernel
def _mark_ancestors(nodes: Nodes, doubtful: Codes, due: Codes) -> int:
    count = 0
    for index in doubtful:
        while index >= 0 and not nodes[index]["marks"] & DUE:
            nodes[index]["marks"] |= DUE
            due[count], count, index = index, count + 1, nodes[index]["parent"]
    return count


@kernel
def _choose(by_size: Ints, parents: Ints, costs: _Costs, is_swept: Mask) -> None:
    """From the deepest up, weigh a sweep from a node against the best plans for its children."""
    finding, apart, sweeping, passing = costs
    for at in by_size[:0:-1]:
        apart[parents[at]] += finding[at] + min(apart[at], sweeping[at])
        sweeping[parents[at]] += passing[at]
        passing[parents[at]] += passing[at]
    for at in by_size:
        is_swept[at] = is_swept[parents[at]] or sweeping[at] < apart[at]


@kernel
def _depth_first(by_size: Ints, parents: Ints) -> Ints:
    places, descendants, order = np.zeros_like(parents), np.zeros_like(parents), np.zeros_like(parents)
    for at in by_size[:0:-1]:
        places[at] = descendants[parents[at]] + 1
        descendants[parents[at]] += descendants[at] + 1
    for at in by_size:
        places[at] += places[parents[at]]
        order[places[at]] = at
    return order
