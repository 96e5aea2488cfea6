"""Depth-first pattern growth: the one loop that searches, builds counters, recounts and applies changes."""

from typing import NamedTuple

from trodden.core.jit import StopFlag, inline, kernel, lean, stopped, unsigned, widened
from trodden.core.sessions.children import adopt, apply_change
from trodden.core.sessions.closure import SHORT_OF_ROOM, free_insertions
from trodden.core.sessions.corpus import ADJACENT, WIDE, Corpus
from trodden.core.sessions.goal import FORGET, Desk, Goal, may_lack_children
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.scanners.board import (
    COPIED,
    DELIVERED,
    IN_CORPUS,
    KEPT,
    PACKED,
    ROWS_MASK,
    Board,
    Projection,
    wipe,
)
from trodden.core.sessions.scanners.choice import row_cells, scan
from trodden.core.sessions.scanners.narrow import ROW
from trodden.core.sessions.scanners.packed import (
    count_packed,
    most_candidates,
    most_cells,
    pack,
    packed_size,
    refine,
    was_packed_here,
)
from trodden.core.sessions.trie import COVERED, DUE, PRUNED, UNBOUNDED, Nodes, is_wanted, spell

# How a task ends, and why `grow` returns.
DONE, NEEDS_ROOM, TOO_LONG = range(3)
_TASK_EFFORT, _TOKEN_EFFORT = 100, 4
# For `only_bounds`: a node is worth a visit with more changed sessions, and this multiple of the least support.
_FEW_SESSIONS, _FAR_ABOVE = 3, 3


class _Visit(NamedTuple):
    """A task, read off the stack."""

    node: int
    rows: Projection
    top: int
    dropped: int
    toward: int


@kernel
def grow(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, effort: int, stop: StopFlag) -> int:
    """Work off tasks until none is left or about this much effort is spent. It can be called again to go on."""
    return _grow(corpus, goal, nodes, board, desk, effort, stop)


@lean
def _grow(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, effort: int, stop: StopFlag) -> int:
    progress = desk.progress[0]
    effort += progress["effort"]
    while progress["tasks"] and progress["effort"] < effort and not stopped(stop):
        progress["tasks"] -= 1
        task = desk.tasks[progress["tasks"]]
        node = nodes[task["node"]]
        rows = Projection(widened(task["first"]), widened(task["end"]), widened(node["step"]), widened(task["form"]))
        visit = _Visit(
            widened(task["node"]), rows, widened(task["top"]), widened(task["dropped"]), widened(task["toward"])
        )
        if rows.first == FORGET:
            progress["nodes"], node["children"] = node["first"], 0
            continue
        effort_before = progress["effort"]
        status = _judge(corpus, goal, nodes, board, desk, visit) if goal.prunes and visit.node else DONE
        if status == DONE and not node["marks"] & PRUNED:
            if rows.form == PACKED:
                status = _expand_packed(corpus, goal, nodes, board, desk, visit)
            else:
                status = _expand(corpus, goal, nodes, board, desk, visit, stop)
        if status != DONE:  # the task is put back
            progress["tasks"], progress["effort"] = progress["tasks"] + 1, effort_before
            return status
    return DONE


@inline
def _judge(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit) -> int:
    """Mark the node as covered or pruned, if it is."""
    if visit.rows.form == PACKED and was_packed_here(board.arena, visit.rows):
        return DONE
    size = spell(nodes, visit.node, desk.notes.steps, 0)
    for check in range(1 + goal.marks_covered):  # first for an insertion that lasts, and then for any
        insertions, effort = free_insertions(corpus, board.arena, visit.top, visit.rows, desk.notes, size, not check)
        desk.progress[0]["effort"] += effort
        if insertions == SHORT_OF_ROOM:
            desk.progress[0]["cells"] = board.arena.size + 1
            return NEEDS_ROOM
        if insertions:
            nodes[visit.node]["marks"] |= COVERED if check else COVERED | PRUNED
            break
    return DONE


@inline
def _expand(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit, stop: StopFlag) -> int:
    """Tally the steps that follow a pattern, enter them in the trie, and set tasks for its children."""
    node, rows = nodes[visit.node], visit.rows
    if node["size"] > LONGEST or _is_repetitive(corpus, node["size"], rows):
        return TOO_LONG
    touched, scanned = scan(corpus, board, rows, widened(0), stop)
    is_passing = goal.updates or nodes[visit.toward]["size"] > node["size"]
    goes_deep = visit.node and not is_passing and (node["bound"] == UNBOUNDED or goal.worn != UNBOUNDED)
    table = packed_size(corpus, board, rows, touched, scanned, goal.tracked) if goes_deep else 0
    has_room = _has_room(nodes, board, desk, visit, touched, table or _delivery_size(corpus, board, touched, scanned))
    if has_room and table:  # the node gets another task, for its table
        first, end = pack(corpus, board, rows, touched, scanned, goal.tracked, visit.top)
        _push(desk, visit, visit.node, first, end, PACKED, end, visit.dropped)
    elif has_room:
        dropped = visit.dropped
        if goal.updates:
            apply_change(corpus, goal, nodes, visit.node, board, desk, rows, touched)
        if is_passing:
            for at in range(touched):
                board.roles[board.touched[at]] = KEPT
        else:
            dropped = _enter_children(corpus, goal, nodes, board, desk, visit, touched, dropped)
        _descend(corpus, goal, nodes, board, desk, visit, dropped * (corpus.scanner <= WIDE), stop)
    desk.progress[0]["effort"] += _TOKEN_EFFORT * scanned + _TASK_EFFORT
    wipe(board, touched)
    return DONE if has_room else NEEDS_ROOM


@inline
def _expand_packed(corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit) -> int:
    rows = visit.rows
    if nodes[visit.node]["size"] > LONGEST:
        return TOO_LONG
    if not _has_room(nodes, board, desk, visit, most_candidates(board.arena, rows), most_cells(board.arena, rows)):
        return NEEDS_ROOM
    touched, effort = count_packed(corpus, board, rows, goal.tracked, visit.top)
    _enter_children(corpus, goal, nodes, board, desk, visit, touched, goal.tracked - 1)
    _descend_packed(goal, nodes, board, desk, visit)
    desk.progress[0]["effort"] += effort + _TASK_EFFORT
    wipe(board, touched)
    return DONE


@inline
def _enter_children(
    corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit, touched: int, dropped: int
) -> int:
    """`adopt` them, for as long as they are needed."""
    dropped = adopt(goal, nodes, visit.node, board, desk, touched, dropped)
    if _is_past_top(corpus, goal, nodes, desk, visit.node) and nodes[visit.node]["children"]:
        _push(desk, visit, visit.node, FORGET, 0, 0, 0, 0)
    return dropped


@inline
def _is_past_top(corpus: Corpus, goal: Goal, nodes: Nodes, desk: Desk, index: int) -> bool:
    """Whether `top` patterns are known to come before this node's descendants. Paths are not visited by name."""
    progress, support = desk.progress[0], nodes[index]["support"]
    if support != progress["floor"] or support > goal.most or corpus.scanner == ADJACENT or not goal.top:
        return bool(support < progress["floor"])
    progress["at_floor"] += is_wanted(nodes, index, goal.shape)
    return bool(progress["at_floor"] >= goal.top)


@inline
def _is_repetitive(corpus: Corpus, size: int, rows: Projection) -> bool:
    """Whether so many occurrences go on for so long that refining them would take quadratic time."""
    return corpus.scanner == ADJACENT and size * (rows.end - rows.first) // ROW > 2**27 + 16 * corpus.tokens.size


@inline
def _delivery_size(corpus: Corpus, board: Board, touched: int, scanned: int) -> int:
    rows = 0
    for at in range(touched):
        rows += board.tallies[board.touched[at]] & ROWS_MASK
    return rows * row_cells(corpus.scanner) + scanned * (corpus.scanner <= WIDE) + 1


@inline
def _has_room(nodes: Nodes, board: Board, desk: Desk, visit: _Visit, steps: int, cells: int) -> bool:
    progress = desk.progress[0]
    progress["cells"] = visit.top + cells
    return bool(
        progress["cells"] <= board.arena.size
        and progress["tasks"] + steps < desk.tasks.size
        and progress["nodes"] + steps + nodes[visit.node]["children"] <= nodes.size
    )


@inline
def _push(desk: Desk, visit: _Visit, node: int, first: int, end: int, form: int, top: int, dropped: int) -> None:
    progress = desk.progress[0]
    task = desk.tasks[progress["tasks"]]
    task["node"], task["first"], task["end"], task["form"] = node, first, end, form
    task["top"], task["dropped"], task["toward"] = top, dropped, visit.toward
    progress["tasks"] += 1


@inline
def _is_due(goal: Goal, nodes: Nodes, child: int) -> bool:
    node = nodes[child]
    is_worn = node["support"] >= goal.least > node["bound"] >= goal.worn
    return bool(node["marks"] & DUE or is_worn) or may_lack_children(goal, nodes, child)


@inline
def _needs_visit(goal: Goal, nodes: Nodes, child: int, rows: int, toward: int) -> bool:
    if goal.updates:
        wears_quickly = rows > _FEW_SESSIONS and nodes[child]["support"] > _FAR_ABOVE * goal.least
        return bool(nodes[child]["bound"] != UNBOUNDED and (wears_quickly or not goal.only_bounds))
    if nodes[toward]["size"] < nodes[child]["size"]:
        return _is_due(goal, nodes, child)
    while nodes[toward]["size"] > nodes[child]["size"]:
        toward = nodes[toward]["parent"]
    return toward == child


@inline
def _descend(
    corpus: Corpus, goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit, dropped: int, stop: StopFlag
) -> None:
    """Make a task of each child that needs a visit, and deliver its rows."""
    node, rows, top = nodes[visit.node], visit.rows, visit.top
    earliest, end, form = desk.progress[0]["tasks"], top, COPIED if corpus.scanner <= WIDE else IN_CORPUS
    # The lists of a path's children fit in the place of its own.
    shift = rows.first - top if corpus.scanner == ADJACENT and visit.node else 0
    for child in range(node["first"] + node["children"] - 1, node["first"] - 1, -1):
        step = nodes[child]["step"]
        count = board.tallies[step] & ROWS_MASK
        if count and _needs_visit(goal, nodes, child, count, visit.toward):
            board.roles[step], board.cursors[step] = KEPT | DELIVERED, end
            end += count * row_cells(corpus.scanner)
            _push(desk, visit, child, board.cursors[step] + shift, end + shift, form, top, dropped)
    if end == top:
        return
    _, copy = scan(corpus, board, rows, end, stop)
    if shift:
        for cell in range(top, end):
            board.arena[unsigned(cell + shift)] = board.arena[unsigned(cell)]
    else:
        _set_tops(desk, earliest, end + copy)


@inline
def _descend_packed(goal: Goal, nodes: Nodes, board: Board, desk: Desk, visit: _Visit) -> None:
    node, earliest, end = nodes[visit.node], desk.progress[0]["tasks"], widened(board.arena[visit.top])
    for child in range(node["first"] + node["children"] - 1, node["first"] - 1, -1):
        step = widened(nodes[child]["step"])
        if board.tallies[step] and _is_due(goal, nodes, child):
            first, end = refine(board.arena, visit.rows, step, widened(board.stamps[step]), visit.top, end)
            _push(desk, visit, child, first, end, PACKED, 0, 0)
    _set_tops(desk, earliest, end)


@inline
def _set_tops(desk: Desk, earliest: int, top: int) -> None:
    for at in range(earliest, desk.progress[0]["tasks"]):
        desk.tasks[at]["top"] = top
