"""Moving vectors between memory and registers. Any stored dtype is float32 once it is loaded."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainkit.kernels.simd.cpu import INSTRUCTION_SET
from trainkit.kernels.simd.formats import FORMATS
from trainkit.kernels.simd.pointer import I32, I64, Pointer, Value
from trainkit.kernels.simd.vector import LANES, VECTOR, WORDS, as_vector, broadcast, call_llvm

_INT = types.int64


def vector_address(builder: Any, pointer: Value, index: Value) -> Value:
    return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(pointer.type.pointee, LANES).as_pointer())


def _whole_or_masked(builder: Any, count: Value, whole: Callable[[], Any], masked: Callable[[Value], Any]) -> None:
    is_whole = builder.icmp_signed(">=", count, I64(LANES))

    def first_lanes() -> Value:
        limit = builder.trunc(builder.select(is_whole, I64(LANES), count), I32)
        return builder.icmp_signed("<", WORDS(list(range(LANES))), broadcast(builder, limit))

    if INSTRUCTION_SET == "avx512":  # where a mask costs nothing
        masked(first_lanes())
        return
    with builder.if_else(is_whole, likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            masked(first_lanes())


def emit_load(builder: Any, kind: Pointer, pointer: Value, index: Value, count: Value) -> Value:
    name, widen, _ = FORMATS[kind.element]
    address = vector_address(builder, pointer, index)
    stored = address.type.pointee
    result = cgutils.alloca_once(builder, stored)

    def masked(mask: Value) -> None:
        value = call_llvm(builder, f"llvm.masked.load.{name}.p0", stored, address, I32(1), mask, stored(None))
        builder.store(value, result)

    _whole_or_masked(builder, count, lambda: builder.store(builder.load(address, align=1), result), masked)
    return widen(builder, builder.load(result))


def emit_store(builder: Any, kind: Pointer, pointer: Value, index: Value, count: Value, vector: Value) -> None:
    name, _, narrow = FORMATS[kind.element]
    address, value = vector_address(builder, pointer, index), narrow(builder, vector)
    _whole_or_masked(
        builder,
        count,
        lambda: builder.store(value, address, align=1),
        lambda mask: call_llvm(builder, f"llvm.masked.store.{name}.p0", ir.VoidType(), value, address, I32(1), mask),
    )


@intrinsic
def load(typing: Any, pointer: Any, index: Any, count: Any) -> Any:
    """The vector at pointer[index]. If `count` is under 16, only that many values are read; the rest are 0."""
    return VECTOR(pointer, _INT, _INT), lambda context, builder, signature, args: emit_load(builder, pointer, *args)


@intrinsic
def store(typing: Any, pointer: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write the vector at pointer[index]: all of it, or its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        emit_store(builder, pointer, args[0], args[1], args[2], args[3])

    return types.void(pointer, _INT, _INT, VECTOR), emit


@intrinsic
def load_each(typing: Any, operands: Any, index: Any, count: Any) -> Any:
    """A vector for each item of a tuple: loaded if it is a pointer, repeated if it is a number."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        vectors = [
            emit_load(builder, kind, value, args[1], args[2])
            if isinstance(kind, Pointer)
            else as_vector(context, builder, value, kind)
            for kind, value in zip(operands, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(VECTOR, len(operands))(operands, _INT, _INT), emit


@intrinsic
def transpose_block(
    typing: Any, source: Any, source_step: Any, rows: Any, columns: Any, target: Any, target_step: Any, width: Any
) -> Any:
    """target[j * target_step + i] = source[i * source_step + j] on at most 16 x 16 values.

    Each target row gets `width` values; those from `rows` on are 0.
    """

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> None:
        from_pointer, from_step, row_count, column_count, to_pointer, to_step, to_count = args

        def line(index: int, limit: Value, step: Value, count: Value) -> tuple[Value, Value]:
            """An offset and a count. Even a fully masked access fetches its address, so spare lines stay at 0."""
            exists = b.icmp_signed("<", I64(index), limit)
            return b.select(exists, b.mul(step, I64(index)), I64(0)), b.select(exists, count, I64(0))

        block = [emit_load(b, source, from_pointer, *line(i, row_count, from_step, column_count)) for i in range(LANES)]
        halves = [WORDS([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, LANES // 2)]
        for _ in range(4):  # four perfect shuffles swap the four row bits with the four lane bits
            block = [b.shuffle_vector(block[i], block[i + 8], half) for i in range(8) for half in halves]
        for j, vector in enumerate(block):
            emit_store(b, target, to_pointer, *line(j, column_count, to_step, to_count), vector)

    return types.void(source, _INT, _INT, _INT, target, _INT, _INT), emit
