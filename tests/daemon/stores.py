"""A daemon's store and streams in this process, with no server and no event loop."""

import json
from contextlib import ExitStack, closing

import pytest

from trodden.connectors.store.database import locked, open_for_writing
from trodden.connectors.store.event_log import EventLog
from trodden.connectors.store.forgotten import Forgotten
from trodden.daemon.cli.commands import trodden
from trodden.daemon.config.load import load_config
from trodden.daemon.ingest.forgetting import Erasure
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.upkeep import Upkeep, run_turns
from trodden.daemon.ingest.writer import StoreWriter, StreamBatch
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.metrics import Metrics


class Ingest:
    def __init__(self, folder):
        self.folder, self._resources = folder, ExitStack()

    def configure(self, config):
        self.stop()
        (self.folder / "config.toml").write_text(config)

    def start(self, config):
        self.configure(config)
        loaded, enter = load_config(self.folder / "config.toml"), self._resources.enter_context
        enter(locked(loaded.state))
        self.database, metrics = enter(closing(open_for_writing(loaded.state))), Metrics()
        self.streams = {name: enter(closing(Stream(name, one, metrics))) for name, one in loaded.streams.items()}
        self.writer = StoreWriter(self.database, list(self.streams.values()))
        self.upkeep = Upkeep(self.writer)
        self.orphans = self.upkeep.load()
        self.maintain()
        return self

    def stop(self):
        self._resources.close()

    def maintain(self):
        while self.upkeep.is_due():
            run_turns(self.upkeep.maintaining())

    def post(self, events, name="s", **more):
        """Return the accepted count and the rejected ones."""
        stream = self.streams[name]
        decoded = stream.decoder.decode_body(json.dumps(events).encode(), "application/json", clock.now())
        [result] = self.writer.commit([StreamBatch(stream, decoded, **more)])
        return result.accepted, result.rejected

    def forget(self, *ids, name="s", tag=None, between_turns=lambda: None):
        erasure = Erasure(self.database, name, Forgotten.of(ids, tag))
        for work in self.upkeep.forgetting(erasure):
            if work:
                work()
            between_turns()
        return erasure.erased

    def command(self, *arguments):
        trodden.main([*arguments, str(self.folder / "config.toml")], standalone_mode=False)

    def events(self, name="s"):
        return self.streams[name].snapshot_blocking().events

    def stored(self, name="s"):
        self.maintain()
        return EventLog(self.database, name).count()

    def notice(self, key, name="s"):
        return next((found["text"] for found in self.streams[name].notices.current() if found["key"] == key), None)

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in (self.folder / "state").rglob("*") if path.is_file())


@pytest.fixture
def ingest(tmp_path):
    made = Ingest(tmp_path)
    yield made
    made.stop()
