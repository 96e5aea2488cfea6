"""Turning CSV with faults into rows of one width. Python looks only at the lines that are in doubt."""

import csv
import re
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.connectors.cells.arrays import content, flags
from trodden.connectors.formats.header import Header
from trodden.connectors.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_ROW_LINES
from trodden.connectors.streams.blocks import Block
from trodden.core.arrays import Ints, Mask

_WIDEST_BY_EXPRESSION = 300
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class RowShape(NamedTuple):
    separator: str
    width: int
    least_width: int
    allows_empty_ends: bool
    """Whether further cells, if empty, are no sign that the others have shifted."""
    usual_width: int
    """How many cells Arrow is told to expect. Only the rows, or only the header, may end in a separator."""

    def fits(self, cells: list[str]) -> bool:
        extra = cells[self.width :]
        return len(cells) >= self.least_width and (not extra or (self.allows_empty_ends and not "".join(extra).strip()))


def shape_of(header: Header, separator: str, first_row: list[str]) -> RowShape:
    names, used, width = header.names, header.plan.used, len(first_row)
    allows_empty_ends = width > len(names) or names[header.least_width - 1] in used
    shape = RowShape(separator, len(names), header.least_width, allows_empty_ends, len(names))
    is_usual = width <= MAX_COLUMNS and shape.fits(first_row) and set(used).isdisjoint(names[width:])
    return shape._replace(usual_width=width) if is_usual else shape


def cells_of(line: str, separator: str) -> list[str]:
    """The cells of one row; none if it is not one."""
    try:
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except (csv.Error, ValueError):
        return []
    return cells


def mended(block: Block, shape: RowShape) -> tuple[bytes, Ints]:
    """The text of the good rows, and the line on which each starts. The others are rejected."""
    lines = block.lines()
    opens_row = ~are_blank(lines, shape)
    is_good = opens_row & _well_formed(lines, shape)
    doubtful = opens_row & ~is_good
    doubtful[doubtful] = _may_be_rows(lines.filter(doubtful), shape)
    rows = []
    for at, line in zip(np.flatnonzero(doubtful).tolist(), lines.filter(doubtful).to_pylist(), strict=True):
        cells, span = _row_at(block, at, line, shape) if opens_row[at] else ([], 1)
        is_good[at] = shape.fits(cells)
        opens_row[at + 1 : at + span] = False
        rows.append(_written(cells, shape) if is_good[at] else "")
    reject_rows(block, np.flatnonzero(opens_row & ~is_good), shape)
    lines = pc.replace_with_mask(lines, doubtful, pa.array(rows, pa.string()))
    return content(lines.filter(opens_row & is_good)), np.flatnonzero(opens_row & is_good)


def are_blank(lines: pa.Array, shape: RowShape) -> Mask:
    return flags(pc.match_substring_regex(lines, rf'^[\s"{re.escape(shape.separator)}]*$'))


def may_be_mended(line: str, shape: RowShape) -> bool:
    """Whether a line that Arrow finds too short or too long may yet be a row, or a part of one."""
    return '"' in line or shape.fits(cells_of(line.strip(" "), shape.separator))


def reject_rows(block: Block, lines: Ints, shape: RowShape) -> None:
    block.tally.reject_each("bad_row", lines, partial(_describe, block, shape))


def _may_be_rows(lines: pa.Array, shape: RowShape) -> Mask:
    is_long_enough: Mask = pc.count_substring(lines, shape.separator).to_numpy() >= shape.least_width - 1
    return is_long_enough | flags(pc.match_substring(lines, '"'))


def _describe(block: Block, shape: RowShape, at: int) -> tuple[str, str, bytes]:
    source, line = block.locate(at)
    cells, _ = _row_at(block, at, line.decode(), shape)
    widths = f"the row has {len(cells)} cell{'s' * (len(cells) != 1)} where {shape.width} belong"
    return source, widths if cells else "the row has a stray quote or line break", line


def _well_formed(lines: pa.Array, shape: RowShape) -> Mask:
    if shape.usual_width > _WIDEST_BY_EXPRESSION:
        return np.zeros(len(lines), np.bool_)
    separator, filled = re.escape(shape.separator), min(shape.width, shape.usual_width)
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
    row = rf"^{cell}(?:{separator}{cell}){{{filled - 1}}}{separator}{{{shape.usual_width - filled}}}\r*\n$"
    return flags(pc.match_substring_regex(lines, row))


def _written(cells: list[str], shape: RowShape) -> str:
    cells = [*cells[: shape.width], *[""] * shape.usual_width][: shape.usual_width]
    return '"' + f'"{shape.separator}"'.join([cell.replace('"', '""') for cell in cells]) + '"\n'


def _row_at(block: Block, at: int, line: str, shape: RowShape) -> tuple[list[str], int]:
    """The cells of the row that starts on this line, and how many lines it takes."""
    cells = cells_of(line.strip(" \r\n") + "\n", shape.separator)
    return _across_lines(block, at, shape) if cells and cells[-1].endswith("\n") else (cells, 1)


def _across_lines(block: Block, at: int, shape: RowShape) -> tuple[list[str], int]:
    """A row with line breaks in quotes. Anything less than a perfect one is a stray quote."""
    stop = min(at + MAX_ROW_LINES, block.line_count)
    lines = (block.locate(line)[1].decode() for line in range(at, stop))
    reader = csv.reader(lines, delimiter=shape.separator, strict=True, skipinitialspace=True)
    with suppress(csv.Error):
        if shape.fits(cells := next(reader)):
            return cells, reader.line_num
    return [], 1
