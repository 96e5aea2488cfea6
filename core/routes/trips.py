"""From a device's raw points to its trips: outlier removal, stay detection and trip segmentation.

Outliers are found by a speed filter that judges whole pieces between impossible jumps, so that a burst of bad fixes
goes as one. Stays are found by stay point detection with a time and a distance threshold (Li et al., "Mining user
similarity based on location history", 2008). Unlike there, every point is tried as an anchor and overlapping windows
merge, so a stay does not depend on where the scan began. Its ends are then trimmed to the points near its median.

Layout: `points` has x, y, z in metres and `times` microseconds, a row for each event. The stages never move these:
each shortens an array of row numbers in place.

Invariant: no stage looks beyond its stretch. cuts.py says where a track may be cut for that.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Columns, Floats, Ints, Mask, Runs
from trodden.core.jit import helper, inline, kernel, unsigned, widened
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.sphere import distance, to_points
from trodden.core.routes.quantile import quantile
from trodden.core.times import HOUR
from trodden.core.window.tables import shared_by_tables

ENDINGS = ("moving", "stay", "silence", "jump", "turn", "trip", "open", "where", "cut")
"""What can follow a point, by number. Any but the first ends a trip, and is its `ended_by`."""
MOVING, STAY, SILENCE, JUMP, TURN, TRIP, OPEN, WHERE, CUT = range(len(ENDINGS))

SLICE_EVENTS = 2**15
LONGEST_OUTLIER = 10  # points
_TIES_COMPARED = 8  # bounds the work where very many points have one time


class CleaningThresholds(NamedTuple):
    """The settings in metres and microseconds."""

    max_speed: float
    trip_gap: int
    stay: int
    stay_radius: float

    @staticmethod
    def of(settings: RouteSettings) -> "CleaningThresholds":
        return CleaningThresholds(
            settings.max_speed * 1000 / HOUR, settings.trip_gap, settings.stay, settings.stay_radius
        )


class Stays(NamedTuple):
    """A row for each stay, in order."""

    last_rows: Ints
    """Where its last point is among the events."""
    last_points: Floats
    centres: Floats
    """The median position of its first window."""


class Travel(NamedTuple):
    """The points of some stretches that belong to trips, in order."""

    rows: Ints
    """Where each point is among the events."""
    points: Floats
    times: Ints
    opens: Mask
    """Whether it is the first of a trip."""
    is_inferred: Mask
    """Whether its trip was found from the track, and not marked by a `trip` field."""
    then: NDArray[np.int8]
    """MOVING, or what ends the trip at this point: STAY, JUMP, or SILENCE, as which a stretch's end counts too."""
    stays: Stays
    """One for each STAY in `then`."""


@shared_by_tables
def travel(stretches: Runs, settings: RouteSettings) -> Travel:
    """Find the trips in stretches of events with positions."""
    points, times = to_points(stretches["lat"], stretches["lon"]), stretches["time"]
    is_inferred, thresholds = finds_stays(stretches.columns, stretches.starts), CleaningThresholds.of(settings)
    rows, opens = np.empty(times.size, np.int64), np.zeros(times.size + 1, np.bool_)
    scratch = np.empty(int(stretches.lengths.max(initial=0)))
    then, stays = (
        np.zeros(times.size, np.int8),
        Stays(np.empty(times.size, np.int64), points, np.empty((times.size + 1, 3))),
    )
    count, parked = _travel(points, times, stretches.starts, is_inferred, thresholds, rows, opens, then, stays, scratch)
    stays = Stays(stays.last_rows[:parked], points[stays.last_rows[:parked]], stays.centres[:parked])
    rows, is_inferred = rows[:count], np.repeat(is_inferred, stretches.lengths)
    return Travel(
        rows, points.take(rows, axis=0), times.take(rows), opens[:count], is_inferred[rows], then[:count], stays
    )


def finds_stays(events: Columns, starts: Ints) -> Mask:
    """Flag the stretches in which stays end trips: those with positions and no `trip` field."""
    located: Mask = ~np.isnan(events["lat"][starts[:-1]])
    return located & (events["trip"][starts[:-1]] < 0) if "trip" in events else located


@kernel
def _travel(
    points: Floats,
    times: Ints,
    starts: Ints,
    is_inferred: Mask,
    thresholds: CleaningThresholds,
    rows: Ints,
    opens: Mask,
    then: NDArray[np.int8],
    stays: Stays,
    scratch: Floats,
) -> tuple[int, int]:
    """Write the rows that are travel to `rows`, with their `opens` and `then`. Count them, and the stays."""
    count = parked = 0
    for stretch in range(starts.size - 1):
        track = rows[count:]
        track = track[: _one_per_time(points, times, starts[stretch], starts[stretch + 1], track)]
        track = track[: _without_outliers(points, times, track, thresholds)]
        start = 0
        for end in range(1, track.size + 1):
            if end == track.size or not _joined(points, times, track[end - 1], track[end], thresholds):
                jumps = end < track.size and not _reaches(points, times, track[end - 1], track[end], thresholds)
                run, at, search_from = track[start:end], widened(0), widened(0)
                while at < run.size:  # `rows` is the run's own memory, and is never written ahead of `at`
                    arrival = departure = run.size
                    if thresholds.stay and is_inferred[stretch]:
                        arrival, departure, search_from = _next_stay(
                            points, times, run, search_from, thresholds, stays.centres[parked], scratch
                        )
                    opens[count] = True
                    for moving in range(at, min(arrival + 1, run.size)):
                        rows[count] = run[moving]
                        count += 1
                    then[count - 1] = STAY if arrival < run.size else JUMP if jumps else SILENCE
                    if arrival < run.size:
                        stays.last_rows[parked] = run[min(departure, run.size - 1)]
                        parked += 1
                    at = departure
                start = end
    return count, parked


@inline
def _reaches(points: Floats, times: Ints, a: int, b: int, thresholds: CleaningThresholds) -> bool:
    """Tell whether a device can get from one point to a later one within `max_speed`."""
    return bool(distance(points, a, b) <= thresholds.max_speed * (times[unsigned(b)] - times[unsigned(a)]))


@inline
def _joined(points: Floats, times: Ints, a: int, b: int, thresholds: CleaningThresholds) -> bool:
    """Tell whether there is neither a jump nor a silence between two points."""
    return _reaches(points, times, a, b, thresholds) and bool(times[b] - times[a] <= thresholds.trip_gap)


@helper
def _one_per_time(points: Floats, times: Ints, start: int, end: int, track: Ints) -> int:
    """Write to `track` one row for each time, the one that makes the least detour. Return how many."""
    count = 0
    while start < end:
        later = start + 1
        while later < end and times[later] == times[start]:
            later += 1
        best, least = start, math.inf
        for row in range(start, later if later > start + 1 else start):
            onward = math.inf if later < end else 0.0
            for after in range(later, min(later + _TIES_COMPARED, end)):
                if times[after] == times[later]:
                    onward = min(onward, distance(points, row, after))
            detour = onward + (distance(points, track[count - 1], row) if count else 0.0)
            if detour < least:
                best, least = row, detour
        track[count] = best
        count, start = count + 1, later
    return count


@helper
def _without_outliers(points: Floats, times: Ints, track: Ints, thresholds: CleaningThresholds) -> int:
    """Cut `track` into pieces at its jumps, drop the short ones that are off its way, and return its new length."""
    kept = piece_before = start = 0
    while start < track.size:
        end = start + 1
        while end < track.size and _reaches(points, times, track[end - 1], track[end], thresholds):
            end += 1
        size = end - start
        continues = kept > 0 and _reaches(points, times, track[kept - 1], track[start], thresholds)
        if size > LONGEST_OUTLIER or continues:
            outlier = False
        elif end == track.size:
            outlier = size < piece_before
        elif kept:
            outlier = _reaches(points, times, track[kept - 1], track[end], thresholds)
        else:
            outlier = end + size < track.size
            for at in range(end, end + size):
                outlier = outlier and _reaches(points, times, track[at], track[at + 1], thresholds)
        if not outlier:
            for at in range(start, end):
                track[kept + at - start] = track[at]
            kept += size
            piece_before = piece_before + size if continues else size
        start = end
    return kept


@helper
def _next_stay(
    points: Floats, times: Ints, run: Ints, start: int, thresholds: CleaningThresholds, centre: Floats, scratch: Floats
) -> tuple[int, int, int]:
    """Find the next stay from `start` on, and write the median position of its first window to `centre`.

    Return the positions in `run` of the arrival, the departure, and the first point after the stay's last window.
    Each is `run.size` if there is none. A window runs from its anchor to the first point at least `stay` later.
    """
    first = first_end = last = last_end = -1
    # All points from `pivot` to `seen` are within `spread` of it. By the triangle inequality, that often proves
    # the next anchor's window to be within the radius too, without reading its points again.
    pivot, seen, spread = -1, -1, 0.0
    end = start
    for anchor in range(start, run.size):
        while end < run.size and times[run[end]] - times[run[anchor]] < thresholds.stay:
            end += 1
        if end == run.size or (first >= 0 and anchor > last_end):
            break
        if distance(points, run[anchor], run[end]) > thresholds.stay_radius:
            continue
        while pivot >= 0 and seen < end:
            seen += 1
            spread = max(spread, distance(points, run[pivot], run[seen]))
        if pivot < 0 or distance(points, run[pivot], run[anchor]) + spread > thresholds.stay_radius:
            pivot, seen, spread = anchor, end, _spread(points, run[anchor : end + 1], thresholds.stay_radius)
            if spread > thresholds.stay_radius:
                pivot = -1
                continue
        if first < 0:
            first, first_end = anchor, end
        last, last_end = anchor, end
    if first < 0:
        return run.size, run.size, run.size
    close = thresholds.stay_radius / 3
    window = run[first : first_end + 1]
    centre[0], centre[1], centre[2] = median = _median(points, window, scratch)
    arrival = first + _near(points, window, median, close)[0] if first else 0
    if _spread(points, run[last:], thresholds.stay_radius) <= thresholds.stay_radius:
        return arrival, run.size, run.size
    window = run[last : last_end + 1]
    departure = last + _near(points, window, _median(points, window, scratch), close)[1]
    return arrival, max(arrival + 1, departure), last_end + 1


@helper
def _spread(points: Floats, rows: Ints, limit: float) -> float:
    """Return the greatest distance from the first point, or the first distance that is past the limit."""
    spread = 0.0
    for row in rows:
        spread = max(spread, distance(points, rows[0], row))
        if spread > limit:
            break
    return spread


@helper
def _median_along(points: Floats, rows: Ints, axis: int, scratch: Floats) -> float:
    for at in range(rows.size):
        scratch[at] = points[rows[at], axis]
    return quantile(scratch[: rows.size], 0.5)


@helper
def _median(points: Floats, rows: Ints, scratch: Floats) -> tuple[float, float, float]:
    x, y = _median_along(points, rows, widened(0), scratch), _median_along(points, rows, widened(1), scratch)
    return x, y, _median_along(points, rows, widened(2), scratch)


@helper
def _near(points: Floats, rows: Ints, position: tuple[float, float, float], close: float) -> tuple[int, int]:
    """Return the first and last of the rows that are close to a position, or the ends if none is."""
    x, y, z = position
    first = last = -1
    for at, row in enumerate(rows):
        if (points[row, 0] - x) ** 2 + (points[row, 1] - y) ** 2 + (points[row, 2] - z) ** 2 <= close**2:
            first, last = first if first >= 0 else at, at
    return (first, last) if first >= 0 else (0, rows.size - 1)
