"""The phases that the Apriori family starts with: find the frequent itemsets, and make each an item of its own."""

from dataclasses import dataclass

import numpy as np

from trodden.core.runs import spans, starts_of
from trodden.core.sequences.classic.counting import holders, supports
from trodden.core.sequences.classic.gsp import levels_up_to
from trodden.core.sequences.classic.run import Level, Run, end_to_end
from trodden.core.sessions.database import Database
from trodden.core.sessions.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Litemsets:
    """Numbered from 0, the smaller first."""

    run: Run
    by_size: list[Level]
    all: Patterns

    @staticmethod
    def find(run: Run) -> "Litemsets":
        by_size = levels_up_to(run, "itemsets", max_length=1)
        return Litemsets(run, by_size, end_to_end(by_size))

    def transform_sessions(self) -> tuple[Database, Level]:
        """The sessions in terms of litemsets, and the frequent patterns of one litemset."""
        self.run.note("transform", 1, frequent=self.all.supports.size, scans=1)
        return self.transform(self.run.database), Level.of_singles(self.all.supports)

    def transform(self, database: Database) -> Database:
        """Replace each element with all the litemsets that it holds."""
        if len(self.by_size) == 1:
            return database
        firsts = np.flatnonzero(database.opens(database.times))
        elements = Database(database.items, database.times, np.append(firsts, database.items.size), firsts)
        levels = [Level(steps, supports(self.run, elements, steps)) for steps, _ in self.by_size]
        self.run.make_room(sum(level.supports.sum() for level in levels))
        held, numbered = [], 0
        for level in levels:
            found = holders(self.run, elements, level)
            held.append(found.sessions.astype(np.int64) << 32 | found.patterns + numbered)
            numbered += level.supports.size
        pairs = np.sort(np.concatenate(held))
        events = firsts[pairs >> 32]
        starts = np.searchsorted(events, database.starts)
        return Database(pairs.astype(np.int32), database.times[events], starts, database.origins)

    def spell(self, levels: list[Level]) -> Patterns:
        """Patterns of litemsets, in terms of items again."""
        patterns = end_to_end(levels)
        firsts, sizes = self.all.starts[patterns.steps >> 1], np.diff(self.all.starts)[patterns.steps >> 1]
        return Patterns(self.all.steps[spans(firsts, sizes)], starts_of(sizes)[patterns.starts], patterns.supports)
