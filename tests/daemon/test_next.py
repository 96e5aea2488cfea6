"""Predictions and comparisons from a running daemon."""

import json

from tests.daemon.fleet import FLEET, MAY_2024, assert_answers_as_mine, convoy
from tests.processes import trodden
from trodden.core.times import DAY

SHOP = '[streams.shop]\nkind = "paths"\n'


def test_predictions_over_http_and_on_the_command_line(daemons):
    daemon = daemons(f"{FLEET}min_devices = 2\n{SHOP}").start()
    daemon.post(convoy() + convoy(MAY_2024 + DAY, "z")[:15])
    pages = ["home", "\x1b[31msale", "cart"]
    daemon.post([{"session": s, "time": at + 1, "item": page} for s in "st" for at, page in enumerate(pages)], "shop")

    answer, [route] = daemon.get("/v1/streams/fleet/next", device="van-z"), daemon.patterns()["patterns"]
    [step] = answer["next"]
    assert route["places"][route["places"].index(answer["after"][-1]) + 1] == step["place"]
    assert (step["probability"], step["devices"], answer["query"]["min_devices"]) == (1, 3, 2)
    assert json.dumps(answer).count("van-") == 1
    assert daemon.get("/v1/streams/fleet/next", after=",".join(answer["after"]))["next"] == [step]
    assert not daemon.get("/v1/streams/fleet/next", device="van-z", hours="01:00-02:00")["next"]
    assert json.loads(trodden("next", "fleet", "--device=van-z", "--format=json", "--url", daemon.url).stdout) == answer
    assert [
        line.split() for line in trodden("next", "shop", "--after=home", "--url", daemon.url).stdout.splitlines()[2:]
    ] == [
        ["\\x1b[31msale", "100.0%", "2", "1s"],
        [],
        ["after", "home,", "in", "2", "sessions"],
    ]
    row = trodden("next", "fleet", "--device", "van-z", "--url", daemon.url).stdout.splitlines()[2].split()
    assert row[:4] == [step["place"], "{1:.4f},{0:.4f}".format(*step["centre"]), "100.0%", "3"]

    for path, message in {
        "fleet/next?device=van-z&min_devices=1": "min_devices cannot go below this stream's 2",
        "fleet/next": "a prediction for routes needs exactly one of device and after",
        "fleet/next?afterr=a": "a prediction for routes has no option 'afterr'; did you mean after?",
        "shop/next?after=a&top=-1": "top must be a whole number",
    }.items():
        response = daemon.http.get(f"/v1/streams/{path}")
        assert (response.status_code, response.json()["error"][: len(message)]) == (400, message)


def test_a_query_and_a_report_compare_as_mine_does(daemons):
    daemon = daemons(f'{FLEET}[streams.fleet.reports.weekly]\nevery = 0.05\ncompare = "7d"').start()
    daemon.post(events := convoy(vans="ab") + convoy(MAY_2024 + 8 * DAY))
    assert_answers_as_mine(daemon, events, compare="7d", order="slower")
    [route] = daemon.until(lambda: daemon.get("/v1/streams/fleet/reports/weekly")["patterns"])
    assert (route["support"], route["support_then"], route["median_seconds_change"]) == (3, 2, 0)
    assert "time change" in trodden("query", "fleet", "--compare=7d", "--url", daemon.url).stdout
