"""The cells of a part, read as the columns of its fields."""

import re
from functools import partial

import pyarrow as pa

from trodden.connectors.cells.arrays import DAMAGED, Read, text_of
from trodden.connectors.cells.numbers import read_integers, read_numbers, survey
from trodden.connectors.cells.spelling import Spelling
from trodden.connectors.cells.texts import read_lists, read_texts
from trodden.connectors.cells.times import read_times
from trodden.connectors.limits import MAX_TEXT_BYTES
from trodden.connectors.rows.batches import Part
from trodden.connectors.rows.sieve import Sieve
from trodden.core.events import Field

_REASONS = {
    "text": "bad_text",
    "texts": "bad_text",
    "time": "bad_time",
    "number": "bad_number",
    "integer": "bad_number",
}


def read_columns(part: Part, spelling: Spelling, sieve: Sieve) -> dict[str, pa.Array]:
    """A bad cell is null, and its row goes to the sieve."""
    given = [(field, source.values(part.cells, field.type)) for field, source in part.plan.sources]
    for field, cells in given:
        if field.type == "number":
            survey(cells, spelling)
    columns = {}
    for field, cells in given:
        columns[field.name], bad = _read(field, cells, spelling)
        if bad is not None and not field.lenient:
            sieve.reject(_REASONS[field.type], bad, partial(_bad_detail, field, cells))
    return columns


def _read(field: Field, cells: pa.Array, spelling: Spelling) -> Read:
    if field.type == "texts" and (pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)):
        return read_lists(cells)
    if field.type == "time":
        return read_times(cells, spelling)
    if field.type == "number":
        return read_numbers(cells, spelling, degrees=field.name in ("lat", "lon"))
    return read_integers(cells) if field.type == "integer" else read_texts(cells)


def _bad_detail(field: Field, cells: pa.Array, at: int) -> str:
    cell = cells[at]
    value = cell.value if pa.types.is_timestamp(cell.type) else cell.as_py()
    text = text_of(value) or ""
    if text == DAMAGED:
        return f"{field.name} is an object, a list or damaged text, where one value belongs"
    if field.type == "time" and re.match(r"\s*\d\d?:\d\d", text):
        return f"time {text[:60]!r} has no date; join two columns by mapping time to '{{DATE}} {{TIME}}'"
    if field.type == "time":
        return f"time {text[:60]!r} is not one clear time in the years 2 to 9998; time_format can say how it is written"
    if field.type in ("number", "integer"):
        return f"{field.name} {text[:60]!r} is not a {'finite' if field.type == 'number' else 'whole'} number"
    if DAMAGED in text:
        return f"{field.name} {text[:60]!r} is not UTF-8; set encoding, for instance to cp1252"
    return f"{field.name} is longer than {MAX_TEXT_BYTES:,} bytes"
