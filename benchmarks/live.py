"""What the benchmarks of the running daemon share. They need Linux, and Mosquitto on PATH."""

import math
import signal
import socket
import struct
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random

from benchmarks.measure import Cost
from tests.processes import Daemon, Mosquitto


@contextmanager
def running(scratch, config, **options):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        daemon = Daemon(Path(folder), config, **options).start()
        try:
            yield daemon
        finally:
            daemon.stop(signal.SIGKILL)


@contextmanager
def mosquitto(scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        broker = Mosquitto(Path(folder)).start(Mosquitto.ROOMY.replace("persistence true", ""))
        try:
            yield broker
        finally:
            broker.stop(signal.SIGKILL)


def cpu_seconds(process):
    return time.clock_gettime((~process.pid << 3) | 2)  # the id of its CPU clock, as clock_getcpuclockid gives it


def megabytes(process, measure="VmRSS"):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition(f"{measure}:")[2].split()[0]) / 1024


def cost_to(process, function):
    """What a call costs another process."""
    cpu, wall = cpu_seconds(process), time.perf_counter()
    function()
    return Cost(cpu_seconds(process) - cpu, time.perf_counter() - wall, megabytes(process))


def wait_for(condition):
    """Asks seldom, since each question costs the daemon something."""
    while not condition():
        time.sleep(0.1)


def _packet(kind, body):
    size, length = len(body), b""
    while size >= 128:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([kind]) + length + bytes([size]) + body


def publish_packets(messages):
    """MQTT 3.1.1 packets at QoS 1, made beforehand: no client library can outrun the daemon on the same cores."""
    return [
        _packet(0x32, struct.pack("!H", len(topic)) + topic + struct.pack("!H", number % 65535 + 1) + payload)
        for number, (topic, payload) in enumerate(messages)
    ]


def flood(port, packets, rate=float("inf")):
    """Returns once the broker has acknowledged them all."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(_packet(0x10, b"\0\4MQTT\4\2\0\0\0\0"))
        answers = threading.Thread(target=connection.makefile("rb").read, args=[4 + 4 * len(packets)])
        answers.start()
        due, random = time.perf_counter(), Random(0)
        at_once = 100 if rate > 10_000 else 1
        for first in range(0, len(packets), at_once):
            due += random.expovariate(1) * at_once / rate  # devices do not take turns
            time.sleep(max(0, due - time.perf_counter()))
            connection.sendall(b"".join(packets[first : first + at_once]))
        answers.join()


def fixes(count, devices=1000, first=0):
    """Devices that go round circles of 3 km, with a fix every 10 seconds."""
    for number in range(first, first + count):
        step, device = divmod(number, devices)
        angle, ring = step / 30 + device, device % 50
        lat, lon = 48 + ring / 20 + 0.027 * math.sin(angle), 11 + 0.04 * math.cos(angle)
        yield b"van-%d" % device, b'{"time":%d,"lat":%.6f,"lon":%.6f}' % (1_700_000_000 + 10 * step, lat, lon)
