"""The whole contract between a kind of pattern and the rest of the program.

A kind subclasses `Kind`, and each further view of it `View`. Either may give `Counters`, which keep a standing query
current, and a kind may give a `Predictor`.
docs/example_kind.py is a complete example.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Columns, Floats, Ints, Mask, Runs, changes
from trodden.core.events import Field, Need, Origin, SequenceNumberer
from trodden.core.executor import SearchExecutor
from trodden.core.options.common import Query, Settings, SupportQuery
from trodden.core.window.tables import UNITS, Table

if TYPE_CHECKING:  # these load Numba, which commands that only read a config or a store do without
    from trodden.core.window.snapshot import Delta, Snapshot

S = TypeVar("S", bound=Settings)
Q = TypeVar("Q", bound=Query)

UNKNOWN = -(2**62)
"""The symbol that a prediction uses for a name that no event has."""
_HOVER_MARGIN = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """What a search finds."""

    patterns: pa.Table
    """Best first and cut to `top`. Each row is one JSON pattern: lists are arrays, structs and maps are objects."""
    total: int
    """How many there are before `top`."""
    units: int
    """How many trips, sessions, instances or readings the shares refer to."""
    notes: tuple[str, ...] = ()
    """Sentences for the user, such as why there are no patterns."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """Further JSON for the answer's envelope."""
    longitude: float | None = None
    """Roughly where the data is, if known, by which an answer says that UTC is far from the local time."""
    is_planar: bool = False
    """Whether positions are on a plane of the user's own, and not in degrees."""
    refreshed_by: Literal["searched", "counted", "rebuilt", "unchanged"] = "searched"
    """How a standing query came by this result."""
    memo: object = None
    """What the search has lent to the window (`Snapshot.lend`), and so stays there for as long as this result lives."""


class Recount(NamedTuple):
    """The measures of given patterns, whether they are frequent or not."""

    measures: pa.Table
    """A row for each pattern. The first column is the measure that makes a pattern frequent."""
    units: int


class Limit(NamedTuple):
    """The range in which a query wants one measure, both ends included."""

    least: float
    most: float = math.inf
    step: float = 0
    """The smallest change that the measure can make."""

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.most

    @staticmethod
    def margin(end: float) -> float:
        """Return how far a value may be past a threshold, and still only hover around it."""
        return abs(end) * _HOVER_MARGIN

    def is_far_from(self, value: float) -> bool:
        """Tell whether a value is further out of range than one that merely hovers around an end would get."""
        below, above = (max(self.step, self.margin(end)) for end in (self.least, self.most))
        return value == 0 or not self.least - below <= value <= self.most + above


class View(ABC, Generic[S, Q]):
    """One way to list what a snapshot holds, such as routes, stops or trips. Its rows are a result's `patterns`."""

    identity: tuple[str, ...]
    """The columns of a result that say which pattern a row is. A result may have only some of them."""
    has_travel_times = False
    splits_itself = False
    """Whether `search` adds the column `by`. If not, that is made from `recount`."""

    # Searching. By now `last` is turned into `since`, and the snapshot shows only what `where` leaves.

    @abstractmethod
    def search(self, snapshot: Snapshot[S], query: Q, executor: SearchExecutor) -> Result:
        """Find the patterns in `snapshot.units(executor)`. The result must not depend on the order of the units."""

    def recount(self, snapshot: Snapshot[S], query: Q, patterns: pa.Table, executor: SearchExecutor) -> Recount:
        """Measure patterns that were found at another time, of which only the `identity` columns may be read.

        Reports use this to learn whether a pattern has faded, and `compare` to measure the earlier period.
        `by` calls it for each value. Only a view whose entry says that it has no counts can do without.
        """
        raise NotImplementedError

    def recount_earlier(
        self, snapshot: Snapshot[S], now: Q, then: Q, patterns: pa.Table, executor: SearchExecutor
    ) -> Recount:
        """Measure under the query `then` the patterns that the query `now` has found."""
        return self.recount(snapshot, then, patterns, executor)

    def limits(self, query: Q, units: int) -> dict[str, Limit]:
        """Return the range that the query sets for each of the measures that `recount` gives."""
        return {"support": Limit(*query.support_range(units), step=1)} if isinstance(query, SupportQuery) else {}

    def behind(self, snapshot: Snapshot[S], query: Q, executor: SearchExecutor) -> Result:
        """List what the row with the id `query.behind` counted, as rows of the view `query.view`."""
        raise NotImplementedError

    def identities(self, patterns: pa.Table) -> pa.Table:
        return patterns.select([name for name in self.identity if name in patterns.column_names])

    def successors(self, query: Q, known: Iterable[Mapping[str, Any]], new: pa.Table) -> dict[int, int]:
        """Say which new rows are known ones whose identity has shifted, as the number in `known` for each such row."""
        return {}

    def incremental(self, query: Q) -> Counters[S, Q] | None:
        """Return new, empty counters for this standing query, or None if it is to be searched each time."""
        return None

    # Output.

    @abstractmethod
    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        """Return the patterns with one text or number in each column."""

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        """Return the GeoJSON features, for a view whose entry lists that format."""
        raise NotImplementedError

    def geojson(self, result: Result, executor: SearchExecutor) -> Iterable[dict[str, Any]]:
        """Return `features`. A view that needs another search to find them overrides this instead."""
        return self.features(result)

    def spmf(self, result: Result) -> Iterable[bytes | memoryview]:
        """Return the SPMF text, for a view whose entry lists that format."""
        raise NotImplementedError

    def instance_maps(self, result: Result, executor: SearchExecutor) -> object | None:
        """Return JSON that says where each pattern occurs, if the page needs more for its map than the patterns."""
        return None


class Kind(View[S, Q]):
    """A kind of pattern: how its events are decoded and become units, and the default view, which lists its patterns.

    The methods are in the order in which an event meets them.
    """

    name: str
    has_open_fields = False
    """Whether `fields` makes its fields from the input's own columns, and has no fixed list."""
    slice_events = 2**62
    """How many events `prepare` should get at once. Lower it if `prepare` does much more than copy."""

    # Decoding. What these methods let through is stored. They see no annotations.

    @abstractmethod
    def fields(self, settings: S, columns: Mapping[str, object]) -> tuple[Field, ...]:
        """Return the fields to look for in an input. `columns` has the input's columns, each with a sample value."""

    @abstractmethod
    def needs(self, settings: S, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        """Return the fields that every event must have, given those that were found in the input."""

    def pack(self, events: pa.Table) -> pa.Table:
        """Return events of one shape in a fixed set of columns, if the names of their fields come from the input."""
        return events

    def unpack(self, events: pa.Table) -> pa.Table:
        """Undo `pack`, for a few events that are shown or sent on."""
        return events

    def sequence_numberer(self, settings: S, origin: Origin) -> SequenceNumberer | None:
        """Return the function that adds `seq` and the like to the events of one file or batch, if they need any."""
        return None

    def validate(self, events: pa.Table, settings: S) -> Mapping[str, Mask]:
        """Flag the events to reject, by reason; the first reason that applies counts. Stored events pass it again."""
        return {}

    # The window. It holds text as int32 codes and nulls as `arrays.absent` values, and always has a `time` column.

    def derive(self, events: pa.Table, settings: S) -> pa.Table:
        """Return the rows and columns that the window keeps. Rows that are equal in all of them are one event.

        Annotations (see `events.is_annotation`) do not count for that, and must be passed on here and in `prepare`.
        """
        return events

    @abstractmethod
    def partition_keys(self, events: Columns) -> Ints:
        """Return a key for each event, made from its own values. Events with different keys never affect each other."""

    @abstractmethod
    def reach(self, events: Columns, settings: S) -> int:
        """Return how many microseconds away one of these events, by arriving or leaving, can change a stretch."""

    def cut_period(self, settings: S) -> int | None:
        """Return the length of the periods, from the epoch on, in which a cut may depend on all of a key's events.

        Such a cut must lie in the middle half of a period that the stretches on its two sides cover.
        """
        return None

    def stretch_starts(self, events: Columns, partition_keys: Ints, settings: S) -> Mask:
        """Flag the events that open a stretch, which is a run of events that `prepare` can take alone.

        The events are distinct, and sorted by key, time, and then the other columns in the order of their names.
        """
        return changes(partition_keys)

    @abstractmethod
    def prepare(self, stretches: Runs, settings: S) -> Runs:
        """Turn stretches into the units that a search counts, such as trips. Each keeps the origin of its stretch.

        A column of codes must keep the name that it has in the events, by which its dictionary is found.
        """

    def units(self) -> Table:
        return Table(UNITS, self.prepare, self.slice_events)

    # What all views share.

    def matching_units(self, units: Runs, matches: Mask) -> Runs:
        """Return what `where` leaves of the units, given a flag for each of their rows: those with any match."""
        return units.where(np.logical_or.reduceat(matches, units.starts[:-1])) if units else units

    def tables(self, query: Q) -> tuple[Table, ...]:
        """Return the further tables that a query may read, so that workers prepare them too."""
        return ()

    def completed(self, result: Result, snapshot: Snapshot[S], query: Q, executor: SearchExecutor) -> Result:
        """Add what the answers of all the kind's views have to say, such as whose map they use."""
        return result

    def predictor(self) -> Predictor[S] | None:
        """Return what `next` needs to know of this kind, or None if it has no next step."""
        return None

    @abstractmethod
    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        """Return a few events and options. The daemon mines them at its start, to load the usual kernels."""


class UnkeyedKind(Kind[S, Q]):
    """A kind whose events belong to no track or session. Each event is a stretch and a unit of its own."""

    def partition_keys(self, events: Columns) -> Ints:
        from trodden.core.window.dedup import value_keys  # loads Numba

        return value_keys(events)

    def reach(self, events: Columns, settings: S) -> int:
        return 0

    def stretch_starts(self, events: Columns, partition_keys: Ints, settings: S) -> Mask:
        return np.ones(partition_keys.size, np.bool_)

    def prepare(self, stretches: Runs, settings: S) -> Runs:
        return stretches


class CountersTooCostly(Exception):
    """Raised by any method of `Counters` to have this one refresh done by an ordinary search."""


class Counters(ABC, Generic[S, Q]):
    """What a kind keeps for one standing query, so that a refresh costs what changed and not what the window holds."""

    @abstractmethod
    def build(self, snapshot: Snapshot[S], query: Q, executor: SearchExecutor) -> None:
        """Drop all counts, and count the whole snapshot."""

    @abstractmethod
    def apply(self, delta: Delta[S, Q], executor: SearchExecutor) -> bool:
        """Bring the counts forward from the previous refresh. Return False to have `build` called instead.

        It is also called after a refresh that raised `CountersTooCostly`, when there may be no counts.
        """

    @abstractmethod
    def result(self, executor: SearchExecutor) -> Result:
        """Return exactly what `View.search` would find in the snapshot that was last built or applied."""


class Predictor(ABC, Generic[S]):
    """How a kind's units read as trails: runs of symbols, such as the places of a trip, from which `next` learns."""

    step: str
    """What a symbol is to the user, which is also the key of its name in an answer."""

    @abstractmethod
    def trails(self, units: Runs, settings: S) -> Runs:
        """Return runs with `symbol` and `time`; also `device`, if they have one, and `opens`, if steps can be sets."""

    @abstractmethod
    def named(self, text: str, snapshot: Snapshot[S]) -> list[int] | None:
        """Return the symbols that a user's text stands for as a whole, or None if it names nothing."""

    @abstractmethod
    def described(self, symbols: Ints, snapshot: Snapshot[S]) -> list[dict[str, Any]]:
        """Return each symbol as a JSON object, with its name under the key `step`."""

    @abstractmethod
    def merges_repeats(self, settings: S) -> bool:
        """Tell whether a symbol that repeats the one before it is no step."""

    def passed(self, texts: Sequence[str], settings: S) -> Ints | None:
        """Return the symbols that the user's texts stand for together, or None if each is to be read alone."""
        return None

    def looked_up(self, text: str, snapshot: Snapshot[S], query: Query, executor: SearchExecutor) -> list[int]:
        """Return the symbols for a name that `named` does not know, or refuse it."""
        return [UNKNOWN]

    def further(
        self, start: str | Ints, top: int, snapshot: Snapshot[S], query: Query, executor: SearchExecutor
    ) -> dict[str, Any]:
        """Return further keys of the answer, given the id that was asked about, or else the symbols of `after`."""
        return {}

    def readings(self, symbol: int, settings: S) -> list[int]:
        """Return the symbols that one from `named` or `under_way` may mean. The one passed most often is taken."""
        return [symbol]

    def under_way(self, latest: Runs, last_event: Columns, settings: S) -> Ints:
        """Return the symbols just passed, given a stretch's last trail (or no run) and its last event (one row)."""
        return latest["symbol"]

    def telling_length(self, last: int, settings: S) -> int:
        """Return how many symbols, up to `last`, say more than fewer do, however seldom they were passed."""
        return 1


def ratios(parts: Ints | Floats, wholes: Ints | int) -> pa.Array:
    """Divide, giving null where the whole is 0."""
    return pa.array(parts / np.maximum(wholes, 1), mask=np.broadcast_to(np.equal(wholes, 0), parts.shape))
