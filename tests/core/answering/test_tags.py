"""`where`, `by` and tags on the kinds whose units are sessions or single events, against filtering the input."""

from datetime import datetime, timedelta, timezone
from random import Random

import pandas as pd
import pyarrow as pa
import pytest

import trodden
from tests.support import assert_stream_equals_batch, search
from trodden.core.errors import UsageError
from trodden.core.kinds import KINDS
from trodden.core.times import HOUR, SECOND
from trodden.daemon.config.options import resolve_query, resolve_settings

LINES = ["9", "10", "night", None]


def clicks(rng):
    return [
        {"session": f"s{n}", "time": n * HOUR + step * SECOND, "item": rng.choice("abc"), "#line": line}
        for n in range(60)
        for line in [rng.choice(LINES)]
        for step in range(rng.randint(1, 5))
    ]


def instances(rng):
    return [
        {"feature": rng.choice("ABC"), "x": rng.random() * 9, "y": rng.random() * 9, "time": n * HOUR}
        | {"#line": rng.choice(LINES)}
        for n in range(150)
    ]


def readings(rng):
    return [
        {"time": n * HOUR, "t_min": low, "t_max": low + rng.randint(1, 2), "#line": rng.choice(LINES)}
        for n in range(60)
        for low in [float(rng.randint(0, 3))]
    ]


CASES = {
    "sequences": (clicks, {"min_support": 2}),
    "paths": (clicks, {"min_support": 2}),
    "colocations": (instances, {"distance": 1.5, "min_prevalence": 0.1}),
    "ranges": (readings, {"min_support": 1, "select": "all"}),
}
every_kind = pytest.mark.parametrize("kind", CASES)


def case(kind, seed=0):
    make, options = CASES[kind]
    return make(Random(seed)), options | {"tags": "line"}


def only(events, *lines):
    return [event for event in events if event["#line"] in lines]


@every_kind
def test_where_gives_the_answer_of_the_matching_events_and_keeps_it_current(kind):
    events, options = case(kind)
    expected = search(kind, only(events, "10", "night"), **options)
    found = search(kind, events, where="Line = 1*, NIGHT", **options)
    assert expected.total
    assert (found.patterns.to_pylist(), found.units) == (expected.patterns.to_pylist(), expected.units)
    ways = assert_stream_equals_batch(kind, events, 1, where="line < 11", by="line", **options)
    assert {"counted", "rebuilt"} & set(ways)


@every_kind
def test_by_gives_each_row_the_measure_that_it_has_in_each_value(kind):
    events, options = case(kind)
    identity, measure = KINDS[kind].load().identity, "prevalence" if kind == "colocations" else "support"
    rows, compared = search(kind, events, by="line", **options).patterns.to_pylist(), 0
    for line in LINES:
        for own in search(kind, only(events, line), **options).patterns.to_pylist():
            for row in rows:
                if all(row.get(name) == own.get(name) for name in identity):
                    assert dict(row["by"])[line or ""][measure] == pytest.approx(own[measure], abs=1e-5)
                    compared += 1
    assert compared > 5
    assert [value for value, _ in rows[0]["by"]] == ["9", "10", "night", ""]


@every_kind
def test_copies_with_other_tags_are_one_event_with_the_least_value(kind):
    events, options = case(kind)
    copies = [event | {"#line": line} for line in (None, "z", "b") for event in events]
    found, plain = search(kind, copies, by="line", **options), search(kind, events, **options)
    assert (found.total, found.units) == (plain.total, plain.units)
    assert {value for by in found.patterns["by"].to_pylist() for value, _ in by} == {"b"}


def test_a_session_matches_by_any_event_and_is_split_by_its_first_value():
    events = [
        {"session": "s", "time": time, "item": item, "#line": line}
        for time, (item, line) in enumerate(zip("abc", [None, "y", "x"], strict=True))
    ]
    [row] = search(
        "paths", events, tags="line", where="line = x", by="line", min_support=1, min_length=3
    ).patterns.to_pylist()
    assert (row["items"], row["by"]) == (list("abc"), [("y", {"support": 1, "share": 1.0})])


@pytest.mark.parametrize(
    ("where", "note"),
    [
        ("line = nigth", "Nothing matches where = line = nigth; did you mean night."),
        (
            "line = 9 and line = 10",
            "Nothing matches all of where = line = 9 and line = 10, though each part matches some.",
        ),
        ("session = s1x", "Nothing matches where = session = s1x."),
    ],
)
def test_an_answer_that_where_emptied_says_so_and_suggests_no_id(where, note):
    events, options = case("paths")
    assert search("paths", events, where=where, **options).notes == (note,)


SHOP = pa.table(
    {
        "user": list("aabbcc"),
        "time": [
            f"2026-05-14T{hour}:0{step}:00{zone}"
            for hour, zone in [("08", "-05:00"), ("08", "Z"), ("23", "+05:30")]
            for step in "12"
        ],
        "page": ["/", "/cart"] * 3,
        "Platform": ["mobile"] * 4 + ["=cmd"] * 2,
    }
)


def hours_of(data, **options):
    answer = trodden.mine("paths", data, by="hour", min_length=2, **options)
    return {hour: measures["support"] for hour, measures in answer[0]["by"].items()}, answer["clock"]


@pytest.mark.parametrize("order", [range(6), [2, 3, 0, 1, 4, 5]])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_hours_go_by_the_clock_that_each_time_was_written_in(tmp_path, suffix, order):
    frame, path = SHOP.take(list(order)).to_pandas(), tmp_path / f"shop.{suffix}"
    frame.to_csv(path, index=False) if suffix == "csv" else frame.to_json(path, orient="records", lines=True)
    assert hours_of(path) == ({"8": 2, "23": 1}, "UTC-05:00 and UTC+05:30, as the times were written")
    assert hours_of(path, timezone="UTC") == ({"8": 1, "13": 1, "17": 1}, "UTC")
    assert hours_of(path, input_timezone="Asia/Tokyo") == ({"2": 1, "17": 1, "22": 1}, "Asia/Tokyo")
    assert trodden.mine("paths", path, hours="08:00-09:00")["input"]["units"] == 2


@pytest.mark.parametrize(
    ("spelling", "hour"),
    [
        ("2026-05-14 08:0{}:00-05", "8"),
        ("14/May/2026:08:0{}:00 -0500", "8"),
        ("2026-05-14T08:0{}:00.123456+00:00", "8"),
        ("14-05-2026 08:0{}", "8"),
    ],
)
def test_every_spelling_of_an_offset_gives_the_hour_as_written(spelling, hour):
    times = pa.array([spelling.format(step) for step in "12"] * 3)
    assert hours_of(SHOP.set_column(1, "time", times))[0] == {hour: 3}


def test_a_data_frame_keeps_its_zone():
    start = datetime(2026, 5, 14, 8, tzinfo=timezone(timedelta(hours=9)))
    frame = SHOP.to_pandas().assign(time=pd.Series([start, start + timedelta(minutes=1)] * 3))
    assert hours_of(frame) == ({"8": 3}, "UTC+09:00, as the times were written")


def test_mine_keeps_what_where_and_by_name_and_lays_it_out_in_each_format():
    answer = trodden.mine("paths", SHOP, by="platform", min_length=2)
    assert answer[0]["by"] == {"=cmd": {"support": 1, "share": 1}, "mobile": {"support": 2, "share": 1}}
    assert b"".join(answer.render("csv")).decode().splitlines() == [
        '"items","support","share","id","by","by_support","by_share"',
        f'"/ > /cart",3,1,"{answer[0]["id"]}","\'=cmd",1,1',
        f'"/ > /cart",3,1,"{answer[0]["id"]}","mobile",2,1',
    ]
    assert repr(answer).splitlines()[4].split() == ["platform", "mobile", "2", "100.0%"]
    with pytest.raises(UsageError, match="no column 'platfrom'; did you mean Platform"):
        trodden.mine("paths", SHOP, where="platfrom = mobile")


def test_a_tag_may_be_an_entry_of_fields_or_the_column_of_a_field():
    assert set(trodden.mine("paths", SHOP, by="phone", fields={"phone": "Platform"})[0]["by"]) == {"=cmd", "mobile"}
    assert trodden.mine("paths", SHOP, where="page = /cart")["input"]["units"] == 3


def test_an_access_log_has_tags_of_its_own(tmp_path):
    agents = {"mobile": "Mozilla (iPhone) Mobile", "tablet": "Mozilla (Android 14)", "desktop": "Mozilla (X11)"}
    line = "shop.example:443 10.0.0.1 - - [14/May/2026:08:00:00 +0200] "
    line += '"GET /?utm_source=a+b&utm_campaign=c HTTP/1.1" 200 1'
    (log := tmp_path / "access.log").write_text(
        "".join(f'{line} "https://www.News.example/x" "{agent}"\n' for agent in agents.values())
    )
    expected = {"platform": set(agents), "host": {"shop.example"}, "referrer_host": {"news.example"}}
    for tag, values in (expected | {"utm_source": {"a b"}, "utm_campaign": {"c"}}).items():
        assert set(trodden.mine("paths", log, by=tag)[0]["by"]) == values


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"where": "lien = 1"},
            "'lien' is not kept with the events: add it to the stream's tags, or did you mean line",
        ),
        ({"by": "user"}, "needs individuals = true"),
        ({"where": "session = s1"}, "needs individuals = true"),
        ({"view": "pattern"}, "did you mean patterns"),
    ],
)
def test_what_a_stream_refuses(given, message):
    entry = KINDS["paths"]
    with pytest.raises(UsageError, match=message):
        resolve_query(entry, resolve_settings(entry, {"tags": "line"}), given)


@pytest.mark.parametrize(
    ("time", "options", "is_noted"),
    [
        ("2024-05-14 08:00", {"timezone": "Asia/Tokyo"}, True),
        ("2024-05-14 08:00", {"timezone": "Asia/Tokyo", "input_timezone": "UTC"}, False),
        ("2024-05-14 08:00", {}, False),
        ("2024-05-14T08:00Z", {"timezone": "Asia/Tokyo"}, False),
    ],
)
def test_a_local_clock_over_times_with_no_zone_is_noted(tmp_path, time, options, is_noted):
    (path := tmp_path / "shop.csv").write_text(f"session,time,item\na,{time},home\n")
    assert any("input_timezone" in note for note in trodden.mine("paths", path, **options)["notes"]) == is_noted


def test_a_period_over_events_with_no_time_names_the_cause(tmp_path):
    (path := tmp_path / "shops.csv").write_text("feature,x,y\nbar,1,1\ncafe,2,1\n")
    [note] = trodden.mine("colocations", path, distance=5, since="2024-01-01")["notes"]
    assert note.startswith("No event has a time")
