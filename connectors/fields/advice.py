"""What to tell a user whose columns do not give the fields."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from trodden.connectors.cells.arrays import DAMAGED
from trodden.connectors.fields.expressions import TOPIC
from trodden.core.events import Field, Origin


def mapping_of(name: str, column: str, origin: Origin) -> str:
    """How the user would map a field to a column."""
    if not origin.is_file:
        return f'fields.{name} = "{column}"'
    return f"--field {name}={column}" if re.fullmatch(r"[\w.@-]+", column) else f"--field '{name}={column}'"


def on_lacking(
    lacking: list[list[list[str]]],
    fields: Mapping[str, Field],
    columns: Mapping[str, object],
    origin: Origin,
    *,
    has_clock: bool,
) -> str:
    """`lacking` has, for each unmet need, the absent fields of each group that would meet it."""
    wanted = ", and no ".join(" or ".join(map(" and ".join, groups[:3])) for groups in lacking)
    paths = [path for path in _paths(columns) if not path.startswith(TOPIC)]
    names = [name for groups in lacking for name in groups[0]]
    advice = " ".join(mapping_of(name, _likely(fields.get(name), paths), origin) for name in names[:4])
    if lists := [name for name, value in columns.items() if _is_list_of_objects(value)]:
        advice += f", or set records to {lists[0]}"
    if "time" in names and has_clock:
        advice += ', or set time = "receipt"'
    return f"there is no {wanted} among {listed(paths)}; say where with {advice}"


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _paths(columns: Mapping[str, object], depth: int = 4) -> Iterator[str]:
    for name, value in islice(columns.items(), 200):
        if isinstance(value, dict) and value and depth:
            yield from (f"{name}.{path}" for path in _paths(value, depth - 1))
        else:
            yield name


def _likely(field: Field | None, paths: list[str]) -> str:
    """A column to suggest for a field."""
    names = (field.name, *field.synonyms) if field else ()
    words = [(path, re.findall("[a-z]+", path.lower())) for path in paths]
    return next((path for path, parts in words if any(name in parts for name in names)), "COLUMN")


def listed(names: Collection[str]) -> str:
    shown = ", ".join(name[:60] for name in islice(names, 30)) + (", ..." if len(names) > 30 else "")
    hint = "; these are not UTF-8, so set encoding, for instance to cp1252" if DAMAGED in shown else ""
    return f"the columns ({shown}{hint})"
