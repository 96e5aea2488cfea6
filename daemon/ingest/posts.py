"""Takes the bodies that are posted to a stream, and answers each with the account of its own rows.

Decoding a batch and committing it cost far more than a point does. So the small bodies that arrive during one turn
share the next: they are decoded together, and committed as one batch.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Sequence

import numpy as np

from trodden.connectors.decoded import Decoded
from trodden.connectors.messages import Body
from trodden.daemon.ingest.admission import IN_FUTURE
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.writer import CommitResult, StreamBatch
from trodden.daemon.runtime import clock

SHARED_BYTES = 2**13
_PAUSE_SECONDS = 0.001
_MOST_IN_A_TURN = 1024

Reply = dict[str, object]
_Post = tuple[Body, asyncio.Future[Reply]]


class Posts:
    """Belongs to the event loop."""

    def __init__(self, stream: Stream, commits: CommitQueue) -> None:
        self._stream, self._commits = stream, commits
        self._waiting: list[_Post] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_taking_turns = False
        self._senders = 0

    def take(self, payload: bytes, content_type: str, *, counts_repeats: bool = False) -> asyncio.Future[Reply]:
        """The reply comes once the body's events are on disk."""
        reply: asyncio.Future[Reply] = asyncio.Future()
        post = Body(payload, content_type, clock.now()), reply
        if counts_repeats or len(payload) > SHARED_BYTES:  # it is decoded while others are being committed
            self._start(self._turn([post], counts_repeats=counts_repeats))
        else:
            self._waiting.append(post)
            if not self._is_taking_turns:
                self._is_taking_turns = True
                self._start(self._take_turns())
        return reply

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _take_turns(self) -> None:
        while self._waiting:
            await self._gather()
            posts, self._waiting = self._waiting[:_MOST_IN_A_TURN], self._waiting[_MOST_IN_A_TURN:]
            await self._turn(posts)
            self._senders = min(len(posts) + len(self._waiting), _MOST_IN_A_TURN)
        self._is_taking_turns = False

    async def _gather(self) -> None:
        """Wait for as many bodies as were last in hand at once, but only while they keep coming."""
        seen = 0
        while seen < len(self._waiting) < self._senders:
            seen = len(self._waiting)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _turn(self, posts: Sequence[_Post], *, counts_repeats: bool = False) -> None:
        outcomes: dict[int, Reply | Exception] = {}
        try:
            batches, failures = await self._stream.decode_bodies([body for body, _ in posts])
            outcomes |= failures
            if batches:
                own = [StreamBatch(self._stream, decoded, counts_repeats=counts_repeats) for _, decoded in batches]
                for (numbers, decoded), result in zip(batches, await self._commits.commit(own), strict=True):
                    replies = _replies(numbers, decoded, result)
                    if result.repeats:
                        before, after = await asyncio.gather(*map(asyncio.wrap_future, result.repeats))
                        replies[numbers[0]]["repeated"] = after - before
                    outcomes |= replies
        except Exception as error:
            outcomes = dict.fromkeys(range(len(posts)), error) | outcomes
        for number, (_, reply) in enumerate(posts):
            if reply.cancelled():
                continue
            if isinstance(outcome := outcomes[number], Exception):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)


def _replies(numbers: list[int], decoded: Decoded, result: CommitResult) -> dict[int, Reply]:
    """Return the reply to each of the bodies that a batch was made of."""
    if len(numbers) == 1:
        return {numbers[0]: _reply(result.accepted, result.rejected, result.in_future, decoded.ignored)}
    assert decoded.messages is not None
    events = np.bincount(decoded.messages).tolist()
    replies: dict[int, Reply] = {number: {"accepted": events[number], "rejected": {}} for number in numbers}
    exceptions: dict[int, Counter[str]] = {}
    for outcome, rows in result.exceptions:
        for number in decoded.messages[rows].tolist():
            exceptions.setdefault(number, Counter())[outcome] += 1
    for number, counts in exceptions.items():
        in_future = counts.pop(IN_FUTURE, 0)
        replies[number] = _reply(events[number] - counts.total(), counts, in_future, Counter())
    return replies


def _reply(accepted: int, rejected: Counter[str], in_future: int, ignored: Counter[str]) -> Reply:
    extras = {"in_future": in_future, "ignored": ignored}
    return {"accepted": accepted, "rejected": rejected} | {key: value for key, value in extras.items() if value}
