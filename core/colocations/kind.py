"""Co-locations as a kind. Each event is a stretch and a unit of its own, also when it moves an instance."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Floats, Mask
from trodden.core.colocations.incremental.counters import ColocationCounters
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.maps import features_of, instance_maps
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.recount import NamedPatterns, measures_of, no_measures
from trodden.core.colocations.results import SearchInput
from trodden.core.colocations.search import search
from trodden.core.colocations.sites import InstanceLayout
from trodden.core.colocations.witness import WitnessCounter
from trodden.core.errors import UsageError
from trodden.core.events import LAT, LON, SEQ, TIME, Field, Need, Origin, SequenceNumberer, times_of
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Limit, Recount, Result, UnkeyedKind
from trodden.core.times import FOREVER, NO_TIME
from trodden.core.window.dedup import repeat_numberer
from trodden.core.window.snapshot import Snapshot

FEATURE = Field(
    "feature",
    "text",
    ("category", "featuretype", "species", "offense", "offence", "primarytype", "crimetype", "amenity"),
    ("type", "kind", "class", "label", "marks"),
)
X = Field("x", "number", ("easting", "xcoord", "xcoordinate", "locx"))
Y = Field("y", "number", ("northing", "ycoord", "ycoordinate", "locy"))
INSTANCE = Field("instance", "text", ("instanceid",))
_LIMITS = {"lat": 90, "lon": 360, "x": 1e15, "y": 1e15}


class ColocationKind(UnkeyedKind[ColocationSettings, ColocationQuery]):
    name = "colocations"
    identity = ("features",)

    def fields(self, settings: ColocationSettings, columns: Mapping[str, object]) -> tuple[Field, ...]:
        mapped = dict(settings.fields).keys()
        planar = mapped & {"x", "y"} and not mapped & {"lat", "lon"}
        return (FEATURE, *(() if planar else (LAT, LON)), X, Y, TIME, INSTANCE, SEQ)

    def needs(self, settings: ColocationSettings, found: Collection[str], origin: Origin) -> tuple[Need, ...]:
        if origin.is_file and "instance" in found and "time" not in found and settings.time == "event":
            raise UsageError(
                f"{origin.name} has instance ids but no time to tell which row of an instance is the latest; "
                "add a time, or rename that column if every row is an instance of its own"
            )
        # In a file with both, a row that lacks lat, lon must not land on another surface than the rest.
        only_degrees = origin.is_file and "lat" in found and "lon" in found
        position: Need = (("lat", "lon"),) if only_degrees else (("lat", "lon"), ("x", "y"))
        timed = settings.within is not None or settings.window != FOREVER
        return ((("feature",),), position, *([(("time",),)] if timed else []))

    def sequence_numberer(self, settings: ColocationSettings, origin: Origin) -> SequenceNumberer:
        return repeat_numberer()

    def validate(self, events: pa.Table, settings: ColocationSettings) -> Mapping[str, Mask]:
        def size(name: str) -> Floats:
            given = name in events.column_names
            return np.abs(np.asarray(events[name], np.float64)) if given else np.full(events.num_rows, np.nan)

        spherical = ~np.isnan(size("lat") + size("lon"))
        fits = {name: size(name) <= limit for name, limit in _LIMITS.items()}
        needs_time = np.full(events.num_rows, settings.within is not None)
        if "instance" in events.column_names:
            needs_time |= np.asarray(events["instance"].is_valid())
        return {
            "bad_position": ~np.where(spherical, fits["lat"] & fits["lon"], fits["x"] & fits["y"]),
            "zero_position": (size("lat") == 0) & (size("lon") == 0),
            "missing_time": needs_time & (times_of(events) == NO_TIME),
        }

    def search(
        self, snapshot: Snapshot[ColocationSettings], query: ColocationQuery, executor: SearchExecutor
    ) -> Result:
        return search(snapshot, query, executor)

    def recount(
        self,
        snapshot: Snapshot[ColocationSettings],
        query: ColocationQuery,
        patterns: pa.Table,
        executor: SearchExecutor,
    ) -> Recount:
        instances = instances_of(snapshot, query, executor)
        if not (patterns and (count := instances["time"].size)):
            return Recount(no_measures(len(patterns)), instances["time"].size)
        layout = InstanceLayout.of(instances, snapshot.names("feature"), SearchInput(snapshot, query).space)

        def prevalences(present: list[list[str]]) -> Floats:
            return NamedPatterns(present, layout).prevalences(WitnessCounter(layout.sites), executor)

        return Recount(measures_of(patterns, layout, prevalences), count)

    def limits(self, query: ColocationQuery, units: int) -> dict[str, Limit]:
        return {
            "prevalence": Limit(float(query.min_prevalence), float(query.max_prevalence or 1)),
            "fewest_instances": Limit(query.min_instances, step=1),
        }

    def incremental(self, query: ColocationQuery) -> ColocationCounters | None:
        return ColocationCounters() if query.algorithm == "auto" else None

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        for name, separator in (("features", " + "), ("participating", " "), ("ratios", " ")):
            joined = pc.binary_join(patterns[name].cast(pa.list_(pa.string())), separator)
            patterns = patterns.set_column(patterns.column_names.index(name), name, joined)
        return patterns

    def geojson(self, result: Result, executor: SearchExecutor) -> Iterable[dict[str, Any]]:
        return features_of(result, executor)

    def instance_maps(self, result: Result, executor: SearchExecutor) -> object:
        return instance_maps(result, executor)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        xs = [0.0, 1.0, 2.0, *map(float, range(10, 100, 10))]
        return pa.table({"feature": list("ABCDEFGHIJKL"), "x": xs, "y": [0.0] * len(xs)}), {"distance": 2}
