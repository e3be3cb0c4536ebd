"""How a kernel sees an array: as the address of its first element.

Inside a kernel, `p[i]` reads or writes element i, `p + i` is a later address, and `if p:` is false when
the caller passed None. Rank, strides and flags are no part of the type, so a new shape compiles nothing.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir

from trainkit.kernels.simd.deferred import before_compiling, cgutils, extending, types

Array: TypeAlias = Annotated[Any, "array"]
"""Marks a kernel's parameter that takes a NumPy array, or None."""

Value: TypeAlias = Any
"""An LLVM value."""

I8, I16, I32, I64, FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
ELEMENTS = {"float32": FLOAT, "int64": I64, "uint8": I8, "float16": I16, "bfloat16": I16, "uint32": FLOAT}


@before_compiling
def _define_pointers() -> None:
    @extending.register_model(types.Pointer)
    class PointerModel(extending.models.PrimitiveModel):
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, ELEMENTS[kind.element].as_pointer())


def _scalar_type(pointer: Any) -> Any:
    """16-bit floats have none: kernels reach them through vectors."""
    return types.float32 if pointer.element == "uint32" else getattr(types, pointer.element, None)


def _operator(function: Callable[..., Any], result: Callable[[Any], Any], arity: int) -> Callable[..., None]:
    """Give pointers a Python operator, whose LLVM form is the decorated function."""

    def typer(pointer: Any) -> Any:
        return result(pointer) if isinstance(pointer, types.Pointer) else None

    typers = {1: lambda p: typer(p), 2: lambda p, i: typer(p), 3: lambda p, i, v: typer(p)}

    def register(emit: Callable[..., Value]) -> None:
        def lower(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
            pointer = signature.args[0]
            wanted = pointer, types.int64, _scalar_type(pointer)
            cast = [context.cast(builder, *item) for item in zip(args, signature.args, wanted, strict=False)]
            return emit(builder, *cast) or context.get_dummy_value()

        @before_compiling
        def define() -> None:
            extending.type_callable(function)(lambda context: typers[arity])
            extending.lower_builtin(function, types.Pointer, *[types.Number] * (arity - 1))(lower)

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
