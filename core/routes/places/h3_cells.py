"""H3 cells as places, with the steps that make the trips on one road pass through the same cells.

NFTM takes trips of places as given. Real fixes are sparse and noisy, so four steps of our own come before it:

- Fill: sample the line between two fixes, so that each cell of a trip touches the one before.
- Turns: split a trip at its farthest point when it comes back to a cell, so that a shuttle is a trip each way.
- Smooth: drop a cell if the cells before and after it touch or are the same.
- Align: a road along a cell border sends some trips through A-B-C and others through A-B'-C. Count all such corners,
  and give each trip the commonest middle cell. This depends on the other trips, so it is done for each query.

Layout: the first three steps write one row of `_Entered` for each cell entered, and then choose among those rows.
Alignment keeps a linked list of corners for each first cell.

Invariant: alignment changes no trip's length, times, first cell or last cell, and does not depend on the trips' order.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs, numbered
from trodden.core.jit import helper, inline, kernel, unsigned, widened
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.base import PlaceModel, Places
from trodden.core.routes.places.h3_lattice import (
    canonical_key,
    cell_centres,
    face_frames,
    face_key,
    h3_names,
    keys_around,
    nearest_face,
    touching_distance,
)
from trodden.core.routes.places.sphere import distance, to_points
from trodden.core.routes.trips import travel
from trodden.core.routes.visits import Visits, located_trips
from trodden.core.times import MINUTE, seconds

# In metres at resolution 9.
_FILL = 3000
_SAMPLE_EVERY = 100  # under the shortest edge of any cell, so that the next sample's cell always touches
_TURN = 500
_FILL_ANY_WITHIN = 6 * MINUTE  # by default, so that a fast vehicle with a fix every five minutes keeps its trip

_FINEST_SETTLED = 10  # finer cells tell apart more than the simplified tracks do
_ALIGNMENT_ROUNDS = 2
# The columns of a corner: from one cell through MIDDLE to LAST, seen COUNT times. NEXT is that cell's next corner.
_MIDDLE, _LAST, _COUNT, _NEXT = range(4)

_SPARSE_SECONDS = 180
_SPARSE_ADVICE = "resolution = 8 suits fixes that are minutes apart, with fill = 15km if they are 5 minutes or more."


class H3Cells(PlaceModel):
    """A key is one of h3_lattice.py."""

    def __init__(self, settings: RouteSettings) -> None:
        self._settings, self._resolution = settings, settings.resolution

    def visits(self, stretches: Runs) -> Runs:
        travelled = travel(stretches, self._settings)
        visits = cell_visits(travelled.points, travelled.times, travelled.opens, travelled.is_inferred, self._settings)
        return located_trips(stretches, travelled, visits)

    def locate(self, event: Columns) -> Ints:
        point, opens = to_points(event["lat"], event["lon"]), np.ones(1, np.bool_)
        return cell_visits(point, np.zeros(1, np.int64), opens, ~opens, self._settings).keys

    def centres(self, keys: Ints) -> Floats:
        return cell_centres(keys, self._resolution)

    def names(self, keys: Ints) -> list[str]:
        return h3_names(self.centres(keys), self._resolution)

    def order(self, keys: Ints) -> Ints:
        """Sort from south to north."""
        by_key = np.argsort(keys)
        return by_key[np.argsort(self.centres(keys)[by_key, 2], kind="stable")]

    def meant_by_position(self, keys: Ints, position: Columns) -> Mask:
        """Flag the position's cell or, failing that, those that touch it, where alignment may have moved the road."""
        own = self.locate(position)
        return np.isin(keys, own if own[0] in keys else keys_around(own, self._resolution))

    def is_cell(self, keys: Ints) -> Mask:
        return np.ones(keys.size, np.bool_)

    def neighbours(self, keys: Ints) -> Codes:
        around = keys_around(keys, self._resolution).reshape(-1)
        numbers: Codes = pc.index_in(around, pa.array(keys)).fill_null(-1).to_numpy()
        return numbers.reshape(-1, 6)

    def settles(self) -> bool:
        return self._resolution <= _FINEST_SETTLED

    def along(self, points: Floats, metres: Floats) -> tuple[Ints, Floats]:
        """Take the line for a trip that makes a millimetre a microsecond."""
        even = np.linspace(0, metres[-1], int(4 * metres[-1] / self._settings.scaled(_SAMPLE_EVERY)) + 2)
        samples, opens = np.stack([np.interp(even, metres, axis) for axis in points.T], axis=1), even == 0
        settings = replace(self._settings, fill=None) if self._settings.fill else self._settings
        visits = cell_visits(samples, (even * 1000).astype(np.int64), opens, np.zeros_like(opens), settings)
        return visits.keys, visits.times / 1000

    def align(self, visited: Codes, starts: Ints, places: Places, voters: int) -> None:
        corners = np.empty((visited.size, 4), np.int32)
        for _ in range(_ALIGNMENT_ROUNDS):
            first_corner = np.full(len(places), -1, np.int32)
            _count_corners(visited, starts[: voters + 1], places.is_cell, first_corner, corners)
            _take_commonest(visited, starts, places.centres, first_corner, corners)

    def why_no_trips(self) -> str:
        settings = self._settings
        return (
            "There are no trips: no device changed cells without a silence, a stay or a jump "
            f"(trip_gap {seconds(settings.trip_gap)} s, stay {seconds(settings.stay)} s, "
            f"max_speed {settings.max_speed:g} km/h). If fixes are kilometres apart, raise fill."
        )

    def notes(self, trips: Runs) -> tuple[str, ...]:
        if self._resolution <= 8 or "fix_seconds" not in trips.heads:
            return ()
        apart = float(np.median(np.nan_to_num(trips.heads["fix_seconds"])))
        if apart < _SPARSE_SECONDS:
            return ()
        return (f"These fixes are about {apart / 60:.0f} minutes apart: {_SPARSE_ADVICE}",)


class _Entered(NamedTuple):
    """Like `Visits`, with `backs` for times and entries: the share of the step to the fix that is still to go."""

    keys: Ints
    fixes: Ints
    backs: Floats
    opens: Mask


def cell_visits(points: Floats, times: Ints, opens: Mask, finds_turns: Mask, settings: RouteSettings) -> Visits:
    """Fill, split at turns and smooth. Each array has a row for each point."""
    fill, sample_every = settings.fill or settings.scaled(_FILL), settings.scaled(_SAMPLE_EVERY)
    samples = np.empty(times.size, np.int64)
    fills_any = np.zeros_like(opens) if settings.fill else np.diff(times, prepend=times[:1]) <= _FILL_ANY_WITHIN
    room = _count_samples(points, opens, fills_any, fill, sample_every, samples)
    entered = _Entered(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room), np.empty(room, np.bool_))
    faces, touching = face_frames(settings.resolution), touching_distance(settings.resolution)
    cells, distinct = numbered(entered.keys[: _enter_cells(faces, 2 * touching, points, samples, entered)])
    firsts = np.flatnonzero(entered.opens[: cells.size])
    # A turning point is in two trips.
    rows, trip_opens = np.empty(2 * cells.size, np.int64), np.zeros(2 * cells.size, np.bool_)
    count = _split_and_smooth(
        cells,
        np.append(firsts, cells.size),
        finds_turns[entered.fixes[firsts]],
        cell_centres(distinct, settings.resolution),
        settings.scaled(_TURN),
        touching,
        np.full(distinct.size, -1),
        rows,
        trip_opens,
    )
    keys, arrivals, fixes = (np.empty(count, np.int64) for _ in range(3))
    visits = Visits(keys, arrivals, np.empty((count, 3)), fixes, trip_opens[:count])
    _write_visits(points, times, entered, rows, visits)
    return visits


@kernel
def _count_samples(
    points: Floats, opens: Mask, fills_any: Mask, fill: float, sample_every: float, samples: Ints
) -> int:
    """Write into how many parts to divide the step to each point, or 0 where a trip starts. Return the total."""
    total = 0
    for row in range(opens.size):
        step = distance(points, max(row - 1, 0), row)
        samples[row] = 0 if opens[row] or (step > fill and not fills_any[row]) else int(step / sample_every) + 1
        total += max(1, samples[row])
    return total


@inline
def _before(points: Floats, row: int, back: float) -> tuple[float, float, float]:
    """Return the position that is a share of the way back from a point to the one before."""
    here, there = unsigned(row), unsigned(max(row - 1, 0))
    x, y, z = points[here, 0], points[here, 1], points[here, 2]
    return x + back * (points[there, 0] - x), y + back * (points[there, 1] - y), z + back * (points[there, 2] - z)


@kernel
def _enter_cells(faces: Floats, margin: float, points: Floats, samples: Ints, entered: _Entered) -> int:
    """Write a row for each sample that opens a trip or is in another cell than the one before. Return how many.

    A cell that is `margin` metres from the edges of its face has only one key, which spares the search for it.
    """
    count = face = key = widened(0)
    from_x = from_y = from_z = leeway = 0.0  # where the face was last looked for
    for row in range(samples.size):
        opens, parts = samples[row] == 0, max(1, samples[row])
        for left in range(parts - 1, -1, -1):
            back, before = left / parts, key
            x, y, z = _before(points, row, back)
            moved = abs(x - from_x) + abs(y - from_y) + abs(z - from_z)
            if moved >= leeway:
                face, leeway = nearest_face(faces, x, y, z)
                from_x, from_y, from_z, moved = x, y, z, 0.0
            on_face = face_key(faces, unsigned(face), x, y, z)
            key = on_face if moved + margin < leeway else canonical_key(faces, on_face)
            # Every sample is written, and overwritten unless it counts. A branch would often be mispredicted.
            at = unsigned(count)
            entered.keys[at], entered.fixes[at], entered.backs[at], entered.opens[at] = key, row, back, opens
            count += opens | (key != before)
    return count


@kernel
def _write_visits(points: Floats, times: Ints, entered: _Entered, rows: Ints, visits: Visits) -> None:
    for at in range(visits.keys.size):
        row = unsigned(rows[at])
        fix, back = entered.fixes[row], entered.backs[row]
        visits.keys[at], visits.fixes[at] = entered.keys[row], fix
        visits.times[at] = times[fix] - int(back * (times[fix] - times[fix - 1]))
        visits.entries[at, 0], visits.entries[at, 1], visits.entries[at, 2] = _before(points, fix, back)
        if visits.opens[at] and not entered.opens[row] and at + 1 < visits.keys.size:
            # A wait at a turning point is no part of the way back.
            visits.times[at] = max(visits.times[at], times[entered.fixes[rows[at + 1]] - 1])


@kernel
def _split_and_smooth(
    cells: Codes,
    starts: Ints,
    finds_turns: Mask,
    centres: Floats,
    turn: float,
    touching: float,
    last_seen: Ints,
    rows: Ints,
    opens: Mask,
) -> int:
    """Write the visits to keep to `rows`, flag those that open a trip, and return how many there are.

    `last_seen` is scratch space, all -1, for the latest visit to each cell.
    """
    count = 0
    for trip in range(starts.size - 1):
        start, end = starts[trip], starts[trip + 1]
        for visit in range(start, end if finds_turns[trip] else start):
            cell = cells[visit]
            farthest, greatest = -1, turn
            for between in range(last_seen[cell] if last_seen[cell] >= start else visit, visit):
                away = distance(centres, cells[between], cell)
                if away > greatest:
                    farthest, greatest = between, away + 1e-3  # on a lattice, distances tie: the first one counts
            if farthest >= 0:
                opens[count] = True
                count += _smooth(cells, start, farthest + 1, centres, touching, rows[count:])
                start = farthest
            last_seen[cell] = visit
        opens[count] = True
        count += _smooth(cells, start, end, centres, touching, rows[count:])
    return count


@helper
def _smooth(cells: Codes, start: int, end: int, centres: Floats, touching: float, kept: Ints) -> int:
    """Write to `kept` the visits of one trip that remain when A-B-A is A and A-B-C is A-C. Return how many."""
    count = 0
    for visit in range(start, end):
        cell = cells[visit]
        while (
            count >= 2 and cells[kept[count - 1]] != cell and distance(centres, cells[kept[count - 2]], cell) < touching
        ):
            count -= 1
        if count == 0 or cells[kept[count - 1]] != cell:
            kept[count] = visit
            count += 1
    return count


@kernel
def _count_corners(visited: Codes, starts: Ints, is_cell: Mask, first_corner: Codes, corners: Codes) -> None:
    """Count each run of three cells in the trips."""
    count = 0
    for trip in range(starts.size - 1):
        if not is_cell[visited[starts[trip]]]:
            continue
        for at in range(starts[trip], starts[trip + 1] - 2):
            cell, middle, last = visited[at], visited[at + 1], visited[at + 2]
            corner = first_corner[cell]
            while corner >= 0 and (corners[corner, _MIDDLE] != middle or corners[corner, _LAST] != last):
                corner = corners[corner, _NEXT]
            if corner >= 0:
                corners[corner, _COUNT] += 1
            else:
                corners[count, _MIDDLE], corners[count, _LAST], corners[count, _COUNT] = middle, last, 1
                corners[count, _NEXT], first_corner[cell] = first_corner[cell], count
                count += 1


@kernel
def _take_commonest(visited: Codes, starts: Ints, centres: Floats, first_corner: Codes, corners: Codes) -> None:
    """Replace each middle cell by the commonest between its neighbours, or the southernmost of those that tie."""
    for trip in range(starts.size - 1):
        for at in range(starts[trip], starts[trip + 1] - 2):
            corner, most = first_corner[visited[at]], 0
            while corner >= 0:
                middle, count = corners[corner, _MIDDLE], corners[corner, _COUNT]
                if corners[corner, _LAST] == visited[at + 2] and (
                    count > most or (count == most and _is_south_of(centres, middle, visited[at + 1]))
                ):
                    visited[at + 1], most = middle, count
                corner = corners[corner, _NEXT]


@inline
def _is_south_of(centres: Floats, a: int, b: int) -> bool:
    return bool(centres[a, 2] < centres[b, 2] or (centres[a, 2] == centres[b, 2] and centres[a, 0] < centres[b, 0]))
