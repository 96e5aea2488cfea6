"""Paths by occurrence in random DNA of one and of ten million letters, and a report's refresh on real clicks."""

import resource
from typing import NamedTuple

import numpy as np

import trodden
from benchmarks.measure import TRODDEN, arguments, print_table, process_cost
from benchmarks.sequences_refresh import Slide, load_kernels, steady
from trodden.core.errors import TooManyPatterns

SIZES = 10**6, 10**7


class Run(NamedTuple):
    paths: int
    warm: float
    own: float
    whole: float | None


def fasta(file, letters, size):
    lines = np.random.default_rng(size).choice(np.frombuffer(letters, np.uint8), (size // 100, 101))
    lines[:, -1] = ord("\n")
    file.write_bytes(b">made up\n" + lines.tobytes())
    return file


def warm_cost(run):
    """The CPU seconds of the cheapest of some calls, and those of them that were not the system's."""
    costs = []
    for _ in range(5):
        before = resource.getrusage(resource.RUSAGE_SELF)
        run()
        after = resource.getrusage(resource.RUSAGE_SELF)
        own = after.ru_utime - before.ru_utime
        costs.append((own + after.ru_stime - before.ru_stime, own))
    return min(costs)


def cost(file, least):
    def run():
        try:
            trodden.mine("paths", file, min_support=least).write(output)
        except TooManyPatterns:
            output.write_text("")

    output = file.with_suffix(".spmf")
    (warm, own), paths = warm_cost(run), output.read_bytes().count(b"\n")
    command = [*TRODDEN, "mine", "paths", file, "--min-support", least, "--output", output]
    return Run(paths, warm, own, process_cost(command, runs=2).cpu if paths else None)


def growth(scratch):
    for letters, least in ((b"ACGT", "1%"), (b"ACGT", "0.01%"), (b"ACGT", 100), (b"A", "1%")):
        small, large = (cost(fasta(scratch / "letters.fa", letters, size), least) for size in SIZES)
        warm = small.warm, large.warm, large.warm / small.warm, large.own / small.own
        whole = (small.whole, large.whole, large.whole / small.whole) if large.paths else ("", "", "")
        yield letters.decode(), str(least), large.paths or "refused", *warm, *whole


def refreshes(folder):
    load_kernels(folder, "paths")
    for name in ("kosarak", "fifa", "bible"):
        fresh, refresh, _, paths = steady(Slide(folder / f"{name}.spmf", "paths", min_support=20), 0.001)
        yield name, paths, 1000 * fresh, 1000 * refresh, fresh / refresh


def main():
    given = arguments(__doc__).parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    warm = "warm 1M s", "warm 10M s", "ratio", "without system time"
    whole = "process 1M s", "process 10M s", "ratio"
    print_table(["letters", "`min_support`", "paths in 10M", *warm, *whole], growth(given.scratch))
    print_table(["set", "paths", "fresh ms", "refresh ms", "ratio"], refreshes(given.data / "sequences"))


if __name__ == "__main__":
    main()
