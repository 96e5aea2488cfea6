"""A fresh search: a database in, the trie of its frequent patterns out."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from trodden.core.arrays import Ints
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns
from trodden.core.sessions.corpus import Corpus, encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.giants import add_giants, giants_of, has_monster
from trodden.core.sessions.goal import Goal
from trodden.core.sessions.parts import Harvest, Job, shared_out
from trodden.core.sessions.question import Question
from trodden.core.sessions.trie import Nodes
from trodden.core.vocabulary import Names

QUICKER_UNPRUNED = 2**21
"""Judging a pattern by its sessions takes many times longer than finding it, so pruning starts only past this many."""
# The effort of a search in which a pattern may cost any time: for each of max_patterns, each event, and in any case.
_EFFORT_FOR_A_PATTERN, _EFFORT_FOR_AN_EVENT, _EFFORT_AT_LEAST = 600, 1000, 10**8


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
    corpus = encode(database, matching, len(names), np.arange(len(names), dtype=np.int32))
    goal = question.goal(units, question.shape(names.code_of))
    goal = goal._replace(may_join=corpus.may_join, top=0 if question.needs_all else query.top)
    job = Job(corpus, np.arange(len(database)), len(names), units, goal, question, query.max_patterns)
    harvest = _selective(job, crew) if question.may_prune else grown(job, crew)
    total = harvest.wanted if harvest.goal.top else None
    return Found(harvest.nodes, names, harvest.goal, harvest.floor, total, has_holes=harvest.goal.prunes)


def _selective(job: Job, crew: Crew) -> Harvest:
    """Enough of the trie for its closed or maximal patterns: all of it if it is small, or if pruning takes too long."""
    with suppress(TooManyPatterns):
        return grown(job._replace(most_nodes=min(job.most_nodes, QUICKER_UNPRUNED)), crew)
    goal = job.goal._replace(prunes=True, marks_covered=job.question.query.select == "closed")
    try:
        return shared_out(_with_allowance(job._replace(goal=goal, sessions=_shortest_first(job.corpus))), crew)
    except TooManyPatterns:
        if job.most_nodes <= QUICKER_UNPRUNED:
            raise
    return grown(job, crew)


def _with_allowance(job: Job) -> Job:
    effort = _EFFORT_FOR_A_PATTERN * job.most_nodes + _EFFORT_FOR_AN_EVENT * job.corpus.tokens.size
    return job._replace(most_effort=effort + _EFFORT_AT_LEAST)


def _shortest_first(corpus: Corpus) -> Ints:
    """Short sessions soonest rule an insertion out. Ties go by content, so that the effort never depends on arrival."""
    lengths, tokens = np.diff(corpus.starts), corpus.tokens[: corpus.starts[-1]]
    places = np.arange(tokens.size) - np.repeat(corpus.starts[:-1], lengths)
    mixed = (places << 32 | tokens) * 0x2545F4914F6CDD1D
    return np.lexsort((np.add.reduceat((mixed ^ mixed >> 29) ** 2, corpus.starts[:-1]), lengths))


def grown(job: Job, crew: Crew) -> Harvest:
    """The whole trie of a corpus."""
    goal, giants = job.goal, giants_of(job.corpus, job.goal.tracked)
    if giants.size:
        lenient = goal._replace(least=goal.least - giants.size, tracked=goal.tracked - giants.size, top=0)
        with suppress(TooManyPatterns):
            harvest = shared_out(job._replace(sessions=np.delete(job.sessions, giants), goal=lenient), crew)
            add_giants(harvest.nodes, job.corpus, giants, crew)
            return harvest._replace(goal=goal._replace(top=0))
    return shared_out(_with_allowance(job) if has_monster(job.corpus) else job, crew)
