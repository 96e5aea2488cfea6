"""Joining patterns of one size into candidates of the next, and pruning those that have an infrequent part."""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import StopFlag, kernel, lean, stopped
from trodden.core.sequences.classic.run import Run


class Rules(NamedTuple):
    max_length: int
    max_width: int
    contiguous: bool
    """Whether only a frequent pattern's contiguous subsequences are sure to be frequent."""


def join_on_prefix(run: Run, phase: str, seeds: Codes, most: int) -> Codes:
    """Apriori's join, for patterns with one item to an element: the two seeds differ only in their last."""
    return _join(run, phase, seeds, seeds[:, :-1].copy(), seeds, Rules(run.shape.max_length, 1, False), most)


def join_on_overlap(run: Run, phase: str, seeds: Codes, max_length: int, most: int) -> Codes:
    """GSP's join: one seed less its first item is the other less its last."""
    keys, partners = seeds[:, 1:].copy(), seeds
    keys[:, :1] &= ~1
    if not keys.shape[1]:  # a second item may follow the first, or share its element
        partners = np.hstack([seeds, seeds + 1]).reshape(-1, 1)
    rules = Rules(max_length, run.shape.max_width, not run.question.parts_are_frequent)
    return _join(run, phase, seeds, keys, partners, rules, most)


def _join(run: Run, phase: str, seeds: Codes, keys: Codes, partners: Codes, rules: Rules, most: int) -> Codes:
    """Extend each seed by the last step of every partner that starts with its key. The rows stay sorted."""
    firsts, ends = _rows_starting_with(partners, keys)
    room = np.empty((min(int((ends - firsts).sum()), most) + 1, seeds.shape[1] + 1), np.int32)
    kept, pruned = _extend(seeds, partners[:, -1].copy(), firsts, ends, rules, room, run.crew.flag)
    run.crew.check()
    if kept > most:
        raise run.too_many_candidates()
    run.note(phase, room.shape[1], kept + pruned, pruned)
    return room[:kept]


@kernel
def _rows_starting_with(rows: Codes, keys: Codes) -> tuple[Ints, Ints]:
    firsts, ends = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for at in range(len(keys)):
        firsts[at], ends[at] = _rows_before(rows, keys[at], 0), _rows_before(rows, keys[at], 1)
    return firsts, ends


@kernel
def _extend(
    seeds: Codes, lasts: Codes, firsts: Ints, ends: Ints, rules: Rules, room: Codes, stop: StopFlag
) -> tuple[int, int]:
    """Returns how many candidates were kept, until the room was full, and how many pruned."""
    size = seeds.shape[1]
    part = np.empty(size, np.int32)
    kept = pruned = 0
    for seed in range(len(seeds)):
        length = width = 0
        for step in seeds[seed]:
            length, width = (length, width + 1) if step & 1 else (length + 1, 1)
        for last in lasts[firsts[seed] : ends[seed]]:
            if kept == len(room) or stopped(stop):
                return kept, pruned
            may_join = width < rules.max_width and last >> 1 > seeds[seed, -1] >> 1
            if may_join if last & 1 else length < rules.max_length:
                for at in range(size):
                    room[kept, at] = seeds[seed, at]
                room[kept, size] = last
                survives = size == 1 or _parts_are_seeds(room[kept], seeds, rules.contiguous, part)
                kept, pruned = kept + survives, pruned + (not survives)
    return kept, pruned


@lean
def _parts_are_seeds(candidate: Codes, seeds: Codes, contiguous: bool, part: Codes) -> bool:
    for dropped in range(part.size):  # without its last step, a candidate is its own seed
        opens = not candidate[dropped] & 1
        if contiguous and dropped and opens and not candidate[dropped + 1] & 1:
            continue  # without a whole element in the middle, the gap would be longer
        if candidate[dropped] == candidate[dropped + 1] and not candidate[dropped] & 1:
            continue  # dropping the next step gives the same part
        for at in range(part.size):
            part[at] = candidate[at + (at >= dropped)]
        if opens:
            part[dropped] &= ~1
        row = _rows_before(seeds, part, 0)
        if row == len(seeds) or _compare(seeds[row], part):
            return False
    return True


@lean
def _rows_before(rows: Codes, key: Codes, or_equal: int) -> int:
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _compare(rows[middle], key) < or_equal else (low, middle)
    return low


@lean
def _compare(row: Codes, key: Codes) -> int:
    """Negative, zero or positive as the start of the row is below, equal to or above the key."""
    for at in range(key.size):
        if row[at] != key[at]:
            return int(row[at] - key[at])
    return 0
