"""From a batch of messages to the events of each stream that takes their topics."""

from collections.abc import Sequence, Set

from trodden.connectors.decoded import Decoded, Message, Tally, merged
from trodden.daemon import clock
from trodden.daemon.ledger import Delivery
from trodden.daemon.stream import Stream


def deliveries_of(messages: list[Message], streams: Sequence[Stream], own_topics: Set[str]) -> list[Delivery]:
    deliveries, arrived = [], {message.topic for message in messages} - own_topics
    for stream in streams:
        if topics := set(filter(stream.decoder.matches, arrived)):
            taken = [message for message in messages if message.topic in topics]
            deliveries.append(Delivery(stream, _decoded(stream, taken)))
    return deliveries


def _decoded(stream: Stream, messages: list[Message]) -> Decoded:
    """A message that trips a fault of ours is rejected, or it would come again at every start."""
    try:
        return stream.decoder.decode(messages, clock.now())
    except MemoryError:
        raise
    except Exception as error:
        if half := len(messages) // 2:
            return merged([_decoded(stream, messages[:half]), _decoded(stream, messages[half:])])
        tally = Tally()
        tally.reject("undecodable", messages[0].topic, f"trodden failed on it: {error!r}", messages[0].payload)
        return tally.decoded()
