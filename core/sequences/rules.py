"""Rules: from a frequent pattern to a longer one that its sessions mostly hold too."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, stopped
from trodden.core.sessions.covering import without_step
from trodden.core.sessions.options import LONGEST
from trodden.core.sessions.question import Question
from trodden.core.sessions.ranking import Selection
from trodden.core.sessions.trie import UNBOUNDED, Nodes, spell

_FIRST_ROOM = 2**25


def best_rules(selection: Selection, question: Question, crew: Crew) -> tuple[Codes, Codes, int]:
    """The nodes of each rule's `if` and `then`, by confidence, support and names; and the number before `top`."""
    premises, conclusions = _all_rules(selection, question, crew)
    total, top, supports = premises.size, question.query.top, selection.nodes["support"]
    confidences = supports[conclusions] / supports[premises]
    if 0 < top < total:
        near_top = confidences >= np.partition(confidences, -top)[-top]
        premises, conclusions, confidences = premises[near_top], conclusions[near_top], confidences[near_top]
    places = np.zeros(supports.size, np.int64)
    places[selection.frequent] = np.arange(selection.frequent.size)
    by_name = places[conclusions] * supports.size + places[premises]
    order = np.lexsort((by_name, -supports[conclusions], -confidences))[: top or None]
    return premises[order], conclusions[order], total


def _all_rules(selection: Selection, question: Question, crew: Crew) -> tuple[Codes, Codes]:
    nodes, wanted, allowed = selection.nodes, selection.wanted, question.query.max_patterns
    supports, which = np.unique(nodes["support"][wanted], return_inverse=True)
    ceilings = np.array([min(n // (question.min_confidence or 1), UNBOUNDED) for n in supports.tolist()], np.int64)[
        which
    ]
    room = min(allowed, _FIRST_ROOM)
    while True:
        premises, conclusions = np.empty((2, room), np.int32)
        scratch = np.zeros(nodes.size, np.int32), np.empty(LONGEST + 1, np.int32)
        count = _list_rules(nodes, wanted, ceilings, *scratch, premises, conclusions, crew.flag)
        crew.check()
        if count <= room:
            return premises[:count], conclusions[:count]
        if room == allowed:
            raise question.too_many()
        room = min(allowed, 4 * room)


@kernel
def _list_rules(
    nodes: Nodes,
    wanted: Codes,
    ceilings: Ints,
    met_by: Codes,
    steps: Codes,
    premises: Codes,
    conclusions: Codes,
    stop: StopFlag,
) -> int:
    """Take one item after another from each conclusion, while the support stays within its ceiling.

    Returns the number of rules, or more than there is room for.
    """
    count = 0
    for number in range(wanted.size):
        conclusion = index = wanted[number]
        queued = count
        while not stopped(stop):
            size, prefix = spell(nodes, index, steps, 0), index
            for at in range(size - 1, -1, -1):
                prefix = nodes[prefix]["parent"]
                premise = without_step(nodes, prefix, steps, at, size)
                if premise > 0 and met_by[premise] != conclusion and nodes[premise]["support"] <= ceilings[number]:
                    if count == premises.size:
                        return count + 1
                    met_by[premise], premises[count], conclusions[count] = conclusion, premise, conclusion
                    count += 1
            if queued == count:
                break
            index = premises[queued]
            queued += 1
    return count
