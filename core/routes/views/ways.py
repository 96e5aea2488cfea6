"""The ways of a journey: its alternatives, by leader clustering under a monotone Hausdorff distance.

Each journey is resampled at even distances. Two follow one way if each one's samples lie, in order, near the other's
line. Among an even sample of a row's journeys, the one with the most followers leads the first way, and so on.
Every journey of the row then joins the first way that it follows, or else the rest.

Layout: `shapes` has _SAMPLES positions for each journey, grouped by row. A journey of given places has NaN there.

Invariant: a row's ways and its rest share out its journeys, so their shares add up to 1.
"""

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import lists, nullable, quantile_columns
from trodden.core.arrays import Floats, Ints, Mask, changes, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.columns import lines
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.models import streets_of
from trodden.core.routes.places.sphere import to_degrees
from trodden.core.routes.views.counting import Members, Tally
from trodden.core.routes.views.landmarks import Landmarks
from trodden.core.routes.views.listing import Spans
from trodden.core.routes.views.timeline import Timeline

MOST_WAYS = 5
_SAMPLES = 32
_CANDIDATES = 32
_APART, _APART_SHARE = 250.0, 0.04  # ways differ by more than so many metres, and this share of the shorter's length
_MOST_VIA = 3


def way_columns(timeline: Timeline, travel: Spans, members: Members, tally: Tally, query: RouteQuery) -> pa.Array:
    """Return the ways of each row. `travel` is in the order of `members.items`."""
    metres, rows = timeline.metres(travel.start, travel.end), members.rows
    shapes = np.empty((rows.size, _SAMPLES, 3))
    offsets = timeline.along[travel.start.rows] + timeline.metres(timeline.at(travel.start.rows), travel.start)
    _resample(timeline.points, timeline.along, travel.start.rows, travel.end.rows, offsets, metres, shapes)
    leader = np.full(rows.size, -1)
    # The ends of one row's journeys are spread over a stop or an area, which makes no other way.
    _follow_leaders(shapes, metres, members.starts, query.near, np.empty((_CANDIDATES,) * 2, np.bool_), leader)

    def grouped() -> tuple[Ints, Members]:
        """Group by leader. The rest of row r has the key ~r."""
        keys, way_of = np.unique(np.where(leader >= 0, leader, ~rows), return_inverse=True)
        return keys, Members.of(way_of, keys.size)

    keys, ways = grouped()
    is_hidden = ways.distinct(tally.starts["device"][members.items]) < query.min_devices
    leader[ways.items[is_hidden[ways.rows]]] = -1
    keys, ways = grouped()
    row_of = rows[ways.items[ways.starts[:-1]]]
    order = np.lexsort((keys, -np.diff(ways.starts), keys < 0, row_of))
    keys, ways, row_of = keys[order], ways.take(order), row_of[order]

    supports, is_rest, leaders = np.diff(ways.starts), keys < 0, np.maximum(keys, 0)
    seconds = tally.seconds(ways._replace(items=members.items[ways.items]))
    km = np.where(np.isnan(shapes[leaders, 0, 0]), np.nan, ways.medians(metres[ways.items]) / 1000).round(3)
    is_hidden = ways.distinct(tally.starts["device"][members.items]) < query.min_devices
    seconds[is_hidden], km[is_hidden] = np.nan, np.nan
    if query.min_devices > 1:  # one device's own track must not be drawn
        by_sample = shapes[ways.items].reshape(ways.items.size, _SAMPLES * 3).T
        typical = np.stack([ways.medians(values) for values in by_sample], axis=1).reshape(-1, _SAMPLES, 3)
        line = lines(np.full(keys.size, _SAMPLES), typical.reshape(-1, 3), is_rest)
    else:
        typical = shapes[leaders]
        line = lines(*travel.take(leaders).lines(timeline), is_rest)
    own, main, at = np.flatnonzero(~is_rest), None, pa.array(np.cumsum(~is_rest) - 1, mask=is_rest)
    if (streets := streets_of(timeline.settings)) and own.size:
        drawn = streets.snapped(typical[own]) if query.min_devices > 1 else travel.take(keys[own]).on_streets(timeline)
        line, main = lines(drawn.lengths, drawn.points, np.zeros(own.size, np.bool_)).take(at), streets.via(drawn)
    columns = {
        "support": pa.array(supports),
        "share": pa.array(supports / np.diff(members.starts)[row_of]),
        "via": _via(typical[own], row_of[own], main, timeline.settings, query).take(at),
        "line": line,
        "km": nullable(km),
        "seconds": quantile_columns(seconds),
    }
    listed = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    return lists(np.bincount(row_of, minlength=members.size), listed)


def _via(shapes: Floats, row_of: Ints, main: pa.Array | None, settings: RouteSettings, query: RouteQuery) -> pa.Array:
    """Name each way by its `main` streets, or else by up to three landmarks on it.

    One that has neither, or the same as a commoner way of its row, is named by where it is farthest from the others.
    """
    landmarks, farthest = Landmarks.of(settings), np.full(len(shapes), -1)
    passed = landmarks.nearest(shapes.reshape(-1, 3), query.near).reshape(-1, _SAMPLES)
    _find_farthest(shapes, starts_of(np.bincount(row_of)), farthest)
    spots, streets = shapes[np.arange(len(shapes)), farthest], streets_of(settings)
    via: list[list[str]] = main.to_pylist() if main else [[] for _ in shapes]
    street_names = streets.nearest(spots).to_pylist() if streets else [None] * len(shapes)
    (lat, lon), taken = to_degrees(spots), set()
    for way in np.flatnonzero((farthest >= 0) | (passed >= 0).any(axis=1)).tolist():
        names = [landmarks.names[mark] if mark >= 0 else "" for mark in passed[way, changes(passed[way])].tolist()]
        names = [name for name in dict.fromkeys(names) if name not in ("", names[0], names[-1])]
        if len(names) > _MOST_VIA:
            names = [names[len(names) * part // (_MOST_VIA + 1)] for part in range(1, _MOST_VIA + 1)]
        apart = [street_names[way], f"{lat[way]:.4f},{lon[way]:.4f}"] if farthest[way] >= 0 else []
        choices = via[way] or names, *([name] for name in apart if name)
        via[way] = next((choice for choice in choices if choice and (row_of[way], *choice) not in taken), [])
        taken.add((row_of[way], *via[way]))
    return pa.array(via, pa.list_(pa.string()))


@kernel
def _resample(
    points: Floats, along: Floats, first: Ints, last: Ints, offsets: Floats, metres: Floats, shapes: Floats
) -> None:
    for journey in range(first.size):
        row = first[journey]
        for sample in range(_SAMPLES):
            wanted = offsets[journey] + metres[journey] * sample / (_SAMPLES - 1)
            while row < last[journey] and along[row + 1] <= wanted:
                row += 1
            after = min(row + 1, along.size - 1)
            share = (wanted - along[row]) / max(along[after] - along[row], 1e-3)
            for axis in range(3):
                ahead = share * (points[after, axis] - points[row, axis]) if share > 1e-6 else 0.0
                shapes[journey, sample, axis] = points[row, axis] + ahead


@inline
def _square_to_step(shapes: Floats, journey: int, sample: int, other: int, step: int) -> float:
    """Return the squared distance from a sample of one journey to a step of another."""
    along = length = away = 0.0
    for axis in range(3):
        to_sample = shapes[journey, sample, axis] - shapes[other, step, axis]
        ahead = shapes[other, step + 1, axis] - shapes[other, step, axis]
        along, length, away = along + to_sample * ahead, length + ahead * ahead, away + to_sample * to_sample
    share = min(max(along / length, 0.0), 1.0) if length else 0.0
    return away - 2 * share * along + share * share * length


@inline
def _stays_near(shapes: Floats, metres: Floats, journey: int, other: int, apart: float, near: float) -> bool:
    """Tell whether a journey's samples, but for those within `near` of its ends, lie in order along the other."""
    step = 0
    for sample in range(1, _SAMPLES - 1):
        if min(sample, _SAMPLES - 1 - sample) * metres[journey] > near * (_SAMPLES - 1):
            while not _square_to_step(shapes, journey, sample, other, step) <= apart * apart:
                step += 1
                if step == _SAMPLES - 1:
                    return False
    return True


@inline
def _same_way(shapes: Floats, metres: Floats, a: int, b: int, near: float) -> bool:
    apart = max(_APART, _APART_SHARE * min(metres[a], metres[b]))
    return _stays_near(shapes, metres, a, b, apart, near) and _stays_near(shapes, metres, b, a, apart, near)


@kernel
def _follow_leaders(shapes: Floats, metres: Floats, starts: Ints, near: float, same: Mask, leader: Ints) -> None:
    """Write the leader of each journey that follows one. A way needs two journeys, unless its row has only one."""
    for row in range(starts.size - 1):
        start, size = starts[row], starts[row + 1] - starts[row]
        if not metres[start]:
            continue
        count = min(size, _CANDIDATES)
        for a in range(count):
            for b in range(a + 1):
                same[a, b] = same[b, a] = a == b or _same_way(
                    shapes, metres, start + a * size // count, start + b * size // count, near
                )
        for _ in range(MOST_WAYS):
            best, most = -1, min(size, 2) - 1
            for a in range(count):
                followers = 0
                for b in range(count if leader[start + a * size // count] < 0 else 0):
                    followers += same[a, b] and leader[start + b * size // count] < 0
                if followers > most:
                    best, most = start + a * size // count, followers
            if best < 0:
                break
            for journey in range(start, start + size):
                if leader[journey] < 0 and (journey == best or _same_way(shapes, metres, journey, best, near)):
                    leader[journey] = best


@kernel
def _find_farthest(shapes: Floats, starts: Ints, farthest: Ints) -> None:
    """Write the sample at which each way is farthest from the others of its row, if it has others."""
    for row in range(starts.size - 1):
        for way in range(starts[row], starts[row + 1] if starts[row + 1] - starts[row] > 1 else 0):
            greatest = -1.0
            for sample in range(1, _SAMPLES - 1):
                least = np.inf
                for other in range(starts[row], starts[row + 1]):
                    for step in range(_SAMPLES - 1 if other != way else 0):
                        least = min(least, _square_to_step(shapes, way, sample, other, step))
                if least > greatest:
                    farthest[way], greatest = sample, least
