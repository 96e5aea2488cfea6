"""Each format's rate on a large file beside its usual Python reader, and the cost of a message.

python -m benchmarks.formats [FORMAT ...] --peers VENV    (VENV has pandas, openpyxl, pyarrow, gpxpy and pynmea2)
"""

import gzip
import json
import subprocess
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.measure import arguments, call_cost, print_table
from trodden.connectors.decoded import Message
from trodden.connectors.files import read_inputs
from trodden.connectors.messages import MessageDecoder
from trodden.core.kinds import kind_named

START = datetime(2024, 5, 14, tzinfo=UTC)
ISO = "%Y-%m-%dT%H:%M:%SZ"


def points(count):
    """Devices that wander, ten thousand fixes each: device, time, lat, lon."""
    places = (np.random.default_rng(1).normal(0, 1e-4, (count, 2)).cumsum(0) + np.array([48, 11])).round(6).tolist()
    return [(f"van-{row // 10_000}", START + timedelta(seconds=row), *place) for row, place in enumerate(places)]


def objects(count):
    return [{"device": d, "time": f"{t:{ISO}}", "lat": lat, "lon": lon} for d, t, lat, lon in points(count)]


def csv_text(count):
    return "device,time,lat,lon\n" + "".join(f"{d},{t:{ISO}},{lat},{lon}\n" for d, t, lat, lon in points(count))


def german_text(count):
    rows = (f"{d};{t:%d.%m.%Y %H:%M:%S};" + f"{lat};{lon}\n".replace(".", ",") for d, t, lat, lon in points(count))
    return "device;time;lat;lon\n" + "".join(rows)


def faulty_text(count):
    lines = csv_text(count).splitlines(keepends=True)
    lines[500::1000] = ["van,cut short\n"] * len(lines[500::1000])
    lines[700::1000] = ["van,yesterday,north,11\n"] * len(lines[700::1000])
    return "".join(lines)


def geojson_text(count):
    shapes = (({"type": "Point", "coordinates": [row.pop("lon"), row.pop("lat")]}, row) for row in objects(count))
    features = [{"type": "Feature", "geometry": shape, "properties": row} for shape, row in shapes]
    return json.dumps({"type": "FeatureCollection", "features": features})


def gpx_text(count):
    track = (
        f'<trkpt lat="{lat}" lon="{lon}"><ele>500</ele><time>{t:{ISO}}</time></trkpt>\n'
        for _, t, lat, lon in points(count)
    )
    return (
        '<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>'
        + "".join(track)
        + "</trkseg></trk></gpx>"
    )


def nmea_text(count):
    sentences = []
    for _, t, lat, lon in points(count):
        place = f"{lat // 1:02.0f}{lat % 1 * 60:07.4f},N,{lon // 1:03.0f}{lon % 1 * 60:07.4f},E"
        sentences += [
            f"GPRMC,{t:%H%M%S},A,{place},9.0,60.0,{t:%d%m%y},,",
            f"GPGGA,{t:%H%M%S},{place},1,08,1,500,M,0,M,,",
        ]
    return "".join(f"${sentence}*{reduce(xor, sentence.encode()):02X}\r\n" for sentence in sentences)


def recorder_text(count):
    fixes = ((t, {"_type": "location", "tst": int(t.timestamp()), "lat": a, "lon": o}) for _, t, a, o in points(count))
    return "".join(f"{t:{ISO}}\t*\t{json.dumps(fix)}\n" for t, fix in fixes)


def log_text(count):
    agent = "Mozilla/5.0 (X11; Linux x86_64; rv:126.0) Gecko/20100101 Firefox/126.0"
    return "".join(
        f'192.0.2.{row % 250} - - [{t:%d/%b/%Y:%H:%M:%S %z}] "GET /p/{row % 997}?a=1 HTTP/1.1" 200 51 "-" "{agent}"\n'
        for row, (_, t, _, _) in enumerate(points(count))
    )


def spmf_text(count):
    items = np.random.default_rng(1).zipf(1.3, (count // 25, 25)) % 10_000
    return "".join("".join(f"{item} -1 " for item in row) + "-2\n" for row in items.tolist())


def fasta_text(count):
    letters = np.random.default_rng(1).choice(np.frombuffer(b"ACGT", np.uint8), (count // 80, 80))
    return ">random\n" + "".join(row.tobytes().decode() + "\n" for row in letters)


def write_parquet(path, count):
    columns = map(list, zip(*points(count), strict=True))
    pyarrow.parquet.write_table(pa.table(dict(zip(("device", "time", "lat", "lon"), columns, strict=True))), path)


def write_workbook(path, count):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("device", "time", "lat", "lon"), *points(count)]):
            sheet.write_row(number, 0, row)


def text(make):
    return lambda path, count: path.write_text(make(count))


def write_gzip(path, count):
    path.write_bytes(gzip.compress(csv_text(count).encode(), 6))


READ_CSV = "pandas.read_csv(path, parse_dates=['time'])"
READ_GERMAN = "pandas.read_csv(path, sep=';', decimal=',', parse_dates=['time'], date_format='%d.%m.%Y %H:%M:%S')"
READ_FAULTY = (
    "f = pandas.read_csv(path, on_bad_lines='skip', low_memory=False); pandas.to_numeric(f.lat, errors='coerce');"
    "pandas.to_datetime(f.time, errors='coerce', format='ISO8601')"
)
READ_GEOJSON = "pandas.to_datetime(pandas.json_normalize(json.load(open(path))['features'])['properties.time'])"
READ_NMEA = (
    "[(s.datetime, s.latitude, s.longitude) for s in map(pynmea2.parse, open(path)) if s.sentence_type == 'RMC']"
)
READ_REC = "pandas.DataFrame([json.loads(line.split('\\t')[2]) for line in open(path)])"
READ_LOG = "pandas.to_datetime(pandas.read_csv(path, sep=' ', header=None)[3], format='[%d/%b/%Y:%H:%M:%S')"
READ_SPMF = "[[element.split() for element in line.split('-1')[:-1]] for line in open(path)]"
FORMATS = {  # file: rows, kind, writer, the peer's name and code
    "plain.csv": (1_000_000, "routes", text(csv_text), "pandas", READ_CSV),
    "plain.csv.gz": (1_000_000, "routes", write_gzip, "pandas", READ_CSV),
    "german.csv": (500_000, "routes", text(german_text), "pandas", READ_GERMAN),
    "faulty.csv": (500_000, "routes", text(faulty_text), "pandas", READ_FAULTY),
    "lines.jsonl": (
        300_000,
        "routes",
        text(lambda count: "".join(json.dumps(row) + "\n" for row in objects(count))),
        "pandas",
        "pandas.to_datetime(pandas.read_json(path, lines=True).time)",
    ),
    "array.json": (
        300_000,
        "routes",
        text(lambda count: json.dumps(objects(count))),
        "pandas",
        "pandas.to_datetime(pandas.read_json(path).time)",
    ),
    "points.geojson": (100_000, "routes", text(geojson_text), "json, pandas", READ_GEOJSON),
    "table.parquet": (1_000_000, "routes", write_parquet, "pandas", "pandas.read_parquet(path)"),
    "book.xlsx": (30_000, "routes", write_workbook, "pandas", "pandas.read_excel(path)"),
    "track.gpx": (50_000, "routes", text(gpx_text), "gpxpy", "gpxpy.parse(open(path))"),
    "track.nmea": (50_000, "routes", text(nmea_text), "pynmea2", READ_NMEA),
    "track.rec": (200_000, "routes", text(recorder_text), "json, pandas", READ_REC),
    "access.log": (200_000, "sequences", text(log_text), "pandas", READ_LOG),
    "clicks.spmf": (800_000, "sequences", text(spmf_text), "str.split", READ_SPMF),
    "genome.fa": (10_000_000, "paths", text(fasta_text), None, None),
}
PEER = """
import json, sys, time, gpxpy, pandas, pynmea2
path, costs = sys.argv[1], []
for _ in range(3):
    start = time.process_time()
    exec(sys.argv[2])
    costs.append(time.process_time() - start)
print(min(costs))
"""


def format_row(name, options):
    count, kind_name, write, peer, code = FORMATS[name]
    path, entry = options.scratch / name, kind_named(kind_name)
    if not path.exists():
        write(path, count)
    kind, settings = entry.load(), entry.settings()

    def read():
        rows = sum(
            decoded.events.num_rows + decoded.rejected.total() for decoded in read_inputs([path], kind, settings)
        )
        assert rows == count

    ours = call_cost(read).cpu
    if not peer:
        return name, count, count / ours / 1e6, "", "", ""
    theirs = float(subprocess.check_output([options.peers / "bin/python", "-c", PEER, path, code]))
    return name, count, count / ours / 1e6, peer, count / theirs / 1e6, theirs / ours


def message_row(messages, size):
    entry = kind_named("routes")
    decoder = MessageDecoder(entry.load(), entry.settings(), ["gps/{device}"])
    fixes = [{name: row[name] for name in ("time", "lat", "lon")} for row in objects(size)]
    batch = [Message(f"gps/van-{at}", json.dumps(fixes if size > 1 else fixes[0]).encode()) for at in range(messages)]
    assert decoder.decode(batch, 0).events.num_rows == messages * size
    cost = call_cost(lambda: [decoder.decode(batch, 0).rejected for _ in range(100)])
    return messages, size, cost.cpu / 100 / messages / size * 1e6


def main():
    parser = arguments(__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    headings = ("file", "rows", "million rows a CPU second", "peer", "the peer's", "ratio")
    print_table(headings, (format_row(name, options) for name in options.formats))
    sizes = ((1, 1), (400, 1), (4, 1000))
    print_table(
        ("messages in a batch", "points in a message", "CPU µs a point"), (message_row(*size) for size in sizes)
    )


if __name__ == "__main__":
    main()
