"""Co-locations as a kind. Each event is a stretch and a unit of its own, also when it moves an instance."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Floats, Mask
from trodden.core.colocations import mining
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.positions import features_of
from trodden.core.colocations.watch import ColocationWatch
from trodden.core.crew import Crew
from trodden.core.errors import UsageError
from trodden.core.events import LAT, LON, SEQ, TIME, Completer, Field, Need, Origin, times_of
from trodden.core.ownerless import OwnerlessKind
from trodden.core.repeats import repeat_numberer
from trodden.core.result import Result
from trodden.core.snapshot import Snapshot
from trodden.core.times import FOREVER, NO_TIME
from trodden.core.watch import Watch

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


class ColocationKind(OwnerlessKind[ColocationSettings, ColocationQuery]):
    name = "colocations"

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

    def completer(self, settings: ColocationSettings, origin: Origin) -> Completer:
        return repeat_numberer()

    def screen(self, events: pa.Table, settings: ColocationSettings) -> Mapping[str, Mask]:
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
            "missing_time": needs_time & (times_of(events) == NO_TIME),
        }

    def search(self, snapshot: Snapshot[ColocationSettings], query: ColocationQuery, crew: Crew) -> Result:
        return mining.search(snapshot, query, crew)

    def watch(self, query: ColocationQuery) -> Watch[ColocationSettings, ColocationQuery]:
        return ColocationWatch(self, query) if query.algorithm == "auto" else Watch(self, query)

    def flat(self, patterns: pa.Table) -> pa.Table:
        for name, separator in (("features", " + "), ("participating", " "), ("ratios", " ")):
            joined = pc.binary_join(patterns[name].cast(pa.list_(pa.string())), separator)
            patterns = patterns.set_column(patterns.column_names.index(name), name, joined)
        return patterns

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        return features_of(result)

    def sample(self) -> tuple[pa.Table, Mapping[str, object]]:
        xs = [0.0, 1.0, 2.0, *map(float, range(10, 100, 10))]
        return pa.table({"feature": list("ABCDEFGHIJKL"), "x": xs, "y": [0.0] * len(xs)}), {"distance": 2}


KIND = ColocationKind()
