"""The views of routes, their controls and their maps, on a town whose journeys are known."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.town import LABELS, ZONES, travel
from tests.browser.visits import web_server
from tests.processes import Daemon

LABELLED = 'kind = "routes"\nlabels = "labels.json"\ntags = ["crew"]\n'
STREAMS = f"""
[streams.town]
{LABELLED}individuals = true
timezone = "America/Chicago"
[streams.closed]
{LABELLED}view = "journeys"
min_devices = 2
[streams.weekly]
{LABELLED}
[streams.zoned]
kind = "routes"
zones = "zones.json"
""" + "".join(f'[streams.a-further-stream-{number}]\nkind = "routes"\n' for number in range(6))


@pytest.fixture(scope="module")
def broken_tiles():
    with web_server(lambda *_: (503, {}, b"")) as url:
        yield url


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, broken_tiles):
    daemon = Daemon(tmp_path_factory.mktemp("views"), STREAMS, f'tiles = "{broken_tiles}/{{z}}/{{x}}/{{y}}.png"')
    for name, document in (("labels", LABELS), ("zones", ZONES)):
        (daemon.folder / f"{name}.json").write_text(json.dumps(document))
    try:
        daemon.start()
        for stream in ("town", "closed", "weekly", "zoned"):
            daemon.post(travel(), stream)
        daemon.post(travel(day=7, slower=2), "weekly")
        yield daemon
    finally:
        daemon.stop()
    assert "Traceback" not in daemon.log


def test_a_stop_leads_to_its_journeys_a_journey_to_its_trips_and_back(daemon, visit):
    seen = visit(f"{daemon.url}/?days=mon")
    seen.follow("Stops")
    expect(seen.names).to_have_text(["Depot", "Airport", "Farm"])
    assert seen.address == {"stream": "town", "days": "mon", "view": "stops"}
    seen.rows.nth(1).click()
    expect(seen.detail).to_contain_text("9 visits")
    seen.follow("Journeys to here")

    # The only journey is picked at once.
    expect(seen.detail.locator("h2")).to_have_text("Depot → Airport")
    expect(seen.page.locator("[name=ends_with]")).to_have_value("Airport")
    ways = seen.detail.locator(".ways tbody tr")
    expect(ways).to_have_text([re.compile("via Bridge67%6"), re.compile("via Mill33%3")])
    bars = seen.detail.locator(".times .bars > div")
    expect(bars.nth(8)).to_have_attribute("title", re.compile("^08:00.09:00: median 2[23] min of 3"))
    expect(bars.nth(12)).to_have_attribute("title", re.compile("^12:00.13:00: median 11 min of 6"))
    assert len(list(csv.DictReader(seen.download("CSV").splitlines()))) == 1

    seen.follow("Show its 9 trips")
    expect(seen.rows).to_have_count(9)
    expect(seen.page.locator(".trail")).to_contain_text("The trips of Depot → Airport")
    seen.page.mouse.move(0, 0)
    assert seen.colours_on_map(1) == 0
    seen.rows.last.click()
    expect(seen.detail).to_contain_text("van-000 · crew Smith, Jo")
    expect(seen.detail).to_contain_text(re.compile("08:00.08:2"))
    assert seen.colours_on_map(1) > 1000
    seen.page.reload()
    expect(seen.picked).to_contain_text("van-000")

    seen.follow("All journeys")
    expect(seen.picked).to_contain_text("Depot → Airport")
    seen.follow("Routes")  # which cannot read the id of a stop
    expect(seen.names.first).to_have_text("Depot → Airport")
    assert seen.address == {"stream": "town", "days": "mon", "ends_with": "Airport"}


def test_every_row_that_counts_leads_to_as_many_rows(daemon, visit):
    seen = visit(f"{daemon.url}/")
    for tab, units in (("Routes", "trips"), ("Stops", "visits"), ("Segments", "trips")):
        seen.follow(tab)
        seen.rows.first.click()
        support = int(seen.picked.locator(".number").first.inner_text())
        seen.follow(f"Show its {support} {units}")
        expect(seen.page.locator(".list h2")).to_have_text(units.title())
        expect(seen.rows).to_have_count(support)


def test_a_stream_without_individuals_says_why_it_has_no_trips(daemon, visit):
    seen = visit(f"{daemon.url}/?stream=closed")
    expect(seen.page.locator(".views [aria-current]")).to_have_text("Journeys")
    seen.rows.first.click()
    expect(seen.page.locator(".leads")).to_contain_text("only with individuals = true")
    expect(seen.page.get_by_role("link", name="Trips", exact=True)).to_be_disabled()
    expect(seen.page.locator("[name=by] option")).to_have_text(["Nothing", "crew", "hour", "weekday"])
    seen.follow("Routes")
    assert seen.address == {"stream": "closed", "view": "patterns"}
    assert daemon.get("/dashboard/choices/closed") == {
        "values": {"crew": ["Smith, Jo", "blue"]},
        "clock": "UTC",
        "landmarks": [],
    }


def test_a_tag_filters_and_splits(daemon, visit):
    seen = visit(f"{daemon.url}/?view=journeys")
    seen.page.select_option("[name=by]", "crew")
    expect(seen.rows.first.locator(".split-line > span")).to_have_text(["blue: 6", "Smith, Jo: 3"])
    seen.rows.first.click()
    expect(seen.page.locator(".split tbody tr")).to_have_text([re.compile("Jo3100.0%2[23] min"), "blue660.0%11 min"])
    seen.page.focus("[name=tag-crew]")
    expect(seen.page.locator("#suggestions-tag-crew option")).to_have_count(2)
    seen.type_option("tag-crew", "Smith, Jo")
    expect(seen.figure("trips")).to_have_text("3")
    assert seen.address["where"] == 'crew = "Smith, Jo"'
    seen.follow("Trips")
    expect(seen.rows).to_have_count(3)
    assert "by" not in seen.address
    seen.type_option("tag-crew", "")
    expect(seen.rows).to_have_count(13)


def test_passing_goes_with_either_end(daemon, visit):
    seen = visit(f"{daemon.url}/?view=journeys&starts_with=Bridge")
    seen.type_option("ends_with", "Airport")
    expect(seen.page.locator(".notes")).to_contain_text("set passing")
    seen.page.check("[name=passing]")
    expect(seen.detail).to_contain_text("6 trips")
    seen.type_option("starts_with", "")
    assert "passing" not in seen.address


def test_a_click_on_a_routes_arrow_means_the_place_where_it_ends(daemon, visit):
    def end_at_the_arrow(query):
        seen = visit(f"{daemon.url}/?{query}")
        expect(seen.rows).to_have_count(1)
        before = seen.rows.inner_text()
        seen.map.click(position=seen.eastmost_colour())
        seen.page.get_by_role("button", name="end here").click()
        seen.settle()
        assert seen.rows.inner_text() == before
        return seen.address["ends_with"]

    assert end_at_the_arrow("stream=zoned&contains=Mill&starts_with=Depot") == "Airport"
    assert end_at_the_arrow("where=crew = Smith*") == "Airport"
    assert end_at_the_arrow("where=crew = Smith*&select=closed&max_length=8&top=1").startswith("89")


def test_an_offer_in_a_corner_is_not_covered_and_dead_tiles_leave_the_background(daemon, broken_tiles, visit):
    seen = visit(f"{daemon.url}/", also=broken_tiles, statuses=[503])
    seen.settle()
    box = seen.map.bounding_box()
    for y in (110, box["height"] - 90):
        seen.map.click(position={"x": box["width"] - 60, "y": y})
        expect(seen.page.locator(".offer")).to_be_visible()
        expect(seen.page.locator(".streets-switch")).to_be_hidden()
        expect(seen.page.locator(".legend")).to_be_hidden()
        seen.page.keyboard.press("Escape")
        expect(seen.page.locator(".offer")).to_have_count(0)  # a closed one fades for a moment
    seen.page.get_by_role("button", name="Fit the map").click()
    seen.page.get_by_role("button", name="Street map").click()
    expect(seen.page.locator(".streets-failure")).to_be_visible()
    built_up = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((red, at, all) => at % 4 === 0 && red === 0xee && all[at + 2] === 0xf2).length"""
    assert seen.map.locator("canvas").first.evaluate(built_up) > 5000


def test_what_the_time_controls_show_is_what_is_applied(daemon, visit):
    seen = visit(f"{daemon.url}/?days=mon-fri&since=2024-05-13T15:00Z")
    field = lambda name: seen.page.locator(f"[name={name}]")  # noqa: E731
    expect(field("since-time")).to_have_value("10:00")
    expect(seen.page.locator(".clock")).to_have_text(", America/Chicago")
    expect(seen.page.locator(".period")).to_contain_text(re.compile(r"13 May 2024, 10:00\W+12:\d\d \(America/Chicago"))
    expect(seen.page.locator(".heading .figures").first.locator(".label")).to_have_text(["routes", "trips"])
    field("hours").fill("06:00-20:00")
    seen.page.get_by_role("button", name="sat", exact=True).click()
    assert seen.address["days"] == "mon,tue,wed,thu,fri,sat"
    field("until").fill("2024-05-14")
    assert seen.address["until"] == "2024-05-14T00:00"
    expect(field("until-time")).to_have_value("00:00")


def test_a_sort_is_in_the_url_and_the_downloads_until_another_order_is_chosen(daemon, visit, tmp_path):
    seen = visit(f"{daemon.url}/?stream=weekly&view=segments&compare=7d&by=crew")
    for _ in range(2):
        seen.page.get_by_role("button", name=re.compile("^Trips")).click()
    assert seen.address["sort"] == "trips"
    seen.page.reload()
    seen.settle()
    ids = seen.rows.evaluate_all("(rows) => rows.map((row) => row.dataset.key)")
    supports = {
        row["id"]: row["support"] for row in daemon.patterns("weekly", view="segments", compare="7d")["segments"]
    }
    assert [supports[id] for id in ids] == sorted(supports.values()) != list(supports.values())
    assert list(dict.fromkeys(row["id"] for row in csv.DictReader(seen.download("CSV").splitlines()))) == ids
    assert [one["properties"]["id"] for one in json.loads(seen.download("GeoJSON"))["features"]] == ids
    (tmp_path / "report.html").write_text(seen.download("HTML"), "utf-8")
    report = visit((tmp_path / "report.html").as_uri())
    expect(report.rows.first).to_have_attribute("data-key", ids[0])
    expect(report.page.locator("h1")).to_have_text("Segments in weekly")

    seen.rows.last.scroll_into_view_if_needed()
    seen.page.select_option("[name=order]", "slower")
    [slowest] = daemon.patterns("weekly", view="segments", compare="7d", order="slower", top=1)["segments"]
    expect(seen.rows.first).to_have_attribute("data-key", slowest["id"])
    expect(seen.rows.first).to_be_in_viewport()
    assert "sort" not in seen.address


def test_a_colour_has_one_meaning_and_the_list_says_how_it_is_ranked(daemon, visit):
    seen = visit(f"{daemon.url}/?stream=weekly")
    expect(seen.page.locator(".order")).to_contain_text("Ranked by trips")
    expect(seen.rows.locator("small").filter(has_text="via")).to_have_text([re.compile("Bridge"), re.compile("Mill")])
    expect(seen.page.locator(".legend")).to_contain_text("5100 km/h")
    seen.page.select_option("[name=compare]", "7d")
    expect(seen.page.locator("[name=period] :checked")).to_have_text("The newest 7 days")
    seen.rows.first.click()
    bars = seen.detail.locator(".legs .bars > div")
    assert set(bars.evaluate_all("(bars) => bars.map((bar) => bar.style.getPropertyValue('--bar'))")) == {
        "var(--muted)"
    }

    seen.detail.get_by_role("button", name="Close").press("Enter")
    expect(seen.table).to_be_focused()


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_is_cut_off_or_squeezed(daemon, visit, width):
    seen = visit(f"{daemon.url}/?stream=weekly&compare=7d&select=all", viewport={"width": width, "height": 800})
    expect(seen.page.locator(".list h2")).to_contain_text("First 100 of")
    for tab in ("Stops", "Journeys", "Segments", "Routes"):
        panel, button = seen.page.locator(".list"), seen.page.get_by_role("button", name="Download HTML")
        assert sum(map(button.bounding_box().get, ("x", "width"))) < sum(map(panel.bounding_box().get, ("x", "width")))
        assert seen.rows.first.locator("td:has(b)").bounding_box()["width"] >= 120
        assert seen.table.bounding_box()["width"] <= panel.bounding_box()["width"]
        assert seen.page.evaluate("document.documentElement.scrollWidth") == width
        seen.follow(tab)

    # Tabs that overflow have a shadow at that edge, until they are scrolled to it.
    tabs = seen.page.locator(".streams")
    assert tabs.evaluate("(nav) => nav.scrollWidth > nav.clientWidth")
    box = tabs.bounding_box()
    edge = {"x": box["x"] + box["width"] - 3, "y": box["y"] + 1, "width": 2, "height": 2}
    seen.page.evaluate("scrollTo(0, 0)")
    shaded = seen.page.screenshot(clip=edge, full_page=True)
    tabs.evaluate("(nav) => (nav.scrollLeft = nav.scrollWidth)")
    assert seen.page.screenshot(clip=edge, full_page=True) != shaded
