"""Routes as the columns of an answer."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import QUANTILES, id_texts, lists, nullable, quantile_columns, texts_at
from trodden.core.arrays import Codes, Floats, Ints, numbered, spans
from trodden.core.routes.columns import hour_counts, lines
from trodden.core.routes.growth import Routes
from trodden.core.routes.ids import ROUTE, route_hashes
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.passes import HOURS_A_DAY, RoutePasses
from trodden.core.routes.places.base import Places
from trodden.core.routes.places.models import streets_of

_LEG_FIELDS = ("min", "median", "max", "km")


class Measures(NamedTuple):
    """What is known of some routes beside their places and support."""

    devices: Ints
    km: Floats
    corners: Ints
    """How many of `points` each route's line has."""
    points: Floats
    seconds: Floats
    legs: Floats
    """A column for each of _LEG_FIELDS. Only lines that have more than a point for each place need the last."""
    hours: pa.Array
    via: pa.Array | None = None
    widths: Floats | None = None
    """For settled routes: how far from the line a trip may be."""


def _schema(
    settings: RouteSettings, leg_fields: tuple[str, ...] = _LEG_FIELDS[:-1], settled: bool = False
) -> pa.Schema:
    number = pa.float64()
    return pa.schema(
        [
            ("places", pa.list_(pa.dictionary(pa.int32(), pa.string()))),
            *((name, pa.string()) for name in ("from", "to") if settings.labels),
            *([("via", pa.list_(pa.string()))] if settings.roads else []),
            ("support", pa.int64()),
            ("share", number),
            ("devices", pa.int64()),
            ("km", number),
            ("line", pa.list_(pa.list_(number, 2))),
            *([("within", number)] if settled else []),
            ("seconds", pa.struct((name, number) for name in QUANTILES)),
            ("legs", pa.list_(pa.struct((name, number) for name in leg_fields))),
            ("hours", pa.list_(pa.int32(), HOURS_A_DAY)),
            ("id", pa.string()),
        ]
    )


def no_routes(settings: RouteSettings) -> pa.Table:
    return _schema(settings).empty_table()


def route_columns(
    routes: Routes, step_places: Codes, places: Places, passes: RoutePasses, units: int, query: RouteQuery
) -> pa.Table:
    """Measure routes of the tree and return a row for each. `units` is the number of trips that shares refer to."""
    if not routes.size:
        return no_routes(places.settings)
    whole, legs = passes.seconds(routes)
    if streets := streets_of(places.settings):
        drawn, leg_km = passes.along(streets, routes)
        corners, points, km, via = drawn.lengths, drawn.points, drawn.km, streets.via(drawn)
        legs = np.column_stack([legs, leg_km.round(3)])
    else:
        corners, (points, km), via = routes.length, passes.lines(routes), None
    hours = hour_counts(passes.hours(routes, query))
    measures = Measures(passes.devices(routes), km, corners, points, whole, legs, hours, via)
    return route_table(routes, step_places, places, measures, units)


def route_table(routes: Routes, step_places: Codes, places: Places, measures: Measures, units: int) -> pa.Table:
    if not routes.size:
        return no_routes(places.settings)
    numbers, used = numbered(step_places[spans(routes.first_step, routes.length)].astype(np.int64))
    leg_fields = _LEG_FIELDS[: measures.legs.shape[1]]
    columns = {
        "places": lists(routes.length, pa.DictionaryArray.from_arrays(numbers, places.take(used).names())),
        "via": measures.via,
        "within": measures.widths,
        "support": routes.support,
        "share": routes.support / units,
        "devices": measures.devices,
        "km": nullable(measures.km),
        "line": lines(measures.corners, measures.points, np.isnan(measures.km)),
        "seconds": quantile_columns(measures.seconds),
        "legs": lists(routes.length - 1, quantile_columns(measures.legs, leg_fields)),
        "hours": measures.hours,
        "id": id_texts(ROUTE, route_hashes(routes.first_step, routes.length, step_places, places)),
    }
    if labels := places.settings.labels:
        for name, steps in (("from", routes.first_step), ("to", routes.last_step)):
            ends, distinct_ends = numbered(step_places[steps].astype(np.int64))
            found = places.take(distinct_ends).labels()[ends]
            columns[name] = texts_at(pa.array(labels.names), found)
    return pa.Table.from_pydict(columns, _schema(places.settings, leg_fields, measures.widths is not None))
