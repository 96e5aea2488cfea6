"""The event loop's door to the ledger. What arrives during one commit shares the next."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from trodden.daemon.health import Health
from trodden.daemon.ledger import Delivery, Ledger, Receipt
from trodden.daemon.metrics import Metrics

T = TypeVar("T")
_CHORES_SECONDS = 0.25
_RETRY_SECONDS = 1


class StoreUnavailable(Exception):
    pass


class Ingest:
    def __init__(self, ledger: Ledger, health: Health, metrics: Metrics) -> None:
        self.ledger = ledger
        self._health = health
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "store")
        self._waiting: list[tuple[Sequence[Delivery], asyncio.Future[list[Receipt]]]] = []
        self._called = asyncio.Event()
        metrics.store_writable.set_function(lambda: self.is_writable)

    @property
    def is_writable(self) -> bool:
        return "store" not in self._health.problems

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run one of the ledger's methods on its thread."""
        try:
            return await asyncio.wrap_future(self._thread.submit(work, *arguments))
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(f"cannot write to the store: {error}") from None

    async def commit(self, deliveries: Sequence[Delivery]) -> list[Receipt]:
        """When this returns, the events are on disk and may be acknowledged."""
        done: asyncio.Future[list[Receipt]] = asyncio.get_running_loop().create_future()
        self._waiting.append((deliveries, done))
        self._called.set()
        return await done

    async def commit_patiently(self, deliveries: Sequence[Delivery]) -> None:
        while True:
            with suppress(StoreUnavailable):
                await self.commit(deliveries)
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def run_commits(self) -> None:
        while True:
            await self._called.wait()
            self._called.clear()
            waiting, self._waiting = self._waiting, []
            try:
                with self._metrics.commit_seconds.time():
                    receipts = await self.call(self.ledger.commit, [one for some, _ in waiting for one in some])
            except StoreUnavailable as error:
                self._unavailable(error)
                for _, done in waiting:
                    if not done.done():
                        done.set_exception(error)
                continue
            if any(receipt.accepted for receipt in receipts):
                self._health.fine("store")
            for deliveries, done in waiting:
                own, receipts = receipts[: len(deliveries)], receipts[len(deliveries) :]
                for delivery in deliveries:
                    delivery.stream.committed.set()
                if not done.done():
                    done.set_result(own)

    async def run_chores(self) -> None:
        while True:
            await asyncio.sleep(_CHORES_SECONDS)
            try:
                if not self.is_writable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    await self.call(self.ledger.probe)
                    self._health.fine("store")
                while self.ledger.has_chores() and await self.call(self.ledger.do_chores):
                    pass
            except StoreUnavailable as error:
                self._unavailable(error)

    def _unavailable(self, error: StoreUnavailable) -> None:
        self._health.failed("store", f"{error}; nothing is acknowledged until that ends")

    def close(self) -> None:
        """Waits for a commit that is under way."""
        self._thread.shutdown(cancel_futures=True)
