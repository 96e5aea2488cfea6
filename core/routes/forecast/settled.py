"""Which stretches habits are learnt from: those that neither new events nor the window's edge are about to change.

Both ends of that range of time move in steps, so that a running stream is learnt anew only a few times an hour. The
window gives a stretch a new serial number whenever an event comes near it, so stretches are compared by their contents.
"""

from typing import NamedTuple

import numpy as np

from trodden.core.arrays import Columns, Ints, Mask, Runs
from trodden.core.executor import SearchExecutor
from trodden.core.routes.cuts import reach
from trodden.core.routes.ids import hashed
from trodden.core.routes.options import RouteSettings
from trodden.core.times import MINUTE
from trodden.core.window.snapshot import Snapshot
from trodden.core.window.tables import Table

_LEARN_EVERY = 15 * MINUTE
MOST_EVENTS = 2**24
_COLUMNS = ("device", "track", "first", "last", "events", "checksum")


def _summaries(stretches: Runs, settings: RouteSettings) -> Runs:
    firsts, times = stretches.starts[:-1], stretches["time"]
    mixed = times
    for name in sorted(stretches.columns):
        values = stretches[name]
        mixed = mixed * 0x2545F4914F6CDD1D + values.view(f"i{values.itemsize}")
    devices = stretches["device"][firsts].astype(np.int64)
    tracks = devices << 32 | stretches["trip"][firsts] + 1 if "trip" in stretches.columns else devices << 32
    checksums = np.add.reduceat(hashed(mixed), firsts)
    columns = devices, tracks, times[firsts], times[stretches.starts[1:] - 1], stretches.lengths, checksums
    return Runs(dict(zip(_COLUMNS, columns, strict=True)), np.arange(firsts.size + 1), stretches.origins)


SUMMARIES = Table("summaries", _summaries)
"""One row for each stretch."""


class Stretches(NamedTuple):
    serials: Ints
    columns: Columns
    is_settled: Mask
    checksum: int
    """Of the contents of the settled ones."""

    @staticmethod
    def of(snapshot: Snapshot[RouteSettings], executor: SearchExecutor) -> "Stretches":
        def make() -> Stretches:
            table, none = snapshot.table(SUMMARIES, executor), np.zeros(0, np.int64)
            serials, columns = (table.origins, table.columns) if table else (none, dict.fromkeys(_COLUMNS, none))
            is_settled = _settled(columns, snapshot)
            return Stretches(serials, columns, is_settled, int(columns["checksum"].sum(where=is_settled)))

        return snapshot.remembered("stretches", None, make)

    def to_learn(self) -> Ints:
        """Return the serial numbers of the latest settled ones, with up to MOST_EVENTS."""
        last, events = (self.columns[name][self.is_settled] for name in ("last", "events"))
        order = np.argsort(-last)
        too_old = last[order][events[order].cumsum() > MOST_EVENTS]
        return self.serials[self.is_settled][last > too_old[0]] if too_old.size else self.serials[self.is_settled]


def _settled(columns: Columns, snapshot: Snapshot[RouteSettings]) -> Mask:
    settings, newest, first, last = snapshot.settings, snapshot.newest or 0, columns["first"], columns["last"]
    gap, edge = settings.trip_gap, (snapshot.oldest or 0) if snapshot.truncated else newest - settings.window
    # A track that never falls silent is cut anew within this time of the window's two ends.
    unsteady = 2 * reach(settings)
    margin = max(gap, min(unsteady, (newest - edge) // 4))
    since, until, long_ago = (
        time // _LEARN_EVERY * _LEARN_EVERY for time in (edge + margin + _LEARN_EVERY, newest - gap, newest - unsteady)
    )
    is_settled: Mask = (first >= since) & (last < until)
    # Until then, only a silence settles a stretch.
    recent, later = (
        np.flatnonzero(is_settled & (last >= long_ago)),
        np.flatnonzero((first > long_ago) & (first <= until + gap)),
    )
    if recent.size and later.size:
        both = np.append(recent, later)
        tracks, times = columns["track"][both], np.append(last[recent], first[later] - 1)
        order = np.lexsort((times, tracks))
        goes_on = (np.diff(tracks[order]) == 0) & (np.diff(times[order]) < gap)
        goes_on &= (order[:-1] < recent.size) & (order[1:] >= recent.size)
        is_settled[recent[order[:-1][goes_on]]] = False
    return is_settled
