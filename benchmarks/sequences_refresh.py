"""A report's refresh as its window slides over real sessions, against a fresh search of the same window."""

import time
from collections import Counter
from statistics import geometric_mean, mean

import numpy as np
import pyarrow as pa

from benchmarks.measure import arguments, call_cost, print_table
from trodden.connectors.files import read_inputs
from trodden.core.crew import Crew
from trodden.core.events import concat_events
from trodden.core.kinds import kind_named
from trodden.core.times import SECOND
from trodden.core.window import Window

# Counts at which a fresh search of the window takes over half a second.
THRESHOLDS = {
    "bms2": 11,
    "kosarak": 52,
    "msnbc": 135,
    "fifa": 1750,
    "sign": 31,
    "leviathan": 28,
    "bible": 140,
    "retail": 205,
}
WINDOW_SHARE = 0.8
APART = 10_000 * SECOND


class Slide:
    """A file's sessions, one after another in time. The window holds most of them."""

    def __init__(self, file, kind, shuffle, **options):
        entry = kind_named(kind)
        self.kind, self.query = entry.load(), entry.query.parse({"top": 100, **options})
        events = concat_events([part.events for part in read_inputs([file], self.kind, entry.settings.parse({}))])
        sessions = events["session"].cast(pa.string()).combine_chunks().dictionary_encode().indices.to_numpy()
        self.sessions = int(sessions.max()) + 1
        if shuffle:
            sessions = np.random.default_rng(1).permutation(self.sessions)[sessions]
        order = np.argsort(sessions, kind="stable")
        times = events["time"].to_numpy() + sessions.astype(np.int64) * APART
        self.events = events.drop_columns("time").append_column("time", pa.array(times)).take(order)
        self.starts = np.searchsorted(sessions[order], np.arange(self.sessions + 1))
        self.held, self.sent = int(self.sessions * WINDOW_SHARE), 0
        self.window = Window(self.kind, entry.settings.parse({"window": (self.held * APART - APART // 2) // SECOND}))

    def advance(self, sessions):
        start, end = self.starts[self.sent], self.starts[self.sent + sessions]
        self.sent += sessions
        batch = self.events[start:end]
        self.window.add(
            pa.table(
                {
                    name: c.cast(pa.string()) if name != "time" else c
                    for name, c in zip(batch.column_names, batch.columns, strict=True)
                }
            )
        )
        return self.window.snapshot()

    def fresh_search(self):
        return self.kind.search(self.window.snapshot(), self.query, Crew(1))


def measure(slide, share, most_steps):
    """The mean CPU time of a fresh search and of a refresh, the dearest refresh, and how the refreshes were made."""
    watch, step = slide.kind.watch(slide.query), max(1, round(slide.held * share))
    watch.refresh(slide.advance(slide.held), Crew(1))
    steps = min(most_steps, (slide.sessions - slide.held) // step)
    fresh, refreshes, ways = [], [], Counter()
    for number in range(steps):
        snapshot, start = slide.advance(step), time.process_time()
        result = watch.refresh(snapshot, Crew(1))
        refreshes.append(time.process_time() - start)
        ways[result.way] += 1
        if number in (0, steps - 1):
            fresh.append(call_cost(lambda result=result: _check(result, slide.fresh_search()), runs=1).cpu)
    return mean(fresh), mean(refreshes), max(refreshes), result.total, ways


def _check(live, fresh):
    if (live.total, live.patterns.to_pylist()) != (fresh.total, fresh.patterns.to_pylist()):
        raise RuntimeError("the refresh differs from a fresh search")


def rows(folder, given, share):
    ratios = []
    for name in given.sets:
        slide = Slide(folder / f"{name}.spmf", "sequences", given.shuffle, min_support=THRESHOLDS[name])
        fresh, refresh, dearest, total, ways = measure(slide, share, given.steps)
        ratios.append(fresh / refresh)
        yield (
            name,
            THRESHOLDS[name],
            total,
            fresh,
            1000 * refresh,
            1000 * dearest,
            ratios[-1],
            ", ".join(f"{n} {way}" for way, n in ways.items()),
        )
    yield "geometric mean", "", "", "", "", "", geometric_mean(ratios), ""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=list(THRESHOLDS))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.001, 0.01, 0.12])
    parser.add_argument("--steps", type=int, default=100, help="the most refreshes of each run")
    parser.add_argument("--shuffle", action="store_true", help="take the sessions in random order")
    given = parser.parse_args()
    folder = given.data / "sequences"
    measure(Slide(folder / "sign.spmf", "sequences", False, min_support=200), 0.01, 10)  # loads the kernels
    for share in given.shares:
        print(f"{share:.1%} of the sessions leave and as many come\n")
        headings = ["set", "min_support", "patterns", "fresh s", "refresh ms", "dearest ms", "ratio", "refreshes"]
        print_table(headings, rows(folder, given, share))


if __name__ == "__main__":
    main()
