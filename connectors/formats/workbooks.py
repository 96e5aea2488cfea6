"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from trodden.connectors.cells.arrays import text_of
from trodden.connectors.fields.expressions import Cells
from trodden.connectors.fields.plans import NotData
from trodden.connectors.formats.base import BATCH_ROWS, Format
from trodden.connectors.formats.header import SEARCHED_ROWS, Header, find_header
from trodden.connectors.limits import MAX_SHEET_CELLS, check_document_size
from trodden.connectors.paths import bare_name
from trodden.connectors.rows.batches import Batch, Part
from trodden.connectors.streams.sources import Source, guarded
from trodden.core.errors import UsageError


class Excel(Format):
    """Every sheet that has the fields."""

    is_text = False

    def read(self, source: Source) -> Iterator[Batch]:
        file = source.seekable()
        failures = []
        try:
            _check_size(file)
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
            for name in workbook.sheet_names:
                try:
                    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                    yield from self._sheet(name, sheet.to_python(skip_empty_area=False))
                except NotData as failure:
                    failures.append(failure)
        except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
            is_named_so = bare_name(self.name).suffix.lower().startswith((".xls", ".ods"))
            raise (UsageError if is_named_so else NotData)(f"it is not a whole workbook ({error})") from None
        if failures and len(failures) == len(workbook.sheet_names):
            raise failures[0]

    def _sheet(self, name: str, rows: list[list[Any]]) -> Iterator[Batch]:
        header = find_header([[_texts(row) for row in islice(rows, SEARCHED_ROWS)]], self.planner)
        filled = [at for at in range(header.rows_before_data, len(rows)) if any(cell != "" for cell in rows[at])]
        for start in range(0, len(filled), BATCH_ROWS):
            yield self._batch(name, header, rows, filled[start : start + BATCH_ROWS])

    def _batch(self, sheet: str, header: Header, rows: list[list[Any]], numbers: list[int]) -> Batch:
        def column(name: str) -> list[Any]:
            at = header.names.index(name)
            return [None if (cell := rows[number][at]) == "" else cell for number in numbers]

        def locate(row: int) -> tuple[str, str]:
            return f"{self.name}[{sheet}]:{numbers[row] + 1}", ",".join(_texts(rows[numbers[row]]))

        return Batch([Part(header.plan, Cells(len(numbers), column), np.arange(len(numbers)))], locate)


def _texts(row: list[Any]) -> list[str]:
    return [text_of(cell) or "" for cell in row]


def _check_size(file: IO[bytes]) -> None:
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        check_document_size(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if (
                re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)
                and _span(guarded(archive.open(name)).read()) > MAX_SHEET_CELLS
            ):
                raise UsageError(f"a sheet spans over {MAX_SHEET_CELLS:,} cells; delete the cells far from its table")


def _span(sheet: bytes) -> int:
    """At least the number of cells in the rectangle around the filled ones."""
    rows = re.findall(rb'<row r="(\d{1,9})"[^>]*(?<!/)>', sheet)
    columns = set(re.findall(rb'<c r="([A-Z]{2,6})\d+"[^>]*(?<!/)>', sheet))
    widths = (sum((letter - 64) * 26**place for place, letter in enumerate(reversed(name))) for name in columns)
    return max(map(int, rows), default=0) * max(widths, default=26)
