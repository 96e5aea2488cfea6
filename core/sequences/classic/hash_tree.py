"""The tree that leads a session to the few candidates that it may hold.

A node at depth d hashes the step d of its candidates, which are a range of the sorted rows. All nodes share one table.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel, lean

FIRST, END, DEPTH = range(3)
_LEAF_SIZE = 2


class HashTree(NamedTuple):
    candidates: Codes
    nodes: Codes
    """Rows of FIRST, END and DEPTH. The root is 0."""
    keys: Ints
    children: Codes
    """An open table from a node and a step to a child, or 0."""

    @staticmethod
    def of(candidates: Codes) -> "HashTree":
        nodes, keys = np.empty((candidates.size + 1, 3), np.int32), np.empty(candidates.size + 1, np.int64)
        count = _split(candidates, nodes, keys)
        slots = 4 << count.bit_length() - 1
        tree = HashTree(candidates, nodes[:count], np.empty(slots, np.int64), np.zeros(slots, np.int32))
        _enter(tree, keys[:count])
        return tree


@lean
def is_leaf(candidates: Codes, nodes: Codes, node: int) -> bool:
    return bool(nodes[node, END] - nodes[node, FIRST] <= _LEAF_SIZE or nodes[node, DEPTH] == candidates.shape[1])


@lean
def child_of(tree: HashTree, node: int, step: int) -> int:
    return int(tree.children[_slot(tree, node << 32 | step)])


@lean
def _slot(tree: HashTree, key: int) -> int:
    last = tree.children.size - 1
    slot = ((key >> 32) * 0x9E3779B1 + (key & 0xFFFFFFFF) * 0x2545F491) >> 7 & last
    while tree.children[slot] and tree.keys[slot] != key:
        slot = slot + 1 & last
    return slot


@kernel
def _split(candidates: Codes, nodes: Codes, keys: Ints) -> int:
    """Split every node that holds too many candidates. Returns the number of nodes."""
    nodes[0, FIRST], nodes[0, END], nodes[0, DEPTH] = 0, len(candidates), 0
    node, count = 0, 1
    while node < count:
        if not is_leaf(candidates, nodes, node):
            depth = nodes[node, DEPTH]
            for row in range(nodes[node, FIRST], nodes[node, END]):
                if row == nodes[node, FIRST] or candidates[row, depth] != candidates[row - 1, depth]:
                    nodes[count, FIRST], nodes[count, DEPTH] = row, depth + 1
                    keys[count] = node << 32 | candidates[row, depth]
                    count += 1
                nodes[count - 1, END] = row + 1
        node += 1
    return count


@kernel
def _enter(tree: HashTree, keys: Ints) -> None:
    for node in range(1, keys.size):
        slot = _slot(tree, keys[node])
        tree.keys[slot], tree.children[slot] = keys[node], node
