"""The dashboard on the demo's real daemon."""

import csv
import json
import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from tests.processes import PATIENCE, TRODDEN, until


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    log = tmp_path_factory.mktemp("demo") / "log"
    with log.open("w") as output:
        command = [*TRODDEN, "demo", "--http-port", "0", "--mqtt-port", "0"]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        until(lambda: process.poll() is not None or "weather: frequent" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield re.search(r"http://[\d.:]+/", log.read_text())[0]
    finally:
        process.terminate()
        process.wait(PATIENCE)


def test_routes_are_listed_drawn_and_explained(demo, visit):
    seen = visit(demo)
    seen.rows.filter(has_text="Airport").first.wait_for()
    assert seen.rows.count() == int(seen.figure("routes").inner_text()) > 5
    assert seen.colours_on_map() > 5000
    assert "©" not in seen.page.locator("body").inner_text()  # the streets are made up

    seen.rows.first.click()
    expect(seen.detail.locator("h2")).to_have_text(seen.picked.locator("b").inner_text())
    assert seen.detail.locator(".legs .bars > div").count() > 3
    labels = seen.detail.locator(".hours .bars > div").evaluate_all("(bars) => bars.map((bar) => bar.title)")
    assert len(labels) == 24
    assert f"{sum(int(label.rpartition(' ')[2]) for label in labels)} trips" in seen.detail.inner_text()


def test_the_demo_has_a_journey_with_several_ways_a_tag_and_trips(demo, visit):
    seen = visit(f"{demo}?view=journeys&by=service")
    seen.rows.filter(has_text="Station → Airport").click()
    expect(seen.detail.locator(".ways tbody tr").nth(1)).to_contain_text("via")
    expect(seen.page.locator(".split tbody th")).to_have_text(["parcels", "shuttle"])
    seen.page.get_by_role("link", name="Show its").click()
    expect(seen.rows.first).to_contain_text(re.compile("Station → Airport.*service"))


def test_controls_go_to_the_url_and_come_back_from_it(demo, visit):
    seen = visit(f"{demo}?until=2200-01-01")
    everything = int(seen.figure("trips").inner_text())
    seen.type_option("hours", "07:00-09:30")
    seen.type_option("min_support", "2")
    seen.page.select_option("[name=period]", "7d")
    for day in ("mon", "tue"):
        seen.page.get_by_role("button", name=day, exact=True).click()
    asked = {"hours": "07:00-09:30", "min_support": "2", "last": "7d"}
    assert seen.address == {"stream": "fleet", "days": "mon,tue"} | asked
    seen.page.go_back()
    seen.page.go_back()
    assert seen.address == {"stream": "fleet"} | asked

    again = visit(seen.page.url)
    assert 0 < int(again.figure("trips").inner_text()) < everything / 2
    expect(again.page.locator("[name=hours]")).to_have_value("07:00-09:30")
    expect(again.page.locator("[name=period]")).to_have_value("7d")
    again.page.get_by_role("button", name="Reset").click()
    assert again.address == {"stream": "fleet"}


def test_an_empty_answer_names_a_threshold_and_a_bad_option_its_fault(demo, visit):
    seen = visit(f"{demo}?min_support=5000", statuses=[400])
    expect(seen.page.locator(".notes")).to_contain_text(re.compile(r"min_support = \d+ would give some"))
    seen.type_option("hours", "breakfast")
    expect(seen.page.locator(".problem")).to_contain_text("such as 07:00-09:30, not 'breakfast'")
    seen.page.get_by_role("button", name="Reset").click()
    seen.rows.first.wait_for()
    expect(seen.page.locator(".problem")).to_be_hidden()


def test_downloads_hold_the_answer_to_the_query(demo, visit):
    seen = visit(f"{demo}?ends_with=Airport")
    seen.rows.first.wait_for()
    assert {row["to"] for row in csv.DictReader(seen.download("CSV").splitlines())} == {"Airport"}
    features = json.loads(seen.download("GeoJSON"))["features"]
    assert {(one["geometry"]["type"], one["properties"]["to"]) for one in features} == {("LineString", "Airport")}


@pytest.mark.parametrize("stream", ["shop", "funnel"])
def test_clicks_flow_and_sort(demo, visit, stream):
    seen = visit(f"{demo}?stream={stream}")
    seen.rows.filter(has_text="/checkout").first.click()
    expect(seen.page.locator(".node text").first).to_contain_text(seen.picked.locator(".chip").first.inner_text())
    for order in ("descending", "ascending"):
        seen.table.get_by_role("button", name="Sessions").click()
        supports = list(map(int, seen.rows.locator("td:nth-child(3)").all_inner_texts()))
        assert supports == sorted(supports, reverse=order == "descending")
        assert len(set(supports)) > 3


def test_a_picked_colocation_is_mapped(demo, visit):
    seen = visit(f"{demo}?stream=incidents")
    seen.rows.filter(has_text="pothole").click()
    expect(seen.page.locator(".legend .chip")).to_have_text(["collision", "pothole"])
    assert seen.colours_on_map() > 1000


def test_ranges_have_a_bar_within_the_span_of_their_entry(demo, visit):
    seen = visit(f"{demo}?stream=weather&clusters=4")
    expect(seen.rows).to_have_count(4)
    track = seen.page.locator(".track:has(.range)").first
    bar, span = (track.locator(part).bounding_box() for part in (".range", ".widest"))
    assert span["x"] <= bar["x"] < bar["x"] + bar["width"] <= span["x"] + span["width"] + 1


def test_rejected_input_is_shown_with_reasons(demo, visit):
    seen = visit(demo)
    seen.figure("rejected").click()
    reason = httpx.get(f"{demo}v1/streams/fleet/rejected", trust_env=False).json()["rejected"][-1]["reason"]
    expect(seen.page.locator("dialog table")).to_contain_text(reason.replace("_", " "))
    expect(seen.page.locator("dialog table")).to_contain_text("gps/")
    expect(seen.figure("lag")).to_have_text(re.compile(r"[\d.]+ (s|min)"))


def test_the_keyboard_reaches_the_list_and_the_map(demo, visit):
    seen = visit(demo)
    seen.rows.first.wait_for()
    keyboard = seen.page.keyboard

    def tab_to(element):
        assert any(keyboard.press("Tab") or element.evaluate("(e) => e === document.activeElement") for _ in range(40))

    tab_to(seen.table)
    keyboard.press("ArrowDown")
    keyboard.press("ArrowDown")
    expect(seen.picked.locator(".rank")).to_have_text("2")
    keyboard.press("Escape")
    expect(seen.detail).to_be_hidden()
    tab_to(seen.map)
    keyboard.press("Enter")
    keyboard.press("Escape")
    expect(seen.page.locator(".offer")).to_have_count(0)
    keyboard.press("Enter")
    keyboard.press("Enter")
    assert re.fullmatch(r"52\.\d{4},5\.\d{4}", seen.address["starts_with"])


def test_every_kind_fits_a_phone_in_the_dark(demo, visit):
    seen = visit(demo, viewport={"width": 360, "height": 740}, color_scheme="dark")
    for stream in ("fleet", "shop", "funnel", "incidents", "weather"):
        seen.page.locator(".streams").get_by_role("link", name=stream).click()
        seen.rows.first.click()
        assert seen.page.evaluate("document.documentElement.scrollWidth") == 360
    body = seen.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(13, 18, 23)")
    seen.page.get_by_role("button", name="light and dark").click()
    seen.page.reload()
    expect(body).to_have_css("background-color", "rgb(243, 245, 247)")
