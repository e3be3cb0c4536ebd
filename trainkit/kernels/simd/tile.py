"""The register tile: the inner loop of every matrix product and convolution."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trainkit.kernels.simd.access import vector_address
from trainkit.kernels.simd.cpu import TILE_HEIGHTS
from trainkit.kernels.simd.pointer import I64, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, broadcast, emit_fma

PANEL_WIDTH = LANES * len(TILE_HEIGHTS)
STRIP_HEIGHT = 24  # a multiple of every tile height


def _emit_tiles(b: Any, height: int, vectors: int, args: list[Value]) -> None:
    a, rows, row_count, taps, depth, panel, panel_step, _, c, c_step, add = args
    cells = [(i, j) for i in range(height) for j in range(vectors)]
    sums = {cell: cgutils.alloca_once(b, FLOATS) for cell in cells}
    last_row = b.sub(row_count, I64(1))
    with cgutils.for_range_slice(b, I64(0), row_count, I64(height)) as (top, _):
        indices = [b.add(top, I64(i)) for i in range(height)]
        # At the bottom edge, the tile's spare rows repeat the last one.
        clamped = [b.select(b.icmp_signed("<", index, last_row), index, last_row) for index in indices]
        starts = [b.gep(a, [b.load(b.gep(rows, [index]))]) for index in clamped]
        for cell in cells:
            b.store(FLOATS(None), sums[cell])
        with cgutils.for_range(b, depth) as loop:
            tap, panel_row = b.load(b.gep(taps, [loop.index])), b.gep(panel, [b.mul(loop.index, panel_step)])
            right = [b.load(vector_address(b, panel_row, I64(j * LANES)), align=4) for j in range(vectors)]
            for i in range(height):
                left = broadcast(b, b.load(b.gep(starts[i], [tap])))
                for j in range(vectors):
                    b.store(emit_fma(b, left, right[j], b.load(sums[i, j])), sums[i, j])
        out = {(i, j): vector_address(b, c, b.add(b.mul(indices[i], c_step), I64(j * LANES))) for i, j in cells}
        with b.if_then(add):
            for cell in cells:
                b.store(b.fadd(b.load(out[cell], align=4), b.load(sums[cell])), sums[cell])
        for cell in cells:
            b.store(b.load(sums[cell]), out[cell], align=4)


@intrinsic
def multiply_panel(
    typing: Any,
    a: Any,
    rows: Any,
    row_count: Any,
    taps: Any,
    depth: Any,
    panel: Any,
    panel_step: Any,
    width: Any,
    c: Any,
    c_step: Any,
    add: Any,
) -> Any:
    """c[i * c_step + j] = the sum over k < depth of a[rows[i] + taps[k]] * panel[k * panel_step + j].

    Each sum is one chain of fused multiply-adds in the order of k; with `add`, c's old value is then added.
    `width` is a multiple of 16 up to PANEL_WIDTH, and c has room for `row_count` rounded up to STRIP_HEIGHT.
    """

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        for vectors, height in enumerate(TILE_HEIGHTS, start=1):
            with builder.if_then(builder.icmp_signed("==", args[7], I64(vectors * LANES))):
                _emit_tiles(builder, height, vectors, args)

    size = types.int64
    return types.void(a, rows, size, taps, size, panel, size, size, c, size, types.boolean), emit
