"""docs/journeys.md, rule by rule, on each device's whole track."""

import math
from collections import defaultdict
from itertools import pairwise, takewhile
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tests.naive import routes
from tests.naive.routes import Point, apart, split

HOUR = 3600e6


class Fix(NamedTuple):
    time: int
    at: tuple
    then: str
    trip: str | None


class Span(NamedTuple):
    """A trip, a journey, a visit or a pass."""

    device: str
    start: int
    end: int


def simplified(points):
    if len(points) <= 2:
        return points
    if len(points) > 129:
        return simplified_in_spans(points)
    first, last = points[0], points[-1]
    off = [math.dist(point.at, between(first, last, point.time)) for point in points]
    worst = off.index(max(off))
    return [first, last] if off[worst] <= 10 else simplified(points[: worst + 1]) + simplified(points[worst:])[1:]


def simplified_in_spans(points):
    return simplified(points[:129]) + simplified(points[128:])[1:]


def between(a, b, time):
    share = (time - a.time) / (b.time - a.time)
    return tuple(p + share * (q - p) for p, q in zip(a.at, b.at, strict=True))


def tracks_of(events, settings):
    """The fixes of each device that are kept, in order."""

    def jump(a, b):
        return apart(a, b) / 1000 > settings.max_speed * (b.time - a.time) / HOUR

    raw, parts = defaultdict(set), defaultdict(list)
    for event in events:
        raw[event["device"], event.get("trip")].add((event["time"], event["lat"], event["lon"]))
    for (device, marked), track in raw.items():
        for part in split(sorted(track), lambda a, b: b[0] - a[0] > settings.trip_gap):
            points = routes.one_per_time([Point(time, routes.xyz(lat, lon)) for time, lat, lon in part])
            runs = split(
                routes.without_outliers(points, jump), lambda a, b: jump(a, b) or b.time - a.time > settings.trip_gap
            )
            fixes = []
            for run, following in pairwise([*runs, None]):
                has_stays = settings.stay and marked is None
                for trip, stay in (
                    routes.trips_and_stays(run, settings.stay, settings.stay_radius) if has_stays else [(run, None)]
                ):
                    fixes += [Fix(*point, "moving", marked) for point in simplified(trip)]
                    if stay:
                        fixes[-1] = fixes[-1]._replace(at=stay[0], then="stay" if stay[1] != trip[-1] else "silence")
                        last_point = stay[1]
                    elif trip:
                        jumps = following and jump(run[-1], following[0])
                        fixes[-1] = fixes[-1]._replace(then="jump" if jumps else "silence")
                    elif fixes[-1].then == "stay":
                        fixes.append(Fix(*last_point, "silence", marked))
            parts[device].append([fix._replace(at=tuple(map(float, np.float32(fix.at)))) for fix in fixes])
    return {
        device: [fix for part in sorted(own, key=lambda part: (part[0].time, part[0].trip or "")) for fix in part]
        for device, own in sorted(parts.items())
    }


def goes_on(a, b, radius):
    gap, metres = b.time - a.time, apart(a, b)
    if a.then == "moving":
        return True
    if a.then == "stay" or a.trip != b.trip or gap <= 0 or metres <= radius:
        return False
    kmh = metres / 1000 / (gap / HOUR)
    return (gap <= HOUR and kmh >= 3) or (gap <= 12 * HOUR and kmh >= 25)


def time_away(leg, radius):
    away = 0
    for a, b in pairwise(leg):
        low, high = sorted([apart(leg[0], a), apart(leg[0], b)])
        away += (b.time - a.time) * (0 if high <= radius else 1 if low > radius else (high - radius) / (high - low))
    return away


def without_idling(fixes, radius):
    """Drop the fixes at the start that stay near the first for a minute or more, but for the last of them."""
    idle = list(takewhile(lambda fix: apart(fixes[0], fix) <= radius / 3, fixes))
    return fixes[len(idle) - 1 :] if fixes[0].trip is None and abs(idle[-1].time - idle[0].time) >= 60e6 else fixes


def journeys_and_halts(events, settings, *, is_trimmed=True):
    """Journeys are (device, fixes, origin, destination or None). Halts are dicts, which those ends refer to."""
    journeys, halts, radius, newest = [], [], settings.stay_radius, max(event["time"] for event in events)
    for device, fixes in tracks_of(events, settings).items():

        def halt_at(fix, *, follows_halt, device=device):
            halts.append({"device": device, "fixes": [fix], "follows_halt": follows_halt})

        legs = split(fixes, lambda a, b: not goes_on(a, b, radius))
        for before, leg in pairwise([None, *legs]):
            if not before or (before[-1].then != "stay" and apart(before[-1], leg[0]) > radius):
                halt_at(leg[0], follows_halt=bool(before))
            origin = halts[-1]
            origin["fixes"].append(leg[0])
            least_away = settings.stay / 2 if leg[0].trip is None else 0
            if apart(leg[0], leg[-1]) > 2 * radius or time_away(leg, 2 * radius) > least_away:
                patience = max(settings.stay or settings.trip_gap, 2 * (leg[-1].time - leg[-2].time))
                is_open = leg is legs[-1] and newest - leg[-1].time <= min(patience, settings.trip_gap)
                moving = without_idling(leg, radius)
                origin["fixes"].append(moving[0])
                if not is_open:
                    moving = without_idling(moving[::-1], radius)[::-1]
                    halt_at(leg[-1], follows_halt=False)
                    halts[-1]["since"] = moving[-1].time
                journeys.append((device, moving if is_trimmed else leg, origin, None if is_open else halts[-1]))
            elif leg[-1].then == "stay" and apart(leg[0], leg[-1]) > radius:
                halt_at(leg[-1], follows_halt=True)
            else:
                origin["fixes"].append(leg[-1])
    for halt in halts:
        halt["at"] = next((fix for fix in halt["fixes"] if fix.then == "stay"), halt["fixes"][0]).at
    for halt, stop in zip(halts, stops_of([halt["at"] for halt in halts], radius), strict=True):
        halt["stop"] = stop
    return journeys, halts


def mean_of(spots):
    return tuple(map(fmean, zip(*spots, strict=True)))


def stops_of(spots, radius):
    """The centre of each spot's stop."""

    def cube_of(spot):
        return tuple(math.floor(value / (radius / 3)) for value in spot)

    cubes = {cube: [spot for spot in spots if cube_of(spot) == cube] for cube in sorted(set(map(cube_of, spots)))}
    at = {cube: mean_of(own) for cube, own in cubes.items()}
    density = {cube: sum(len(cubes[o]) for o in cubes if math.dist(at[cube], at[o]) <= radius) for cube in cubes}
    centres = {}
    for leader in sorted(cubes, key=lambda cube: (-density[cube], -len(cubes[cube]))):
        if leader not in centres:
            free = [cube for cube in cubes if cube not in centres and math.dist(at[cube], at[leader]) <= 2 * radius]
            taken = [cube for cube in free if math.dist(at[cube], at[leader]) <= radius]
            for cube in taken:  # which grows meanwhile
                taken += [o for o in free if o not in taken and math.dist(at[cube], at[o]) <= radius * 2 / 3]
            centres |= dict.fromkeys(taken, mean_of([spot for cube in taken for spot in cubes[cube]]))
    return [centres[cube_of(spot)] for spot in spots]


def stops(events, settings):
    """The visits of each stop."""
    found = defaultdict(list)
    for visit in split(
        journeys_and_halts(events, settings)[1], lambda a, b: a["stop"] != b["stop"] or not b["follows_halt"]
    ):
        since = visit[0].get("since", visit[0]["fixes"][0].time)
        found[visit[0]["stop"]].append(Span(visit[0]["device"], since, visit[-1]["fixes"][-1].time))
    return found


def journeys(events, settings):
    """The journeys between each two stops."""
    found = defaultdict(list)
    for device, fixes, origin, destination in journeys_and_halts(events, settings)[0]:
        if destination:
            found[origin["stop"], destination["stop"]].append(Span(device, fixes[0].time, fixes[-1].time))
    return found


def journeys_between(events, settings, first, second, near):
    return [
        Span(device, fixes[0].time, fixes[-1].time)
        for device, fixes, _, destination in journeys_and_halts(events, settings)[0]
        if destination and math.dist(fixes[0].at, first) <= near and math.dist(fixes[-1].at, second) <= near
    ]


def approaches(fixes, spot, near):
    """The time at which each run of steps that come near the spot is nearest."""
    nearest = []
    for a, b in pairwise(fixes):
        ahead = np.subtract(b.at, a.at)
        share = np.clip(np.subtract(spot, a.at) @ ahead / (ahead @ ahead), 0, 1)
        time = a.time + share * (b.time - a.time)
        nearest.append((round(math.dist(between(a, b, time), spot), 2), time))
    return [min(run)[1] for run in split(nearest, lambda a, b: max(a[0], b[0]) > near) if run[0][0] <= near]


def passages(events, settings, first, second, near):
    found = []
    for device, fixes, *_ in journeys_and_halts(events, settings, is_trimmed=False)[0]:
        marks = [(time, "start") for time in approaches(fixes, first, near)]
        marks += [(time, "end") for time in approaches(fixes, second, near)]
        found += [Span(device, a[0], b[0]) for a, b in pairwise(sorted(marks)) if (a[1], b[1]) == ("start", "end")]
    return found


def segments(events, settings):
    """The passes between each two places, each with the number of its trip, and whether it starts at an end of it."""
    found = defaultdict(list)
    trips = routes.aligned(list(routes.aligned(routes.trips_of(events, settings))))
    for number, (device, visits) in enumerate(trips):
        for a, b in pairwise(visits):
            is_at_end = bool(a.at) and min(math.dist(a.at, end.at) for end in (visits[0], visits[-1])) <= 500
            found[a.place, b.place].append((number, Span(device, a.time, b.time), is_at_end))
    return found


def trips(events, settings):
    """The device and start of each trip, and the time by which it has reached its last place."""
    return [Span(device, visits[0].time, visits[-1].time) for device, visits in routes.trips_of(events, settings)]
