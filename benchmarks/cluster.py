"""`mine` in one process and on Dask workers: time, bytes moved and memory; and the costs that size a daemon."""

import filecmp
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from benchmarks.gps_data import geolife_csv
from benchmarks.ingest import deliver, taken_in
from benchmarks.live import cpu_seconds, fixes, megabytes, mosquitto, publish_packets, running
from benchmarks.measure import TRODDEN, Cost, arguments, print_table, process_cost
from tests.cluster.dask_processes import Cluster
from tests.daemon.fleet import fleet_on

MIB = 2**20


def cluster_cpu(cluster):
    return sum(map(cpu_seconds, (cluster.scheduler, *cluster.workers)))


def bytes_moved(cluster):
    return sum(cluster.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def cluster_cost(cluster, command, runs):
    """The quickest run after one that warms the workers; CPU counts the client, the scheduler and the workers."""
    measured = []
    for _ in range(1 + runs):
        cpu, moved = cluster_cpu(cluster), bytes_moved(cluster)
        client = process_cost([*command, "--scheduler", cluster.address])
        measured.append((Cost(client.cpu + cluster_cpu(cluster) - cpu, client.wall), bytes_moved(cluster) - moved))
    return min(measured[1:], key=lambda pair: pair[0].wall)


def compare_times(name, mine, folder, runs):
    expected, found = folder / "expected.json", folder / "found.json"
    process_cost([*mine, "--output", expected])
    alone = process_cost([*mine, "--output", expected], runs)
    costs = {}
    with Cluster(folder) as cluster:
        for workers in (1, 2):
            costs[workers], moved = cluster_cost(cluster.resize(workers), [*mine, "--output", found], runs)
            assert filecmp.cmp(expected, found, shallow=False)
    one, two = costs[1], costs[2]
    return (
        name,
        alone.cpu,
        alone.wall,
        one.wall,
        two.cpu,
        two.wall,
        two.cpu / alone.cpu,
        one.wall / two.wall,
        moved / MIB,
    )


def peak_megabytes(process):
    """The kernel's own high-water mark, which no poll can miss while the process lives."""
    with suppress(OSError, IndexError):
        return megabytes(process, "VmHWM")
    return 0.0


def run_capped(command, others, cap):
    """Kill whatever passes the cap, as a container's limit would. Returns the outcome and the highest peak."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as client:
        highest = 0.0
        while client.poll() is None:
            for process in (client, *others):
                highest = max(highest, peak := peak_megabytes(process))
                if peak > cap:
                    process.kill()
            time.sleep(0.02)
    return "succeeds" if client.returncode == 0 and highest <= cap else "fails", highest


def compare_memory(mine, folder, cap, workers):
    command = [*mine, "--output", folder / "capped.json"]
    yield "one process, no cap", "succeeds", process_cost([*mine, "--output", folder / "expected.json"]).megabytes
    yield f"one process, {cap} MiB", *run_capped(command, [], cap)
    with Cluster(folder) as cluster:
        cluster.resize(workers, memory_limit=cap * MIB)
        processes = [cluster.scheduler, *cluster.workers]
        outcome, highest = run_capped([*command, "--scheduler", cluster.address], processes, cap)
    assert outcome == "fails" or filecmp.cmp(folder / "expected.json", folder / "capped.json", shallow=False)
    yield f"{workers} workers, {cap} MiB each", outcome, highest


def daemon_costs(scratch, devices=100_000, single=300_000, batched=5_000_000):
    """A large fleet's points in order of time: some as one MQTT message each, and then the rest over HTTP."""
    with mosquitto(scratch) as broker, running(scratch, fleet_on(broker.url, "keepalive = 600")) as daemon:
        empty = megabytes(daemon.process)
        packets = publish_packets((b"gps/" + device, fix) for device, fix in fixes(single, devices))
        cost = deliver(daemon.process, broker, packets, lambda: taken_in(daemon, single))
        yield "CPU µs for a point in an MQTT message of its own", cost.cpu / single * 1e6
        records = (b'{"device":"%b",%b' % (device, fix[1:]) for device, fix in fixes(batched - single, devices, single))
        while body := b"\n".join(islice(records, 50_000)):
            daemon.http.post("/v1/streams/fleet/events", content=body).raise_for_status()
        taken_in(daemon, batched)
        daemon.patterns(top=1)
        yield "peak bytes of memory a point, a query included", (peak_megabytes(daemon.process) - empty) * MIB / batched
        yield "bytes of disk a point", daemon.metric("trodden_store_bytes") / batched


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--copies", type=int, default=10, help="of the Geolife sample, which has 2.2 million points")
    parser.add_argument("--cap", type=int, default=900, help="in MiB")
    parts = ["routes", "sequences", "memory", "daemon"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    points, clicks = geolife_csv(given.data, given.scratch, given.copies), given.data / "sequences/fifa.spmf"
    cases = {
        "routes": [*TRODDEN, "mine", "routes", points, "--min-support", 10, "--top", 100],
        "sequences": [*TRODDEN, "mine", "sequences", clicks, "--min-support", 1200, "--top", 100],
    }
    with tempfile.TemporaryDirectory(dir=given.scratch) as name:
        if timed := [case for case in cases if case in given.only]:
            headings = ["case", "one process: CPU s", "wall s", "1 worker: wall s", "2 workers: CPU s", "wall s"]
            print_table(
                [*headings, "CPU, to one process", "speed, to 1 worker", "MiB between workers"],
                (compare_times(case, cases[case], Path(name), given.runs) for case in timed),
            )
        if "memory" in given.only:
            rows = compare_memory(cases["routes"], Path(name), given.cap, workers=3)
            print_table(["routes", "outcome", "largest process, MiB"], rows)
    if "daemon" in given.only:
        print_table(["one daemon, 100,000 devices", "measured"], daemon_costs(given.scratch))


if __name__ == "__main__":
    main()
