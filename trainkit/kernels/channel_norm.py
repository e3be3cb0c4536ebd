"""BatchNorm's and GroupNorm's passes over an input, which they read as (outer, rows, channels)."""

from trainkit.kernels.channel_statistics import (
    MEAN,
    OFFSET,
    SCALE,
    SHIFT,
    SLOPE,
    Grouping,
    group_means,
    line_of,
    period_of,
)
from trainkit.kernels.epilogue import Rectifier, before_rectifier, rectified
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import (
    BAND_COLUMNS,
    BAND_ROWS,
    bands_ahead,
    few_rows,
    partial_sum_count,
    partial_sums,
    patch_count,
    patch_of,
    rows_together,
    squared_deviations,
)
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.bulk import is_huge, store_output
from trainkit.kernels.simd.formats import rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, fma, splat

_PIECE = 2048  # values of a block


def moments(x: NDArray, grouping: Grouping) -> tuple[NDArray, NDArray]:
    """The mean and the biased variance, in two passes."""
    outer, rows, channels, _ = grouping
    mean = group_means(partial_sums(x, outer, rows, channels), grouping)
    return mean, group_means(partial_sums(x, outer, rows, channels, squared_deviations, centers=mean), grouping)


def normalize(x: NDArray, grouping: Grouping, table: NDArray, rectifier: Rectifier | None) -> NDArray:
    """(x - mean) * scale + shift, by a table of `coefficients`."""
    out = empty_like(x)
    _normalize(tasks_for(x.size), x, out, table, *grouping[:3], rectifier)
    return out


def gradient_sums(
    x: NDArray, grad: NDArray, grouping: Grouping, table: NDArray, rectifier: Rectifier | None
) -> NDArray:
    """Partial sums over rows: of grad for each block, then of grad * (x - mean).

    Which values a rectifier let through is worked out again from x, as that is quicker than reading the output.
    """
    outer, rows, channels, _ = grouping
    together = rows_together(rows, channels)
    sums = empty((2 * outer, partial_sum_count(rows, together), channels))
    sizes = outer, rows // together, together * channels, channels
    _gradient_sums(tasks_for(2 * x.size), x, grad, table, sums, sums.size // 2, *sizes, rectifier)
    return few_rows(sums)


def input_gradient(
    x: NDArray, grad: NDArray, grouping: Grouping, table: NDArray, slopes: NDArray, rectifier: Rectifier | None
) -> NDArray:
    """grad * scale + (x - mean) * slope + offset."""
    out = empty_like(x)
    _input_gradient(tasks_for(x.size), x, grad, out, table, slopes, *grouping[:3], rectifier)
    return out


@inline
def _piece_count(outer: int, size: int) -> int:
    return outer * ((size + _PIECE - 1) // _PIECE)


@inline
def _piece(item: int, size: int) -> tuple[int, int, int]:
    """Its block, and where in that it starts and ends."""
    pieces = _piece_count(1, size)
    return item // pieces, item % pieces * _PIECE, min(item % pieces * _PIECE + _PIECE, size)


@inline
def _next_channel(channel: int, period: int) -> int:
    return channel + LANES - (period if channel + LANES >= period else 0)


@inline
def _affine_lines(table: Array, outer: int, channels: int, block: int) -> tuple[Array, Array, Array]:
    means, scales = line_of(table, outer, channels, MEAN, block), line_of(table, outer, channels, SCALE, block)
    return means, scales, line_of(table, outer, channels, SHIFT, block)


@kernel
def _normalize(
    task: Task, x: Array, out: Array, table: Array, outer: int, rows: int, channels: int, rectifier: Array
) -> None:
    size, period = rows * channels, period_of(channels)
    huge = is_huge(outer * size, size)
    for item in share(task, _piece_count(outer, size)):
        block, first, end = _piece(item, size)
        (means, scales, shifts), c = _affine_lines(table, outer, channels, block), first % period
        for at in range(block * size + first, block * size + end, LANES):
            count = block * size + end - at
            y = fma(load(x, at, count) - load(means, c, LANES), load(scales, c, LANES), load(shifts, c, LANES))
            prefetch(x, at + AHEAD)
            store_output(out, at, count, rectified(y, rectifier, out), huge)
            c = _next_channel(c, period)


@kernel
def _gradient_sums(
    task: Task,
    x: Array,
    grad: Array,
    table: Array,
    out: Array,
    half: int,
    outer: int,
    rows: int,
    width: int,
    channels: int,
    rectifier: Array,
) -> None:
    held, period, ahead = task.scratch, period_of(channels), bands_ahead(width)
    for item in share(task, patch_count(outer, rows, width)):
        block, chunk, first, last, left, right = patch_of(item, rows, width)
        means, scales, shifts = _affine_lines(table, outer, channels, block)
        for top in range(first, max(last, 1), BAND_ROWS):
            c = left % period
            for j in range(left, right, LANES):
                mean, scale, shift = load(means, c, LANES), load(scales, c, LANES), load(shifts, c, LANES)
                c, total, moment = _next_channel(c, period), splat(0), splat(0)
                if top > first:
                    total, moment = load(held, j - left, LANES), load(held, BAND_COLUMNS + j - left, LANES)
                for i in range(top, min(top + BAND_ROWS, last)):
                    at = (block * rows + i) * width + j
                    prefetch(x, at + ahead)
                    prefetch(grad, at + ahead)
                    deviation, incoming = load(x, at, width - j) - mean, load(grad, at, width - j)
                    if rectifier:
                        incoming = before_rectifier(incoming, rounded_as(x, fma(deviation, scale, shift)), rectifier, x)
                    total, moment = total + incoming, fma(deviation, incoming, moment)
                store(held, j - left, LANES, total)
                store(held, BAND_COLUMNS + j - left, LANES, moment)
        for kind in range(2):
            for j in range(left, right, LANES):
                store(
                    out, kind * half + chunk * width + j, width - j, load(held, kind * BAND_COLUMNS + j - left, LANES)
                )


@kernel
def _input_gradient(
    task: Task,
    x: Array,
    grad: Array,
    out: Array,
    table: Array,
    slope_table: Array,
    outer: int,
    rows: int,
    channels: int,
    rectifier: Array,
) -> None:
    size, period = rows * channels, period_of(channels)
    huge = is_huge(outer * size, size)
    for item in share(task, _piece_count(outer, size)):
        block, first, end = _piece(item, size)
        (means, scales, shifts), c = _affine_lines(table, outer, channels, block), first % period
        slopes = line_of(slope_table, outer, channels, SLOPE, block)
        offsets = line_of(slope_table, outer, channels, OFFSET, block)
        for at in range(block * size + first, block * size + end, LANES):
            count, scale = block * size + end - at, load(scales, c, LANES)
            deviation, incoming = load(x, at, count) - load(means, c, LANES), load(grad, at, count)
            if rectifier:
                normalized = rounded_as(x, fma(deviation, scale, load(shifts, c, LANES)))
                incoming = before_rectifier(incoming, normalized, rectifier, x)
            through_statistics = fma(deviation, load(slopes, c, LANES), load(offsets, c, LANES))
            prefetch(x, at + AHEAD)
            prefetch(grad, at + AHEAD)
            store_output(out, at, count, fma(incoming, scale, through_statistics), huge)
            c = _next_channel(c, period)
