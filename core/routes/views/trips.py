"""The view `trips`: the very trips in which routes are found, one to a row."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from trodden.core.executor import SearchExecutor
from trodden.core.kind import Result, View
from trodden.core.routes.columns import features, flat
from trodden.core.routes.frequent import trips_in_range
from trodden.core.routes.options import RouteQuery, RouteSettings
from trodden.core.routes.places.models import place_model
from trodden.core.routes.tracks import TRACKS
from trodden.core.routes.views.empty import why_empty
from trodden.core.routes.views.journeys import Ends, chosen_journeys
from trodden.core.routes.views.listing import Spans, listed
from trodden.core.routes.views.timeline import Timeline
from trodden.core.window.snapshot import Snapshot


class TripsView(View[RouteSettings, RouteQuery]):
    identity = ("device", "start")

    def search(self, snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> Result:
        result = listed(*_chosen(snapshot, query, executor), snapshot, query)
        if result.total:
            return result
        note = why_empty(
            "trips", snapshot, query, lambda some, asked: bool(_chosen(some, asked, executor)[0].ended_by.size)
        )
        return replace(result, notes=(note or place_model(snapshot.settings, snapshot.names("place")).why_no_trips(),))

    def to_csv_columns(self, patterns: pa.Table) -> pa.Table:
        return flat(patterns)

    def features(self, result: Result) -> Iterable[dict[str, Any]]:
        return features(result.patterns)


def _chosen(snapshot: Snapshot[RouteSettings], query: RouteQuery, executor: SearchExecutor) -> tuple[Spans, Timeline]:
    trips = None if query.passing else trips_in_range(snapshot, query, executor, [TRACKS])
    timeline = Timeline.of(snapshot, query, executor)
    ends = Ends.of(timeline, snapshot, query)
    if query.passing:
        return chosen_journeys(timeline, ends, snapshot, query)[0], timeline
    if not trips:
        nothing = np.zeros(0, np.int64)
        return Spans(timeline.at(nothing), timeline.at(nothing), nothing), timeline
    found = Spans.of_trips(trips, timeline)
    chosen = ends.allow_way(timeline, found)
    for area, moments in (ends.first, found.start), (ends.last, found.end):
        chosen &= area.holds(timeline, moments) if area else True
    return found.take(chosen), timeline
