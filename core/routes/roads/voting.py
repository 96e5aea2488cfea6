"""Where a trip has no fix, it takes the way that the other trips' fixes show.

Between two sparse fixes the matcher takes the fastest path. If a fleet keeps to another, its trips are shared out
between the two by where their fixes happened to fall, and neither count is true. So each gap is put to a vote, in the
manner of history-based route inference (Zheng et al., "Reducing uncertainty of low-sampling-rate trajectories", 2012).
The voters are trips that pass both ends of the gap, and each approves of every way that holds all its fixes there.
A single fix close to the winner is overruled too, if its section is very short or hardly anyone takes it.

Layout: `by_place` lists the visits to each place, trip by trip. `hashes` are running sums, so two ways compare at once.

Invariant: no other visit that holds a fix is changed, and the result does not depend on the order of the trips.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trodden.core.arrays import Codes, Ints, Mask, Runs, numbered, spans, starts_of, take_rows
from trodden.core.jit import inline, kernel
from trodden.core.routes.ids import hashed, trip_hashes
from trodden.core.routes.places.sphere import distance
from trodden.core.routes.roads.viterbi import FAR
from trodden.core.times import SECOND

LEAST_GAP = 20 * SECOND
VOTERS, LOOKED_AT = 40, 200
LEAST_LEAD = 2  # votes, so that one stray trip moves nobody
# A fix may be an outlier if the places of both fixes beside it have so many times the visits of its own.
_STRAY = 8
_NOISE = 40.0  # metres


class _Trips(NamedTuple):
    """The trips in the order in which they vote."""

    visited: Codes
    has_fix: Mask
    entries: NDArray[np.float32]
    trip_ends: Codes
    """For each visit, where its trip ends."""
    hashes: Ints
    by_place: Codes
    place_starts: Ints


def with_voted_ways(trips: Runs) -> Runs:
    """Return the trips with each gap filled as the vote says. The visits that they gain are timed as the winner's."""
    if "has_fix" not in trips.columns or not (trips.heads["fix_seconds"] * SECOND >= LEAST_GAP).any():
        return trips
    return _refilled(trips, *gaps.T) if (gaps := _outvoted(trips)).size else trips


def _outvoted(trips: Runs) -> Ints:
    """Return a row for each gap that changes, in order: the visits at its two ends, and those of its winner."""
    order = np.argsort(trip_hashes(trips))
    lengths, is_sparse = trips.lengths[order], trips.heads["fix_seconds"][order] * SECOND >= LEAST_GAP
    rows, starts = spans(trips.starts[order], lengths).astype(np.int32), starts_of(lengths)
    visited, keys = numbered(trips["key"][rows])
    hashes, place_starts = starts_of(hashed(keys)[visited]), starts_of(np.bincount(visited))
    entries = np.stack([trips[axis][rows] for axis in "xyz"], axis=1)
    trip_ends, by_place = np.repeat(starts[1:].astype(np.int32), lengths), np.empty_like(rows)
    voting = _Trips(visited, trips["has_fix"][rows], entries, trip_ends, hashes, by_place, place_starts)
    gaps = np.empty((np.count_nonzero(voting.has_fix), 4), np.int64)
    gaps = rows[gaps[: _vote(voting, starts, is_sparse, gaps)]].astype(np.int64)
    return gaps[np.argsort(gaps[:, 0])]


def _refilled(trips: Runs, first: Ints, last: Ints, winner_first: Ints, winner_last: Ints) -> Runs:
    """Put the visits between each winner's two in place of those between `first` and `last`."""
    gained, times, kept_from = winner_last - winner_first - 1, trips["time"], np.append(0, last)
    # Runs of the trips' own visits alternate with runs of the winners'.
    between = np.arange(1, kept_from.size)
    lengths = np.insert(np.append(first + 1, trips.rows) - kept_from, between, gained)
    columns = take_rows(trips.columns, spans(np.insert(kept_from, between, winner_first + 1), lengths))
    new, gap = spans(starts_of(lengths)[1:-1:2], gained), np.repeat(np.arange(first.size), gained)
    pace = (times[last] - times[first + 1]) / np.maximum(times[winner_last] - times[winner_first + 1], 1)
    elapsed = ((columns["time"][new] - times[winner_first + 1][gap]) * pace[gap]).astype(np.int64)
    for name in columns.keys() - {"key", "x", "y", "z"}:
        columns[name][new] = trips[name][first + 1][gap]
    columns["time"][new] += elapsed
    shifts = starts_of(gained - (last - first - 1))[np.searchsorted(first, trips.starts)]
    return Runs(columns, trips.starts + shifts, trips.origins, trips.heads)


@kernel
def _vote(trips: _Trips, starts: Ints, is_sparse: Mask, gaps: Ints) -> int:
    """Write the two ends of each gap that changes and those of its winner. Return how many there are."""
    ends = trips.place_starts.copy()
    for visit, place in enumerate(trips.visited):
        trips.by_place[ends[place]] = visit
        ends[place] += 1
    voters, marks = np.empty((VOTERS + 1, 2), np.int64), np.zeros(ends.size, np.bool_)
    count = 0
    for trip in range(is_sparse.size):
        first, end = starts[trip], starts[trip + 1] if is_sparse[trip] else 0
        last = _next_fix(trips, first, end)
        while last < end:
            winner, after = 0, _next_fix(trips, last, end)
            doubt = _doubt(trips, first, last, after) if after < end else 0.0
            if doubt:
                winner = _winner(trips, first, after, voters, marks)
                if winner and _metres_from(trips, voters[winner, 0], voters[winner, 1], last) <= doubt:
                    last = after
                else:
                    winner = 0
            if not winner and last > first + 1:
                winner = _winner(trips, first, last, voters, marks)
            if winner:
                gaps[count, 0], gaps[count, 1] = first, last
                gaps[count, 2], gaps[count, 3] = voters[winner, 0], voters[winner, 1]
                count += 1
            first, last = last, _next_fix(trips, last, end)
    return count


@inline
def _next_fix(trips: _Trips, visit: int, end: int) -> int:
    visit += 1
    while visit < end and not trips.has_fix[visit]:
        visit += 1
    return visit


@inline
def _visits(trips: _Trips, visit: int) -> int:
    """Count the visits to the same place."""
    return int(trips.place_starts[trips.visited[visit] + 1] - trips.place_starts[trips.visited[visit]])


@inline
def _doubt(trips: _Trips, before: int, visit: int, after: int) -> float:
    """Return how many metres wrong a visit with a fix may be: many if few go there, and some if it is short."""
    if _STRAY * _visits(trips, visit) <= min(_visits(trips, before), _visits(trips, after)):
        return FAR
    return _NOISE if distance(trips.entries, visit, visit + 1) <= _NOISE else 0.0


@inline
def _metres_from(trips: _Trips, first: int, last: int, stray: int) -> float:
    """Return how far a visit gets from the junctions of a way, at either of its ends."""
    entered = left = np.inf
    for visit in range(first, last + 1):
        entered = min(entered, distance(trips.entries, visit, stray))
        left = min(left, distance(trips.entries, visit, stray + 1))
    return float(max(entered, left))


@inline
def _add_voters(trips: _Trips, voters: Ints) -> int:
    """After the gap in row 0, write other passes from its first place to its last. Return how many rows there are."""
    first, last = voters[0, 0], voters[0, 1]
    start, goal, count = trips.visited[first], trips.visited[last], 1
    low, longest = trips.place_starts[goal], 2 * (last - first) + 10
    own, end = trips.place_starts[start], trips.place_starts[goal + 1]
    for at in range(own, min(trips.place_starts[start + 1], own + LOOKED_AT)):
        visit, step = trips.by_place[at], 1
        while low < end and trips.by_place[low] <= visit:  # a galloping search, since the goal's list may be far longer
            step = 2 * step if low + 2 * step < end and trips.by_place[low + 2 * step - 1] <= visit else 1
            low += step
        if low == end or count == len(voters):
            break
        if visit != first and trips.by_place[low] < min(trips.trip_ends[visit], visit + longest):
            voters[count, 0], voters[count, 1] = visit, trips.by_place[low]
            count += 1
    return count


@inline
def _way(trips: _Trips, voters: Ints, row: int) -> int:
    return int(trips.hashes[voters[row, 1]] - trips.hashes[voters[row, 0]])


@inline
def _winner(trips: _Trips, first: int, last: int, voters: Ints, marks: Mask) -> int:
    """Return the first row in `voters` of the way with most approvals, or 0 if none is clearly ahead of the gap's."""
    voters[0, 0], voters[0, 1] = first, last
    count, best, most, is_contested = _add_voters(trips, voters), 0, 0, False
    for row in range(1, count):
        is_contested |= _way(trips, voters, row) != _way(trips, voters, 0)
    for row in range(count if is_contested else 0):
        earlier = 0
        while _way(trips, voters, earlier) != _way(trips, voters, row):
            earlier += 1
        if earlier < row:
            continue
        for visit in range(voters[row, 0], voters[row, 1]):
            marks[trips.visited[visit]] = True
        approvals = 0 if row else LEAST_LEAD - 1
        for voter in range(1, count):
            visit = voters[voter, 0]
            while visit < voters[voter, 1] and (marks[trips.visited[visit]] or not trips.has_fix[visit]):
                visit += 1
            approvals += visit == voters[voter, 1]
        for visit in range(voters[row, 0], voters[row, 1]):
            marks[trips.visited[visit]] = False
        if approvals > most:
            best, most = row, approvals
    return best
