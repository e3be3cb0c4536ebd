"""BatchNorm's and GroupNorm's passes over an input, which they read as (outer, rows, channels)."""

from trainkit.kernels.channel_statistics import MEAN, OFFSET, SCALE, SHIFT, SLOPE, Grouping, group_means
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import (
    BAND_COLUMNS,
    BAND_ROWS,
    few_rows,
    partial_sum_count,
    partial_sums,
    patch_count,
    patch_of,
    squared_deviations,
)
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.formats import rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, splat, where


def moments(x: NDArray, grouping: Grouping) -> tuple[NDArray, NDArray]:
    """The mean and the biased variance, in two passes."""
    outer, rows, channels, _ = grouping
    mean = group_means(partial_sums(x, outer, rows, channels), grouping)
    return mean, group_means(partial_sums(x, outer, rows, channels, squared_deviations, centers=mean), grouping)


def normalize(x: NDArray, grouping: Grouping, table: NDArray, relu: bool) -> NDArray:
    """(x - mean) * scale + shift, by a table of `coefficients`."""
    out = empty_like(x)
    _normalize(tasks_for(x.size), x, out, table, *grouping.widened(), relu)
    return out


def gradient_sums(x: NDArray, grad: NDArray, grouping: Grouping, table: NDArray | None, relu: bool) -> NDArray:
    """Partial sums over rows: of grad for each block, then of grad * (x - mean). With no table, the mean is 0.

    Which values a ReLU let through is worked out again from x, as that is quicker than reading the output.
    """
    outer, rows, width = grouping.widened()
    sums = empty((2 * outer, partial_sum_count(grouping.rows, grouping.together), grouping.channels))
    _gradient_sums(tasks_for(2 * x.size), x, grad, table, sums, sums.size // 2, outer, rows, width, relu)
    return few_rows(sums)


def input_gradient(
    x: NDArray, grad: NDArray, grouping: Grouping, table: NDArray, slopes: NDArray, relu: bool
) -> NDArray:
    """grad * scale + (x - mean) * slope + offset."""
    out = empty_like(x)
    _input_gradient(tasks_for(x.size), x, grad, out, table, slopes, *grouping.widened(), relu)
    return out


@inline
def _entry(table: Array, kind: int, at: int, plane: int) -> Vector:
    return load(table, kind * plane + at, LANES)


@inline
def _before_relu(grad: Vector, output: Vector, like: Array) -> Vector:
    return where(rounded_as(like, output) <= 0, 0, grad)


@kernel
def _normalize(task: Task, x: Array, out: Array, table: Array, outer: int, rows: int, width: int, relu: bool) -> None:
    plane = outer * width
    for row in share(task, outer * rows):
        own = table + (row // rows * width if outer > 1 else 0)
        for c in range(0, width, LANES):
            at, count = row * width + c, width - c
            deviation = load(x, at, count) - _entry(own, MEAN, c, plane)
            y = fma(deviation, _entry(own, SCALE, c, plane), _entry(own, SHIFT, c, plane))
            store(out, at, count, where(y <= 0, 0, y) if relu else y)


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
    relu: bool,
) -> None:
    plane, held = outer * width, task.scratch
    for item in share(task, patch_count(outer, rows, width)):
        block, chunk, first, last, left, right = patch_of(item, rows, width)
        for top in range(first, max(last, 1), BAND_ROWS):
            for j in range(left, right, LANES):
                count, own = width - j, block * width + j
                mean = scale = shift = total = moment = splat(0)
                if table:
                    mean, scale = _entry(table, MEAN, own, plane), _entry(table, SCALE, own, plane)
                    shift = _entry(table, SHIFT, own, plane)
                if top > first:
                    total, moment = load(held, j - left, LANES), load(held, BAND_COLUMNS + j - left, LANES)
                for i in range(top, min(top + BAND_ROWS, last)):
                    at = (block * rows + i) * width + j
                    deviation, incoming = load(x, at, count) - mean, load(grad, at, count)
                    if relu:
                        incoming = _before_relu(incoming, fma(deviation, scale, shift), x)
                    total, moment = total + incoming, fma(deviation, incoming, moment)
                store(held, j - left, LANES, total)
                store(held, BAND_COLUMNS + j - left, LANES, moment)
        for kind in range(2):
            target = out + (kind * half + chunk * width)
            for j in range(left, right, LANES):
                store(target, j, width - j, load(held, kind * BAND_COLUMNS + j - left, LANES))


@kernel
def _input_gradient(
    task: Task,
    x: Array,
    grad: Array,
    out: Array,
    table: Array,
    slopes: Array,
    outer: int,
    rows: int,
    width: int,
    relu: bool,
) -> None:
    plane = outer * width
    for row in share(task, outer * rows):
        first = row // rows * width if outer > 1 else 0
        for c in range(0, width, LANES):
            at, count, own = row * width + c, width - c, first + c
            deviation, scale = load(x, at, count) - _entry(table, MEAN, own, plane), _entry(table, SCALE, own, plane)
            incoming = load(grad, at, count)
            if relu:
                incoming = _before_relu(incoming, fma(deviation, scale, _entry(table, SHIFT, own, plane)), x)
            through_statistics = fma(deviation, _entry(slopes, SLOPE, own, plane), _entry(slopes, OFFSET, own, plane))
            store(out, at, count, fma(incoming, scale, through_statistics))
