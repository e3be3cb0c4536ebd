"""BatchNorm and GroupNorm. Both read a channels-last input as (outer, rows, channels) and sum over rows."""

from typing import NamedTuple

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import NDArray
from trainkit.kernels.reduce import (
    column_sums,
    row_sums,
    rows_together,
    side_by_side,
    squared_deviations,
    weighted_deviations,
)
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, where


class Grouping(NamedTuple):
    """Each of `outer` blocks has statistics of its own, shared by runs of `group_size` channels.

    Statistics, scales and shifts are float32 arrays of shape (outer, channels).
    """

    outer: int
    rows: int
    channels: int
    group_size: int

    @property
    def values_per_mean(self) -> int:
        return self.rows * self.group_size

    def widened(self, *per_channel: NDArray) -> tuple[NDArray | int, ...]:
        """These arrays and the sizes, as kernels take them."""
        times = rows_together(self.rows, self.channels)
        return (
            *(side_by_side(item, times) for item in per_channel),
            self.outer,
            self.rows // times,
            self.channels * times,
        )

    def group_means(self, sums: NDArray) -> NDArray:
        if self.group_size > 1:
            sums = row_sums(sums, sums.size // self.group_size, self.group_size).repeat(self.group_size)
        return sums.reshape(self.outer, self.channels) / np.float32(max(self.values_per_mean, 1))


def moments(x: NDArray, grouping: Grouping) -> tuple[NDArray, NDArray]:
    """The mean and the biased variance, in two passes."""
    mean = grouping.group_means(column_sums(x, *grouping[:3]))
    return mean, grouping.group_means(column_sums(x, *grouping[:3], squared_deviations, centers=mean))


def normalize(x: NDArray, grouping: Grouping, mean: NDArray, scale: NDArray, shift: NDArray, relu: bool) -> NDArray:
    """(x - mean) * scale + shift."""
    out = empty_like(x)
    _normalize(tasks_for(x.size), x, out, *grouping.widened(mean, scale, shift), relu)
    return out


def gradient_sums(
    x: NDArray, y: NDArray | None, grad: NDArray, grouping: Grouping, mean: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """grad before the ReLU that gave y, if there was one; then the sums over rows of it, and of it * (x - mean)."""
    gated = None if y is None else empty_like(grad)
    sums = column_sums(grad, *grouping[:3], y=y, gated=gated)
    grad = grad if gated is None else gated
    return grad, sums, column_sums(x, *grouping[:3], weighted_deviations, grad, mean)


def input_gradient(
    x: NDArray, grad: NDArray, grouping: Grouping, mean: NDArray, scale: NDArray, slope: NDArray, offset: NDArray
) -> NDArray:
    """grad * scale + (x - mean) * slope + offset."""
    out = empty_like(x)
    _input_gradient(tasks_for(x.size), x, grad, out, *grouping.widened(mean, scale, slope, offset))
    return out


@inline
def _affine(x: Vector, mean: Array, scale: Array, shift: Array, at: int, count: int) -> Vector:
    return fma(x - load(mean, at, count), load(scale, at, count), load(shift, at, count))


@kernel
def _normalize(
    task: Task,
    x: Array,
    out: Array,
    mean: Array,
    scale: Array,
    shift: Array,
    outer: int,
    rows: int,
    channels: int,
    relu: bool,
) -> None:
    for row in share(task, outer * rows):
        block = row // rows * channels if outer > 1 else 0
        for c in range(0, channels, LANES):
            at, count = row * channels + c, channels - c
            y = _affine(load(x, at, count), mean, scale, shift, block + c, count)
            store(out, at, count, where(y <= 0, 0, y) if relu else y)


@kernel
def _input_gradient(
    task: Task,
    x: Array,
    grad: Array,
    out: Array,
    mean: Array,
    scale: Array,
    slope: Array,
    offset: Array,
    outer: int,
    rows: int,
    channels: int,
) -> None:
    for row in share(task, outer * rows):
        block = row // rows * channels if outer > 1 else 0
        for c in range(0, channels, LANES):
            at, count = row * channels + c, channels - c
            through_statistics = _affine(load(x, at, count), mean, slope, offset, block + c, count)
            store(out, at, count, fma(load(grad, at, count), load(scale, block + c, count), through_statistics))
