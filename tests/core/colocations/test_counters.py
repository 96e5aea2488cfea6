import random

import pytest

from tests.core.colocations.scenes import NINE, random_query, scattered
from tests.naive import colocations as naive
from tests.support import assert_stream_equals_batch, options_of, search, table_of
from trodden.core.answering.ask import ask
from trodden.core.colocations.incremental import counters, store
from trodden.core.colocations.incremental.counters import ColocationCounters
from trodden.core.colocations.kind import ColocationKind
from trodden.core.errors import Stopped
from trodden.core.executor import SearchExecutor
from trodden.core.options.common import TAG_PREFIX
from trodden.core.standing import StandingQuery
from trodden.core.times import SECOND
from trodden.core.window.window import Window

KIND = ColocationKind()


@pytest.fixture(params=[0, 1000], ids=["fingerprints", "no fingerprints"])
def with_and_without_fingerprints(request, monkeypatch):
    monkeypatch.setattr(store, "_FINGERPRINTED_WORDS", request.param)


class Stream:
    def __init__(self, rebuilds=False, **options):
        _, settings, self.query = options_of("colocations", options)
        self.window, self.standing = (
            Window(KIND, settings),
            StandingQuery(KIND, self.query, None if rebuilds else ColocationCounters(rebuilds=False)),
        )

    def take(self, events, now=0):
        """The refreshed result, which must be that of a fresh search."""
        if events:
            self.window.add(table_of(events))
        snapshot = self.window.snapshot()
        live, fresh = (
            self.standing.refresh(snapshot, SearchExecutor(1), now),
            KIND.search(snapshot, self.query.at(now), SearchExecutor(1)),
        )
        assert live.patterns.equals(fresh.patterns)
        assert (live.total, live.units, live.notes) == (fresh.total, fresh.units, fresh.notes)
        return live


@pytest.mark.parametrize("rebuilds", [True, False])
@pytest.mark.parametrize("seed", range(24))
@pytest.mark.usefixtures("with_and_without_fingerprints")
def test_the_stream_equals_the_batch(seed, rebuilds):
    rng = random.Random(seed)
    features = "ABCDEFGHI"[: rng.choice([3, 5, 9])]
    events = scattered(rng, rng.choice([30, 300]), features, side=16, seconds=100, ids=rng.choice([0, 0, 10, 80]))
    options = random_query(rng, features) | {"distance": rng.choice([2, 3.5]), "window": rng.choice(["all", 15, 50])}
    options |= rng.choice([{}, {}, {"within": 20}, {"hours": "00:00-00:01"}, {"significance": 2}])
    own = ColocationCounters(rebuilds=rebuilds)
    refreshes = assert_stream_equals_batch("colocations", events, seed, shuffle=seed % 3 == 0, counters=own, **options)
    if not rebuilds:
        assert refreshes.count("rebuilt") == 1
        assert refreshes[-1] == "counted"


@pytest.mark.parametrize("seed", range(12))
def test_a_split_is_counted_and_equals_a_recount(seed, monkeypatch):
    rng = random.Random(seed)
    events = scattered(rng, 400, "ABCDE", side=14, seconds=400, ids=rng.choice([0, 60]))
    for number, event in enumerate(events):  # values come and go
        event[TAG_PREFIX + "line"] = rng.choice([None, "a", "b", str(number // 70), str(number // 70)])
    options = {"distance": 3, "window": 150, "min_prevalence": 0.3, "tags": "line", "by": "line"}
    _, settings, query = options_of("colocations", options | rng.choice([{}, {"last": 90}, {"top": 4}]))
    window, own = Window(KIND, settings), ColocationCounters(rebuilds=bool(seed % 2))
    standing, values = StandingQuery(KIND, query, own), set()
    if has_too_many_values := seed == 0:
        monkeypatch.setattr(counters, "_MOST_VALUES", 4)
    for end in range(40, 401, 12):
        window.add(table_of(events[end - 12 if end > 40 else 0 : end]))
        with monkeypatch.context() as patch:
            if not has_too_many_values:
                patch.setattr(ColocationKind, "recount", None)
            live = standing.refresh(window.snapshot(), SearchExecutor(1), end * SECOND).patterns
        assert live.equals(ask(KIND, window.snapshot(), query.at(end * SECOND), SearchExecutor(1)).patterns)
        values |= {value for row in live["by"].to_pylist() for value, _ in row}
    assert values >= {"", "a", "b", "0", "4"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("with_and_without_fingerprints")
def test_small_steps_of_a_sliding_window(seed):
    rng = random.Random(seed)
    events = scattered(rng, 1200, "ABCDEFG", side=24, seconds=1200, ids=seed % 2 * 300)
    stream = Stream(distance=3, window=400, min_prevalence=rng.choice([0.1, 0.3]))
    stream.take(events[:400])
    for start in range(400, 1200, 10):
        live = stream.take(events[start : start + 10])
        assert live.refreshed_by == "counted"
    assert live.patterns.to_pylist() == naive.colocations(events[800:], 3, min_prevalence=stream.query.min_prevalence)


@pytest.mark.oracle
@pytest.mark.usefixtures("with_and_without_fingerprints")
def test_each_refresh_finds_what_listing_cliques_does():
    events = scattered(random.Random(8), 140, "ABCD", side=10, seconds=140, ids=40)
    stream = Stream(distance=2, window=60, min_prevalence=0.1)
    for end in range(60, 141, 8):
        live = stream.take(events[end - 8 if end > 60 else 0 : end])
        assert live.patterns.to_pylist() == naive.colocations(events[end - 60 : end], 2, min_prevalence="0.1")
    assert live.refreshed_by == "counted"


@pytest.mark.parametrize("seed", range(4))
def test_single_steps_among_many_rare_features_can_keep_a_levels_candidates(monkeypatch, seed):
    rng = random.Random(seed)
    events = scattered(rng, 220, "ABCDEFGHIJKLMNOP", side=rng.choice([9, 14]), seconds=220, ids=seed % 2 * 60)
    stream, kept_levels = Stream(distance=3, window=70, min_prevalence=0.3), []
    count = counters._IncrementalCounter.count
    monkeypatch.setattr(counters._IncrementalCounter, "count", lambda *given: made.append(1) or count(*given))
    for batch in (events[:70], *([event] for event in events[70:])):
        made = []
        largest = max(map(len, stream.take(batch).patterns["features"].to_pylist()))
        kept_levels.append(len(made) < largest)
    assert any(kept_levels)


@pytest.mark.parametrize("ids", [0, 50])
def test_last_moves_with_the_clock(ids):
    events = scattered(random.Random(3), 400, seconds=400, ids=ids)
    stream, refreshes = Stream(distance=2, last=100, window=130), []
    for now in range(20, 560, 20):
        refreshes.append(stream.take(events[now - 20 : now], now * SECOND).refreshed_by)
    assert refreshes == ["rebuilt"] + ["counted"] * 26
    assert stream.take([], 450 * SECOND).refreshed_by == "counted"  # the clock was set back


def test_a_total_alone_can_cross_the_threshold():
    stream = Stream(distance=2, min_prevalence=0.5)
    assert stream.take(NINE).total == 4
    assert stream.take([{"feature": "A", "x": 99.0, "y": 99.0}]).total == 2


def test_codes_of_features_and_ids_that_left_are_used_again():
    stream = Stream(distance=1, window=3)
    for second in range(30):
        events = [
            {"feature": f"f{second}-{n}", "instance": f"i{second}-{n}", "x": n // 2 * 5.0, "y": second * 5.0}
            for n in range(60)
        ]
        live = stream.take([event | {"time": second * SECOND} for event in events])
    assert (live.total, live.refreshed_by) == (90, "counted")
    assert len(stream.window.snapshot().names("feature")) < 30 * 60


def test_a_large_change_is_rebuilt_and_a_small_one_counted():
    events, stream = scattered(random.Random(4), 500), Stream(rebuilds=True, distance=1)
    batches = events[:100], events[100:495], events[495:], []
    assert [stream.take(batch).refreshed_by for batch in batches] == ["rebuilt", "rebuilt", "counted", "unchanged"]


def test_counters_that_would_take_too_much_memory_give_way_to_searches(monkeypatch):
    monkeypatch.setattr(counters, "MAX_COUNTER_BYTES", 100)
    stream = Stream(distance=2)
    assert [stream.take(batch).refreshed_by for batch in (NINE[:8], NINE[8:])] == ["searched", "searched"]


def test_a_stopped_refresh_leaves_no_half_counted_state():
    stream, executor = Stream(distance=2), SearchExecutor(1)
    stream.take(NINE[:8])
    stream.window.add(table_of(NINE[8:]))
    executor.stop()
    with pytest.raises(Stopped):
        stream.standing.refresh(stream.window.snapshot(), executor)
    assert stream.take([]).patterns.equals(search("colocations", NINE, distance=2).patterns)


def test_a_join_searches_each_time():
    stream = Stream(rebuilds=True, distance=2, algorithm="join-d")
    assert [stream.take(batch).refreshed_by for batch in (NINE[:8], NINE[8:])] == ["searched", "searched"]


def test_a_restarted_stream_goes_on_as_the_one_that_ran_through():
    events, options = scattered(random.Random(6), 300, seconds=300, ids=40), {"distance": 2, "window": 100}
    running, restarted = Stream(**options), Stream(**options)
    for start in range(0, 200, 20):
        running.take(events[start : start + 20])
    restarted.take(events[:200])
    for start in range(190, 300, 20):
        batch = events[start : start + 20]
        assert restarted.take(batch).patterns.equals(running.take(batch).patterns)


def test_many_stripes_and_threads():
    events = scattered(random.Random(7), 160_000, "ABCDE", side=900, seconds=160_000)
    _, settings, query = options_of("colocations", {"distance": 4, "window": 150_000})
    window, standing = Window(KIND, settings), StandingQuery(KIND, query)
    for batch in (events[:150_000], events[150_000:155_000], events[155_000:]):
        window.add(table_of(batch))
        live = standing.refresh(window.snapshot(), SearchExecutor(3))
    joined = search("colocations", events[10_000:], distance=4, algorithm="join-z")
    assert (live.refreshed_by, live.patterns) == ("counted", joined.patterns)
    assert search("colocations", events[10_000:], threads=3, distance=4).patterns == joined.patterns
    assert joined.total > 10
