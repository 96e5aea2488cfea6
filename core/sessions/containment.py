"""Where a session holds a pattern, with no time limits. A pattern is an array of steps."""

from trodden.core.arrays import Codes
from trodden.core.jit import inline
from trodden.core.sessions.corpus import ITEM_SHIFT, OPENS, unsigned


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
