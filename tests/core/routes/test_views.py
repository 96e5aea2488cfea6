"""The questions that people ask of trips, stops, journeys and segments, with the answers that they expect."""

import csv
import io
import json
import math
import random
from dataclasses import replace

import pyarrow as pa
import pytest

import trodden
from tests.core.routes.test_travel import PAPER, mine, noisy
from tests.core.routes.travellers import MUNICH, drive, offset
from tests.support import options_of, search, table_of
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.prediction.options import NextQuery
from trodden.core.prediction.predict import predict
from trodden.core.times import DAY, HOUR, SECOND, iso
from trodden.core.window.window import Window

HOME, SHOP, WORK, PARK = (0, 0), (0, 3000), (0, 6000), (2000, 3000)
EIGHT = 8 * 3600


def point(name, spot):
    at = offset(MUNICH, *spot)
    return {"properties": {"name": name}, "geometry": {"type": "Point", "coordinates": [at["lon"], at["lat"]]}}


def box(name, spot, half):
    corners = [offset(MUNICH, spot[0] + n * half, spot[1] + e * half) for n, e in [(-1, -1), (-1, 1), (1, 1), (1, -1)]]
    ring = [[at["lon"], at["lat"]] for at in corners]
    return {"properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}


LABELS = {"features": [point("Home", HOME), point("Shop", SHOP), point("Work", WORK), point("Park", PARK)]}
ENDS = {"labels": LABELS, "starts_with": "Home", "ends_with": "Work"}


def parked(device, spot, start, minutes):
    return [{"device": device, "time": (start + 60 * m) * SECOND, **offset(MUNICH, *spot)} for m in range(minutes + 1)]


def commute(device, day=0, corners=(HOME, WORK), start=EIGHT, **pace):
    """A drive between two stays. Straight from home to work it takes ten minutes."""
    start += day * DAY // SECOND
    way = drive(device, corners, start, **pace)
    return (
        parked(device, corners[0], start - 1260, 20)
        + way
        + parked(device, corners[-1], way[-1]["time"] // SECOND + 60, 30)
    )


def commutes(count, **options):
    return [fix for day in range(count) for fix in commute(f"van-{day}", day, **options)]


def text(answer, format):
    return b"".join(answer.render(format)).decode()


def test_a_journey_has_its_ways_and_a_rest():
    events = commutes(6) + [fix for day in range(3) for fix in commute("car", day, [HOME, PARK, WORK])]
    events += commute("odd", 0, [HOME, (-3000, 3000), WORK])
    [journey] = mine(noisy(events), view="journeys", labels=LABELS)
    assert (journey["from"], journey["to"], journey["support"], journey["devices"]) == ("Home", "Work", 10, 8)
    assert [(way["support"], way["share"], way["via"]) for way in journey["ways"]] == [
        (6, 0.6, ["Shop"]),
        (3, 0.3, ["Park"]),
        (1, 0.1, None),
    ]
    assert journey["ways"][0]["seconds"]["median"] == pytest.approx(600, abs=10)
    assert journey["km"] == pytest.approx(6, abs=0.15)


def test_two_ways_past_the_same_label_have_different_names():
    events = commutes(4) + [f for day in range(3) for f in commute("car", day, [HOME, SHOP, (1500, 4500), WORK])]
    [journey] = mine(noisy(events), view="journeys", labels=LABELS)
    first, [second] = (way["via"] for way in journey["ways"])
    corner = offset(MUNICH, 1500, 4500)
    assert first == ["Shop"]
    assert list(map(float, second.split(","))) == pytest.approx([corner["lat"], corner["lon"]], abs=0.003)


@pytest.mark.parametrize(
    ("spot", "notes"), [((0, 100), []), ((9000, 0), ["2 places are called Home, some 9 km apart"])]
)
def test_a_name_that_places_far_apart_share_is_noted(spot, notes):
    labels = {"features": [*LABELS["features"], point("Home", spot)]}
    found = mine(commutes(4), view="journeys", **ENDS | {"labels": labels})
    assert [note.partition(", and")[0] for note in found["notes"] if "called" in note] == notes


def test_min_devices_hides_rows_values_and_single_tracks():
    events = noisy(
        commutes(4) + [fix for day in range(3) for fix in commute("car", day, [HOME, PARK, WORK], 10 * 3600)]
    )
    [journey] = mine(events, view="journeys", min_devices=2, by="hour")
    shared, rest = journey["ways"]
    assert (journey["support"], shared["support"], list(journey["by"])) == (7, 4, ["8"])
    assert (rest["support"], rest["line"], rest["seconds"]["median"]) == (3, None, None)
    assert shared["line"] not in [trip["line"] for trip in mine(events, view="trips")]
    for view in "stops", "journeys", "segments":
        assert not mine(events, view=view, min_devices=6)
    with pytest.raises(UsageError, match="none of the journeys has the id"):
        mine(events, view="trips", behind=journey["id"], min_devices=6)


@pytest.mark.parametrize(("minutes", "journeys"), [(40, [("Home", "Work")]), (200, [])])
def test_a_subway_does_not_end_a_journey_but_a_long_silence_does(minutes, journeys):
    events = parked("me", HOME, 0, 20) + drive("me", [HOME, (0, 200)], 1260)
    events += drive("me", [(0, 5800), WORK], 1260 + 60 * minutes) + parked("me", WORK, 1400 + 60 * minutes, 30)
    assert [(row["from"], row["to"]) for row in mine(events, view="journeys", labels=LABELS, min_support=1)] == journeys


@pytest.mark.parametrize("minutes", [0, 2, 9, 11])
def test_idling_before_and_after_a_drive_is_dwell_and_no_travel(minutes):
    events = []
    for day in range(3):
        for corners, start in ((HOME, WORK), EIGHT + day * 86400), ((WORK, HOME), 2 * EIGHT + day * 86400):
            events += parked("van", corners[0], start - 60 * minutes, minutes) + drive("van", corners, start)
            events += parked("van", corners[1], start + 600, minutes)
    assert [row["seconds"]["median"] for row in mine(events, view="journeys", min_support=2)] == pytest.approx(
        [600, 600], abs=15
    )
    work = next(row for row in mine(events, view="stops", labels=LABELS) if row["name"] == "Work")
    assert work["seconds"]["median"] == pytest.approx(EIGHT - 600, abs=15)


def test_a_turn_ends_a_trip_but_no_journey():
    events = commute("van", 0, [HOME, WORK, SHOP])
    assert [trip["ended_by"] for trip in mine(events, view="trips")] == ["stay", "turn"]
    [journey] = mine(events, view="journeys", labels=LABELS, min_support=1)
    assert (journey["from"], journey["to"], round(journey["km"])) == ("Home", "Shop", 9)


def test_what_ends_each_trip_and_that_one_under_way_is_not_counted():
    events = [fix | {"trip": "7"} for fix in drive("marked", [HOME, WORK])] + drive("silent", [HOME, WORK])
    events += drive("jumps", [HOME, SHOP]) + drive("jumps", [(90_000, 0), (90_000, 3000)], 310)
    events += drive("going", [HOME, WORK], EIGHT)
    trips = mine(events, view="trips")
    assert {(trip["device"], trip["ended_by"]) for trip in trips} == {
        *[("silent", "silence"), ("marked", "trip"), ("going", "open")],
        *[("jumps", "jump"), ("jumps", "silence")],
    }
    assert [trips[0][key] for key in ("start", "end", "seconds")] == [
        "1970-01-01T08:00:00Z",
        "1970-01-01T08:10:00Z",
        600,
    ]
    answer = mine(events, view="journeys", **ENDS)
    assert (answer[0]["support"], answer["notes"]) == (2, ["1 still under way at the newest point is not counted."])


@pytest.mark.parametrize(("seconds_a_fix", "journeys"), [(5, 0), (60, 1)])
def test_a_position_that_strays_and_comes_back_is_no_journey_but_a_walk_is(seconds_a_fix, journeys):
    events = commute("me", 0, [HOME, (0, 900), HOME], seconds_a_fix=seconds_a_fix)
    assert len(mine(events, view="journeys", min_support=1)) == journeys
    assert [stop["support"] for stop in mine(events, view="stops")] == [1 + journeys]


def test_a_device_that_never_moves_has_one_visit_however_long():
    [stop] = mine(noisy(parked("boat", HOME, 0, 3000), 3), view="stops")
    assert (stop["support"], stop["seconds"]["median"], stop["name"]) == (1, 3000 * 60, "48.1400,11.5000")


def test_a_depot_is_one_stop_and_a_street_is_many():
    rng = random.Random(1)
    depot = [(rng.gauss(0, 70), rng.gauss(0, 70)) for _ in range(100)]
    street = [(5000, east) for east in range(0, 3000, 20)]
    stops = mine([fix for n, spot in enumerate(depot + street) for fix in parked(f"v{n}", spot, 0, 11)], view="stops")
    assert stops[0]["support"] == 100
    assert max(stop["radius"] for stop in stops) <= 300
    assert len(stops) >= 6


def test_stops_can_be_edited_and_given_back_as_labels(tmp_path):
    stops = json.loads(text(mine(commutes(3), view="stops"), "geojson"))
    for feature in stops["features"]:
        feature["properties"]["name"] = "West" if feature["geometry"]["coordinates"][0] < 11.55 else "East"
    (tmp_path / "stops.geojson").write_text(json.dumps(stops))
    [journey] = csv.DictReader(
        io.StringIO(text(mine(commutes(3), view="journeys", labels=tmp_path / "stops.geojson"), "csv"))
    )
    assert [journey[key] for key in ("from", "to", "support", "seconds_median")] == ["West", "East", "3", "600"]
    assert float(journey["from_lat"]) == pytest.approx(48.14, abs=1e-5)


def test_labels_from_a_table(tmp_path):
    home, work = offset(MUNICH, *HOME), offset(MUNICH, *WORK)
    rows = ['1,"Main St, north",{lat},{lon}'.format(**home), "2,Passage,,", "3,Zoo,{lat},{lon}".format(**work)]
    (path := tmp_path / "stops.txt").write_text("\r\n".join(["\ufeffstop_id,stop_name,stop_lat,stop_lon", *rows, ""]))
    assert [(row["from"], row["to"]) for row in mine(commutes(3), view="journeys", labels=path)] == [
        ("Main St, north", "Zoo")
    ]
    for content, cause in ("name,lat\nA,1", "no column for the longitude"), ("name,lat,lon\nA,1,east", "line 2"):
        path.write_text(content)
        with pytest.raises(UsageError, match=cause):
            mine(commutes(1), labels=path)


def test_passing_times_travel_between_its_nearest_approaches():
    events, ends = commutes(3, corners=[(0, -2000), (0, 9000)]), ENDS | {"view": "journeys"}
    assert "set passing" in mine(events, **ends)["notes"][0]
    [journey] = mine(events, **ends, passing=True)
    assert (journey["support"], journey["seconds"]["median"]) == (3, pytest.approx(600, abs=1))
    assert not mine(events, **ends | {"starts_with": "Work", "ends_with": "Home"}, passing=True)
    areas = {"features": [box("Home", HOME, 40), box("Work", WORK, 40), box("Park", (200, 3000), 150)]}
    assert mine(events, **ends | {"labels": areas}, passing=True)[0]["support"] == 3
    assert not mine(events, **ends | {"labels": areas, "ends_with": "Park"}, passing=True)


def test_an_area_is_one_stop_and_holds_only_what_is_inside():
    events = [fix for n in range(4) for fix in commute(f"van-{n}", n, [(0, -400 * n), WORK])]
    options = {"view": "journeys", "labels": {"features": [box("Yard", (0, -400), 500), point("Work", WORK)]}}
    assert [(row["from"], row["support"]) for row in mine(events, **options)] == [("Yard", 3)]
    assert mine(events, **options, starts_with="Yard", ends_with="Work")[0]["support"] == 3


def test_a_stop_leads_to_its_journeys_and_contains_means_all():
    events = commutes(3) + [fix for day in range(4) for fix in commute("car", day, [PARK, SHOP, WORK])]
    home = next(stop for stop in mine(events, view="stops", labels=LABELS) if stop["name"] == "Home")
    [journey] = mine(events, view="journeys", labels=LABELS, starts_with=home["id"])
    assert (journey["from_id"], journey["support"]) == (home["id"], 3)
    for view in "journeys", "patterns":
        assert [row["support"] for row in mine(events, view=view, labels=LABELS, contains=["Shop", "Park"])] == [4]
    assert len(mine(events, view="trips", labels=LABELS, contains=["Shop", "Home"])) == 3


@pytest.mark.parametrize("view", ["patterns", "journeys"])
def test_rush_hour_keeps_its_slow_trips_by_the_clock_they_were_written_in(view):
    events = commutes(2, start=EIGHT + 1200) + [
        e | {"device": "slow"} for e in commute("", 0, start=EIGHT + 1200, seconds_a_fix=60)
    ]
    local = pa.Table.from_pylist([e | {"time": iso(e["time"]).replace("Z", "-05:00")} for e in events])
    [row] = trodden.mine("routes", local, view=view, hours="08:00-09:00", by="hour")
    assert (row["support"], row["hours"][8], row["by"]["8"]["support"]) == (3, 3, 3)
    assert row["seconds"]["max"] > 3300
    assert trodden.mine("routes", local, view="trips")[0]["start"] == "1970-01-02T08:20:00-05:00"


@pytest.mark.parametrize("view", ["patterns", "journeys", "segments", "stops"])
@pytest.mark.parametrize("days", [7, 70])
def test_compare_measures_the_same_rows_earlier(view, days):
    events = commutes(3) + [fix for n in range(4) for fix in commute(f"van-{n}", days + n, seconds_a_fix=20)]
    row = mine(events, view=view, since=iso(days * DAY), compare=f"{days}d")[0]
    assert (row["support"], row["support_then"], row["support_change"]) == (4, 3, 1)
    assert row["median_seconds_change"] == pytest.approx(0 if view == "stops" else row["median_seconds_then"], rel=0.1)


def test_where_keeps_the_runs_of_visits_that_match():
    events = [e | {"line": "a" if e["lon"] < offset(MUNICH, *SHOP)["lon"] else "b"} for e in commutes(3)]
    assert [round(route["km"]) for route in mine(events, where="line = b")] == [3]
    assert {
        (trip["ended_by"], trip["line"] is None, trip["tag_line"])
        for trip in mine(events, view="trips", where="line = a")
    } == {("where", False, "a")}


def test_a_segment_has_its_speed_and_the_time_lost_on_it():
    events = commutes(9) + commute("slow", seconds_a_fix=30)
    west, east = (offset(MUNICH, 0, metres)["lon"] for metres in (900, 5100))
    for segment in mine(events, view="segments"):
        assert (segment["support"], segment["kmh"]) == (10, pytest.approx(36, abs=1))
        if west < segment["line"][0][0] < east:
            assert segment["lost_seconds"] == pytest.approx(2 * segment["seconds"]["median"], abs=1)


def test_a_layover_at_either_end_of_a_line_is_no_lost_time():
    def bus(name, waits=()):
        fixes = drive(name, [HOME, WORK])
        late = (fix["time"] + sum(400 * SECOND for wait in waits if at > wait) for at, fix in enumerate(fixes))
        return [fix | {"time": time, "trip": name} for fix, time in zip(fixes, late, strict=True)]

    events = [fix for n in range(9) for fix in bus(f"bus-{n}")] + bus("waits", (0, 30, 56))
    segments = mine(events, view="segments")
    assert sum(segment["seconds"]["max"] - segment["seconds"]["min"] for segment in segments) == pytest.approx(1200)
    assert sum(segment["lost_seconds"] for segment in segments) == 400


def test_given_places_have_every_view():
    events = [*PAPER, {"device": "late", "place": "v1", "time": HOUR}]
    assert {stop["name"]: stop["support"] for stop in mine(events, view="stops")} == {
        "v1": 3,
        "v4": 5,
        "v6": 2,
        "v7": 1,
    }
    assert [(row["from"], row["to"], row["support"]) for row in mine(events, view="journeys", min_support=2)] == [
        ("v4", "v6", 2),
        ("v1", "v4", 2),
    ]
    assert mine(events, view="journeys", starts_with="v2", ends_with="v6", passing=True)[0]["seconds"]["max"] == 5
    for view in "trips", "stops", "journeys", "segments":
        answer = mine(events, view=view, min_support=1)
        assert all(text(answer, format) for format in ("table", "csv", "json", "geojson", "html"))


def test_a_filter_keeps_a_listed_route_as_it_is():
    # Of the routes to work, that of the nine from afar covers most, but the whole list has their way in two parts.
    afar = (0, -12_000)
    ways = [[afar, SHOP, (5000, 3000)]] * 40 + [[SHOP, WORK]] * 11 + [[afar, WORK]] * 9
    events = [fix for n, corners in enumerate(ways) for fix in drive(f"v{n}", corners, 60 * n)]
    whole = mine(events)
    assert [route["support"] for route in whole] == [40, 20]
    for route in whole:
        for option, at in ("starts_with", 0), ("ends_with", -1), ("contains", -2):
            assert route in mine(events, **{option: route["places"][at]}).patterns


def test_ending_at_a_label_lists_every_trip_into_it():
    events = [
        fix
        for n in range(12)
        for fix in drive(f"v{n}", [HOME, WORK, (600 * (n % 3 - 1), 6000 + 300 * (n % 3))], 60 * n)
    ]
    events += [fix for n in range(3) for fix in drive(f"out{n}", [(0, 6600), (0, 5400), (4000, 5400)], 60 * n)]
    routes = mine(events, labels=LABELS, ends_with="Work")
    assert [(route["from"], route["to"], route["support"]) for route in routes] == [("Home", "Work", 12)]


def test_the_first_note_gives_the_whole_journey():
    events = commutes(3) + commute("car", 0, [HOME, PARK, WORK])
    note = (
        "4 trips go from Home to Work, in a median of 10m. The routes listed hold 3 of them; view = journeys has all."
    )
    assert mine(events, **ENDS)["notes"][0] == note


@pytest.mark.parametrize("view", ["patterns", "trips", "journeys", "segments"])
@pytest.mark.parametrize(
    "cause", [{"hours": "02:00-03:00"}, {"min_km": 50}, {"contains": "Park"}, {"device": "bus"}, {"days": "mon"}]
)
def test_an_empty_answer_names_the_option_that_emptied_it(view, cause):
    harmless = {"since": iso(0), "min_support": 2, "labels": LABELS}
    [note] = mine(commutes(3), view=view, **harmless, **cause)["notes"]
    assert f"left by {next(iter(cause))}" in note
    assert " and " not in note


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (commutes(1), ENDS | {"view": "journeys", "ends_with": "Wrok"}, "did you mean Work"),
        (commutes(1), {"labels": LABELS, "view": "stops", "contains": "hom"}, "did you mean Home"),
        (PAPER, {"starts_with": "V5"}, "did you mean v5"),
        (PAPER, {"view": "journeys", "ends_with": "v55"}, "did you mean v5"),
        (commutes(1), {"view": "journeys", "passing": True}, "needs both"),
        (commutes(1), {"view": "trips", "behind": "r123"}, "none of the routes has the id"),
    ],
)
def test_mistakes_are_named(events, options, message):
    with pytest.raises(UsageError, match=message):
        mine(events, **options)


def test_a_note_does_not_give_away_what_min_devices_hides():
    events = commutes(3) + commute("car", 0, [PARK, SHOP]) + commute("bike", 0, [HOME, SHOP])
    for view in None, "journeys", "segments":
        notes = [
            search(
                "routes", events, view=view, min_devices=3, min_support=1, starts_with="{lat},{lon}".format(**at)
            ).notes[0]
            for at in (offset(MUNICH, *PARK), offset(MUNICH, 9000, 0))
        ]
        assert [note.partition(" = ")[0] for note in notes] == [f"No {view or 'routes'} are left by starts_with"] * 2


def test_predictions_go_by_the_clock_that_times_were_written_in():
    kind, settings, query = options_of("routes", {"hours": "03:00-04:00"})
    window = Window(kind, settings)
    window.add(table_of([fix | {"#": -300.0} for fix in commutes(3)]))
    question = NextQuery.parse({"after": "{lat},{lon}".format(**offset(MUNICH, *SHOP))})
    for own_clock, support in (True, 3), (False, 0):
        answer = predict(
            "routes", window.snapshot(), question, replace(query, uses_own_clock=own_clock), SearchExecutor(1)
        )
        assert answer["support"] == support


def test_a_track_stays_within_ten_metres_of_its_points():
    bend = [(1000 * math.sin(step / 40), 1000 * math.cos(step / 40)) for step in range(100)]
    events = [{"device": "a", "time": 2 * n * SECOND, **offset(MUNICH, *spot)} for n, spot in enumerate(bend)]
    [trip] = mine(events, view="trips")
    assert 9 <= len(trip["line"]) <= 20
    assert trip["km"] == pytest.approx(2.475, abs=0.01)
