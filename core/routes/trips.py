"""The trips that one query mines: cut to its time range, aligned, and without rare places."""

from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask
from trodden.core.jit import kernel
from trodden.core.routes.options import RouteQuery
from trodden.core.routes.places import Places
from trodden.core.routes.sphere import distance
from trodden.core.runs import Runs, take_rows
from trodden.core.supports import supports_in
from trodden.core.timerange import in_time_range
from trodden.core.vocabulary import Names

BREAK = -1
"""Stands in a trip for rare places that no route may cross."""
JOIN_ACROSS = 1000  # metres at resolution 9


class Walks(NamedTuple):
    """Trips as numbers of frequent places."""

    places: Codes
    starts: Ints
    visits: Ints
    """Where each step is among the rows of the trips."""


def trips_in_range(trips: Runs, devices: Names, query: RouteQuery) -> Runs:
    if query.device:
        ids, globs = set(query.device), [word for word in query.device if set(word) & set("*?[")]
        names = [devices[code] for code in range(len(devices))]
        wanted = np.array([name in ids or any(fnmatchcase(name, glob) for glob in globs) for name in names])
        trips = trips.where(wanted[trips["device"][trips.starts[:-1]]])
    if not query.filters_time:
        return trips
    inside = in_time_range(trips["time"], query)
    continues = inside & np.roll(inside, 1)
    continues[trips.starts[:-1]] = False
    rows = np.flatnonzero(continues | np.roll(continues, -1))
    firsts = np.flatnonzero(~continues[rows])
    origins = trips.origins[np.searchsorted(trips.starts, rows[firsts], side="right") - 1]
    return Runs(take_rows(trips.columns, rows), np.append(firsts, rows.size), origins)


def without_rare_places(
    visited: Codes, starts: Ints, places: Places, min_support: int, query: RouteQuery
) -> tuple[Walks, Places]:
    """The frequent places are numbered anew in their own order, so that nothing after this depends on arrival."""
    is_frequent = supports_in(visited, starts, len(places)) >= min_support
    if query.min_visits > min_support:
        is_frequent &= np.bincount(visited, minlength=len(places)) >= query.min_visits
    frequent = np.flatnonzero(is_frequent)
    frequent = frequent[places.take(frequent).order()]
    numbers = np.full(len(places), BREAK, np.int32)
    numbers[frequent] = np.arange(frequent.size)
    places = places.take(frequent)

    walks = Walks(np.empty(visited.size, np.int32), np.zeros(starts.size, np.int64), np.empty(visited.size, np.int64))
    skips, join_across = query.rare_places == "skip", places.settings.scaled(JOIN_ACROSS)
    count = _pass_over_rare(numbers[visited], starts, skips, places.is_cell, places.centres, join_across, walks)
    return Walks(walks.places[:count], walks.starts, walks.visits[:count]), places


@kernel
def _pass_over_rare(
    visited: Codes, starts: Ints, skips: bool, is_cell: Mask, centres: Floats, join_across: float, walks: Walks
) -> int:
    count = 0
    for trip in range(starts.size - 1):
        for visit in range(starts[trip], starts[trip + 1]):
            place = visited[visit]
            if place == BREAK:
                continue
            if count > walks.starts[trip] and visited[visit - 1] == BREAK:
                before = walks.places[count - 1]
                if not skips or (is_cell[place] and distance(centres, before, place) > join_across):
                    walks.places[count], walks.visits[count] = BREAK, visit - 1
                    count += 1
                elif before == place:
                    continue
            walks.places[count], walks.visits[count] = place, visit
            count += 1
        walks.starts[trip + 1] = count
    return count
