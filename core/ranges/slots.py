"""How a window holds readings: each one's intervals fill slots from 0, with their attributes' names as values.

Attribute names come from the data. As column names they could widen a window without end, or clash with its own.
"""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Columns, Floats
from trodden.core.errors import UsageError
from trodden.core.query import Settings
from trodden.core.ranges.columns import COMMON_FIELDS, MAX_ATTRIBUTES, bounds_of
from trodden.core.snapshot import Snapshot


def into_slots(events: pa.Table) -> pa.Table:
    columns = {field.name: events[field.name] for field in COMMON_FIELDS if field.name in events.column_names}
    if bounds := bounds_of(events):
        names = sorted(bounds)
        lows, highs = (np.array([bounds[name][side] for name in names]) for side in (0, 1))
        missing = np.isnan(lows) & np.isnan(highs)
        order = np.argsort(missing, axis=0, kind="stable")
        readings = np.arange(events.num_rows)
        for slot, chosen in enumerate(order[: (~missing).sum(axis=0).max()]):
            codes = pa.array(chosen, mask=missing[chosen, readings])
            columns[f"name{slot}"] = pa.DictionaryArray.from_arrays(codes, names)
            columns[f"low{slot}"], columns[f"high{slot}"] = lows[chosen, readings], highs[chosen, readings]
    return pa.table(columns)


def attributes_in(readings: Columns, snapshot: Snapshot[Settings]) -> list[str]:
    return sorted({name for _, _, name in _filled(readings, snapshot)})


def out_of_slots(readings: Columns, snapshot: Snapshot[Settings], names: list[str]) -> dict[str, tuple[Floats, Floats]]:
    """The lows and highs of these attributes, NaN where missing."""
    if len(names) > MAX_ATTRIBUTES:
        raise UsageError(f"the readings have {len(names):,} attributes; choose up to {MAX_ATTRIBUTES} with attributes")
    size = readings["time"].size
    bounds = {name: (np.full(size, np.nan), np.full(size, np.nan)) for name in names}
    for slot, code, name in _filled(readings, snapshot):
        if name in bounds:
            here = readings[f"name{slot}"] == code
            np.copyto(bounds[name][0], readings[f"low{slot}"], where=here)
            np.copyto(bounds[name][1], readings[f"high{slot}"], where=here)
    return bounds


def _filled(readings: Columns, snapshot: Snapshot[Settings]) -> Iterator[tuple[int, int, str]]:
    """Each slot, with each code and name that it holds."""
    for slot in takewhile(lambda slot: f"name{slot}" in readings, count()):
        names = snapshot.names(f"name{slot}")
        for code in np.flatnonzero(np.bincount(readings[f"name{slot}"] + 1)[1:]).tolist():
            yield slot, code, names[code]
