"""Whatever arrives is counted once, by every way in, and the status says why and what to change."""

import json
import shlex
import signal
import time

import pytest

import trodden
from tests.processes import Daemon, free_port, publish
from trodden.connectors.decoded import Message
from trodden.connectors.fields.presets import presets
from trodden.connectors.files import read_inputs
from trodden.connectors.messages import MessageDecoder
from trodden.connectors.mqtt.topics import Topics
from trodden.core.kinds import KINDS
from trodden.core.times import MINUTE
from trodden.core.window.window import Window
from trodden.daemon.api.examples import examples_for
from trodden.daemon.config.load import load_config
from trodden.daemon.library.mine import MiningJob
from trodden.daemon.runtime import clock
from trodden.daemon.runtime.notices import Notices

WAYS = ("by_mqtt", "by_post", "by_file")
SKIP_IF = ["mode = test"]


def point(time, device="van", lat=48.1):
    return {"device": device, "time": time, "lat": lat, "lon": 11.5}


GOOD = [point(1_715_000_000 + 10 * step) for step in range(7)]
ROWS = [
    *GOOD,
    *GOOD[:3],
    point(int(time.time()) + 3600),
    *[point("noon")] * 2,
    point(1_715_000_500, lat=91),
    *[GOOD[0] | {"mode": "test"}] * 4,
]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    port = free_port()
    sources = {"by_mqtt": 'topics = ["gps"]', "by_file": 'files = ["points.jsonl"]', "phones": 'preset = "owntracks"'}
    config = f'[mqtt]\nurl = "embedded"\nembedded_port = {port}\n' + "".join(
        f'[streams.{name}]\nkind = "routes"\nskip_if = {json.dumps(SKIP_IF)}\n{sources.get(name, "")}\n'
        for name in (*WAYS, "phones", "refusing", "flooded")
    )
    daemon = Daemon(tmp_path_factory.mktemp("intake"), config)
    (daemon.folder / "points.jsonl").write_text(LINES)
    try:
        daemon.start()
        publish(f"mqtt://127.0.0.1:{port}", [("gps", row) for row in ROWS])
        for row in ROWS:
            daemon.post(row, "by_post")
        yield daemon
    finally:
        daemon.stop(signal.SIGKILL)


def arrived(status):
    return status["accepted"] + sum(status["rejected"].values()) + sum(status["ignored"].values())


def notice(status, key):
    return next((one for one in status["notices"] if one["key"] == key), None)


def samples(daemon, stream):
    return daemon.get(f"/v1/streams/{stream}/rejected")["rejected"]


@pytest.mark.parametrize("stream", WAYS)
def test_the_counts_add_up(daemon, stream):
    daemon.until(lambda: arrived(daemon.status(stream)) >= len(ROWS))
    status = daemon.status(stream)
    assert arrived(status) == len(ROWS)
    assert [status[key] for key in ("accepted", "repeated", "in_future", "events")] == [11, 3, 1, 7]
    assert (status["rejected"], status["ignored"]) == ({"bad_time": 2, "bad_position": 1}, {"skipped": 4})
    assert [(skip["rule"], set(skip["keys"])) for skip in status["skips"]] == [(SKIP_IF[0], ROWS[-1].keys())]
    totals = [f"trodden_events_{fate}_total" for fate in ("accepted", "repeated", "rejected", "ignored")]
    assert [daemon.metric(name, stream=stream) for name in totals] == [11, 3, 3, 4]
    assert "input_timezone" in notice(status, "in_future")["text"]
    assert "min ahead" in notice(status, "in_future")["sample"]
    assert not notice(status, "all_skipped")


def test_the_broker_has_an_account_too(daemon):
    daemon.until(lambda: daemon.get("/v1/streams")["broker"]["messages"] == len(ROWS))


@pytest.mark.parametrize(
    ("kind", "row", "events"),
    [
        ("routes", GOOD[0], 1),
        ("paths", {"user": "u", "time": 1_715_000_000, "item": "/a"}, 2),
        ("colocations", {"feature": "ash", "time": 1_715_000_000, "x": 1, "y": 2}, 2),
        ("ranges", {"time": 1_715_000_000, "celsius_min": 1, "celsius_max": 2}, 2),
    ],
)
def test_what_is_one_event_is_as_the_manual_promises(kind, row, events):
    entry = KINDS[kind]
    settings = entry.settings.parse({"distance": 1} if kind == "colocations" else {})
    decoder, window = MessageDecoder(entry.load(), settings), Window(entry.load(), settings)
    for _ in range(2):
        window.add(decoder.decode_body(json.dumps([row, row]).encode(), "", clock.now()).events)
    assert (window.snapshot().events, window.take_repeats()) == (events, 4 - events)


def test_the_counts_of_mine_add_up(tmp_path):
    (tmp_path / "points.jsonl").write_text(LINES)
    job = MiningJob("routes", {"skip_if": SKIP_IF})
    answer, account = job.run([tmp_path / "points.jsonl"]), job.account
    assert account.accepted + account.rejected.total() + account.ignored.total() == len(ROWS)
    assert account.accepted - account.repeated == answer["input"]["events"] == len(GOOD)
    assert str(account).startswith("read 10 events, 3 of them repeated; rejected 2 bad_time")


def test_mine_names_the_rule_that_leaves_out_all(tmp_path):
    (tmp_path / "points.jsonl").write_text(LINES)
    with pytest.raises(trodden.UsageError, match=r"the rule is 'lon = 11\.5', and a sample has the keys"):
        trodden.mine("routes", tmp_path / "points.jsonl", skip_if=["lon = 11.5"])


@pytest.mark.parametrize(
    ("body", "headers", "reason", "words"),
    [
        ('{"device": "van", ', {}, "bad_json", "JSON"),
        ("hello", {"Content-Type": "application/json"}, "bad_json", "not a JSON object"),
        ("car,when,north,east\nvan,1715000000,48,11\n", {}, "missing_field", "north"),
        ("", {}, "bad_body", "empty"),
        ("{}", {"Content-Encoding": "gzip"}, "bad_body", "compressed"),
        ("{}", {"Origin": "http://other.test"}, "unauthorized", "other origins"),
    ],
)
def test_a_refused_post_is_counted_and_sampled(daemon, body, headers, reason, words):
    before = daemon.status("refusing")
    response = daemon.http.post("/v1/streams/refusing/events", content=body, headers=headers)
    status, latest = daemon.status("refusing"), samples(daemon, "refusing")[0]
    assert response.is_client_error
    assert arrived(status) == arrived(before) + 1
    assert (latest["reason"], latest["source"], latest["detail"]) == (reason, "POST", response.json()["error"])
    assert words in latest["detail"]
    assert (
        daemon.metric("trodden_events_rejected_total", stream="refusing", reason=reason) == status["rejected"][reason]
    )
    assert f"refusing: rejected input as {reason}" in daemon.log


def test_a_post_to_an_unknown_stream_is_noticed(daemon):
    assert daemon.http.post("/v1/streams/by_psot/events", json=GOOD).status_code == 404
    assert notice(daemon.get("/v1/streams"), "unknown_stream")["sample"] == "/v1/streams/by_psot/events"


def test_a_flood_of_one_reason_leaves_the_samples_of_the_others(daemon):
    daemon.post(point("noon"), "flooded")
    for number in range(25):
        daemon.post([point(1_715_000_000, lat=100 + number)] * 6, "flooded")
    kept = samples(daemon, "flooded")
    assert [sample["reason"] for sample in kept] == ["bad_position"] * 20 + ["bad_time"]
    assert "124" in kept[0]["input"]


def test_a_stream_that_skips_all_says_so_with_keys_and_no_values(daemon):
    daemon.post(point(1_715_000_000, "alice") | {"_type": "waypoint"}, "phones")
    status = daemon.status("phones")
    text = notice(status, "all_skipped")["text"]
    assert "the rule is '_type is not empty and _type != location', and a sample has the keys " in text
    assert "device" in text
    assert daemon.log.count(text) == 1
    assert "alice" not in json.dumps(status) + daemon.log
    daemon.post({"_type": "location", "tid": "al", "tst": 1_715_000_000, "lat": 48, "lon": 11}, "phones")
    daemon.post({"_type": "lwt"}, "phones")
    assert daemon.status("phones")["notices"] == []


def test_repeats_in_the_store_are_not_counted_again_after_a_restart(daemons):
    daemon = daemons('[streams.fleet]\nkind = "routes"').start(ready=False)
    daemon.post(GOOD + GOOD)
    daemon.stop()
    daemon.start(ready=False).post(GOOD[:2])
    assert [daemon.status()[key] for key in ("accepted", "repeated", "events")] == [2, 2, 7]


def test_a_notice_is_logged_once_and_may_end_by_itself(caplog, monkeypatch):
    notices, now = Notices("fleet: "), clock.now()
    for _ in range(2):
        notices.post("brief", "it is so", sample="alice", lasts=MINUTE)
    notices.post("lasting", "it stays so")
    assert caplog.messages == ["fleet: it is so", "fleet: it stays so"]
    monkeypatch.setattr(clock, "now", lambda: now + 60 * MINUTE)
    assert [one["key"] for one in notices.current()] == ["lasting"]


CLICK_PRESETS = {"segment", "rudderstack", "snowplow", "matomo", "plausible"}
STREAMS = [
    *(f'kind = "{kind}"' + "\ndistance = 50" * (kind == "colocations") for kind in KINDS),
    *(f'kind = "{"paths" if name in CLICK_PRESETS else "routes"}"\npreset = "{name}"' for name in presets()),
    'kind = "routes"\nfields = { lat = "at.north * 0.001", time = "when" }\nskip_if = ["type != fix"]',
    'kind = "routes"\ntime_format = "%d.%m.%Y %H:%M"\ninput_timezone = "Asia/Tokyo"',
    'kind = "routes"\ntime_format = "ms"',
]


@pytest.mark.parametrize("stream", STREAMS)
def test_the_examples_for_an_empty_stream_work(tmp_path, stream):
    sources = 'topics = ["in/+/{device}"]\nfiles = ["*.csv", "*.jsonl"]'
    (tmp_path / "config.toml").write_text(f'[mqtt]\nurl = "mqtt://127.0.0.1:1999"\n[streams.s]\n{stream}\n{sources}')
    config, now = load_config(tmp_path / "config.toml"), clock.now()
    own = config.streams["s"]
    examples = examples_for(own, config.broker, now)
    decoder = MessageDecoder(own.entry.load(), own.settings, own.topics)

    *command, topic, _, payload = shlex.split(examples["topics"]["in/+/{device}"])
    assert command == ["mosquitto_pub", "-h", "127.0.0.1", "-p", "1999", "-q", "1", "-t"]
    assert Topics(own.topics).match(topic) == {"device": "van-1"}
    published = decoder.decode([Message(topic, payload.encode())], now)
    for decoded in published, decoder.decode_body(examples["body"].encode(), "", now):
        [time] = decoded.events["time"].to_pylist()
        assert 0 <= now - time <= MINUTE

    (_, table), (_, line) = examples["files"].items()
    assert table or own.settings.preset
    for name, text in (("a.csv", table), ("a.jsonl", line)):
        if text:
            (tmp_path / name).write_text(text)
            parts = read_inputs([tmp_path / name], own.entry.load(), own.settings, None)
            assert sum(part.events.num_rows for part in parts) == 1
