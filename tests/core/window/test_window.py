"""The window against a set of events, on a kind that only keeps them."""

import random
from collections import Counter

import numpy as np
import pytest

from tests.support import disordered, table_of
from trodden.connectors.store.cache import WindowCache
from trodden.core.arrays import changes
from trodden.core.executor import SearchExecutor
from trodden.core.options.common import Query, Settings
from trodden.core.window import window as window_module
from trodden.core.window.tables import UNITS, Table
from trodden.core.window.window import Window

GAP = 5


class Keeper:
    def __init__(self):
        self.prepared = 0

    def derive(self, events, settings):
        return events

    def partition_keys(self, events):
        return events["who"].astype(np.int64)

    def reach(self, events, settings):
        return GAP

    def cut_period(self, settings):
        return None

    def stretch_starts(self, events, partition_keys, settings):
        return changes(partition_keys) | (np.diff(events["time"], prepend=0) > GAP)

    def units(self):
        return Table(UNITS, self.prepare)

    def prepare(self, stretches, settings):
        self.prepared += stretches.rows
        return stretches


def stretches_in(snapshot, units):
    if not units:
        return Counter()
    who, what = ([snapshot.names(name)[code] for code in units[name]] for name in ("who", "what"))
    rows = list(zip(who, units["time"].tolist(), what, strict=True))
    return Counter(tuple(rows[start:end]) for start, end in zip(units.starts, units.starts[1:], strict=False))


def expected_stretches(events, window, max_events):
    rows = {(event["who"], event["time"], event["what"]) for event in events}
    times = sorted((time for _, time, _ in rows), reverse=True)
    edge = max(times[0] - window, times[max_events] if len(times) > max_events else -1)
    stretches = []
    for row in sorted(row for row in rows if row[1] > edge):
        if not stretches or stretches[-1][-1][0] != row[0] or row[1] - stretches[-1][-1][1] > GAP:
            stretches.append([])
        stretches[-1].append(row)
    return Counter(map(tuple, stretches))


@pytest.mark.parametrize("seed", range(40))
def test_snapshots_and_their_differences_follow_the_set_of_events(seed, monkeypatch, tmp_path):
    rng = random.Random(seed)
    monkeypatch.setattr(window_module, "CHUNK_EVENTS", rng.choice([16, 64, 2**19]))
    length, max_events = rng.choice([30, 200, 10**6]), rng.choice([50, 10**6])
    events = [{"who": f"w{rng.randrange(8)}", "time": time // 2, "what": rng.choice("cab")} for time in range(600)]
    settings = Settings(window=length, max_events=max_events)
    cache = WindowCache(tmp_path / "cache", resident_events=rng.choice([1, 40, None])) if seed % 4 == 0 else None
    window = Window(Keeper(), settings, cache=cache)
    seen, before = [], window.snapshot()
    for batch in disordered(events, seed, shuffle=seed % 3 == 0):
        for start in range(0, len(batch), 9):
            window.add(table_of(batch[start : start + 9]))
            seen += batch[start : start + 9]
            if rng.random() < 0.7:
                now = window.snapshot()
                held = stretches_in(now, now.units(SearchExecutor(1)))
                assert held == expected_stretches(seen, length, max_events)
                delta = now.delta(before, Query(), Query())
                removed = sum((stretches_in(before, units) for units in delta.removed), Counter())
                added = sum((stretches_in(now, units) for units in delta.added), Counter())
                assert stretches_in(before, before.units(SearchExecutor(1))) - removed + added == held
                assert now.events == sum(map(len, held))
                before = now
            if cache and rng.random() < 0.1:
                state = cache.read_checkpoint(cache.write_checkpoint(window.saving()(), settings), settings)
                (window := Window(Keeper(), settings, cache=cache)).restore(state)
                before = window.snapshot()


def test_a_new_event_redoes_only_the_stretch_that_it_touches():
    window = Window(kind := Keeper(), Settings())
    window.add(
        table_of([{"who": f"w{n % 50}", "time": n // 500 * 100 + n % 500 // 50, "what": "a"} for n in range(5000)])
    )
    window.snapshot().units(SearchExecutor(1))
    window.add(table_of([{"who": "w7", "time": 312, "what": "a"}]))
    window.snapshot().units(SearchExecutor(1))
    assert kind.prepared == 5000 + 11
    assert window.snapshot() is window.snapshot()


def test_texts_that_have_left_are_forgotten():
    window = Window(Keeper(), Settings(window=100))
    for start in range(0, 30_000, 100):
        window.add(table_of([{"who": f"w{n}", "time": n, "what": f"item{n}"} for n in range(start, start + 100)]))
        snapshot = window.snapshot()
    assert len(snapshot.names("who")) < 2000
    assert stretches_in(snapshot, snapshot.units(SearchExecutor(1))) == Counter(
        ((f"w{n}", n, f"item{n}"),) for n in range(29_900, 30_000)
    )
