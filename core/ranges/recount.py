"""The expected support of given ranges, whose bounds need not be those of any reading."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Floats, Ints
from trodden.core.comparison.recounter import Limit, Recount, Recounter, ratios
from trodden.core.crew import Crew, Part
from trodden.core.jit import StopFlag, kernel, stopped
from trodden.core.query import Settings
from trodden.core.ranges.intervals import Intervals, index_readings, probability, rounded_outward, row_keys
from trodden.core.ranges.options import RangeQuery
from trodden.core.ranges.slots import out_of_slots
from trodden.core.runs import take_rows
from trodden.core.snapshot import Snapshot
from trodden.core.timerange import in_time_range


class _Sums(NamedTuple):
    intervals: Intervals
    readings: Codes
    """The distinct ones, as their intervals by attribute."""
    weights: Ints
    patterns: Codes
    """Likewise, with -1 for an attribute that a pattern leaves open."""


class RangeRecounter(Recounter[Settings, RangeQuery]):
    identity = ("ranges",)

    def recount(self, snapshot: Snapshot[Settings], query: RangeQuery, patterns: pa.Table, crew: Crew) -> Recount:
        units = snapshot.units(crew)
        readings = take_rows(units.columns, in_time_range(units["time"], query)) if units else {"time": np.zeros(0)}
        count, supports = readings["time"].size, np.zeros(len(patterns))
        if patterns and count:
            ranges = list(map(dict, patterns["ranges"].to_pylist()))
            bounds = out_of_slots(readings, snapshot, sorted({name for pattern in ranges for name in pattern}))
            supports = np.concatenate(crew.share(_supports, _sums(bounds, count, ranges, query)))
        shares = pc.round(ratios(supports, count), 6)
        return Recount(pa.table({"support": supports.round(9).round(6), "share": shares}), count)

    def limits(self, query: RangeQuery, units: int) -> dict[str, Limit]:
        most = round(float(query.max_support.of(units)), 6) if query.max_support else math.inf
        return {"support": Limit(round(float(query.min_support.of(units)), 6), most)}


def _sums(
    bounds: dict[str, tuple[Floats, Floats]], count: int, ranges: list[dict[str, list[float]]], query: RangeQuery
) -> _Sums:
    """The patterns are indexed as further readings, so that their bounds are on the same scales."""
    for name, (low, high) in bounds.items():
        if step := query.step_of(name):
            low, high = rounded_outward(low, high, step)
        starts, ends = np.array([pattern.get(name, (np.nan, np.nan)) for pattern in ranges]).T
        bounds[name] = np.append(low, starts), np.append(high, ends)
    _, intervals, chosen = index_readings(bounds, query.density)
    _, rows, weights = np.unique(row_keys(list(chosen[:, :count])), return_index=True, return_counts=True)
    patterns = np.where(intervals.low[chosen[:, count:]] < intervals.high[chosen[:, count:]], chosen[:, count:], -1)
    return _Sums(intervals, np.ascontiguousarray(chosen[:, rows].T), weights, np.ascontiguousarray(patterns.T))


def _supports(sums: _Sums, part: Part) -> Floats:
    patterns = np.array_split(sums.patterns, part.of)[part.number]
    supports = np.zeros(len(patterns))
    _add_up(sums.intervals, sums.readings, sums.weights, patterns, supports, part.stop)
    return supports


@kernel
def _add_up(
    intervals: Intervals, readings: Codes, weights: Ints, patterns: Codes, supports: Floats, stop: StopFlag
) -> None:
    low, high = intervals.low, intervals.high
    for pattern in range(len(patterns)):
        if stopped(stop):
            return
        for reading in range(len(readings)):
            expected = float(weights[reading])
            for attribute in range(patterns.shape[1]):
                wanted, held = patterns[pattern, attribute], readings[reading, attribute]
                if wanted < 0:
                    continue
                if low[wanted] < low[held] or high[held] < high[wanted]:
                    expected = 0.0
                    break
                expected *= probability(intervals, held, low[wanted], high[wanted])
            supports[pattern] += expected


RECOUNTER = RangeRecounter()
