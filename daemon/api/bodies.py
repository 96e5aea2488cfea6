"""Request bodies, within limits of size, time and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from trodden.connectors.limits import MAX_MESSAGE_BYTES, size_text

_BYTES_IN_HAND = 4 * MAX_MESSAGE_BYTES
_UPLOAD_SECONDS = 60


class Bodies:
    def __init__(self) -> None:
        self._in_hand = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The body counts against the limit for all of them until the block ends."""
        too_large = HTTPException(413, f"the body is larger than {size_text(MAX_MESSAGE_BYTES)}; post it in parts")
        if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
            raise too_large
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "the body must not be compressed")
        parts, size = [], 0
        try:
            try:
                async with asyncio.timeout(_UPLOAD_SECONDS):
                    async for part in request.stream():
                        parts.append(part)
                        size, self._in_hand = size + len(part), self._in_hand + len(part)
                        if size > MAX_MESSAGE_BYTES:
                            raise too_large
                        if self._in_hand > _BYTES_IN_HAND:
                            raise HTTPException(
                                429, "too much is being posted; try again shortly", {"Retry-After": "1"}
                            )
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, f"the body did not arrive within {_UPLOAD_SECONDS} s") from None
            yield b"".join(parts)
        finally:
            self._in_hand -= size
