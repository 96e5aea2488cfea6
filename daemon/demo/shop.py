"""Visitors of a web shop."""

from collections.abc import Iterator
from random import Random

from trodden.daemon.demo.town import Sent

_LEAVE = ""
_NEXT = {
    "/": {"/search": 4, "/offers": 3, "/product": 1, _LEAVE: 2},
    "/search": {"/product": 7, "/search": 1, _LEAVE: 2},
    "/offers": {"/product": 6, "/": 1, _LEAVE: 3},
    "/product": {"/cart": 3, "/reviews": 2, "/search": 2, _LEAVE: 3},
    "/reviews": {"/cart": 5, "/product": 2, _LEAVE: 3},
    "/cart": {"/checkout": 6, "/search": 1, _LEAVE: 3},
    "/checkout": {"/thank-you": 7, "/cart": 1, _LEAVE: 2},
    "/thank-you": {_LEAVE: 1},
}


def visitors(start: float, rng: Random) -> list[Iterator[Sent]]:
    return [_one_after_another(start, Random(rng.random())) for _ in range(10)]


def _one_after_another(time: float, rng: Random) -> Iterator[Sent]:
    while True:
        time += rng.expovariate(1 / 900)
        user, page = f"visitor-{rng.getrandbits(32):x}", rng.choice(["/", "/", "/offers", "/product"])
        while page != _LEAVE:
            item = f"/product/{rng.randint(100, 999)}" if page == "/product" else page
            yield time, f"clicks/{user}", {"time": round(time, 3), "item": item}
            time += 2 + rng.expovariate(1 / 25)
            [page] = rng.choices(list(_NEXT[page]), list(_NEXT[page].values()))
