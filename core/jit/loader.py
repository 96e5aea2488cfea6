"""Runs a kernel's machine code without importing Numba, which would take a third of a small command's time.

The code is an object file with a wrapper for Python. It calls into three C extensions of Numba's, which are
loaded without their package, and LLVM's just-in-time linker joins them.
"""

import builtins
import ctypes
import math
import pickle
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from llvmlite import binding as llvm

UNPICKLE = "trodden_unpickle"
"""Takes the place of `numba_unpickle`, with which a wrapper gets the class of its result, and which imports Numba."""


class MachineCode(NamedTuple):
    object_file: bytes
    wrapper: str
    environments: dict[str, list[object]]
    """For each symbol that must point to a Numba environment, the Python constants in it."""


def load(code: MachineCode, function: Callable[..., Any]) -> Callable[..., Any]:
    """Link the code of this function. Each kernel has a linker of its own, so that no two symbols can clash."""
    module, machine = sys.modules[function.__module__], llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    environments = []
    for symbol, constants in code.environments.items():
        environments.append(environment := _dynfunc.Environment(vars(module)))
        environment.consts[:] = constants
        ctypes.c_void_p.from_address(engine.get_global_value_address(symbol)).value = id(environment)
    address, unused = engine.get_function_address(code.wrapper), _dynfunc.Environment(vars(module))
    engine.detach()  # so that the code is never unloaded, since a thread may be in it at exit
    entry: Callable[..., Any] = _dynfunc.make_function(module, function.__name__, "", address, unused, environments)
    return entry


def _target() -> tuple[object, ...]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    versions = (_numba_folder() / "_version.py").read_bytes(), llvm.llvm_version_info, sys.implementation.cache_tag
    return *versions, llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _runtime() -> ModuleType:
    """Tell the linker the addresses that Numba would, and return the extension that makes functions of wrappers."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    helpers, dynfunc, memory = map(_extension, ("_helperlib", "_dynfunc", "core.runtime._nrt_python"))
    memory.memsys_use_cpython_allocator()
    symbols = {f"numba_{name}": address for name, address in (helpers.c_helpers | dynfunc.c_helpers).items()}
    symbols |= {name if name[0] == "_" else f"NRT_{name}": address for name, address in memory.c_helpers.items()}
    # Windows can have several C libraries loaded, so the functions of <math.h> are bound to those that Python uses.
    symbols |= {name: at for name, at in helpers.c_helpers.items() if hasattr(math, name) or hasattr(math, name[:-1])}
    errors = (one for one in vars(builtins).values() if isinstance(one, type) and issubclass(one, BaseException))
    symbols |= {f"PyExc_{error.__name__}": id(error) for error in errors}
    symbols |= {"_Py_NoneStruct": id(None), "_Py_NotImplementedStruct": id(NotImplemented)}
    symbols[UNPICKLE] = ctypes.cast(_unpickle_from_c, ctypes.c_void_p).value
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    return dynfunc


@cache
def _unpickle(address: int, size: int, digest: int) -> object:
    return pickle.loads(ctypes.string_at(address, size))


_unpickle_from_c = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(_unpickle)


def _numba_folder() -> Path:
    spec = find_spec("numba")
    assert spec and spec.origin, "Numba is not installed"
    return Path(spec.origin).parent


def _extension(name: str) -> ModuleType:
    if loaded := sys.modules.get(f"numba.{name}"):
        return loaded
    spec = PathFinder.find_spec(f"numba.{name}", [str(_numba_folder().joinpath(*name.split(".")[:-1]))])
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    sys.modules.pop(spec.name, None)  # so that Numba, if it is imported later, finds it in the usual way
    return module


TARGET = _target()
"""All that machine code depends on beside its source."""
_dynfunc = _runtime()
