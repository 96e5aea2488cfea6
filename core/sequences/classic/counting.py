"""Scanning a database for the sessions that hold each candidate."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.crew import Part
from trodden.core.jit import StopFlag, kernel, lean, stopped
from trodden.core.runs import starts_of
from trodden.core.sequences.classic.hash_tree import END, FIRST, HashTree, child_of, is_leaf
from trodden.core.sequences.classic.phases import TimeLists, holds, link, unlink
from trodden.core.sequences.classic.run import Level, Run
from trodden.core.sessions.corpus import Timing
from trodden.core.sessions.database import Database
from trodden.core.sessions.parts import parts_for
from trodden.core.times import FOREVER

_TREE_CANDIDATES = 2**21
"""More than these take another tree, and another scan."""


class Holders(NamedTuple):
    sessions: Codes
    starts: Ints
    """Pattern i is held by `sessions[starts[i]:starts[i + 1]]`."""

    @property
    def patterns(self) -> Codes:
        """For each of `sessions`."""
        return np.repeat(np.arange(self.starts.size - 1, dtype=np.int32), np.diff(self.starts))


def count_pass(run: Run, phase: str, database: Database, candidates: Codes) -> Level:
    """The frequent candidates. The pass goes on record."""
    counts = supports(run, database, candidates)
    level = Level(candidates[counts >= run.least], counts[counts >= run.least])
    run.note(phase, level.size, frequent=level.supports.size, scans=len(_batches(candidates)))
    return level


def supports(run: Run, database: Database, candidates: Codes) -> Ints:
    parts = parts_for(database.items.size, run.crew)
    timing, counts = run.question.matching.timing, [np.zeros(0, np.int64)]
    for batch in _batches(candidates):
        counts.append(np.sum(run.crew.share(_count_part, HashTree.of(batch), database, timing, parts=parts), axis=0))
    return np.concatenate(counts)


def holders(run: Run, database: Database, patterns: Level) -> Holders:
    """For patterns whose supports in this database are known."""
    starts = starts_of(patterns.supports)
    run.make_room(starts[-1])
    sessions, tree = np.empty(starts[-1], np.int32), HashTree.of(patterns.steps)
    _scan_part(tree, database, run.question.matching.timing, starts[:-1].copy(), sessions, Part(0, 1, run.crew.flag))
    run.crew.check()
    return Holders(sessions, starts)


def _batches(candidates: Codes) -> list[Codes]:
    return [candidates[first : first + _TREE_CANDIDATES] for first in range(0, len(candidates), _TREE_CANDIDATES)]


def _count_part(tree: HashTree, database: Database, timing: Timing, part: Part) -> Ints:
    counts = np.zeros(len(tree.candidates), np.int64)
    _scan_part(tree, database, timing, counts, np.empty(0, np.int32), part)
    return counts


def _scan_part(tree: HashTree, database: Database, timing: Timing, counts: Ints, listed: Codes, part: Part) -> None:
    alphabet = 1 + max(database.items.max(initial=0), tree.candidates.max(initial=0) >> 1)
    lists = TimeLists.blank(database.items, database.times, alphabet, tree.candidates.shape[1])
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
    tree: HashTree,
    lists: TimeLists,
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
        link(lists, start, end)
        walk.stack[0, 0], walk.stack[0, 1], height = 0, start, 1
        while height and not stopped(stop):
            height -= 1
            node = walk.stack[height, 0]
            if not is_leaf(tree.candidates, tree.nodes, node):
                height = _descend(tree, lists, session, start, end, timing, walk, height)
                continue
            for candidate in range(tree.nodes[node, FIRST], tree.nodes[node, END]):
                if holds(lists, tree.candidates[candidate], timing):
                    if listed.size:
                        listed[counts[candidate]] = session
                    counts[candidate] += 1
        unlink(lists, start, end)


@lean
def _descend(
    tree: HashTree, lists: TimeLists, session: int, start: int, end: int, timing: Timing, walk: _Walk, height: int
) -> int:
    """Replace the node at this height with the children that the session's later items hash to."""
    node, reached = walk.stack[height, 0], walk.stack[height, 1]
    time, first = lists.times[reached] if node else -FOREVER, reached
    while first > start and lists.times[first - 1] >= time - timing.element_window:
        first -= 1
    for event in range(first, end):
        follows = lists.times[event] > time + timing.min_gap
        for joins in range(1 - follows, 1 + walk.has_joins):
            child = child_of(tree, node, 2 * lists.items[event] + joins)
            if child and walk.visitors[child] != session:
                walk.visitors[child] = session
                walk.stack[height, 0], walk.stack[height, 1] = child, max(event, reached)
                height += 1
    return height
