"""Which pairs of features are worth counting. Among many features, one look round each site rules most out."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.grid import Grid, gather
from trodden.core.colocations.levels import check_candidates
from trodden.core.colocations.options import ColocationQuery
from trodden.core.colocations.sites import Census, Sites
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, stopped

_TESTS_PER_LOOKUP = 10  # distances that can be tested in the time of one look into a feature's grid


def all_pairs(features: Ints, query: ColocationQuery) -> Codes:
    check_candidates(features.size * (features.size - 1) // 2, query)
    return features.astype(np.int32)[np.column_stack(np.triu_indices(features.size, 1))].copy(order="C")


def likely_pairs(sites: Sites, needed: Ints, query: ColocationQuery, crew: Crew) -> Codes:
    """Pairs that include the prevalent ones and the most prevalent one."""
    eligible = sites.totals >= query.min_instances
    if (features := np.flatnonzero(eligible)).size > 6:
        grid = Grid.of(sites, by_feature=False)
        crowding = np.diff(grid.starts).astype(np.float64)
        if grid.rows.size * 3 * np.square(crowding).sum() < _TESTS_PER_LOOKUP * features.size * grid.entries.size:
            return _surveyed_pairs(sites, grid, features, needed, query, crew)
    return all_pairs(features, query)


def _surveyed_pairs(
    sites: Sites, grid: Grid, features: Ints, needed: Ints, query: ColocationQuery, crew: Crew
) -> Codes:
    census, count = sites.census(), sites.totals.size
    owners = np.repeat(np.arange(count, dtype=np.int32), np.diff(sites.firsts))
    met = 0

    def survey(group: Ints) -> tuple[Ints, Ints]:
        nonlocal met
        counts = np.zeros((group.size, count), np.int64)
        _count_partners(grid, census, owners, group, counts, crew.flag)
        rows, partners = np.nonzero(counts)
        met += rows.size
        check_candidates(met // 2, query)
        return group[rows] * count + partners, counts[rows, partners]

    groups = np.array_split(features, max(crew.threads * 2, features.size * count >> 20))
    keys, counts = map(np.concatenate, zip(*crew.map(survey, groups), strict=True))
    own, partners = np.divmod(keys, count)
    rising = np.flatnonzero((own < partners) & (sites.totals[partners] >= query.min_instances))
    pairs = np.column_stack([own[rising], partners[rising]])
    both = np.column_stack([counts[rising], counts[np.searchsorted(keys, pairs[:, 1] * count + pairs[:, 0])]])
    likely = (both >= needed[pairs]).all(axis=1)
    if likely.size:
        likely[(both / sites.totals[pairs]).min(axis=1).argmax()] = True
    return np.ascontiguousarray(pairs[likely], np.int32)


@kernel
def _count_partners(grid: Grid, census: Census, owners: Codes, features: Ints, counts: Ints, stop: StopFlag) -> None:
    """For each of these features and each other, the instances of the one with a neighbour of the other."""
    found, seen_by = np.empty(owners.size + 1, np.int32), np.full(counts.shape[1], -1)
    for row, feature in enumerate(features):
        for site in range(census.firsts[feature], census.firsts[feature + 1]):
            if stopped(stop):
                return
            weight = census.weights[site]
            if weight:
                for index in range(gather(grid, site, 0, found)):
                    partner = owners[found[index]]
                    counts[row, partner] += weight * (seen_by[partner] != site)
                    seen_by[partner] = site
