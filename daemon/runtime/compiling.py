"""Telling the user when Numba starts to compile, which explains a slow first run."""

from collections.abc import Callable
from functools import cache

from trodden.core import jit

NOTICE = "compiling the search code for this machine; this happens once and takes up to about 15 seconds"


def on_first_compile(announce: Callable[[str], None]) -> None:
    """Call `announce` once, when the first kernel compiles. Kernels found in the disk cache do not count."""
    jit.before_compiling.append(cache(lambda: announce(NOTICE)))
