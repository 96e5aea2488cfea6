"""Single trips, journeys and visits as the rows of the view `trips`, the latest first."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.answering.columns import clock_texts, nullable, texts_at
from trodden.core.arrays import Columns, Floats, Ints, Mask, Runs, spans, starts_of
from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result
from trodden.core.options.common import TAG_PREFIX
from trodden.core.routes.columns import lines, longitude_of, positions
from trodden.core.routes.forecast import off_route
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.models import streets_of
from trodden.core.routes.trips import ENDINGS, SILENCE
from trodden.core.routes.views.clusters import Stops
from trodden.core.routes.views.landmarks import Landmarks
from trodden.core.routes.views.timeline import Moments, Timeline
from trodden.core.times import SECOND
from trodden.core.window.snapshot import Snapshot

if TYPE_CHECKING:
    from trodden.core.routes.roads.streets import Lines


class Spans(NamedTuple):
    """Pieces of a timeline, from one moment to a later one."""

    start: Moments
    end: Moments
    ended_by: Ints
    """One of ENDINGS, or -1 for none."""

    @staticmethod
    def of_trips(trips: Runs, timeline: Timeline) -> "Spans":
        start, end = (timeline.moments(trips.origins, trips.heads[name]) for name in ("start", "end"))
        ended_by = trips.heads["ended_by"].astype(np.int64)
        at_track_end = (ended_by == SILENCE) & (timeline.fixes["then"][end.rows] == SILENCE)
        ended_by[at_track_end] = timeline.endings(end.rows[at_track_end])
        return Spans(start, end, ended_by)

    def take(self, chosen: Ints | Mask) -> "Spans":
        return Spans(self.start.take(chosen), self.end.take(chosen), self.ended_by[chosen])

    def lines(self, timeline: Timeline) -> tuple[Ints, Floats]:
        """Return how many points each line has, and all of them."""
        start, end = self.start, self.end
        lengths = np.maximum(end.rows - start.rows + 1 + (end.times > timeline.times[end.rows]), 2)
        rows, starts = np.minimum(spans(start.rows, lengths), len(timeline.points) - 1), starts_of(lengths)
        points = timeline.points.take(rows, axis=0).astype(np.float64)
        points[starts[:-1]], points[starts[1:] - 1] = timeline.positions(start), timeline.positions(end)
        return lengths, points

    def on_streets(self, timeline: Timeline) -> "Lines":
        from trodden.core.routes.roads.streets import Lines

        lengths, points = self.lines(timeline)
        rows = np.minimum(spans(self.start.rows, lengths), len(timeline.points) - 1)
        return Lines(lengths, points, timeline.codes("street", rows))


def listed(
    found: Spans,
    timeline: Timeline,
    snapshot: Snapshot[RouteSettings],
    query: RouteQuery,
    *,
    spots: Ints | None = None,
    passes: tuple[Ints, Floats] | None = None,
) -> Result:
    """List spans. Visits have `spots`, the rows of their positions; trips may have the start and length of a pass."""
    total, times = found.ended_by.size, found.start.times
    order = (
        np.flatnonzero(times >= np.partition(times, -query.top)[-query.top])
        if 0 < query.top < total
        else np.arange(total)
    )
    order = order[np.lexsort((found.start.rows[order], -times[order]))][: query.top or None]
    start, end, ended_by = found = found.take(order)
    ends = (start, end) if spots is None else (timeline.at(spots[order]),) * 2
    events, (origin, destination) = timeline.events(start), map(timeline.positions, ends)
    is_given = np.isnan(origin[:, 0])
    metres = timeline.metres(*ends) if spots is None else np.zeros(order.size)
    columns = {
        "device": texts_at(snapshot.names("device").texts, events["device"]),
        "start": clock_texts(events, query),
        "end": clock_texts(timeline.events(end), query),
        "seconds": ((end.times - start.times) / SECOND).round(3),
        "km": pa.array((metres / 1000).round(3), mask=is_given),
        "origin": positions(origin),
        "destination": positions(destination),
        "from": _names(ends[0], timeline, snapshot, query),
        "to": _names(ends[1], timeline, snapshot, query),
        "line": lines(*Spans(*ends, ended_by).lines(timeline), is_given | (spots is not None)),
        "ended_by": texts_at(pa.array(ENDINGS), ended_by),
    }
    if spots is None:
        stops = Stops.of(timeline, snapshot, query)
        columns["off_route"] = nullable(off_route.of_journeys(timeline, stops, (start.rows + end.rows) // 2))
    if streets := streets_of(snapshot.settings):
        columns["from"] = pc.coalesce(columns["from"], streets.nearest(origin))
        columns["to"] = pc.coalesce(columns["to"], streets.nearest(destination))
        columns["via"] = streets.via(Spans(*ends, ended_by).on_streets(timeline))
    if passes:
        columns["pass_start"] = clock_texts(events | {"time": passes[0][order]}, query)
        columns["pass_seconds"] = nullable((passes[1][order] / SECOND).round(3))
    rows = pa.table(with_tags(columns, events, snapshot))
    return Result(patterns=rows, total=total, units=total, longitude=longitude_of(origin))


def with_tags(columns: dict[str, Any], events: Columns, snapshot: Snapshot[RouteSettings]) -> dict[str, Any]:
    for tag in snapshot.settings.tags:
        codes = events.get(column := TAG_PREFIX + tag.lower(), np.full(events["time"].size, -1))
        columns[f"tag_{tag}" if tag in columns else tag] = texts_at(snapshot.names(column).texts, codes)
    return columns


def trips_listed(
    trips: Runs,
    passes: tuple[Ints, Floats],
    snapshot: Snapshot[RouteSettings],
    query: RouteQuery,
    executor: SearchExecutor,
) -> Result:
    """List the trips behind a route or a segment, each with the start and microseconds of its first pass."""
    timeline = Timeline.of(snapshot, query, executor)
    return listed(Spans.of_trips(trips, timeline), timeline, snapshot, query, passes=passes)


def _names(moments: Moments, timeline: Timeline, snapshot: Snapshot[RouteSettings], query: RouteQuery) -> pa.Array:
    """Return the given place or the nearest landmark at each moment, or null."""
    landmarks, places = Landmarks.of(snapshot.settings), timeline.codes("place", moments.rows)
    nearest = landmarks.nearest(timeline.positions(moments), query.near)
    return pc.coalesce(
        texts_at(snapshot.names("place").texts, places), texts_at(pa.array(landmarks.names, pa.string()), nearest)
    )
