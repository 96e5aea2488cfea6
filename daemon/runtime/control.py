"""How commands on the daemon's machine reach it: through an address and a secret in its state folder."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILE_NAME = "daemon.json"


@contextmanager
def announced(state: Path, url: str) -> Iterator[str]:
    """Write the daemon's URL and a new secret to the state folder, for as long as the block runs. Yields the secret."""
    path, token = state / _FILE_NAME, secrets.token_urlsafe(32)
    path.unlink(missing_ok=True)
    path.touch(0o600)
    path.write_text(json.dumps({"url": url, "token": token}))
    try:
        yield token
    finally:
        with suppress(OSError):  # the folder may have become read-only
            path.unlink()


def find_daemon(state: Path) -> tuple[str, str]:
    """Return the running daemon's URL and secret."""
    found = json.loads((state / _FILE_NAME).read_text())
    return found["url"], found["token"]


def local_url(host: str, port: int) -> str:
    """Return the address at which a program on this machine finds a server that listens there."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
