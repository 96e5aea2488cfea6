"""How large a request's body may be, and how many queries run for how long.

The limits on a connection are in `connection.py`, and those on the responses being sent in `server.py`.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from trodden.connectors.limits import MAX_MESSAGE_BYTES, size_text
from trodden.core.times import SECOND, seconds
from trodden.daemon.config.options import ServiceOptions

_BYTES_IN_HAND = 4 * MAX_MESSAGE_BYTES
_SMALL_BODY_BYTES = 2**16
"""Such bodies get as much room again, so that bulk uploads cannot shut out devices."""
_UPLOAD_SECONDS = 60
_UPLOAD_PAUSE_SECONDS = 10
T = TypeVar("T")
_MOST_WAITING = 64


class Bodies:
    """Reads request bodies, within limits on the size and time of each, and on the memory of all together."""

    def __init__(self) -> None:
        self.in_hand = 0

    @property
    def has_room(self) -> bool:
        """Whether one more small body fits."""
        return self.in_hand + _SMALL_BODY_BYTES <= 2 * _BYTES_IN_HAND

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the body. It counts against the shared limit until the block ends."""
        too_large = HTTPException(413, f"the body is larger than {size_text(MAX_MESSAGE_BYTES)}; post it in parts")
        if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
            raise too_large
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "the body must not be compressed")
        parts, size = [], 0
        try:
            try:
                async with asyncio.timeout(_UPLOAD_SECONDS) as timeout:
                    loop = asyncio.get_running_loop()
                    deadline = loop.time() + _UPLOAD_SECONDS
                    async for part in request.stream():
                        if size > _SMALL_BODY_BYTES:  # a large upload that stalls must not keep others out for long
                            timeout.reschedule(min(deadline, loop.time() + _UPLOAD_PAUSE_SECONDS))
                        parts.append(part)
                        size, self.in_hand = size + len(part), self.in_hand + len(part)
                        if size > MAX_MESSAGE_BYTES:
                            raise too_large
                        if self.in_hand > _BYTES_IN_HAND * (1 if size > _SMALL_BODY_BYTES else 2):
                            raise HTTPException(
                                429, "too much is being posted; try again shortly", {"Retry-After": "1"}
                            )
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"the body stalled, or did not arrive within {_UPLOAD_SECONDS} s") from None
            body = b"".join(parts)
            parts.clear()
            yield body
        finally:
            self.in_hand -= size


class QueryPool:
    """Runs `max_queries` ad-hoc queries at once. A limited number more wait, first come first served."""

    def __init__(self, options: ServiceOptions) -> None:
        self.timeout = options.query_timeout
        self._places = asyncio.Semaphore(options.max_queries)
        self._room = options.max_queries + _MOST_WAITING

    async def run(self, request: Request, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work in its turn. It is cancelled at `query_timeout`, or when the client has gone."""
        if not self._room:
            raise HTTPException(429, "too many queries are waiting; ask again shortly", {"Retry-After": "1"})

        async def in_turn() -> T:
            try:
                async with self._places:
                    return await work()
            finally:
                self._room += 1

        self._room -= 1
        job, gone = asyncio.create_task(in_turn()), asyncio.create_task(_disconnection(request))
        try:
            await asyncio.wait([job, gone], timeout=self.timeout / SECOND, return_when=asyncio.FIRST_COMPLETED)
            if job.done():
                return job.result()
        finally:
            job.cancel()
            gone.cancel()
        raise timed_out(self.timeout)


def timed_out(timeout: int) -> HTTPException:
    return HTTPException(408, f"the query passed query_timeout ({seconds(timeout)} s); make it stricter")


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
