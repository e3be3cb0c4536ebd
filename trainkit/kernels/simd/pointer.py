"""How a kernel sees an array: as the address of its first element.

Inside a kernel, `p[i]` reads or writes element i, `p + i` is a later address, and `if p:` is false when
the caller passed None. Rank, strides and flags are no part of the type, so a new shape compiles nothing.
"""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_builtin, models, register_model, type_callable, unbox

from trainkit.errors import ShapeError

Array: TypeAlias = Annotated[Any, "array"]
"""Marks a kernel's parameter that takes a NumPy array, or None."""

Value: TypeAlias = Any
"""An LLVM value."""

I8, I16, I32, I64, FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_ELEMENTS = {"float32": FLOAT, "int64": I64, "uint8": I8, "float16": I16, "bfloat16": I16, "uint32": FLOAT}

# Where NumPy's ABI puts an array's `data` and `descr`, and a descr's `type`.
_DATA, _DTYPE, _LETTER = (object.__basicsize__ + offset for offset in (0, 40, 9))
_DESCRIPTION_WORDS = 5 + 2 * 64  # of Numba's record of an array, with a length and a stride for NumPy's most axes


class Pointer(types.Type):
    """The Numba type of an `Array` parameter."""

    def __init__(self, dtype: str) -> None:
        if dtype not in _ELEMENTS:
            raise ShapeError(f"this operation has no kernel for {dtype}; convert its inputs with .float()")
        self.element = dtype
        super().__init__(f"{dtype}_pointer")


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, _ELEMENTS[kind.element].as_pointer())


@unbox(Pointer)
def _address_of_data(kind: Pointer, array: Value, c: Any) -> NativeValue:
    """Anything but None or an array of the right dtype is a TypeError. The check is cheaper here than in Python."""
    b, pointer = c.builder, c.context.get_value_type(kind)

    def field(holder: Value, offset: int, field_type: Any) -> Value:
        return b.load(b.inttoptr(b.add(holder, I64(offset)), field_type.as_pointer()))

    address, is_wrong = cgutils.alloca_once_value(b, pointer(None)), cgutils.alloca_once_value(b, cgutils.false_bit)
    with b.if_then(b.icmp_unsigned("!=", array, c.pyapi.borrow_none())):
        description = b.bitcast(cgutils.alloca_once(b, I64, size=_DESCRIPTION_WORDS), cgutils.voidptr_t)
        b.store(cgutils.is_not_null(b, c.pyapi.numba_array_adaptor(array, description)), is_wrong)
        with b.if_then(b.not_(b.load(is_wrong)), likely=True):
            b.store(field(b.ptrtoint(array, I64), _DATA, pointer), address)
            letter = field(field(b.ptrtoint(array, I64), _DTYPE, I64), _LETTER, I8)
            differences = [b.icmp_unsigned("!=", letter, I8(ord(item))) for item in _letters(kind.element)]
            b.store(functools.reduce(b.and_, differences), is_wrong)
        with b.if_then(b.load(is_wrong), likely=False):
            c.pyapi.err_set_none("PyExc_TypeError")
    return NativeValue(b.load(address), is_error=b.load(is_wrong))


def _letters(element: str) -> set[str]:
    """NumPy's letters for the dtype. There are two where two C types have its size."""
    dtype = np.dtype(element)
    return {dtype.char, *(letter for letter in np.typecodes["AllInteger"] if np.dtype(letter) == dtype)}


def _scalar_type(pointer: Pointer) -> Any:
    """16-bit floats have none: kernels reach them through vectors."""
    return types.float32 if pointer.element == "uint32" else getattr(types, pointer.element, None)


def _operator(function: Callable[..., Any], result: Callable[[Pointer], Any], arity: int) -> Callable[..., None]:
    """Give pointers a Python operator, whose LLVM form is the decorated function."""

    def typer(pointer: Any, *others: Any) -> Any:
        return result(pointer) if isinstance(pointer, Pointer) else None

    typers = {1: lambda p: typer(p), 2: lambda p, i: typer(p), 3: lambda p, i, v: typer(p)}
    type_callable(function)(lambda context: typers[arity])

    def register(emit: Callable[..., Value]) -> None:
        @lower_builtin(function, Pointer, *[types.Number] * (arity - 1))
        def lower(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
            pointer = signature.args[0]
            wanted = pointer, types.int64, _scalar_type(pointer)
            cast = [context.cast(builder, *item) for item in zip(args, signature.args, wanted, strict=False)]
            return emit(builder, *cast) or context.get_dummy_value()

    return register


@_operator(operator.getitem, _scalar_type, 2)
def _read(builder: Any, pointer: Value, index: Value) -> Value:
    return builder.load(builder.gep(pointer, [index]))


@_operator(operator.setitem, lambda pointer: types.void, 3)
def _write(builder: Any, pointer: Value, index: Value, value: Value) -> None:
    builder.store(value, builder.gep(pointer, [index]))


@_operator(operator.add, lambda pointer: pointer, 2)
def _advance(builder: Any, pointer: Value, count: Value) -> Value:
    return builder.gep(pointer, [count])


@_operator(bool, lambda pointer: types.boolean, 1)
def _is_given(builder: Any, pointer: Value) -> Value:
    return cgutils.is_not_null(builder, pointer)
