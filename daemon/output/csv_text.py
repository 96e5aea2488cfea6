"""CSV that a spreadsheet opens without running any of it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_ROWS_AT_ONCE = 65536


def csv_rows(table: pa.Table) -> Iterator[bytes]:
    names = _defused(pa.array(table.column_names, pa.string())).to_pylist()
    for start in range(0, max(1, table.num_rows), _ROWS_AT_ONCE):
        columns = [_defused(column) for column in table.slice(start, _ROWS_AT_ONCE).columns]
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(columns, names), text, pyarrow.csv.WriteOptions(include_header=not start))
        yield text.getvalue().to_pybytes()


def _defused(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), r"^\s*[=+\-@]|^[\t\r]", r"'\0", max_replacements=1)
