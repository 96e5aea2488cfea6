"""The readings as numbers that kernels can use: each attribute's bounds, and its distinct intervals between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.errors import UsageError
from trodden.core.jit import kernel, lean
from trodden.core.ranges.attribute import NARROWEST, Attribute
from trodden.core.ranges.keys import ranked
from trodden.core.runs import starts_of

MAX_RANGES = 500_000_000
"""Of one attribute, inside some reading's interval. Each takes about a nanosecond to try."""
MAX_NORMAL_BOUNDS = 50_000_000
"""Inside the distinct intervals. The normal density keeps a number for each."""
_DEVIATIONS = 3


class Intervals(NamedTuple):
    """Attribute after attribute, by name. Bounds are known by their index, so they order ranges by name and value."""

    bounds: Floats
    first: Ints
    """For each attribute, its first interval. Its last is empty, and stands for a missing one."""
    low: Codes
    """Ascending."""
    high: Codes
    density: Floats
    """Under the uniform density."""
    below: Floats
    """Empty unless the density is normal. `below[origin[i] + b]` is the mass of interval i below bound b, less 0.5."""
    origin: Ints


@dataclass(frozen=True, eq=False)
class Scales:
    """What the indexes of bounds mean."""

    names: Sequence[str]
    bounds: Floats
    first_bound: Ints

    @cached_property
    def attribute_of(self) -> Codes:
        """For each bound."""
        return np.repeat(np.arange(len(self.names), dtype=np.int32), np.diff(self.first_bound))


class Indexed(NamedTuple):
    scales: Scales
    intervals: Intervals
    chosen: Codes
    """By attribute and row of the readings, its interval."""
    repeats: Ints


@lean
def probability(intervals: Intervals, interval: int, start: int, end: int) -> float:
    """That the value lies between two bounds, both within its interval."""
    if intervals.below.size:
        origin = intervals.origin[interval]
        return float(intervals.below[origin + end] - intervals.below[origin + start])
    return float((intervals.bounds[end] - intervals.bounds[start]) * intervals.density[interval])


def index_readings(attributes: Mapping[str, Attribute], repeats: Ints, density: str) -> Indexed:
    names = sorted(attributes, key=str.casefold)
    bounds, lows, highs, chosen = zip(*(_index_attribute(name, attributes[name]) for name in names), strict=True)
    first_bound, first = (starts_of(np.array([part.size for part in parts])) for parts in (bounds, lows))
    scales = Scales(names, np.concatenate(bounds), first_bound)
    shift = np.repeat(first_bound[:-1], np.diff(first))
    low, high = ((np.concatenate(ends) + shift).astype(np.int32) for ends in (lows, highs))
    uniform = 1 / np.maximum(scales.bounds[high] - scales.bounds[low], NARROWEST)
    below, origin = _normal_masses(scales.bounds, low, high) if density == "normal" else (np.empty(0), first[:0])
    intervals = Intervals(scales.bounds, first, low, high, uniform, below, origin)
    return Indexed(scales, intervals, np.array(chosen) + first[:-1, None].astype(np.int32), repeats)


def _index_attribute(name: str, attribute: Attribute) -> tuple[Floats, Ints, Ints, Codes]:
    """The bounds, the two ends of each distinct interval, and each reading's interval."""
    low, high = attribute.spans.real, attribute.spans.imag
    usable = low < high
    bounds, ends = ranked(np.concatenate([low[usable], high[usable]]))
    bounds = bounds if bounds.size else np.zeros(1)
    keys = np.full(low.size + 1, bounds.size**2 - 1)
    keys[:-1][usable] = ends[: ends.size // 2] * bounds.size + ends[ends.size // 2 :]
    distinct, chosen = ranked(keys)
    lows, highs = np.divmod(distinct, bounds.size)
    furthest = np.maximum.accumulate(highs)[np.searchsorted(lows, np.arange(bounds.size), "right") - 1]
    if (furthest - np.arange(bounds.size)).sum() > MAX_RANGES:
        raise UsageError(
            f"{name} has {bounds.size:,} distinct bounds, which make over {MAX_RANGES:,} ranges; "
            f"round them with a step, such as {suggested_step(name, bounds)}"
        )
    return bounds, lows, highs, chosen.astype(np.int32).take(attribute.codes)


def suggested_step(name: str, bounds: Floats) -> str:
    """A power of ten that leaves at most about fifty bounds."""
    return f"{name}={10.0 ** math.ceil(math.log10((bounds[-1] - bounds[0]) / 50)):g}"


def _normal_masses(bounds: Floats, low: Codes, high: Codes) -> tuple[Floats, Ints]:
    starts = starts_of(high - low + 1)
    if starts[-1] > MAX_NORMAL_BOUNDS:
        raise UsageError("the readings have too many distinct bounds for the normal density; round them with a step")
    below, origin = np.empty(starts[-1]), starts[:-1] - low
    _fill_normal_masses(bounds, low, high, origin, below)
    return below, origin


@kernel
def _fill_normal_masses(bounds: Floats, low: Codes, high: Codes, origin: Ints, below: Floats) -> None:
    edge = _DEVIATIONS / math.sqrt(2)
    whole = 2 * math.erf(edge)
    for interval in range(low.size):
        least = bounds[low[interval]]
        width = max(bounds[high[interval]] - least, NARROWEST)
        for bound in range(low[interval], high[interval] + 1):
            below[origin[interval] + bound] = math.erf(edge * (2 * (bounds[bound] - least) / width - 1)) / whole
