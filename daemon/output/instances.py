"""The instances of co-locations, thinned to what a map can show."""

from itertools import accumulate, islice, pairwise
from math import ceil

from trodden.core.colocations.answer import Colocations
from trodden.core.colocations.geojson import features_of
from trodden.core.colocations.instances import instances_of
from trodden.core.crew import Crew
from trodden.core.result import Result

_MOST_MAPS = 100
_POINTS_A_MAP = 20_000
_POINTS_IN_ALL = 200_000


def instance_maps(result: Result) -> list[dict[str, object]]:
    """For each of the first patterns, one in `every` of each feature's positions."""
    if not isinstance(result, Colocations) or not result.patterns.num_rows:
        return []
    geographic = bool(instances_of(*result.source, Crew(1))["spherical"].all())
    room = min(_POINTS_A_MAP, _POINTS_IN_ALL // min(result.patterns.num_rows, _MOST_MAPS))
    maps: list[dict[str, object]] = []
    for feature in islice(features_of(result), _MOST_MAPS):
        positions = feature["geometry"]["coordinates"]
        every, ends = ceil(len(positions) / room), accumulate(feature["properties"]["points"], initial=0)
        points = [positions[start:end:every] for start, end in pairwise(ends)]
        maps.append({"points": points, "every": every, "geographic": geographic})
    return maps
