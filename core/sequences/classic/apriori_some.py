"""AprioriSome (Agrawal and Srikant, 1995): skip lengths on the way up, in the hope that longer sequences cover them."""

from bisect import bisect_right
from collections.abc import Callable

from trodden.core.sequences.classic.ladder import Ladder
from trodden.core.sequences.classic.run import Run
from trodden.core.sessions.trie import Nodes

_HIT_RATIOS = (0.666, 0.75, 0.80, 0.85)


def next_length(counted: int, hit_ratio: float) -> int:
    """The more of a length's candidates were frequent, the further the next count can wait."""
    return counted + 1 + bisect_right(_HIT_RATIOS, hit_ratio)


def search(run: Run, schedule: Callable[[int, float], int] = next_length) -> Nodes:
    # Pairs are always counted: uncounted, they would prune nothing from the triples.
    ladder, length, due = Ladder(run), 1, 2
    while ladder.has_any(length):
        length += 1
        ladder.generate("forward", length)
        if length == due:
            due = schedule(length, ladder.count("forward", length))
    ladder.go_backward()
    return ladder.trie()
