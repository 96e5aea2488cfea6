"""Routes as a kind: their fields, what makes a point invalid, and the links to each stage."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Columns, Floats, Ints, Mask, Runs
from trodden.core.events import ACCURACY, DEVICE, LAT, LON, TIME, Field, Need, Origin, annotations_of
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Kind, Predictor, Recount, Result
from trodden.core.routes.columns import features, flat
from trodden.core.routes.cuts import cut_period, reach, stretch_starts
from trodden.core.routes.forecast.settled import SUMMARIES
from trodden.core.routes.frequent import trips_in_range
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.overlap import same_routes
from trodden.core.routes.places.models import place_model
from trodden.core.routes.predictor import RoutePredictor
from trodden.core.routes.recount import recount_earlier_routes, recount_routes
from trodden.core.routes.search import search_routes, trips_behind
from trodden.core.routes.tracks import TRACKS
from trodden.core.routes.trips import SLICE_EVENTS
from trodden.core.routes.views.landmarks import Landmarks
from trodden.core.routes.visits import matching_visits
from trodden.core.times import SECOND
from trodden.core.window.snapshot import Snapshot
from trodden.core.window.tables import Table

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
    identity = ("places",)
    _settled_identity = ("places", "line", "within")
    has_travel_times = splits_itself = True
    slice_events = SLICE_EVENTS

    def fields(self, settings: RouteSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        return _FIELDS

    def needs(self, settings: RouteSettings, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        # Where an input has positions, a row without one is a bad fix, whatever else it names.
        located = "lat" in found and "lon" in found
        return (("device",),), (("time",),), (("lat", "lon"),) if located else (("lat", "lon"), ("place",))

    def validate(self, events: pa.Table, settings: RouteSettings) -> Mapping[str, Mask]:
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
        columns |= annotations_of(events)
        return pa.table({name: column for name, column in columns.items() if column.null_count < len(column)})

    def partition_keys(self, events: Columns) -> Ints:
        """Give each trip of a device a key of its own, and keep its given places apart from its positions."""
        partition_keys: Ints = np.multiply(events["device"], 2, dtype=np.int64)
        if "place" in events:
            partition_keys += events["place"] >= 0
        if "trip" in events:
            partition_keys += (events["trip"].astype(np.int64) + 1) << 32
        return partition_keys

    def reach(self, events: Columns, settings: RouteSettings) -> int:
        return reach(settings)

    def cut_period(self, settings: RouteSettings) -> int | None:
        return cut_period(settings)

    def stretch_starts(self, events: Columns, partition_keys: Ints, settings: RouteSettings) -> Mask:
        return stretch_starts(events, partition_keys, settings)

    def prepare(self, stretches: Runs, settings: RouteSettings) -> Runs:
        return place_model(settings).visits(stretches)

    def search(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
        return search_routes(snapshot, query, executor)

    def recount(
        self, snapshot: Snapshot[RouteSettings], query: RouteQuery, patterns: pa.Table, executor: SearchExecutor
    ) -> Recount:
        return recount_routes(snapshot, query, patterns, executor)

    def recount_earlier(
        self,
        snapshot: Snapshot[RouteSettings],
        now: RouteQuery,
        then: RouteQuery,
        patterns: pa.Table,
        executor: SearchExecutor,
    ) -> Recount:
        return recount_earlier_routes(snapshot, now, then, patterns, executor)

    def identities(self, patterns: pa.Table) -> pa.Table:
        return patterns.select(self._settled_identity if "within" in patterns.column_names else self.identity)

    def successors(self, query: RouteQuery, known: Iterable[Mapping[str, Any]], new: pa.Table) -> dict[int, int]:
        has_loose_ends = query.select == "distinct" and {"within", "via"} & set(new.column_names)
        return same_routes([row["places"] for row in known], new["places"].to_pylist()) if has_loose_ends else {}

    def behind(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
        return trips_behind(snapshot, query, executor)

    def matching_units(self, units: Runs, matches: Mask) -> Runs:
        return matching_visits(units, matches)

    def tables(self, query: RouteQuery) -> tuple[Table, ...]:
        if query.view == "devices":
            return TRACKS, SUMMARIES
        names_places = query.starts_with or query.ends_with or query.contains
        is_settled = query.view is None and query.select == "distinct"
        return (TRACKS,) if query.view not in (None, "segments") or names_places or is_settled else ()

    def completed(
        self, result: Result, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor
    ) -> Result:
        if asked := list(filter(None, (query.starts_with, *query.contains, query.ends_with))):
            result = replace(result, notes=(*result.notes, *Landmarks.of(snapshot.settings).namesakes(asked)))
        if not (roads := snapshot.settings.roads):
            return result
        from trodden.core.routes.places.roads import Roads

        summary, notes = Roads(snapshot.settings, roads).account(trips_in_range(snapshot, query, executor))
        return replace(result, notes=(*result.notes, *notes), extra={**result.extra, "roads": summary})

    def predictor(self) -> Predictor[RouteSettings]:
        return RoutePredictor()

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        return flat(patterns)

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        return features(result.patterns)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        step = np.arange(10)
        points = {"device": ["a"] * 10, "time": step * 30 * SECOND, "lat": 48 + step / 400, "lon": np.full(10, 11.0)}
        return pa.table(points), {"min_support": 1}


def _numbers(events: pa.Table, name: str) -> Floats:
    numbers: Floats = events[name].to_numpy()
    return numbers
