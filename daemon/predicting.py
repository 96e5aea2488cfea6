"""Predictions for a running stream."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from trodden.core.crew import Crew
from trodden.core.prediction.history import History
from trodden.core.prediction.options import NextQuery
from trodden.core.prediction.predict import predict
from trodden.core.query import Query
from trodden.daemon.stream import Stream

_KEEP_UP_SECONDS = 3600
_REST_FACTOR = 3
_THREADS = ThreadPoolExecutor(8, "predict")  # kept, since starting one takes as long as a prediction


class Predictor:
    """After a question it keeps up with new events for a while, so that the next one need not wait for their trips."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._asked = 0.0
        self._keeping_up: asyncio.Task[None] | None = None

    async def answer(self, question: NextQuery, query: Query) -> dict[str, Any]:
        snapshot = await self._stream.snapshot()
        job = _THREADS.submit(predict, self._stream.kind.name, snapshot, question, query, Crew())
        answer = await asyncio.wrap_future(job)
        self._asked = time.monotonic()
        if not self._keeping_up or self._keeping_up.done():
            self._keeping_up = asyncio.create_task(self._keep_up())
        return answer

    async def _keep_up(self) -> None:
        stream = self._stream
        with suppress(Exception):  # the next question meets the same fault, and reports it
            while await stream.committed.wait() and (started := time.monotonic()) < self._asked + _KEEP_UP_SECONDS:
                stream.committed.clear()
                await asyncio.wrap_future(_THREADS.submit(History, stream.kind.name, await stream.snapshot(), Crew(1)))
                await asyncio.sleep(_REST_FACTOR * (time.monotonic() - started))
