"""One destination of a report. It is told what changed since the last emission that it took."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from trodden.connectors.sinks import append_line, replace_file
from trodden.daemon.changes import Changes
from trodden.daemon.config.model import Destination
from trodden.daemon.emission import Emission
from trodden.daemon.link import Link

_SEND_SECONDS = 10
_STDOUT = ThreadPoolExecutor(1, "stdout")


class Outbox:
    def __init__(self, to: Destination, link: Link | None, *, changes_only: bool) -> None:
        self.name = to.medium + (to.target and f":{to.target}")
        self._to, self._link, self._changes_only = to, link, changes_only
        self._unsent = Changes()
        self._sending: asyncio.Task[None] | None = None

    async def send(self, emission: Emission) -> str | None:
        """Returns what went wrong, if anything did."""
        self._unsent = self._unsent.followed_by(emission.changes)
        # A destination that hangs gets no second emission on top of the first, and no second wait.
        if not (sending := self._sending):
            sending = self._sending = asyncio.create_task(self._deliver(emission))
            await asyncio.wait([sending], timeout=_SEND_SECONDS)
        if not sending.done():
            return "it takes nothing"
        self._sending, error = None, sending.exception()
        return (getattr(error, "strerror", None) or str(error) or type(error).__name__) if error else None

    def close(self) -> None:
        if self._sending:
            self._sending.cancel()

    async def _deliver(self, emission: Emission) -> None:
        emission, self._unsent = replace(emission, changes=self._unsent), Changes()
        try:
            if not self._changes_only:
                await self._write(emission.text(self._to.format))
            elif emission.changes:
                await self._write(emission.changes_text())
        except Exception:
            self._unsent = emission.changes.followed_by(self._unsent)
            raise

    async def _write(self, text: bytes) -> None:
        medium, target, _ = self._to
        if medium == "file" and self._changes_only:
            await asyncio.to_thread(append_line, Path(target), text)
        elif medium == "file":
            await asyncio.to_thread(replace_file, Path(target), [text])
        elif medium == "stdout":
            await asyncio.wrap_future(_STDOUT.submit(_print, text))
        elif self._link:
            await self._link.publish(target, text)


def _print(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
