"""The finished journeys of a timeline, with an inverted index of the cubes of a grid that they pass.

Each entry into a cube is indexed three times: under the cube alone, with the journey's device, and with its origin. So
the latest few of a busy cube never crowd out a device's own journeys, or those from the same stop.

Layout: journeys are numbered from the latest, and so are their samples. The entries of `cubes[c]` are the range
`cube_starts[c]:cube_starts[c + 1]`, sorted by `keys` and then by `rows`, which has the sample at which each enters.

Invariant: the numbers go by time and then by device name, so nothing depends on the order in which events arrived.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Columns, Floats, Ints, changes, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.forecast.samples import Samples
from trodden.core.routes.options import RouteQuery
from trodden.core.routes.views.clusters import Stops
from trodden.core.routes.views.counting import Members
from trodden.core.routes.views.timeline import Timeline
from trodden.core.window.time_range import clock_times

CUBE = 500.0  # metres
ANY, BY_DEVICE, BY_ORIGIN = 0, 1, 2
"""The key of an entry is one of these, plus three times the number of its device or origin."""
_FEWEST_FOR_A_USUAL_TIME = 3


class Passes(NamedTuple):
    """What the kernels read of the habits. The last four are by journey."""

    cubes: Ints
    cube_starts: Ints
    keys: Codes
    rows: Codes
    journey_of: Codes
    """These three are by entry."""
    device: Ints
    origin: Ints
    destination: Ints
    clock: Ints
    """The local time of the start."""


@dataclass(frozen=True, eq=False)
class Habits:
    stops: Stops
    samples: Samples
    passes: Passes
    starts: Columns
    """The event with which each journey starts."""
    pairs: Ints
    """Sorted, each as origin * len(stops) + destination."""
    by_pair: Members
    usual_seconds: Floats
    """By pair; NaN for one with too few journeys."""

    @staticmethod
    def of(timeline: Timeline, stops: Stops, query: RouteQuery) -> "Habits":
        """Of the query, only the clock counts."""
        first, last, origin, destination = finished(timeline, stops)
        samples = Samples.of(timeline.points, timeline.times, timeline.along, first, last)
        starts = timeline.events(timeline.at(first))
        device, cubes = starts["device"].astype(np.int64), np.empty(len(samples.points), np.int64)
        _fill_cubes(samples.points, cubes)
        opens = changes(cubes)
        opens[samples.starts[:-1]] = True
        rows = np.flatnonzero(opens)
        journey_of = np.searchsorted(samples.starts, rows, "right") - 1
        used, cube_of = np.unique(cubes[rows], return_inverse=True)
        numbers = np.zeros(rows.size, np.int64), device[journey_of], origin[journey_of]
        keys = np.concatenate([3 * number + index for index, number in enumerate(numbers)])
        order = np.argsort(np.tile(cube_of, 3) << 32 | keys, kind="stable")
        entries = [np.resize(column, keys.size).astype(np.int32)[order] for column in (keys, rows, journey_of)]
        by_journey = device, origin, destination, clock_times(starts, query)
        passes = Passes(used, starts_of(3 * np.bincount(cube_of)), entries[0], entries[1], entries[2], *by_journey)
        pairs, pair_of = np.unique(origin * len(stops) + destination, return_inverse=True)
        by_pair = Members.of(pair_of, pairs.size)
        medians = by_pair.medians(samples.seconds[by_pair.items])
        usual = np.where(np.diff(by_pair.starts) >= _FEWEST_FOR_A_USUAL_TIME, medians, np.nan)
        return Habits(stops, samples, passes, starts, pairs, by_pair, usual)

    def usual_seconds_between(self, origins: Ints, destinations: Ints) -> Floats:
        wanted = np.where((origins < 0) | (destinations < 0), -1, origins * len(self.stops) + destinations)
        at = np.searchsorted(self.pairs, wanted)
        return np.where(np.append(self.pairs, -2)[at] == wanted, np.append(self.usual_seconds, np.nan)[at], np.nan)


def finished(timeline: Timeline, stops: Stops) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the first and last rows and the two stops of the finished journeys with positions, latest first."""
    journeys = timeline.journeys
    chosen = np.flatnonzero((journeys.destination >= 0) & (timeline.codes("place", journeys.first) < 0))
    chosen = chosen[np.argsort(-timeline.times[journeys.first[chosen]], kind="stable")]
    origin, destination = stops.of_halt[journeys.origin[chosen]], stops.of_halt[journeys.destination[chosen]]
    return journeys.departure[chosen], journeys.arrival[chosen], origin, destination


@inline
def cube_at(x: float, y: float, z: float) -> int:
    return ((int(x / CUBE + 2**15) << 16) + int(y / CUBE + 2**15) << 16) + int(z / CUBE + 2**15)


@kernel
def _fill_cubes(points: Floats, cubes: Ints) -> None:
    for row in range(cubes.size):
        cubes[row] = cube_at(points[row, 0], points[row, 1], points[row, 2])
