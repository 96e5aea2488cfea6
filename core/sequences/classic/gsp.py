"""GSP (Srikant and Agrawal, 1996): join the frequent patterns of one size into candidates, and count those in a scan.

Patterns of one size are the sorted rows of a matrix of steps. A hash tree leads each session to the few candidates that
it may hold: a node at depth d is a range of rows, hashed by their step d, and all nodes share one table. GSP's forward
and backward phases then test each candidate under the time limits.

Invariant: before the scan for size k, every frequent pattern of that size is among the candidates.

Under `max_gap`, a subsequence of a frequent pattern need not be frequent, so only contiguous subsequences prune. The
paper's taxonomies are left out. The Apriori family and FreeSpan use the join and the counting too.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, starts_of
from trodden.core.executor import Partition
from trodden.core.jit import StopFlag, inline, kernel, stopped, widened
from trodden.core.sequences.classic.base import ClassicRun, FrequentLevel, concat_levels
from trodden.core.sequences.database import EncodedDatabase, Matching, SequenceDatabase, Timing, encode
from trodden.core.sequences.prefixspan.matching import MatchBuffers, mark_elements, next_element
from trodden.core.sequences.prefixspan.search import parts_for
from trodden.core.sequences.trie import Nodes
from trodden.core.times import FOREVER

_FIRST, _END, _DEPTH = range(3)
_LEAF_SIZE = 2

_STEP, _NOT_BEFORE, _START = range(3)

_TREE_CANDIDATES = 2**21
"""More than these take another tree, and another scan."""


class _JoinLimits(NamedTuple):
    max_length: int
    max_width: int
    contiguous: bool
    """Whether only a frequent pattern's contiguous subsequences are sure to be frequent."""


def join_on_prefix(run: ClassicRun, phase: str, seeds: Codes, max_candidates: int) -> Codes:
    """Make candidates by Apriori's join, for one item to an element: two seeds differ only in their last."""
    return _join(
        run, phase, seeds, seeds[:, :-1].copy(), seeds, _JoinLimits(run.shape.max_length, 1, False), max_candidates
    )


def join_on_overlap(run: ClassicRun, phase: str, seeds: Codes, max_length: int, max_candidates: int) -> Codes:
    """Make candidates by GSP's join: one seed less its first item is the other less its last."""
    keys, partners = seeds[:, 1:].copy(), seeds
    keys[:, :1] &= ~1
    if not keys.shape[1]:  # a second item may follow the first, or share its element
        partners = np.hstack([seeds, seeds + 1]).reshape(-1, 1)
    limits = _JoinLimits(max_length, run.shape.max_width, not run.task.parts_are_frequent)
    return _join(run, phase, seeds, keys, partners, limits, max_candidates)


def _join(
    run: ClassicRun, phase: str, seeds: Codes, keys: Codes, partners: Codes, limits: _JoinLimits, max_candidates: int
) -> Codes:
    """Extend each seed by the last step of every partner that starts with its key. The rows stay sorted."""
    firsts, ends = _rows_starting_with(partners, keys)
    room = np.empty((min(int((ends - firsts).sum()), max_candidates) + 1, seeds.shape[1] + 1), np.int32)
    kept, pruned = _extend(seeds, partners[:, -1].copy(), firsts, ends, limits, room, run.executor.flag)
    run.executor.check()
    if kept > max_candidates:
        raise run.too_many_candidates()
    run.note(phase, room.shape[1], kept + pruned, pruned)
    return room[:kept]


@kernel
def _rows_starting_with(rows: Codes, keys: Codes) -> tuple[Ints, Ints]:
    firsts, ends = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        firsts[at], ends[at] = _rows_before(rows, keys[at], 0), _rows_before(rows, keys[at], 1)
    return firsts, ends


@kernel
def _extend(
    seeds: Codes, lasts: Codes, firsts: Ints, ends: Ints, limits: _JoinLimits, room: Codes, stop: StopFlag
) -> tuple[int, int]:
    """Write the candidates that survive pruning until `room` is full. Return how many were kept and how many pruned."""
    size = seeds.shape[1]
    part = np.empty(size, np.int32)
    kept = pruned = 0
    for seed in range(len(seeds)):
        length = width = 0
        for step in seeds[seed]:
            length, width = (length, width + 1) if step & 1 else (length + 1, 1)
        for last in lasts[firsts[seed] : ends[seed]]:
            if kept == len(room) or stopped(stop):
                return kept, pruned
            may_join = width < limits.max_width and last >> 1 > seeds[seed, -1] >> 1
            if may_join if last & 1 else length < limits.max_length:
                for at in range(size):
                    room[kept, at] = seeds[seed, at]
                room[kept, size] = last
                survives = size == 1 or _parts_are_seeds(room[kept], seeds, limits.contiguous, part)
                kept, pruned = kept + survives, pruned + (not survives)
    return kept, pruned


@inline
def _parts_are_seeds(candidate: Codes, seeds: Codes, contiguous: bool, part: Codes) -> bool:
    for dropped in range(part.size):  # without its last step, a candidate is its own seed
        opens = not candidate[dropped] & 1
        if contiguous and dropped and opens and not candidate[dropped + 1] & 1:
            continue  # without a whole element in the middle, the gap would be longer
        if candidate[dropped] == candidate[dropped + 1] and not candidate[dropped] & 1:
            continue  # dropping the next step gives the same part
        for at in range(part.size):
            part[at] = candidate[at + (at >= dropped)]
        if opens:
            part[dropped] &= ~1
        row = _rows_before(seeds, part, 0)
        if row == len(seeds) or _compare(seeds[row], part):
            return False
    return True


@inline
def _rows_before(rows: Codes, key: Codes, or_equal: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _compare(rows[middle], key) < or_equal else (low, middle)
    return low


@inline
def _compare(row: Codes, key: Codes) -> int:
    """Return less than 0, 0 or more as the start of the row is below, equal to or above the key."""
    for at in range(key.size):
        if row[at] != key[at]:
            return int(row[at] - key[at])
    return 0


class _HashTree(NamedTuple):
    candidates: Codes
    nodes: Codes
    """Rows of FIRST, END and DEPTH. The root is 0."""
    keys: Ints
    children: Codes
    """An open table from a node and a step to a child, or 0."""

    @staticmethod
    def of(candidates: Codes) -> "_HashTree":
        nodes, keys = np.empty((candidates.size + 1, 3), np.int32), np.empty(candidates.size + 1, np.int64)
        count = _split(candidates, nodes, keys)
        slots = 4 << count.bit_length() - 1
        tree = _HashTree(candidates, nodes[:count], np.empty(slots, np.int64), np.zeros(slots, np.int32))
        _enter(tree, keys[:count])
        return tree


@inline
def _is_leaf(candidates: Codes, nodes: Codes, node: int) -> bool:
    return bool(nodes[node, _END] - nodes[node, _FIRST] <= _LEAF_SIZE or nodes[node, _DEPTH] == candidates.shape[1])


@inline
def _child_of(tree: _HashTree, node: int, step: int) -> int:
    return int(tree.children[_slot(tree, widened(node) << 32 | step)])


@inline
def _slot(tree: _HashTree, key: int) -> int:
    last = tree.children.size - 1
    slot = ((key >> 32) * 0x9E3779B1 + (key & 0xFFFFFFFF) * 0x2545F491) >> 7 & last
    while tree.children[slot] and tree.keys[slot] != key:
        slot = slot + 1 & last
    return slot


@kernel
def _split(candidates: Codes, nodes: Codes, keys: Ints) -> int:
    """Split every node that holds too many candidates. Returns the number of nodes."""
    nodes[0, _FIRST], nodes[0, _END], nodes[0, _DEPTH] = 0, len(candidates), 0
    node, count = 0, 1
    while node < count:
        if not _is_leaf(candidates, nodes, node):
            depth = nodes[node, _DEPTH]
            for row in range(nodes[node, _FIRST], nodes[node, _END]):
                if row == nodes[node, _FIRST] or candidates[row, depth] != candidates[row - 1, depth]:
                    nodes[count, _FIRST], nodes[count, _DEPTH] = row, depth + 1
                    keys[count] = widened(node) << 32 | candidates[row, depth]
                    count += 1
                nodes[count - 1, _END] = row + 1
        node += 1
    return count


@kernel
def _enter(tree: _HashTree, keys: Ints) -> None:
    for node in range(1, keys.size):
        slot = _slot(tree, keys[node])
        tree.keys[slot], tree.children[slot] = keys[node], node


class _TimeLists(NamedTuple):
    """For one session at a time, each item's events as a linked list that ends in -1."""

    items: Codes
    times: Ints
    first: Codes
    following: Codes
    cursor: Codes
    """Where each list was last read, so that a long one is not walked from its first event for every step."""
    progress: Ints
    """For each element of a pattern: its first step, the earliest that it could start, and when its match does."""

    @staticmethod
    def blank(items: Codes, times: Ints, alphabet: int, size: int) -> "_TimeLists":
        first = np.full(alphabet, -1, np.int32)
        return _TimeLists(items, times, first, np.empty_like(items), first.copy(), np.empty((size + 1, 3), np.int64))


@inline
def _link(lists: _TimeLists, start: int, end: int) -> None:
    for event in range(end - 1, start - 1, -1):
        lists.following[event] = lists.first[lists.items[event]]
        lists.first[lists.items[event]] = lists.cursor[lists.items[event]] = event


@inline
def _unlink(lists: _TimeLists, start: int, end: int) -> None:
    for event in range(start, end):
        lists.first[lists.items[event]] = lists.cursor[lists.items[event]] = -1


@inline
def _holds(lists: _TimeLists, steps: Codes, timing: Timing) -> bool:
    """Tell whether the linked session holds a pattern under the time limits.

    In the forward phase each element takes its earliest match. If that ends too late, the backward phase moves an
    earlier element further on.
    """
    progress = lists.progress
    progress[0, _STEP], progress[0, _NOT_BEFORE] = 0, -FOREVER
    element, reached = 0, 0
    while progress[element, _STEP] < steps.size:
        first = progress[element, _STEP]
        last = next_element(steps, first, steps.size)
        window = min(timing.element_window, timing.max_span)
        start, end = _earliest_match(lists, steps, first, last, progress[element, _NOT_BEFORE], window)
        if end == FOREVER:
            return False
        if element and end - progress[element - 1, _START] > timing.max_gap:
            element -= 1
            progress[element, _NOT_BEFORE] = end - timing.max_gap
        elif element and end - progress[0, _START] > timing.max_span:
            element = 0
            progress[0, _NOT_BEFORE] = end - timing.max_span
        else:
            progress[element, _START] = start
            element += 1
            known = progress[element, _NOT_BEFORE] if element <= reached else -FOREVER
            progress[element, _STEP], progress[element, _NOT_BEFORE] = last, max(known, end + timing.min_gap + 1)
            reached = max(reached, element)
    return True


@inline
def _earliest_match(
    lists: _TimeLists, steps: Codes, first: int, last: int, not_before: int, window: int
) -> tuple[int, int]:
    """Return the first and last time of a run with the items of `steps[first:last]`, or FOREVER twice."""
    while True:
        start, end = FOREVER, -FOREVER
        for at in range(first, last):
            item = steps[at] >> 1
            event = lists.cursor[item]
            if event >= 0 and lists.times[event] >= not_before:
                event = lists.first[item]
            while event >= 0 and lists.times[event] < not_before:
                event = lists.following[event]
            if event < 0:
                return FOREVER, FOREVER
            lists.cursor[item] = event
            start, end = min(start, lists.times[event]), max(end, lists.times[event])
        if end - start <= window:
            return start, end
        not_before = end - window


class Holders(NamedTuple):
    sessions: Codes
    starts: Ints
    """Pattern i is held by `sessions[starts[i]:starts[i + 1]]`."""

    @property
    def patterns(self) -> Codes:
        """For each of `sessions`."""
        return np.repeat(np.arange(self.starts.size - 1, dtype=np.int32), np.diff(self.starts))


def count_pass(run: ClassicRun, phase: str, database: SequenceDatabase, candidates: Codes) -> FrequentLevel:
    """Count the candidates, record the pass, and return the frequent ones."""
    counts = supports(run, database, candidates)
    level = FrequentLevel(candidates[counts >= run.min_support], counts[counts >= run.min_support])
    run.note(phase, level.size, frequent=level.supports.size, scans=len(_batches(candidates)))
    return level


def supports(run: ClassicRun, database: SequenceDatabase, candidates: Codes) -> Ints:
    parts = parts_for(database.items.size, run.executor)
    timing, counts = run.task.matching.timing, [np.zeros(0, np.int64)]
    for batch in _batches(candidates):
        counts.append(
            np.sum(run.executor.map_partitions(_count_part, _HashTree.of(batch), database, timing, parts=parts), axis=0)
        )
    return np.concatenate(counts)


def holders(run: ClassicRun, database: SequenceDatabase, patterns: FrequentLevel) -> Holders:
    """List the sessions that hold each pattern. The patterns' supports must be those in this database."""
    starts = starts_of(patterns.supports)
    run.check_matches(starts[-1])
    sessions, tree = np.empty(starts[-1], np.int32), _HashTree.of(patterns.steps)
    _scan_part(
        tree, database, run.task.matching.timing, starts[:-1].copy(), sessions, Partition(0, 1, run.executor.flag)
    )
    run.executor.check()
    return Holders(sessions, starts)


def _batches(candidates: Codes) -> list[Codes]:
    return [candidates[first : first + _TREE_CANDIDATES] for first in range(0, len(candidates), _TREE_CANDIDATES)]


def _count_part(tree: _HashTree, database: SequenceDatabase, timing: Timing, part: Partition) -> Ints:
    counts = np.zeros(len(tree.candidates), np.int64)
    _scan_part(tree, database, timing, counts, np.empty(0, np.int32), part)
    return counts


def _scan_part(
    tree: _HashTree, database: SequenceDatabase, timing: Timing, counts: Ints, listed: Codes, part: Partition
) -> None:
    alphabet = 1 + max(database.items.max(initial=0), tree.candidates.max(initial=0) >> 1)
    lists = _TimeLists.blank(database.items, database.times, alphabet, tree.candidates.shape[1])
    walk = _Walk(np.full(len(tree.nodes), -1), np.empty((len(tree.nodes), 2), np.int64), (tree.candidates & 1).any())
    sessions = np.arange(part.number, len(database), part.of)
    _scan(tree, lists, database.starts, sessions, timing, walk, counts, listed, part.stop)


class _Walk(NamedTuple):
    visitors: Ints
    """For each node, the last session that came to it."""
    stack: Ints
    """Rows of a node, and the earliest event at which the steps that lead to it can be complete."""
    has_joins: np.bool_


@kernel
def _scan(
    tree: _HashTree,
    lists: _TimeLists,
    starts: Ints,
    sessions: Ints,
    timing: Timing,
    walk: _Walk,
    counts: Ints,
    listed: Codes,
    stop: StopFlag,
) -> None:
    """Add 1 to a candidate's count for each session that holds it. Given room, list the session at that count first."""
    for session in sessions:
        start, end = starts[session], starts[session + 1]
        if end - start < tree.candidates.shape[1]:
            continue
        _link(lists, start, end)
        walk.stack[0, 0], walk.stack[0, 1], height = 0, start, 1
        while height and not stopped(stop):
            height -= 1
            node = walk.stack[height, 0]
            if not _is_leaf(tree.candidates, tree.nodes, node):
                height = _descend(tree, lists, session, start, end, timing, walk, height)
                continue
            for candidate in range(tree.nodes[node, _FIRST], tree.nodes[node, _END]):
                if _holds(lists, tree.candidates[candidate], timing):
                    if listed.size:
                        listed[counts[candidate]] = session
                    counts[candidate] += 1
        _unlink(lists, start, end)


@inline
def _descend(
    tree: _HashTree, lists: _TimeLists, session: int, start: int, end: int, timing: Timing, walk: _Walk, height: int
) -> int:
    """Replace the node at this height with the children that the session's later items hash to."""
    node, reached = walk.stack[height, 0], walk.stack[height, 1]
    time, first = lists.times[reached] if node else -FOREVER, reached
    while first > start and lists.times[first - 1] >= time - timing.element_window:
        first -= 1
    for event in range(first, end):
        follows = lists.times[event] > time + timing.min_gap
        for joins in range(1 - follows, 1 + walk.has_joins):
            child = _child_of(tree, node, 2 * lists.items[event] + joins)
            if child and walk.visitors[child] != session:
                walk.visitors[child] = session
                walk.stack[height, 0], walk.stack[height, 1] = child, max(event, reached)
                height += 1
    return height


def gsp(run: ClassicRun) -> Nodes:
    return run.trie(concat_levels(levels_up_to(run, "sequences", run.shape.max_length)))


def levels_up_to(run: ClassicRun, phase: str, max_length: int) -> list[FrequentLevel]:
    """Find all frequent patterns of at most so many elements, by their number of items."""
    levels, found = [run.items], 0
    while (seeds := levels[-1].steps).size:
        found += len(seeds)
        run.check_patterns(found, seeds[-1])
        candidates = join_on_overlap(run, phase, seeds, max_length, run.task.query.max_patterns)
        levels.append(count_pass(run, phase, run.database, candidates))
    return levels[:-1]


def untimed(database: SequenceDatabase, alphabet: int) -> EncodedDatabase:
    return encode(database, Matching(), alphabet, np.zeros(0, np.int32))


@inline
def set_pattern(notes: MatchBuffers, steps: Codes) -> int:
    """Make this the pattern that `match_elements` looks for. Returns its number of elements."""
    for at in range(steps.size):
        notes.steps[at] = steps[at]
    return mark_elements(notes, steps.size)
