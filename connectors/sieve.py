"""Dropping the rows that are no events, and saying why."""

import re
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.arrays import DAMAGED, flags, text_of
from trodden.connectors.decoded import Tally
from trodden.connectors.limits import MAX_TEXT_BYTES
from trodden.core.arrays import Ints, Mask
from trodden.core.events import Field, Need

Locate = Callable[[int], tuple[str, str | bytes]]
"""Gives a row's source, such as file:line, and its text."""


REASONS = {
    "text": "bad_text",
    "texts": "bad_text",
    "time": "bad_time",
    "number": "bad_number",
    "integer": "bad_number",
}
SWAPPED = "latitude and longitude seem to be swapped"


class Sieve:
    """Drops rows, each for the first reason that applies to it."""

    def __init__(self, rows: Ints, locate: Locate, tally: Tally) -> None:
        self.rows = rows
        self._locate = locate
        self._tally = tally
        self._dropped: Mask | None = None

    def _drop(self, chosen: Mask) -> Ints:
        if not chosen.any():
            return self.rows[:0]
        fresh = chosen if self._dropped is None else chosen & ~self._dropped
        self._dropped = chosen if self._dropped is None else chosen | self._dropped
        return np.flatnonzero(fresh)

    def ignore(self, reason: str, chosen: Mask) -> None:
        self._tally.ignore(reason, self._drop(chosen).size)

    def reject(self, reason: str, chosen: Mask, detail: Callable[[int], str]) -> None:
        def describe(at: int) -> tuple[str, str, str | bytes]:
            source, text = self._locate(int(self.rows[at]))
            return source, detail(at), text

        self._tally.reject_each(reason, self._drop(chosen), describe)

    def sift(self, events: pa.Table) -> tuple[pa.Table, Ints]:
        if self._dropped is None:
            return events, self.rows
        return events.filter(~self._dropped), self.rows[~self._dropped]


def lacking_in(columns: Mapping[str, pa.Array], name: str, size: int) -> Mask:
    return flags(columns[name].is_null()) if name in columns else np.ones(size, np.bool_)


def require(need: Need, columns: Mapping[str, pa.Array], sieve: Sieve) -> None:
    if any(all(name in columns and not columns[name].null_count for name in group) for group in need):
        return
    groups = [group for group in need if all(name in columns for name in group)] or need
    lacking = {name: lacking_in(columns, name, sieve.rows.size) for group in groups for name in group}
    unmet = reduce(np.logical_and, (reduce(np.logical_or, map(lacking.__getitem__, group)) for group in groups))
    sieve.reject("missing_field", unmet, lambda at: f"there is no value for {_first_few(lacking, at)}")


def _first_few(lacking: Mapping[str, Mask], at: int) -> str:
    return " or ".join([name for name, empty in lacking.items() if empty[at]][:4])


def seem_swapped(events: pa.Table) -> Mask:
    if not {"lat", "lon"} <= set(events.column_names):
        return np.zeros(1, np.bool_)
    lat, lon = np.abs(events["lat"].to_numpy()), np.abs(events["lon"].to_numpy())
    swapped: Mask = (lat > 90) & (lat <= 180) & (lon <= 90)
    return swapped


def screen_detail(reason: str, events: pa.Table, at: int) -> str:
    event = events.slice(at, 1)
    numbers = [(name, value) for name, value in event.to_pylist()[0].items() if isinstance(value, float)]
    shown = ", ".join(f"{name} {value:.10g}" for name, value in numbers[:12])
    return (SWAPPED if seem_swapped(event).any() else reason.replace("_", " ")) + (f" ({shown})" if shown else "")


def bad_detail(field: Field, cells: pa.Array, at: int) -> str:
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
