"""Sessions in the form that the scanners read."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.jit import inline, kernel
from trodden.core.sessions.database import Database
from trodden.core.times import FOREVER

# A token is an item's code, shifted, with these flags.
LAST = 1
"""No later token of the session has this item."""
OPENS = 2
"""The first of an element; for paths, of a session."""
JOINABLE = 4
"""In a projection: its element holds the pattern's last element, and holds it before this token."""
ITEM_SHIFT = 3
LANES = 32
"""How many tokens are read at once."""

# The scanners.
NARROW, WIDE, TIMED, ADJACENT = range(4)

# The columns of `Corpus.reach`: how far from a token the first one is that lies past each limit.
PAST_WINDOW, PAST_MIN_GAP, PAST_MAX_GAP, PAST_SPAN = range(4)
SAME_ITEM = 4
"""How far back the item was last seen."""


class Timing(NamedTuple):
    """In microseconds, and in the order of the columns of `Corpus.reach`."""

    element_window: int = 0
    min_gap: int = 0
    max_gap: int = FOREVER
    max_span: int = FOREVER


class Matching(NamedTuple):
    """What it takes for a session to hold a pattern, and what that adds to its support."""

    timing: Timing = Timing()
    adjacent: bool = False
    by_occurrence: bool = False


class Corpus(NamedTuple):
    scanner: int
    tokens: Codes
    """One for each event, and `LANES` more, which end the last element."""
    starts: Ints
    reach: Codes
    ranks: Codes
    """Each item's place by name. A window and packing lose the order of an element's items, and need it; without
    it, wide elements are not packed."""
    has_window: bool
    leaving: int
    """The sessions before this one count as -1."""
    by_occurrence: bool
    first_match_suffices: bool
    """Whether whatever can follow a later match can also follow the first."""

    @property
    def may_join(self) -> bool:
        return self.scanner in (WIDE, TIMED)


def encode(database: Database, matching: Matching, alphabet: int, ranks: Codes, leaving: int = 0) -> Corpus:
    timing = matching.timing
    opens = database.opens() if matching.adjacent else database.opens(database.times)
    tokens = np.empty(database.items.size + LANES, np.int32)
    tokens[-LANES:] = OPENS
    _tokenize(database.items, opens, database.starts, np.full(alphabet, -1), tokens)
    reach = np.empty((0, SAME_ITEM + 1), np.int32)
    if matching.adjacent:
        scanner = ADJACENT
    elif timing == Timing():
        scanner = NARROW if opens.all() else WIDE
    else:
        scanner, reach = TIMED, np.empty((database.items.size, SAME_ITEM + 1), np.int32)
        _measure(database.items, database.times, database.starts, np.array(timing), np.full(alphabet, -1), reach)
    unbounded = timing.max_gap == timing.max_span == FOREVER
    return Corpus(
        scanner,
        tokens,
        database.starts,
        reach,
        ranks,
        timing.element_window > 0,
        leaving,
        matching.by_occurrence,
        unbounded,
    )


@kernel
def _tokenize(items: Codes, opens: Mask, starts: Ints, latest: Ints, tokens: Codes) -> None:
    for session in range(starts.size - 1):
        for at in range(starts[session + 1] - 1, starts[session] - 1, -1):
            item = items[at]
            tokens[at] = item << ITEM_SHIFT | OPENS * opens[at] | LAST * (latest[item] != session)
            latest[item] = session


@kernel
def _measure(items: Codes, times: Ints, starts: Ints, limits: Ints, latest: Ints, reach: Codes) -> None:
    for session in range(starts.size - 1):
        start, end = starts[session], starts[session + 1]
        for column in range(limits.size):
            past = start
            for at in range(start, end):
                while past < end and times[past] - times[at] <= limits[column]:
                    past += 1
                reach[at, column] = past - at
        for at in range(start, end):
            reach[at, SAME_ITEM] = at - latest[items[at]]
            latest[items[at]] = at


@inline
def opening_step(token: int) -> int:
    """A step is an item's code times two, plus 1 if it joins the pattern's last element and does not open another."""
    return token >> ITEM_SHIFT << 1
