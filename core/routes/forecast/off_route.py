"""How unlike the usual ways a journey is, by the length of it that other journeys do not come near.

A sample is off a pair of stops if too few of its latest journeys pass within _TOLERANCE of it. The score is
1 - 2^(-metres / _HALF): it is 0.5 at _HALF metres, however long the rest of the journey is. Where a journey under way
is going is unknown, so it gets the score of the pair from its origin that it fits best.

Layout: the references of pair p are `references.items[starts[p]:starts[p + 1]]`, as pieces of `past`.

Invariant: pairs and references are tried in whatever order is quickest, which changes no score.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.forecast.habits import Habits, finished
from trodden.core.routes.forecast.samples import Samples, nearest
from trodden.core.routes.places.sphere import apart
from trodden.core.routes.views.clusters import Stops
from trodden.core.routes.views.counting import Members
from trodden.core.routes.views.timeline import Timeline

_TOLERANCE = 150.0  # metres
_HALF = 400.0
_SURELY_OFF = 8 * _HALF  # the score is then 1 to two decimals
_FEWEST_REFERENCES = 5
_MOST_REFERENCES = 32
_MANY = 24
"""Among so many references, one alone does not make a way usual."""


class _Asked(NamedTuple):
    """For each way to score."""

    piece: Ints
    own: Ints
    """Its own number among the references, or -1."""
    first: Ints
    end: Ints
    """The range of the pairs that it may belong to."""
    likeliest: Ints
    """The one of them to try first."""


def of_journeys(timeline: Timeline, stops: Stops, rows: Ints) -> Floats:
    """Score the finished journey around each of these rows against the others between its stops. NaN is unknown."""
    first, last, origin, destination = finished(timeline, stops)
    scores, by_row = np.full(rows.size, np.nan), np.argsort(first)
    if not first.size:
        return scores
    around = by_row[np.maximum(np.searchsorted(first[by_row], rows, "right") - 1, 0)]
    pairs, pair_of = np.unique(origin * len(stops) + destination, return_inverse=True)
    is_known = (first[around] <= rows) & (rows < last[around])
    is_known &= np.bincount(pair_of)[pair_of[around]] > _FEWEST_REFERENCES
    asked, at = np.unique(around[is_known], return_inverse=True)
    used, group = np.unique(pair_of[asked], return_inverse=True)
    references = _latest(Members.of(pair_of, pairs.size).take(used), _MOST_REFERENCES)
    needed = np.union1d(asked, references.items)
    samples = Samples.of(timeline.points, timeline.times, timeline.along, first[needed], last[needed])
    references, own = (
        references._replace(items=np.searchsorted(needed, references.items)),
        np.searchsorted(needed, asked),
    )
    scores[is_known] = _scores(samples, _Asked(own, own, group, group + 1, group), samples, references)[at]
    return scores


def of_ways(habits: Habits, ways: Samples, origins: Ints, destinations: Ints) -> Floats:
    """Score journeys under way. Their likeliest destinations only save work."""
    wanted = (origins * len(habits.stops) + more for more in (0, len(habits.stops), np.maximum(destinations, 0)))
    first, end, likeliest = (np.searchsorted(habits.pairs, pairs) for pairs in wanted)
    asked = _Asked(np.arange(origins.size), np.full(origins.size, -1), first, end, np.minimum(likeliest, end - 1))
    return _scores(ways, asked, habits.samples, habits.by_pair)


def _latest(members: Members, most: int) -> Members:
    is_kept = np.arange(members.items.size) - members.starts[members.rows] < most
    return Members(members.items[is_kept], starts_of(np.minimum(np.diff(members.starts), most)))


def _scores(ways: Samples, asked: _Asked, past: Samples, references: Members) -> Floats:
    metres = np.full(asked.piece.size, np.nan)
    _fill_metres_off(ways, asked, past, references, metres)
    scores: Floats = 1 - np.exp2(-metres / _HALF)
    return scores.round(2)


@kernel
def _fill_metres_off(ways: Samples, asked: _Asked, past: Samples, references: Members, metres: Floats) -> None:
    others = np.empty((_MOST_REFERENCES, 2), np.int64)
    for at in range(metres.size):
        first, end, least = asked.first[at], asked.end[at], _SURELY_OFF
        if references.starts[end] - references.starts[first] < _FEWEST_REFERENCES:
            continue
        for turn in range(end - first):
            pair, count = first + (asked.likeliest[at] - first + turn) % (end - first), 0
            for item in range(references.starts[pair], references.starts[pair + 1]):
                if count == _MOST_REFERENCES:
                    break
                other = references.items[item]
                if other != asked.own[at]:
                    others[count, 0], others[count, 1] = other, past.starts[other]
                    count += 1
            needed = 2 if count >= _MANY else 1
            least = _metres_off(ways, asked.piece[at], past, others[:count], needed, least)
            if not least:
                break
        metres[at] = least


@inline
def _metres_off(ways: Samples, piece: int, past: Samples, others: Ints, needed: int, most: float) -> float:
    """Return the length of a piece that fewer than `needed` others come near, or `most` if that is less.

    Each of `others` is a piece of `past`, and the row at which it was last near. Those that were near go first.
    """
    metres = 0.0
    for row in range(ways.starts[piece], ways.starts[piece + 1]):
        matched = 0
        for turn in range(len(others)):
            other, met = others[turn, 0], others[turn, 1]
            first, last, step = past.starts[other], past.starts[other + 1] - 1, past.steps[other]
            reach, met = max(_TOLERANCE, step), min(met + 1, last)
            if apart(past.points, met, ways.points, row) >= reach:
                met = nearest(past.points, first, last, step, ways.points, row, reach, reach / 2)[1]
            if met >= 0:
                others[turn, 0], others[turn, 1] = others[matched, 0], others[matched, 1]
                others[matched, 0], others[matched, 1] = other, met
                matched += 1
                if matched == needed:
                    break
        if matched < needed:
            metres += ways.steps[piece]
            if metres >= most:
                return most
    return metres
