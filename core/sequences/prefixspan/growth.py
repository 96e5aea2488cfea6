"""The depth-first loop of PrefixSpan (Pei and others, 2001), which grows each frequent pattern by one step at a time.

The recursion is an explicit stack of frames, each a node of the trie with its projected database. A visit to a node
counts the steps that follow the pattern, enters the frequent ones as children, projects onto each, and pushes a frame
for it. The same loop builds the counters, rescans their nodes and applies a change; `GrowthParams` says which.

Invariant: a frame's rows lie below its `top` in the arena, and a visit writes only from there on, or over its own rows.
A visit that lacks room leaves its frame on the stack, so the caller can enlarge the arrays and call again.

Unlike the paper, a dense projection becomes bitmaps (bitmap.py), and under `top` a subtree that cannot be among the
best is counted and then freed.
"""

from __future__ import annotations

from typing import NamedTuple

from trodden.core.jit import StopFlag, inline, kernel, stopped, unsigned, widened
from trodden.core.sequences.database import CONTIGUOUS, ITEMSET, EncodedDatabase
from trodden.core.sequences.options import LONGEST
from trodden.core.sequences.prefixspan.bitmap import (
    bitmap_size,
    build_bitmaps,
    count_bitmaps,
    is_table_root,
    most_candidates,
    most_cells,
    refine,
)
from trodden.core.sequences.prefixspan.children import add_children, apply_change
from trodden.core.sequences.prefixspan.closure import SHORT_OF_ROOM, free_insertions
from trodden.core.sequences.prefixspan.params import (
    FREE_CHILDREN,
    GrowthParams,
    SearchState,
    may_lack_children,
)
from trodden.core.sequences.prefixspan.projection import (
    BITMAP,
    COPIED,
    IN_CORPUS,
    KEPT,
    PROJECTED,
    ROW,
    ROWS_MASK,
    Projection,
    ScanBuffers,
    row_cells,
    scan,
    wipe,
)
from trodden.core.sequences.trie import (
    COVERED,
    ON_RESCAN_PATH,
    PRUNED,
    UNBOUNDED,
    Nodes,
    is_wanted,
    spell,
)

# How a visit ends, and why `grow` returns.
DONE, NEEDS_ROOM, TOO_LONG = range(3)
_FRAME_COST, _TOKEN_COST = 100, 4
# For `only_bounds`: a node is worth a visit with more changed sessions, and this multiple of the least support.
_FEW_SESSIONS, _FAR_ABOVE = 3, 3


class _Visit(NamedTuple):
    """A copy of a frame, whose place on the stack its children's frames will take."""

    node: int
    rows: Projection
    top: int
    dropped: int
    toward: int


@kernel
def grow(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    cost: int,
    stop: StopFlag,
) -> int:
    """Visit frames until none is left or about this much `cost` is spent. It can be called again to go on."""
    return _grow(encoded, params, nodes, buffers, state, cost, stop)


@inline
def _grow(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    cost: int,
    stop: StopFlag,
) -> int:
    progress = state.progress[0]
    cost += progress["cost"]
    while progress["frames"] and progress["cost"] < cost and not stopped(stop):
        progress["frames"] -= 1
        frame = state.frames[progress["frames"]]
        node = nodes[frame["node"]]
        rows = Projection(widened(frame["first"]), widened(frame["end"]), widened(node["step"]), widened(frame["form"]))
        visit = _Visit(
            widened(frame["node"]), rows, widened(frame["top"]), widened(frame["dropped"]), widened(frame["toward"])
        )
        if rows.first == FREE_CHILDREN:
            progress["nodes"], node["children"] = node["first"], 0
            continue
        cost_before = progress["cost"]
        status = _check_closure(encoded, params, nodes, buffers, state, visit) if params.prunes and visit.node else DONE
        if status == DONE and not node["marks"] & PRUNED:
            if rows.form == BITMAP:
                status = _expand_bitmaps(encoded, params, nodes, buffers, state, visit)
            else:
                status = _expand(encoded, params, nodes, buffers, state, visit, stop)
        if status != DONE:  # the frame is put back
            progress["frames"], progress["cost"] = progress["frames"] + 1, cost_before
            return status
    return DONE


@inline
def _check_closure(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    visit: _Visit,
) -> int:
    """Mark the node as covered or pruned, if it is."""
    if visit.rows.form == BITMAP and is_table_root(buffers.arena, visit.rows):
        return DONE
    size = spell(nodes, visit.node, state.notes.steps, 0)
    for check in range(1 + params.marks_covered):  # first for an insertion that lasts, and then for any
        insertions, cost = free_insertions(encoded, buffers.arena, visit.top, visit.rows, state.notes, size, not check)
        state.progress[0]["cost"] += cost
        if insertions == SHORT_OF_ROOM:
            state.progress[0]["cells"] = buffers.arena.size + 1
            return NEEDS_ROOM
        if insertions:
            nodes[visit.node]["marks"] |= COVERED if check else COVERED | PRUNED
            break
    return DONE


@inline
def _expand(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    visit: _Visit,
    stop: StopFlag,
) -> int:
    """Count the steps that follow a pattern, enter them in the trie, and push frames for its children."""
    node, rows = nodes[visit.node], visit.rows
    if node["size"] > LONGEST or _is_repetitive(encoded, node["size"], rows):
        return TOO_LONG
    touched, scanned = scan(encoded, buffers, rows, widened(0), stop)
    is_passing = params.updates or nodes[visit.toward]["size"] > node["size"]
    goes_deep = (
        visit.node
        and not is_passing
        and (node["untracked_child_bound"] == UNBOUNDED or params.rescan_bound != UNBOUNDED)
    )
    table = bitmap_size(encoded, buffers, rows, touched, scanned, params.semi_frequent_support) if goes_deep else 0
    has_room = _has_room(
        nodes, buffers, state, visit, touched, table or _projection_size(encoded, buffers, touched, scanned)
    )
    if has_room and table:  # the node gets another frame, for its table
        first, end = build_bitmaps(encoded, buffers, rows, touched, scanned, params.semi_frequent_support, visit.top)
        _push(state, visit, visit.node, first, end, BITMAP, end, visit.dropped)
    elif has_room:
        dropped = visit.dropped
        if params.updates:
            apply_change(encoded, params, nodes, visit.node, buffers, state, rows, touched)
        if is_passing:
            for at in range(touched):
                buffers.roles[buffers.touched[at]] = KEPT
        else:
            dropped = _enter_children(encoded, params, nodes, buffers, state, visit, touched, dropped)
        _descend(encoded, params, nodes, buffers, state, visit, dropped * (encoded.scanner <= ITEMSET), stop)
    state.progress[0]["cost"] += _TOKEN_COST * scanned + _FRAME_COST
    wipe(buffers, touched)
    return DONE if has_room else NEEDS_ROOM


@inline
def _expand_bitmaps(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    visit: _Visit,
) -> int:
    rows = visit.rows
    if nodes[visit.node]["size"] > LONGEST:
        return TOO_LONG
    if not _has_room(
        nodes, buffers, state, visit, most_candidates(buffers.arena, rows), most_cells(buffers.arena, rows)
    ):
        return NEEDS_ROOM
    touched, cost = count_bitmaps(encoded, buffers, rows, params.semi_frequent_support, visit.top)
    _enter_children(encoded, params, nodes, buffers, state, visit, touched, params.semi_frequent_support - 1)
    _descend_bitmaps(params, nodes, buffers, state, visit)
    state.progress[0]["cost"] += cost + _FRAME_COST
    wipe(buffers, touched)
    return DONE


@inline
def _enter_children(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    visit: _Visit,
    touched: int,
    dropped: int,
) -> int:
    """Add the frequent extensions as children. If `top` excludes them, push a frame that frees them later."""
    dropped = add_children(params, nodes, visit.node, buffers, state, touched, dropped)
    if _is_past_top(encoded, params, nodes, state, visit.node) and nodes[visit.node]["children"]:
        _push(state, visit, visit.node, FREE_CHILDREN, 0, 0, 0, 0)
    return dropped


@inline
def _is_past_top(encoded: EncodedDatabase, params: GrowthParams, nodes: Nodes, state: SearchState, index: int) -> bool:
    """Tell whether `top` patterns are known to come before this node's descendants.

    Sequences are visited in order of name, so ties that were visited earlier rank higher. Paths are not.
    """
    progress, support = state.progress[0], nodes[index]["support"]
    if support != progress["floor"] or support > params.max_support or encoded.scanner == CONTIGUOUS or not params.top:
        return bool(support < progress["floor"])
    progress["at_floor"] += is_wanted(nodes, index, params.shape)
    return bool(progress["at_floor"] >= params.top)


@inline
def _is_repetitive(encoded: EncodedDatabase, size: int, rows: Projection) -> bool:
    """Tell whether so many occurrences of a path go on for so long that following them would take quadratic time."""
    return encoded.scanner == CONTIGUOUS and size * (rows.end - rows.first) // ROW > 2**27 + 16 * encoded.tokens.size


@inline
def _projection_size(encoded: EncodedDatabase, buffers: ScanBuffers, touched: int, scanned: int) -> int:
    rows = 0
    for at in range(touched):
        rows += buffers.step_counts[buffers.touched[at]] & ROWS_MASK
    return rows * row_cells(encoded.scanner) + scanned * (encoded.scanner <= ITEMSET) + 1


@inline
def _has_room(nodes: Nodes, buffers: ScanBuffers, state: SearchState, visit: _Visit, steps: int, cells: int) -> bool:
    progress = state.progress[0]
    progress["cells"] = visit.top + cells
    return bool(
        progress["cells"] <= buffers.arena.size
        and progress["frames"] + steps < state.frames.size
        and progress["nodes"] + steps + nodes[visit.node]["children"] <= nodes.size
    )


@inline
def _push(
    state: SearchState, visit: _Visit, node: int, first: int, end: int, form: int, top: int, dropped: int
) -> None:
    progress = state.progress[0]
    frame = state.frames[progress["frames"]]
    frame["node"], frame["first"], frame["end"], frame["form"] = node, first, end, form
    frame["top"], frame["dropped"], frame["toward"] = top, dropped, visit.toward
    progress["frames"] += 1


@inline
def _needs_growth(params: GrowthParams, nodes: Nodes, child: int) -> bool:
    """Tell whether a child's extensions have to be counted, or a rescan has to pass through it."""
    node = nodes[child]
    is_near_threshold = node["support"] >= params.min_support > node["untracked_child_bound"] >= params.rescan_bound
    return bool(node["marks"] & ON_RESCAN_PATH or is_near_threshold) or may_lack_children(params, nodes, child)


@inline
def _needs_visit(params: GrowthParams, nodes: Nodes, child: int, rows: int, toward: int) -> bool:
    if params.updates:
        is_worth_exact_bound = rows > _FEW_SESSIONS and nodes[child]["support"] > _FAR_ABOVE * params.min_support
        return bool(
            nodes[child]["untracked_child_bound"] != UNBOUNDED and (is_worth_exact_bound or not params.only_bounds)
        )
    if nodes[toward]["size"] < nodes[child]["size"]:
        return _needs_growth(params, nodes, child)
    while nodes[toward]["size"] > nodes[child]["size"]:
        toward = nodes[toward]["parent"]
    return toward == child


@inline
def _descend(
    encoded: EncodedDatabase,
    params: GrowthParams,
    nodes: Nodes,
    buffers: ScanBuffers,
    state: SearchState,
    visit: _Visit,
    dropped: int,
    stop: StopFlag,
) -> None:
    """Push a frame for each child that needs a visit, and project the rows onto those children."""
    node, rows, top = nodes[visit.node], visit.rows, visit.top
    earliest, end, form = state.progress[0]["frames"], top, COPIED if encoded.scanner <= ITEMSET else IN_CORPUS
    # The lists of a path's children fit in the place of its own.
    shift = rows.first - top if encoded.scanner == CONTIGUOUS and visit.node else 0
    for child in range(node["first"] + node["children"] - 1, node["first"] - 1, -1):
        step = nodes[child]["step"]
        count = buffers.step_counts[step] & ROWS_MASK
        if count and _needs_visit(params, nodes, child, count, visit.toward):
            buffers.roles[step], buffers.cursors[step] = KEPT | PROJECTED, end
            end += count * row_cells(encoded.scanner)
            _push(state, visit, child, buffers.cursors[step] + shift, end + shift, form, top, dropped)
    if end == top:
        return
    _, copy = scan(encoded, buffers, rows, end, stop)
    if shift:
        for cell in range(top, end):
            buffers.arena[unsigned(cell + shift)] = buffers.arena[unsigned(cell)]
    else:
        _set_tops(state, earliest, end + copy)


@inline
def _descend_bitmaps(
    params: GrowthParams, nodes: Nodes, buffers: ScanBuffers, state: SearchState, visit: _Visit
) -> None:
    node, earliest, end = nodes[visit.node], state.progress[0]["frames"], widened(buffers.arena[visit.top])
    for child in range(node["first"] + node["children"] - 1, node["first"] - 1, -1):
        step = widened(nodes[child]["step"])
        if buffers.step_counts[step] and _needs_growth(params, nodes, child):
            first, end = refine(buffers.arena, visit.rows, step, widened(buffers.stamps[step]), visit.top, end)
            _push(state, visit, child, first, end, BITMAP, 0, 0)
    _set_tops(state, earliest, end)


@inline
def _set_tops(state: SearchState, earliest: int, top: int) -> None:
    for at in range(earliest, state.progress[0]["frames"]):
        state.frames[at]["top"] = top
