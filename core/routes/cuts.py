"""Where a track is cut into stretches, so that a new point costs the same however long its device has been going.

Three rules cut, each within what the one before leaves:

1. A silence ends a trip anyway.
2. A track that never rests is cut once in each period of two days. Its turns depend on all those before them, so no cut
   could leave its trips as they are, and this one is part of what a trip is. It goes where the device gets least far.
3. The middle of a calm stay is no part of any trip.

Invariant: the cuts of rule 2 depend only on the points of their period, and those of rule 3, which depend on the order
of arrival, change no trip. A period that has room for a cut by rule 3 gets none by rule 2, so the window, which may
have cut it there, never needs to see such a period whole.
"""

import math

import numpy as np

from trodden.core.arrays import Columns, Floats, Ints, Mask, changes
from trodden.core.jit import inline, kernel
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.sphere import EARTH_RADIUS, to_points
from trodden.core.routes.trips import LONGEST_OUTLIER, CleaningThresholds, finds_stays
from trodden.core.times import DAY, FOREVER, MINUTE

_METRES_PER_DEGREE = EARTH_RADIUS * math.pi / 180 * 1.001  # never an underestimate, in any direction
_SHORTEST_PERIOD = 2 * DAY
_LEAST_AROUND = 10 * MINUTE


def reach(settings: RouteSettings) -> int:
    """Return how many microseconds away a point can change a cut at a silence or in a stay."""
    return min(4 * max(settings.trip_gap, settings.stay), FOREVER)


def cut_period(settings: RouteSettings) -> int:
    return min(max(_SHORTEST_PERIOD, 4 * reach(settings)), FOREVER)


def stretch_starts(events: Columns, partition_keys: Ints, settings: RouteSettings) -> Mask:
    """Flag the events at which a track is cut. Marked trips and given places are cut only at silences."""
    times, opens = events["time"], changes(partition_keys)
    opens[1:] |= np.diff(times) > settings.trip_gap
    if "lat" not in events:
        return opens

    def tracks() -> Ints:
        starts = np.append(np.flatnonzero(opens), times.size)
        return np.stack([starts[:-1], starts[1:]], axis=1)[finds_stays(events, starts)]

    lat, lon, period, ranges = events["lat"], events["lon"], cut_period(settings), tracks()
    limits = CleaningThresholds.of(settings), reach(settings), period
    first_periods, last_periods = times[ranges.T - np.array([[0], [1]])] // period
    for track in (long := np.flatnonzero(last_periods - first_periods > 1)):
        start, end = ranges[track]
        borders = np.arange(first_periods[track] + 1, last_periods[track] + 1) * period
        rows = (start + np.searchsorted(times[start:end], borders)).tolist()
        for border, own in zip(borders.tolist(), map(slice, rows, rows[1:]), strict=False):
            if settings.stay and _has_calm_stay(lat[own], lon[own], times[own], *limits):
                continue
            if cut := _stillest(to_points(lat[own], lon[own]), times[own] - border, period, settings):
                opens[own.start + cut] = True
    if settings.stay:
        _cut_calm_stays(lat, lon, times, tracks() if long.size else ranges, *limits, opens)
    return opens


def _stillest(points: Floats, times: Ints, period: int, settings: RouteSettings) -> int | None:
    """Return the point, in the middle half of a period, around which the device gets least far: in a wait or a turn.

    Return None for a voyage, which ends at least half as far from its start as it has travelled.
    """

    def apart(rows: Ints | slice, others: Ints | slice) -> Floats:
        metres: Floats = np.sqrt(np.square(points[rows] - points[others]).sum(axis=1))
        return metres

    if 2 * math.dist(points[0], points[-1]) > apart(slice(-1), slice(1, None)).sum():
        return None
    rows = 1 + np.flatnonzero((period // 4 <= times[:-1]) & (times[:-1] < times[1:]) & (times[1:] < period // 4 * 3))
    around = max(settings.stay, _LEAST_AROUND)
    before, after = np.searchsorted(times, times[rows] - around) - 1, np.searchsorted(times, times[rows] + around)
    perimeters = apart(before, rows) + apart(rows, after) + apart(after, before)
    return int(rows[perimeters.round().argmin()])


@inline
def _is_single(times: Ints, row: int, period: int) -> bool:
    """Tell whether a point has a time of its own, and both its neighbours are in its period."""
    before, after = times[row - 1], times[row + 1]
    return bool(before < times[row] < after and before // period == after // period)


@inline
def _may_jump(lat: Floats, lon: Floats, times: Ints, row: int, thresholds: CleaningThresholds) -> bool:
    step = abs(lat[row] - lat[row - 1]) + abs(lon[row] - lon[row - 1])
    return bool(step * _METRES_PER_DEGREE > thresholds.max_speed * (times[row] - times[row - 1]))


@inline
def _fits(high: float, wide: float, thresholds: CleaningThresholds) -> bool:
    """Tell whether the diagonal of a box, in degrees, is within the stay radius."""
    return high**2 + wide**2 <= (thresholds.stay_radius / _METRES_PER_DEGREE) ** 2


@kernel
def _has_calm_stay(
    lat: Floats, lon: Floats, times: Ints, thresholds: CleaningThresholds, reach: int, period: int
) -> bool:
    """Tell whether any run of a period's points is as calm and as long as the two sides of a cut in a stay must be.

    The shortest such run from `first` is read backwards, so that one point that does not fit rules out all before it.
    """
    first = last = 1
    while True:
        last = max(last, first + 2 * LONGEST_OUTLIER + 1)
        while last < times.size - 1 and times[last] - times[first] < 2 * thresholds.stay:
            last += 1
        if last >= times.size - 1:
            return False
        row, south, north, west, east = last, lat[last], lat[last], lon[last], lon[last]
        while (
            _is_single(times, row, period)
            and _fits(north - south, east - west, thresholds)
            and times[last + 1] - times[row] <= 2 * reach
        ):
            if row == first:
                return True
            is_jump, row = _may_jump(lat, lon, times, row, thresholds), row - 1
            if is_jump:
                break
            south, north = min(south, lat[row]), max(north, lat[row])
            west, east = min(west, lon[row]), max(east, lon[row])
        first = row + 1


@kernel
def _cut_calm_stays(
    lat: Floats,
    lon: Floats,
    times: Ints,
    ranges: Ints,
    thresholds: CleaningThresholds,
    reach: int,
    period: int,
    opens: Mask,
) -> None:
    """Cut where both sides are, on their own, a stay too long to be an outlier, with no ties or jumps in it.

    `ranges` has the first and end row of each track. The points since `calm_from` fit in a box whose diagonal is
    within the stay radius. Once they make a stay, `middle` is set after them, and a second stay confirms it as a cut.
    """
    for track in range(len(ranges)):
        cut, end = ranges[track, 0], ranges[track, 1]
        calm_from = middle = -1
        south = north = west = east = 0.0
        for row in range(cut + 1, end - 1):
            if times[end - 1] - times[row] <= reach:
                break
            south, north = min(south, lat[row]), max(north, lat[row])
            west, east = min(west, lon[row]), max(east, lon[row])
            if times[row] - times[cut] <= reach or not _is_single(times, row, period):
                calm_from = -1
            elif (
                calm_from < 0
                or not _fits(north - south, east - west, thresholds)
                or _may_jump(lat, lon, times, row, thresholds)
            ):
                calm_from, middle = row, -1
                south, north, west, east = lat[row], lat[row], lon[row], lon[row]
            else:
                side = calm_from if middle < 0 else middle
                if times[row + 1] - times[side] > reach:
                    calm_from = -1
                elif row - side >= LONGEST_OUTLIER and times[row] - times[side] >= thresholds.stay:
                    if middle >= 0:
                        opens[middle] = True
                        cut, calm_from = middle, -1
                    middle = row + 1
