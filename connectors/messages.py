"""MQTT messages and HTTP bodies as events."""

import io
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from trodden.connectors.decoded import Decoded, Message, Tally, merged
from trodden.connectors.decoder import Batch, Decoder
from trodden.connectors.expressions import TOPIC
from trodden.connectors.files import check_settings
from trodden.connectors.formats.delimited import Csv
from trodden.connectors.formats.jsonfiles import query_record
from trodden.connectors.geojson import Record
from trodden.connectors.limits import MAX_MESSAGE_BYTES, size_text
from trodden.connectors.plans import Planner
from trodden.connectors.presets import apply_preset
from trodden.connectors.records import JSON, BadJson, Shapes, are_plain, parse_json, records_in, shown
from trodden.connectors.streams import Source
from trodden.connectors.topics import TopicPattern
from trodden.core.arrays import Ints
from trodden.core.errors import UsageError
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings

__all__ = ["MAX_MESSAGE_BYTES", "MessageDecoder"]

_CACHED_TOPICS = 2**16
_MESSAGES = Origin("messages", is_file=False)
_HTTP = "POST"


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
        self._shapes = Shapes(self._planner)
        self._topic_fields = lru_cache(_CACHED_TOPICS)(self._match)

    def matches(self, topic: str) -> bool:
        return self._topic_fields(topic) is not None

    def _match(self, topic: str) -> dict[str, str] | None:
        for pattern in self._patterns:
            if (fields := pattern.match(topic)) is not None:
                return fields
        return None

    def decode(self, messages: Sequence[Message], now: int) -> Decoded:
        """Never raises for a payload. `now` is the time of receipt, in microseconds."""
        tally = Tally()
        records, numbers = self._records(messages, tally)

        def locate(row: int) -> tuple[str, str | bytes]:
            message = messages[numbers[row]]
            is_alone = np.searchsorted(numbers, numbers[row], "right") - np.searchsorted(numbers, numbers[row]) == 1
            return message.topic, message.payload if is_alone else shown(records[row])

        retained = [message.retained for message in messages]
        flags = np.array(retained)[numbers] if any(retained) else None
        return Decoder(self._planner, learns=False).decode(
            Batch(self._shapes.parts(records), locate, tally, numbers, flags), now
        )

    def _records(self, messages: Sequence[Message], tally: Tally) -> tuple[list[Record], Ints]:
        """The records, each with the fields of its topic, and the number of its message."""
        values = self._parse_all(messages)
        if values is not None and are_plain(values, self._settings.records):
            records, numbers = values, np.arange(len(values))
            topics = [message.topic for message in messages]
        else:
            values = values or [self._parse(message, tally) for message in messages]
            records, counts, topics = [], [], []
            for message, value in zip(messages, values, strict=True):
                found = records_in(value, self._settings.records, tally, message.topic.__str__)
                records += found
                topics += [message.topic] * len(found)
                counts.append(len(found))
            numbers = np.repeat(np.arange(len(messages)), counts)
        self._add_topics(records, topics)
        return records, numbers

    def _add_topics(self, records: list[Record], topics: list[str]) -> None:
        if self._planner.reads_topic:
            for record, topic in zip(records, topics, strict=True):
                record[TOPIC] = record.get("topic") if topic is _HTTP else topic
        if any(pattern.names for pattern in self._patterns):
            for record, topic in zip(records, topics, strict=True):
                if topic is not _HTTP and (fields := self._topic_fields(topic)):
                    record |= fields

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
        if not body.strip():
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


def _starts_as_json(payload: bytes) -> bool:
    return payload.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")


def _json_values(message: Message, tally: Tally) -> object:
    """One JSON value, or a list of those on its lines."""
    try:
        return parse_json(message.payload)
    except BadJson as error:
        failure = error
    values: list[object] = []
    bad = []
    for line in filter(bytes.strip, message.payload.split(b"\n")):
        try:
            value = parse_json(line)
        except BadJson as error:
            bad.append((error, line))
            if not values and len(bad) > 1:  # a broken document, whose inner lines are no events
                break
        else:
            values += value if isinstance(value, list) else [value]
    for cause, text in bad if values else [(failure, message.payload)]:
        tally.reject("bad_json", message.topic, str(cause), text)
    return values
