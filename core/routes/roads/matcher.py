"""From the fixes of trips to the edges that they took: thinning, and fixed-lag decoding in blocks.

A long trip is matched BLOCK fixes at a time, with a look at the next LOOK_AHEAD, and each block starts in the state in
which the one before ended. A block that is followed by more fixes can never change, so its result is remembered, and a
new point has only the end of its trip matched again.

Invariant: a block is remembered under all that its result depends on, so remembering never changes an answer.
"""

import hashlib
import threading
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints, Mask, Runs, spans, starts_of
from trodden.core.jit import kernel
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.sphere import distance
from trodden.core.routes.roads.graph import Edges, RoadGraph
from trodden.core.routes.roads.hierarchy import new_search
from trodden.core.routes.roads.profiles import RoadMap
from trodden.core.routes.roads.viterbi import ANY, Blocks, Weights, decode
from trodden.core.routes.trips import travel
from trodden.core.times import SECOND
from trodden.core.window.tables import shared_by_tables

BLOCK, LOOK_AHEAD = 256, 32
WEIGHTS = Weights()
_APART = 40.0  # metres
_SHORT_LOOP = 200.0  # metres
_WAIT = 20 * SECOND
_MOST_REMEMBERED = 2048  # blocks, of about 40 kB each


class Matched(NamedTuple):
    """Waypoints: where each fix that is kept was matched, and where an edge is entered or the roads are left."""

    edges: Ints
    """OFF if it is not on a road."""
    times: Ints
    fixes: Ints
    """A fix of the same trip that is not before that time."""
    points: Floats
    starts: Ints
    """Trip t has the rows `starts[t]:starts[t + 1]`, and at least one."""


class _Decoded(NamedTuple):
    """The results of some blocks."""

    numbers: Ints
    points: Floats
    lengths: Ints
    last_fixes: Ints
    last_edges: Ints


_remembered: OrderedDict[tuple[str, int, bytes], _Decoded] = OrderedDict()
_lock = threading.Lock()


@shared_by_tables
def matched_travel(stretches: Runs, settings: RouteSettings) -> Matched:
    assert settings.roads
    travelled = travel(stretches, settings)
    return match(settings.roads, travelled.points, travelled.times, travelled.opens)


def match(roads: RoadMap, points: Floats, times: Ints, opens: Mask) -> Matched:
    """Match trips. Each array has a row for each fix, and `opens` flags the first of a trip."""
    keep = opens | np.roll(opens, -1)
    _thin(points, times, keep)
    kept = np.flatnonzero(keep)
    points, times, firsts = points.take(kept, axis=0), times[kept], np.flatnonzero(opens[kept])
    ends, first_edges = np.append(firsts, kept.size)[1:], np.full(firsts.size, ANY)
    parts, trips = [], []
    for trip in np.flatnonzero(ends - firsts > BLOCK + LOOK_AHEAD).tolist():
        while ends[trip] - (first := firsts[trip]) > BLOCK + LOOK_AHEAD:
            rows = slice(first, first + BLOCK + LOOK_AHEAD)
            block = _finished_block(roads, points[rows], times[rows], int(first_edges[trip]))
            parts.append(block._replace(numbers=block.numbers + np.array([0, 0, first])))
            trips.append(trip)
            firsts[trip], first_edges[trip] = first + block.last_fixes[0], block.last_edges[0]
    last = _decoded(roads.graph(), points, times, firsts, ends, ends, first_edges)
    numbers, positions, lengths = last[:3]
    if parts:
        numbers, positions, lengths, *_ = map(np.concatenate, zip(*parts, last, strict=True))
        trip_of = np.append(trips, np.arange(firsts.size))
        order = np.argsort(trip_of, kind="stable")
        in_order = spans(starts_of(lengths)[order], lengths[order])
        numbers, positions = numbers[in_order], positions[in_order]
        lengths = np.bincount(trip_of, lengths).astype(np.int64)
    starts, keep = starts_of(lengths), np.ones(len(numbers), np.bool_)
    _drop_short_loops(roads.graph().edges, numbers[:, 0].copy(), starts, keep)
    left = np.flatnonzero(keep)
    edges, times, fixes = (column.take(left) for column in numbers.T)
    return Matched(edges, times, kept[fixes], positions.take(left, axis=0), np.searchsorted(left, starts))


@kernel
def _thin(points: Floats, times: Ints, keep: Mask) -> None:
    """Also flag each fix that is well away from the last one flagged, and the fix that ends a wait."""
    last = 0
    for fix in range(keep.size):
        if (
            keep[fix]
            or distance(points, last, fix) >= _APART
            or (times[fix] - times[last] >= _WAIT and distance(points, last, fix + 1) >= _APART)
        ):
            keep[fix], last = True, fix


@kernel
def _drop_short_loops(edges: Edges, taken: Ints, starts: Ints, keep: Mask) -> None:
    """Unflag the waypoints of a short way back to the same junction, as a stray fix makes in a side street."""
    entries = np.empty(taken.size, np.int64)  # a stack of the rows at which the edges that are kept were entered
    for trip in range(starts.size - 1):
        count = 0
        for row in range(starts[trip] + 1, starts[trip + 1]):
            if taken[row] < 0 or taken[row - 1] < 0:
                count = 0
            elif taken[row] != taken[row - 1]:
                back, metres = count - 1, 0.0
                while back >= 0 and metres + edges.metres[taken[entries[back]] >> 1] <= _SHORT_LOOP:
                    metres += edges.metres[taken[entries[back]] >> 1]
                    if edges.tails[taken[entries[back]]] == edges.tails[taken[row]]:
                        keep[entries[back] : row], count = False, back
                        break
                    back -= 1
                entries[count] = row
                count += 1


def _finished_block(roads: RoadMap, points: Floats, times: Ints, first_edge: int) -> _Decoded:
    key = roads.checksum, first_edge, hashlib.blake2b(points.tobytes() + times.tobytes()).digest()
    with _lock:
        block = _remembered.pop(key, None)
    if block is None:
        first, end, keep_before, edge = (np.array([value]) for value in (0, times.size, BLOCK, first_edge))
        block = _decoded(roads.graph(), points, times, first, end, keep_before, edge)
    with _lock:
        _remembered[key] = block
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    return block


def _decoded(
    graph: RoadGraph, points: Floats, times: Ints, firsts: Ints, ends: Ints, keep_before: Ints, first_edges: Ints
) -> _Decoded:
    last = np.empty_like(firsts), np.empty_like(firsts)
    blocks, search = Blocks(firsts, ends, keep_before, first_edges, *last), new_search(graph.hierarchy)
    numbers, positions, starts = decode(
        graph.segments, graph.edges, graph.hierarchy, search, WEIGHTS, points, times, blocks
    )
    return _Decoded(numbers, positions, np.diff(starts), *last)
