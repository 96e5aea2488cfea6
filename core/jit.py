"""How kernels are compiled: without the GIL, and cached on disk under a key that covers their callees."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
StopFlag = NDArray[np.uint8]


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return _compile(function)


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
    folder = _cache_folder()
    outer = numba.config.CACHE_DIR
    if folder:
        # Numba's own key misses an edit to a callee in another file.
        numba.config.CACHE_DIR = str(folder / _digest(function.__module__))
    try:
        cached = bool(folder) and not flags  # a helper's code is cached within its callers'
        compiler = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, cache=cached, **flags)
        return cast(F, compiler(function))
    finally:
        numba.config.CACHE_DIR = outer


@cache
def _cache_folder() -> Path | None:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("trodden"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def _digest(module_name: str) -> str:
    """A hash of a module's source, its constants, and the same for every module that it imports a kernel from."""
    module = sys.modules[module_name]
    values = vars(module)
    callees = {value.py_func.__module__ for value in values.values() if hasattr(value, "py_func")} | {__name__}
    constants = [(name, value) for name, value in values.items() if isinstance(value, int | float)]
    parts = [Path(str(module.__file__)).read_bytes(), constants, *map(_digest, sorted(callees - {module_name}))]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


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
