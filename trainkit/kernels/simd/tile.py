"""The register tile: the inner loop of every matrix product and convolution."""

from typing import Any

from llvmlite import ir

from trainkit.kernels.simd.access import emit_prefetch, vector_address
from trainkit.kernels.simd.cpu import HALF_TILE_HEIGHT, TILE_HEIGHTS
from trainkit.kernels.simd.deferred import cgutils, intrinsic, types
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import FLOAT, I64, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, WORDS, broadcast, call_llvm, emit_fma

PANEL_WIDTH = LANES * len(TILE_HEIGHTS)
STRIP_HEIGHT = 24  # a multiple of every tile height
SET, ADD, CONTINUE = range(3)  # an old sum is dropped, added to the new one, or the start of its chain

# (rows, vectors, lanes of each), the narrowest first.
_TILES = [(HALF_TILE_HEIGHT, 1, LANES // 2)] if HALF_TILE_HEIGHT else []
_TILES += [(height, vectors, LANES) for vectors, height in enumerate(TILE_HEIGHTS, start=1)]
_NARROWEST_HEIGHT, _WIDEST_HEIGHT = _TILES[0][0], _TILES[-1][0]
_SHORT_HEIGHT = 4  # of a last tile of the full width, where the rows left over are so few


class _BFloat(ir.Type):
    """llvmlite has no type for it."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


def _emit_pair_products(b: Any, left: Value, right: Value, total: Value) -> Value:
    operands = (b.bitcast(vector, ir.VectorType(_BFloat(), 2 * LANES)) for vector in (left, right))
    return call_llvm(b, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, *operands)


def _emit_tiles(b: Any, tile: tuple[int, int, int], span: tuple[Value, Value], multiply_add: Any, args: Any) -> None:
    """Emit the tiles of this shape that cover a span of the rows."""
    height, vectors, lanes = tile
    a, rows, _, taps, depth, panel, _, c, how, ahead = args
    first_fetched, fetch_step = cgutils.unpack_tuple(b, ahead)
    next_line, kind = cgutils.alloca_once_value(b, first_fetched), ir.VectorType(FLOAT, lanes)
    cells = [(i, j) for i in range(height) for j in range(vectors)]
    sums = {cell: cgutils.alloca_once(b, kind) for cell in cells}

    def read(address: Value) -> Value:
        return b.load(b.bitcast(address, kind.as_pointer()), align=4)

    with cgutils.for_range_slice(b, *span, I64(height)) as (top, _):
        starts = [b.gep(a, [b.load(b.gep(b.gep(rows, [top]), [I64(i)]))]) for i in range(height)]
        for cell in cells:
            b.store(kind(None), sums[cell])
        corner = b.gep(c, [b.mul(top, I64(vectors * LANES))])
        out = {(i, j): vector_address(b, corner, I64((i * vectors + j) * LANES)) for i, j in cells}
        with b.if_then(b.icmp_signed("==", how, I64(CONTINUE))):
            for cell in cells:
                b.store(read(out[cell]), sums[cell])
        with b.if_then(b.icmp_signed("==", how, I64(ADD))), cgutils.for_range(b, I64(len(cells))) as cell:
            emit_prefetch(b, b.gep(corner, [b.mul(cell.index, I64(LANES))]))
        with cgutils.for_range(b, depth) as loop:
            tap, panel_row = b.load(b.gep(taps, [loop.index])), b.gep(panel, [b.mul(loop.index, I64(vectors * LANES))])
            emit_prefetch(b, b.load(next_line))
            b.store(b.gep(b.load(next_line), [fetch_step]), next_line)
            right = [read(b.gep(panel_row, [I64(j * LANES)])) for j in range(vectors)]
            for i in range(height):
                left = broadcast(b, b.load(b.gep(starts[i], [tap])), lanes)
                for j in range(vectors):
                    b.store(multiply_add(b, left, right[j], b.load(sums[i, j])), sums[i, j])
        with b.if_then(b.icmp_signed("==", how, I64(ADD))):
            for cell in cells:
                b.store(b.fadd(read(out[cell]), b.load(sums[cell])), sums[cell])
        for cell in cells:
            b.store(b.shuffle_vector(b.load(sums[cell]), kind(None), WORDS(list(range(LANES)))), out[cell], align=4)


@intrinsic
def multiply_panel(
    typing: Any,
    a: Any,
    rows: Any,
    row_count: Any,
    taps: Any,
    depth: Any,
    panel: Any,
    columns: Any,
    c: Any,
    how: Any,
    ahead: Any,
) -> Any:
    """c[i * width + j] = the sum over k < depth of a[rows[i] + taps[k]] * panel[k * width + j].

    Each sum is one chain of fused multiply-adds in the order of k. `how` says what becomes of c's old value.
    `width` is `columns`, at most PANEL_WIDTH, in whole vectors. `rows` and c go on to a multiple of STRIP_HEIGHT.
    If `a` holds pairs of bfloat16, so does the panel. `ahead` is an address and a step: with each of its terms, each
    tile fetches that address into the cache, and moves it on by the step.
    """

    def emit(context: Any, builder: Any, signature: Any, args: list[Value]) -> None:
        multiply_add, fewest = _emit_pair_products if a.element == "uint32" else emit_fma, 0
        for height, vectors, lanes in _TILES:
            most = vectors * lanes
            fits = builder.icmp_signed(">", args[6], I64(fewest)), builder.icmp_signed("<=", args[6], I64(most))
            with builder.if_then(builder.and_(*fits)):
                end = args[2]
                if most == PANEL_WIDTH and height > _SHORT_HEIGHT:
                    left_over = builder.urem(end, I64(height))
                    is_short = builder.icmp_signed("<=", left_over, I64(_SHORT_HEIGHT))
                    end = builder.sub(end, builder.select(is_short, left_over, I64(0)))
                    _emit_tiles(builder, (_SHORT_HEIGHT, vectors, lanes), (end, args[2]), multiply_add, args)
                _emit_tiles(builder, (height, vectors, lanes), (I64(0), end), multiply_add, args)
            fewest = most

    size = types.int64
    return types.void(a, rows, size, taps, size, panel, size, c, size, ahead), emit


@inline
def tile_count(rows: int, columns: int) -> int:
    """About how many tiles `multiply_panel` takes for so many rows of the first panel."""
    height = _WIDEST_HEIGHT if columns > PANEL_WIDTH - LANES else _NARROWEST_HEIGHT
    return (rows + height - 1) // height


@inline
def whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES
