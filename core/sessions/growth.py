"""Depth-first pattern growth: the one loop that searches, builds counters, recounts and applies changes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Ints
from trodden.core.colocations.lean import lean
from trodden.core.jit import StopFlag, helper, inline, kernel, stopped
from trodden.core.sessions.closure import SHORT_OF_ROOM, Notes, free_insertions
from trodden.core.sessions.corpus import ADJACENT, TIMED, WIDE, Corpus, widened
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.scanners.board import DELIVERED, KEPT, ROWS_MASK, SUPPORT_SHIFT, Board, Projection, wipe
from trodden.core.sessions.scanners.choice import row_cells, scan
from trodden.core.sessions.trie import (
    COVERED,
    PRUNED,
    STARTS,
    UNBOUNDED,
    Nodes,
    Shape,
    is_wanted,
    set_child,
    sort_range,
    spell,
)

Records = NDArray[Any]
TASK = np.dtype(
    [
        ("node", np.int64),
        ("first", np.int64),  # as in a Projection; or FORGET
        ("end", np.int64),
        ("top", np.int64),  # the arena is free from here on
        ("copied", np.int64),
        ("dropped", np.int64),  # no step that was left out of the projection has more support
    ]
)
FORGET = -1
"""The task of freeing a node's descendants, none of which is among the top patterns."""
PROGRESS = np.dtype(
    [(name, np.int64) for name in ("tasks", "nodes", "cells", "found", "wanted", "floor", "above_floor", "effort")]
)
"""Tasks and nodes in use; arena cells needed; frequent and wanted patterns; the support that `top` calls for so far,
with the number of wanted patterns above it; tokens scanned."""

# Why `grow` returns.
PAUSED, NEEDS_ROOM, TOO_LONG = range(3)
_TASK_EFFORT = 50


class Goal(NamedTuple):
    least: int
    most: int
    tracked: int
    """Children with this much support get a node, though only the frequent ones grow."""
    shape: Shape
    top: int = 0
    steered: bool = False
    """Whether patterns that fail `starts_with` may be left out."""
    prunes: bool = False
    marks_covered: bool = False
    updates: bool = False
    """Whether the corpus is a change, to be added to the nodes that exist."""


class Desk(NamedTuple):
    tasks: Records
    progress: Records
    histogram: Ints
    """The number of wanted patterns by support."""
    notes: Notes


@kernel
def grow(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, effort: int, stop: StopFlag) -> int:
    """Work off tasks until none is left or about this much effort is spent. It can be called again to go on."""
    return _grow(corpus, goal, nodes, board, desk, effort, stop)


@lean
def _grow(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, effort: int, stop: StopFlag) -> int:
    progress = desk.progress[0]
    effort += progress["effort"]
    while progress["tasks"] and progress["effort"] < effort and not stopped(stop):
        task = desk.tasks[progress["tasks"] - 1]
        index, node = task["node"], nodes[task["node"]]
        rows = Projection(task["first"], task["end"], widened(node["step"]), task["copied"] != 0)
        if rows.first == FORGET:
            progress["nodes"], node["children"] = node["first"], 0
        elif goal.prunes and index and not _judge(corpus, goal, nodes, board, desk, rows):
            progress["cells"] = 2 * board.arena.size
            return NEEDS_ROOM
        if rows.first == FORGET or node["marks"] & PRUNED:
            progress["tasks"] -= 1
            continue
        if node["size"] > LONGEST or _is_repetitive(corpus, node["size"], rows):
            return TOO_LONG
        touched, scanned = scan(corpus, board, rows, widened(0), stop)
        if not _has_room(corpus, nodes, board, desk, touched, scanned):
            wipe(board, touched)
            return NEEDS_ROOM
        progress["tasks"] -= 1
        progress["effort"] += scanned + _TASK_EFFORT * (1 + touched // 4)
        if goal.updates:
            dropped = _apply_change(goal, nodes, index, board, touched)
        else:
            dropped = _adopt(corpus, goal, nodes, index, board, desk, touched, task["dropped"])
        _descend(corpus, goal, nodes, index, board, desk, rows, task["top"], dropped, stop)
        wipe(board, touched)
    return PAUSED


@inline
def _is_repetitive(corpus: Corpus, size: int, rows: Projection) -> bool:
    """Whether so many occurrences go on for so long that refining them would take quadratic time."""
    return corpus.scanner == ADJACENT and size * (rows.end - rows.first) > 2**28 + 32 * corpus.tokens.size


@inline
def _judge(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, rows: Projection) -> bool:
    """Mark the current node as covered or pruned, if it is. False if that takes a larger arena."""
    task = desk.tasks[desk.progress[0]["tasks"] - 1]
    size = spell(nodes, task["node"], desk.notes.steps, 0)
    for mark in range(COVERED if goal.marks_covered else PRUNED, PRUNED + 1, PRUNED - COVERED):
        insertions = free_insertions(corpus, board.arena, task["top"], rows, desk.notes, size, mark == PRUNED)
        if insertions <= 0:
            return insertions != SHORT_OF_ROOM
        nodes[task["node"]]["marks"] |= COVERED | mark
    return True


@inline
def _has_room(corpus: Corpus, nodes: Nodes, board: Board, desk: Desk, touched: int, scanned: int) -> bool:
    progress = desk.progress[0]
    task = desk.tasks[progress["tasks"] - 1]
    rows = 0
    for at in range(touched):
        rows += board.tallies[board.touched[at]] & ROWS_MASK
    progress["cells"] = task["top"] + rows * row_cells(corpus.scanner) + scanned * (corpus.scanner <= WIDE) + 1
    return bool(
        progress["cells"] <= board.arena.size
        and progress["tasks"] + touched < desk.tasks.size
        and progress["nodes"] + touched + nodes[task["node"]]["children"] <= nodes.size
    )


@inline
def _may_add(goal: Goal, nodes: Nodes, index: int, joins: int) -> bool:
    node = nodes[index]
    if joins:
        return bool(node["width"] < goal.shape.max_width)
    return bool(node["length"] < goal.shape.max_length and (not goal.steered or not index or node["marks"] & STARTS))


@helper
def _apply_change(goal: Goal, nodes: Nodes, index: int, board: Board, touched: int) -> int:
    """Add the tallies to a node's children, and raise its bound by the most that any other step gained."""
    node, gain = nodes[index], 0
    for at in range(node["first"], node["first"] + node["children"]):
        step = nodes[at]["step"]
        if board.tallies[step]:
            nodes[at]["support"] += board.tallies[step] >> SUPPORT_SHIFT
            board.roles[step] = KEPT
    for at in range(touched):
        step = board.touched[at]
        if not board.roles[step] and _may_add(goal, nodes, index, step & 1):
            gain = max(gain, board.tallies[step] >> SUPPORT_SHIFT)
        board.roles[step] = KEPT
    node["bound"] = min(node["bound"] + gain, node["support"])
    return 0


@helper
def _adopt(
    corpus: Corpus, goal: Goal, nodes: Nodes, index: int, board: Board, desk: Desk, touched: int, dropped: int
) -> int:
    """Give a node the children that it lacks, and a new bound. Returns the most support of any step left out."""
    node, progress, steps = nodes[index], desk.progress[0], board.touched
    old, old_end = node["first"], node["first"] + node["children"]
    for at in range(old, old_end):
        board.roles[nodes[at]["step"]] = KEPT * (board.tallies[nodes[at]["step"]] != 0)
    new = bound = 0
    for at in range(touched):
        step = steps[at]
        support = board.tallies[step] >> SUPPORT_SHIFT
        if board.roles[step]:
            continue
        if support < goal.tracked:
            bound = max(bound, support)
            continue
        board.roles[step] = KEPT
        if _may_add(goal, nodes, index, step & 1):
            steps[at], steps[new] = steps[new], step
            new += 1
    node["bound"] = bound = max(bound, dropped)
    if new:
        sort_range(steps, 0, new)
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
    return bound if corpus.scanner <= WIDE else 0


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
    progress["found"] += support >= goal.least
    if goal.top and support <= goal.most and is_wanted(nodes, index, goal.shape):
        progress["wanted"] += 1
        desk.histogram[support] += 1
        progress["above_floor"] += support > progress["floor"]
        while progress["above_floor"] >= goal.top:
            progress["floor"] += 1
            progress["above_floor"] -= desk.histogram[progress["floor"]]


@inline
def _needs_visit(corpus: Corpus, goal: Goal, nodes: Nodes, index: int) -> bool:
    node = nodes[index]
    if goal.updates:
        return bool(node["bound"] != UNBOUNDED)
    may_grow = _may_add(goal, nodes, index, 0) or (corpus.scanner in (WIDE, TIMED) and _may_add(goal, nodes, index, 1))
    return bool(may_grow and min(node["support"], node["bound"]) >= goal.least)


@inline
def _descend(
    corpus: Corpus,
    goal: Goal,
    nodes: Nodes,
    index: int,
    board: Board,
    desk: Desk,
    rows: Projection,
    top: int,
    dropped: int,
    stop: StopFlag,
) -> None:
    """Make a task of each child that needs a visit, and deliver its rows."""
    node, progress, tasks = nodes[index], desk.progress[0], desk.tasks
    if node["children"] and node["support"] < progress["floor"]:
        tasks[progress["tasks"]]["node"], tasks[progress["tasks"]]["first"] = index, FORGET
        progress["tasks"] += 1
    earliest, end = progress["tasks"], top
    # The lists of a path's children fit in the place of its own.
    shift = rows.first - top if corpus.scanner == ADJACENT and index else 0
    for at in range(node["first"] + node["children"] - 1, node["first"] - 1, -1):
        step = nodes[at]["step"]
        if board.tallies[step] and _needs_visit(corpus, goal, nodes, at):
            board.roles[step], board.cursors[step] = KEPT | DELIVERED, end
            task = tasks[progress["tasks"]]
            task["node"], task["first"], task["copied"], task["dropped"] = (
                at,
                end + shift,
                corpus.scanner <= WIDE,
                dropped,
            )
            end += (board.tallies[step] & ROWS_MASK) * row_cells(corpus.scanner)
            task["end"] = end + shift
            progress["tasks"] += 1
    if end == top:
        return
    _, copy = scan(corpus, board, rows, end, stop)
    if shift:
        for cell in range(top, end):
            board.arena[cell + shift] = board.arena[cell]
    for at in range(earliest, progress["tasks"]):
        tasks[at]["top"] = top if shift else end + copy
