"""Tables for people, from the JSON form of an answer, so that `query` and `mine` show the same."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len

from trodden.core.comparison.show import compared_cells
from trodden.core.kinds import KINDS

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"-?[\d.,]*%?")
_GUTTER = "  "
_NARROWEST = 24


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal or a log would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def answer_table(answer: Mapping[str, Any], width: int | None = None) -> str:
    """With a `width`, the widest column wraps to fit."""
    entry, patterns = KINDS[answer["kind"]], answer["patterns"]
    lines = list(table_lines([entry.row(pattern) | compared_cells(pattern) for pattern in patterns], width))
    shown = f"{len(patterns):,} of " if len(patterns) < answer["total"] else ""
    noun = "pattern" if answer["total"] == 1 else "patterns"
    lines.append(f"{shown}{answer['total']:,} {noun} in {answer['input']['units']:,} {entry.units}")
    lines += map(printable, answer.get("notes", ()))
    return "\n".join(lines) + "\n"


def table_lines(rows: Sequence[Mapping[str, str]], width: int | None = None) -> Iterator[str]:
    if not rows:
        return
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    columns = [[printable(heading), *(printable(row.get(heading, "")) for row in rows)] for heading in headings]
    columns = [column for column in columns if any(column[1:])]
    sizes = [max(map(cell_len, column)) for column in columns]
    numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    widest = sizes.index(max(sizes))
    if width and (excess := sum(sizes) + len(_GUTTER) * (len(sizes) - 1) - width) > 0:
        sizes[widest] = max(min(sizes[widest], _NARROWEST), sizes[widest] - excess)
    for number, cells in enumerate(zip(*columns, strict=True)):
        wrapped = [textwrap.wrap(c, s) if len(c) > s else [c] for c, s in zip(cells, sizes, strict=True)]
        for line in zip_longest(*wrapped, fillvalue=""):
            yield _GUTTER.join(map(_padded, line, sizes, numeric)).rstrip()
        if not number:
            yield _GUTTER.join("─" * size for size in sizes)
    yield ""


def _padded(text: str, size: int, right: bool) -> str:
    padding = " " * (size - cell_len(text))
    return padding + text if right else text + padding
