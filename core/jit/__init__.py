"""Kernels: functions that Numba compiles on first use, and whose machine code is kept on disk.

Kernels run without the GIL and poll a stop flag. With NUMBA_DISABLE_JIT=1 they run as plain Python, for a debugger.

- kernels.py: the decorators
- instructions.py: small helpers for any kernel
- disk.py: the cache
- loader.py: runs machine code, without importing Numba
- compiler.py: makes machine code, with passes.py and inference.py (typed IR), lowering.py and wrapper.py (LLVM IR)

The loader and the compiler use private names of Numba's, which is why its version is pinned and tests guard them.
"""

from trodden.core.jit.disk import cache_folder
from trodden.core.jit.instructions import StopFlag, count_bits, highest_bit, lowest_bit, stopped, unsigned, widened
from trodden.core.jit.kernels import before_compiling, helper, inline, instruction, kernel

__all__ = [
    "StopFlag",
    "before_compiling",
    "cache_folder",
    "count_bits",
    "helper",
    "highest_bit",
    "inline",
    "instruction",
    "kernel",
    "lowest_bit",
    "stopped",
    "unsigned",
    "widened",
]
