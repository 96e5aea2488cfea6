"""From frequent patterns to those that a query asks for, best first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.crew import Crew
from trodden.core.jit import kernel
from trodden.core.sessions.covering import uncovered
from trodden.core.sessions.patterns import Patterns
from trodden.core.sessions.question import Question
from trodden.core.sessions.search import Found
from trodden.core.sessions.trie import UNBOUNDED, Nodes, Shape, is_wanted, sort_range

_ITEMS_FOR_A_PATTERN = 15
_ITEMS_AT_LEAST, _ITEMS_AT_MOST = 2**26, 2**31 - 1


class Selection(NamedTuple):
    nodes: Nodes
    frequent: Codes
    wanted: Codes
    """Both in order of their items' names."""
    names: pa.Array
    """The frequent items, in order."""
    ranks: Codes
    """Each code's place among them."""

    @staticmethod
    def of(found: Found, question: Question, crew: Crew) -> Selection:
        nodes, goal, least = found.nodes, found.goal, max(found.goal.least, found.floor)
        singles = nodes[nodes[0]["first"] :][: nodes[0]["children"]]
        codes = sorted((singles["step"][singles["support"] >= least] >> 1).tolist(), key=found.names.__getitem__)
        if found.has_holes:  # an item may then be only inside longer patterns
            codes = sorted(range(len(found.names)), key=found.names.__getitem__)
        ranks = np.zeros(len(found.names), np.int32)
        ranks[codes] = np.arange(len(codes))
        frequent = _in_order(nodes, least, ranks)
        selected = frequent if question.query.select == "all" else uncovered(found, frequent, question, crew)
        wanted = np.empty(selected.size, np.bool_)
        _flag_wanted(nodes, selected, goal.shape, wanted)
        wanted &= nodes["support"][selected] <= np.int64(goal.most)
        names = pa.array([found.names[code] for code in codes], pa.string())
        return Selection(nodes, frequent, selected[wanted], names, ranks)

    def best(self, top: int) -> Codes:
        supports = self.nodes["support"][self.wanted]
        shortfalls = supports.max(initial=0) - supports
        # On 16 bits, a stable sort is a radix sort.
        order = np.argsort(
            shortfalls.astype(np.uint16) if shortfalls.max(initial=0) < 2**16 else shortfalls, kind="stable"
        )
        return self.wanted[order[: top or None]]

    def spelled(self, chosen: Codes, question: Question) -> tuple[Patterns, pa.Array]:
        """These nodes' patterns, and the item of each of their steps."""
        allowed = np.clip(_ITEMS_FOR_A_PATTERN * question.query.max_patterns, _ITEMS_AT_LEAST, _ITEMS_AT_MOST)
        if self.nodes["size"][chosen].sum(dtype=np.int64) > allowed:
            raise question.too_long()
        patterns = Patterns.at(self.nodes, chosen)
        return patterns, pa.DictionaryArray.from_arrays(
            np.repeat(self.ranks, 2)[patterns.steps], self.names, safe=False
        )


def _in_order(nodes: Nodes, least: int, ranks: Codes) -> Codes:
    """The nodes with this much support, in order of their items' ranks, each before those that start with it."""
    order = np.empty(nodes.size, np.int32)
    return order[1 : _list_by_rank(nodes, least, ranks, np.empty(nodes.size, np.int64), order)]


@kernel
def _list_by_rank(nodes: Nodes, least: int, ranks: Codes, stack: Ints, order: Codes) -> int:
    stack[0], height, count = 0, 1, 0
    while height:
        height -= 1
        index = -stack[height] & UNBOUNDED
        order[count] = index
        count += 1
        below = height
        for at in range(nodes[index]["first"] + nodes[index]["children"] - 1, nodes[index]["first"] - 1, -1):
            if nodes[at]["support"] >= least:
                step = nodes[at]["step"]
                stack[height] = -((2 * ranks[step >> 1] + (step & 1)) << 31 | at)
                height += 1
        sort_range(stack, below, height)
    return count


@kernel
def _flag_wanted(nodes: Nodes, chosen: Codes, shape: Shape, flags: Mask) -> None:
    for at in range(chosen.size):
        flags[at] = is_wanted(nodes, chosen[at], shape)
