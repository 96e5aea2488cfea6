"""A simulated town, with one source of endless messages for each kind.

- `vehicles` shuttle between landmarks, some by either of two ways. They go slower and more often in the rush hours,
  queue in the old town, and have imperfect receivers. One street has been jammed for some hours. `van_astray` has just
  left its usual way.
- `visitors` click through a web shop, as a Markov chain.
- `incidents` are reported around landmarks. Some kinds come together, and some fall anywhere.
- `stations` report the low and high of the weather in each quarter of an hour.
"""

import math
from collections.abc import Iterator
from itertools import chain, cycle, pairwise
from random import Random

Spot = tuple[float, float]
"""Metres east and north of the centre."""
Sent = tuple[float, str, dict[str, object]]
"""A message: when it is sent, in Unix seconds, its topic and its payload."""

_CENTRE = (52.0915, 5.122)
_METRES_PER_DEGREE = 111_195

_LANDMARKS: dict[str, Spot] = {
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
    ("Depot", "Harbour"): [(-6500, -300), (-6100, 2300)],
}
# The name of each of those roads, in the same order.
_STREETS = (
    *("Foundry Road", "Dock Road", "Market Street", "College Avenue", "Infirmary Lane"),
    *("North Ring", "Mill Road", "South Ring", "Airport Way", "East Ring", "Quarry Lane"),
)
# For each line: the service that runs it, how many vans it has, and its ways with their weights.
_LINES: list[tuple[str, int, dict[tuple[str, ...], int]]] = [
    (
        "shuttle",
        5,
        {("Station", "Old Town", "Stadium", "Airport"): 2, ("Station", "Old Town", "University", "Airport"): 1},
    ),
    ("parcels", 2, {("Station", "Old Town", "Stadium", "Airport"): 3, ("Station", "Depot", "Stadium", "Airport"): 1}),
    ("campus", 4, {("Harbour", "Station", "Old Town", "University"): 3, ("Harbour", "Hospital", "University"): 1}),
    ("parcels", 2, {("Depot", "Station"): 1}),
    ("shuttle", 3, {("Hospital", "University", "Airport"): 1}),
    ("campus", 1, {("Harbour", "Hospital"): 1}),
    ("parcels", 1, {("Depot", "Stadium"): 1}),
]
_QUEUE_METRES = 900  # around the old town
_JAMMED = ("Station", "Old Town")
JAM_HOURS = 8
_JAM_SPEED = 2.2  # metres a second
_ASTRAY = ("Depot", "Harbour", "Station")
_ASTRAY_SECONDS = 240
_FIX_SECONDS = 10
_NOISE_METRES = 8
_LEAVE = ""
# For each page, the weights of those that follow it.
_NEXT = {
    "/": {"/search": 4, "/offers": 3, "/product": 1, _LEAVE: 2},
    "/search": {"/product": 7, "/search": 1, _LEAVE: 2},
    "/offers": {"/product": 6, "/": 1, _LEAVE: 3},
    "/product": {"/cart": 3, "/reviews": 2, "/search": 2, _LEAVE: 3},
    "/reviews": {"/cart": 5, "/product": 2, _LEAVE: 3},
    "/cart": {"/checkout": 6, "/search": 1, _LEAVE: 3},
    "/checkout": {"/thank-you": 7, "/cart": 1, _LEAVE: 2},
    "/thank-you": {_LEAVE: 1},
}
# What happens together, and around which landmarks.
_CLUSTERS = {
    ("noise", "litter", "graffiti"): ("Old Town", "Stadium", "University"),
    ("bicycle theft", "broken light"): ("Station", "University", "Hospital"),
    ("pothole", "collision"): ("Depot", "Harbour", "Airport"),
    ("fallen branch",): tuple(_LANDMARKS),
}


def _road(*landmarks: str) -> list[Spot]:
    spots = [_LANDMARKS[landmarks[0]]]
    for start, end in pairwise(landmarks):
        spots += [*(_BENDS.get((start, end)) or _BENDS[end, start][::-1]), _LANDMARKS[end]]
    return spots


def _position(east: float, north: float) -> dict[str, float]:
    lat = _CENTRE[0] + north / _METRES_PER_DEGREE
    lon = _CENTRE[1] + east / _METRES_PER_DEGREE / math.cos(math.radians(lat))
    return {"lat": round(lat, 6), "lon": round(lon, 6)}


def road_map() -> str:
    """Return the town's streets as OpenStreetMap XML. They are made up, so nobody is credited."""
    roads = [_road(*ends) for ends in _BENDS]
    ids = {spot: number for number, spot in enumerate(dict.fromkeys(chain(*roads)), 1)}
    lines = ['<node id="{}" lat="{lat}" lon="{lon}"/>'.format(id, **_position(*spot)) for spot, id in ids.items()]
    for id, (name, spots) in enumerate(zip(_STREETS, roads, strict=True), 1):
        nodes = "".join(f'<nd ref="{ids[spot]}"/>' for spot in spots)
        lines.append(f'<way id="{id}">{nodes}<tag k="highway" v="primary"/><tag k="name" v="{name}"/></way>')
    return "\n".join(['<osm version="0.6" copyright="">', *lines, "</osm>"])


def labels() -> dict[str, object]:
    features = [
        {"properties": {"name": name}, "geometry": {"type": "Point", "coordinates": [at["lon"], at["lat"]]}}
        for name, at in ((name, _position(*spot)) for name, spot in _LANDMARKS.items())
    ]
    return {"type": "FeatureCollection", "features": features}


def _rush(time: float) -> float:
    """Return how busy the roads are, from 0 to 1. It peaks at 08:00 and 17:00 UTC."""
    hour = time / 3600 % 24
    return max(math.exp(-(((hour - peak) / 1.2) ** 2)) for peak in (8, 17))


def vehicles(start: float, now: float, rng: Random) -> list[Iterator[Sent]]:
    lines = [(service, ways) for service, vans, ways in _LINES for _ in range(vans)]
    return [
        _van(f"van-{number}", *line, start + rng.uniform(0, 3600), now, Random(rng.random()))
        for number, line in enumerate(lines, 1)
    ]


def van_astray(number: int, now: float) -> Iterator[Sent]:
    """Having gone round by a lane that nobody takes, it goes on as the other vans from the depot do."""
    usual: dict[tuple[str, ...], int] = {("Depot", "Station"): 1}
    return _van(f"van-{number}", "parcels", usual, now - _ASTRAY_SECONDS, now, Random(1), _ASTRAY)


def _van(
    name: str,
    service: str,
    ways: dict[tuple[str, ...], int],
    time: float,
    now: float,
    rng: Random,
    first_way: tuple[str, ...] = (),
) -> Iterator[Sent]:
    jam, called_out = now - 3600 * JAM_HOURS, now - rng.uniform(-600, 900)
    for direction in cycle((1, -1)):
        landmarks, first_way = first_way or rng.choices(list(ways), list(ways.values()))[0], ()
        way, silent_until = _road(*landmarks)[::direction], 0.0
        for time, (east, north) in _drive(way, time, jam, rng):  # noqa: B020
            luck = rng.random()
            fix: dict[str, object] = {"time": round(time), "accuracy": rng.randint(4, 20), "service": service}
            if luck < 0.002:
                silent_until = time + 80  # a tunnel
            elif luck < 0.005:
                east += 9000  # a reflection
            elif luck < 0.006:
                fix["accuracy"] = 1500
            fix |= _position(rng.gauss(east, _NOISE_METRES), rng.gauss(north, _NOISE_METRES))
            if time >= silent_until:
                yield time, f"gps/{name}", fix | ({"lat": 0, "lon": 0} if luck > 0.999 else {})
        rested = time + 1900
        time = rested + rng.expovariate(1 / 5400) * (1 - 0.9 * _rush(time))
        if rested < called_out < time:  # so that there is traffic to watch, at night too
            time = called_out


def _drive(way: list[Spot], time: float, jam: float, rng: Random) -> Iterator[tuple[float, Spot]]:
    pace, along = rng.gauss(12, 1) * (1 - 0.45 * _rush(time)), 0.0
    queue = min(0.8, rng.uniform(0, 0.8) + 0.5 * _rush(time))
    for start, end in pairwise(way):
        length, may_jam = math.dist(start, end), {start, end} <= set(_road(*_JAMMED))
        while along < length:
            spot = (start[0] + (end[0] - start[0]) * along / length, start[1] + (end[1] - start[1]) * along / length)
            yield time, spot
            speed = pace * (1 - queue * max(0, 1 - math.dist(spot, _LANDMARKS["Old Town"]) / _QUEUE_METRES))
            speed = min(speed, _JAM_SPEED) if may_jam and time > jam else speed
            time, along = time + _FIX_SECONDS, along + speed * _FIX_SECONDS * rng.uniform(0.6, 1.4)
        along -= length
    yield time, way[-1]


def visitors(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_one_after_another(start, Random(rng.random())) for _ in range(10)]


def _one_after_another(time: float, rng: Random) -> Iterator[Sent]:
    while True:
        time += rng.expovariate(1 / 900)
        user, page = f"visitor-{rng.getrandbits(32):x}", rng.choice(["/", "/", "/offers", "/product"])
        while page != _LEAVE:
            item = f"/product/{rng.randint(100, 999)}" if page == "/product" else page
            yield time, f"clicks/{user}", {"time": round(time, 3), "item": item}
            time += 2 + rng.expovariate(1 / 25)
            [page] = rng.choices(list(_NEXT[page]), list(_NEXT[page].values()))


def incidents(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_reported(features, around, start, Random(rng.random())) for features, around in _CLUSTERS.items()]


def _reported(features: tuple[str, ...], around: tuple[str, ...], time: float, rng: Random) -> Iterator[Sent]:
    while True:
        east, north = (rng.gauss(metres, 800) for metres in _LANDMARKS[rng.choice(around)])
        for feature in features:
            time += rng.expovariate(1 / 300)
            if rng.random() < 0.75:
                place = _position(rng.gauss(east, 25), rng.gauss(north, 25))
                yield time, "incidents", {"time": round(time), "feature": feature, **place}


def stations(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_station(f"station-{number}", start + 100 * number, Random(rng.random())) for number in range(1, 7)]


def _station(name: str, time: float, rng: Random) -> Iterator[Sent]:
    while True:
        warmth = math.cos((time / 3600 - 14) / 24 * math.tau) + rng.gauss(0, 0.2)
        celsius, humidity = round(14 + 4 * warmth), 5 * round(14 - 3 * warmth)
        ranges = {"celsius": [celsius - rng.randint(1, 2), celsius + 1], "humidity": [humidity - 5, humidity + 5]}
        yield time, f"weather/{name}", {"time": round(time), **ranges}
        time += 900
