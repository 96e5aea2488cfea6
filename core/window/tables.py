"""What stretches are prepared into: a kind's units, and further tables that only some queries read."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from trodden.core.arrays import Runs

S = TypeVar("S")
T = TypeVar("T")
UNITS = "units"


class Table(NamedTuple):
    name: str
    prepare: Callable[[Runs, Any], Runs]
    """Takes stretches and the settings, under the rules of `Kind.prepare`."""
    slice_events: int = 2**62
    """How many events `prepare` should get at once, so that its temporary arrays stay in the processor's cache."""
    with_units: Callable[[Any], bool] = lambda settings: False
    """Whether to prepare the units too, because they share most of the work and will be read as well."""


def prepare_tables(tables: Sequence[Table], stretches: Runs, settings: Any) -> dict[str, Runs]:
    """Return each table by its name. All get one slice in turn, so that they can share what they work out of it."""
    cuts = stretches.cuts(min(table.slice_events for table in tables))
    slices = [stretches] if len(cuts) == 1 else (stretches.slice_of(start, end) for start, end in cuts)
    parts = zip(*([table.prepare(some, settings) for table in tables] for some in slices), strict=True)
    return {table.name: Runs.concat(own) for table, own in zip(tables, parts, strict=True)}


def shared_by_tables(work: Callable[[Runs, S], T]) -> Callable[[Runs, S], T]:
    """Keep the result for as long as a slice of stretches lives, so that the next table finds it."""
    found: WeakKeyDictionary[Runs, tuple[S, T]] = WeakKeyDictionary()

    @wraps(work)
    def once(stretches: Runs, settings: S) -> T:
        if not (kept := found.get(stretches)) or kept[0] is not settings:
            kept = found[stretches] = settings, work(stretches, settings)
        return kept[1]

    return once
