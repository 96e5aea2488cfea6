"""Whether a session holds a pattern under time limits: GSP's forward and backward phases."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import lean
from trodden.core.sessions.containment import next_element
from trodden.core.sessions.corpus import Timing
from trodden.core.times import FOREVER

_STEP, _NOT_BEFORE, _START = range(3)


class TimeLists(NamedTuple):
    """For one session at a time, each item's events as a linked list that ends in -1."""

    items: Codes
    times: Ints
    first: Codes
    following: Codes
    cursor: Codes
    """Where each list was last read, so that a long one is not walked from its first event for every step."""
    progress: Ints
    """For each element of a pattern: its first step, the earliest that it could start, and when its match does."""

    @staticmethod
    def blank(items: Codes, times: Ints, alphabet: int, size: int) -> "TimeLists":
        first = np.full(alphabet, -1, np.int32)
        return TimeLists(items, times, first, np.empty_like(items), first.copy(), np.empty((size + 1, 3), np.int64))


@lean
def link(lists: TimeLists, start: int, end: int) -> None:
    for event in range(end - 1, start - 1, -1):
        lists.following[event] = lists.first[lists.items[event]]
        lists.first[lists.items[event]] = lists.cursor[lists.items[event]] = event


@lean
def unlink(lists: TimeLists, start: int, end: int) -> None:
    for event in range(start, end):
        lists.first[lists.items[event]] = lists.cursor[lists.items[event]] = -1


@lean
def holds(lists: TimeLists, steps: Codes, timing: Timing) -> bool:
    """Forward, each element takes its earliest match. One that ends too late sends an earlier one further on."""
    progress = lists.progress
    progress[0, _STEP], progress[0, _NOT_BEFORE] = 0, -FOREVER
    element, reached = 0, 0
    while progress[element, _STEP] < steps.size:
        first = progress[element, _STEP]
        last = next_element(steps, first, steps.size)
        window = min(timing.element_window, timing.max_span)
        start, end = _earliest_match(lists, steps, first, last, progress[element, _NOT_BEFORE], window)
        if end == FOREVER:
            return False
        if element and end - progress[element - 1, _START] > timing.max_gap:
            element -= 1
            progress[element, _NOT_BEFORE] = end - timing.max_gap
        elif element and end - progress[0, _START] > timing.max_span:
            element = 0
            progress[0, _NOT_BEFORE] = end - timing.max_span
        else:
            progress[element, _START] = start
            element += 1
            known = progress[element, _NOT_BEFORE] if element <= reached else -FOREVER
            progress[element, _STEP], progress[element, _NOT_BEFORE] = last, max(known, end + timing.min_gap + 1)
            reached = max(reached, element)
    return True


@lean
def _earliest_match(
    lists: TimeLists, steps: Codes, first: int, last: int, not_before: int, window: int
) -> tuple[int, int]:
    """The first and last time of a run that has the items of `steps[first:last]`. With none, they are FOREVER."""
    while True:
        start, end = FOREVER, -FOREVER
        for at in range(first, last):
            item = steps[at] >> 1
            event = lists.cursor[item]
            if event >= 0 and lists.times[event] >= not_before:
                event = lists.first[item]
            while event >= 0 and lists.times[event] < not_before:
                event = lists.following[event]
            if event < 0:
                return FOREVER, FOREVER
            lists.cursor[item] = event
            start, end = min(start, lists.times[event]), max(end, lists.times[event])
        if end - start <= window:
            return start, end
        not_before = end - window
