"""Python's C interface, for the compiled code that takes a kernel's arguments. An object is known by its address."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from trainkit.kernels.simd.deferred import cgutils, intrinsic, types
from trainkit.kernels.simd.inlining import variadic
from trainkit.kernels.simd.pointer import I32, I64, Value
from trainkit.kernels.simd.vector import call_llvm

_TAKES_AN_ARRAY_OF_ARGUMENTS = 0x80  # METH_FASTCALL


def _c_function(name: str, result: Any = I64) -> Any:
    """Make a function of words that returns a word. That of a double holds its bits."""

    def definition(kinds: Sequence[Any]) -> Any:
        def emit(context: Any, b: Any, values: Sequence[Value]) -> Value:
            words = [context.cast(b, *item, types.int64) for item in zip(values, kinds, strict=True)]
            value = call_llvm(b, name, result, *words)
            if result == ir.VoidType():
                return I64(0)
            return b.sext(value, I64) if result == I32 else b.bitcast(value, I64)

        return types.int64, emit

    return variadic(definition)


has_failed, release = _c_function("PyErr_Occurred"), _c_function("Py_DecRef", ir.VoidType())
release_gil, take_gil = _c_function("PyEval_SaveThread"), _c_function("PyEval_RestoreThread", ir.VoidType())
tuple_size, tuple_item = _c_function("PyTuple_Size"), _c_function("PyTuple_GetItem")
python_int, python_bool = _c_function("PyNumber_Long"), _c_function("PyBool_FromLong")
value_of_int, bits_of_float = _c_function("PyLong_AsLongLong"), _c_function("PyFloat_AsDouble", ir.DoubleType())
is_true, is_subtype = _c_function("PyObject_IsTrue", I32), _c_function("PyType_IsSubtype", I32)
bytes_of = _c_function("PyBytes_AsString")


def stack_of(count: int) -> Any:
    """Make a function that returns the address of `count` words on its caller's stack."""

    @intrinsic
    def reserve(typing: Any) -> Any:
        return types.int64(), lambda context, b, *_: b.ptrtoint(cgutils.alloca_once(b, I64, size=count), I64)

    return reserve


class _Method(ctypes.Structure):
    """This is Python's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_Method), ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def as_builtin(address: int) -> Callable[..., Any]:
    """Make a Python function of the C function (self, arguments, count), as a call through ctypes is slow."""
    method = _Method(b"run", address, _TAKES_AN_ARRAY_OF_ARGUMENTS, None)
    return _new_builtin(method, method, None)  # as the function's `self`, the record lives as long as it is needed
