"""Searches, off the event loop. Cancelling one stops its kernels."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from trodden.core.crew import Crew
from trodden.core.query import Query
from trodden.core.snapshot import Snapshot
from trodden.core.watch import Watch
from trodden.daemon import clock
from trodden.daemon.answer import Answer
from trodden.daemon.asking import answer_to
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


Search = Callable[[str, Query, Snapshot[Any]], Coroutine[Any, Any, Answer]]
"""Answers a query about a snapshot of the named kind, in this process or elsewhere."""


async def search_here(kind: str, query: Query, snapshot: Snapshot[Any]) -> Answer:
    return await with_crew(partial(answer_to, kind, query, snapshot))


class Standing:
    """A query whose watch is kept from one answer to the next."""

    def __init__(self, stream: Stream, query: Query, search: Search, metrics: Metrics) -> None:
        self.stream, self.query = stream, query
        self._search, self._metrics = search, metrics
        self._watch: Watch[Any, Any] = stream.kind.watch(query)
        self._turn = asyncio.Lock()
        self._latest: tuple[Snapshot[Any], Answer] | None = None

    def reset(self) -> None:
        """For when the stream has a new window."""
        self._watch, self._latest = self.stream.kind.watch(self.query), None

    async def answer(self) -> Answer:
        """The very same object as before, if nothing has changed."""
        async with self._turn:
            snapshot, now = await self.stream.snapshot(), clock.now()
            if self._latest and self._latest[0] is snapshot and not self.query.last:
                answer, way = self._latest[1], "unchanged"
            elif type(self._watch) is Watch:  # it has no counters
                answer, way = await self._search(self.stream.kind.name, self.query.at(now), snapshot), "searched"
            else:
                watch = self._watch
                result = await with_crew(lambda crew: watch.refresh(snapshot, crew, now))
                answer = Answer.of(self.stream.kind.name, self.query.at(now), snapshot, result)
                way = result.way
            self._latest = snapshot, answer
            self._metrics.refreshes.labels(self.stream.name, way).inc()
            return answer
