"""A stream of routes, points to send it, and the answer that `mine` gives for them."""

import pyarrow as pa

import trodden
from tests.core.routes.travellers import drive, wanderers
from trodden.core.times import iso

MAY_2024 = 1_715_670_000 * 10**6
FLEET = '[streams.fleet]\nkind = "routes"\n'


def fleet_on(url, more=""):
    return f'[mqtt]\nurl = "{url}"\n{more}\n{FLEET}topics = ["gps/{{device}}"]\n'


def as_sent(events, start=MAY_2024):
    return [event | {"time": iso(start + event["time"])} for event in events]


def points(seed=0, **options):
    return as_sent(wanderers(seed, **options))


def convoy(start=MAY_2024, vans="abc"):
    """Each van drives the same 3 km, with 31 fixes."""
    return as_sent(
        [fix for n, van in enumerate(vans) for fix in drive(f"van-{van}", [(0, 0), (1800, 2400)], 120 * n)], start
    )


def messages(events):
    return [(f"gps/{event['device']}", {k: v for k, v in event.items() if k != "device"}) for event in events]


def as_csv(events, header=True):
    return "device,time,lat,lon\n" * header + "".join("{device},{time},{lat},{lon}\n".format(**e) for e in events)


def assert_answers_as_mine(daemon, events, stream="fleet", settings=None, kind="routes", **query):
    expected = trodden.mine(kind, pa.Table.from_pylist(events), **{"top": 100, **query}, **settings or {}).to_dict()
    assert expected["patterns"]
    assert daemon.patterns(stream, **query) == expected
