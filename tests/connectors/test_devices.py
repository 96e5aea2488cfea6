import pytest

import trodden
from tests.daemon.fleet import convoy

ROWS = sorted(convoy(), key=lambda fix: fix["time"])


def write(path, header, row, fixes=ROWS):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *(row.format(n=number, **fix) for number, fix in enumerate(fixes, 1))]))
    return path


def assert_right(data, **options):
    assert [(r["support"], r["devices"], round(r["km"])) for r in trodden.mine("routes", data, **options)] == [
        (3, 3, 3)
    ]


@pytest.mark.parametrize("column", ["Vehicle Name", "Vehicle No.", "Registration", "plate", "truck", "Bus ID"])
def test_a_fleets_usual_columns_are_the_device_and_beat_a_row_number(column, tmp_path):
    assert_right(write(tmp_path / "a.csv", f"id,{column},time,lat,lon", "{n},{device},{time},{lat},{lon}"))


@pytest.mark.parametrize(
    ("first", "words"), [("id", "counts rows"), ("row", r"several devices; among .*\(row, Fahrzeug\)")]
)
def test_an_unknown_device_column_is_asked_for(first, words, tmp_path):
    file = write(tmp_path / "a.csv", f"{first},Fahrzeug,time,lat,lon", "{n},{device},{time},{lat},{lon}")
    with pytest.raises(trodden.UsageError, match=words):
        trodden.mine("routes", file)
    assert_right(file, fields={"device": "Fahrzeug"})


@pytest.mark.parametrize("name", ["2024-05-14", "track", "GPS_log-20240514T0800"])
def test_files_of_one_name_in_a_folder_for_each_device(name, tmp_path):
    for van in "abc":
        write(
            tmp_path / van / f"{name}.csv",
            "time,lat,lon,speed",
            "{time},{lat},{lon},10",
            convoy(vans="abc")["abc".index(van) * 31 :][:31],
        )
    assert_right(tmp_path)


def test_accents_and_spaces_are_the_same_however_they_are_encoded(tmp_path):
    (tmp_path / "a.csv").write_text("device,time,place\nRen\u00e9 B,1,a\nRene\u0301\xa0B,2,b\n", "utf-8")
    assert trodden.mine("routes", tmp_path / "a.csv", min_support=1, device="Ren\u00e9 B").total == 1
