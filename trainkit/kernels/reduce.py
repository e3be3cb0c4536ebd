"""Sums whose order depends on shapes alone: fixed chunks, whose sums are then summed in the same way."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trainkit.kernels.epilogue import Rectifier, before_rectifier
from trainkit.kernels.launch import Kernel, kernel, share, tasks_for
from trainkit.kernels.layout import canonical_order, empty_like, in_order, inverse
from trainkit.kernels.memory import NDArray, Shape, empty
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.bulk import is_huge, store_output
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, keep_first, lane_sum, splat

_COLUMN_CHUNK = 256
_ROW_CHUNK = 4096
BAND_ROWS, BAND_COLUMNS = 16, 1024  # read together, to use whole pages; they do not affect the order


class _Gate(NamedTuple):
    """The terms first go back through the rectifier that gave y, and are written to `gated` in that form."""

    y: NDArray | None
    rectifier: Rectifier | None
    gated: NDArray | None


_OPEN = _Gate(None, None, None)


@inline
def _chunk_count(rows: int) -> int:
    return (max(rows, 1) + _COLUMN_CHUNK - 1) // _COLUMN_CHUNK


@inline
def patch_count(outer: int, rows: int, columns: int) -> int:
    """A patch is a chunk of one matrix's rows, and a band of its columns."""
    return outer * _chunk_count(rows) * ((columns + BAND_COLUMNS - 1) // BAND_COLUMNS)


@inline
def patch_of(item: int, rows: int, columns: int) -> tuple[int, int, int, int, int, int]:
    """Its matrix; its chunk, counted over all matrices; then the first and the end of its rows, and of its columns."""
    chunks, bands = _chunk_count(rows), (columns + BAND_COLUMNS - 1) // BAND_COLUMNS
    chunk, left = item // bands, item % bands * BAND_COLUMNS
    first = chunk % chunks * _COLUMN_CHUNK
    return chunk // chunks, chunk, first, min(first + _COLUMN_CHUNK, rows), left, min(left + BAND_COLUMNS, columns)


@inline
def bands_ahead(columns: int) -> int:
    """How far ahead to prefetch in a pass that goes band by band."""
    return max(BAND_ROWS * columns, AHEAD)


def partial_sum_count(rows: int, together: int) -> int:
    return (-(-rows // (together * _COLUMN_CHUNK)) or 1) * together


def _column_kernel(add_term: Callable[[Vector, Vector, Vector], Vector]) -> Kernel:
    add = inline(add_term)

    def body(
        task: Task,
        x: Array,
        centers: Array,
        out: Array,
        y: Array,
        rectifier: Array,
        gated: Array,
        outer: int,
        rows: int,
        columns: int,
    ) -> None:
        ahead, huge = bands_ahead(columns), is_huge(outer * rows * columns, columns)
        for item in share(task, patch_count(outer, rows, columns)):
            matrix, chunk, first, last, left, right = patch_of(item, rows, columns)
            for top in range(first, max(last, 1), BAND_ROWS):
                for j in range(left, right, LANES):
                    count = columns - j
                    center = load(centers, matrix * columns + j, count) if centers else splat(0)
                    total = load(task.scratch, j - left, LANES) if top > first else splat(0)
                    for i in range(top, min(top + BAND_ROWS, last)):
                        at = (matrix * rows + i) * columns + j
                        value = load(x, at, count)
                        prefetch(x, at + ahead)
                        if gated:
                            prefetch(y, at + ahead)
                            value = before_rectifier(value, load(y, at, count), rectifier, x)
                            store_output(gated, at, count, value, huge)
                        total = add(total, value, center)
                    store(task.scratch, j - left, LANES, total)
            for j in range(left, right, LANES):
                store(out, chunk * columns + j, columns - j, load(task.scratch, j - left, LANES))

    return kernel(body, named_after=add_term)


@_column_kernel
def _values(total: Vector, x: Vector, center: Vector) -> Vector:
    return total + x


@_column_kernel
def squared_deviations(total: Vector, x: Vector, center: Vector) -> Vector:
    return fma(x - center, x - center, total)


def column_sums(
    x: NDArray,
    outer: int,
    rows: int,
    columns: int,
    out: NDArray | None = None,
    gate: _Gate = _OPEN,
) -> NDArray:
    """Read x's memory as (outer, rows, columns), and sum over the rows, giving (outer, columns)."""
    if rows > _COLUMN_CHUNK:
        x, gate = partial_sums(x, outer, rows, columns, gate=gate), _OPEN
        rows = x.shape[1]
    sums = empty((outer, columns)) if out is None else out
    _values(tasks_for(x.size), x, None, sums, *gate, outer, rows, columns)
    return sums


def sum_of_rows(x: NDArray, shape: Shape) -> NDArray:
    """Of a matrix, in that shape."""
    return column_sums(x, 1, len(x), x.shape[1], out=empty(shape))


def partial_sums(
    x: NDArray,
    outer: int,
    rows: int,
    columns: int,
    term: Kernel = _values,
    centers: NDArray | None = None,
    gate: _Gate = _OPEN,
) -> NDArray:
    """Sums of `term` over rows, but for the last step: (outer, a few rows to add in order, columns)."""
    together = rows_together(rows, columns)
    sums = empty((outer, partial_sum_count(rows, together), columns))
    centers = centers if centers is None or together == 1 else centers.repeat(together, 0)
    term(tasks_for(x.size), x, centers, sums, *gate, outer, rows // together, together * columns)
    return few_rows(sums)


def few_rows(sums: NDArray) -> NDArray:
    """Partial sums, added further if they are more than a chunk."""
    return sums if sums.shape[1] <= _COLUMN_CHUNK else partial_sums(sums, *sums.shape)


def rows_together(rows: int, columns: int) -> int:
    """How many rows to treat as one, where they are too short to fill vectors."""
    return math.gcd(rows, LANES) if columns < 3 * LANES and rows > _COLUMN_CHUNK else 1


def through_rectifier(
    rectifier: Rectifier | None, y: NDArray | None, grad: NDArray, columns: int, summed: bool
) -> tuple[NDArray, NDArray | None]:
    """The gradient before the rectifier that gave y, if there was one, and its column sums: a bias's gradient.

    Both arrays have no gaps, and lie in one order.
    """
    if y is None and not summed:
        return grad, None
    gated = None if y is None else empty_like(grad)
    to_bias = column_sums(grad, 1, grad.size // max(columns, 1), columns, empty((columns,)), _Gate(y, rectifier, gated))
    return grad if gated is None else gated, to_bias


@inline
def _chunk_total(row: Array, first: int, length: int, squares: bool) -> Vector:
    total = splat(0)
    for j in range(first, min(first + _ROW_CHUNK, length), LANES):
        value = load(row, j, length - j)
        total = fma(value, value, total) if squares else total + value
    return lane_sum(total)


@inline
def row_total(row: Array, length: int) -> Vector:
    """What `row_sums` gives for one row of up to 2**24 values, in every lane."""
    totals = splat(0)
    for first in range(0, length, _ROW_CHUNK):
        lane = first // _ROW_CHUNK % LANES
        totals += keep_first(lane + 1, keep_first(lane, 0, _chunk_total(row, first, length, False)), 0)
    return lane_sum(totals)


@kernel
def _row_chunk_sums(task: Task, x: Array, out: Array, rows: int, length: int, squares: bool) -> None:
    chunks = (max(length, 1) + _ROW_CHUNK - 1) // _ROW_CHUNK
    for item in share(task, rows * chunks):
        store(out, item, 1, _chunk_total(x + item // chunks * length, item % chunks * _ROW_CHUNK, length, squares))


def row_sums(x: NDArray, rows: int, length: int, squares: bool = False) -> NDArray:
    """Read x's memory as (rows, length), and sum each row's values or their squares."""
    chunks = -(-length // _ROW_CHUNK) or 1
    sums = empty((rows * chunks,))
    _row_chunk_sums(tasks_for(x.size), x, sums, rows, length, squares)
    return sums if chunks == 1 else row_sums(sums, rows, chunks)


def sum_over(x: NDArray, axes: Shape) -> NDArray:
    """The float32 sum over `axes`, which stay in the shape with length 1."""
    order = canonical_order(x.ndim)
    places = [place for place, axis in enumerate(order) if axis in axes]
    if not places or places[-1] - places[0] >= len(places):  # the summed axes are not adjacent: put them last
        order = (*(axis for axis in order if axis not in axes), *(axis for axis in order if axis in axes))
        places = list(range(x.ndim - len(axes), x.ndim))
    lengths = [x.shape[axis] for axis in order]
    first, end = (places[0], places[-1] + 1) if places else (x.ndim, x.ndim)
    outer, rows, columns = (math.prod(part) for part in (lengths[:first], lengths[first:end], lengths[end:]))
    x = in_order(x, order)
    sums = row_sums(x, outer, rows) if end == x.ndim else column_sums(x, outer, rows, columns)
    return sums.reshape([1 if axis in axes else x.shape[axis] for axis in order]).transpose(inverse(order))
