"""Measuring given patterns, frequent or not. Each kind has its way, as RECOUNTER in its module `recount`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Floats, Ints
from trodden.core.crew import Crew
from trodden.core.query import Query, Settings

if TYPE_CHECKING:
    from trodden.core.snapshot import Snapshot

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)
_MARGIN = 0.2


class Recount(NamedTuple):
    measures: pa.Table
    """A row for each pattern. The first column is the one that makes it frequent."""
    units: int


class Limit(NamedTuple):
    """The range in which a query wants one measure, both ends included."""

    least: float
    most: float = math.inf
    step: float = 0
    """The smallest change that the measure can make."""

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.most

    def is_far_from(self, value: float) -> bool:
        """Whether a value is further out than one that hovers at an end would get."""
        below, above = (max(self.step, end * _MARGIN) for end in (self.least, self.most))
        return value == 0 or not self.least - below <= value <= self.most + above


class Recounter(ABC, Generic[S, Q]):
    identity: tuple[str, ...]
    """The columns that say which pattern a row is. An answer may have only some of them."""
    has_travel_times = False

    @abstractmethod
    def recount(self, snapshot: Snapshot[S], query: Q, patterns: pa.Table, crew: Crew) -> Recount:
        """Measure patterns that were found at some other time. Only their `identity` columns are read."""

    def recount_earlier(self, snapshot: Snapshot[S], now: Q, then: Q, patterns: pa.Table, crew: Crew) -> Recount:
        """Measure under one query the patterns that another has found."""
        return self.recount(snapshot, then, patterns, crew)

    @abstractmethod
    def limits(self, query: Q, units: int) -> dict[str, Limit]:
        """By measure."""

    def identities(self, patterns: pa.Table) -> pa.Table:
        return patterns.select([name for name in self.identity if name in patterns.column_names])


def recounter_of(kind: str) -> Recounter[Any, Any]:
    return cast("Recounter[Any, Any]", import_module(f"trodden.core.{kind}.recount").RECOUNTER)


def ratios(parts: Ints | Floats, wholes: Ints | int) -> pa.Array:
    """Null where there is no whole."""
    return pa.array(parts / np.maximum(wholes, 1), mask=np.broadcast_to(np.equal(wholes, 0), parts.shape))
