"""The passes that take a kernel's bytecode to typed Numba IR: those of Numba's that kernels need, each run once.

Numba's own pipeline has some thirty, and works out the lifetimes of all variables after most of them. This one lacks
generators, `with`, `try`, `literal_unroll`, exceptions with computed messages, and the fusing of array expressions.
"""

from typing import Any

from numba import types
from numba.core import analysis, ir, ir_utils, ssa, transforms, typed_passes, untyped_passes
from numba.core.compiler import CompilerBase
from numba.core.rewrites.static_getitem import RewriteConstGetitems, RewriteStringLiteralSetitems
from numba.core.rewrites.static_raise import RewriteConstRaises
from numba.core.targetconfig import ConfigStack
from numba.cpython.builtins import cast_int, max_vararg, min_vararg

from trodden.core.jit.lowering import LoweringPass

_INTRINSICS = {min: min_vararg, max: max_vararg, int: cast_int}


class Pipeline(CompilerBase):  # type: ignore[misc]
    def _compile_core(self) -> Any:
        state = self.state
        with ConfigStack().enter(state.flags):
            _read(state)
            _infer_types(state)
            LoweringPass().run_pass(state)
            typed_passes.NoPythonBackend().run_pass(state)
        return state.cr


def _read(state: Any) -> None:
    untyped_passes.TranslateByteCode().run_pass(state)
    untyped_passes.FixupArgs().run_pass(state)
    function = state.func_ir
    if any(any(block.find_exprs("make_function")) for block in function.blocks.values()):  # as a comprehension does
        untyped_passes.IRProcessing().run_pass(state)
        untyped_passes.InlineClosureLikes().run_pass(state)
    analysis.rewrite_semantic_constants(function, state.args)
    analysis.dead_branch_prune(function, state.args)
    _rewrite(state, RewriteConstGetitems(state))
    _rewrite(state, RewriteConstRaises(state))
    _replace_builtins(function)
    function.blocks = transforms.canonicalize_cfg(function.blocks)
    ssa.reconstruct_ssa(function)
    function._definitions = ir_utils.build_definitions(function.blocks)


def _rewrite(state: Any, rewrite: Any) -> None:
    for label, block in state.func_ir.blocks.items():
        if rewrite.match(state.func_ir, block, state.typemap, state.calltypes):
            state.func_ir.blocks[label] = rewrite.apply()


def _replace_builtins(function: Any) -> None:
    """Call the intrinsics behind `min`, `max` and `int`, round which Numba would compile a function for each type."""
    for block in function.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            call = statement.value
            if not isinstance(call, ir.Expr) or call.op != "call" or call.kws or call.vararg:
                continue
            callee = ir_utils.guard(function.get_definition, call.func)
            if not isinstance(callee, ir.Global) or callee.value not in ((min, max) if call.args[1:] else (int,)):
                continue
            given = []
            if callee.value is not int:
                members = block.scope.make_temp(call.loc)
                given = [ir.Assign(ir.Expr.build_tuple(call.args, call.loc), members, call.loc)]
                call.args = [members]
            call.func = block.scope.make_temp(call.loc)
            given.append(ir.Assign(ir.Global(callee.name, _INTRINSICS[callee.value], call.loc), call.func, call.loc))
            at = next(at for at, one in enumerate(block.body) if one is statement)
            block.body[at:at] = given


def _infer_types(state: Any) -> None:
    typed_passes.NopythonTypeInference().run_pass(state)
    typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
    _rewrite(state, RewriteStringLiteralSetitems(state))  # the fields of a record
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
    truth = state.typingctx.resolve_value_type(bool)
    calls = (call for call in state.calltypes if isinstance(call, ir.Expr) and call.op == "call")
    tested = (state.typemap[call.args[0].name] for call in calls if state.typemap[call.func.name] is truth)
    if not all(isinstance(one, types.Number | types.Boolean) for one in tested):
        typed_passes.InlineOverloads().run_pass(state)  # the truth of a list is defined only inline
