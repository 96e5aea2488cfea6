"""Compiles a kernel to an object file, with Numba, and spares it the work that it would repeat.

- It would optimise each helper and each of its own routines alone, make machine code of it, and do both again within
  every caller. Here they stay LLVM code until they are linked into a kernel.
- It would compile a helper again for each constant and each width of integer that the helper is given.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from trodden.core.jit import inference, passes
from trodden.core.jit.loader import UNPICKLE, MachineCode
from trodden.core.jit.wrapper import wrapper


def machine_code(function: Callable[..., Any], arguments: Sequence[object]) -> MachineCode:
    """Compile a function for the types of these arguments."""
    dispatcher, signature = _dispatcher(function, False), tuple(map(numba.typeof, arguments))
    with _adapted():
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        library = _Library(compiled.library.codegen, function.__qualname__)
        library.add_linking_library(compiled.library)
        library.add_linking_library(rtsys.library)
        library.add_ir_module(wrapper(compiled))
        return library.machine_code(compiled.fndesc.llvm_cpython_wrapper_name)


def type_of_callee(function: Callable[..., Any], is_inline: bool) -> Any:
    return numba.typeof(_dispatcher(function, is_inline))


def type_of_instruction(define: Callable[..., Any]) -> Any:
    defined = intrinsic(define)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(defined)


@cache  # Numba's types refer to it only weakly
def _dispatcher(function: Callable[..., Any], is_inline: bool) -> Any:
    options = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    return _Dispatcher(function, targetoptions=options | {"forceinline": is_inline}, pipeline_class=passes.Pipeline)


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Compile a helper once for all constants and all signed integers, where Numba would for each."""
        return super().get_call_template(tuple(map(_widest, arguments)), keywords)


def _widest(given: Any) -> Any:
    plain = types.unliteral(given)
    return numba.int64 if plain in types.signed_domain else plain


@contextmanager
def _adapted() -> Iterator[None]:
    """Change Numba for one compile. Its lock keeps out the functions of a program that uses Numba too."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()  # which compiles Numba's memory management as usual
        codegen = cpu_target.target_context.codegen()
        codegen._library_class, codegen.set_env = _Library, lambda name, environment: None
        try:
            with inference.without_repeats():
                yield
        finally:
            del codegen._library_class, codegen.set_env


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """One function's LLVM code, with that of its callees linked in."""

    def _optimize_functions(self, module: Any) -> None:
        """Do only what shrinks the code most, since the kernel is optimised as a whole."""
        module.data_layout = self._codegen._data_layout
        manager = llvm.create_new_module_pass_manager()
        manager.add_sroa_pass()
        manager.add_instruction_combine_pass()
        manager.add_simplify_cfg_pass()
        manager.add_refprune_pass()
        manager.run(module, self._codegen._pass_builder())

    def finalize(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "weak_odr"  # so that two copies of it are no error
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return the code with that of all callees, each linked in once."""
        ours, others = [self], {}
        for library in ours:
            for callee in library._linking_libraries:
                if not isinstance(callee, _Library):
                    others[callee] = callee._get_module_for_linking()
                elif callee not in ours:
                    ours.append(callee)
        module = self._final_module.clone()
        # The others come last, since they give only the functions that are wanted by then.
        for part in *(library._final_module for library in ours[1:]), *others.values():
            module.link_in(part, preserve=True)
        return module

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        """Optimise fully, but unroll no loops: that adds a third to LLVM's time, and slows the many short ones."""
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization, options.loop_unrolling = True, False, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        manager = builder.getModulePassManager()
        manager.add_refprune_pass()
        manager.run(self._final_module, builder)

    def machine_code(self, entry: str) -> MachineCode:
        module = self._final_module = self._get_module_for_linking()
        for function in module.functions:
            if function.name == "numba_unpickle":
                function.name = UNPICKLE
            elif function.name == entry:  # it is long, and runs once a call
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
            elif not function.is_declaration:
                function.linkage = "internal"
        self._optimize_final_module()
        names = [variable.name for variable in module.global_variables]
        if any(name.startswith(("numba.dynamic.globals", ".numba.unresolved")) for name in names):
            raise TypeError(f"{self.name} cannot be stored: it uses a large global array, or mutual recursion")
        called = (function.name for function in module.functions if function.is_declaration)
        if missing := [name for name in called if not name.startswith("llvm.") and not llvm.address_of_symbol(name)]:
            raise TypeError(f"{self.name} would crash, since it calls {missing}, which the loader cannot find")
        environments = {name: found.consts for name in names if (found := lookup_environment(name))}
        return MachineCode(self._codegen._tm.emit_object(module), entry, environments)
