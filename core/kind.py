"""What a kind of pattern owes the rest of the program, in the order that an event meets it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from trodden.core.arrays import Columns, Ints, Mask
from trodden.core.comparison.periods import compared
from trodden.core.crew import Crew
from trodden.core.events import Completer, Field, Need, Origin
from trodden.core.query import Query, Settings
from trodden.core.result import Result
from trodden.core.runs import Runs, changes
from trodden.core.watch import Watch

if TYPE_CHECKING:
    from trodden.core.snapshot import Snapshot

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)


class Kind(ABC, Generic[S, Q]):
    name: str
    slice_events = 2**62
    """Where `prepare` does much more than copy, how many events it should get at once."""

    # Decoding: what comes of these is stored.

    @abstractmethod
    def fields(self, settings: S, columns: Mapping[str, object]) -> tuple[Field, ...]:
        """The fields to look for in an input with these columns, each given with a sample value."""

    @abstractmethod
    def needs(self, settings: S, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        """What every event must have, given the fields that were found."""

    def completer(self, settings: S, origin: Origin) -> Completer | None:
        """What stamps this origin's events with `seq` and the like, if anything does."""
        return None

    def screen(self, events: pa.Table, settings: S) -> Mapping[str, Mask]:
        """The completed events to reject, by reason; the first that applies counts. Stored events pass it again."""
        return {}

    # The window. It holds text as int32 codes, and `runs.absent` values for nulls; `time` is always there.

    def derive(self, events: pa.Table, settings: S) -> pa.Table:
        """The rows and columns that the window keeps. Rows equal in all of them are one event."""
        return events

    @abstractmethod
    def owners(self, events: Columns) -> Ints:
        """A number for each event, from its own values. Events with different numbers never affect each other."""

    @abstractmethod
    def reach(self, events: Columns, settings: S) -> int:
        """How far in time any of these events, arriving or leaving, can affect its owner's other stretches."""

    def stretch_starts(self, events: Columns, owners: Ints, settings: S) -> Mask:
        """Flag the events that open a stretch: a run that `prepare` can take alone.

        Events are distinct, and sorted by owner, time, and then the values of the other columns by their names.
        """
        return changes(owners)

    @abstractmethod
    def prepare(self, stretches: Runs, settings: S) -> Runs:
        """Make units, each with the origin of its stretch. A column of codes keeps the name it has in the events."""

    def units_of(self, stretches: Runs, settings: S) -> Runs:
        """`prepare`, in slices so small that its temporary arrays stay in the processor's cache."""
        if len(cuts := stretches.cuts(self.slice_events)) == 1:
            return self.prepare(stretches, settings)
        return Runs.concat([self.prepare(stretches.copy_of(start, end), settings) for start, end in cuts])

    # Answers.

    @abstractmethod
    def search(self, snapshot: Snapshot[S], query: Q, crew: Crew) -> Result:
        """The patterns in `snapshot.units(crew)`, whatever order the units are in. `last` is already `since`."""

    def ask(self, snapshot: Snapshot[S], query: Q, crew: Crew) -> Result:
        """`search`, beside an earlier period if the query has `compare`."""
        return compared(self, snapshot, query, crew) if query.compare else self.search(snapshot, query, crew)

    def watch(self, query: Q) -> Watch[S, Q]:
        return Watch(self, query)

    @abstractmethod
    def flat(self, patterns: pa.Table) -> pa.Table:
        """The patterns with one text or number in each cell, for CSV."""

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        """GeoJSON features, for a kind with that format."""
        raise NotImplementedError

    def spmf(self, result: Result) -> Iterable[bytes | memoryview]:
        """SPMF text, for a kind with that format."""
        raise NotImplementedError

    @abstractmethod
    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        """A few events, and options under which mining them runs the kernels that default queries need."""
