"""What `funnel` and `flow` share. Each session adds to their counts by itself, so a refresh subtracts the sessions that
left or changed and adds those that came, and a search is the same from nothing.

Under `by`, counts are kept for each group. A group is the number that a value got when it was first met, from 1.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import no_such_row
from trodden.core.answering.split import MOST_RECOUNTED_VALUES, Groups, codes_by, too_many_values
from trodden.core.arrays import Ints, Mask, Runs
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Counters, Recount, Result, View
from trodden.core.sequences.database import SequenceDatabase
from trodden.core.sequences.items import items_named
from trodden.core.sequences.options import PatternQuery, SessionSettings
from trodden.core.sequences.sessions import first_rows, numbered_sessions, only
from trodden.core.sequences.text import plain_columns
from trodden.core.sequences.views.sessions import listed
from trodden.core.sequences.views.tallies import Tally
from trodden.core.window.dictionary import Names
from trodden.core.window.snapshot import Delta, Snapshot

DEPTH_BITS = 7
"""The first word of a key is a group, and below that this many bits for a number of steps."""
_MOST_GROUPS = 2**13
"""Groups whose sessions have all left count too, until the next build."""


class SessionCounts(Counters[SessionSettings, PatternQuery]):
    def __init__(self) -> None:
        self.tally = Tally()
        self._groups = np.zeros(0, np.int64)
        """By a value's code plus 1; 0 if it has none yet."""
        self._codes = np.full(1, -1)
        """By group."""

    @abstractmethod
    def count(self, database: SequenceDatabase, groups: Ints, names: Names, sign: int) -> None:
        """Add sessions, or with a sign of -1 subtract them. Without `by`, all are in group 0."""

    @abstractmethod
    def recount(self, rows: pa.Table) -> Recount: ...

    def build(self, snapshot: Snapshot[SessionSettings], query: PatternQuery, executor: SearchExecutor) -> None:
        type(self).__init__(self)
        self.snapshot, self.query = snapshot, query
        for units in snapshot.unit_parts_in_turn(executor):
            executor.check()
            if not self._add(units, snapshot, query, 1):
                raise too_many_values(query, self._codes.size - 1)

    def apply(self, delta: Delta[SessionSettings, PatternQuery], executor: SearchExecutor) -> bool:
        self.snapshot, self.query = delta.new, delta.new_query
        return all(self._add(Runs.concat(parts), snapshot, query, sign) for sign, parts, snapshot, query in delta.sides)

    def _add(self, units: Runs, snapshot: Snapshot[SessionSettings], query: PatternQuery, sign: int) -> bool:
        """Return False if there are too many groups."""
        database = counted_sessions(units, snapshot, query)
        groups = np.zeros(len(database), np.int64)
        if query.by:
            codes = codes_by(units, snapshot, query)
            groups = self._groups_of(codes if codes.size == len(database) else codes[database.origins])
        if fits := self._codes.size <= _MOST_GROUPS:
            self.count(database, groups, snapshot.names("item"), sign)
        return fits

    def _groups_of(self, codes: Ints) -> Ints:
        places = codes + 1
        if (missing := places.max(initial=0) + 1 - self._groups.size) > 0:
            self._groups = np.pad(self._groups, (0, missing))
        if (groups := self._groups[places]).all():
            return groups
        new = np.flatnonzero(np.bincount(places[groups == 0]))
        self._groups[new] = self._codes.size + np.arange(new.size)
        self._codes = np.append(self._codes, new - 1)
        return self._groups[places]

    @property
    def all_groups(self) -> Ints:
        return np.arange(self._codes.size)

    def labelled(self, groups: Ints) -> Groups:
        """Return the values of these groups, which must have sessions."""
        if groups.size > MOST_RECOUNTED_VALUES:
            raise too_many_values(self.query, groups.size)
        return Groups.of_codes(self._codes[groups], self.snapshot, self.query)


def counted_sessions(units: Runs, snapshot: Snapshot[SessionSettings], query: PatternQuery) -> SequenceDatabase:
    database = numbered_sessions(units, snapshot.settings, query)
    if query.contains:
        return only(database, first_rows(database, items_named(query.contains, snapshot.names("item"))) >= 0)
    return database


class CountingView(View[SessionSettings, PatternQuery]):
    splits_itself = True
    rows: str
    """What its rows are called in a message."""

    @abstractmethod
    def incremental(self, query: PatternQuery) -> SessionCounts: ...

    @abstractmethod
    def members(self, database: SequenceDatabase, names: Names, query: PatternQuery) -> Mask | None:
        """Flag the sessions that the row with the id `query.behind` counts, or return None if there is no such row."""

    def search(self, snapshot: Snapshot[SessionSettings], query: PatternQuery, executor: SearchExecutor) -> Result:
        (counts := self.incremental(query)).build(snapshot, query, executor)
        return counts.result(executor)

    def recount(
        self, snapshot: Snapshot[SessionSettings], query: PatternQuery, patterns: pa.Table, executor: SearchExecutor
    ) -> Recount:
        (counts := self.incremental(query)).build(snapshot, replace(query, by=None), executor)
        return counts.recount(patterns)

    def behind(self, snapshot: Snapshot[SessionSettings], query: PatternQuery, executor: SearchExecutor) -> Result:
        units = snapshot.units(executor)
        database = counted_sessions(units, snapshot, query) if units else SequenceDatabase.of(None)
        if (members := self.members(database, snapshot.names("item"), query)) is None:
            raise no_such_row(self.rows, query)
        return listed(units, database, members, snapshot, query)

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        return plain_columns(patterns)
