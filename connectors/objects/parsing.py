"""Text as JSON values."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from trodden.connectors.decoded import SAMPLE_LENGTH
from trodden.connectors.objects.geojson import Record

JSON = msgspec.json.Decoder()


class BadJson(ValueError):
    pass


def parse_json(text: bytes) -> Any:
    try:
        try:
            return JSON.decode(text)
        except ValueError:  # Python writes NaN, and one of those must not cost a thousand points
            return _lenient(text.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise BadJson("the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadJson(f"this is not JSON ({error})") from None


def _lenient(text: str) -> Any:
    value = json.loads(text)
    if "\\ud" in text.lower():  # half a surrogate pair is no text, and Arrow refuses it
        value = json.loads(
            json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass").decode(errors="replace")
        )
    return value


def is_json(line: bytes) -> bool:
    """Whether the line is one whole object or array."""
    try:
        return isinstance(parse_json(line.lstrip(b"\x1e")), dict | list)
    except BadJson:
        return False


def shown(record: object) -> str:
    with suppress(RecursionError, ValueError):
        return json.dumps(record, separators=(",", ":"))[:SAMPLE_LENGTH]
    return ""


def query_record(text: bytes) -> Record:
    """The parameters of a URL's query, with or without what comes before the question mark."""
    return dict(parse_qsl(re.sub(r"^[^=]*\?", "", text.decode(errors="replace").strip())))
