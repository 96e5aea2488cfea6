"""What a run of pattern growth is after, and what it keeps count of."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline
from trodden.core.sessions.containment import Notes
from trodden.core.sessions.trie import STARTS, UNBOUNDED, Nodes, Shape

Records = NDArray[Any]
TASK = np.dtype(
    [
        ("node", np.int32),
        ("first", np.int32),  # the node's projection; or FORGET
        ("end", np.int32),
        ("form", np.int32),
        ("top", np.int32),  # the arena is free from here on
        ("dropped", np.int32),  # no step that was left out of the projection has more support
        ("toward", np.int32),  # if larger than the node, the descendant that the task is for
    ]
)
FORGET = -1
"""The task of freeing a node's descendants, none of which is among the top patterns."""
PROGRESS = np.dtype(
    [
        ("tasks", np.int64),
        ("nodes", np.int64),
        ("cells", np.int64),  # how large the arena has to be
        ("found", np.int64),  # nodes made, forgotten ones included
        ("wanted", np.int64),
        ("floor", np.int64),  # the support that the top patterns have at least
        ("above_floor", np.int64),
        ("at_floor", np.int64),  # wanted patterns with that support that were visited, and so come first by name
        ("doubts", np.int64),
        ("effort", np.int64),  # about a nanosecond each
    ]
)


class Goal(NamedTuple):
    least: int
    most: int
    tracked: int
    """Children with this much support get a node, though only the frequent ones grow."""
    shape: Shape
    steered: bool
    """Whether patterns that fail `starts_with` may be left out."""
    may_join: bool = True
    """Whether an element of a pattern can have several items, as far as the data goes."""
    top: int = 0
    prunes: bool = False
    marks_covered: bool = False
    worn: int = UNBOUNDED
    """In a sweep, the bound from which a child is visited though nothing is in doubt yet. That costs little now."""
    updates: bool = False
    """Whether the corpus is a change, to be added to the nodes that exist."""
    only_bounds: bool = False
    """Whether the change is also to be walked through the trie. This run then only takes back what the walk will add
    to bounds in excess, where that is much."""


class Desk(NamedTuple):
    tasks: Records
    progress: Records
    histogram: Ints
    """The number of wanted patterns by support."""
    notes: Notes
    doubts: Codes
    """The nodes whose support and bound have both reached the threshold in this change."""


@inline
def may_add(goal: Goal, nodes: Nodes, index: int, joins: int) -> bool:
    node = nodes[index]
    if joins:
        return bool(goal.may_join and node["width"] < goal.shape.max_width)
    return bool(node["length"] < goal.shape.max_length and (not goal.steered or not index or node["marks"] & STARTS))


@inline
def may_lack_children(goal: Goal, nodes: Nodes, index: int) -> bool:
    """Whether a node may have frequent children that are not in the trie."""
    if min(nodes[index]["support"], nodes[index]["bound"]) < goal.least:
        return False
    return may_add(goal, nodes, index, 0) or may_add(goal, nodes, index, 1)
