"""What is said about a missing or unlikely distance."""

import math
from typing import NoReturn

import numpy as np

from trodden.core.arrays import Columns, Floats, Ints, Mask
from trodden.core.colocations.options import NO_DISTANCE, ColocationQuery
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.space import Space, tags_of
from trodden.core.errors import UsageError
from trodden.core.jit import kernel

_SAMPLE = 100
_CROWDED_SHARE = 0.8
_MOST_CROWDED_SITES = 5000
_MOST_CROWDED_FEATURES = 16
_DEGREES = "lower it, or, as x and y look like degrees, name them lon and lat for a distance in metres"


def refuse_missing_distance(instances: Columns) -> NoReturn:
    places = Space(1.0, None).places(instances)
    tags = tags_of(places)
    rows = _sample(tags, np.ones(tags.size, np.bool_))
    gaps = np.sqrt(_nearest_of_other_feature(places, instances["feature"], rows))
    if not (gaps := gaps[np.isfinite(gaps)]).size:
        raise UsageError(NO_DISTANCE)
    half, most = (
        np.format_float_positional(gap, 2, fractional=False, trim="-") for gap in np.quantile(gaps, (0.5, 0.9))
    )
    unit = " m" if instances["spherical"].any() else ""
    raise UsageError(
        f"{NO_DISTANCE}; try {half}, since about half the instances have another feature within {half}{unit}, "
        f"and nine in ten within {most}{unit}"
    )


@kernel
def _nearest_of_other_feature(places: Floats, features: np.ndarray, rows: Ints) -> Floats:
    """Squared distances, of those above 0."""
    nearest = np.full(rows.size, np.inf)
    for other in range(len(places)):
        for index, row in enumerate(rows):
            squared = 0.0
            for axis in range(3):
                squared += (places[row, axis] - places[other, axis]) ** 2
            if 0 < squared < nearest[index] and features[row] != features[other]:
                nearest[index] = squared
    return nearest


def _sample(tags: Ints, filled: Mask) -> Ints:
    """Some rows at distinct places. They are picked by their hashes, so the order of the rows makes no difference."""
    share = _SAMPLE / max(_SAMPLE, int(np.count_nonzero(filled)))
    while True:
        rows = np.flatnonzero(tags <= min(int(share * 2**64), 2**64 - 1) - 2**63)
        rows = rows[filled[rows]]
        rows = rows[np.unique(tags[rows], return_index=True)[1]]
        if rows.size * 2 >= _SAMPLE or share >= 1:
            return rows[: _SAMPLE * 2]
        share *= 2


def check_distance(scene: Scene, query: ColocationQuery) -> list[str]:
    """Refuse a distance that is surely a mistake. Returns notes on what may be one."""
    sites, notes = scene.sites, []
    if 0 < scene.planar < scene.instances:
        notes.append(f"{scene.planar:,} instances have x, y and the others lat, lon; the two are never neighbours.")
    sample = sites.places[_sample(sites.tags, sites.weights > 0)]
    if len(sample) < 2:
        return notes
    distance = sites.space.distance
    too_far = f"distance {distance:g} makes nearly every instance a neighbour of every other"
    if scene.planar == scene.instances and _may_be_degrees(sample[:, :2]):
        too_far += f"; {_DEGREES}"
        if distance >= 10 * max(1, math.hypot(*np.ptp(sample[:, :2], axis=0))):
            raise UsageError(f"distance {distance:g} spans all the instances; {_DEGREES}")
    if _share_of_neighbours(sample, sites.space) < _CROWDED_SHARE:
        return notes
    features = np.count_nonzero(sites.totals >= query.min_instances)
    if np.count_nonzero(sites.weights) > _MOST_CROWDED_SITES or features > _MOST_CROWDED_FEATURES:
        raise UsageError(too_far if _DEGREES in too_far else f"{too_far}; lower it, or leave it out for a suggestion")
    return [*notes, f"The {too_far}."]


def _may_be_degrees(points: Floats) -> bool:
    low, high = sorted(np.abs(points).max(axis=0))
    return bool(low <= 90 and high <= 180 and (points != points.round(2)).any())


def _share_of_neighbours(sample: Floats, space: Space) -> float:
    x, y, z, time = (np.abs(np.subtract.outer(axis, axis)) for axis in sample.T)
    neighbours = np.count_nonzero((x * x + y * y + z * z <= space.reach**2) & (time <= (space.within or 0)))
    return float(neighbours - len(sample)) / (len(sample) * (len(sample) - 1))
