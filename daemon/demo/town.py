"""The town: its landmarks, and the roads between them."""

import math
from itertools import pairwise

Spot = tuple[float, float]
"""Metres east and north of the centre."""
Sent = tuple[float, str, dict[str, object]]
"""A message: when it is sent, in Unix seconds, its topic and its payload."""

_CENTRE = (52.0915, 5.122)
_METRES_PER_DEGREE = 111_195

LANDMARKS: dict[str, Spot] = {
    "Old Town": (0, 0),
    "Station": (-1900, 900),
    "Depot": (-5200, -2400),
    "Harbour": (-4700, 4100),
    "University": (2900, 2300),
    "Hospital": (900, 4700),
    "Stadium": (1300, -3600),
    "Airport": (7400, -2300),
}
_BENDS: dict[tuple[str, str], list[Spot]] = {
    ("Depot", "Station"): [(-4300, -900), (-3000, -300)],
    ("Harbour", "Station"): [(-4200, 2700), (-2700, 2100)],
    ("Station", "Old Town"): [(-900, 700)],
    ("Old Town", "University"): [(1300, 500), (2000, 1700)],
    ("University", "Hospital"): [(2600, 3700)],
    ("Harbour", "Hospital"): [(-3000, 5000), (-900, 5200)],
    ("Old Town", "Stadium"): [(200, -1500), (1100, -2400)],
    ("Depot", "Stadium"): [(-3300, -3600), (-900, -4100)],
    ("Stadium", "Airport"): [(3400, -3900), (5600, -3400)],
    ("University", "Airport"): [(4800, 1600), (6300, -300)],
}


def road(*landmarks: str) -> list[Spot]:
    spots = [LANDMARKS[landmarks[0]]]
    for start, end in pairwise(landmarks):
        spots += [*(_BENDS.get((start, end)) or _BENDS[end, start][::-1]), LANDMARKS[end]]
    return spots


def position(east: float, north: float) -> dict[str, float]:
    lat = _CENTRE[0] + north / _METRES_PER_DEGREE
    lon = _CENTRE[1] + east / _METRES_PER_DEGREE / math.cos(math.radians(lat))
    return {"lat": round(lat, 6), "lon": round(lon, 6)}


def labels() -> dict[str, object]:
    features = [
        {"properties": {"name": name}, "geometry": {"type": "Point", "coordinates": [at["lon"], at["lat"]]}}
        for name, at in ((name, position(*spot)) for name, spot in LANDMARKS.items())
    ]
    return {"type": "FeatureCollection", "features": features}


def rush(time: float) -> float:
    """From 0 to 1, at its highest at 08:00 and 17:00 UTC."""
    hour = time / 3600 % 24
    return max(math.exp(-(((hour - peak) / 1.2) ** 2)) for peak in (8, 17))
