"""Compiling without reference counts, which would take most of a search's time."""

from typing import cast

import numba

from trodden.core.jit import F


def lean(function: F) -> F:
    """Like `inline`, without counting references to its arrays. It may neither allocate nor return one."""
    flags = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(F, numba.njit(nogil=True, error_model="numpy", **flags)(function))
