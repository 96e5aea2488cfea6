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
from trodden.connectors.formats.mending import are_blank, may_be_mended, mended, reject_rows, shape_of
from trodden.connectors.rows.batches import Batch, table_part
from trodden.connectors.streams.blocks import Block
from trodden.core.arrays import Ints
from trodden.core.events import Field

_TEXTS = pa.dictionary(pa.int32(), pa.string())
_LINES_A_MISFIT = 20
"""With more misfits than one in so many lines, mending is quicker than a call for each."""


class Body:
    """The reader of what is below a header."""

    def __init__(self, header: Header, separator: str, first_row: list[str], spelling: Spelling) -> None:
        self._plan, self._spelling = header.plan, spelling
        spelling.has_semicolons = separator == ";"
        self._shape = shape_of(header, separator, first_row)
        # Nothing can be converted to the null type, so Arrow checks that the cells past the header's are empty.
        ends = {f"\n{at}": pa.null() for at in range(self._shape.width, self._shape.usual_width)}
        self._names = [*header.names, *ends][: self._shape.usual_width]
        samples = dict(zip(header.names, first_row, strict=False))
        # Arrow is fastest when it converts as it parses. The first row suggests what it can convert.
        likely = {
            source.name: self._likely_type(field, samples.get(source.name, ""))
            for field, source in self._plan.sources
            if isinstance(source, Column) and not source.path and self._plan.used.count(source.name) == 1
        }
        self._texts = {name: _TEXTS if likely.get(name) == _TEXTS else pa.string() for name in self._plan.used} | ends
        self._types = self._texts | likely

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
        empty = _empty_rows(table)
        if not empty.size:
            return table, lines
        kept = np.ones(lines.size, np.bool_)
        kept[empty] = ~are_blank(block.lines().take(lines[empty]), self._shape)  # other columns may be filled
        return table.filter(kept), lines[kept]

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
    if b'"' not in data:
        return False
    letters = np.frombuffer(data, np.uint8)
    quotes = letters == ord('"')
    after_spaces = np.flatnonzero(quotes[2:] & (letters[1:-1] == ord(" ")))
    if np.count_nonzero(quotes) % 2 or (letters[after_spaces] == ord(separator)).any():
        return True
    # A lone carriage return starts a row, which would make up for a line break within quotes.
    return b"\r" in data and bool(((letters[:-1] == ord("\r")) & (letters[1:] != ord("\n"))).any())


def _empty_rows(table: pa.Table) -> Ints:
    columns = sorted(map(whole, table.columns), key=_is_text)  # one of numbers is cheap, and usually enough
    if not _is_text(columns[0]) and not columns[0].null_count:
        return np.arange(0)
    rows = np.arange(table.num_rows)
    for cells in columns:
        some = cells if rows.size == len(cells) else cells.take(rows)
        rows = rows[flags((filled_strings(some) if _is_text(some) else some).is_null())]
    return rows


def _is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), _TEXTS)
