"""Serving the routes."""

import asyncio
import errno
import socket
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI

from trodden.core.errors import UsageError

_HEADERS = [("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY"), ("Cache-Control", "no-store")]


def listen_on(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else str(error.strerror).partition(" (")[0]
        raise UsageError(f"cannot listen on {host}:{port}: {cause}; change service.listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket) -> str:
    """Where a program on this machine finds the server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield  # the daemon stops as a whole


async def serve_http(app: FastAPI, listener: socket.socket, stop: asyncio.Event) -> None:
    """After `stop`, requests under way get two seconds."""
    # h11, since uvicorn puts no limit on headers with the faster httptools.
    options: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
    server = _Server(
        uvicorn.Config(
            app, lifespan="off", http="h11", ws="none", headers=_HEADERS, timeout_graceful_shutdown=2, **options
        )
    )
    stopping = asyncio.ensure_future(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()
