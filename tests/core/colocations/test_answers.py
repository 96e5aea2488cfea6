"""Order, GeoJSON, tables, and what users are told."""

import random

import numpy as np
import pytest

from tests.core.colocations.scenes import NINE, scattered, spread
from tests.naive import colocations as naive
from tests.support import options_of, search, table_of
from trodden.core.colocations import maps, recount
from trodden.core.colocations.kind import ColocationKind
from trodden.core.colocations.pairs import all_pairs
from trodden.core.colocations.show import row
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.kinds import kind_named
from trodden.core.standing import StandingQuery
from trodden.core.window.window import Window
from trodden.daemon.config.load import StreamConfig

KIND = ColocationKind()


def mine(events, **options):
    return search("colocations", events, **options)


def pairs_of(names, together, apart, y):
    spots = [(name, 10.0 * spot) for spot in range(together) for name in names]
    spots += [(name, -10.0 * (2 * spot + side + 1)) for spot in range(apart) for side, name in enumerate(names)]
    return [{"feature": name, "x": x, "y": y} for name, x in spots]


@pytest.mark.parametrize("top", [0, 1])
def test_300_of_400_comes_before_1_of_1(top):
    events = pairs_of("AB", 1, 0, 0.0) + pairs_of("CD", 300, 100, 50.0)
    assert mine(events, distance=1, top=top).patterns["prevalence"].to_pylist() == [0.75, 1][: top or None]
    assert mine(events, distance=1, top=top, rank_by="prevalence").patterns["prevalence"][0].as_py() == 1


def test_a_query_has_its_own_distance_within_the_streams_bound():
    entry, events = kind_named("colocations"), scattered(random.Random(1), 60)
    settings = entry.settings.parse({"distance": 2})
    bounded, plain = (
        StreamConfig(entry, (), (), settings, {"distance": 2} | more) for more in ({"max_distance": 3}, {})
    )
    window, standing = Window(KIND, settings), StandingQuery(KIND, bounded.query({"distance": 3}))
    for count in (55, 60):
        window.add(table_of(events[:count]))
        live = standing.refresh(window.snapshot(), SearchExecutor(1))
        assert live.patterns.to_pylist() == naive.colocations(events[:count], 3)
    found = KIND.search(window.snapshot(), plain.query({"distance": 1}), SearchExecutor(1))
    assert found.patterns.to_pylist() == naive.colocations(events, 1)
    for stream, given in ((bounded, {"distance": 4}), (bounded, {"max_distance": 9}), (plain, {"distance": 3})):
        with pytest.raises(UsageError, match="distance cannot go above"):
            stream.query(given)


def test_a_lower_max_patterns_allows_fewer_candidates():
    query = options_of("colocations", {"max_patterns": 1000})[2]
    assert len(all_pairs(np.arange(1000), query)) == 499_500
    with pytest.raises(UsageError, match="500,000 candidates"):
        all_pairs(np.arange(1001), query)


@pytest.mark.parametrize("names", [("x", "y"), ("lon", "lat")])
@pytest.mark.parametrize("batch_words", [20, 2**20])
def test_geojson_has_the_participating_positions(monkeypatch, names, batch_words):
    monkeypatch.setattr(recount, "_BATCH_WORDS", batch_words)
    events, distance = spread(150, "DCBAE", names, (24, 60)), 0.14 if "x" in names else 11_000
    result, members = mine(events, distance=distance, min_prevalence=0.1), naive.participants(events, distance)
    features = list(KIND.geojson(result, SearchExecutor(1)))
    assert len(features) == result.total > 20
    for feature, pattern in zip(features, result.patterns.to_pylist(), strict=True):
        points = sorted((events[i]["feature"], [events[i][n] for n in names]) for i in members[*pattern["features"]])
        assert feature["geometry"] == {"type": "MultiPoint", "coordinates": [tuple(point) for _, point in points]}
        assert feature["properties"] == pattern | {"points": pattern["participating"]}


@pytest.mark.oracle
def test_a_map_has_one_in_every_few_positions(monkeypatch):
    monkeypatch.setattr(maps, "_POINTS_A_MAP", 3)
    first, *others = maps.instance_maps(mine([*NINE, NINE[0] | {"seq": 1}], distance=2), SearchExecutor(1))
    points = [[(0, 0), (20, 0)], [(0, 1), (20, 1)]]
    assert first == {"points": points, "counts": [[2, 1], [1, 1]], "every": 2, "geographic": False, "districts": []}
    assert len(others) == 3


def test_csv_and_shown_rows():
    patterns = mine(NINE, distance=2, top=1).patterns
    flat = {"features": "A + C", "prevalence": 0.75, "participating": "3 3", "ratios": "0.75 1"}
    assert KIND.to_csv_columns(patterns).to_pylist() == [flat]
    shown = {"features": "A + C", "prevalence": "0.750", "participating": "3 (75%), 3 (100%)"}
    assert row(patterns.to_pylist()[0]) == shown


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        (NINE, {"min_prevalence": 0.9}, "min_prevalence 0.75 gives some"),
        (NINE, {"distance": 0.5}, "longer distance"),
        (NINE[:4], {}, "only one"),
        (NINE, {"min_instances": 4}, "min_instances"),
        (NINE, {"contains": "Z"}, "No instance has the feature 'Z'"),
        (NINE, {"max_prevalence": 0.4}, "none is left by max_prevalence"),
        (NINE, {"since": "2020-01-01", "significance": 3}, "No event has a time"),
    ],
)
def test_an_empty_answer_says_why(events, options, cause):
    result = mine(events, **{"distance": 2} | options)
    assert cause in result.notes[0]
    assert not result.total
    assert not list(KIND.geojson(result, SearchExecutor(1)))
    assert not KIND.to_csv_columns(result.patterns).num_rows


@pytest.mark.oracle
def test_a_missing_distance_is_suggested_from_the_data():
    events = [{"feature": f, "lat": n / 10 + (f == "B") / 1000, "lon": 5.0} for n in range(300) for f in "AB"]
    with pytest.raises(UsageError, match=r"distance is required.*try 110,.* 110 m"):
        mine(events)
    with pytest.raises(UsageError, match=r"distance is required[^;]*$"):
        mine(NINE[:4])
    with pytest.raises(UsageError, match="distance is required"):
        options_of("colocations", {})[1].check_for_stream()


def test_degrees_in_x_and_y_are_named():
    with pytest.raises(UsageError, match="look like degrees"):
        mine(spread(20, "AB", corner=(-95.4, 29.7), side=0.3), distance=500)


@pytest.mark.parametrize(("count", "features"), [(6000, "AB"), (100, "ABCDEFGHIJKLMNOPQRST")])
def test_a_distance_that_joins_nearly_everything_is_refused(count, features):
    with pytest.raises(UsageError, match="nearly every instance a neighbour"):
        mine(spread(count, features, ("lat", "lon")), distance="120km")


def test_a_few_instances_may_all_be_neighbours():
    result = mine(NINE, distance=100)
    assert result.total == 4
    assert result.notes == ("The distance 100 makes nearly every instance a neighbour of every other.",)


def test_planar_and_spherical_instances_never_meet():
    events = NINE + [{"feature": event["feature"], "lon": event["x"] / 1e5, "lat": event["y"] / 1e5} for event in NINE]
    result = mine(events, distance=2)
    assert result.patterns.to_pylist() == naive.colocations(events, 2)
    assert "never neighbours" in result.notes[0]


def test_validation():
    events = [
        {"lat": 90.0, "lon": 359.0},
        {"lat": 91.0, "lon": 0.0, "x": 0.0, "y": 0.0},
        {"x": float("inf"), "y": 0.0},
        {"x": 0.0, "y": 0.0, "instance": "a"},
        {"x": 0.0, "y": 0.0, "instance": "a", "time": 1},
        {"lat": 0.0, "lon": 0.0},
    ]
    reasons = KIND.validate(table_of(events), options_of("colocations", {})[1])
    rejected = {reason: flags.nonzero()[0].tolist() for reason, flags in reasons.items()}
    assert rejected == {"bad_position": [1, 2], "missing_time": [3], "zero_position": [5]}


def test_the_sample_has_patterns_of_three():
    events, options = KIND.sample()
    _, settings, query = options_of("colocations", options)
    window = Window(KIND, settings)
    window.add(events)
    assert KIND.search(window.snapshot(), query, SearchExecutor(1)).patterns["features"][0].as_py() == ["A", "B", "C"]
