"""Dropping the rows that are no events, and saying why."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa

from trodden.connectors.cells.arrays import flags
from trodden.connectors.decoded import Tally
from trodden.connectors.rows.batches import Locate
from trodden.core.arrays import Ints, Mask
from trodden.core.events import Need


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
