"""From travelled points to visits of cells: fill the gaps, split at turns, smooth."""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import helper, kernel
from trodden.core.routes import lattice
from trodden.core.routes.lattice import nearest_face, rough_key, settled
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.sphere import distance
from trodden.core.runs import numbered

# In metres at resolution 9.
_FILL = 3000
_SAMPLE_EVERY = 100  # under the shortest edge of any cell, so that the next sample's cell always touches
_TURN = 500


class Visits(NamedTuple):
    keys: Ints
    times: Ints
    entries: Floats
    fixes: Ints
    """The travelled point on the way to which, or at which, each was entered."""
    opens: Mask

    def take(self, rows: Ints | Mask | slice, opens: Mask | None = None) -> "Visits":
        opens = self.opens[rows] if opens is None else opens
        return Visits(self.keys[rows], self.times[rows], self.entries[rows], self.fixes[rows], opens)


def cell_visits(points: Floats, times: Ints, opens: Mask, finds_turns: Mask, settings: RouteSettings) -> Visits:
    fill, sample_every = settings.fill or settings.scaled(_FILL), settings.scaled(_SAMPLE_EVERY)
    samples = np.empty(times.size, np.int64)
    room = _count_samples(points, opens, fill, sample_every, samples)
    keys, arrivals, fixes = (np.empty(room, np.int64) for _ in range(3))
    entered = Visits(keys, arrivals, np.empty((room, 3)), fixes, np.empty(room, np.bool_))
    entered = entered.take(slice(_enter_cells(lattice.frames(settings.resolution), points, times, samples, entered)))

    cells, distinct = numbered(entered.keys)
    # A turning point is in two trips.
    rows, trip_opens = np.empty(2 * cells.size, np.int64), np.zeros(2 * cells.size, np.bool_)
    count = _split_and_smooth(
        cells,
        np.append(np.flatnonzero(entered.opens), cells.size),
        finds_turns[entered.fixes[entered.opens]],
        lattice.centres(distinct, settings.resolution),
        settings.scaled(_TURN),
        lattice.touching_distance(settings.resolution),
        np.full(distinct.size, -1),
        rows,
        trip_opens,
    )
    visits = entered.take(rows[:count], trip_opens[:count])
    # A wait at a turning point is no part of the way back.
    turns = np.flatnonzero((visits.opens & ~entered.opens[rows[:count]])[:-1])
    visits.times[turns] = np.maximum(visits.times[turns], times[visits.fixes[turns + 1] - 1])
    return visits


@kernel
def _count_samples(points: Floats, opens: Mask, fill: float, sample_every: float, samples: Ints) -> int:
    """Into how many parts to divide the step to each point; 0 where a trip starts."""
    total = 0
    for row in range(opens.size):
        step = math.inf if opens[row] else distance(points, row - 1, row)
        samples[row] = 0 if step > fill else int(step / sample_every) + 1
        total += max(1, samples[row])
    return total


@kernel
def _enter_cells(faces: Floats, points: Floats, times: Ints, samples: Ints, visits: Visits) -> int:
    count, rough, face = 0, -1, 0
    from_x = from_y = from_z = leeway = 0.0  # where the face was last looked for
    for row in range(samples.size):
        opens, parts = samples[row] == 0, max(1, samples[row])
        for left in range(parts - 1, -1, -1):
            back = left / parts
            x = points[row, 0] + back * (points[row - 1, 0] - points[row, 0])
            y = points[row, 1] + back * (points[row - 1, 1] - points[row, 1])
            z = points[row, 2] + back * (points[row - 1, 2] - points[row, 2])
            if abs(x - from_x) + abs(y - from_y) + abs(z - from_z) >= leeway:
                face, leeway = nearest_face(faces, x, y, z)
                from_x, from_y, from_z = x, y, z
            before, rough = rough, rough_key(faces, face, x, y, z)
            if opens or (rough != before and settled(faces, rough) != visits.keys[count - 1]):
                visits.keys[count], visits.fixes[count], visits.opens[count] = settled(faces, rough), row, opens
                visits.times[count] = times[row] - int(back * (times[row] - times[row - 1]))
                visits.entries[count, 0], visits.entries[count, 1], visits.entries[count, 2] = x, y, z
                count += 1
    return count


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
