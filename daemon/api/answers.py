"""An answer as a response. A large one is rendered while it is being sent."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from trodden.core.errors import Stopped
from trodden.core.executor import SearchExecutor
from trodden.core.times import FOREVER, SECOND
from trodden.daemon.api.limits import timed_out
from trodden.daemon.api.server import HELD_BYTES
from trodden.daemon.output.answer import Answer
from trodden.daemon.output.formats import MEDIA_TYPES

_PATTERNS_IN_ONE_PIECE = 2000
_PIECE_BYTES = 2**20
_TABLE_ROW_BYTES = 1000


async def answer_response(answer: Answer, format: str, timeout: int = FOREVER) -> Response:
    """Send a small answer whole, and render any other while it is being sent."""
    parts, head = _Rendering(answer, format, timeout), b""
    # Few patterns can still be much text: in GeoJSON, a co-location has all its positions.
    if len(answer) <= _PATTERNS_IN_ONE_PIECE and len(head := await parts.next_piece()) < _PIECE_BYTES:
        return Response(head, media_type=MEDIA_TYPES[format])
    # A table is laid out whole, as Python objects, before its first line is sent.
    layout = len(answer) * _TABLE_ROW_BYTES if format == "table" else 0
    return _StreamedAnswer(head, parts, format, answer.to_arrow().get_total_buffer_size() + layout + len(head))


class _Rendering:
    """An answer's text in pieces. A search that it needs, as a map does, is stopped after `timeout` of work."""

    def __init__(self, answer: Answer, format: str, timeout: int) -> None:
        self._executor, self._timeout, self._seconds_left = SearchExecutor(1), timeout, timeout / SECOND
        self._parts = answer.render(format, executor=self._executor)

    async def next_piece(self) -> bytes:
        """Join parts until they fill a piece or end. This takes Starlette's threads, since intake needs asyncio's."""
        loop = asyncio.get_running_loop()
        timer = loop.call_later(self._seconds_left, self._executor.stop)
        try:
            return await run_in_threadpool(self._joined)
        except Stopped:
            raise timed_out(self._timeout) from None
        finally:
            self._seconds_left = timer.when() - loop.time()
            timer.cancel()

    def _joined(self) -> bytes:
        taken, size = [], 0
        while size < _PIECE_BYTES and (part := next(self._parts, None)) is not None:
            taken.append(part)
            size += len(part)
        return b"".join(taken)

    def close(self) -> None:
        self._executor.stop()
        with suppress(ValueError):  # a thread is still rendering a piece
            self._parts.close()


class _StreamedAnswer(StreamingResponse):
    """Tells the server how many bytes the answer holds while it is being sent, and frees them afterwards."""

    def __init__(self, head: bytes, rest: _Rendering, format: str, held: int) -> None:
        self._piece, self._rest, self._held = head, rest, held
        super().__init__(self._pieces(), media_type=MEDIA_TYPES[format])

    async def _pieces(self) -> AsyncIterator[bytes]:
        self._piece = self._piece or await self._rest.next_piece()
        while self._piece:
            yield self._piece
            self._piece = await self._rest.next_piece()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[HELD_BYTES] = self._held
        try:
            await super().__call__(scope, receive, send)
        finally:
            # After a refusal or a disconnect, reference cycles would keep these until a garbage collection.
            self._piece = b""
            self._rest.close()
