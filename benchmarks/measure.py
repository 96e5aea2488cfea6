"""What every benchmark uses: the clock, the arguments and the table."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TRODDEN = [sys.executable, "-m", "trodden"]
# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float = math.nan


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of public data sets")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="the peers' virtual environment")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "trodden-benchmarks")
    return parser


def process_cost(command, runs=1, **popen):
    """The cheapest of some runs of a whole process, with its peak resident memory."""
    costs = []
    for _ in range(runs):
        with tempfile.NamedTemporaryFile("r") as report:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
            done = subprocess.run(launch, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | popen)
            if done.returncode:
                raise RuntimeError(f"{command} ended with {done.returncode}: {(done.stderr or b'')[-500:].decode()}")
            costs.append(Cost(*map(float, report.read().split())))
    return min(costs)


def call_cost(function, runs=3):
    """The cheapest of some calls in this process; CPU counts all its threads."""
    costs = []
    for _ in range(runs):
        cpu, wall = time.process_time(), time.perf_counter()
        function()
        costs.append(Cost(time.process_time() - cpu, time.perf_counter() - wall))
    return min(costs)


def spmf_command(peers, *arguments):
    [jar] = peers.glob("lib/*/site-packages/spmf/binaries/spmf.jar")
    return ["java", "-Xmx6g", "-jar", jar, "run", *arguments]


def print_table(headings, rows):
    """Markdown, a row at a time, for the docs."""
    print("|", " | ".join(headings), "|\n|" + "---|" * len(headings))
    for row in rows:
        print("|", " | ".join(_cell(value) for value in row), "|", flush=True)
    print()


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
