"""`trodden import` and `trodden export`."""

import click
import pyarrow.parquet as pq
import pytest

import trodden
from tests.daemon.fleet import FLEET, MAY_2024, as_csv, assert_answers_as_mine, convoy, points
from tests.daemon.mishaps import Kills, full_disk
from tests.daemon.released import CONFIG, EVENTS
from trodden.connectors.store import event_log
from trodden.core.errors import UsageError
from trodden.core.times import DAY
from trodden.daemon.cli import history
from trodden.daemon.cli.commands import trodden as command
from trodden.daemon.ingest import importing


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    for module in event_log, importing:
        monkeypatch.setattr(module, "BLOCK_EVENTS", 40)
    monkeypatch.setattr(event_log, "_SLICE_EVENTS", 50)
    monkeypatch.chdir(tmp_path)


def test_it_counts_what_is_stored_repeated_and_rejected(ingest, capsys):
    ingest.configure(FLEET + 'window = "30d"')
    (ingest.folder / "a.csv").write_text(as_csv(convoy()) + "van-x,yesterday,48,11\nvan-x,2099-01-01T00:00:00Z,48,11\n")
    others = convoy(vans="abz") + convoy(MAY_2024 - 40 * DAY, "y")
    (ingest.folder / "b.csv").write_text(as_csv(others[::-1]).replace("lat,", "Breite,"))
    ingest.command("import", "fleet", "a.csv")
    ingest.command("import", "fleet", "b.csv", "--field", "lat=Breite")
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        "Imported into fleet: 94 stored, 0 repeated, 1 rejected. Held until due, being ahead of the clock: 1.",
        "Imported into fleet: 31 stored, 62 repeated, 31 rejected.",
    ]
    assert "1 bad_time (first at a.csv:95)" in printed.err and "31 too_old" in printed.err
    assert ingest.start(FLEET + 'window = "30d"').events("fleet") == 124


def test_it_does_not_guess_the_zone_of_times_in_a_stream_with_a_local_clock(ingest, capsys):
    (ingest.folder / "a.csv").write_text("device,time,lat,lon\nvan,2024-05-14 08:00:00,48,11\n")
    ingest.configure(FLEET + 'timezone = "Europe/Berlin"')
    with pytest.raises(UsageError, match="set it to Europe/Berlin or to UTC"):
        ingest.command("import", "fleet", "a.csv")
    ingest.configure(FLEET + 'input_timezone = "Europe/Berlin"')
    ingest.command("import", "fleet", "a.csv")
    assert "1 stored, 0 repeated" in capsys.readouterr().out


def test_it_fails_if_nothing_is_usable(ingest):
    ingest.start(FLEET).post(convoy(), "fleet")
    ingest.forget("van-a", name="fleet")
    (ingest.folder / "a.csv").write_text(as_csv(convoy(vans="a")))
    with pytest.raises(UsageError, match="another trodden"):
        ingest.command("import", "fleet", "a.csv")
    ingest.stop()
    for arguments, words in (
        (("import", "fleet", "a.csv"), "no row is usable.*31 forgotten"),
        (("import", "flet", "a.csv"), "mean fleet"),
        (("import", "fleet", "b.csv"), "no such file"),
        (("export", "flet", "b.csv"), "mean fleet"),
        (("export", "fleet", "b.txt"), "must end in"),
    ):
        with pytest.raises(UsageError, match=words):
            ingest.command(*arguments)


def test_a_kill_or_a_full_disk_at_any_step_of_an_import(ingest, monkeypatch, capsys):
    (ingest.folder / "a.csv").write_text(as_csv(convoy()))
    expected, kills = trodden.mine("routes", "a.csv").to_dict(), Kills(ingest.folder / "state")
    ingest.start(FLEET).stop()

    def watched(folder, opened=importing.open_for_writing):
        (database := opened(folder)).set_trace_callback(kills.look)
        return database

    failures = []
    with monkeypatch.context() as patch:
        patch.setattr(importing, "open_for_writing", watched)
        for size in range(60_000, 300_000, 40_000):
            try:
                with full_disk(size):
                    ingest.command("import", "fleet", "a.csv")
                break
            except (click.ClickException, UsageError) as error:
                failures.append(str(error))
    assert any("counts nothing twice" in failure for failure in failures) and len(kills) > 3
    for _ in kills:
        before = ingest.start(FLEET).events("fleet")
        ingest.stop()
        ingest.command("import", "fleet", "a.csv")
        assert f": {93 - before} stored, {before} repeated" in capsys.readouterr().out.splitlines()[-1]
        assert trodden.mine("routes", "state").to_dict() == expected


def test_it_goes_through_a_running_daemon(daemons, tmp_path, monkeypatch, capsys):
    daemon, events = daemons(FLEET).start(), points(3)
    daemon.post(events[:50])
    monkeypatch.setattr(history, "MAX_MESSAGE_BYTES", 1500)
    (tmp_path / "a.csv").write_text(as_csv(events))
    config = daemon.folder / "config.toml"
    command.main(["import", "fleet", "a.csv", str(config)], standalone_mode=False)
    command.main(["export", "fleet", "b.parquet", str(config)], standalone_mode=False)
    assert capsys.readouterr().out.splitlines() == [
        f"Imported into fleet: {len(events) - 50:,} stored, 50 repeated, 0 rejected.",
        f"Wrote {len(events):,} events to b.parquet.",
    ]
    assert_answers_as_mine(daemon, events)
    assert daemon.http.post("/control/import/fleet?kind=routes", content=b"").status_code == 403
    daemon.configure(FLEET.replace("routes", "paths"))
    with pytest.raises(UsageError, match="has fleet as routes"):
        command.main(["import", "fleet", "a.csv", str(config)], standalone_mode=False)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_of_each_kind_holds_the_very_events_that_are_stored(ingest, capsys, suffix):
    ingest.start(CONFIG)
    for name, events in [*EVENTS.items()] * 2:
        ingest.post(events, name)
    counts = {name: ingest.events(name) for name in EVENTS}
    ingest.stop()
    for name, count in counts.items():
        ingest.command("export", name, file := f"{name}.{suffix}")
        options = {"distance": 2} if name == "colocations" else {}
        exported, stored = trodden.mine(name, file, **options), trodden.mine(name, "state", stream=name, **options)
        assert (exported.patterns, exported["input"]) == (stored.patterns, stored["input"])
        ingest.command("import", name, file)
        assert capsys.readouterr().out.splitlines() == [
            f"Wrote {count} events to {file}.",
            f"Imported into {name}: 0 stored, {count} repeated, 0 rejected.",
        ]


def test_an_export_has_tags_and_offsets_and_no_formula(ingest):
    ingest.start(FLEET + 'tags = ["line"]')
    ingest.command("export", "fleet", "empty.parquet")
    ingest.post([{"device": "=a", "time": "2024-05-14T08:00:00.5-03:30", "lat": 48.123456789, "lon": 11}], "fleet")
    ingest.post([{"device": "b", "time": "2024-05-14T08:00:00Z", "lat": 48, "lon": 11, "line": "7"}], "fleet")
    ingest.command("export", "fleet", "a.csv")
    ingest.command("export", "fleet", "a.parquet")
    rows = [line.split(",") for line in (ingest.folder / "a.csv").read_text().replace('"', "").splitlines()]
    assert [dict(zip(rows[0], row, strict=True)) for row in rows[1:]] == [
        {"device": "b", "time": "2024-05-14T08:00:00.000000Z", "lat": "48", "lon": "11", "line": "7"},
        {"device": "'=a", "time": "2024-05-14T08:00:00.500000-03:30", "lat": "48.123456789", "lon": "11", "line": ""},
    ]
    table = pq.read_table("a.parquet")
    assert (table["device"].to_pylist(), table["utc_offset_minutes"].to_pylist()) == (["b", "=a"], [None, -210])
    assert pq.read_table("empty.parquet").num_rows == 0


def test_a_backup_is_imported_and_an_export_is_in_order_of_time(ingest):
    ingest.start(FLEET).post(convoy(vans="abcdef"), "fleet")
    ingest.command("backup", "copy.db")
    ingest.configure(FLEET.replace("fleet", "other"))
    ingest.command("import", "other", "copy.db")
    ingest.command("export", "other", "a.parquet")
    times = pq.read_table("a.parquet")["time"].to_pylist()
    assert (len(times), times) == (186, sorted(times))


def test_an_import_needs_no_secret_of_a_report(ingest, capsys):
    ingest.configure(FLEET + '[streams.fleet.reports.chat]\nsend_to = ["${NO_SUCH_WEBHOOK}"]')
    (ingest.folder / "a.csv").write_text(as_csv(convoy()))
    ingest.command("import", "fleet", "a.csv")
    assert "93 stored" in capsys.readouterr().out
