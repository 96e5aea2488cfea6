"""One run of pattern growth from the empty pattern, with the first items dealt out to threads or workers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.crew import Crew, Part
from trodden.core.sessions.corpus import Corpus
from trodden.core.sessions.goal import Goal
from trodden.core.sessions.grower import Grower, TooLong
from trodden.core.sessions.patterns import Patterns, subsequences
from trodden.core.sessions.question import Question
from trodden.core.sessions.trie import NODE, Nodes

_EVENTS_WORTH_A_THREAD = 2000


class Job(NamedTuple):
    corpus: Corpus
    sessions: Ints
    alphabet: int
    units: int
    goal: Goal
    question: Question
    most_nodes: int
    most_effort: int = 2**62


class Harvest(NamedTuple):
    nodes: Nodes
    goal: Goal
    floor: int
    wanted: int
    effort: int


class _Share(NamedTuple):
    nodes: Nodes
    firsts: Codes
    """The first items that this part followed."""
    floor: int
    wanted: int
    is_too_long: bool


def parts_for(events: int, crew: Crew) -> int:
    return min(crew.threads, 1 + events // _EVENTS_WORTH_A_THREAD)


def shared_out(job: Job, crew: Crew) -> Harvest:
    found, efforts = np.zeros((2, parts_for(job.corpus.tokens.size, crew)), np.int64)
    shares = crew.share(_search_part, job, found, efforts, parts=found.size)
    if any(share.is_too_long for share in shares):
        raise job.question.too_long()
    if _is_over(job, found, efforts):
        raise job.question.too_many() if found.sum() > job.most_nodes or job.goal.prunes else job.question.too_slow()
    floor, wanted = max(share.floor for share in shares), sum(share.wanted for share in shares)
    return Harvest(_joined(shares), job.goal, floor, wanted, int(efforts.sum()))


def _is_over(job: Job, found: Ints, efforts: Ints) -> bool:
    return bool(found.sum() > job.most_nodes or efforts.sum() > job.most_effort)


def _search_part(job: Job, found: Ints, efforts: Ints, part: Part) -> _Share:
    """Each part keeps its number of nodes in `found` and its effort in `efforts`, so that all can give up together."""
    corpus, goal = job.corpus, job.goal
    grower = Grower(job.alphabet, job.units if goal.top else 0)
    progress, firsts, is_too_long = grower.progress, np.zeros(0, np.int32), False
    try:
        grower.start_at_root(corpus, job.sessions)
        grower.advance(corpus, goal, part.stop, effort=1)
        if part.number:  # every part has found the single items
            progress["found"] = progress["wanted"] = progress["effort"] = 0
        grower.set_tasks(grower.tasks[_dealt(grower.tasks["end"] - grower.tasks["first"], part)])
        firsts = grower.tasks["node"].copy()
        while True:
            found[part.number] = job.most_nodes + 1 if _is_hopeless(grower, job) else progress["found"]
            efforts[part.number] = progress["effort"]
            if not progress["tasks"] or _is_over(job, found, efforts):
                break
            grower.advance(corpus, goal, part.stop)
    except TooLong:
        found[part.number], is_too_long = job.most_nodes + 1, True
    return _Share(grower.nodes, firsts, int(progress["floor"]), int(progress["wanted"]), is_too_long)


def _dealt(sizes: Ints, part: Part) -> Mask:
    """Flag this part's tasks. They are dealt by size, back and forth, so that the parts weigh about the same."""
    turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * part.of)
    mine: Mask = np.minimum(turns, 2 * part.of - 1 - turns) == part.number
    return mine


def _is_hopeless(grower: Grower, job: Job) -> bool:
    """Whether the pattern under way alone has too many subsequences, all of which the search would meet."""
    if not job.question.parts_are_frequent or job.goal.prunes or job.goal.steered or not grower.tasks.size:
        return False
    latest = grower.tasks["node"][-1:].copy()
    may_be = grower.nodes[latest[0]]["size"] >= job.most_nodes.bit_length()
    return bool(may_be) and subsequences(Patterns.at(grower.nodes, latest).steps) > job.most_nodes


def _joined(shares: Sequence[_Share]) -> Nodes:
    """One trie of several that have the same single items, and have each followed some of them."""
    if len(shares) == 1:
        return shares[0].nodes
    shared = 1 + int(shares[0].nodes[0]["children"])
    pieces = [shares[0].nodes]
    for share in shares[1:]:
        nodes, shift = share.nodes, sum(piece.size for piece in pieces) - shared
        nodes["first"] += shift
        nodes["parent"] += np.int32(shift) * (nodes["parent"] >= shared)
        pieces[0][share.firsts] = nodes[share.firsts]
        pieces.append(nodes[shared:])
    size = sum(piece.size for piece in pieces)
    joined = np.empty(2 * size, NODE)[:size]
    np.concatenate([piece.view(np.uint8) for piece in pieces], out=joined.view(np.uint8))
    return joined
