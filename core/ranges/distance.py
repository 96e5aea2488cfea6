"""How unlike two patterns are: the mean of a support distance and an appearance distance, from 0 to 1."""

import numpy as np

from trodden.core.arrays import Codes, Floats
from trodden.core.jit import kernel
from trodden.core.ranges.intervals import Scales
from trodden.core.ranges.patterns import Patterns


def distances(patterns: Patterns, others: Patterns, scales: Scales) -> Floats:
    """A row for each of `patterns`, with a column for each of `others`."""
    attribute_of = scales.attribute_of
    columns, places = np.nonzero(others.ranges[:, :, 1])
    starts, ends = others.ranges[columns, places].T
    lows, highs = np.full((2, len(scales.names), others.supports.size), np.nan)
    lows[attribute_of[starts], columns] = scales.bounds[starts]
    highs[attribute_of[starts], columns] = scales.bounds[ends]
    lengths = np.bincount(columns).astype(np.float64)
    return _distances(patterns, scales.bounds, attribute_of, lows, highs, lengths, others.supports)


@kernel
def _distances(
    patterns: Patterns,
    bounds: Floats,
    attribute_of: Codes,
    lows: Floats,
    highs: Floats,
    lengths: Floats,
    supports: Floats,
) -> Floats:
    result = np.empty((patterns.supports.size, supports.size))
    alike, either = np.empty(supports.size), np.empty(supports.size)
    for pattern, support in enumerate(patterns.supports):
        for other in range(supports.size):
            alike[other], either[other] = 0, lengths[other]
        for place in range(patterns.ranges.shape[1]):
            start, end = patterns.ranges[pattern, place, 0], patterns.ranges[pattern, place, 1]
            if not end:
                break
            attribute, low, high = attribute_of[start], bounds[start], bounds[end]
            for other in range(supports.size):
                its_low, its_high = lows[attribute, other], highs[attribute, other]
                shared = its_low < its_high
                overlap = max(min(high, its_high) - max(low, its_low), 0.0)
                alike[other] += overlap / (max(high, its_high) - min(low, its_low)) if shared else 0.0
                either[other] += 0.0 if shared else 1.0
        for other in range(supports.size):
            ratio = min(support, supports[other]) / max(support, supports[other])
            result[pattern, other] = 1 - (ratio + alike[other] / either[other]) / 2
    return result
