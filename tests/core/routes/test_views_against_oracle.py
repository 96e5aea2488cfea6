"""Each view against its naive twin and against the batch, and every row against the trips behind it."""

import math
import random
from datetime import datetime

import numpy as np
import pytest

from tests.core.routes.travellers import FIJI, MUNICH, named_walks, seeds, wanderers
from tests.naive import route_views as naive
from tests.naive.routes import degrees, xyz
from tests.support import assert_stream_equals_batch, disordered, options_of, search, table_of
from trodden.core.answering.ask import ask
from trodden.core.executor import SearchExecutor
from trodden.core.routes.kind import RouteKind
from trodden.core.times import HOUR, SECOND, iso
from trodden.core.window.window import Window

VIEWS = [None, "stops", "journeys", "segments"]


def fleet(seed):
    """Events and settings. Some stays are long enough to span stretches, and one device may mark its trips."""
    events = wanderers(seed, errands=12, origin=[MUNICH, FIJI][seed % 2], longest_stay=[40, 40, 400][seed % 3])
    if seed % 4 == 3:
        events = [e | {"trip": str(e["time"] // (HOUR // 2))} if e["device"] == "d0" else e for e in events]
    return events, [{}, {}, {}, {"stay": "4m", "stay_radius": 90}, {"stay": 0}][seed % 5]


def tagged(events):
    return [e | {"#line": "abc"[e["time"] // (HOUR // 3) % 3], "#": -300.0} for e in events]


def rows_of(events, **options):
    return search("routes", events, **options).patterns.to_pylist()


def asker(events, **settings):
    kind, parsed, _ = options_of("routes", settings)
    window = Window(kind, parsed)
    window.add(table_of(events))
    return lambda **query: ask(kind, window.snapshot(), options_of("routes", query)[2], SearchExecutor(1))


def seconds_at(text):
    return int(datetime.fromisoformat(text).timestamp())


def assert_measures(row, spans, support=None):
    durations = [(span.end - span.start) / SECOND for span in spans if span.end > span.start]
    assert (row["support"], row["devices"]) == (support or len(spans), len({span.device for span in spans}))
    wanted = np.quantile(durations, [0, 0.1, 0.5, 0.9, 1]).tolist() if durations else [None] * 5
    assert list(row["seconds"].values()) == pytest.approx(wanted, abs=0.1)
    assert row["hours"] == [sum(span.start // HOUR % 24 == hour for span in spans) for hour in range(24)]


def key_at(keys, *positions):
    points = np.array([xyz(lat, lon) for lon, lat in positions])
    [key] = [k for k in keys if np.abs([xyz(*degrees(at)) for at in np.reshape(k, (-1, 3))] - points).max() < 1]
    return key


@pytest.mark.parametrize("seed", seeds(15, oracle=2))
def test_stops_and_journeys(seed, monkeypatch):
    monkeypatch.setattr(RouteKind, "slice_events", 100)
    events, options = fleet(seed)
    answer, settings = asker(events, **options), options_of("routes", options)[1]
    for view, twin, ends in ("stops", naive.stops, ["centre"]), ("journeys", naive.journeys, ["origin", "destination"]):
        expected, rows = twin(events, settings), answer(view=view, min_support=1).patterns.to_pylist()
        assert len(rows) == len(expected) > 0
        for row in rows:
            spans = expected[key_at(expected, *map(row.get, ends))]
            assert_measures(row, spans)
            behind = answer(view="trips", behind=row["id"]).patterns.to_pylist()
            listed = sorted((trip["device"], seconds_at(trip["start"]), seconds_at(trip["end"])) for trip in behind)
            assert listed == sorted((device, start // SECOND, end // SECOND) for device, start, end in spans)


@pytest.mark.parametrize("seed", seeds(6, oracle=1))
def test_journeys_between_two_points_and_past_them(seed):
    events, options = fleet(seed)
    answer, settings = asker(events, **options), options_of("routes", options)[1]
    found = naive.journeys(events, settings)
    ends = max((pair for pair in found if math.dist(*pair) > 600), key=lambda pair: len(found[pair]))
    texts = ["{},{}".format(*degrees(end)) for end in ends]
    for passing, twin in (False, naive.journeys_between), (True, naive.passages):
        result = answer(view="journeys", starts_with=texts[0], ends_with=texts[1], near=250, passing=passing)
        [row] = result.patterns.to_pylist()
        assert_measures(row, twin(events, settings, *(xyz(*degrees(end)) for end in ends), 250))


@pytest.mark.parametrize("seed", seeds(6, oracle=1))
def test_segments_and_trips(seed):
    events, options = fleet(seed)
    events += named_walks(seed)
    answer, settings = asker(events, **options), options_of("routes", options)[1]
    expected, rows = naive.segments(events, settings), answer(view="segments", min_support=1).patterns.to_pylist()
    assert sorted(tuple(row["places"]) for row in rows) == sorted(expected)
    for row in rows:
        numbers, spans, is_at_end = zip(*expected[tuple(row["places"])], strict=True)
        assert_measures(row, spans, len(set(numbers)))
        durations = np.array([span.end - span.start for span in spans]) / SECOND
        delays = (durations - np.quantile(durations, 0.1)).clip(0)
        assert row["lost_seconds"] == pytest.approx(delays[~np.array(is_at_end)].sum(), abs=0.6)

    trips = sorted(answer(view="trips").patterns.to_pylist(), key=lambda t: (t["device"], t["start"], t["end"]))
    for trip, (device, start, reached) in zip(trips, sorted(naive.trips(events, settings)), strict=True):
        assert (trip["device"], seconds_at(trip["start"])) == (device, start // SECOND)
        assert seconds_at(trip["end"]) >= reached // SECOND
        if line := trip["line"]:
            assert [line[0], line[-1]] == [trip["origin"], trip["destination"]]
            steps = np.diff([xyz(lat, lon) for lon, lat in line], axis=0)
            assert trip["km"] == pytest.approx(np.linalg.norm(steps, axis=1).sum() / 1000, abs=0.01)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("seed", range(4))
def test_the_trips_behind_a_row_and_its_split_add_up_to_its_support(view, seed):
    events, settings = fleet(seed)
    answer, rng = asker(tagged(events + named_walks(seed)), tags="line", **settings), random.Random(seed)
    filters = [{}, {"where": "line != b"}, {"hours": "00:30-05:00"}, {"device": "d0,d1,d2", "since": iso(HOUR // 2)}]
    query = filters[seed] | {"min_support": 1 + (view is None)}
    rows = answer(view=view, by=rng.choice(["line", "hour", "device"]), **query).patterns.to_pylist()
    assert len({row["id"] for row in rows}) == len(rows) > 0
    for row in rng.sample(rows, min(len(rows), 15)):
        behind = answer(view="trips", behind=row["id"], top=0, **query).patterns.to_pylist()
        assert (
            len({(trip["device"], trip["start"], trip["seconds"]) for trip in behind}) == row["support"] == len(behind)
        )
        assert len({trip["device"] for trip in behind}) == row["devices"]
        assert sum(part["support"] for _, part in row["by"]) == row["support"]
        assert all(0 < part["share"] <= 1 for _, part in row["by"])
        assert sum(way["support"] for way in row.get("ways", [row])) == row["support"]


@pytest.mark.parametrize("view", ["stops", "journeys"])
def test_where_gives_each_value_of_by(view):
    answer = asker(tagged(fleet(0)[0]), tags="line")
    rows = answer(view=view, by="line", min_support=1).patterns.to_pylist()
    for value in "abc":
        own = answer(view=view, where=f"line = {value}", min_support=1).patterns.to_pylist()
        split = {row["id"]: dict(row["by"])[value] for row in rows if value in dict(row["by"])}
        assert split == {
            row["id"]: {key: row[key] for key in ("support", "share", "devices", "seconds")} for row in own
        }


@pytest.mark.parametrize("view", [*VIEWS, "trips"])
@pytest.mark.parametrize("seed", [2, 3])
def test_a_stream_equals_the_batch_and_so_does_a_restart(view, seed):
    events = tagged(fleet(seed)[0] + named_walks(seed))
    options = {"view": view, "min_support": 1, "tags": "line"} | ({} if view == "trips" else {"by": "line"})
    assert_stream_equals_batch("routes", events, seed, shuffle=seed == 2, **options)

    newest = max(event["time"] for event in events)
    kind, settings, query = options_of("routes", options | {"window": f"{newest // SECOND * 9 // 10}s"})
    window = Window(kind, settings)
    for batch in disordered(events, seed, shuffle=False):
        window.add(table_of(batch))
        live = ask(kind, window.snapshot(), query, SearchExecutor(1))
    kept = [event for event in events if event["time"] > newest - settings.window]
    assert len(kept) < len(events)
    assert live.patterns.to_pylist() == rows_of(kept, **options) != []
