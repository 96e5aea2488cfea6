"""Every view and its options through every interface, on made-up events at two sizes. Figures are CPU milliseconds."""

import json
import os
import queue
import statistics
from contextlib import contextmanager

import numpy as np
import paho.mqtt.client as mqtt
import pyarrow.csv

import trodden
from benchmarks import made_up
from benchmarks.live import cost_to, mosquitto, running, wait_for
from benchmarks.measure import TRODDEN, arguments, call_cost, print_table, process_cost
from trodden.core.kinds import KINDS

SIZES = (2_000, 1_000_000)
WARM_UP, REFRESHES = 3, 5  # the first refreshes build a report's counters, and are not timed
FUNNEL = {"view": "funnel", "steps": "/1,/4,/13"}
CLICK_VIEWS = [{"view": "sessions"}, FUNNEL, {"view": "flow"}, {"outcome": "/13", "order": "lift"}]
# For each kind: its events, its stream's options, and the queries.
CASES = {
    "routes": (
        made_up.points,
        {},
        [
            {},
            {"by": "group"},
            *({"view": view} for view in ("trips", "stops", "journeys", "segments", "devices")),
            {"view": "journeys", "where": "group = g1"},
            {"view": "journeys", "by": "hour"},
            {"view": "journeys", "last": "36500d", "compare": "1d", "having": "support > 4"},
        ],
    ),
    "sequences": (made_up.clicks, {}, [{}, {"by": "group"}, *CLICK_VIEWS, FUNNEL | {"by": "group"}]),
    "paths": (made_up.clicks, {}, [{}, {"where": "group = g1"}, *CLICK_VIEWS]),
    "colocations": (made_up.instances, {"distance": 55}, [{}, {"by": "group"}, {"distance": 40}, {"significance": 19}]),
    "ranges": (made_up.readings, {}, [{}, {"by": "group"}, {"select": "medoids"}, {"step": 5}]),
}


def with_a_tag(events):
    """Add the tag `group`, which has five values and is the same throughout a track or a session."""
    owners = [name for name in ("device", "session") if name in events.column_names]
    numbers = events[owners[0]].combine_chunks().dictionary_encode().indices if owners else np.arange(len(events))
    return events.append_column("group", made_up.named("g", np.asarray(numbers) % 5))


def as_toml(options):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items())


def in_batch(kind, file, options):
    def mine():
        return trodden.mine(kind, file, top=100, **options).render("json")

    warm = call_cost(lambda: b"".join(mine()), 2).cpu
    flags = [f"--{name}={value}" for name, value in options.items()]
    return process_cost([*TRODDEN, "mine", kind, file, *flags, "--top=100", "--format=json"]).cpu, warm


@contextmanager
def emissions(broker):
    found, client = queue.Queue(), mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: found.put(json.loads(message.payload))
    client.connect("127.0.0.1", broker.port)
    client.subscribe("out")
    client.loop_start()
    try:
        yield found
    finally:
        client.disconnect()
        client.loop_stop()


def live(given, kind, file, more, options, query):
    """A query, which may reuse the work of a report like it; and a steady refresh, from a POST to its message."""
    stream = f"[streams.s]\n{as_toml(options | {'kind': kind, 'tags': 'group', 'individuals': True})}files = '*.csv'\n"
    report = f"[streams.s.reports.r]\n{as_toml(query)}every = '0.5s'\nsend_to = 'mqtt:out'\n"
    with (
        mosquitto(given.scratch) as broker,
        emissions(broker) as emitted,
        running(given.scratch, f"[mqtt]\nurl = '{broker.url}'\n{stream}{report}") as daemon,
    ):

        def reported():
            events = daemon.status("s")["events"]
            while emitted.get(timeout=300)["input"]["events"] < events:
                pass

        def refresh(events):
            daemon.post(events, "s")
            reported()

        os.link(file, daemon.folder / "events.csv")
        wait_for(lambda: daemon.metric("trodden_events_accepted_total") >= len(more[0]) * 1000)
        reported()
        refreshes = [cost_to(daemon.process, lambda events=events: refresh(events)).cpu for events in more][WARM_UP:]
        return cost_to(daemon.process, lambda: daemon.patterns("s", **query, top=99)).cpu, statistics.median(refreshes)


def rows(given):
    for kind in given.kinds:
        make, options, queries = CASES[kind]
        assert {query.get("view", "patterns") for query in queries} == set(KINDS[kind].views), "a view is not timed"
        inputs = []
        for size in given.sizes:
            step, file = size // 1000, given.scratch / f"options-{kind}-{size}.csv"
            events = with_a_tag(make(size + 30 * step, np.random.default_rng(size + 1)))
            file.unlink(missing_ok=True)
            pyarrow.csv.write_csv(events[:size], file, pyarrow.csv.WriteOptions(quoting_style="none"))
            more = [events.slice(size + n * step, step).to_pylist() for n in range(WARM_UP + REFRESHES)]
            inputs.append((file, more))
        for query in queries:
            costs = [
                (*in_batch(kind, file, options | query), *live(given, kind, file, more, options, query))
                for file, more in inputs
            ]
            cells = (" / ".join(f"{1000 * cost:,.0f}" for cost in sizes) for sizes in zip(*costs, strict=True))
            yield kind, ", ".join(value if name == "view" else f"`{name}`" for name, value in query.items()), *cells


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--kinds", nargs="+", default=list(CASES))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    given = parser.parse_args()
    given.scratch.mkdir(exist_ok=True)
    print_table(
        ["kind", "view and options", "CLI", "Python", "HTTP query", "0.1% more, to an MQTT report"], rows(given)
    )
