"""The prevalence of given co-locations."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from trodden.core.colocations.answer import Source
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.tally import WitnessTally
from trodden.core.comparison.recounter import Limit, Recount, Recounter
from trodden.core.crew import Crew
from trodden.core.snapshot import Snapshot


class ColocationRecounter(Recounter[ColocationSettings, ColocationQuery]):
    identity = ("features",)

    def recount(
        self, snapshot: Snapshot[ColocationSettings], query: ColocationQuery, patterns: pa.Table, crew: Crew
    ) -> Recount:
        instances = instances_of(snapshot, query, crew)
        prevalences, rarest = np.zeros(len(patterns)), np.zeros(len(patterns), np.int64)
        if patterns and instances["time"].size:
            scene = Scene.of(instances, snapshot.names("feature"), Source(snapshot, query).space)
            tally = WitnessTally(scene.sites)
            for group in _by_size(patterns, scene):
                rows, features = list(group), np.array(list(group.values()), np.int32)
                totals = scene.sites.totals[features]
                prevalences[rows] = (tally.exact_counts(features, crew) / totals).min(axis=1)
                rarest[rows] = totals.min(axis=1)
        return Recount(pa.table({"prevalence": prevalences, "fewest_instances": rarest}), instances["time"].size)

    def limits(self, query: ColocationQuery, units: int) -> dict[str, Limit]:
        return {
            "prevalence": Limit(float(query.min_prevalence), float(query.max_prevalence or 1)),
            "fewest_instances": Limit(query.min_instances, step=1),
        }


def _by_size(patterns: pa.Table, scene: Scene) -> list[dict[int, list[int]]]:
    """For each size, the feature numbers by row. A pattern with a feature that the scene lacks is left out."""
    sizes: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
    for row, pattern in enumerate(patterns["features"].to_pylist()):
        if all(name in scene.numbers for name in pattern):
            sizes[len(pattern)][row] = sorted(scene.numbers[name] for name in pattern)
    return list(sizes.values())


RECOUNTER = ColocationRecounter()
