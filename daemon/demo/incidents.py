"""Incidents in the town. Some kinds come together, and some fall anywhere."""

from collections.abc import Iterator
from random import Random

from trodden.daemon.demo.town import LANDMARKS, Sent, position

# What happens together, and around which landmarks.
_CLUSTERS = {
    ("noise", "litter", "graffiti"): ("Old Town", "Stadium", "University"),
    ("bicycle theft", "broken light"): ("Station", "University", "Hospital"),
    ("pothole", "collision"): ("Depot", "Harbour", "Airport"),
    ("fallen branch",): tuple(LANDMARKS),
}


def incidents(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_reported(features, around, start, Random(rng.random())) for features, around in _CLUSTERS.items()]


def _reported(features: tuple[str, ...], around: tuple[str, ...], time: float, rng: Random) -> Iterator[Sent]:
    while True:
        east, north = (rng.gauss(metres, 800) for metres in LANDMARKS[rng.choice(around)])
        for feature in features:
            time += rng.expovariate(1 / 300)
            if rng.random() < 0.75:
                place = position(rng.gauss(east, 25), rng.gauss(north, 25))
                yield time, "incidents", {"time": round(time), "feature": feature, **place}
