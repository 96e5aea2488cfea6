"""Real daemons against a real Mosquitto, started by deploy/mosquitto/start.sh."""

import os
import subprocess

import pyarrow as pa
import pytest

from tests.cluster import samples
from tests.daemon.fleet import FLEET, messages
from tests.deploy.test_files import DEPLOY
from tests.processes import PATIENCE, accepts, free_port, publish, until
from trodden import mine

PASSWORDS = {"TRODDEN_MQTT_PASSWORD": "for-trodden", "DEVICES_MQTT_PASSWORD": "for-devices"}


class Broker:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.for_devices = f"mqtt://devices:for-devices@127.0.0.1:{self.port}"

    def start(self):
        command = [DEPLOY / "mosquitto/start.sh", "127.0.0.1", str(self.port)]
        self.process = subprocess.Popen(command, cwd=self.folder, env=os.environ | PASSWORDS)
        until(lambda: self.process.poll() is not None or accepts(self.port))
        assert self.process.poll() is None

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def config(self, topic="gps/{device}", username="trodden"):
        return f'[mqtt]\nurl = "{self.url}"\nusername = "{username}"\n{FLEET}topics = ["{topic}"]\n'


@pytest.fixture
def deployed(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.stop()


def test_the_queue_outlasts_a_stop_of_the_daemon_and_of_the_broker(deployed, daemons):
    daemon = daemons(deployed.config(), env=PASSWORDS).start()
    daemon.stop()
    publish(deployed.for_devices, messages(samples.points(12_000)))
    deployed.stop()
    deployed.start()
    daemon.start().wait_for_events(12_000)


@pytest.mark.parametrize("login", ["", "devices:wrong@"])
def test_strangers_are_refused(deployed, login):
    with pytest.raises(Exception, match=r"(?i)not authori[sz]ed"):
        publish(f"mqtt://{login}127.0.0.1:{deployed.port}", [("gps/a", b"{}")])
    assert "for-devices" not in (deployed.folder / "passwords").read_text()


def test_devices_cannot_read_positions(deployed, daemons):
    snoop = daemons(deployed.config(username="devices"), "snoop", env={"TRODDEN_MQTT_PASSWORD": "for-devices"})
    daemon = daemons(deployed.config(), env=PASSWORDS).start()
    snoop.start()
    publish(deployed.for_devices, messages(samples.points(400)))
    daemon.wait_for_events(400)
    assert snoop.status()["events"] == 0


def test_two_daemons_on_a_shared_subscription_merged_equal_one(deployed, daemons):
    shared = deployed.config("$share/trodden/gps/{device}")
    one = daemons(deployed.config(), "one", env=PASSWORDS).start()
    two = [daemons(shared, name, env=PASSWORDS).start() for name in ("east", "west")]
    points = samples.points(4000)
    publish(deployed.for_devices, messages(points))
    one.wait_for_events(len(points))
    until(lambda: sum(daemon.status()["events"] for daemon in two) == len(points))
    assert all(daemon.status()["events"] > 1000 for daemon in two)
    merged = mine("routes", [daemon.folder / "state" for daemon in two], min_support=3, top=100).to_dict()
    assert merged["patterns"] and merged == one.patterns(min_support=3)
    assert merged == mine("routes", pa.Table.from_pylist(points), min_support=3, top=100).to_dict()
