"""Setting up the default engine's untimed matching, which gives each element's earliest and latest match."""

import numpy as np

from trodden.core.arrays import Codes
from trodden.core.jit import lean
from trodden.core.sessions.containment import Notes, mark_elements
from trodden.core.sessions.corpus import Corpus, Matching, encode
from trodden.core.sessions.database import Database


def untimed(database: Database, alphabet: int) -> Corpus:
    return encode(database, Matching(), alphabet, np.zeros(0, np.int32))


@lean
def take_note(notes: Notes, steps: Codes) -> int:
    """Make this the pattern that `match_elements` looks for. Returns its number of elements."""
    for at in range(steps.size):
        notes.steps[at] = steps[at]
    return mark_elements(notes, steps.size)
