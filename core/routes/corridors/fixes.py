"""The fixes of one query's trips, end to end.

A track has lost the fixes that lay on a straight line. Some are put back, so that every fix here is a spot that the
trip really passed, and between two of them nothing is known.

Invariant: `order` has the trips by a hash of their own times and positions. The first few of any set are
therefore a fair sample, which does not depend on how the events arrived.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Floats, Ints, Mask, Runs, spans, starts_of
from trodden.core.jit import inline, kernel, unsigned
from trodden.core.routes.corridors.lines import Line
from trodden.core.routes.ids import trip_hashes
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.sphere import apart, distance
from trodden.core.routes.trips import MOVING
from trodden.core.routes.visits import last_rows_until

Points = NDArray[np.float32]
_PUT_BACK_EVERY = 80  # metres at resolution 9
_PROBES = np.linspace(0, 1, 13)  # shares of a line
_LEAST_ROOM = 2**16  # fixes
_PIECES = 4
_Box = tuple[np.float32, ...]
_NO_BOX: _Box = (np.float32(np.inf),) * 3 + (np.float32(-np.inf),) * 3


class Fixes(NamedTuple):
    points: Points
    times: Ints
    travelled: Points
    """The metres since the trip's first fix, from fix to fix."""
    starts: Ints
    """Trip t has the fixes `starts[t]:starts[t + 1]`."""
    longest_step: Floats
    boxes: Points
    """By trip: the least x, y and z of its fixes, and the greatest."""
    piece_boxes: Points
    """The same for each of the few equal pieces of a trip."""
    trips: Ints
    """By trip: its number among the query's trips, or -1 if it is no longer one of them."""
    is_cut: Mask
    """By trip: whether the device was on the move before its start, and after its end, as at a turn."""
    hashes: Ints
    order: Ints
    ranks: Ints
    """By trip: its place in `order`, which has only the query's trips."""

    @staticmethod
    def of(trips: Runs, tracks: Sequence[Runs], settings: RouteSettings) -> "Fixes":
        """`tracks` are the parts of that table, which is too large to be joined first."""
        order, every = np.argsort(hashes := trip_hashes(trips)), settings.scaled(_PUT_BACK_EVERY)
        origins, bounds = trips.origins[order], np.stack([trips.heads["start"], trips.heads["end"]], axis=1)[order]
        counts, is_cut = np.zeros(order.size, np.int64), np.zeros((order.size, 2), np.bool_)
        by_origin, found = np.argsort(origins, kind="stable"), []
        in_order = origins[by_origin]
        for part in tracks:
            low, high = (np.searchsorted(in_order, part.origins, side) for side in ("left", "right"))
            own, numbers = by_origin[spans(low, high - low)], np.repeat(np.arange(len(part)), high - low)
            start, end = bounds[own].T.copy()
            first, last = last_rows_until(part, numbers, start), last_rows_until(part, numbers, end)
            is_cut[own, 0] = (part["then"][first - 1] == MOVING) | (start > part["time"][first])
            is_cut[own, 1] = part["then"][last] == MOVING
            track = _Track(part["x"], part["y"], part["z"], part["time"], part["dropped"])
            found.append((track, np.stack([own, first, last, start, end], axis=1)))
            _put_back(*found[-1], every, counts, np.empty((0, 3), np.float32), np.empty(0, np.int64))
        starts = starts_of(counts)
        points, times, ends = _with_room(np.float32, starts[-1], 3), _with_room(np.int64, starts[-1]), starts.copy()
        for track, rows in found:
            _put_back(track, rows, every, ends, points, times)
        return Fixes.of_points(points, times, starts, order, is_cut, hashes[order])

    @staticmethod
    def of_points(points: Points, times: Ints, starts: Ints, trips: Ints, is_cut: Mask, hashes: Ints) -> "Fixes":
        travelled, order, steps = _with_room(np.float32, times.size), np.arange(trips.size), np.zeros(trips.size)
        boxes = np.empty((trips.size, 6), np.float32), np.empty((trips.size, _PIECES, 6), np.float32)
        fixes = Fixes(points, times, travelled, starts, steps, *boxes, trips, is_cut, hashes, order, order)
        _measure(fixes)
        return fixes

    def updated(self, more: "Fixes | None") -> "Fixes | None":
        """Take the trips that have gone out of `order`, and write more after the last, where no one else may have.

        Returns None if there is no room, or if a new trip has the hash of an old one, which leaves their order open.
        """
        fixes, order = self, self.order[self.trips[self.order] >= 0]
        if more:
            places = np.searchsorted(hashes := self.hashes[order], more.hashes)
            if (np.searchsorted(hashes, more.hashes, "right") > places).any():
                return None
            grown: dict[str, Any] = {"starts": np.append(self.starts, self.starts[-1] + more.starts[1:])}
            for name in "points", "times", "travelled":
                grown[name] = getattr(self, name).base[: grown["starts"][-1]]
                if len(grown[name]) < grown["starts"][-1]:
                    return None
                grown[name][self.times.size :] = getattr(more, name)
            for name in "longest_step", "boxes", "piece_boxes", "trips", "is_cut", "hashes":
                grown[name] = np.concatenate([getattr(self, name), getattr(more, name)])
            fixes, order = self._replace(**grown), np.insert(order, places, self.trips.size + more.order)
        ranks = np.full(fixes.trips.size, -1)
        ranks[order] = np.arange(order.size)
        return fixes._replace(order=order, ranks=ranks)

    def near(self, line: Line, at_ends: float, between: float, trips: Ints, most: int | None = None) -> Ints:
        """Return the first of some trips that come near a line's start, some points on it and its end, in that order.

        Near is within so many metres plus the trip's longest step.
        """
        probes, found = line.at(_PROBES * line.metres), np.empty(most or trips.size, np.int64)
        return found[: _near(self, probes, at_ends, between, trips, found)]


class _Track(NamedTuple):
    x: Points
    y: Points
    z: Points
    times: Ints
    dropped: NDArray[np.uint8]


def _with_room(dtype: type[np.generic], rows: int, *shape: int) -> NDArray[Any]:
    """Return the start of a longer array. The rest takes no memory until it is written."""
    return np.empty((rows + max(rows // 4, _LEAST_ROOM), *shape), dtype)[:rows]


@kernel
def _put_back(track: _Track, rows: Ints, every: float, ends: Ints, points: Points, times: Ints) -> None:
    """Move each trip's end on by its fixes, and write them if there is room.

    `rows` has a trip's number, its first and last row in the track, and when it starts and ends.
    """
    for at in range(len(rows)):
        trip, first, last, start, end = rows[at, 0], rows[at, 1], rows[at, 2], rows[at, 3], rows[at, 4]
        count = ends[trip]
        for number in range(first, last + 1):
            row = unsigned(number)
            after = unsigned(number + (track.dropped[row] > 0))
            x, y, z = track.x[after] - track.x[row], track.y[after] - track.y[row], track.z[after] - track.z[row]
            parts = min(int(track.dropped[row]), int(math.sqrt(x * x + y * y + z * z) / every)) + 1
            if not times.size and first < number < last:
                count += parts
                continue
            for part in range(parts):
                share = part / parts
                time = track.times[row] + int(share * (track.times[after] - track.times[row]))
                if start <= time <= end:
                    if times.size:
                        fix = unsigned(count)
                        times[fix], points[fix, 0] = time, track.x[row] + share * x
                        points[fix, 1], points[fix, 2] = track.y[row] + share * y, track.z[row] + share * z
                    count += 1
        ends[trip] = count


@kernel
def _measure(fixes: Fixes) -> None:
    points = fixes.points
    for trip in range(fixes.trips.size):
        start, size, travelled, longest = fixes.starts[trip], fixes.starts[trip + 1] - fixes.starts[trip], 0.0, 0.0
        whole = _NO_BOX
        for piece in range(_PIECES):
            box = _NO_BOX
            for fix in range(start + size * piece // _PIECES, start + size * (piece + 1) // _PIECES):
                step, at = distance(points, max(fix - 1, start), fix), unsigned(fix)
                travelled, longest = travelled + step, max(longest, step)
                x, y, z = points[at, 0], points[at, 1], points[at, 2]
                fixes.travelled[at], box = travelled, _around(box, (x, y, z, x, y, z))
            whole = _around(whole, box)
            for side in range(6):
                fixes.piece_boxes[trip, piece, side], fixes.boxes[trip, side] = box[side], whole[side]
        fixes.longest_step[trip] = longest


@inline
def _around(a: _Box, b: _Box) -> _Box:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3]), max(a[4], b[4]), max(a[5], b[5])


@inline
def after_metres(travelled: Points, fix: int, end: int, metres: float) -> int:
    """Return the first later fix by which the trip may have gone this far, or `end`."""
    far = travelled[unsigned(fix)] + metres - 1  # less a metre for rounding
    fix += 1
    while fix < end and travelled[unsigned(fix)] < far:
        fix += 1
    return fix


@kernel
def _near(fixes: Fixes, probes: Floats, at_ends: float, between: float, trips: Ints, found: Ints) -> int:
    count, boxes = 0, fixes.boxes
    west, east, south, north, low, high = math.inf, -math.inf, math.inf, -math.inf, math.inf, -math.inf
    for row in range(len(probes)):
        west, south, low = min(west, probes[row, 0]), min(south, probes[row, 1]), min(low, probes[row, 2])
        east, north, high = max(east, probes[row, 0]), max(north, probes[row, 1]), max(high, probes[row, 2])
    for trip in trips:
        outside = max(boxes[trip, 0] - west, boxes[trip, 1] - south, boxes[trip, 2] - low)
        outside = max(outside, east - boxes[trip, 3], north - boxes[trip, 4], high - boxes[trip, 5])
        if outside > max(at_ends, between) + fixes.longest_step[trip]:
            continue
        if not _pieces_come_near(fixes, trip, probes, at_ends, between):
            continue
        fix, end = fixes.starts[trip], fixes.starts[trip + 1]
        for row in range(len(probes)):
            reach = (between if 0 < row < len(probes) - 1 else at_ends) + fixes.longest_step[trip]
            while fix < end:
                away = apart(fixes.points, fix, probes, row)
                if away <= reach:
                    break
                fix = after_metres(fixes.travelled, fix, end, away - reach)
            if fix == end:
                break
        if fix < end:
            found[count] = trip
            count += 1
            if count == found.size:
                break
    return count


@inline
def _pieces_come_near(fixes: Fixes, trip: int, probes: Floats, at_ends: float, between: float) -> bool:
    """Do `_near`'s test with boxes in place of fixes. That rules out most trips, and reads far less memory."""
    boxes, piece = fixes.piece_boxes, 0
    for row in range(0, len(probes), 3):  # a few are enough
        reach = (between if 0 < row < len(probes) - 1 else at_ends) + fixes.longest_step[trip] + 1  # for rounding
        while True:
            squared = 0.0
            for axis in range(3):
                value = probes[row, axis]
                squared += max(boxes[trip, piece, axis] - value, value - boxes[trip, piece, 3 + axis], 0.0) ** 2
            if squared <= reach * reach:
                break
            piece += 1
            if piece == _PIECES:
                return False
    return True
