"""From events to instances: rows of `feature`, `east`, `north`, `spherical`, `time`, `instance` and `serial`."""

import numpy as np

from trodden.core.arrays import Columns, Ints, Mask
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.crew import Crew
from trodden.core.runs import Runs, absent, changes, concat_rows, take_rows
from trodden.core.snapshot import Snapshot
from trodden.core.turnover import in_range
from trodden.core.vocabulary import Names

_NO_UNITS = Runs(
    {"feature": np.zeros(0, np.int32), "time": np.zeros(0, np.int64)}, np.zeros(1, np.int64), np.zeros(0, np.int64)
)


def instances_of(snapshot: Snapshot[ColocationSettings], query: ColocationQuery, crew: Crew) -> Columns:
    return latest(events_of(in_range(snapshot.unit_parts(crew), query)), snapshot.names("feature"))


def events_of(parts: list[Runs]) -> Columns:
    return concat_rows([_events(units) for units in parts or [_NO_UNITS]])


def where(rows: Columns, chosen: Mask) -> Columns:
    return rows if chosen.all() else take_rows(rows, chosen)


def _events(units: Runs) -> Columns:
    def column(name: str, dtype: type = np.float64) -> np.ndarray:
        return units[name] if name in units.columns else absent(np.dtype(dtype), len(units))

    spherical = ~np.isnan(column("lat") + column("lon"))
    east, north = (np.where(spherical, column(angle), column(plane)) for angle, plane in (("lon", "x"), ("lat", "y")))
    positions = {"east": east, "north": north, "spherical": spherical}
    identity = {"feature": units["feature"], "instance": column("instance", np.int32), "serial": units.origins}
    return {"time": units["time"]} | positions | identity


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
