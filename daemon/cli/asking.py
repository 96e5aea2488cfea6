"""A request to a running daemon."""

import json
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import click

from trodden.core.errors import UsageError
from trodden.daemon.config.sections import READ_TOKEN_VARIABLE, is_loopback


def ask(base: str, path: str, token: str | None, body: bytes | None = None) -> bytes:
    try:
        url = urlsplit(base if "://" in base else f"http://{base}")
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.port == 0:
            raise ValueError
    except ValueError:
        raise UsageError("the daemon's address must be like http://127.0.0.1:8080") from None
    request = Request(url.geturl().rstrip("/") + path, body)
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
    try:
        with build_opener(ProxyHandler({} if is_loopback(url.hostname) else None)).open(request) as response:
            return bytes(response.read())
    except HTTPError as error:
        try:
            sentence = json.load(error)["error"]
        except (ValueError, LookupError, TypeError):
            raise click.ClickException(f"{url.geturl()} answered {error.code} {error.reason}") from None
        if error.code == 401:
            sentence = (
                f"the daemon needs its read token, and ${READ_TOKEN_VARIABLE} is {'wrong' if token else 'not set'}"
            )
        raise UsageError(sentence) if error.code < 500 else click.ClickException(sentence) from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise click.ClickException(
            f"no daemon answers at {url.geturl()}: {getattr(cause, 'strerror', None) or cause}"
        ) from None
