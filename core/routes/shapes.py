"""The named shapes of a GeoJSON document or a table, for `zones` and `labels`. Shapely loads only when one is read."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_NAME_KEYS = ("name", "stop_name", "label", "title", "zone", "id")
_POSITION_COLUMNS = {"longitude": r"(.*[ _])?(lon|lng|long|longitude)|x", "latitude": r"(.*[ _])?(lat|latitude)|y"}


@dataclass(frozen=True)
class Shapes:
    names: tuple[str, ...]
    """Distinct and sorted."""
    geometries: tuple[bytes, ...]
    """As WKB, since GEOS objects are not safe to share between threads. Largest first, in degrees."""
    name_numbers: tuple[int, ...]
    """For each geometry, the position of its name in `names`."""


def document_in(text: str) -> Any:
    """Read GeoJSON, or make it of a CSV table with a name and a position, such as GTFS's stops.txt."""
    if text.lstrip().startswith(("{", "[")):
        return json.loads(text)
    try:
        heading, *rows = csv.reader(io.StringIO(text or "\n"), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    except csv.Error as error:
        raise ValueError(error) from None
    return document_of_table(heading, rows)


def document_of_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Any:
    names, columns = [name.strip().lower() for name in heading], []
    for word, pattern in _POSITION_COLUMNS.items():
        if not (found := [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]):
            raise ValueError(f"it has no column for the {word}")
        columns.append(found[0])
    features = []
    for line, row in enumerate(rows, 2):
        cells = [row[at].strip().replace(",", ".") if at < len(row) else "" for at in columns]
        try:
            if any(cells):  # GTFS has rows without a position, for passages inside a station
                point = {"type": "Point", "coordinates": list(map(float, cells))}
                features.append({"geometry": point, "properties": dict(zip(names, map(str.strip, row), strict=False))})
        except ValueError:
            raise ValueError(f"line {line} has no valid position") from None
    return {"features": features}


def read_shapes(document: Any, *, areas_only: bool = False) -> Shapes:
    import shapely.geometry

    features = document.get("features", [document]) if isinstance(document, dict) else None
    if not isinstance(features, list) or not features:
        raise ValueError("must be a GeoJSON FeatureCollection with at least one feature")
    named = []
    for number, feature in enumerate(features, 1):
        try:
            shape = shapely.make_valid(shapely.geometry.shape(feature["geometry"]))
            name = _name_of(feature)
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
            raise ValueError(f"must have a valid geometry in each feature, which feature {number} has not") from None
        west, south, east, north = shape.bounds
        if not name:
            raise ValueError(f"must have a name property in each feature, which feature {number} has not")
        if not (-180 <= west <= east <= 180 and -90 <= south <= north <= 90):
            raise ValueError(f"must be in degrees of longitude and latitude, which {name!r} is not")
        if areas_only and not shape.area:
            raise ValueError(f"must be polygons, which {name!r} is not; points can be labels")
        named.append((shape.area, name, shape.wkb))
    named.sort(reverse=True)
    numbers = {name: number for number, name in enumerate(sorted({name for _, name, _ in named}))}
    return Shapes(tuple(numbers), tuple(wkb for _, _, wkb in named), tuple(numbers[name] for _, name, _ in named))


def read_areas(document: Any) -> Shapes:
    return read_shapes(document, areas_only=True)


def _name_of(feature: dict[str, Any]) -> str:
    properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    like_names = [value for key, value in properties.items() if "name" in key]
    candidates = [*map(properties.get, _NAME_KEYS), *like_names, feature.get("id")]
    return next((str(value) for value in candidates if value not in (None, "")), "")
