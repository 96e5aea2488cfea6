"""What the tallies of a pattern's next steps do to its node."""

from trodden.core.jit import helper, inline, unsigned
from trodden.core.sessions.corpus import Corpus
from trodden.core.sessions.goal import Desk, Goal, may_add
from trodden.core.sessions.scanners.board import KEPT, SUPPORT_SHIFT, Board, Projection
from trodden.core.sessions.scanners.narrow import ROW
from trodden.core.sessions.trie import DUE, Nodes, is_wanted, set_child, sort_range


@helper
def apply_change(
    corpus: Corpus, goal: Goal, nodes: Nodes, index: int, board: Board, desk: Desk, rows: Projection, touched: int
) -> None:
    """Add the tallies to a node's children, and raise its bound by the most that any other step gained."""
    node, gain = nodes[index], 0
    for at in range(node["first"], node["first"] + node["children"]):
        step = nodes[at]["step"]
        if board.tallies[step]:
            board.roles[step] = KEPT
            if not goal.only_bounds:
                add_support(goal, nodes, at, desk, board.tallies[step] >> SUPPORT_SHIFT)
    for at in range(touched):
        step = board.touched[at]
        if not board.roles[step] and may_add(goal, nodes, index, step & 1):
            gain = max(gain, board.tallies[step] >> SUPPORT_SHIFT)
    if goal.only_bounds:
        for row in range(rows.first, rows.end, ROW):
            gain -= board.arena[row + 2] >= corpus.leaving
    raise_bound(goal, nodes, index, desk, gain)


@inline
def add_support(goal: Goal, nodes: Nodes, index: int, desk: Desk, amount: int) -> None:
    node = nodes[unsigned(index)]
    before = node["support"]
    node["support"] = before + amount
    if is_wanted(nodes, index, goal.shape):
        desk.histogram[before] -= 1
        desk.histogram[before + amount] += 1
    if (before < goal.least) & (goal.least <= min(node["support"], node["bound"])):
        _doubt(desk, index)


@inline
def raise_bound(goal: Goal, nodes: Nodes, index: int, desk: Desk, amount: int) -> None:
    node = nodes[unsigned(index)]
    before = node["bound"]
    node["bound"] = before + amount
    if (before < goal.least) & (goal.least <= min(node["support"], node["bound"])):
        _doubt(desk, index)


@inline
def _doubt(desk: Desk, index: int) -> None:
    progress = desk.progress[0]
    desk.doubts[progress["doubts"]] = index
    progress["doubts"] += 1


@helper
def adopt(goal: Goal, nodes: Nodes, index: int, board: Board, desk: Desk, touched: int, dropped: int) -> int:
    """Give a node the children that it lacks and a new bound, and keep the steps that may still follow it.

    Returns the most support of any step that is not kept.
    """
    node, steps = nodes[index], board.touched
    for at in range(node["first"], node["first"] + node["children"]):
        board.roles[nodes[at]["step"]] = KEPT * (board.tallies[nodes[at]["step"]] != 0)
    new = 0
    for at in range(touched):
        step = steps[at]
        support = board.tallies[step] >> SUPPORT_SHIFT
        if support < goal.tracked:
            dropped = max(dropped, support * (not board.roles[step]))
        elif not board.roles[step]:
            board.roles[step] = KEPT
            if may_add(goal, nodes, index, step & 1):
                steps[at], steps[new] = steps[new], step
                new += 1
    node["bound"] = min(node["bound"], dropped)
    node["marks"] &= ~DUE
    if new:
        sort_range(steps, 0, new)
        _merge_children(goal, nodes, index, board, desk, new)
    return dropped


@inline
def _merge_children(goal: Goal, nodes: Nodes, index: int, board: Board, desk: Desk, new: int) -> None:
    """Put the node's children and the first of the touched steps at the end of the trie, in order."""
    node, progress, steps = nodes[index], desk.progress[0], board.touched
    old, old_end = node["first"], node["first"] + node["children"]
    node["first"] = used = progress["nodes"]
    for at in range(new + 1):
        while old < old_end and (at == new or nodes[old]["step"] < steps[at]):
            _move(nodes, old, used)
            old, used = old + 1, used + 1
        if at < new:
            set_child(nodes, used, index, steps[at], board.tallies[steps[at]] >> SUPPORT_SHIFT, goal.shape)
            _enter(goal, nodes, used, desk)
            used += 1
    node["children"], progress["nodes"] = used - node["first"], used


@inline
def _move(nodes: Nodes, old: int, new: int) -> None:
    nodes[new] = nodes[old]
    nodes[old]["support"] = 0
    for at in range(nodes[new]["first"], nodes[new]["first"] + nodes[new]["children"]):
        nodes[at]["parent"] = new


@inline
def _enter(goal: Goal, nodes: Nodes, index: int, desk: Desk) -> None:
    """Count a new pattern, and raise the floor once `top` wanted ones are above it."""
    progress, support = desk.progress[0], nodes[index]["support"]
    progress["found"] += 1
    if goal.top and support <= goal.most and is_wanted(nodes, index, goal.shape):
        progress["wanted"] += 1
        desk.histogram[support] += 1
        progress["above_floor"] += support > progress["floor"]
        while progress["above_floor"] >= goal.top:
            progress["floor"] += 1
            progress["at_floor"] = 0
            progress["above_floor"] -= desk.histogram[progress["floor"]]
