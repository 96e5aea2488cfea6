"""Searches, off the event loop. Cancelling one stops its kernels."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from trodden.core.crew import Crew
from trodden.core.query import Query
from trodden.core.snapshot import Snapshot
from trodden.core.watch import Watch
from trodden.daemon import clock
from trodden.daemon.answer import Answer
from trodden.daemon.asking import answer_to
from trodden.daemon.cluster.options import ClusterAway
from trodden.daemon.config import StreamConfig
from trodden.daemon.metrics import Metrics
from trodden.daemon.stream import Stream

if TYPE_CHECKING:
    from trodden.daemon.cluster.offload import Offload

T = TypeVar("T")


async def with_crew(work: Callable[[Crew], T]) -> T:
    """On a thread of its own, so that no search waits behind another."""
    crew, thread = Crew(), ThreadPoolExecutor(1, "query")
    job = asyncio.wrap_future(thread.submit(work, crew))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        crew.stop()
        with suppress(Exception):
            await job  # whatever the search holds, a watch or a place in the queue, is free only after this
        raise


class OffloadingStream(Stream):
    """A stream of a daemon that has a cluster."""

    def __init__(self, name: str, config: StreamConfig, metrics: Metrics, offload: "Offload") -> None:
        super().__init__(name, config, metrics)
        self.offload = offload


async def search(stream: Stream, query: Query) -> Answer:
    return await _search(stream, query.at(clock.now()), await stream.snapshot())


async def _search(stream: Stream, query: Query, snapshot: Snapshot[Any]) -> Answer:
    here = partial(answer_to, stream.config.entry.name, query, snapshot)
    if not isinstance(stream, OffloadingStream):
        return await with_crew(here)
    offload = stream.offload
    local = asyncio.create_task(with_crew(here))
    try:
        # Most searches end sooner than their units could be sent.
        if offload.heavy_seconds and (await asyncio.wait([local], timeout=offload.heavy_seconds))[0]:
            return local.result()
        if not (problem := offload.problem):
            local.cancel()
            try:
                return await with_crew(partial(offload.answer, stream.config.entry.name, query, snapshot))
            except ClusterAway as error:
                problem, local = str(error), asyncio.create_task(with_crew(here))
        answer = await local
    finally:
        local.cancel()
        await asyncio.wait([local])
    notes = [*answer["notes"], f"This was searched locally, since the cluster is away: {problem}."]
    return replace(answer, envelope={**answer.envelope, "notes": notes})


class Standing:
    """A query whose watch is kept from one answer to the next."""

    def __init__(self, stream: Stream, query: Query, metrics: Metrics) -> None:
        self.query = query
        self._stream = stream
        self._metrics = metrics
        self._watch: Watch[Any, Any] = stream.kind.watch(query)
        self._turn = asyncio.Lock()
        self._latest: tuple[Snapshot[Any], Answer] | None = None

    def reset(self) -> None:
        """For when the stream has a new window."""
        self._watch, self._latest = self._stream.kind.watch(self.query), None

    async def answer(self) -> Answer:
        """The very same object as before, if nothing has changed."""
        async with self._turn:
            snapshot, now = await self._stream.snapshot(), clock.now()
            if self._latest and self._latest[0] is snapshot and not self.query.last:
                answer, way = self._latest[1], "unchanged"
            elif isinstance(self._stream, OffloadingStream) and type(self._watch) is Watch:  # it has no counters
                answer, way = await _search(self._stream, self.query.at(now), snapshot), "searched"
            else:
                watch = self._watch
                result = await with_crew(lambda crew: watch.refresh(snapshot, crew, now))
                answer = Answer.of(self._stream.config.entry.name, self.query.at(now), snapshot, result)
                way = result.way
            self._latest = snapshot, answer
            self._metrics.refreshes.labels(self._stream.name, way).inc()
            return answer
