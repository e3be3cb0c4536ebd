"""Vectors of 16 float32 values, for use inside kernels.

A vector has 16 lanes on every CPU (LLVM splits it where registers are narrower), and each operation here
is rounded as IEEE 754 says, so code written with them gives the same bits everywhere. Vectors have
`+ - * /`, `abs` and comparisons; a plain number beside a vector becomes float32 and fills all lanes.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from trainkit.kernels.simd.deferred import before_compiling, cgutils, extending, types
from trainkit.kernels.simd.pointer import FLOAT, I32, Value

LANES = 16
FLOATS, WORDS, FLAGS = (ir.VectorType(element, LANES) for element in (FLOAT, I32, ir.IntType(1)))

Vector: TypeAlias = Any
"""Sixteen float32 values."""


@before_compiling
def _define_vectors() -> None:
    @extending.register_model(types.VectorType)
    class VectorModel(extending.models.PrimitiveModel):
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, FLOATS if kind == types.vector else FLAGS)


def broadcast(builder: Any, scalar: Value, lanes: int = LANES) -> Value:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)([0] * lanes))


def call_llvm(builder: Any, name: str, result: Any, *args: Value) -> Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def emit_fma(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return call_llvm(builder, f"llvm.fma.v{a.type.count}f32", a.type, a, b, c)


def as_vector(context: Any, builder: Any, value: Value, kind: Any) -> Value:
    if isinstance(kind, types.VectorType):
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32))


def _define(function: Any, emit: Callable[..., Value], result: Any, *argument_types: Any) -> None:
    """Let kernels call `function` on vectors; `emit(builder, *vectors)` gives its LLVM form."""

    def typer(*kinds: Any) -> Any:
        if inspect.isbuiltin(function) and not any(isinstance(kind, types.VectorType) for kind in kinds):
            return None
        return result if all(isinstance(kind, types.VectorType | types.Number) for kind in kinds) else None

    typers = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b), 3: lambda a, b, c: typer(a, b, c)}
    extending.type_callable(function)(lambda context: typers[len(argument_types[0])])

    def lower(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return emit(builder, *(as_vector(context, builder, *item) for item in zip(args, signature.args, strict=True)))

    for kinds in argument_types:
        extending.lower_builtin(function, *kinds)(lower)


@before_compiling
def _define_operators() -> None:
    vector, mask, single = types.vector, types.mask, (types.VectorType,)
    pairs = single * 2, (types.VectorType, types.Number), (types.Number, types.VectorType)
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in getattr(operator, name), getattr(operator, f"i{name}"):
            _define(function, getattr(ir.IRBuilder, instruction), vector, *pairs)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define(getattr(operator, name), lambda b, x, y, symbol=symbol: b.fcmp_ordered(symbol, x, y), mask, *pairs)
    _define(operator.ne, lambda b, x, y: b.fcmp_unordered("!=", x, y), mask, *pairs)
    _define(operator.and_, ir.IRBuilder.and_, mask, pairs[0])
    _define(operator.or_, ir.IRBuilder.or_, mask, pairs[0])
    _define(operator.neg, ir.IRBuilder.fneg, vector, single)
    _define(abs, lambda b, x: call_llvm(b, "llvm.fabs.v16f32", FLOATS, x), vector, single)


def _instruction(emit: Callable[..., Value]) -> Callable[..., Vector]:
    """Turn `emit(builder, *vectors)` into a function of vectors that kernels can call."""

    def function(*vectors: Vector) -> Vector:
        raise TypeError(f"{emit.__name__} works only inside a kernel")

    function.__name__ = function.__qualname__ = emit.__name__
    before_compiling(lambda: _define(function, emit, types.vector, (types.Any,) * (emit.__code__.co_argcount - 1)))
    return function


@_instruction
def splat(builder: Any, number: Value) -> Value:
    """The number in every lane."""
    return number


@_instruction
def fma(builder: Any, a: Value, b: Value, c: Value) -> Value:
    """a * b + c, rounded once."""
    return emit_fma(builder, a, b, c)


@_instruction
def sqrt(builder: Any, x: Value) -> Value:
    return call_llvm(builder, "llvm.sqrt.v16f32", FLOATS, x)


@_instruction
def copysign(builder: Any, size: Value, sign: Value) -> Value:
    return call_llvm(builder, "llvm.copysign.v16f32", FLOATS, size, sign)


@_instruction
def where(builder: Any, mask: Value, yes: Value, no: Value) -> Value:
    return builder.select(mask, yes, no)


@_instruction
def keep_first(builder: Any, count: Value, x: Value, filler: Value) -> Value:
    """The first `count` lanes of x, then `filler`."""
    return builder.select(builder.fcmp_ordered("<", FLOATS([float(i) for i in range(LANES)]), count), x, filler)


def _fold_lanes(builder: Any, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    for distance in 8, 4, 2, 1:
        x = combine(x, builder.shuffle_vector(x, x, WORDS([i ^ distance for i in range(LANES)])))
    return builder.shuffle_vector(x, x, WORDS([0] * LANES))


@_instruction
def lane_sum(builder: Any, x: Value) -> Value:
    """The sum of the lanes, by one fixed tree, in every lane."""
    return _fold_lanes(builder, x, builder.fadd)


@_instruction
def lane_max(builder: Any, x: Value) -> Value:
    """The largest lane, in every lane."""
    return _fold_lanes(builder, x, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_instruction
def power_of_two(builder: Any, n: Value) -> Value:
    """2**n for whole n from -126 to 127."""
    biased = builder.bitcast(builder.fadd(n, FLOATS([2.0**23 + 127] * LANES)), WORDS)
    return builder.bitcast(builder.shl(biased, WORDS([23] * LANES)), FLOATS)


@_instruction
def exponent_of(builder: Any, x: Value) -> Value:
    """floor(log2(x)) for positive, normal x."""
    field = builder.lshr(builder.bitcast(x, WORDS), WORDS([23] * LANES))
    return builder.sitofp(builder.sub(field, WORDS([127] * LANES)), FLOATS)


@_instruction
def mantissa_of(builder: Any, x: Value) -> Value:
    """x / 2**exponent_of(x), from 1 up to 2."""
    fraction = builder.and_(builder.bitcast(x, WORDS), WORDS([2**23 - 1] * LANES))
    return builder.bitcast(builder.or_(fraction, WORDS([127 << 23] * LANES)), FLOATS)
