"""Every change to the store and the windows, in the one order that loses nothing. All of it runs on one thread."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from trodden.connectors.decoded import Decoded
from trodden.connectors.store.stream import StoredStream, transaction
from trodden.core.repeats import repeat_dropper
from trodden.core.times import retention
from trodden.daemon import clock
from trodden.daemon.forgetting import erase, scrub
from trodden.daemon.gate import Admission, Gate
from trodden.daemon.health import log
from trodden.daemon.stream import Stream

_MERGES_A_TURN = 8
_HARMLESS_REPEATS = 100_000


@dataclass(frozen=True)
class Delivery:
    stream: Stream
    decoded: Decoded
    positions: Mapping[str, bytes | None] = field(default_factory=dict)
    """How far followed files have been read, with these events."""


@dataclass(frozen=True)
class Receipt:
    accepted: int
    rejected: Counter[str]
    in_future: int


class Ledger:
    def __init__(self, database: sqlite3.Connection, streams: Sequence[Stream]) -> None:
        self._database = database
        self._stored = {stream: StoredStream(database, stream.name) for stream in streams}
        self._gates: dict[Stream, Gate] = {}
        self._untidy = set(streams)
        self._distinct_at_least: Counter[Stream] = Counter()

    def load(self) -> None:
        """Everything is read, and so checked, before anything is deleted or added."""
        with transaction(self._database):
            for stream, stored in self._stored.items():
                stored.register(stream.config.entry.name)
                stream.load(stored.events(), stored.edge)
                if (newest := stream.latest.newest) is not None:  # the window may have been narrowed
                    stored.raise_edge(newest - stream.config.settings.window)
                self._set_gate(stream, Gate.of(stored, stream.config.settings))
                window = retention(stream.config.settings.window)
                log.info("%s: has %s events, and %s", stream.name, f"{stream.latest.events:,}", window)

    def positions(self, stream: Stream) -> dict[str, bytes]:
        return self._stored[stream].positions()

    def commit(self, deliveries: Sequence[Delivery]) -> list[Receipt]:
        """1. Store. 2. Commit to disk. 3. Hand to the windows. The caller acknowledges, as step 4."""
        gates = dict(self._gates)
        admissions: list[Admission] = []
        taken: Counter[Stream] = Counter()
        with transaction(self._database):
            for delivery in deliveries:
                stream = delivery.stream
                gates[stream], admission = self._store(stream, gates[stream], delivery.decoded.events, taken[stream])
                self._stored[stream].move_positions(delivery.positions)
                taken[stream] += admission.due.num_rows
                admissions.append(admission)
        receipts = []
        for delivery, admission in zip(deliveries, admissions, strict=True):
            stream, decoded, held = delivery.stream, delivery.decoded, admission.held.num_rows
            self._apply(stream, gates[stream], admission)
            receipts.append(Receipt(admission.due.num_rows + held, decoded.rejected + admission.rejected, held))
            stream.count(
                receipts[-1].accepted, receipts[-1].rejected, decoded.ignored, decoded.samples + admission.samples
            )
        return receipts

    def _store(self, stream: Stream, gate: Gate, events: pa.Table, taken: int = 0) -> tuple[Gate, Admission]:
        """`taken` events of this commit are not in the window yet."""
        timeless = "time" not in events.column_names or events["time"].null_count
        gate, admission = gate.admit(events, stream.room_for(taken + events.num_rows) - taken if timeless else 0)
        stored = self._stored[stream]
        stored.append(admission.due)
        stored.append(admission.held, held=True)
        if gate.horizon.edge > self._gates[stream].horizon.edge:
            stored.raise_edge(gate.horizon.edge)
        return gate, admission

    def _apply(self, stream: Stream, gate: Gate, admission: Admission) -> None:
        self._set_gate(stream, gate)
        self._untidy.add(stream)
        if admission.due.num_rows:
            stream.add(admission.due)

    def _set_gate(self, stream: Stream, gate: Gate) -> None:
        self._gates[stream], stream.in_future = gate, gate.held

    def has_chores(self) -> bool:
        """May be asked from any thread."""
        return bool(self._untidy) or any(map(self._is_due, self._stored))

    def do_chores(self) -> bool:
        """A bounded share of them, so that commits get their turn. Returns whether there was any."""
        due = list(filter(self._is_due, self._stored))
        for stream in due:
            self._release(stream)
        for stream in tuple(self._untidy):
            stored, horizon = self._stored[stream], self._gates[stream].horizon
            if groups := stored.untidy(horizon.edge, horizon.length // 10):
                with transaction(self._database):
                    for ids in groups[:_MERGES_A_TURN]:
                        stored.merge(ids, horizon.edge)
            else:
                self._drop_repeats(stream)
                self._untidy.discard(stream)
        return bool(due or self._untidy)

    def _drop_repeats(self, stream: Stream) -> None:
        """Once they may be half of the store, as when a followed file is published anew each night."""
        stored, known = self._stored[stream], self._distinct_at_least
        count = stored.count()

        def is_bloated() -> bool:
            return count > 2 * known[stream] + _HARMLESS_REPEATS

        if is_bloated():
            snapshot = stream.settled()
            known[stream] = count if snapshot.crowded else snapshot.events
        if is_bloated():
            with transaction(self._database):
                stored.rewrite(repeat_dropper())
            known[stream] = stored.count()

    def _is_due(self, stream: Stream) -> bool:
        return self._gates[stream].next_due <= clock.latest_due(stream.config.settings)

    def _release(self, stream: Stream) -> None:
        """What is still not due goes back, whatever the limit on held events is by now."""
        stored, gate = self._stored[stream], self._gates[stream]
        with transaction(self._database):
            events = stored.take_held(max(gate.next_due, clock.latest_due(gate.settings)))
            held, next_due = stored.held()
            gate, admission = self._store(stream, replace(gate, held=-events.num_rows, next_due=next_due), events)
        self._apply(stream, replace(gate, held=held + admission.held.num_rows), admission)
        stream.count(0, admission.rejected, Counter(), admission.samples)

    def probe(self) -> None:
        """Write about as much as a commit does, and take it back."""
        with transaction(self._database):
            self._database.execute("REPLACE INTO positions VALUES ('', '', zeroblob(65536))")
        with transaction(self._database):
            self._database.execute("DELETE FROM positions WHERE stream = ''")

    def forget(self, stream: Stream, identity: str) -> int:
        stored, erased = self._stored[stream], erase(self._database, stream.name, identity)
        self._set_gate(stream, Gate.of(stored, stream.config.settings))
        stream.load(stored.events(), stored.edge)
        stream.drop_rejections()  # all of them: rejected input may spell an id in any way
        scrub(self._database)
        return erased
