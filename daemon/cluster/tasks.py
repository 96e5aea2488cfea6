"""What workers do. Each task is a pure function of its arguments and the files, so Dask may repeat it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from distributed import get_worker

from trodden.connectors.decoded import Decoded, Rejections, gathered, merged
from trodden.connectors.fields.mapping import NotData
from trodden.core.arrays import Columns, Ints, Runs
from trodden.core.errors import UsageError
from trodden.core.events import Retention, times_of
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Kind
from trodden.core.kinds import KINDS
from trodden.core.options.common import Query, Settings
from trodden.core.times import NO_TIME
from trodden.core.window.dictionary import Names
from trodden.core.window.snapshot import Extent, Extract, Snapshot
from trodden.core.window.stretches import cut_stretches, derived, distinct_events
from trodden.core.window.tables import UNITS, Table, prepare_tables
from trodden.daemon.cluster import partitions
from trodden.daemon.cluster.client import release, require_same
from trodden.daemon.cluster.executor import ClusterExecutor, until_cancelled
from trodden.daemon.cluster.partitions import File, Item, NotSplittable, Piece
from trodden.daemon.cluster.shuffle import EncodedRows, join_rows, with_shared_codes
from trodden.daemon.output.answer import Answer, answer_to, without_early


class Task:
    """A function and its first arguments, which Dask is not to look into. A worker that joined late is checked here."""

    def __init__(self, work: Callable[..., Any], *arguments: object) -> None:
        self.__name__ = work.__name__
        self._work, self._arguments, self._release = work, arguments, release()

    def __call__(self, *inputs: object) -> Any:
        require_same(f"the worker {get_worker().address}", "trodden", release(), self._release)
        return self._work(*self._arguments, *inputs)


class ClusterJob(NamedTuple):
    kind_name: str
    settings: Settings
    due: int
    """Events after this time are in the future."""
    tables: tuple[Table, ...] = ()
    """What to prepare beside the units."""

    @property
    def kind(self) -> Kind[Any, Any]:
        return KINDS[self.kind_name].load()


class ReadResult(NamedTuple):
    """What came of reading one item."""

    item: Item
    decoded: Decoded
    """Its table of events has the right number of rows, and no values."""
    failure: NotData | NotSplittable | None = None


class ReadSummary(NamedTuple):
    read_results: list[ReadResult]
    newest: int
    in_future: int


def read(job: ClusterJob, piece: Piece, groups: int) -> list[ReadSummary | EncodedRows]:
    """Read one piece. Returns its summary, and then the events of each group."""
    kind, read_results, batches = job.kind, list[ReadResult](), list[EncodedRows]()
    newest, in_future = NO_TIME, 0
    with until_cancelled(SearchExecutor(1)) as executor:
        parts = (decoded for item in piece for decoded in _decoded(job, item, read_results))
        for decoded in map(merged, gathered(parts, lambda decoded: decoded)):
            executor.check()
            events = without_early(decoded.events, job.due)
            in_future += decoded.events.num_rows - events.num_rows
            newest = int(times_of(events).max(initial=newest))
            if events.num_rows and (events := derived(kind, job.settings, events)).num_rows:
                batches.append(EncodedRows.of_events(events))
    summary = ReadSummary(read_results, newest, in_future)
    if not batches:
        return [summary, *[EncodedRows({}, {})] * groups]
    joined = join_rows(batches)
    del batches
    return [summary, *joined.partitioned(kind, groups)]


def _decoded(job: ClusterJob, item: Item, read_results: list[ReadResult]) -> Iterator[Decoded]:
    if isinstance(item, File) and not item.path.exists():
        raise UsageError(f"the worker {get_worker().address} has no {item.path}; all need the files at the same path")
    accounts, rows, failure = [Rejections().decoded()], 0, None
    try:
        for decoded in item.read(job.kind, job.settings):
            accounts.append(replace(decoded, events=accounts[0].events))
            rows += decoded.events.num_rows
            yield decoded
    except (NotData, NotSplittable) as error:
        failure = error
    account = replace(merged(accounts), events=pa.table({"event": pa.nulls(rows)}))
    source = item._replace(data=None) if isinstance(item, partitions.Table) else item
    read_results.append(ReadResult(source, account, failure))


@dataclass(frozen=True, eq=False)
class Prepared:
    """Units, and the further tables that the query needs, on their way to the search."""

    tables: Mapping[str, Runs]
    """By name, with the units under UNITS."""
    texts: Mapping[str, pa.Array]
    extent: Extent
    repeats: int = 0
    """How many events were dropped as repeats."""

    def __sizeof__(self) -> int:
        arrays = [
            a for runs in self.tables.values() for a in (*runs.columns.values(), *runs.heads.values(), runs.starts)
        ]
        return sum(array.nbytes for array in (*arrays, *self.texts.values()))

    @staticmethod
    def of(tables: Mapping[str, Runs | None], names: Mapping[str, Names], extent: Extent) -> Prepared:
        held = {name: runs for name, runs in tables.items() if runs is not None}
        coded = {column for runs in held.values() for column in runs.columns} & names.keys()
        return Prepared(held, {column: names[column].texts for column in coded}, extent)

    @staticmethod
    def of_snapshot(snapshot: Snapshot[Any], job: ClusterJob, executor: SearchExecutor) -> Prepared:
        tables = {table.name: snapshot.table(table, executor) for table in job.tables}
        return Prepared.of({UNITS: snapshot.units(executor), **tables}, snapshot.dictionaries, snapshot.extent)


class _Group(NamedTuple):
    events: Columns
    partition_keys: Ints
    names: dict[str, Names]
    repeats: int


def _distinct(job: ClusterJob, edge: int, parts: Sequence[EncodedRows]) -> _Group | None:
    """Join one group's parts, and return its `distinct_events`, or None if it has none."""
    if not (parts := [part for part in parts if part.columns]):
        return None
    rows = join_rows(parts)
    events, names = rows.columns, rows.names()
    if not (distinct := distinct_events(job.kind, events, Retention(job.settings.window, edge), names)):
        return None
    return _Group(*distinct, names, repeats=events["time"].size - distinct[1].size)


def prepare(job: ClusterJob, edge: int, *parts: EncodedRows) -> Prepared:
    """Make the units of one group's events after the edge."""
    if not (group := _distinct(job, edge, parts)):
        return Prepared.of({}, {}, Extent())
    stretches, _ = cut_stretches(job.kind, job.settings, group.events, group.partition_keys)
    tables, times = prepare_tables([job.kind.units(), *job.tables], stretches, job.settings), group.events["time"]
    return replace(Prepared.of(tables, group.names, Extent.of(times, times, times.size)), repeats=group.repeats)


class SortedTimes(NamedTuple):
    times: Ints
    repeats: int


def sorted_times(job: ClusterJob, edge: int, *parts: EncodedRows) -> SortedTimes:
    if not (group := _distinct(job, edge, parts)):
        return SortedTimes(np.zeros(0, np.int64), 0)
    return SortedTimes(np.sort(group.events["time"]), group.repeats)


def count_inside(edges: Sequence[int], group: SortedTimes) -> Ints:
    """Return for each edge how many events it leaves. Those with no time always stay."""
    behind = np.searchsorted(group.times, [NO_TIME, *edges], side="right")
    inside: Ints = group.times.size - behind[1:] + behind[0]
    return inside


def count_events(prepared: Prepared) -> int:
    return prepared.extent.events


def count_repeats(group: Prepared | SortedTimes) -> int:
    return group.repeats


def search(job: ClusterJob, query: Query, truncated: bool, threads: int, *parts: Prepared) -> Answer:
    """Lead the search from this worker, which shares it with the others."""
    with until_cancelled(ClusterExecutor(threads)) as executor:
        return answer_to(job.kind_name, query, _extract(job.settings, truncated, parts), executor)


def _extract(settings: Settings, truncated: bool, parts: Sequence[Prepared]) -> Extract[Any]:
    extent = Extent.joined(part.extent for part in parts)
    if not (parts := [part for part in parts if part.extent.events]):
        return Extract(settings, {}, extent, truncated, None)
    # Each part has numbered its own stretches, and origins tie the tables to each other.
    held = [
        (name, replace(runs, origins=runs.origins * len(parts) + number), part.texts)
        for number, part in enumerate(parts)
        for name, runs in part.tables.items()
    ]
    columns, texts = with_shared_codes(
        [EncodedRows(runs.columns, {c: own[c] for c in own.keys() & runs.columns.keys()}) for _, runs, own in held]
    )
    pieces: dict[str, list[Runs]] = {}
    for (name, runs, _), own in zip(held, columns, strict=True):
        pieces.setdefault(name, []).append(replace(runs, columns=own))
    tables = {name: Runs.concat(runs) for name, runs in pieces.items()}
    return Extract(settings, EncodedRows({}, texts).names(), extent, truncated, tables.pop(UNITS), tables)
