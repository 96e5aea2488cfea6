"""Each device's tracks end to end, cut into journeys and the halts between them.

Layout: `fixes` are the tracks of tracks.py, sorted by device name and time, so any piece of travel is a range of rows.
Step i is the line from row i to the next. A leg is a longest run of steps on the move. It is a journey if it gets far
enough from its start, and otherwise a part of a halt.

Invariant: nothing here depends on the order in which events arrived, or on a query's filters. Those choose among
journeys and halts afterwards, and so never cut one short.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import (
    Codes,
    Columns,
    Floats,
    Ints,
    Mask,
    Runs,
    absent,
    changes,
    concat_rows,
    starts_of,
    take_rows,
)
from trodden.core.executor import SearchExecutor
from trodden.core.jit import kernel, unsigned
from trodden.core.routes.frequent import is_asked_for, time_bounds
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.sphere import distance
from trodden.core.routes.tracks import TRACKS
from trodden.core.routes.trips import CUT, MOVING, OPEN, SILENCE, STAY, TRIP
from trodden.core.routes.visits import events_of, last_rows_until
from trodden.core.times import DAY, FOREVER, HOUR, MINUTE, NO_TIME
from trodden.core.window.snapshot import Snapshot

# How much is read around a time range, for the journeys and stays that reach over its ends.
_READ_BEFORE, _READ_AFTER = DAY, 7 * DAY
# A silence is on the move if it is at most this long, and the device then covered at least this many km/h.
_ON_THE_MOVE = ((HOUR, 3), (12 * HOUR, 25))
_JOURNEY_RADII = 2  # a journey gets further than this many times `stay_radius`
# A device idles at an end of its journey if it stays within this share of `stay_radius` for at least this long.
_IDLE_RADII, _LEAST_IDLE = 1 / 3, MINUTE
_UNCOPIED = ("x", "y", "z", "dropped")


class Moments(NamedTuple):
    """Some points in time on a timeline, each with the last row that is not after it."""

    rows: Ints
    times: Ints

    def take(self, chosen: Ints | Mask) -> "Moments":
        return Moments(self.rows[chosen], self.times[chosen])


class Journeys(NamedTuple):
    first: Ints
    last: Ints
    """Rows of the timeline."""
    departure: Ints
    arrival: Ints
    """The same without the idling at either end. Journeys are timed by these."""
    origin: Ints
    destination: Ints
    """Numbers of halts. A journey that is still under way has the destination -1."""
    ended_by: Ints


class Halts(NamedTuple):
    """The times for which a device was at one spot, in rows of the timeline."""

    first: Ints
    last: Ints
    spot: Ints
    """The row that has its position: its first stay, or else its first row."""
    follows_halt: Mask
    """Whether the halt before is the same device's, with no journey between."""


@dataclass(frozen=True, eq=False)
class Timeline:
    fixes: Runs
    """With `points` in place of x, y and z."""
    settings: RouteSettings
    newest: int

    @staticmethod
    def of(
        snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor, name: str = "timeline"
    ) -> "Timeline":
        """Return the timeline around the query's time range. The snapshot keeps the last one of each `name`."""
        since, until = _read_range(snapshot, query)

        def is_wanted(tracks: Columns) -> Mask:
            return np.asarray((tracks["last"] >= since) & (tracks["time"] <= until) & (tracks["serial"] >= 0))

        def make() -> Timeline:
            tracks = snapshot.between(since, until).table_parts(TRACKS, executor)
            return Timeline(_in_order(tracks, snapshot, is_wanted), snapshot.settings, snapshot.newest or 0)

        return snapshot.remembered(name, (since, until), make)

    @staticmethod
    def of_stretches(snapshot: Snapshot[RouteSettings], serials: Ints, executor: SearchExecutor) -> "Timeline":
        """Return the timeline of some stretches alone, in which no journey is under way."""
        parts = snapshot.only(serials).table_parts(TRACKS, executor)
        fixes = _in_order(parts, snapshot, lambda tracks: np.isin(tracks["serial"], serials))
        return Timeline(fixes, snapshot.settings, FOREVER // 2)

    @staticmethod
    def for_period(
        snapshot: Snapshot[RouteSettings], query: RouteQuery, current: RouteQuery, executor: SearchExecutor
    ) -> "Timeline":
        """Return the timeline of `query`, which may be an earlier period, and keep that of `current` beside it."""
        is_same = _read_range(snapshot, query) == _read_range(snapshot, current)
        return Timeline.of(snapshot, query, executor, "timeline" if is_same else "earlier timeline")

    @property
    def times(self) -> Ints:
        return self.fixes["time"]

    @property
    def points(self) -> Floats:
        return self.fixes["points"]

    def codes(self, column: str, rows: Ints) -> Codes:
        """Return the `trip` or `place` of some rows, or -1."""
        return self.fixes[column][rows] if column in self.fixes.columns else np.full(rows.size, -1, np.int32)

    def at(self, rows: Ints) -> Moments:
        return Moments(rows, self.times[rows])

    def moments(self, serials: Ints, times: Ints) -> Moments:
        """Find moments of the stretches with these serial numbers."""
        tracks = self._by_serial[np.searchsorted(self.fixes.origins[self._by_serial], serials)]
        return Moments(last_rows_until(self.fixes, tracks, times), times)

    def positions(self, moments: Moments) -> Floats:
        return self._interpolated(self.points, moments, self._shares(moments)[:, None])

    def metres(self, start: Moments, end: Moments) -> Floats:
        before, after = (self._interpolated(self.along, moments, self._shares(moments)) for moments in (start, end))
        return after - before

    def events(self, moments: Moments) -> Columns:
        """Return the time, device and annotations at some moments."""
        return take_rows(events_of(self.fixes), moments.rows) | {"time": moments.times}

    def is_asked_for(self, moments: Moments, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> Mask:
        """Flag the moments that the query's time range, `device` and `where` let through."""
        events = self.events(moments)
        return is_asked_for(events, snapshot.names("device"), query) & snapshot.matches(events)

    def endings(self, rows: Ints) -> Ints:
        """Return what ends the travel at each of these rows, as one of ENDINGS."""
        then, trip = self.fixes["then"][rows].astype(np.int64), self.codes("trip", rows)
        is_last = ~self._same("device", rows)
        then[(then == SILENCE) & (trip >= 0) & (is_last | ~self._same("trip", rows))] = TRIP
        then[self._is_cut(rows)] = CUT
        last = np.flatnonzero(is_last)
        then[last[self.newest - self.times[rows[last]] <= self.patience(rows[last])]] = OPEN
        return then

    def patience(self, rows: Ints) -> Ints:
        """Return for how long a silence after each of these rows leaves its travel under way."""
        # A device that has missed its next fixes for as long as a stay has far more often parked than met a tunnel.
        gap, last_step = self.settings.trip_gap, self.times[rows] - self.times[np.maximum(rows - 1, 0)]
        return np.minimum(np.maximum(self.settings.stay or gap, 2 * last_step), gap)

    @cached_property
    def along(self) -> Floats:
        """The metres up to each row. Steps are rounded to 1/64 m, so that the sums are exact wherever they start."""
        along = np.zeros(self.fixes.rows)
        _add_up_steps(self.points, along)
        return along

    @cached_property
    def leg_ends(self) -> Ints:
        """The last row of each leg."""
        rows = np.flatnonzero(self.fixes["then"] != MOVING)
        after = self._next(rows)
        metres, gap = self._apart(rows, after), self.times[after] - self.times[rows]
        is_fast = [(gap <= longest) & (metres * HOUR >= kmh * 1000.0 * gap) for longest, kmh in _ON_THE_MOVE]
        goes_on = (self.fixes["then"][rows] != STAY) & self._same("device", rows) & self._same("trip", rows)
        goes_on &= (gap > 0) & (metres > self.settings.stay_radius) & np.logical_or.reduce(is_fast)
        return np.compress(~(goes_on | self._is_cut(rows)), rows)

    @property
    def journeys(self) -> Journeys:
        return self._journeys_and_halts[0]

    @property
    def halts(self) -> Halts:
        return self._journeys_and_halts[1]

    @cached_property
    def _journeys_and_halts(self) -> tuple[Journeys, Halts]:
        """Read the first and the last row of each leg in turn, and start a new halt wherever the device has moved.

        Of a device with a stroll at home, a drive to work and a stroll there, the six ends of legs get the halts
        0 0, 0 1, 1 1. Only the drive is a journey, and its two numbers are its origin and destination.
        """
        last, radius = self.leg_ends, self.settings.stay_radius
        first = np.append(0, last + 1)[:-1]
        direct = self._apart(first, last)
        is_far = direct > _JOURNEY_RADII * radius
        # Indoors a phone's position strays by a kilometre and comes back, so a round trip must also take some time.
        back, away = first[~is_far], np.zeros(last.size - np.count_nonzero(is_far))
        _add_time_away(self.points, self.times, back, last[~is_far], _JOURNEY_RADII * radius, away)
        is_far[~is_far] = away > np.where(self.codes("trip", back) < 0, self.settings.stay / 2, 0)
        is_journey = is_far | ((self.codes("place", first) >= 0) & (first < last))
        ended_by = self.endings(last)
        is_open, parks = is_journey & (ended_by == OPEN), self.fixes["then"][last] == STAY
        is_new_device, before = changes(self.fixes["device"][first]), np.maximum(first - 1, 0)
        is_elsewhere = self.codes("place", first) != self.codes("place", before)
        is_elsewhere |= ~np.roll(parks, 1) & (self._apart(before, first) > radius)

        def by_end(at_first: np.ndarray, at_last: np.ndarray) -> np.ndarray:
            return np.stack([at_first, at_last], axis=1).reshape(-1)

        nowhere = np.zeros(last.size, np.bool_)
        opens = by_end(is_new_device | is_elsewhere, is_journey | (parks & (direct > radius)))
        is_kept = ~by_end(nowhere, is_open)
        numbers = np.where(is_kept, np.cumsum(opens & is_kept) - 1, -1)
        rows, opens, stays = by_end(first, last)[is_kept], opens[is_kept], by_end(nowhere, parks)[is_kept]
        spot, stays = rows[opens], np.flatnonzero(stays)
        departure, arrival, may_idle = first.copy(), last.copy(), is_far & (self.codes("trip", first) < 0)
        departure[may_idle] = self._past_idling(first[may_idle], 1, last[may_idle])
        may_idle &= ~is_open
        arrival[may_idle] = self._past_idling(last[may_idle], -1, departure[may_idle])
        stays = stays[changes(numbers[is_kept][stays])]
        spot[numbers[is_kept][stays]] = rows[stays]
        since, until = by_end(first, arrival)[is_kept][opens], by_end(departure, last)[is_kept][np.roll(opens, -1)]
        halts = Halts(since, until, spot, ~by_end(is_new_device, is_journey)[is_kept][opens])
        columns = first, last, departure, arrival, numbers[::2], numbers[1::2], ended_by
        return Journeys(*(column[is_journey] for column in columns)), halts

    def _past_idling(self, ends: Ints, step: int, limits: Ints) -> Ints:
        """Walk inwards from ends of legs while the device idles, as a tracker does before it sleeps."""
        rows = ends.copy()
        _walk_while_near(self.points, rows, step, limits, _IDLE_RADII * self.settings.stay_radius)
        return np.where(np.abs(self.times[rows] - self.times[ends]) >= _LEAST_IDLE, rows, ends)

    @cached_property
    def _by_serial(self) -> Ints:
        return np.argsort(self.fixes.origins)

    def _next(self, rows: Ints) -> Ints:
        return np.minimum(rows + 1, self.fixes.rows - 1)

    def _same(self, column: str, rows: Ints) -> Mask:
        """Flag the rows that are followed by one with the same value."""
        same: Mask = rows + 1 < self.fixes.rows
        if column in self.fixes.columns:
            same &= self.fixes[column][rows] == self.fixes[column][self._next(rows)]
        return same

    def _is_cut(self, rows: Ints) -> Mask:
        """Flag the rows at which a stretch ends on the move, though the next follows without a silence (cuts.py)."""
        then, after = self.fixes["then"], self._next(rows)
        gap = self.times[after] - self.times[rows]
        is_cut: Mask = (then[rows] == SILENCE) & (then[rows - 1] == MOVING) & self._same("device", rows)
        for column in self.fixes.columns.keys() & {"trip", "place"}:
            is_cut &= (self.codes(column, rows) < 0) & self._same(column, rows)
        return is_cut & (gap > 0) & (gap <= self.settings.trip_gap)

    def _apart(self, rows: Ints, others: Ints) -> Floats:
        steps = (self.points.take(rows, axis=0) - self.points.take(others, axis=0)).astype(np.float64)
        apart: Floats = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        return apart

    def _shares(self, moments: Moments) -> Floats:
        """Return how much of its step lies before each moment."""
        start = self.times[moments.rows]
        shares: Floats = np.maximum(moments.times - start, 0) / np.maximum(
            self.times[self._next(moments.rows)] - start, 1
        )
        return shares

    def _interpolated(self, values: Floats, moments: Moments, shares: Floats) -> Floats:
        here, after = (values.take(rows, axis=0) for rows in (moments.rows, self._next(moments.rows)))
        return np.where(shares > 0, here + shares * np.subtract(after, here, dtype=np.float64), here)


def _read_range(snapshot: Snapshot[RouteSettings], query: RouteQuery) -> tuple[int, int]:
    """Widen the time range to whole days, so that one timeline serves many queries."""
    since, until = time_bounds(query)
    since, until = since // DAY * DAY - _READ_BEFORE, until // DAY * DAY + DAY + _READ_AFTER
    return NO_TIME if since <= (snapshot.oldest or 0) else since, FOREVER if until >= (snapshot.newest or 0) else until


def _in_order(parts: list[Runs], snapshot: Snapshot[RouteSettings], is_wanted: Callable[[Columns], Mask]) -> Runs:
    """Join the wanted tracks in the order of device and time, copying each row once.

    `is_wanted` gets the first row of each track, with its stretch's `serial` number and its `last` time.
    """
    parts = parts or [_no_tracks()]
    tracks = concat_rows(list(map(_first_rows, parts)))

    def ranks(column: str) -> Codes:
        codes = tracks[column][wanted] if column in tracks else np.full(wanted.size, -1)
        return np.append(snapshot.names(column).ranks, -1).take(codes)

    wanted = np.flatnonzero(is_wanted(tracks))
    order = wanted[np.lexsort((ranks("trip"), tracks["time"][wanted], 2 * ranks("device") + (ranks("place") >= 0)))]
    starts, targets = starts_of(tracks["rows"][order]), np.full(tracks["rows"].size, -1)
    targets[order] = starts[:-1]
    types = {name: values.dtype for part in parts for name, values in part.columns.items() if name not in _UNCOPIED}
    columns: Columns = {name: np.empty(starts[-1], dtype) for name, dtype in types.items()}
    points = np.empty((starts[-1], 3), np.float32)
    for part, own in zip(parts, np.split(targets, np.cumsum(list(map(len, parts)))), strict=False):
        _copy_points(part["x"], part["y"], part["z"], part.starts, own, points)
        for name, values in columns.items():
            source = part[name] if name in part.columns else absent(values.dtype, part.rows)
            _copy_runs(source.view(np.uint8), part.starts, own, values.itemsize, values.view(np.uint8))
    return Runs(columns | {"points": points}, starts, tracks["serial"][order])


def _no_tracks() -> Runs:
    types = {"time": np.int64, "device": np.int32, "then": np.int8} | dict.fromkeys("xyz", np.float32)
    return Runs(
        {name: np.zeros(0, dtype) for name, dtype in types.items()}, np.zeros(1, np.int64), np.zeros(0, np.int64)
    )


def _first_rows(tracks: Runs) -> Columns:
    sorting: Columns = {name: tracks[name] for name in ("time", "device", "trip", "place") if name in tracks.columns}
    more = {"last": tracks["time"][tracks.starts[1:] - 1], "serial": tracks.origins, "rows": tracks.lengths}
    return take_rows(sorting, tracks.starts[:-1]) | more


@kernel
def _copy_runs(source: NDArray[np.uint8], starts: Ints, targets: Ints, width: int, out: NDArray[np.uint8]) -> None:
    """Copy each run, with rows of `width` bytes, to its target row, unless that is -1."""
    for run, target in enumerate(targets):
        if target >= 0:
            own, to = source[starts[run] * width : starts[run + 1] * width], out[target * width :]
            for at in range(own.size):
                to[at] = own[at]


@kernel
def _copy_points(x: Floats, y: Floats, z: Floats, starts: Ints, targets: Ints, points: NDArray[np.float32]) -> None:
    for run, target in enumerate(targets):
        for at in range(starts[run + 1] - starts[run] if target >= 0 else 0):
            row, to = unsigned(starts[run] + at), unsigned(target + at)
            points[to, 0], points[to, 1], points[to, 2] = x[row], y[row], z[row]


@kernel
def _add_up_steps(points: Floats, along: Floats) -> None:
    total = 0
    for row in range(along.size - 1):
        step = distance(points, unsigned(row), unsigned(row + 1))
        total += int(step * 64.0 + 0.5) if step == step else 0
        along[unsigned(row + 1)] = total / 64


@kernel
def _walk_while_near(points: Floats, rows: Ints, step: int, limits: Ints, radius: float) -> None:
    for at, start in enumerate(rows):
        while rows[at] != limits[at] and distance(points, start, rows[at] + step) <= radius:
            rows[at] += step


@kernel
def _add_time_away(points: Floats, times: Ints, first: Ints, last: Ints, radius: float, away: Floats) -> None:
    """Add up for how long each leg is further than the radius from its start, as if that distance changed evenly."""
    for leg in range(first.size):
        before = 0.0
        for row in range(first[leg] + 1, last[leg] + 1):
            now = distance(points, first[leg], row)
            low, high, before = min(before, now), max(before, now), now
            if high > radius:
                away[leg] += (times[row] - times[row - 1]) * (1.0 if low > radius else (high - radius) / (high - low))
