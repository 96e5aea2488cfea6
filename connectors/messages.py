"""MQTT messages and HTTP bodies as events."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from trodden.connectors.decoded import Decoded, Message, Tally, merged
from trodden.connectors.decoder import Batch, Decoder, Part
from trodden.connectors.expressions import TOPIC, Cells
from trodden.connectors.files import check_settings
from trodden.connectors.formats.delimited import Csv
from trodden.connectors.formats.jsonfiles import query_record
from trodden.connectors.geojson import Record
from trodden.connectors.limits import (
    MAX_MESSAGE_BAD_LINES,
    MAX_MESSAGE_BYTES,
    MAX_MESSAGE_RECORDS,
    MAX_MESSAGE_SHAPES,
    size_text,
)
from trodden.connectors.plans import Planner
from trodden.connectors.presets import apply_preset
from trodden.connectors.records import JSON, BadJson, Shapes, are_plain, parse_json, records_in, shown
from trodden.connectors.streams import Source
from trodden.connectors.topics import TopicPattern
from trodden.connectors.uniform import uniform_rows
from trodden.core.arrays import Ints
from trodden.core.errors import UsageError
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings

__all__ = ["MAX_MESSAGE_BYTES", "MessageDecoder"]

_CACHED_TOPICS = 2**16
_CACHED_TOPIC_LETTERS = 256
_BLANK = b"\xef\xbb\xbf \t\r\n"
_MESSAGES = Origin("messages", is_file=False)
_HTTP = "POST"
_Parts = tuple[list[Part], Ints, Callable[[int], Record]]
"""Rows by plan, the number of each row's message, and a way to see a row."""


class MessageDecoder:
    """Decodes the messages of one stream. What a message becomes never depends on any other."""

    def __init__(self, kind: Kind[Any, Any], settings: Settings, topics: Sequence[str] = ()) -> None:
        check_settings(kind, settings)
        self._patterns = [TopicPattern(topic) for topic in topics]
        self.filters = list(dict.fromkeys(pattern.filter for pattern in self._patterns))
        self._table_planner = Planner(kind, settings, _MESSAGES, has_clock=True)
        self._planner = Planner(kind, settings, _MESSAGES, has_clock=True)
        apply_preset(self._planner, settings.preset)
        self._settings = self._planner.settings
        self._reads_topics = self._planner.reads_topic or any(pattern.names for pattern in self._patterns)
        self._shapes = Shapes(self._planner)
        self._cached_match = lru_cache(_CACHED_TOPICS)(self._match)

    def matches(self, topic: str) -> bool:
        return self._topic_fields(topic) is not None

    def _topic_fields(self, topic: str) -> dict[str, str] | None:
        return self._cached_match(topic) if len(topic) <= _CACHED_TOPIC_LETTERS else self._match(topic)

    def _match(self, topic: str) -> dict[str, str] | None:
        for pattern in self._patterns:
            if (fields := pattern.match(topic)) is not None:
                return fields
        return None

    def decode(self, messages: Sequence[Message], now: int) -> Decoded:
        """Never raises for a payload. `now` is the time of receipt, in microseconds."""
        tally = Tally()
        parts, numbers, record_at = self._uniform_parts(messages) or self._parts(messages, tally)

        def locate(row: int) -> tuple[str, str | bytes]:
            message = messages[numbers[row]]
            is_alone = np.searchsorted(numbers, numbers[row], "right") - np.searchsorted(numbers, numbers[row]) == 1
            return message.topic, message.payload if is_alone else shown(record_at(row))

        retained = [message.retained for message in messages]
        flags = np.array(retained)[numbers] if any(retained) else None
        return Decoder(self._planner, learns=False).decode(Batch(parts, locate, tally, numbers, flags), now)

    def _uniform_parts(self, messages: Sequence[Message]) -> _Parts | None:
        is_special = self._settings.records or self._settings.input_format == "query" or self._planner.has_open_fields
        if is_special or not messages or not messages[0].payload.startswith(b"["):
            return None
        rows = uniform_rows([message.payload for message in messages], [self._from_topic(m.topic) for m in messages])
        if not rows:
            return None
        numbers = np.repeat(np.arange(len(messages)), rows.counts)
        part = Part(self._shapes.plan_for(rows.record(0, 0)), Cells(numbers.size, rows.column), np.arange(numbers.size))
        return [part], numbers, lambda row: rows.record(row, int(numbers[row]))

    def _parts(self, messages: Sequence[Message], tally: Tally) -> _Parts:
        records, numbers = self._records(messages, tally)
        return self._shapes.parts(records), numbers, records.__getitem__

    def _records(self, messages: Sequence[Message], tally: Tally) -> tuple[list[Record], Ints]:
        """The records, each with the fields of its topic, and the number of its message."""
        values = self._parse_all(messages)
        if values is not None and are_plain(values, self._settings.records):
            if self._reads_topics:
                for record, message in zip(values, messages, strict=True):
                    record |= self._from_topic(message.topic)
            return values, np.arange(len(values))
        values = values or [self._parse(message, tally) for message in messages]
        found = [self._records_of(message, value, tally) for message, value in zip(messages, values, strict=True)]
        return list(chain.from_iterable(found)), np.repeat(np.arange(len(found)), list(map(len, found)))

    def _records_of(self, message: Message, value: object, tally: Tally) -> list[Record]:
        records = records_in(value, self._settings.records, tally, message.topic)
        if len(records) > MAX_MESSAGE_SHAPES and (excess := _excess(records)):
            tally.reject("too_large", message.topic, excess, message.payload)
            return []
        if self._reads_topics:
            fields = self._from_topic(message.topic)
            for record in records:
                record |= fields
        return records

    def _from_topic(self, topic: str) -> dict[str, str]:
        if topic is _HTTP:
            return {}
        fields = self._topic_fields(topic) or {}
        return fields | {TOPIC: topic} if self._planner.reads_topic else fields

    def _parse_all(self, messages: Sequence[Message]) -> list[Any] | None:
        """The values, if each payload is one in strict JSON."""
        payloads = [message.payload for message in messages]
        if self._settings.input_format != "query" and max(map(len, payloads), default=0) <= MAX_MESSAGE_BYTES:
            with suppress(ValueError, RecursionError):
                values = list(map(JSON.decode, payloads))
                return values if set(map(type, values)) <= {dict, list} else None
        return None

    def _parse(self, message: Message, tally: Tally) -> object:
        topic, payload, _ = message
        if len(payload) > MAX_MESSAGE_BYTES:
            tally.reject("too_large", topic, f"the message is larger than {size_text(MAX_MESSAGE_BYTES)}", payload)
        elif not payload.strip():  # how a retained message is cleared
            tally.ignore("empty_message")
        elif _starts_as_json(payload):
            return _json_values(message, tally)
        elif self._settings.input_format == "query":
            return query_record(payload)
        elif self._settings.preset:
            tally.ignore("skipped")
        else:
            tally.reject(
                "bad_json", topic, "the message is not a JSON object, an array of them, or JSON Lines", payload
            )
        return []

    def decode_body(self, body: bytes, content_type: str, now: int) -> Decoded:
        """JSON, JSON Lines or CSV. Clients often mislabel a body, so its content decides between them."""
        if len(body) > MAX_MESSAGE_BYTES:
            raise UsageError(f"the body is larger than {size_text(MAX_MESSAGE_BYTES)}")
        if not body.strip(_BLANK):
            raise UsageError("the body is empty")
        is_csv = "csv" in content_type.lower()
        if _starts_as_json(body) or (not is_csv and self._settings.input_format == "query"):
            decoded = self.decode([Message(_HTTP, body)], now)
            if not decoded.events.num_rows and not decoded.ignored and set(decoded.rejected) == {"bad_json"}:
                raise UsageError(decoded.samples[0].detail)
            return decoded
        if "json" in content_type.lower():
            raise UsageError("the body is not a JSON object, an array of them, or JSON Lines")
        source = Source(_HTTP, io.BytesIO(body), body[:4096]).as_text(self._settings.encoding)
        decoder = Decoder(self._table_planner)
        return merged(list(decoder.decode_all(Csv(source, decoder).read(source), now)))


def _excess(records: list[Record]) -> str | None:
    if len(records) > MAX_MESSAGE_RECORDS:
        return f"the message has over {MAX_MESSAGE_RECORDS:,} objects"
    if len(set(map(tuple, records))) > MAX_MESSAGE_SHAPES:
        return f"the message's objects have over {MAX_MESSAGE_SHAPES:,} different sets of keys"
    return None


def _starts_as_json(payload: bytes) -> bool:
    return payload.lstrip(_BLANK)[:1] in (b"{", b"[")


def _json_values(message: Message, tally: Tally) -> object:
    """One JSON value, or a list of those on its lines."""
    topic, payload, _ = message
    try:
        return parse_json(payload)
    except BadJson as error:
        failure = str(error)
    if payload.count(b"\n") > MAX_MESSAGE_RECORDS:
        tally.reject("too_large", topic, f"the message has over {MAX_MESSAGE_RECORDS:,} lines", payload)
        return []
    lines = list(filter(bytes.strip, payload.split(b"\n")))
    with suppress(ValueError, RecursionError):
        if set(map(type, objects := list(map(JSON.decode, lines)))) == {dict}:
            return objects
    values: list[object] = []
    bad: list[tuple[str, bytes]] = []
    for line in lines:
        try:
            value = parse_json(line)
        except BadJson as error:
            bad.append((str(error), line))
            # The inner lines of a broken document are no events.
            if len(bad) > (MAX_MESSAGE_BAD_LINES if values else 1):
                values = []
                break
        else:
            values += value if isinstance(value, list) else [value]
    for cause, text in bad if values else [(failure, payload)]:
        tally.reject("bad_json", topic, cause, text)
    return values
