"""From events to instances: rows of `feature`, `east`, `north`, `spherical`, `time`, `instance` and `serial`."""

import numpy as np

from trodden.core.arrays import Columns, Ints, Mask
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.crew import Crew
from trodden.core.runs import Runs, absent, changes, take_rows
from trodden.core.snapshot import Snapshot
from trodden.core.timerange import in_time_range
from trodden.core.vocabulary import Names

_DTYPES = {"feature": np.int32, "instance": np.int32, "time": np.int64}
_NO_UNITS = Runs({}, np.zeros(1, np.int64), np.zeros(0, np.int64))


def instances_of(snapshot: Snapshot[ColocationSettings], query: ColocationQuery, crew: Crew) -> Columns:
    return latest(events_in_range(snapshot.units(crew), query), snapshot.names("feature"))


def events_in_range(units: Runs | None, query: ColocationQuery) -> Columns:
    events = _events(units or _NO_UNITS)
    return where(events, in_time_range(events["time"], query))


def where(rows: Columns, chosen: Mask) -> Columns:
    return rows if chosen.all() else take_rows(rows, chosen)


def _events(units: Runs) -> Columns:
    def column(name: str) -> np.ndarray:
        return units[name] if name in units.columns else absent(np.dtype(_DTYPES.get(name, np.float64)), len(units))

    spherical = ~(np.isnan(column("lat")) | np.isnan(column("lon")))
    east, north = (np.where(spherical, column(angle), column(plane)) for angle, plane in (("lon", "x"), ("lat", "y")))
    positions = {"east": east, "north": north, "spherical": spherical}
    return {name: column(name) for name in _DTYPES} | positions | {"serial": units.origins}


def latest(events: Columns, features: Names) -> Columns:
    """The events without an id, and the latest of each id; of those at one time, the last in order of value."""
    ids, times = events["instance"], events["time"]
    if (keep := ids < 0).all():
        return events
    newest = np.full(ids.max() + 2, times.min())  # the last is for -1
    np.maximum.at(newest, ids, times)
    rows = np.flatnonzero(~keep & (times == newest[ids]))
    rows = rows[order_by_value(take_rows(events, rows), features, ids[rows])][::-1]
    keep[rows[changes(ids[rows])]] = True
    return take_rows(events, keep)


def order_by_value(rows: Columns, features: Names, groups: np.ndarray) -> Ints:
    return np.lexsort((rows["north"], rows["east"], rows["spherical"], features.ranks[rows["feature"]], groups))
