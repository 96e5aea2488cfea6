"""What the page says of input that does not count, and of a daemon that changes under it."""

import json
import re
import signal
import time

import pytest
from playwright.sync_api import expect

from tests.browser.visits import MARKUP, web_server
from tests.daemon.fleet import convoy
from tests.processes import Daemon, free_port, until

STREAMS = """
[streams.fleet]
kind = "routes"
[streams.fleet.reports.wall]
send_to = ["file:blocked/wall.json"]
[streams.phones]
kind = "routes"
preset = "owntracks"
[streams.early]
kind = "routes"
[streams.drop]
kind = "routes"
files = ["*.csv"]
"""
TREES = [{"feature": name, "x": 10 * spot, "y": y} for y, name in ((0, "ash"), (3, "oak")) for spot in range(9)]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("intake"), STREAMS)
    (daemon.folder / "blocked").write_text("a file, where the report needs a folder")
    try:
        yield daemon.start()
    finally:
        daemon.stop(signal.SIGKILL)


def test_the_account_adds_up_has_dated_samples_of_each_reason_and_follows_the_input(daemon, visit):
    events = convoy()
    daemon.post([*events, *events[:5], events[0] | {"time": "noon"}])
    seen = visit(f"{daemon.url}/", timezone_id="Asia/Kolkata")
    expect(seen.figure("repeated")).to_have_text("5")
    seen.figure("rejected").click()
    dialog = seen.page.locator("dialog")
    expect(dialog.locator("h2")).to_contain_text(f"{len(events) + 6} arrived")
    for _ in range(30):
        daemon.post([events[0] | {"lat": 91}] * 5)
    assert daemon.http.post("/v1/streams/fleet/events", content="{broken").status_code == 400
    seen.poll()
    expect(dialog.locator("h2")).to_contain_text(f"{len(events) + 157} arrived")
    expect(dialog.locator("tr:not(.part) .number")).to_have_text([f"{len(events) + 5}", "1", "150", "1"])
    dated = re.compile(r"'noon'.*\d \w+ 20\d\d.*\d\d:\d\d:\d\d (GMT\+5:30|IST)")
    expect(dialog.locator("tr", has_text="bad time")).to_contain_text(dated)
    expect(dialog.locator("tr", has_text="bad json")).to_contain_text("{broken")


def test_a_stream_that_skips_all_shows_the_rule_the_keys_and_an_example_that_works(daemon, visit):
    seen = visit(f"{daemon.url}/?stream=phones")
    expect(seen.page.locator(".card h2")).to_have_text("phones has no events yet")
    daemon.post({"_type": "waypoint", "who": "alice", MARKUP: 1}, "phones")
    seen.poll()
    expect(seen.page.locator(".card h2")).to_have_text("Input arrives, but phones has no events")
    rule = "'_type is not empty and _type != location', and a sample has the keys"
    expect(seen.page.locator(".place .notice")).to_contain_text(rule)
    expect(seen.page.locator(".card .summary p")).to_have_text("1 left out (skipped).")
    expect(seen.page.locator("nav .has-warning", has_text="phones")).to_be_visible()
    seen.page.get_by_role("button", name="See why").click()
    expect(seen.page.locator("dialog tr", has_text="left out")).to_contain_text("_type != location")
    assert "alice" not in seen.page.locator("body").inner_text()
    assert seen.page.locator("img").count() == 0
    curl = seen.page.locator("pre", has_text="curl").inner_text()
    assert daemon.post(json.loads(re.search(r"-d '(.*)'", curl)[1]), "phones")["accepted"] == 1
    seen.poll()
    expect(seen.page.locator(".place .notice")).to_have_count(0)


def test_times_ahead_of_the_clock_are_explained(daemon, visit):
    daemon.post(convoy()[0] | {"time": int(time.time()) + 3600}, "early")
    seen = visit(f"{daemon.url}/?stream=early")
    expect(seen.figure("held")).to_have_text("1")
    expect(seen.page.locator(".place .notice")).to_contain_text(re.compile(r"input_timezone.*\d min ahead"))


def test_the_example_for_a_csv_file_works(daemon, visit):
    seen = visit(f"{daemon.url}/?stream=drop")
    (daemon.folder / "first.csv").write_text(seen.page.locator("pre").first.text_content())
    daemon.wait_for_events(1, "drop")


def test_a_failing_destination_is_named(daemon, visit):
    daemon.until(lambda: daemon.status()["reports"]["wall"])
    expect(visit(f"{daemon.url}/").page.locator(".of-daemon")).to_contain_text("blocked/wall.json")


def test_the_page_tells_of_files_of_the_store_and_of_a_refused_reload(daemons, visit):
    fleet = '[streams.fleet]\nkind = "routes"\nfiles = ["*.csv"]\n'
    daemon = daemons(f'{fleet}[streams.renamed]\nkind = "routes"').start(ready=False)
    daemon.post(convoy())
    daemon.post(convoy(), "renamed")
    daemon.stop()
    (daemon.folder / "odd.csv").write_text("device,time,gps_lat_now,gps_lon_now\nvan,2024-05-14T07:09:00Z,48,11\n")
    daemon.configure(fleet := f'{fleet}window = "1m"\n')
    daemon.start(ready=False)
    daemon.configure(f"{fleet}resolution = 7")
    daemon.process.send_signal(signal.SIGHUP)

    def keys():
        status = daemon.get("/v1/streams")
        return {notice["key"].partition(":")[0] for notice in status["notices"] + status["streams"][0]["notices"]}

    daemon.until(lambda: keys() >= {"orphan", "reload", "held_back", "file"})
    page = visit(f"{daemon.url}/").page
    expect(page.locator(".of-daemon")).to_contain_text("resolution cannot change")
    expect(page.locator(".of-daemon code").last).to_have_text("trodden drop renamed")
    expect(page.locator(".place .notice", has_text="window")).to_have_count(1)
    refusal = page.locator(".place .notice", has_text="odd.csv").inner_text()
    page.close()

    daemon.stop()
    daemon.configure(fleet + re.search(r"fields = \{.*\}", refusal)[0])
    daemon.start(ready=False).until(lambda: daemon.status()["accepted"] == 1)
    assert daemon.post(convoy()[-1])["accepted"] == 1
    assert "file" not in keys()


def test_an_outage_clears_and_a_restart_brings_new_settings_and_a_new_token(daemons, visit):
    config, listen = '[streams.trees]\nkind = "colocations"\ndistance = ', f'listen = "127.0.0.1:{free_port()}"'
    daemon = daemons(f"{config}4", service=listen).start(ready=False)
    daemon.post(TREES, "trees")
    seen = visit(f"{daemon.url}/", statuses=[401], outages=True)
    expect(seen.rows).to_have_count(1)
    seen.poll(2)
    expect(seen.figure("events a second")).to_have_text("0")

    def look_until(state):
        def is_reached():
            seen.page.clock.fast_forward(2000)
            return seen.page.locator(".connection").inner_text() == state

        until(is_reached)

    daemon.stop()
    look_until("Offline")
    expect(seen.figure("events a second")).to_have_text("\N{EN DASH}")
    seen.page.get_by_role("button", name="Download CSV").click()
    expect(seen.page.locator(".problem")).to_have_text("The daemon does not answer")
    daemon.configure(f"{config}2", listen)
    daemon.start(ready=False)
    look_until("Live")
    expect(seen.page.locator(".list h2")).to_have_text("No co-locations")
    expect(seen.page.locator(".problem")).to_be_hidden()

    daemon.stop()
    daemon.env |= {"TRODDEN_READ_TOKEN": "a-token-of-some-length"}
    daemon.start(ready=False)
    look_until("Locked")
    expect(seen.page.locator("nav a, .notice, .heading")).to_have_count(0)
    seen.page.get_by_label("Read token").fill("a-token-of-some-length")
    seen.page.keyboard.press("Enter")
    expect(seen.page.locator("nav a")).to_have_count(1)


def test_the_401_of_a_proxy_is_not_called_a_wrong_token(daemon, visit):
    def forward(path, _):
        page = daemon.http.get("/")
        return (200, dict(page.headers), page.content) if path == "/" else (401, {}, b'{"error": "sign in"}')

    with web_server(forward) as proxy:
        seen = visit(f"{proxy}/", statuses=[401])
        expect(seen.page.locator(".notice")).to_contain_text("A server in front of the daemon answered 401")
        expect(seen.page.get_by_label("Read token")).to_have_count(0)
        seen.page.close()
