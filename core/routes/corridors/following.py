"""Which trips follow a corridor, and when. docs/routes.md states the rule, and every settled count comes from here.

Each fix is matched to the line, near where the one before was. Fixes inside the corridor that follow one another make
a chain, and a pass is a part of a chain from the line's start to its end. A chain goes on over a stray fix, unless
other trips stray at that spot too: then that is another way, and no error of the receiver.

Layout: `Matches` has a row for each fix of some trips, in order.
"""

import math
from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Codes, Floats, Ints, Mask, starts_of
from trodden.core.jit import inline, kernel
from trodden.core.routes.corridors.fixes import Fixes, Points, after_metres
from trodden.core.routes.corridors.lines import Line, clearance, nearest
from trodden.core.routes.places.sphere import apart, distance

DETOUR = 1.5
"""A step passes an end of the line if the way by that end is at most this many times as long as the step."""
# In widths: how far a fix may fall back, how far a stray may be from the line, and how long a run of strays may be.
_BACK, _STRAY_WITHIN, _STRAYS_FOR = 4, 10, 4
_SHARED_STRAYS = 0.06  # the share of the fixes at one spot from which strays are another way

SLOT, FIRST, LAST = range(3)
"""The columns of a span, which is a chain or a pass: the place of its trip in `Matches.trips`, and two rows."""


class Matches(NamedTuple):
    trips: Ints
    starts: Ints
    """The fixes of `trips[slot]` are the rows `starts[slot]:starts[slot + 1]`."""
    positions: Floats
    off: Floats
    """The metres from the line, or infinity for a fix that is far off."""
    links: Codes
    """How many rows back the last fix of the same chain is: 0 at a chain's first fix, and -1 outside the corridor."""
    width: float

    @staticmethod
    def of(fixes: Fixes, trips: Ints, line: Line, width: float) -> "Matches":
        starts = starts_of(fixes.starts[trips + 1] - fixes.starts[trips])
        size = starts[-1]
        matches = Matches(trips, starts, np.zeros(size), np.full(size, np.inf), np.full(size, -1, np.int32), width)
        _match(fixes, line, matches)
        return matches

    def chains(self) -> Ints:
        spans = np.empty((self.links.size // 2 + 1, 3), np.int64)
        return spans[: _chains(self, spans)]

    def strays(self, spans: Ints, line: Line) -> "Strays":
        counts = np.zeros((2, int(line.metres / (2 * self.width)) + 4), np.int64)
        runs = np.empty((np.count_nonzero(self.links > 1), 3), np.int64)
        return Strays(counts, runs[: _find_strays(self, spans, counts, runs)])


class Strays(NamedTuple):
    """The stray fixes within some spans. A spot is two widths of the line."""

    counts: Ints
    """For each spot, the fixes inside the corridor, and the runs of strays."""
    runs: Ints
    """For each run of strays: its span, the row that follows it, and its spot."""

    def spans_with_shared(self, spans: int) -> Mask:
        """Flag the spans with strays at a spot where several have some."""
        return np.bincount(self._shared()[:, 0], minlength=spans) > 0

    def rows_after_shared(self, rows: int) -> Mask:
        return np.bincount(self._shared()[:, 1], minlength=rows) > 0

    def _shared(self) -> Ints:
        inside, strays = self.counts[:, :-2] + self.counts[:, 1:-1] + self.counts[:, 2:]
        shared: Ints = self.runs[(strays >= np.maximum(2, _SHARED_STRAYS * (inside + strays)))[self.runs[:, 2] - 1]]
        return shared


class Passes(NamedTuple):
    matches: Matches
    spans: Ints

    @staticmethod
    def along(fixes: Fixes, line: Line, width: float, trips: Ints) -> "Passes":
        """Find the passes of some trips, with those that have shared strays."""
        matches = Matches.of(fixes, trips, line, width)
        spans = np.empty((matches.links.size // 2 + 1, 3), np.int64)
        return Passes(matches, spans[: _passes(fixes, line.points, line.along, matches, spans)])

    @staticmethod
    def among(fixes: Fixes, line: Line, width: float, trips: Ints) -> "Passes":
        """Like `along`, for many trips of which most go elsewhere."""
        return Passes.along(fixes, line, width, may_follow(fixes, line, width, trips))

    @property
    def trips(self) -> Ints:
        return self.matches.trips[self.spans[:, SLOT]]

    def times(self, fixes: Fixes, line: Line, marks: Floats) -> Ints:
        """Return when each pass is at each of some rising positions, from 0 to the line's end."""
        times = np.empty((len(self.spans), marks.size), np.int64)
        _time(fixes, line.points, self.matches, self.spans, marks, times)
        return times


def may_follow(fixes: Fixes, line: Line, width: float, trips: Ints) -> Ints:
    # No point of the line is further from a chain's fixes than half of its longest advance, plus the width.
    return fixes.near(line, 2 * width, (2 + _STRAYS_FOR / 2) * width, trips)


@kernel
def _match(fixes: Fixes, line: Line, matches: Matches) -> None:
    points, travelled, width, metres = fixes.points, fixes.travelled, matches.width, line.along[-1]
    positions, offs, links = matches.positions, matches.off, matches.links
    for slot, trip in enumerate(matches.trips):
        fix, end, last, longest = fixes.starts[trip], fixes.starts[trip + 1], -1, fixes.longest_step[trip]
        shift = matches.starts[slot] - fix
        while fix < end:
            x, y, z = np.float64(points[fix, 0]), np.float64(points[fix, 1]), np.float64(points[fix, 2])
            clear = clearance(line, x, y, z, width) if last < 0 else 0.0
            if clear > 0:
                fix = after_metres(travelled, fix, end, clear)
                continue
            low, high, expected = 0.0, math.inf, 0.0
            if last >= 0:
                before = positions[last + shift]
                ahead = 2 * (longest + width) + (_STRAYS_FOR * width if fix > last + 1 else 0.0)
                low, high = before - _BACK * width, before + ahead
                expected = before + distance(points, last, fix)
            off, position = nearest(line, x, y, z, low, high, expected)
            if off <= width and low <= position <= high:
                links[fix + shift], last = fix - last if last >= 0 else 0, fix
            elif last < 0:
                fix += 1
                continue
            elif (
                not 0 < position < metres
                or off > _STRAY_WITHIN * width
                or travelled[fix] - travelled[last + 1] > _STRAYS_FOR * width
            ):
                fix, last = last + 1, -1  # the next chain may start at any fix after this one's last
                continue
            positions[fix + shift], offs[fix + shift] = position, off
            fix += 1


@kernel
def _chains(matches: Matches, spans: Ints) -> int:
    count = 0
    for slot in range(matches.trips.size):
        first = -1
        for row in range(matches.starts[slot], matches.starts[slot + 1]):
            if matches.links[row] == 0:
                first = row
            elif matches.links[row] > 0:
                count += row - matches.links[row] == first
                spans[count - 1, SLOT], spans[count - 1, FIRST], spans[count - 1, LAST] = slot, first, row
    return count


@inline
def steps_past(
    points: Points, inside: int, outside: int, ends: Floats, end: int, metres: float, width: float, detour: float
) -> bool:
    """Tell whether the step between two fixes passes `ends[end]`, which is `metres` along the line from `inside`."""
    step = distance(points, inside, outside)
    return (
        apart(points, outside, ends, end) + metres <= detour * step + width
        and apart(points, inside, ends, end) <= step + width
    )


@kernel
def _passes(fixes: Fixes, line: Floats, along: Floats, matches: Matches, spans: Ints) -> int:
    points, links, width, count = fixes.points, matches.links, matches.width, 0
    near = min(width, along[-1] / 4)
    for slot, trip in enumerate(matches.trips):
        start, end = matches.starts[slot], matches.starts[slot + 1]
        shift, first = fixes.starts[trip] - start, -1
        for row in range(start, end):
            if links[row] < 0:
                continue
            fix, done = row + shift, matches.positions[row]
            if links[row] == 0:
                enters = done <= near or (
                    row > start and steps_past(points, fix, fix - 1, line, 0, done, width, DETOUR)
                )
                first = row if enters else -1
            elif done <= near / 2 or (done <= near and first < 0):  # a wait at the start is no part of the pass
                first = row
            if first < 0 or done <= matches.positions[first]:
                continue
            later, left = row + 1, along[-1] - done
            while later < end and links[later] < 0:
                later += 1
            leaves = left <= near / 2
            if later == end or links[later] == 0:
                leaves = left <= near or (
                    row + 1 < end and steps_past(points, fix, fix + 1, line, len(line) - 1, left, width, DETOUR)
                )
            elif later > row + 1 or matches.positions[later] < done:
                leaves = left <= near
            if leaves:
                spans[count, SLOT], spans[count, FIRST], spans[count, LAST] = slot, first, row
                count, first = count + 1, -1
    return count


@kernel
def _find_strays(matches: Matches, spans: Ints, counts: Ints, runs: Ints) -> int:
    links, per_metre, found = matches.links, 1 / (2 * matches.width), 0
    for span in range(len(spans)):
        for row in range(spans[span, FIRST], spans[span, LAST] + 1):
            if links[row] >= 0 or links[row - 1] >= 0:
                counts[int(links[row] < 0), int(matches.positions[row] * per_metre) + 1] += 1
            if links[row] > 1 and row > spans[span, FIRST]:
                spot = int(matches.positions[row - links[row] + 1] * per_metre) + 1
                runs[found, 0], runs[found, 1], runs[found, 2] = span, row, spot
                found += 1
    return found


@kernel
def _time(fixes: Fixes, line: Floats, matches: Matches, spans: Ints, marks: Floats, times: Ints) -> None:
    """Interpolate between the fixes of each pass, and beyond its first and last where it steps past the line's ends."""
    near = min(matches.width, marks[-1] / 4) / 2
    for span in range(len(spans)):
        slot, first, last = spans[span, SLOT], spans[span, FIRST], spans[span, LAST]
        shift = fixes.starts[matches.trips[slot]] - matches.starts[slot]
        steps_in = matches.positions[first] > near and first > matches.starts[slot]
        steps_out = marks[-1] - matches.positions[last] > near and last + 1 < matches.starts[slot + 1]
        row = first - int(steps_in)
        position = -apart(fixes.points, row + shift, line, 0) if steps_in else 0.0
        time, mark = fixes.times[row + shift], 0
        while mark < marks.size:
            row += 1
            if row < last and matches.links[row] < 0:
                continue
            reached = matches.positions[row] if row < last or (row == last and steps_out) else marks[-1]
            if row > last:
                reached += apart(fixes.points, row + shift, line, len(line) - 1)
            while mark < marks.size and marks[mark] <= reached:
                share = (marks[mark] - position) / max(reached - position, 1e-9)
                times[span, mark] = time + int(share * (fixes.times[row + shift] - time))
                mark += 1
            position, time = max(position, reached), fixes.times[row + shift]
