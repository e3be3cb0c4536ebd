"""Moving vectors between memory and registers. Any stored dtype is float32 once it is loaded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from trainkit.kernels.simd.cpu import INSTRUCTION_SET
from trainkit.kernels.simd.deferred import cgutils, intrinsic, types
from trainkit.kernels.simd.formats import FORMATS
from trainkit.kernels.simd.pointer import FLOAT, I8, I16, I32, I64, Value
from trainkit.kernels.simd.vector import LANES, WORDS, as_vector, broadcast, call_llvm

AHEAD = 2048  # how many values ahead a pass over memory should `prefetch`

# AVX2 masks only 32-bit values, and AMD's masked stores are slow. Without the instruction, LLVM goes lane by lane.
_MASKS_ARE_FREE = INSTRUCTION_SET == "avx512"
_MASKED_LOADS = {"avx512": (FLOAT, I16, I8), "avx2": (FLOAT,)}.get(INSTRUCTION_SET, ())


def vector_address(builder: Any, pointer: Value, index: Value) -> Value:
    return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(pointer.type.pointee, LANES).as_pointer())


def _first_lanes(b: Any, count: Value) -> Value:
    limit = b.trunc(b.select(b.icmp_signed(">=", count, I64(LANES)), I64(LANES), count), I32)
    return b.icmp_signed("<", WORDS(list(range(LANES))), broadcast(b, limit))


def _pieces(b: Any, address: Value, count: Value, sizes: Iterable[int]) -> Iterator[tuple[int, Value]]:
    """Part of a vector is runs of 8, 4, 2 and 1 values. What is emitted for each runs only if `count` has it."""
    element = address.type.pointee.element
    count = b.select(b.icmp_signed("<", count, I64(0)), I64(0), count)
    for size in sizes:
        with b.if_then(b.icmp_signed("!=", b.and_(count, I64(size)), I64(0))):
            start = b.gep(b.bitcast(address, element.as_pointer()), [b.and_(count, I64(-2 * size))])
            yield size, b.bitcast(start, ir.VectorType(element, size).as_pointer())


def _lanes(b: Any, first: Value, second: Value, numbers: Sequence[int]) -> Value:
    return b.shuffle_vector(first, second, ir.VectorType(I32, len(numbers))(list(numbers)))


def _load_part(b: Any, name: str, address: Value, count: Value) -> Value:
    stored = address.type.pointee
    if stored.element in _MASKED_LOADS:
        mask = _first_lanes(b, count)
        return call_llvm(b, f"llvm.masked.load.{name}.p0", stored, address, I32(1), mask, stored(None))
    later = cgutils.alloca_once_value(b, stored(None))
    for size, piece in _pieces(b, address, count, (1, 2, 4, 8)):
        run = b.load(piece, align=1)
        widened = _lanes(b, run, run, [lane % size for lane in range(LANES)])
        b.store(_lanes(b, widened, b.load(later), [*range(size), *range(LANES, 2 * LANES - size)]), later)
    return b.load(later)


def _store_part(b: Any, name: str, address: Value, count: Value, value: Value) -> None:
    if _MASKS_ARE_FREE:
        call_llvm(b, f"llvm.masked.store.{name}.p0", ir.VoidType(), value, address, I32(1), _first_lanes(b, count))
        return
    rest = cgutils.alloca_once_value(b, value)
    for size, piece in _pieces(b, address, count, (8, 4, 2, 1)):
        left = b.load(rest)
        b.store(_lanes(b, left, left, range(size)), piece, align=1)
        b.store(_lanes(b, left, left, [size + lane % size for lane in range(LANES)]), rest)


def _whole_or_part(b: Any, count: Value, whole: Callable[[], Any], part: Callable[[], Any]) -> None:
    if _MASKS_ARE_FREE:
        part()
        return
    with b.if_else(b.icmp_signed(">=", count, I64(LANES)), likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            part()


def emit_load(b: Any, kind: Any, pointer: Value, index: Value, count: Value) -> Value:
    name, widen, _ = FORMATS[kind.element]
    address = vector_address(b, pointer, index)
    result = cgutils.alloca_once(b, address.type.pointee)
    _whole_or_part(
        b,
        count,
        lambda: b.store(b.load(address, align=1), result),
        lambda: b.store(_load_part(b, name, address, count), result),
    )
    return widen(b, b.load(result))


def emit_store(b: Any, kind: Any, pointer: Value, index: Value, count: Value, vector: Value) -> None:
    name, _, narrow = FORMATS[kind.element]
    address, value = vector_address(b, pointer, index), narrow(b, vector)
    _whole_or_part(
        b, count, lambda: b.store(value, address, align=1), lambda: _store_part(b, name, address, count, value)
    )


@intrinsic
def load(typing: Any, pointer: Any, index: Any, count: Any) -> Any:
    """The vector at pointer[index]. If `count` is under 16, only that many values are read; the rest are 0."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        return emit_load(builder, pointer, *args)

    return types.vector(pointer, types.int64, types.int64), emit


@intrinsic
def store(typing: Any, pointer: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write the vector at pointer[index]: all of it, or its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        emit_store(builder, pointer, args[0], args[1], args[2], args[3])

    return types.void(pointer, types.int64, types.int64, types.vector), emit


def emit_prefetch(b: Any, address: Value) -> None:
    for_reading, into_second_level, of_data = I32(0), I32(2), I32(1)
    address = b.bitcast(address, FLOAT.as_pointer())
    call_llvm(b, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_second_level, of_data)


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    """Start fetching pointer[index] into the cache, and go on meanwhile. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        emit_prefetch(builder, builder.gep(args[0], [args[1]]))

    return types.void(pointer, types.int64), emit


@intrinsic
def load_each(typing: Any, operands: Any, index: Any, count: Any) -> Any:
    """A vector for each item of a tuple: loaded, and fetched ahead, if it is a pointer; repeated if it is a number."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        for kind, value in zip(operands, cgutils.unpack_tuple(builder, args[0]), strict=True):
            if isinstance(kind, types.Pointer):
                emit_prefetch(builder, builder.gep(value, [builder.add(args[1], I64(AHEAD))]))
        vectors = [
            emit_load(builder, kind, value, args[1], args[2])
            if isinstance(kind, types.Pointer)
            else as_vector(context, builder, value, kind)
            for kind, value in zip(operands, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(types.vector, len(operands))(operands, types.int64, types.int64), emit


def _transposed(b: Any, rows: list[Value]) -> list[Value]:
    """Squares of 4 x 4 are transposed, then change places, as shuffles within four lanes are the cheap ones."""
    for _ in range(2):
        zipped = [[i // 4 * 4 + half + i % 4 // 2 + i % 2 * LANES for i in range(LANES)] for half in (0, 2)]
        firsts = [i // 4 * 4 + i % 4 // 2 for i in range(LANES)]
        rows = [_lanes(b, rows[first], rows[first + 2], zipped[i % 2]) for i, first in enumerate(firsts)]
    for bit in 4, 8:
        swapped = {own: [i & ~bit | own | (LANES if i & bit else 0) for i in range(LANES)] for own in (0, bit)}
        rows = [_lanes(b, rows[i & ~bit], rows[i | bit], swapped[i & bit]) for i in range(LANES)]
    return rows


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
        for j, vector in enumerate(_transposed(b, block)):
            emit_store(b, target, to_pointer, *line(j, column_count, to_step, to_count), vector)

    return types.void(source, types.int64, types.int64, types.int64, target, types.int64, types.int64), emit
