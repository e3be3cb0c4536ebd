"""The kernels of `Product`. Each works through a table of blocks of outputs."""

from trainkit.kernels import operands
from trainkit.kernels.epilogue import Epilogue, channel_terms, finish
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.simd.access import load, store, transpose_block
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
    whole_vectors,
)
from trainkit.kernels.simd.vector import LANES, fma, splat

CHUNK = 256
# With a chunk of b, a block's sums stay in the second-level cache, which tends to be smaller beside narrow registers.
BLOCK_ROWS, BLOCK_COLUMNS = 384, min(256, 8 * PANEL_WIDTH)
STREAMED_ROWS, STREAMED_COLUMNS = 2, 4096  # so few rows do not repay packing b
FIELDS = 10


@inline
def _block(blocks: Array, index: int) -> tuple[int, int, int, int, int, int, int, int, int, int]:
    """Offsets into a, b, c and the bias; then the first and the count of rows, of taps and of columns."""
    at = blocks + index * FIELDS
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9]


@inline
def _pack(b: Array, taps: Array, depth: int, step: int, columns: int, panels: Array) -> None:
    """Lay a chunk of b out as panels: the one for column j starts at j * depth, with its rows adjacent."""
    k = 0
    while k < depth:
        run = min(LANES, depth - k) if step == 1 else 1
        while run < LANES and k + run < depth and taps[k + run] == taps[k] + run:
            run += 1
        for j in range(0, columns, LANES):
            left = j // PANEL_WIDTH * PANEL_WIDTH
            width = min(PANEL_WIDTH, whole_vectors(columns - left))
            target = panels + (left * depth + k * width + j - left)
            if step == 1:
                for i in range(run):
                    store(target, i * width, LANES, load(b, taps[k + i] + j, columns - j))
            else:
                transpose_block(b + (taps[k] + j * step), step, columns - j, run, target, width, LANES)
        k += run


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
        for j in range(0, columns, LANES):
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
    sums: Array, rows: Array, height: int, columns: int, c: Array, corner: int, epilogue: Epilogue, channel: int
) -> None:
    width = whole_vectors(columns)
    for j in range(0, columns, LANES):
        terms = channel_terms(epilogue, channel + j, columns - j)
        for i in range(height):
            finish(epilogue, terms, load(sums, i * width + j, LANES), c, corner + rows[i] + j, columns - j)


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
                _write(all_sums, c_rows + i, 1, columns, c, c0, epilogue, bias0)
            continue
        for k in range(0, max(taps, 1), CHUNK):
            depth, chunk = min(CHUNK, taps - k), a_taps + (first_tap + k) // terms
            _pack(b + b0, b_taps + (first_tap + k), depth, b_step, columns, panels)
            if is_narrow(like):
                operands.round_panels(panels, depth, whole_vectors(columns), like, terms)
            for top in range(0, rows, STRIP_HEIGHT):
                height, strip = min(STRIP_HEIGHT, rows - top), first_row + top
                for j in range(0, columns, PANEL_WIDTH):
                    count, panel = min(PANEL_WIDTH, columns - j), panels + j * depth
                    sums = all_sums + (top * BLOCK_COLUMNS + j * STRIP_HEIGHT if taps > CHUNK else 0)
                    words, how = depth // terms, ADD if k else SET
                    multiply_panel(a + a0, a_rows + strip, height, chunk, words, panel, count, sums, how, None)
                    if k + CHUNK >= taps:
                        _write(sums, c_rows + strip, height, count, c, c0 + j, epilogue, bias0 + j)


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
                            finish(epilogue, terms, total, c, c0 + c_rows[first_row + top + i] + j, count)
