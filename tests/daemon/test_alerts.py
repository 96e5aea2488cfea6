"""Webhooks, a topic for each device, and alerts across restarts."""

import asyncio
import json
import shutil
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiomqtt
import pytest

from tests.core.prediction.test_destinations import HOME, LABELS, WORK
from tests.core.routes.travellers import drive
from tests.daemon.fleet import as_sent, fleet_on
from tests.processes import PATIENCE, free_port, trodden
from trodden.connectors import webhook
from trodden.connectors.mqtt.topics import topic_level
from trodden.connectors.store import alerts
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError
from trodden.daemon.config.load import parse_config
from trodden.daemon.reporting import backlog
from trodden.daemon.reporting.changes import Changes

SECRET = "T0PS3CRET"


class Hook:
    """Refuses connections until it is started. Then it answers with `status`, or hangs if that is None."""

    def __init__(self):
        self.port, self.status, self.posts, self.server = free_port(), 200, [], None
        self.url, self.ended = f"http://127.0.0.1:{self.port}", threading.Event()

    def start(hook):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status = hook.status
                hook.posts.append((status, self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                if not status:
                    hook.ended.wait(PATIENCE)
                    return
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        hook.server = ThreadingHTTPServer(("127.0.0.1", hook.port), Handler)
        threading.Thread(target=hook.server.serve_forever, args=[0.02], daemon=True).start()

    def alerts(self, status):
        return [row for given, _, body in list(self.posts) if given == status for row in body["emerged"]]


@pytest.fixture
def hook():
    yield (hook := Hook())
    hook.ended.set()
    if hook.server:
        hook.server.shutdown()
        hook.server.server_close()


def clicks(item):
    return [{"session": f"{item}{n}", "time": 1_700_000_000, "item": item} for n in range(2)]


def test_each_alert_reaches_a_webhook_that_refuses_fails_and_hangs_and_none_is_new_after_a_restore(daemons, hook):
    report = 'every = 0.05\nmin_support = 1\nhaving = "support > 1"\nsend = "changes"\nsend_to = '
    config = f'[streams.shop]\nkind = "paths"\n[streams.shop.reports.other]\n{report}["stdout"]\n'
    config += f'[streams.shop.reports.busy]\n{report}["{hook.url}/${{HOOK}}"]'
    daemon, odd = daemons(config, env={"HOOK": SECRET}).start(ready=False), "<!channel> @all"

    def raise_alert(item):
        daemon.post(clicks(item), "shop")
        daemon.until(lambda: f'["{item}"]' in (daemon.folder / "stdout").read_text())

    raise_alert("a")
    daemon.until(lambda: "cannot send to 127.0.0.1: no connection" in str(daemon.status("shop")))
    hook.status = 500
    hook.start()
    daemon.until(lambda: "it answered 500" in str(daemon.status("shop")))
    hook.status = None
    daemon.until(lambda: hook.posts[-1][0] is None)
    raise_alert(odd)
    daemon.until(lambda: odd.encode() in stored(daemon, "busy"))
    shown = str([daemon.problems(), daemon.get("/v1/streams"), daemon.http.get("/metrics").text])
    daemon.stop(signal.SIGKILL)

    hook.status = 200
    daemon.start()
    daemon.until(lambda: hook.alerts(200)[1:])
    assert [row["items"] for row in hook.alerts(200)] == [["a"], [odd]]
    hung, repeat = (next(body for given, _, body in hook.posts if given == status) for status in (None, 200))
    assert all(hung[key] == repeat[key] for key in ("id", "first", "emerged", "faded"))
    _, path, body = hook.posts[-1]
    assert body["id"] != repeat["id"]
    assert path == f"/{SECRET}" and "&lt;!channel&gt; @\u200ball" in body["text"]
    raise_alert("c")
    daemon.until(lambda: hook.alerts(200)[2:] and b'"c"],"support"' not in stored(daemon, "busy"))
    assert trodden("backup", "copy.db", cwd=daemon.folder).returncode == 0
    daemon.stop()

    shutil.rmtree(daemon.folder / "state")
    (daemon.folder / "state").mkdir()
    (daemon.folder / "copy.db").rename(daemon.folder / "state/trodden.db")
    daemon.start()
    raise_alert("d")
    daemon.until(lambda: hook.alerts(200)[3:])
    assert [row["items"] for row in hook.alerts(200)[2:]] == [["c"], ["d"]] and not hook.posts[-1][2]["first"]
    assert SECRET not in shown + daemon.log and SECRET.encode() not in stored(daemon)


def stored(daemon, name="*"):
    return b"".join(path.read_bytes() for path in daemon.folder.glob(f"state/alerts/**/{name}.msgpack"))


def test_a_backlog_joins_only_what_loses_nothing_and_counts_what_it_must_drop(monkeypatch):
    def drained(changes):
        waiting, told = backlog.Backlog(keeps_all=True), []
        for one in changes:
            waiting.add(one)
        waiting = backlog.Backlog(waiting.stored(), keeps_all=True)
        while message := waiting.take():
            told.append((b"".join(message.emerged.values()), b"".join(message.faded.values()), message.dropped))
            waiting.settle(message, has_arrived=True)
        return told

    comes, goes = (lambda at: Changes(False, {b"a": at})), (lambda at: Changes(False, {}, {b"a": at}))
    story = [comes(b"1"), Changes(False, {b"b": b"2"}), goes(b"3"), comes(b"4"), goes(b"5"), comes(b"6")]
    assert drained(story) == [(b"12", b"3", 0), (b"4", b"5", 0), (b"6", b"", 0)]
    monkeypatch.setattr(backlog, "MOST_MESSAGES", 2)
    assert drained(story) == [(b"24", b"5", 2), (b"6", b"", 0)]


async def test_a_webhook_follows_no_redirect_and_times_out(hook, monkeypatch):
    hook.start()
    target, hook.status = webhook.Webhook(f"{hook.url}/{SECRET}", uses_proxy=False), 307
    with pytest.raises(ConnectionError, match="it answered 307, and no redirect is followed"):
        await target.post(b"{}", "id")
    assert [path for _, path, _ in hook.posts] == [f"/{SECRET}"]
    hook.status = None
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ConnectionError, match=r"no answer within 0\.05 s"):
        await target.post(b"{}", "id")


def test_what_send_to_takes_and_refuses(tmp_path):
    def parsed(to, **more):
        stream = {"kind": "routes", "individuals": True, "topics": ["gps/{device}"]}
        stream["reports"] = {"r": {"send_to": [to], **more}}
        config = parse_config({"mqtt": {"url": "embedded"}, "streams": {"s": stream}}, tmp_path)
        return config.streams["s"].reports["r"]

    (tmp_path / "hook.txt").write_text(f"https://me:{SECRET}@hooks.example.org/{SECRET}\n")
    report = parsed("${file:hook.txt}")
    assert report.destinations[0].name == "hooks.example.org" and SECRET not in repr(report)
    assert parsed("homeassistant", view="devices").query.top == 0
    with pytest.raises(UsageError, match="would hide the events"):
        parsed("mqtt:gps/{device}", view="devices")
    for to, why in {
        "mqtt:vans/{device}": 'view = "devices"',
        "homeassistant": 'view = "devices"',
        "https://example.org/${TRODDEN_UNSET}": "which is not set",
        f"https:///{SECRET}": "must be an address",
        f"htps://example.org/{SECRET}": "send_to takes",
    }.items():
        with pytest.raises(UsageError, match=why) as refusal:
            parsed(to)
        assert SECRET not in str(refusal.value)


def test_stored_alerts_follow_a_renamed_stream_and_go_with_a_dropped_one(tmp_path):
    for stream, report in ("old", "a"), ("old", "b"), ("new", "b"):
        alerts.write(tmp_path, alerts.alerts_path(tmp_path, stream, report), alerts.Alerts(stream))
    alerts.move_alerts(tmp_path, "old", "new")
    found = {path.stem: alerts.read(path, alerts.Alerts).digest for path in tmp_path.rglob("*.msgpack")}
    assert found == {"a": "old", "b": "new"} and not (tmp_path / "alerts/streams/old").exists()
    (damaged := alerts.alerts_path(tmp_path, "new", "a")).write_bytes(b"\xc1")
    assert alerts.read(damaged, alerts.Alerts) is None
    alerts.drop_alerts(tmp_path, "new")
    assert not list(tmp_path.rglob("*.msgpack"))


@pytest.mark.parametrize(("id", "tag", "left"), [("ann", None, "bc"), ("7", None, "ac"), ("7", "Line", "ab")])
def test_forget_takes_the_stored_alerts_of_the_devices_whose_events_it_erases(id, tag, left):
    rows = {"a": {"device": "van", "driver": "ann"}, "b": {"device": "7"}, "c": {"device": "bus", "line": "7"}}
    stored = {key.encode(): json.dumps(row).encode() for key, row in (rows | {"d": {"id": "j1"}}).items()}
    missed = alerts.Missed(True, stored, {}, 0, "").after_forgetting(Forgotten.of([id], tag))
    assert b"".join(missed.emerged).decode() == left


def test_names_stay_text_in_topics():
    assert [topic_level(name) for name in ("Zoë 7", "$a/+#%2F\n")] == ["Zoë 7", "%24a%2F%2B%23%252F%0A"]


def retained(url):
    async def read():
        async with aiomqtt.Client("127.0.0.1", int(url.rpartition(":")[2])) as client:
            for topic in "vans/#", "homeassistant/#", "trodden/#", "end":  # retained messages come in this order
                await client.subscribe(topic, qos=1)
            found = {}
            while (message := await anext(client.messages)).topic.value != "end" or not message.payload:
                found[message.topic.value] = message.payload
            return {topic: json.loads(text) for topic, text in found.items() if text.startswith(b"{")}

    async def mark():
        async with aiomqtt.Client("127.0.0.1", int(url.rpartition(":")[2])) as client:
            await client.publish("end", "end", qos=1, retain=True)

    asyncio.run(mark())
    return asyncio.run(asyncio.wait_for(read(), PATIENCE))


def test_each_device_has_a_topic_and_forget_clears_it_and_its_alerts(daemons, broker, hook):
    head = f'{fleet_on(broker)}individuals = true\nlabels = "labels.json"\n'
    report = '[streams.fleet.reports.{}]\nview = "devices"\nevery = 0.1\nsend = "changes"\nsend_to = {}\n'.format
    fence = report("fence", [hook.url])
    daemon = daemons(head + fence + report("vans", ["mqtt:vans/{device}", "homeassistant"]))
    (daemon.folder / "labels.json").write_text(json.dumps(LABELS))
    start, names = round(time.time() - 30_000) * 10**6, ["a/+#", "bob", "cyd"]
    daemon.start(ready=False).post(as_sent([fix for name in names for fix in drive(name, [HOME])], start))
    topics = daemon.until(lambda: len(found := retained(broker)) == 9 and found)
    assert (topics["vans/a%2F%2B%23"]["device"], topics["vans/bob"]["stop"]) == ("a/+#", "Home")
    [config] = [one for one in topics.values() if "components" in one and one["device"]["name"] == "a/+#"]
    assert topics[config["state_topic"]] == topics["vans/a%2F%2B%23"]

    daemon.post(as_sent(drive("bob", [WORK], 29_900), start))
    daemon.until(
        lambda: retained(broker)["vans/bob"]["stop"] == "Work" and b'"label":"Home","at"' in stored(daemon, "fence")
    )
    assert trodden("forget", "fleet", "a/+#", cwd=daemon.folder).returncode == 0
    daemon.until(lambda: len(retained(broker)) == 6 and b"a%2F" not in stored(daemon))
    assert b"a/+#" not in stored(daemon)
    daemon.stop()

    assert trodden("forget", "fleet", "cyd", cwd=daemon.folder).returncode == 0
    hook.start()
    daemon.start()
    daemon.until(lambda: len(retained(broker)) == 3 and b"cyd" not in stored(daemon) and hook.posts[2:])
    told = [
        (side, row["device"], row["label"])
        for *_, body in hook.posts
        for side in ("emerged", "faded")
        for row in body[side]
    ]
    assert told[:3] == [("emerged", "bob", "Home"), ("emerged", "bob", "Work"), ("faded", "bob", "Home")]
    assert {device for _, device, _ in told} == {"bob"}
    assert "bob left Home.\nbob arrived at Work at " in hook.posts[1][2]["text"]

    daemon.configure(head + fence)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.until(lambda: not retained(broker) and b"vans" not in stored(daemon) + stored(daemon, "vans"))
