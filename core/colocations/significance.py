"""A Monte Carlo test of random labelling, corrected for the search by Westfall and Young's maximum statistic (1993).

A pair's score says how far the participating instances of both its features are above chance, or below it. It is the
geometric mean of their binomial log-likelihood ratios, so rare and common features compare, and 0 if the two disagree.
A larger pattern has the score of its weakest pair.

Invariant: no pattern outscores its pairs, and these are prevalent if it is. So the best score that a whole search would
find in shuffled data is that of the best prevalent pair, and a shuffle need only count pairs. The same holds for the
worst, and the greater of the two in size counts, so that attraction and avoidance share one allowance for error.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, changes
from trodden.core.colocations.recount import NamedPatterns
from trodden.core.colocations.results import Colocations, SearchInput
from trodden.core.colocations.shuffles import LabelledPlaces, Labels, PairCounter, labelled_places
from trodden.core.colocations.sites import InstanceLayout
from trodden.core.colocations.space import hashes_of
from trodden.core.colocations.witness import WitnessCounter
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.jit import inline, kernel

LEVEL = 0.05
MOST_FEATURES = 3000
"""Each shuffle fills a matrix of all pairs."""
_SHUFFLES_PER_RECOUNT, _FEWEST_RECOUNTS = 10, 5
_NEVER_CERTAIN = 1e-9


@dataclass(frozen=True, eq=False)
class PairTest:
    """What the shuffles say of each pair. The matrices are indexed by the layout's numbers of two features."""

    layout: InstanceLayout
    labelled: LabelledPlaces
    seed: int
    shuffles: int
    p_values: Floats
    avoidance: Floats
    """The score of the pairs that are significantly below chance, as a positive number; else 0."""
    expected: Floats

    @staticmethod
    def of(source: SearchInput, layout: InstanceLayout, needed: Ints, executor: SearchExecutor) -> PairTest:
        query, totals = source.query, layout.sites.totals
        if np.count_nonzero(totals) > MOST_FEATURES:
            raise UsageError(f"significance takes up to {MOST_FEATURES:,} features; choose some with where")
        labelled = labelled_places(source, layout, executor)
        counter = PairCounter(labelled, totals.size)
        needed = np.where(totals >= query.min_instances, needed, totals + 1)
        scores, sums = np.zeros((2, totals.size, totals.size))
        extremes, labellings = np.zeros(query.significance + 1), range(query.significance + 1)
        for first in labellings[:: counter.batch]:
            numbers = labellings[first : first + counter.batch]
            counts = counter.counts([_labelling(labelled, query.seed, number) for number in numbers], executor)
            _score_pairs(counts, first, totals, needed, counter.chances(totals), scores, sums, extremes)
        scores, sums = scores + scores.T, sums + sums.T
        avoidance = -scores * (_p_values(-scores, extremes[1:]) <= LEVEL)
        expected = sums / query.significance
        return PairTest(
            layout, labelled, query.seed, query.significance, _p_values(scores, extremes[1:]), avoidance, expected
        )

    def are_significant(self, patterns: Codes) -> Mask:
        flags = np.ones(len(patterns), np.bool_)
        for one, other in combinations(patterns.T, 2):
            flags &= self.p_values[one, other] <= LEVEL
        return flags

    def added_to(self, result: Colocations, executor: SearchExecutor) -> Colocations:
        """Add `expected`, `excess`, `p_value` and `verdict` to each pattern, and the notes that explain them."""
        named = result.patterns["features"].to_pylist()
        sizes = np.array(list(map(len, named)), np.int64)
        expected, p_values, avoiding = np.zeros(sizes.size), np.zeros(sizes.size), {}
        for size in np.unique(sizes).tolist():
            rows = np.flatnonzero(sizes == size)
            patterns = np.array([[self.layout.numbers[name] for name in named[row]] for row in rows.tolist()])
            firsts, seconds = np.triu_indices(size, 1)
            pairs = patterns[:, firsts], patterns[:, seconds]
            p_values[rows], expected[rows] = self.p_values[pairs].max(axis=1), self.expected[pairs][:, 0]
            avoidance = self.avoidance[pairs]
            for at in np.flatnonzero(avoidance.any(axis=1)).tolist():
                own, pair = named[rows[at]], avoidance[at].argmax()
                avoiding[rows[at]] = f"{own[firsts[pair]]} and {own[seconds[pair]]} avoid each other"
        if (larger := np.flatnonzero(sizes > 2)).size:
            expected[larger] = self._mean_prevalences([named[row] for row in larger.tolist()], executor)
        excess = (result.patterns["prevalence"].to_numpy() - expected).round(6) + 0.0
        p_values[excess <= 0] = 1
        verdicts = [
            avoiding.get(row, "more than chance" if p_value <= LEVEL else "may be chance")
            for row, p_value in enumerate(p_values.tolist())
        ]
        columns = {"expected": expected.round(6), "excess": excess, "p_value": p_values}
        table = result.patterns
        for name, column in (columns | {"verdict": pa.array(verdicts, pa.string())}).items():
            table = table.append_column(name, [column])
        share = _coincident_share(self.labelled.instances)
        coincident = f"{share:.1%} of the instances are at the very position of an instance of another feature."
        notes = [coincident] if share >= 0.001 else []
        if 1 / (self.shuffles + 1) > LEVEL:
            notes.append(f"With so few shuffles no p_value can reach {LEVEL}; try significance = 99.")
        elif named and p_values.min() > LEVEL:
            notes.append("None of these is more prevalent than a search of shuffled features would find by chance.")
        extra = {**result.extra, "coincident_share": share}
        return replace(result, patterns=table, notes=(*result.notes, *notes), extra=extra)

    def _mean_prevalences(self, patterns: list[list[str]], executor: SearchExecutor) -> Floats:
        """Recount patterns in the first few shuffles. Each costs about a search, and a mean needs no more of them."""
        named = NamedPatterns(patterns, self.layout)
        count = max(min(self.shuffles, _FEWEST_RECOUNTS), self.shuffles // _SHUFFLES_PER_RECOUNT)

        def recounted(number: int) -> Floats:
            sites = self.labelled.sites(_labelling(self.labelled, self.seed, number), named.features)
            alone = SearchExecutor(1)
            alone.flag = executor.flag
            return named.prevalences(WitnessCounter(sites), alone)

        sums, numbers = np.zeros(len(patterns)), range(1, count + 1)
        for first in range(0, count, executor.threads):
            for prevalences in executor.map(recounted, numbers[first : first + executor.threads]):
                sums += prevalences
        return sums / count


def _labelling(labelled: LabelledPlaces, seed: int, number: int) -> Labels:
    """Return the true labels for 0, and else a shuffle with a seed of its own, so that batches change nothing."""
    if not number:
        return labelled.features
    return np.random.default_rng([seed, number]).permutation(labelled.features)


def _p_values(scores: Floats, best_of_shuffles: Floats) -> Floats:
    as_high = best_of_shuffles.size - np.searchsorted(np.sort(best_of_shuffles), scores)
    return (as_high + 1) / (best_of_shuffles.size + 1)


@kernel
def _score_pairs(
    counts: Codes,
    first: int,
    totals: Ints,
    needed: Ints,
    chances: Floats,
    scores: Floats,
    sums: Floats,
    extremes: Floats,
) -> None:
    """Score the prevalent pairs of labellings `first` and on, and write each one's greatest absolute score.

    `scores` gets those of the true labels, and `sums` the prevalences of the shuffles, both below the diagonal.
    """
    for a in range(totals.size):
        for at in range(counts.shape[1]):
            number = first + at
            for b in range(a):
                if not counts[a, at, b]:
                    continue
                of_a, of_b = counts[a, at, b], counts[b, at, a]
                if number:
                    sums[a, b] += min(of_a / totals[a], of_b / totals[b])
                if of_a < needed[a] or of_b < needed[b]:
                    continue
                one, other = _surprise(of_a, totals[a], chances[b]), _surprise(of_b, totals[b], chances[a])
                score = math.copysign(math.sqrt(max(one * other, 0.0)), one)
                extremes[number] = max(extremes[number], abs(score))
                if not number:
                    scores[a, b] = score


@inline
def _surprise(count: int, total: int, chance: float) -> float:
    """Return the binomial log-likelihood ratio of `count` in `total`, negative if that is less than `chance` gives."""
    share, bounded = count / total, min(max(chance, _NEVER_CERTAIN), 1 - _NEVER_CERTAIN)
    ratio = count * math.log(share / bounded)
    if count < total:
        ratio += (total - count) * math.log((1 - share) / (1 - bounded))
    return ratio if share > bounded else -ratio


def _coincident_share(instances: Columns) -> float:
    """Return the share of instances that are at exactly the position of an instance of another feature."""
    keys = [instances[name] for name in ("north", "east", "spherical")]
    hashes = hashes_of(np.column_stack([*keys, np.zeros(keys[0].size)]))
    order = np.argsort(hashes)
    moved = changes(hashes[order])
    positions = np.cumsum(moved)
    shared = np.zeros(positions[-1] + 1, np.bool_)
    shared[positions[changes(instances["feature"][order]) & ~moved]] = True
    return float(shared[positions].mean())
