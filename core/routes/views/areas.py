"""What `starts_with`, `contains` and `ends_with` stand for in a view, and the travel that passes there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trodden.core.answering.columns import is_id, row_with_id
from trodden.core.arrays import Floats, Ints, Mask, changes
from trodden.core.errors import UsageError, suggest
from trodden.core.jit import kernel
from trodden.core.routes.ids import STOP
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.base import position_in
from trodden.core.routes.places.sphere import to_points
from trodden.core.routes.views.clusters import Stops
from trodden.core.routes.views.landmarks import Landmarks
from trodden.core.routes.views.timeline import Moments, Timeline
from trodden.core.window.snapshot import Snapshot

_MOST_SUGGESTED = 20


@dataclass(frozen=True, eq=False)
class Area:
    """Circles, each of which may be narrowed to an outline within it; or a given place."""

    name: str
    centres: Floats
    radii: Floats
    outlines: tuple[bytes | None, ...] = (None,)
    place: int = -1
    stop: int = -1
    """Set if the area is a stop, to which journeys belong by their halts and not by distance."""

    @staticmethod
    def named(
        option: str, text: str, snapshot: Snapshot[RouteSettings], query: RouteQuery, stops: Callable[[], Stops]
    ) -> "Area":
        """Read a given place, a zone, a label, `lat,lon`, or the id of a stop. `option` is for the error."""
        landmarks, near, nowhere = (
            Landmarks.of(snapshot.settings),
            np.array([query.near], float),
            np.full((1, 3), np.nan),
        )
        if (place := snapshot.names("place").code_of(text)) >= 0:
            return Area(text, nowhere, near, place=place)
        if shapes := [shape for shape, name in zip(*landmarks, strict=True) if name == text]:
            from trodden.core.routes.places.labels import circles_around

            return Area(text, *circles_around(shapes, query.near))
        if position := position_in(text):
            return Area(text, to_points(position["lat"], position["lon"]), near)
        found = stops()
        if (stop := row_with_id(STOP, found.hashes, text)) >= 0:
            name = found.names(np.array([stop]))[0]
            place = snapshot.names("place").code_of(name) if np.isnan(found.centres[stop, 0]) else -1
            return Area(name, found.centres[[stop]], near, place=place, stop=stop)
        if not snapshot.events and (not landmarks.names or is_id(STOP, text)):  # events may yet bring it
            return Area(text, nowhere, near)
        places = np.unique(found.timeline.fixes.columns.get("place", np.zeros(0, np.int32))).tolist()
        known = {*landmarks.names, *(snapshot.names("place")[code] for code in places if code >= 0)}
        hint = f"; {suggest(text, known, _MOST_SUGGESTED)}" if known else ""
        raise UsageError(f"{option} must be a place, a label, the id of a stop or lat,lon, not {text!r:.80}{hint}")

    def holds(self, timeline: Timeline, moments: Moments) -> Mask:
        if self.place >= 0:
            return np.asarray(timeline.codes("place", moments.rows) == self.place)
        points, inside = timeline.positions(moments), np.zeros(moments.rows.size, np.bool_)
        for centre, radius, outline in zip(self.centres, self.radii, self.outlines, strict=True):
            within = np.flatnonzero(np.linalg.norm(points - centre, axis=1) <= radius)
            inside[within[_touch(outline, points[within], points[within])]] = True
        return inside

    def is_passed(self, timeline: Timeline, start: Moments, end: Moments) -> Mask:
        """Flag the pieces of travel that come into the area."""
        steps = np.unique(self._near_steps(timeline)[0])
        last = end.rows if self.place >= 0 else end.rows - (end.times == timeline.times[end.rows])
        return np.asarray(np.searchsorted(steps, last, side="right") > np.searchsorted(steps, start.rows))

    def approaches(self, timeline: Timeline) -> Moments:
        """Return the nearest approach of each unbroken run of steps that come into the area, in order."""
        steps, shares, metres = self._near_steps(timeline)
        if self.place >= 0:
            return timeline.at(steps)
        runs = np.cumsum(np.diff(steps, prepend=-2) > 1)
        order = np.lexsort((metres.round(2), runs))
        nearest = order[changes(runs[order])]
        steps, shares, times = steps[nearest], shares[nearest], timeline.times
        return Moments(
            steps + (shares == 1), times[steps] + (shares * (times[steps + 1] - times[steps])).astype(np.int64)
        )

    def _near_steps(self, timeline: Timeline) -> tuple[Ints, Floats, Floats]:
        """Return the steps on the move that come into the area, how far along each it is nearest, and how near."""
        points = timeline.points
        if self.place >= 0:
            rows = np.flatnonzero(timeline.codes("place", np.arange(len(points))) == self.place)
            return rows, np.zeros(rows.size), np.zeros(rows.size)
        moves, parts = np.ones(len(points), np.bool_), []
        moves[timeline.leg_ends] = False
        for centre, radius, outline in zip(self.centres, self.radii, self.outlines, strict=True):
            found = np.empty((len(points), 3))
            found = found[: _find_near_steps(points, moves, np.ascontiguousarray(centre), radius, found)]
            steps = found[:, 0].astype(np.int64)
            parts.append(found[_touch(outline, points[steps], points[steps + 1])])
        found = np.concatenate(parts)
        steps, shares, metres = found[np.argsort(found[:, 0], kind="stable")].T
        return steps.astype(np.int64), shares, metres


def _touch(outline: bytes | None, starts: Floats, ends: Floats) -> Mask:
    if outline is None:
        return np.ones(len(starts), np.bool_)
    from trodden.core.routes.places.labels import lines_touch

    return lines_touch(outline, starts, ends)


def passages(timeline: Timeline, first: Area, second: Area) -> tuple[Moments, Moments]:
    """Return the start and end of each passage: an approach to one area that is followed by one to the other."""
    starts, ends = first.approaches(timeline), second.approaches(timeline)
    both = Moments(*map(np.concatenate, zip(ends, starts, strict=True)))
    order = np.lexsort((both.times, both.rows))  # at one moment an end comes first, so that laps of a loop count
    both, is_end = both.take(order), order < ends.rows.size
    legs = np.searchsorted(timeline.leg_ends, both.rows)
    chosen = np.flatnonzero(~is_end[:-1] & is_end[1:] & (legs[:-1] == legs[1:]))
    return both.take(chosen), both.take(chosen + 1)


@kernel
def _find_near_steps(points: Floats, moves: Mask, centre: Floats, radius: float, found: Floats) -> int:
    """Write a row for each step that comes within the radius: the step, the share of it, and the metres."""
    count = 0
    for step in range(moves.size):
        if moves[step]:
            along = length = away = 0.0
            for axis in range(3):
                to_centre, ahead = centre[axis] - points[step, axis], points[step + 1, axis] - points[step, axis]
                along, length, away = along + to_centre * ahead, length + 1.0 * ahead * ahead, away + to_centre**2
            share = min(max(along / length, 0.0), 1.0) if length else 0.0
            square = away - 2 * share * along + share * share * length
            if square <= radius * radius:
                found[count, 0], found[count, 1], found[count, 2] = step, share, np.sqrt(max(square, 0.0))
                count += 1
    return count
