"""Finding the sessions of many patterns in an index. Patterns that start alike share the work for that start.

A pattern's sessions are sieved from those of its parent: first by its last step's bitmap, and then by matching.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.bitcount import count_bits
from trodden.core.jit import StopFlag, inline, kernel, lean, stopped, unsigned, widened
from trodden.core.sessions.containment import after_step, find_element
from trodden.core.sessions.corpus import ADJACENT, ITEM_SHIFT, JOINABLE, TIMED, WIDE, Corpus
from trodden.core.sessions.goal import TASK, Records
from trodden.core.sessions.grower import Grower
from trodden.core.sessions.index import Index, bitmap_of_step
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.scanners.board import COPIED, IN_CORPUS, SCRAP
from trodden.core.sessions.scanners.choice import put_row, row_cells
from trodden.core.sessions.scanners.narrow import ROW
from trodden.core.sessions.scanners.timed import TIMED_ROW
from trodden.core.sessions.trie import Nodes, spell

_CELLS_AT_ONCE = 2**20
_MATCH_EFFORT = 6

# 64 neighbouring sessions: their word in a bitmap, the bits of those that are left, and the first of their matches.
_GROUP = np.dtype([("bits", np.int64), ("word", np.int32), ("match", np.int32)])
_MATCH = np.dtype([("after", np.int32), ("end", np.int32), ("session", np.int32)])
_LEVEL = np.dtype([("node", np.int64), ("group", np.int64), ("match", np.int64)])


class _Sieve(NamedTuple):
    """A stack with the sessions of each prefix of one pattern, from the empty one on."""

    bitmaps: Ints
    steps: Codes
    levels: Records
    """Each prefix's node, and where its groups and matches start."""
    groups: Records
    matches: Records


def locate(index: Index, targets: Codes, grower: Grower, stop: StopFlag) -> int:
    """Set tasks that recount the first of these nodes, in this order. Returns how many."""
    corpus, tasks, tokens = index.corpus, np.zeros(targets.size, TASK), int(index.corpus.starts[index.sessions])
    grower.reserve(_CELLS_AT_ONCE + ROW * tokens + TIMED_ROW * (index.sessions + 1))
    room = tokens + 2 * index.sessions + 2  # each level takes a token from each of its sessions
    stacks = np.zeros(LONGEST + 3, _LEVEL), np.empty(room, _GROUP), np.empty(room, _MATCH)
    sieve = _Sieve(index.bitmaps, np.empty(LONGEST + 1, np.int32), *stacks)
    present = index.present[: index.sessions]
    count, top, effort = _locate(corpus, present, sieve, grower.nodes, targets, grower.board.arena, tasks, stop)
    tasks["top"] = top
    grower.set_tasks(tasks[:count][::-1])
    grower.progress["effort"] += effort
    return count


@kernel
def _locate(
    corpus: Corpus,
    present: Mask,
    sieve: _Sieve,
    nodes: Nodes,
    targets: Codes,
    arena: Codes,
    tasks: Records,
    stop: StopFlag,
) -> tuple[int, int, int]:
    _start_with_all(sieve, present, corpus.starts)
    count = size = effort = widened(0)
    top = widened(SCRAP)
    while count < targets.size and top < _CELLS_AT_ONCE and not stopped(stop):
        index, task = targets[count], tasks[count]
        known = _follow(sieve, size, nodes, index)
        size = spell(nodes, index, sieve.steps, 0)
        for depth in range(known, size):
            effort += _sift(corpus, sieve, depth, widened(nodes[sieve.levels[depth + 1]["node"]]["width"]))
        end = _put_rows(corpus, sieve, size, arena, top)
        # Under time limits the first match will not do, so the scanner follows the steps from the root.
        task["node"], task["toward"] = 0 if corpus.scanner == TIMED else index, index
        task["first"], task["end"], task["form"] = top, end, IN_CORPUS
        if corpus.scanner == WIDE and nodes[index]["width"] > 1:
            task["form"] = COPIED
            end = _copy_rows(corpus.tokens, sieve.steps, size - nodes[index]["width"], size, arena, top, end)
        count, top = count + 1, end
    return count, top, effort


@lean
def _start_with_all(sieve: _Sieve, present: Mask, starts: Ints) -> None:
    for session in range(present.size):
        match, end = sieve.matches[session], starts[session + 1]
        match["after"], match["end"], match["session"] = starts[session] if present[session] else end + 1, end, session
    _close_level(sieve, widened(0), present.size)


@lean
def _follow(sieve: _Sieve, size: int, nodes: Nodes, index: int) -> int:
    """Note a node's prefixes in place of the `size` earlier ones. Returns the size of the longest that stays."""
    depth = widened(nodes[index]["size"])
    while depth > size or sieve.levels[depth]["node"] != index:
        sieve.levels[depth]["node"], index, depth = index, nodes[index]["parent"], depth - 1
    return depth


@lean
def _sift(corpus: Corpus, sieve: _Sieve, depth: int, width: int) -> int:
    """Add the level of the sessions that go on with `steps[depth]`, and return the effort.

    It takes several plain loops, in each of which the processor can run ahead.
    """
    first, bitmap = sieve.levels[depth + 1]["match"], bitmap_of_step(sieve.steps, depth, corpus.scanner == ADJACENT)
    end = _copy_flagged(sieve, depth, bitmap)
    for at in range(first, end):
        match = sieve.matches[unsigned(at)]
        after = widened(match["after"])
        if corpus.scanner == ADJACENT or corpus.has_window:  # these match in other ways, later on
            match["after"] = after + 1
        else:
            match["after"] = after_step(corpus, after, widened(match["end"]), sieve.steps, depth + 1, width, not depth)
    _close_level(sieve, depth + 1, end)
    return int(sieve.levels[depth + 1]["group"] - sieve.levels[depth]["group"] + _MATCH_EFFORT * (end - first))


@lean
def _copy_flagged(sieve: _Sieve, depth: int, bitmap: int) -> int:
    """Start the next level with the matches whose sessions a bitmap has. Returns where they end."""
    groups, level = sieve.groups, sieve.levels[depth + 1]
    end, used = level["group"], level["match"]
    for above in range(sieve.levels[depth]["group"], level["group"]):
        group, flagged = groups[unsigned(above)], groups[unsigned(end)]
        bits = group["bits"] & sieve.bitmaps[unsigned(bitmap), unsigned(group["word"])]
        flagged["bits"], flagged["match"] = bits, above
        end += bits != 0
    for at in range(level["group"], end):
        group = groups[unsigned(groups[unsigned(at)]["match"])]
        bits, held, first = groups[unsigned(at)]["bits"], group["bits"], group["match"]
        while bits:
            sieve.matches[unsigned(used)] = sieve.matches[unsigned(first + count_bits(held & ~bits & bits - 1))]
            bits, used = bits & bits - 1, used + 1
    return int(used)


@lean
def _close_level(sieve: _Sieve, depth: int, end: int) -> None:
    """Keep the matches of the last level that lie within their sessions, and group them."""
    groups, matches, level = sieve.groups, sieve.matches, sieve.levels[depth]
    used = level["match"]
    for at in range(used, end):
        holds = matches[unsigned(at)]["after"] <= matches[unsigned(at)]["end"]
        matches[unsigned(used)] = matches[unsigned(at)]
        used += holds
    last, word, bits, first = level["group"] - 1, -1, 0, 0
    for at in range(level["match"], used):
        session = widened(matches[unsigned(at)]["session"])
        same = -widened(session >> 6 == word)
        last, word, bits, first = (
            last + 1 + same,
            session >> 6,
            bits & same | 1 << (session & 63),
            at + (first - at & same),
        )
        group = groups[unsigned(last)]
        group["bits"], group["word"], group["match"] = bits, word, first
    sieve.levels[depth + 1]["group"], sieve.levels[depth + 1]["match"] = last + 1, used


@lean
def _put_rows(corpus: Corpus, sieve: _Sieve, size: int, arena: Codes, top: int) -> int:
    cells = row_cells(corpus.scanner)
    for at in range(sieve.levels[size]["match"], sieve.levels[size + 1]["match"]):
        match = sieve.matches[unsigned(at)]
        end, session = widened(match["end"]), widened(match["session"])
        if corpus.scanner == ADJACENT and size:
            for start in range(corpus.starts[session], end - size + 1):
                if _is_run_at(corpus.tokens, start, sieve.steps, size):
                    top = put_row(arena, top, cells, start + size, end, session)
        else:
            start = corpus.starts[session] if corpus.scanner == TIMED else match["after"]
            top = put_row(arena, top, cells, start, end, session)
    return top


@lean
def _copy_rows(tokens: Codes, steps: Codes, first: int, last: int, arena: Codes, rows: int, top: int) -> int:
    """Copy what the rows point to, with the further matches of `steps[first:last]` flagged. Returns the new top."""
    for row in range(rows, top, ROW):
        start, end = widened(arena[row]), widened(arena[row + 1])
        shift = top - start
        for at in range(start, end):
            arena[unsigned(at + shift)] = tokens[unsigned(at)]
        arena[row], arena[row + 1], top = top, end + shift, end + shift
        match = find_element(tokens, start, end, steps, first, last)
        while match >= 0:
            arena[match + shift] |= JOINABLE
            match = find_element(tokens, match + 1, end, steps, first, last)
    return top


@inline
def _is_run_at(tokens: Codes, start: int, steps: Codes, size: int) -> bool:
    at = 0
    while at < size and tokens[unsigned(start + at)] >> ITEM_SHIFT == steps[unsigned(at)] >> 1:
        at += 1
    return at == size
