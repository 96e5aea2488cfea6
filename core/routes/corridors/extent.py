"""Where a route starts and ends on a traced line: the part with the most trips times the root of its length.

Between two sparse fixes a trip may have joined the line anywhere. Trips of which that leaves in doubt whether they
pass an end count against it, as do those that leave the line on the way or are cut at a turn.
So ends fall where trips start or stop, or where few join or leave.

Layout: for each possible end, bit sets over the chains: those that the rule of following.py would count there, and
those in doubt. A pair of ends then costs a few words.
"""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints, Mask
from trodden.core.jit import count_bits, kernel
from trodden.core.routes.corridors.fixes import Fixes
from trodden.core.routes.corridors.following import DETOUR, FIRST, LAST, SLOT, Matches, steps_past
from trodden.core.routes.corridors.lines import Line
from trodden.core.routes.places.sphere import distance

_POSSIBLE_DETOUR = 2.0
_DOUBT_WEIGHT = 3
_BEND = 2  # where the line is this many times as long as a trip's step, the trip may have taken a short cut
_MOST_ENDS = 200


class Ends(NamedTuple):
    positions: Floats
    counted: Ints
    doubted: Ints

    @staticmethod
    def of(
        fixes: Fixes, line: Line, matches: Matches, chains: Ints, shared: Mask, between: tuple[float, float], out: int
    ) -> "Ends":
        """Judge the ends in a range of positions. `out` is -1 for starts and 1 for ends."""
        low, high = between
        positions = np.linspace(low, high, min(int(2 * (high - low) / matches.width) + 2, _MOST_ENDS))[::out].copy()
        counted, doubted = np.zeros((2, positions.size, len(chains) // 63 + 1), np.int64)
        _judge(fixes, matches, chains, shared, line.at(positions), out, ends := Ends(positions, counted, doubted))
        return ends


def best_extent(starts: Ends, ends: Ends, least: int, shortest: float) -> tuple[float, float] | None:
    """Return the best start and end that at least `least` chains pass and that are `shortest` apart, if any are."""
    start, end = _best_pair(starts, ends, least, shortest)
    return None if start < 0 else (float(starts.positions[start]), float(ends.positions[end]))


@kernel
def _judge(fixes: Fixes, matches: Matches, chains: Ints, shared: Mask, points: Floats, out: int, ends: Ends) -> None:
    """Walk each chain outwards, beside the ends, which are in that order."""
    positions, width = matches.positions, matches.width
    for chain in range(len(chains)):
        slot, word, bit = chains[chain, SLOT], chain // 63, 1 << chain % 63
        row, last = chains[chain, FIRST if out > 0 else LAST], chains[chain, LAST if out > 0 else FIRST]
        shift, inside = fixes.starts[matches.trips[slot]] - matches.starts[slot], -1
        has_left = is_unsure = False
        for end, position in enumerate(ends.positions):
            while out * row <= out * last and (
                matches.links[row] < 0 or out * (positions[row] - position) < -width / 4
            ):
                if matches.links[row] >= 0:
                    if inside >= 0 and out * (positions[row] - ends.positions[0]) > 0:
                        has_left |= shared[max(row, inside)]
                        step = distance(fixes.points, row + shift, inside + shift)
                        longest = max(_BEND * step, fixes.longest_step[matches.trips[slot]])
                        is_unsure |= abs(positions[row] - positions[inside]) > longest + 4 * width
                    inside = row
                row += out
            is_certain = is_counted = is_possible = out * row <= out * last
            if inside >= 0 and not (is_certain and abs(positions[row] - position) <= width):
                metres, fix = out * (position - positions[inside]), inside + shift
                is_counted = is_possible = metres <= width
                if not is_counted and matches.starts[slot] <= inside + out < matches.starts[slot + 1]:
                    is_counted = steps_past(fixes.points, fix, fix + out, points, end, metres, width, DETOUR)
                    is_possible = steps_past(fixes.points, fix, fix + out, points, end, metres, width, _POSSIBLE_DETOUR)
            is_at_cut = not matches.starts[slot] <= last + out < matches.starts[slot + 1]
            if not (is_certain or is_possible or (is_at_cut and fixes.is_cut[matches.trips[slot], int(out > 0)])):
                break
            ends.counted[end, word] |= bit * (is_counted and not has_left)
            ends.doubted[end, word] |= bit * (has_left or is_unsure or not (is_certain and is_counted))


@kernel
def _best_pair(starts: Ends, ends: Ends, least: int, shortest: float) -> tuple[int, int]:
    best, best_start, best_end = -np.inf, -1, -1
    for start in range(starts.positions.size):
        for end in range(ends.positions.size):
            metres, counted, doubted = ends.positions[end] - starts.positions[start], 0, 0
            for word in range(starts.counted.shape[1]):
                a, b = starts.counted[start, word], ends.counted[end, word]
                unsure_a, unsure_b = starts.doubted[start, word], ends.doubted[end, word]
                counted += count_bits(a & b)
                doubted += count_bits((a | unsure_a) & (b | unsure_b) & (unsure_a | unsure_b))
            if counted < least:
                continue
            score = math.sqrt(metres) * counted * (counted / (counted + _DOUBT_WEIGHT * doubted)) ** 2
            if metres >= shortest and score > best:
                best, best_start, best_end = score, start, end
    return best_start, best_end
