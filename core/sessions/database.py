"""Sessions as a query sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from trodden.core.arrays import Codes, Ints, Mask
from trodden.core.runs import Runs, changes, starts_of
from trodden.core.supports import supports_in


@dataclass(frozen=True, eq=False)
class Database:
    """Events in order of session and time. Those of one time form an element: distinct items, in order of name."""

    items: Codes
    times: Ints
    starts: Ints
    """Session i is events `starts[i]:starts[i + 1]`."""
    origins: Ints
    """Each session's serial number in its window."""

    @staticmethod
    def of(units: Runs | None) -> Database:
        if units is None:
            return Database(np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
        return Database(units["item"], units["time"], units.starts, units.origins)

    def __len__(self) -> int:
        return self.starts.size - 1

    def followed_by(self, other: Database) -> Database:
        starts = np.append(self.starts, other.starts[1:] + self.items.size)
        items, times = np.append(self.items, other.items), np.append(self.times, other.times)
        return Database(items, times, starts, np.append(self.origins, other.origins))

    def opens(self, *keys: Codes | Ints) -> Mask:
        """Flag the events that open a session, or differ from the one before in any of these."""
        flags = np.zeros(self.items.size, np.bool_)
        flags[self.starts[:-1]] = True
        for key in keys:
            flags |= changes(key)
        return flags

    def where(self, kept: Mask) -> Database:
        """These events, in the sessions that still have any."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        lengths = np.diff(np.searchsorted(rows, self.starts))
        return Database(self.items[rows], self.times[rows], starts_of(lengths[lengths > 0]), self.origins[lengths > 0])

    def supports(self, alphabet: int) -> Ints:
        """How many sessions hold each item."""
        return supports_in(self.items, self.starts, alphabet)

    def recoded(self, codes: Codes) -> Database:
        """With `codes[item]` for each item, and without those for which that is -1."""
        items = codes.take(self.items)
        return replace(self, items=items).where(items >= 0)
