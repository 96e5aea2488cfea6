"""The readings in a query's time range, with equal ones held once. A standing query keeps them current."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Ints
from trodden.core.crew import Crew
from trodden.core.errors import UsageError
from trodden.core.query import Settings
from trodden.core.ranges.attribute import Attribute
from trodden.core.ranges.columns import MAX_ATTRIBUTES
from trodden.core.ranges.keys import counted
from trodden.core.ranges.options import RangeQuery
from trodden.core.ranges.slots import Slots
from trodden.core.snapshot import Snapshot
from trodden.core.turnover import in_range


class Readings(NamedTuple):
    attributes: dict[str, Attribute]
    """Those that the query mines, by their names without letter case."""
    repeats: Ints
    """For each row, how many readings it stands for."""
    spellings: Counter[str]
    """Of all attributes, with the readings that have each."""

    @staticmethod
    def none() -> Readings:
        return Readings({}, np.zeros(0, np.int64), Counter())

    @staticmethod
    def of(snapshot: Snapshot[Settings], query: RangeQuery, crew: Crew) -> Readings:
        parts = in_range(snapshot.unit_parts(crew), query)
        came = crew.map(lambda units: Slots(units.columns, snapshot.vocabularies), parts)
        return Readings.none().after([], came, query, crew)

    @property
    def number(self) -> int:
        return int(self.repeats.sum())

    @property
    def names(self) -> dict[str, str]:
        """How each attribute is shown: of several spellings, the last in code point order."""
        return {spelling.casefold(): spelling for spelling in sorted(self.spellings)}

    def column(self, name: str) -> Attribute:
        """Also of an attribute that no reading has."""
        return self.attributes.get(name) or Attribute(np.zeros(1, np.complex128), np.zeros(self.repeats.size, np.int32))

    def after(self, went: Sequence[Slots], came: Sequence[Slots], query: RangeQuery, crew: Crew) -> Readings:
        spellings = self.spellings.copy()
        for slots in went:
            spellings.subtract(slots.spellings)
        for slots in came:
            spellings.update(slots.spellings)
        names = sorted({spelling.casefold() for spelling in +spellings if query.mines(spelling)})
        if len(names) > MAX_ATTRIBUTES:
            raise UsageError(
                f"the readings have {len(names):,} attributes; choose up to {MAX_ATTRIBUTES} with attributes"
            )

        def extended(name: str) -> Attribute:
            parts = [Attribute.of(*slots.bounds(name), query.step_of(name)) for slots in (*went, *came)]
            return Attribute.concat([self.column(name), *parts])

        columns = crew.map(extended, names)
        signs = np.repeat(np.array([-1, 1], np.int8), [sum(slots.count for slots in side) for side in (went, came)])
        repeats = np.concatenate([self.repeats, signs])
        codes, repeats = counted([part.codes for part in columns], repeats)
        attributes = {name: part.with_rows(own) for name, part, own in zip(names, columns, codes, strict=True)}
        return Readings(attributes, repeats, +spellings)
