"""Ad-hoc queries, within limits of time and number."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from trodden.core.errors import UsageError
from trodden.core.options import Option
from trodden.core.times import SECOND, seconds
from trodden.daemon.answer import Answer
from trodden.daemon.config.sections import ServiceOptions
from trodden.daemon.output import MEDIA_TYPES

T = TypeVar("T")
_MOST_WAITING = 64
_PATTERNS_IN_ONE_PIECE = 2000


def given_in(request: Request, declared: Mapping[str, Option]) -> dict[str, object]:
    """The options in a URL. An empty one, as a form sends it, is not given."""
    given: dict[str, object] = {}
    for name in request.query_params:
        values = [value for value in request.query_params.getlist(name) if value]
        if name in declared and declared[name].value.form == "repeated":
            given[name] = values or None
        elif len(set(values)) > 1:
            raise UsageError(f"{name!r:.80} is given more than once")
        else:
            given[name] = values[0] if values else None
    return given


class QueryPool:
    def __init__(self, options: ServiceOptions) -> None:
        self._timeout = options.query_timeout
        self._places = asyncio.Semaphore(options.max_queries)
        self._room = options.max_queries + _MOST_WAITING

    async def run(self, request: Request, work: Callable[[], Awaitable[T]]) -> T:
        """Gives up when time is out, or the client has gone."""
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
            await asyncio.wait([job, gone], timeout=self._timeout / SECOND, return_when=asyncio.FIRST_COMPLETED)
            if job.done():
                return job.result()
        finally:
            job.cancel()
            gone.cancel()
        raise HTTPException(408, f"the query passed query_timeout ({seconds(self._timeout)} s); make it stricter")


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def answer_response(answer: Answer, format: str) -> Response:
    if len(answer) > _PATTERNS_IN_ONE_PIECE:
        return StreamingResponse(answer.render(format), media_type=MEDIA_TYPES[format])
    return Response(await asyncio.to_thread(b"".join, answer.render(format)), media_type=MEDIA_TYPES[format])
