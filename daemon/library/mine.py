"""`trodden.mine`: fill a window from files or tables, and ask it. The command line calls this too."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import PurePath
from typing import Any, TypeVar, cast

from trodden.connectors.decoded import Decoded, InputSummary, doubt_of_zone
from trodden.connectors.fields.presets import check_settings
from trodden.connectors.files import Progress, read_inputs
from trodden.connectors.store.cache import temporary_cache
from trodden.connectors.store.reader import Store, stores_among
from trodden.core.errors import RejectedRows, UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Kind
from trodden.core.kinds import KindEntry, kind_named
from trodden.core.options.common import Query, Settings
from trodden.core.window.window import Window
from trodden.daemon.config.options import (
    ClusterOptions,
    Given,
    prepare_map,
    resolve_query,
    resolve_settings,
    split_options,
)
from trodden.daemon.output.answer import Answer, answer_to, without_early
from trodden.daemon.runtime import clock

T = TypeVar("T")
_NO_LIMIT = 10**12


def mine(
    kind: str, data: object, /, *, stream: str | None = None, scheduler: str | None = None, **options: object
) -> Answer:
    """Find the frequent patterns of one kind in files or a table.

    `data` is a path (a file, a folder, a glob, a daemon's state folder or a backup), a pandas, GeoPandas, Polars or
    Arrow table, or a list of these; or a list of lists, each one sequence. `options` are the kind's settings and query
    options, which `trodden mine KIND --help` lists. Wrong ones, and unusable input, raise `UsageError`, and rejected
    rows warn as `RejectedRows`. `stream` chooses among a store's streams. With the address of a Dask `scheduler`, its
    workers do the work.
    """
    job = MiningJob(kind, options, stream, scheduler)
    prepare_map(job.settings)
    answer = job.run(inputs_in(data))
    warn_of_rejections(job.account)
    return answer


class MiningJob:
    """One call of `mine`. Making it checks the options, so that a wrong one is refused before any reading."""

    def __init__(
        self, kind: str, options: Mapping[str, object], stream: str | None = None, scheduler: str | None = None
    ) -> None:
        self._entry = kind_named(kind)
        settings, self._given = split_options(self._entry, options)
        self.settings = local_settings(self._entry, settings, self._given)
        self._asked = resolve_query(self._entry, self.settings, self._given)
        self._stream = stream
        self._scheduler = ClusterOptions.parse({"scheduler": scheduler}).scheduler
        self.account = InputSummary()
        self._executor = SearchExecutor()

    def run(self, inputs: Sequence[Any], progress: Progress | None = None) -> Answer:
        def answer(executor: SearchExecutor) -> Answer:
            work = self._on_workers if self._scheduler else self._here
            return work(*stores_among(inputs, self._stream), progress, executor)

        source = self._stream or _file_names(inputs)
        found = replace(interruptibly(answer, self._executor), rejected=dict(self.account.rejected), source=source)
        if doubt := doubt_of_zone(self.account, self._asked):
            return replace(found, envelope={**found.envelope, "notes": [*found["notes"], doubt]})
        return found

    def _here(
        self, stores: list[Store], others: list[Any], progress: Progress | None, executor: SearchExecutor
    ) -> Answer:
        kind = self._entry.load()
        with temporary_cache() if self._entry.leaves_memory else nullcontext() as cache:
            window = Window(kind, self.settings, cache=cache)
            for decoded in fill(window, kind, self.settings, stores, others, progress):
                self.account.add(*decoded)
                executor.check()
            self.account.require_events()
            snapshot = window.snapshot()
            self.account.repeated = window.take_repeats()
            return answer_to(kind.name, self._query(snapshot.events), snapshot, executor)

    def _on_workers(
        self, stores: list[Store], others: list[Any], progress: Progress | None, executor: SearchExecutor
    ) -> Answer:
        from trodden.daemon.cluster.client import SchedulerConnection
        from trodden.daemon.cluster.mining import ClusterRun
        from trodden.daemon.cluster.tasks import ClusterJob

        assert self._scheduler
        job = ClusterJob(
            self._entry.name, self.settings, clock.latest_due(self.settings), self._entry.load().tables(self._asked)
        )
        check_settings(self._entry.load(), self.settings)
        with closing(SchedulerConnection(self._scheduler)) as connection:
            run = ClusterRun(connection, job, executor)
            run.read(stores, others, self.account, progress)
            self.account.require_events()
            return run.answer(self._query(run.prepare(self.account)))

    def _query(self, events: int) -> Query:
        """Return the query, with the defaults that the input implies. `events` is how many the window holds."""
        if events > (most := self.settings.max_events):
            raise UsageError(f"the input has more than max_events ({most:,}) events with no time")
        self.account.require_tags(self.settings.tags)
        defaults = self.account.defaults_for(self._entry.query)
        query = resolve_query(self._entry, self.settings, defaults, self._given)
        return replace(query.at(clock.now()), is_final=True)


def local_settings(entry: KindEntry, given: Given, query: Given) -> Settings:
    """Return the settings for a user's own process: no limit on events, individuals open, and the query's tags kept."""
    settings = resolve_settings(entry, {"max_events": _NO_LIMIT, **given, "individuals": True})
    kept = {name.lower() for name in (*settings.tags, *settings.own_columns)}
    named = {name.lower(): name for name in entry.query.parse(query).tag_names(settings) if name.lower() not in kept}
    return replace(settings, tags=(*settings.tags, *named.values()))


def inputs_in(data: object) -> list[Any]:
    """Return the paths and tables that were given. A list of lists is one input, of sequences."""
    is_several = isinstance(data, list | tuple) and not (data and all(isinstance(one, list | tuple) for one in data))
    return list(cast(Sequence[Any], data)) if is_several else [data]


def fill(
    window: Window[Any],
    kind: Kind[Any, Any],
    settings: Settings,
    stores: Sequence[Store],
    others: Sequence[Any],
    progress: Progress | None = None,
    earlier: int = 0,
) -> Iterator[tuple[Decoded, int]]:
    """Add the inputs' events to the window. Yields each batch, and how many of its events were ahead of the clock."""
    files, due = read_inputs(others, kind, settings, progress, earlier), clock.latest_due(settings)
    for decoded in chain(*(store.read(kind, settings) for store in stores), files):
        window.add(events := without_early(decoded.events, due))
        yield decoded, decoded.events.num_rows - events.num_rows


def interruptibly(work: Callable[[SearchExecutor], T], executor: SearchExecutor | None = None) -> T:
    """Run the work off the main thread, which stays free to take Ctrl-C and then stops the kernels."""
    executor, pool = executor or SearchExecutor(), ThreadPoolExecutor(1, "mine")
    try:
        return pool.submit(work, executor).result()
    except BaseException:
        executor.stop()
        raise
    finally:
        pool.shutdown(wait=False)


def warn_of_rejections(summary: InputSummary) -> None:
    """Warn at the line that called the library."""
    if summary.rejected:
        warnings.warn("; ".join(summary.lines()), RejectedRows, stacklevel=3)


def _file_names(inputs: Sequence[Any], most: int = 3) -> str | None:
    """Name the files without their folders, which a report's readers have no use for."""
    names = [PurePath(given).name for given in inputs if isinstance(given, str | PathLike) and given != "-"]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "") or None
