"""The daemon under too much load, on awkward shapes of data, and over many lengths of its window."""

import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

from benchmarks.ingest import messages, over_mqtt
from benchmarks.live import cost_to, fixes, flood, megabytes, mosquitto, publish_packets, running
from benchmarks.measure import arguments, print_table
from tests.daemon.fleet import FLEET, fleet_on

REPORT = '[streams.fleet.reports.now]\nevery = "5s"\n'
SHOP = '[streams.shop]\nkind = "sequences"\n'


def slowest_percent(daemon, still_going):
    """The 99th percentile of each path's answers, in ms."""
    times = {"/metrics": [], "/v1/streams/fleet/reports/now": []}
    while still_going():
        for path, found in times.items():
            started = time.perf_counter()
            daemon.http.get(path).raise_for_status()
            found.append((time.perf_counter() - started) * 1000)
            time.sleep(0.1)
    return [float(np.quantile(found, 0.99)) for found in times.values()]


class Laps:
    """Messages of 1,000 points, over and over with later times. With smaller ones the broker would be the limit."""

    def __init__(self, count):
        self._count, self._lap = count, publish_packets(messages(1_000_000, 1000))

    def __len__(self):
        return self._count

    def __getitem__(self, numbers):
        laps = (divmod(number, len(self._lap)) for number in range(self._count)[numbers])
        return [self._lap[at].replace(b'"time":1700', b'"time":%d' % (1000 + lap)) for lap, at in laps]


def overload(scratch, seconds):
    rate = 2 * 3000 / over_mqtt(scratch, 3_000_000, 1000, "5").wall
    packets = Laps(int(rate * seconds))
    with mosquitto(scratch) as broker, running(scratch, f'{fleet_on(broker.url)}window = "1d"\n{REPORT}') as daemon:
        started = time.perf_counter()
        with ProcessPoolExecutor(1) as publisher:
            sent = publisher.submit(timed_flood, broker.port, packets, rate)
            tails = slowest_percent(daemon, lambda: daemon.metric("trodden_messages_total") < len(packets))
        late = daemon.metric("trodden_events_rejected_total", reason="too_old")
        assert daemon.metric("trodden_events_accepted_total") + late == 1000 * len(packets)
        peak = megabytes(daemon.process, "VmHWM")
        print(f"{1000 * len(packets):,} points, meant for {1000 * rate:,.0f} a second, sent in {sent.result():.0f} s:")
        print(f"all in after {time.perf_counter() - started:.0f} s, peak {peak:.0f} MB\n")
    return "overload", *tails


def timed_flood(port, packets, rate):
    started = time.perf_counter()
    flood(port, packets, rate)
    return time.perf_counter() - started


def heavy_query(scratch):
    """All 4**19 patterns are frequent: too many to count in time, and too few to be refused at once."""
    config = f"{FLEET}{REPORT}{SHOP}max_patterns = 1000000000000"
    with running(scratch, config, service='query_timeout = "30s"') as daemon, ThreadPoolExecutor(1) as asker:
        items = random.Random(1).choices("abcd", k=10_000)
        daemon.post([{"session": n % 50, "time": n, "item": item} for n, item in enumerate(items)], "shop")
        asking = asker.submit(daemon.http.get, "/v1/streams/shop/patterns?min_support=2&max_length=19")
        tails = slowest_percent(daemon, lambda: not asking.done())
        assert asking.result().status_code == 408
    return "a query on all cores", *tails


def post_lines(daemon, stream, lines):
    for start in range(0, len(lines), 50_000):
        response = daemon.http.post(f"/v1/streams/{stream}/events", content=b"\n".join(lines[start : start + 50_000]))
        assert not response.json()["rejected"], response.text


def points(count, first, devices):
    return [b'{"device":"%b",%b' % (device, fix[1:]) for device, fix in fixes(count, devices, first)]


def clicks(count, first, session, item):
    return [b'{"session":"s%d","time":%d,"item":"i%d"}' % (session(n), n, item(n)) for n in range(first, first + count)]


SHAPES = {
    "100,000 devices, 3 million points": ("fleet", 3_000_000, lambda count, first: points(count, first, 100_000)),
    "one device, a million points with no pause": ("fleet", 1_000_000, lambda count, first: points(count, first, 1)),
    "one session, a million clicks": (
        "shop",
        1_000_000,
        lambda count, first: clicks(count, first, lambda n: 0, lambda n: n % 997),
    ),
}


def shape(scratch, name, stream, count, make):
    with running(scratch, FLEET + SHOP) as daemon:
        lines, more = make(count, 0), make(1000, count)
        first = cost_to(daemon.process, lambda: (post_lines(daemon, stream, lines), daemon.patterns(stream)))
        again = cost_to(daemon.process, lambda: (post_lines(daemon, stream, more), daemon.patterns(stream)))
        return name, first.cpu, again.cpu, megabytes(daemon.process, "VmHWM")


def sliding(scratch):
    """Each window's length brings 200,000 points, and as many clicks with names never seen before."""
    with running(scratch, f"{FLEET}window = 2000\n{SHOP}window = 200000") as daemon:
        for length in range(1, 21):
            for first in range((length - 1) * 200_000, length * 200_000, 20_000):
                post_lines(daemon, "fleet", points(20_000, first, 1000))
                post_lines(daemon, "shop", clicks(20_000, first, lambda n: n // 5, lambda n: n if n % 2 else n % 10))
                daemon.patterns(), daemon.patterns("shop")
            if length in (1, 2, 5, 10, 15, 20):
                yield length, megabytes(daemon.process), daemon.metric("trodden_store_bytes") / 2**20


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long the overload lasts")
    options = parser.parse_args()
    scratch = options.scratch
    scratch.mkdir(exist_ok=True)
    print_table(
        ["during", "/metrics p99 ms", "report p99 ms"], [overload(scratch, options.seconds), heavy_query(scratch)]
    )
    headings = ["shape", "CPU s to take in and answer", "CPU s after 1,000 more", "peak MB"]
    print_table(headings, (shape(scratch, name, *how) for name, how in SHAPES.items()))
    print_table(["window lengths", "memory MB", "store MB"], sliding(scratch))
