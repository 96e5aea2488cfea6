"""Paths by counting every run of every session."""

from collections import Counter
from itertools import groupby

from tests.naive.sessions import amount, chosen


def items_of(session, merge_repeats=False):
    """A negative `seq` is a stamped place: of an event's copies, the earliest counts."""
    distinct = {}
    for event in sorted(session, key=lambda event: (event["time"], event.get("seq", -1), event["item"])):
        distinct.setdefault((event["time"], event["given"], max(event.get("seq", -1), -1)), event["item"])
    items = list(distinct.values())
    return [item for item, _ in groupby(items)] if merge_repeats else items


def runs_of(items):
    return [tuple(items[start:end]) for start in range(len(items)) for end in range(start + 1, len(items) + 1)]


def paths(sessions, min_support, count="sessions", merge_repeats=False, max_length=10**9, **options):
    """The patterns of a JSON answer, before `top`."""
    sessions = [[(item,) for item in items_of(session, merge_repeats)] for session in sessions]
    units = len(sessions) if count == "sessions" else sum(map(len, sessions))
    supports = Counter(run for items in sessions for run in (set if count == "sessions" else list)(runs_of(items)))
    frequent = {run: n for run, n in supports.items() if n >= amount(min_support, units) and len(run) <= max_length}
    return [
        {"items": [item for (item,) in run], "support": frequent[run], "share": frequent[run] / units}
        for run in chosen(frequent, lambda run, other: run in runs_of(other), units, **options)
    ]
