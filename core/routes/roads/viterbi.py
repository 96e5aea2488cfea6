"""Map matching by a hidden Markov model (Newson and Krumm, 2009), decoded by Viterbi's algorithm with a beam.

A fix's states are both edges of each section near it, and one for being off the map. The model is in costs, which are
negative log likelihoods: a state costs more the further it is from its fix, and a move what its cheapest path costs.
Since moves add up along a path, one search from all states of a fix finds the best way into all states of the next.
A single fix near a road may be passed over as an outlier.

Layout: the states of a block are rows of one table, fix by fix, and each fix's first is the one off the map. A state
keeps the hierarchy's paths that led to it, last first; only those of the chosen states are unpacked.

Invariant: costs are whole numbers, and a block's result depends on its own fixes and first state alone.
"""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints
from trodden.core.jit import helper, inline, kernel
from trodden.core.routes.places.sphere import distance
from trodden.core.routes.roads.graph import Edges
from trodden.core.routes.roads.hierarchy import COST_A_METRE, FARTHEST, NO_WAY, Hierarchy, Search, clear, select, sweep
from trodden.core.routes.roads.nearby import ALONG, AWAY, SECTION, Segments, X, Z, find_nearest
from trodden.core.times import SECOND

OFF, ANY = -1, -2
"""In place of an edge: off the map, and a first state that is not yet chosen."""
RADIUS, CANDIDATES = 60.0, 8  # metres, and sections
FAR = 250.0  # metres from every road, beyond which a fix is never an outlier
_LONG_ENOUGH = 75.0  # seconds; with more, leaving the map would cost less than an outlier


class Weights(NamedTuple):
    """The model, in metres of an ordinary street."""

    noise: float = 12.0
    """A fix this near costs nothing, so that noise does not share trips out among the lanes of one road."""
    away: float = 0.8
    """For each square metre beyond that."""
    drift: float = 40.0
    """A receiver's error lasts about this many seconds, so fixes that are closer in time count for less."""
    backward: float = 8.0
    """For each metre back along one edge, which is taken for noise."""
    outlier: float = 200.0
    outlier_second: float = 0.7
    """For the square of the seconds to the nearer fix beside it, since a real detour takes time."""
    off: float = 500.0
    """For each fix off the map."""
    switch: float = 300.0
    """For leaving the roads or joining them."""
    off_metre: float = 6.0
    off_second: float = 25.0
    """A step off the map costs `off_metre` for each metre or, if that is less, its length and this for each second."""
    beam: float = 600.0


class Blocks(NamedTuple):
    """Runs of fixes to match. The last two arrays are written, with the last state that is kept."""

    firsts: Ints
    ends: Ints
    keep_before: Ints
    """The fixes from here on are only looked at."""
    first_edges: Ints
    last_fixes: Ints
    last_edges: Ints


# The columns of a state. It was reached from the state BEFORE over `paths[FIRST_PATH:END_PATH]`, or without leaving its
# edge if FIRST_PATH is negative. The edge's cost up to the state is DONE, and being there costs OWN.
_EDGE, _FIX, _SCORE, _OWN, _DONE, _BEFORE, _FIRST_PATH, _END_PATH = range(8)
_Row = tuple[int, int, int, float, float, float]
"""A waypoint: its edge or OFF, the time, the fix, and x, y, z."""


@kernel
def decode(
    segments: Segments,
    edges: Edges,
    hierarchy: Hierarchy,
    search: Search,
    weights: Weights,
    points: Floats,
    times: Ints,
    blocks: Blocks,
) -> tuple[Ints, Floats, Ints]:
    """Return the edge, time and fix of each row, its position, and where each block's rows start."""
    room = 0
    for block in range(blocks.firsts.size):
        room = max(room, (2 * CANDIDATES + 1) * (blocks.ends[block] - blocks.firsts[block]))
    states, matched, matches = np.empty((room, 8), np.int64), np.empty((room, Z + 1)), np.empty((CANDIDATES, Z + 1))
    rows, paths = [(0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)], [0 for _ in range(0)]
    starts = np.zeros(blocks.firsts.size + 1, np.int64)
    for block in range(blocks.firsts.size):
        paths.clear()
        earlier = previous = first = 0  # where the states of the last two fixes start, and of this one
        is_near = False
        for fix in range(blocks.firsts[block], blocks.ends[block]):
            x, y, z = points[fix, 0], points[fix, 1], points[fix, 2]
            found = find_nearest(segments, x, y, z, RADIUS, matches)
            end = _add_states(edges, matches, found, fix, first, states, matched)
            _weigh(weights, (times[fix] - times[fix - 1]) / SECOND if first else math.inf, states, matched, first, end)
            matched[first, X], matched[first, X + 1], matched[first, X + 2] = x, y, z
            if first:
                sources = earlier if is_near else previous
                _arrive(
                    edges,
                    hierarchy,
                    search,
                    weights,
                    points,
                    times,
                    states,
                    matched,
                    paths,
                    sources,
                    previous,
                    first,
                    end,
                )
            else:
                _set_out(weights, blocks.first_edges[block], states, end)
            earlier, previous, first = previous, first, _keep_best(weights, states, matched, first, end)
            is_near = found > 0 or _is_near(segments, x, y, z, matches)
        state = previous
        for other in range(previous + 1, first):
            if states[other, _SCORE] < states[state, _SCORE]:
                state = other
        while states[state, _FIX] >= blocks.keep_before[block]:
            state = states[state, _BEFORE]
        blocks.last_fixes[block], blocks.last_edges[block] = states[state, _FIX], states[state, _EDGE]
        _trace(segments, edges, hierarchy, times, states, matched, paths, state, blocks.first_edges[block] == ANY, rows)
        starts[block + 1] = len(rows)
    numbers, positions = np.empty((len(rows), 3), np.int64), np.empty((len(rows), 3))
    for at, row in enumerate(rows):
        numbers[at, 0], numbers[at, 1], numbers[at, 2], positions[at, 0], positions[at, 1], positions[at, 2] = row
    return numbers, positions, starts


@helper
def _is_near(segments: Segments, x: float, y: float, z: float, matches: Floats) -> bool:
    return find_nearest(segments, x, y, z, FAR, matches[:1]) > 0


@inline
def _cost(metres: float) -> int:
    return int(metres * COST_A_METRE)


@inline
def _add_states(edges: Edges, matches: Floats, found: int, fix: int, first: int, states: Ints, matched: Floats) -> int:
    """Write the states of a fix from the row `first` on, and return where they end."""
    states[first, _EDGE], states[first, _FIX] = OFF, fix
    for at in range(2 * found):
        state, match, is_against = first + 1 + at, at >> 1, at & 1
        section = int(matches[match, SECTION])
        for column in range(Z + 1):
            matched[state, column] = matches[match, column]
        share = min(matches[match, ALONG] / edges.metres[section], 1.0)
        states[state, _EDGE], states[state, _FIX] = 2 * section + is_against, fix
        states[state, _DONE] = int(edges.costs[2 * section + is_against] * (1 - share if is_against else share))
    return first + 1 + 2 * found


@inline
def _set_out(weights: Weights, edge: int, states: Ints, end: int) -> None:
    for state in range(end):
        score = _cost(weights.switch) if states[state, _EDGE] == OFF else 0
        states[state, _SCORE] = score if edge == ANY or edge == states[state, _EDGE] else NO_WAY
        states[state, _BEFORE] = -1


@inline
def _weigh(weights: Weights, seconds: float, states: Ints, matched: Floats, first: int, end: int) -> None:
    """Write what it costs to be in each state of a fix that comes so many seconds after the one before."""
    states[first, _OWN] = _cost(weights.off)
    for state in range(first + 1, end):
        away = max(matched[state, AWAY] - weights.noise, 0.0)
        states[state, _OWN] = _cost(weights.away * min(seconds / weights.drift, 1.0) * away * away)


@inline
def _keep_best(weights: Weights, states: Ints, matched: Floats, first: int, end: int) -> int:
    """Add each state's own cost, drop the road states outside the beam, and return where the others end."""
    best, kept = 2**62, first + 1
    for state in range(first, end):
        states[state, _SCORE] += states[state, _OWN]
        best = min(best, states[state, _SCORE])
    for state in range(first + 1, end):
        if states[state, _SCORE] <= best + _cost(weights.beam):
            for column in range(_END_PATH + 1):
                states[kept, column] = states[state, column]
            for column in range(Z + 1):
                matched[kept, column] = matched[state, column]
            kept += 1
    return kept


@helper
def _arrive(
    edges: Edges,
    hierarchy: Hierarchy,
    search: Search,
    weights: Weights,
    points: Floats,
    times: Ints,
    states: Ints,
    matched: Floats,
    paths: list[int],
    sources: int,
    previous: int,
    first: int,
    end: int,
) -> None:
    """Find the best way into the states `first:end`, from those since `sources`.

    Those before `previous` are of the last fix but one, and a move from them makes the last fix an outlier.
    """
    fix, switch = states[first, _FIX], _cost(weights.switch)
    metres, seconds = distance(points, fix - 1, fix), (times[fix] - times[fix - 1]) / SECOND
    straight = _cost(min(weights.off_metre * metres, metres + weights.off_second * seconds))
    earlier = (times[fix - 1] - times[fix - 2]) / SECOND if previous else 0.0
    outlier = _cost(weights.outlier + weights.outlier_second * min(earlier, seconds, _LONG_ENOUGH) ** 2)
    for state in range(first, end):
        states[state, _SCORE] = states[previous, _SCORE] + straight + (switch if state > first else 0)
        states[state, _BEFORE], states[state, _FIRST_PATH] = previous, -1
    least = 2**62
    for source in range(sources, first):
        if states[source, _EDGE] == OFF:
            continue
        score = states[source, _SCORE] + (outlier if source < previous else 0)
        least = min(least, score)
        if source > previous and score + switch + straight < states[first, _SCORE]:
            states[first, _SCORE], states[first, _BEFORE] = score + switch + straight, source
        for state in range(first + 1, end):
            if states[state, _EDGE] == states[source, _EDGE]:
                move = states[state, _DONE] - states[source, _DONE]
                if move < 0:
                    move = _cost(weights.backward * math.fabs(matched[state, ALONG] - matched[source, ALONG]))
                if score + move < states[state, _SCORE]:
                    states[state, _SCORE], states[state, _BEFORE] = score + move, source

    # No path matters that would end outside the beam.
    bound = least + FARTHEST
    for state in range(first, end):
        bound = min(bound, states[state, _SCORE] + states[state, _OWN] + _cost(weights.beam) + 1)
    count = 0
    for source in range(sources, first if end > first + 1 else 0):
        edge = states[source, _EDGE]
        if edge == OFF:
            continue
        gain = bound - states[source, _SCORE] - (outlier if source < previous else 0)
        gain, junction = gain - edges.costs[edge] + states[source, _DONE], edges.tails[edge ^ 1]
        if gain > search.gains[junction]:
            search.gains[junction], search.parents[junction] = gain, ~source
            count = select(hierarchy, search, junction, bound - least, count)
    if not count:
        return
    for state in range(first + 1, end):
        if least + states[state, _DONE] + states[state, _OWN] < bound:
            count = select(hierarchy, search, edges.tails[states[state, _EDGE]], bound - least, count)
    sweep(hierarchy, search, count)
    for state in range(first + 1, end):
        junction = edges.tails[states[state, _EDGE]]
        score = bound - search.gains[junction] + states[state, _DONE]
        if score < states[state, _SCORE] and score + states[state, _OWN] < bound:
            states[state, _SCORE], states[state, _FIRST_PATH] = score, len(paths)
            while search.parents[junction] >= 0:
                paths.append(int(search.paths[junction]))
                junction = search.parents[junction]
            states[state, _BEFORE], states[state, _END_PATH] = ~search.parents[junction], len(paths)
    clear(search, count)


@helper
def _trace(
    segments: Segments,
    edges: Edges,
    hierarchy: Hierarchy,
    times: Ints,
    states: Ints,
    matched: Floats,
    paths: list[int],
    last: int,
    opens: bool,
    rows: list[_Row],
) -> None:
    """Add the rows of the states that led to `last`. The time between two fixes is shared out by usual speeds."""
    chosen, packed, taken = [last], [0 for _ in range(0)], [0 for _ in range(0)]
    while states[chosen[-1], _BEFORE] >= 0:
        chosen.append(states[chosen[-1], _BEFORE])
    costs, before = edges.costs, chosen.pop()
    if opens:
        rows.append(_row(states[before, _EDGE], times, states, matched, before))
    while chosen:
        state = chosen.pop()
        edge, left = states[state, _EDGE], states[before, _EDGE]
        if edge == OFF or left == OFF:
            if left != OFF:
                rows.append(_row(OFF, times, states, matched, before))
            if edge != OFF:
                rows.append(_row(OFF, times, states, matched, state))
        elif states[state, _FIRST_PATH] < 0:
            if states[state, _DONE] < states[before, _DONE]:  # noise, so the vehicle stays where it was
                states[state, _DONE] = states[before, _DONE]
                for axis in range(3):
                    matched[state, X + axis] = matched[before, X + axis]
        else:
            for at in range(states[state, _FIRST_PATH], states[state, _END_PATH]):
                packed.append(paths[at])
            taken.clear()
            passed = min(costs[left], costs[left ^ 1]) * (1 - states[before, _DONE] / costs[left])
            total = passed + min(costs[edge], costs[edge ^ 1]) * (states[state, _DONE] / costs[edge]) + 1e-6
            while packed:
                path = packed.pop()
                while path >= costs.size:
                    packed.append(int(hierarchy.halves[path - costs.size, 1]))
                    path = int(hierarchy.halves[path - costs.size, 0])
                taken.append(path)
                total += min(costs[path], costs[path ^ 1])
            taken.append(edge)
            fix, start = states[state, _FIX], times[states[before, _FIX]]
            for path in taken:
                time, corner = start + int((times[fix] - start) * (passed / total)), edges.vertices[path]
                x, y, z = segments.points[corner, 0], segments.points[corner, 1], segments.points[corner, 2]
                rows.append((path, time, fix, np.float64(x), np.float64(y), np.float64(z)))
                passed += min(costs[path], costs[path ^ 1])
        rows.append(_row(edge, times, states, matched, state))
        before = state


@inline
def _row(edge: int, times: Ints, states: Ints, matched: Floats, state: int) -> _Row:
    fix = states[state, _FIX]
    return np.int64(edge), times[fix], fix, matched[state, X], matched[state, X + 1], matched[state, X + 2]  # type: ignore[return-value]
