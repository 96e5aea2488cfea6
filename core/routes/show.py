"""A route as a row of a table for people."""

import math
import re
from collections.abc import Mapping
from typing import Any

_CELL_ID = re.compile("8[0-9a-f]{14}")
_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


def row(route: Mapping[str, Any]) -> dict[str, str]:
    seconds = route["seconds"]
    return {
        "route": _name(route),
        "dir": _heading(route["line"]) if route["km"] else "",
        "km": f"{route['km']:.1f}" if route["km"] else "",
        "trips": f"{route['support']:,}",
        "devices": f"{route['devices']:,}",
        "median": duration(seconds["median"]) if route["legs"] else "",
        "p10-p90": f"{duration(seconds['p10'])}-{duration(seconds['p90'])}" if route["legs"] else "",
    }


def _name(route: Mapping[str, Any]) -> str:
    places, line = route["places"], route["line"]
    if not (line and _CELL_ID.fullmatch(places[0])):
        return " → ".join(places)
    ends = [(route.get("from"), line[0]), (route.get("to"), line[-1])][: len(places)]
    return " → ".join(label or f"{lat:.3f},{lon:.3f}" for label, (lon, lat) in ends)


def _heading(line: list[list[float]]) -> str:
    (lon, lat), (last_lon, last_lat) = line[0], line[-1]
    east = ((last_lon - lon + 180) % 360 - 180) * math.cos(math.radians(lat))
    return _COMPASS[round(math.degrees(math.atan2(east, last_lat - lat)) / 45) % 8]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{round(seconds, 1 if seconds < 20 else 0):g}s"
    minutes = round(seconds / 60, 1 if seconds < 600 else 0)
    return f"{minutes:g}m" if minutes < 100 else f"{minutes // 60:.0f}h{minutes % 60:02.0f}m"
