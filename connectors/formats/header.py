"""Finding a table's header below its title rows, and saying what to do when there is none."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trodden.connectors.limits import MAX_COLUMNS
from trodden.connectors.plans import NotData, Plan, Planner
from trodden.core.errors import UsageError

SEARCHED_ROWS = 50
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*|\d{4}-\d\d-\d\dT.*|\d{10,19}")


class Header(NamedTuple):
    names: list[str]
    plan: Plan
    rows_before_data: int
    way: int
    """Which of the ways to split the rows it was found in."""


def find_header(ways: Sequence[Sequence[Sequence[str]]], planner: Planner) -> Header:
    """The first row, split in any of these ways, that names the fields; or the `columns` setting."""
    if planner.settings.columns:
        return _given(ways, planner)
    candidates = [
        (at, way)
        for way, rows in enumerate(ways)
        for at, row in enumerate(rows)
        if _filled(row) and len(row) <= MAX_COLUMNS
    ]
    failures = []
    for at, way in sorted(candidates, key=lambda pair: (pair[0], -len(ways[pair[1]][pair[0]]))):
        names = _distinct(ways[way][at])
        columns = dict.fromkeys(names)
        try:
            return Header(names, planner.table_plan(columns), at + 1, way)
        except NotData as error:
            failures.append(((len(planner.plan(columns).used), _filled(ways[way][at]), -at), error, ways[way][at]))
    if not failures:
        raise NotData(f"it has no header of up to {MAX_COLUMNS:,} columns")
    (found, _, _), failure, row = max(failures, key=lambda failure: failure[0])
    if not found and any(_NUMBER.fullmatch(cell.strip()) or _DATE.fullmatch(cell.strip()) for cell in row):
        raise NotData(f"it has no header; name its columns, as in --columns {','.join(_guess(row, planner))}")
    raise failure


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _distinct(cells: Iterable[str]) -> list[str]:
    """A name that is repeated or empty gets its column's number."""
    given = [cell.strip().strip('"') or f"column {at}" for at, cell in enumerate(cells, 1)]
    counts = Counter(given)
    return [name if counts[name] == 1 else f"{name} [{at}]" for at, name in enumerate(given, 1)]


def _given(ways: Sequence[Sequence[Sequence[str]]], planner: Planner) -> Header:
    given = planner.settings.columns
    names = _distinct(given)
    plan = planner.table_plan(dict.fromkeys(names))
    fitting = [sum(len(names) <= len(row) and not _filled(row[len(names) :]) for row in rows) for rows in ways]
    way = fitting.index(max(fitting))
    if not fitting[way]:
        width = max((len(row) for rows in ways for row in rows), default=0)
        raise NotData(f"its rows have {width} columns, and columns names {len(names)}")
    first = [cell.strip().lower() for cell in ways[way][0]]
    return Header(names, plan, int(first == [name.lower() for name in given]), way)


def _guess(row: Sequence[str], planner: Planner) -> list[str]:
    """Names for the cells of a data row, as a suggestion."""
    try:
        fields = planner.fields({})
    except UsageError:
        fields = {}
    needed = [name for need in planner.needs(fields) for name in need[0] if name in fields]
    spare = {
        kind: [name for name in needed if fields[name].type.startswith(kind)] for kind in ("text", "number", "time")
    }
    if "time" in fields:
        spare["time"] = ["time"]
    decimals = [abs(float(cell)) for cell in row if re.fullmatch(r" *-?\d+\.\d+ *", cell)]
    if decimals and 90 < decimals[0] <= 180:
        spare["number"].reverse()
    names = []
    for at, cell in enumerate(row, 1):
        kind = (
            "time" if _DATE.fullmatch(cell.strip()) else "number" if re.fullmatch(r" *-?\d+[.,]\d+ *", cell) else "text"
        )
        names.append(spare[kind].pop(0) if spare[kind] else f"c{at}")
    return names
