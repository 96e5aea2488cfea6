"""Where each pattern's participating instances are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trodden.core.colocations.answer import Colocations
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.space import tags_of
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew


def features_of(result: Colocations) -> Iterator[dict[str, Any]]:
    """A MultiPoint for each pattern: the distinct positions of one feature after another, `points` of each."""
    if not result.patterns.num_rows:
        return
    (snapshot, query), space, crew = result.source, result.source.space, Crew(1)
    instances = instances_of(snapshot, query, crew)
    scene = Scene.of(instances, snapshot.names("feature"), space)
    # Sites hold places in space; their tags lead back to the positions as given. Complex numbers sort as pairs.
    tags, rows = np.unique(tags_of(space.places(instances)), return_index=True)
    positions = (instances["east"] + 1j * instances["north"])[rows[np.searchsorted(tags[:-1], scene.sites.tags)]]
    tally = WitnessTally(scene.sites)
    for batch in result.patterns.to_batches(1000):
        for pattern in batch.to_pylist():
            numbers = np.array([scene.numbers[name] for name in pattern["features"]], np.int32)
            points = [np.unique(positions[slots]) for slots in tally.participants(numbers, crew)]
            coordinates = np.concatenate(points).view(np.float64).reshape(-1, 2).tolist()
            yield {
                "type": "Feature",
                "geometry": {"type": "MultiPoint", "coordinates": coordinates},
                "properties": pattern | {"points": [len(part) for part in points]},
            }
