"""The trajectory tree: a prefix tree of the trips in travel order, in arrays."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel
from trodden.core.routes.trips import BREAK, Walks

ROOT = 0


class Tree(NamedTuple):
    """Nodes are in depth-first order, and so are the trips: those through a node are `first_trip:end_trip`."""

    place: Codes
    parent: Codes
    end_node: Codes
    """The node after the last of its descendants."""
    first_trip: Codes
    end_trip: Codes
    depth: Codes
    link: Codes
    """The next node of the same place, or ROOT."""
    least_time: Ints
    greatest_time: Ints
    """On the edge from the parent."""
    first_node: Codes
    support: Ints
    """With `first_node`, the header table, by place."""
    trip_start: Ints
    """Where each trip is in the walks."""


def build_tree(walks: Walks, times: Ints, places: int) -> Tree:
    """`times` has the arrival at each step of the walks."""
    # With the trips sorted, the branch that each one shares is the previous one's, and one scan needs no look-ups.
    buffers = [None, pa.py_buffer(walks.starts * walks.places.itemsize), pa.py_buffer(walks.places)]
    order = pc.sort_indices(pa.Array.from_buffers(pa.large_binary(), walks.starts.size - 1, buffers)).to_numpy()
    room = walks.places.size + 1
    place, parent, end_node, first_trip, end_trip, depth, link = np.zeros((7, room), np.int32)
    least_time, greatest_time = np.zeros((2, room), np.int64)
    header = np.zeros(places, np.int32), np.zeros(places, np.int64)
    nodes = (place, parent, end_node, first_trip, end_trip, depth, link, least_time, greatest_time)
    tree = Tree(*nodes, *header, walks.starts[order])
    scratch = np.zeros((2, places), np.int32)
    count = _scan(walks.places, times, np.diff(walks.starts)[order], tree, scratch[0], scratch[1])
    return tree._replace(place=place[:count])


@kernel
def _scan(places: Codes, times: Ints, lengths: Ints, tree: Tree, last_node: Codes, trips_seen: Codes) -> int:
    tree.place[ROOT] = BREAK
    count, branch = 1, np.zeros(lengths.max() + 1, np.int64)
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
