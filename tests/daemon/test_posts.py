"""Bodies that share a turn get the replies, and leave the events and counts, that each would alone."""

import asyncio
import json
import random
from contextlib import closing

import pytest

from tests.daemon.stores import Ingest
from tests.support import options_of
from trodden.connectors.messages import Body, MessageDecoder
from trodden.core.errors import UsageError
from trodden.daemon.ingest.commit_queue import CommitQueue
from trodden.daemon.ingest.posts import Posts
from trodden.daemon.runtime.health import Health
from trodden.daemon.runtime.metrics import Metrics

NOW = 1_700_000_000
CONFIG = '[streams.s]\nkind = "routes"\nwindow = "1h"\nskip_if = ["device = parked"]\n'


def point(number, **fields):
    return {"device": f"van-{number}", "time": NOW - number, "lat": 48, "lon": 11} | fields


def usual_bodies(number):
    return [
        point(number),
        [point(number), point(number + 100), point(number, time=NOW - 9999), point(number, time=2 * NOW)],
        point(number, device="gone"),
        point(number, device="parked"),
        point(number, lat=91),
        point(number, time="soon"),
        {"other": 1},
        [],
        f"id={number}&timestamp={NOW}&lat=48.5&lon=11.25",
        f"device,time,lat,lon\n{number},{NOW},1,2\n{number},never,1,2\n",
        "{",
        "",
    ]


async def outcome(folder, bodies, at_once):
    folder.mkdir()
    ingest = Ingest(folder).start(CONFIG)
    ingest.post([point(0), point(1, device="gone")])
    ingest.forget("gone")
    with closing(CommitQueue(ingest.writer, ingest.upkeep, Health(), Metrics())) as commits:
        committing, posts = asyncio.create_task(commits.run_commits()), Posts(stream := ingest.streams["s"], commits)
        replies = []
        for first in range(0, len(bodies), at_once):
            taken = [posts.take(body, "") for body in bodies[first : first + at_once]]
            replies += await asyncio.gather(*taken, return_exceptions=True)
        committing.cancel()
    intake = stream.intake
    counts = ingest.events(), intake.accepted, intake.rejected, intake.ignored, intake.in_future
    ingest.stop()
    return [str(reply) if isinstance(reply, UsageError) else reply for reply in replies], counts


@pytest.mark.parametrize("partly_bad", [False, True])
async def test_each_reply_is_that_of_the_body_alone(tmp_path, partly_bad):
    rng = random.Random(0)
    values = [rng.choice(usual_bodies(n) + [[point(n), point(n, lat=91)]] * partly_bad) for n in range(80)]
    bodies = [(value if isinstance(value, str) else json.dumps(value)).encode() for value in values]
    replies, counts = await outcome(tmp_path / "shared", bodies, 20)
    assert (replies, counts) == await outcome(tmp_path / "alone", bodies, 1)
    assert {"accepted": 3, "rejected": {"too_old": 1}, "in_future": 1} in replies
    assert {"accepted": 0, "rejected": {"forgotten": 1}} in replies
    assert {"accepted": 0, "rejected": {}, "ignored": {"skipped": 1}} in replies


def test_a_post_may_ask_how_many_of_its_events_are_repeats(daemons):
    def post(*numbers, **params):
        return daemon.http.post("/v1/streams/s/events", json=list(map(point, numbers)), params=params).json()

    daemon = daemons(CONFIG).start()
    assert post(1, 1, 2) == {"accepted": 3, "rejected": {}}
    assert post(2, 3, 3, 9999, count_repeats=True) == {"accepted": 3, "rejected": {"too_old": 1}, "repeated": 2}
    assert post(4, count_repeats=True)["repeated"] == post(count_repeats=True)["repeated"] == 0
    assert post(*range(1, 400), count_repeats=True)["repeated"] == 4
    assert "count_repeats" in post(400, count_repeats="perhaps")["error"]
    assert daemon.status("s")["repeated"] == 7


def test_good_bodies_make_one_batch_beside_bad_ones_and_keep_their_times_of_receipt():
    kind, settings, _ = options_of("routes", {"time": "receipt"})
    payloads = [b'{"device":"a","place":"x"}', b"{", b'{"device":"a"}', b"device=a&place=x"]
    batches, failures = MessageDecoder(kind, settings).decode_bodies([Body(p, "", n) for n, p in enumerate(payloads)])
    assert ([numbers for numbers, _ in batches], list(failures)) == ([[2], [0, 3]], [1])
    assert batches[1][1].events["time"].to_pylist() == [0, 3]
