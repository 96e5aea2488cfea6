"""Points leave memory and a start does not replay, and nothing that befalls the cache changes an answer."""

import shutil
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

import trodden
from tests.daemon.fleet import MAY_2024, convoy
from tests.daemon.mishaps import Kills, full_disk
from tests.daemon.released import CONFIG, EVENTS, LAST
from trodden.connectors.store import cache, event_log
from trodden.core.errors import UsageError
from trodden.core.executor import SearchExecutor
from trodden.core.times import DAY, iso
from trodden.core.window import window
from trodden.core.window.chunk import CacheDamaged
from trodden.daemon.ingest import checkpoints
from trodden.daemon.ingest.stream import NewWindow
from trodden.daemon.ingest.upkeep import run_turns
from trodden.daemon.output.answer import answer_to
from trodden.daemon.reporting.changes import Changes
from trodden.daemon.reporting.sentences import in_words
from trodden.daemon.runtime import clock

ROUTES = '[streams.s]\nkind = "routes"\nindividuals = true\n'
DAYS = [convoy(MAY_2024 + day * DAY) for day in range(6)]
ALL = [point for day in DAYS for point in day]


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(event_log, "BLOCK_EVENTS", 150)
    monkeypatch.setattr(window, "CHUNK_EVENTS", 90)
    monkeypatch.setattr(checkpoints, "CHECKPOINT_EVENTS", 9)
    monkeypatch.setattr(checkpoints, "RESIDENT_EVENTS", 1)


@pytest.fixture
def filled(ingest):
    ingest.start(ROUTES)
    for day in DAYS:
        ingest.post(day)
        save(ingest)
    return ingest


@pytest.fixture
def replayed(monkeypatch):
    """The sizes of the batches that windows have been given from the store."""
    sizes, add = [], NewWindow.add
    monkeypatch.setattr(NewWindow, "add", lambda new, some: add(new, (sizes.append(len(t)) or t for t in some)))
    return sizes


def save(ingest):
    ingest.upkeep.hurry_checkpoints()
    ingest.maintain()


def files(ingest, suffix="*"):
    return sorted(ingest.folder.glob(f"state/cache/*/*.{suffix}"))


def answer(ingest, name="s", **query):
    stream = ingest.streams[name]
    snapshot = stream._thread.submit(stream._snapshot).result()
    found = answer_to(stream.kind.name, stream.config.query(query).at(clock.now()), snapshot, SearchExecutor(1))
    return found.patterns, found["input"], found["window"]


def mined(events, **options):
    found = trodden.mine("routes", pa.Table.from_pylist(events), **options)
    assert found.patterns
    return found.patterns, found["input"], found["window"]


def resident(ingest):
    return sum(m.chunk.rows for m in ingest.streams["s"].snapshot_blocking()._chunks if m.chunk._events is not None)


def test_points_leave_memory_and_a_start_replays_only_what_came_after_the_checkpoint(filled, replayed):
    assert (resident(filled), answer(filled)) == (93, mined(ALL))
    filled.post(later := convoy(MAY_2024 + 9 * DAY)[:5])
    assert (filled.start(ROUTES).events(), replayed, resident(filled)) == (563, [5], 5)
    for query in {}, {"view": "trips"}, {"view": "stops"}, {"view": "journeys"}, {"where": "device = van-a"}:
        assert answer(filled, **query) == mined(ALL + later, **query)
    assert (len(files(filled, "units")), len(files(filled, "tracks")), resident(filled)) == (6, 6, 5)
    assert trodden.mine("routes", filled.folder / "state").patterns == mined(ALL + later)[0]
    assert (filled.folder / "state/cache").stat().st_mode & 0o077 == 0


def test_a_query_and_a_late_point_read_only_the_chunks_of_their_time(filled, monkeypatch):
    filled.start(ROUTES)
    read, events = [], cache._ChunkFiles.events
    monkeypatch.setattr(cache._ChunkFiles, "events", lambda self: read.append(self.name) or events(self))
    day = {"since": iso(MAY_2024 + 2 * DAY), "until": iso(MAY_2024 + 3 * DAY - 1)}
    assert (answer(filled, **day), answer(filled, **day), len(read)) == (mined(ALL, **day), mined(ALL, **day), 1)
    filled.post(late := [DAYS[0][3] | {"time": DAYS[0][3]["time"].replace("Z", ".5Z")}, DAYS[0][4]])
    assert (filled.events(), filled.streams["s"].intake.repeated, len(read)) == (559, 1, 2)
    assert answer(filled) == mined(ALL + late)


@pytest.mark.parametrize(("room", "reads"), [(2**20, 0), (1, 6)])
def test_prepared_trips_are_unpacked_once_if_there_is_room(filled, monkeypatch, room, reads):
    monkeypatch.setattr(cache, "_MOST_BYTES_UNPACKED", room)
    snapshot, executor = filled.start(ROUTES).streams["s"].snapshot_blocking(), SearchExecutor(1)
    made, _ = snapshot.units(executor), snapshot.units(executor)  # prepared and written, and then read
    read, prepared_in = [], cache._prepared_in
    monkeypatch.setattr(cache, "_prepared_in", lambda path: read.append(path) or prepared_in(path))
    assert (snapshot.units(executor)["key"].tolist(), len(read)) == (made["key"].tolist(), reads)


def test_the_clock_and_the_values_of_tags_are_found_without_preparing_all_history(ingest):
    ingest.start(config := ROUTES + 'tags = ["line"]')
    for number, day in enumerate(DAYS):
        zone, line = "-05:00" if number else "-04:00", "7" if number else "8"
        ingest.post([point | {"time": point["time"].replace("Z", zone), "line": line} for point in day])
        save(ingest)
    snapshot, executor = ingest.start(config).streams["s"].snapshot_blocking(), SearchExecutor(1)
    assert (snapshot.utc_offsets(executor), snapshot.values_of("#line", executor)) == ([-300, -240], ["7", "8"])
    assert len(files(ingest, "units")) == 2


def test_every_kind_starts_from_its_checkpoint(ingest, replayed):
    config = CONFIG.partition("[streams.site]")[0]
    ingest.start(config)
    for name, events in EVENTS.items():
        ingest.post(events, name)
    save(ingest)
    for name, events in LAST.items():
        ingest.post([*events[:3], EVENTS[name][0]], name)
    before = {name: answer(ingest, name) for name in EVENTS}
    ingest.start(config)
    assert ({name: answer(ingest, name) for name in EVENTS}, replayed) == (before, [4] * 5)


@pytest.mark.parametrize("suffix", ["window", "index", "events", "units"])
@pytest.mark.parametrize("is_running", [False, True])
def test_a_damaged_or_missing_file_is_made_again(filled, suffix, is_running):
    expected = mined(ALL)
    for damage in (
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(bytes(byte ^ (at == 20) for at, byte in enumerate(path.read_bytes()))),
    ):
        filled.start(ROUTES)
        for path in files(filled, "units"):
            path.unlink()
        if suffix == "units":
            answer(filled)
        damage(files(filled, suffix)[0])
        if not is_running:
            filled.start(ROUTES)
        elif suffix == "events":
            with pytest.raises(CacheDamaged):
                answer(filled)
            filled.maintain()
        assert answer(filled) == expected
    assert len(list(filled.folder.glob("state/cache/*"))) == 1


def test_damage_that_a_start_has_not_looked_for_is_found_at_its_first_read(filled, monkeypatch):
    monkeypatch.setattr(cache, "_BYTES_CHECKED_AT_START", 0)
    for path in [*files(filled, "units"), files(filled, "events")[0]]:
        path.unlink()
    filled.start(ROUTES)
    with pytest.raises(CacheDamaged):
        answer(filled)
    filled.maintain()
    assert answer(filled) == mined(ALL)


def test_intake_goes_on_when_the_cache_is_deleted_under_the_daemon(filled):
    shutil.rmtree(filled.folder / "state/cache")
    more = convoy(vans="x") + DAYS[0] + convoy(MAY_2024 + DAY, "y")
    assert (filled.post(more[:-31]), filled.post(more[-31:])) == ((124, {}), (31, {}))
    with pytest.raises(CacheDamaged):
        answer(filled)
    filled.maintain()
    assert answer(filled) == answer(filled.start(ROUTES)) == mined(ALL + more)


def test_a_window_that_has_failed_is_never_saved(filled, monkeypatch):
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr(window, "distinct_events", lambda *_: 1 / 0)
        filled.post(more := convoy(vans="x"))
        filled.events()
    assert filled.streams["s"].is_damaged
    save(filled)
    assert answer(filled.start(ROUTES)) == mined(ALL + more)


def test_other_settings_or_code_make_it_anew(filled, replayed, monkeypatch):
    answer(filled)
    assert (answer(filled.start(ROUTES + "resolution = 8")), sum(replayed)) == (mined(ALL, resolution=8), 558)
    monkeypatch.setattr(cache, "_code_digest", lambda: b"a later release")
    filled.start(ROUTES + "resolution = 8")
    assert (sum(replayed), len(list(filled.folder.glob("state/cache/*")))) == (2 * 558, 1)


def test_an_older_backup_does_not_take_the_cache_of_a_later_store(filled):
    filled.command("backup", str(copy := filled.folder / "copy.db"))
    filled.post(convoy(vans="x"))
    save(filled)
    filled.stop()
    copy.replace(filled.folder / "state/trodden.db")
    assert answer(filled.start(ROUTES)) == mined(ALL)


@pytest.mark.parametrize("is_running", [False, True])
def test_forget_reaches_the_cache(filled, is_running):
    answer(filled)
    before = files(filled)
    assert any(b"van-a" in path.read_bytes() for path in before)
    if is_running:
        filled.forget("van-a")
    else:
        filled.stop()
        filled.command("forget", "s", "van-a")
    assert (b"van-a" in filled.bytes_on_disk(), any(map(Path.exists, before))) == (False, False)
    assert answer(filled.start(ROUTES)) == mined([point for point in ALL if point["device"] != "van-a"])


def test_forget_reaches_an_id_whose_events_have_expired(ingest):
    ingest.start(ROUTES + 'window = "20d"').post(convoy(vans="z"))
    for day in range(1, 24):
        ingest.post(convoy(MAY_2024 + day * DAY, "a"))
        ingest.maintain()
    assert ingest.forget("van-z").events == 0
    save(ingest)
    assert files(ingest, "window") and b"van-z" not in ingest.bytes_on_disk()


def test_a_retracted_event_a_merged_stream_and_a_dropped_one_leave_no_checkpoint(filled):
    stream = filled.streams["s"]
    wrong = next(event_log.EventLog(filled.database, "s").events()).slice(0, 1)
    next(turns := filled.upkeep.retracting(stream, wrong))
    turns.close()  # as if killed before the window is rebuilt
    assert filled.start(ROUTES).events() == 557
    renamed = ROUTES.replace(".s]", ".t]")
    filled.start(renamed).post(convoy(vans="x"), "t")
    save(filled)
    filled.stop()
    filled.command("rename", "s", "t")
    assert (filled.start(renamed).events("t"), bool(files(filled))) == (557 + 31, True)
    filled.configure(ROUTES)
    filled.command("drop", "t", "--yes")
    assert not files(filled)


@pytest.mark.parametrize("job", ["checkpoint", "forget"])
def test_a_kill_at_any_step(filled, monkeypatch, job):
    filled.post(more := convoy(MAY_2024 + DAY, "xy"))
    kills, write = Kills(filled.folder / "state"), cache.WindowCache.write
    filled.events()
    with monkeypatch.context() as patch:
        patch.setattr(cache.WindowCache, "write", lambda *given: (write(*given), job == "forget" or kills.look()))
        filled.database.set_trace_callback(kills.look)
        save(filled) if job == "checkpoint" else filled.forget("van-a")
    filled.stop()
    assert len(kills) > 3
    expected = mined([point for point in ALL + more if job == "checkpoint" or point["device"] != "van-a"])
    for _ in kills:
        filled.start(ROUTES)
        assert answer(filled)[0] == trodden.mine("routes", filled.folder / "state").patterns
        if job == "forget":
            filled.forget("van-a")
            assert b"van-a" not in filled.bytes_on_disk()
        assert answer(filled) == expected
        filled.stop()


def test_a_full_disk_costs_only_memory_and_time(filled, monkeypatch, replayed):
    filled.start(ROUTES).post(more := convoy(MAY_2024 + 7 * DAY))
    expected, size = mined(ALL + more), 0
    with full_disk(0):
        found = answer(filled)
    assert (found, files(filled, "units")) == (expected, [])
    with monkeypatch.context() as patch:
        patch.setattr(cache.WindowCache, "write", full_disk(100)(cache.WindowCache.write))
        save(filled)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_BYTES_LEFT_FREE", 2**62)
        save(filled)
    while filled.streams["s"].unsaved_events:
        with suppress(sqlite3.OperationalError), full_disk(size := size + 30_000):
            save(filled)
    assert size > 30_000
    assert (answer(filled.start(ROUTES)), replayed) == (expected, [])


def test_commits_during_a_checkpoint_are_replayed(filled):
    filled.post(more := convoy(vans="x"))
    filled.upkeep.hurry_checkpoints()
    for number, work in enumerate(filled.upkeep.maintaining()):
        filled.post(some := convoy(vans=str(number)))
        more += some
        run_turns(iter([work]))
    assert answer(filled.start(ROUTES)) == mined(ALL + more)


def test_expired_chunks_leave_the_cache_and_max_events_holds_across_a_start(ingest, replayed):
    ingest.start(config := ROUTES + 'window = "40d"\nmax_events = 200')
    for day in DAYS:
        ingest.post(day)
        save(ingest)
    assert len(files(ingest, "events")) <= 4
    assert (answer(ingest.start(config)), replayed) == (mined(ALL, max_events=200), [])
    assert ingest.post(convoy(vans="x")) == (0, {"window_full": 31})


def test_a_search_that_would_not_fit_in_memory_is_refused_with_what_to_narrow(filled):
    filled.start(ROUTES).streams["s"].cache.search_bytes = 1000
    filled.post(DAYS[-1][:1])
    with pytest.raises(UsageError, match="narrow it with last, or with since and until"):
        answer(filled)
    assert answer(filled, since=iso(MAY_2024 + 5 * DAY)) == mined(ALL, since=iso(MAY_2024 + 5 * DAY))


def test_mine_keeps_what_does_not_fit_in_memory_in_temporary_files(monkeypatch, tmp_path):
    expected, written, write = mined(ALL), [], cache.WindowCache.write
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cache, "_MEMORY_PER_RESIDENT_EVENT", cache.machine_memory())
    monkeypatch.setattr(cache.WindowCache, "write", lambda *given: (write(*given), written.append(given[1])))
    assert (mined(ALL), len(written), list(tmp_path.iterdir())) == (expected, 20, [])


@pytest.mark.parametrize(("kind", "formats"), [("routes", "geojson"), ("sequences", "spmf")])
def test_an_answer_from_part_of_the_window_says_so_in_every_format(kind, formats):
    table = pa.Table.from_pylist(ALL if kind == "routes" else EVENTS[kind])
    whole, part = (trodden.mine(kind, table, min_support=1, **more) for more in ({}, {"max_events": len(table) - 4}))
    for format in ("json", "jsonl", "csv", "html", formats):
        assert [b"only_events_since" in b"".join(one.render(format)) for one in (whole, part)] == [False, True]
    assert part["only_events_since"] == part["window"]["from"] == part.to_arrow()["only_events_since"][0].as_py()
    assert b"did not fit in max_events" in b"".join(part.render("table"))
    said = [in_words(one, {"stream": "s", "report": "r"}, Changes()) for one in (whole, part)]
    assert ["only events since" in text for text in said] == [False, True]


def test_a_prediction_from_part_of_the_window_says_so():
    table, answers = pa.Table.from_pylist(ALL), []
    for more in {}, {"max_events": len(table) - 4}:
        (stream := trodden.Stream("routes", **more)).add(table)
        answers.append(stream.next(device=ALL[-1]["device"]))
    assert [("only_events_since" in one, "max_events" in str(one["notes"])) for one in answers] == [
        (False, False),
        (True, True),
    ]
