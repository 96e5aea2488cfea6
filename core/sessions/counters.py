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
from trodden.core.sessions.corpus import WIDE, Corpus, encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.goal import Goal, may_lack_children
from trodden.core.sessions.grower import Grower
from trodden.core.sessions.index import Index
from trodden.core.sessions.question import Question
from trodden.core.sessions.search import Found, grown
from trodden.core.sessions.sweeps import plan_sweeps
from trodden.core.sessions.trie import UNBOUNDED, Nodes, is_wanted
from trodden.core.sessions.walk import can_walk, walk
from trodden.core.vocabulary import Names

# The shares of the threshold down to which children are tracked. The first is high, to keep a build near a search.
_TRACKED_AT_BUILD = 0.8
_TRACKED_AT_RECOUNT = 0.7
_MOST_NODES = 12_000_000
_NAMES_QUICK_TO_SORT = 2**15


class NotWorthIt(Exception):
    """A search is cheaper, or the counters would not fit. They are spoilt."""


class Counters:
    def __init__(self, database: Database, names: Names, question: Question, crew: Crew) -> None:
        self._question = question
        self._names = names
        self._shape = question.shape(names.code_of)
        self._index: Index | None = None
        self._most_nodes = min(_MOST_NODES, 2**12 + 16 * question.query.max_patterns)
        self.units, self.events = question.units_in(database), database.items.size
        self._sessions = len(database)
        corpus = self._encoded(database)
        if corpus.scanner == WIDE:
            corpus = corpus._replace(ranks=names.ranks)
        self._may_join = corpus.may_join
        built = grown(corpus, names, self.units, self._goal(_TRACKED_AT_BUILD), question, self._most_nodes, crew)
        self._grower = Grower(len(names), self.units, built.nodes)
        self._built_nodes, self._built_effort = built.nodes.size, built.effort + 2**18
        _tally_wanted(self._grower.nodes, built.goal, self._grower.desk.histogram)

    def are_stale(self, names: Names) -> bool:
        """Whether an item of the query has a new code."""
        return self._question.shape(names.code_of) != self._shape

    @property
    def are_overgrown(self) -> bool:
        """Nodes stay when their patterns fade, until the counters are built anew."""
        return self._grower.nodes.size > min(
            4 * self._built_nodes + 2**12, (self._built_nodes + 3 * self._most_nodes) // 4
        )

    def update(
        self,
        went: Database,
        came: Database,
        names: Names,
        everything: Callable[[], Database],
        budget: float,
        crew: Crew,
    ) -> float:
        """Apply a change. Returns the effort that it took, which like the budget is a multiple of the build's."""
        question, grower, before = self._question, self._grower, self._goal(_TRACKED_AT_RECOUNT)
        grower.expect_change(len(names), self.units + question.units_in(came))
        self._names = names
        self.units += question.units_in(came) - question.units_in(went)
        self._sessions += len(came) - len(went)
        self.events += came.items.size - went.items.size
        grower.progress["effort"] = start = -int(min(budget * self._built_effort, 2**62))
        change = self._encoded(went.followed_by(came), leaving=len(went))
        self._may_join |= change.may_join
        if self._index:
            self._index.strike(went.origins)
            if not self._index.add(change, came.origins):
                self._index = None
        goal = self._goal(_TRACKED_AT_RECOUNT)
        self._apply(change, goal, crew)
        if goal.least < before.least or goal.may_join != before.may_join:
            doubtful = self._doubtful(np.arange(grower.nodes.size, dtype=np.int32), goal)
        else:
            doubtful = self._doubtful(np.unique(grower.desk.doubts[: grower.progress["doubts"]]), goal)
        if doubtful.size:
            if not self._index:
                database = everything()
                self._index = Index(self._encoded(database), database.origins)
            self._settle(self._index, doubtful, goal, crew)
        return float(grower.progress["effort"] - start) / self._built_effort

    def found(self) -> Found:
        query, nodes = self._question.query, self._grower.nodes
        goal = self._question.goal(self.units, self._shape)
        if (
            nodes.size > query.max_patterns
            and np.count_nonzero(nodes["support"][1:] >= goal.least) > query.max_patterns
        ):
            raise NotWorthIt
        at_least = self._grower.desk.histogram[goal.least : goal.most + 1][::-1].cumsum()
        if self._question.needs_all or not query.top or not at_least.size:
            return Found(nodes, self._names, goal)
        floor = goal.least + at_least.size - 1 - int(np.searchsorted(at_least, query.top))
        return Found(nodes, self._names, goal, floor, int(at_least[-1]))

    def _goal(self, tracked: float) -> Goal:
        goal = self._question.goal(self.units, self._shape)
        return goal._replace(tracked=math.ceil(tracked * goal.least), may_join=self._may_join)

    def _encoded(self, database: Database, leaving: int = 0) -> Corpus:
        matching, names = self._question.matching, self._names
        corpus = encode(database, matching, len(names), np.zeros(0, np.int32), leaving)
        is_wide = corpus.scanner == WIDE or (self._index and self._index.corpus.scanner == WIDE)
        needs_ranks = corpus.has_window or (is_wide and len(names) <= _NAMES_QUICK_TO_SORT)
        return corpus._replace(ranks=names.ranks) if needs_ranks else corpus

    def _apply(self, change: Corpus, goal: Goal, crew: Crew) -> None:
        grower, walks = self._grower, can_walk(change)
        grower.start_at_root(change)
        self._work(change, goal._replace(updates=True, only_bounds=walks), crew)
        if walks:
            walk(change, np.arange(change.starts.size - 1), goal, grower, crew.flag)

    def _doubtful(self, chosen: Codes, goal: Goal) -> Codes:
        return chosen[: _keep_doubtful(self._grower.nodes, goal, chosen)]

    def _settle(self, index: Index, doubtful: Codes, goal: Goal, crew: Crew) -> None:
        """Look at the sessions of each node that may have frequent children outside the trie."""
        # With these two, the histogram takes every wanted pattern and none is forgotten.
        whole = goal._replace(top=UNBOUNDED, most=UNBOUNDED)
        for may_sample in (index.corpus.scanner <= WIDE, False):
            if not doubtful.size:
                return
            targets = plan_sweeps(self._grower.nodes, doubtful, self._sessions, self.events)
            nodes = self._grower.nodes[targets]
            # A pattern that has just become frequent has no frequent child, if a few of its sessions lack each step.
            enough = 4 * (nodes["support"].astype(np.int64) - goal.least + 1) + goal.least // 8
            is_new = may_sample & (nodes["bound"] == UNBOUNDED) & (2 * enough < nodes["support"])
            self._recount(index, targets[~is_new], np.full(targets.size, UNBOUNDED), whole, crew)
            self._recount(index, targets[is_new], enough[is_new], goal._replace(tracked=UNBOUNDED), crew)
            self._grower.nodes["bound"][targets[is_new]] += (nodes["support"] - enough)[is_new]
            doubtful = self._doubtful(targets[is_new], goal)

    def _recount(self, index: Index, targets: Codes, enough: Ints, goal: Goal, crew: Crew) -> None:
        while targets.size:
            done = index.locate(targets, enough, self._grower, crew.flag)
            crew.check()
            self._work(index.corpus, goal, crew)
            targets, enough = targets[done:], enough[done:]

    def _work(self, corpus: Corpus, goal: Goal, crew: Crew) -> None:
        for _ in self._grower.rounds(corpus, goal, crew.flag):
            if self._grower.progress["effort"] > 0 or self._grower.nodes.size > self._most_nodes:
                raise NotWorthIt


@kernel
def _keep_doubtful(nodes: Nodes, goal: Goal, chosen: Codes) -> int:
    count = 0
    for index in chosen:
        chosen[count] = index
        count += may_lack_children(goal, nodes, index)
    return count


@kernel
def _tally_wanted(nodes: Nodes, goal: Goal, histogram: Ints) -> None:
    for index in range(1, nodes.size):
        histogram[nodes[index]["support"]] += is_wanted(nodes, index, goal.shape)
