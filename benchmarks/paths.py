"""Paths by occurrence in random DNA of one and of ten million letters, and a report's refresh on real clicks."""

import numpy as np

import trodden
from benchmarks.measure import TRODDEN, arguments, call_cost, print_table, process_cost
from benchmarks.sequences_refresh import Slide, load_kernels, steady
from trodden.core.errors import TooManyPatterns

SIZES = 10**6, 10**7


def fasta(file, letters, size):
    lines = np.random.default_rng(size).choice(np.frombuffer(letters, np.uint8), (size // 100, 101))
    lines[:, -1] = ord("\n")
    file.write_bytes(b">made up\n" + lines.tobytes())
    return file


def cost(file, least):
    def run():
        try:
            trodden.mine("paths", file, min_support=least).write(output)
        except TooManyPatterns:
            output.write_text("")

    output = file.with_suffix(".spmf")
    warm, paths = call_cost(run, runs=5).cpu, output.read_bytes().count(b"\n")
    command = [*TRODDEN, "mine", "paths", file, "--min-support", least, "--output", output]
    return paths or "refused", warm, process_cost(command, runs=2).cpu if paths else None


def growth(scratch):
    for letters, least in ((b"ACGT", "1%"), (b"ACGT", "0.01%"), (b"ACGT", 100), (b"A", "1%")):
        small, large = (cost(fasta(scratch / "letters.fa", letters, size), least) for size in SIZES)
        yield letters.decode(), str(least), large[0], *_beside(small[1], large[1]), *_beside(small[2], large[2])


def _beside(small, large):
    return (small, large, large / small) if small else ("", "", "")


def refreshes(folder):
    load_kernels(folder, "paths")
    for name in ("kosarak", "fifa", "bible"):
        fresh, refresh, _, paths = steady(Slide(folder / f"{name}.spmf", "paths", min_support=20), 0.001)
        yield name, paths, 1000 * fresh, 1000 * refresh, fresh / refresh


def main():
    given = arguments(__doc__).parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    costs = [f"{how} {what}" for how in ("warm", "process") for what in ("1M s", "10M s", "ratio")]
    print_table(["letters", "min_support", "paths in 10M", *costs], growth(given.scratch))
    print_table(["set", "paths", "fresh ms", "refresh ms", "ratio"], refreshes(given.data / "sequences"))


if __name__ == "__main__":
    main()
