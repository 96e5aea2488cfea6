"""A fresh search: a database in, the trie of its frequent patterns out."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.crew import Crew, Part
from trodden.core.errors import TooManyPatterns
from trodden.core.sessions.corpus import Corpus, encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.goal import Goal
from trodden.core.sessions.grower import Grower, TooLong
from trodden.core.sessions.patterns import Patterns, subsequences
from trodden.core.sessions.question import Question
from trodden.core.sessions.trie import NODE, Nodes
from trodden.core.sessions.walk import can_walk, walk
from trodden.core.vocabulary import Names

_EVENTS_WORTH_A_THREAD = 2000
GIANT = 2**12
QUICKER_UNPRUNED = 2**21
"""Judging a pattern by its sessions takes longer than finding it, so pruning starts only past this many."""


@dataclass(frozen=True, eq=False)
class Found:
    """Frequent patterns, before `select`, the filters and `top`."""

    nodes: Nodes
    names: Names
    goal: Goal
    floor: int = 0
    total: int | None = None
    """The number of wanted patterns, if it is known. Those below `floor` are then not needed, and may be missing."""
    has_holes: bool = False
    """Whether frequent patterns that are not closed may be missing."""
    effort: int = 0


def frequent_only(database: Database, names: Names, least: int) -> tuple[Database, Names]:
    """Without the items that too few sessions hold, and with the others numbered in order of name."""
    frequent = sorted(np.flatnonzero(database.supports(len(names)) >= least).tolist(), key=names.__getitem__)
    codes = np.full(len(names), -1, np.int32)
    codes[frequent] = np.arange(len(frequent))
    return database.recoded(codes), Names([names[code] for code in frequent])


def search(database: Database, names: Names, units: int, question: Question, crew: Crew) -> Found:
    query, matching = question.query, question.matching
    if not matching.adjacent:
        database, names = frequent_only(database, names, query.support_range(units)[0])
    goal = question.goal(units, question.shape(names.code_of))._replace(top=0 if question.needs_all else query.top)
    corpus = encode(database, matching, len(names), np.arange(len(names), dtype=np.int32))
    if question.may_prune:
        with suppress(TooManyPatterns):
            return grown(corpus, names, units, goal, question, min(query.max_patterns, QUICKER_UNPRUNED), crew)
        goal = goal._replace(prunes=True, marks_covered=query.select == "closed")
    return grown(corpus, names, units, goal, question, query.max_patterns, crew)


def grown(
    corpus: Corpus, names: Names, units: int, goal: Goal, question: Question, most_nodes: int, crew: Crew
) -> Found:
    """The trie of a corpus."""
    goal, lengths = goal._replace(may_join=corpus.may_join), np.diff(corpus.starts)
    job = _Job(corpus, np.arange(lengths.size), len(names), units, goal, question, most_nodes)
    giants = np.flatnonzero(lengths >= GIANT)
    if 0 < 4 * giants.size <= goal.tracked and not goal.prunes and can_walk(corpus):
        # Every pattern would scan these few sessions. So the rest is searched as if they held all, and they are added.
        lenient = goal._replace(least=goal.least - giants.size, tracked=goal.tracked - giants.size, top=0)
        with suppress(TooManyPatterns):
            found = _shared_out(job._replace(sessions=np.flatnonzero(lengths < GIANT), goal=lenient), names, crew)
            grower = Grower(len(names), nodes=found.nodes)
            grower.expect_change(len(names), units)
            walk(corpus, giants, goal, grower, crew.flag)
            return replace(found, nodes=grower.nodes, goal=goal)
    return _shared_out(job, names, crew)


def _shared_out(job: _Job, names: Names, crew: Crew) -> Found:
    """Search with the first items dealt out to the threads."""
    goal, question = job.goal, job.question
    found = np.zeros(min(crew.threads, 1 + job.corpus.tokens.size // _EVENTS_WORTH_A_THREAD), np.int64)
    harvests = crew.share(_search_part, job, found, parts=found.size)
    if any(harvest.is_too_long for harvest in harvests):
        raise question.too_long()
    if found.sum() > job.most_nodes:
        raise question.too_many()
    floor = max(harvest.floor for harvest in harvests)
    total = sum(harvest.wanted for harvest in harvests) if goal.top else None
    return Found(_joined(harvests), names, goal, floor, total, goal.prunes, sum(harvest.effort for harvest in harvests))


class _Job(NamedTuple):
    corpus: Corpus
    sessions: Ints
    alphabet: int
    units: int
    goal: Goal
    question: Question
    most_nodes: int


class _Harvest(NamedTuple):
    nodes: Nodes
    firsts: Codes
    """The first items that this part followed."""
    floor: int
    wanted: int
    effort: int
    is_too_long: bool


def _search_part(job: _Job, found: Ints, part: Part) -> _Harvest:
    """Each part keeps its number of nodes in `found`, so that all can give up together."""
    corpus, goal = job.corpus, job.goal
    grower = Grower(job.alphabet, job.units if goal.top else 0)
    progress, firsts, is_too_long = grower.progress, np.zeros(0, np.int32), False
    try:
        grower.start_at_root(corpus, job.sessions)
        grower.advance(corpus, goal, 1, part.stop)
        if part.number:  # every part has found the single items
            progress["found"] = progress["wanted"] = 0
        grower.set_tasks(grower.tasks[_dealt(grower.tasks["end"] - grower.tasks["first"], part)])
        found[part.number], firsts = progress["found"], grower.tasks["node"].copy()
        for _ in grower.rounds(corpus, goal, part.stop):
            found[part.number] = job.most_nodes + 1 if _is_hopeless(grower, job) else progress["found"]
            if found.sum() > job.most_nodes:
                break
    except TooLong:
        found[part.number], is_too_long = job.most_nodes + 1, True
    return _Harvest(
        grower.nodes, firsts, int(progress["floor"]), int(progress["wanted"]), int(progress["effort"]), is_too_long
    )


def _dealt(sizes: Ints, part: Part) -> Mask:
    """Flag this part's tasks. They are dealt by size, back and forth, so that the parts weigh about the same."""
    turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * part.of)
    mine: Mask = np.minimum(turns, 2 * part.of - 1 - turns) == part.number
    return mine


def _is_hopeless(grower: Grower, job: _Job) -> bool:
    """Whether the pattern under way alone has too many subsequences, all of which the search would meet."""
    if not job.question.parts_are_frequent or job.goal.prunes or job.goal.steered:
        return False
    return subsequences(Patterns.at(grower.nodes, grower.tasks["node"][-1:].copy()).steps) > job.most_nodes


def _joined(harvests: Sequence[_Harvest]) -> Nodes:
    """One trie of several that have the same single items, and have each followed some of them."""
    if len(harvests) == 1:
        return harvests[0].nodes
    shared = 1 + int(harvests[0].nodes[0]["children"])
    pieces = [harvests[0].nodes]
    for harvest in harvests[1:]:
        nodes, shift = harvest.nodes, sum(piece.size for piece in pieces) - shared
        nodes["first"] += shift
        nodes["parent"] += np.int32(shift) * (nodes["parent"] >= shared)
        pieces[0][harvest.firsts] = nodes[harvest.firsts]
        pieces.append(nodes[shared:])
    return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(NODE)
