"""A standing query for settled routes matches only the trips that changed, and equals a fresh search."""

import pickle
import random
from dataclasses import replace
from weakref import ref

import pytest

from tests.core.routes.test_corridors import BRANCH, STAIRS, fleet
from tests.support import options_of, search, table_of
from trodden.core.answering.ask import ask
from trodden.core.events import UTC_OFFSET
from trodden.core.executor import SearchExecutor
from trodden.core.routes import trips
from trodden.core.routes.corridors import fixes, following, listing, settling
from trodden.core.standing import StandingQuery
from trodden.core.times import HOUR, MINUTE
from trodden.core.window import snapshot
from trodden.core.window.window import Window

DETOUR = [*STAIRS[:2], (600, 2000), (650, 2150), (900, 2150), (950, 2000), *STAIRS[2:]]


def standing_query(**options):
    kind, settings, query = options_of("routes", options)
    return Window(kind, settings), StandingQuery(kind, query)


@pytest.mark.parametrize(
    "options",
    [{}, {"window": "7h"}, {"last": "6h"}, {"tags": "line", "by": "line", "where": "line != 2"}, {"room": 200}],
    ids=str,
)
def test_each_refresh_equals_a_fresh_search(options, monkeypatch):
    monkeypatch.setattr(settling, "_SAMPLE", 12)
    monkeypatch.setattr(settling, "_READ_ANYWAY", 20)
    monkeypatch.setattr(listing, "_READ_TO_RANK", 50)
    monkeypatch.setattr(listing, "_CONVINCING", 10)
    monkeypatch.setattr(listing, "_READ_TO_SEED", 16)
    monkeypatch.setattr(fixes, "_LEAST_ROOM", (options := dict(options)).pop("room", 2**16))
    rng, events = random.Random(0), fleet(STAIRS, 70, 30) + fleet(BRANCH, 50, 60, "bus", noise=20)
    events += fleet(DETOUR, 6, 30, "other", start=5 * 3600) + fleet(STAIRS, 3, 30, "twin", start=8 * 3600)
    events += fleet(STAIRS, 3, 30, "other twin", start=8 * 3600)
    events = [event | {"#line": str(event["time"] // (25 * MINUTE) % 4)} for event in events]
    events.sort(key=lambda event: event["time"] + (rng.random() < 0.01) * rng.uniform(0, 2 * HOUR))
    (window, standing), seen, memos = standing_query(**options), 0, []
    for end in range(len(events) // 2, len(events), len(events) // 30):
        window.add(table_of(events[seen:end]))
        seen, now = end, max(event["time"] for event in events[:end])
        live = standing.refresh(window.snapshot(), SearchExecutor(2), now)
        since = {"last": None, "since": standing.query.at(now).since.isoformat()} if "last" in options else {}
        fresh = search("routes", events[:end], **options | since)
        assert live.patterns.to_pylist() == fresh.patterns.to_pylist() and live.total == fresh.total >= 2
        memos.append(live.memo)
    assert len(set(memos)) < len(memos) / 2


def test_a_refresh_and_its_recount_match_few_trips_and_an_answer_that_is_dropped_keeps_nothing(monkeypatch):
    monkeypatch.setattr(settling, "_SAMPLE", 8)
    monkeypatch.setattr(snapshot, "_MOST_BYTES_HELD", 0)
    (window, standing), executor, matched = standing_query(), SearchExecutor(1), []
    match, road = following._match, [(0, 0), (0, 3000)]
    monkeypatch.setattr(following, "_match", lambda *given: (matched.append(given[2].trips.size), match(*given)))

    def cost_after(events):
        window.add(table_of(events))
        matched.clear()
        patterns = standing.refresh(window.snapshot(), executor).patterns
        recounted = standing.kind.recount(window.snapshot(), standing.query, patterns, executor)
        assert recounted.measures["support"] == patterns["support"]
        return sum(matched)

    first = cost_after(fleet(road, 600, 30))
    assert min(cost_after(fleet(road, 1, 30, f"new{n}", start=n)) for n in (1, 2, 3)) * 10 < first
    assert pickle.loads(pickle.dumps(standing.refresh(window.snapshot(), executor))).memo is None
    memo = ref(standing.refresh(window.snapshot(), executor).memo)
    standing = None
    window.add(table_of(fleet(road, 1, 30, "last")))
    window.snapshot()
    assert memo() is None


def test_a_small_query_that_is_asked_again_finds_what_it_left():
    (window, standing), memos = standing_query(), []
    for events in fleet(STAIRS, 9, 30), fleet(STAIRS, 1, 30, "new"):
        window.add(table_of(events))
        memos.append(ref(standing.kind.search(window.snapshot(), standing.query, SearchExecutor(1)).memo))
    assert memos[0]() is memos[1]() is not None


def test_a_line_is_traced_again_only_if_its_sample_has_changed(monkeypatch):
    (window, standing), traced, trace = standing_query(), [], settling.trace
    monkeypatch.setattr(settling, "trace", lambda *given: (traced.append(1), trace(*given))[1])

    def traces_after(events):
        window.add(table_of(events))
        traced.clear()
        assert standing.refresh(window.snapshot(), SearchExecutor(1)).total == 1
        return bool(traced)

    assert traces_after(fleet(STAIRS, 20, 30))
    assert not traces_after(fleet([(9000, 0), (9000, 3000)], 1, 30, "elsewhere"))
    assert traces_after(fleet(STAIRS, 1, 30, "new"))


def test_a_final_query_prepares_its_events_once_and_keeps_none_of_that(monkeypatch):
    (window, standing), calls, travel = standing_query(), [], trips._travel
    monkeypatch.setattr(trips, "_travel", lambda *given: (calls.append(1), travel(*given))[1])
    window.add(table_of([event | {UTC_OFFSET: 60.0} for event in fleet(STAIRS, 20, 30)]))
    query = replace(standing.query, is_final=True, uses_own_clock=True)
    final = ask(standing.kind, window.snapshot(), query, SearchExecutor(1))
    assert len(calls) == 1 and final.extra["clock"].startswith("UTC+01:00")
    again = ask(standing.kind, window.snapshot(), replace(standing.query, view="trips"), SearchExecutor(1))
    assert len(calls) == 2 and again.total == final.patterns["support"][0].as_py() == 20
