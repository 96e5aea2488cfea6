"""Directed sections of road as places, and cells wherever a trip leaves the map.

Trips are matched to the map (roads/), and only their cells are smoothed and aligned. As with cells, a trip
that comes back on itself is split at its farthest point, so that a shuttle is a trip each way.
"""

import math
import re

import numpy as np

from trodden.core.arrays import Codes, Columns, Floats, Ints, Mask, Runs, changes
from trodden.core.jit import kernel
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.places.base import PlaceModel, Places
from trodden.core.routes.places.h3_cells import H3Cells, cell_visits
from trodden.core.routes.places.sphere import distance, to_points
from trodden.core.routes.roads.matcher import Matched, match, matched_travel
from trodden.core.routes.roads.nearby import sections_near
from trodden.core.routes.roads.profiles import RoadMap
from trodden.core.routes.roads.streets import ROAD, Streets, edges_of
from trodden.core.routes.roads.viterbi import RADIUS
from trodden.core.routes.trips import travel
from trodden.core.routes.visits import Visits, located_trips
from trodden.core.times import MINUTE

_EITHER_WAY = 1 << 59  # in the key of a position, whose direction is not known
_NAME = re.compile(r"road:(\d{1,10})")
_TURN, _CUBE, _CUBES = 1500.0, 200.0, 4096  # metres, metres, and how many are remembered
# A position in a query stands for the nearest place within the first, and those up to the second further away.
_MEANT_WITHIN, _ALSO_MEANT, _LOOKED_AT = 200, 30, 256
_LOW_SHARE = 0.8
_MAPPED_WITHIN, _CELLS_CHECKED = 500, 1000


class Roads(PlaceModel):
    """A key is `ROAD | edge`, or that of a cell."""

    def __init__(self, settings: RouteSettings, roads: RoadMap) -> None:
        self._settings, self._roads, self._cells = settings, roads, H3Cells(settings)

    def visits(self, stretches: Runs) -> Runs:
        travelled = travel(stretches, self._settings)
        visits = self._entered(matched_travel(stretches, self._settings), travelled.times, travelled.opens)
        visits = _split_at_turns(visits, travelled.is_inferred, travelled.times)
        # A cell counts as holding a fix, so that only roads are ever inferred anew.
        has_fix = np.roll(changes(visits.fixes) | visits.opens, -1) | visits.opens | (visits.keys < ROAD)
        trips = located_trips(stretches, travelled, visits, has_fix=has_fix)
        steps = np.sqrt(sum(np.diff(trips[axis], append=trips[axis][-1:]) ** 2 for axis in "xyz"))
        steps[trips.starts[1:] - 1] = 0
        for name, metres in ("metres", steps), ("matched_metres", steps * (trips["key"] >= ROAD)):
            trips.heads[name] = np.add.reduceat(metres.round().astype(np.int64), trips.starts[:-1])
        return trips

    def _entered(self, matched: Matched, times: Ints, opens: Mask) -> Visits:
        is_first = np.zeros(matched.edges.size, np.bool_)
        is_first[matched.starts[:-1]] = True
        is_new = is_first | changes(matched.edges)
        rows = np.flatnonzero(is_new & (matched.edges >= 0))
        visits = Visits(ROAD | matched.edges, matched.times, matched.points, matched.fixes, is_first).take(rows)
        if (off := np.flatnonzero(matched.edges < 0)).size:
            never = np.zeros(off.size, np.bool_)
            cells = cell_visits(matched.points[off], matched.times[off], is_new[off], never, self._settings)
            own = off[cells.fixes]
            # Leaving the road opens a run of cells, but no trip. A step longer than `fill` opens both.
            cells = cells._replace(fixes=matched.fixes[own], opens=cells.opens & (is_first[own] | ~is_new[own]))
            both = Visits(*map(np.concatenate, zip(visits, cells, strict=True)))  # type: ignore[arg-type]
            visits = both.take(np.argsort(np.append(rows, own), kind="stable"))
        _to_first_fixes(visits.times, times, opens, visits.fixes)
        return visits

    def passed(self, positions: Columns) -> Ints:
        """Return the places of a trip through some positions."""
        points, times = to_points(positions["lat"], positions["lon"]), np.arange(positions["lat"].size) * 10 * MINUTE
        return self._entered(match(self._roads, points, times, times == 0), times, times == 0).keys

    def locate(self, event: Columns) -> Ints:
        section = self._near(event, RADIUS, 1)[0]
        return ROAD | _EITHER_WAY | 2 * section if section[0] >= 0 else self._cells.locate(event)

    def directions(self, key: int) -> list[int]:
        return [key ^ _EITHER_WAY, key ^ _EITHER_WAY | 1] if key >= ROAD | _EITHER_WAY else [key]

    def _near(self, position: Columns, radius: float, most: int) -> tuple[Ints, Floats]:
        point = to_points(position["lat"], position["lon"])
        sections, metres = sections_near(self._roads.graph().segments, point, radius, most)
        return sections[0], metres[0]

    def centres(self, keys: Ints) -> Floats:
        """Return the middle of a section's middle segment."""
        graph, edges, centres = self._roads.graph(), edges_of(keys), np.empty((keys.size, 3))
        on_roads, points = edges[edges >= 0], graph.segments.points
        twice = graph.edges.vertices[on_roads].astype(np.int64) + graph.edges.vertices[on_roads ^ 1]
        centres[edges >= 0] = (points[twice // 2].astype(np.float64) + points[(twice + 1) // 2]) / 2
        centres[edges < 0] = self._cells.centres(keys[edges < 0])
        return centres

    def names(self, keys: Ints) -> list[str]:
        cells = iter(self._cells.names(keys[keys < ROAD]))
        return [f"road:{edge}" if edge >= 0 else next(cells) for edge in edges_of(keys).tolist()]

    def key_named(self, name: str) -> int | None:
        found = _NAME.fullmatch(name)
        return ROAD | int(found[1]) if found and int(found[1]) < self._roads.graph().edges.costs.size else None

    def meant_by_street(self, keys: Ints, name: str) -> Mask | None:
        streets = Streets(self._roads)
        return streets.of_places(keys) == street if (street := streets.number_of(name)) >= 0 else None

    def meant_by_position(self, keys: Ints, position: Columns) -> Mask:
        """Flag the nearest of the sections and those nearly as near, such as the other side of the road."""
        own, (sections, metres) = edges_of(keys) >> 1, self._near(position, _MEANT_WITHIN, _LOOKED_AT)
        is_used = (sections >= 0) & np.isin(sections, own)
        meant = np.isin(own, sections[is_used & (metres <= metres[is_used].min(initial=math.inf) + _ALSO_MEANT)])
        if not meant.any():
            meant[keys < ROAD] = self._cells.meant_by_position(keys[keys < ROAD], position)
        return meant

    def is_cell(self, keys: Ints) -> Mask:
        return np.ones(keys.size, np.bool_)

    def join_across(self, usual: float) -> float:
        """Join nothing, since no street leads over a gap."""
        return 0.0

    def neighbours(self, keys: Ints) -> Codes:
        cells, numbers = np.flatnonzero(keys < ROAD), np.full((keys.size, 6), -1, np.int32)
        numbers[cells] = np.append(cells, -1)[self._cells.neighbours(keys[cells])]
        return numbers

    def align(self, visited: Codes, starts: Ints, places: Places, voters: int) -> None:
        """Align each run of cells as a trip of its own."""
        off = np.flatnonzero(((places.keys >= 0) & (places.keys < ROAD))[visited])
        opens = np.flatnonzero((np.diff(off, prepend=-2) > 1) | changes(np.searchsorted(starts, off, side="right")))
        cells = visited[off]
        self._cells.align(cells, np.append(opens, off.size), places, int((off[opens] < starts[voters]).sum()))
        visited[off] = cells

    def why_no_trips(self) -> str:
        return self._cells.why_no_trips().replace("changed cells", "went from one section of road to another")

    def account(self, trips: Runs | None) -> tuple[dict[str, object], list[str]]:
        """Say how much of the trips' distance is on roads, and whose map it is: as JSON, and as notes."""
        credit = self._roads.credit
        if not trips or "metres" not in trips.heads or not (whole := trips.heads["metres"].clip(0).sum()):
            return {"matched": None, "credit": credit}, [f"The map is {credit}."] if credit else []
        share = float(trips.heads["matched_metres"].clip(0).sum() / whole)
        note = f"{math.floor(share * 1000) / 10:g}% of the distance is matched to roads"
        note += f"; the map is {credit}." if credit else "."
        summary: dict[str, object] = {"matched": round(share, 4), "credit": credit}
        return summary, [note if share >= _LOW_SHARE else f"{note} {self._why_unmatched(trips['key'])}"]

    def _why_unmatched(self, keys: Ints) -> str:
        cells, counts = np.unique(keys[(keys >= 0) & (keys < ROAD)], return_counts=True)
        checked = cells[np.searchsorted(np.cumsum(counts), np.linspace(1, counts.sum(), _CELLS_CHECKED))]
        near = sections_near(self._roads.graph().segments, self._cells.centres(checked), _MAPPED_WITHIN)[0]
        if (near >= 0).mean() < 0.5:
            return f"Most of the rest is far from the roads in {self._roads.name}: is it too small, or of another area?"
        return f"Most of the rest is on the map, but off its ways for travel = {self._settings.travel}: is that right?"


@kernel
def _to_first_fixes(arrivals: Ints, times: Ints, opens: Mask, fixes: Ints) -> None:
    """Move each of `fixes` back, over those that were thinned out, to the first that is not before its arrival."""
    for visit in range(fixes.size):
        while not opens[fixes[visit]] and times[fixes[visit] - 1] >= arrivals[visit]:
            fixes[visit] -= 1


def _split_at_turns(visits: Visits, is_inferred: Mask, times: Ints) -> Visits:
    is_turn = np.zeros(visits.keys.size, np.bool_)
    _flag_turns(visits.entries, visits.opens, is_inferred[visits.fixes], is_turn)
    if not is_turn.any():
        return visits
    # A turning point is in two trips, and a wait there is no part of the way back.
    rows = np.repeat(np.arange(is_turn.size), 1 + is_turn)
    visits, again = visits.take(rows), np.flatnonzero(~changes(rows))
    visits.opens[again] = True
    visits.times[again] = np.maximum(visits.times[again], times[visits.fixes[again + 1] - 1])
    return visits


@kernel
def _flag_turns(entries: Floats, opens: Mask, finds_turns: Mask, is_turn: Mask) -> None:
    """Flag the farthest visit wherever a trip comes back to a cube, which it may do by the other side of the road."""
    last_seen, start = np.full(_CUBES, -1), 0
    for visit in range(opens.size):
        start, cube = visit if opens[visit] else start, 0
        for axis in range(3):
            cube = (cube * 251 + math.floor(entries[visit, axis] / _CUBE)) % _CUBES
        before, last_seen[cube] = last_seen[cube], visit
        if finds_turns[visit] and start <= before < visit - 1 and distance(entries, before, visit) < 2 * _CUBE:
            greatest = _TURN
            for between in range(before + 1, visit):
                if distance(entries, between, visit) > greatest:
                    start, greatest = between, distance(entries, between, visit)
            is_turn[start] |= greatest > _TURN
