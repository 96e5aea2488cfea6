"""Is it more than chance? The prevalence that patterns have when the features are dealt out anew."""

from dataclasses import replace

import numpy as np

from trodden.core.arrays import Columns, Floats
from trodden.core.colocations.answer import Colocations
from trodden.core.colocations.instances import instances_of, order_by_value
from trodden.core.colocations.named import NamedPatterns
from trodden.core.colocations.scene import Scene
from trodden.core.colocations.sites import Merged, Sites
from trodden.core.colocations.tally import WitnessTally
from trodden.core.crew import Crew
from trodden.core.runs import changes, take_rows

_SHUFFLES_AT_ONCE = 32


def with_significance(result: Colocations, crew: Crew) -> Colocations:
    (snapshot, query), space = result.source, result.source.space
    names, instances = snapshot.names("feature"), instances_of(snapshot, query, crew)
    instances = take_rows(instances, order_by_value(instances, names, instances["time"] * (space.within is not None)))
    scene = Scene.of(instances, names, space)
    numbers = np.array([scene.numbers.get(names[code], -1) for code in range(len(names))])
    features, places = numbers[instances["feature"]], space.places(instances)
    named = NamedPatterns(result.patterns["features"].to_pylist(), scene)
    observed = result.patterns["prevalence"].to_numpy()

    def shuffled(number: int) -> Floats:
        dealt = np.random.default_rng([query.seed, number]).permutation(features)
        sites, alone = Sites(space, Merged.of(dealt, places, np.ones_like(dealt)), len(scene.numbers)), Crew(1)
        alone.flag = crew.flag
        return named.prevalences(WitnessTally(sites), alone)

    sums, as_high = np.zeros(observed.size), np.zeros(observed.size)
    shuffles = range(query.significance if observed.size else 0)
    for start in shuffles[::_SHUFFLES_AT_ONCE]:
        for prevalences in crew.map(shuffled, shuffles[start : start + _SHUFFLES_AT_ONCE]):
            sums += prevalences
            as_high += prevalences >= observed
    patterns = result.patterns.append_column("expected", [sums / query.significance])
    patterns = patterns.append_column("p_value", [(as_high + 1) / (query.significance + 1)])
    share = _coincident_share(instances)
    note = f"{share:.1%} of the instances are at the very position of an instance of another feature."
    return replace(result, patterns=patterns, notes=(*result.notes, note), extra={"coincident_share": share})


def _coincident_share(instances: Columns) -> float:
    keys = [instances[name] for name in ("north", "east", "spherical")]
    order = np.lexsort(keys)
    moved = np.logical_or.reduce([changes(key[order]) for key in keys])
    positions = np.cumsum(moved)
    shared = np.zeros(positions[-1] + 1, np.bool_)
    shared[positions[changes(instances["feature"][order]) & ~moved]] = True
    return float(shared[positions].mean())
