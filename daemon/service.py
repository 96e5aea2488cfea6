"""The daemon's parts, started and stopped together."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from trodden.connectors.mqtt.embedded import embedded_broker
from trodden.connectors.mqtt.options import EMBEDDED
from trodden.connectors.mqtt.session import Session
from trodden.connectors.store.database import FILE_NAME, locked, open_for_writing, refusing_damage
from trodden.core.errors import UsageError
from trodden.core.query import Query
from trodden.core.times import SECOND
from trodden.daemon import clock
from trodden.daemon.answer import Answer
from trodden.daemon.config.model import Config
from trodden.daemon.following import follow_files
from trodden.daemon.health import Health, log
from trodden.daemon.ingest import Ingest
from trodden.daemon.ledger import Ledger
from trodden.daemon.link import Link
from trodden.daemon.metrics import Metrics
from trodden.daemon.reports import Report
from trodden.daemon.searching import Search, Standing, search_here, with_crew
from trodden.daemon.stream import Stream
from trodden.daemon.warming import warm_up

if TYPE_CHECKING:
    from trodden.daemon.cluster.offload import Offload


class Service:
    def __init__(self, config: Config, resources: ExitStack) -> None:
        self.config = config
        self.health, self.metrics = Health(), Metrics()
        self.health.waiting("window", "reading the store")
        self.health.waiting("kernels", "loading the search code, or compiling it the first time")
        self.loaded = asyncio.Event()
        self.warm = {stream.entry.name: asyncio.Event() for stream in config.streams.values()}
        resources.enter_context(locked(config.state))
        database = resources.enter_context(closing(open_for_writing(config.state)))
        self._offload = self._offload_to_cluster()
        self._search: Search = self._offload.search if self._offload else search_here
        self.streams = {
            name: resources.enter_context(closing(Stream(name, stream, self.metrics)))
            for name, stream in config.streams.items()
        }
        streams = list(self.streams.values())
        self.ingest = resources.enter_context(closing(Ingest(Ledger(database, streams), self.health, self.metrics)))
        self.link = None
        if config.mqtt and config.broker:
            if config.mqtt.url == EMBEDDED:
                resources.enter_context(embedded_broker(config.mqtt.embedded_port))
            session = Session(config.state)
            self.link = Link(config.mqtt, config.broker, session, streams, self.ingest, self.health, self.metrics)
        self.defaults: dict[str, Standing] = {}
        self.reports: dict[str, dict[str, Report]] = {name: {} for name in self.streams}
        self._report_tasks: dict[Report, asyncio.Task[None]] = {}
        self._link_task: asyncio.Task[None] | None = None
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
        """Until it is cancelled, or a part fails that nothing can work without."""
        try:
            async with self._tasks:
                self._start(self._warm_up())
                if self._offload:
                    self._start(self._offload.run())
                await self.ingest.call(self._load)
                self.health.fine("window")
                self.loaded.set()
                self._start(self.ingest.run_commits())
                self._start(self.ingest.run_chores())
                if self.link:
                    self._link_task = self._start(self.link.run())
                for stream in self.streams.values():
                    if stream.config.files:
                        self._start(follow_files(stream, self.ingest))
                self._start_reports()
        except ExceptionGroup as failures:
            with refusing_damage(self.config.state / FILE_NAME):
                raise failures.exceptions[0] from None

    async def leave_broker(self) -> None:
        """The first step of a clean stop. After it, the broker knows of every message that was committed."""
        if self.link and self._link_task:
            await self.link.finish()
            for task in (*self._report_tasks.values(), self._link_task):
                task.cancel()
            await asyncio.wait([self._link_task])

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self._tasks.create_task(work)

    def _load(self) -> None:
        with refusing_damage(self.config.state / FILE_NAME):
            self.ingest.ledger.load()

    async def _warm_up(self) -> None:
        for name, warm in self.warm.items():
            try:
                await with_crew(partial(warm_up, name))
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
                else Report(title, report, self._standing(stream, report.query), self.link, self.metrics)
                for title, report in config.reports.items()
            }
        if self.link:
            destinations = (to for report in self._all_reports() for to in report.config.destinations)
            self.link.own_topics = self.link.own_topics | {to.target for to in destinations if to.medium == "mqtt"}

    def _standing(self, stream: Stream, query: Query) -> Standing:
        return Standing(stream, query, self._search, self.metrics)

    def _all_reports(self) -> list[Report]:
        return [report for reports in self.reports.values() for report in reports.values()]

    def _start_reports(self) -> None:
        wanted = self._all_reports()
        for report in self._report_tasks.keys() - wanted:
            self._report_tasks.pop(report).cancel()
        for report in wanted:
            if report not in self._report_tasks:
                self._report_tasks[report] = self._start(self._run_report(report))

    async def _run_report(self, report: Report) -> None:
        await self.warm[report.kind].wait()  # one compile at a time, in the order of the config
        await report.run()

    def reload(self, config: Config) -> None:
        """Take the reports and query defaults of a new config, which must differ in nothing else."""
        old, new = self.config.fixed(), config.fixed()
        if changed := [key for key in old | new if old.get(key) != new.get(key)]:
            raise UsageError(f"{changed[0]} cannot change without a restart; only reports and query defaults can")
        self.config = config
        for name, stream in self.streams.items():
            stream.config = config.streams[name]
        self._set_queries()
        if self.loaded.is_set():
            self._start_reports()
        log.info("reloaded the reports and query defaults")

    async def answer(self, stream: Stream, query: Query) -> Answer:
        """The stream's default query keeps its counters; any other is searched afresh."""
        if query == (default := self.defaults[stream.name]).query:
            return await default.answer()
        return await self._search(stream.kind.name, query.at(clock.now()), await stream.snapshot())

    async def forget(self, stream: Stream, identity: str) -> int:
        try:
            return await self.ingest.call(self.ingest.ledger.forget, stream, identity)
        finally:
            self.defaults[stream.name].reset()
            for report in self.reports[stream.name].values():
                report.reset()

    def _store_bytes(self) -> int:
        size = 0
        for path in self.config.state.glob(f"{FILE_NAME}*"):
            with suppress(OSError):
                size += path.stat().st_size
        return size
