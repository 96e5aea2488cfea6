"""How kernels are compiled: without the GIL, and with a flag that stops them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from trodden.core.kernel_cache import keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])
StopFlag = NDArray[np.uint8]


def kernel(function: F) -> F:
    """Compile a function that Python calls. Its helpers' code is cached within its own."""
    keep_on_disk(compiled := _compile(function))
    return compiled


def helper(function: F) -> F:
    """Compile a function that only kernels call. It gets no Python entry point, which shortens the compile."""
    return _compile(function, no_cpython_wrapper=True)


def inline(function: F) -> F:
    """Like `helper`, for a few lines in a hot loop: the caller's code takes them in."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def lean(function: F) -> F:
    """Like `inline`, without counting references to its arrays. It may neither allocate nor return one."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True, _nrt=False)


def _compile(function: F, **flags: bool) -> F:
    return cast(F, numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **flags)(function))


def stopped(flag: StopFlag) -> bool:
    """Whether the search was told to stop. A plain read in a compiled loop would never see the flag change."""
    return bool(flag[0])


def _atomic_load(typing_context: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(context.make_array(flag)(context, builder, arguments[0]).data, "monotonic", 1)

    return numba.uint8(flag), generate


_load = intrinsic(_atomic_load)
overload(stopped)(lambda flag: lambda flag: _load(flag) != 0)


@inline
def unsigned(index: int) -> int:
    """Spares a hot loop the test for a negative index."""
    return np.uint32(index)  # type: ignore[return-value]


@inline
def widened(value: int) -> int:
    """Spares the compiler another version of a helper, for a constant or a narrower type."""
    return np.int64(value)  # type: ignore[return-value]
