"""The HTTP server, and its limits on the memory and the time of the responses being sent."""

import asyncio
import errno
import socket
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from typing import cast

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trodden.core.errors import UsageError
from trodden.daemon.api.connection import Connection, Shortcut

HELD_BYTES = "trodden.held_bytes"
"""The key in a request's scope under which a streamed response states the memory that it holds."""

_HEADERS = [("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY"), ("Cache-Control", "no-store")]
_BYTES_BEING_SENT = 256 * 2**20
_SMALL_BYTES = 2**20
"""A response of this size is always sent, so that large ones shut out neither posts nor the dashboard."""
_SLICE_BYTES = 2**18
_SEND_SECONDS = 600.0


def listen_on(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else str(error.strerror).partition(" (")[0]
        raise UsageError(f"cannot listen on {host}:{port}: {cause}; change service.listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


async def serve_http(
    app: ASGIApp, listener: socket.socket, stop: asyncio.Event, shortcut: Shortcut = lambda _: None
) -> None:
    """Serve until `stop` is set. Requests under way then get two seconds."""
    config = uvicorn.Config(
        _BoundedSending(app),
        http=cast(type[Connection], partial(Connection, shortcut)),
        ws="none",
        lifespan="off",
        headers=_HEADERS,
        timeout_graceful_shutdown=2,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
    )
    server, stopping = _Server(config), asyncio.ensure_future(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield  # the daemon stops as a whole


class _NoRoom(Exception):
    """Ends a response before its first byte."""


class _BoundedSending:
    """Bounds the memory of all large responses under way, and the time that each may take.

    One response alone may exceed the bound, so that any answer that a search can give can also be fetched.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held, deadline = 0, asyncio.timeout(None)

        async def bounded_send(message: Message) -> None:
            nonlocal held
            if message["type"] == "http.response.start":
                size = scope.get(HELD_BYTES) or int(dict(message["headers"]).get(b"content-length", 0))
                if size > _SMALL_BYTES:
                    if self._held and self._held + size > _BYTES_BEING_SENT:
                        raise _NoRoom
                    held, self._held = size, self._held + size
                deadline.reschedule(asyncio.get_running_loop().time() + _SEND_SECONDS)
            await _send_in_slices(message, send)

        try:
            async with deadline:
                await self._app(scope, receive, bounded_send)
        except* _NoRoom:
            error = "too many large answers are being sent; ask again shortly, or for fewer patterns with top"
            await JSONResponse({"error": error}, 429, {"Retry-After": "5"})(scope, receive, send)
        except* TimeoutError:  # uvicorn closes the connection of an unfinished response
            if not deadline.expired():
                raise
        finally:
            self._held -= held


async def _send_in_slices(message: Message, send: Send) -> None:
    """Uvicorn waits for the client only between messages. A whole body would sit in its buffer, uncounted."""
    body, start = message.get("body", b""), 0
    while len(body) - start > _SLICE_BYTES:
        await send({**message, "body": body[start : start + _SLICE_BYTES], "more_body": True})
        start += _SLICE_BYTES
    await send({**message, "body": body[start:]} if start else message)
