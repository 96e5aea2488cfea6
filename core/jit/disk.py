"""The cache of machine code: a folder for each version of a module, and a file for each kernel and list of types.

A name hashes all that the code depends on, so a file is never out of date. It opens with the SHA-256 of its rest.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import platformdirs


@cache
def cache_folder() -> Path | None:
    """Return the folder for kernels and other things that can be made again, if it can be written."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("trodden"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def write(code: object, path: Path) -> None:
    """Write a file whole or not at all, since other processes may read or write it meanwhile."""
    content, unfinished = pickle.dumps(code), path.with_suffix(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        try:
            unfinished.write_bytes(hashlib.sha256(content).digest() + content)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def read(path: Path | None) -> Any:
    """Return the code in a file, if it is there and whole. Damaged code would crash the process."""
    with suppress(OSError):
        if path and (data := path.read_bytes())[:32] == hashlib.sha256(data[32:]).digest():
            return pickle.loads(data[32:])
    return None


def module_digest(module: ModuleType) -> str:
    """Hash a module's source and constants, and what compiles it."""
    constants = {name: found for name, value in vars(module).items() if (found := _as_constant(value)) is not None}
    return hashed(module.__name__, _content(Path(str(module.__file__))), constants, _build())


def _as_constant(value: object) -> object:
    """Return what machine code can hold of a global, which may come from a module without kernels, or else None."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return [_as_constant(member) for member in value]
    if isinstance(value, type) and hasattr(value, "_fields"):
        return value.__module__, value._fields, _as_constant(value.__new__.__defaults__)
    return value if isinstance(value, int | float | np.generic | np.dtype) else None


@cache
def _build() -> str:
    options = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    options.pop("NUMBA_CACHE_DIR", None)
    return hashed(sorted(options.items()), np.__version__, *map(_content, sorted(Path(__file__).parent.glob("*.py"))))


def _content(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
