"""The stored dtypes: how each is widened to float32, and how float32 is rounded to it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from trainkit.kernels.simd.cpu import CONVERTS_FLOAT16
from trainkit.kernels.simd.deferred import intrinsic, types
from trainkit.kernels.simd.pointer import I8, I16, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, WORDS, call_llvm

_BYTES, _SHORTS, _HALVES = (ir.VectorType(element, LANES) for element in (I8, I16, ir.HalfType()))

# With no smaller bfloat16 operands, no sum of products is subnormal. The dot-product instruction would flush those.
_SMALLEST_OPERAND = 2.0**-56


def _words(value: int) -> Value:
    return WORDS([value] * LANES)


def _floats(value: float) -> Value:
    return FLOATS([value] * LANES)


def _magnitude(b: Any, x: Value) -> Value:
    return call_llvm(b, "llvm.fabs.v16f32", FLOATS, x)


def _rounding_away(b: Any, bits: Value, dropped: int) -> Value:
    """Add what makes cutting off the `dropped` lowest bits round to the nearest, and to even at a tie."""
    odd = b.and_(b.lshr(bits, _words(dropped)), _words(1))
    return b.add(b.add(bits, _words((1 << dropped - 1) - 1)), odd)


def _widen_float16(b: Any, stored: Value) -> Value:
    if CONVERTS_FLOAT16:
        return b.fpext(b.bitcast(stored, _HALVES), FLOATS)
    bits = b.zext(stored, WORDS)
    size = b.and_(bits, _words(0x7FFF))
    scaled = b.bitcast(b.fmul(b.bitcast(b.shl(size, _words(13)), FLOATS), _floats(2.0**112)), WORDS)
    special = b.select(b.icmp_unsigned(">=", size, _words(0x7C00)), _words(0x7F800000), _words(0))
    return b.bitcast(b.or_(b.or_(scaled, special), b.shl(b.xor(bits, size), _words(16))), FLOATS)


def _narrow_float16(b: Any, x: Value) -> Value:
    if CONVERTS_FLOAT16:
        return b.bitcast(b.fptrunc(x, _HALVES), _SHORTS)
    size = _magnitude(b, x)
    normal = b.lshr(_rounding_away(b, b.sub(b.bitcast(size, WORDS), _words(112 << 23)), 13), _words(13))
    # Beside 0.5, a float32's last place is 2**-24, as a subnormal float16's is.
    subnormal = b.sub(b.bitcast(b.fadd(size, _floats(0.5)), WORDS), _words(0x3F000000))
    bits = b.select(b.fcmp_ordered("<", size, _floats(2.0**-14)), subnormal, normal)
    bits = b.select(b.fcmp_ordered(">=", size, _floats(65536.0)), _words(0x7C00), bits)
    bits = b.select(b.fcmp_unordered("uno", x, x), _words(0x7E00), bits)
    return b.trunc(b.or_(bits, b.and_(b.lshr(b.bitcast(x, WORDS), _words(16)), _words(0x8000))), _SHORTS)


def _upper_half(b: Any, x: Value, bits: Value) -> Value:
    """The bfloat16 in `bits`, as a float32. Where x is NaN it is NaN, whatever rounding did to its bits."""
    kept = b.and_(bits, _words(-1 << 16))
    return b.bitcast(b.select(b.fcmp_unordered("uno", x, x), _words(0x7FC00000), kept), FLOATS)


def _round_bfloat16(b: Any, x: Value) -> Value:
    return _upper_half(b, x, _rounding_away(b, b.bitcast(x, WORDS), 16))


def _narrow_bfloat16(b: Any, x: Value) -> Value:
    return b.trunc(b.lshr(b.bitcast(_round_bfloat16(b, x), WORDS), _words(16)), _SHORTS)


class Format(NamedTuple):
    llvm_name: str
    widen: Callable[[Any, Value], Value]
    narrow: Callable[[Any, Value], Value]


FORMATS = {
    "float32": Format("v16f32", lambda b, x: x, lambda b, x: x),
    "float16": Format("v16i16", _widen_float16, _narrow_float16),
    "bfloat16": Format("v16i16", lambda b, x: b.bitcast(b.shl(b.zext(x, WORDS), _words(16)), FLOATS), _narrow_bfloat16),
    "uint8": Format("v16i8", lambda b, x: b.uitofp(x, FLOATS), lambda b, x: b.trunc(b.fptosi(x, WORDS), _BYTES)),
    "uint32": Format("v16f32", lambda b, x: x, lambda b, x: x),  # two bfloat16 values, see `paired`
}


def _emit_rounded(b: Any, like: Any, x: Value) -> Value:
    stored = FORMATS[like.element]
    return _round_bfloat16(b, x) if like.element == "bfloat16" else stored.widen(b, stored.narrow(b, x))


@intrinsic
def rounded_as(typing: Any, like: Any, x: Any) -> Any:
    """What x would be, had it been stored in the array `like`."""
    return types.vector(like, types.vector), lambda context, b, signature, args: _emit_rounded(b, like, args[1])


@intrinsic
def as_operand(typing: Any, like: Any, x: Any) -> Any:
    """A value of `like`'s dtype, as a product takes it."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> Value:
        if like.element != "bfloat16":
            return args[1]
        return b.select(b.fcmp_ordered("<", _magnitude(b, args[1]), _floats(_SMALLEST_OPERAND)), _floats(0), args[1])

    return types.vector(like, types.vector), emit


@intrinsic
def paired(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors of bfloat16 values in one. The dot-product instruction adds the upper half's product first."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> Value:
        upper, lower = (b.bitcast(arg, WORDS) for arg in args)
        return b.bitcast(b.or_(upper, b.lshr(lower, _words(16))), FLOATS)

    return types.vector(types.vector, types.vector), emit


@intrinsic
def evens_and_odds(typing: Any, low: Any, high: Any) -> Any:
    """Of 32 values, those at even places and those at odd places."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> Value:
        halves = [b.shuffle_vector(*args, WORDS(list(range(start, 2 * LANES, 2)))) for start in (0, 1)]
        return context.make_tuple(b, signature.return_type, halves)

    return types.UniTuple(types.vector, 2)(types.vector, types.vector), emit


@intrinsic
def round_at_random(typing: Any, x: Any, uniform: Any) -> Any:
    """One of the two nearest bfloat16 values, with such odds that the mean is x."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> Value:
        noise = b.fptosi(b.fmul(args[1], _floats(65536.0)), WORDS)
        return _upper_half(b, args[0], b.add(b.bitcast(args[0], WORDS), noise))

    return types.vector(types.vector, types.vector), emit


def _holds(*elements: str) -> Any:
    @intrinsic
    def holds(typing: Any, array: Any) -> Any:
        answer = ir.IntType(1)(array.element in elements)
        return types.boolean(array), lambda context, builder, signature, args: answer

    return holds


# Both are known when a kernel is compiled, so a branch on them costs nothing.
is_narrow, holds_pairs = _holds("float16", "bfloat16"), _holds("uint32")
