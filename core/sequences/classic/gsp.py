"""GSP (Srikant and Agrawal, 1996): one item longer with each scan, and the only classic with time limits."""

from trodden.core.sequences.classic.candidates import join_on_overlap
from trodden.core.sequences.classic.counting import count_pass
from trodden.core.sequences.classic.run import Level, Run, end_to_end
from trodden.core.sessions.trie import Nodes


def search(run: Run) -> Nodes:
    return run.trie(end_to_end(levels_up_to(run, "sequences", run.shape.max_length)))


def levels_up_to(run: Run, phase: str, max_length: int) -> list[Level]:
    """All frequent patterns of at most so many elements, by their number of items."""
    levels, found = [run.items], 0
    while (seeds := levels[-1].steps).size:
        found += len(seeds)
        run.admit(found, seeds[-1])
        candidates = join_on_overlap(run, phase, seeds, max_length, run.question.query.max_patterns)
        levels.append(count_pass(run, phase, run.database, candidates))
    return levels[:-1]
