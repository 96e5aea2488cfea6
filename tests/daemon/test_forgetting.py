"""`forget`, `rename` and `drop`, and messages that are set aside."""

import itertools
import json
import time

import pytest

from trodden.connectors.decoded import Message
from trodden.connectors.store import event_log
from trodden.connectors.tail import Follower
from trodden.core.errors import UsageError
from trodden.daemon.ingest.crash_guard import CrashGuard
from trodden.daemon.ingest.writer import StreamBatch
from trodden.daemon.runtime import clock

START = 1_700_000_000


def paths(*names):
    return "".join(f'[streams.{name}]\nkind = "paths"\n' for name in names)


def clicks(*users, time=START):
    return [{"user": user, "time": time, "item": "/"} for user in users]


def test_commits_go_on_between_the_turns_of_forget_and_none_is_lost(ingest, monkeypatch):
    monkeypatch.setattr(event_log, "_TURN_EVENTS", 1)
    ingest.start(paths("s"))
    for n in range(5):
        ingest.post(clicks("ann-1", "bob-2", "eve", time=START + n))
    turns = itertools.count()

    def commit():
        if (turn := next(turns)) < 30:
            assert ingest.post(clicks("ann-1", "other", time=START + turn)) == (1, {"forgotten": 1})

    assert ingest.forget("ann-1", "bob-2", between_turns=commit).events == 10
    assert ingest.events() == 5 + min(30, taken := next(turns)) and taken > 10
    assert [name in ingest.bytes_on_disk() for name in (b"ann-1", b"bob-2", b"eve")] == [False, False, True]


def test_an_id_in_a_tag_is_erased_and_refused_but_a_number_only_if_the_tag_is_named(ingest, capsys):
    rows = [("7", "bob", "8"), ("van", "alice-s", "7"), ("bus", "7", "7"), ("cab", "cyd", "7")]
    events = [{"user": user, "time": START, "item": "/", "driver": who, "line": line} for user, who, line in rows]
    config = paths("s") + 'tags = ["Driver", "line"]'
    ingest.start(config).post(events)
    erased = ingest.forget("alice-s", "7")
    assert (erased.events, erased.by_tag, erased.left_in_tags) == (2, {"driver": 1}, {"driver": 1, "line": 2})
    assert (ingest.post(events), ingest.events()) == ((2, {"forgotten": 2}), 2)
    assert b"alice-s" not in ingest.bytes_on_disk()
    with pytest.raises(UsageError, match="did you mean driver"):
        ingest.forget("7", tag="drivr")
    ingest.stop()
    ingest.command("forget", "s", "7")
    assert "run this again with --tag driver." in capsys.readouterr().out
    ingest.command("forget", "s", "7", "cab", "--tag", "Driver")
    assert (ingest.start(config).events(), ingest.post(events)) == (1, (1, {"forgotten": 3}))


def test_readings_with_no_time_stay_forgotten_and_later_ones_are_new(ingest):
    readings = [{"sensor": "probe", "heat": [heat, heat + 1]} for heat in (1, 2, 3)]
    ingest.start('[streams.s]\nkind = "ranges"').post(readings[:2])
    assert ingest.forget("probe").events == 2
    assert (ingest.post(readings[::-1]), ingest.events()) == ((1, {"forgotten": 2}), 1)


@pytest.mark.parametrize("name", ["alice-smith.csv", "2024_alice-smith_trips.csv", "alice-smith/a.csv"])
def test_a_file_named_after_a_forgotten_id_leaves_no_trace_in_the_store(ingest, name):
    stream = ingest.start(paths("s")).streams["s"]
    files = [ingest.folder / "in" / name, ingest.folder / "in/bob.csv"]
    files[0].parent.mkdir(parents=True)

    def append_and_follow(time):
        for path, user in zip(files, ("alice-smith", "bob"), strict=True):
            with path.open("a") as file:
                file.write("user,time,item\n" * (not file.tell()) + f"{user},{time},/\n")
        follower = Follower(list(map(str, files)), stream.kind, stream.config.settings, ingest.writer.positions(stream))
        for followed in follower.poll(clock.now()):
            ingest.writer.commit([StreamBatch(stream, followed.decoded, followed.positions)])

    append_and_follow(START)
    assert ingest.forget("alice-smith").events == 1
    append_and_follow(START + 1)
    assert (ingest.events(), len(ingest.writer.positions(stream))) == (2, 1)
    assert b"alice-smith" not in ingest.bytes_on_disk()


def test_a_stream_that_left_the_config_is_named_and_within_reach(ingest, capsys):
    ingest.start(paths("shop")).post(clicks("alice", "bob"), "shop")
    assert ingest.start(paths("s")).orphans == [("shop", "paths", 2)]
    assert ingest.forget("alice").elsewhere == {"shop": 1}
    assert ingest.forget("alice", name="shop").events == 1
    with pytest.raises(UsageError, match="stop it first"):
        ingest.command("drop", "shop", "--yes")
    ingest.stop()
    ingest.command("check")
    ingest.command("forget", "s", "bob", "carol")
    printed = capsys.readouterr().out
    assert "`trodden rename shop NEW`" in printed and "The stream shop still has 1 with those ids" in printed
    for arguments, words in (("shop",), "add --yes"), (("s", "--yes"), "still in"), (("shp", "--yes"), "mean shop"):
        with pytest.raises(UsageError, match=words):
            ingest.command("drop", *arguments)
    ingest.command("drop", "shop", "--yes")
    assert (b"bob" in ingest.bytes_on_disk(), ingest.start(paths("s")).orphans) == (False, [])


@pytest.mark.parametrize("has_run", [False, True])
def test_rename_keeps_events_and_forgotten_ids_also_if_the_new_name_has_run(ingest, has_run):
    ingest.start(paths("shop")).post(clicks("ann", "bob", "cy"), "shop")
    ingest.forget("ann", name="shop")
    if has_run:
        ingest.start(paths("s")).post(clicks("ann", "cy", "dee"))
        ingest.forget("bob")
    ingest.configure(paths("s"))
    ingest.command("rename", "shop", "s")
    assert (ingest.start(paths("s")).events(), ingest.orphans) == (2, [])
    assert ingest.post(clicks("ann", "bob"))[1] == {"forgotten": 1 + has_run}
    assert ingest.post(clicks("ann", time=time.time() + 1)) == (1, {})


class Died(BaseException):
    pass


def deliver(ingest, payloads, is_fatal):
    """Start and deliver again until the batch is committed. Return how often the daemon died."""
    messages = [Message("t", json.dumps(payload).encode()) for payload in payloads]

    def decode(stream, some):
        if is_fatal(some):
            raise Died
        return stream.decoder.decode(some, clock.now())

    for deaths in range(12):
        stream = ingest.start(paths("s") + 'topics = ["t"]\n[mqtt]\nurl = "embedded"').streams["s"]
        try:
            ingest.writer.commit(CrashGuard(ingest.folder / "state").decode(stream, messages, decode))
        except Died:
            continue
        return deaths
    pytest.fail("the daemon never stops dying")


def has_poison(messages):
    return any(b"poison" in message.payload for message in messages)


@pytest.mark.parametrize(("others", "deaths"), [(0, 5), (20, 5), (600, 6)])
def test_messages_that_kill_the_daemon_are_set_aside_and_cost_no_other(ingest, capsys, others, deaths):
    payloads = clicks(*(f"u{n}" for n in range(others)))
    payloads[others // 2 : others // 2] = clicks("poison-zoë", "poison-max")
    assert deliver(ingest, payloads, has_poison) == deaths
    assert (ingest.events(), ingest.streams["s"].intake.rejected) == (others, {"set_aside": 2})
    assert (deliver(ingest, payloads, has_poison), ingest.notice("set_aside")[:10]) == (0, "2 messages")
    assert (ingest.forget("poison-zoë").messages, b"poison-zo" in ingest.bytes_on_disk()) == (1, False)
    ingest.stop()
    ingest.command("set-aside", "--clear")
    assert json.loads(json.loads(capsys.readouterr().out)["payload"]) == clicks("poison-max")[0]
    assert (deliver(ingest, clicks("poison-max"), lambda _: False), ingest.events()) == (0, others + 1)


def test_kills_that_are_no_messages_fault_cost_none(ingest):
    calls = itertools.count()
    assert deliver(ingest, clicks(*"abcdefgh"), lambda _: next(calls) in (0, 1, 3, 6, 10, 11)) == 6
    assert (ingest.events(), ingest.notice("set_aside")) == (8, None)
