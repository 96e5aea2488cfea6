"""The immutable pieces that snapshots share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np

from trodden.core.arrays import Ints, Mask
from trodden.core.jit import kernel
from trodden.core.runs import Runs
from trodden.core.times import FOREVER, NO_TIME


class Chunk:
    """Stretches in order of owner and time. Their origins are serial numbers, which last while they are unchanged."""

    def __init__(self, stretches: Runs, owners: Ints, prepare: Callable[[Runs], Runs]) -> None:
        self.stretches = stretches
        self.owners = owners
        self.first: Ints = stretches["time"][stretches.starts[:-1]]
        self.last: Ints = stretches["time"][stretches.starts[1:] - 1]
        self._prepare = prepare
        self._units: Runs | None = None
        self._lock = Lock()

    def units(self) -> Runs:
        """Prepared on first use. Their origins count this chunk's stretches from 0."""
        with self._lock:
            if self._units is None:
                self._units = self._prepare(replace(self.stretches, origins=np.arange(len(self.stretches))))
            return self._units

    def near(self, owners: Ints, times: Ints, reach: int) -> Mask:
        """Flag the stretches that have one of these events, sorted by owner and time, within reach."""
        flags = np.zeros(self.owners.size, np.bool_)
        _flag_near(self.owners, self.first, self.last, owners, times, reach, flags)
        return flags


@kernel
def _flag_near(owner: Ints, first: Ints, last: Ints, owners: Ints, times: Ints, reach: int, flags: Mask) -> None:
    at = 0
    for stretch in range(owner.size):
        who, earliest = owner[stretch], first[stretch] - reach
        step = 1
        while step and at < owners.size:  # gallop to the first event that is not before the stretch
            ahead = min(at + step, owners.size) - 1
            if owners[ahead] < who or (owners[ahead] == who and times[ahead] < earliest):
                at, step = ahead + 1, step * 2
            else:
                step //= 2
        flags[stretch] = at < owners.size and owners[at] == who and times[at] <= last[stretch] + reach


@dataclass(frozen=True, eq=False)
class Shard:
    """A chunk, and which of its stretches are still current."""

    chunk: Chunk
    alive: Mask

    @staticmethod
    def whole(chunk: Chunk) -> Shard:
        return Shard(chunk, np.ones(len(chunk.stretches), np.bool_))

    def without(self, stretches: Mask) -> Shard:
        return Shard(self.chunk, self.alive & ~stretches) if stretches.any() else self

    def units(self, chosen: Mask) -> Runs:
        """The units of the chosen stretches, with their serial numbers as origins."""
        units = self.chunk.units()
        units = units.where(chosen[units.origins])
        return replace(units, origins=self.chunk.stretches.origins[units.origins])

    @cached_property
    def events(self) -> int:
        return int(self.chunk.stretches.lengths.sum(where=self.alive))

    @cached_property
    def oldest(self) -> int:
        return int(self.chunk.first.min(where=self.alive & (self.chunk.first != NO_TIME), initial=FOREVER))

    @cached_property
    def newest(self) -> int:
        return int(self.chunk.last.max(where=self.alive, initial=NO_TIME))
