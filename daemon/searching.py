"""Searches, off the event loop. Cancelling one stops its kernels."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from trodden.core.crew import Crew
from trodden.core.query import Query
from trodden.core.result import Result
from trodden.core.snapshot import Snapshot
from trodden.core.watch import Watch
from trodden.daemon import clock
from trodden.daemon.answer import Answer
from trodden.daemon.metrics import Metrics
from trodden.daemon.stream import Stream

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


async def search(stream: Stream, query: Query) -> Answer:
    snapshot, query = await stream.snapshot(), query.at(clock.now())
    return _answer(stream, query, snapshot, await with_crew(lambda crew: stream.kind.ask(snapshot, query, crew)))


def _answer(stream: Stream, query: Query, snapshot: Snapshot[Any], result: Result) -> Answer:
    return Answer.of(stream.config.entry.name, query, snapshot, result)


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
            else:
                watch = self._watch
                result = await with_crew(lambda crew: watch.refresh(snapshot, crew, now))
                answer, way = _answer(self._stream, self.query.at(now), snapshot, result), result.way
                self._latest = snapshot, answer
            self._metrics.refreshes.labels(self._stream.name, way).inc()
            return answer
