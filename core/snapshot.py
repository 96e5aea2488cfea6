"""A window at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from trodden.core.chunk import Shard
from trodden.core.crew import Crew
from trodden.core.query import Settings
from trodden.core.runs import Runs
from trodden.core.times import FOREVER, NO_TIME
from trodden.core.vocabulary import Names

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, eq=False)
class Snapshot(Generic[S]):
    settings: S
    shards: tuple[Shard, ...]
    vocabularies: Mapping[str, Names]
    crowded: bool
    """Whether `max_events` has pushed out events that the window would hold."""
    lineage: object = field(default=None, kw_only=True)
    """The same for all snapshots of one window, and only those can be compared."""

    @property
    def events(self) -> int:
        return sum(shard.events for shard in self.shards)

    @property
    def oldest(self) -> int | None:
        return min((shard.oldest for shard in self.shards if shard.oldest != FOREVER), default=None)

    @property
    def newest(self) -> int | None:
        return max((shard.newest for shard in self.shards if shard.newest != NO_TIME), default=None)

    def names(self, column: str) -> Names:
        return self.vocabularies.get(column) or Names()

    def units(self, crew: Crew) -> Runs | None:
        """All units, in an order that depends on arrival; None in an empty window."""
        parts = self.unit_parts(crew)
        return Runs.concat(parts) if parts else None

    def unit_parts(self, crew: Crew) -> list[Runs]:
        """The same, without the copy that joins them."""
        return crew.map(lambda shard: shard.units(shard.alive), self.shards)

    def units_not_in(self, other: Snapshot[S]) -> Runs | None:
        """The units of the stretches that another snapshot of this window lacks, at a cost that follows their number.

        `new.units_not_in(old)` came and `old.units_not_in(new)` went. A changed stretch is in both.
        """
        theirs = {shard.chunk: shard for shard in other.shards}
        ours = {shard.chunk for shard in self.shards}
        # Compaction moves stretches to other chunks, where they keep their serial numbers.
        elsewhere = [s.chunk.stretches.origins[s.alive] for s in other.shards if s.chunk not in ours]
        parts = []
        for shard in self.shards:
            twin = theirs.get(shard.chunk)
            if twin is shard:
                continue
            chosen = shard.alive & ~twin.alive if twin else shard.alive.copy()
            if elsewhere:
                chosen[chosen] = ~np.isin(shard.chunk.stretches.origins[chosen], np.concatenate(elsewhere))
            if chosen.any():
                parts.append(shard.units(chosen))
        return Runs.concat(parts) if parts else None


class Extent(NamedTuple):
    events: int
    oldest: int | None
    newest: int | None


@dataclass(frozen=True, eq=False)
class Extract(Snapshot[S]):
    """What a search reads of a snapshot, as plain data that can cross to another machine. It has no shards."""

    prepared: Runs | None
    extent: Extent

    @property
    def events(self) -> int:
        return self.extent.events

    @property
    def oldest(self) -> int | None:
        return self.extent.oldest

    @property
    def newest(self) -> int | None:
        return self.extent.newest

    def unit_parts(self, crew: Crew) -> list[Runs]:
        return [] if self.prepared is None else [self.prepared]
