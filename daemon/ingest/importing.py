"""Loading history into a stream: batches of decoded events, committed like any other input.

`trodden import` decodes the files itself. It gives the batches to a running daemon, or else to `OfflineImport`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from trodden.connectors.decoded import Decoded
from trodden.connectors.store.blocks import table_in
from trodden.connectors.store.database import FILE_NAME, locked, open_for_writing, refusing_damage
from trodden.connectors.store.event_log import BLOCK_EVENTS
from trodden.connectors.store.reader import screened
from trodden.core.events import concat_events
from trodden.daemon.config.load import StreamConfig
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.upkeep import Upkeep, run_turns
from trodden.daemon.ingest.writer import StoreWriter, StreamBatch
from trodden.daemon.runtime.metrics import Metrics


class Receipt(NamedTuple):
    """What became of one batch."""

    rejected: dict[str, int]
    in_future: int
    repeated: int
    """All repeats that the stream has found since it started. An empty batch brings this up to date."""


def in_blocks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup events into batches of a block each, which the store seals as it takes them."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting += [table] if table.num_rows else []
        while sum(part.num_rows for part in waiting) >= BLOCK_EVENTS:
            joined = concat_events(waiting)
            yield joined.slice(0, BLOCK_EVENTS)
            waiting = [joined.slice(BLOCK_EVENTS)] if joined.num_rows > BLOCK_EVENTS else []
    if waiting:
        yield concat_events(waiting)


async def take_batch(stream: Stream, commits: CommitQueue, body: bytes) -> Receipt:
    """Commit a batch in a running daemon."""
    if not body:
        await stream.snapshot()
        return Receipt({}, 0, stream.intake.repeated)
    decoded = screened(table_in(body), stream.kind, stream.config.settings, "import")
    await stream.caught_up()  # or the window's queue would fill, and hold up the commits of live input
    [result] = await commits.commit([StreamBatch(stream, decoded)])
    return Receipt(result.rejected, result.in_future, stream.intake.repeated)


class OfflineImport:
    """The daemon's way from a commit to the store and the window, for one stream, without the daemon."""

    def __init__(self, writer: StoreWriter, stream: Stream) -> None:
        self._writer, self._upkeep, self._stream = writer, Upkeep(writer), stream
        self._upkeep.load()

    @staticmethod
    @contextmanager
    def opened(state: Path, name: str, config: StreamConfig) -> Iterator["OfflineImport"]:
        with (
            locked(state),
            closing(open_for_writing(state)) as database,
            closing(Stream(name, config, Metrics())) as stream,
        ):
            with refusing_damage(state / FILE_NAME):
                loaded = OfflineImport(StoreWriter(database, [stream]), stream)
            yield loaded

    def take(self, events: pa.Table) -> Receipt:
        rejected, in_future = Counter[str](), 0
        if events.num_rows:
            [result] = self._writer.commit([StreamBatch(self._stream, Decoded(events))])
            rejected, in_future = result.rejected, result.in_future
        else:
            self._stream.snapshot_blocking()
            self._upkeep.hurry_checkpoints()
        while self._upkeep.is_due():
            run_turns(self._upkeep.maintaining())
        return Receipt(rejected, in_future, self._stream.intake.repeated)
