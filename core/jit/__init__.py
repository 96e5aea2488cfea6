"""Kernels: functions that Numba compiles on first use, and the processor instructions that it does not offer.

Kernels run without the GIL and poll a stop flag. With NUMBA_DISABLE_JIT=1 they run as plain Python, for a debugger.
Their machine code is kept on disk. `compiler` makes it and `loader` runs it, so Numba is imported only to compile.
Both use private names of Numba's, which is why its version is pinned and tests guard them.
"""

import hashlib
import inspect
import os
import pickle
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import platformdirs
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
StopFlag = NDArray[np.uint8]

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
    return function if _IS_OFF else cast(F, _Callee(function, forceinline=True))


def inline_no_refcount(function: F) -> F:
    """Like `inline`, without counting references to its arrays. It may neither allocate nor return one."""
    return function if _IS_OFF else cast(F, _Callee(function, forceinline=True, _nrt=False))


def instruction(define: Callable[..., Any]) -> Callable[[F], F]:
    """Within kernels, replace a function by the LLVM code that `define` emits, as Numba's `intrinsic` does."""

    def decorate(plain: F) -> F:
        return plain if _IS_OFF else cast(F, _Instruction(plain, define))

    return decorate


class _Callee:
    def __init__(self, function: Callable[..., Any], **flags: bool) -> None:
        update_wrapper(self, function)
        self.function, self._flags = function, flags

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def _numba_type_(self) -> Any:
        """Numba asks this of each global that a kernel uses."""
        from trodden.core.jit import compiler

        return compiler.type_of_callee(self.function, self._flags)


class _Instruction(_Callee):
    def __init__(self, plain: Callable[..., Any], define: Callable[..., Any]) -> None:
        super().__init__(plain)
        self._define = define

    @cached_property
    def _numba_type_(self) -> Any:
        from trodden.core.jit import compiler

        return compiler.type_of_instruction(self._define)


class _Kernel(_Callee):
    """It has machine code for each combination of its arguments' types."""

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
                name = f"{self.function.__name__}-{_hashed(self.function.__qualname__, types, loader.TARGET)}"
                path = (folder := cache_folder()) and folder / self._source / name
                self._entries[types] = loader.load(_stored(path) or self._compiled(arguments, path), self.function)
        return self._entries[types]

    def _compiled(self, arguments: tuple[object, ...], path: Path | None) -> Any:
        for listener in before_compiling:
            listener()
        from trodden.core.jit import compiler

        code = compiler.machine_code(self.function, arguments)
        if path:
            with suppress(OSError):
                _store(code, path)
        return code


def _store(code: object, path: Path) -> None:
    """Write a file whole or not at all, since other processes may read or write it meanwhile."""
    content, unfinished = pickle.dumps(code), path.with_suffix(f".{os.urandom(8).hex()}")
    path.parent.mkdir(exist_ok=True)
    try:
        unfinished.write_bytes(hashlib.sha256(content).digest() + content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _stored(path: Path | None) -> Any:
    """Return the code in a file, if it is there and whole. Damaged code would crash the process."""
    with suppress(OSError):
        if path and (data := path.read_bytes())[:32] == hashlib.sha256(data[32:]).digest():
            return pickle.loads(data[32:])
    return None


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
def cache_folder() -> Path | None:
    """Return the folder for kernels and other things that can be made again, if it can be written."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("trodden"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def _digest(module_name: str) -> str:
    """Hash a module's source and constants, and the same for every module from which it imports a kernel."""
    values = vars(module := sys.modules[module_name])
    callees = {value.function.__module__ for value in values.values() if isinstance(value, _Callee)}
    constants = {name: constant for name, value in values.items() if (constant := _as_constant(value)) is not None}
    source = _content(Path(str(module.__file__)))
    return _hashed(module_name, source, constants, _build(), *map(_digest, sorted(callees - {module_name})))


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
    return _hashed(sorted(options.items()), np.__version__, *map(_content, sorted(Path(__file__).parent.glob("*.py"))))


def _content(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _define_stopped(typing_context: Any, flag: Any) -> Any:
    from numba import boolean

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load_atomic(context.make_array(flag)(context, builder, arguments[0]).data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(0))

    return boolean(flag), generate


@instruction(_define_stopped)
def stopped(flag: StopFlag) -> bool:
    """Tell whether the search was told to stop. A plain read in a compiled loop would never see the flag change."""
    return bool(flag[0])


@inline
def unsigned(index: int) -> int:
    """Mark an index as not negative, which spares a hot loop the test for that."""
    return np.uint32(index)  # type: ignore[return-value]


@inline
def widened(value: int) -> int:
    """Make a constant or a narrow integer an int64, as for the field of a tuple, whose type would otherwise vary."""
    return np.int64(value)  # type: ignore[return-value]


def _define_on_word(name: str, *, counts_zeros: bool = False) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.core.cgutils import false_bit

        # The second argument says that a word of zeros has 64 of them.
        return getattr(builder, name)(*arguments, *[false_bit] * counts_zeros)

    def define(typing_context: Any, bits: Any) -> Any:
        from numba import int64

        return int64(int64), generate

    return define


@instruction(_define_on_word("ctpop"))
def count_bits(bits: int) -> int:
    """Count the ones in a 64-bit word."""
    return (int(bits) % 2**64).bit_count()


@instruction(_define_on_word("cttz", counts_zeros=True))
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest one in a 64-bit word, or 64 if there is none."""
    return (int(bits) & -int(bits)).bit_length() - 1 if bits else 64


@instruction(_define_on_word("ctlz", counts_zeros=True))
def _leading_zeros(bits: int) -> int:
    return 64 - (int(bits) % 2**64).bit_length()


@inline
def highest_bit(bits: int) -> int:
    """Return the position of the highest one in a 64-bit word, or -1 if there is none."""
    return 63 - _leading_zeros(bits)
