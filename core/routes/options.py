"""The settings and query options of routes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from trodden.core.errors import UsageError
from trodden.core.options.base import (
    FLAG,
    METRES,
    TEXT,
    TEXTS,
    THRESHOLD,
    WORDS,
    Threshold,
    Value,
    choice,
    option,
    option_set,
    quantity,
    whole,
)
from trodden.core.options.common import Settings, SupportQuery, check_lengths
from trodden.core.routes.roads.profiles import PROFILES, RoadMap
from trodden.core.routes.shapes import Shapes, read_areas, read_shapes
from trodden.core.times import DURATION, POSITIVE_DURATION

_LONGEST_FILL = 300_000  # metres at resolution 9: about a thousand cells between two points
_ALL_EVENTS = 10**12
_EVENT_LIMIT = Value(
    "N|all",
    lambda given: _ALL_EVENTS if str(given).strip().lower() == "all" else whole(1, _ALL_EVENTS).parse(given),
    lambda limit: "all" if limit == _ALL_EVENTS else limit,
)
_SPEED = quantity("KM/H", {"km/h": 1, "kmh": 1, "m/s": 3.6, "mph": 1.609344, "kn": 1.852})


def _road_map(given: object) -> RoadMap:
    if not isinstance(given, RoadMap):
        raise ValueError("must be the path of an OpenStreetMap file")
    return given


@option_set
class RouteSettings(Settings):
    max_events: int = option(_EVENT_LIMIT, "all", "The most events that count; the newest stay.")
    resolution: int = option(whole(2, 15), 9, "The H3 resolution of places: 9 is about 350 m across, 8 about 900 m.")
    zones: Shapes | None = option(
        Value("FILE", read_areas, form="geojson"), None, "A GeoJSON file of named polygons to use instead of cells."
    )
    roads: RoadMap | None = option(
        Value("FILE", _road_map, lambda roads: roads.name, "map"),
        None,
        "An OpenStreetMap extract, such as city.osm.pbf, to whose streets trips are matched.",
    )
    travel: str = option(choice(*PROFILES), "car", "With roads, which of the map's ways and rules apply.")
    labels: Shapes | None = option(
        Value("FILE", read_shapes, form="geojson"),
        None,
        "Named points or areas: GeoJSON, or a table such as stops.txt.",
    )
    max_accuracy: float = option(METRES, 200, "Reject a point whose accuracy is worse than this.")
    max_speed: float = option(_SPEED, 300, "A faster step between two points is a jump.")
    trip_gap: int = option(POSITIVE_DURATION, "30m", "A longer silence ends a trip.")
    stay: int = option(DURATION, "10m", "This long within stay_radius ends a trip; 0 never does.")
    stay_radius: float = option(METRES, 150, "How far a device may wander in a stay.")
    fill: float | None = option(
        METRES, None, "Fill in cells between points up to this far apart; unset, 3km at resolution 9 or six minutes."
    )

    own_columns = ("device",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.roads and self.zones:
            raise UsageError("roads and zones both say what a place is; give one, or give the zones as labels")
        if self.travel != "car" and not self.roads:
            raise UsageError(f"travel = {self.travel} needs roads, an OpenStreetMap file")
        if self.fill and self.fill > (most := self.scaled(_LONGEST_FILL)):
            raise UsageError(f"fill can be at most {most:,.0f} m at resolution {self.resolution}")

    def scaled(self, metres: float) -> float:
        """Scale a distance chosen for resolution 9 in proportion to this resolution's cells."""
        return metres * float(7 ** ((9 - self.resolution) / 2))


@option_set
class RouteQuery(SupportQuery):
    min_support: Threshold = option(THRESHOLD, 3, "The fewest trips: a count, or a share such as 2%; 1 for stops.")
    select: str = option(choice("distinct", "all", "closed", "maximal"), "distinct", "Which frequent routes to list.")
    rare_places: str = option(choice("skip", "break"), "skip", "Whether routes pass over a rare place or stop at it.")
    min_visits: int = option(whole(1), 1, "A place with fewer visits is rare.")
    min_devices: int = option(whole(1), 1, "Hide routes that fewer devices share; never below the stream's value.")
    device: tuple[str, ...] = option(WORDS, (), "Use only these devices: ids or globs such as bus-*.")
    min_length: int = option(whole(1), 2, "The fewest places in a route; 1 lists frequent places too.")
    max_length: int | None = option(whole(1), None, "The most places in a route.")
    min_km: float | None = option(quantity("KM", {"km": 1, "m": 0.001}, zero=True), None, "The least length.")
    starts_with: str | None = option(TEXT, None, "Only routes that start here: a place, a label or lat,lon.")
    contains: tuple[str, ...] = option(TEXTS, (), "Only routes that pass here; if repeated, all of the places.")
    ends_with: str | None = option(TEXT, None, "Only routes that end here: a place, a label or lat,lon.")
    near: float = option(METRES, 300, "How near to a point or label a stop, trip or journey must be to count as there.")
    passing: bool | None = option(FLAG, None, "Count as a journey all travel past starts_with and then ends_with.")

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        # One visit makes a stop, and whoever names both ends wants that journey however rare it is.
        view, has_ends = given.get("view"), given.get("starts_with") and given.get("ends_with")
        lists_all = given.get("min_support") is None and (view == "stops" or (view == "journeys" and has_ends))
        return super().parse({**given, "min_support": 1} if lists_all else given)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_lengths(self.min_length, self.max_length)
        if self.passing and not (self.starts_with and self.ends_with):
            raise UsageError("passing needs both starts_with and ends_with")

    def without_listing(self) -> Self:
        """Return the query without the options that only say how to show what it counts."""
        return replace(self, view=None, behind=None, by=None, top=0)

    def check_override(self, default: Self) -> None:
        super().check_override(default)
        if self.min_devices < default.min_devices:
            raise UsageError(f"min_devices cannot go below this stream's {default.min_devices}")
