"""The commit: how events reach the store and the windows, in the one order that loses nothing.

The steps are in `StoreWriter.commit`:

1. Admit: sort the events into due, held until due, and rejected.
2. Store them, with the positions of the files that they came from.
3. Commit to disk, with a sync.
4. Hand the due events to their windows.
5. Acknowledge. This is the caller's step, once `CommitQueue.commit` has returned. There are four callers:
   `MqttConsumer` (ingest/mqtt.py) sends the PUBACKs, `Posts` (ingest/posts.py) replies to
   each POST, `follow_files` (ingest/files.py) reads on, and `take_batch` (ingest/importing.py) answers `import`.

A crash before step 3 has ended stores nothing, and the input comes again. After it, the next start reads the events
from the store, and input that comes again is a repeat.
"""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from trodden.connectors.decoded import Decoded
from trodden.connectors.store.database import transaction
from trodden.connectors.store.event_log import EventLog, SetAside
from trodden.core.arrays import Ints
from trodden.daemon.ingest.admission import Admission, AdmissionPolicy, held_back_text
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.runtime import clock


@dataclass(frozen=True)
class StreamBatch:
    stream: Stream
    decoded: Decoded
    positions: Mapping[str, bytes | None] = field(default_factory=dict)
    """How far followed files have been read, with these events."""
    set_aside: SetAside | None = None
    """A message to keep undecoded."""
    counts_repeats: bool = False
    """The window must then take these events alone and at once, where it would rather gather more."""


@dataclass(frozen=True)
class CommitResult:
    accepted: int
    """The events that count, and those `in_future` that will."""
    rejected: Counter[str]
    in_future: int
    exceptions: list[tuple[str, Ints]]
    """As in `Admission`."""
    repeats: tuple[Future[int], Future[int]] | None
    """If they are counted, the stream's repeats before this batch and after it."""


class StreamWriter:
    """One stream's part of the store, and what is known of it between commits."""

    policy: AdmissionPolicy
    """Set when the store is loaded."""

    def __init__(self, database: sqlite3.Connection, stream: Stream) -> None:
        self.stream, self.stored = stream, EventLog(database, stream.name)
        self.is_compact = False
        self._recounts = clock.Throttle(factor=50, longest=60)

    def hand_over(self, policy: AdmissionPolicy, admission: Admission) -> int:
        """Give the window what has been committed, and return how many of those events count."""
        self.set_policy(policy)
        self.is_compact = False
        counted: int = admission.due.num_rows
        if counted:
            counted -= admission.reject_pushed_out(self.stream.add(admission.due))
        if admission.rejected:
            self.stream.intake.count_rejected(admission.rejected, admission.samples)
        if admission.pin:
            self.tell_of_held_back(may_skip=True)
        return counted

    def set_policy(self, policy: AdmissionPolicy) -> None:
        self.policy = policy
        self.stream.intake.set_in_future(policy.in_future)

    def read_policy(self) -> AdmissionPolicy:
        self.set_policy(AdmissionPolicy.of(self.stored, self.stream.config.settings))
        return self.policy

    def tell_of_held_back(self, *, may_skip: bool = False) -> None:
        """Keep the notice about pinned events. Counting them reads the store, so a frequent caller lets it rest."""
        if may_skip and self._recounts.rest:
            return
        policy, notices = self.policy, self.stream.notices
        with self._recounts.timed():
            count = policy.pins and self.stored.count_between(policy.deletion_edge, policy.retention.edge)
        if count:
            is_new = all(notice["key"] != "held_back" for notice in notices.current())
            notices.post("held_back", held_back_text(count, max(policy.pins).until), log=is_new)
        else:
            notices.clear("held_back")

    def read_set_aside(self) -> None:
        stream = self.stream
        stream.set_aside = frozenset((found.topic, found.payload) for found in self.stored.set_aside())
        if count := len(stream.set_aside):
            messages = "1 message is" if count == 1 else f"{count:,} messages are"
            cause = "set aside, since the daemon kept dying while it decoded them; see `trodden set-aside`"
            stream.notices.post("set_aside", f"{messages} {cause}", "error")
        else:
            stream.notices.clear("set_aside")


class StoreWriter:
    """Belongs to the store's thread."""

    def __init__(self, database: sqlite3.Connection, streams: Sequence[Stream]) -> None:
        self.database = database
        self.streams = {stream: StreamWriter(database, stream) for stream in streams}

    def positions(self, stream: Stream) -> dict[str, bytes]:
        return self.streams[stream].stored.positions()

    def commit(self, batches: Sequence[StreamBatch]) -> list[CommitResult]:
        """Take steps 1 to 4 for these batches. If it fails before step 4, nothing has changed."""
        policies = {stream: own.policy for stream, own in self.streams.items()}
        admissions: list[Admission] = []
        not_yet_in_window: Counter[Stream] = Counter()
        with transaction(self.database):
            for batch in batches:
                stream, events, stored = batch.stream, batch.decoded.events, self.streams[batch.stream].stored
                # 1. Admit.
                room = stream.room_for_timeless(events, not_yet_in_window[stream])
                policies[stream], admission = policies[stream].admit(events, room)
                not_yet_in_window[stream] += admission.due.num_rows
                admissions.append(admission)
                # 2. Store.
                admission.store(stored)
                stored.move_positions(policies[stream].tombstones.storable(batch.positions))
                if batch.set_aside:
                    stored.add_set_aside(batch.set_aside)
        # 3. The end of the block above has committed to disk.
        results = []
        for batch, admission in zip(batches, admissions, strict=True):
            # 4. Hand to the window.
            stream, in_future = batch.stream, admission.in_future
            before = stream.repeats_so_far() if batch.counts_repeats else None
            accepted = self.streams[stream].hand_over(policies[stream], admission) + in_future.num_rows
            repeats = (before, stream.repeats_so_far()) if before else None
            stream.intake.count(batch.decoded, accepted, in_future)
            rejected = batch.decoded.rejected + admission.rejected
            results.append(CommitResult(accepted, rejected, in_future.num_rows, admission.exceptions, repeats))
            if batch.set_aside:
                self.streams[stream].read_set_aside()
        return results

    def probe(self) -> None:
        """Write about as much as a commit does, and take it back."""
        with transaction(self.database):
            self.database.execute("REPLACE INTO positions VALUES ('', '', zeroblob(65536))")
        with transaction(self.database):
            self.database.execute("DELETE FROM positions WHERE stream = ''")
