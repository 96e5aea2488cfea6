"""The rows below a CSV header. Arrow reads a block; only one that it cannot take line for line is mended first."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trodden.connectors.cells.arrays import flags, whole
from trodden.connectors.cells.numbers import is_decimal
from trodden.connectors.cells.spelling import Spelling
from trodden.connectors.cells.texts import filled_strings
from trodden.connectors.cells.times import iso_type
from trodden.connectors.fields.expressions import Column
from trodden.connectors.formats.header import Header
from trodden.connectors.formats.mending import RowShape, are_blank, may_be_mended, mended, reject_rows
from trodden.connectors.rows.batches import Batch, table_part
from trodden.connectors.streams.blocks import Block, count_of
from trodden.core.arrays import Ints, Mask
from trodden.core.events import Field

_TEXTS = pa.dictionary(pa.int32(), pa.string())
_LINES_A_MISFIT = 20
"""With more misfits than one in so many lines, mending is quicker than a call for each."""


class Body:
    """The reader of what is below a header."""

    def __init__(self, header: Header, separator: str, first_row: list[str], spelling: Spelling) -> None:
        self._names, self._plan = header.names, header.plan
        self._spelling = spelling
        self._spelling.has_semicolons = separator == ";"
        allows_empty_ends = (
            len(first_row) > len(header.names) or header.names[header.least_width - 1] in self._plan.used
        )
        self._shape = RowShape(separator, len(header.names), header.least_width, allows_empty_ends)
        samples = dict(zip(header.names, first_row, strict=False))
        # Arrow is fastest when it converts as it parses. The first row suggests what it can convert.
        self._types = dict.fromkeys(self._plan.used, pa.string()) | {
            source.name: self._likely_type(field, samples.get(source.name, ""))
            for field, source in self._plan.sources
            if isinstance(source, Column) and not source.path and self._plan.used.count(source.name) == 1
        }
        self._texts = {name: _TEXTS if type == _TEXTS else pa.string() for name, type in self._types.items()}

    def _likely_type(self, field: Field, sample: str) -> pa.DataType:
        if field.type == "time":
            return iso_type(sample, self._spelling) or pa.string()
        return {"text": _TEXTS, "texts": _TEXTS, "number": pa.float64()}.get(field.type, pa.string())

    def parse(self, block: Block) -> Batch:
        table, lines = self._line_for_line(block) or self._mended(block)
        return Batch(table_part(self._plan, table), lambda row: block.locate(int(lines[row])), block.tally)

    def _line_for_line(self, block: Block) -> tuple[pa.Table, Ints] | None:
        """The table and the line of each row, if every line is a full row, a blank, or beyond mending."""
        if _may_mislead(block.data, self._shape.separator):
            return None
        misfits: dict[int, str] = {}

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            misfits[row.number - 1] = row.text
            are_many = len(misfits) * _LINES_A_MISFIT > block.line_count
            return "error" if are_many or may_be_mended(row.text, self._shape) else "skip"

        try:
            table = self._read(block.data, ignore_empty_lines=False, invalid_row_handler=on_misfit)
        except pa.ArrowInvalid:
            return None
        if table.num_rows + len(misfits) != block.line_count:
            return None
        lines = np.arange(block.line_count)
        if misfits:
            skipped, texts = np.array(list(misfits)), pa.array(misfits.values(), pa.string())
            reject_rows(block, skipped[~are_blank(texts, self._shape)], self._shape)
            lines = np.delete(lines, skipped)
        return self._without_blanks(table, lines, block)

    def _without_blanks(self, table: pa.Table, lines: Ints, block: Block) -> tuple[pa.Table, Ints]:
        blank = _are_empty(table)
        if not blank.any():
            return table, lines
        blank[blank] = are_blank(block.lines().take(lines[blank]), self._shape)  # other columns may be filled
        return table.filter(~blank), lines[~blank]

    def _mended(self, block: Block) -> tuple[pa.Table, Ints]:
        data, lines = mended(block, self._shape)
        return self._read(data) if data else pa.table({}), lines

    def _read(self, data: bytes, **options: object) -> pa.Table:
        parsing = pyarrow.csv.ParseOptions(delimiter=self._shape.separator, **options)
        if self._types != self._texts and is_decimal(b".", self._spelling):
            with suppress(pa.ArrowInvalid):
                return self._read_as(data, parsing, self._types)
        table = self._read_as(data, parsing, self._texts)
        self._types = self._texts  # where one cell is odd, more will follow
        return table

    def _read_as(self, data: bytes, parsing: pyarrow.csv.ParseOptions, types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1),
            parsing,
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], check_utf8=False
            ),
        )


def _may_mislead(data: bytes, separator: str) -> bool:
    """Whether Arrow could read quotes otherwise than they are meant, and still find a row for each line."""
    if not (quotes := count_of(data, b'"')):
        return False
    letters = np.frombuffer(data, np.uint8)
    # A lone carriage return starts a row, which would make up for a line break within quotes.
    has_lone_return = b"\r" in data and ((letters[:-1] == ord("\r")) & (letters[1:] != ord("\n"))).any()
    return bool(quotes % 2 or has_lone_return or f'{separator} "'.encode() in data)


def _are_empty(table: pa.Table) -> Mask:
    empty = np.ones(table.num_rows, np.bool_)
    # The cheapest columns first, since one is usually enough.
    for cells in sorted(map(whole, table.columns), key=lambda cells: cells.type in (pa.string(), _TEXTS)):
        if empty.any():
            empty &= flags((filled_strings(cells) if cells.type in (pa.string(), _TEXTS) else cells).is_null())
    return empty
