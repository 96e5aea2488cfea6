"""Answers with no patterns, and why."""

import math

import numpy as np

from trodden.core.colocations.answer import NO_PATTERNS, Colocations, Source
from trodden.core.colocations.levels import Level
from trodden.core.colocations.options import ColocationQuery
from trodden.core.colocations.scene import Scene
from trodden.core.errors import suggest


def no_instances(source: Source) -> Colocations:
    note = "No instances are in the time range." if source.snapshot.events else "There are no instances."
    patterns = NO_PATTERNS
    for name in ("expected", "p_value") if source.query.significance else ():
        patterns = patterns.append_column(name, [np.zeros(0)])
    return Colocations(patterns=patterns, total=0, units=0, notes=(note,), source=source)


def why_empty(scene: Scene, pairs: Level, query: ColocationQuery) -> str:
    """`pairs` are counted, prevalent or not, and include the best."""
    totals = scene.sites.totals
    present = [name for name, number in scene.numbers.items() if totals[number]]
    if unknown := [name for name in query.contains if name not in present]:
        return f"No instance has the feature {unknown[0]!r}; {suggest(unknown[0], present)}"
    if len(present) < 2:
        return "A pattern needs two features, and the instances have only one."
    if np.count_nonzero(totals >= query.min_instances) < 2:
        return f"Fewer than two features have min_instances ({query.min_instances:,}) instances."
    best = float(pairs.prevalences.max(initial=0))
    if not best:
        return "No two instances of different features are neighbours; try a longer distance."
    if not pairs.chosen.any():
        digits = 1 - math.floor(math.log10(best))
        return (
            f"No pattern is that prevalent; min_prevalence {math.floor(best * 10**digits) / 10**digits:g} gives some."
        )
    filters = [name for name in ("contains", "max_prevalence") if getattr(query, name)]
    return f"There are prevalent patterns, but none is left by {' and '.join(filters)}."
