"""CSV and its relatives. Arrow reads a block; only one that it cannot read line for line is mended first."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trodden.connectors.cells.arrays import flags, whole
from trodden.connectors.cells.numbers import is_decimal
from trodden.connectors.cells.texts import filled_strings
from trodden.connectors.cells.times import iso_type
from trodden.connectors.fields.expressions import Column
from trodden.connectors.formats.base import LineFormat
from trodden.connectors.formats.header import SEARCHED_ROWS, Header, find_header
from trodden.connectors.formats.mending import RowShape, cells_of, mended
from trodden.connectors.rows.batches import Batch, table_part
from trodden.connectors.rows.decoder import Decoder
from trodden.connectors.streams.blocks import Block, count_of
from trodden.connectors.streams.sources import HEAD_BYTES, Source
from trodden.core.events import Field

_SEPARATORS = ",;\t|"
_ROW = re.compile(rb'(?:(?<![^,;\t|\n])"(?:[^"]|""){0,200}+"(?=[,;\t|\r\n])|.)*+\n')
_TEXTS = pa.dictionary(pa.int32(), pa.string())


class Csv(LineFormat):
    has_quotes = True
    is_parallel = True

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._found: tuple[Header, str] | None = None
        self._rows: _Rows | None = None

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
        self._rows = self._rows or _Rows(*self._found, block, self.decoder)
        return self._rows.parse(block)


class _Rows:
    """The reader of what is below a header."""

    def __init__(self, header: Header, separator: str, first: Block, decoder: Decoder) -> None:
        self._names, self._plan = header.names, header.plan
        self._spelling = decoder.spelling
        self._spelling.has_semicolons = separator == ";"
        row = cells_of(_first_rows(first, 1)[0], separator)
        allows_empty_ends = len(row) > len(header.names) or header.names[header.least_width - 1] in self._plan.used
        self._shape = RowShape(separator, len(header.names), header.least_width, allows_empty_ends)
        self._texts = dict.fromkeys(self._plan.used, pa.string())
        samples = dict(zip(header.names, row, strict=False))
        # Arrow is fastest when it converts as it parses. The first row suggests what it can convert.
        self._types = self._texts | {
            source.name: self._likely_type(field, samples.get(source.name, ""))
            for field, source in self._plan.sources
            if isinstance(source, Column) and not source.path and self._plan.used.count(source.name) == 1
        }

    def _likely_type(self, field: Field, sample: str) -> pa.DataType:
        if field.type == "time":
            return iso_type(sample, self._spelling) or pa.string()
        return {"text": _TEXTS, "texts": _TEXTS, "number": pa.float64()}.get(field.type, pa.string())

    def parse(self, block: Block) -> Batch:
        if (table := self._read_clean(block)) is not None:
            return Batch(table_part(self._plan, table), block.locate, block.tally)
        data, lines = mended(block, self._shape)
        parts = table_part(self._plan, self._read(data)) if data else []
        return Batch(parts, lambda row: block.locate(int(lines[row])), block.tally)

    def _read_clean(self, block: Block) -> pa.Table | None:
        """The table, if each line is one full row."""
        quotes = count_of(block.data, b'"')
        if quotes % 2 or (quotes and f'{self._shape.separator} "'.encode() in block.data):
            return None
        try:
            table = self._read(block.data)
        except pa.ArrowInvalid:
            return None
        return table if table.num_rows == block.line_count and not _has_empty_row(table) else None

    def _read(self, data: bytes) -> pa.Table:
        if is_decimal(b".", self._spelling):
            with suppress(pa.ArrowInvalid):
                return self._read_as(data, self._types)
        return self._read_as(data, self._texts)

    def _read_as(self, data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=self._shape.separator),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], check_utf8=False
            ),
        )


def _first_rows(block: Block, count: int) -> list[str]:
    """Each with its line break. A short quoted cell, such as a heading, may have more."""
    start = block.data[: block.data.find(b"\n", HEAD_BYTES) + 1 or None]
    return [row[0].decode() for row in islice(_ROW.finditer(start), count)]


def _has_empty_row(table: pa.Table) -> bool:
    empty = np.ones(table.num_rows, np.bool_)
    for cells in sorted(map(whole, table.columns), key=lambda cells: cells.type in (pa.string(), _TEXTS)):
        if cells.type in (pa.string(), _TEXTS):
            empty &= flags(filled_strings(cells).is_null())
        else:
            empty &= flags(cells.is_null())
        if not empty.any():
            return False
    return True


class Plt(Csv):
    """Geolife's tracks: USER/Trajectory/*.plt, in UTC."""

    def _find_header(self, block: Block) -> tuple[Header, str]:
        folder = PurePath(self.planner.origin.name).parent
        if folder.name.lower() == "trajectory":
            self.planner.constants = {**self.planner.constants, "@file": folder.parent.name}
        names = ["lat", "lon", "break", "feet", "days", "date", "clock"]
        plan = self.own_plan(["lat", "lon", "date", "clock"], time="{date}T{clock}Z")
        return Header(names, plan, rows_before_data=6, way=0, least_width=len(names)), ","
