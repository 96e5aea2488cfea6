"""Sealing and the migration lose nothing, whatever happens during them, and all else works on sealed blocks."""

import gzip
import logging
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

import trodden
from tests.daemon.fleet import FLEET, convoy
from tests.daemon.mishaps import Kills, full_disk
from trodden.connectors.store import database, event_log
from trodden.connectors.store.event_log import EventLog
from trodden.core.errors import UsageError
from trodden.daemon.ingest import upkeep

CLICKS = '[streams.s]\nkind = "paths"\ntags = ["shop"]\n'
START = 1_700_000_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(event_log, "BLOCK_EVENTS", 40)


def clicks(first, end):
    return [
        {"user": f"user-{n % 3}", "time": START + n, "item": f"/{n % 5}", "shop": f"shop-{n % 2}"}
        for n in range(first, end)
    ]


def post_in_tens(ingest, events):
    for start in range(0, len(events), 10):
        ingest.post(events[start : start + 10])


def rows(store, name="s"):
    return Counter(
        str(sorted(row.items())) for t in EventLog(store, name).events(held_too=True) for row in t.to_pylist()
    )


def sealed(ingest):
    return ingest.database.execute("SELECT total(events) FROM batches WHERE sealed").fetchone()[0]


def test_blocks_are_ordered_and_keep_tags_and_offsets(ingest):
    events = [
        click | {"time": f"2024-05-14T08:{59 - n // 2:02}:00.{n:06}+05:45"} for n, click in enumerate(clicks(0, 90))
    ]
    post_in_tens(ingest.start(CLICKS), events)
    before = rows(ingest.database)
    ingest.maintain()
    assert (sealed(ingest), rows(ingest.database)) == (80, before)
    first, second, _ = EventLog(ingest.database, "s").events()
    assert max(first["time"].to_pylist()) < min(second["time"].to_pylist())
    order = list(zip(first["user"].chunk(0).indices.to_pylist(), first["time"].to_pylist(), strict=True))
    assert (order, set(first["#"].to_pylist()), len(first["#shop"].unique())) == (sorted(order), {345}, 2)


def test_commits_go_on_while_a_block_is_made(ingest):
    post_in_tens(ingest.start(CLICKS), clicks(0, 40))
    for work in ingest.upkeep.maintaining():
        ingest.post(clicks(40, 45))
        work()
    assert (sealed(ingest), ingest.stored(), ingest.start(CLICKS).events()) == (40, 45, 45)


def test_a_kill_or_a_full_disk_at_any_step_of_sealing(ingest):
    post_in_tens(ingest.start(CLICKS), clicks(0, 90))
    before, kills = rows(ingest.database), Kills(ingest.folder / "state")
    ingest.database.set_trace_callback(kills.look)
    size, failures = (ingest.folder / "state/trodden.db-wal").stat().st_size, 0
    while ingest.upkeep.is_due():
        try:
            with full_disk(size := size + 12_000):
                ingest.maintain()
        except sqlite3.OperationalError:
            failures += 1
        assert rows(ingest.database) == before
    ingest.stop()
    assert failures > 2 and len(kills) > 4
    for _ in kills:
        assert (ingest.start(CLICKS).events(), rows(ingest.database), sealed(ingest)) == (90, before, 80)
        ingest.stop()


def test_a_kill_or_a_full_disk_at_any_step_of_forget(ingest):
    post_in_tens(ingest.start(CLICKS), clicks(0, 90))
    ingest.maintain()
    others = Counter({row: 1 for row in rows(ingest.database) if "user-0" not in row})
    kills, size = Kills(ingest.folder / "state"), (ingest.folder / "state/trodden.db-wal").stat().st_size
    ingest.database.set_trace_callback(kills.look)
    erased = None
    while not erased:
        with suppress(sqlite3.OperationalError), full_disk(size := size + 40_000):
            erased = ingest.forget("user-0")
        assert rows(ingest.database) >= others
    assert (ingest.events(), rows(ingest.database)) == (60, others)
    ingest.stop()
    assert len(kills) > 3
    for _ in kills:
        assert ingest.start(CLICKS).events() == rows(ingest.database).total()
        ingest.forget("user-0")
        assert (ingest.events(), rows(ingest.database)) == (60, others)
        blocks = EventLog(ingest.database, "s").events()
        assert not any("user-0" in block["user"].chunk(0).dictionary.to_pylist() for block in blocks)
        ingest.stop()


def test_forget_leaves_no_byte_of_the_blocks_that_had_the_id(ingest):
    post_in_tens(ingest.start(CLICKS), clicks(0, 90))
    ingest.maintain()
    starts = [data[:200] for [data] in ingest.database.execute("SELECT data FROM batches WHERE sealed")]
    assert [start in ingest.bytes_on_disk() for start in starts] == [True, True]
    assert ingest.forget("user-0").events == 30
    assert [trace in ingest.bytes_on_disk() for trace in (*starts, b"user-0")] == [False] * 3


@pytest.fixture
def format_1(ingest):
    """The released store of test_refusals.py, with 93 points that are due and one that is not."""
    (ingest.folder / "state").mkdir()
    packed = Path(__file__).with_name("store-format-1.db.gz")
    (path := ingest.folder / "state/trodden.db").write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def test_a_kill_or_a_full_disk_at_any_step_of_the_migration(ingest, format_1, monkeypatch, caplog):
    with closing(sqlite3.connect(format_1)) as store, store:
        before = rows(store, "fleet")
        store.execute("INSERT INTO positions VALUES ('', '', zeroblob(400000))")  # for pages to give back
        store.execute("DELETE FROM positions WHERE stream = ''")
    original, kills, load = format_1.read_bytes(), Kills(format_1.parent), upkeep.Upkeep.load
    monkeypatch.setattr(database, "_UNUSED_BYTES", 0)

    def check():
        assert (ingest.start(FLEET).events("fleet"), rows(ingest.database, "fleet")) == (93, before)
        assert (sealed(ingest), ingest.database.execute("PRAGMA user_version").fetchone()[0]) == (93, 2)
        assert ingest.post(convoy(vans="z"), "fleet") == (0, {"forgotten": 31})
        ingest.stop()

    for size in range(40_000, 500_000, 60_000):
        with monkeypatch.context() as patch, suppress(sqlite3.OperationalError):
            patch.setattr(upkeep.Upkeep, "load", full_disk(size)(load))
            ingest.start(FLEET)
        ingest.stop()
        check()
        format_1.write_bytes(original)
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "trodden"):
        patch.setattr(upkeep.Upkeep, "load", lambda w: (ingest.database.set_trace_callback(kills.look), load(w)))
        ingest.start(FLEET).stop()
    assert "compressing 94 stored events; 0% done" in caplog.text
    assert len(kills) > 3 and format_1.stat().st_size < len(original)
    for _ in kills:
        check()


def test_a_damaged_store_of_format_1_is_not_migrated(ingest, format_1):
    with closing(sqlite3.connect(format_1)) as store, store:
        store.execute("UPDATE batches SET crc = crc + 1 WHERE held")
    before = format_1.read_bytes()
    with pytest.raises(sqlite3.DatabaseError, match="checksum"):
        ingest.start(FLEET)
    ingest.stop()
    assert format_1.read_bytes() == before


def test_a_damaged_block_is_refused_by_name(ingest):
    ingest.start(CLICKS).post(clicks(0, 80))
    ingest.stop()
    data = bytearray((path := ingest.folder / "state/trodden.db").read_bytes())
    data[data.index(b"PAR1") + 30] ^= 1
    path.write_bytes(data)
    name = r"block \d of s, with 40 events from 2023-11-14T22:1.*Z to 2023.*Z, does not match"
    with pytest.raises(UsageError, match=name):
        trodden.mine("paths", path)
    with pytest.raises(sqlite3.DatabaseError, match=name):
        ingest.start(CLICKS)


def test_blocks_are_held_back_backed_up_mined_and_expired(ingest, tmp_path):
    post_in_tens(ingest.start(CLICKS), clicks(0, 200))
    assert (ingest.start(CLICKS + 'window = "30s"').events(), ingest.notice("held_back")[:10]) == (30, "170 events")
    assert (ingest.start(CLICKS).events(), sealed(ingest)) == (200, 200)
    ingest.command("backup", str(tmp_path / "copy.db"))
    assert trodden.mine("paths", tmp_path / "copy.db", where="shop = shop-1")["input"]["events"] == 200
    ingest.start(CLICKS + 'window = "200s"')
    post_in_tens(ingest, clicks(200, 350))
    ingest.database.execute("DELETE FROM pins")
    assert (ingest.start(CLICKS + 'window = "200s"').events(), 200 <= ingest.stored() <= 220) == (200, True)


def test_repeats_leave_blocks_a_slice_of_time_at_a_time(ingest, monkeypatch):
    monkeypatch.setattr(event_log, "_SLICE_EVENTS", 50)
    monkeypatch.setattr(upkeep, "_HARMLESS_REPEATS", 0)
    ingest.start(CLICKS.replace("paths", "sequences")).post(clicks(0, 120))
    once = rows(ingest.database)
    ingest.post(sorted(clicks(0, 120), key=lambda click: click["user"]))
    ingest.post(clicks(0, 120)[::-1])
    assert len(EventLog(ingest.database, "s").time_slices()) > 5
    assert (ingest.stored(), rows(ingest.database)) == (120, once)
