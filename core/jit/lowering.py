"""Turns typed Numba IR into LLVM IR with the meaning that Numba gives it, in a fraction of the instructions.

Making, printing, parsing and simplifying instructions is most of a compile. Numba copies an array's whole header to
the stack to read one element, and counts a reference whenever an array gets another name. Here elements, fields and
loops over ranges are emitted directly, and all else is left to Numba.

Invariant: a variable is borrowed if all its values are arguments, or parts, views or iterators of borrowed variables.
The caller keeps those alive, so only the other variables count references, and only they are deleted.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.datamodel import default_manager
from numba.core.lowering import Lower
from numba.core.postproc import PostProcessor
from numba.core.typed_passes import NativeLowering

_NUMBERS = types.Integer, types.Float, types.Boolean
_SIGNED_RANGES = types.range_iter32_type, types.range_iter64_type
_REARRANGING = {"build_tuple", "exhaust_iter", "getiter", "iternext", "pair_first", "null"}
_WITHOUT_EFFECT = {llvm.InsertValue, llvm.ExtractValue, llvm.ICMPInstr, llvm.SelectInstr, llvm.LoadInstr, llvm.GEPInstr}
_ITEMS = "getitem", "static_getitem"
_ZERO, _TWO = cgutils.intp_t(0), types.literal(2)


class _Builder(llvm.IRBuilder):  # type: ignore[misc]
    def extract_value(self, aggregate: Any, index: Any, name: str = "") -> Any:
        """Return the member itself, if it is known."""
        path = [index] if isinstance(index, int) else list(index)
        while isinstance(aggregate, llvm.InsertValue) and len(aggregate.indices) == len(path) == 1:
            if aggregate.indices[0] == path[0]:
                return aggregate.value
            aggregate = aggregate.aggregate
        return super().extract_value(aggregate, index)

    def drop_unused(self) -> None:
        """Remove what has no use and no effect, which is cheaper than to print it for LLVM."""
        blocks = self.function.blocks
        uses = Counter(id(operand) for block in blocks for one in block.instructions for operand in _operands(one))
        for block in reversed(blocks):
            kept = []
            for instruction in reversed(block.instructions):
                if type(instruction) in _WITHOUT_EFFECT and not uses.get(id(instruction)):
                    for operand in instruction.operands:
                        uses[id(operand)] -= 1
                else:
                    kept.append(instruction)
            block.instructions[:] = reversed(kept)


def _operands(instruction: Any) -> Any:
    is_phi = type(instruction) is llvm.PhiInstr
    return [value for value, _ in instruction.incomings] if is_phi else instruction.operands


class _Lower(Lower):  # type: ignore[misc]
    def init(self) -> None:
        self._owners = self._find_owners()
        if self._owners:
            PostProcessor(self.func_ir).run(emit_dels=True)
        # A variable that is set once needs no place on the stack, since in SSA form that comes before all its uses.
        assigned = Counter(assignment.target.name for assignment in self._assignments())
        self._singly_assigned_vars = {name for name, times in assigned.items() if times == 1} - self._owners
        self._blk_local_varmap: dict[str, Any] = {}
        self._operators: dict[object, Any] = {}

    def _assignments(self) -> Iterator[Any]:
        return (statement for block in self.blocks.values() for statement in block.find_insts(ir.Assign))

    def _find_owners(self) -> set[str]:
        """Return the variables that hold memory and are not borrowed."""
        owners, heirs = [], defaultdict(list)
        for assignment in self._assignments():
            if _holds_memory(kind := self.typeof(name := assignment.target.name)):
                if not self._borrows(assignment.value, kind):
                    owners.append(name)
                for source in assignment.list_vars():
                    heirs[source.name].append(name)
        for owner in owners:
            owners += heirs.pop(owner, ())
        return set(owners)

    def _borrows(self, value: Any, kind: Any) -> bool:
        """Tell whether a value holds no memory but that of the variables which it is made from."""
        if not isinstance(value, ir.Expr):
            return isinstance(value, ir.Var) or _is_fixed(kind)
        if value.op in ("getattr", *_ITEMS) and isinstance(self.typeof(value.value.name), types.BaseTuple):
            return True
        if value.op in _ITEMS and (signature := self.fndesc.calltypes.get(value)):  # an array as index makes a copy
            return all(isinstance(one, types.Integer | types.SliceType) for one in _parts(signature.args[1]))
        if value.op == "call":
            return getattr(self.typeof(value.func.name), "typing_key", None) in (enumerate, zip)
        return value.op in _REARRANGING

    def lower_normal_function(self, description: Any) -> None:
        self.setup_function(description)
        self.builder.__class__ = _Builder
        self.extract_function_arguments()
        self.pre_lower()
        order = compute_cfg_from_blocks(self.func_ir.blocks).topo_order()
        self.blkmap = {label: self.function.append_basic_block(f"B{label}") for label in sorted(order)}
        self.builder.branch(self.blkmap[self.firstblk])
        for label in order:
            self.builder.position_at_end(self.blkmap[label])
            self.lower_block(self.blocks[label])
        self.builder.drop_unused()

    def lower_block(self, block: Any) -> None:
        for statement in block.body:
            self.loc = statement.loc
            if isinstance(statement, ir.Assign):
                self._assign(statement)
            elif isinstance(statement, ir.SetItem):
                self._set_item(statement)
            elif not isinstance(statement, ir.Del) or statement.value in self._owners:
                self.lower_inst(statement)

    def _assign(self, assignment: Any) -> None:
        kind = self.typeof(name := assignment.target.name)
        if name in self._owners:
            self.storevar(self.lower_assign(kind, assignment), name)
            return
        if isinstance(kind, types.Function | types.Dispatcher | types.Module) and name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = self.context.get_dummy_value()  # its type says all
            return
        self.context.enable_nrt = not _holds_memory(kind)
        result = self.lower_assign(kind, assignment)
        self.context.enable_nrt = True
        if name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = result
        else:
            self.builder.store(result, self.getvar(name))

    def incref(self, kind: Any, value: Any) -> None:
        if _holds_memory(kind):
            super().incref(kind, value)

    def alloca(self, name: str, kind: Any) -> Any:
        if name in self._owners:
            return super().alloca(name, kind)
        with self.builder.goto_entry_block():
            return self.builder.alloca(self.context.get_value_type(kind))

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        direct = getattr(self, f"_lower_{expression.op}", None)
        if direct and (found := direct(expression)):
            result = self.context.cast(self.builder, *found, kind)
            self.incref(kind, result)
            return result
        return super().lower_expr(kind, expression)

    # Each of the following returns a value that it has not counted and its type, or None to leave the case to Numba.

    def _lower_getattr(self, expression: Any) -> Any:
        kind, name = self.typeof(expression.value.name), expression.attr
        if isinstance(kind, types.BaseNamedTuple) and name in kind.fields:
            return self._member(expression.value, kind.fields.index(name))
        if type(kind) is types.Array and name in ("size", "shape"):
            value = self._field(expression.value, "nitems" if name == "size" else name)
            return value, types.intp if name == "size" else types.UniTuple(types.intp, kind.ndim)
        return None

    def _lower_static_getitem(self, expression: Any) -> Any:
        kind, index = self.typeof(expression.value.name), expression.index
        if isinstance(kind, types.BaseTuple) and isinstance(index, int):
            return self._member(expression.value, range(len(kind))[index])
        return expression.index_var and self._element(expression.value, expression.index_var)

    def _lower_getitem(self, expression: Any) -> Any:
        return self._element(expression.value, expression.index)

    def _lower_call(self, expression: Any) -> Any:
        function, signature = self.typeof(expression.func.name), self.fndesc.calltypes[expression]
        key, given = getattr(function, "typing_key", None), expression.args
        if expression.vararg or expression.kws:
            return None
        if key is len and type(signature.args[0]) is types.Array:
            return self.builder.extract_value(self._field(given[0], "shape"), 0), types.intp
        if key is bool and signature.args[0] == types.boolean:
            return self._cast_var(given[0], types.boolean), types.boolean
        if key is range:
            bounds = [self._cast_var(one, signature.return_type.dtype) for one in given]
            number = bounds[0].type
            bounds = [number(0), *bounds, number(1)] if len(bounds) == 1 else [*bounds, number(1)][:3]
            return self._struct(signature.return_type, bounds), signature.return_type
        return None

    def _lower_binop(self, expression: Any) -> Any:
        kind = self.fndesc.calltypes[expression].return_type
        if expression.fn is not operator.pow or self.typeof(expression.rhs.name) != _TWO or kind != types.float64:
            return None
        base = self._cast_var(expression.lhs, kind)
        return self.builder.fmul(base, base), kind

    def _lower_getiter(self, expression: Any) -> Any:
        kind, builder = self.fndesc.calltypes[expression].return_type, self.builder
        if kind not in _SIGNED_RANGES or not isinstance(self.typeof(expression.value.name), types.RangeType):
            return None
        start, stop, step = cgutils.unpack_tuple(builder, self.loadvar(expression.value.name), 3)
        if not (isinstance(step, llvm.Constant) and step.constant == 1):
            return None
        following, left = (cgutils.alloca_once_value(builder, one) for one in (start, builder.sub(stop, start)))
        return self._struct(kind, [following, stop, step, left]), kind

    def _lower_iternext(self, expression: Any) -> Any:
        kind, builder = self.typeof(expression.value.name), self.builder
        if kind not in _SIGNED_RANGES:
            return None
        following, _, step, left = cgutils.unpack_tuple(builder, self.loadvar(expression.value.name), 4)
        value, count = builder.load(following), builder.load(left)
        goes_on = builder.icmp_signed(">", count, count.type(0))
        with builder.if_then(goes_on):
            builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
            builder.store(builder.add(value, step), following)
        pair = types.Pair(kind.yield_type, types.boolean)
        return self._struct(pair, [value, goes_on]), pair

    def _lower_pair_first(self, expression: Any) -> Any:
        return self._field(expression.value, "first"), self.typeof(expression.value.name).first_type

    def _lower_pair_second(self, expression: Any) -> Any:
        return self._field(expression.value, "second"), self.typeof(expression.value.name).second_type

    def _member(self, variable: Any, index: int) -> Any:
        return self.builder.extract_value(self.loadvar(variable.name), index), self.typeof(variable.name)[index]

    def _element(self, array: Any, index: Any) -> Any:
        if not (address := self._address(array, index)):
            return None
        kind = self.typeof(array.name).dtype
        return self.context.unpack_value(self.builder, kind, address), kind

    def _set_item(self, statement: Any) -> None:
        given = self.fndesc.calltypes[statement].args[2]
        if isinstance(given, _NUMBERS) and (address := self._address(statement.target, statement.index)):
            kind = self.typeof(statement.target.name).dtype
            value = self.context.cast(self.builder, self._cast_var(statement.value, given), given, kind)
            self.context.pack_value(self.builder, kind, value, address)
        else:
            self.lower_inst(statement)

    def _address(self, array: Any, index: Any) -> Any:
        """Return the address of an element, if an array of numbers is given an integer for each dimension."""
        kind, given, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        if type(kind) is not types.Array or not isinstance(kind.dtype, _NUMBERS) or not kind.aligned:
            return None
        if len(axes := _parts(given)) != kind.ndim or not all(isinstance(one, types.Integer) for one in axes):
            return None
        value, shape = self.loadvar(index.name), cgutils.unpack_tuple(builder, self._field(array, "shape"))
        values = cgutils.unpack_tuple(builder, value, len(axes)) if isinstance(given, types.BaseTuple) else [value]
        positions = []
        for axis, (one, at, size) in enumerate(zip(axes, values, shape, strict=True)):
            at = self.context.cast(builder, at, one, types.intp if one.signed else types.uintp)
            if one.signed and getattr(one, "literal_value", -1) < 0:
                at = builder.select(builder.icmp_signed("<", at, _ZERO), builder.add(at, size), at)
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, builder, at, size, axis)
            positions.append(at)
        data = self._field(array, "data")
        if kind.layout == "C" and kind.ndim == 1:
            return builder.gep(data, positions)
        strides = cgutils.unpack_tuple(builder, self._field(array, "strides")) if kind.layout == "A" else None
        return cgutils.get_item_pointer2(self.context, builder, data, shape, strides, kind.layout, positions)

    def _field(self, variable: Any, name: str) -> Any:
        position = self.context.data_model_manager[self.typeof(variable.name)].get_field_position(name)
        return self.builder.extract_value(self.loadvar(variable.name), position)

    def _struct(self, kind: Any, values: list[Any]) -> Any:
        return cgutils.make_anonymous_struct(self.builder, values, self.context.get_value_type(kind))

    def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
        """Look each operator up once. Numba would also try three forms with constants, which nothing here makes."""
        context, signature = self.context, self.fndesc.calltypes[expression]
        if (call := (operation, *map(id, signature.args))) not in self._operators:
            function = context.typing_context.resolve_value_type(operation)
            exact = function.get_call_type(context.typing_context, signature.args, {})
            self._operators[call] = context.get_function(function, exact)
        operands = self._cast_var(expression.lhs, signature.args[0]), self._cast_var(expression.rhs, signature.args[1])
        result = self._operators[call](self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, kind)


def _parts(kind: Any) -> Any:
    return kind.types if isinstance(kind, types.BaseTuple) else (kind,)


def _is_fixed(kind: Any) -> bool:
    """Tell whether a value keeps all the memory that it holds. A list, for one, may drop an array that it holds."""
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_fixed, kind))
    return isinstance(kind, types.Array) or not _holds_memory(kind)


@cache
def _holds_memory(kind: Any) -> bool:
    return bool(default_manager[kind].contains_nrt_meminfo())


class LoweringPass(NativeLowering):  # type: ignore[misc]
    lowering_class = _Lower
