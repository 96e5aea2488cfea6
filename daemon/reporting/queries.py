"""A stream's searches, standing queries and predictions, run off the event loop."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from trodden.core.executor import SearchExecutor
from trodden.core.options.common import Query
from trodden.core.prediction.history import History
from trodden.core.prediction.options import NextQuery
from trodden.core.prediction.predict import predict
from trodden.core.standing import StandingQuery
from trodden.core.window.snapshot import Extract, Snapshot
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.output.answer import Answer, answer_to
from trodden.daemon.output.formats import Tiles
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.metrics import Metrics

T = TypeVar("T")
Search = Callable[[str, Query, Snapshot[Any]], Coroutine[Any, Any, Answer]]
"""Answers a query about a snapshot of the named kind, in this process or elsewhere."""
_KEEP_UP_SECONDS = 3600
_THREADS = ThreadPoolExecutor(8, "predict")  # kept, since starting one takes as long as a prediction


async def with_executor(work: Callable[[SearchExecutor], T], threads: ThreadPoolExecutor | None = None) -> T:
    """Run a search on a new thread, or on one of `threads`. Cancelling it stops its kernels, and waits for them."""
    executor, pool = SearchExecutor(), threads or ThreadPoolExecutor(1, "query")
    job = asyncio.wrap_future(pool.submit(work, executor))
    if not threads:
        pool.shutdown(wait=False)
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        executor.stop()
        with suppress(Exception):
            await job  # whatever the search holds, such as counters or a place in a pool, is free only after this
        raise


async def search_here(kind: str, query: Query, snapshot: Snapshot[Any]) -> Answer:
    return await with_executor(partial(answer_to, kind, query, snapshot))


class PredictionService:
    """Answers `next`. For an hour after a question it indexes new events as they come, to keep the next one quick."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._asked = 0.0
        self._keeping_up: asyncio.Task[None] | None = None

    async def answer(self, question: NextQuery, query: Query) -> dict[str, Any]:
        snapshot = await self._stream.snapshot()
        answer = await with_executor(partial(predict, self._stream.kind.name, snapshot, question, query), _THREADS)
        self._asked = time.monotonic()
        if not self._keeping_up or self._keeping_up.done():
            self._keeping_up = asyncio.create_task(self._keep_up())
        return answer

    async def _keep_up(self) -> None:
        stream, throttle = self._stream, clock.Throttle(factor=3, longest=60)
        with suppress(Exception):  # the next question meets the same fault, and reports it
            while await stream.committed.wait() and time.monotonic() < self._asked + _KEEP_UP_SECONDS:
                stream.committed.clear()
                with throttle.timed():
                    snapshot = await stream.snapshot()
                    await asyncio.wrap_future(_THREADS.submit(History, stream.kind.name, snapshot, SearchExecutor(1)))
                await asyncio.sleep(throttle.rest)


class LiveQuery:
    """A stream's `StandingQuery`, with a lock, a metric, and the daemon's choice of where a search runs."""

    def __init__(self, stream: Stream, query: Query, search: Search, tiles: Tiles, metrics: Metrics) -> None:
        self.stream, self.query = stream, query
        self._search, self._tiles, self._metrics = search, tiles, metrics
        self._turn = asyncio.Lock()
        self._standing = StandingQuery(stream.kind, query)
        self._answer: Answer | None = None

    def reset(self) -> None:
        """Drop the counters and the last answer, for when the stream has a new window."""
        self._standing, self._answer = StandingQuery(self.stream.kind, self.query), None

    async def answer_without_events(self) -> Answer:
        """Return what the query gives for an empty window."""
        nothing = Extract.empty(self.stream.config.settings)
        return await search_here(self.stream.kind.name, self.query.at(clock.now()), nothing)

    async def answer(self) -> Answer:
        """Return the current answer: the very same object as before, if nothing has changed."""
        async with self._turn:
            snapshot, query = await self.stream.snapshot(), self.query.at(clock.now())
            standing, kind, answer = self._standing, self.stream.kind.name, self._answer
            if not (answer and (result := standing.unchanged(snapshot, query))):
                counting = partial(standing.count, snapshot, query)
                if result := await with_executor(counting) if standing.has_counters else None:
                    answer = Answer.of(kind, query, snapshot, result)
                else:
                    answer = await self._search(kind, query, snapshot)
                    result = standing.keep(snapshot, query, answer.result)
                answer = replace(answer, tiles=self._tiles, source=self.stream.name)
            if standing is self._standing:
                self._answer = answer
            self._metrics.refreshes.labels(self.stream.name, result.refreshed_by).inc()
            return answer
