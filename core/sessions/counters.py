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
from trodden.core.sessions.locating import locate
from trodden.core.sessions.parts import Job
from trodden.core.sessions.question import Question
from trodden.core.sessions.search import Found, grown
from trodden.core.sessions.sweeps import plan_recounts
from trodden.core.sessions.trie import UNBOUNDED, Nodes, is_wanted, without_rare
from trodden.core.sessions.walk import can_walk, walk
from trodden.core.vocabulary import Names

# As shares of the threshold: the support down to which children are tracked, in a search and where it costs nothing
# more; and the bound from which a sweep renews a node on its way.
_TRACKED, _TRACKED_IN_ONE_SCAN, _WORN = 0.8, 0.6, 0.92
_THRIFT = 0.4
"""Once a change has taken this share of a build's effort, the rest of it tracks only what is frequent."""
_GROWTH_BEFORE_TIDYING = 3
_MOST_NODES = 12_000_000
_NAMES_QUICK_TO_SORT = 2**15


class NotWorthIt(Exception):
    """A search is cheaper, or the counters would not fit. They are spoilt."""


class Counters:
    def __init__(self, database: Database, names: Names, question: Question, crew: Crew, *, in_haste: bool) -> None:
        """A build `in_haste` does no more than a search, and leaves the nearly frequent patterns to later changes."""
        self._question = question
        self._names = names
        self._shape = question.shape(names.code_of)
        self._index: Index | None = None
        self._most_nodes = min(_MOST_NODES, 2**12 + 16 * question.query.max_patterns)
        self._budget = math.inf
        self.units, self.events = question.units_in(database), database.items.size
        corpus = self._encoded(database)
        if corpus.scanner == WIDE:
            corpus = corpus._replace(ranks=names.ranks)
        self._may_join = corpus.may_join
        sessions, goal = np.arange(len(database)), self._goal(1 if in_haste else _TRACKED)
        built = grown(Job(corpus, sessions, len(names), self.units, goal, question, self._most_nodes), crew)
        self._built_effort = built.effort + 2**18
        self._hold(built.nodes)

    def are_stale(self, names: Names) -> bool:
        """Whether an item of the query has a new code."""
        return self._question.shape(names.code_of) != self._shape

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
        if self._grower.nodes.size > self._tidy_at:
            self._hold(without_rare(self._grower.nodes, self._goal(_TRACKED_IN_ONE_SCAN).tracked))
        units_in, before = self._question.units_in, self._goal(_TRACKED)
        self._grower.expect_change(len(names), self.units + units_in(came))
        self._names, self._budget = names, budget
        self.units += units_in(came) - units_in(went)
        self.events += came.items.size - went.items.size
        change = self._encoded(went.followed_by(came), leaving=len(went))
        self._may_join |= change.may_join
        if self._index:
            self._index.strike(went.origins)
            if not self._index.add(change, came.origins):
                self._index = None
        self._apply(change, crew)
        if (doubtful := self._doubtful(before)).size:
            if not self._index:
                database = everything()
                self._index = Index(self._encoded(database), database.origins)
            self._settle(self._index, doubtful, crew)
        return self._spent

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

    @property
    def _spent(self) -> float:
        return float(self._grower.progress["effort"]) / self._built_effort

    def _hold(self, nodes: Nodes) -> None:
        """Nodes that fade or move stay in the trie, until it has grown enough to be tidied."""
        self._grower = Grower(len(self._names), self.units, nodes)
        self._tidy_at = min(_GROWTH_BEFORE_TIDYING * (nodes.size + 2**10), (nodes.size + 3 * self._most_nodes) // 4)
        _tally_wanted(self._grower.nodes, self._goal(_TRACKED), self._grower.desk.histogram)

    def _goal(self, tracked: float) -> Goal:
        goal = self._question.goal(self.units, self._shape)
        return goal._replace(tracked=math.ceil(tracked * goal.least), may_join=self._may_join)

    def _encoded(self, database: Database, leaving: int = 0) -> Corpus:
        matching, names = self._question.matching, self._names
        corpus = encode(database, matching, len(names), np.zeros(0, np.int32), leaving)
        is_wide = corpus.scanner == WIDE or (self._index and self._index.corpus.scanner == WIDE)
        needs_ranks = corpus.has_window or (is_wide and len(names) <= _NAMES_QUICK_TO_SORT)
        return corpus._replace(ranks=names.ranks) if needs_ranks else corpus

    def _apply(self, change: Corpus, crew: Crew) -> None:
        goal, walks = self._goal(_TRACKED), can_walk(change)
        self._grower.start_at_root(change)
        self._work(change, goal._replace(updates=True, only_bounds=walks), crew)
        if walks:
            walk(change, goal, self._grower, crew.flag)

    def _doubtful(self, before: Goal) -> Codes:
        """The nodes that may have frequent children outside the trie, in order. Some may come twice."""
        grower, goal = self._grower, self._goal(_TRACKED)
        if goal.least < before.least or goal.may_join != before.may_join:
            nodes = np.arange(grower.nodes.size, dtype=np.int32)
        else:
            nodes = np.sort(grower.desk.doubts[: grower.progress["doubts"]])
        return nodes[: _keep_doubtful(grower.nodes, goal, nodes)]

    def _settle(self, index: Index, doubtful: Codes, crew: Crew) -> None:
        searched, scanned = plan_recounts(self._grower.nodes, doubtful, index.corpus.starts[: index.sessions + 1])
        goal = self._goal(_TRACKED)
        self._recount(index, searched, goal._replace(worn=math.ceil(_WORN * goal.least)), crew)
        self._recount(index, scanned, self._goal(_TRACKED_IN_ONE_SCAN), crew)

    def _recount(self, index: Index, targets: Codes, goal: Goal, crew: Crew) -> None:
        # With these two, the histogram takes every wanted pattern and none is forgotten.
        goal = goal._replace(top=UNBOUNDED, most=UNBOUNDED)
        while targets.size:
            targets = targets[locate(index, targets, self._grower, crew.flag) :]
            crew.check()
            self._work(index.corpus, goal, crew)

    def _work(self, corpus: Corpus, goal: Goal, crew: Crew) -> None:
        thrifty = goal._replace(tracked=goal.least, worn=max(goal.worn, goal.least))
        while self._grower.tasks.size:
            self._grower.advance(corpus, thrifty if self._spent > _THRIFT else goal, crew.flag)
            if self._spent > self._budget or self._grower.nodes.size > self._most_nodes:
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
