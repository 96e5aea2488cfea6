"""A road map as arrays, and how ways become them.

Ways are cut into *sections* at their junctions, and long ones again into even parts, so that a route can start and end
near where its trips do. Section s has two *edges*: 2s along its way and 2s + 1 against it. Every edge can be driven;
the wrong way only costs more. A *segment* is the straight line from one vertex to the next, and has the first's number.

Invariant: the arrays depend only on the ways and their order, and no segment is longer than LONGEST_SEGMENT.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Columns, Floats, Ints, changes, concat_rows, starts_of
from trodden.core.routes.places.sphere import to_points
from trodden.core.routes.roads.hierarchy import COST_A_METRE, Hierarchy, contract
from trodden.core.routes.roads.nearby import LONGEST_SEGMENT, Segments, index_segments

_LONGEST_SECTION = 200  # metres, give or take a segment
_TURNING_IN = 100  # metres added to each edge that goes the wrong way, or a very short one would be a cheap U-turn
_VERTICES_AT_ONCE = 2**19


class Ways(NamedTuple):
    """Lines of two or more vertices. They meet wherever they have a position in common."""

    degrees: Floats
    """Longitude and latitude, a row for each vertex."""
    starts: Ints
    factors: Floats
    """For each way, what a metre costs along it and against it."""
    streets: Codes
    """For each way, its row in `names`, or -1."""
    names: pa.Array


class Edges(NamedTuple):
    tails: Codes
    """The junction at which each edge starts. It ends at the tail of `edge ^ 1`."""
    vertices: Codes
    """The vertex at which it starts."""
    costs: Codes
    metres: Floats
    """By section."""
    streets: Codes
    """By section."""


@dataclass(frozen=True, eq=False)
class RoadGraph:
    segments: Segments
    edges: Edges
    hierarchy: Hierarchy
    names: pa.Array


def build_graph(ways: Ways, progress: Callable[[int, int], None]) -> RoadGraph:
    junctions, count = _junctions(ways)
    names, parts, vertices, sections = ways.names, [], 0, 0
    bounds = np.searchsorted(ways.starts, np.arange(0, ways.starts[-1], _VERTICES_AT_ONCE))
    for first, end in pairwise(np.unique(np.append(bounds, ways.streets.size)).tolist()):
        by_vertex, by_section, count = _sections(ways, first, end, junctions, count)
        by_vertex["sections"][by_vertex["sections"] >= 0] += sections
        by_section["vertices"] += vertices
        vertices, sections = vertices + len(by_vertex["points"]), sections + len(by_section["metres"])
        parts.append((by_vertex, by_section))
    del ways, junctions  # a country's are a gigabyte
    by_vertex, by_section = (concat_rows(columns) for columns in zip(*parts, strict=True))
    del parts
    edges = Edges(**{name: values.reshape(-1) for name, values in by_section.items()})
    return RoadGraph(index_segments(**by_vertex), edges, contract(edges.tails, edges.costs, progress), names)


def _junctions(ways: Ways) -> tuple[Codes, int]:
    """Number the positions at which a way ends or that occur twice. Return each vertex's number or -1, and a count."""
    positions = np.rint(ways.degrees * 1e7).astype(np.int32).view(np.int64).reshape(-1)
    ordered = np.sort(np.concatenate([positions, positions[ways.starts[:-1]], positions[ways.starts[1:] - 1]]))
    ordered = ordered[~changes(ordered)]
    shared = ordered[changes(ordered)]
    numbers = np.searchsorted(shared[:-1], positions).astype(np.int32)
    numbers[shared[numbers] != positions] = -1
    return numbers, shared.size


def _sections(ways: Ways, first: int, end: int, junctions: Codes, count: int) -> tuple[Columns, Columns, int]:
    """Cut some of the ways. Return columns by vertex and by section, and the count of junctions with the new ones."""
    rows, starts = slice(ways.starts[first], ways.starts[end]), ways.starts[first : end + 1] - ways.starts[first]
    corners = to_points(ways.degrees[rows, 1], ways.degrees[rows, 0])
    steps = np.diff(corners, axis=0, append=corners[-1:])
    steps[starts[1:] - 1] = 0
    lengths = np.linalg.norm(steps, axis=1)

    parts = np.maximum(1, np.ceil(lengths / LONGEST_SEGMENT)).astype(np.int64)
    corner = np.repeat(np.arange(parts.size), parts)
    shares = (np.arange(corner.size) - starts_of(parts)[corner]) / parts[corner]
    points = corners[corner] + shares[:, None] * steps[corner]
    along = (np.cumsum(lengths) - lengths)[corner] + shares * lengths[corner]
    junction = np.where(shares == 0, junctions[rows][corner], -1)

    at_junctions, passed = along[junction >= 0], np.cumsum(junction >= 0) - 1
    between = np.maximum(np.diff(at_junctions, append=at_junctions[-1]), 1e-9)[passed]
    part = np.floor((along - at_junctions[passed]) / between * np.ceil(between / _LONGEST_SECTION))
    cuts = np.flatnonzero(changes(part) & (junction < 0))
    junction[cuts] = count + np.arange(cuts.size)

    marks = np.flatnonzero(junction >= 0)
    way = first + np.searchsorted(starts, corner[marks], side="right") - 1
    opens = np.append(way[1:] == way[:-1], False)
    ends, way = np.stack([marks[opens], marks[np.roll(opens, 1)]], axis=1), way[opens]
    metres, passed = np.maximum(along[ends[:, 1]] - along[ends[:, 0]], 0.01), np.cumsum(junction >= 0) - 1
    factors = ways.factors[way]
    by_vertex = {
        "points": points.astype(np.float32),
        "along": (along - along[marks][passed]).astype(np.float32),
        "sections": np.where(opens, np.cumsum(opens) - 1, -1)[passed].astype(np.int32),
    }
    by_section = {
        "tails": junction[ends].astype(np.int32),
        "vertices": ends.astype(np.int32),
        "costs": np.ceil(
            (metres[:, None] * factors + _TURNING_IN * (factors > factors[:, ::-1])) * COST_A_METRE
        ).astype(np.int32),
        "metres": metres,
        "streets": ways.streets[way],
    }
    return by_vertex, by_section, count + cuts.size
