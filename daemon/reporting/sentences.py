"""An emission in words, for the `text` that chat webhooks show."""

import html
import re
from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec

from trodden.core.answering.partial import PARTIAL
from trodden.core.kinds import KINDS, ViewEntry
from trodden.core.show import compared_cells
from trodden.daemon.output.answer import Answer
from trodden.daemon.reporting.changes import Changes

_MOST_ROWS = 10
_LONGEST_LINE = 300
_NAMING = ("name", "device", "step", "via")
_UNSAID = ("share", "id", "ways", "seen", "km", "devices", "p10-p90")


def in_words(answer: Answer, stamp: Mapping[str, object], changes: Changes) -> str:
    """Return a title, and a line for each of the first rows that emerged or faded, in the order of their times."""
    query = answer.envelope["query"]
    view = KINDS[answer.envelope["kind"]].view(query.get("view"))
    title = query.get("title") or f"{stamp['stream']}/{stamp['report']}"
    title += f" (only events since {answer.envelope[PARTIAL]})" if PARTIAL in answer.envelope else ""
    sides = ("Over", changes.faded), ("Now" if changes.first else "New", changes.emerged)
    told = [(word, msgspec.json.decode(row)) for word, rows in sides for row in islice(rows.values(), _MOST_ROWS)]
    lines, more = [], changes.size - len(told)
    for word, row in sorted(told, key=lambda pair: datetime.fromisoformat(pair[1]["at"])):
        if "at_stop" in row and "having" not in query and not changes.first:
            sentence = _movement(row, has_faded=word == "Over")
        else:
            sentence = f"{word}: {_listed(_plain_cells(row) if word == 'Over' else _cells(view, row))}"
        lines += [f"{sentence[:_LONGEST_LINE]}."] if sentence else []
    lines += [f"And {more:,} more."] if more else []
    return "\n".join(map(_as_text, [title, *lines] if lines else [f"{title}: {answer.total:,} listed, nothing new."]))


def _movement(row: Mapping[str, Any], *, has_faded: bool) -> str:
    """Tell of a device that came to a stop or left it. One that has left is also a new row, which says where to."""
    if has_faded:
        return f"{row['device']} left {row['label'] or 'its stop'}" if row["at_stop"] else ""
    if row["at_stop"]:
        return f"{row['device']} arrived at {row['stop']} at {row['time'][11:16]}"
    if row["destination"]:
        return f"{row['device']} is on its way, probably to {row['destination']} by {row['arrival'][11:16]}"
    return f"{row['device']} is {row['state']}"


def _cells(view: ViewEntry, row: Mapping[str, Any]) -> dict[str, str]:
    try:
        cells = view.row(row) | compared_cells(row)
    except (KeyError, TypeError):  # it was stored when the report had another view
        return _plain_cells(row)
    # Without their columns around them, these two would be taken for times.
    return {key: text for key, text in cells.items() if "time change" not in cells or key not in ("before", "change")}


def _plain_cells(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the name of a row that has only some of its view's keys, and then its numbers."""
    if row.get("from") and row.get("to"):
        name = f"{row['from']} → {row['to']}"
    elif "depth" in row:
        name = f"{row['item']} → {row['next'] or 'leaving'}"
    else:
        own = next((row[key] for key in _NAMING if row.get(key)), next(iter(row.values())))
        name = " → ".join(map(str, own)) if isinstance(own, list) else str(own)
    numbers = {key.replace("_", " "): f"{value:,g}" for key, value in row.items() if type(value) in (int, float)}
    return {"": name} | numbers


def _listed(cells: Mapping[str, str]) -> str:
    """Return the first cell, which names the row, and then the others with their headings."""
    name, *rest = [*cells.items()] or [("", "")]
    return ", ".join([name[1], *(f"{heading} {text}" for heading, text in rest if text and heading not in _UNSAID)])


def _as_text(line: str) -> str:
    """Keep users' names from starting a line, a mention or a link in a chat. A zero-width space breaks the last two."""
    return re.sub(r"@|\](?=\()", "\\g<0>\u200b", html.escape(" ".join(line.split()), quote=False))
