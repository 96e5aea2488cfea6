"""AprioriAll (Agrawal and Srikant, 1995): count the sequences of litemsets of every length in turn.

Its sort phase is the window's work, and its maximal phase is `select`.
"""

from trodden.core.sequences.classic.ladder import Ladder
from trodden.core.sequences.classic.run import Run
from trodden.core.sessions.trie import Nodes


def search(run: Run) -> Nodes:
    ladder, length = Ladder(run), 1
    while ladder.has_any(length):
        length += 1
        ladder.generate("sequences", length)
        ladder.count("sequences", length)
    return ladder.trie()
