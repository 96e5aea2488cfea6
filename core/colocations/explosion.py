"""A quick refusal where one prevalent pattern is so large that its subsets alone pass `max_patterns`."""

from math import comb

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.levels import ADVICE, Candidates
from trodden.core.colocations.marks import Marks
from trodden.core.colocations.options import ColocationQuery
from trodden.core.colocations.sites import Sites
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns


def refuse_explosion(sites: Sites, pairs: Codes, needed: Ints, query: ColocationQuery, crew: Crew) -> None:
    """Look for such a pattern greedily, among features that these prevalent pairs all join."""
    partners = np.bincount(pairs.ravel(), minlength=1)
    if not _explodes(int(partners.max()) + 1, query):
        return
    clique = _greedy_clique(pairs, np.argsort(-partners))
    if not _explodes(len(clique), query):
        return
    tally, pattern = WitnessTally(sites), clique[:2]
    for feature in clique[2:]:
        wider = np.array([sorted([*pattern, feature])], np.int32)
        if (tally.exact_marks(Candidates.without_parents(wider), Marks.none(1), crew).bounds >= needed[wider]).all():
            pattern.append(feature)
            if _explodes(len(pattern), query):
                raise TooManyPatterns(query.max_patterns, ADVICE)


def _explodes(size: int, query: ColocationQuery) -> bool:
    return sum(comb(size, part) for part in range(2, min(size, query.max_size or size, 64) + 1)) > query.max_patterns


def _greedy_clique(pairs: Codes, choices: Ints) -> list[int]:
    clique = []
    while choices.size:
        clique.append(choices[0])
        linked = pairs[(pairs == choices[0]).any(axis=1)]
        choices = choices[1:][np.isin(choices[1:], linked)]
    return clique
