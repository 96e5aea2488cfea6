"""`mine` in one process and on Dask workers: time, bytes moved, and memory. Linux only."""

import filecmp
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.gps_data import geolife_csv
from benchmarks.measure import TRODDEN, Cost, arguments, print_table, process_cost
from tests.cluster.dask_processes import Cluster

MIB = 2**20


def cluster_cpu(cluster):
    return sum(sum(psutil.Process(one.pid).cpu_times()[:2]) for one in (cluster.scheduler, *cluster.workers))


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
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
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


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--copies", type=int, default=10, help="of the Geolife sample, which has 2.2 million points")
    parser.add_argument("--cap", type=int, default=900, help="in MiB")
    parser.add_argument("--only", choices=["routes", "sequences", "memory"])
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    points = geolife_csv(given.data, given.scratch, given.copies)
    cases = {
        "routes": [*TRODDEN, "mine", "routes", points, "--min-support", 10, "--top", 100],
        "sequences": [*TRODDEN, "mine", "sequences", given.data / "sequences/fifa.spmf", "--top", 100],
    }
    cases["sequences"] += ["--min-support", 700, "--max-patterns", 10**10]
    with tempfile.TemporaryDirectory(dir=given.scratch) as name:
        headings = ["case", "one process: CPU s", "wall s", "1 worker: wall s", "2 workers: CPU s", "wall s"]
        print_table(
            [*headings, "CPU, to one process", "speed, to 1 worker", "MiB between workers"],
            (compare_times(k, mine, Path(name), given.runs) for k, mine in cases.items() if given.only in (None, k)),
        )
        if given.only in (None, "memory"):
            rows = compare_memory(cases["routes"], Path(name), given.cap, workers=3)
            print_table(["routes", "outcome", "largest process, MiB"], rows)


if __name__ == "__main__":
    main()
