"""Tables for people, from the JSON form of an answer, so that `query` and `mine` show the same."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from trodden.core.comparison.show import compared_cells
from trodden.core.kinds import KINDS
from trodden.core.times import ZONE
from trodden.daemon.output.layout import printable, table_lines


def answer_table(answer: Mapping[str, Any], width: int | None = None) -> str:
    """The answer's patterns are read once, so they may be an iterator."""
    entry = KINDS[answer["kind"]]
    row, is_compared = entry.row, "compare" in answer["query"]
    rows = [row(pattern) | compared_cells(pattern) if is_compared else row(pattern) for pattern in answer["patterns"]]
    shown = f"{len(rows):,} of " if len(rows) < answer["total"] else ""
    units = "items" if answer["query"].get("count") == "occurrences" else entry.units
    found = f"{shown}{_counted(answer['total'], 'patterns')} in {_counted(answer['input']['units'], units)}"
    emitted = f"emitted {answer['emitted']}" if "emitted" in answer else ""
    summary = ", ".join(filter(None, (found, _time_range(answer["query"]), emitted)))
    return "\n".join([*table_lines(rows, width), *map(printable, (summary, *answer.get("notes", ())))]) + "\n"


def _counted(number: int, plural: str) -> str:
    return f"{number:,} {plural.removesuffix('s') if number == 1 else plural}"


def _time_range(query: Mapping[str, Any]) -> str:
    """With the zone, since hours that were meant locally and taken as UTC give a plausible answer."""
    zone = ZONE.parse(query.get("timezone", "UTC"))
    ends = {name: datetime.fromisoformat(query[name]).astimezone(zone) for name in ("since", "until") if name in query}
    parts = [query[name] for name in ("hours", "days") if name in query]
    parts += [f"{name} {moment:%Y-%m-%d %H:%M}" for name, moment in ends.items()]
    return " ".join([*parts, str(zone)]) if parts else ""
