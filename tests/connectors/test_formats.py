import bz2
import gzip
import io
import json
import lzma
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime, time

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.kinds import CLICKS, POINTS
from tests.connectors.support import at, column, faults, read, rows
from tests.connectors.workbooks import WRITERS
from trodden.connectors.files import read_inputs
from trodden.connectors.formats import source as blocks
from trodden.connectors.formats.detect import FORMATS
from trodden.core.errors import UsageError
from trodden.core.events import is_annotation
from trodden.core.kinds import kind_named
from trodden.core.options.common import INPUT_FORMATS, Settings

TIMES = ["2026-05-14T08:00:00Z", "2026-05-14T08:00:10Z"]
TRACK = [("van", at("2026-05-14T08:00:00"), 48.5, -11.25), ("van", at("2026-05-14T08:00:10"), 48.75, -11.5)]
OBJECTS = [{"time": time, "lat": lat, "lon": lon} for time, (_, _, lat, lon) in zip(TIMES, TRACK, strict=True)]
CSV = f"time,lat,lon\n{TIMES[0]},48.5,-11.25\n{TIMES[1]},48.75,-11.5\n".encode()
PLT = (
    "Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n0,2,255,My Track,0,0,2,8421376\r\n0\r\n"
    "48.5,-11.25,0,492,46156.33,2026-05-14,08:00:00\r\n48.75,-11.5,0,492,46156.33,2026-05-14,08:00:10\r\n"
)
GPX = f"""<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><time>2000-01-01T00:00:00Z</time>
<wpt lat="1" lon="1"><time>{TIMES[0]}</time></wpt><trk><trkseg/><trkseg>
<trkpt lon="-11.25" lat="48.5"><time>{TIMES[0]}</time><extensions><time>5</time></extensions></trkpt>
<trkpt lat="48.75" lon="-11.5"><ele>1</ele><time>2026-05-14T10:00:10+02:00</time></trkpt></trkseg></trk></gpx>"""
NMEA = (
    "a terminal's banner\n$GPRMC,075959,V,,,,,,,140526,,\n$GPRMC,080000,A,4830.000,N,01115.000,W,0,0,140526,,\n"
    "$GPGSV,1,1$GNRMC,080010.00,A,4845.000,N,01130.000,W,0,0,140526,,\n"
)
LOG = (
    '192.0.2.1 - - [14/May/2026:10:00:00 +0200] "GET /a?x=1 HTTP/1.1" 200 5 "-" "Firefox"\n'
    'shop:443 192.0.2.1 - bo [14/May/2026:10:00:01 +0200] "GET /b HTTP/2.0" 304 - "-" "Chrome \\"9\\"" 0.01\n'
    '192.0.2.2 - - [14/May/2026:10:00:02 +0200] "GET /c HTTP/1.0" 200 5\n'
    '192.0.2.1 - - [14/May/2026:10:00:03 +0200] "POST /a HTTP/1.1" 200 5 "-" "Firefox"\n'
    '192.0.2.1 - - [14/May/2026:10:00:04 +0200] "\\x16\\x03" 400 5 "-" "-"\n'
    '192.0.2.1 - - [14/May/2026:10:00:05 +0200] "GET /a HTTP/1.1" 404 5 "-" "Firefox"\n'
    '192.0.2.1 - - [14/May/2026:10:00:06 +0200] "GET /a HTTP/1.1" 301 5 "-" "Firefox"\n'
    '192.0.2.1 - - [14/May/2026:10:00:07 +0200] "GET /a.CSS?v=2 HTTP/1.1" 200 5 "-" "Firefox"\n'
    '192.0.2.3 - - [14/May/2026:10:00:08 +0200] "GET /a HTTP/1.1" 200 5 "-" "Googlebot/2.1"\n'
    "not a request\n"
)


def feature(kind, coordinates, **properties):
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


def each(text):
    return "".join(text.format(**fix) for fix in OBJECTS)


def parquet(table):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer)
    return buffer.getvalue()


def sheet(rows, first_column=0):
    return {(at, column): value for at, row in rows.items() for column, value in enumerate(row, first_column)}


FIXES = {
    2: ["Date", "Time", "Latitude", "Longitude"],
    3: [date(2026, 5, 14), time(8), 48.5, -11.25],
    5: [date(2026, 5, 14), time(8, 0, 10), "48,75", -11.5],
}
SHEETS = {"Notes": {(0, 0): "About this export"}, "Fixes": {(0, 0): "May", **sheet(FIXES, first_column=1)}}
TRACKS = {
    "van.csv": CSV,
    "van.csv.gz": gzip.compress(CSV),
    "van.csv.1.gz": CSV,
    "van.csv.2.gz": gzip.compress(CSV[:30]) + gzip.compress(CSV[30:]),
    "van.csv.bz2": bz2.compress(CSV),
    "van.csv.xz": lzma.compress(CSV),
    "van.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "van.csv.zst.1": b"P*M\x18\4\0\0\0size" + pa.compress(CSV, "zstd", asbytes=True),  # as pzstd starts
    "van.json": json.dumps(OBJECTS, indent=1),
    "van.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "van.geojson": collection(*(feature("Point", [o["lon"], o["lat"], 9], time=o["time"]) for o in OBJECTS)),
    "van.line": collection(feature("LineString", [[-11.25, 48.5], [-11.5, 48.75]], coordTimes=TIMES, time=0)),
    "van.lines": json.dumps(
        feature("MultiLineString", [[[-11.25, 48.5]], [[-11.5, 48.75]]], coordinateProperties={"times": TIMES})
    ),
    "van.plt": PLT,
    "van.gpx": GPX,
    "van.nmea": NMEA,
    "van.tcx": "  <TrainingCenterDatabase><Activity><Trackpoint><Time>1</Time></Trackpoint>"
    + each(
        "<Trackpoint><Time>{time}</Time><Position><LatitudeDegrees>{lat}</LatitudeDegrees>"
        "<LongitudeDegrees>{lon}</LongitudeDegrees></Position></Trackpoint>"
    )
    + "</Activity></TrainingCenterDatabase>",
    "van.kml": '<kml xmlns:gx="x"><Placemark><gx:Track>'
    + each("<when>{time}</when>")
    + each("<gx:coord>{lon} {lat} 5</gx:coord>")
    + "</gx:Track></Placemark></kml>",
    "van.points": "<kml>"
    + each(
        "<Placemark><TimeStamp><when>{time}</when></TimeStamp><Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>"
    )
    + "</kml>",
    "van.android": json.dumps(
        {
            "semanticSegments": [{"visit": {}}, {"timelinePath": [{"point": "48.5°, -11.25°", "time": TIMES[0]}]}],
            "rawSignals": [{"wifiScan": {}}, {"position": {"LatLng": "48.75°, -11.5°", "timestamp": TIMES[1]}}],
        }
    ),
    "van.iphone": json.dumps(
        [
            {"startTime": start, "timelinePath": [{"point": point, "durationMinutesOffsetFromStartTime": minutes}]}
            for start, point, minutes in [
                ("2026-05-14T09:00:00.000+02:00", "geo:48.5,-11.25", "60"),
                ("2026-05-14T04:29:10.000-03:30", "geo:48.75,-11.5", "1"),
            ]
        ]
    ),
    "van.takeout": json.dumps(
        {
            "locations": [
                {"timestampMs": "1778745600000", "latitudeE7": 485000000, "longitudeE7": 2**32 - 112500000},
                {"timestamp": TIMES[1], "latitudeE7": 487500000, "longitudeE7": -115000000},
            ]
        }
    ),
    "van.overland": json.dumps(
        {"locations": [feature("Point", [o["lon"], o["lat"]], timestamp=o["time"], device_id="") for o in OBJECTS]}
    ),
    "van.wkt": "tracked_at;geom\n" + f'{TIMES[0]};POINT Z (-11.25 48.5 1)\n{TIMES[1]};"SRID=4326;POINT(-11.5 48.75)"\n',
    "van.dms": f"time;lat;lon\n{TIMES[0]};48°30'0\"N;W 11° 15'\n{TIMES[1]};N48.75;-11:30:00,0\n",
    "van.rec": "".join(
        f"{TIMES[1]}\t*  \t{json.dumps({'_type': kind, 'tst': micros // 10**6, 'lat': lat, 'lon': lon, 'tid': 'x'})}\n"
        for _, micros, lat, lon in TRACK
        for kind in ("location", "transition")
    ),
    "van.parquet": parquet(pa.Table.from_pylist(OBJECTS)),
    **{f"van.{suffix}": save(SHEETS) for suffix, save in WRITERS.items()},
}
SEQUENCES = {
    "a.spmf": "@ITEM=3=tea\n# note\n1 2 -1 3 -1 -2\n\n10 -1 -2\n",
    "a.fa": ">x\nAc\r\nG\n>y\nT\n",
    "a.log": LOG,
    "a.xes": '<log xes.version="1"><global><string key="concept:name" value="x"/></global>'
    + '<trace><string key="kind" value="k"/><event><string key="concept:name" value="a"/>'
    + f'<date key="time:timestamp" value="{TIMES[0]}"/></event></trace></log>',
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
        return path

    return write


@pytest.mark.parametrize("name", TRACKS)
def test_one_track_in_every_format_by_its_name_or_its_content(write, name, monkeypatch):
    decoded = read(write(name, TRACKS[name]))
    assert (rows(decoded), decoded.rejected) == (TRACK, {})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(as_bytes(TRACKS[name])))))
    if not name.startswith("van.csv."):
        assert rows(read("-")) == [("stdin", *point) for _, *point in TRACK]


@pytest.mark.parametrize("name", [*TRACKS, *SEQUENCES])
@settings(max_examples=25)
@given(
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from(b'"\n,{[')))
)
def test_damage_gives_events_or_one_sentence(tmp_path_factory, name, edits):
    content = bytearray(as_bytes((TRACKS | SEQUENCES)[name]))
    for where, length, replacement in edits:
        start = int(where * len(content))
        content[start : start + length] = replacement if isinstance(replacement, bytes) else [replacement]
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    with suppress(UsageError):
        events = read(path, kind=POINTS if name in TRACKS else CLICKS).events
        events.validate(full=True)
        needed = (name for name in events.column_names if not is_annotation(name) and name != "accuracy")
        assert not any(events[name].null_count for name in needed)


def test_folders_name_devices_and_pass_over_what_is_no_data(write, tmp_path):
    write("Data/007/Trajectory/1.plt", PLT)
    write("Data/mira/pixel/2026-05.rec", TRACKS["van.rec"])
    for name, content in {"labels.txt": "Start\tMode\n", "photo.jpg": b"\xff\0", "e.csv": "", ".h.csv": CSV}.items():
        write(f"Data/007/{name}", content)
    decoded = read(tmp_path / "Data", input_timezone="Asia/Tokyo")
    assert rows(decoded) == [(device, *point) for device in ("007", "mira/pixel") for _, *point in TRACK]
    assert decoded.ignored == {"other_file": 2, "empty_file": 1, "skipped": 2}
    assert "labels.txt" in decoded.notes[0]
    assert column(read(f"{tmp_path}/**/*.plt", fields="device=@folder"), "device") == ["Trajectory"] * 2
    with pytest.raises(UsageError, match=r"labels\.txt: there is no time"):
        read(f"{tmp_path}/**/*.txt")


@pytest.mark.parametrize("packing", ["zip", "xztar"])
def test_an_archive_is_a_folder(write, tmp_path, packing):
    write("in/xl/van.gpx", GPX)
    write("in/README", "Our tracks.\n")
    archive = shutil.make_archive(tmp_path / "all", packing, tmp_path / "in")
    assert rows(read(archive)) == TRACK


def test_progress_ends_at_the_total(write):
    calls = []
    list(read_inputs([write("a.csv", CSV), write("b.csv", CSV)], POINTS, Settings(), lambda *call: calls.append(call)))
    assert calls == sorted(calls)
    assert calls[-1] == (2 * len(CSV), 2 * len(CSV))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(CSV)[:-9], "damaged or cut short"),
        ("a.json", '[{"time": 1,\n', "not JSON"),
        ("a.json", f"// May\n{TRACKS['van.json']}", "not JSON .*line 1"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", json.dumps({"data": OBJECTS}), "set records to data"),
        ("a.jsonl", '{"t": 1, "at": {"lat": 1, "lon": 1}}\n', "--field lat=at.lat --field lon=at.lon"),
        ("a.gpx", '<!DOCTYPE gpx [<!ENTITY a "aa">]><gpx>&a;</gpx>', "entities"),
        ("a.gpx", "<gpx>" * 200, "nested"),
        ("a.gpx", '<gpx><rte><rtept lat="1" lon="1"/></rte></gpx>', "planned routes, and no recorded track with times"),
        ("a.nmea", "$GPGGA,080000,4830.0,N,01115.0,W,1\n" * 3, "GGA sentences have no date"),
        ("a.json", '{"timelineObjects": []}', "Semantic Location History"),
        ("a.csv", "<!DOCTYPE html>\n<p>Sign in", "a web page"),
        ("a.feather", b"ARROW1\0\0", "Arrow or Feather"),
        ("a.xml", '<?xml version="1.0"?><fcd-export/>', "XML, but not GPX"),
        ("a.gpkg", "<OGRVRTDataSource/>", "no GeoPackage"),
        ("a.parquet", CSV, "not a whole Parquet file"),
        ("a.xlsx", CSV, "not a whole workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_an_unusable_file_is_named_with_the_cause(write, name, content, message):
    with pytest.raises(UsageError, match=f"{name}: .*{message}"):
        read(write(name, content))


def test_a_missing_file_is_refused_before_any_reading(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        read_inputs([tmp_path / "a.csv"], POINTS, Settings())


def test_a_file_that_expands_beyond_belief_is_refused(write, monkeypatch):
    monkeypatch.setattr("trodden.connectors.limits.FREE_EXPANSION_BYTES", 1000)
    usual = CSV + b"".join(b"%d,1,1\n" % second for second in range(10**9, 10**9 + 200_000))
    assert read(write("a.csv.gz", gzip.compress(usual, 1))).events.num_rows == 200_002
    with pytest.raises(UsageError, match="expands to over 200 times"):
        read(write("a.csv.gz", gzip.compress(CSV + b"\n" * 10**6)))


@pytest.mark.parametrize("suffix", ["xlsx", "xlsb", "ods"])
def test_a_workbook_with_a_cell_far_out_is_refused(write, suffix):
    content = WRITERS[suffix]({"Fixes": {**sheet(FIXES), (1_000_000, 16_000): 1}})
    with pytest.raises(UsageError, match="spans over"):
        read(write(f"a.{suffix}", content))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_workbook_has_moments_as_dates_or_as_day_numbers(write, suffix):
    def visit_at(moment, **settings):
        cells = sheet({0: ["device", "time", "place"], 1: [7, moment, "Café"]})
        return rows(read(write(f"a.{suffix}", WRITERS[suffix]({"a": cells})), **settings), "device", "time", "place")

    assert visit_at(datetime.fromisoformat("2026-05-14T08:00:10")) == [("7", at("2026-05-14T08:00:10"), "Café")]
    assert visit_at(46156, time_format="excel") == [("7", at("2026-05-14T00:00"), "Café")]
    with pytest.raises(UsageError, match=r"\[a\]:2: the time 46156 may be .* time_format to excel"):
        visit_at(46156)


def test_a_bad_json_line_has_its_number_and_costs_no_other(write):
    good = '{"device": 7, "time": 1, "lat": 1, "lon": 1}'
    lines = [
        'e": 1}',
        good,
        "",
        good.replace("1}", "NaN}"),
        "5",
        good.replace('"device": 7, ', ""),
        f"[{good}, {good}]",
    ]
    decoded = read(write("a.jsonl", "\n".join(lines)))
    assert column(decoded, "device") == ["7"] * 3
    assert faults(decoded) == [(1, "bad_json"), (4, "missing_field"), (5, "bad_json"), (6, "missing_field")]


def test_json_lines_may_be_long_and_a_document_may_be_named_as_lines(write):
    long_lines = (json.dumps(OBJECTS * 1000) + "\n") * 2
    assert read(write("van.jsonl", long_lines)).events.num_rows == 4000
    assert rows(read(write("van.jsonl", TRACKS["van.json"]))) == TRACK
    with pytest.raises(UsageError, match="set input_format to jsonl"):
        read(write("van.txt", long_lines))


def test_a_long_collection_keeps_its_axes_and_its_record_numbers(write):
    features = [feature("Point", [at, 0], feature="oak") for at in range(1200)] + [feature("Point", [], feature="oak")]
    path = write("a.geojson", collection(*features, crs={"properties": {"name": "EPSG:25832"}}))
    entry = kind_named("colocations")
    [decoded] = read_inputs([path], entry.load(), entry.settings.parse({"distance": 1}))
    assert (column(decoded, "x"), decoded.samples[0].source) == (list(range(1200)), f"{path}: record 1201")


def test_tracks_that_break_off_keep_their_start(write):
    decoded = read(write("van.gpx", GPX[:-60]), write("van.nmea", NMEA.replace(",,\n$GPGSV", ",,*00\n$GPGSV")))
    assert (rows(decoded), faults(decoded)) == (TRACK, [(3, "bad_row"), (4, "bad_row")])


def test_kml_takes_any_spacing_and_a_folder_leaves_the_placemark_before_it_alone(write):
    coords = "".join(f"<when>{TIMES[0]}</when><coord>{text}</coord>" for text in ("\n -11.25,  48.5", "3", ""))
    span = "<TimeSpan><begin>{}</begin></TimeSpan>".format
    point = f"<Placemark>{span(TIMES[1])}<Point><coordinates>-11.5,48.75</coordinates></Point></Placemark>"
    text = f"<kml><Placemark><Track>{coords}</Track></Placemark>{point}<Folder>{span(2001)}</Folder></kml>"
    decoded = read(write("van.kml", text))
    assert (rows(decoded), decoded.rejected) == (TRACK, {"missing_field": 2})


def test_shapes_count_by_their_centre_and_a_projection_gives_x_and_y(write):
    square = feature("Polygon", [[[0, 0], [2, 0], [2, 4], [0, 4], [0, 0]]], feature="park")
    kind, settings = kind_named("colocations").load(), kind_named("colocations").settings.parse({"distance": 1})
    projected = {"type": "name", "properties": {"name": "EPSG:25832"}}
    for members, names in (({}, ("lon", "lat")), ({"crs": projected}, ("x", "y"))):
        path = write("a.geojson", collection(square, {**square, "geometry": None}, **members))
        [decoded] = read_inputs([path], kind, settings)
        assert (rows(decoded, "feature", *names), decoded.rejected) == ([("park", 1, 2)], {"missing_field": 1})


def test_tables_in_memory():
    frame = pd.DataFrame(OBJECTS).assign(time=lambda f: pd.to_datetime(f.time), device="van", junk=[object(), 1])
    plain = frame.drop(columns="junk")
    for data in (frame, frame.set_index("time"), plain.astype({"device": "category", "lat": "float32"})):
        assert rows(read(data)) == TRACK
    assert rows(read(pl.from_pandas(plain))) == rows(read(pa.table(plain))) == TRACK
    with pytest.raises(UsageError, match="not int"):
        read(5)


def test_lists_of_items_and_dates_in_a_table():
    table = pl.DataFrame({"user": [1, 2, 3], "time": [date(2026, 5, 14)] * 3, "item": [["a", " ", "b"], [], ["c"]]})
    decoded, day = read(table, kind=CLICKS), at("2026-05-14T00:00")
    assert rows(decoded, "user", "time", "item") == [("1", day, "a"), ("1", day, "b"), ("3", day, "c")]
    assert faults(decoded) == [(2, "missing_field")]


def sequences_of(decoded):
    found = {}
    for session, micros, item in rows(decoded, "session", "time", "item"):
        found.setdefault(session, []).append((micros // 10**6, item))
    return list(found.values())


def test_spmf_and_fasta_number_their_positions(write):
    paths = [write(name, SEQUENCES["a.spmf"]) for name in ("a.spmf", "b/a.txt")]
    assert sequences_of(read(*paths, kind=CLICKS)) == [[(1, "1"), (1, "2"), (2, "tea")], [(1, "10")]] * 2
    decoded = read(write("a.txt", SEQUENCES["a.fa"]), kind=CLICKS)
    assert sequences_of(decoded) == [[(1, "A"), (2, "C"), (3, "G")], [(1, "T")]]
    assert decoded.defaults == {"count": "occurrences"}


def test_spmf_words_lie_between_any_spaces(write):
    path = write("a.spmf", "\t1  -10\t-1 -1 é -2 -\r\n\n-1 -3 -1 2-1 -1\n7")
    expected = [[(1, "1"), (1, "-10"), (2, "é"), (3, "-")], [(1, "-3"), (2, "2-1")], [(1, "7")]]
    assert sequences_of(read(path, kind=CLICKS)) == expected


@given(st.lists(st.lists(st.lists(st.integers(0, 120), min_size=1, max_size=3), max_size=5), min_size=1))
def test_sequences_come_back_across_blocks(tmp_path_factory, sequences):
    spmf, fasta = tmp_path_factory.getbasetemp() / "p.spmf", tmp_path_factory.getbasetemp() / "p.fa"
    spmf.write_text("".join("".join(" ".join(map(str, e)) + " -1 " for e in s) + "-2\n" for s in sequences))
    lines = [["".join("ACGT"[item % 4] for item in element) for element in sequence] for sequence in sequences]
    fasta.write_text("".join("\n".join([">name", *record]) + "\n" for record in lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 16)
        numbered = [[(at, str(item)) for at, element in enumerate(s, 1) for item in element] for s in sequences if s]
        assert sequences_of(read(spmf, kind=CLICKS)) == numbered
        assert sequences_of(read(fasta, kind=CLICKS)) == [list(enumerate("".join(r), 1)) for r in lines if r]


@pytest.mark.parametrize("text", ["a b  a\n\n c\n", "a,b, a,\r\nc", "a\tb\ta\nc\n"])
def test_each_line_may_be_a_sequence(write, text):
    decoded = read(write("a.txt", text), kind=CLICKS, input_format="lines")
    assert sequences_of(decoded) == [[(1, "a"), (2, "b"), (3, "a")], [(1, "c")]]
    with pytest.raises(UsageError, match="set input_format to lines"):
        read(write("a.txt", text), kind=CLICKS)


def test_a_trace_is_a_session_and_its_attributes_are_tags(write):
    decoded = read(write("a.xml", SEQUENCES["a.xes"]), kind=CLICKS, tags="case:kind")
    assert rows(decoded, "session", "time", "item", "#case:kind") == [("a 1", TRACK[0][1], "a", "k")]


def test_an_access_log_gives_the_pages_that_people_saw(write):
    decoded = read(write("access.log.1", LOG), kind=CLICKS)
    users = ["192.0.2.1 Firefox", r"192.0.2.1 Chrome \x229\x22", "192.0.2.2"]
    assert rows(decoded, "user", "item") == list(zip(users, ["/a", "/b", "/c"], strict=True))
    assert column(decoded, "time")[0] == at("2026-05-14T08:00")
    assert decoded.ignored == {"not_get": 2, "error": 1, "redirect": 1, "asset": 1, "bot": 1}
    assert faults(decoded) == [(10, "bad_row")]
    kept = read(write("access.log", LOG), kind=CLICKS, keep_requests="asset,bot", fields="item=url")
    assert column(kept, "item") == ["/a?x=1", "/b", "/c", "/a.CSS?v=2", "/a"]


def test_a_csv_file_imports_no_other_formats_library(write):
    heavy = "pyarrow.parquet", "python_calamine", "shapely"
    script = (
        "import sys; from tests.connectors.support import read; read(sys.argv[1]);"
        f"print([name for name in {heavy} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, write("a.csv", CSV)], text=True) == "[]\n"


def test_the_table_has_each_format_that_can_be_named():
    assert len({FORMATS[name].load() for name in INPUT_FORMATS}) == len(FORMATS)
