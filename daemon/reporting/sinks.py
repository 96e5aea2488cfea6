"""An emission of a report, and its delivery to one destination, which holds up no other."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.sinks import append_line, replace_file
from trodden.connectors.store.alerts import Missed
from trodden.connectors.store.forgotten import Forgotten
from trodden.daemon.config.destinations import Destination, digest_of
from trodden.daemon.config.options import is_loopback
from trodden.daemon.ingest.mqtt import MqttConsumer
from trodden.daemon.output.answer import Answer
from trodden.daemon.reporting.backlog import Backlog
from trodden.daemon.reporting.changes import Changes
from trodden.daemon.reporting.device_topics import DeviceTopics
from trodden.daemon.reporting.sentences import in_words

if TYPE_CHECKING:
    from trodden.connectors.webhook import Webhook

_FIRST_RESEND_SECONDS, _LONGEST_RESEND_SECONDS = 1.0, 15.0
_STDOUT = ThreadPoolExecutor(1, "stdout")  # one for all reports, so that their lines do not mix
# Not asyncio's own threads, which followed files and the broker's connection depend on.
_RENDERING = ThreadPoolExecutor(2, "render")


@dataclass(frozen=True)
class Emission:
    """One answer of a report, with what changed since the one before."""

    answer: Answer
    stamp: dict[str, object]
    """The stream, the report and the time."""
    changes: Changes = field(default_factory=Changes)
    renderings: dict[str, asyncio.Future[bytes]] = field(default_factory=dict)
    """The answer's text by format. Emissions of one answer share them, as do all who ask at once."""
    is_withdrawal: bool = False
    """Whether it has no rows only because the search after an erasure has not ended."""

    async def text(self, format: str) -> bytes:
        if format not in self.renderings:
            self.renderings[format] = asyncio.wrap_future(_RENDERING.submit(b"".join, self.answer.render(format)))
        try:
            text = await asyncio.shield(self.renderings[format])
        except Exception:
            self.renderings.pop(format, None)
            raise
        if format == "json":
            return b"".join([msgspec.json.encode(self.stamp | self.changes.shown())[:-1], b",", memoryview(text)[1:]])
        return text

    def changes_text(self) -> bytes:
        return msgspec.json.encode(self.stamp | self.changes.shown() | dict(self.answer.envelope)) + b"\n"


class Sink:
    """One destination of a report. It sends when there is something new, and after a failure ever less often."""

    _hurries = True
    """Whether a new emission ends the pause after a failure."""
    _patience = 10
    """The seconds after which a delivery is said to hang."""

    def __init__(self, to: Destination) -> None:
        self.to, self.problem = to, ""
        self.tried = asyncio.Event()
        """Clear from an offer until that was delivered, or the destination has failed."""
        self._offered = asyncio.Event()
        self._is_held_up = False

    def offer(self, emission: Emission) -> None:
        """Make this the emission that is delivered next."""
        self._offered.set()
        if not self._is_held_up:
            self.tried.clear()

    def forget(self, forgotten: Forgotten) -> None:
        """Send nothing more of these ids."""

    def missed(self) -> list[Missed]:
        """Return what must be stored so that a restart loses none of it."""
        return []

    async def run(self, tell: Callable[[], None]) -> None:
        """Deliver until cancelled. `tell` is called after each change of `problem`."""
        pause = _FIRST_RESEND_SECONDS
        await self._offered.wait()
        while True:
            self._offered.clear()
            # One that hangs gets no second emission on top of the first.
            hanging = asyncio.get_running_loop().call_later(self._patience, self._hangs, tell)
            try:
                await self._deliver()
                self.problem, pause = "", _FIRST_RESEND_SECONDS
            except Exception as error:
                self.problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
            finally:
                hanging.cancel()
            self._is_held_up = bool(self.problem) and not self._hurries
            tell()
            if self._is_held_up or not self._offered.is_set():
                self.tried.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self.problem else None):
                    await (asyncio.Event() if self._is_held_up else self._offered).wait()
            pause = min(2 * pause, _LONGEST_RESEND_SECONDS) if self.problem else pause

    def _hangs(self, tell: Callable[[], None]) -> None:
        self.problem, self._is_held_up = f"it has taken nothing for over {self._patience} s", True
        tell()
        self.tried.set()

    async def _deliver(self) -> None:
        raise NotImplementedError


class ReportSink(Sink):
    """Gets whole emissions, with what changed since the last one that it took, or only those changes."""

    def __init__(
        self,
        to: Destination,
        consumer: MqttConsumer | None,
        missed: list[Missed],
        save: Callable[[], Awaitable[None]],
        *,
        changes_only: bool,
    ) -> None:
        super().__init__(to)
        self._consumer, self._save, self._changes_only = consumer, save, changes_only
        self._file_thread = ThreadPoolExecutor(1, "report-file")  # a file that hangs holds up nothing else
        self._webhook = _webhook_at(to) if to.url else None
        self._hurries = not self._webhook  # someone else's server is spared
        self._backlog = Backlog(missed, keeps_all=changes_only, keeps_first=changes_only and bool(self._webhook))
        self._emission: Emission | None = None

    def offer(self, emission: Emission) -> None:
        self._emission = emission
        self._backlog.add(emission.changes)
        super().offer(emission)

    def forget(self, forgotten: Forgotten) -> None:
        self._emission = None
        self._backlog.forget(forgotten)

    def missed(self) -> list[Missed]:
        return self._backlog.stored()

    async def _deliver(self) -> None:
        if not self._changes_only:
            await self._send_oldest()
        while self._changes_only and self._backlog and self._emission:
            await self._send_oldest()
            await self._save()

    async def _send_oldest(self) -> None:
        changes, emission, has_arrived = self._backlog.take(), self._emission, False
        try:
            await self._save()  # first, so that after a crash it is sent as a repeat, and not found anew
            if emission and self._emission:  # else events were erased meanwhile
                await self._write(replace(emission, changes=changes))
                has_arrived = True
        finally:
            self._backlog.settle(changes, has_arrived=has_arrived)

    async def _write(self, emission: Emission) -> None:
        medium, target, changes = self.to.medium, self.to.target, emission.changes
        if self._webhook:
            # Changes are the same at each try, but the rows of a whole emission are the latest.
            id = changes.id if self._changes_only else digest_of(emission.stamp)
            text = in_words(emission.answer, emission.stamp, changes)
            emission = replace(emission, stamp={"text": text, "id": id} | emission.stamp)
        body = emission.changes_text() if self._changes_only else await emission.text(self.to.format)
        if self._webhook:
            await self._webhook.post(body, id)
        elif medium == "file" and self._changes_only:
            await asyncio.wrap_future(self._file_thread.submit(append_line, Path(target), body))
        elif medium == "file":
            await asyncio.wrap_future(self._file_thread.submit(replace_file, Path(target), [body]))
        elif medium == "stdout":
            await asyncio.wrap_future(_STDOUT.submit(_print, body))
        elif self._consumer:
            await self._consumer.publish({target: body})


class DeviceSink(Sink):
    """Gets each row on a topic of its own."""

    _patience = 60  # a large fleet's first delivery is tens of thousands of messages

    def __init__(self, to: Destination, topics: DeviceTopics) -> None:
        super().__init__(to)
        self._topics = topics
        self._rows: pa.Table | None = None

    def offer(self, emission: Emission) -> None:
        # Were all topics withdrawn, Home Assistant would delete every entity, with what its user has set for it.
        self._rows = self._rows if emission.is_withdrawal else emission.answer.to_arrow()
        super().offer(emission)

    def forget(self, forgotten: Forgotten) -> None:
        if rows := self._rows:
            keys = (field.name for field in rows.schema if field.type == "string")
            named = (pc.is_in(rows[key], pa.array(forgotten.under(key), pa.string())) for key in keys)
            self._rows = rows.filter(pc.invert(reduce(pc.or_, named)))

    async def _deliver(self) -> None:
        if self._rows is not None:
            await self._topics.publish(self._rows)


def _webhook_at(to: Destination) -> "Webhook":
    from trodden.connectors.webhook import Webhook  # httpx is slow to import

    return Webhook(to.url, uses_proxy=not is_loopback(to.target))


def _print(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
