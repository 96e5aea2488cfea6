"""What the Apriori family knows of each length: its frequent sequences of litemsets, or so far only candidates."""

import numpy as np

from trodden.core.arrays import Codes
from trodden.core.errors import TooManyPatterns
from trodden.core.sequences.classic.candidates import join_on_prefix
from trodden.core.sequences.classic.counting import count_pass, supports
from trodden.core.sequences.classic.litemsets import Litemsets
from trodden.core.sequences.classic.run import Level, Run
from trodden.core.sessions.database import Database
from trodden.core.sessions.trie import Nodes

MOST_FROM_UNCOUNTED = 1_000_000
"""Where candidates would breed more than these, they are counted first after all."""


class Ladder:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.litemsets = Litemsets.find(run)
        self.database, singles = self.litemsets.transform_sessions()
        self.counted = {1: singles}
        self.uncounted: dict[int, Codes] = {}

    def has_any(self, length: int) -> bool:
        return bool(self._steps(length).size)

    def _steps(self, length: int) -> Codes:
        return self.counted[length].steps if length in self.counted else self.uncounted[length]

    def generate(self, phase: str, length: int) -> None:
        """Join the frequent sequences that are one shorter if they are known, or else their candidates."""
        run, most = self.run, self.run.question.query.max_patterns
        if length - 1 in self.counted:
            self.uncounted[length] = join_on_prefix(run, phase, self._steps(length - 1), most)
            return
        try:
            self.uncounted[length] = join_on_prefix(run, phase, self._steps(length - 1), min(most, MOST_FROM_UNCOUNTED))
        except TooManyPatterns:
            self.count(phase, length - 1)
            self.generate(phase, length)

    def count(self, phase: str, length: int) -> float:
        """Returns the hit ratio: the share of the candidates that are frequent."""
        candidates = self.uncounted.pop(length)
        self.settle(count_pass(self.run, phase, self.database, candidates))
        return self.counted[length].supports.size / max(1, len(candidates))

    def settle(self, level: Level) -> None:
        self.counted[level.size] = level
        found = sum(known.supports.size for known in self.counted.values())
        self.run.admit(found, level.steps[-1:].ravel())

    def go_backward(self) -> None:
        """From the longest down, drop what lies inside a longer frequent sequence, and count what is left uncounted."""
        longer = Database.of(None)
        for length in sorted(self.counted.keys() | self.uncounted.keys(), reverse=True):
            steps = self._steps(length)
            outside = supports(self.run, longer, steps) == 0
            self.run.note("backward", length, len(steps), len(steps) - int(outside.sum()))
            if length in self.uncounted:
                self.uncounted[length] = steps[outside]
                self.count("backward", length)
            else:
                self.counted[length] = Level(steps[outside], self.counted[length].supports[outside])
                self.run.note("backward", length, frequent=int(outside.sum()))
            longer = longer.followed_by(self._as_sessions(self.counted[length]))

    def _as_sessions(self, level: Level) -> Database:
        steps, starts, _ = self.litemsets.spell([level])
        times = np.cumsum(steps & 1 == 0)
        return self.litemsets.transform(Database(steps >> 1, times, starts, starts[:-1]))

    def trie(self) -> Nodes:
        return self.run.trie(self.litemsets.spell(list(self.counted.values())))
