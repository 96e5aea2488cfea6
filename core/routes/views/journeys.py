"""The view `journeys`. An item is a journey, or with `passing` a passage, and its row is the pair of its stops."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.answering.columns import hashed_texts, id_texts, nullable
from trodden.core.arrays import Columns, Floats, Ints, Mask
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.options.base import THRESHOLD
from trodden.core.routes.columns import longitude_of, positions
from trodden.core.routes.ids import JOURNEY, STOP, hashed
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.views.areas import Area, passages
from trodden.core.routes.views.clusters import Stops
from trodden.core.routes.views.counting import Counted, CountingView, Members, Tally
from trodden.core.routes.views.listing import Spans, listed
from trodden.core.routes.views.timeline import Timeline
from trodden.core.routes.views.ways import way_columns
from trodden.core.window.snapshot import Snapshot


class Ends(NamedTuple):
    """Where a query wants travel to start, pass and end, and how long it must be."""

    first: Area | None
    last: Area | None
    between: list[Area]
    min_km: float | None

    @staticmethod
    def of(timeline: Timeline, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> "Ends":
        def area(option: str, text: str) -> Area:
            return Area.named(option, text, snapshot, query, lambda: Stops.of(timeline, snapshot, query))

        first = area("starts_with", query.starts_with) if query.starts_with else None
        last = area("ends_with", query.ends_with) if query.ends_with else None
        return Ends(first, last, [area("contains", text) for text in query.contains], query.min_km)

    def allow_way(self, timeline: Timeline, travel: Spans) -> Mask:
        """Flag the travel that passes `contains` and `min_km`."""
        chosen = np.ones(travel.ended_by.size, np.bool_)
        for area in self.between:
            chosen &= area.is_passed(timeline, travel.start, travel.end)
        if self.min_km:
            if timeline.points.size and np.isnan(timeline.points[:, 0]).all():
                raise UsageError("min_km needs positions, and these places are only names")
            chosen &= timeline.metres(travel.start, travel.end) >= self.min_km * 1000
        return chosen


def chosen_journeys(
    timeline: Timeline, ends: Ends, snapshot: Snapshot[RouteSettings], query: RouteQuery
) -> tuple[Spans, Ints]:
    """Return the journeys or passages that the query asks for, wherever they end, and their journeys' numbers."""
    journeys = timeline.journeys
    if query.passing and ends.first and ends.last:
        start, end = passages(timeline, ends.first, ends.last)
        numbers = np.searchsorted(journeys.last, start.rows)
        found = Spans(start, end, np.full(numbers.size, -1))
        chosen = np.append(journeys.first, timeline.fixes.rows)[numbers] <= start.rows
    else:
        numbers, chosen = np.arange(journeys.last.size), np.ones(journeys.last.size, np.bool_)
        found = Spans(timeline.at(journeys.departure), timeline.at(journeys.arrival), journeys.ended_by)
    chosen &= timeline.is_asked_for(found.start, snapshot, query) & ends.allow_way(timeline, found)
    return found.take(chosen), numbers[chosen]


class _Side(NamedTuple):
    """The origins or the destinations of some journeys: the stops, or the one area that the query names."""

    numbers: Ints
    """For each journey; -1 if it has no stop, or is not in the area."""
    hashes: Ints
    centres: Floats
    stops: Stops | None
    name: str = ""

    def columns(self, numbers: Ints) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Return names, positions and the ids of stops."""
        used, at = np.unique(numbers, return_inverse=True)
        names = pa.array(self.stops.names(used) if self.stops else [self.name], pa.string()).take(at)
        ids = id_texts(STOP, self.hashes[numbers]) if self.stops else pa.nulls(numbers.size, pa.string())
        return names, positions(self.centres[numbers]), ids


class Travelled(NamedTuple):
    """The journeys of one query, with both of their sides."""

    timeline: Timeline
    spans: Spans
    origins: _Side
    destinations: _Side
    unit_starts: Columns
    """The start of every journey in range, wherever it goes."""
    under_way: int

    @staticmethod
    def of(
        snapshot: Snapshot[RouteSettings], query: RouteQuery, current: RouteQuery, executor: SearchExecutor
    ) -> "Travelled":
        own = Timeline.of(snapshot, current, executor)
        ends, timeline = Ends.of(own, snapshot, query), Timeline.for_period(snapshot, query, current, executor)
        (found, numbers), journeys = chosen_journeys(timeline, ends, snapshot, query), timeline.journeys
        sides = []
        for area, moments, halts in (
            (ends.first, found.start, journeys.origin),
            (ends.last, found.end, journeys.destination),
        ):
            if area and (query.passing or area.stop < 0):
                inside = np.ones(numbers.size, np.bool_) if query.passing else area.holds(timeline, moments)
                hashes, centres = hashed_texts([area.name.encode()]), area.centres.mean(axis=0, keepdims=True)
                sides.append(_Side(np.where(inside, 0, -1), hashes, centres, None, area.name))
            else:
                stops = Stops.of(own, snapshot, query)
                at = np.append(stops.of_halts_in(timeline), -1)[halts[numbers]]
                sides.append(
                    _Side(np.where(at == area.stop, at, -1) if area else at, stops.hashes, stops.centres, stops)
                )
        is_over = journeys.destination >= 0
        is_open = ~is_over[numbers] & (not query.passing)
        chosen = (sides[0].numbers >= 0) & (sides[1].numbers >= 0) & ~is_open
        departures = timeline.at(journeys.departure)
        asked = timeline.is_asked_for(departures, snapshot, query) & (is_over | bool(query.passing))
        origins, destinations = (side._replace(numbers=side.numbers[chosen]) for side in sides)
        starts = timeline.events(departures.take(asked))
        under_way = int((is_open & (sides[0].numbers >= 0)).sum())
        return Travelled(timeline, found.take(chosen), origins, destinations, starts, under_way)


class JourneysView(CountingView):
    name, prefix = "journeys", JOURNEY
    columns = (
        *("id", "from", "to", "origin", "destination", "from_id", "to_id"),
        *("support", "share", "devices", "km", "seconds", "hours", "ways"),
    )

    def count(
        self, snapshot: Snapshot[RouteSettings], query: RouteQuery, current: RouteQuery, executor: SearchExecutor
    ) -> Counted:
        timeline, found, origins, destinations, starts, under_way = Travelled.of(snapshot, query, current, executor)
        width = max(destinations.hashes.size, 1)
        pairs, rows = np.unique(origins.numbers * width + destinations.numbers, return_inverse=True)
        origin, destination = np.divmod(pairs, width)
        micros = (found.end.times - found.start.times).astype(np.float64)
        tally = Tally(rows, pairs.size, np.arange(rows.size), timeline.events(found.start), micros)

        def described(best: Ints, members: Members) -> dict[str, Any]:
            own = found.take(members.items)
            metres = np.where(timeline.codes("place", own.start.rows) < 0, timeline.metres(own.start, own.end), np.nan)
            columns = dict(zip(("from", "origin", "from_id"), origins.columns(origin[best]), strict=True))
            columns |= zip(("to", "destination", "to_id"), destinations.columns(destination[best]), strict=True)
            ways = way_columns(timeline, own, members, tally, query)
            return columns | {"km": nullable((members.medians(metres) / 1000).round(3)), "ways": ways}

        def behind(
            items: Ints, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor
        ) -> Result:
            return listed(found.take(items), timeline, snapshot, query)

        notes = []
        if under_way and query.min_devices == 1:
            notes = [
                f"{under_way:,} still under way at the newest point {'is' if under_way == 1 else 'are'} not counted."
            ]
        hashes = hashed(hashed(origins.hashes[origin]) + destinations.hashes[destination] + 1)
        units = max(starts["time"].size, rows.size)
        longitude = longitude_of(timeline.points.take(timeline.journeys.first, axis=0))
        return Counted(tally, hashes, units, described, behind, longitude, tuple(notes), unit_starts=starts)

    def why_no_rows(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> str:
        if query.starts_with and query.ends_with and not query.passing:
            is_none = not self.has_rows(
                snapshot, replace(query, min_support=THRESHOLD.parse(1), max_support=None), executor
            )
            if is_none and self.has_rows(snapshot, replace(query, passing=True), executor):
                return "No journey starts and ends there, but some pass the one and then the other: set passing."
        return super().why_no_rows(snapshot, query, executor)

    def why_none(self, snapshot: Snapshot[RouteSettings]) -> str:
        return "There are no journeys: no device has yet gone further than twice stay_radius and come to rest."
