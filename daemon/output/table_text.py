"""Tables for people, from the JSON form of an answer, so that `query` and `mine` show the same."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len

from trodden.core.comparison.show import compared_cells
from trodden.core.kinds import KINDS
from trodden.core.times import ZONE

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?[\d.,]*%?")
_GUTTER = "  "
_COMFORTABLE = 35  # two positions and an arrow
_NARROWEST = 20
_MINOR = ("their support", "p10-p90", "devices", "median before", "within", "before", "dir")
"""The columns that a narrow table does without, the first first."""


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal or a log would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def answer_table(answer: Mapping[str, Any], width: int | None = None) -> str:
    entry, patterns = KINDS[answer["kind"]], answer["patterns"]
    lines = list(table_lines([entry.row(pattern) | compared_cells(pattern) for pattern in patterns], width))
    shown = f"{len(patterns):,} of " if len(patterns) < answer["total"] else ""
    units = "items" if answer["query"].get("count") == "occurrences" else entry.units
    found = f"{shown}{_counted(answer['total'], 'patterns')} in {_counted(answer['input']['units'], units)}"
    emitted = f"emitted {answer['emitted']}" if "emitted" in answer else ""
    summary = ", ".join(filter(None, (found, _time_range(answer["query"]), emitted)))
    return "\n".join([*lines, *map(printable, (summary, *answer.get("notes", ())))]) + "\n"


def _counted(number: int, plural: str) -> str:
    return f"{number:,} {plural.removesuffix('s') if number == 1 else plural}"


def _time_range(query: Mapping[str, Any]) -> str:
    """With the zone, since hours that were meant locally and taken as UTC give a plausible answer."""
    zone = ZONE.parse(query.get("timezone", "UTC"))
    ends = {name: datetime.fromisoformat(query[name]).astimezone(zone) for name in ("since", "until") if name in query}
    parts = [query[name] for name in ("hours", "days") if name in query]
    parts += [f"{name} {moment:%Y-%m-%d %H:%M}" for name, moment in ends.items()]
    return " ".join([*parts, str(zone)]) if parts else ""


def table_lines(rows: Sequence[Mapping[str, str]], width: int | None = None) -> Iterator[str]:
    """To fit a `width`, minor columns go and wide ones wrap; if that is not enough, each cell gets a line."""
    if not rows:
        return
    headings = dict.fromkeys(heading for row in rows for heading in row)
    columns = [[printable(heading), *(printable(row.get(heading, "")) for row in rows)] for heading in headings]
    columns = [column for column in columns if any(column[1:])]
    sizes = {column[0]: max(map(cell_len, column)) for column in columns}
    if width and not (sizes := _fitted(sizes, width)):
        yield from _stacked(columns, width)
    else:
        yield from _side_by_side([column for column in columns if column[0] in sizes], list(sizes.values()))


def _fitted(wanted: Mapping[str, int], width: int) -> dict[str, int]:
    """The sizes of the columns that stay; empty if they cannot fit."""
    sizes = dict(wanted)

    def fits(widest: int) -> bool:
        return sum(min(size, widest) + len(_GUTTER) for size in sizes.values()) - len(_GUTTER) <= width

    for heading in _MINOR:
        if not fits(_COMFORTABLE):
            sizes.pop(heading, None)
    widest = next(filter(fits, range(width, _NARROWEST - 1, -1)), None)
    return {heading: min(size, widest) for heading, size in sizes.items()} if widest else {}


def _side_by_side(columns: Sequence[Sequence[str]], sizes: Sequence[int]) -> Iterator[str]:
    numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    for number, cells in enumerate(zip(*columns, strict=True)):
        for line in zip_longest(*map(_wrapped, cells, sizes), fillvalue=""):
            yield _GUTTER.join(map(_padded, line, sizes, numeric)).rstrip()
        if not number:
            yield _GUTTER.join("─" * size for size in sizes)
    yield ""


def _stacked(columns: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    headings, *rows = zip(*columns, strict=True)
    for cells in rows:
        for heading, cell in zip(headings, cells, strict=True):
            yield from _wrapped(f"{heading}: {cell}", width) if cell else ()
        yield ""


def _wrapped(text: str, size: int) -> list[str]:
    if cell_len(text) <= size:
        return [text]
    doubles = sum(cell_len(letter) > 1 for letter in text)  # textwrap counts letters, and these take two cells
    return textwrap.wrap(text, max(size - doubles, size // 2, 1))


def _padded(text: str, size: int, right: bool) -> str:
    padding = " " * (size - cell_len(text))
    return padding + text if right else text + padding
