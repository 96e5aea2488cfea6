"""MQTT messages and HTTP bodies as events."""

import io
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from trodden.connectors.decoded import Decoded, Message, Tally, merged
from trodden.connectors.fields.checking import check_settings
from trodden.connectors.fields.expressions import TOPIC
from trodden.connectors.fields.plans import Planner
from trodden.connectors.fields.presets import apply_preset
from trodden.connectors.formats.delimited import Csv
from trodden.connectors.limits import (
    MAX_MESSAGE_BYTES,
    MAX_MESSAGE_RECORDS,
    MAX_MESSAGE_SHAPES,
    size_text,
)
from trodden.connectors.objects.geojson import Record
from trodden.connectors.objects.parsing import shown
from trodden.connectors.objects.payloads import NOT_JSON, starts_as_json, values_of
from trodden.connectors.objects.records import are_plain, records_in
from trodden.connectors.objects.shapes import Shapes
from trodden.connectors.objects.uniform import UniformRecords, uniform_records
from trodden.connectors.rows.batches import Batch
from trodden.connectors.rows.decoder import Decoder
from trodden.connectors.streams.sources import HEAD_BYTES, Source, well_formed
from trodden.connectors.topics import Topics
from trodden.core.arrays import Ints
from trodden.core.errors import UsageError
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings

_MESSAGES = Origin("messages", is_file=False)
_HTTP = "POST"


class MessageDecoder:
    """Decodes the messages of one stream. What a message becomes never depends on any other."""

    def __init__(self, kind: Kind[Any, Any], settings: Settings, topics: Sequence[str] = ()) -> None:
        check_settings(kind, settings)
        self._topics = Topics(topics)
        self.filters = self._topics.filters
        self._table_planner = Planner(kind, settings, _MESSAGES, has_clock=True)
        self._planner = Planner(kind, settings, _MESSAGES, has_clock=True)
        apply_preset(self._planner, settings.preset)
        self._settings = self._planner.settings
        self._shapes = Shapes(self._planner)

    def matches(self, topic: str) -> bool:
        return self._topics.match(topic) is not None

    def decode(self, messages: Sequence[Message], now: int) -> Decoded:
        """Never raises for a payload. `now` is the time of receipt, in microseconds."""
        return self._decode(messages, self._from_topics([message.topic for message in messages]), now)

    def decode_body(self, body: bytes, content_type: str, now: int) -> Decoded:
        """JSON, JSON Lines or CSV. Clients often mislabel a body, so its content decides between them."""
        if len(body) > MAX_MESSAGE_BYTES:
            raise UsageError(f"the body is larger than {size_text(MAX_MESSAGE_BYTES)}")
        label = content_type.lower()
        if not starts_as_json(body):
            if not well_formed(body).strip():
                raise UsageError("the body is empty")
            if "csv" in label or self._settings.input_format != "query":
                return self._decode_table(body, label, now)
        decoded = self._decode([Message(_HTTP, body)], [{}], now)
        if not decoded.events.num_rows and not decoded.ignored and set(decoded.rejected) == {"bad_json"}:
            raise UsageError(decoded.samples[0].detail)
        return decoded

    def _decode_table(self, body: bytes, label: str, now: int) -> Decoded:
        if "json" in label:
            raise UsageError(f"the body {NOT_JSON}")
        source = Source(_HTTP, io.BytesIO(body), body[:HEAD_BYTES], is_plain=True).as_text(self._settings.encoding)
        if b"\0" in source.head:
            raise UsageError("the body is not text; post JSON, JSON Lines or CSV, not compressed")
        decoder = Decoder(self._table_planner)
        return merged(list(decoder.decode_all(Csv(source, decoder).read(source), now)))

    def _from_topics(self, topics: list[str]) -> list[dict[str, str]]:
        found = [self._topics.match(topic) or {} for topic in topics] if self._topics.has_names else [{}] * len(topics)
        if self._planner.reads_topic:
            return [fields | {TOPIC: topic} for fields, topic in zip(found, topics, strict=True)]
        return found

    def _decode(self, messages: Sequence[Message], extras: list[dict[str, str]], now: int) -> Decoded:
        """`extras` has the fields to add to each message's records."""
        tally = Tally()
        records, numbers = self._uniform(messages, extras) or self._records(messages, extras, tally)

        def locate(row: int) -> tuple[str, str | bytes]:
            message = messages[numbers[row]]
            is_alone = np.searchsorted(numbers, numbers[row], "right") - np.searchsorted(numbers, numbers[row]) == 1
            return message.topic, message.payload if is_alone else shown(records[row])

        retained = [message.retained for message in messages]
        flags = np.array(retained)[numbers] if any(retained) else None
        batch = Batch(self._shapes.parts(records), locate, tally, numbers, flags)
        return Decoder(self._planner, learns=False).decode(batch, now)

    def _uniform(self, messages: Sequence[Message], extras: list[dict[str, str]]) -> tuple[UniformRecords, Ints] | None:
        payloads = [message.payload for message in messages]
        if max(map(len, payloads), default=0) > MAX_MESSAGE_BYTES:
            return None
        if not (records := uniform_records(payloads, self._planner, extras)):
            return None
        # A message with no records, or too many, has to be accounted for.
        is_usual = 0 < min(records.counts) <= max(records.counts) <= MAX_MESSAGE_RECORDS
        return (records, records.texts) if is_usual else None

    def _records(
        self, messages: Sequence[Message], extras: list[dict[str, str]], tally: Tally
    ) -> tuple[list[Record], Ints]:
        """The records, and the number of each one's message."""
        records = values_of(messages, self._settings, tally)
        numbers = np.arange(len(messages))
        if not are_plain(records, self._settings.records):
            found = [self._records_of(message, value, tally) for message, value in zip(messages, records, strict=True)]
            records, numbers = list(chain.from_iterable(found)), numbers.repeat(list(map(len, found)))
        if any(extras):
            for record, number in zip(records, numbers.tolist(), strict=True):
                record |= extras[number]
        return records, numbers

    def _records_of(self, message: Message, value: object, tally: Tally) -> list[Record]:
        records = records_in(value, self._settings.records, tally, message.topic)
        if len(records) > MAX_MESSAGE_SHAPES and (excess := _excess(records)):
            tally.reject("too_large", message.topic, excess, message.payload)
            return []
        return records


def _excess(records: list[Record]) -> str | None:
    if len(records) > MAX_MESSAGE_RECORDS:
        return f"the message has over {MAX_MESSAGE_RECORDS:,} objects"
    if len(set(map(tuple, records))) > MAX_MESSAGE_SHAPES:
        return f"the message's objects have over {MAX_MESSAGE_SHAPES:,} different sets of keys"
    return None
