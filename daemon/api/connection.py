"""One client's connection: uvicorn's protocol over httptools, with the limits that it lacks, and a shortcut.

Trackers post one point at a time. For so small a request, ASGI's task, messages and timers cost more than all the rest.
So a POST that the `Shortcut` wants is held back from uvicorn until its body is whole, and is answered in one write. If
the body turns out to be large or slow, uvicorn gets the request after all, and the limits on bodies apply as usual.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import httptools
from starlette.responses import Response
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

_HEAD_BYTES = 2**14
_HELD_BYTES, _HELD_SECONDS = 2**13, 0.25
_STALL_SECONDS = 30.0
_CLOSE = b"connection", b"close"
_INVALID = "Invalid HTTP request received."


class Head(NamedTuple):
    method: str
    path: bytes
    query: bytes
    headers: Mapping[str, str]


Taker = Callable[[bytes, Callable[[Response], None]], None]
"""Gets a request's body, and a function to call later with the response."""
Shortcut = Callable[[Head], Taker | None]


class _ShortCycle:
    """Stands in for uvicorn's `RequestResponseCycle`, so that later requests and a shutdown wait for this one."""

    response_started = response_complete = disconnected = False
    message_event = asyncio.Event()  # uvicorn sets it, and nothing waits for it

    def __init__(self, keep_alive: bool) -> None:
        self.keep_alive = keep_alive


class Connection(HttpToolsProtocol):
    """Bounds a request's line and headers, and the requests that wait behind one. Drops a client that stalls."""

    _taker: Taker | None = None
    """Set while a request is held back."""
    _held_body = b""
    _hold_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _unparsed: bytes | memoryview = b""
    _head_bytes = 0
    """How much has been parsed since the last end of a head, piece of a body or end of a request."""

    def __init__(self, shortcut: Shortcut, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._shortcut = shortcut
        self._ahead: deque[Any] = deque()
        """The unanswered requests before `cycle`, which is the latest."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that any byte that the system does not take pauses writing
        self.flow = _Flow(self)
        self._idle_since = self.loop.time()
        self._idle_timer = self.loop.call_later(_STALL_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._release()
        for cycle in self._ahead:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)
        _cancel(self._idle_timer, self._write_timer)

    def shutdown(self) -> None:
        self._release()
        super().shutdown()

    # Reading

    def data_received(self, data: bytes) -> None:
        self._unparsed = memoryview(b"".join([self._unparsed, data]) if self._unparsed else data)
        self._parse()

    def _parse(self) -> None:
        """Feed the parser no more than a head may take at a time, and nothing while a request waits for its turn."""
        self._unset_keepalive_if_required()
        while self._unparsed and not self.pipeline and not self.transport.is_closing():
            room = _HEAD_BYTES - self._head_bytes
            piece, self._unparsed = self._unparsed[:room], self._unparsed[room:] or b""
            self._head_bytes += len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                self._decline_upgrade(bytes(piece[upgrade.args[0] :]))
            except httptools.HttpParserError:
                self._refuse()
            if self._head_bytes >= _HEAD_BYTES:
                self._refuse()
        if self._taker and not self._hold_timer:
            self._hold_timer = self.loop.call_later(_HELD_SECONDS, self._release)

    def _refuse(self) -> None:
        if not self.transport.is_closing():
            self.logger.warning(_INVALID)
            self.send_400_response(_INVALID)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse the request again without its offer. Java's client always makes one, and httptools skips the body."""
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b:%b" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):  # CONNECT
            self._refuse()
        self._unparsed = b"\r\n".join([start, *headers, b"", rest]) + self._unparsed
        self.parser = httptools.HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if self.parser.should_upgrade():
            return
        fields, self.headers = self.headers, []  # so that no trailer passes for a header
        headers = {name.decode(): value.decode("latin-1") for name, value in reversed(fields)}
        has_two_hosts = len(headers) < len(fields) and [name for name, _ in fields].count(b"host") > 1
        if has_two_hosts or ("host" not in headers and self.parser.get_http_version() != "1.0"):
            raise ValueError("a request has one Host")  # the parser makes it an error of its own
        if self._is_answering:
            self._ahead.append(self.cycle)
        must_wait = self._ahead or self.flow.write_paused or self.expect_100_continue
        if self.parser.get_method() == b"POST" and not must_wait:
            path, _, query = self.url.partition(b"?")
            self._taker = self._shortcut(Head("POST", path, query, headers))
        if not self._taker:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not self._taker:
            super().on_body(body)
            return
        self._held_body += body
        if len(self._held_body) > _HELD_BYTES:
            self._release()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if take := self._taker:
            cycle: Any = _ShortCycle(self.parser.should_keep_alive() and self.parser.get_http_version() != "1.0")
            self.cycle = cycle
            take(self._end_hold(), partial(self._respond, cycle))
        elif not self.parser.should_upgrade():
            super().on_message_complete()

    def _release(self) -> None:
        """Give uvicorn the request that is held back, if there is one."""
        if self._taker:
            super().on_headers_complete()
            super().on_body(self._end_hold())

    def _end_hold(self) -> bytes:
        if self._hold_timer:
            self._hold_timer.cancel()
        body, self._held_body, self._taker, self._hold_timer = self._held_body, b"", None, None
        return body

    # Answering

    @property
    def _is_answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def _respond(self, cycle: _ShortCycle, response: Response) -> None:
        if self.transport.is_closing():
            return
        headers = self.server_state.default_headers + response.raw_headers
        if not cycle.keep_alive and _CLOSE not in headers:
            headers.append(_CLOSE)
        lines = b"\r\n".join(map(b": ".join, headers))
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[response.status_code], lines, bytes(response.body)))
        cycle.response_complete = True
        if _CLOSE in headers:
            self.transport.close()
        self.on_response_complete()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        if self._ahead:
            self._ahead.popleft()
        super().on_response_complete()
        if self._unparsed:
            self._parse()

    # Stalling

    def _close_if_idle(self) -> None:
        """One timer serves all requests, since setting one for each would cost as much as parsing it."""
        is_busy = self._taker or self._is_answering
        if (left := _STALL_SECONDS - (0 if is_busy else self.loop.time() - self._idle_since)) > 0:
            self._idle_timer = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(_STALL_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._write_timer)


def _cancel(*timers: asyncio.TimerHandle | None) -> None:
    for timer in filter(None, timers):
        timer.cancel()


class _Flow(FlowControl):
    """Reads nothing more while a request waits behind another."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.transport)
        self._waiting = connection.pipeline

    def resume_reading(self) -> None:
        if not self._waiting:
            super().resume_reading()
