"""Weather stations that report the low and high of each quarter of an hour."""

import math
from collections.abc import Iterator
from random import Random

from trodden.daemon.demo.town import Sent


def stations(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_station(f"station-{number}", start + 100 * number, Random(rng.random())) for number in range(1, 7)]


def _station(name: str, time: float, rng: Random) -> Iterator[Sent]:
    while True:
        warmth = math.cos((time / 3600 - 14) / 24 * math.tau) + rng.gauss(0, 0.2)
        celsius, humidity = round(14 + 4 * warmth), 5 * round(14 - 3 * warmth)
        ranges = {"celsius": [celsius - rng.randint(1, 2), celsius + 1], "humidity": [humidity - 5, humidity + 5]}
        yield time, f"weather/{name}", {"time": round(time), **ranges}
        time += 900
