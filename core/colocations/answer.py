"""Choosing, ordering and tabulating patterns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.levels import Level
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.space import Space
from trodden.core.result import Result
from trodden.core.runs import starts_of
from trodden.core.snapshot import Snapshot
from trodden.core.vocabulary import Names


class Source(NamedTuple):
    """What an answer was found in."""

    snapshot: Snapshot[ColocationSettings]
    query: ColocationQuery

    @property
    def space(self) -> Space:
        settings = self.snapshot.settings
        assert settings.distance is not None
        return Space(settings.distance, settings.within)


@dataclass(frozen=True, eq=False, kw_only=True)
class Colocations(Result):
    source: Source
    """For finding where the participating instances are, if that is asked for."""

    def by_size(self, scene: Scene) -> Iterator[tuple[list[int], Codes]]:
        """The rows of each size, and their patterns in the feature numbers of a scene."""
        sizes: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
        for row, names in enumerate(self.patterns["features"].to_pylist()):
            sizes[len(names)][row] = sorted(scene.numbers[name] for name in names)
        for patterns in sizes.values():
            yield list(patterns), np.array(list(patterns.values()), np.int32)


def chosen(levels: list[Level], scene: Scene, query: ColocationQuery) -> list[Level]:
    """What `select`, `contains` and `max_prevalence` leave of the prevalent patterns."""
    totals, kept = scene.sites.totals, []
    most = scene.instances_at(query.max_prevalence, round_up=False) if query.max_prevalence else None
    for index, level in enumerate(levels):
        keep = np.ones(len(level.patterns), np.bool_)
        if query.select != "all" and index + 1 < len(levels):
            above = levels[index + 1]
            covered = above.parents
            if query.select == "closed":  # equal fractions are equal floats
                covered = covered[level.prevalences(totals)[covered] == above.prevalences(totals)[:, None]]
            keep[covered] = False
        for name in query.contains:
            keep &= (level.patterns == scene.numbers.get(name, -1)).any(axis=1)
        if most is not None:
            keep &= (level.counts <= most[level.patterns]).any(axis=1)
        kept.append(level if keep.all() else level.where(keep))
    return kept


def best_first(levels: list[Level], features: list[str], totals: Ints, query: ColocationQuery) -> pa.Table:
    """By prevalence, then the larger, then by the names of the features."""
    names = Names(features)
    prevalences = [level.prevalences(totals) for level in levels]
    everything = np.concatenate([np.zeros(0), *prevalences])
    least = np.partition(everything, -query.top)[-query.top] if 0 < query.top < everything.size else 0
    tables = [
        _table(level.where(prevalence >= least), names, totals)
        for level, prevalence in zip(levels[::-1], prevalences[::-1], strict=True)
        if (prevalence >= least).any()
    ]
    table = pa.concat_tables(tables or [_table(Level.none(), names, totals)])
    return table.take(np.argsort(-table["prevalence"].to_numpy(), kind="stable")[: query.top or None])


def _table(level: Level, names: Names, totals: Ints) -> pa.Table:
    """One level's patterns, in order of their names."""
    ranks = names.ranks[level.patterns]
    positions = np.argsort(ranks, axis=1)
    rows = np.lexsort(np.take_along_axis(ranks, positions, axis=1).T[::-1])
    cells = (positions[rows] + rows[:, None] * ranks.shape[1]).ravel()
    features, counts = level.patterns.ravel()[cells], level.counts.ravel()[cells]
    offsets = starts_of(np.full(rows.size, ranks.shape[1]))
    return pa.table(
        {
            "features": pa.ListArray.from_arrays(offsets, names.texts.take(features)),
            "prevalence": level.prevalences(totals)[rows],
            "participating": pa.ListArray.from_arrays(offsets, counts),
            "ratios": pa.ListArray.from_arrays(offsets, counts / totals[features]),
        }
    )
