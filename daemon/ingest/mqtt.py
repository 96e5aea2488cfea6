"""Consumes MQTT: stays subscribed, hands each message to the streams that take its topic, and acknowledges it once
it is committed. It also keeps what an operator should know about the broker.
"""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from aiomqtt import MqttError

from trodden.connectors.decoded import Decoded, Message, Rejections, merged
from trodden.connectors.mqtt.client import NEVER_EXPIRES, Connection, Dismissed, cause_of, connect
from trodden.connectors.mqtt.inbox import GATHER_SECONDS, MessageBatch
from trodden.connectors.mqtt.options import Broker, MqttOptions, Session
from trodden.connectors.mqtt.overflow import DEFAULT_QUEUE, OverflowDetector
from trodden.connectors.mqtt.reports import ReportPublisher
from trodden.connectors.mqtt.topics import Topics, cover, is_shared
from trodden.core.times import iso
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.crash_guard import CrashGuard
from trodden.daemon.ingest.stream import Stream
from trodden.daemon.ingest.writer import StreamBatch
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.health import Health, log
from trodden.daemon.runtime.metrics import Metrics

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_SETTLED_SECONDS = 2 * _LONGEST_PAUSE
_RESUBSCRIBE_SECONDS = 5
_FINISH_SECONDS = 30
_BACKLOG_PAUSE_SECONDS = 1
_EARLIER_SUBSCRIPTION = "an earlier subscription"
_LONGER_QUEUE = (
    "Give it a longer queue: max_queued_messages 10000000 in Mosquitto, max_mqueue_len in EMQX, "
    "max-queue-size in HiveMQ."
)


class MqttConsumer:
    def __init__(
        self,
        options: MqttOptions,
        broker: Broker,
        session: Session,
        guard: CrashGuard,
        streams: Sequence[Stream],
        commits: CommitQueue,
        health: Health,
        metrics: Metrics,
    ) -> None:
        self._broker, self._session, self._client_id = broker, session, options.client_id or session.client_id
        self._streams, self._commits, self._health, self._metrics = streams, commits, health, metrics
        self._guard = guard
        self._filters = cover(topic for stream in streams for topic in stream.decoder.filters)
        self._subscriptions = {topic_filter: Topics([topic_filter]) for topic_filter in self._filters}
        self._connection: Connection | None = None
        self._connected = asyncio.Event()
        self._handling = asyncio.Lock()
        self._reports = ReportPublisher(broker, self._client_id, self._warn)
        self._warned: set[str] = set()
        self._messages = self._own_reports = self._dropped = 0
        self._unmatched: Counter[str] = Counter()
        self.status_topic = self._reports.status_topic
        self.own_topics = {self.status_topic}
        """The topics of our reports, which are no events even where a stream's topics match them."""
        health.waiting("broker", f"connecting to {broker.address}")

    def status(self) -> dict[str, object]:
        """Return the counts since the start. No received topic is in them, since it may name a person."""
        return {
            "address": self._broker.address,
            "connected": self._connection is not None,
            "messages": self._messages,
            "own_reports": self._own_reports,
            "unmatched": dict(self._unmatched),
            "dropped": self._dropped,
        }

    async def connection(self) -> Connection:
        """Return the connection for events, which is another after each break. Raises ConnectionError."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connected.wait(), 2)
        if not self._connection:
            raise ConnectionError("there is no connection to the broker")
        return self._connection

    async def publish(self, reports: Mapping[str, bytes]) -> None:
        """Publish reports by topic. Raises ConnectionError with the cause."""
        await self._reports.publish_all(reports, await self.connection())

    async def tell_status(self) -> None:
        """Keep `status_topic` online until the daemon ends. Raises ConnectionError."""
        await self._reports.tell_status(await self.connection())

    async def finish(self) -> None:
        """Take no further batch, so that a clean stop leaves none committed but unacknowledged."""
        if self._commits.is_writable:
            await asyncio.sleep(1.5 * GATHER_SECONDS)  # what is being gathered at QoS 0 would not come again
            with suppress(TimeoutError):
                await asyncio.wait_for(self._handling.acquire(), _FINISH_SECONDS)

    async def run(self) -> None:
        try:
            await self._stay_connected()
        finally:
            await self._reports.close()

    async def _stay_connected(self) -> None:
        pause, short_lives = _FIRST_PAUSE, 0
        while True:
            connected_at = None
            try:
                async with connect(self._broker, self._client_id, persistent=True) as connection:
                    connected_at = time.monotonic()
                    await self._consume(connection, steady=short_lives < 2)
            except MqttError as error:
                problem = f"lost the connection: {cause_of(error)}"
                if connected_at is None:
                    problem, short_lives = f"cannot connect to {self._broker.address}: {cause_of(error)}", 0
                elif time.monotonic() - connected_at > _SETTLED_SECONDS:
                    pause, short_lives = _FIRST_PAUSE, 0
                elif (short_lives := short_lives + 1) > 1 and _may_be_takeover(error):
                    problem = f"the connection keeps being closed; is another client using the id {self._client_id}?"
                self._health.failed("broker", problem)
                self._metrics.broker_failures.inc()
            await asyncio.sleep(pause * random.uniform(0.7, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _consume(self, connection: Connection, steady: bool) -> None:
        await self._check_session(connection)
        overflow = OverflowDetector(resumed=connection.session_present)
        self._connection = connection
        self._metrics.broker_connected.set(1)
        subscribing = asyncio.create_task(self._subscribe(connection, steady))
        try:
            while True:
                batch = await self._next_batch(connection, overflow)
                async with self._handling:
                    await self._handle(batch.messages)
                    connection.acknowledge(batch)
        finally:
            subscribing.cancel()
            self._connection = None
            self._connected.clear()
            self._metrics.broker_connected.set(0)
            self._metrics.broker_subscribed.set(0)

    async def _handle(self, messages: list[Message]) -> None:
        """Commit the events of a batch, and count the messages that no stream takes."""
        stream_batches, own_reports, unmatched = await asyncio.to_thread(self._dispatch, messages)
        if stream_batches:
            await self._commits.commit_with_retry(stream_batches)
        self._messages += len(messages)
        self._own_reports += own_reports
        self._metrics.messages.inc(len(messages))
        if unmatched:
            self._unmatched += unmatched
            self._metrics.messages_unmatched.inc(unmatched.total())
            sources = ", ".join(f"{count:,} through {source}" for source, count in self._unmatched.items())
            advice = "If they are events, widen a stream's topics."
            self._warn("unmatched", f"Messages came on topics that no stream takes: {sources}. {advice}")

    def _dispatch(self, messages: list[Message]) -> tuple[list[StreamBatch], int, Counter[str]]:
        """Return each stream's events, the number of our own reports, and the other messages by subscription."""
        counts = Counter([message.topic for message in messages])
        own_reports = sum(counts.pop(topic) for topic in list(counts) if topic in self.own_topics)
        stream_batches: list[StreamBatch] = []
        left = set(counts)
        for stream in self._streams:
            if topics := set(filter(stream.decoder.matches, counts)):
                taken = [message for message in messages if message.topic in topics]
                stream_batches += self._guard.decode(stream, taken, _decoded)
                left -= topics
        unmatched: Counter[str] = Counter()
        for topic in left:
            sources = (name for name, pattern in self._subscriptions.items() if pattern.match(topic) is not None)
            unmatched[next(sources, _EARLIER_SUBSCRIPTION)] += counts[topic]
        return stream_batches, own_reports, unmatched

    async def _next_batch(self, connection: Connection, overflow: OverflowDetector) -> MessageBatch:
        """Wait for a batch, and warn of any sign in it that the broker loses messages."""
        pause = asyncio.get_running_loop().call_later(_BACKLOG_PAUSE_SECONDS, self._end_backlog, overflow)
        try:
            batch = await connection.next_batch()
        finally:
            pause.cancel()
        if dropped := overflow.count_dropped(batch.ids):
            self._dropped += dropped
            self._metrics.broker_dropped.inc(dropped)
            self._warn("queue", f"The broker has dropped at least {self._dropped:,} messages. {_LONGER_QUEUE}")
        if len(batch.ids) < len(batch.messages) and "qos" not in self._warned:
            advice = "Have devices publish at QoS 1."
            self._warn("devices", f"Some messages come at QoS 0, and those are lost in a crash or a stop. {advice}")
        self._warn("shared", None)
        return batch

    def _end_backlog(self, overflow: OverflowDetector) -> None:
        if overflow.end_backlog():
            self._warn(
                "backlog",
                f"At {iso(clock.now() // 10**6 * 10**6)} the broker's backlog was exactly {DEFAULT_QUEUE:,} messages, "
                f"the usual default limit, so it has probably dropped the rest. {_LONGER_QUEUE}",
                again=True,
            )

    async def _check_session(self, connection: Connection) -> None:
        """Warn if the broker has forgotten our session, or will. One that never keeps any raises the alarm once."""
        session, expiry, warning = self._session, connection.limits.session_expiry, None
        if session.filters and not connection.session_present and expiry and session.is_kept is not False:
            log.warning("broker: it had forgotten our session, so what was published meanwhile is lost")
            self._metrics.broker_sessions_lost.inc()
        if session.filters and session.is_kept != (is_kept := session.is_kept or connection.session_present):
            session.is_kept = is_kept
            with suppress(OSError):  # at worst the alarm is raised again
                await asyncio.to_thread(session.save, session.filters)
        if not expiry or session.is_kept is False:
            warning = "The broker keeps no session for us, so what is published while we are away is lost."
        elif expiry != NEVER_EXPIRES:
            warning = (
                f"The broker keeps our session for only {timedelta(seconds=expiry)} after a disconnect, so a longer "
                "stop loses messages. Raise its limit on session expiry."
            )
        self._warn("session", warning)

    async def _subscribe(self, connection: Connection, steady: bool) -> None:
        while problem := await self._set_subscriptions(connection):
            self._health.failed("broker", problem)
            await asyncio.sleep(_RESUBSCRIBE_SECONDS)
        self._metrics.broker_subscribed.set(1)
        if not steady:  # two clients with one id would otherwise both look well, in turns
            await asyncio.sleep(_SETTLED_SECONDS)
        self._health.fine("broker")

    async def _set_subscriptions(self, connection: Connection) -> str | None:
        """Make the subscriptions those of the config, and return what went wrong.

        New ones come first, so that a topic in both the old and the new filters is never without one.
        """
        outdated = sorted(set(self._session.filters) - set(self._filters))
        try:
            if self._session.filters != self._filters:
                await asyncio.to_thread(self._session.save, self._filters + outdated)
            refused = await connection.subscribe_all(self._filters)
            if outdated:
                await connection.unsubscribe_all(outdated)
                await asyncio.to_thread(self._session.save, self._filters)
        except (MqttError, OSError) as error:
            return f"cannot subscribe: {error}"
        finally:
            if not connection.is_closed:
                self._connected.set()  # only now, since reports need to know which QoS the broker grants
        only_qos_0 = "The broker grants only QoS 0, so messages are lost in a crash or a stop."
        self._warn("qos", only_qos_0 if connection.grants_qos_0 else None)
        if not (connection.limits.are_announced or self._messages) and any(map(is_shared, self._filters)):
            self._warn("shared", "Nothing has come yet. This MQTT 3.1.1 broker may have no shared subscriptions.")
        reasons = ", ".join(f"{topic_filter} ({reason})" for topic_filter, reason in refused.items())
        return reasons and f"it refuses a subscription to {reasons}"

    def _warn(self, subject: str, sentence: str | None, *, again: bool = False) -> None:
        """Show a notice about the broker, or withdraw it. Its counts may change, so it is logged only at first."""
        if sentence:
            self._health.notices.post(f"broker:{subject}", sentence, log=again or subject not in self._warned)
            self._warned.add(subject)
        else:
            self._health.notices.clear(f"broker:{subject}")
            self._warned.discard(subject)


def _may_be_takeover(error: MqttError) -> bool:
    return not isinstance(error, Dismissed) or str(error).startswith("Session taken over")


def _decoded(stream: Stream, messages: list[Message]) -> Decoded:
    """Decode messages. One that trips a fault of ours is rejected, or it would come again at every start."""
    try:
        return stream.decoder.decode(messages, clock.now())
    except MemoryError:
        raise
    except Exception as error:
        if half := len(messages) // 2:
            return merged([_decoded(stream, messages[:half]), _decoded(stream, messages[half:])])
        rejections = Rejections()
        rejections.reject("undecodable", messages[0].topic, f"trodden failed on it: {error!r}", messages[0].payload)
        return rejections.decoded()
