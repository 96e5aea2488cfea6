"""JSON documents, GeoJSON, JSON Lines, and the lines of the OwnTracks Recorder."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from trodden.connectors.decoded import Tally
from trodden.connectors.decoder import Batch, Decoder, Part
from trodden.connectors.expressions import Constant
from trodden.connectors.formats.base import Format, LineFormat
from trodden.connectors.geojson import Record
from trodden.connectors.presets import apply_preset
from trodden.connectors.records import JSON, BadJson, Shapes, are_plain, is_json, parse_json, records_in, shown
from trodden.connectors.streams import Block, Source
from trodden.core.errors import UsageError

_SLICE = 4000


class _Records(Format):
    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._choose_preset()
        self._place = self.planner.settings.records
        self._shapes = Shapes(self.planner)

    def _choose_preset(self) -> None:
        apply_preset(self.planner, self.planner.settings.preset)

    def _parts(self, records: list[Record]) -> list[Part]:
        parts = self._shapes.parts(records)
        devices = (source for part in parts for field, source in part.plan.sources if field.name == "device")
        if self.planner.names_device and not all(isinstance(source, Constant) for source in devices):
            # Where some records name their device, one that does not is incomplete.
            self.planner.names_device = False
            self._shapes.forget()
            return self._shapes.parts(records)
        return parts


class JsonDocument(_Records):
    def read(self, source: Source) -> Iterator[Batch]:
        before = 0
        for values in _slices(source.whole().removeprefix(codecs.BOM_UTF8)):
            tally = Tally()
            records = records_in(values, self._place, tally, self.name)
            yield Batch(self._parts(records), partial(self._locate, records, before), tally)
            before += len(records)

    def _locate(self, records: list[Record], before: int, row: int) -> tuple[str, str]:
        return f"{self.name}: record {before + row + 1}", shown(records[row])


class _Collection(msgspec.Struct):
    type: str
    features: list[msgspec.Raw]
    crs: Any = None


def _slices(text: bytes) -> Iterator[Any]:
    """The document's value. A long array or collection comes in slices, since objects take ten times their text."""
    found: list[msgspec.Raw] | _Collection | None = None
    with suppress(ValueError, RecursionError):
        found = msgspec.json.decode(text, type=list[msgspec.Raw] | _Collection)
    try:
        if found is None:
            yield parse_json(text)
            return
        items = found if isinstance(found, list) else found.features
        for start in range(0, len(items), _SLICE):
            values = parse_json(b"[%b]" % b",".join(items[start : start + _SLICE]))
            yield values if isinstance(found, list) else {"type": found.type, "crs": found.crs, "features": values}
    except BadJson as error:
        advice = "; if each line is a value, set input_format to jsonl" if "Extra data" in str(error) else ""
        raise UsageError(f"{error}{advice}") from None


class JsonLines(_Records, LineFormat):
    def parse(self, block: Block) -> Batch:
        with suppress(ValueError, RecursionError):
            values = JSON.decode_lines(block.data)
            if len(values) == block.line_count and are_plain(values, self._place):
                return Batch(self._parts(values), block.locate, block.tally)
        return self._parse_each(block)

    def is_whole(self, last_line: bytes) -> bool:
        return is_json(last_line)

    def _value(self, line: bytes) -> object:
        return parse_json(line.lstrip(b"\x1e"))

    def _parse_each(self, block: Block) -> Batch:
        records: list[Record] = []
        numbers: list[int] = []
        for number, line in enumerate(block.data.split(b"\n")):
            if not line.strip():
                continue
            try:
                found = records_in(
                    self._value(line), self._place, block.tally, f"{block.name}:{block.first_line + number}"
                )
            except BadJson as error:
                block.reject([number], "bad_json", str(error))
            else:
                records += found
                numbers += [number] * len(found)
        return Batch(self._parts(records), lambda row: block.locate(numbers[row]), block.tally)


def query_record(text: bytes) -> Record:
    """The parameters of a URL's query, with or without what comes before the question mark."""
    return dict(parse_qsl(re.sub(r"^[^=]*\?", "", text.decode(errors="replace").strip())))


class QueryLines(JsonLines):
    def _value(self, line: bytes) -> object:
        return query_record(line)


class Recorder(JsonLines):
    """A line has the time of receipt, a subtopic and the message. The files are USER/DEVICE/YYYY-MM.rec."""

    def _choose_preset(self) -> None:
        apply_preset(self.planner, "owntracks")
        path = PurePath(self.planner.origin.name)
        if re.match(r"\d{4}-\d\d\.rec", path.name):
            self.planner.constants = {**self.planner.constants, "@file": "/".join(path.parent.parts[-2:])}
        self.planner.implied = {**self.planner.implied, "device": "@file"}

    def parse(self, block: Block) -> Batch:
        messages = re.sub(rb"(?m)^[^{\n]+(?=\{)", b"", block.data)
        return super().parse(Block(block.name, messages, block.first_line, block.line_count, block.tally))
