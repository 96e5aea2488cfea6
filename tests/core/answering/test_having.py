"""`having`, and what rests on too few trips."""

import msgspec
import pytest

from tests.core.routes.travellers import drive
from tests.daemon.test_changes import WINDOWS, Emitter, never_resting, visits  # noqa: F401
from tests.support import search
from trodden.connectors.store.alerts import Emerged
from trodden.core.errors import UsageError
from trodden.core.times import MINUTE
from trodden.daemon.reporting.changes import ChangeTracker

A_DAY = 86_400
WEAKER = {"sequences": {"min_confidence": 0.2}}


def commutes(north, count, seconds_a_fix, day):
    """Each takes 30 times `seconds_a_fix`."""
    way = [(north, 0), (north, 3000)]
    starts = [day * A_DAY + 600 * number for number in range(count)]
    return [fix for start in starts for fix in drive(f"{north}-{start}", way, start, seconds_a_fix=seconds_a_fix)]


def two_days(*roads):
    """Each road has its trips and pace on the first day, and then on the second."""
    days = [commutes(5000 * n, *road[2 * day : 2 * day + 2], day) for n, road in enumerate(roads) for day in (0, 1)]
    return [fix for day in days for fix in day] + drive("late", [(-9000, 0)], A_DAY + 80_000)


@pytest.mark.parametrize("kind", WINDOWS)
def test_having_keeps_the_rows_that_meet_it_before_top(kind):
    events, options = WINDOWS[kind][0], WINDOWS[kind][1] | WEAKER.get(kind, {})
    name = "prevalence" if kind == "colocations" else "support"
    rows = search(kind, events(1), **options).patterns.to_pylist()
    bound = max(row[name] for row in rows)
    wanted = [row for row in rows if row[name] < bound]
    result = search(kind, events(1), **options, having=f"{name} < {bound}", top=2)
    assert (result.patterns.to_pylist(), result.total) == (wanted[:2], len(wanted))
    assert not search(kind, [], **options, having=f"{name} > 0").total


@pytest.mark.parametrize("name", ["median_seconds", "seconds_median", "seconds.median"])
def test_a_quantile_has_three_names(name):
    found = search("routes", two_days((3, 10, 0, 0), (4, 20, 0, 0)), view="journeys", having=f"{name} > 400")
    assert found.patterns["support"].to_pylist() == [4]


def test_a_name_that_rows_lack_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="did you mean support"):
        search("paths", visits(a=2), having="suport > 1")
    with pytest.raises(UsageError, match="needs compare"):
        search("paths", visits(a=2), having="support_change > 1")
    assert search("paths", visits(a=2), having="support > 5").notes[0] == "None of 1 meets having = support > 5."


@pytest.mark.parametrize("view", ["journeys", None])
def test_a_change_of_time_that_rests_on_one_trip_neither_leads_nor_alerts(view):
    events, options = two_days((1, 10, 4, 50), (3, 10, 3, 30)), {"view": view, "compare": "1d"}
    assert search("routes", events, **options, order="slower").patterns["support"].to_pylist() == [3, 4]
    slow = search("routes", events, **options, having="median_seconds_change > 300")
    assert slow.patterns["support"].to_pylist() == [3]


def test_a_journey_emerges_when_it_gets_slow_and_fades_with_hysteresis():
    report = Emitter("routes", view="journeys", compare="1d", having="median_seconds_change > 300")

    def told(pace, minutes=1):
        changes = report.emit(two_days((3, 10, 3, pace)), after=minutes * MINUTE)
        return [(side, row["median_seconds_change"]) for side in ("emerged", "faded") for row in changes[side]]

    assert [told(pace) for pace in (10, 30, 19, 21, 12)] == [[], [("emerged", 600)], [], [], [("faded", 60)]]
    assert [told(21), told(19), told(19, minutes=10)] == [[("emerged", 330)], [], [("faded", 270)]]


def test_a_row_that_holds_behind_top_does_not_fade():
    report = Emitter("paths", min_support=1, having="support >= 10", top=1)
    supports = [(11, 10), (11, 12), (11, 12), (2, 12)]
    assert [report.story(visits(a=a, b=b), after=60 * MINUTE) for a, b in supports] == ["+a11", "+b12", "", "-a2"]


@pytest.mark.parametrize("having", [(), "support > 1"])
def test_a_row_that_has_left_the_window_fades_under_its_name_also_after_a_restart(having):
    report = Emitter("routes", view="journeys", having=having)
    [row] = report.emit(two_days((3, 10, 0, 0)))["emerged"]
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(report.tracker.known()), type=Emerged)
    report.tracker = ChangeTracker("routes", report.query, 0, stored)
    [gone] = report.emit([])["faded"]
    assert [gone[key] for key in ("id", "from", "to")] == [row[key] for key in ("id", "from", "to")]
    assert not report.tracker.known().names
