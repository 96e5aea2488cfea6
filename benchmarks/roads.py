"""Routes on roads: speed against fastmm, truth on simulated fleets, real taxis against OSRM, and a very large map.

The peers' environment needs Python 3.12 with numpy, scipy, osmium, fastmm and osrm-bindings.
Our time is one call of `mine` that reads, matches and lists 20 routes, with the map prepared and the kernels loaded.
fastmm's is its matching alone, after it has built its table.
"""

import json
import statistics
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import shapely

import trodden
from benchmarks.measure import arguments, call_cost, print_table, process_cost
from trodden.connectors.roads.cache import _cached, road_map
from trodden.core.routes.places.sphere import to_points
from trodden.core.routes.roads import matcher
from trodden.core.routes.roads.nearby import sections_near

TOWNS = ("porto", "campo-grande", "liechtenstein")
OPEN_MAP = """
import sys, time
from pathlib import Path
from trodden.connectors.roads.cache import road_map
start = time.process_time()
graph = road_map(Path(sys.argv[1]), "car").graph()
print(time.process_time() - start, graph.edges.metres.size, file=open(sys.argv[2], "w"))
"""


def shared(options, script, *words):
    """Run a script that lies beside the data, and return the JSON that it prints last."""
    command = [options.peers / "bin/python", options.data.parent / script, *map(str, words)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return json.loads(lines[-1]) if lines else None


def fleet_rows(options, ratios):
    for town in options.towns:
        roads, folder = options.data / f"roads/{town}.osm.pbf", (options.fleets or options.scratch) / town
        for every in options.every:
            if not (folder / f"fixes-{every}.csv").exists():
                how = "--seed", options.seed, "--noise", options.noise, "--every", *options.every
                shared(options, "truth/make_fleet", roads, folder, *how)
            ours, theirs = fleet_row(options, roads, folder, every)
            ratios += [theirs[0] / ours[0]] if theirs[0] else []
            yield town, every, *ours, *theirs, f"{ratios[-1]:.1f}x" if theirs[0] else ""


def fleet_row(options, roads, folder, every):
    fixes, answer = folder / f"fixes-{every}.csv", options.scratch / "answer.json"

    def mine(**more):
        matcher._remembered.clear()
        return trodden.mine("routes", fixes, roads=roads, **more)

    def score(**more):
        if more:
            mine(**more).write(answer)
        return shared(options, "truth/score", folder / "truth.json", answer)

    counts = score(top=20)
    ours = call_cost(lambda: mine(top=20), 2).cpu, counts["true_counts"], counts["median_km"]
    ours += (score(view="trips")["f1"] if options.f1 else "",)
    if every > options.peer_up_to:
        return ours, ("", "")
    peer = shared(options, "baselines/map_matchers.py", "fastmm", roads, fixes, answer, options.scratch / roads.stem)
    return ours, (peer["match"], score()["f1"] if options.f1 else "")


def taxi_rows(options):
    """How much of the lines matched from every fourth fix lies within 15 m of those from all fixes, and the reverse."""
    roads, points = options.data / "roads/porto.osm.pbf", pyarrow.csv.read_csv(options.data / "questions/porto.csv.gz")
    trip = points["trip"].to_numpy()
    opens = np.append(True, trip[1:] != trip[:-1])
    rank = np.arange(trip.size) - np.flatnonzero(opens)[opens.cumsum() - 1]
    times = [f"{datetime.fromtimestamp(time, UTC):%FT%TZ}" for time in points["time"].to_pylist()]
    points = pa.table({"device": trip, "trip": trip, "time": times, "lat": points["lat"], "lon": points["lon"]})
    lines, fixes, answer = {}, options.scratch / "taxis.csv", options.scratch / "answer.json"
    for step in 1, 4:
        pyarrow.csv.write_csv(points.filter((rank % step == 0) | np.roll(opens, -1)), fixes)
        lines["trodden", step] = by_device(trodden.mine("routes", fixes, roads=roads, view="trips"))
        shared(options, "baselines/map_matchers.py", "osrm", roads, fixes, answer, options.scratch / "osrm")
        lines["OSRM", step] = by_device(json.loads(answer.read_text())["trips"])
    # OSRM leaves out what is off the map, where our lines go straight from fix to fix.
    at = to_points(points["lat"].to_numpy(), points["lon"].to_numpy())
    leave = set(map(str, trip[sections_near(road_map(roads, "car").graph().segments, at, 250)[0][:, 0] < 0]))
    common = set.intersection(*map(set, lines.values()))
    for which, devices in ("on the map", common - leave), ("all", common):
        for name in "trodden", "OSRM":
            dense, sparse = ([lines[name, step][device] for device in devices] for step in (1, 4))
            recall, precision = share_near(dense, sparse), share_near(sparse, dense)
            yield name, which, len(devices), recall, precision, 2 * recall * precision / (recall + precision)


def by_device(trips):
    lines = {}
    for trip in trips:
        lines.setdefault(trip["device"], []).append(np.array(trip["line"]) * (83_700, 111_195))  # metres, in Porto
    return {device: shapely.MultiLineString(parts) for device, parts in lines.items()}


def share_near(lines, others):
    near = total = 0
    for line, other in zip(lines, others, strict=True):
        samples = shapely.line_interpolate_point(line, np.arange(0, line.length, 25))
        shapely.prepare(other)
        near, total = near + shapely.dwithin(other, samples, 15).sum(), total + samples.size
    return float(near / total)


def write_tiles(source, target, ways_wanted):
    """Lay copies of a map side by side, each joined to the one before by a road. Return how many ways there are."""
    nodes = [(n.id, n.lon, n.lat) for n in osmium.FileProcessor(source, osmium.osm.NODE)]
    numbers, (_, lon, lat) = {id: n for n, (id, *_) in enumerate(nodes, 1)}, np.array(nodes).T
    with osmium.SimpleWriter(str(text := target.with_name("tile.opl")), overwrite=True) as writer:
        osmium.apply(osmium.io.Reader(source, osmium.osm.WAY), writer)
    ways = [{field[0]: field[1:] for field in line.split()} for line in text.read_text().splitlines()]
    refs = [[numbers[int(ref[1:])] for ref in way["N"].split(",")] for way in ways]
    gate = next(own[0] for way, own in zip(ways, refs, strict=True) if "highway=primary" in way["T"])
    starts, refs, tags = np.cumsum([0, *map(len, refs)]), np.concatenate(refs), [way["T"] for way in ways]
    in_town = np.hypot(lon - np.median(lon), lat - np.median(lat)) < 1  # the file also has some ways far away
    width, height = np.ptp(lon[in_town]), np.ptp(lat[in_town])
    tiles = -(-ways_wanted // len(ways))

    def joined(*parts):
        texts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
        return pc.binary_join_element_wise(*texts, "")

    with osmium.SimpleWriter(str(target), overwrite=True) as writer:

        def write(lines):
            osmium.apply(osmium.io.FileBuffer("\n".join([*lines.to_pylist(), ""]).encode(), "opl"), writer)

        for tile in range(tiles):
            x, y = lon + width * (tile % 9), lat + height * (tile // 9)
            write(joined("n", np.arange(1, lon.size + 1) + tile * lon.size, " x", x.round(7), " y", y.round(7)))
        for tile in range(tiles):
            own = pc.binary_join(pa.ListArray.from_arrays(starts, joined("n", refs + tile * lon.size)), ",")
            write(joined("w", np.arange(len(ways)) + 1 + tile * (len(ways) + 1), " T", tags, " N", own))
            before = gate + (tile - 1 if tile % 9 else max(tile - 9, 0)) * lon.size
            write(pa.array([f"w{(tile + 1) * (len(ways) + 1)} Thighway=trunk Nn{before},n{gate + tile * lon.size}"]))
    return tiles * (len(ways) + 1)


def large_rows(options):
    small, tiled = options.data / "roads/porto.osm.pbf", options.scratch / "tiled.osm.pbf"
    ways, report = write_tiles(small, tiled, 2_000_000), options.scratch / "opened.txt"
    road_map(small, "car").graph()  # so that the kernels are compiled
    kept = _cached(f"{road_map(tiled, 'car').checksum}.arrow")
    kept.unlink(missing_ok=True)
    for step in "prepare", "open":
        cost = process_cost([sys.executable, "-c", OPEN_MAP, tiled, report])
        seconds, stretches = report.read_text().split()
        yield step, ways, int(stretches), float(seconds), cost.cpu, cost.megabytes, kept.stat().st_size / 2**20
    kept.unlink()


def main():
    parser = arguments(__doc__)
    parser.add_argument("part", nargs="?", choices=["fleets", "taxis", "large"], default="fleets")
    parser.add_argument("--towns", nargs="+", default=TOWNS)
    parser.add_argument("--every", type=int, nargs="+", default=[60, 120], help="seconds between fixes")
    parser.add_argument("--fleets", type=Path, help="a folder of fleets, by town")
    parser.add_argument("--seed", type=int, default=1, help="of the fleets that are not there yet")
    parser.add_argument("--noise", type=float, default=8, help="metres, likewise")
    parser.add_argument("--f1", action="store_true", help="score each trip's line too")
    parser.add_argument("--peer-up-to", type=int, default=300, help="skip fastmm for sparser fixes")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    if options.part == "taxis":
        print_table(["matcher", "which", "trips", "recall", "precision", "F1"], taxi_rows(options))
    elif options.part == "large":
        headings = ["step", "ways", "stretches", "CPU s", "with imports", "peak MB", "file MB"]
        print_table(headings, large_rows(options))
    else:
        headings = ["town", "fix every, s", "CPU s", "true counts", "median km", "F1", "fastmm CPU s", "its F1", "lead"]
        print_table(headings, fleet_rows(options, ratios := []))
        if ratios:
            print(f"Lead: {statistics.geometric_mean(ratios):.1f}x (geometric mean), at least {min(ratios):.1f}x.")


if __name__ == "__main__":
    main()
