"""Routes as a kind."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Columns, Floats, Ints, Mask
from trodden.core.crew import Crew
from trodden.core.events import ACCURACY, DEVICE, LAT, LON, TIME, Field, Need, Origin
from trodden.core.kind import Kind
from trodden.core.result import Result
from trodden.core.routes import stretches
from trodden.core.routes.columns import flat_routes, route_features
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.prepare import trips_of
from trodden.core.routes.search import search_routes
from trodden.core.runs import Runs
from trodden.core.snapshot import Snapshot
from trodden.core.times import SECOND

_FIELDS = (
    DEVICE,
    TIME,
    replace(LAT, fallbacks=(*LAT.fallbacks, "y")),
    replace(LON, fallbacks=(*LON.fallbacks, "x")),
    Field("place", "text", ("placeid", "zone", "zoneid", "stop", "stopid", "station", "stationid"), ("location",)),
    ACCURACY,
    Field("trip", "text", ("tripid",)),
)


class RouteKind(Kind[RouteSettings, RouteQuery]):
    name = "routes"
    slice_events = 2**15

    def fields(self, settings: RouteSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        return _FIELDS

    def needs(self, settings: RouteSettings, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        # Where an input has positions, a row without one is a bad fix, whatever else it names.
        located = "lat" in found and "lon" in found
        return (("device",),), (("time",),), (("lat", "lon"),) if located else (("lat", "lon"), ("place",))

    def screen(self, events: pa.Table, settings: RouteSettings) -> Mapping[str, Mask]:
        if not {"lat", "lon"} <= set(events.column_names):
            return {}
        lat, lon = _numbers(events, "lat"), _numbers(events, "lon")
        faults = {"bad_position": (np.abs(lat) > 90) | (np.abs(lon) > 180), "zero_position": (lat == 0) & (lon == 0)}
        if "accuracy" in events.column_names:
            faults["poor_accuracy"] = _numbers(events, "accuracy") > settings.max_accuracy
        return faults

    def derive(self, events: pa.Table, settings: RouteSettings) -> pa.Table:
        columns = {name: events[name] for name in ("device", "time", "trip", "place") if name in events.column_names}
        if {"lat", "lon"} <= set(events.column_names):
            columns |= {"lat": events["lat"], "lon": events["lon"]}
            if "place" in columns:
                located = pc.and_(events["lat"].is_valid(), events["lon"].is_valid())
                columns["place"] = pc.if_else(located, None, events["place"].cast(pa.string()))
                columns |= {name: pc.if_else(located, events[name], None) for name in ("lat", "lon")}
        return pa.table({name: column for name, column in columns.items() if column.null_count < len(column)})

    def owners(self, events: Columns) -> Ints:
        """Each trip of a device is a track of its own, and so are its given places."""
        owners: Ints = np.multiply(events["device"], 2, dtype=np.int64)
        if "place" in events:
            owners += events["place"] >= 0
        if "trip" in events:
            owners += (events["trip"].astype(np.int64) + 1) << 32
        return owners

    def reach(self, events: Columns, settings: RouteSettings) -> int:
        return stretches.reach(settings)

    def stretch_starts(self, events: Columns, owners: Ints, settings: RouteSettings) -> Mask:
        return stretches.stretch_starts(events, owners, settings)

    def prepare(self, stretches: Runs, settings: RouteSettings) -> Runs:
        return trips_of(stretches, settings)

    def search(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, crew: Crew) -> Result:
        return search_routes(snapshot, query, crew)

    def flat(self, patterns: pa.Table) -> pa.Table:
        return flat_routes(patterns)

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        return route_features(result.patterns)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        step = np.arange(10)
        points = {"device": ["a"] * 10, "time": step * 30 * SECOND, "lat": 48 + step / 400, "lon": np.full(10, 11.0)}
        return pa.table(points), {"min_support": 1}


def _numbers(events: pa.Table, name: str) -> Floats:
    numbers: Floats = events[name].to_numpy()
    return numbers


KIND = RouteKind()
