"""A fresh search: a database in, the trie of its frequent patterns out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Ints, Mask
from trodden.core.crew import Crew, Part
from trodden.core.errors import TooManyPatterns
from trodden.core.sessions.corpus import Corpus, encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.grower import Grower, TooLong
from trodden.core.sessions.growth import Goal
from trodden.core.sessions.patterns import Patterns
from trodden.core.sessions.question import Question
from trodden.core.sessions.trie import NODE, Nodes
from trodden.core.vocabulary import Names

_EVENTS_WORTH_A_THREAD = 2000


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
    goal = question.goal(units, question.shape(names.code_of))._replace(
        top=0 if question.needs_all else query.top,
        prunes=question.may_prune,
        marks_covered=query.select == "closed",
    )
    ranks = np.arange(len(names) if matching.timing.element_window else 0, dtype=np.int32)
    corpus = encode(database, matching, len(names), ranks)
    parts = min(crew.threads, 1 + database.items.size // _EVENTS_WORTH_A_THREAD)
    job = _Job(corpus, len(names), units, goal, question, np.zeros(parts, np.int64))
    harvests = crew.share(_search_part, job, parts=parts)
    if job.found.sum() > query.max_patterns:
        raise question.too_many()
    found = Found(_joined(harvests), names, goal, has_holes=goal.prunes, effort=sum(h.effort for h in harvests))
    return (
        replace(found, floor=max(h.floor for h in harvests), total=sum(h.wanted for h in harvests))
        if goal.top
        else found
    )


class _Job(NamedTuple):
    corpus: Corpus
    alphabet: int
    units: int
    goal: Goal
    question: Question
    found: Ints
    """By part, so that all can give up together."""


class _Harvest(NamedTuple):
    nodes: Nodes
    firsts: Ints
    """The first items that this part followed."""
    floor: int
    wanted: int
    effort: int


def _search_part(job: _Job, part: Part) -> _Harvest:
    corpus, goal, question = job.corpus, job.goal, job.question
    grower = Grower(job.alphabet, job.units if goal.top else 0)
    progress = grower.progress
    try:
        grower.start_at_root(corpus)
        grower.advance(corpus, goal, 1, part.stop)
        if part.number:  # every part has found the single items
            progress["found"] = progress["wanted"] = 0
        tasks = grower.tasks[_dealt(grower.tasks["end"] - grower.tasks["first"], part)]
        grower.set_tasks(tasks)
        job.found[part.number] = progress["found"]
        for _ in grower.rounds(corpus, goal, part.stop):
            job.found[part.number] = progress["found"]
            if job.found.sum() > question.query.max_patterns or _is_hopeless(grower, goal, question):
                raise question.too_many()
    except (TooLong, TooManyPatterns) as error:
        job.found[part.number] = question.query.max_patterns + 1
        raise question.too_long() if isinstance(error, TooLong) else error from None
    return _Harvest(grower.nodes, tasks["node"], *(int(progress[name]) for name in ("floor", "wanted", "effort")))


def _dealt(sizes: Ints, part: Part) -> Mask:
    """Flag this part's tasks. They are dealt by size, back and forth, so that the parts weigh about the same."""
    turns = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * part.of)
    mine: Mask = np.minimum(turns, 2 * part.of - 1 - turns) == part.number
    return mine


def _is_hopeless(grower: Grower, goal: Goal, question: Question) -> bool:
    """Whether the longest pattern under way alone has too many subsequences, all of which the search would meet."""
    if not question.parts_are_frequent or goal.prunes or goal.steered or not grower.tasks.size:
        return False
    distinct, before = 1, dict[int, int]()
    for item in (Patterns.at(grower.nodes, grower.tasks["node"][-1:].astype(np.int32)).steps >> 1).tolist():
        distinct, before[item] = 2 * distinct - before.get(item, 0), distinct
    return distinct - 1 > question.query.max_patterns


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
