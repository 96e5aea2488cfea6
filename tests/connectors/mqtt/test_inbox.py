import asyncio

import pytest

from trodden.connectors.decoded import Message
from trodden.connectors.mqtt import inbox


class Desk:
    """An inbox with a clock that stands still, and whose waits never run out unless they are told to."""

    def __init__(self, monkeypatch):
        self.now, self.inbox, self._patch = 0, inbox.Inbox(), monkeypatch.setattr
        self._patch(inbox, "monotonic", lambda: self.now)
        self._patch(inbox, "GATHER_SECONDS", 3600)

    def arrive(self, count):
        self.inbox.batch.messages += [Message("t", b"")] * count
        self.inbox.notify()

    async def first_batch_of(self, *bursts):
        taking = asyncio.create_task(self.inbox.take())
        for count in bursts:
            self.arrive(count)
            for _ in range(5):
                await asyncio.sleep(0)
            if taking.done():
                return len(taking.result().messages)
        taking.cancel()
        return None

    async def wait_in_vain_after(self, count):
        self._patch(inbox, "GATHER_SECONDS", 0.001)
        self.arrive(count)
        await self.inbox.take()
        self._patch(inbox, "GATHER_SECONDS", 3600)


@pytest.fixture
async def desk(monkeypatch):
    desk = Desk(monkeypatch)
    assert await desk.first_batch_of(1, 1) == 1
    return desk


async def test_a_steady_trickle_is_gathered_until_the_batch_is_full(desk):
    assert await desk.first_batch_of(1, 1, inbox.BATCH_MESSAGES, 1) == inbox.BATCH_MESSAGES + 2


async def test_a_message_after_a_silence_is_taken_at_once(desk):
    desk.now += 3600
    assert await desk.first_batch_of(1, 1) == 1


async def test_a_broker_that_holds_messages_back_is_waited_for_only_now_and_then(desk):
    await desk.wait_in_vain_after(20)
    assert [await desk.first_batch_of(5, 15, 1) for _ in range(3)] == [20, 20, 20]
    desk.now += 10
    assert await desk.first_batch_of(5, 15, 1) is None


async def test_closing_ends_the_wait(desk):
    desk.inbox.close()
    assert await desk.first_batch_of(0) == 0
