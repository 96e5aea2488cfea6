"""Patterns as flat arrays: the way out of a trie, and into one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel
from trodden.core.runs import starts_of
from trodden.core.sessions.trie import COVERED, Nodes, Shape, set_child, spell, sprout


class Patterns(NamedTuple):
    steps: Codes
    """An item's code times two, plus 1 if it shares an element with the item before it."""
    starts: Ints
    """Pattern i is `steps[starts[i]:starts[i + 1]]`."""
    supports: Ints

    @staticmethod
    def at(nodes: Nodes, chosen: Codes) -> Patterns:
        starts = starts_of(nodes["size"][chosen])
        steps = np.empty(starts[-1], np.int32)
        _spell_all(nodes, chosen, starts, steps)
        return Patterns(steps, starts, nodes["support"][chosen].astype(np.int64))

    def trie(self, shape: Shape) -> Nodes:
        """Distinct patterns in any order. A prefix that is not among them counts as inside a longer one."""
        sizes, span = np.diff(self.starts), int(self.steps.max(initial=0)) + 1
        nodes, used = sprout(self.steps.size + 1), 1
        growing, reached = np.arange(sizes.size), np.zeros(sizes.size, np.int64)
        for depth in range(sizes.max(initial=0)):
            growing = growing[sizes[growing] > depth]
            keys, which = np.unique(
                reached[growing] * span + self.steps[self.starts[growing] + depth], return_inverse=True
            )
            supports = np.zeros(keys.size, np.int64)
            np.maximum.at(supports, which, self.supports[growing])
            _append_level(nodes, used, keys // span, keys % span, supports, shape)
            reached[growing] = which + used
            used += keys.size
        nodes["marks"][1:used] |= COVERED
        nodes["marks"][reached] &= ~COVERED
        return nodes[:used]


def subsequences(steps: Codes) -> int:
    """How many distinct patterns lie inside this one, at least."""
    distinct, before = 1, dict[int, int]()
    for item in (steps >> 1).tolist():
        distinct, before[item] = 2 * distinct - before.get(item, 0), distinct
    return distinct - 1


@kernel
def _spell_all(nodes: Nodes, chosen: Codes, starts: Ints, steps: Codes) -> None:
    for at in range(chosen.size):
        spell(nodes, chosen[at], steps, starts[at])


@kernel
def _append_level(nodes: Nodes, used: int, parents: Ints, steps: Ints, supports: Ints, shape: Shape) -> None:
    for at in range(parents.size - 1, -1, -1):
        set_child(nodes, used + at, parents[at], steps[at], supports[at], shape)
        nodes[parents[at]]["first"] = used + at
        nodes[parents[at]]["children"] += 1
