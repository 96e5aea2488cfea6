"""Map matching with plain loops: every segment is looked at, and every path is found by Dijkstra's algorithm."""

import heapq
import math
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from trodden.core.routes.roads.viterbi import CANDIDATES, FAR, OFF, RADIUS, Weights

MODEL = Weights()


class State(NamedTuple):
    edge: int
    away: float = 0.0
    share: float = 0.0
    """How much of the edge lies before it."""


def sections_by_distance(graph, point):
    """For each section, the distance of its nearest point, its number, and that point's share of its length."""
    nearest = {}
    for segment, section in enumerate(graph.segments.sections.tolist()):
        if section >= 0:
            a, b = graph.segments.points[segment : segment + 2].astype(float)
            share = min(max((point - a) @ (b - a) / ((b - a) @ (b - a)), 0), 1)
            along = (graph.segments.along[segment] + share * math.dist(a, b)) / graph.edges.metres[section]
            found = math.dist(point, a + share * (b - a)), section, min(along, 1)
            nearest[section] = min(nearest.get(section, found), found)
    return sorted(nearest.values())


def paths_of(graph):
    """A function from a junction to the cost in metres and the edges of the cheapest path to each other one."""
    tails, costs = graph.edges.tails.tolist(), (graph.edges.costs / 100).tolist()

    @cache
    def paths_from(start):
        found, waiting = {}, [(0, start, ())]
        while waiting:
            cost, junction, path = heapq.heappop(waiting)
            if junction not in found:
                found[junction] = cost, path
                for edge in (edge for edge, tail in enumerate(tails) if tail == junction):
                    heapq.heappush(waiting, (cost + costs[edge], tails[edge ^ 1], (*path, edge)))
        return found

    return paths_from


def match(graph, points, seconds):
    """The edges that a trip takes, with OFF for each part off the map."""
    paths_from, tails, costs = paths_of(graph), graph.edges.tails, graph.edges.costs / 100

    def own_cost(fix, state):
        weight = min((seconds[fix] - seconds[fix - 1]) / MODEL.drift, 1) if fix else 1
        return MODEL.off if state.edge == OFF else MODEL.away * weight * max(state.away - MODEL.noise, 0) ** 2

    def drives(a, b):
        if a.edge == b.edge:
            back = MODEL.backward * (a.share - b.share) * graph.edges.metres[a.edge // 2]
            yield back if back > 0 else (b.share - a.share) * costs[a.edge], ()
        if way := paths_from(tails[a.edge ^ 1]).get(tails[b.edge]):
            yield (1 - a.share) * costs[a.edge] + way[0] + b.share * costs[b.edge], (*way[1], b.edge)

    def arrivals(fix, b):
        if not fix:
            yield MODEL.switch * (b.edge == OFF), (b.edge,)
            return
        metres, elapsed = math.dist(points[fix - 1], points[fix]), seconds[fix] - seconds[fix - 1]
        straight = min(MODEL.off_metre * metres, metres + MODEL.off_second * elapsed)
        for a, (score, edges) in layers[-1].items():
            if OFF in (a.edge, b.edge):
                changes = a.edge != b.edge
                yield score + straight + MODEL.switch * changes, edges + (b.edge,) * changes
            else:
                yield from ((score + cost, edges + more) for cost, more in drives(a, b))
        if fix > 1 and near[fix - 1][0][0] <= FAR and b.edge != OFF:
            outlier = MODEL.outlier + MODEL.outlier_second * min(elapsed, seconds[fix - 1] - seconds[fix - 2], 75) ** 2
            for a, (score, edges) in layers[-2].items():
                if a.edge != OFF:
                    yield from ((score + outlier + cost, edges + more) for cost, more in drives(a, b))

    layers, near = [], [sections_by_distance(graph, np.array(point)) for point in points]
    for fix in range(len(points)):
        states = [State(OFF)]
        for away, section, share in near[fix][:CANDIDATES]:
            states += [State(2 * section, away, share), State(2 * section + 1, away, 1 - share)] * (away <= RADIUS)
        best = {state: min(arrivals(fix, state)) for state in states}
        best = {state: (score + own_cost(fix, state), edges) for state, (score, edges) in best.items()}
        limit = min(best.values())[0] + MODEL.beam
        layers.append({state: found for state, found in best.items() if found[0] <= limit or state.edge == OFF})
    return without_short_loops(graph, min(layers[-1].values())[1])


def without_short_loops(graph, edges):
    kept = []
    for edge, _ in groupby(edges):
        for back in range(len(kept) - 1, 0, -1):
            loop = np.array(kept[back:])
            is_short = OFF not in (edge, *kept[back - 1 :]) and graph.edges.metres[loop // 2].sum() <= 200
            if is_short and graph.edges.tails[loop[0]] == graph.edges.tails[edge]:
                del kept[back:]
                break
        kept.append(edge)
    return kept
