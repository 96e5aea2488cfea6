"""The events that count, kept so that a change redoes only the stretches that it can touch."""

from collections import defaultdict
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from trodden.core.arrays import Codes, Columns, Ints
from trodden.core.chunk import Chunk, Shard
from trodden.core.events import columns_of, times_of
from trodden.core.horizon import Horizon
from trodden.core.kind import Kind
from trodden.core.ordering import distinct_in_order, order_by
from trodden.core.query import Settings
from trodden.core.runs import Runs, concat_rows, take_rows
from trodden.core.snapshot import Snapshot
from trodden.core.times import NO_TIME
from trodden.core.vocabulary import Names, Vocabulary

S = TypeVar("S", bound=Settings)

CHUNK_EVENTS = 2**19
_MERGE_WIDTH = 4


class Window(Generic[S]):
    """Belongs to one thread. Its snapshots may be read by any."""

    def __init__(self, kind: Kind[S, Any], settings: S, edge: int = NO_TIME) -> None:
        self._kind = kind
        self._settings = settings
        self._horizon = Horizon(settings.window, edge)
        self._crowded_edge = NO_TIME
        self._vocabularies: defaultdict[str, Vocabulary] = defaultdict(Vocabulary)
        self._shards: list[Shard] = []
        self._serial = 0
        self._lineage = object()
        self._pending: list[Columns] = []
        self._room = CHUNK_EVENTS
        self._snapshot: Snapshot[S] | None = None

    def add(self, events: pa.Table) -> None:
        """Take decoded events. The work waits for the next snapshot, or until enough have come."""
        if not events.num_rows:
            return
        self._horizon = self._horizon.after(times_of(events))
        self._snapshot = None
        if (events := self._kind.derive(events, self._settings)).num_rows:
            self._pending.append(columns_of(events, self._encode))
            self._room -= events.num_rows + 100  # a tiny batch has its overhead too
        if self._room <= 0:
            self._absorb()

    def snapshot(self) -> Snapshot[S]:
        if self._snapshot is None:
            self._absorb()
            crowded = self._crowded_edge > self._horizon.edge
            self._snapshot = Snapshot(
                self._settings, tuple(self._shards), self._names(), crowded, lineage=self._lineage
            )
        return self._snapshot

    def _names(self) -> dict[str, Names]:
        return {column: vocabulary.names for column, vocabulary in self._vocabularies.items()}

    def _encode(self, name: str, texts: pa.Array) -> Codes:
        return self._vocabularies[name].encode(texts)

    def _absorb(self) -> None:
        fresh, self._pending = self._pending, []
        # Input in no order touches everything each time, so wait for many more events than would be redone.
        self._room = max(CHUNK_EVENTS, 8 * self._rework(fresh))
        if (excess := sum(shard.events for shard in self._shards) - self._settings.max_events) > 0:
            self._crowded_edge = max(self._crowded_edge, self._time_of_oldest(excess))
            self._rework([])
        self._compact()
        self._sweep()

    def _rework(self, fresh: list[Columns]) -> int:
        """Replace the stretches that new events or the edge touch. Returns how many old events the next time may take.

        That is as many as this time, or those of the longest new stretch, which may well go on.
        """
        horizon = self._horizon.raised_to(self._crowded_edge)
        if not (probes := fresh + self._expire(horizon)):
            return 0
        touched = [part for batch in _in_batches(probes) for part in self._take_near(batch)] if self._shards else []
        events, redone = dict(concat_rows(touched + fresh)), sum(part["time"].size for part in touched)
        for parts in fresh, probes, touched:  # so that the sort can reuse their memory
            parts.clear()
        if not (inside := horizon.holds(events["time"])).all():
            events = take_rows(events, inside)
        if not inside.any():
            return redone
        events, owners = distinct_in_order(events, self._kind.owners(events), self._names())
        firsts = np.flatnonzero(self._kind.stretch_starts(events, owners, self._settings))
        stretches = Runs(events, np.append(firsts, owners.size), np.arange(self._serial, self._serial + firsts.size))
        self._serial += firsts.size
        self._shards += self._chunked(stretches, owners[firsts])
        return max(redone, int(stretches.lengths.max()))

    def _expire(self, horizon: Horizon) -> list[Columns]:
        """Drop the stretches behind the edge. For each that it cuts through, return an event placed on the edge."""
        probes = []
        for index, shard in enumerate(self._shards):
            if shard.oldest <= horizon.edge:
                chunk = shard.chunk
                self._shards[index] = shard = shard.without(~horizon.holds(chunk.last))
                if (cut := chunk.stretches.starts[:-1][shard.alive & ~horizon.holds(chunk.first)]).size:
                    probes.append(take_rows(chunk.stretches.columns, cut) | {"time": np.full(cut.size, horizon.edge)})
        return probes

    def _take_near(self, probes: Columns) -> list[Columns]:
        owners, times = self._kind.owners(probes), probes["time"]
        if (order := order_by(owners, times)) is not None:
            owners, times = owners[order], times[order]
        reach = self._kind.reach(probes, self._settings)
        touched = []
        for index, shard in enumerate(self._shards):
            if (near := shard.chunk.near(owners, times, reach) & shard.alive).any():
                touched.append(shard.chunk.stretches.where(near).columns)
                self._shards[index] = shard.without(near)
        return touched

    def _chunked(self, stretches: Runs, owners: Ints) -> list[Shard]:
        if len(cuts := stretches.cuts(CHUNK_EVENTS)) == 1:
            return [Shard.whole(Chunk(stretches, owners, self._prepare))]
        return [
            Shard.whole(Chunk(stretches.copy_of(start, end), owners[start:end].copy(), self._prepare))
            for start, end in cuts
        ]

    def _prepare(self, stretches: Runs) -> Runs:
        return self._kind.units_of(stretches, self._settings)

    def _time_of_oldest(self, count: int) -> int:
        """The time of the `count`-th oldest event that has one."""
        oldest = np.empty(0, np.int64)
        for shard in sorted(self._shards, key=lambda shard: shard.oldest):
            if oldest.size == count and shard.oldest >= oldest[-1]:
                break
            stretches = shard.chunk.stretches
            times = stretches["time"][np.repeat(shard.alive & (shard.chunk.first != NO_TIME), stretches.lengths)]
            oldest = np.concatenate([oldest, times])
            if oldest.size >= count:
                oldest = np.partition(oldest, count - 1)[:count]
        return int(oldest.max(initial=NO_TIME))

    def _compact(self) -> None:
        """Merge small shards of like size, and rewrite those that hold much that is dead."""
        kept: list[Shard] = []
        tiers: defaultdict[int, list[Shard]] = defaultdict(list)
        for shard in self._shards:
            if shard.events * 4 < shard.chunk.stretches.rows * 3:
                kept += self._merged([shard]) if shard.events else []
            elif shard.events * _MERGE_WIDTH > CHUNK_EVENTS:
                kept.append(shard)
            else:
                tiers[shard.events.bit_length() // 2].append(shard)
        for tier in tiers.values():
            kept += self._merged(tier) if len(tier) >= _MERGE_WIDTH else tier
        self._shards = kept

    def _merged(self, shards: list[Shard]) -> list[Shard]:
        stretches = Runs.concat([shard.chunk.stretches.where(shard.alive) for shard in shards])
        owners = np.concatenate([shard.chunk.owners[shard.alive] for shard in shards])
        if (order := order_by(owners, stretches["time"][stretches.starts[:-1]])) is not None:
            stretches, owners = stretches.take(order), owners[order]
        return self._chunked(stretches, owners)

    def _sweep(self) -> None:
        """Forget the texts of events that have left."""
        if max(self._horizon.edge, self._crowded_edge) == NO_TIME:
            return
        for column, vocabulary in self._vocabularies.items():
            if vocabulary.needs_sweep:
                used = np.zeros(len(vocabulary.names) + 1, np.bool_)  # the last is for -1
                for shard in self._shards:
                    used[shard.chunk.stretches.columns.get(column, -1)] = True
                vocabulary.sweep(used[:-1])


def _in_batches(parts: list[Columns]) -> list[Columns]:
    """With the small parts joined. Copying a large one would cost more than another look at each shard."""
    large = [part for part in parts if part["time"].size >= CHUNK_EVENTS]
    small = [part for part in parts if part["time"].size < CHUNK_EVENTS]
    return [*large, concat_rows(small)] if small else large
