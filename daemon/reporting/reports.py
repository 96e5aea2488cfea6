"""A report: a standing query that is refreshed every so often, in its turn, and sent to its destinations."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trodden.connectors.store.alerts import Alerts, Emerged, alerts_path
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError
from trodden.core.times import SECOND, iso
from trodden.daemon.config.destinations import Destination
from trodden.daemon.config.load import ReportConfig
from trodden.daemon.ingest.mqtt import MqttConsumer
from trodden.daemon.reporting.changes import Changes, ChangeTracker
from trodden.daemon.reporting.device_topics import DeviceTopics, RetainedTopics
from trodden.daemon.reporting.queries import LiveQuery, with_executor
from trodden.daemon.reporting.sinks import DeviceSink, Emission, ReportSink, Sink
from trodden.daemon.reporting.state import StateFile
from trodden.daemon.runtime import clock, memory
from trodden.daemon.runtime.health import Health, log
from trodden.daemon.runtime.metrics import Metrics

_SLOW_SECONDS = 1.0
_TRIM_AFTER_SECONDS = 0.1
_WITHDRAW_AFTER_SECONDS = 2.0
_START_OVER_SECONDS = 30.0
_WITHDRAWN = "Events were erased, so the earlier patterns are withdrawn. The new search has not given any yet."


class ReportPool:
    """Lets a fixed number of reports refresh at once, so that memory does not grow with the number of reports.

    Turns are first come, first served. Slow reports leave one place free, so that quick ones keep their pace.
    """

    def __init__(self, places: int) -> None:
        places = max(2, places)
        self._places, self._slow_places = asyncio.Semaphore(places), asyncio.Semaphore(places - 1)

    @asynccontextmanager
    async def turn(self, *, is_slow: bool) -> AsyncIterator[None]:
        async with self._slow_places if is_slow else nullcontext(), self._places:
            started = time.monotonic()
            yield
            # The next search runs on other threads, which cannot reuse what this one has freed.
            if self._places.locked() and time.monotonic() - started > _TRIM_AFTER_SECONDS:
                await memory.trim()


class Outlets(NamedTuple):
    """What all reports write to."""

    state: Path
    consumer: MqttConsumer | None = None
    retained: RetainedTopics | None = None


class Report:
    def __init__(
        self, name: str, config: ReportConfig, standing: LiveQuery, pool: ReportPool, outlets: Outlets, metrics: Metrics
    ) -> None:
        stream = standing.stream
        self.name, self.kind, self.config = name, stream.kind.name, config
        self.health = Health()
        self.latest: Emission | None = None
        self.attempted = asyncio.Event()
        """Set once `latest` is there, or the search for it has failed."""
        self._stream, self._standing, self._pool, self._metrics = stream, standing, pool, metrics
        self._labels = stream.name, name
        self._part = f"report {stream.name}/{name}"
        self.is_stored = config.options.send == "changes"
        path = alerts_path(outlets.state, stream.name, name)
        self._file = StateFile(outlets.state, path, Alerts) if self.is_stored else None
        stored = (self._file and self._file.found) or Alerts()
        self._sinks = [self._sink(to, outlets, stored) for to in config.destinations]
        self._emerged: Emerged | None = stored.emerged if stored.digest == config.digest else None
        """What the tracker knew when the destinations were last offered its changes."""
        self._tracker = self._new_tracker()
        self._is_slow = False
        # A search that explodes is costly, and likely to explode again.
        self._after_failure = clock.Throttle(factor=10, longest=300)
        self._under_way: tuple[asyncio.Task[object], ...] = ()
        self._replaced = asyncio.Event()
        """Clear from an erasure until the destinations have been sent something newer."""
        self._replaced.set()
        metrics.reports_emitted.labels(*self._labels)
        metrics.reports_failed.labels(*self._labels)

    def _sink(self, to: Destination, outlets: Outlets, stored: Alerts) -> Sink:
        if to.is_by_device and outlets.retained:
            return DeviceSink(to, DeviceTopics(*self._labels, to, outlets.retained))
        return ReportSink(to, outlets.consumer, stored.missed.get(to.key, []), self._save, changes_only=self.is_stored)

    async def run(self) -> None:
        """Emit until cancelled."""
        sending = [asyncio.create_task(sink.run(partial(self._tell_of, sink))) for sink in self._sinks]
        try:
            while True:
                # The refresh is a task of its own, so that an erasure need not wait for a cancelled search to stop.
                refresh = asyncio.create_task(self._refresh())
                cycle = asyncio.create_task(self._emit_and_pause(refresh))
                self._under_way = refresh, cycle
                await asyncio.wait([cycle])
                if not cycle.cancelled():
                    cycle.result()
        finally:
            self._interrupt()
            for task in sending:
                task.cancel()
            self._replaced.set()

    async def start_over(self, forgotten: Forgotten) -> None:
        """After an erasure, forget all that the report knew and emit now. Returns once the destinations were tried."""
        self._standing.reset()
        self._emerged = None
        self._tracker, self.latest = self._new_tracker(), None
        for sink in self._sinks:
            sink.forget(forgotten)
        self.attempted.clear()
        self._replaced.clear()
        self._interrupt()
        await self._save()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._replaced.wait(), _START_OVER_SECONDS)

    def _interrupt(self) -> None:
        for task in self._under_way:
            task.cancel()
        self._under_way = ()

    def _new_tracker(self) -> ChangeTracker:
        return ChangeTracker(self.kind, self.config.query, self.config.options.fade_after, self._emerged)

    async def _emit_and_pause(self, refresh: asyncio.Task[Emission | None]) -> None:
        every, started = self.config.options.every / SECOND, time.monotonic()
        if not self._replaced.is_set():
            await asyncio.wait([refresh], timeout=_WITHDRAW_AFTER_SECONDS)
            if not (refresh.done() and refresh.result()):
                await self._withdraw()
        await asyncio.wait([refresh])
        is_sent = False
        if emission := refresh.result():
            self._emerged = self._tracker.known() if self.is_stored else None
            is_sent = await self._emit(emission, started + max(every, _SLOW_SECONDS))
        (self._metrics.reports_emitted if is_sent else self._metrics.reports_failed).labels(*self._labels).inc()
        await asyncio.sleep(started + every - time.monotonic() if emission else max(every, self._after_failure.rest))

    async def _refresh(self) -> Emission | None:
        """Return the next emission, or None if its search fails."""
        async with self._pool.turn(is_slow=self._is_slow):
            started, earlier, emission = time.monotonic(), self.latest, None
            try:
                with self._metrics.refresh_seconds.labels(*self._labels).time(), self._after_failure.timed():
                    emission = await self._next_emission()
            except UsageError as error:
                self.health.failed(self._part, str(error))
            except Exception as error:
                if self._part not in self.health.problems:
                    log.exception("%s: the search failed", self._part)
                self.health.failed(self._part, type(error).__name__)
            else:
                self.latest = emission
                self.health.fine(self._part)
                self._metrics.patterns.labels(*self._labels).set(emission.answer.total)
            # An unchanged answer costs nothing, and so says nothing about the next search.
            if not (emission and earlier and emission.answer is earlier.answer):
                self._is_slow = time.monotonic() - started > _SLOW_SECONDS
            self.attempted.set()
        return emission

    async def _next_emission(self) -> Emission:
        answer, now, snapshot = await self._standing.answer(), clock.now(), self._stream.latest
        renderings = self.latest.renderings if self.latest and self.latest.answer is answer else {}
        emission = Emission(answer, self._stamp(now), renderings=renderings)
        if self.config.options.send == "all":  # here, so that the pool bounds rendering too
            for format in {"json", *(to.format for to in self.config.destinations)} - renderings.keys():
                await emission.text(format)
        changes = await with_executor(partial(self._tracker.step, answer.to_arrow(), snapshot, now))
        return replace(emission, changes=changes)

    def _stamp(self, now: int) -> dict[str, object]:
        return {"stream": self._stream.name, "report": self.name, "emitted": iso(now)}

    async def _withdraw(self) -> None:
        """Send an emission with no patterns, since erased events must not stay published while a search drags on."""
        try:
            answer = await self._standing.answer_without_events()
        except Exception:  # one report must not end the daemon
            log.exception("%s: its earlier patterns could not be withdrawn", self._part)
            return
        answer = replace(answer, envelope={**answer.envelope, "notes": [_WITHDRAWN]})
        await self._emit(Emission(answer, self._stamp(clock.now()), Changes(first=True), is_withdrawal=True))

    async def _emit(self, emission: Emission, until: float | None = None) -> bool:
        """Offer an emission, and tell whether no destination has failed by then. After an erasure, wait for all."""
        for sink in self._sinks:
            sink.offer(emission)
        await self._save()
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic() if until and self._replaced.is_set() else None):
                for sink in self._sinks:
                    await sink.tried.wait()
        self._replaced.set()
        return not any(sink.problem for sink in self._sinks)

    async def _save(self) -> None:
        """Store what has emerged and what is still to be sent. If that fails, alerts are sent all the same."""
        if self._file:
            missed = {sink.to.key: sink.missed() for sink in self._sinks}
            try:
                await self._file.save(Alerts(self.config.digest, self._emerged, missed))
            except OSError as error:
                self.health.failed(f"{self._part}, state", f"cannot store its alerts: {error.strerror}")
            else:
                self.health.fine(f"{self._part}, state")

    def _tell_of(self, sink: Sink) -> None:
        part = f"{self._part}, destination {self._sinks.index(sink) + 1}"
        if sink.problem:
            self.health.failed(part, f"cannot send to {sink.to.name}: {sink.problem}")
        else:
            self.health.fine(part)
