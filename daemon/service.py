"""The daemon's parts, wired together: the store, the streams, their sources and their reports."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from trodden.connectors.mqtt.embedded import embedded_broker
from trodden.connectors.mqtt.options import EMBEDDED, Session
from trodden.connectors.store.database import CACHE_FOLDER, FILE_NAME, locked, open_for_writing, refusing_damage
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kinds import KINDS
from trodden.core.options.common import Query
from trodden.core.prediction.options import NextQuery
from trodden.core.prediction.predict import predict
from trodden.core.standing import StandingQuery
from trodden.core.times import SECOND
from trodden.core.window.window import Window
from trodden.daemon.config.load import Config, ReportConfig
from trodden.daemon.config.options import resolve_query, resolve_settings, split_options
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.crash_guard import CrashGuard
from trodden.daemon.ingest.files import follow_files
from trodden.daemon.ingest.forgetting import Erased
from trodden.daemon.ingest.mqtt import MqttConsumer
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.upkeep import Upkeep
from trodden.daemon.ingest.writer import StoreWriter
from trodden.daemon.output.answer import Answer
from trodden.daemon.output.formats import Tiles
from trodden.daemon.reporting.device_topics import RetainedTopics, owner_of
from trodden.daemon.reporting.queries import LiveQuery, Search, search_here, with_executor
from trodden.daemon.reporting.reports import Outlets, Report, ReportPool
from trodden.daemon.reporting.state import forget_alerts, keep_alerts
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import Health, log
from trodden.daemon.runtime.metrics import Metrics

if TYPE_CHECKING:
    from trodden.daemon.cluster.offload import Offload


def warm_up(name: str, executor: SearchExecutor) -> None:
    """Load a kind's kernels, or compile them, by running its sample through all that the daemon does with it."""
    entry = KINDS[name]
    kind = entry.load()
    events, options = kind.sample()
    given_settings, given_query = split_options(entry, options)
    settings = resolve_settings(entry, given_settings)
    window, standing = Window(kind, settings), StandingQuery(kind, resolve_query(entry, settings, given_query))
    for batch in (events.slice(1), events.slice(0, 1)):
        window.add(batch)
        standing.refresh(window.snapshot(), executor)
    snapshot, query = window.snapshot(), standing.query
    kind.recount(snapshot, query, kind.search(snapshot, query, executor).patterns, executor)
    if entry.subjects:
        question = NextQuery(device="a") if "device" in entry.subjects else NextQuery(after=("a",))
        predict(name, snapshot, question, query, executor)


class Service:
    def __init__(self, config: Config, resources: ExitStack) -> None:
        self.config = config
        self.health, self.metrics = Health(), Metrics()
        self.health.waiting("window", "reading the store")
        self.health.waiting("kernels", "loading the search code, or compiling it the first time")
        self.loaded = asyncio.Event()
        self.warm = {stream.entry.name: asyncio.Event() for stream in config.streams.values()}
        self.warming = asyncio.Lock()
        """Held while a kind warms up. Whoever holds it first gets the compiler for a search of their own."""
        resources.enter_context(locked(config.state))
        database = resources.enter_context(closing(open_for_writing(config.state)))
        self._offload = self._offload_to_cluster()
        self._search: Search = self._offload.search if self._offload else search_here
        self.streams = {
            name: resources.enter_context(closing(Stream(name, stream, self.metrics)))
            for name, stream in config.streams.items()
        }
        streams = list(self.streams.values())
        writer = StoreWriter(database, streams)
        self.commits = resources.enter_context(closing(CommitQueue(writer, Upkeep(writer), self.health, self.metrics)))
        self.consumer = None
        if config.mqtt and config.broker:
            if config.mqtt.url == EMBEDDED:
                resources.enter_context(embedded_broker(config.mqtt.embedded_port))
            session, guard = Session(config.state), CrashGuard(config.state)
            self.consumer = MqttConsumer(
                config.mqtt, config.broker, session, guard, streams, self.commits, self.health, self.metrics
            )
        retained = RetainedTopics(config.state, self.consumer) if self.consumer else None
        self._outlets = Outlets(config.state, self.consumer, retained)
        self._clearing: asyncio.Task[None] | None = None
        self.defaults: dict[str, LiveQuery] = {}
        self.reports: dict[str, dict[str, Report]] = {name: {} for name in self.streams}
        self.tiles = Tiles(config.service.tiles, config.service.tiles_credit)
        self._report_pool = ReportPool(config.service.max_queries)
        self._report_tasks: dict[Report, asyncio.Task[None]] = {}
        self._consumer_task: asyncio.Task[None] | None = None
        self._tasks = asyncio.TaskGroup()
        self._set_queries()
        self.metrics.ready.set_function(lambda: not self.health.problems)
        self.metrics.store_bytes.set_function(self._store_bytes)

    def _offload_to_cluster(self) -> "Offload | None":
        if not self.config.cluster.scheduler:
            return None
        from trodden.daemon.cluster.offload import Offload

        return Offload(self.config.cluster.scheduler, self.config.cluster.heavy_after / SECOND, self.metrics)

    @classmethod
    @contextmanager
    def open(cls, config: Config) -> Iterator["Service"]:
        with ExitStack() as resources:
            yield cls(config, resources)

    async def run(self) -> None:
        """Run until cancelled, or until a part fails that nothing can work without."""
        try:
            async with self._tasks:
                self._start(self._warm_up())
                if self._offload:
                    self._start(self._offload.run())
                await self.commits.call(self._load)
                self.health.fine("window")
                self.loaded.set()
                self._start(self.commits.run_commits())
                self._start(self.commits.run_upkeep())
                if self.consumer:
                    self._consumer_task = self._start(self.consumer.run())
                for stream in self.streams.values():
                    if stream.config.files:
                        self._start(follow_files(stream, self.commits))
                self._start_reports()
        except ExceptionGroup as failures:
            with refusing_damage(self.config.state / FILE_NAME):
                raise failures.exceptions[0] from None

    async def leave_broker(self) -> None:
        """Take the first step of a clean stop, after which the broker knows of every message that was committed."""
        if self.consumer and self._consumer_task:
            await self.consumer.finish()
            for task in (*self._report_tasks.values(), self._consumer_task):
                task.cancel()
            await asyncio.wait([self._consumer_task])

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self._tasks.create_task(work)

    def _load(self) -> None:
        with refusing_damage(self.config.state / FILE_NAME):
            orphans = self.commits.upkeep.load()
        for orphan in orphans:
            self.health.notices.post(f"orphan:{orphan.name}", orphan.as_orphan())

    async def _warm_up(self) -> None:
        for name, warm in self.warm.items():
            try:
                async with self.warming:
                    await with_executor(partial(warm_up, name))
            except Exception:  # its queries will fail and say so; ingest and the other kinds need not
                log.exception("the search code for %s does not work", name)
            warm.set()
        self.health.fine("kernels")

    def _set_queries(self) -> None:
        """Make the standing queries those of the config. The ones that it leaves alone keep their counters."""
        for name, stream in self.streams.items():
            config, running = stream.config, self.reports[name]
            if name not in self.defaults or self.defaults[name].query != config.query({}):
                self.defaults[name] = self._standing(stream, config.query({}))
            self.reports[name] = {
                title: running[title]
                if title in running and running[title].config == report
                else self._new_report(title, report, stream)
                for title, report in config.reports.items()
            }
            keep_alerts(self.config.state, name, self._stored_reports(name))
        if self.consumer:
            destinations = (to for report in self._all_reports() for to in report.config.destinations)
            self.consumer.own_topics.update(to.target for to in destinations if to.medium == "mqtt")

    def _stored_reports(self, stream: str) -> set[str]:
        return {name for name, report in self.reports.get(stream, {}).items() if report.is_stored}

    def _standing(self, stream: Stream, query: Query) -> LiveQuery:
        return LiveQuery(stream, query, self._search, self.tiles, self.metrics)

    def _new_report(self, name: str, config: ReportConfig, stream: Stream) -> Report:
        standing = self._standing(stream, config.query)
        return Report(name, config, standing, self._report_pool, self._outlets, self.metrics)

    def _all_reports(self) -> list[Report]:
        return [report for reports in self.reports.values() for report in reports.values()]

    def _start_reports(self) -> None:
        wanted = self._all_reports()
        for report in self._report_tasks.keys() - wanted:
            self._report_tasks.pop(report).cancel()
        for report in wanted:
            if report not in self._report_tasks:
                self._report_tasks[report] = self._start(self._run_report(report))
        if self._clearing:
            self._clearing.cancel()
        self._clearing = self._start(self._clear_old_topics())

    async def _clear_old_topics(self) -> None:
        if retained := self._outlets.retained:
            reports = ((stream, report) for stream, named in self.reports.items() for report in named.values())
            owners = {owner_of(stream, one.name, to) for stream, one in reports for to in one.config.destinations}
            await retained.clear_all_but(owners)

    async def _run_report(self, report: Report) -> None:
        await self.warm[report.kind].wait()  # one compile at a time, in the order of the config
        await report.run()

    def reload(self, read_again: Callable[[], Config]) -> None:
        """Take the reports and query defaults of a new config. One with a fault or any other change is refused."""
        try:
            config = read_again()
            old, new = self.config.fixed(), config.fixed()
            if changed := [key for key in old | new if old.get(key) != new.get(key)]:
                raise UsageError(f"{changed[0]} cannot change without a restart; only reports and query defaults can")
        except UsageError as error:
            refusal = f"the new config is refused, and the old one stays: {error}"
            log.error("%s", refusal)  # each time, since each reload awaits its answer
            self.health.notices.post("reload", refusal, "error", log=False)
            return
        self.health.notices.clear("reload")
        self.config = config
        for name, stream in self.streams.items():
            stream.config = config.streams[name]
        self._set_queries()
        if self.loaded.is_set():
            self._start_reports()
        log.info("reloaded the reports and query defaults")

    async def answer(self, stream: Stream, query: Query) -> Answer:
        """Answer a query. The stream's default query keeps its counters; any other is searched afresh."""
        if query == (default := self.defaults[stream.name]).query:
            return await default.answer()
        answer = await self._search(stream.kind.name, query.at(clock.now()), await stream.snapshot())
        return replace(answer, tiles=self.tiles, source=stream.name)

    async def forget(self, stream: str, forgotten: Forgotten) -> Erased:
        """Erase ids from a stream of the store, which need not be in the config."""
        await self.loaded.wait()
        try:
            return await self.commits.forget(stream, forgotten)
        finally:
            await self._start_over(stream, forgotten)

    async def _start_over(self, stream: str, forgotten: Forgotten) -> None:
        """Replace every answer that was made before an erasure, at each destination too."""
        if stream in self.streams:
            self.defaults[stream].reset()
            await asyncio.gather(*(report.start_over(forgotten) for report in self.reports[stream].values()))
        await forget_alerts(self.config.state, stream, forgotten, self._stored_reports(stream))

    def _store_bytes(self) -> int:
        size = 0
        for path in chain(self.config.state.glob(f"{FILE_NAME}*"), self.config.state.glob(f"{CACHE_FOLDER}/*/*")):
            with suppress(OSError):
                size += path.stat().st_size
        return size
