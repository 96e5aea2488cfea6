"""Compiled kernels on disk. This extends a private class of Numba's, which a test guards."""

import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_COMPILER = "trodden.core.jit"


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which is a sixth of a small run's time."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


def keep_on_disk(dispatcher: Any) -> None:
    """Unless the cache folder cannot be written."""
    if folder := _folder():
        outer = numba.config.CACHE_DIR
        # Numba's own key misses an edit to a callee in another file.
        numba.config.CACHE_DIR = str(folder / _digest(dispatcher.py_func.__module__))
        try:
            dispatcher._cache = _Cache(dispatcher.py_func)
        finally:
            numba.config.CACHE_DIR = outer


@cache
def _folder() -> Path | None:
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
    callees = {value.py_func.__module__ for value in values.values() if hasattr(value, "py_func")} | {_COMPILER}
    constants = [(name, value) for name, value in values.items() if isinstance(value, int | float)]
    parts = [Path(str(module.__file__)).read_bytes(), constants, *map(_digest, sorted(callees - {module_name}))]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
