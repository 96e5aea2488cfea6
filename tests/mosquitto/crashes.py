"""Killing a daemon under load. benchmarks/faults.py runs the long form."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx

from tests.daemon.fleet import as_csv, assert_answers_as_mine, fleet_on, messages, points
from tests.processes import publish


def config_on(mosquitto):
    return fleet_on(mosquitto.url) + 'files = ["*.csv"]'


def send_everything(daemon, mosquitto, events, seconds):
    """In small batches over MQTT, HTTP and a file. A POST is repeated only if it was not answered."""
    batches = [events[start : start + 7] for start in range(0, len(events), 7)]

    def post(batch):
        while True:
            try:
                return httpx.post(
                    f"{daemon.url}/v1/streams/fleet/events", json=batch, trust_env=False
                ).raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.05)

    def append(batch):
        with (daemon.folder / "points.csv").open("a") as file:
            file.write(as_csv(batch, header=not file.tell()))

    def send(way, own):
        for batch in own:
            way(batch)
            time.sleep(seconds / len(own))

    with ThreadPoolExecutor() as pool:
        ways = [lambda batch: publish(mosquitto.url, messages(batch)), post, append]
        list(pool.map(send, ways, [batches[first::3] for first in range(3)]))


def survive_kills(daemon, mosquitto, kills, seed):
    """Returns how many events were sent."""
    rng, events = random.Random(seed), points(seed, devices=kills * 3)
    daemon.start()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send_everything, daemon, mosquitto, events, kills * 1.5)
        for _, while_starting in zip(range(kills), cycle([False, False, True])):
            time.sleep(rng.uniform(0, 1))
            daemon.stop(signal.SIGKILL)
            daemon.spawn() if while_starting else daemon.start(ready=False)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        sending.result()
    daemon.wait_for_events(len(events))
    assert_answers_as_mine(daemon, events)
    return len(events)
