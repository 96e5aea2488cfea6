"""A snapshot's trails, through an index for each chunk that lasts as long as the chunk does."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from trodden.core.arrays import Codes, Columns, Ints
from trodden.core.chunk import Chunk
from trodden.core.crew import Crew
from trodden.core.prediction.index import Index, keys_of
from trodden.core.prediction.options import SUBJECTS
from trodden.core.prediction.trails import trails_of
from trodden.core.query import Query
from trodden.core.runs import Runs, changes, concat_rows
from trodden.core.snapshot import Snapshot
from trodden.core.timerange import in_time_range
from trodden.core.times import FOREVER, NO_TIME

MOST_PASSES = 10_000


class _Mentions(NamedTuple):
    """Pairs of a device, session or user and a stretch that names it. A session may name several users."""

    codes: Codes
    stretches: Ints

    @staticmethod
    def of(stretches: Runs, subject: str) -> "_Mentions":
        is_new = changes(stretches[subject])
        is_new[stretches.starts[:-1]] = True
        rows = np.flatnonzero(is_new)
        return _Mentions(stretches[subject][rows], np.searchsorted(stretches.starts, rows, "right") - 1)


class _Kept(NamedTuple):
    runs: Index
    subjects: dict[str, _Mentions]


_KEPT: WeakKeyDictionary[Chunk, _Kept] = WeakKeyDictionary()


class Passes(NamedTuple):
    size: int
    steps: Columns
    """As `Index.next_steps` gives them, with trails numbered throughout the window."""


class History:
    def __init__(self, kind: str, snapshot: Snapshot[Any], crew: Crew) -> None:
        trails, subjects = trails_of(kind), SUBJECTS[kind]

        def keep(chunk: Chunk) -> None:
            stretches = chunk.stretches
            whose = {name: _Mentions.of(stretches, name) for name in subjects if name in stretches.columns}
            _KEPT[chunk] = _Kept(Index(trails.of(chunk.units(), snapshot.settings)), whose)

        crew.map(keep, [shard.chunk for shard in snapshot.shards if shard.chunk not in _KEPT])
        self._trails, self._snapshot = trails, snapshot
        self._shards = [(shard, _KEPT[shard.chunk]) for shard in sorted(snapshot.shards, key=lambda s: -s.newest)]

    def under_way(self, subject: str, name: str) -> list[Ints]:
        """What this device, session or user has just passed: one run, or several if their last events tie."""
        code = self._snapshot.names(subject).code_of(name)
        stretches = list(self._latest_stretches(subject, code)) if code >= 0 else []
        newest, runs = max((chunk.last[stretch] for chunk, stretch in stretches), default=0), []
        for chunk, stretch in stretches:
            if chunk.last[stretch] == newest:
                trails = _KEPT[chunk].runs.trails
                latest = trails.take(np.flatnonzero(trails.origins == stretch)[-1:])
                runs.append(self._trails.under_way(latest, chunk, stretch, self._snapshot.settings))
        return runs

    def _latest_stretches(self, subject: str, code: int) -> Iterator[tuple[Chunk, int]]:
        """Those of each chunk that may hold the latest of all."""
        newest = NO_TIME
        for shard, kept in self._shards:
            if shard.newest >= newest and subject in kept.subjects:
                codes, stretches = kept.subjects[subject]
                own = np.unique(stretches[codes == code])
                if (own := own[shard.alive[own]]).size:
                    newest = max(newest, int(shard.chunk.last[own].max()))
                    yield from ((shard.chunk, stretch) for stretch in own[shard.chunk.last[own] == newest].tolist())

    def passes(self, run: Ints, query: Query) -> Passes | None:
        """The latest times that a trail went on from this run."""
        keys, since, latest, found = keys_of(run), NO_TIME, np.zeros(0, np.int64), []
        for shard, (index, _) in self._shards:
            if shard.newest < since:
                break
            rows = index.find(run, keys, shard.alive, since, FOREVER if query.filters_time else MOST_PASSES)
            if rows.size and query.filters_time:
                rows = rows[in_time_range(index.filed.times[rows], query)]
            if rows.size:
                found.append((index, rows, index.filed.times[rows]))
                if (latest := np.concatenate((latest, found[-1][2]))).size >= MOST_PASSES:
                    latest = np.partition(latest, -MOST_PASSES)[-MOST_PASSES:]
                    since = int(latest[0])
        parts, count, trails = [], 0, 0
        for index, rows, times in found:
            parts.append(index.next_steps(recent := rows[times >= since]))
            parts[-1]["trail"] += trails
            count, trails = count + recent.size, trails + len(index.trails)
        return Passes(count, concat_rows(parts)) if parts else None
