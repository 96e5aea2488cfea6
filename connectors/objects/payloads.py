"""The JSON value in one message, whatever was sent."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from trodden.connectors.decoded import Message, Tally
from trodden.connectors.limits import MAX_MESSAGE_BAD_LINES, MAX_MESSAGE_BYTES, MAX_MESSAGE_RECORDS, size_text
from trodden.connectors.objects.parsing import JSON, BadJson, parse_json, query_record
from trodden.core.decoding import DecodingSettings

_JSON_START = re.compile(rb"[\xef\xbb\xbf \t\r\n]*+[{\[]")
_OBJECT_OR_ARRAY = msgspec.json.Decoder(dict[str, Any] | list[Any])
NOT_JSON = "is not a JSON object, an array of them, or JSON Lines"


def starts_as_json(payload: bytes) -> bool:
    return bool(_JSON_START.match(payload))


def values_of(messages: Sequence[Message], settings: DecodingSettings, tally: Tally) -> list[Any]:
    """One for each message. The lines of JSON Lines come as one list, and a message with no value as an empty one."""
    payloads = [message.payload for message in messages]
    if max(map(len, payloads), default=0) <= MAX_MESSAGE_BYTES:
        with suppress(ValueError, RecursionError):
            return list(map(_OBJECT_OR_ARRAY.decode, payloads))
    return [_value_of(message, settings, tally) for message in messages]


def _value_of(message: Message, settings: DecodingSettings, tally: Tally) -> object:
    topic, payload, _ = message
    if len(payload) > MAX_MESSAGE_BYTES:
        tally.reject("too_large", topic, f"the message is larger than {size_text(MAX_MESSAGE_BYTES)}", payload)
    elif starts_as_json(payload):
        try:
            values = JSON.decode_lines(payload)
        except (ValueError, RecursionError):
            values = _salvaged(message, tally)
        return values[0] if len(values) == 1 else _joined(values)
    elif not payload.strip():  # how a retained message is cleared
        tally.ignore("empty_message")
    elif settings.input_format == "query":
        return query_record(payload)
    elif settings.preset:
        tally.ignore("skipped")
    else:
        tally.reject("bad_json", topic, f"the message {NOT_JSON}", payload)
    return []


def _joined(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _salvaged(message: Message, tally: Tally) -> list[Any]:
    """What can be read of a payload that is not strict JSON: the whole of it, or its good lines."""
    topic, payload, _ = message
    try:
        return [parse_json(payload)]
    except BadJson as error:
        failure = str(error)
    if payload.count(b"\n") > MAX_MESSAGE_RECORDS:
        tally.reject("too_large", topic, f"the message has over {MAX_MESSAGE_RECORDS:,} lines", payload)
        return []
    values: list[Any] = []
    bad: list[tuple[str, bytes]] = []
    for line in filter(bytes.strip, payload.split(b"\n")):
        try:
            values.append(parse_json(line))
        except BadJson as error:
            bad.append((str(error), line))
            # The inner lines of a broken document are no events.
            if len(bad) > (MAX_MESSAGE_BAD_LINES if values else 1):
                values = []
                break
    for cause, text in bad if values else [(failure, payload)]:
        tally.reject("bad_json", topic, cause, text)
    return values
