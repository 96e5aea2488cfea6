import json
import random

from tests.support import options_of
from trodden.connectors import messages
from trodden.connectors.decoded import Message
from trodden.connectors.uniform import uniform_rows

ODD = [None, "", "x", "48,5", 0, 91, 1e300, 2**70, True, [1], {"a": 1}, "2024-05-14T08:00:00Z"]


def some_messages(rng):
    keys = rng.choice(
        [["time", "lat", "lon"], ["time", "lat", "lon", "device", 'a "b"'], ["time", "lat", "lon", "ü.x"], ["lat"]]
    )

    def record():
        own = rng.sample(keys, len(keys) - (rng.random() < 0.02)) + ["acc"] * (rng.random() < 0.02)
        return {key: rng.choice(ODD) if rng.random() < 0.1 else rng.randint(1, 80) for key in own}

    arrays = [[record() for _ in range(rng.randrange(5))] for _ in range(rng.randint(1, 4))]
    return [
        Message(rng.choice(["gps/a", "gps/b"] * 9 + ["plain"]), json.dumps(a).encode(), rng.random() < 0.1)
        for a in arrays
    ]


def test_the_quick_way_gives_what_the_general_one_does(monkeypatch):
    kind, settings, _ = options_of("routes", {})
    decoder, taken = messages.MessageDecoder(kind, settings, ["gps/{device}", "plain"]), []

    def decode(batch, quick_way):
        monkeypatch.setattr(messages, "uniform_rows", quick_way)
        decoded = decoder.decode(batch, 0)
        return (
            decoded.events.to_pylist(),
            decoded.rejected,
            decoded.ignored,
            [(s.source, s.reason) for s in decoded.samples],
        )

    for seed in range(500):
        batch = some_messages(random.Random(seed))
        assert decode(batch, lambda *given: taken.append(uniform_rows(*given)) or taken[-1]) == decode(
            batch, lambda *_: None
        )
    assert 100 < sum(map(bool, taken)) < 400
