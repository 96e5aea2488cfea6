"""Our lowering against Python itself: the same results, and no array kept or freed too early."""

import gc
import weakref
from typing import NamedTuple

import numpy as np
import pytest

from trodden.core.jit import helper, inline, kernel

pytestmark = pytest.mark.oracle


def plain(function):
    return getattr(function, "__wrapped__", function)


@kernel
def _walk(table, start, stop, step):
    total = 0.0
    for row in range(start, stop):
        table[row, -1] += max(row, table[row, 0]) - min(int(table[-row, 1]), 3, stop)
    for row in range(stop, start, step):
        if row % 2:
            last = table[row][np.uint8(2)] ** 2
        if row % 2:
            total += last
    before, now = 0, 1
    while now < stop:
        before, now = now, before + now
    return total + before + len(table) + table.shape[-1] * table.size


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda table: table[::-1, ::2]])
def test_elements_and_loops_mean_what_they_do_in_python(layout):
    for bounds in (0, 5, -1), (-3, 4, -2), (4, 1, 1), (2, 2, 3):
        ours, theirs = (layout(np.random.default_rng(0).integers(-9, 9, (6, 8)) / 2) for _ in range(2))
        assert _walk(ours, *bounds) == plain(_walk)(theirs, *bounds)
        assert ours.tolist() == theirs.tolist()
    with pytest.raises(ValueError, match="must not be zero"):
        _walk(ours, 0, 1, 0)


class Halves(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@inline
def _halves(values):
    return Halves(values[: len(values) // 2], values[len(values) // 2 :])


@helper
def _longer(values):
    longer = np.ones(len(values) + 1, values.dtype)
    longer[1:] = values
    return longer


@kernel
def _shuffle(halves, rows, rounds):
    """Each name holds now an argument, now a new array, and now a view that outlives the name of its array."""
    (one, other), kept, total = halves, [rows[0]], 0
    for turn in range(rounds):
        view = _longer(one)[1:]
        one, other = other, _halves(view).right if turn % 2 else halves.left
        kept.append(view)
        dropped = kept.pop(0)
        np.full(len(view) + 1, -1)  # takes the place of an array that was freed too early
        for at, (row, value) in enumerate(zip(rows, dropped)):  # noqa: B905
            total += at * row[-1] * value
        for part in halves:
            total += part[1:][0]
    return total, one, kept[0][1:], rows[rows[:, 0] > 0][0]


@pytest.mark.parametrize("rounds", range(5))
def test_an_array_lives_as_long_as_something_refers_to_it(rounds):
    left, right, rows = np.arange(8), np.arange(10, 20), np.arange(12).reshape(3, 4).copy()
    results = [run(Halves(left, right), rows, rounds) for run in (_shuffle, plain(_shuffle))]
    np.testing.assert_equal(*results)
    given = list(map(weakref.ref, (left, right, rows)))
    del left, right, rows, results
    gc.collect()  # a compile leaves tracebacks that refer to the arguments
    assert all(array() is None for array in given)
