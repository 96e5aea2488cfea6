"""How reports take turns, resend and start over, in this process and with searches that the test controls."""

import asyncio
import json
import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from tests.processes import PATIENCE
from tests.support import table_of
from trodden.connectors.store.forgotten import Forgotten
from trodden.core.errors import UsageError
from trodden.core.window.window import Window
from trodden.daemon.config.load import parse_config
from trodden.daemon.output.formats import Tiles
from trodden.daemon.reporting import reports, sinks
from trodden.daemon.reporting.queries import LiveQuery, search_here
from trodden.daemon.reporting.reports import Outlets, Report, ReportPool
from trodden.daemon.runtime.clock import Throttle
from trodden.daemon.runtime.metrics import Metrics


def stream_of(folder, report, kind="paths", more=""):
    text = f'[streams.s]\nkind = "{kind}"\n{more}\n[streams.s.reports.r]\nevery = "1h"\n{report}'
    config = parse_config(tomllib.loads(text), folder).streams["s"]
    stream = SimpleNamespace(name="s", folder=folder, config=config, kind=config.entry.load())

    async def snapshot():
        return stream.latest

    stream.snapshot = snapshot
    return stream


def hold(stream, *items):
    window = Window(stream.kind, stream.config.settings)
    if items:
        window.add(table_of([{"session": f"{n}", "time": 1, "item": item} for item in items for n in range(3)]))
    stream.latest = window.snapshot()


class Searched(LiveQuery):
    """Awaits `before()` ahead of each answer."""

    async def before(self):
        pass

    async def answer(self):
        await self.before()
        return await super().answer()


@asynccontextmanager
async def running(stream, count=1, tiles=None):
    config, pool, metrics = stream.config.reports["r"], ReportPool(2), Metrics()
    queries = [Searched(stream, config.query, search_here, tiles or Tiles(), metrics) for _ in range(count)]
    made = [Report(f"r{n}", config, query, pool, Outlets(stream.folder), metrics) for n, query in enumerate(queries)]
    async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as group:
        tasks = [group.create_task(report.run()) for report in made]
        yield made, queries
        for task in tasks:
            task.cancel()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def items_in(path):
    return [pattern["items"] for pattern in json.loads(path.read_text())["patterns"]]


def test_a_throttle_rests_in_proportion_and_no_longer_than_its_limit(monkeypatch):
    monkeypatch.setattr("trodden.daemon.runtime.clock.time", clock := SimpleNamespace(monotonic=lambda: 100))
    throttle = Throttle(factor=3, longest=10)
    assert throttle.rest == 0
    with throttle.timed():
        clock.monotonic = lambda: 102
    assert throttle.rest == 6
    throttle.charge(50)
    assert throttle.rest == 10


def test_only_so_many_reports_search_at_once_and_each_gets_its_turn(tmp_path):
    hold(stream := stream_of(tmp_path, ""), "a")
    counts = []

    async def scenario():
        async with running(stream, 12) as (made, queries):

            async def count():
                counts.append(len(counts) + 1 - sum(report.attempted.is_set() for report in made))

            for query in queries:
                query.before = count
            await until(lambda: all(report.latest for report in made))

    asyncio.run(scenario())
    assert (len(counts), max(counts)) == (12, 2)


def test_slow_reports_leave_a_place_for_quick_ones():
    pool, entered = ReportPool(2), []

    async def refresh(name, is_slow):
        async with pool.turn(is_slow=is_slow):
            entered.append(name)
            if is_slow:
                await asyncio.Event().wait()

    async def scenario():
        tasks = [asyncio.create_task(refresh(name, "slow" in name)) for name in ("slow 1", "slow 2", "a", "b")]
        await asyncio.wait_for(tasks[-1], PATIENCE)
        assert entered == ["slow 1", "a", "b"]

    asyncio.run(scenario())


def test_a_failed_send_is_named_and_tried_again_before_the_next_emission(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "_FIRST_RESEND_SECONDS", 0.01)
    hold(stream := stream_of(tmp_path, 'send_to = ["file:ok.json", "file:out/r.json"]'), "a")
    (tmp_path / "out").touch()

    async def scenario():
        async with running(stream) as ([report], _):
            await until(lambda: report.health.problems)
            [problem] = report.health.problems.values()
            assert problem.startswith(f"cannot send to file:{tmp_path}/out/r.json: ")
            (tmp_path / "out").unlink()
            await until(lambda: not report.health.problems)

    asyncio.run(scenario())
    assert (tmp_path / "out/r.json").read_text() == (tmp_path / "ok.json").read_text()
    assert items_in(tmp_path / "ok.json") == [["a"]]


def test_a_file_that_hangs_takes_no_thread_that_intake_needs(tmp_path):
    hold(stream := stream_of(tmp_path, 'send_to = ["file:pipe.json", "file:r.json"]'), "a")
    os.mkfifo(tmp_path / "pipe.json")

    async def scenario():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with running(stream):
            await until((tmp_path / "r.json").exists)
            assert await asyncio.to_thread(items_in, tmp_path / "pipe.json") == [["a"]]

    asyncio.run(scenario())


@pytest.mark.parametrize("search", ["works", "fails", "drags on"])
def test_starting_over_replaces_the_earlier_patterns_before_it_returns(search, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "_WITHDRAW_AFTER_SECONDS", 0.01 if search == "drags on" else PATIENCE)
    monkeypatch.setattr(reports, "_START_OVER_SECONDS", PATIENCE)
    hold(stream := stream_of(tmp_path, 'send_to = ["file:r.json"]'), "kept", "erased")
    path, may_end = tmp_path / "r.json", asyncio.Event()

    async def fail():
        raise UsageError("too many patterns")

    async def scenario():
        async with running(stream) as ([report], [query]):
            await until(path.exists)
            assert "erased" in path.read_text()
            hold(stream, "kept")
            query.before = {"works": query.before, "fails": fail, "drags on": may_end.wait}[search]
            await report.start_over(Forgotten.of(["van"]))
            emission = json.loads(path.read_text())
            assert (emission["first"], emission["faded"]) == (True, [])
            assert items_in(path) == ([["kept"]] if search == "works" else [])
            assert bool(report.latest) == (search == "works") != ("withdrawn" in str(emission["notes"]))
            if search == "drags on":
                may_end.set()
                await until(lambda: items_in(path) == [["kept"]])

    asyncio.run(scenario())


@pytest.mark.parametrize("kind", ["routes", "sequences", "colocations", "ranges"])
def test_every_kind_has_an_answer_to_withdraw_its_patterns_with(kind, tmp_path):
    stream = stream_of(tmp_path, 'compare = "1d"', kind, "distance = 1" * (kind == "colocations"))
    query = LiveQuery(stream, stream.config.reports["r"].query, search_here, Tiles(), Metrics())
    answer = asyncio.run(query.answer_without_events())
    assert not len(answer) and all(b"".join(answer.render(format)) for format in ("json", "html"))


def test_an_html_report_offers_the_configured_street_map(tmp_path):
    hold(stream := stream_of(tmp_path, 'send_to = ["file:r.html"]'), "a")

    async def scenario():
        async with running(stream, tiles=Tiles("https://tiles.example/{z}/{x}/{y}.png", "Ours")):
            await until((tmp_path / "r.html").exists)

    asyncio.run(scenario())
    assert "https://tiles.example/" in (tmp_path / "r.html").read_text()
