"""From a scene to its patterns, whichever way they are counted."""

from math import comb

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.colocations.advice import check_distance, refuse_missing_distance, why_empty
from trodden.core.colocations.answer import NO_PATTERNS, Colocations, Source, best_first, selected
from trodden.core.colocations.instances import instances_of
from trodden.core.colocations.joins import join_tally
from trodden.core.colocations.levels import ADVICE, Candidates, Level, Tally, prevalent_levels
from trodden.core.colocations.marks import Marks
from trodden.core.colocations.options import ColocationQuery, ColocationSettings
from trodden.core.colocations.pairs import likely_pairs
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.significance import with_significance
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew
from trodden.core.errors import TooManyPatterns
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
    with join_tally(scene.sites, query.algorithm) as tally:
        return mine(scene, tally, pairs, source, notes, crew)


def no_instances(source: Source) -> Colocations:
    note = "No instances are in the time range." if source.snapshot.events else "There are no instances."
    patterns = NO_PATTERNS
    for name in ("expected", "p_value") if source.query.significance else ():
        patterns = patterns.append_column(name, [np.zeros(0)])
    return Colocations(patterns=patterns, total=0, units=0, notes=(note,), source=source)


def needed_by(scene: Scene, query: ColocationQuery) -> Ints:
    """The participating instances that make each feature prevalent."""
    return scene.instances_at(query.min_prevalence, round_up=True)


def mine(scene: Scene, tally: Tally, candidates: Codes, source: Source, notes: list[str], crew: Crew) -> Colocations:
    query, needed = source.query, needed_by(scene, source.query)
    pairs = tally.count(Candidates.without_parents(candidates), needed, crew)
    joinable = _joinable_with_contains(pairs, scene, query)
    _refuse_explosion(scene, joinable.patterns[joinable.chosen], needed, query, crew)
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


def _refuse_explosion(scene: Scene, pairs: Codes, needed: Ints, query: ColocationQuery, crew: Crew) -> None:
    """Fail at once if a greedy search finds one prevalent pattern whose subsets alone pass `max_patterns`."""

    def subsets(size: int) -> int:
        return sum(comb(size, part) for part in range(2, min(size, query.max_size or size, 64) + 1))

    partners = np.bincount(pairs.ravel(), minlength=1)
    if subsets(int(partners.max()) + 1) <= query.max_patterns:
        return
    clique, choices = [], np.argsort(-partners)
    while choices.size:
        clique.append(choices[0])
        linked = pairs[(pairs == choices[0]).any(axis=1)]
        choices = choices[1:][np.isin(choices[1:], linked)]
    if subsets(len(clique)) <= query.max_patterns:
        return
    tally, pattern = WitnessTally(scene.sites), clique[:2]
    for feature in clique[2:]:
        wider = np.array([sorted([*pattern, feature])], np.int32)
        if (tally.exact_marks(Candidates.without_parents(wider), Marks.none(1), crew).bounds >= needed[wider]).all():
            pattern.append(feature)
            if subsets(len(pattern)) > query.max_patterns:
                raise TooManyPatterns(query.max_patterns, ADVICE)
