"""CSV and its relatives. Arrow reads a block; only one that it cannot read line for line is mended first."""

import csv
import re
from contextlib import suppress
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trodden.connectors.cells.arrays import as_strings, content, flags
from trodden.connectors.cells.times import iso_type
from trodden.connectors.decoder import Batch, Decoder, table_part
from trodden.connectors.expressions import Column
from trodden.connectors.formats.base import LineFormat
from trodden.connectors.formats.header import SEARCHED_ROWS, Header, find_header
from trodden.connectors.limits import MAX_ROW_LINES
from trodden.connectors.streams import HEAD_BYTES, Block, Source, count_of
from trodden.core.arrays import Ints

_SEPARATORS = ",;\t|"


def _cells(text: str, separator: str) -> list[str]:
    """The cells of one row; none if it is not one."""
    try:
        [cells] = csv.reader([text], delimiter=separator, skipinitialspace=True)
    except (csv.Error, ValueError):
        return []
    return cells


class Csv(LineFormat):
    has_quotes = True
    is_parallel = True

    def __init__(self, source: Source, decoder: Decoder) -> None:
        super().__init__(source, decoder)
        self._header: Header | None = None
        self._separator = ","
        self._types: dict[str, pa.DataType] | None = None

    def _find_header(self, lines: list[str]) -> tuple[Header, str]:
        separators = [separator for separator in _SEPARATORS if any(separator in line for line in lines)] or [" "]
        ways = [[_cells(line.strip(" \r"), separator) for line in lines] for separator in separators]
        header = find_header(ways, self.planner)
        return header, separators[header.way]

    def parse(self, block: Block) -> Batch:
        if not self._header:
            if not block.data.strip():
                return Batch([], block.locate, block.tally)
            self._header, self._separator = self._find_header(_first_lines(block, SEARCHED_ROWS))
            self.decoder.spelling.has_semicolons = self._separator == ";"
            block = block.after(self._header.rows_before_data)
        if not block.data:
            return Batch([], block.locate, block.tally)
        if self._types is None:
            self._types = self._likely_types(self._header, _cells(_first_lines(block, 1)[0], self._separator))
        table = self._read_clean(block, self._header)
        if table is not None:
            return Batch(table_part(self._header.plan, table), block.locate, block.tally)
        data, lines = _Mender(block, self._separator, len(self._header.names)).mended()
        parts = table_part(self._header.plan, self._read(data, self._header)) if data else []
        return Batch(parts, lambda row: block.locate(int(lines[row])), block.tally)

    def _likely_types(self, header: Header, row: list[str]) -> dict[str, pa.DataType]:
        """Arrow is fastest when it converts as it parses. The first row suggests what it can convert."""
        samples, types = dict(zip(header.names, row, strict=False)), {}
        for field, source in header.plan.sources:
            if isinstance(source, Column) and not source.path and header.plan.used.count(source.name) == 1:
                sample = samples.get(source.name, "")
                if field.type in ("text", "texts"):
                    types[source.name] = pa.dictionary(pa.int32(), pa.string())
                elif field.type == "number" and "," not in sample and self.planner.settings.decimal_mark != "comma":
                    types[source.name] = pa.float64()
                elif field.type == "time" and (timestamp := iso_type(sample, self.decoder.spelling)):
                    types[source.name] = timestamp
                elif field.type == "number":
                    return {}
        return types

    def _read_clean(self, block: Block, header: Header) -> pa.Table | None:
        """The table, if each line is one full row."""
        if count_of(block.data, b'"') % 2 or (b'"' in block.data and f'{self._separator} "'.encode() in block.data):
            return None
        try:
            table = self._read(block.data, header)
        except pa.ArrowInvalid:
            return None
        return table if table.num_rows == block.line_count and not _has_empty_row(table) else None

    def _read(self, data: bytes, header: Header) -> pa.Table:
        texts = dict.fromkeys(header.plan.used, pa.string())
        if self._types:
            with suppress(pa.ArrowInvalid):
                return self._read_as(data, header, texts | self._types)
        return self._read_as(data, header, texts)

    def _read_as(self, data: bytes, header: Header, types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=header.names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], check_utf8=False
            ),
        )


def _first_lines(block: Block, count: int) -> list[str]:
    start = block.data[: block.data.find(b"\n", HEAD_BYTES) + 1 or None]
    return [line.decode() for line in start.split(b"\n", count)[:-1]]


def _has_empty_row(table: pa.Table) -> bool:
    empty = np.ones(table.num_rows, np.bool_)
    for column in sorted(
        table.columns, key=lambda column: column.type in (pa.string(),) or pa.types.is_dictionary(column.type)
    ):
        [cells] = column.chunks
        if pa.types.is_dictionary(cells.type) or cells.type == pa.string():
            empty &= flags(pc.equal(pc.utf8_trim_whitespace(as_strings(cells)), ""))
        elif cells.null_count:
            empty &= flags(cells.is_null())
        else:
            return False
        if not empty.any():
            return False
    return True


class _Mender:
    """Turns a block into rows of one width. Python looks only at the lines that are in doubt."""

    def __init__(self, block: Block, separator: str, width: int) -> None:
        self._block = block
        self._separator = separator
        self._width = width

    def mended(self) -> tuple[bytes, Ints]:
        """The text, and the line on which each of its rows starts."""
        block, separator = self._block, self._separator
        lines = block.lines()
        doubtful = pc.count_substring(lines, separator).to_numpy() != self._width - 1
        doubtful |= flags(pc.match_substring_regex(lines, rf'"|\r[^\n]|^[\s{re.escape(separator)}]*$'))
        kept, rows, resume = np.ones(len(lines), np.bool_), [], 0
        for at in np.flatnonzero(doubtful).tolist():
            row = None
            if at >= resume:
                row, span = self._row_at(at)
                resume = at + span
                kept[at + 1 : resume] = False
            kept[at] = row is not None
            rows.append(row or "")
        lines = pc.replace_with_mask(lines, doubtful, pa.array(rows, pa.string()))
        return content(lines.filter(kept)), np.flatnonzero(kept)

    def _text(self, start: int, stop: int) -> str:
        return self._block.data[self._block.starts[start] : self._block.starts[stop]].decode()

    def _row_at(self, at: int) -> tuple[str | None, int]:
        """The row that starts on this line, if one does, and how many lines it takes."""
        line, span = self._text(at, at + 1), 1
        if not line.strip(f' \t\r\n"{self._separator}'):
            return None, 1
        cells = _cells(line.strip(" \r\n") + "\n", self._separator)
        if cells and cells[-1].endswith("\n"):
            cells, span = self._across_lines(at)
        if self._fits(cells):
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells[: self._width])
            return self._separator.join(quoted) + "\n", span
        widths = f"the row has {len(cells)} cells where {self._width} belong"
        self._block.reject(
            at, "bad_row", widths if cells else "the row has a stray quote or line break, or a huge cell"
        )
        return None, 1

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self._width and not any(cell.strip() for cell in cells[self._width :])

    def _across_lines(self, at: int) -> tuple[list[str], int]:
        """A row with line breaks in quotes. Anything less than a perfect one is a stray quote."""
        stop = min(at + MAX_ROW_LINES, self._block.line_count)
        lines = (self._text(line, line + 1) for line in range(at, stop))
        reader = csv.reader(lines, delimiter=self._separator, strict=True, skipinitialspace=True)
        with suppress(csv.Error):
            if self._fits(cells := next(reader)):
                return cells, reader.line_num
        return [], 1


class Plt(Csv):
    """Geolife's tracks: USER/Trajectory/*.plt, in UTC."""

    def _find_header(self, lines: list[str]) -> tuple[Header, str]:
        folder = PurePath(self.planner.origin.name).parent
        if folder.name.lower() == "trajectory":
            self.planner.constants = {**self.planner.constants, "@file": folder.parent.name}
        names = ["lat", "lon", "break", "feet", "days", "date", "clock"]
        plan = self.own_plan(["lat", "lon", "date", "clock"], time="{date}T{clock}Z")
        return Header(names, plan, 6, 0), ","
