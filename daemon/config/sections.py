"""The options of config.toml that belong to no kind."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from trodden.core.errors import UsageError
from trodden.core.options import Options, Value, option
from trodden.core.times import DURATION, POSITIVE_DURATION
from trodden.core.values import TEXT, TEXTS, choice, whole
from trodden.daemon.output.tiles import OPEN_STREET_MAP, OPEN_STREET_MAP_CREDIT, TILES

READ_TOKEN_VARIABLE = "TRODDEN_READ_TOKEN"
WRITE_TOKEN_VARIABLE = "TRODDEN_WRITE_TOKEN"


def _address(given: object) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{given}")
        if url.hostname and url.port is not None and not url.path:
            return url.hostname, url.port
    except ValueError:
        pass
    raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True, kw_only=True)
class ServiceOptions(Options):
    listen: tuple[str, int] = option(
        Value("HOST:PORT", _address), "127.0.0.1:8080", "Where HTTP is served. Off loopback it needs a token."
    )
    state: str = option(TEXT, "state", "The folder of the store.")
    read_token_file: str | None = option(TEXT, None, f"Holds the token for reading; or ${READ_TOKEN_VARIABLE}.")
    write_token_file: str | None = option(
        TEXT, None, f"Holds the token for posting events; or ${WRITE_TOKEN_VARIABLE}."
    )
    query_timeout: int = option(POSITIVE_DURATION, "60s", "An ad-hoc query that takes longer is stopped.")
    max_queries: int = option(whole(1, 64), 2, "How many ad-hoc queries run at once; up to 64 more wait.")
    log_format: str = option(choice("text", "json"), "text", "How log lines are written to standard error.")
    tiles: str = option(TILES, OPEN_STREET_MAP, "The dashboard's street map, loaded only when a viewer asks for it.")
    tiles_credit: str = option(TEXT, OPEN_STREET_MAP_CREDIT, "Whom the street map credits.")


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    topics: tuple[str, ...] = option(TEXTS, (), "MQTT topics. In gps/{device}, a level supplies that field.")
    files: tuple[str, ...] = option(TEXTS, (), "Files or globs to read, and then follow as they grow or appear.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    every: int = option(POSITIVE_DURATION, "10s", "How often the report is emitted.")
    send_to: tuple[str, ...] = option(TEXTS, (), "Any of mqtt:TOPIC, file:PATH and stdout. HTTP has it in any case.")
    send: str = option(choice("all", "changes"), "all", "Send every emission whole, or only what emerged and faded.")
    fade_after: int = option(DURATION, "10m", "A pattern just outside the frequency range fades after this long.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for to in self.send_to:
            if self.send == "changes" and to.startswith("file:") and not to.lower().endswith((".jsonl", ".ndjson")):
                raise UsageError(f"send = changes adds a line to a file each time, so {to!r:.80} must end in .jsonl")
