"""What a slow or silent HTTP client can hold, with the server in this process."""

import asyncio
import re
import weakref
from contextlib import asynccontextmanager, suppress

import httpx
import pyarrow as pa
import pytest
from fastapi import FastAPI, Request, Response

from tests.processes import PATIENCE
from trodden.core.kind import Result
from trodden.daemon.api import answers, connection, limits, server
from trodden.daemon.output.answer import Answer
from trodden.daemon.runtime.control import local_url

MIB = 2**20
ENVELOPE = {"kind": "paths", "query": {}}
LARGE = 24 * MIB  # more than the system's socket buffers take


class Endless(Answer):
    """One pattern whose text could never be held whole."""

    def render(self, format, executor):
        for _ in range(50):
            yield bytes(MIB)
        raise AssertionError("it was rendered far ahead of its reader")


def answering_app():
    app, bodies = FastAPI(), limits.Bodies()
    patterns = pa.table({"support": pa.repeat(10**15, LARGE // 8)})

    @app.get("/whole")
    async def whole():
        return Response(bytes(range(256)) * (LARGE // 256))

    @app.get("/streamed")
    async def streamed():
        result = Result(patterns=patterns, total=len(patterns), units=1)
        return await answers.answer_response(Answer(ENVELOPE, result), "jsonl")

    @app.get("/few")
    async def few():
        result = Result(patterns=patterns.slice(0, 1), total=1, units=1)
        return await answers.answer_response(Endless(ENVELOPE, result), "geojson")

    @app.post("/body")
    async def body(request: Request):
        async with bodies.read(request) as read:
            return len(read)

    return app


def shortcut(head):
    def take(body, respond):
        asyncio.get_running_loop().call_soon(respond, Response(b"short %d" % len(body)))

    return take if "x-short" in head.headers else None


@asynccontextmanager
async def serving():
    """Yields a client, and a function that sends raw bytes on a new connection."""
    stop, writers = asyncio.Event(), []

    async def raw(request):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(request)
        return reader, writer

    with server.listen_on("127.0.0.1", 0) as listener:
        served = asyncio.create_task(server.serve_http(answering_app(), listener, stop, shortcut))
        url = local_url(*listener.getsockname())
        async with httpx.AsyncClient(base_url=url, timeout=None, trust_env=False) as client:
            async with asyncio.timeout(PATIENCE):
                yield client, raw
        for writer in writers:
            writer.transport.abort()
        stop.set()
        await served


async def stalled(raw, path):
    reader, writer = await raw(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert b"200" in await reader.readline()
    return reader, writer


async def status_of(client, path):
    async with client.stream("GET", path) as response:
        return response.status_code


@pytest.mark.parametrize("path", ["/whole", "/streamed", "/few"])
def test_large_answers_share_one_bound_and_small_ones_pass(path, monkeypatch):
    monkeypatch.setattr(server, "_BYTES_BEING_SENT", LARGE - 1)
    monkeypatch.setattr(connection, "_STALL_SECONDS", PATIENCE)

    async def scenario():
        async with serving() as (client, raw):
            _, writer = await stalled(raw, path)
            refused = await client.get(path)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
            assert "large answers" in refused.json()["error"]
            assert (await client.post("/body", content=b"abc")).json() == 3
            writer.transport.abort()
            while (response := await client.get("/whole")).status_code == 429:
                pass
            assert response.content == bytes(range(256)) * (LARGE // 256)

    asyncio.run(scenario())


@pytest.mark.parametrize("path", ["/whole", "/streamed"])
@pytest.mark.parametrize("deadline", ["_STALL_SECONDS", "_SEND_SECONDS"])
def test_a_reader_that_stalls_loses_its_room(path, deadline, monkeypatch):
    monkeypatch.setattr(server, "_BYTES_BEING_SENT", LARGE)
    monkeypatch.setattr(connection, "_STALL_SECONDS", 2 * PATIENCE)
    monkeypatch.setattr(connection.Connection, "_close_if_idle", lambda _: None)
    monkeypatch.setattr(connection if deadline == "_STALL_SECONDS" else server, deadline, 0.05)

    async def scenario():
        async with serving() as (client, raw):
            await stalled(raw, path)
            while await status_of(client, path) == 429:
                await asyncio.sleep(0.02)

    asyncio.run(scenario())


@pytest.mark.parametrize("ending", [server._NoRoom, asyncio.CancelledError])
def test_an_answer_is_freed_when_its_sending_ends_though_the_response_lingers(ending):
    answer = Answer(ENVELOPE, Result(patterns=pa.table({"support": range(3000)}), total=3000, units=1))
    alive, response = weakref.ref(answer), asyncio.run(answers.answer_response(answer, "jsonl"))
    del answer

    async def send(_):
        raise ending

    assert alive()
    with pytest.raises(ending):
        asyncio.run(response({"type": "http", "asgi": {"spec_version": "2.4"}}, None, send))
    assert not alive()


@pytest.mark.parametrize("sent", [b"", b"GET /wh", b"GET /none HTTP/1.1\r\nHost: localhost\r\n\r\nGET /wh"])
def test_a_connection_that_never_completes_a_request_is_closed(sent, monkeypatch):
    monkeypatch.setattr(connection, "_STALL_SECONDS", 0.05)

    async def scenario():
        async with serving() as (_, raw):
            reader, _ = await raw(sent)
            with suppress(ConnectionResetError):
                await reader.read()
            assert reader.at_eof() or reader.exception()

    asyncio.run(scenario())


def test_large_uploads_that_stall_shut_out_no_small_post_and_are_ended(monkeypatch):
    monkeypatch.setattr(limits, "_BYTES_IN_HAND", MIB)
    monkeypatch.setattr(limits, "_UPLOAD_SECONDS", 2 * PATIENCE)
    monkeypatch.setattr(limits, "_UPLOAD_PAUSE_SECONDS", 2 * PATIENCE)
    head = b"POST /body HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n"

    async def scenario():
        async with serving() as (client, raw):
            reader, writer = await raw(head + bytes(MIB - 2))
            await writer.drain()
            await asyncio.sleep(0.1)
            assert (await client.post("/body", content=b"abc")).json() == 3
            monkeypatch.setattr(limits, "_UPLOAD_PAUSE_SECONDS", 0.01)
            writer.write(b"x")
            assert b"408" in await reader.readline()

    asyncio.run(scenario())


POST = b"POST /body HTTP/1.1\r\nHost: localhost\r\n"
SHORT = POST + b"X-Short: 1\r\n"
THREE = b"Content-Length: 3\r\n\r\nabc"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
LAST = POST + b"Connection: close\r\n\r\n"
INVALID = [b"400 Invalid HTTP request received."]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (SHORT + b"Connection: close\r\n" + THREE, [b"200 short 3"]),
        (SHORT.replace(b"1.1", b"1.0") + THREE, [b"200 short 3"]),
        (SHORT + CHUNKED + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n" + LAST, [b"200 short 3", b"200 0"]),
        (SHORT + b"Content-Length: 20000\r\n\r\n" + bytes(20_000) + LAST, [b"200 20000", b"200 0"]),
        (SHORT + b"Expect: 100-continue\r\n" + THREE + LAST, [b"100 ", b"200 3", b"200 0"]),
        (SHORT + UPGRADE + THREE + LAST, [b"200 short 3", b"200 0"]),
        (POST + UPGRADE + THREE + LAST, [b"200 3", b"200 0"]),
        (SHORT + THREE + (POST + THREE) * 600 + LAST, [b"200 short 3", *[b"200 3"] * 600, b"200 0"]),
        (POST + b"X: " + b"x" * 16_000 + b"\r\n" + THREE + LAST, [b"200 3", b"200 0"]),
        (POST + b"X: x\r\n" * 2800 + THREE, INVALID),
        (SHORT + CHUNKED + b"0\r\n" + b"X: x\r\n" * 6000, INVALID),
        (SHORT + CHUNKED + b"3\nabc\n0\n\n", INVALID),
        (SHORT + b"Host: other\r\n" + THREE, INVALID),
        (b"GET /whole HTTP/1.1\r\n\r\n", INVALID),
        (b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n", INVALID),
    ],
    ids=range(15),
)
async def test_requests_are_framed_and_answered_in_order(sent, expected):
    async with serving() as (_, raw):
        reader, _ = await raw(sent)
        answers = re.findall(rb"(?s)HTTP/1.1 (\d+ ).*?\r\n\r\n(.*?)(?=HTTP/1.1 |$)", await reader.read())
        assert list(map(b"".join, answers)) == expected


async def test_a_small_body_that_stalls_comes_under_the_limits_of_all_bodies(monkeypatch):
    monkeypatch.setattr(limits, "_UPLOAD_SECONDS", 0.01)
    async with serving() as (_, raw):
        reader, _ = await raw(SHORT + THREE[:-1])
        assert b"408" in await reader.readline()
