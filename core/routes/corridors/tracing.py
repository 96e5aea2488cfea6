"""The way that most of some trips take from a point on, traced through their pooled fixes.

However sparse each trip is, the fixes of many lie densely along the road. Shortest paths whose steps cost a power of
their length (the Fermat distance) keep to such dense chains and do not cut corners. So Dijkstra's algorithm grows the
tree of these paths over the fixes just ahead, and the line follows the branch that has the most fixes. Half of that
branch is kept, the trips that have left it are dropped, and the same is done from its new end.

Layout: `Front` has a row for each trip. The nodes of one tree are rows of scratch arrays, with the root first.

Invariant: each round moves at least one trip's cursor on, so the work is in proportion to the fixes passed.
"""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Floats, Ints
from trodden.core.jit import helper, kernel
from trodden.core.routes.corridors.fixes import Fixes
from trodden.core.routes.corridors.lines import from_segment
from trodden.core.routes.places.sphere import apart, distance

_NODES = 192
_MISSES = 2  # a trip with this many fixes in a row off the line has left it


class Front(NamedTuple):
    cursors: Ints
    """The next fix that the line has not passed."""
    ends: Ints
    """The fix after the trip's last, in the direction of the trace."""
    misses: Ints
    direction: int
    """1 to go with the trips, or -1 to go back to where they came from."""


class Sizes(NamedTuple):
    """In metres."""

    ahead: float
    """The radius within which fixes make one tree."""
    smoothing: float
    off: float
    """How far from the line a fix is a miss."""
    at_least: float
    """Until the line is this long, one trip is enough to go on."""


def trace(fixes: Fixes, root: Floats, cursors: Ints, ends: Ints, direction: int, sizes: Sizes, least: int) -> Floats:
    """Return the points after `root`, as far as `least` trips go."""
    front = Front(cursors.copy(), ends, np.zeros(ends.size, np.int64), direction)
    line = np.empty((int(np.abs(ends - cursors).sum()) + _NODES, 3))
    nodes, path = np.empty((2, _NODES + 2, 3))
    nodes[0] = root
    numbers, costs = np.empty((5, _NODES + 2), np.int64), np.empty((4, _NODES + 2))
    return line[: _trace(fixes, front, sizes, least, nodes, path, numbers, costs, line)]


@kernel
def _trace(
    fixes: Fixes,
    front: Front,
    sizes: Sizes,
    least: int,
    nodes: Floats,
    path: Floats,
    numbers: Ints,
    costs: Floats,
    line: Floats,
) -> int:
    count, metres, branch = 0, 0.0, numbers[4]
    while True:
        trips = 0
        for trip in range(front.ends.size):
            trips += front.cursors[trip] != front.ends[trip]
        if trips < (least if metres >= sizes.at_least else 1):
            return count
        size = _gather(fixes, front, sizes.ahead, nodes)
        length = _heaviest_branch(nodes, size, numbers, costs)
        kept = 1
        while kept < length - 1 and distance(nodes, 0, branch[kept]) < sizes.ahead / 2:
            kept += 1
        if count + kept > len(line):
            return count
        for step in range(1, kept + 1):
            _mean_around(nodes, size, branch[step], sizes.smoothing, line[count])
            count += 1
        # Fixes are held against fewer of the branch's nodes, which is faster.
        corners = tip = last = 0
        for step in range(length):
            if step == 0 or step == kept or step == length - 1 or distance(nodes, last, branch[step]) > sizes.off / 2:
                tip, last = corners if step == kept else tip, branch[step]
                for axis in range(3):
                    path[corners, axis] = nodes[last, axis]
                corners += 1
        if not _advance(fixes, front, path, corners, tip, sizes.off):
            return count
        metres += distance(nodes, 0, branch[kept])
        for axis in range(3):
            nodes[0, axis] = path[tip, axis]


@helper
def _gather(fixes: Fixes, front: Front, ahead: float, nodes: Floats) -> int:
    """Add each trip's fixes up to its first beyond `ahead` to the root, evenly thinned. Return the number of nodes."""
    size, seen, share = 1, 0, 0.0
    for _ in range(2):  # the first time only counts
        due = 0.5
        for trip in range(front.ends.size):
            fix = first = front.cursors[trip]
            while fix != front.ends[trip]:
                seen, due = seen + 1, due + share
                if due >= 1:
                    for axis in range(3):
                        nodes[size, axis] = fixes.points[fix, axis]
                    size, due = size + 1, due - 1
                is_far = abs(fixes.travelled[fix] - fixes.travelled[first]) > 2 * ahead
                if is_far or apart(fixes.points, fix, nodes, 0) > ahead:
                    break
                fix += front.direction
        share = min(1.0, _NODES / seen)
    return size


@helper
def _heaviest_branch(nodes: Floats, size: int, numbers: Ints, scratch: Floats) -> int:
    """Write to `numbers[4]` the path from the root that always takes the child with the largest subtree."""
    order, parents, weights, heaviest, branch = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    costs, xs, ys, zs = scratch[0], scratch[1], scratch[2], scratch[3]
    # These four, `order` and `parents` are by rank, with the nodes still to be reached first, so that loops are dense.
    for node in range(size):
        order[node], parents[node], costs[node], weights[node], heaviest[node] = node, 0, math.inf, 1, -1
        xs[node], ys[node], zs[node] = nodes[node, 0], nodes[node, 1], nodes[node, 2]
    best, costs[0] = 0, 0.0
    # The inner loops have no branches, and compare the costs' bits, which are in the same order, so they vectorise.
    bits = costs.view(np.int64)
    for left in range(size - 1, -1, -1):
        node, parent, cost, x, y, z = order[best], parents[best], costs[best], xs[best], ys[best], zs[best]
        order[best], parents[best], costs[best] = order[left], parents[left], costs[left]
        xs[best], ys[best], zs[best] = xs[left], ys[left], zs[left]
        order[left], parents[left] = node, parent
        for rank in range(left):
            squared = (xs[rank] - x) ** 2 + (ys[rank] - y) ** 2 + (zs[rank] - z) ** 2
            through, known, parent = cost + squared * squared * squared, costs[rank], parents[rank]
            parents[rank] = parent + (node - parent) * (through < known)
            costs[rank] = min(known, through)
        best, lowest = 0, bits[0]
        for rank in range(left):
            lowest = min(lowest, bits[rank])
        while bits[best] != lowest:
            best += 1
    for rank in range(size - 1):  # children come before their parents
        node, parent = order[rank], parents[rank]
        weights[parent] += weights[node]
        if weights[node] > (weights[heaviest[parent]] if heaviest[parent] >= 0 else 0):
            heaviest[parent] = node
    length = node = 0
    while node >= 0:
        branch[length], node = node, heaviest[node]
        length += 1
    return length


@helper
def _mean_around(nodes: Floats, size: int, node: int, radius: float, mean: Floats) -> None:
    x = y = z = count = 0.0
    for other in range(size):
        dx, dy, dz = (
            nodes[other, 0] - nodes[node, 0],
            nodes[other, 1] - nodes[node, 1],
            nodes[other, 2] - nodes[node, 2],
        )
        if dx * dx + dy * dy + dz * dz <= radius * radius:
            x, y, z, count = x + dx, y + dy, z + dz, count + 1
    mean[0], mean[1], mean[2] = nodes[node, 0] + x / count, nodes[node, 1] + y / count, nodes[node, 2] + z / count


@helper
def _advance(fixes: Fixes, front: Front, path: Floats, corners: int, tip: int, off: float) -> bool:
    """Move the cursors past the fixes that are beside `path[: tip + 1]`, and tell whether there were any."""
    points, has_moved = fixes.points, False
    for trip in range(front.ends.size):
        while front.cursors[trip] != front.ends[trip]:
            fix = front.cursors[trip]
            x, y, z = np.float64(points[fix, 0]), np.float64(points[fix, 1]), np.float64(points[fix, 2])
            behind = ahead = math.inf
            for corner in range(corners - 1):
                away, share = from_segment(path, corner, corner + 1, x, y, z)
                if corner >= tip or (corner == tip - 1 and share == 1 and away > 1):
                    ahead = min(ahead, away)
                else:
                    behind = min(behind, away)
            if ahead < behind - 1e-3 and (behind > off / 4 or apart(points, fix, path, tip) < off):
                break
            front.misses[trip] = front.misses[trip] + 1 if behind > off else 0
            front.cursors[trip] = front.ends[trip] if front.misses[trip] == _MISSES else fix + front.direction
            has_moved = True
    return has_moved
