"""Who may ask or post: those with the token, or with no tokens set, programs on this machine."""

import hmac
from base64 import b64decode
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from trodden.daemon.api.connection import Head
from trodden.daemon.config.load import Tokens
from trodden.daemon.config.options import is_loopback

Access = Literal["read", "write"]


def refusal(request: Request | Head, tokens: Tokens, access: Access) -> HTTPException | None:
    """Return the error to answer with, or None if the request may have this access."""
    if not any(tokens):
        return _foreign_page(request)
    token = tokens.read if access == "read" else tokens.write
    if not token:
        return HTTPException(403, f"this daemon has no {access} token, so no one may {access} over HTTP")
    if not bears(request, token):
        message = f"this needs the {access} token, in the header Authorization: Bearer TOKEN"
        return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    return None


def bears(request: Request | Head, token: str) -> bool:
    """Tell whether the request has this token, as a bearer token or a password, in a time that gives nothing away."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    secret = given.strip().encode()
    if scheme.lower() == "basic":  # all that apps such as OwnTracks can send
        try:
            secret = b64decode(secret).partition(b":")[2]
        except ValueError:
            return False
    return hmac.compare_digest(secret, token.encode()) and scheme.lower() in ("bearer", "basic")


def _foreign_page(request: Request | Head) -> HTTPException | None:
    """Refuse other sites' pages in a local browser, which could reach us by our address or by DNS rebinding."""
    host = request.headers.get("host", "")
    if not _names_loopback(host):
        return HTTPException(403, "without a token, this daemon answers only to localhost and loopback addresses")
    own_origin = f"http://{host}"
    embedded = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    followed_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    if request.headers.get("origin", own_origin) != own_origin or (embedded and not followed_link):
        return HTTPException(403, "without a token, this daemon does not answer web pages from other origins")
    return None


@lru_cache(16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
