"""What workers do. Each task is a pure function of its arguments and the files, so Dask may repeat it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from distributed import get_worker

from trodden.connectors.decoded import Decoded, Tally, gathered, merged
from trodden.connectors.fields.plans import NotData
from trodden.core.arrays import Columns, Ints
from trodden.core.crew import Crew
from trodden.core.errors import UsageError
from trodden.core.events import times_of
from trodden.core.horizon import Horizon
from trodden.core.kind import Kind
from trodden.core.kinds import KINDS
from trodden.core.ordering import distinct_in_order
from trodden.core.query import Query, Settings
from trodden.core.runs import Runs, starts_of, take_rows
from trodden.core.snapshot import Extent, Extract, Snapshot
from trodden.core.times import NO_TIME
from trodden.daemon.answer import Answer
from trodden.daemon.asking import answer_to, without_early
from trodden.daemon.cluster.coded import Coded
from trodden.daemon.cluster.connection import release, require_same
from trodden.daemon.cluster.crew import ClusterCrew, until_cancelled
from trodden.daemon.cluster.pieces import File, Item, NotSplittable, Piece, Table


class Task:
    """A function and its first arguments, which Dask is not to look into. A worker that joined late is checked here."""

    def __init__(self, work: Callable[..., Any], *arguments: object) -> None:
        self.__name__ = work.__name__
        self._work, self._arguments, self._release = work, arguments, release()

    def __call__(self, *inputs: object) -> Any:
        require_same(f"the worker {get_worker().address}", "trodden", release(), self._release)
        return self._work(*self._arguments, *inputs)


class Job(NamedTuple):
    kind_name: str
    settings: Settings
    due: int
    """Events after this time are in the future."""

    @property
    def kind(self) -> Kind[Any, Any]:
        return KINDS[self.kind_name].load()


class Receipt(NamedTuple):
    """What came of reading one item."""

    item: Item
    decoded: Decoded
    """Its events have their number, and no values."""
    failure: NotData | NotSplittable | None = None


class Summary(NamedTuple):
    receipts: list[Receipt]
    newest: int
    in_future: int


def read(job: Job, piece: Piece, groups: int) -> list[Summary | Coded]:
    """The summary, and then the events of each group."""
    kind, receipts, batches = job.kind, list[Receipt](), list[Coded]()
    newest, in_future = NO_TIME, 0
    with until_cancelled(Crew(1)) as crew:
        parts = (decoded for item in piece for decoded in _decoded(job, item, receipts))
        for decoded in map(merged, gathered(parts, lambda decoded: decoded)):
            crew.check()
            events = without_early(decoded.events, job.due)
            in_future += decoded.events.num_rows - events.num_rows
            newest = int(times_of(events).max(initial=newest))
            if events.num_rows and (events := kind.derive(events, job.settings)).num_rows:
                batches.append(Coded.of(events))
    summary = Summary(receipts, newest, in_future)
    if not batches:
        return [summary, *[Coded({}, {})] * groups]
    joined = Coded.joined(batches)
    del batches
    return [summary, *joined.dealt(kind, groups)]


def _decoded(job: Job, item: Item, receipts: list[Receipt]) -> Iterator[Decoded]:
    if isinstance(item, File) and not item.path.exists():
        raise UsageError(f"the worker {get_worker().address} has no {item.path}; all need the files at the same path")
    accounts, rows, failure = [Tally().decoded()], 0, None
    try:
        for decoded in item.read(job.kind, job.settings):
            accounts.append(replace(decoded, events=accounts[0].events))
            rows += decoded.events.num_rows
            yield decoded
    except (NotData, NotSplittable) as error:
        failure = error
    account = replace(merged(accounts), events=pa.table({"event": pa.nulls(rows)}))
    receipts.append(Receipt(item._replace(data=None) if isinstance(item, Table) else item, account, failure))


@dataclass(frozen=True, eq=False)
class Prepared:
    """Units on their way to the search."""

    rows: Coded
    lengths: Ints
    extent: Extent

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.lengths.nbytes

    @staticmethod
    def of(units: Runs | None, texts: dict[str, pa.Array], extent: Extent) -> "Prepared":
        if units is None:
            return Prepared(Coded({}, {}), np.zeros(0, np.int64), extent)
        used = {name: texts[name] for name in texts.keys() & units.columns.keys()}
        return Prepared(Coded(units.columns, used), units.lengths, extent)

    @staticmethod
    def of_snapshot(snapshot: Snapshot[Any], crew: Crew) -> "Prepared":
        texts = {name: names.texts for name, names in snapshot.vocabularies.items()}
        return Prepared.of(snapshot.units(crew), texts, Extent(snapshot.events, snapshot.oldest, snapshot.newest))


def _distinct(job: Job, edge: int, parts: Sequence[Coded]) -> tuple[Coded, Ints] | None:
    """One group's events inside the window, in a window's order, and their owners."""
    if not (parts := [part for part in parts if part.columns]):
        return None
    group = Coded.joined(parts)
    inside = Horizon(job.settings.window, edge).holds(group.columns["time"])
    if not inside.any():
        return None
    group = group if inside.all() else Coded(take_rows(group.columns, inside), group.texts)
    events, owners = distinct_in_order(group.columns, job.kind.owners(group.columns), group.names())
    return Coded(events, group.texts), owners


def prepare(job: Job, edge: int, *parts: Coded) -> Prepared:
    if not (distinct := _distinct(job, edge, parts)):
        return Prepared.of(None, {}, Extent(0, None, None))
    group, owners = distinct
    firsts = np.flatnonzero(job.kind.stretch_starts(group.columns, owners, job.settings))
    stretches = Runs(group.columns, np.append(firsts, owners.size), np.arange(firsts.size))
    units = job.kind.units_of(stretches, job.settings)
    return Prepared.of(units, dict(group.texts), _extent(group.columns))


def _extent(events: Columns) -> Extent:
    times = events["time"]
    if (newest := int(times.max())) == NO_TIME:
        return Extent(times.size, None, None)
    return Extent(times.size, int(times.min(where=times != NO_TIME, initial=newest)), newest)


def sorted_times(job: Job, edge: int, *parts: Coded) -> Ints:
    distinct = _distinct(job, edge, parts)
    return np.sort(distinct[0].columns["time"]) if distinct else np.zeros(0, np.int64)


def count_inside(edges: Sequence[int], times: Ints) -> Ints:
    """For each edge, how many events it leaves. Those with no time always stay."""
    behind = np.searchsorted(times, [NO_TIME, *edges], side="right")
    inside: Ints = times.size - behind[1:] + behind[0]
    return inside


def count_events(prepared: Prepared) -> int:
    return prepared.extent.events


def search(job: Job, query: Query, crowded: bool, threads: int, *parts: Prepared) -> Answer:
    """On one worker, which shares the search with the others."""
    with until_cancelled(ClusterCrew(threads)) as crew:
        return answer_to(job.kind_name, query, _extract(job.settings, crowded, parts), crew)


def _extract(settings: Settings, crowded: bool, parts: Sequence[Prepared]) -> Extract[Any]:
    extents = [part.extent for part in parts]
    extent = Extent(
        sum(extent.events for extent in extents),
        min((extent.oldest for extent in extents if extent.oldest is not None), default=None),
        max((extent.newest for extent in extents if extent.newest is not None), default=None),
    )
    if not (parts := [part for part in parts if part.extent.events]):
        return Extract(settings, (), {}, crowded, None, extent)
    rows, starts = Coded.joined([part.rows for part in parts]), starts_of(np.concatenate([p.lengths for p in parts]))
    return Extract(settings, (), rows.names(), crowded, Runs(rows.columns, starts, np.arange(starts.size - 1)), extent)
