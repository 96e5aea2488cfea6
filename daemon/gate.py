"""Which decoded events a stream takes now, holds until they are due, or turns away."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from trodden.connectors.decoded import Rejection
from trodden.connectors.store.stream import StoredStream
from trodden.core.arrays import Mask
from trodden.core.events import times_of
from trodden.core.horizon import Horizon
from trodden.core.query import Settings
from trodden.core.times import FOREVER, NO_TIME, iso
from trodden.daemon import clock
from trodden.daemon.forgetting import Forgotten

_REFUSALS = {
    "too_old": "It is older than the stream's window.",
    "too_many_in_future": "It is ahead of the clock, and max_events such events are held already.",
    "window_full": "It has no time, and the window has max_events events already.",
}


@dataclass(frozen=True)
class Admission:
    due: pa.Table
    held: pa.Table
    rejected: Counter[str] = field(default_factory=Counter)
    samples: list[Rejection] = field(default_factory=list)


@dataclass(frozen=True)
class Gate:
    """Immutable, so that a commit that fails leaves it as it was."""

    settings: Settings
    horizon: Horizon
    forgotten: Forgotten
    held: int
    next_due: int

    @staticmethod
    def of(stored: StoredStream, settings: Settings) -> "Gate":
        return Gate(settings, Horizon(settings.window, stored.edge), Forgotten.of(stored), *stored.held())

    def admit(self, events: pa.Table, room: int) -> tuple["Gate", Admission]:
        """`room` is for events with no time, which cannot push older ones out."""
        times = times_of(events)
        early, timeless = times > clock.latest_due(self.settings), times == NO_TIME
        refused = self.forgotten.among(events, early)
        rejected, samples = Counter(forgotten=int(refused.sum())), []
        horizon = self.horizon.after(times[~(early | refused)])
        faults = {
            "too_old": ~horizon.holds(times),
            "too_many_in_future": _past(early, self.settings.max_events - self.held),
            "window_full": _past(timeless, room),
        }
        for reason, fault in faults.items():
            if (rows := np.flatnonzero(fault & ~refused)).size:
                rejected[reason], refused = rows.size, refused | fault
                event = events.slice(rows[0], 1).to_pylist()[0]
                event["time"] = iso(event.get("time"))
                samples.append(Rejection(reason, "window", _REFUSALS[reason], str(event)[:500]))
        early &= ~refused
        next_due = min(self.next_due, int(times.min(where=early, initial=FOREVER)))
        gate = replace(self, horizon=horizon, held=self.held + int(early.sum()), next_due=next_due)
        return gate, Admission(_rows(events, ~(early | refused)), _rows(events, early), +rejected, samples)


def _past(flags: Mask, count: int) -> Mask:
    """The flags after the first `count`."""
    return flags & (flags.cumsum() > count) if flags.any() else flags


def _rows(events: pa.Table, chosen: Mask) -> pa.Table:
    return events if chosen.all() else events.filter(chosen) if chosen.any() else events.slice(0, 0)
