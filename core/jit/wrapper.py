"""The function through which Python calls a kernel: it checks and unpacks the arguments, and packs the result.

It is called with what the arguments should be and with their tuple, and returns NotImplemented if they differ. To
work out their types in Python at each call would take longer than a small kernel runs.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.callwrapper import PyCallWrapper

_INT, _POINTER, _HEADER = cgutils.int32_t, cgutils.voidptr_t, ir.ArrayType(cgutils.int8_t, object.__basicsize__)
# PyArrayObject, as NumPy's ABI fixes it: Python's header, data, ndim, shape, strides, base, dtype, flags.
_ARRAY = ir.LiteralStructType([_HEADER, _POINTER, _INT, _POINTER, _POINTER, _POINTER, _POINTER, _INT])
_NDIM, _DTYPE, _FLAGS = 2, 6, 7
_C_ORDER, _F_ORDER, _WRITEABLE = 0x1, 0x2, 0x400
_PY_EQ = 2


def wrapper(compiled: Any) -> ir.Module:
    """Return the wrapper of a function that Numba has compiled."""
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module("wrapper")
    signature = context.call_conv.get_function_type(description.restype, description.argtypes)
    callee = ir.Function(module, signature, description.llvm_func_name)
    _Wrapper(context, module, callee, description, compiled.environment, None, release_gil=True).build()
    return module


class _Wrapper(PyCallWrapper):  # type: ignore[misc]
    def build_wrapper(self, python: Any, builder: Any, closure: Any, given: Any, keywords: Any) -> None:
        context, kinds, result_kind = self.context, self.fndesc.argtypes, self.fndesc.restype
        expected, arguments = python.tuple_getitem(given, 0), python.tuple_getitem(given, 1)
        _Check(python).require(types.Tuple(kinds), arguments, expected)
        # The caller keeps the arrays alive, so they need a count of references only if the result can refer to them.
        is_counted = context.data_model_manager[result_kind].contains_nrt_meminfo()
        adapt = "NRT_adapt_ndarray_from_python" if is_counted else "numba_adapt_ndarray"

        def unpacked(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                members = [unpacked(one, python.tuple_getitem(value, at)) for at, one in enumerate(kind)]
                return context.make_tuple(builder, kind, members)
            if not isinstance(kind, types.Array):
                return python.to_native_value(kind, value).value
            header = cgutils.alloca_once(builder, context.get_value_type(kind))
            _call(builder, adapt, value, builder.bitcast(header, _POINTER))
            return builder.load(header)

        def release() -> None:
            for kind, value in zip(kinds, values, strict=True) if is_counted else ():
                context.nrt.decref(builder, kind, value)

        values = [unpacked(kind, python.tuple_getitem(arguments, at)) for at, kind in enumerate(kinds)]
        with cgutils.if_unlikely(builder, python.c_api_error()):  # an integer is too large
            release()
            builder.ret(python.get_null_object())
        thread = python.save_thread()
        status, result = context.call_conv.call_function(builder, self.func, result_kind, kinds, values, ["noinline"])
        python.restore_thread(thread)
        release()
        with builder.if_then(status.is_ok, likely=True):
            with builder.if_then(status.is_none):
                python.return_none()
            environment = self.get_env(python, builder)
            builder.ret(python.from_native_return(self._simplified_return_type(), result, environment))
        context.call_conv.raise_error(builder, python, status)
        builder.ret(python.get_null_object())


class _Check:
    """Emits the code that returns NotImplemented for a value of another type."""

    def __init__(self, python: Any) -> None:
        self._python, self._builder, self._is_like = python, python.builder, _define_is_like(python.module)
        self._refusal = self._builder.append_basic_block()
        with self._builder.goto_block(self._refusal):
            python.incref(refusal := python.get_c_object("_Py_NotImplementedStruct"))
            self._builder.ret(refusal)

    def require(self, kind: Any, value: Any, expected: Any) -> None:
        """`expected` holds the value's class, and then an array's dtype or the same for each member of a tuple."""
        python, builder = self._python, self._builder
        self._go_on_if(builder.icmp_unsigned("==", python.get_type(value), python.tuple_getitem(expected, 0)))
        if isinstance(kind, types.BaseTuple):
            self._go_on_if(builder.icmp_signed("==", python.tuple_size(value), python.py_ssize_t(len(kind))))
            for at, member in enumerate(kind):
                self.require(member, python.tuple_getitem(value, at), python.tuple_getitem(expected, at + 1))
        elif isinstance(kind, types.Array):
            # An array that is in both orders has Numba's layout C.
            mask = _WRITEABLE | _C_ORDER | _F_ORDER * (kind.layout != "C")
            flags = _WRITEABLE * kind.mutable | {"C": _C_ORDER, "F": _F_ORDER, "A": 0}[kind.layout]
            wanted = python.tuple_getitem(expected, 1), *map(_INT, (kind.ndim, mask, flags))
            self._go_on_if(builder.call(self._is_like, [value, *wanted]))

    def _go_on_if(self, condition: Any) -> None:
        self._builder.cbranch(condition, following := self._builder.append_basic_block(), self._refusal)
        self._builder.position_at_end(following)


def _define_is_like(module: ir.Module) -> ir.Function:
    """Define the function that tells whether an array has a dtype, a number of dimensions, and flags under a mask."""
    function = ir.Function(module, ir.FunctionType(cgutils.bool_t, [_POINTER, _POINTER, _INT, _INT, _INT]), "is_like")
    builder, (array, dtype, ndim, mask, flags) = ir.IRBuilder(function.append_basic_block()), function.args
    fields = builder.bitcast(array, _ARRAY.as_pointer())
    own = {at: builder.load(cgutils.gep_inbounds(builder, fields, 0, at)) for at in (_NDIM, _DTYPE, _FLAGS)}
    compared = _call(builder, "PyObject_RichCompareBool", own[_DTYPE], dtype, _INT(_PY_EQ))
    same_dtype = builder.icmp_signed("==", compared, _INT(1))
    same_ndim = builder.icmp_signed("==", own[_NDIM], ndim)
    same_flags = builder.icmp_signed("==", builder.and_(own[_FLAGS], mask), flags)
    builder.ret(builder.and_(same_dtype, builder.and_(same_ndim, same_flags)))
    return function


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Call a C function that returns an int."""
    signature = ir.FunctionType(_INT, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
