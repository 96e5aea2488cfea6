"""A report: a standing query, emitted every so often."""

import asyncio
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from trodden.connectors.sinks import replace_file
from trodden.core.errors import UsageError
from trodden.core.times import SECOND, iso
from trodden.daemon import clock
from trodden.daemon.answer import Answer
from trodden.daemon.changes import Changes, Tracker
from trodden.daemon.config import Destination, ReportConfig
from trodden.daemon.health import Health, log
from trodden.daemon.link import Link
from trodden.daemon.metrics import Metrics
from trodden.daemon.searching import Standing, with_crew
from trodden.daemon.stream import Stream

_SEND_SECONDS = 10
_LONGEST_RETRY_SECONDS = 300
_STDOUT = ThreadPoolExecutor(1, "stdout")


@dataclass(frozen=True)
class Emission:
    answer: Answer
    stamp: dict[str, object]
    texts: dict[str, bytes]
    """The formats in which this answer has been rendered."""
    changes: Changes = field(default_factory=Changes)

    def text(self, format: str) -> bytes:
        if format not in self.texts:
            self.texts[format] = b"".join(self.answer.render(format))
        if format == "json":
            return msgspec.json.encode(self.stamp | self.changes.shown())[:-1] + b"," + self.texts[format][1:]
        return self.texts[format]

    def changes_text(self) -> bytes:
        return msgspec.json.encode(self.stamp | self.changes.shown() | dict(self.answer.envelope)) + b"\n"


class Report:
    def __init__(self, name: str, config: ReportConfig, stream: Stream, link: Link | None, metrics: Metrics) -> None:
        self.name, self.kind, self.config = name, stream.kind.name, config
        self.standing = Standing(stream, config.query, metrics)
        self.health = Health()
        self.latest: Emission | None = None
        self.attempted = asyncio.Event()
        self._stream, self._link, self._metrics = stream, link, metrics
        self._labels = stream.name, name
        self._part = f"report {stream.name}/{name}"
        self._sending: dict[Destination, asyncio.Future[None]] = {}
        self._unsent: dict[Destination, Changes] = {}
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
                refreshed = await self._refresh()
                self.attempted.set()
                sent = refreshed and all(await asyncio.gather(*map(self._send, self.config.destinations)))
                (self._metrics.reports_emitted if sent else self._metrics.reports_failed).labels(*self._labels).inc()
                spent = time.monotonic() - started
                # A search that explodes is costly, and likely to explode again.
                pause = every - spent if refreshed else max(every, min(10 * spent, _LONGEST_RETRY_SECONDS))
                await asyncio.sleep(pause)
        finally:
            for sending in self._sending.values():
                sending.cancel()

    async def _refresh(self) -> bool:
        try:
            with self._metrics.refresh_seconds.labels(*self._labels).time():
                emission = await self._next_emission()
        except Exception as error:
            if not isinstance(error, UsageError) and self._part not in self.health.problems:
                log.exception("%s: the search failed", self._part)
            self.health.failed(self._part, str(error) if isinstance(error, UsageError) else type(error).__name__)
            return False
        self.latest = emission
        for to in self.config.destinations:
            self._unsent[to] = self._unsent.get(to, Changes()).followed_by(emission.changes)
        self.health.fine(self._part)
        self._metrics.patterns.labels(*self._labels).set(emission.answer.total)
        return True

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

    async def _send(self, to: Destination) -> bool:
        part = f"{self._part} to {to.medium}" + (to.target and f":{to.target}")
        # A destination that hangs gets no second emission on top of the first.
        if to not in self._sending:
            self._sending[to] = asyncio.ensure_future(self._deliver(to))
        await asyncio.wait([self._sending[to]], timeout=_SEND_SECONDS)
        if not self._sending[to].done():
            self.health.failed(part, "it takes nothing")
        elif error := self._sending.pop(to).exception():
            self.health.failed(part, getattr(error, "strerror", None) or str(error))
        else:
            self.health.fine(part)
        return part not in self.health.problems

    async def _deliver(self, to: Destination) -> None:
        """Each destination is told what changed since the last emission that it took."""
        assert self.latest
        emission = replace(self.latest, changes=self._unsent.pop(to, Changes()))
        try:
            if self.config.options.send == "all":
                await self._write(to, emission.text(to.format))
            elif emission.changes:
                await self._write(to, emission.changes_text())
        except Exception:
            self._unsent[to] = emission.changes.followed_by(self._unsent.get(to, Changes()))
            raise

    async def _write(self, to: Destination, text: bytes) -> None:
        if to.medium == "file" and self.config.options.send == "changes":
            await asyncio.to_thread(_append, Path(to.target), text)
        elif to.medium == "file":
            await asyncio.to_thread(replace_file, Path(to.target), [text])
        elif to.medium == "stdout":
            await asyncio.wrap_future(_STDOUT.submit(_print, text))
        elif self._link:
            await self._link.publish(to.target, text)


def _append(path: Path, line: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(line)
    except OSError:
        with suppress(OSError):  # half a line, on a full disk, would spoil the next one too
            os.truncate(path, size)
        raise


def _print(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
