"""A small matrix product for use inside kernels, on operands that are read where they lie.

Attention and the recurrent layers multiply many small matrices between steps of other work, so they cannot launch a
`Product` for each.
"""

import itertools
from typing import Any

from llvmlite import ir

from trainkit.kernels.simd.access import vector_address
from trainkit.kernels.simd.cpu import TILE_HEIGHTS
from trainkit.kernels.simd.deferred import cgutils, intrinsic, types
from trainkit.kernels.simd.pointer import FLOAT, I64, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, broadcast, emit_fma

BAND = 2 * LANES  # the most columns of one call
_NAME = "trainkit_multiply_band"
_TALL = TILE_HEIGHTS[0]
_HEIGHTS = sorted({2, min(4, _TALL), _TALL})
_HOLDS_A_BAND = len(TILE_HEIGHTS) > 1  # whether the registers hold a tile that is two vectors wide


def _emit_tile(b: Any, args: list[Value], top: Value, height: int, left: Value, vectors: int) -> None:
    a, row_step, term_step, rows, depth, right, right_step, _, c, c_step, adds = args
    last = b.sub(rows, I64(1))
    # At the bottom edge, spare rows repeat the last one, and write the same values over it.
    numbers = [b.add(top, I64(i)) for i in range(height)]
    numbers = [b.select(b.icmp_signed("<", number, last), number, last) for number in numbers]
    starts = [b.gep(a, [b.mul(number, row_step)]) for number in numbers]
    columns = [b.add(left, I64(j * LANES)) for j in range(vectors)]
    sums = {(i, j): cgutils.alloca_once_value(b, FLOATS(None)) for i in range(height) for j in range(vectors)}
    with cgutils.for_range(b, depth) as term:
        line, along = b.gep(right, [b.mul(term.index, right_step)]), b.mul(term.index, term_step)
        factors = [b.load(vector_address(b, line, column), align=4) for column in columns]
        for i, start in enumerate(starts):
            value = broadcast(b, b.load(b.gep(start, [along])))
            for j, factor in enumerate(factors):
                b.store(emit_fma(b, value, factor, b.load(sums[i, j])), sums[i, j])
    out = {(i, j): vector_address(b, c, b.add(b.mul(numbers[i], c_step), columns[j])) for i, j in sums}
    with b.if_then(adds):
        for cell, total in sums.items():
            b.store(b.fadd(b.load(out[cell], align=4), b.load(total)), total)
    for cell, total in sums.items():
        b.store(b.load(total), out[cell], align=4)


def _emit_column(b: Any, args: list[Value], left: Value, vectors: int) -> None:
    """Emit tall tiles down the rows, and for the last rows the shortest tile that holds them."""
    rows = args[3]
    with cgutils.for_range_slice(b, I64(0), rows, I64(_TALL)) as (top, _):
        remaining = b.sub(rows, top)
        wanted = b.select(b.icmp_signed("<", remaining, I64(_TALL)), remaining, I64(_TALL))
        for shorter, height in itertools.pairwise([0, *_HEIGHTS]):
            fits = b.icmp_signed(">", wanted, I64(shorter)), b.icmp_signed("<=", wanted, I64(height))
            with b.if_then(b.and_(*fits)):
                _emit_tile(b, args, top, height, left, vectors)


def _function_in(module: Any) -> Any:
    """Return the product as a function of its own, so that a kernel with many calls compiles it once."""
    if _NAME in module.globals:
        return module.globals[_NAME]
    floats = FLOAT.as_pointer()
    kinds = [floats, I64, I64, I64, I64, floats, I64, I64, floats, I64, ir.IntType(1)]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), _NAME)
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    function.attributes.add("optsize")
    b, args = ir.IRBuilder(function.append_basic_block()), list(function.args)
    columns = args[7]
    if _HOLDS_A_BAND:
        with b.if_then(b.icmp_signed(">", columns, I64(LANES))):
            _emit_column(b, args, I64(0), 2)
            b.ret_void()
    with cgutils.for_range_slice(b, I64(0), columns, I64(LANES)) as (left, _):
        _emit_column(b, args, left, 1)
    b.ret_void()
    return function


@intrinsic
def multiply_band(
    typing: Any,
    a: Any,
    row_step: Any,
    term_step: Any,
    rows: Any,
    depth: Any,
    b: Any,
    b_step: Any,
    columns: Any,
    c: Any,
    c_step: Any,
    adds: Any,
) -> Any:
    """c[i * c_step + j] = the sum over k < depth of a[i * row_step + k * term_step] * b[k * b_step + j].

    Each sum is one chain of fused multiply-adds in the order of k. If `adds`, it is then added to c's old value.
    `columns` is at most BAND, and b and c must have room for it in whole vectors. All three are float32.
    """

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        builder.call(_function_in(builder.module), args)

    floats, size = types.Pointer("float32"), types.int64
    return types.void(floats, size, size, size, size, floats, size, size, floats, size, types.boolean), emit
