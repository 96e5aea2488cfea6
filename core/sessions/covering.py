"""Which patterns lie inside longer ones: `select` is closed or maximal."""

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, inline, kernel, stopped
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.question import Question
from trodden.core.sessions.search import Found
from trodden.core.sessions.trie import COVERED, PRUNED, Nodes, child, spell

_LOOKUPS_FOR_A_PATTERN = 50
_LOOKUPS_AT_LEAST = 10**9


def uncovered(found: Found, frequent: Codes, question: Question, crew: Crew) -> Codes:
    """The closed or maximal ones among all frequent nodes, which come in the order of the trie."""
    nodes, closed = found.nodes, question.query.select == "closed"
    covered = nodes["marks"] & COVERED != 0
    _cover_prefixes(nodes, frequent, closed, covered)
    if question.matching.adjacent:
        _cover_suffixes(nodes, frequent, closed, covered, np.zeros(nodes.size, np.int32))
    elif not (closed and found.goal.prunes):  # where the search has marked the rest
        _cover_neighbours(nodes, frequent, closed, covered, np.empty(LONGEST + 1, np.int32), crew.flag)
        if found.has_holes or not question.parts_are_frequent:
            _cover_from_afar(nodes, frequent, covered, question, crew)
    crew.check()
    return frequent.compress(~covered[frequent])


def _cover_from_afar(nodes: Nodes, frequent: Codes, covered: Mask, question: Question, crew: Crew) -> None:
    """Where the patterns between two may be missing, look for each one left in every longer one."""
    shortest = np.where(covered, LONGEST + 1, nodes["size"]).astype(np.int32)
    _pass_up_least(nodes, frequent, shortest)
    budget = max(_LOOKUPS_AT_LEAST, _LOOKUPS_FOR_A_PATTERN * question.query.max_patterns)
    scratch = np.empty(LONGEST + 1, np.int32), np.empty((LONGEST + 2, 3), np.int64), np.full(nodes.size, -1)
    closed = question.query.select == "closed"
    if not _cover_parts(nodes, frequent, closed, covered, shortest, *scratch, budget, crew.flag):
        raise question.too_many()


@inline
def _cover(nodes: Nodes, inner: int, outer: int, closed: bool, covered: Mask) -> None:
    if inner > 0 and (not closed or nodes[inner]["support"] == nodes[outer]["support"]):
        covered[inner] = True


@kernel
def _cover_prefixes(nodes: Nodes, frequent: Codes, closed: bool, covered: Mask) -> None:
    for index in frequent:
        _cover(nodes, nodes[index]["parent"], index, closed, covered)


@kernel
def _cover_suffixes(nodes: Nodes, frequent: Codes, closed: bool, covered: Mask, suffixes: Codes) -> None:
    for index in frequent:
        parent = nodes[index]["parent"]
        if parent:
            suffixes[index] = child(nodes, suffixes[parent], nodes[index]["step"])
            _cover(nodes, suffixes[index], index, closed, covered)


@inline
def without_step(nodes: Nodes, prefix: int, steps: Codes, at: int, size: int) -> int:
    """The node of a pattern less `steps[at]`, given the node of the steps before that; or -1.

    Also -1 where leaving out the next step gives the same pattern, which keeps a long repetition cheap.
    """
    if at + 1 < size and steps[at] == steps[at + 1] and (at + 2 == size or not steps[at + 2] & 1):
        return -1
    for later in range(at + 1, size):
        opens = later == at + 1 and not steps[at] & 1
        prefix = child(nodes, prefix, steps[later] & ~np.int64(opens))
        if prefix < 0:
            break
    return prefix


@kernel
def _cover_neighbours(nodes: Nodes, frequent: Codes, closed: bool, covered: Mask, steps: Codes, stop: StopFlag) -> None:
    """Cover the patterns that are one item short of another."""
    for index in frequent:
        if nodes[index]["marks"] & PRUNED or stopped(stop):
            continue
        size, prefix = spell(nodes, index, steps, 0), nodes[index]["parent"]
        for at in range(size - 2, -1, -1):
            prefix = nodes[prefix]["parent"]
            _cover(nodes, without_step(nodes, prefix, steps, at, size), index, closed, covered)


@kernel
def _pass_up_least(nodes: Nodes, frequent: Codes, values: Codes) -> None:
    for index in frequent[::-1]:
        parent = nodes[index]["parent"]
        values[parent] = min(values[parent], values[index])


@kernel
def _cover_parts(
    nodes: Nodes,
    frequent: Codes,
    closed: bool,
    covered: Mask,
    shortest: Codes,
    steps: Codes,
    stack: Ints,
    visits: Ints,
    budget: int,
    stop: StopFlag,
) -> bool:
    """Walk each uncovered pattern through the trie, toward the `shortest` uncovered ones. False if over budget.

    The stack holds a node, the next step to try after it, and whether that is still in the element of its match.
    """
    for outer in frequent:
        if covered[outer]:
            continue
        size, depth = spell(nodes, outer, steps, 0), 0
        stack[0, 0] = stack[0, 1] = stack[0, 2] = 0
        while depth >= 0 and budget > 0 and not stopped(stop):
            index, at = stack[depth, 0], stack[depth, 1]
            if at == size or shortest[index] > min(depth + size - at, size - 1):
                depth -= 1
                continue
            joins = stack[depth, 2] & steps[at]
            if stack[depth, 2] and not joins:
                # Later elements need trying only after the node's earliest match.
                visit = outer * (LONGEST + 1) + at
                if visit - at <= visits[index] <= visit:
                    depth -= 1
                    continue
                visits[index] = visit
            stack[depth, 1], stack[depth, 2] = at + 1, joins
            budget -= 1
            inner = child(nodes, index, steps[at] & ~1 | joins)
            if inner > 0 and depth + 1 < size:
                _cover(nodes, inner, outer, closed, covered)
                depth += 1
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = inner, at + 1, 1
    return budget > 0
