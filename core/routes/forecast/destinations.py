"""Destinations and arrival times by kernel regression (Nadaraya and Watson, 1964) over earlier journeys.

The candidates are the latest journeys that passed where the device is now: its own, then those from its origin, then
any, until they weigh enough. Each has a weight for how closely it had followed the way so far, for its origin, its
device and its time. A stop's probability is its share of the weights,
beside a fixed weight for somewhere new. The time to go is log-normal, fitted to what that stop's candidates still took.

Layout: a question is one piece of `Samples`. An answer has `top` slots for each, likeliest first; -1 is unused.

Invariant: candidates are summed in the order of their numbers, so an answer does not depend on the index's order.
"""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import inline, kernel
from trodden.core.routes.forecast.habits import ANY, BY_DEVICE, BY_ORIGIN, CUBE, Habits, Passes, cube_at
from trodden.core.routes.forecast.samples import Samples, nearest
from trodden.core.routes.places.sphere import apart
from trodden.core.times import DAY, HOUR

_LATEST = 32  # passes that are weighed for each of the three keys
_MOST_CANDIDATES = 3 * _LATEST
_SAME_PASS = 1.5 * CUBE  # a journey that enters another cube within so many metres is still on the same pass
_LOOKS_BACK = (0.15, 0.35, 0.6, 0.85)  # shares of the way so far
_NEAR = CUBE / 2
_SLACK = 60.0  # seconds that are added to times before their logarithm is taken
_P90 = 1.2816  # of the standard normal distribution
_NEGLIGIBLE = 1e-4


class Rules(NamedTuple):
    """The constants of the weights. benchmarks/destinations.py says on which data they were fitted."""

    width: float = 150.0
    """The metres by which two ways may differ and still be alike."""
    other_way: float = 0.5
    """The factor for each earlier point of the way that a candidate did not pass."""
    other_origin: float = 0.3
    own: float = 1.5
    same_time: float = 2.8
    """What is added to a factor of 1 for the same time of day, on the same sort of day."""
    hours: float = 2.0
    """How far apart two times of day are when half of that is added."""
    enough: float = 60.0
    """The weight after which no further candidates are read. Those from other origins stop at a quarter of it."""
    new: float = 2.8
    """The weight of somewhere new."""
    sharpness: float = 1.2
    """The power to which each stop's weight is raised."""
    pace: float = 0.25
    """How much of being slower so far carries over to the rest."""
    spread: float = 0.22
    """The deviation of the logarithm of times that is assumed before any are known."""


RULES = Rules()


class Questions(NamedTuple):
    ways: Samples
    """The journeys so far. One of a single sample has yet to start."""
    device: Ints
    origin: Ints
    """A stop. This and the device are -1 if unknown."""
    clock: Ints
    """The local time of the start."""


class Forecasts(NamedTuple):
    stops: Ints
    probabilities: Floats
    seconds: Floats
    """With p10, median and p90 in a third dimension."""
    supports: Ints


class _Scratch(NamedTuple):
    candidates: Ints
    """Each as its destination in the high half and its number in the low."""
    weights: Floats
    log_seconds: Floats
    seen: Ints
    """These three are by journey. A weight is 0 between questions, and `seen` says for which key it was last read."""
    ranges: Ints
    """For each of eight cubes, where its entries start and end, and the next of them to read."""


def forecast(
    habits: Habits,
    questions: Questions,
    top: int,
    usable: Mask | None = None,
    min_devices: int = 1,
    rules: Rules = RULES,
) -> Forecasts:
    """`usable` flags the journeys to learn from. A stop to which too few devices went keeps its share, unlisted."""
    shape, journeys = (questions.device.size, min(top or _MOST_CANDIDATES, _MOST_CANDIDATES)), habits.passes.device.size
    found = Forecasts(np.full(shape, -1), np.zeros(shape), np.full((*shape, 3), np.nan), np.zeros(shape, np.int64))
    scratch = _Scratch(
        np.empty(_MOST_CANDIDATES, np.int64),
        np.zeros(journeys),
        np.empty(journeys),
        np.zeros(journeys, np.int64),
        np.empty((8, 3), np.int64),
    )
    usable = np.zeros(0, np.bool_) if usable is None else usable
    # Devices that are close together read the same journeys, which are then still in the processor's cache.
    cubes = (questions.ways.points[questions.ways.starts[1:] - 1, :3] // (2 * CUBE)).T
    order = np.lexsort((questions.origin, *cubes))
    _forecast(habits.passes, habits.samples, usable, questions, order, rules, min_devices, scratch, found)
    return found


@kernel
def _forecast(
    passes: Passes,
    past: Samples,
    usable: Mask,
    questions: Questions,
    order: Ints,
    rules: Rules,
    min_devices: int,
    scratch: _Scratch,
    found: Forecasts,
) -> None:
    for asked in order:
        candidates = scratch.candidates[: _gather(passes, past, usable, questions, asked, rules, scratch)]
        _sort(candidates)
        total, start = rules.new, 0
        for end in range(1, candidates.size + 1):
            if end == candidates.size or candidates[end] >> 32 != candidates[start] >> 32:
                total += _add_stop(passes, candidates[start:end], asked, rules, min_devices, scratch, found)
                start = end
        for slot in range(found.stops.shape[1]):
            found.probabilities[asked, slot] /= total
        for candidate in candidates:
            scratch.weights[candidate & 0xFFFFFFFF] = 0


@inline
def _gather(
    passes: Passes, past: Samples, usable: Mask, questions: Questions, asked: int, rules: Rules, scratch: _Scratch
) -> int:
    """Weigh the latest journeys through the eight cubes around the device, and return how many count."""
    points, here, ranges = questions.ways.points, questions.ways.starts[asked + 1] - 1, scratch.ranges
    cubes, count, total = 0, 0, 0.0
    for corner in range(8):
        cube = cube_at(
            points[here, 0] + (_NEAR if corner & 1 else -_NEAR),
            points[here, 1] + (_NEAR if corner & 2 else -_NEAR),
            points[here, 2] + (_NEAR if corner & 4 else -_NEAR),
        )
        at = _first_from(passes.cubes, 0, passes.cubes.size, cube)
        if at < passes.cubes.size and passes.cubes[at] == cube:
            ranges[cubes, 0], ranges[cubes, 1] = passes.cube_starts[at], passes.cube_starts[at + 1]
            cubes += 1
    for turn in range(3):
        key = 3 * questions.device[asked] + BY_DEVICE if turn == 0 else 3 * questions.origin[asked] + BY_ORIGIN
        key, mark, left, passed = ANY if turn == 2 else key, 3 * asked + turn + 1, _LATEST, -1
        for cube in range(cubes):
            ranges[cube, 2] = _first_from(passes.keys, ranges[cube, 0], ranges[cube, 1], key)
        while left and total < (rules.enough / 4 if key == ANY else rules.enough):
            at = _next_entry(passes, ranges, cubes, key)
            if at < 0:
                break
            journey, row = passes.journey_of[at], passes.rows[at]
            if row <= passed or 3 * asked < scratch.seen[journey] < mark or (usable.size and not usable[journey]):
                continue
            scratch.seen[journey], left = mark, left - 1
            passed = min(row + int(_SAME_PASS / past.steps[journey]), past.starts[journey + 1] - 1)
            weight, log_seconds = _weighed(passes, past, journey, row, questions, asked, rules)
            if weight > scratch.weights[journey] and weight > _NEGLIGIBLE:
                if not scratch.weights[journey]:
                    scratch.candidates[count] = passes.destination[journey] << 32 | journey
                    count += 1
                total += weight - scratch.weights[journey]
                scratch.weights[journey], scratch.log_seconds[journey] = weight, log_seconds
    return count


@inline
def _sort(values: Ints) -> None:
    """Sort by insertion, which for so few is quicker than Numba's own sort, and far quicker to compile."""
    for at in range(1, values.size):
        value = values[at]
        while at and values[at - 1] > value:
            values[at], at = values[at - 1], at - 1
        values[at] = value


@inline
def _first_from(values: Ints | Codes, low: int, high: int, wanted: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < wanted else (low, middle)
    return low


@inline
def _next_entry(passes: Passes, ranges: Ints, cubes: int, key: int) -> int:
    """Take the entry of this key with the lowest row from any of the cubes, or return -1."""
    found = of_cube = -1
    for cube in range(cubes):
        at = ranges[cube, 2]
        if at < ranges[cube, 1] and passes.keys[at] == key and (found < 0 or passes.rows[at] < passes.rows[found]):
            found, of_cube = at, cube
    if found >= 0:
        ranges[of_cube, 2] += 1
    return found


@inline
def _weighed(
    passes: Passes, past: Samples, journey: int, row: int, questions: Questions, asked: int, rules: Rules
) -> tuple[float, float]:
    """Return the weight of a journey's pass from `row` on, and the logarithm of the time that it foretells."""
    way, start, here = questions.ways.points, questions.ways.starts[asked], questions.ways.starts[asked + 1] - 1
    points, first, last, step = past.points, past.starts[journey], past.starts[journey + 1] - 1, past.steps[journey]
    if here == start:
        row, metres = first, apart(points, first, way, here)
    else:
        metres = apart(points, row, way, here)
        while row < last and apart(points, row + 1, way, here) < metres:
            row, metres = row + 1, apart(points, row + 1, way, here)
        while row > first and apart(points, row - 1, way, here) < metres:
            row, metres = row - 1, apart(points, row - 1, way, here)
    is_same_origin = passes.origin[journey] == questions.origin[asked]
    if here == start and is_same_origin:
        metres = 0.0
    elif metres > _NEAR + step / 2:
        return 0.0, 0.0
    seconds = points[last, 3] - points[row, 3]
    weight = _likeness(metres, step, 2 * rules.width)
    if here > start:
        ratio = 1.0
        for share in _LOOKS_BACK:
            back = here - max(1, int(share * (here - start)))
            # On the same road, that point lies as far back, which spares the search.
            met = max(first, row - int((here - back) * questions.ways.steps[asked] / step + 0.5))
            metres = apart(points, met, way, back)
            if met >= row or metres > 0.7 * step:
                metres, met = nearest(points, first, row - 1, step, way, back, 2 * rules.width, step / 2)
            likeness = _likeness(metres, step, rules.width) if met >= 0 else 0.0
            weight *= rules.other_way + (1 - rules.other_way) * likeness
            if met >= 0 and way[here, 3] > 0:
                ratio = (way[here, 3] - way[back, 3] + _SLACK) / (points[row, 3] - points[met, 3] + _SLACK)
        seconds *= min(max(ratio, 0.25), 4.0) ** rules.pace
        if not is_same_origin:
            weight *= rules.other_origin + (1 - rules.other_origin) * _likeness(
                apart(points, first, way, start), 0, CUBE
            )
    if passes.device[journey] == questions.device[asked]:
        weight *= rules.own
    then, now = passes.clock[journey], questions.clock[asked]
    hours = ((then - now + DAY // 2) % DAY - DAY // 2) / (HOUR * rules.hours)
    is_same_sort = ((then // DAY + 3) % 7 < 5) == ((now // DAY + 3) % 7 < 5)
    weight *= 1 + rules.same_time * (1.0 if is_same_sort else 0.3) / (1 + hours * hours)
    return weight, math.log(seconds + _SLACK)


@inline
def _likeness(metres: float, step: float, width: float) -> float:
    """Return a Gaussian of the distance to a line, of which `metres` is that to its nearest sample."""
    square = metres * metres - step * step / 4
    return math.exp(-square / (width * width)) if square > 0 else 1.0


@inline
def _has_devices(passes: Passes, candidates: Ints, needed: int) -> bool:
    for at in range(candidates.size):
        before, device = 0, passes.device[candidates[at] & 0xFFFFFFFF]
        while passes.device[candidates[before] & 0xFFFFFFFF] != device:
            before += 1
        needed -= before == at
        if needed <= 0:
            return True
    return False


@inline
def _add_stop(
    passes: Passes, candidates: Ints, asked: int, rules: Rules, min_devices: int, scratch: _Scratch, found: Forecasts
) -> float:
    """Put the stop of these candidates among the likeliest, if it is one of them, and return its weight."""
    total = squares = first = second = 0.0
    for candidate in candidates:
        weight, value = scratch.weights[candidate & 0xFFFFFFFF], scratch.log_seconds[candidate & 0xFFFFFFFF]
        total, squares = total + weight, squares + weight * weight
        first, second = first + weight * value, second + weight * value * value
    weight, slot = total**rules.sharpness, found.stops.shape[1] - 1
    if weight <= found.probabilities[asked, slot]:
        return float(weight)
    if not _has_devices(passes, candidates, min_devices):
        return float(weight)
    while slot and weight > found.probabilities[asked, slot - 1]:
        if found.stops[asked, slot - 1] >= 0:
            found.stops[asked, slot], found.supports[asked, slot] = (
                found.stops[asked, slot - 1],
                found.supports[asked, slot - 1],
            )
            found.probabilities[asked, slot] = found.probabilities[asked, slot - 1]
            for quantile in range(3):
                found.seconds[asked, slot, quantile] = found.seconds[asked, slot - 1, quantile]
        slot -= 1
    count, mean = total * total / squares, first / total  # Kish's effective sample size
    variance = (count * max(second / total - mean * mean, 0.0) + rules.spread**2) / count * (1 + 1 / count)
    found.stops[asked, slot], found.probabilities[asked, slot] = candidates[0] >> 32, weight
    found.supports[asked, slot] = candidates.size
    for quantile in range(3):
        value = mean + (quantile - 1) * _P90 * math.sqrt(variance)
        found.seconds[asked, slot, quantile] = max(math.exp(value) - _SLACK, 0.0)
    return float(weight)
