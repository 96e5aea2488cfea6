"""A report: a standing query, emitted every so often."""

import asyncio
import time
from dataclasses import replace
from functools import partial

from trodden.core.errors import UsageError
from trodden.core.times import SECOND, iso
from trodden.daemon import clock
from trodden.daemon.changes import Tracker
from trodden.daemon.config.model import ReportConfig
from trodden.daemon.emission import Emission
from trodden.daemon.health import Health, log
from trodden.daemon.link import Link
from trodden.daemon.metrics import Metrics
from trodden.daemon.outbox import Outbox
from trodden.daemon.searching import Standing, with_crew

_LONGEST_RETRY_SECONDS = 300


class Report:
    def __init__(
        self, name: str, config: ReportConfig, standing: Standing, link: Link | None, metrics: Metrics
    ) -> None:
        stream = standing.stream
        self.name, self.kind, self.config = name, stream.kind.name, config
        self.standing = standing
        self.health = Health()
        self.latest: Emission | None = None
        self.attempted = asyncio.Event()
        self._stream, self._metrics = stream, metrics
        self._labels = stream.name, name
        self._part = f"report {stream.name}/{name}"
        self._outboxes = [Outbox(to, link, changes_only=config.options.send == "changes") for to in config.destinations]
        self._tracker = self._new_tracker()
        metrics.reports_emitted.labels(*self._labels)
        metrics.reports_failed.labels(*self._labels)

    def _new_tracker(self) -> Tracker:
        return Tracker(self._stream.kind.name, self.config.query, self.config.options.fade_after)

    def reset(self) -> None:
        """For when events were erased: the next emission is a first one, and names no pattern that they made."""
        self.standing.reset()
        self._tracker = self._new_tracker()

    async def run(self) -> None:
        every = self.config.options.every / SECOND
        try:
            while True:
                started = time.monotonic()
                emission = await self._refresh()
                self.attempted.set()
                sent = emission and all(await asyncio.gather(*(self._send(emission, to) for to in self._outboxes)))
                (self._metrics.reports_emitted if sent else self._metrics.reports_failed).labels(*self._labels).inc()
                spent = time.monotonic() - started
                # A search that explodes is costly, and likely to explode again.
                pause = every - spent if emission else max(every, min(10 * spent, _LONGEST_RETRY_SECONDS))
                await asyncio.sleep(pause)
        finally:
            for outbox in self._outboxes:
                outbox.close()

    async def _refresh(self) -> Emission | None:
        try:
            with self._metrics.refresh_seconds.labels(*self._labels).time():
                emission = await self._next_emission()
        except Exception as error:
            if not isinstance(error, UsageError) and self._part not in self.health.problems:
                log.exception("%s: the search failed", self._part)
            self.health.failed(self._part, str(error) if isinstance(error, UsageError) else type(error).__name__)
            return None
        self.latest = emission
        self.health.fine(self._part)
        self._metrics.patterns.labels(*self._labels).set(emission.answer.total)
        return emission

    async def _next_emission(self) -> Emission:
        tracker = self._tracker  # taken first: after a reset, the new one must not see an answer from before it
        answer, now, snapshot = await self.standing.answer(), clock.now(), self._stream.latest
        stamp: dict[str, object] = {"stream": self._stream.name, "report": self.name, "emitted": iso(now)}
        is_same = self.latest and self.latest.answer is answer
        emission = Emission(answer, stamp, self.latest.texts if self.latest and is_same else {})
        if self.config.options.send == "all":
            for format in {"json", *(to.format for to in self.config.destinations)} - emission.texts.keys():
                await asyncio.to_thread(emission.text, format)
        return replace(emission, changes=await with_crew(partial(tracker.step, answer.to_arrow(), snapshot, now)))

    async def _send(self, emission: Emission, outbox: Outbox) -> bool:
        part = f"{self._part} to {outbox.name}"
        if problem := await outbox.send(emission):
            self.health.failed(part, problem)
        else:
            self.health.fine(part)
        return not problem
