"""Support: in how many trips or sessions a place or an item occurs."""

import numpy as np

from trodden.core.arrays import Codes, Ints
from trodden.core.jit import kernel


def supports_in(codes: Codes, starts: Ints, alphabet: int) -> Ints:
    """For each code below `alphabet`, how many of the runs hold it."""
    supports = np.zeros(alphabet, np.int64)
    _count_runs(codes, starts, np.full(alphabet, -1), supports)
    return supports


@kernel
def _count_runs(codes: Codes, starts: Ints, latest: Ints, supports: Ints) -> None:
    for run in range(starts.size - 1):
        for code in codes[starts[run] : starts[run + 1]]:
            supports[code] += latest[code] != run
            latest[code] = run
