"""A broker on loopback for trying things out. It keeps nothing across a restart."""

from collections.abc import Iterator
from contextlib import contextmanager

from trodden.connectors.limits import MAX_MESSAGE_BYTES
from trodden.core.errors import UsageError


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    import iotcore

    # It drops the connection on a larger payload, where we could not count it.
    broker = iotcore.Broker(port, "127.0.0.1", max_payload_size=4 * MAX_MESSAGE_BYTES, max_inflight_count=1000)
    try:
        broker.start(timeout=60)
    except OSError:
        raise UsageError(f"port {port} is in use: set mqtt.url to the broker there, or mqtt.embedded_port") from None
    try:
        yield
    finally:
        broker.stop()
