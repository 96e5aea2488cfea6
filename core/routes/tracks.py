"""Tracks: all that is kept of the points themselves, whatever the places are. They are prepared on first use.

Each trip is simplified by the Douglas-Peucker algorithm with the synchronised distance (TD-TR; Meratnia and de By,
"Spatiotemporal compression techniques for moving point objects", 2004), so a track keeps times as well as shape.

Layout: one run for each stretch, and a row for each fix that is kept. It has `time`, `x`, `y`, `z`, the event's
`device`, `trip` and annotations, and `then`: MOVING, STAY, JUMP or SILENCE, for what lies between it and the next row.
A stay is two rows, its arrival and its last point, and the arrival is moved to the stay's centre. A stay that spans
stretches is such a pair in each. Where events name places, a row is an arrival, with `place` and NaN for a position.
With a road map, the points are those of the matched line, each with the `street` that leads on from it.
`dropped` counts the points left out before the next row, which tells a straight road from a gap between fixes.

Invariant: at the time of any point of a trip, the line between the rows around it is within TOLERANCE of that point,
except next to a moved arrival. The annotations of a point of a trip are those of the last row not after it.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Columns, Floats, Ints, Mask, Runs, changes, starts_of
from trodden.core.events import is_annotation
from trodden.core.jit import inline, kernel, unsigned, widened
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.given import arrivals
from trodden.core.routes.places.models import streets_of
from trodden.core.routes.trips import MOVING, SILENCE, SLICE_EVENTS, STAY, Travel, travel
from trodden.core.window.tables import Table

if TYPE_CHECKING:
    from trodden.core.routes.roads.streets import Lines

TOLERANCE = 10.0  # metres
_ROAD_TOLERANCE = 2.0  # a matched line has no noise, and should keep its corners
_LONGEST_SPAN = 128  # points; bounds the algorithm's worst case, which is quadratic


class _Track(NamedTuple):
    points: Ints
    """The point of the `Travel` that each row is, or -1."""
    rows: Ints
    """The event that it belongs to."""
    times: Ints
    axes: NDArray[np.float32]
    then: NDArray[np.int8]
    dropped: NDArray[np.uint8]


def _tracks(stretches: Runs, settings: RouteSettings) -> Runs:
    if "place" not in stretches.columns or not (is_given := stretches["place"][stretches.starts[:-1]] >= 0).any():
        return _located(stretches, settings)
    given = _given(stretches.where(is_given))
    return given if is_given.all() else Runs.concat([_located(stretches.where(~is_given), settings), given])


# Every answer on roads says how much of its trips is matched.
TRACKS = Table("tracks", _tracks, SLICE_EVENTS, with_units=lambda settings: bool(settings.roads))


def _given(stretches: Runs) -> Runs:
    rows, opens = arrivals(stretches)
    then = np.where(np.roll(opens, -1), SILENCE, MOVING).astype(np.int8)
    return _as_tracks(
        stretches,
        rows,
        np.full((3, rows.size), np.nan, np.float32),
        then,
        place=stretches["place"][rows],
        dropped=np.zeros(rows.size, np.uint8),
    )


def _located(stretches: Runs, settings: RouteSettings) -> Runs:
    more: Columns = {}
    travelled, tolerance = travel(stretches, settings), TOLERANCE
    if streets := streets_of(settings):
        from trodden.core.routes.roads.matcher import matched_travel

        drawn, times, fixes = streets.driven(matched_travel(stretches, settings), travelled.times)
        travelled, more, tolerance = _along(travelled, drawn, times, fixes), {"street": drawn.streets}, _ROAD_TOLERANCE
    keep = travelled.opens | (travelled.then != MOVING)
    for values in more.values():
        keep |= changes(values)
    for name in filter(is_annotation, stretches.columns):
        keep |= changes(np.nan_to_num(stretches[name][travelled.rows], nan=np.inf))
    _simplify(travelled.points, travelled.times, tolerance, keep)
    kept = np.flatnonzero(keep)
    room = kept.size + travelled.stays.last_rows.size
    points, rows, times = (np.empty(room, np.int64) for _ in range(3))
    axes, then, dropped = np.empty((3, room), np.float32), np.empty(room, np.int8), np.empty(room, np.uint8)
    used = slice(_write_track(travelled, kept, stretches["time"], _Track(points, rows, times, axes, then, dropped)))
    more = {name: np.where(points[used] < 0, -1, values[points[used]]) for name, values in more.items()}
    more |= {"time": times[used], "dropped": dropped[used]}
    return _as_tracks(stretches, rows[used], axes[:, used], then[used], **more)


def _along(travelled: Travel, drawn: "Lines", times: Ints, fixes: Ints) -> Travel:
    """Put the matched lines in place of the points. Each new point belongs to the last of the `fixes` before it."""
    opens = np.zeros(fixes.size, np.bool_)
    opens[starts_of(drawn.lengths)[:-1]] = True
    then = np.where(np.roll(opens, -1), travelled.then[fixes], MOVING).astype(np.int8)
    rows, is_inferred = travelled.rows[fixes], travelled.is_inferred[fixes]
    return Travel(rows, drawn.points, times, opens, is_inferred, then, travelled.stays)


def _as_tracks(
    stretches: Runs, rows: Ints, axes: NDArray[np.float32], then: NDArray[np.int8], **more: NDArray[Any]
) -> Runs:
    columns: Columns = {"then": then, **more, **dict(zip("xyz", axes, strict=True))}
    names = [name for name in stretches.columns if name in ("time", "device", "trip") or is_annotation(name)]
    columns |= {name: stretches[name][rows] for name in names if name not in more}
    tracks = Runs(columns, np.searchsorted(rows, stretches.starts), stretches.origins)
    return tracks.where(tracks.lengths > 0)


@kernel
def _write_track(travelled: Travel, kept: Ints, event_times: Ints, track: _Track) -> int:
    """Write the kept points, and the last point of each stay unless a trip starts there. Return how many."""
    count = stay = widened(0)
    for at, point in enumerate(kept):
        following, out = kept[at + 1] if at + 1 < kept.size else travelled.rows.size, unsigned(count)
        _write_point(track, out, travelled.points, unsigned(point))
        track.points[out], track.rows[out], track.times[out] = point, travelled.rows[point], travelled.times[point]
        track.then[out], track.dropped[out] = travelled.then[point], following - point - 1
        count += 1
        if travelled.then[point] == STAY:
            _write_point(track, out, travelled.stays.centres, unsigned(stay))
            last = travelled.stays.last_rows[stay]
            if last == travelled.rows[point]:
                track.then[out] = SILENCE
            elif following == travelled.rows.size or travelled.rows[following] != last:
                _write_point(track, unsigned(count), travelled.stays.last_points, unsigned(stay))
                track.points[count], track.rows[count], track.times[count] = -1, last, event_times[last]
                track.then[count], track.dropped[count] = SILENCE, 0
                count += 1
            stay += 1
    return count


@inline
def _write_point(track: _Track, row: int, points: Floats, point: int) -> None:
    track.axes[0, row], track.axes[1, row], track.axes[2, row] = points[point, 0], points[point, 1], points[point, 2]


@kernel
def _simplify(points: Floats, times: Ints, tolerance: float, keep: Mask) -> None:
    """Flag as many points as are needed between those that are flagged already, of which the last must be one."""
    first, waiting, ends = widened(0), 0, np.empty(_LONGEST_SPAN, np.int64)  # the flagged ones ahead, the nearest last
    while first < keep.size - 1:
        if not waiting:
            last = first + 1
            while not keep[unsigned(last)] and last - first < _LONGEST_SPAN:
                last += 1
            keep[last], ends[0], waiting = True, last, 1
        worst = _worst_between(points, times, unsigned(first), unsigned(ends[waiting - 1]), tolerance)
        if worst:
            keep[worst], ends[waiting], waiting = True, worst, waiting + 1
        else:
            first, waiting = ends[waiting - 1], waiting - 1


@inline
def _worst_between(points: Floats, times: Ints, first: int, last: int, tolerance: float) -> int:
    """Return the point that is farthest from where an even pace would put it, or 0 if all are within the tolerance."""
    worst, greatest, pace = widened(0), tolerance**2, 1 / (times[last] - times[first])
    x, y, z = points[first, 0], points[first, 1], points[first, 2]
    dx, dy, dz = (points[last, 0] - x) * pace, (points[last, 1] - y) * pace, (points[last, 2] - z) * pace
    for row in range(widened(first) + 1, widened(last)):
        at = unsigned(row)
        time = times[at] - times[first]
        off = (x + time * dx - points[at, 0]) ** 2 + (y + time * dy - points[at, 1]) ** 2
        off += (z + time * dz - points[at, 2]) ** 2
        worst, greatest = row if off > greatest else worst, max(greatest, off)
    return worst
