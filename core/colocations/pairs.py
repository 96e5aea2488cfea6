"""Which pairs of features are worth counting. Among many features, one look round each site rules most out."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.bits import WORD, Words, put
from trodden.core.colocations.grid import Grid, gather
from trodden.core.colocations.levels import check_candidates
from trodden.core.colocations.marks import Marks, stripe_words, stripes_of
from trodden.core.colocations.options import ColocationQuery
from trodden.core.colocations.sites import Census, Sites
from trodden.core.crew import Crew
from trodden.core.jit import StopFlag, kernel, stopped

_TESTS_PER_LOOKUP = 10  # distances that can be tested in the time of one look into a feature's grid
_MAX_PLANE_WORDS = 2**24
_COUNTS_AT_ONCE = 2**20


def all_pairs(features: Ints, query: ColocationQuery) -> Codes:
    check_candidates(features.size * (features.size - 1) // 2, query)
    return features.astype(np.int32)[np.column_stack(np.triu_indices(features.size, 1))].copy(order="C")


def likely_pairs(sites: Sites, needed: Ints, query: ColocationQuery, crew: Crew) -> tuple[Codes, Marks | None]:
    """Pairs that include the prevalent ones and the most prevalent one, and their marks if those came at no cost."""
    features, count = np.flatnonzero(sites.totals >= query.min_instances), sites.totals.size
    if features.size < 4 or _is_dense(grid := Grid.of(sites, by_feature=False), features.size):
        return all_pairs(features, query), None
    words = sites.weights.size // WORD
    planes = np.zeros(count * words if count * words <= _MAX_PLANE_WORDS else 0, np.uint32)
    keys, counts = _survey(sites, grid, features, planes, query, crew)
    own, partners = np.divmod(keys, count)
    rising = np.flatnonzero((own < partners) & (sites.totals[partners] >= query.min_instances))
    pairs = np.column_stack([own[rising], partners[rising]])
    both = np.column_stack([counts[rising], counts[np.searchsorted(keys, pairs[:, 1] * count + pairs[:, 0])]])
    likely = (both >= needed[pairs]).all(axis=1)
    if likely.size:
        likely[(both / sites.totals[pairs]).min(axis=1).argmax()] = True
    pairs = pairs[likely]
    blocks = pairs[:, ::-1] * words + sites.firsts[pairs] // WORD
    marks = Marks(pairs.astype(np.int32), blocks, both[likely], planes, planes[:0], planes[:0])
    return marks.patterns, marks if planes.size else None


def _is_dense(grid: Grid, features: int) -> bool:
    """Whether a look into each feature's grid, which ends at the first neighbour, is quicker than seeing them all."""
    sizes = np.diff(grid.starts)
    tests = grid.rows.size * 3 * np.square(sizes[sizes > 1], dtype=np.float64).sum()
    return bool(tests > _TESTS_PER_LOOKUP * features * grid.entries.size)


def _survey(
    sites: Sites, grid: Grid, features: Ints, planes: Words, query: ColocationQuery, crew: Crew
) -> tuple[Ints, Ints]:
    """Each ordered pair that has neighbours, as one number, rising; and its first feature's participating instances."""
    census, count = sites.census(), sites.totals.size
    owners = np.repeat(np.arange(count, dtype=np.int32), sites.words)
    met = 0

    def survey(group: Ints) -> tuple[Ints, Ints]:
        nonlocal met
        counts = np.zeros((group.size, count), np.int64)
        _count_partners(grid, census, owners, group, counts, planes, crew.flag)
        rows, partners = np.nonzero(counts)
        met += rows.size
        check_candidates(met // 2, query)
        return group[rows] * count + partners, counts[rows, partners]

    # Groups of about as many sites each, and of few enough features for their counts.
    shares = sites.firsts[features] * min(crew.threads, owners.size // 500 + 1) // sites.firsts[-1]
    cuts = np.flatnonzero(np.diff(shares + features * count // _COUNTS_AT_ONCE)) + 1
    keys, counts = map(np.concatenate, zip(*crew.map(survey, np.split(features, cuts)), strict=True))
    return keys, counts


@kernel
def _count_partners(
    grid: Grid, census: Census, owners: Codes, features: Ints, counts: Ints, planes: Words, stop: StopFlag
) -> None:
    """For each of these features and each other, the instances of the one with a neighbour of the other.

    `owners` has the feature of each word of slots. `planes`, unless empty, gets for each feature the sites near it.
    """
    slots = census.weights.size
    found, seen_by = np.empty(slots + 1, np.int32), np.full(counts.shape[1], -1)
    for stripe in range(stripes_of(census)):
        for row, feature in enumerate(features):
            first, last = stripe_words(census, feature, stripe)
            for site in range(census.firsts[feature] + first * WORD, census.firsts[feature] + last * WORD):
                weight = census.weights[site]
                if stopped(stop) or not weight:
                    continue
                for index in range(gather(grid, site, 0, found)):
                    partner = owners[found[index] >> 5]
                    counts[row, partner] += weight * (seen_by[partner] != site)
                    seen_by[partner] = site
                    if planes.size:
                        put(planes, partner * slots + site)
