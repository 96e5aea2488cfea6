"""The view `segments`. An item is a pass: the step from one visit of a trip to the next. Its row is the two places."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.answering.columns import nullable, texts_at
from trodden.core.arrays import Floats, Ints, Mask, Runs, numbered, take_rows
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.routes.columns import lines, longitude_of
from trodden.core.routes.frequent import is_asked_for, stretches_in_range, time_bounds
from trodden.core.routes.ids import SEGMENT, hashed, place_hashes
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.base import Places
from trodden.core.routes.places.models import place_model, places_of, streets_of
from trodden.core.routes.places.sphere import to_degrees
from trodden.core.routes.views.counting import Counted, CountingView, Members, Tally
from trodden.core.routes.views.listing import trips_listed
from trodden.core.routes.visits import events_of, no_trips
from trodden.core.times import HOUR, SECOND
from trodden.core.window.snapshot import Snapshot

if TYPE_CHECKING:
    from trodden.core.routes.roads.streets import Lines, Streets

_FREE_FLOWING = 0.1  # the quantile of a segment's times that counts as unhindered
_TERMINUS = 500.0  # metres from an end of its trip within which a vehicle lays over, loads or parks


class SegmentsView(CountingView):
    name, prefix = "segments", SEGMENT
    columns = (
        *("id", "name", "via", "places", "line", "support", "share", "devices"),
        *("km", "seconds", "kmh", "lost_seconds", "hours"),
    )

    def count(
        self, snapshot: Snapshot[RouteSettings], query: RouteQuery, current: RouteQuery, executor: SearchExecutor
    ) -> Counted:
        voters = _trips_during(snapshot, current, executor)
        trips = voters if current is query else Runs.concat([voters, _trips_during(snapshot, query, executor)])
        places, visited = places_of(trips, snapshot)
        places.align(visited, trips.starts, len(voters))
        events = events_of(trips)
        is_pass = is_asked_for(events, snapshot.names("device"), query)
        is_pass[trips.starts[1:] - 1] = False
        is_pass[: 0 if current is query else voters.rows] = False
        firsts, times = np.flatnonzero(is_pass), trips["time"]
        rows, pairs = numbered(visited[firsts].astype(np.int64) << 32 | visited[firsts + 1])
        tails, heads, units = pairs >> 32, pairs & 0xFFFFFFFF, np.repeat(np.arange(len(trips)), trips.lengths)[firsts]
        micros = (times[firsts + 1] - times[firsts]).astype(np.float64)
        tally = Tally(rows.astype(np.int64), pairs.size, units, take_rows(events, firsts), micros)

        def entries(members: Members) -> Floats:
            """Return the median points of entry into both places."""
            medians = np.full((members.size, 2, 3), np.nan)
            for number, axis in enumerate("xyz" if "x" in trips.columns else ""):
                for side in range(2):
                    medians[:, side, number] = members.medians(trips[axis][firsts[members.items] + side])
            return medians

        def along(streets: "Streets", rows: Ints, ends: Floats) -> "Lines":
            keys = places.keys[np.stack([tails[rows], heads[rows]], axis=1).reshape(-1)]
            return streets.through(keys, ends.reshape(-1, 3), np.full(rows.size, 2))[0]

        def described(best: Ints, members: Members) -> dict[str, Any]:
            line, own = entries(members), micros[members.items]
            km, (free, median) = _km(line), members.quantiles(own, [_FREE_FLOWING, 0.5]).T
            delays = np.maximum(own - free[members.rows], 0).round()
            delays[_are_at_an_end(trips, firsts[members.items], units[members.items])] = 0
            lost = np.bincount(members.rows, delays, members.size)
            used, at = np.unique(np.stack([tails[best], heads[best]], axis=1).reshape(-1), return_inverse=True)
            titles = texts_at(_titles(places.take(used)), at)
            lengths, points, via = np.full(best.size, 2), line.reshape(-1, 3), {}
            if streets := streets_of(snapshot.settings):
                drawn = along(streets, best, line)
                lengths, points, km, via = drawn.lengths, drawn.points, drawn.km, {"via": streets.via(drawn)}
            return via | {
                "name": pc.binary_join_element_wise(titles[::2], titles[1::2], " → "),
                "places": pa.FixedSizeListArray.from_arrays(
                    pa.array(places.take(used).names(), pa.string()).take(at), 2
                ),
                "line": lines(lengths, points, np.isnan(km)),
                "km": nullable(km.round(3)),
                "kmh": nullable((km * HOUR / np.where(median > 0, median, np.nan)).round(1)),
                "lost_seconds": (lost / SECOND).round(),
            }

        def allowed() -> Mask:
            chosen = np.ones(pairs.size, np.bool_)
            for option, side in ("starts_with", tails), ("ends_with", heads):
                chosen &= places.meant_by(option, text)[side] if (text := getattr(query, option)) else True
            for text in query.contains:
                chosen &= (meant := places.meant_by("contains", text))[tails] | meant[heads]
            if query.min_km:
                ends, streets = entries(tally.members), streets_of(snapshot.settings)
                chosen &= (along(streets, np.arange(pairs.size), ends).km if streets else _km(ends)) >= query.min_km
            return chosen

        def behind(
            items: Ints, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor
        ) -> Result:
            passes = times[firsts[items]], micros[items]
            return trips_listed(trips.take(units[items]), passes, snapshot, query, executor)

        by_place, count = place_hashes(places), np.count_nonzero(np.bincount(units))
        hashes = hashed(hashed(by_place[tails]) + by_place[heads] + 1)
        return Counted(tally, hashes, int(count), described, behind, longitude_of(places.centres), allowed=allowed)

    def why_none(self, snapshot: Snapshot[RouteSettings]) -> str:
        return place_model(snapshot.settings, snapshot.names("place")).why_no_trips()


def _trips_during(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Runs:
    """Return the trips that are under way at any time from `since` to `until`."""
    trips, (since, until) = stretches_in_range(snapshot, query).units(executor) or no_trips(), time_bounds(query)
    return trips.where((trips.heads["end"] >= since) & (trips.heads["start"] < until))


def _are_at_an_end(trips: Runs, visits: Ints, numbers: Ints) -> Mask:
    """Flag the visits near the first or the last of their trips, which have these numbers. Waits there are no delay."""
    near = np.zeros(visits.size, np.bool_)
    for ends in (trips.starts[:-1], trips.starts[1:] - 1) if "x" in trips.columns else ():
        near |= sum((trips[axis][visits] - trips[axis][ends][numbers]) ** 2 for axis in "xyz") <= _TERMINUS**2
    return near


def _km(ends: Floats) -> Floats:
    km: Floats = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) / 1000
    return km


def _titles(places: Places) -> pa.Array:
    """Call a cell by its position, with its street or label if it has one, and any other place by its name."""
    labels = places.settings.labels.names if places.settings.labels else ()
    hints: list[str | None] = [labels[label] if label >= 0 else None for label in places.labels()]
    if streets := streets_of(places.settings):
        hints = [name or hint for name, hint in zip(streets.names(streets.of_places(places.keys)), hints, strict=True)]
    rows = zip(places.names(), places.is_cell, hints, *to_degrees(places.centres), strict=True)
    titles = [
        f"{hint + ' ' if hint else ''}{lat:.3f},{lon:.3f}" if is_cell else name
        for name, is_cell, hint, lat, lon in rows
    ]
    return pa.array(titles, pa.string())
