"""Sequences from an SPMF file to written patterns, against SPMF, effspm and the recorded times of cSPADE."""

import csv
from pathlib import Path
from statistics import geometric_mean

import trodden
from benchmarks.measure import TRODDEN, arguments, call_cost, print_table, process_cost, spmf_command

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
    yield "two sessions", *[""] * 8, imports, ""


def other_thresholds(bench):
    for name, (*_, least) in SETS.items():
        warm, patterns, effspm = bench.warm(name, least), bench.written(), bench.effspm(name, least)
        yield f"{name}-{least}", patterns, warm.cpu, effspm.cpu, effspm.cpu / warm.cpu


def main():
    bench = Bench(arguments(__doc__).parse_args())
    headings = "case|patterns|warm s|cSPADE s|vs cSPADE|vs effspm|process s|effspm s|SPMF s|MB|SPMF MB"
    print_table(headings.split("|"), all_patterns(bench))
    print_table(["case", "patterns", "warm s", "effspm s", "vs effspm"], other_thresholds(bench))


if __name__ == "__main__":
    main()
