"""Stops and journeys from 10.8 million real points, against the fastest peer; and every view in a daemon."""

import os
import statistics
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.gps_data import geolife_csv
from benchmarks.live import cost_to, megabytes, running, wait_for
from benchmarks.measure import TRODDEN, arguments, print_table, process_cost
from tests.daemon.fleet import FLEET

PEER = Path(__file__).parent / "peers/stops_and_journeys.py"
PEERS = ("fastmob", "trackintel", "movingpandas")
TAG_VALUES = 300


def which_peer(options, points):
    """The slow peers would take many minutes on the whole file."""
    small = options.scratch / "geolife-100k.csv"
    with points.open("rb") as file:
        small.write_bytes(b"".join(islice(file, 100_001)))
    costs = {peer: process_cost([options.peers / "bin/python", PEER, peer, "journeys", small]) for peer in PEERS}
    print_table(["journeys from 100,000 points", "CPU s", "wall s", "peak MB"], ((n, *c) for n, c in costs.items()))


def whole_process(options, points):
    rows = []
    for view in "stops", "journeys":
        mine = [*TRODDEN, "mine", "routes", points, "--view", view, "--min-support", 1, "--format", "csv"]
        ours = process_cost(mine, runs=3)
        peer = process_cost([options.peers / "bin/python", PEER, "fastmob", view, points], runs=2)
        rows.append((view, ours.cpu, peer.cpu, peer.cpu / ours.cpu, ours.megabytes, peer.megabytes))
    print_table(["view", "trodden CPU s", "fastmob CPU s", "ratio", "trodden MB", "fastmob MB"], rows)
    return min(row[1] for row in rows)


def with_a_tag(points):
    """Add the column `line`, which changes every 2,000 points."""
    path = points.with_suffix(".tagged.csv")
    if not path.exists():
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(["time", "lat", "lon"], pa.string()))
        table = pyarrow.csv.read_csv(points, convert_options=as_text)
        spells = pc.divide(pa.arange(0, len(table)), 2000).to_numpy()
        pyarrow.csv.write_csv(
            table.append_column("line", pa.array(spells % TAG_VALUES)),
            path,
            pyarrow.csv.WriteOptions(quoting_style="none"),
        )
    return path


def in_the_daemon(options, points, whole):
    with running(options.scratch, FLEET + 'files = ["*.csv"]\ntags = ["line"]\nindividuals = true') as daemon:
        os.link(points, daemon.folder / "points.csv")
        wait_for(lambda: daemon.metric("trodden_events_accepted_total") > 10_776_000)

        def usual(queries):
            """The median CPU ms of queries that all differ, so that no answer is reused."""
            return 1000 * statistics.median(
                cost_to(daemon.process, lambda q=q: daemon.patterns(**q)).cpu for q in queries
            )

        def each_after_a_point(queries):
            for query in queries:
                daemon.post([{"device": query["behind"], "time": "2008-11-01T00:00:00Z", "lat": 10, "lon": 10}])
                yield query

        def costs(view):
            first = usual([{"view": view}])
            where = usual({"view": view, "where": f"line > {n}"} for n in range(5))
            if view == "trips":
                return view, first, where, "", f"{where / whole / 1000:.1%}", "", ""
            by = usual({"view": view, "by": "line", "hours": f"0{n}:00-23:00"} for n in range(5))
            rows = daemon.patterns(view=view)[view][:5]
            behind = usual({"view": "trips", "behind": row["id"]} for row in rows)
            anew = usual(each_after_a_point({"view": "trips", "behind": row["id"]} for row in rows))
            return view, first, where, by, f"{max(where, by) / whole / 1000:.1%}", behind, anew

        headings = ["view", "first, CPU ms", "with where", "with by", "the dearer, of the whole run", "drill-down"]
        headings += ["the same, after a new point"]
        print_table(headings, map(costs, ("stops", "journeys", "patterns", "segments", "trips")))
        print(f"The daemon then holds {megabytes(daemon.process):.0f} MB.")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--all-peers", action="store_true", help="also show that fastmob is the fastest peer")
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    points = geolife_csv(options.data, options.scratch, 5)
    if options.all_peers:
        which_peer(options, points)
    in_the_daemon(options, with_a_tag(points), whole_process(options, points))
