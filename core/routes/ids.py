"""The hashes that the ids of routes, stops, journeys and segments are made of. They never depend on codes."""

import numpy as np

from trodden.core.answering.columns import hashed_texts
from trodden.core.arrays import Codes, Ints, Runs
from trodden.core.jit import kernel, widened
from trodden.core.routes.places.base import Places
from trodden.core.window.dedup import scrambled

ROUTE, STOP, JOURNEY, SEGMENT = "rsjg"


def hashed(words: Ints) -> Ints:
    hashes = np.array(words, np.int64)
    _scramble(hashes)
    return hashes


def trip_hashes(trips: Runs) -> Ints:
    """Hash trips by their visits. In that order the first few are a fair sample, however the events arrived."""
    hashes = np.zeros(len(trips), np.int64)
    _hash_trips(trips["key"], trips["time"], trips["x"].view(np.int32), trips.starts, hashes)
    return hashes


def place_hashes(places: Places) -> Ints:
    """Hash each place by its key, or by its name if the events give that."""
    words, given = places.keys.copy(), np.flatnonzero(~places.has_position)
    words[given] = hashed_texts(name.encode() for name in places.take(given).names())
    return hashed(words + 1)


def route_hashes(first_steps: Ints, lengths: Ints, step_places: Codes, places: Places) -> Ints:
    hashes = np.zeros(lengths.size, np.int64)
    _hash_runs(place_hashes(places), step_places, first_steps, lengths, hashes)
    return hashes


@kernel
def _scramble(words: Ints) -> None:
    for at, word in enumerate(words):
        words[at] = scrambled(word)


@kernel
def _hash_trips(keys: Ints, times: Ints, xs: Codes, starts: Ints, hashes: Ints) -> None:
    for trip in range(hashes.size):
        for visit in range(starts[trip], starts[trip + 1]):
            hashes[trip] += scrambled(keys[visit] ^ times[visit] ^ widened(xs[visit]) << 20)


@kernel
def _hash_runs(by_place: Ints, places: Codes, firsts: Ints, lengths: Ints, hashes: Ints) -> None:
    for run, first in enumerate(firsts):
        for place in places[first : first + lengths[run]]:
            hashes[run] = scrambled(hashes[run] ^ by_place[place])
