"""Philox4x32-10 (Salmon and others, 2011): 128 random bits as a pure function of a key and a counter."""

from typing import Any

from llvmlite import ir

from trainkit.kernels.simd.deferred import intrinsic, types
from trainkit.kernels.simd.pointer import I32, I64, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, WORDS, broadcast

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW_HALF = 0xFFFFFFFF


def _emit_philox(b: Any, key: Value, stream: Value, position: Value) -> list[Value]:
    """Four 32-bit words, each held in 64 bits. The arguments are all scalars or all vectors."""

    def constant(number: int) -> Value:
        return key.type([number] * LANES) if isinstance(key.type, ir.VectorType) else key.type(number)

    def halves(value: Value) -> tuple[Value, Value]:
        return b.and_(value, constant(_LOW_HALF)), b.lshr(value, constant(32))

    words, keys = [*halves(position), *halves(stream)], list(halves(key))
    for _ in range(10):
        low0, high0 = halves(b.mul(words[0], constant(_MULTIPLIERS[0])))
        low2, high2 = halves(b.mul(words[2], constant(_MULTIPLIERS[1])))
        words = [b.xor(b.xor(high2, words[1]), keys[0]), low2, b.xor(b.xor(high0, words[3]), keys[1]), low0]
        keys = [halves(b.add(half, constant(step)))[0] for half, step in zip(keys, _KEY_STEPS, strict=True)]
    return words


@intrinsic
def random_bits(typing: Any, key: Any, stream: Any, position: Any) -> Any:
    """The first 64 bits of the block at `position`."""

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        words = _emit_philox(builder, *args)
        return builder.or_(words[0], builder.shl(words[1], I64(32)))

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def random_vectors(typing: Any, key: Any, stream: Any, position: Any) -> Any:
    """Four vectors uniform in [0, 1). Lane i of vector j is word j of the block at `position` + i."""

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> Value:
        keys, streams, first = (broadcast(b, arg) for arg in args)
        vectors = []
        for word in _emit_philox(b, keys, streams, b.add(first, first.type(list(range(LANES))))):
            top_bits = b.lshr(b.trunc(word, WORDS), broadcast(b, I32(8)))
            vectors.append(b.fmul(b.sitofp(top_bits, FLOATS), FLOATS([2.0**-24] * LANES)))
        return context.make_tuple(b, signature.return_type, vectors)

    return types.UniTuple(types.vector, 4)(types.int64, types.int64, types.int64), emit
