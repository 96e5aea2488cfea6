"""Messages, gathered into batches. A commit costs as much as hundreds of them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from trodden.connectors.decoded import Message

BATCH_MESSAGES = 32_768
BATCH_BYTES = 2**20  # larger batches decode more slowly, out of the processor's cache
GATHER_SECONDS = 0.2
_AMPLE_BYTES = 2**15


@dataclass
class Batch:
    messages: list[Message] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= BATCH_MESSAGES or self.size >= BATCH_BYTES


class Inbox:
    """A broker sends only so many messages unacknowledged, doesn't say how many, and may drop those that queue up.

    So a batch never waits for more messages than have been in hand at once, nor for more than `most_awaited`.
    """

    def __init__(self, most_awaited: int) -> None:
        self.batch = Batch()
        self._most_awaited = most_awaited
        self._is_closed = False
        self._taken = self._awaited = 0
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
        """Call as soon as the previous batch is acknowledged."""
        in_hand = self._taken + len(self.batch.messages)
        await self._until(1)
        with suppress(TimeoutError):
            async with asyncio.timeout(GATHER_SECONDS):
                await self._until(min(in_hand, self._most_awaited))
        batch, self.batch = self.batch, Batch()
        self._taken = len(batch.messages)
        return batch

    async def _until(self, count: int) -> None:
        self._awaited = count
        self._reached.clear()
        self.notify()
        await self._reached.wait()
