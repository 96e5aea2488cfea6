"""HTML reports, opened from a file."""

import re
from dataclasses import replace

import pyarrow as pa
import pytest
from playwright.sync_api import expect

import trodden
from tests.browser.town import LABELS, travel
from tests.browser.visits import MARKUP
from tests.core.routes.maps import TO_THE_QUAY, TOWN, osm
from tests.core.routes.travellers import FIJI, drive
from tests.daemon.fleet import as_sent
from trodden.connectors.roads import cache
from trodden.core.kinds import KINDS
from trodden.core.page import KindPage

STEPS = [(user, time, item) for user in "abc" for time, item in enumerate([MARKUP, "two", "three"], 1)]
CLICKS = [{"user": user, "time": time, "item": item} for user, time, item in STEPS]
STOPS = [{"device": user, "time": time, "place": item} for user, time, item in STEPS]
TREES = [{"feature": name, "x": 1000 * spot, "y": 500 * spot} for name in (MARKUP, "oak") for spot in range(9)]
READINGS = [{f"{MARKUP}_min": low, f"{MARKUP}_max": 9, "constructor_min": 0, "constructor_max": 2} for low in range(5)]


@pytest.fixture
def report(tmp_path, visit):
    def open_report(kind, events, **options):
        answer = trodden.mine(kind, pa.Table.from_pylist(events), **options)
        answer.write(tmp_path / "report.html")
        return answer, visit((tmp_path / "report.html").as_uri())

    return open_report


@pytest.mark.parametrize(
    ("kind", "events", "options", "picture"),
    [
        ("routes", STOPS, {}, ".flow svg"),
        ("sequences", CLICKS, {}, ".flow svg"),
        ("sequences", CLICKS, {"min_confidence": 0.5}, ".flow svg"),
        ("paths", CLICKS, {"contains": MARKUP}, ".asked"),
        ("colocations", TREES, {"distance": 5}, ".legend"),
        ("ranges", READINGS, {}, ".patterns thead"),
        ("ranges", READINGS, {"select": "all"}, ".patterns thead"),
    ],
)
def test_each_kind_shows_its_patterns_and_markup_as_text(report, kind, events, options, picture):
    answer, seen = report(kind, events, **options)
    expect(seen.rows).to_have_count(len(answer))
    seen.assert_shows_as_text(".patterns")
    seen.assert_shows_as_text(picture)
    seen.rows.last.click()
    seen.page.reload()
    expect(seen.picked.locator(".rank")).to_have_text(str(len(answer)))
    assert seen.download("CSV") == b"".join(answer.render("csv")).decode()
    assert {request.url.partition("#")[0] for request in seen.requests} == {seen.page.url.partition("#")[0]}


def test_positions_on_a_plane_have_a_map_but_no_streets(report):
    _, seen = report("colocations", TREES, distance=5)
    expect(seen.page.locator(".legend")).to_contain_text("9, or 100.0% of all")
    assert seen.colours_on_map() > 9 * 50
    expect(seen.page.get_by_role("button", name="Street map")).to_have_count(0)


def test_a_route_across_the_antimeridian_stays_in_town(report):
    _, seen = report("routes", as_sent([fix for van in "abc" for fix in drive(van, [(0, -2000), (0, 3000)], 0, FIJI)]))
    expect(seen.rows).to_contain_text("km east")
    expect(seen.page.locator(".leaflet-control-scale")).to_contain_text("00 m")
    expect(seen.page.get_by_role("button", name="Street map needs this file served over HTTP")).to_be_disabled()


def test_a_long_answer_says_how_much_of_it_is_listed(report):
    _, seen = report("sequences", [{"user": "a", "time": n + 1, "item": f"page {n}"} for n in range(11)], min_support=1)
    expect(seen.rows).to_have_count(1000)
    expect(seen.page.locator(".list h2")).to_have_text("First 1,000 of 2,047")


def test_an_empty_answer_says_why(report):
    answer, seen = report("routes", STOPS, min_support=9)
    expect(seen.page.locator(".notes")).to_have_text(answer["notes"][0])


def test_a_kind_with_no_page_of_its_own_gets_a_table(report, monkeypatch):
    monkeypatch.setitem(KINDS, "paths", replace(KINDS["paths"], page=KindPage()))
    _, seen = report("paths", CLICKS)
    expect(seen.page.locator("h1")).to_have_text("Frequent patterns")
    expect(seen.rows.locator(".number").first).to_have_text("3")
    seen.assert_shows_as_text(".patterns tbody")


def test_a_view_with_no_drawing_of_its_own_gets_a_table(report, monkeypatch):
    monkeypatch.setitem(KINDS, "routes", replace(KINDS["routes"], page=KindPage()))
    _, seen = report("routes", travel(), view="stops", by="crew")
    expect(seen.page.locator("h1")).to_have_text("Stops")
    expect(seen.rows.first.locator(".number")).to_contain_text(["13", "50.0%"])
    expect(seen.rows.first.locator(".split-line > span")).to_have_text(["blue: 10", "Smith, Jo: 3"])


@pytest.mark.parametrize(("by", "last"), [("weekday", r"\w+: \d+"), ("device", "and 2 more")])
def test_a_row_shows_all_its_values_or_says_how_many_more_there_are(report, by, last):
    days = [stop | {"device": f"d{n}", "time": stop["time"] + n * 86_400} for n in range(9) for stop in STOPS[:3]]
    _, seen = report("routes", days, by=by)
    line = seen.rows.first.locator(".split-line")
    expect(line.locator("> span")).to_have_count(7 if by == "weekday" else 8)
    expect(line.locator("> span").last).to_have_text(re.compile(last))
    assert line.evaluate("line => line.scrollHeight <= line.clientHeight")


@pytest.mark.parametrize("view", ["trips", "stops", "journeys", "segments"])
def test_each_view_of_places_that_are_only_names_is_a_list(report, view):
    answer, seen = report("routes", [*STOPS, {"device": "later", "time": 10**6, "place": "two"}], view=view)
    expect(seen.rows).to_have_count(len(answer))
    seen.rows.filter(has_text="bold").first.click()
    seen.assert_shows_as_text(".detail")
    expect(seen.map).to_be_hidden()


def test_a_report_has_its_title_and_units_and_is_printed_whole(report):
    options = {"view": "segments", "labels": LABELS, "compare": "7d", "near": 400, "title": MARKUP}
    answer, seen = report("routes", travel() + travel(day=7, slower=2), **options)
    seen.assert_shows_as_text("h1")
    expect(seen.page.locator(".asked .chip")).to_have_text(["compare7 days", "min support3", "near400 m", "clockUTC"])
    assert seen.colours_on_map() > 1000
    assert len(answer) > 40
    assert len(re.findall(rb"/Type /Page\b", seen.page.pdf())) > 2


def test_a_row_can_be_picked_in_a_notebook(tmp_path, visit):
    answer = trodden.mine("routes", pa.Table.from_pylist(travel()), view="journeys", labels=LABELS)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{answer._repr_html_()}", "utf-8")
    frame = visit((tmp_path / "notebook.html").as_uri()).page.frame_locator("iframe")
    frame.locator(".patterns tbody tr").first.click()
    expect(frame.locator(".detail h2")).to_have_text("Depot → Airport")


@pytest.mark.parametrize("view", ["patterns", "journeys", "segments", "trips"])
def test_with_a_road_map_rows_name_their_streets_and_the_map_its_source(report, tmp_path, monkeypatch, view):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    (tmp_path / "town.osm").write_text(osm(TOWN), "utf-8")
    fixes = [fix for van in range(4) for fix in drive(f"van-{van}", TO_THE_QUAY, 7200 * van)]
    _, seen = report("routes", as_sent(fixes), roads=tmp_path / "town.osm", view=view)
    seen.rows.filter(has_text="Hill Road").first.click()
    expect(seen.detail).to_contain_text("Hill Road")
    expect(seen.page.locator(".board")).not_to_contain_text("road:")
    expect(seen.page.locator(".leaflet-bottom .credit")).to_have_text("© OpenStreetMap contributors")
    assert seen.colours_on_map(1) > 100
