"""What the kinds do alike whose events belong to no track or session."""

from typing import TypeVar

import numpy as np

from trodden.core.arrays import Columns, Ints, Mask
from trodden.core.kind import Kind
from trodden.core.query import Query, Settings
from trodden.core.repeats import value_owners
from trodden.core.runs import Runs

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)


class OwnerlessKind(Kind[S, Q]):
    """Each event is a stretch and a unit of its own."""

    def owners(self, events: Columns) -> Ints:
        return value_owners(events)

    def reach(self, events: Columns, settings: S) -> int:
        return 0

    def stretch_starts(self, events: Columns, owners: Ints, settings: S) -> Mask:
        return np.ones(owners.size, np.bool_)

    def prepare(self, stretches: Runs, settings: S) -> Runs:
        return stretches
