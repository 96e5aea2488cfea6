"""The event loop's way to the store. It is a group commit: what arrives during one commit shares the next.

Commits and upkeep run on a single thread, so no two changes overlap.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa

from trodden.connectors.store.forgotten import Forgotten
from trodden.daemon.ingest.forgetting import Erased, Erasure
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.upkeep import Turns, Upkeep
from trodden.daemon.ingest.writer import CommitResult, StoreWriter, StreamBatch
from trodden.daemon.runtime.health import Health
from trodden.daemon.runtime.metrics import Metrics

T = TypeVar("T")
_UPKEEP_SECONDS = 0.25
_RETRY_SECONDS = 1


class StoreUnavailable(Exception):
    """The disk is full or read-only. Nothing of the failed change was stored."""


class CommitQueue:
    def __init__(self, writer: StoreWriter, upkeep: Upkeep, health: Health, metrics: Metrics) -> None:
        self.writer, self.upkeep = writer, upkeep
        self._health = health
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "store")
        self._waiting: list[tuple[Sequence[StreamBatch], asyncio.Future[list[CommitResult]]]] = []
        self._called = asyncio.Event()
        self._moving_events = asyncio.Lock()
        metrics.store_writable.set_function(lambda: self.is_writable)

    @property
    def is_writable(self) -> bool:
        return "store" not in self._health.problems

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run a method of `writer` or `upkeep` on the store's thread."""
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(f"cannot write to the store: {error}") from None

    async def commit(self, batches: Sequence[StreamBatch]) -> list[CommitResult]:
        """Commit events. When this returns they are on disk, and the caller may acknowledge them (step 5)."""
        done: asyncio.Future[list[CommitResult]] = asyncio.get_running_loop().create_future()
        self._waiting.append((batches, done))
        self._called.set()
        return await done

    async def commit_with_retry(self, batches: Sequence[StreamBatch]) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self.commit(batches)
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def forget(self, stream: str, forgotten: Forgotten) -> Erased:
        erasure = Erasure(self.writer.database, stream, forgotten)
        await self._take_turns(self.upkeep.forgetting(erasure))
        return erasure.erased

    async def retract(self, stream: Stream, events: pa.Table) -> None:
        await self._take_turns(self.upkeep.retracting(stream, events))

    async def _take_turns(self, turns: Turns) -> None:
        """Run a long job. Only one runs at a time, since each may delete batches that another has listed."""
        async with self._moving_events:
            while (work := await self.call(next, turns, False)) is not False:
                if callable(work):
                    await asyncio.to_thread(work)

    async def run_commits(self) -> None:
        while True:
            await self._called.wait()
            self._called.clear()
            waiting, self._waiting = self._waiting, []
            try:
                with self._metrics.commit_seconds.time():
                    results = await self.call(self.writer.commit, [one for some, _ in waiting for one in some])
            except StoreUnavailable as error:
                self._unavailable(error)
                for _, done in waiting:
                    if not done.done():
                        done.set_exception(error)
                continue
            if any(result.accepted for result in results):
                self._health.fine("store")
            for batches, done in waiting:
                own, results = results[: len(batches)], results[len(batches) :]
                for batch in batches:
                    batch.stream.committed.set()
                if not done.done():
                    done.set_result(own)

    async def run_upkeep(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                if not self.is_writable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    await self.call(self.writer.probe)
                    self._health.fine("store")
                while self.upkeep.is_due():
                    await self._take_turns(self.upkeep.maintaining())
            except StoreUnavailable as error:
                self._unavailable(error)

    def _unavailable(self, error: StoreUnavailable) -> None:
        self._health.failed("store", f"{error}; nothing is acknowledged until that ends")

    def close(self) -> None:
        """Stop the thread, after a commit that is under way."""
        self._thread.shutdown(cancel_futures=True)
