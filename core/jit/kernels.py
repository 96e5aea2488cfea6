"""The decorators that mark kernels and their helpers, and the choice of machine code by the arguments' types."""

import inspect
import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from trodden.core.jit import disk

F = TypeVar("F", bound=Callable[..., Any])

before_compiling: list[Callable[[], None]] = []
"""Each is called before a kernel is compiled."""
_IS_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
_SCALARS = {kind: np.dtype(kind) for kind in (bool, float, type(None))}


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk together with the code of its helpers."""
    return function if _IS_OFF else cast(F, _Kernel(function))


def helper(function: F) -> F:
    """Compile a function that only kernels call. It gets no Python entry point, which shortens the compile."""
    return function if _IS_OFF else cast(F, _Callee(function))


def inline(function: F) -> F:
    """Like `helper`, but inlined into its callers. For a few lines in a hot loop."""
    return function if _IS_OFF else cast(F, _Callee(function, is_inline=True))


def instruction(define: Callable[..., Any]) -> Callable[[F], F]:
    """Within kernels, replace a function by the LLVM code that `define` emits, as Numba's `intrinsic` does."""

    def decorate(plain: F) -> F:
        return plain if _IS_OFF else cast(F, _Instruction(plain, define))

    return decorate


class _Callee:
    """A function that kernels can call. Called from Python, it runs as plain Python."""

    def __init__(self, function: Callable[..., Any], *, is_inline: bool = False) -> None:
        update_wrapper(self, function)
        self.function, self._is_inline = function, is_inline

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def _numba_type_(self) -> Any:
        """Numba asks this of each global that a kernel uses."""
        from trodden.core.jit import compiler

        return compiler.type_of_callee(self.function, self._is_inline)


class _Instruction(_Callee):
    def __init__(self, plain: Callable[..., Any], define: Callable[..., Any]) -> None:
        super().__init__(plain)
        self._define = define

    @cached_property
    def _numba_type_(self) -> Any:
        from trodden.core.jit import compiler

        return compiler.type_of_instruction(self._define)


class _Kernel(_Callee):
    """A function that Python calls. It has machine code for each combination of its arguments' types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source, self._arity = _digest(function.__module__), function.__code__.co_argcount
        self._entries: dict[Hashable, Callable[..., Any]] = {}
        self._calls: list[tuple[Callable[..., Any], object]] = []
        """Each entry with what it expects. One may stand twice, as for an `int` and for an `np.int64`."""
        self._loading = threading.Lock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._arity:
            (bound := inspect.signature(self.function).bind(*arguments, **keywords)).apply_defaults()
            arguments = bound.args
        for entry, expected in self._calls:
            if (result := entry(expected, arguments)) is not NotImplemented:
                return result
        entry, expected = call = self._load(_type_of(arguments), arguments), _classes_of(arguments)
        self._calls.append(call)
        return entry(expected, arguments)

    def _load(self, types: Hashable, arguments: tuple[object, ...]) -> Callable[..., Any]:
        from trodden.core.jit import loader

        with self._loading:
            if types not in self._entries:
                name = f"{self.function.__name__}-{disk.hashed(self.function.__qualname__, types, loader.TARGET)}"
                path = (folder := disk.cache_folder()) and folder / self._source / name
                self._entries[types] = loader.load(disk.read(path) or self._compiled(arguments, path), self.function)
        return self._entries[types]

    def _compiled(self, arguments: tuple[object, ...], path: Path | None) -> Any:
        for listener in before_compiling:
            listener()
        from trodden.core.jit import compiler

        code = compiler.machine_code(self.function, arguments)
        if path:
            disk.write(code, path)
        return code


def _type_of(value: Any) -> Hashable:
    """Return something that differs for two values whenever their Numba types do."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous or (flags.f_contiguous and "F"), flags.writeable
    if isinstance(value, tuple):
        return type(value), getattr(value, "_fields", ()), *map(_type_of, value)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.dtype
    if type(value) is int:
        return np.int64(value).dtype  # or an OverflowError, where Numba would take a larger one as unsigned
    if type(value) not in _SCALARS:
        raise TypeError(f"a kernel takes arrays, numbers, None and tuples of these, not {type(value)}")
    return _SCALARS[type(value)]


def _classes_of(value: Any) -> tuple[object, ...]:
    """Return the objects with which a wrapper compares its arguments. Their addresses differ in each process."""
    if isinstance(value, tuple):
        return type(value), *map(_classes_of, value)
    return type(value), getattr(value, "dtype", None)


@cache
def _digest(module_name: str) -> str:
    """Hash a module, and every module from which it imports a kernel or a helper."""
    module = sys.modules[module_name]
    callees = {value.function.__module__ for value in vars(module).values() if isinstance(value, _Callee)}
    return disk.hashed(disk.module_digest(module), *map(_digest, sorted(callees - {module_name})))
