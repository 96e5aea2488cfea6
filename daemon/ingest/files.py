"""Reading a stream's files as they grow."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from trodden.connectors.decoded import doubt_of_zone
from trodden.connectors.formats.source import files_matching
from trodden.connectors.positions import is_of_first_release
from trodden.connectors.tail import Followed, Follower
from trodden.core.events import concat_events
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.writer import StreamBatch
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import log

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60
_WAITS = "has no line break. It is read when it gets one, or when the file has stopped changing."


async def follow_files(stream: Stream, commits: CommitQueue) -> None:
    for pattern in stream.config.files:
        with suppress(OSError):  # the follower reports that
            if not await asyncio.to_thread(files_matching, pattern):
                log.info("%s: no file matches %s yet", stream.name, pattern)
    while True:
        try:
            await _follow(stream, commits)
        except Exception:  # other streams, and this one's other sources, go on
            log.exception("%s: following files failed, and starts again in %d s", stream.name, _RETRY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)


async def _follow(stream: Stream, commits: CommitQueue) -> None:
    positions = await commits.call(commits.writer.positions, stream)
    newest = (await stream.snapshot()).newest if any(map(is_of_first_release, positions.values())) else None
    follower = Follower(stream.config.files, stream.kind, stream.config.settings, positions, newest)
    throttle, doubt = clock.Throttle(factor=200, longest=10), None
    while True:
        changes = follower.poll(clock.now())
        followed, spent = await asyncio.to_thread(_first_of, changes)
        throttle.charge(0 if followed else spent)
        while followed:
            for note in followed.decoded.notes:
                log.info("%s: %s", stream.name, note)
            if not doubt and (doubt := doubt_of_zone(followed.decoded, stream.config.query({}))):
                log.warning("%s: %s", stream.name, doubt)
            if followed.retracted:
                log.info("%s: a line went on after it had been read, so its first reading is taken back", stream.name)
                await commits.retract(stream, concat_events(list(followed.retracted)))
            await commits.commit_with_retry([StreamBatch(stream, followed.decoded, followed.positions)])
            followed = await asyncio.to_thread(next, changes, None)
        _show_holdups(stream, follower)
        await asyncio.sleep(max(_POLL_SECONDS, throttle.rest))


def _first_of(changes: Iterator[Followed]) -> tuple[Followed | None, float]:
    """Return the first change and the CPU time spent, which among thousands of files is too much for twice a second."""
    started = time.thread_time()
    return next(changes, None), time.thread_time() - started


def _show_holdups(stream: Stream, follower: Follower) -> None:
    refused = {f"file:{path}": cause for path, cause in follower.refused().items()}
    waiting = {f"waiting:{path}": f"The last row of {path} {_WAITS}" for path in follower.waiting()}
    for key in {notice["key"] for notice in stream.notices.current()} - refused.keys() - waiting.keys():
        if key.startswith(("file:", "waiting:")):
            stream.notices.clear(key)
    for key, cause in refused.items():
        stream.notices.post(key, cause, "error")
    for key, text in waiting.items():
        stream.notices.post(key, text, "info", log=False)  # a busy log has such a row at most looks
