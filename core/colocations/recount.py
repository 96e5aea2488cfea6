"""The prevalence of given co-locations."""

from itertools import compress

import numpy as np
import pyarrow as pa

from trodden.core.colocations.answer import Source
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.named import NamedPatterns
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
            totals = dict(zip(scene.numbers, scene.sites.totals.tolist(), strict=True))
            named = patterns["features"].to_pylist()
            rarest = np.array([min(totals.get(name, 0) for name in pattern) for pattern in named])
            present = NamedPatterns(list(compress(named, rarest)), scene)
            prevalences[rarest > 0] = present.prevalences(WitnessTally(scene.sites), crew)
        return Recount(pa.table({"prevalence": prevalences, "fewest_instances": rarest}), instances["time"].size)

    def limits(self, query: ColocationQuery, units: int) -> dict[str, Limit]:
        return {
            "prevalence": Limit(float(query.min_prevalence), float(query.max_prevalence or 1)),
            "fewest_instances": Limit(query.min_instances, step=1),
        }


RECOUNTER = ColocationRecounter()
