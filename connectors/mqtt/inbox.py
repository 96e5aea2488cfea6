"""Messages, gathered into batches. Each batch costs a commit, which is as much as 200 messages."""

import asyncio
import math
from dataclasses import dataclass, field
from time import monotonic

from trodden.connectors.decoded import Message

BATCH_MESSAGES = 32_768
BATCH_BYTES = 2**20  # larger batches decode more slowly, out of the processor's cache
GATHER_SECONDS = 0.2
_AMPLE_BYTES = 2**15
_RELEARN_SECONDS = 5


@dataclass
class Batch:
    messages: list[Message] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= BATCH_MESSAGES or self.size >= BATCH_BYTES


class Inbox:
    """A broker sends only so many messages unacknowledged, and doesn't say how many.

    So a batch never waits for more messages than the latest full wait brought.
    """

    def __init__(self) -> None:
        self.batch = Batch()
        self._is_closed = False
        self._enough = self._awaited = math.inf
        self._taken_at = self._relearn_at = -math.inf
        self._reached = asyncio.Event()

    def notify(self) -> None:
        """Call after adding to `batch`."""
        batch = self.batch
        if len(batch.messages) >= self._awaited or batch.size >= _AMPLE_BYTES or batch.is_full or self._is_closed:
            self._reached.set()

    def close(self) -> None:
        """From now on, `take` does not wait."""
        self._is_closed = True
        self.notify()

    async def take(self) -> Batch:
        """After a silence, the first message is not kept waiting."""
        await self._until(1)
        if monotonic() - self._taken_at < GATHER_SECONDS:
            await self._gather()
        batch, self.batch, self._taken_at = self.batch, Batch(), monotonic()
        return batch

    async def _gather(self) -> None:
        if monotonic() >= self._relearn_at:
            self._enough, self._relearn_at = math.inf, monotonic() + _RELEARN_SECONDS
        try:
            async with asyncio.timeout(GATHER_SECONDS):
                await self._until(self._enough)
        except TimeoutError:
            self._enough = len(self.batch.messages)

    async def _until(self, count: float) -> None:
        self._awaited = count
        self._reached.clear()
        self.notify()
        await self._reached.wait()
