"""CSV and its relatives."""

import re
from itertools import islice
from pathlib import PurePath

from trodden.connectors.formats.base import LineFormat
from trodden.connectors.formats.body import Body
from trodden.connectors.formats.header import SEARCHED_ROWS, Header, find_header
from trodden.connectors.formats.mending import cells_of
from trodden.connectors.rows.batches import Batch
from trodden.connectors.rows.decoder import Decoder
from trodden.connectors.streams.blocks import Block
from trodden.connectors.streams.sources import HEAD_BYTES, Source

_SEPARATORS = ",;\t|"
_ROW = re.compile(rb'(?:(?<![^,;\t|\n])"(?:[^"]|""){0,200}+"(?=[,;\t|\r\n])|.)*+\n')


class Csv(LineFormat):
    has_quotes = True
    is_parallel = True

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._found: tuple[Header, str] | None = None
        self._body: Body | None = None

    def _find_header(self, block: Block) -> tuple[Header, str]:
        """With the separator."""
        lines = _first_rows(block, SEARCHED_ROWS)
        separators = [separator for separator in _SEPARATORS if separator in "".join(lines)] or [" "]
        ways = [[cells_of(line.strip(" \r\n"), separator) for line in lines] for separator in separators]
        header = find_header(ways, self.planner)
        return header, separators[header.way]

    def parse(self, block: Block) -> Batch:
        if not self._found and not block.data.isspace():
            header, _ = self._found = self._find_header(block)
            block = block.after("".join(_first_rows(block, header.rows_before_data)).count("\n"))
        if not self._found or not block.data:
            return Batch([], block.locate, block.tally)
        if not self._body:
            header, separator = self._found
            self._body = Body(header, separator, cells_of(_first_rows(block, 1)[0], separator), self.decoder.spelling)
        return self._body.parse(block)


def _first_rows(block: Block, count: int) -> list[str]:
    """Each with its line break. A short quoted cell, such as a heading, may have more."""
    start = block.data[: block.data.find(b"\n", HEAD_BYTES) + 1 or None]
    return [row[0].decode() for row in islice(_ROW.finditer(start), count)]


class Plt(Csv):
    """Geolife's tracks: USER/Trajectory/*.plt, in UTC."""

    def _find_header(self, block: Block) -> tuple[Header, str]:
        folder = PurePath(self.planner.origin.name).parent
        if folder.name.lower() == "trajectory":
            self.planner.constants = {**self.planner.constants, "@file": folder.parent.name}
        names = ["lat", "lon", "break", "feet", "days", "date", "clock"]
        plan = self.own_plan(["lat", "lon", "date", "clock"], time="{date}T{clock}Z")
        return Header(names, plan, rows_before_data=6, way=0, least_width=len(names)), ","
