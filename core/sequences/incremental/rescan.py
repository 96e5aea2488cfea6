"""Preparing the rescans of the nodes whose bound has reached the threshold. The growth kernel then does the counting.

1. `plan_rescans` chooses where to start. A queued node is either scanned by itself in whole sessions, or reached by
   a sweep: a search from an ancestor that follows only the nodes marked `ON_RESCAN_PATH`. A sweep pays where many
   nodes are queued, since each level of it leaves less of the sessions to scan.
2. `SessionIndex` holds the window's sessions, with bitmaps of those that may hold an item.
3. `locate` finds each starting node's sessions among those of its parent, first by the bitmap of its last step and
   then by matching, and makes them a frame. Patterns that start alike share the work for that start.

Invariant: a bitmap may flag a session that lacks the item, but never misses one that has it. The plan changes only the
speed, never the counts.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import StopFlag, count_bits, inline, kernel, stopped, unsigned, widened
from trodden.core.sequences.database import CONTIGUOUS, ITEM_SHIFT, ITEMSET, JOINABLE, TIMED, EncodedDatabase
from trodden.core.sequences.options import LONGEST
from trodden.core.sequences.prefixspan.matching import after_step, find_element
from trodden.core.sequences.prefixspan.miner import PrefixSpan
from trodden.core.sequences.prefixspan.params import FRAME, Records
from trodden.core.sequences.prefixspan.projection import COPIED, DISCARD, IN_CORPUS, ROW, TIMED_ROW, put_row, row_cells
from trodden.core.sequences.trie import ON_RESCAN_PATH, UNBOUNDED, Nodes, spell

# The plan's model of cost, in rough nanoseconds. benchmarks/sequences_refresh.py measures how well it chooses.
_FINDING = 5
"""To try one of the parent's sessions for a pattern."""
_SCANNING, _SCANNING_EVENT = 15, 0.75
"""To count the extensions in one whole session, and for each of its events."""
_PASSING, _PASSING_EVENT = 6, 2
"""For a sweep to project one session onto a node, and for each event that is left of it."""
_SCANS_TO_START_A_SWEEP = 3
"""A sweep's first node both counts and projects whole sessions, which is taken to cost this many scans."""
_TRIED_FOR_ONE_FOUND = 4
"""How many sessions are taken to pass a bitmap for each one that holds the pattern."""
_MOST_TO_WEIGH = 2**17
"""For more nodes, a plan would cost more than it could save on one sweep from the root."""

_BITMAPS = 1024
"""Items share bitmaps, so that their number does not matter."""
_MOST_REPETITIONS = 15
"""An item's repetitions in a session get bitmaps of their own up to this many."""

_CELLS_AT_ONCE = 2**20
"""`locate` stops adding frames once their rows fill this much of the arena."""
_MATCH_COST = 6
"""The cost of matching one step in one session."""

# 64 neighbouring sessions: their word in a bitmap, the bits of those that are left, and the first of their matches.
_GROUP = np.dtype([("bits", np.int64), ("word", np.int32), ("match", np.int32)])
_MATCH = np.dtype([("after", np.int32), ("end", np.int32), ("session", np.int32)])
_LEVEL = np.dtype([("node", np.int64), ("group", np.int64), ("match", np.int64)])


class _Costs(NamedTuple):
    """Estimated nanoseconds for each node. All but the first are summed up to take in its descendants."""

    finding: Floats
    """To find its sessions, given its parent's."""
    apart: Floats
    """Its own rescan, if it needs one."""
    sweeping: Floats
    """To start a sweep at it."""
    passing: Floats
    """To pass it in a sweep from above."""


def plan_rescans(nodes: Nodes, needs_rescan: Codes, starts: Ints) -> tuple[Codes, Codes]:
    """Return the nodes to search from, and those that need only one scan. Mark the path of each sweep.

    In both lists a node comes directly after its descendants, whose places in the trie its rescan may change.
    """
    on_path = np.empty(min(nodes.size, int(nodes["size"][needs_rescan].sum()) + 1), np.int32)
    on_path = np.sort(on_path[: _mark_ancestors(nodes, needs_rescan, on_path)])
    if on_path.size > _MOST_TO_WEIGH:
        return on_path[:1], on_path[:0]
    parents, by_size = (
        np.searchsorted(on_path, nodes["parent"][on_path]),
        np.argsort(nodes["size"][on_path], kind="stable"),
    )
    is_queued, is_swept, has_children = np.zeros((3, on_path.size), np.bool_)
    is_queued[np.searchsorted(on_path, needs_rescan)] = has_children[parents[1:]] = True
    _choose(by_size, parents, _costs(nodes, on_path, parents, is_queued, np.diff(starts)), is_swept)
    nodes["marks"][on_path[~(is_swept & has_children)]] &= ~ON_RESCAN_PATH
    order = _depth_first(by_size, parents)[::-1]
    order = order[((is_swept | is_queued) & ~(is_swept[parents] & (on_path > 0)))[order]]
    goes_deep = is_swept[order] | (nodes["untracked_child_bound"][on_path[order]] == UNBOUNDED)
    return on_path[order[goes_deep]], on_path[order[~goes_deep]]


def _costs(nodes: Nodes, on_path: Codes, parents: Ints, is_queued: Mask, lengths: Ints) -> _Costs:
    supports = np.where(on_path, nodes["support"][on_path], lengths.size).astype(np.float64)
    length = (lengths**2).sum() / max(lengths.sum(), 1)  # patterns are mostly in the longer sessions
    finding = _FINDING * np.minimum(supports[parents], _TRIED_FOR_ONE_FOUND * supports)
    scanning = supports * (_SCANNING + _SCANNING_EVENT * length)
    passing = supports * (_PASSING + _PASSING_EVENT * length / (1.0 + nodes["size"][on_path]) ** 2)
    return _Costs(finding, scanning * is_queued, scanning * _SCANS_TO_START_A_SWEEP, passing)


@kernel
def _mark_ancestors(nodes: Nodes, needs_rescan: Codes, on_path: Codes) -> int:
    count = 0
    for index in needs_rescan:
        while index >= 0 and not nodes[index]["marks"] & ON_RESCAN_PATH:
            nodes[index]["marks"] |= ON_RESCAN_PATH
            on_path[count], count, index = index, count + 1, nodes[index]["parent"]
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


class SessionIndex:
    """The sessions of a window. They are added at the end and flagged as absent in place, until the room is used up."""

    def __init__(self, encoded: EncodedDatabase, origins: Ints) -> None:
        sessions, tokens = origins.size * 3 // 2 + 64, encoded.tokens.size * 3 // 2 + 1024
        self.sessions = 0
        self.present = np.zeros(sessions, np.bool_)
        self.bitmaps = np.zeros((_BITMAPS, sessions // 64 + 1), np.int64)
        self._origins = np.empty(sessions, np.int64)
        reach = np.empty((tokens if encoded.scanner == TIMED else 0, encoded.reach.shape[1]), np.int32)
        self.encoded = encoded._replace(
            tokens=np.empty(tokens, np.int32), starts=np.zeros(sessions + 1, np.int64), reach=reach
        )
        self.add(encoded, origins)

    def add(self, batch: EncodedDatabase, origins: Ints) -> bool:
        """Append the sessions of a change that are not removed. Return False if there is no room for them."""
        skipped, held = int(batch.starts[batch.removed]), self.encoded
        first, last = self.sessions, self.sessions + origins.size
        start = int(held.starts[first])
        tokens, reach = batch.tokens[skipped:], batch.reach[skipped:]
        if last > self._origins.size or start + tokens.size > held.tokens.size:
            return False
        held.tokens[start : start + tokens.size] = tokens
        held.reach[start : start + len(reach)] = reach
        held.starts[first : last + 1] = batch.starts[batch.removed :] + (start - skipped)
        self._origins[first:last], self.present[first:last], self.sessions = origins, True, last
        self.encoded = held._replace(scanner=max(held.scanner, batch.scanner), ranks=batch.ranks)
        met = np.zeros(_BITMAPS, np.int32)
        _set_bits(held.tokens, held.starts, first, last, held.scanner == CONTIGUOUS, self.bitmaps, met)
        return True

    def remove(self, origins: Ints) -> None:
        self.present[: self.sessions] &= ~np.isin(self._origins[: self.sessions], origins)


@inline
def _bitmap_of_step(steps: Codes, at: int, by_pairs: bool) -> int:
    """Return the number of a bitmap that flags every session with the pattern `steps[: at + 1]`."""
    item = steps[at] >> 1
    if by_pairs:
        return _bitmap_of(item, (steps[at - 1] >> 1) + 1 if at else 0)
    met = 0
    for earlier in range(at):
        met += (steps[earlier] >> 1) % _BITMAPS == item % _BITMAPS
    return _bitmap_of(item, min(met, _MOST_REPETITIONS))


@inline
def _bitmap_of(item: int, context: int) -> int:
    """Hash an item and its context to the number of a bitmap. The context is 0 for the item as such.

    Otherwise it is, for paths, 1 more than the item before; and for sequences, how many earlier items share its bitmap.
    """
    return (item + context * 389) % _BITMAPS


@kernel
def _set_bits(tokens: Codes, starts: Ints, first: int, last: int, by_pairs: bool, bitmaps: Ints, met: Codes) -> None:
    for session in range(first, last):
        word, bit, before = session >> 6, widened(1) << (session & 63), -1
        for at in range(starts[session], starts[session + 1]):
            item = tokens[at] >> ITEM_SHIFT
            context = before + 1 if by_pairs else min(met[item % _BITMAPS], _MOST_REPETITIONS)
            bitmaps[_bitmap_of(item, 0), word] |= bit
            bitmaps[_bitmap_of(item, context), word] |= bit
            met[item % _BITMAPS] += 1
            before = item
        for at in range(starts[session], starts[session + 1]):
            met[(tokens[at] >> ITEM_SHIFT) % _BITMAPS] = 0


class _PrefixMatches(NamedTuple):
    """A stack with the sessions of each prefix of one pattern, from the empty one on."""

    bitmaps: Ints
    steps: Codes
    levels: Records
    """Each prefix's node, and where its groups and matches start."""
    groups: Records
    matches: Records


def locate(index: SessionIndex, targets: Codes, miner: PrefixSpan, stop: StopFlag) -> int:
    """Give the miner a frame for each of the first of these nodes, as many as fit its arena. Return how many."""
    encoded, frames, tokens = index.encoded, np.zeros(targets.size, FRAME), int(index.encoded.starts[index.sessions])
    miner.reserve(_CELLS_AT_ONCE + ROW * tokens + TIMED_ROW * (index.sessions + 1))
    room = tokens + 2 * index.sessions + 2  # each level takes a token from each of its sessions
    stacks = np.zeros(LONGEST + 3, _LEVEL), np.empty(room, _GROUP), np.empty(room, _MATCH)
    prefixes = _PrefixMatches(index.bitmaps, np.empty(LONGEST + 1, np.int32), *stacks)
    present = index.present[: index.sessions]
    count, top, cost = _locate(encoded, present, prefixes, miner.nodes, targets, miner.buffers.arena, frames, stop)
    frames["top"] = top
    miner.set_frames(frames[:count][::-1])
    miner.progress["cost"] += cost
    return count


@kernel
def _locate(
    encoded: EncodedDatabase,
    present: Mask,
    prefixes: _PrefixMatches,
    nodes: Nodes,
    targets: Codes,
    arena: Codes,
    frames: Records,
    stop: StopFlag,
) -> tuple[int, int, int]:
    _start_with_all(prefixes, present, encoded.starts)
    count = size = cost = widened(0)
    top = widened(DISCARD)
    while count < targets.size and top < _CELLS_AT_ONCE and not stopped(stop):
        index, frame = targets[count], frames[count]
        known = _follow(prefixes, size, nodes, index)
        size = spell(nodes, index, prefixes.steps, 0)
        for depth in range(known, size):
            cost += _match_next_step(
                encoded, prefixes, depth, widened(nodes[prefixes.levels[depth + 1]["node"]]["width"])
            )
        end = _put_rows(encoded, prefixes, size, arena, top)
        # Under time limits the first match will not do, so the scanner follows the steps from the root.
        frame["node"], frame["toward"] = 0 if encoded.scanner == TIMED else index, index
        frame["first"], frame["end"], frame["form"] = top, end, IN_CORPUS
        if encoded.scanner == ITEMSET and nodes[index]["width"] > 1:
            frame["form"] = COPIED
            end = _copy_rows(encoded.tokens, prefixes.steps, size - nodes[index]["width"], size, arena, top, end)
        count, top = count + 1, end
    return count, top, cost


@inline
def _start_with_all(prefixes: _PrefixMatches, present: Mask, starts: Ints) -> None:
    for session in range(present.size):
        match, end = prefixes.matches[session], starts[session + 1]
        match["after"], match["end"], match["session"] = starts[session] if present[session] else end + 1, end, session
    _close_level(prefixes, widened(0), present.size)


@inline
def _follow(prefixes: _PrefixMatches, size: int, nodes: Nodes, index: int) -> int:
    """Note a node's prefixes in place of the `size` earlier ones. Returns the size of the longest that stays."""
    depth = widened(nodes[index]["size"])
    while depth > size or prefixes.levels[depth]["node"] != index:
        prefixes.levels[depth]["node"], index, depth = index, nodes[index]["parent"], depth - 1
    return depth


@inline
def _match_next_step(encoded: EncodedDatabase, prefixes: _PrefixMatches, depth: int, width: int) -> int:
    """Add the level of the sessions that go on with `steps[depth]`, and return the cost.

    It takes several plain loops, in each of which the processor can run ahead.
    """
    first, bitmap = (
        prefixes.levels[depth + 1]["match"],
        _bitmap_of_step(prefixes.steps, depth, encoded.scanner == CONTIGUOUS),
    )
    end = _copy_flagged(prefixes, depth, bitmap)
    for at in range(first, end):
        match = prefixes.matches[unsigned(at)]
        after = widened(match["after"])
        if encoded.scanner == CONTIGUOUS or encoded.has_window:  # these match in other ways, later on
            match["after"] = after + 1
        else:
            match["after"] = after_step(
                encoded, after, widened(match["end"]), prefixes.steps, depth + 1, width, not depth
            )
    _close_level(prefixes, depth + 1, end)
    return int(prefixes.levels[depth + 1]["group"] - prefixes.levels[depth]["group"] + _MATCH_COST * (end - first))


@inline
def _copy_flagged(prefixes: _PrefixMatches, depth: int, bitmap: int) -> int:
    """Start the next level with the matches whose sessions a bitmap has. Returns where they end."""
    groups, level = prefixes.groups, prefixes.levels[depth + 1]
    end, used = level["group"], level["match"]
    for above in range(prefixes.levels[depth]["group"], level["group"]):
        group, flagged = groups[unsigned(above)], groups[unsigned(end)]
        bits = group["bits"] & prefixes.bitmaps[unsigned(bitmap), unsigned(group["word"])]
        flagged["bits"], flagged["match"] = bits, above
        end += bits != 0
    for at in range(level["group"], end):
        group = groups[unsigned(groups[unsigned(at)]["match"])]
        bits, held, first = groups[unsigned(at)]["bits"], group["bits"], group["match"]
        while bits:
            prefixes.matches[unsigned(used)] = prefixes.matches[unsigned(first + count_bits(held & ~bits & bits - 1))]
            bits, used = bits & bits - 1, used + 1
    return int(used)


@inline
def _close_level(prefixes: _PrefixMatches, depth: int, end: int) -> None:
    """Keep the matches of the last level that lie within their sessions, and group them."""
    groups, matches, level = prefixes.groups, prefixes.matches, prefixes.levels[depth]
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
    prefixes.levels[depth + 1]["group"], prefixes.levels[depth + 1]["match"] = last + 1, used


@inline
def _put_rows(encoded: EncodedDatabase, prefixes: _PrefixMatches, size: int, arena: Codes, top: int) -> int:
    cells = row_cells(encoded.scanner)
    for at in range(prefixes.levels[size]["match"], prefixes.levels[size + 1]["match"]):
        match = prefixes.matches[unsigned(at)]
        end, session = widened(match["end"]), widened(match["session"])
        if encoded.scanner == CONTIGUOUS and size:
            for start in range(encoded.starts[session], end - size + 1):
                if _is_run_at(encoded.tokens, start, prefixes.steps, size):
                    top = put_row(arena, top, cells, start + size, end, session)
        else:
            start = encoded.starts[session] if encoded.scanner == TIMED else match["after"]
            top = put_row(arena, top, cells, start, end, session)
    return top


@inline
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
