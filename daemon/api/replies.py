"""JSON as a response, and each error as its status with one sentence."""

from collections.abc import Iterable
from typing import Any

import msgspec
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from trodden.core.errors import UsageError, suggest
from trodden.core.window.chunk import CacheDamaged
from trodden.daemon.ingest.commit_queue import StoreUnavailable

_PASSING_FAULTS = StoreUnavailable, CacheDamaged
EXPECTED_ERRORS = HTTPException, RequestValidationError, UsageError, MemoryError, *_PASSING_FAULTS


def json_response(content: object, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(content) + b"\n", status, headers, "application/json")


def error_response(error: Exception) -> Response:
    """Answer one of `EXPECTED_ERRORS`."""
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, MemoryError):
        return json_response({"error": "there is not enough memory for this"}, 503)
    return json_response({"error": str(error)}, 503 if isinstance(error, _PASSING_FAULTS) else 400)


def no_such_stream(name: str, known: Iterable[str]) -> HTTPException:
    return HTTPException(404, f"there is no stream {name!r:.80}; {suggest(name, known)}")


def failure_response() -> Response:
    # The server drops the connection after a failure, and a client that was not told would send its next request there.
    return json_response({"error": "trodden failed; its log has the cause"}, 500, {"Connection": "close"})
