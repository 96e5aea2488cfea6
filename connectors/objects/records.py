"""The records in a JSON value."""

from typing import Any

from trodden.connectors.decoded import Tally
from trodden.connectors.fields.expressions import dig
from trodden.connectors.objects.geojson import Record, axes_of, flattened, is_feature
from trodden.connectors.objects.parsing import shown


def are_plain(values: list[Any], place: str | None) -> bool:
    """Whether each value is one record as it stands."""
    if place or set(map(type, values)) != {dict}:
        return False
    return set().union(*values).isdisjoint(("geometry", "features"))


def records_in(value: object, place: str | None, tally: Tally, source: str) -> list[Record]:
    """The records of a JSON value: an object, an array of them, GeoJSON, or an object with a list at `place`."""
    values: list[Any] = value if isinstance(value, list) else [value]
    if are_plain(values, place):
        return values
    others = [at for at, item in enumerate(values) if not isinstance(item, dict)]
    tally.reject_each("bad_json", others, lambda at: (source, "this JSON value is not an object", shown(values[at])))
    records: list[Record] = []
    for item in (item for item in values if isinstance(item, dict)):
        if place and (inner := _list_at(item, place)) is not None:
            records += records_in(inner, None, tally, source)
        elif item.get("type") == "FeatureCollection" and isinstance(features := item.get("features"), list):
            axes = axes_of(item)
            for feature in features:
                is_one = isinstance(feature, dict) and is_feature(feature)
                records += flattened(feature, axes) if is_one else [{}]
        else:
            records += flattened(item) if is_feature(item) else [item]
    return records


def _list_at(record: Record, place: str) -> list[Any] | None:
    found = (dig(record, path.strip()) for path in place.split("|"))
    return next((value for value in found if isinstance(value, list)), None)
