"""Indexes readings for the kernels, and gives the probability of a range within an interval.

Layout: one array holds the sorted distinct bounds of every attribute, one attribute after another by name. Intervals
and ranges are pairs of indexes into it. So a bound's index also tells its attribute, and sorts by name and then value.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, starts_of
from trodden.core.errors import UsageError
from trodden.core.jit import inline, kernel
from trodden.core.ranges.readings import NARROWEST, Attribute, ranked

MAX_RANGES = 500_000_000
"""The most ranges of one attribute that lie inside some interval. Each takes about a nanosecond to try."""
MAX_NORMAL_BOUNDS = 50_000_000
"""The most bounds inside the distinct intervals. The normal density keeps a number for each."""
_DEVIATIONS = 3


class Intervals(NamedTuple):
    """The distinct intervals of all attributes. `low` and `high` index `bounds`."""

    bounds: Floats
    first: Ints
    """For each attribute, its first interval. Its last is empty, and stands for a missing one."""
    low: Codes
    """Ascending."""
    high: Codes
    density: Floats
    """1 / width, for the uniform density."""
    below: Floats
    """Empty unless the density is normal. `below[origin[i] + b]` is the mass of interval i below bound b, less 0.5."""
    origin: Ints


@dataclass(frozen=True, eq=False)
class BoundTable:
    """Turns the index of a bound back into its attribute and value."""

    names: Sequence[str]
    bounds: Floats
    first_bound: Ints

    @cached_property
    def attribute_of(self) -> Codes:
        """The attribute of each bound."""
        return np.repeat(np.arange(len(self.names), dtype=np.int32), np.diff(self.first_bound))


class IndexedReadings(NamedTuple):
    bound_table: BoundTable
    intervals: Intervals
    chosen: Codes
    """The interval of each reading, with shape (attributes, readings)."""
    repeats: Ints


@inline
def probability(intervals: Intervals, interval: int, start: int, end: int) -> float:
    """Return the probability that an interval's value lies between two bounds, both of which are within it."""
    if intervals.below.size:
        origin = intervals.origin[interval]
        return float(intervals.below[origin + end] - intervals.below[origin + start])
    return float((intervals.bounds[end] - intervals.bounds[start]) * intervals.density[interval])


def index_readings(attributes: Mapping[str, Attribute], repeats: Ints, density: str) -> IndexedReadings:
    names = sorted(attributes, key=str.casefold)
    bounds, lows, highs, chosen = zip(*(_index_attribute(name, attributes[name]) for name in names), strict=True)
    first_bound, first = (starts_of(np.array([part.size for part in parts])) for parts in (bounds, lows))
    bound_table = BoundTable(names, np.concatenate(bounds), first_bound)
    shift = np.repeat(first_bound[:-1], np.diff(first))
    low, high = ((np.concatenate(ends) + shift).astype(np.int32) for ends in (lows, highs))
    uniform = 1 / np.maximum(bound_table.bounds[high] - bound_table.bounds[low], NARROWEST)
    below, origin = _normal_masses(bound_table.bounds, low, high) if density == "normal" else (np.empty(0), first[:0])
    intervals = Intervals(bound_table.bounds, first, low, high, uniform, below, origin)
    return IndexedReadings(bound_table, intervals, np.array(chosen) + first[:-1, None].astype(np.int32), repeats)


def _index_attribute(name: str, attribute: Attribute) -> tuple[Floats, Ints, Ints, Codes]:
    """Return an attribute's bounds, the low and the high of each distinct interval, and each reading's interval."""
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
    """Return the option text for a step that is a power of ten and leaves at most about fifty bounds."""
    return f"{name}={10.0 ** math.ceil(math.log10((bounds[-1] - bounds[0]) / 50)):g}"


def _normal_masses(bounds: Floats, low: Codes, high: Codes) -> tuple[Floats, Ints]:
    """Return `Intervals.below` and `Intervals.origin` for the normal density."""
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
