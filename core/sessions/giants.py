"""A few very long sessions, such as a robot's. A search would scan them for each pattern, so they are added later."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, lean, stopped, widened
from trodden.core.sessions.containment import after_step
from trodden.core.sessions.corpus import ADJACENT, Corpus
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.trie import UNBOUNDED, Nodes, child

GIANT = 2**12
_MONSTER = 2**16


def giants_of(corpus: Corpus, least: int) -> Ints:
    """The sessions to set apart. The rest is searched as if these held every pattern, so they must be few."""
    giants = np.flatnonzero(np.diff(corpus.starts) >= GIANT)
    return giants if _is_unbounded(corpus) and not corpus.has_window and 2 * giants.size < least else giants[:0]


def has_monster(corpus: Corpus) -> bool:
    """Whether a search that scans all sessions would spend most of its time on the longest."""
    return _is_unbounded(corpus) and np.diff(corpus.starts).max(initial=0) >= _MONSTER


def _is_unbounded(corpus: Corpus) -> bool:
    """Whether a pattern's next step may be anywhere in the rest of a session."""
    return corpus.first_match_suffices and corpus.scanner != ADJACENT


def add_giants(nodes: Nodes, corpus: Corpus, giants: Ints, crew: Crew) -> None:
    order = np.argsort(nodes["length"], kind="stable")[1:]
    for start, end in zip(corpus.starts[giants], corpus.starts[giants + 1], strict=True):
        after = np.full(nodes.size, start, np.int32)
        _add(corpus, end, nodes, order, after, np.empty(LONGEST + 1, np.int32), crew.flag)
        crew.check()
    nodes["bound"][nodes["bound"] != UNBOUNDED] += giants.size


@kernel
def _add(corpus: Corpus, end: int, nodes: Nodes, order: Ints, after: Codes, steps: Codes, stop: StopFlag) -> None:
    """Match each node where its parent's match ends, unless its last element alone is known to have no match."""
    for index in order:
        if stopped(stop):
            return
        node, after[index] = nodes[index], after[nodes[index]["parent"]]
        alone = _last_element(nodes, index, steps)
        if after[index] > end or after[alone] > end:
            after[index] = end + 1
        else:
            width = widened(node["width"])
            after[index] = after_step(corpus, widened(after[index]), end, steps, width, width, node["size"] == 1)
            node["support"] += after[index] <= end


@lean
def _last_element(nodes: Nodes, index: int, steps: Codes) -> int:
    """Write the steps of a node's last element, and return the node of that element as a pattern, or else the root."""
    width = nodes[index]["width"]
    for at in range(width - 1, -1, -1):
        steps[at], index = nodes[index]["step"], nodes[index]["parent"]
    alone = widened(0)
    for at in range(width):
        alone = child(nodes, alone, steps[at])
        if alone < 0:
            return 0
    return alone
