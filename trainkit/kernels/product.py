"""The one product behind Linear, matmul and convolution, forward and backward:

    c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_taps[k]] * b[b_taps[k] + j * b_step]

Tables of offsets stand in for an im2col copy. Each sum is cut into chunks of CHUNK terms; a chunk is one
chain of fused multiply-adds, and chunks are added in order. How the outputs are cut into blocks for
threads and caches changes no bit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainkit.kernels.compiler import inline
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import column_sums
from trainkit.kernels.simd.access import load, store, transpose_block
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.tile import PANEL_WIDTH, STRIP_HEIGHT, multiply_panel
from trainkit.kernels.simd.vector import LANES, Vector, fma, splat, where
from trainkit.kernels.workers import pool

CHUNK = 256
_BLOCK_ROWS, _BLOCK_COLUMNS = 384, 256  # with a chunk of b, a block's sums stay in the second-level cache
_PRODUCTS_PER_TASK = 200_000
_FIELDS = 10


class Part(NamedTuple):
    """The tables of one product. A convolution's data gradient has several, for its borders and strides."""

    a_rows: NDArray
    c_rows: NDArray
    a_taps: NDArray
    b_taps: NDArray


class Product:
    """A product planned for one set of shapes.

    `starts` has a row (a, b, c, bias) of offsets for each repeat of the product: a group, or a matrix of a
    batch. With `lanewise`, a moves with the column as well, a[... + j]: that is depthwise convolution.
    `split_size`, the size of c, lets threads share out the sum itself, in segments that depend on the shapes
    alone. It is for weight gradients, which have few outputs and a term for every pixel of the batch.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        columns: int,
        b_step: int = 1,
        starts: NDArray | None = None,
        lanewise: bool = False,
        split_size: int = 0,
    ) -> None:
        self._tables = [np.concatenate(tables) for tables in zip(*parts, strict=True)]
        self._sizes = [(len(part.a_rows), len(part.a_taps)) for part in parts]
        self._columns, self._b_step, self._split_size = columns, b_step, split_size
        self._starts = np.zeros((1, 4), np.int64) if starts is None else starts
        self._kernel = _multiply_lanewise if lanewise else _multiply
        self._segments = _segment_count(self._sizes[0][1], split_size)
        self._blocks: dict[int, tuple[int, NDArray]] = {}

    def __call__(self, a: NDArray, b: NDArray, c: NDArray, bias: NDArray | None = None, relu: bool = False) -> None:
        tasks, blocks = self._blocks.get(pool.size) or self._blocks.setdefault(pool.size, self._cut(pool.size))
        out = c if self._segments == 1 else empty((self._segments, self._split_size))
        self._kernel(tasks, blocks, len(blocks), a, b, out, bias, *self._tables, self._b_step, relu)
        if out is not c:
            column_sums(out, 1, self._segments, self._split_size, out=c)

    def _cut(self, threads: int) -> tuple[int, NDArray]:
        """The number of tasks, and a row for each block of work: see `_block`."""
        padded_columns = max(self._columns, LANES) * len(self._starts)
        products = sum(rows * max(depth, 8) for rows, depth in self._sizes) * padded_columns
        wanted = max(1, min(products // _PRODUCTS_PER_TASK, 4 * threads if threads > 1 else 1))
        blocks: list[tuple[int, ...]] = []
        first_row = first_tap = 0
        for rows, depth in self._sizes:
            fraction = rows * max(depth, 8) * padded_columns / max(products, 1)
            pieces = math.ceil(wanted * fraction / (len(self._starts) * self._segments))
            row_ranges, column_ranges = _cut_outputs(rows, self._columns, pieces)
            for segment, (k0, k1) in enumerate(_ranges(depth, self._segments, CHUNK) or [(0, 0)]):
                shift, taps = segment * self._split_size, (first_tap + k0, k1 - k0)
                blocks += [
                    (0, j0 * self._b_step, shift + j0, j0, first_row + i0, i1 - i0, *taps, j0, j1 - j0)
                    for i0, i1 in row_ranges
                    for j0, j1 in column_ranges
                ]
            first_row, first_tap = first_row + rows, first_tap + depth
        table = np.tile(np.array(blocks, np.int64).reshape(1, -1, _FIELDS), (len(self._starts), 1, 1))
        table[:, :, :4] += self._starts[:, None]
        table = table.reshape(-1, _FIELDS)
        return min(len(table), max(1, products // _PRODUCTS_PER_TASK) if threads > 1 else 1), table


def _segment_count(depth: int, outputs: int) -> int:
    """Up to 64 segments of 1,024 terms or more, whose sums take no more than 8 MiB."""
    most = max(1, min(64, depth // 1024, (1 << 21) // outputs)) if outputs else 1
    return len(_ranges(depth, 1 << (most.bit_length() - 1), CHUNK)) or 1


def _ranges(length: int, count: int, unit: int) -> list[tuple[int, int]]:
    """Up to `count` nearly equal ranges that start at multiples of `unit`."""
    units = -(-length // unit)
    count = min(count, units)
    return [(i * units // count * unit, min(length, (i + 1) * units // count * unit)) for i in range(count)]


def _cut_outputs(rows: int, columns: int, pieces: int) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    down, across = max(1, -(-rows // _BLOCK_ROWS)), max(1, -(-columns // _BLOCK_COLUMNS))
    while down * across < pieces:
        # Every block packs its own columns of b, so cutting columns is free and cutting rows is not.
        if across * PANEL_WIDTH < columns:
            across += 1
        elif down * 2 * STRIP_HEIGHT <= rows:
            down += 1
        else:
            break
    return _ranges(rows, down, STRIP_HEIGHT), _ranges(columns, across, PANEL_WIDTH)


@inline
def _block(blocks: Array, index: int) -> tuple[int, int, int, int, int, int, int, int, int, int]:
    """Offsets into a, b, c and the bias; then the first and the count of rows, of taps and of columns."""
    at = blocks + index * _FIELDS
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9]


@inline
def _panel_width(columns_left: int) -> int:
    return min(PANEL_WIDTH, (columns_left + LANES - 1) // LANES * LANES)


@inline
def _pack(b: Array, taps: Array, depth: int, step: int, columns: int, panels: Array) -> None:
    """Lay a chunk of b out as panels: the one for column j starts at j * depth, with its rows adjacent."""
    k = 0
    while k < depth:
        run = 1
        while step != 1 and run < LANES and k + run < depth and taps[k + run] == taps[k] + run:
            run += 1
        source = b + taps[k]
        for j in range(0, columns, LANES):
            left = j // PANEL_WIDTH * PANEL_WIDTH
            width = _panel_width(columns - left)
            target = panels + (left * depth + k * width + j - left)
            if step == 1:
                store(target, 0, LANES, load(source, j, columns - j))
            else:
                transpose_block(source + j * step, step, columns - j, run, target, width, LANES)
        k += run


@inline
def _finish(total: Vector, bias: Array, at: int, count: int, relu: bool) -> Vector:
    if bias:
        total += load(bias, at, count)
    return where(total <= 0, 0, total) if relu else total


@kernel
def _multiply(
    task: Task,
    blocks: Array,
    block_count: int,
    a: Array,
    b: Array,
    c: Array,
    bias: Array,
    a_rows: Array,
    c_rows: Array,
    a_taps: Array,
    b_taps: Array,
    b_step: int,
    relu: bool,
) -> None:
    panels, all_sums = task.scratch, task.scratch + CHUNK * _BLOCK_COLUMNS
    for index in share(task, block_count):
        a0, b0, c0, bias0, first_row, rows, first_tap, taps, _, columns = _block(blocks, index)
        step = (columns + LANES - 1) // LANES * LANES
        for k in range(0, max(taps, 1), CHUNK):
            depth = min(CHUNK, taps - k)
            _pack(b + b0, b_taps + (first_tap + k), depth, b_step, columns, panels)
            for top in range(0, rows, STRIP_HEIGHT):
                height = min(STRIP_HEIGHT, rows - top)
                sums = all_sums + (top * step if taps > CHUNK else 0)
                strip, chunk = a_rows + (first_row + top), a_taps + (first_tap + k)
                for j in range(0, columns, PANEL_WIDTH):
                    width, panel = _panel_width(columns - j), panels + j * depth
                    multiply_panel(a + a0, strip, height, chunk, depth, panel, width, width, sums + j, step, k > 0)
                if k + CHUNK >= taps:
                    for i in range(height):
                        row = c + (c0 + c_rows[first_row + top + i])
                        for j in range(0, columns, LANES):
                            total = load(sums, i * step + j, LANES)
                            store(row, j, columns - j, _finish(total, bias, bias0 + j, columns - j, relu))


@kernel
def _multiply_lanewise(
    task: Task,
    blocks: Array,
    block_count: int,
    a: Array,
    b: Array,
    c: Array,
    bias: Array,
    a_rows: Array,
    c_rows: Array,
    a_taps: Array,
    b_taps: Array,
    b_step: int,
    relu: bool,
) -> None:
    for index in share(task, block_count):
        a0, b0, c0, bias0, first_row, rows, first_tap, taps, first_column, columns = _block(blocks, index)
        for k0 in range(0, max(taps, 1), CHUNK):
            for i in range(rows):
                source, row = a + (a0 + first_column + a_rows[first_row + i]), c + (c0 + c_rows[first_row + i])
                for j in range(0, columns, LANES):
                    count, total, held = columns - j, splat(0), i * _BLOCK_COLUMNS + j
                    for k in range(first_tap + k0, first_tap + min(k0 + CHUNK, taps)):
                        total = fma(load(source, a_taps[k] + j, count), load(b, b0 + b_taps[k] + j, count), total)
                    if k0 > 0:
                        total = load(task.scratch, held, LANES) + total
                    if k0 + CHUNK < taps:
                        store(task.scratch, held, LANES, total)
                    else:
                        store(row, j, count, _finish(total, bias, bias0 + j, count, relu))
