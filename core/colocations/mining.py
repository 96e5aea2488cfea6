"""From a scene to its patterns, whichever way they are counted."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.advice import check_distance, refuse_missing_distance
from trodden.core.colocations.answer import Colocations, Source, best_first, selected
from trodden.core.colocations.empty import no_instances, why_empty
from trodden.core.colocations.explosion import refuse_explosion
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.joins import JoinTally
from trodden.core.colocations.levels import Candidates, Level, Tally, prevalent_levels
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.pairs import likely_pairs
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.significance import with_significance
from trodden.core.colocations.tables import tables_for
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew
from trodden.core.snapshot import Snapshot


def search(snapshot: Snapshot[ColocationSettings], query: ColocationQuery, crew: Crew) -> Colocations:
    source, instances = Source(snapshot, query), instances_of(snapshot, query, crew)
    if snapshot.settings.distance is None:
        refuse_missing_distance(instances)
    if not instances["time"].size:
        return no_instances(source)
    scene = Scene.of(instances, snapshot.names("feature"), source.space)
    del instances
    notes = check_distance(scene, query)
    pairs, marks = likely_pairs(scene.sites, needed_by(scene, query), query, crew)
    if query.algorithm == "auto":
        return mine(scene, WitnessTally(scene.sites, marks), pairs, source, notes, crew)
    with tables_for(query.algorithm) as tables:
        return mine(scene, JoinTally(scene.sites, tables), pairs, source, notes, crew)


def needed_by(scene: Scene, query: ColocationQuery) -> Ints:
    """The participating instances that make each feature prevalent."""
    return scene.instances_at(query.min_prevalence, round_up=True)


def mine(scene: Scene, tally: Tally, candidates: Codes, source: Source, notes: list[str], crew: Crew) -> Colocations:
    query, needed = source.query, needed_by(scene, source.query)
    pairs = tally.count(Candidates.without_parents(candidates), needed, crew)
    joinable = _joinable_with_contains(pairs, scene, query)
    refuse_explosion(scene.sites, joinable.patterns[joinable.chosen], needed, query, crew)
    levels = selected(prevalent_levels(tally, joinable, needed, query, crew), scene, query)
    total = sum(int(np.count_nonzero(level.chosen)) for level in levels)
    result = Colocations(
        patterns=best_first(levels, scene, query.top),
        total=total,
        units=scene.instances,
        notes=tuple(notes if total else [*notes, why_empty(scene, pairs, query)]),
        source=source,
    )
    return with_significance(result, crew) if query.significance else result


def _joinable_with_contains(pairs: Level, scene: Scene, query: ColocationQuery) -> Level:
    """Leave out the features that are in no prevalent pair with one that patterns must contain."""
    for name in query.contains:
        partners = pairs.patterns[pairs.chosen & (pairs.patterns == scene.numbers.get(name, -1)).any(axis=1)]
        pairs = pairs.narrowed(np.logical_and(*np.isin(pairs.patterns, partners).T))
    return pairs
