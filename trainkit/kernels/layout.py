"""Memory order. Arrays keep PyTorch's shapes, and their strides say how they lie in memory.

An *order* lists the axes from the slowest-moving to the fastest: (0, 2, 3, 1) is channels-last.
"""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.memory import FLOAT32, FLOATS, NDArray, Shape, dry_run, empty
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store, transpose_block
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES

Order: TypeAlias = tuple[int, ...]

CHANNELS_LAST = (0, 2, 3, 1)
SMALLEST_KERNEL_COPY = 8192


@functools.cache
def channels_last(ndim: int) -> Order:
    return (0, *range(2, ndim), 1)


@functools.cache
def weight_order(ndim: int) -> Order:
    """Output channels last, which is how the register tile reads weights and writes their gradients."""
    return (*range(2, ndim), 1, 0)


@functools.cache
def canonical_order(ndim: int) -> Order:
    """The order in which sums and dropout visit values, whatever order they are stored in."""
    return CHANNELS_LAST if ndim == 4 else tuple(range(ndim))


@functools.cache
def inverse(order: Order) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


def order_of(x: NDArray) -> Order:
    return _order_of_strides(x.strides)


@functools.lru_cache(4096)
def _order_of_strides(strides: Shape) -> Order:
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def empty_in_order(shape: Shape, order: Order, dtype: np.dtype[Any] = FLOAT32) -> NDArray:
    in_memory, back = _arrangement(shape, order)
    return empty(in_memory, dtype).transpose(back)


@functools.lru_cache(4096)
def _arrangement(shape: Shape, order: Order) -> tuple[Shape, Order]:
    return tuple([shape[axis] for axis in order]), inverse(order)


def empty_like(x: NDArray, dtype: np.dtype[Any] | None = None) -> NDArray:
    dtype = x.dtype if dtype is None else dtype
    return empty(x.shape, dtype) if x.ndim < 3 and x.flags.c_contiguous else empty_in_order(x.shape, order_of(x), dtype)


def zeros_like(x: NDArray, dtype: np.dtype[Any] | None = None) -> NDArray:
    out = empty_like(x, dtype)
    out.fill(0)
    return out


def in_order(x: NDArray, order: Order) -> NDArray:
    """x itself if it lies in that order with no gaps, or else a copy that does."""
    if x.transpose(order).flags.c_contiguous:
        return x
    return copy_into(empty_in_order(x.shape, order, x.dtype), x)


def contiguous(x: NDArray) -> NDArray:
    return x if x.flags.c_contiguous else copy_into(empty(x.shape, x.dtype), x)


def clone(x: NDArray) -> NDArray:
    return copy_into(empty_like(x), x)


def steps_of(x: NDArray) -> Shape:
    """The strides in elements."""
    size = x.itemsize
    return tuple([stride // size for stride in x.strides])


def offsets(*axes: tuple[Any, int]) -> NDArray:
    """The offset of every point of a grid, last axis fastest. An axis is (a length or indices, a step)."""
    table = np.zeros(1, np.int64)
    for indices, step in axes:
        along = np.arange(indices) if isinstance(indices, int) else np.asarray(indices, np.int64)
        table = np.add.outer(table, along * step).ravel()
    return table


def copy_into(target: NDArray, source: NDArray) -> NDArray:
    """Copy between arrays of one shape that do not overlap, and return `target`."""
    if dry_run.active:
        return target
    plan = None
    if source.size >= SMALLEST_KERNEL_COPY and source.dtype in FLOATS and target.dtype in FLOATS:
        plan = _plan_copy(source.shape, steps_of(target), steps_of(source))
    if plan is None:
        np.copyto(target, source, casting="unsafe")
    else:
        (_copy_transposed if plan.transposed else _copy_rows)(tasks_for(source.size), target, source, *plan[1:])
    return target


class _CopyPlan(NamedTuple):
    """A list of matrices. Columns are adjacent in the target, and so are the source's unless `transposed`."""

    transposed: bool
    target_starts: NDArray
    source_starts: NDArray
    matrices: int
    rows: int
    columns: int
    target_step: int
    source_step: int


@functools.lru_cache(256)
def _plan_copy(shape: Shape, target_steps: Shape, source_steps: Shape) -> _CopyPlan | None:
    axes: list[tuple[int, int, int]] = []
    for length, to, source in sorted(zip(shape, target_steps, source_steps, strict=True), key=lambda axis: -axis[1]):
        if axes and axes[-1][1:] == (length * to, length * source):
            axes[-1] = (axes[-1][0] * length, to, source)
        elif length > 1:
            axes.append((length, to, source))
    columns, to, source_column_step = axes.pop()
    transposed = source_column_step != 1
    row_axes = [axis for axis in axes if axis[2] == 1] if transposed else axes[-1:] or [(1, 0, 0)]
    if to != 1 or not row_axes:
        return None
    rows, target_step, source_row_step = row_axes[0]
    outer = [axis for axis in axes if axis is not row_axes[0]]
    target_starts, source_starts = (offsets(*((axis[0], axis[side]) for axis in outer)) for side in (1, 2))
    source_step = source_column_step if transposed else source_row_step
    return _CopyPlan(
        transposed, target_starts, source_starts, len(target_starts), rows, columns, target_step, source_step
    )


_PIECE, _ROWS_AHEAD = 4096, 4


@kernel
def _copy_rows(
    task: Task,
    target: Array,
    source: Array,
    target_starts: Array,
    source_starts: Array,
    matrices: int,
    rows: int,
    columns: int,
    target_step: int,
    source_step: int,
) -> None:
    pieces = (columns + _PIECE - 1) // _PIECE
    for item in share(task, matrices * rows * pieces):
        matrix, row, first = item // pieces // rows, item // pieces % rows, item % pieces * _PIECE
        to = target + (target_starts[matrix] + row * target_step)
        origin = source + (source_starts[matrix] + row * source_step)
        for j in range(first, min(first + _PIECE, columns), LANES):
            prefetch(origin, j + AHEAD if columns > AHEAD else j + _ROWS_AHEAD * source_step)
            store(to, j, columns - j, load(origin, j, columns - j))


@kernel
def _copy_transposed(
    task: Task,
    target: Array,
    source: Array,
    target_starts: Array,
    source_starts: Array,
    matrices: int,
    rows: int,
    columns: int,
    target_step: int,
    source_step: int,
) -> None:
    bands = (rows + LANES - 1) // LANES
    for item in share(task, matrices * bands):
        matrix, i = item // bands, item % bands * LANES
        to, origin = target + (target_starts[matrix] + i * target_step), source + (source_starts[matrix] + i)
        for j in range(columns if columns < LANES else 0):  # as from the planes of an image
            prefetch(origin, j * source_step + AHEAD)
            prefetch(to, j * LANES + AHEAD)
        for j in range(0, columns, LANES):
            left = columns - j
            transpose_block(origin + j * source_step, source_step, left, rows - i, to + j, target_step, left)
