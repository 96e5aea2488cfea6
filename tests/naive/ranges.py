"""Range patterns and their distance, straight from the definitions."""

from itertools import combinations, product
from statistics import NormalDist


def probability(start, end, low, high, density):
    if not (low <= start and end <= high):
        return 0
    if density == "uniform":
        return (end - start) / (high - low)
    cdf = NormalDist((low + high) / 2, (high - low) / 6).cdf
    return (cdf(end) - cdf(start)) / (cdf(high) - cdf(low))


def frequent_ranges(readings, min_support, density="uniform"):
    """Readings map attributes to (low, high). The answer maps tuples of (attribute, (start, end)) to supports."""
    readings = [{name: ends for name, ends in reading.items() if ends[0] < ends[1]} for reading in readings]
    choices = []
    for name in sorted({name for reading in readings for name in reading}):
        bounds = sorted({bound for reading in readings for bound in reading.get(name, ())})
        choices.append([None, *((name, ends) for ends in combinations(bounds, 2))])
    found = {}
    for choice in product(*choices):
        pattern = tuple(part for part in choice if part)
        support = 0
        for reading in readings:
            contribution = 1
            for name, ends in pattern:
                contribution *= probability(*ends, *reading[name], density) if name in reading else 0
                if not contribution:
                    break
            support += contribution
        if pattern and support >= min_support - 1e-9:
            found[pattern] = support
    return found


def distance(one, other):
    """Between two patterns of an answer."""
    ours, theirs = dict(one["ranges"]), dict(other["ranges"])
    unlike = []
    for name in ours.keys() | theirs.keys():
        if name in ours and name in theirs:
            (low, high), (its_low, its_high) = ours[name], theirs[name]
            overlap = max(0, min(high, its_high) - max(low, its_low))
            unlike.append(1 - overlap / (high - low + its_high - its_low - overlap))
        else:
            unlike.append(1)
    smaller, larger = sorted([one["support"], other["support"]])
    return (1 - smaller / larger + sum(unlike) / len(unlike)) / 2


def total_distance(patterns, representatives):
    return sum(min(distance(pattern, other) for other in representatives) for pattern in patterns)
