"""The files in which reports remember things across a restart."""

import asyncio
from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Generic, TypeVar

from trodden.connectors.store import alerts
from trodden.connectors.store.forgotten import Forgotten

T = TypeVar("T")
_THREAD = ThreadPoolExecutor(1, "alerts")  # one, so that reads and writes happen in the order of their calls


class StateFile(Generic[T]):
    def __init__(self, state: Path, path: Path, shape: type[T]) -> None:
        self._state, self._path = state, path
        self.found = _THREAD.submit(alerts.read, path, shape).result()
        """What it held at the start."""
        self._latest: tuple[T, asyncio.Future[None]] | None = None

    async def save(self, value: T) -> None:
        """Return once the value, which must not change afterward, is on disk. Raises OSError."""
        if not self._latest or self._latest[0] != value:
            self._latest = value, _in_turn(alerts.write, self._state, self._path, value)
        latest = self._latest
        try:
            await asyncio.shield(latest[1])
        except OSError:
            self._latest = None if self._latest is latest else self._latest
            raise


async def forget_alerts(state: Path, stream: str, forgotten: Forgotten, running: Container[str]) -> None:
    await _in_turn(alerts.forget_alerts, state, stream, forgotten, running)


def keep_alerts(state: Path, stream: str, reports: Container[str]) -> None:
    _THREAD.submit(alerts.keep_alerts, state, stream, reports)


def _in_turn(work: Callable[..., None], *arguments: object) -> asyncio.Future[None]:
    return asyncio.wrap_future(_THREAD.submit(work, *arguments))
