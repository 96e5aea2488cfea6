"""Publishing many messages, for `replay` and the demo."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import islice

from aiomqtt import MqttError

from trodden.connectors.mqtt.client import Connection, cause_of, connect
from trodden.connectors.mqtt.options import Broker

_AT_ONCE = 200


class Publisher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Topics and payloads, in order. Returns when the broker has them all."""
        remaining = iter(messages)
        while some := list(islice(remaining, _AT_ONCE)):
            sends = [self._connection.send(topic, payload) for topic, payload in some]
            for failure in filter(None, await asyncio.gather(*sends, return_exceptions=True)):
                raise failure


@asynccontextmanager
async def publisher(broker: Broker) -> AsyncIterator[Publisher]:
    try:
        async with connect(broker, f"trodden{secrets.token_hex(8)}", persistent=False) as connection:
            yield Publisher(connection)
    except MqttError as error:
        raise ConnectionError(f"cannot publish to {broker.address}: {cause_of(error)}") from None
