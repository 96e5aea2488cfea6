"""Counters that keep the frequent patterns exact while sessions come and go.

The trie holds the exact support of each frequent pattern and of its children that are nearly frequent. A node's bound
covers its other children. Only when a bound reaches the threshold are the node's sessions looked at again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.crew import Crew
from trodden.core.jit import kernel
from trodden.core.sessions.corpus import Corpus, encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.goal import Goal, may_lack_children
from trodden.core.sessions.grower import Grower
from trodden.core.sessions.index import Index
from trodden.core.sessions.question import Question
from trodden.core.sessions.search import Found, grown
from trodden.core.sessions.trie import Nodes, is_wanted
from trodden.core.vocabulary import Names

# The shares of the threshold down to which children are tracked. The first is high, to keep a build near a search.
_TRACKED_AT_BUILD = 0.8
_TRACKED_AT_RECOUNT = 0.5
_MOST_NODES = 2**23


class NotWorthIt(Exception):
    """A search is cheaper, or the counters would not fit. They are spoilt."""


class Counters:
    def __init__(self, database: Database, names: Names, question: Question, crew: Crew) -> None:
        self._question = question
        self._names = names
        self._index: Index | None = None
        self._most_nodes = min(_MOST_NODES, 2**12 + 16 * question.query.max_patterns)
        self.units, self.events = question.units_in(database), database.items.size
        corpus = encode(database, question.matching, len(names), names.ranks)
        self._may_join = corpus.may_join
        goal = self._goal(_TRACKED_AT_BUILD)
        built = grown(corpus, names, self.units, goal, question, self._most_nodes, crew)
        self._grower = Grower(len(names), nodes=built.nodes)
        self._built_nodes, self._built_effort, self._shape = built.nodes.size, built.effort, goal.shape

    def are_stale(self, names: Names) -> bool:
        """Whether an item of the query has a new code."""
        return self._question.shape(names.code_of) != self._shape

    @property
    def are_overgrown(self) -> bool:
        """Nodes stay when their patterns fade, until the counters are built anew."""
        return self._grower.nodes.size > 2 * self._built_nodes + 2**12

    def update(
        self,
        went: Database,
        came: Database,
        names: Names,
        everything: Callable[[], Database],
        budget: float,
        crew: Crew,
    ) -> None:
        """Apply a change, at no more than `budget` times the effort of the build."""
        question, grower = self._question, self._grower
        self._names = names
        self.units += question.units_in(came) - question.units_in(went)
        self.events += came.items.size - went.items.size
        grower.widen(len(names))
        grower.progress["effort"] = -min(budget * (self._built_effort + 2**16), 2**62)
        change = self._encoded(went.followed_by(came), leaving=len(went))
        self._may_join |= change.may_join
        if self._index:
            self._index.strike(went.origins)
            if not self._index.add(change, came.origins):
                self._index = None
        goal = self._goal(_TRACKED_AT_RECOUNT)
        grower.start_at_root(change)
        self._work(change, goal._replace(updates=True), crew)
        doubtful = np.empty(grower.nodes.size, np.int32)
        doubtful = doubtful[: _list_doubtful(grower.nodes, goal, doubtful)]
        # A recount moves the node's children, so they go first.
        doubtful = doubtful[np.argsort(-grower.nodes["size"][doubtful], kind="stable")]
        while doubtful.size:
            if not self._index:
                database = everything()
                self._index = Index(self._encoded(database), database.origins)
            doubtful = doubtful[self._index.locate(doubtful, grower, crew.flag) :]
            crew.check()
            self._work(self._index.corpus, goal, crew)

    def found(self) -> Found:
        question, nodes, goal = self._question, self._grower.nodes, self._goal(1)
        histogram = np.zeros(nodes["support"][nodes[0]["first"] :][: nodes[0]["children"]].max(initial=0) + 1, np.int64)
        if _take_census(nodes, goal, histogram) > question.query.max_patterns:
            raise NotWorthIt
        if question.needs_all or not question.query.top:
            return Found(nodes, self._names, goal)
        at_least = histogram[::-1].cumsum()
        floor = histogram.size - 1 - int(np.searchsorted(at_least, question.query.top))
        return Found(nodes, self._names, goal, floor, int(at_least[-1]))

    def _goal(self, tracked: float) -> Goal:
        goal = self._question.goal(self.units, self._question.shape(self._names.code_of))
        return goal._replace(tracked=math.ceil(tracked * goal.least), may_join=self._may_join)

    def _encoded(self, database: Database, leaving: int = 0) -> Corpus:
        matching = self._question.matching
        ranks = self._names.ranks if matching.timing.element_window else np.zeros(0, np.int32)
        return encode(database, matching, len(self._names), ranks, leaving)

    def _work(self, corpus: Corpus, goal: Goal, crew: Crew) -> None:
        for _ in self._grower.rounds(corpus, goal, crew.flag):
            if self._grower.progress["effort"] > 0 or self._grower.nodes.size > self._most_nodes:
                raise NotWorthIt


@kernel
def _list_doubtful(nodes: Nodes, goal: Goal, doubtful: Codes) -> int:
    count = 0
    for index in range(nodes.size):
        doubtful[count] = index
        count += may_lack_children(goal, nodes, index)
    return count


@kernel
def _take_census(nodes: Nodes, goal: Goal, histogram: Ints) -> int:
    """Count the wanted patterns by support, and return the number of frequent ones."""
    frequent = 0
    for index in range(1, nodes.size):
        support = nodes[index]["support"]
        is_frequent = support >= goal.least
        frequent += is_frequent
        histogram[support] += is_frequent & (support <= goal.most) & is_wanted(nodes, index, goal.shape)
    return frequent
