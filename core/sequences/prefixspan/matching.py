"""Finding the earliest and the latest match of one pattern in one session, with no time limits but `min_gap`.

A pattern is an array of steps. Searches for an item read `SIMD_WIDTH` tokens at once, which is why a token array ends
in that many spare ones.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import highest_bit, inline, lowest_bit, unsigned, widened
from trodden.core.sequences.database import (
    ITEM_SHIFT,
    OPENS,
    PAST_MIN_GAP,
    SIMD_WIDTH,
    SINGLE_ITEM,
    TIMED,
    EncodedDatabase,
)
from trodden.core.sequences.lanes import holding
from trodden.core.sequences.options import LONGEST


@inline
def find_item(tokens: Codes, start: int, end: int, item: int) -> int:
    """Return the first token from `start` on that has the item; or `end` or more, if none before `end` has it."""
    found = holding(tokens, start, item)
    while (found == 0) & (start + SIMD_WIDTH < end):
        start += SIMD_WIDTH
        found = holding(tokens, start, item)
    return start + lowest_bit(found)


@inline
def find_last_item(tokens: Codes, start: int, end: int, item: int) -> int:
    """Return the last token before `end` that has the item; or less than `start`, if none from there on has it."""
    while True:
        first = max(end - SIMD_WIDTH, 0)
        found = holding(tokens, first, item) & (widened(1) << end - first) - 1
        if (found != 0) | (first <= start):
            return first + highest_bit(found)
        end = first


class MatchBuffers(NamedTuple):
    """Scratch arrays for matching one pattern, whose steps are the first of them."""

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
    def blank(alphabet: int) -> "MatchBuffers":
        steps, firsts, after, before = np.empty((4, LONGEST + 2), np.int32)
        return MatchBuffers(steps, firsts, after, before, np.zeros(alphabet + 1, np.int64))


@inline
def element_end(tokens: Codes, at: int) -> int:
    """Return the token after the element that holds this one."""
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
def find_element(tokens: Codes, start: int, end: int, steps: Codes, first: int, last: int) -> int:
    """Return the last token of the earliest match of the element `steps[first:last]` in `start:end`, or -1."""
    while True:
        at = find_item(tokens, start, end, steps[first] >> 1)
        if at >= end:
            return -1
        start, at = at + 1, _completed(tokens, at, steps, first, last)
        if at >= 0:
            return at


@inline
def _start_of_latest(tokens: Codes, start: int, end: int, steps: Codes, first: int, last: int) -> int:
    """Return the first token of the latest element in `start:end` that holds `steps[first:last]`. One must."""
    while True:
        end = find_last_item(tokens, start, end, steps[first] >> 1)
        if _completed(tokens, end, steps, first, last) >= 0:
            return element_start(tokens, end)


@inline
def _completed(tokens: Codes, at: int, steps: Codes, first: int, last: int) -> int:
    """Given a token with the first of these steps, return the token of its element that has the last, or -1."""
    wanted = first + 1
    while wanted < last and not tokens[at + 1] & OPENS:
        at += 1
        wanted += tokens[at] >> ITEM_SHIFT == steps[wanted] >> 1
    return at if wanted == last else -1


@inline
def after_step(
    encoded: EncodedDatabase, after: int, end: int, steps: Codes, size: int, width: int, is_first: bool
) -> int:
    """Return the token after the earliest match of `steps[:size]`, given that of one step fewer; or more than `end`.

    The last `width` steps are an element. Of the time limits, only `min_gap` is heeded.
    """
    tokens = encoded.tokens
    if encoded.scanner == SINGLE_ITEM:
        return find_item(tokens, after, end, steps[size - 1] >> 1) + 1
    if width > 1:
        after = element_start(tokens, after - 1)
    elif encoded.scanner == TIMED and not is_first:
        after += encoded.reach[after - 1, PAST_MIN_GAP] - 1
    else:
        after = element_end(tokens, after - 1)
    match = find_element(tokens, after, end, steps, size - width, size)
    return (end if match < 0 else match) + 1


@inline
def next_element(steps: Codes, first: int, size: int) -> int:
    """Return the index of the step after the pattern's element that starts at `first`."""
    first += 1
    while first < size and steps[first] & 1:
        first += 1
    return first


@inline
def mark_elements(notes: MatchBuffers, size: int) -> int:
    """Note where each element of the pattern in `notes.steps` starts, and return their number."""
    length = notes.firsts[0] = 0
    while notes.firsts[length] < size:
        notes.firsts[length + 1] = next_element(notes.steps, notes.firsts[length], size)
        length += 1
    return length


@inline
def match_elements(tokens: Codes, start: int, end: int, notes: MatchBuffers, length: int, lasting: bool) -> bool:
    """Fill `notes.after` and `notes.before` for one session, and tell whether it holds the pattern.

    With `lasting`, the latest match may end no later than the earliest one does.
    """
    steps, firsts, after, before = notes.steps, notes.firsts, notes.after, notes.before
    after[0], before[length] = start, end
    for index in range(length):
        at = find_element(tokens, after[index], end, steps, firsts[index], firsts[index + 1])
        if at < 0:
            return False
        after[index + 1] = element_end(tokens, at)
    limit = after[length] if lasting else end
    for index in range(length - 1, -1, -1):
        limit = before[index] = _start_of_latest(tokens, start, limit, steps, firsts[index], firsts[index + 1])
    return True
