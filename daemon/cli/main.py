"""The entry point of the `trodden` command: it sets the process up before anything slow is imported."""

import gc
import os
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

# These only write docstrings for other modules of their packages, which takes a tenth of a small run's time.
_DOCSTRING_WRITERS: dict[str, dict[str, object]] = {
    "numpy._core._add_newdocs": {},
    "numpy._core._add_newdocs_scalars": {},
    "pyarrow.vendored.docscrape": {"NumpyDocString": lambda docstring: defaultdict(list)},
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from the GNU C library's <malloc.h>


class _WithoutUnusedExtras:
    """Arrow imports pandas, and Numba SciPy, merely because they are installed; that doubles a small run's time."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(name, name=name)


def _reuse_freed_memory() -> None:
    """Have Arrow and all threads share one heap that keeps what is freed, since the system clears each new page."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for parameter, value in (_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 2**25), (_M_TRIM_THRESHOLD, 2**27):
            mallopt(parameter, value)


def main() -> NoReturn:
    if sys.argv[1:2] == ["run"] and hasattr(signal, "SIGHUP"):
        # SIGHUP would end a daemon that is still starting. Blocked, it waits until process.py is ready to reload.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    if sys.argv[1:2] == ["mine"]:
        _reuse_freed_memory()
    # Nothing here multiplies matrices, and each BLAS thread would spin at import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # imports make many objects, and little garbage
    sys.meta_path.insert(0, _WithoutUnusedExtras())
    for name, content in _DOCSTRING_WRITERS.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(content)

    from trodden.daemon.cli.commands import run

    status = run()
    with suppress(OSError):
        sys.stdout.flush()
    # All files are closed by now. An ordinary exit would wait for a thread that is compiling, and tear down slowly.
    os._exit(status)
