"""Where a session holds a pattern, with no time limits. A pattern is an array of steps."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import inline, unsigned
from trodden.core.sessions.corpus import ITEM_SHIFT, OPENS
from trodden.core.sessions.options import LONGEST


class Notes(NamedTuple):
    steps: Codes
    firsts: Codes
    """The step at which each element starts."""
    after: Codes
    """For each element, the token after the earliest match of those before it."""
    before: Codes
    """For each element, the first token of its latest match."""
    seen: Ints
    """For each item, the clock when it was last met. The final cell is the clock."""

    @staticmethod
    def blank(alphabet: int) -> "Notes":
        steps, firsts, after, before = np.empty((4, LONGEST + 2), np.int32)
        return Notes(steps, firsts, after, before, np.zeros(alphabet + 1, np.int64))


@inline
def element_end(tokens: Codes, at: int) -> int:
    """The token after the element that holds this one."""
    at += 1
    while not tokens[unsigned(at)] & OPENS:
        at += 1
    return at


@inline
def element_start(tokens: Codes, at: int) -> int:
    while not tokens[unsigned(at)] & OPENS:
        at -= 1
    return at


@inline
def find_element(tokens: Codes, start: int, end: int, stride: int, steps: Codes, first: int, last: int) -> int:
    """Going from `start` toward `end`, the last token of the first match of `steps[first:last]`; or -1."""
    item = steps[first] >> 1
    while start != end:
        if tokens[unsigned(start)] >> ITEM_SHIFT == item:
            at, wanted = start, first + 1
            while wanted < last and not tokens[at + 1] & OPENS:
                at += 1
                wanted += tokens[at] >> ITEM_SHIFT == steps[wanted] >> 1
            if wanted == last:
                return at
        start += stride
    return -1


@inline
def next_element(steps: Codes, first: int, size: int) -> int:
    """The step after the pattern's element that starts at `first`."""
    first += 1
    while first < size and steps[first] & 1:
        first += 1
    return first


@inline
def mark_elements(notes: Notes, size: int) -> int:
    """Note where each element of the pattern in `notes.steps` starts, and return their number."""
    length = notes.firsts[0] = 0
    while notes.firsts[length] < size:
        notes.firsts[length + 1] = next_element(notes.steps, notes.firsts[length], size)
        length += 1
    return length


@inline
def match_elements(tokens: Codes, start: int, end: int, notes: Notes, length: int, lasting: bool) -> bool:
    """Note the earliest and latest matches, if there are any. The latest `lasting` one ends with the earliest."""
    steps, firsts, after, before = notes.steps, notes.firsts, notes.after, notes.before
    after[0], before[length] = start, end
    for index in range(length):
        at = find_element(tokens, after[index], end, 1, steps, firsts[index], firsts[index + 1])
        if at < 0:
            return False
        after[index + 1] = element_end(tokens, at)
    limit = after[length] if lasting else end
    for index in range(length - 1, -1, -1):
        at = find_element(tokens, limit - 1, start - 1, -1, steps, firsts[index], firsts[index + 1])
        limit = before[index] = element_start(tokens, at)
    return True
