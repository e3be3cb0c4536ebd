"""The kernels of `Product`. Each works through a table of blocks of outputs."""

from trainkit.kernels import operands
from trainkit.kernels.epilogue import Epilogue, channel_terms, finish
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.simd.access import load, prefetch, store, transpose_block
from trainkit.kernels.simd.formats import as_operand, holds_pairs, is_narrow, rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.tile import (
    ADD,
    PANEL_WIDTH,
    SET,
    STRIP_HEIGHT,
    multiply_panel,
    tile_count,
    whole_vectors,
)
from trainkit.kernels.simd.vector import LANES, fma, splat

CHUNK = 256
# With a chunk of b, a block's sums stay in the second-level cache, which tends to be smaller beside narrow registers.
BLOCK_ROWS, BLOCK_COLUMNS = 384, min(256, 8 * PANEL_WIDTH)
STREAMED_ROWS, STREAMED_COLUMNS = 2, 4096  # so few rows do not repay packing b
FIELDS = 10
_ROWS_PACKED_TOGETHER = 8


@inline
def _block(blocks: Array, index: int) -> tuple[int, int, int, int, int, int, int, int, int, int]:
    """Offsets into a, b, c and the bias; then the first and the count of rows, of taps and of columns."""
    at = blocks + index * FIELDS
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9]


@inline
def _place_in_panels(row: int, column: int, depth: int, columns: int) -> tuple[int, int]:
    """Return where a value of b lies once it is packed, and the width of its panel."""
    left = column // PANEL_WIDTH * PANEL_WIDTH
    width = min(PANEL_WIDTH, whole_vectors(columns - left))
    return left * depth + row * width + column - left, width


@inline
def _pack(b: Array, taps: Array, depth: int, columns: int, panels: Array) -> None:
    """Lay a chunk of b out as panels: the one for column j starts at j * depth, with its rows adjacent."""
    for top in range(0, depth, _ROWS_PACKED_TOGETHER):
        ahead = taps[min(top + _ROWS_PACKED_TOGETHER, depth - 1)] - taps[top]
        for j in range(0, columns, LANES):
            at, width = _place_in_panels(0, j, depth, columns)
            for k in range(top, min(top + _ROWS_PACKED_TOGETHER, depth)):
                prefetch(b, taps[k] + j + ahead)
                store(panels, at + k * width, LANES, load(b, taps[k] + j, columns - j))


@inline
def _pack_transposed(b: Array, taps: Array, depth: int, step: int, columns: int, panels: Array) -> None:
    """Do as `_pack` does, where b's columns lie `step` apart. Runs of adjacent taps are transposed together."""
    for j in range(0, columns, LANES):
        k = 0
        while k < depth:
            run = 1
            while run < LANES and k + run < depth and taps[k + run] == taps[k] + run:
                run += 1
            for later in range(j + LANES, min(j + 2 * LANES, columns)):
                prefetch(b, taps[k] + later * step)
            at, width = _place_in_panels(k, j, depth, columns)
            transpose_block(b + (taps[k] + j * step), step, columns - j, run, panels + at, width, LANES)
            k += run


@inline
def _fetching_step(span: int, rows: int, words: int, columns: int) -> int:
    """Return the step at which tiles fetch as long a span of a as they read, or 0 if they read little of that span."""
    turns = words * tile_count(rows, columns) * ((columns + PANEL_WIDTH - 1) // PANEL_WIDTH)
    step = (span + span // 8) // max(turns, 1) + 1
    return step if 0 < step <= 2 * LANES else 0


@inline
def _stream_row(
    a: Array, a_taps: Array, b: Array, b_taps: Array, like: Array, taps: int, columns: int, sums: Array
) -> None:
    """One row's sums, reading b as it lies, two of its rows at a time."""
    chain = sums + STREAMED_COLUMNS
    for j in range(0, columns, LANES):
        store(sums, j, LANES, splat(0))
        store(chain, j, LANES, splat(0))
    for k in range(0, taps, 2):
        after = min(k + 1, taps - 1)
        first, second = a[a_taps[k]], a[a_taps[after]]
        ahead = b_taps[min(k + 2, taps - 1)] - b_taps[k]
        for j in range(0, columns, LANES):
            prefetch(b, b_taps[k] + j + ahead)
            prefetch(b, b_taps[after] + j + ahead)
            upper, lower = load(b, b_taps[k] + j, columns - j), load(b, b_taps[after] + j, columns - j)
            total = fma(first, as_operand(like, rounded_as(like, upper)), load(chain, j, LANES))
            store(
                chain, j, LANES, fma(second, as_operand(like, rounded_as(like, lower)), total) if after > k else total
            )
        for j in range(0, columns if (k + 2) % CHUNK == 0 or k + 2 >= taps else 0, LANES):
            store(sums, j, LANES, load(sums, j, LANES) + load(chain, j, LANES))
            store(chain, j, LANES, splat(0))


@inline
def _write(
    sums: Array,
    rows: Array,
    height: int,
    columns: int,
    c: Array,
    huge: bool,
    corner: int,
    epilogue: Epilogue,
    channel: int,
) -> None:
    width = whole_vectors(columns)
    for j in range(0, columns, LANES):
        terms = channel_terms(epilogue, channel + j, columns - j)
        for i in range(height):
            finish(epilogue, terms, load(sums, i * width + j, LANES), c, corner + rows[i] + j, columns - j, huge)


@kernel
def multiply(
    task: Task,
    blocks: Array,
    block_count: int,
    a: Array,
    like: Array,
    b: Array,
    c: Array,
    bias: Array,
    means: Array,
    scales: Array,
    shifts: Array,
    residual: Array,
    rectifier: Array,
    a_rows: Array,
    c_rows: Array,
    a_taps: Array,
    b_taps: Array,
    b_step: int,
    huge: bool,
) -> None:
    epilogue = Epilogue(bias, means, scales, shifts, residual, rectifier)
    panels, all_sums = task.scratch, task.scratch + CHUNK * BLOCK_COLUMNS
    terms = 2 if holds_pairs(a) else 1
    for index in share(task, block_count):
        a0, b0, c0, bias0, first_row, rows, first_tap, taps, _, columns = _block(blocks, index)
        if columns > BLOCK_COLUMNS:
            for i in range(first_row, first_row + rows):
                left, right = a + (a0 + a_rows[i]), b + b0
                _stream_row(left, a_taps + first_tap, right, b_taps + first_tap, like, taps, columns, all_sums)
                _write(all_sums, c_rows + i, 1, columns, c, huge, c0, epilogue, bias0)
            continue
        for k in range(0, max(taps, 1), CHUNK):
            depth, chunk = min(CHUNK, taps - k), a_taps + (first_tap + k) // terms
            if b_step == 1:
                _pack(b + b0, b_taps + (first_tap + k), depth, columns, panels)
            else:
                _pack_transposed(b + b0, b_taps + (first_tap + k), depth, b_step, columns, panels)
            if is_narrow(like):
                operands.round_panels(panels, depth, whole_vectors(columns), like, terms)
            words, how = depth // terms, ADD if k else SET
            # What follows in memory is likely read next: a's next strip or, if a lies transposed, its next chunk.
            is_transposed = a_rows[first_row + 1] - a_rows[first_row] <= 1
            last_tap, span = (chunk[words - 1], chunk[words - 1] - chunk[0]) if words else (0, 0)
            coming, step = a_rows[first_row + max(rows - 1, 0)] + last_tap, _fetching_step(span, rows, words, columns)
            for top in range(0, rows, STRIP_HEIGHT):
                height, strip = min(STRIP_HEIGHT, rows - top), first_row + top
                if not is_transposed:
                    last_row = a_rows[strip + height - 1]
                    coming, step = last_row + last_tap, _fetching_step(last_row - a_rows[strip], height, words, columns)
                for j in range(0, columns, PANEL_WIDTH):
                    count, panel = min(PANEL_WIDTH, columns - j), panels + j * depth
                    sums = all_sums + (top * BLOCK_COLUMNS + j * STRIP_HEIGHT if taps > CHUNK else 0)
                    ahead = a + (a0 + coming), step
                    coming += step * words * tile_count(height, columns)
                    multiply_panel(a + a0, a_rows + strip, height, chunk, words, panel, count, sums, how, ahead)
                    if k + CHUNK >= taps:
                        _write(sums, c_rows + strip, height, count, c, huge, c0 + j, epilogue, bias0 + j)


@kernel
def multiply_lanewise(
    task: Task,
    blocks: Array,
    block_count: int,
    a: Array,
    like: Array,
    b: Array,
    c: Array,
    bias: Array,
    means: Array,
    scales: Array,
    shifts: Array,
    residual: Array,
    rectifier: Array,
    a_rows: Array,
    c_rows: Array,
    a_taps: Array,
    b_taps: Array,
    b_step: int,
    huge: bool,
) -> None:
    epilogue = Epilogue(bias, means, scales, shifts, residual, rectifier)
    for index in share(task, block_count):
        a0, b0, c0, bias0, first_row, rows, first_tap, taps, first_column, columns = _block(blocks, index)
        for k0 in range(0, max(taps, 1), CHUNK):
            for top in range(0, rows, 4):  # four rows share each load of b, and hide each other's latency
                at, last = a_rows + (first_row + top), min(3, rows - 1 - top)
                starts = at[0], at[min(1, last)], at[min(2, last)], at[last]
                for j in range(0, columns, LANES):
                    count, s0, s1, s2, s3 = columns - j, splat(0), splat(0), splat(0), splat(0)
                    for k in range(first_tap + k0, first_tap + min(k0 + CHUNK, taps)):
                        factor = rounded_as(like, load(b, b0 + b_taps[k] + j, count))
                        source = a + (a0 + first_column + a_taps[k] + j)
                        s0 = fma(load(source, starts[0], count), factor, s0)
                        s1 = fma(load(source, starts[1], count), factor, s1)
                        s2 = fma(load(source, starts[2], count), factor, s2)
                        s3 = fma(load(source, starts[3], count), factor, s3)
                    for i in range(last + 1):
                        total, held = (
                            s0 if i == 0 else s1 if i == 1 else s2 if i == 2 else s3,
                            (top + i) * BLOCK_COLUMNS + j,
                        )
                        if k0 > 0:
                            total = load(task.scratch, held, LANES) + total
                        if k0 + CHUNK < taps:
                            store(task.scratch, held, LANES, total)
                        else:
                            terms = channel_terms(epilogue, bias0 + j, count)
                            finish(epilogue, terms, total, c, c0 + c_rows[first_row + top + i] + j, count, huge)
