"""The support of given sequences, rules or paths: empty counters for just these, to which all sessions are added."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Ints
from trodden.core.comparison.recounter import Identities, Limit, Recount, Recounter, ratios
from trodden.core.crew import Crew
from trodden.core.jit import kernel
from trodden.core.runs import starts_of
from trodden.core.sessions.corpus import encode
from trodden.core.sessions.database import Database
from trodden.core.sessions.grower import Grower, TooLong
from trodden.core.sessions.kind import SessionKind
from trodden.core.sessions.options import PatternQuery, SessionSettings
from trodden.core.sessions.patterns import Patterns
from trodden.core.sessions.question import Question
from trodden.core.sessions.trie import Nodes, child
from trodden.core.snapshot import Snapshot
from trodden.core.vocabulary import Names

Elements = Sequence[Sequence[str]]


class SessionRecounter(Recounter[SessionSettings, PatternQuery]):
    identity = ("items", "elements", "if", "then")

    def __init__(self, kind: SessionKind[Any]) -> None:
        self._kind = kind

    def recount(
        self, snapshot: Snapshot[SessionSettings], query: PatternQuery, patterns: Identities, crew: Crew
    ) -> Recount:
        question = self._kind.question(query)
        database = self._kind.database(snapshot.units(crew), snapshot.settings, query)
        units, names = question.units_in(database), snapshot.names("item")
        if question.min_confidence:
            sides = [pattern[side] for side in ("if", "then") for pattern in patterns]
            premises, supports = np.split(_supports(sides, database, names, question, crew), 2)
            return Recount(pa.table({"support": supports, "confidence": ratios(supports, premises)}), units)
        spelled = [pattern.get("elements") or [[item] for item in pattern["items"]] for pattern in patterns]
        supports = _supports(spelled, database, names, question, crew)
        return Recount(pa.table({"support": supports, "share": ratios(supports, units)}), units)

    def limits(self, query: PatternQuery, units: int) -> dict[str, Limit]:
        confidence = self._kind.question(query).min_confidence
        limits = {"support": Limit(*query.support_range(units), step=1)}
        return limits | {"confidence": Limit(float(confidence))} if confidence else limits


def _supports(spelled: Sequence[Elements], database: Database, names: Names, question: Question, crew: Crew) -> Ints:
    supports = np.zeros(len(spelled), np.int64)
    if not spelled or not len(database):
        return supports
    items = sorted({item for elements in spelled for element in elements for item in element})
    codes = {item: code for code, item in enumerate(items)}
    steps = [[2 * codes[item] + (at > 0) for element in p for at, item in enumerate(element)] for p in spelled]
    patterns = Patterns(np.concatenate(steps, dtype=np.int32), starts_of(np.array(list(map(len, steps)))), supports)
    # Another item breaks a path, so there it keeps a code.
    other = len(items) if question.matching.adjacent else -1
    database = database.recoded(np.array([codes.get(names[code], other) for code in range(len(names))], np.int32))
    alphabet = len(items) + 1
    corpus = encode(database, question.matching, alphabet, np.arange(alphabet, dtype=np.int32))
    goal = question.goal(len(database), question.shape(Names(items).code_of))._replace(updates=True)
    nodes = patterns.trie(goal.shape)
    nodes["bound"][nodes["children"] > 0] = 0  # a change reaches only the children of bounded nodes
    grower = Grower(alphabet, nodes=nodes)
    grower.expect_change(alphabet, question.units_in(database))
    grower.start_at_root(corpus)
    try:
        for _ in grower.rounds(corpus, goal, crew.flag):
            pass
    except TooLong:
        raise question.too_long() from None
    _look_up(grower.nodes, patterns)
    return supports


@kernel
def _look_up(nodes: Nodes, patterns: Patterns) -> None:
    for pattern in range(patterns.supports.size):
        node = 0
        for at in range(patterns.starts[pattern], patterns.starts[pattern + 1]):
            node = child(nodes, node, patterns.steps[at])
        patterns.supports[pattern] = nodes[node]["support"]
