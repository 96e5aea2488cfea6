"""Where a device's track can be cut so that each side is prepared alone, with the same trips as the whole.

A silence is one such place. For a tracker that never falls silent, the middle of a calm stay is another.
"""

import math

import numpy as np

from trodden.core.arrays import Columns, Floats, Ints, Mask
from trodden.core.jit import kernel
from trodden.core.routes.options import RouteSettings
from trodden.core.routes.sphere import EARTH_RADIUS
from trodden.core.routes.tracks import LONGEST_OUTLIER, Rules
from trodden.core.runs import changes
from trodden.core.times import FOREVER

_METRES_PER_DEGREE = EARTH_RADIUS * math.pi / 180 * 1.001  # never an underestimate, in any direction


def reach(settings: RouteSettings) -> int:
    """A cut depends only on the points this near to it in time."""
    return min(4 * max(settings.trip_gap, settings.stay), FOREVER)


def stretch_starts(events: Columns, owners: Ints, settings: RouteSettings) -> Mask:
    opens = changes(owners)
    opens[1:] |= np.diff(events["time"]) > settings.trip_gap
    if "lat" in events and settings.stay:
        starts = np.append(np.flatnonzero(opens), owners.size)
        spans = np.stack([starts[:-1], starts[1:]], axis=1)[finds_stays(events, starts)]
        _cut_calm_stays(events["lat"], events["lon"], events["time"], spans, Rules.of(settings), reach(settings), opens)
    return opens


def finds_stays(events: Columns, starts: Ints) -> Mask:
    """For each stretch, whether it has positions and no `trip` field."""
    located: Mask = ~np.isnan(events["lat"][starts[:-1]])
    return located & (events["trip"][starts[:-1]] < 0) if "trip" in events else located


@kernel
def _cut_calm_stays(lat: Floats, lon: Floats, times: Ints, spans: Ints, rules: Rules, reach: int, opens: Mask) -> None:
    """Cut where both sides are, on their own, a stay too long to be an outlier, with no ties or jumps in it."""
    for span in range(len(spans)):
        cut, end = spans[span, 0], spans[span, 1]
        calm_from = middle = -1
        south = north = west = east = 0.0
        for row in range(cut + 1, end - 1):
            if times[end - 1] - times[row] <= reach:
                break
            south, north, west, east = (
                min(south, lat[row]),
                max(north, lat[row]),
                min(west, lon[row]),
                max(east, lon[row]),
            )
            step = abs(lat[row] - lat[row - 1]) + abs(lon[row] - lon[row - 1])
            if times[row] - times[cut] <= reach or not times[row - 1] < times[row] < times[row + 1]:
                calm_from = -1
            elif (
                calm_from < 0
                or (north - south) ** 2 + (east - west) ** 2 > (rules.stay_radius / _METRES_PER_DEGREE) ** 2
                or step * _METRES_PER_DEGREE > rules.max_speed * (times[row] - times[row - 1])
            ):
                calm_from, middle = row, -1
                south, north, west, east = lat[row], lat[row], lon[row], lon[row]
            else:
                side = calm_from if middle < 0 else middle
                if times[row + 1] - times[side] > reach:
                    calm_from = -1
                elif row - side >= LONGEST_OUTLIER and times[row] - times[side] >= rules.stay:
                    if middle >= 0:
                        opens[middle] = True
                        cut, calm_from = middle, -1
                    middle = row + 1
