"""A few patterns that stand for all: medoids chosen on a sample, and then every pattern assigned to the nearest."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.crew import Crew
from trodden.core.jit import kernel
from trodden.core.ranges.clusters import clusterings, merge_close, split_misfits
from trodden.core.ranges.distance import distances
from trodden.core.ranges.intervals import Scales
from trodden.core.ranges.patterns import Patterns, best, columns_of, range_maps, spelled_out
from trodden.core.ranges.sweep import Found

SAMPLE = 1000
MOST_CLUSTERS = 30
_BLOCK = 2**15
_NO_START = np.iinfo(np.int32).max


class Groups(NamedTuple):
    """What is known of the patterns that are nearest to each medoid."""

    members: Ints
    distance: Floats
    least_support: Floats
    greatest_support: Floats
    most_attributes: Ints
    first_start: Codes
    last_end: Codes
    """These two are by medoid and attribute."""


_COMBINE = (np.add, np.add, np.minimum, np.maximum, np.maximum, np.minimum, np.maximum)


@dataclass(frozen=True, eq=False)
class Summary:
    medoids: Patterns
    groups: Groups

    @property
    def distance(self) -> float:
        return float(self.groups.distance.sum())

    def table(self, scales: Scales, readings: int) -> pa.Table:
        """The largest group first."""
        groups = self.groups
        columns = columns_of(self.medoids, scales, readings) | {
            "members": groups.members,
            "widest": range_maps(np.stack([groups.first_start, groups.last_end], axis=2), scales),
            "least_support": groups.least_support.round(6),
            "greatest_support": groups.greatest_support.round(6),
            "most_attributes": groups.most_attributes,
            "distance": groups.distance.round(6),
        }
        return pa.table(columns).take(np.argsort(-groups.members, kind="stable")[: np.count_nonzero(groups.members)])


def summarize(found: Found, rows: Ints, scales: Scales, clusters: int | None, crew: Crew) -> Summary:
    """Of these rows, of which there is at least one."""

    def around(medoids: Patterns) -> Summary:
        blocks = [rows[first : first + _BLOCK] for first in range(0, rows.size, _BLOCK)]
        parts = crew.map(lambda block: _groups(spelled_out(found, block), medoids, scales), blocks)
        return Summary(medoids, Groups(*(how.reduce(part) for how, *part in zip(_COMBINE, *parts, strict=True))))

    sample = best(found, np.random.default_rng(0).choice(rows, min(SAMPLE, rows.size), replace=False), 0)
    matrix = distances(sample, sample, scales)
    if clusters or rows.size <= 2:
        *_, medoids = clusterings(matrix, clusters or 2)
        return around(sample.take(medoids))
    # The score nearly always favours two clusters, which may say little more than the two best patterns do.
    leaders = best(found, rows, MOST_CLUSTERS)
    to_leaders = np.minimum.accumulate(distances(sample, leaders, scales), axis=1).sum(axis=0)
    candidates = _candidates(matrix)
    best_scoring = next(candidates)
    for medoids in chain([best_scoring], candidates):
        if _total(matrix, medoids) <= to_leaders[medoids.size - 1] / 2:
            summary = around(sample.take(medoids))
            if summary.distance <= around(leaders.take(np.arange(medoids.size))).distance / 2:
                return summary
    return around(sample.take(best_scoring))


def _candidates(matrix: Floats) -> Iterator[Ints]:
    """Clusterings by their score, least first: total distance times the number of clusters.

    One is given out as soon as no larger clustering can score less, so that most of those are never made.
    """
    # With a medoid for each pattern the score would be 0, and nothing summarized.
    most = min(MOST_CLUSTERS, max(2, len(matrix) // 2))
    # Every pattern but the medoids is at least as far from its medoid as from its nearest neighbour.
    least_total = np.sort(np.partition(matrix, 1, axis=1)[:, 1])[:-most].sum()
    waiting: list[tuple[float, int, Ints]] = []
    for plain in islice(clusterings(matrix, most), 1, None):
        tidy = merge_close(matrix, split_misfits(matrix, plain))
        medoids = tidy if tidy.size <= most else plain
        heappush(waiting, (_total(matrix, medoids) * medoids.size, plain.size, medoids))
        while waiting and waiting[0][0] <= least_total * (plain.size + 1):
            yield heappop(waiting)[-1]
    yield from (medoids for *_, medoids in sorted(waiting))


def _total(matrix: Floats, medoids: Ints) -> float:
    return float(matrix[medoids].min(axis=0).sum())


def _groups(patterns: Patterns, medoids: Patterns, scales: Scales) -> Groups:
    size = medoids.supports.size
    groups = Groups(
        np.zeros(size, np.int64),
        np.zeros(size),
        np.full(size, np.inf),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.full((size, len(scales.names)), _NO_START, np.int32),
        np.zeros((size, len(scales.names)), np.int32),
    )
    matrix = distances(patterns, medoids, scales)
    _gather(patterns, matrix, matrix.argmin(axis=1), scales.attribute_of, groups)
    return groups


@kernel
def _gather(patterns: Patterns, matrix: Floats, nearest: Ints, attribute_of: Codes, groups: Groups) -> None:
    for pattern, group in enumerate(nearest):
        groups.members[group] += 1
        groups.distance[group] += matrix[pattern, group]
        groups.least_support[group] = min(groups.least_support[group], patterns.supports[pattern])
        groups.greatest_support[group] = max(groups.greatest_support[group], patterns.supports[pattern])
        for place in range(patterns.ranges.shape[1]):
            start, end = patterns.ranges[pattern, place, 0], patterns.ranges[pattern, place, 1]
            if end:
                attribute = attribute_of[start]
                groups.first_start[group, attribute] = min(groups.first_start[group, attribute], start)
                groups.last_end[group, attribute] = max(groups.last_end[group, attribute], end)
                groups.most_attributes[group] = max(groups.most_attributes[group], place + 1)
