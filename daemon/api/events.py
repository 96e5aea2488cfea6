"""`POST /v1/streams/NAME/events`: the route, and the shortcut past it for a small body that is sure to be let in."""

import asyncio
from collections.abc import Callable
from functools import partial

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from trodden.connectors.decoded import RefusedBody, Rejections
from trodden.connectors.fields.mapping import NotData
from trodden.core.errors import UsageError
from trodden.core.times import MINUTE
from trodden.daemon.api.access import refusal
from trodden.daemon.api.connection import Head, Taker
from trodden.daemon.api.limits import Bodies
from trodden.daemon.api.replies import EXPECTED_ERRORS, error_response, failure_response, json_response, no_such_stream
from trodden.daemon.ingest.commit_queue import StoreUnavailable
from trodden.daemon.ingest.posts import SHARED_BYTES, Posts, Reply
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.runtime.health import log
from trodden.daemon.service import Service

PATH = "/v1/streams/{name}/events"
_REFUSALS = HTTPException, UsageError, StoreUnavailable
_UNKNOWN_STREAM_SHOWN = 10 * MINUTE
_REASONS_BY_STATUS = {401: "unauthorized", 403: "unauthorized", 408: "timed_out", 413: "too_large", 429: "busy"}


class EventsEndpoint:
    def __init__(self, service: Service, bodies: Bodies) -> None:
        self._service, self._bodies = service, bodies
        self._posts = {name: Posts(stream, service.commits) for name, stream in service.streams.items()}
        self._names = {PATH.format(name=name).encode(): name for name in service.streams}

    def shortcut(self, head: Head) -> Taker | None:
        """Any request that is to be refused goes the way of the route."""
        name, service, headers = self._names.get(head.path), self._service, head.headers
        if not name or int(headers.get("content-length", 0)) > SHARED_BYTES or "content-encoding" in headers:
            return None
        if b"count_repeats" in head.query:
            return None
        if not (service.loaded.is_set() and self._bodies.has_room) or refusal(head, service.config.tokens, "write"):
            return None
        return partial(self._take, name, headers.get("content-type", ""))

    def _take(self, name: str, content_type: str, body: bytes, respond: Callable[[Response], None]) -> None:
        def answer(reply: asyncio.Future[Reply]) -> None:
            self._bodies.in_hand -= len(body)
            try:
                response = json_response(reply.result())
            except EXPECTED_ERRORS as error:
                if isinstance(error, _REFUSALS):
                    _count_refusal(self._service.streams[name], error, body)
                response = error_response(error)
            except Exception:
                log.exception("a POST to %s has failed", name)
                response = failure_response()
            respond(response)

        self._bodies.in_hand += len(body)
        self._posts[name].take(body, content_type).add_done_callback(answer)

    async def answer(self, name: str, request: Request, *, counts_repeats: bool) -> Response:
        service, body = self._service, b""
        refused = refusal(request, service.config.tokens, "write")
        if name not in service.streams:
            raise refused or self._unknown(name)
        try:
            if refused:
                raise refused
            await service.loaded.wait()
            async with self._bodies.read(request) as body:
                content_type = request.headers.get("content-type", "")
                return json_response(await self._posts[name].take(body, content_type, counts_repeats=counts_repeats))
        except _REFUSALS as error:
            _count_refusal(service.streams[name], error, body)
            raise

    def _unknown(self, name: str) -> HTTPException:
        self._service.health.notices.post(
            "unknown_stream",
            "events are posted to a stream that the config does not have; correct the sender's URL",
            sample=f"/v1/streams/{name:.80}/events",
            lasts=_UNKNOWN_STREAM_SHOWN,
        )
        return no_such_stream(name, self._service.streams)


def _count_refusal(stream: Stream, error: Exception, body: bytes = b"") -> None:
    """Count a POST that is answered with an error as one rejection, since its sender may never show the answer."""
    detail = str(error)
    if isinstance(error, HTTPException):
        reason, detail = _REASONS_BY_STATUS.get(error.status_code, "bad_body"), error.detail
    elif isinstance(error, RefusedBody):
        reason = error.reason
    elif isinstance(error, StoreUnavailable):
        reason = "store_unavailable"
    else:
        reason = "missing_field" if isinstance(error, NotData) else "bad_body"
    rejections = Rejections()
    rejections.reject(reason, "POST", detail, body)
    stream.intake.count_rejected(rejections.rejected, rejections.samples)
