"""The test against chance, for a whole search and for the districts of a map."""

import asyncio
import random
from itertools import permutations

import numpy as np
import pytest
from fastapi import HTTPException

from tests.core.colocations.scenes import scattered, spread
from tests.naive import colocations as naive
from tests.support import assert_stream_equals_batch, search
from trodden.core.colocations import maps, shuffles, significance
from trodden.core.colocations.show import row
from trodden.core.errors import Stopped, UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.times import SECOND
from trodden.daemon.api.answers import answer_response
from trodden.daemon.output.answer import Answer


def mine(events, **options):
    return search("colocations", events, **options)


def by_name(result):
    return {"".join(pattern["features"]): pattern for pattern in result.patterns.to_pylist()}


@pytest.mark.parametrize(("seed", "within"), [pytest.param(0, None, marks=pytest.mark.oracle), (1, None), (2, 20)])
def test_p_values_are_those_of_a_whole_search_of_every_shuffle(monkeypatch, seed, within):
    monkeypatch.setattr(shuffles, "_BATCH_BYTES", 3000)
    events = scattered(random.Random(seed), 40, seconds=40)
    events += [event | {"feature": name} for event in events[:3] for name in "XYZ"]
    events.sort(key=lambda event: (event["time"] * bool(within), event["feature"], event["x"], event["y"]))
    orders = [range(len(events)), *(np.random.default_rng([7, n]).permutation(len(events)) for n in range(1, 20))]
    labellings = [
        [
            event | {"feature": events[at]["feature"], "seq": n}
            for n, (event, at) in enumerate(zip(events, order, strict=True))
        ]
        for order in orders
    ]
    expected = naive.p_values(labellings, 2, within and within * SECOND, min_instances=3)
    found = by_name(mine(labellings[0], distance=2, within=within, min_instances=3, significance=19, seed=7))
    assert {name: pattern["p_value"] for name, pattern in found.items()} == {
        "".join(name): p_value if found["".join(name)]["excess"] > 0 else 1 for name, p_value in expected.items()
    }
    assert len(set(expected.values())) > 2
    searches = [naive.colocations(own, 2, within and within * SECOND, min_prevalence="0.001") for own in labellings[1:]]
    for pattern in found.values():
        used = searches if len(pattern["features"]) == 2 else searches[:5]
        total = sum(other["prevalence"] for own in used for other in own if other["features"] == pattern["features"])
        assert pattern["expected"] == pytest.approx(total / len(used), abs=1e-6)
        assert pattern["excess"] == pytest.approx(pattern["prevalence"] - pattern["expected"], abs=2e-6)


def test_random_features_seldom_give_any_finding():
    runs = (spread(count, "AAAABBBCCDDEFGHIJKLM") for count in range(150, 250))
    results = [mine(events, distance=0.1, significance=39, max_size=2) for events in runs]
    assert min(result.total for result in results) > 3
    assert sum(min(result.patterns["p_value"].to_pylist()) <= 0.05 for result in results) <= 9


def test_a_planted_pattern_comes_first_and_avoidance_is_named():
    stripes = [e | {"feature": "AB"[int(e["x"] * 8) % 2]} for e in spread(800, "A")]
    planted = [e | {"feature": feature} for e in spread(6, "A") for feature in "CDE"]
    found = by_name(mine(stripes + planted, distance=0.07, significance=99))
    assert list(found)[:4] == ["CDE", "CD", "CE", "DE"]
    assert (row(found["CDE"])["p"], found["CDE"]["verdict"]) == ("0.01", "more than chance")
    assert found["CDE"]["excess"] > 0.8
    assert (found["AB"]["p_value"], found["AB"]["verdict"]) == (1, "A and B avoid each other")
    assert found["AB"]["prevalence"] > 0.3 > 0 > found["AB"]["excess"]
    assert list(by_name(mine(stripes + planted, distance=0.07, significance=99, top=2))) == ["CDE", "CD"]


def test_shuffles_approach_the_mean_over_all_labellings():
    events = [{"feature": f, "x": x, "y": 0.0} for f, x in zip("AABBC", (0.0, 5.0, 1.0, 6.0, 0.5), strict=True)]
    chances = []
    for labels in permutations("AABBC"):
        relabelled = [event | {"feature": label} for event, label in zip(events, labels, strict=True)]
        found = naive.colocations(relabelled, 1, contains="AB", max_size=2, min_prevalence="0.01")
        chances.append(found[0]["prevalence"] if found else 0)
    found = by_name(mine(events, distance=1, significance=600))
    assert found["AB"]["expected"] == pytest.approx(sum(chances) / 120, abs=0.05)


def test_significance_follows_the_seed_and_not_the_order_or_threads():
    events = scattered(random.Random(5), 100)
    first = mine(events, distance=2, significance=40).patterns
    assert first.equals(mine(events[::-1], distance=2, significance=40, threads=3, algorithm="join-z").patterns)
    assert not first.equals(mine(events, distance=2, significance=40, seed=1).patterns)


def test_the_stream_equals_the_batch():
    events = scattered(random.Random(2), 120, "ABCDEFGH", seconds=60, ids=40)
    assert "counted" in assert_stream_equals_batch("colocations", events, 2, distance=2, significance=19, window="20s")


def test_what_a_test_cannot_show_is_told(monkeypatch):
    events = [{"feature": f, "x": 9.0 * (f == "C"), "y": 0.0, "seq": n} for n, f in enumerate("AABCC")]
    result = mine(events, distance=1, significance=1)
    assert result.extra == {"coincident_share": 0.6}
    assert "60.0%" in result.notes[0]
    assert "no p_value can reach 0.05" in result.notes[1]
    assert not mine(events[:1], distance=1, significance=19).total
    assert not any("very position" in note for note in mine(events[2:], distance=1, significance=19).notes)
    monkeypatch.setattr(significance, "MOST_FEATURES", 2)
    with pytest.raises(UsageError, match="up to 2 features"):
        mine(events, distance=1, significance=1)


def districts(events, distance):
    return maps.instance_maps(
        mine(events, distance=distance, contains=["A", "B"], top=1, min_prevalence=0.1), SearchExecutor(1)
    )[0]["districts"]


@pytest.mark.parametrize("is_planar", [True, False])
def test_districts_are_stronger_where_features_pair_and_weaker_where_they_part(is_planar):
    events = []
    for spot in spread(1500, "A", side=100):
        names = random.Random(spot["x"]).choice(["AB", "CC"] if spot["x"] < 40 else ["AA", "BB"])
        events += [spot | {"feature": name, "seq": seq} for seq, name in enumerate(names)]
    if not is_planar:  # across the antimeridian
        for event in events:
            event |= {"lon": (179.95 + event.pop("x") / 1000 + 180) % 360 - 180, "lat": event.pop("y") / 1000}
    found = districts(events, 0.5 if is_planar else 55)
    assert districts(events[::-1], 0.5 if is_planar else 55) == found
    sides = {"stronger": [], "weaker": []}
    for district in found:
        west, _, east, _ = district["box"] if is_planar else (np.array(district["box"]) % 360 - 179.95) * 1000
        sides[district["verdict"]].append(west < 40 if district["verdict"] == "stronger" else east > 40)
        assert (district["participating"] > district["expected"]) == (district["verdict"] == "stronger")
    assert all(len(flags) >= 8 and all(flags) for flags in sides.values())


def test_a_district_counts_its_own_participating_instances():
    events = spread(400, "ABC", side=40) + [e | {"feature": f} for e in spread(60, "A", side=9) for f in "AB"]
    events += [e | {"feature": "C"} for e in spread(200, "A", side=9)]
    members = naive.participants(events, 0.1)["A", "B"]
    result = mine(events, distance=0.1, contains=["A", "B"], top=1, min_prevalence=0.1)
    [district] = maps.instance_maps(result, SearchExecutor(1))[0]["districts"]
    west, south, east, north = district["box"]
    inside = {
        n for n, e in enumerate(events) if west <= e["x"] < east and south <= e["y"] < north and e["feature"] < "C"
    }
    assert (district["instances"], district["participating"]) == (len(inside), len(inside & members))


def test_a_feature_that_is_merely_common_in_a_district_does_not_mark_it():
    runs = (
        spread(count, "ABCC", side=50) + spread(count + 50, "AABB", corner=(50, 0), side=50)
        for count in range(400, 420)
    )
    assert sum(bool(districts(events, 2.5)) for events in runs) <= 3


def test_the_search_for_a_map_can_be_stopped():
    result, executor = mine(spread(20_000, "ABC"), distance=0.01), SearchExecutor(1)
    executor.stop()
    with pytest.raises(Stopped):
        maps.instance_maps(result, executor)
    with pytest.raises(Stopped):
        next(maps.features_of(result, executor))


@pytest.mark.parametrize("format", ["geojson", "html"])
def test_query_timeout_stops_the_search_for_a_map(monkeypatch, format):
    def endless(locator, result, executor):
        while True:
            executor.check()

    result = mine(spread(50, "AB"), distance=0.2)
    monkeypatch.setattr(maps._Locator, "__init__", endless)
    answer = Answer.of("colocations", result.source.query, result.source.snapshot, result)
    with pytest.raises(HTTPException, match=r"408.*query_timeout"):
        asyncio.run(answer_response(answer, format, timeout=1))
