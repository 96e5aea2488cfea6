"""Sequences from an SPMF file to written patterns, against SPMF, effspm and the recorded times of cSPADE."""

import csv
import math
import resource
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import trodden
from benchmarks.measure import TRODDEN, Cost, arguments, call_cost, print_table, process_cost, spmf_command

# For each set: min_support and the peers' fastest algorithms in peers.tsv; and a threshold that nothing was tuned on.
SETS = {
    "bms1": (36, "CM-SPAM", "BTMiner", 45),
    "bms2": (20, "PrefixSpan", "HTMiner", 32),
    "kosarak": (100, "PrefixSpan", "HTMiner", 160),
    "msnbc": (600, "PrefixSpan", "HTMiner", 350),
    "fifa": (2500, "PrefixSpan", "HTMiner", 3200),
    "sign": (60, "CM-SPADE", "HTMiner", 45),
    "leviathan": (60, "PrefixSpan", "HTMiner", 90),
    "bible": (400, "PrefixSpan", "HTMiner", 280),
    "retail": (350, "CM-SPADE", "HTMiner", 450),
}
CLOSED = [["BIDE+"], ["CM-ClaSP"], ["CloFast"], ["CloSpan"]]
MAXIMAL = [["VMSP"], ["MaxSP"]]
GAP_OF_3 = [["SPAM", 1, 1000, 3], ["CM-SPAM", 1, 1000, "", 3]]
SELECTS = [
    *((name, SETS[name][0], {"select": "closed"}, CLOSED) for name in ("bms2", "sign", "leviathan")),
    *((name, SETS[name][0], {"select": "maximal"}, MAXIMAL) for name in ("bms1", "sign", "retail")),
]
GAPS = [(name, least, {"max_gap": 3}, GAP_OF_3) for name, least in (("msnbc", 600), ("sign", 5), ("leviathan", 20))]
PATIENCE = 10
"""SPMF is stopped after this many CPU seconds in the comparison of tasks."""


class Bench:
    def __init__(self, given):
        self.folder, self.peers, self.output = given.data / "sequences", given.peers, given.scratch / "patterns.spmf"
        given.scratch.mkdir(parents=True, exist_ok=True)

    def file(self, name):
        return self.folder / f"{name}.spmf"

    def warm(self, name, least, **options):
        def run():
            trodden.mine("sequences", self.file(name), min_support=least, **options).write(self.output)

        return call_cost(run)

    def imports(self):
        """The memory of a process that has loaded all its code, from mining two sessions."""
        file = self.output.with_name("tiny.spmf")
        file.write_text("1 -1 2 -1 -2\n" * 2)
        return self.whole(file, 2).megabytes

    def whole(self, file, least):
        options = ["--min-support", least, "--format", "spmf", "--output", self.output]
        return process_cost([*TRODDEN, "mine", "sequences", file, *options], runs=2)

    def written(self):
        return self.output.read_bytes().count(b"\n")

    def effspm(self, name, least):
        script = Path(__file__).parent / "peers/effspm_sequences.py"
        return process_cost([self.peers / "bin/python", script, SETS[name][2], self.file(name), least, self.output])

    def spmf(self, name, least, algorithm, *more, **popen):
        share = f"{(least - 0.5) / self.file(name).read_bytes().count(b'-2'):.12f}"
        return process_cost(spmf_command(self.peers, algorithm, self.file(name), self.output, share, *more), **popen)

    def recorded(self, case, peer):
        with (self.folder / "peers.tsv").open() as lines:
            runs = [run for run in csv.DictReader(lines, delimiter="\t") if (run["case"], run["peer"]) == (case, peer)]
        return next(float(run["cpu_s"]) for run in runs if run["fastest_of_peer"] == "yes")


def all_patterns(bench):
    imports, ratios = bench.imports(), []
    yield "two sessions", *[""] * 8, imports, ""
    for name, (least, algorithm, _, _) in SETS.items():
        warm, patterns, whole = bench.warm(name, least), bench.written(), bench.whole(bench.file(name), least)
        effspm, spmf = bench.effspm(name, least), bench.spmf(name, least, algorithm)
        if bench.written() != patterns:
            raise RuntimeError(f"SPMF finds {bench.written()} patterns in {name}, not {patterns}")
        case = f"{name}-{least}"
        cspade = bench.recorded(case, "cSPADE") * effspm.cpu / bench.recorded(case, "effspm")
        ratios.append((cspade / warm.cpu, effspm.cpu / warm.cpu))
        yield (
            case,
            patterns,
            warm.cpu,
            cspade,
            *ratios[-1],
            whole.cpu,
            effspm.cpu,
            spmf.cpu,
            whole.megabytes - imports,
            spmf.megabytes,
        )
    yield "geometric mean", "", "", "", *map(geometric_mean, zip(*ratios, strict=True)), *[""] * 5


def other_thresholds(bench):
    for name, (*_, least) in SETS.items():
        warm, patterns, effspm = bench.warm(name, least), bench.written(), bench.effspm(name, least)
        yield f"{name}-{least}", patterns, warm.cpu, effspm.cpu, effspm.cpu / warm.cpu


def other_tasks(tasks, bench):
    for name, least, options, algorithms in tasks:
        warm, patterns = bench.warm(name, least, **options), bench.written()
        best, fastest = Cost(PATIENCE, 0), "none ended"
        for algorithm in algorithms:
            limit = partial(resource.setrlimit, resource.RLIMIT_CPU, [math.ceil(best.cpu)] * 2)
            try:
                cost = bench.spmf(name, least, *algorithm, preexec_fn=limit)
            except RuntimeError as error:
                if "ended with -9" not in str(error):
                    raise
                continue
            if cost < best:
                best, fastest = cost, f"{algorithm[0]}, {bench.written():,} patterns"
        [(option, value)] = options.items()
        yield f"{name}-{least}", f"{option} {value}", patterns, warm.cpu, float(best.cpu), fastest, best.cpu / warm.cpu


TASK_HEADINGS = "case|task|patterns|warm s|SPMF s|its fastest|vs SPMF"
TABLES = {
    "all": (all_patterns, "case|patterns|warm s|cSPADE s|vs cSPADE|vs effspm|process s|effspm s|SPMF s|MB|SPMF MB"),
    "thresholds": (other_thresholds, "case|patterns|warm s|effspm s|vs effspm"),
    "select": (partial(other_tasks, SELECTS), TASK_HEADINGS),
    "gaps": (partial(other_tasks, GAPS), TASK_HEADINGS),
}


def main():
    parser = arguments(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    given = parser.parse_args()
    for name in given.tables:
        rows, headings = TABLES[name]
        print_table(headings.split("|"), rows(Bench(given)))


if __name__ == "__main__":
    main()
