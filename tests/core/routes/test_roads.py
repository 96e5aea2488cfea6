"""Routes on roads: the matcher against its naive twin, and what users see of it."""

import gzip
import json
import math
import pickle
import random
from itertools import groupby, pairwise

import numpy as np
import osmium
import pyarrow as pa
import pytest

import trodden
from tests.core.routes.maps import TO_THE_QUAY, TOWN, crooked_grid, osm, street
from tests.core.routes.travellers import FIJI, METRES_PER_DEGREE, MUNICH, drive, offset, seeds
from tests.daemon.fleet import as_csv, as_sent
from tests.naive import roads as naive
from tests.processes import trodden as run
from trodden.connectors.roads import cache
from trodden.connectors.roads import osm as reader
from trodden.core.errors import UsageError
from trodden.core.routes.places.sphere import to_points
from trodden.core.routes.roads import matcher
from trodden.core.times import SECOND

STREETS = ["Mill Lane", "Hill Road", "Quay"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(cache, "_open", {})


@pytest.fixture
def write(tmp_path):
    def write(ways=TOWN, name="town.osm", **options):
        (tmp_path / name).write_text(osm(ways, **options), "utf-8")
        return tmp_path / name

    return write


def vans(corners=TO_THE_QUAY, count=5, every=6, noise=6, seed=0, origin=MUNICH):
    """Drives at 10 m/s an hour apart, with a fix at both ends and at every so many 100 m."""
    rng, events = random.Random(seed), []
    for van in range(count):
        fixes = drive(f"van-{van}", corners, 3600 * van, origin)
        for fix in [fixes[0], *fixes[1 + van % every : -1 : every], fixes[-1]]:
            events.append(fix | offset((fix["lat"], fix["lon"]), rng.gauss(0, noise), rng.gauss(0, noise)))
    return events


def mine(events, roads, **options):
    return trodden.mine("routes", pa.Table.from_pylist(as_sent(events)), roads=roads, **options)


def spots(line):
    east = METRES_PER_DEGREE * math.cos(math.radians(MUNICH[0]))
    return np.array([((lat - MUNICH[0]) * METRES_PER_DEGREE, (lon - MUNICH[1]) * east) for lon, lat in line])


def metres_off(line, corners=TO_THE_QUAY):
    """How far a line gets from a way, at its points or between them."""

    def away(spot, a, b):
        return math.dist(spot, a + np.clip((spot - a) @ (b - a) / ((b - a) @ (b - a)), 0, 1) * (b - a))

    samples = [*spots(line), *((a + b) / 2 for a, b in pairwise(spots(line)))]
    return max(min(away(spot, *step) for step in pairwise(np.array(corners, float))) for spot in samples)


def at(*spot):
    return "{lat},{lon}".format(**offset(MUNICH, *spot))


def matched(roads, spots, seconds, origin=MUNICH):
    fixes = [offset(origin, *spot) for spot in spots]
    points = to_points(*(np.array([fix[name] for fix in fixes]) for name in ("lat", "lon")))
    return matcher.match(roads, points, np.array(seconds) * SECOND, np.arange(len(fixes)) == 0), points


@pytest.mark.parametrize("seed", seeds(25, oracle=2))
def test_the_matcher_equals_its_naive_twin(seed, write):
    rng, origin = random.Random(seed), [MUNICH, FIJI][seed % 2]
    roads = cache.road_map(write(crooked_grid(seed), origin=origin), "car")
    walk, seconds = [(rng.uniform(0, 750), rng.uniform(0, 750))], [0]
    while len(walk) < 14:
        reach = rng.choice([100, 100, 400])
        spot = tuple(value + rng.uniform(-reach, reach) for value in walk[-1])
        if math.dist(spot, walk[-1]) > 45 and -150 < min(spot) < max(spot) < 900:  # so that none is thinned out
            walk.append(spot)
            seconds.append(seconds[-1] + rng.choice([5, 15, 60]))
    found, points = matched(roads, walk, seconds, origin)
    expected = naive.match(roads.graph(), points, seconds)

    def runs(edges):
        return [[edge for edge, _ in groupby(run)] for _, run in groupby(edges, lambda edge: edge < 0)]

    # Where a run of roads starts or ends at a junction, any of that junction's edges is as good.
    for own, twin in zip(runs(found.edges.tolist()), runs(expected), strict=True):
        assert own[1:-1] in (twin[1:-1], twin[1:], twin[:-1], twin) or twin[1:-1] in (own[1:], own[:-1], own)
    assert (np.diff(found.times) >= 0).all()
    assert (found.times[0], found.times[-1]) == (0, seconds[-1] * SECOND)


@pytest.mark.parametrize("seed", seeds(3, oracle=0))
def test_the_path_between_two_fixes_is_the_cheapest(seed, write):
    roads = cache.road_map(write(crooked_grid(seed, size=14)), "car")
    graph, rng, compared = roads.graph(), random.Random(seed), 0
    paths_from = naive.paths_of(graph)
    for _ in range(12):
        found = matched(roads, [(rng.uniform(0, 1900), rng.uniform(0, 1900)) for _ in range(2)], [0, 600])[0]
        if len(edges := [edge for edge, _ in groupby(found.edges.tolist())]) > 2 and min(edges) >= 0:
            cost = paths_from(graph.edges.tails[edges[0] ^ 1])[graph.edges.tails[edges[-1]]][0]
            assert graph.edges.costs[edges[1:-1]].sum() / 100 == pytest.approx(cost)
            compared += 1
    assert compared > 4


def test_a_route_follows_the_streets_and_names_them(write):
    answer = mine(vans(), write())
    [route] = answer
    assert (route["support"], route["via"]) == (5, STREETS)
    assert metres_off(route["line"]) < 1
    assert 5.3 < route["km"] < 5.66
    assert route["seconds"]["median"] == pytest.approx(100 * route["km"], rel=0.06)
    assert answer["roads"] == {"matched": 1, "credit": "© OpenStreetMap contributors"}
    assert answer["settings"] == {"roads": "town.osm"}
    assert "Mill Lane → Hill Road → Quay" in repr(answer)
    assert "100% of the distance is matched to roads; the map is © OpenStreetMap" in repr(answer)
    assert b"Mill Lane > Hill Road > Quay" in b"".join(answer.render("csv"))
    assert "OpenStreetMap" in json.loads(b"".join(answer.render("geojson")))["attribution"]
    assert [len(mine(vans(), write(), min_km=route["km"] + more)) for more in (0, 0.001)] == [1, 0]


def test_made_up_streets_are_not_credited_to_openstreetmap(tmp_path):
    (path := tmp_path / "own.osm").write_text(osm(TOWN).replace("<osm ", '<osm copyright="" '))
    answer = mine(vans(), path)
    assert answer["roads"] == {"matched": 1, "credit": None}
    assert answer["notes"] == ["100% of the distance is matched to roads."]
    assert json.loads(b"".join(answer.render("geojson"))).keys() == {"type", "features"}
    assert "" not in mine(vans(), path, where="device = nobody")["notes"]


def test_every_view_follows_the_streets_and_names_them(write):
    events, town = vans(), write()
    trips = mine(events, town, view="trips").patterns
    assert [(trip["from"], trip["via"], trip["to"]) for trip in trips] == [("Mill Lane", STREETS, "Quay")] * 5
    assert all(metres_off(trip["line"]) < 3 and trip["km"] == pytest.approx(5.64, abs=0.04) for trip in trips)
    assert {stop["name"] for stop in mine(events, town, view="stops")} == {"Mill Lane", "Quay"}
    for min_devices in 1, 3:
        [journey] = mine(events, town, view="journeys", min_devices=min_devices)
        [way] = journey["ways"]
        assert (journey["from"], way["via"], journey["to"]) == ("Mill Lane", STREETS, "Quay")
        assert metres_off(way["line"]) < 3
    segments = mine(events, town, view="segments", min_km=0.01).patterns
    assert {name for segment in segments for name in segment["via"]} == set(STREETS)
    assert all(metres_off(row["line"]) < 1 and row["name"].startswith(row["via"][0]) for row in segments)
    assert sum(row["km"] for row in segments) == pytest.approx(mine(events, town)[0]["km"], abs=0.03)
    assert len(mine(events, town, view="trips", behind=mine(events, town)[0]["id"])) == 5


def test_a_query_may_name_a_street_or_a_position(write):
    school = [event | {"device": event["device"] + "s"} for event in vans([(0, 0), (0, 1000), (-900, 1000)], 3)]
    events, town = vans() + school, write()
    for place in "School Street", at(-500, 1020):
        assert [route["support"] for route in mine(events, town, contains=place)] == [3]
    with pytest.raises(UsageError, match=r"a street as the map spells it.*did you mean School Street\?"):
        mine(events, town, contains="Scool Street")


def test_predictions_know_the_direction_and_the_street(write):
    stream = trodden.Stream("routes", roads=write())
    stream.add(pa.Table.from_pylist(as_sent(vans() + drive("late", [(0, 0), (0, 1900)], 5 * 3600))))
    for question in {"device": "late"}, {"after": [at(0, 1500), at(0, 1900)]}, {"after": at(0, 1900)}:
        [step] = stream.next(**question)["next"]
        assert (step["street"], step["support"]) == ("Hill Road", 5)
        assert math.dist(spots(step["line"])[0], (0, 2000)) < 1
    assert stream.next(after=step["place"])["next"][0]["street"] == "Hill Road"
    assert not stream.next(after=[at(0, 1900), at(0, 1500)])["next"]


def test_travel_chooses_the_ways_and_a_low_share_says_why(write):
    hike = vans([(0, 1900), (0, 2000), (1200, 2000), (1300, 2000)], every=1)
    assert mine(hike, write(), travel="foot")[0]["via"][0] == "Steep Path"
    assert "off its ways for travel = car" in mine(hike, write())["notes"][-1]
    elsewhere = mine(vans(origin=FIJI, every=1), write())
    assert (elsewhere["roads"]["matched"], elsewhere[0]["support"]) == (0, 5)
    assert "of another area" in elsewhere["notes"][-1]


def test_a_trip_that_leaves_the_map_goes_on_in_cells_and_rejoins(write):
    corners = [(0, 0), (0, 1000), (-900, 1000), (-2500, 1000), (-2500, 4500), (2000, 4500), (2000, 2200)]
    events = vans(corners, every=1)
    [route] = answer = mine(events, write())
    assert [on for on, _ in groupby(place.startswith("road:") for place in route["places"])] == [True, False, True]
    assert route["support"] == answer["input"]["units"] == 5
    assert 0.2 < answer["roads"]["matched"] < 0.3
    assert all(metres_off(trip["line"], corners) < 60 for trip in mine(events, write(), view="trips"))


def test_one_fix_far_from_every_road_is_kept_and_one_beside_the_road_is_an_outlier(write):
    events = drive("a", [(0, 0), (0, 1900)], metres_a_fix=190, seconds_a_fix=20)
    for north, is_kept in (-150, False), (600, True):
        events[5] |= offset(MUNICH, north, 1000)
        [trip] = mine(events, write(), view="trips")
        assert (metres_off(trip["line"]) > 100) == is_kept


def test_a_one_way_street_is_avoided_unless_the_fixes_are_on_it(write):
    ways = [
        street("West", (0, 0), (0, 500)),
        street("Short", (0, 1500), (0, 500), oneway="yes"),
        street("Long", (0, 500), (300, 500), (300, 1500), (0, 1500)),
        street("East", (0, 1500), (0, 2000)),
    ]
    for every, name in (1, "Short"), (100, "Long"):
        events = drive("a", [(0, 0), (0, 2000)], metres_a_fix=min(100 * every, 2000), seconds_a_fix=10 * every)
        assert mine(events, write(ways), view="trips")[0]["via"] == ["West", name, "East"]


def test_a_waiting_vehicle_does_not_shuttle_and_a_shuttle_is_a_trip_each_way(write):
    rng = random.Random(1)
    queue = [
        {"device": "a", "time": (100 + 2 * n) * SECOND, **offset(MUNICH, rng.gauss(0, 12), rng.gauss(1000, 12))}
        for n in range(200)
    ]
    events = drive("a", [(0, 0), (0, 900)]) + queue + drive("a", [(0, 1100), (0, 2000)], 510)
    assert mine(events, write(), view="trips")[0]["km"] == pytest.approx(2, abs=0.02)
    trips = mine(drive("a", TO_THE_QUAY + TO_THE_QUAY[-2::-1]), write(), view="trips").patterns
    assert [(trip["via"], trip["ended_by"]) for trip in trips] == [(STREETS[::-1], "open"), (STREETS, "turn")]


def test_no_route_leaps_over_rare_streets(write):
    ways = [street("In", (0, 0), (0, 1000)), street("Out", (0, 1600), (0, 2600))]
    ways += [street(f"Bow {north}", (0, 1000), (north, 1300), (0, 1600)) for north in (-300, 300)]
    events = [
        event | {"device": f"{event['device']}{north}"}
        for north in (-300, 300)
        for event in vans([(0, 0), (0, 1000), (north, 1300), (0, 1600), (0, 2600)], 2, every=1)
    ]
    assert sorted(route["via"] for route in mine(events, write(ways))) == [["In"], ["Out"]]


FORK = [
    street("In", (0, 0), (0, 1500)),
    street("Straight", (0, 1500), (0, 2500)),
    street("Bow", (0, 1500), (400, 1500), (400, 2500), (0, 2500)),
    street("Out", (0, 2500), (0, 4000)),
]
BY_THE_BOW = [(0, 0), *FORK[2][1], (0, 4000)]


def test_a_trip_takes_the_way_of_the_others_where_it_has_no_fix(write):
    events, town = vans(BY_THE_BOW, 28, every=21), write(FORK)
    # A fix on the fork itself could be on either street, and would hold its trip there.
    events = [event for event in events if math.dist(spots([(event["lon"], event["lat"])])[0], (0, 1500)) > 50]
    assert {"Bow", "Straight"} <= {trip["via"][1] for trip in mine(events, town, view="trips")}
    [route] = mine(events, town)
    assert (route["support"], route["via"]) == (28, ["In", "Bow", "Out"])
    assert metres_off(route["line"], BY_THE_BOW) < 1
    assert min(leg["min"] for leg in route["legs"]) >= 0
    assert sum(leg["km"] for leg in route["legs"]) == pytest.approx(route["km"], abs=0.02)
    assert route["seconds"]["median"] == pytest.approx(100 * route["km"], rel=0.06)
    assert len(mine(events, town, view="trips", behind=route["id"])) == 28
    assert max(row["support"] for row in mine(events, town, select="closed", contains="Bow")) < 28
    assert mine(events[::-1], town).patterns == [route]


def test_a_trip_keeps_the_way_that_its_own_fixes_show(write):
    others = [event | {"device": event["device"] + "s"} for event in vans([(0, 0), (0, 4000)], 3, every=5)]
    routes = mine(vans(BY_THE_BOW, 40, every=5) + others, write(FORK), contains="Straight")
    assert [route["support"] for route in routes] == [3]


def test_a_stray_fix_makes_no_visit_to_a_side_street(write):
    town = write([street("Main", (0, 0), (0, 1000), (0, 2000)), street("Yard", (0, 1000), (90, 1000))])
    events = drive("a", [(0, 0), (0, 2000)], metres_a_fix=500, seconds_a_fix=60)
    events[2] |= offset(MUNICH, 90, 1000)
    assert mine(events, town, view="trips")[0]["km"] == pytest.approx(2, abs=0.005)


def test_a_stream_equals_the_batch_and_redoes_only_the_end_of_a_trip(write, monkeypatch):
    ring = [(0, 0), (0, 900), (900, 900), (900, 0)]
    town, events = write([street("Ring", *ring, ring[0])]), vans(ring * 30, 1, every=1) + vans(ring, 3)[40:]
    stream, decoded, decode = trodden.Stream("routes", roads=town, min_support=1, max_length=5), [], matcher._decoded
    for part in events[700:-90], events[:700], events[-90:]:
        stream.add(pa.Table.from_pylist(as_sent(part)))
        stream.query()
    late = {"device": "van-0", "time": 10_720 * SECOND, **offset(MUNICH, 800, 0)}
    stream.add(pa.Table.from_pylist(as_sent([late])))
    monkeypatch.setattr(matcher, "_decoded", lambda *given: decoded.extend(given[4] - given[3]) or decode(*given))
    live = stream.query().patterns
    assert 0 < sum(decoded) <= matcher.BLOCK + matcher.LOOK_AHEAD
    matcher._remembered.clear()
    assert live == mine([*events, late], town, min_support=1, max_length=5).patterns
    [trip] = mine([*events, late], town, view="trips", device="van-0")
    assert trip["km"] == pytest.approx(107.2, abs=0.3)


def test_given_places_and_positions_share_a_stream(write):
    stream = trodden.Stream("routes", roads=write(), min_support=1)
    stream.add(pa.table({"device": ["x", "x"], "time": [1_715_670_000, 1_715_670_060], "place": ["A", "B"]}))
    assert [(route["places"], route["line"]) for route in stream.query()] == [(["A", "B"], None)]
    stream.add(pa.Table.from_pylist(as_sent(vans())))
    assert sorted(route["via"] for route in stream.query()) == [[], STREETS]
    for view in "trips", "stops", "journeys", "segments":
        assert len(stream.query(view=view))
        assert not len(stream.query(view=view, since="2030-01-01"))


def as_pbf(path):
    with osmium.SimpleWriter(pbf := path.with_suffix(".osm.pbf")) as writer:
        osmium.apply(path, writer)
    return pbf


def test_every_form_of_a_map_gives_the_same_answer(write, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(write().read_bytes()))
    forms = as_pbf(write()), tmp_path / "packed", write(name="a", sign=-1), write(name="b", ways_first=True)
    for form in forms:
        assert mine(vans(), form).patterns == mine(vans(), write()).patterns


def test_a_missing_node_costs_only_its_own_sections(write):
    [route] = answer = mine(vans(every=1), write(missing=[(600, 2300)]))
    assert (route["support"], route["via"]) == (5, STREETS)
    assert answer["roads"]["matched"] == pytest.approx(0.77, abs=0.05)


def test_a_bad_map_is_refused_in_one_sentence(write, tmp_path):
    (tmp_path / "short.osm.pbf").write_bytes(as_pbf(write()).read_bytes()[:-20])
    (tmp_path / "short.osm").write_bytes(write().read_bytes()[:-200])
    (tmp_path / "page.osm").write_text("<html>Not found</html>")
    (tmp_path / "empty.osm").touch()
    (tmp_path / "points.csv").write_text(as_csv(as_sent(vans())))
    write(TOWN[-1:], "paths.osm")
    faults = {"short.osm.pbf": "cut short", "short.osm": "cut short", "none.osm": "cannot read", ".": "cannot read"}
    faults |= dict.fromkeys(["page.osm", "empty.osm", "points.csv"], "not an OpenStreetMap file")
    for name, words in (faults | {"paths.osm": "no roads, with their nodes, for travel = car"}).items():
        with pytest.raises(UsageError, match=f"^roads: .*{words}[^\n]*$"):
            mine(vans(), tmp_path / name)
    for options, words in ({"roads": 5}, "must be the path"), ({"roads": None, "travel": "bike"}, "needs roads"):
        with pytest.raises(UsageError, match=words):
            mine(vans(), **options)
    done = run("mine", "routes", tmp_path / "points.csv", "--roads", tmp_path / "short.osm.pbf")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_map_is_prepared_once_for_its_content(write, tmp_path, monkeypatch):
    read, read_ways = [], reader.read_ways
    monkeypatch.setattr(reader, "read_ways", lambda *given: read.append(given[0].name) or read_ways(*given))

    def opened(path, travel="car"):
        cache._open.clear()
        return pickle.loads(pickle.dumps(cache.road_map(path, travel))).graph().names.to_pylist()

    assert opened(write()) == opened(write(name="copy.osm")) != opened(write(), "foot")
    assert opened(write(TOWN[:1])) == ["Mill Lane"]
    assert read == ["town.osm"] * 3
    for kept in tmp_path.glob("cache/roads/*.arrow"):
        kept.write_bytes(kept.read_bytes()[:-100])
    assert opened(write(TOWN[:1])) == ["Mill Lane"]
    monkeypatch.setattr(cache, "cache_folder", lambda: None)
    assert mine(vans(), write())[0]["via"] == STREETS
    sent = cache.road_map(write(TOWN[:2]), "car")
    write(TOWN[:3])
    with pytest.raises(UsageError, match="each worker needs the same file"):
        sent.graph()


@pytest.mark.parametrize("view", [None, "trips", "stops", "journeys"])
def test_each_trip_is_matched_once(view, write, monkeypatch):
    events, sizes, match = vans(), [], matcher.match
    monkeypatch.setattr(matcher, "match", lambda *given: (sizes.append(given[2].size), match(*given))[1])
    assert mine(events, write(), view=view)["roads"]["matched"] > 0.9
    assert sizes.count(len(events)) == 1
