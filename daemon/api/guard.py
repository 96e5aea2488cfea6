"""Who may ask, and who may post."""

import hmac
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from trodden.daemon.config.model import Tokens
from trodden.daemon.config.sections import is_loopback

Access = Literal["read", "write"]


def refusal(request: Request, tokens: Tokens, access: Access) -> HTTPException | None:
    if not any(tokens):
        return _foreign_page(request)
    token = tokens.read if access == "read" else tokens.write
    if not token:
        return HTTPException(403, f"this daemon has no {access} token, so no one may {access} over HTTP")
    if not bears(request, token):
        message = f"this needs the {access} token, in the header Authorization: Bearer TOKEN"
        return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    return None


def bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return hmac.compare_digest(given.strip().encode(), token.encode()) and scheme.lower() == "bearer"


def _foreign_page(request: Request) -> HTTPException | None:
    """Without a token, any page in this machine's browser could reach us, by our address or by a name of its own."""
    host = request.headers.get("host", "")
    try:
        is_ours = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        is_ours = False
    if not is_ours:
        return HTTPException(403, "without a token, this daemon answers only to localhost and loopback addresses")
    own_origin = f"http://{host}"
    embedded = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    followed_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    if request.headers.get("origin", own_origin) != own_origin or (embedded and not followed_link):
        return HTTPException(403, "without a token, this daemon does not answer web pages from other origins")
    return None
