import html
import re

import geopandas
import pandas as pd
import pytest
import shapely

import trodden
from tests.daemon.fleet import convoy

CLICKS = [["a", "b", "c"], ["a", {"b", "d"}], ["a", "c"], [1, 2]]


def test_a_stream_equals_mine_and_counts_only_what_changed():
    clicks = pd.DataFrame(
        {"session": n // 4, "time": 1_715_670_000 + n, "item": "abcde"[n * n % 7 % 5], "shop": n // 4 % 2}
        for n in range(4000)
    )
    stream = trodden.Stream("sequences", min_support=5, tags="shop")
    assert stream.query().total == 0
    assert stream.add(clicks[:3990]) == 3990
    assert stream.query(where="shop = 1").total
    stream.add(clicks[3980:])
    answer = stream.query(where="shop = 1")
    assert answer.result.refreshed_by == "counted"
    assert answer.to_dict() == trodden.mine("sequences", clicks, min_support=5, where="shop = 1").to_dict()
    assert stream.next(after="a")["next"][0]["item"] in "abcde"
    with pytest.raises(trodden.UsageError, match="did you mean after"):
        stream.next(aftr="a")


def test_the_parts_of_one_track_stay_one_device():
    track, stream = pd.DataFrame(convoy(vans="a")).drop(columns="device"), trodden.Stream("routes", min_support=1)
    stream.add(track[:15])
    stream.add(track[15:])
    assert stream.query().patterns == trodden.mine("routes", track, min_support=1).patterns != []


def test_a_list_of_lists_is_sequences_and_each_addition_has_sessions_of_its_own():
    answer = trodden.mine("sequences", CLICKS, min_support=1, min_length=2, starts_with="a", max_length=2)
    supports = {str(pattern["elements"][1]): pattern["support"] for pattern in answer}
    assert supports == {"['b']": 2, "['c']": 2, "['d']": 1, "['b', 'd']": 1}
    stream = trodden.Stream("paths")
    for _ in range(2):
        stream.add([["x", "y"]])
    assert stream.query(min_length=2)[0] | {"id": 0} == {"items": ["x", "y"], "support": 2, "share": 1, "id": 0}


def test_geodataframes_go_in_in_any_crs_and_come_out_in_degrees():
    points = pd.DataFrame(convoy())
    frame = geopandas.GeoDataFrame(
        points[["device", "time"]], geometry=shapely.points(points.lon, points.lat), crs=4326
    )
    labels = frame.iloc[[0, 30]].assign(name=["Depot", "Airport"])[["name", "geometry"]]
    answer = trodden.mine("routes", frame.to_crs(3857), labels=labels.to_crs(32632))
    assert (answer[0]["from"], answer[0]["to"], answer[0]["support"]) == ("Depot", "Airport", 3)
    routes = answer.to_geopandas()
    assert (routes.crs, routes.support[0]) == ("EPSG:4326", 3)
    assert shapely.get_coordinates(routes.geometry[0]).tolist() == answer[0]["line"]
    assert trodden.mine("routes", frame, min_support=9).to_geopandas().empty


def test_a_plane_stays_a_plane():
    frame = geopandas.GeoDataFrame({"feature": list("ABAB")}, geometry=shapely.points([0, 1, 50, 51], [0] * 4))
    found = trodden.mine("colocations", frame, distance=2, min_instances=1).to_geopandas()
    assert (found.crs, list(found.features[0])) == (None, ["A", "B"])


def test_a_data_frame_has_every_key_of_the_answer():
    answer = trodden.mine("routes", pd.DataFrame(convoy()))
    frame = answer.to_pandas()
    assert set(answer[0]) <= set(frame.columns)
    assert (list(frame.hours[0]), list(frame.legs[0])) == (answer[0]["hours"], answer[0]["legs"])
    assert frame.attrs["input"] == answer["input"]


def test_a_notebook_gets_a_table_in_which_text_stays_text_and_a_map_in_a_frame():
    shown = trodden.mine("paths", [["<script>", "b"]] * 2, min_length=2)._repr_html_()
    assert "<td>&lt;script&gt; &gt; b</td><td>2</td>" in shown
    answer = trodden.mine("routes", pd.DataFrame(convoy()))
    [page] = re.findall('srcdoc="([^"]*)"', answer._repr_html_())
    assert html.unescape(page).encode() == b"".join(answer.render("html"))


def test_rejected_rows_warn_at_the_line_that_gave_them():
    points = pd.DataFrame(convoy())
    points.loc[3, "lat"] = 999
    for give in (lambda: trodden.mine("routes", points)), (lambda: trodden.Stream("routes").add(points)):
        with pytest.warns(trodden.RejectedRows, match="rejected 1 bad_position") as caught:
            give()
        assert caught[0].filename == __file__


def test_dir_shows_the_whole_interface():
    assert set(dir(trodden)) == {"Answer", "RejectedRows", "Stream", "UsageError", "mine", "__version__"}
    assert all(getattr(trodden, name).__doc__ for name in trodden.__all__)


def test_a_plain_table_serves_as_labels():
    points = pd.DataFrame(convoy())
    stops = pd.DataFrame({"stop_name": ["Depot", "Airport", "Lift"]})
    stops[["stop_lat", "stop_lon"]] = points.loc[[0, 30], ["lat", "lon"]].reset_index(drop=True)
    [route] = trodden.mine("routes", points, labels=stops)
    assert (route["from"], route["to"]) == ("Depot", "Airport")
    with pytest.raises(trodden.UsageError, match=r"labels: the DataFrame .* no column for the latitude"):
        trodden.mine("routes", points, labels=stops.drop(columns="stop_lat"))
