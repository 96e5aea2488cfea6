"""Vans that shuttle between landmarks, slower and more often in the rush hours, with imperfect receivers."""

import math
from collections.abc import Iterator
from itertools import pairwise
from random import Random

from trodden.daemon.demo.town import Sent, Spot, position, road, rush

# Each line, and how many vans serve it.
_LINES = {
    ("Station", "Old Town", "Stadium", "Airport"): 5,
    ("Harbour", "Station", "Old Town", "University"): 4,
    ("Depot", "Station"): 2,
    ("Hospital", "University", "Airport"): 3,
    ("Harbour", "Hospital"): 1,
    ("Depot", "Stadium"): 1,
}
_FIX_SECONDS = 10
_NOISE_METRES = 8


def vehicles(start: float, rng: Random) -> list[Iterator[Sent]]:
    lines = [line for line, vans in _LINES.items() for _ in range(vans)]
    return [_van(f"van-{number}", road(*line), start, Random(rng.random())) for number, line in enumerate(lines, 1)]


def _van(name: str, way: list[Spot], time: float, rng: Random) -> Iterator[Sent]:
    time += rng.uniform(0, 3600)
    while True:
        silent_until = 0.0
        for time, (east, north) in _drive(way, time, rng):  # noqa: B020
            luck = rng.random()
            fix: dict[str, object] = {"time": round(time), "accuracy": rng.randint(4, 20)}
            if luck < 0.002:
                silent_until = time + 80  # a tunnel
            elif luck < 0.005:
                east += 9000  # a reflection
            elif luck < 0.006:
                fix["accuracy"] = 1500
            fix |= position(rng.gauss(east, _NOISE_METRES), rng.gauss(north, _NOISE_METRES))
            if time >= silent_until:
                yield time, f"gps/{name}", fix | ({"lat": 0, "lon": 0} if luck > 0.999 else {})
        way = way[::-1]
        time += 1900 + rng.expovariate(1 / 5400) * (1 - 0.9 * rush(time))


def _drive(way: list[Spot], time: float, rng: Random) -> Iterator[tuple[float, Spot]]:
    pace, along = rng.gauss(12, 1) * (1 - 0.45 * rush(time)), 0.0
    for start, end in pairwise(way):
        length = math.dist(start, end)
        while along < length:
            yield (
                time,
                (start[0] + (end[0] - start[0]) * along / length, start[1] + (end[1] - start[1]) * along / length),
            )
            time, along = time + _FIX_SECONDS, along + pace * _FIX_SECONDS * rng.uniform(0.6, 1.4)
        along -= length
    yield time, way[-1]
