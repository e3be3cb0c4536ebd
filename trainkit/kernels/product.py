"""The one product behind Linear, matmul and convolution, forward and backward:

    c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_taps[k]] * b[b_taps[k] + j * b_step]

Tables of offsets stand in for an im2col copy. Each sum is cut into chunks of CHUNK terms; a chunk is one
chain of fused multiply-adds, and chunks are added in order. How the outputs are cut into blocks for
threads and caches changes no bit.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels import operands
from trainkit.kernels import product_blocks as kernels
from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.geometry import ranges
from trainkit.kernels.memory import FLOAT32, NDArray, empty
from trainkit.kernels.precompile import compile_size_dependent_kernels
from trainkit.kernels.product_blocks import BLOCK_COLUMNS, BLOCK_ROWS, CHUNK, FIELDS, STREAMED_COLUMNS, STREAMED_ROWS
from trainkit.kernels.reduce import column_sums
from trainkit.kernels.simd.bulk import is_huge
from trainkit.kernels.simd.inlining import in_python
from trainkit.kernels.simd.tile import PANEL_WIDTH, STRIP_HEIGHT
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.workers import pool

_PRODUCTS_PER_TASK, _LONG_PRODUCT = 400_000, 50_000_000
_is_huge = in_python(is_huge)


class Part(NamedTuple):
    """The tables of one product. A convolution's data gradient has several, for its borders and strides.

    Parts may share their two tables of taps, and each add up only the stretch that it names as `used`.
    """

    a_rows: NDArray
    c_rows: NDArray
    a_taps: NDArray
    b_taps: NDArray
    used: range | None = None


class Product:
    """A product planned for one set of shapes.

    `starts` has a row (a, b, c, bias) of offsets for each repeat of the product: a group, or a matrix of a
    batch. Repeats that are `interleaved` in memory, as groups are, take turns on each block while it is cached.
    With `lanewise`, a moves with the column as well, a[... + j]: that is depthwise convolution.
    `split_size`, the size of c, lets threads share out the sum itself, in segments that depend on the shapes
    alone. It is for weight gradients, which have few outputs and a term for every pixel of the batch.
    `dtype` is a's, and b is rounded to it. If it has 16 bits, a must have no gaps.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        columns: int,
        dtype: np.dtype[Any],
        b_step: int = 1,
        starts: NDArray | None = None,
        lanewise: bool = False,
        split_size: int = 0,
        interleaved: bool = False,
    ) -> None:
        compile_size_dependent_kernels(dtype)
        a_taps, b_taps, self._taps = _joined_taps(parts)
        self._sizes = [(len(part.a_rows), len(taps)) for part, taps in zip(parts, self._taps, strict=True)]
        self._streams = not lanewise and b_step == 1 and all(rows <= STREAMED_ROWS for rows, _ in self._sizes)
        a_rows = np.concatenate([_with_spare_rows(part.a_rows) for part in parts])
        c_rows = np.concatenate([_with_spare_rows(part.c_rows) for part in parts])
        self._tables = [a_rows, c_rows, a_taps, b_taps]
        self._columns, self._b_step, self._split_size = columns, b_step, split_size
        self._interleaved = interleaved
        self._starts = np.zeros((1, 4), np.int64) if starts is None else starts
        self._kernel = kernels.multiply_lanewise if lanewise else kernels.multiply
        self._segments = segment_count(self._sizes[0][1], split_size)
        self._widens, self._pair_distance = dtype != FLOAT32 and not lanewise, 0
        may_pair = self._widens and not self._streams and all(t.start % 2 == len(t) % 2 == 0 for t in self._taps)
        if may_pair and (pairs := operands.in_pairs(dtype, a_rows, a_taps, self._starts[:, 0])):
            self._pair_distance, self._tables[0], self._tables[2], a_starts = pairs
            self._starts = np.column_stack([a_starts, self._starts[:, 1:]])
        self._blocks: dict[int, tuple[int, NDArray]] = {}

    def __call__(self, a: NDArray, b: NDArray, c: NDArray, epilogue: Epilogue = BARE) -> None:
        tasks, blocks = self._blocks.get(pool.size) or self._blocks.setdefault(pool.size, self._cut(pool.size))
        out = c if self._segments == 1 else empty((self._segments, self._split_size))
        words = operands.as_words(a, self._pair_distance) if self._widens else a
        huge = _is_huge(out.size, self._columns)
        self._kernel(tasks, blocks, len(blocks), words, a, b, out, *epilogue, *self._tables, self._b_step, huge)
        if out is not c:
            column_sums(out, 1, self._segments, self._split_size, out=c)

    def _cut(self, threads: int) -> tuple[int, NDArray]:
        """The number of tasks, and a row for each block of work: see `_block`."""
        padded_columns = max(self._columns, LANES) * len(self._starts)
        products = sum(rows * max(depth, 8) for rows, depth in self._sizes) * padded_columns
        # Spare blocks let a thread take over from a slow one, which is worth their cost only in long products.
        wanted = max(1, min(products // _PRODUCTS_PER_TASK, threads * (4 if products > _LONG_PRODUCT else 1)))
        widest = STREAMED_COLUMNS if self._streams else BLOCK_COLUMNS
        blocks: list[tuple[int, ...]] = []
        first_row = 0
        for (rows, depth), used in zip(self._sizes, self._taps, strict=True):
            fraction = rows * max(depth, 8) * padded_columns / max(products, 1)
            pieces = math.ceil(wanted * fraction / (len(self._starts) * self._segments))
            outputs = _cut_outputs(rows, self._columns, pieces if threads > 1 else 1, widest)
            for segment, (k0, k1) in enumerate(ranges(depth, self._segments, CHUNK) or [(0, 0)]):
                shift, taps = segment * self._split_size, (used.start + k0, k1 - k0)
                blocks += [
                    (0, j0 * self._b_step, shift + j0, j0, first_row + i0, i1 - i0, *taps, j0, j1 - j0)
                    for (i0, i1), (j0, j1) in outputs
                ]
            first_row += rows + STRIP_HEIGHT
        table = np.tile(np.array(blocks, np.int64).reshape(1, -1, FIELDS), (len(self._starts), 1, 1))
        table[:, :, :4] += self._starts[:, None]
        table = (table.swapaxes(0, 1) if self._interleaved else table).reshape(-1, FIELDS)
        return min(len(table), max(1, products // _PRODUCTS_PER_TASK) if threads > 1 else 1), table


def _joined_taps(parts: Sequence[Part]) -> tuple[NDArray, NDArray, list[range]]:
    """Return the taps of a and of b, with each shared table once, and the stretch of them that each part adds up."""
    owners = {id(part.a_taps): part for part in parts}
    lengths = [len(part.a_taps) for part in owners.values()]
    firsts = dict(zip(owners, itertools.accumulate(lengths, initial=0), strict=False))
    stretches = []
    for part in parts:
        first, used = firsts[id(part.a_taps)], range(len(part.a_taps)) if part.used is None else part.used
        stretches.append(range(first + used.start, first + used.stop))
    a_taps = np.concatenate([part.a_taps for part in owners.values()])
    return a_taps, np.concatenate([part.b_taps for part in owners.values()]), stretches


def _with_spare_rows(rows: NDArray) -> NDArray:
    """At the bottom edge, the register tile's spare rows repeat the last one."""
    return np.concatenate([rows, np.full(STRIP_HEIGHT, rows[-1] if len(rows) else 0)])


def segment_count(depth: int, outputs: int) -> int:
    """Up to 64 segments of 1,024 terms or more, whose sums take no more than 8 MiB."""
    most = max(1, min(64, depth // 1024, (1 << 21) // outputs)) if outputs else 1
    return len(ranges(depth, 1 << (most.bit_length() - 1), CHUNK)) or 1


def _cut_outputs(rows: int, columns: int, pieces: int, widest: int) -> list[tuple[tuple[int, int], ...]]:
    """Blocks, as (rows, columns). Threads get adjacent blocks, so in this order they share out the larger operand."""
    down, across = max(1, -(-rows // BLOCK_ROWS)), max(1, -(-columns // widest))
    by_rows = rows >= columns
    while down * across < pieces or ((down if by_rows else across) < 4 * pieces and down * across % pieces):
        can_cut_rows, can_cut_columns = (down + 1) * STRIP_HEIGHT <= rows, across * PANEL_WIDTH < columns
        if can_cut_rows and (not can_cut_columns or (by_rows and rows // down >= columns // across // 2)):
            down += 1
        elif can_cut_columns:
            across += 1
        else:
            break
    row_ranges = ranges(rows, down, STRIP_HEIGHT if rows >= 4 * STRIP_HEIGHT * down else 2)
    blocks = itertools.product(row_ranges, ranges(columns, across, PANEL_WIDTH))
    return sorted(blocks, key=lambda block: block[not by_rows])
