import random

import h3
import numpy as np
import pytest

from tests.core.routes.travellers import FIJI, MUNICH, NEAR_A_PENTAGON, named_walks, offset, seeds, wanderers
from tests.naive import routes as naive
from tests.support import assert_stream_equals_batch, options_of, search, table_of
from trodden.core.routes import growth
from trodden.core.routes.kind import RouteKind
from trodden.core.routes.places import h3_lattice
from trodden.core.routes.places.h3_cells import H3Cells, cell_visits
from trodden.core.routes.places.sphere import to_points
from trodden.core.times import HOUR, iso
from trodden.core.window.window import Window


def assert_same_routes(events, zone_at=None, in_range=lambda time: True, threads=1, **options):
    _, settings, query = options_of("routes", options)
    expected, units = naive.mine(naive.trips_of(events, settings, zone_at), query, settings.resolution, in_range)
    result = search("routes", events, threads, **options)
    found = result.patterns.to_pylist()
    assert (result.total, result.units) == (len(expected), units)
    assert [route["places"] for route in found] == [route["places"] for route in expected[: query.top or None]]
    for route, wanted in zip(found, expected, strict=False):
        assert [route[key] for key in ("support", "share", "devices")] == [
            wanted[key] for key in ("support", "share", "devices")
        ]
        for times, wanted_times in zip(
            [route["seconds"], *route["legs"]], [wanted["seconds"], *wanted["legs"]], strict=True
        ):
            assert times == pytest.approx(wanted_times, abs=1e-3)
        if wanted["line"]:
            assert route["km"] == pytest.approx(wanted["km"], abs=0.01)
            assert np.abs((np.subtract(route["line"], wanted["line"]) + 180) % 360 - 180).max() < 3e-5
        else:
            assert route["km"] is route["line"] is None
    return len(expected)


def some_options(rng, places):
    choices = {
        "rare_places": ["skip", "break"],
        "min_visits": [3, 5],
        "min_devices": [2],
        "min_length": [1, 1, 3],
        "max_length": [3, 4],
        "max_support": [3, 5],
        "top": [1, 3],
        "device": ["d0,d1,d2"],
        **dict.fromkeys(["starts_with", "contains", "ends_with"], places),
    }
    options = {name: rng.choice(values) for name, values in choices.items() if values and rng.random() < 0.2}
    return options | {
        "min_support": rng.choice([1, 2, 2, 3, "30%"]),
        "select": rng.choice(["all", "closed", "maximal", "distinct"]),
    }


@pytest.mark.parametrize("batch", seeds(6, oracle=1))
def test_given_places_under_every_option(batch, monkeypatch):
    monkeypatch.setattr(growth, "_NODES_FOR_A_THREAD", 0)
    found = 0
    for seed in range(100 * batch, 100 * (batch + 1)):
        rng = random.Random(seed)
        found += bool(assert_same_routes(named_walks(seed), threads=rng.randint(1, 3), **some_options(rng, "abc")))
    assert found > 50


@pytest.mark.parametrize("seed", seeds(36, oracle=6))
def test_cells_from_faulty_tracks(seed, monkeypatch):
    monkeypatch.setattr(RouteKind, "slice_events", 100)
    monkeypatch.setattr(H3Cells, "settles", lambda self: False)  # so that `distinct` keeps the tree's routes
    rng = random.Random(seed)
    settings = rng.choice([{}, {}, {"resolution": 8}, {"stay": 0}, {"stay": "4m", "stay_radius": 80, "fill": 600}])
    events = wanderers(seed, origin=[MUNICH, FIJI, NEAR_A_PENTAGON][seed % 3])
    assert assert_same_routes(events, min_support=1, select="maximal", **settings)
    assert_same_routes(events, **settings, **some_options(rng, []) | {"select": ["distinct", "closed"][seed % 2]})


@pytest.mark.parametrize("seed", seeds(4, oracle=1))
def test_the_time_range_chooses_whole_trips_by_their_start(seed):
    since, until = HOUR // 4, 2 * HOUR
    options = {"since": iso(since), "until": iso(until), "min_support": 2, "select": "closed"}
    assert assert_same_routes(wanderers(seed), in_range=lambda time: since <= time < until, **options)


@pytest.mark.parametrize("seed", seeds(4, oracle=1))
def test_trip_fields_and_given_places_among_positions(seed):
    events = [e | {"trip": str(e["time"] // HOUR)} if e["device"] == "d0" else e for e in wanderers(seed)]
    assert assert_same_routes(events + named_walks(seed), min_support=2, select="closed")


@pytest.mark.parametrize("seed", seeds(4, oracle=1))
def test_zones(seed):
    boxes = {"inner": (900, 900, 1500, 1500), "north": (1400, 0, 2500, 2500), "west": (0, 0, 1300, 1200)}
    boxes = {name: (offset(MUNICH, *box[:2]), offset(MUNICH, *box[2:])) for name, box in boxes.items()}

    def zone_at(lat, lon):
        around = (n for n, (a, b) in boxes.items() if a["lat"] <= lat <= b["lat"] and a["lon"] <= lon <= b["lon"])
        return min(around, key=["inner", "west", "north"].index, default=None)

    def feature(name, a, b):
        ring = [[a["lon"], a["lat"]], [b["lon"], a["lat"]], [b["lon"], b["lat"]], [a["lon"], b["lat"]]]
        return {"properties": {"NAME": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    zones = {"features": [feature(name, *box) for name, box in boxes.items()]}
    assert assert_same_routes(wanderers(seed + 4, errands=20), zone_at, zones=zones, min_support=1, select="closed")


@pytest.mark.parametrize("resolution", [*range(2, 9), pytest.param(9, marks=pytest.mark.oracle), *range(10, 16)])
def test_the_lattice_is_h3s(resolution):
    rng = np.random.default_rng(resolution)
    corners = [h3.cell_to_latlng(cell) for cell in h3.get_pentagons(0)]
    pentagons = [cell for pentagon in h3.get_pentagons(resolution) for cell in h3.grid_disk(pentagon, 3)]
    # Points on the lines between corners lie on the faces' edges.
    ends = to_points(*np.array(corners).T)[rng.integers(12, size=(2, 300))]
    points = np.concatenate(
        [rng.normal(size=(300, 3)), ends[0] + rng.random((300, 1)) * ends[1], list(map(naive.centre, pentagons))]
    )
    points *= naive.RADIUS / np.linalg.norm(points, axis=1, keepdims=True)
    points += rng.normal(0, h3_lattice.touching_distance(resolution) / 3, points.shape)

    keys = keys_at(points, resolution)
    cells = [h3.latlng_to_cell(*naive.degrees(point), resolution) for point in points]
    assert h3_lattice.h3_names(h3_lattice.cell_centres(keys, resolution), resolution) == cells
    assert len(set(keys)) == len(set(cells))
    for cell, around in zip(cells, h3_lattice.keys_around(keys, resolution), strict=True):
        assert {cell, *h3_lattice.h3_names(h3_lattice.cell_centres(around, resolution), resolution)} == set(
            h3.grid_disk(cell, 1)
        )
        disk = h3.grid_disk(cell, 2)
        near = np.linalg.norm(
            np.subtract(list(map(naive.centre, disk)), naive.centre(cell)), axis=1
        ) < h3_lattice.touching_distance(resolution)
        assert set(np.array(disk)[near]) == set(h3.grid_disk(cell, 1))


def keys_at(points, resolution):
    alone = np.ones(len(points), bool)
    settings = options_of("routes", {"resolution": resolution})[1]
    return cell_visits(points, np.zeros(len(points), np.int64), alone, ~alone, settings).keys


@pytest.mark.parametrize("seed", range(12))
def test_the_stream_equals_the_batch(seed):
    events = wanderers(seed, devices=3, errands=16, longest_stay=150) + named_walks(seed)
    options = {"trip_gap": "5m", "stay": "4m", "window": ["all", "5h"][seed % 2], "min_support": 2}
    assert_stream_equals_batch("routes", sorted(events, key=lambda e: e["time"]), seed, shuffle=seed % 4 < 2, **options)


@pytest.mark.parametrize("seed", seeds(6, oracle=1))
def test_a_tracker_that_never_sleeps_is_cut_in_its_stays_and_gives_the_same_trips(seed):
    events = wanderers(seed, devices=1, errands=40, longest_stay=120)
    options = {"trip_gap": "20m", "stay": "4m", "min_support": 1, "select": "maximal"}
    kind, settings, _ = options_of("routes", options)
    window = Window(kind, settings)
    window.add(table_of(events))
    [masked] = window.snapshot()._chunks
    assert (masked.chunk.first[1:] - masked.chunk.last[:-1] <= settings.trip_gap).any()
    assert assert_same_routes(events, **options)


def test_positions_are_exact_to_ten_nanometres():
    lat, lon = np.random.default_rng(1).uniform(-1, 1, (2, 1000)) * [[90], [180]]
    lat[:2], lon[:2] = (90, -90), (180, -180)
    assert np.abs(to_points(lat, lon) - list(map(naive.xyz, lat, lon))).max() < 1e-8
