"""Summarises frequent patterns by a few medoids, after Liu's summaries of U2 patterns (2017).

Medoids are chosen on a seeded sample, for the number of clusters with the least total distance times that number.
Every pattern is then assigned to its nearest medoid, so the figures of an entry are exact and not estimates.

It departs from the paper in two ways. The distance is our own: the mean of a support distance and an appearance
distance, from 0 to 1. And a clustering is passed over unless it halves the distance that as many top patterns leave.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.executor import SearchExecutor
from trodden.core.jit import kernel
from trodden.core.ranges.growth import RangeTree
from trodden.core.ranges.intervals import BoundTable
from trodden.core.ranges.medoids import clusterings, merge_close, split_poor_clusters
from trodden.core.ranges.results import RangePatterns, best, columns_of, patterns_at, range_maps

SAMPLE = 1000
MOST_CLUSTERS = 30
_BLOCK = 2**15
_NO_START = np.iinfo(np.int32).max
_COMBINE = (np.add, np.add, np.minimum, np.maximum, np.maximum, np.minimum, np.maximum)


def distances(patterns: RangePatterns, others: RangePatterns, bound_table: BoundTable) -> Floats:
    """Return the distance matrix, with a row for each of `patterns` and a column for each of `others`."""
    attribute_of = bound_table.attribute_of
    columns, places = np.nonzero(others.ranges[:, :, 1])
    starts, ends = others.ranges[columns, places].T
    lows, highs = np.full((2, len(bound_table.names), others.supports.size), np.nan)
    lows[attribute_of[starts], columns] = bound_table.bounds[starts]
    highs[attribute_of[starts], columns] = bound_table.bounds[ends]
    lengths = np.bincount(columns).astype(np.float64)
    return _distances(patterns, bound_table.bounds, attribute_of, lows, highs, lengths, others.supports)


@kernel
def _distances(
    patterns: RangePatterns,
    bounds: Floats,
    attribute_of: Codes,
    lows: Floats,
    highs: Floats,
    lengths: Floats,
    supports: Floats,
) -> Floats:
    result = np.empty((patterns.supports.size, supports.size))
    alike, either = np.empty(supports.size), np.empty(supports.size)
    for pattern, support in enumerate(patterns.supports):
        for other in range(supports.size):
            alike[other], either[other] = 0, lengths[other]
        for place in range(patterns.ranges.shape[1]):
            start, end = patterns.ranges[pattern, place, 0], patterns.ranges[pattern, place, 1]
            if not end:
                break
            attribute, low, high = attribute_of[start], bounds[start], bounds[end]
            for other in range(supports.size):
                its_low, its_high = lows[attribute, other], highs[attribute, other]
                shared = its_low < its_high
                overlap = max(min(high, its_high) - max(low, its_low), 0.0)
                alike[other] += overlap / (max(high, its_high) - min(low, its_low)) if shared else 0.0
                either[other] += 0.0 if shared else 1.0
        for other in range(supports.size):
            ratio = min(support, supports[other]) / max(support, supports[other])
            result[pattern, other] = 1 - (ratio + alike[other] / either[other]) / 2
    return result


class _ClusterStats(NamedTuple):
    """Totals and extremes of the patterns that are nearest to each medoid."""

    members: Ints
    distance: Floats
    least_support: Floats
    greatest_support: Floats
    most_attributes: Ints
    first_start: Codes
    last_end: Codes
    """These two are by medoid and attribute."""


@dataclass(frozen=True, eq=False)
class RangeSummary:
    medoids: RangePatterns
    groups: _ClusterStats

    @property
    def distance(self) -> float:
        return float(self.groups.distance.sum())

    def table(self, bound_table: BoundTable, readings: int) -> pa.Table:
        """Tabulate the entries, the largest cluster first."""
        groups = self.groups
        columns = columns_of(self.medoids, bound_table, readings) | {
            "members": groups.members,
            "widest": range_maps(np.stack([groups.first_start, groups.last_end], axis=2), bound_table),
            "least_support": groups.least_support.round(6),
            "greatest_support": groups.greatest_support.round(6),
            "most_attributes": groups.most_attributes,
            "distance": groups.distance.round(6),
        }
        return pa.table(columns).take(np.argsort(-groups.members, kind="stable")[: np.count_nonzero(groups.members)])


def with_no_clusters(empty: pa.Table) -> pa.Table:
    """Give a table with no rows the measures of `RangeSummary.table`, which `having` may name."""
    for name in "members", "least_support", "greatest_support", "most_attributes", "distance":
        empty = empty.append_column(name, empty["support"])
    return empty


def summarize(
    tree: RangeTree, rows: Ints, bound_table: BoundTable, clusters: int | None, executor: SearchExecutor
) -> RangeSummary:
    """Summarise these rows of the tree, of which there is at least one."""

    def around(medoids: RangePatterns) -> RangeSummary:
        blocks = [rows[first : first + _BLOCK] for first in range(0, rows.size, _BLOCK)]
        parts = executor.map(lambda block: _groups(patterns_at(tree, block), medoids, bound_table), blocks)
        return RangeSummary(
            medoids, _ClusterStats(*(how.reduce(part) for how, *part in zip(_COMBINE, *parts, strict=True)))
        )

    sample = best(tree, np.random.default_rng(0).choice(rows, min(SAMPLE, rows.size), replace=False), 0)
    matrix = distances(sample, sample, bound_table)
    if clusters or rows.size <= 2:
        *_, medoids = clusterings(matrix, clusters or 2)
        return around(sample.take(medoids))
    # The score nearly always favours two clusters, which may say little more than the two best patterns do.
    leaders = best(tree, rows, MOST_CLUSTERS)
    to_leaders = np.minimum.accumulate(distances(sample, leaders, bound_table), axis=1).sum(axis=0)
    candidates = _candidates(matrix)
    best_scoring = next(candidates)
    for medoids in chain([best_scoring], candidates):
        if _total(matrix, medoids) <= to_leaders[medoids.size - 1] / 2:
            summary = around(sample.take(medoids))
            if summary.distance <= around(leaders.take(np.arange(medoids.size))).distance / 2:
                return summary
    return around(sample.take(best_scoring))


def _candidates(matrix: Floats) -> Iterator[Ints]:
    """Yield clusterings by their score, least first: total distance times the number of clusters.

    Each is yielded as soon as no larger clustering can score less, so most of those are never made.
    """
    # With a medoid for each pattern the score would be 0, and nothing summarized.
    most = min(MOST_CLUSTERS, max(2, len(matrix) // 2))
    # Every pattern but the medoids is at least as far from its medoid as from its nearest neighbour.
    least_total = np.sort(np.partition(matrix, 1, axis=1)[:, 1])[:-most].sum()
    waiting: list[tuple[float, int, Ints]] = []
    for plain in islice(clusterings(matrix, most), 1, None):
        tidy = merge_close(matrix, split_poor_clusters(matrix, plain))
        medoids = tidy if tidy.size <= most else plain
        heappush(waiting, (_total(matrix, medoids) * medoids.size, plain.size, medoids))
        while waiting and waiting[0][0] <= least_total * (plain.size + 1):
            yield heappop(waiting)[-1]
    yield from (medoids for *_, medoids in sorted(waiting))


def _total(matrix: Floats, medoids: Ints) -> float:
    return float(matrix[medoids].min(axis=0).sum())


def _groups(patterns: RangePatterns, medoids: RangePatterns, bound_table: BoundTable) -> _ClusterStats:
    size = medoids.supports.size
    groups = _ClusterStats(
        np.zeros(size, np.int64),
        np.zeros(size),
        np.full(size, np.inf),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.full((size, len(bound_table.names)), _NO_START, np.int32),
        np.zeros((size, len(bound_table.names)), np.int32),
    )
    matrix = distances(patterns, medoids, bound_table)
    _gather(patterns, matrix, matrix.argmin(axis=1), bound_table.attribute_of, groups)
    return groups


@kernel
def _gather(patterns: RangePatterns, matrix: Floats, nearest: Ints, attribute_of: Codes, groups: _ClusterStats) -> None:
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
