"""Mine an SPMF file with effspm. It runs in the peers' environment: MINER FILE MIN_SUPPORT OUTPUT."""

import sys
from collections import Counter
from pathlib import Path

import effspm


def numbered(lines, least):
    """effspm wants frequent items numbered from 1, with a minus on the first of each element."""
    supports = Counter(word for words in lines for word in set(words) if not word.startswith("-"))
    frequent = sorted((word for word, support in supports.items() if support >= least), key=int)
    numbers = {word: number for number, word in enumerate(frequent, 1)}
    for words in lines:
        sequence, opens = [], True
        for word in words:
            if word in numbers:
                sequence.append(-numbers[word] if opens else numbers[word])
                opens = False
            elif word == "-1":
                opens = True
        if sequence:
            yield sequence


if __name__ == "__main__":
    miner, file, least, output = sys.argv[1:]
    Path(output).unlink(missing_ok=True)
    lines = [line.split() for line in Path(file).read_text().splitlines()]
    getattr(effspm, miner)(list(numbered(lines, int(least))), minsup=int(least), out_file=output)
