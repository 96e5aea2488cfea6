"""NFTM's trajectory tree: a prefix tree of the trips in travel order, with a header table and times on its edges.

NFTM adapts the FP-tree of FP-growth (Han, Pei and Yin, 2000) to trajectories. Places keep their order of travel, and
are not sorted by support. The header table gives each place's support and first node, and the nodes of one place are
linked. The paper inserts the trips one at a time. We sort them first, so that each shares its branch with the one
before, and one scan builds the tree with no look-ups.

Layout: one array for each field of a node, with the nodes in depth-first order. The trips A-B-C, A-B-D and B-C give

    node       0     1  2  3  4  5  6
    place      root  A  B  C  D  B  C
    parent           0  1  2  2  0  5
    end_node   7     5  5  4  5  7  7

Invariant: a node's descendants are a range of nodes, and the trips through it are a range of the sorted trips. So two
nodes share trips only if one is the other's ancestor, and a support is a sum of the lengths of ranges.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel
from trodden.core.routes.frequent import BREAK, FrequentTrips

ROOT = 0


class TrajectoryTree(NamedTuple):
    """The arrays up to `greatest_time` are by node."""

    place: Codes
    parent: Codes
    end_node: Codes
    """The node after the last of its descendants."""
    first_trip: Codes
    end_trip: Codes
    """The sorted trips through the node are `first_trip:end_trip`."""
    depth: Codes
    link: Codes
    """The next node of the same place, or ROOT."""
    least_time: Ints
    greatest_time: Ints
    """The least and greatest microseconds on the edge from the parent."""
    first_node: Codes
    support: Ints
    """With `first_node`, the header table, by place."""
    trip_start: Ints
    """The first step of each sorted trip in the `FrequentTrips`."""


def build_tree(frequent: FrequentTrips, times: Ints, places: int) -> TrajectoryTree:
    """Build the tree. `times` has the arrival at each step, and `places` is the number of frequent places."""
    # Sorting the trips as byte strings puts those with a common prefix next to each other.
    buffers = [None, pa.py_buffer(frequent.starts * frequent.places.itemsize), pa.py_buffer(frequent.places)]
    order = pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), frequent.starts.size - 1, buffers)).to_numpy()
    room = frequent.places.size + 1
    place, parent, end_node, first_trip, end_trip, depth, link = np.zeros((7, room), np.int32)
    least_time, greatest_time = np.zeros((2, room), np.int64)
    header = np.zeros(places, np.int32), np.zeros(places, np.int64)
    nodes = (place, parent, end_node, first_trip, end_trip, depth, link, least_time, greatest_time)
    tree = TrajectoryTree(*nodes, *header, frequent.starts[order])
    scratch = np.zeros((2, places), np.int32)
    lengths = np.diff(frequent.starts)[order]
    count = _scan(frequent.places, times, lengths, tree, np.zeros(lengths.max(initial=0) + 1, np.int64), *scratch)
    return tree._replace(place=place[:count])


@kernel
def _scan(
    places: Codes, times: Ints, lengths: Ints, tree: TrajectoryTree, branch: Ints, last_node: Codes, trips_seen: Codes
) -> int:
    """Insert the sorted trips, and return the number of nodes. `branch` has the latest node at each depth."""
    tree.place[ROOT] = BREAK
    count = 1
    for trip in range(lengths.size):
        parent = ROOT
        for depth in range(lengths[trip]):
            step = tree.trip_start[trip] + depth
            place, node = places[step], branch[depth]
            time = times[step] - times[step - 1] if depth else 0
            if node == ROOT or tree.parent[node] != parent or tree.place[node] != place:
                node = branch[depth] = count
                count += 1
                tree.place[node], tree.parent[node], tree.depth[node] = place, parent, depth
                tree.first_trip[node], tree.least_time[node] = trip, time
                if place != BREAK:
                    if last_node[place] == ROOT:
                        tree.first_node[place] = node
                    else:
                        tree.link[last_node[place]] = node
                    last_node[place] = node
            tree.end_trip[node] = trip + 1
            tree.least_time[node] = min(tree.least_time[node], time)
            tree.greatest_time[node] = max(tree.greatest_time[node], time)
            if place != BREAK and trips_seen[place] <= trip:
                tree.support[place] += 1
                trips_seen[place] = trip + 1
            parent = node
    for node in range(count - 1, ROOT, -1):
        tree.end_node[node] = max(tree.end_node[node], node + 1)
        tree.end_node[tree.parent[node]] = max(tree.end_node[tree.parent[node]], tree.end_node[node])
    return count
