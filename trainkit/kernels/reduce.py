"""Sums whose order depends on shapes alone: fixed chunks, whose sums are then summed in the same way."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.kernels.launch import Kernel, kernel, share, tasks_for
from trainkit.kernels.layout import canonical_order, empty_like, in_order, inverse
from trainkit.kernels.memory import NDArray, Shape, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, lane_sum, splat, where

_COLUMN_CHUNK = 256
_ROW_CHUNK = 4096
_BAND_ROWS, _BAND_COLUMNS = 16, 1024  # read together, to use whole pages; they do not affect the order


def _column_kernel(add_term: Callable[[Vector, Vector, Vector, Vector], Vector]) -> Kernel:
    add = inline(add_term)

    def body(
        task: Task, x: Array, y: Array, centers: Array, out: Array, gated: Array, outer: int, rows: int, columns: int
    ) -> None:
        chunks = (max(rows, 1) + _COLUMN_CHUNK - 1) // _COLUMN_CHUNK
        bands = (columns + _BAND_COLUMNS - 1) // _BAND_COLUMNS
        for item in share(task, outer * chunks * bands):
            chunk, left = item // bands, item % bands * _BAND_COLUMNS
            matrix, first = chunk // chunks, chunk % chunks * _COLUMN_CHUNK
            last = min(first + _COLUMN_CHUNK, rows)
            for top in range(first, max(last, 1), _BAND_ROWS):
                for j in range(left, min(left + _BAND_COLUMNS, columns), LANES):
                    count = columns - j
                    center = load(centers, matrix * columns + j, count) if centers else splat(0)
                    total = load(task.scratch, j - left, LANES) if top > first else splat(0)
                    for i in range(top, min(top + _BAND_ROWS, last)):
                        at = (matrix * rows + i) * columns + j
                        value, other = load(x, at, count), load(y, at, count)
                        if gated:
                            value = where(other <= 0, 0, value)
                            store(gated, at, count, value)
                        total = add(total, value, other, center)
                    store(task.scratch, j - left, LANES, total)
            for j in range(left, min(left + _BAND_COLUMNS, columns), LANES):
                store(out, chunk * columns + j, columns - j, load(task.scratch, j - left, LANES))

    return kernel(body, named_after=add_term)


@_column_kernel
def _values(total: Vector, x: Vector, y: Vector, center: Vector) -> Vector:
    return total + x


@_column_kernel
def squared_deviations(total: Vector, x: Vector, y: Vector, center: Vector) -> Vector:
    return fma(x - center, x - center, total)


@_column_kernel
def weighted_deviations(total: Vector, x: Vector, y: Vector, center: Vector) -> Vector:
    return fma(x - center, y, total)


def column_sums(
    x: NDArray,
    outer: int,
    rows: int,
    columns: int,
    term: Kernel = _values,
    y: NDArray | None = None,
    centers: NDArray | None = None,
    out: NDArray | None = None,
    gated: NDArray | None = None,
) -> NDArray:
    """Read x's memory as (outer, rows, columns), and sum `term` over the rows, giving (outer, columns).

    With `gated`, x counts as 0 wherever y is not above 0, and is written there in that form.
    """
    if rows <= _COLUMN_CHUNK:
        sums = empty((outer, columns)) if out is None else out
        term(tasks_for(x.size), x, x if y is None else y, centers, sums, gated, outer, rows, columns)
        return sums
    together = rows_together(rows, columns)
    chunks = -(-rows // (together * _COLUMN_CHUNK))
    sums = empty((outer * chunks * together, columns))
    wide = outer, rows // together, together * columns
    term(tasks_for(x.size), x, x if y is None else y, side_by_side(centers, together), sums, gated, *wide)
    return column_sums(sums, outer, chunks * together, columns, out=out)


def rows_together(rows: int, columns: int) -> int:
    """How many rows to treat as one, where they are too short to fill vectors."""
    return math.gcd(rows, LANES) if columns < 3 * LANES and rows > _COLUMN_CHUNK else 1


def side_by_side(values: Any, times: int) -> Any:
    """A value for each column, for `times` rows that are treated as one."""
    return values if values is None or times == 1 else np.concatenate([values] * times, axis=-1)


def through_relu(y: NDArray | None, grad: NDArray, columns: int, summed: bool) -> tuple[NDArray, NDArray | None]:
    """The gradient before the ReLU that gave y, if there was one, and its column sums: a bias's gradient.

    Both arrays have no gaps, and lie in one order.
    """
    if y is None and not summed:
        return grad, None
    gated = None if y is None else empty_like(grad)
    sums = column_sums(grad, 1, grad.size // max(columns, 1), columns, y=y, gated=gated)
    return grad if gated is None else gated, sums[0]


@kernel
def _row_chunk_sums(task: Task, x: Array, out: Array, rows: int, length: int, squares: bool) -> None:
    chunks = (max(length, 1) + _ROW_CHUNK - 1) // _ROW_CHUNK
    for item in share(task, rows * chunks):
        row, first, total = x + item // chunks * length, item % chunks * _ROW_CHUNK, splat(0)
        for j in range(first, min(first + _ROW_CHUNK, length), LANES):
            value = load(row, j, length - j)
            total = fma(value, value, total) if squares else total + value
        store(out, item, 1, lane_sum(total))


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
