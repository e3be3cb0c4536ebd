"""Windows over channels-last images: the largest value of each, or a weighted sum.

A `Windows` table says which input positions each output position reads along one axis. Turned around, it
says which outputs each input feeds, so a gradient is gathered too, and no two threads write one value.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import CHANNELS_LAST, empty_in_order, in_order
from trainkit.kernels.memory import FLOAT32, NDArray
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, fma, splat, where

_UINT8 = np.dtype(np.uint8)


class Windows:
    """For each output position, a list of (input position, value). A value is a weight, or a tap's number."""

    def __init__(self, inputs: int, windows: Sequence[Sequence[tuple[int, float]]]) -> None:
        self.inputs, self.outputs, self._windows = inputs, len(windows), windows
        self.tables = (
            np.cumsum([0, *map(len, windows)], dtype=np.int64),
            np.array([position for window in windows for position, _ in window], np.int64),
            np.array([value for window in windows for _, value in window], np.float32),
        )

    @functools.cached_property
    def reversed(self) -> "Windows":
        fed: list[list[tuple[int, float]]] = [[] for _ in range(self.inputs)]
        for output, window in enumerate(self._windows):
            for position, value in window:
                fed[position].append((output, value))
        return Windows(self.outputs, fed)


def _output_for(x: NDArray, down: Windows, across: Windows, dtype: np.dtype) -> NDArray:
    return empty_in_order((*x.shape[:2], down.outputs, across.outputs), CHANNELS_LAST, dtype)


def _geometry(x: NDArray, down: Windows, across: Windows) -> tuple[object, ...]:
    return *x.shape, down.outputs, across.outputs, *down.tables, *across.tables


def window_sums(x: NDArray, down: Windows, across: Windows) -> NDArray:
    """Each window's sum, weighted by the product of the two axes' values."""
    out = _output_for(x, down, across, x.dtype)
    _gather(tasks_for(x.size + out.size), in_order(x, CHANNELS_LAST), None, out, *_geometry(x, down, across))
    return out


def window_maxima(
    x: NDArray, down: Windows, across: Windows, taps: int, relu: bool, remember: bool
) -> tuple[NDArray, NDArray | None]:
    """Each window's first maximum and, to `remember`, its tap: the sum of the two axes' values, under `taps`."""
    out = _output_for(x, down, across, x.dtype)
    winners = _output_for(x, down, across, _UINT8 if taps < 256 else FLOAT32) if remember else None
    _maxima(tasks_for(x.size), in_order(x, CHANNELS_LAST), out, winners, *_geometry(x, down, across), taps, relu)
    return out, winners


def window_maxima_gradient(grad: NDArray, winners: NDArray, down: Windows, across: Windows) -> NDArray:
    down, across = down.reversed, across.reversed
    out = _output_for(grad, down, across, grad.dtype)
    _gather(tasks_for(out.size), in_order(grad, CHANNELS_LAST), winners, out, *_geometry(grad, down, across))
    return out


@kernel
def _maxima(
    task: Task,
    x: Array,
    out: Array,
    winners: Array,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    row_bounds: Array,
    rows: Array,
    row_values: Array,
    column_bounds: Array,
    columns: Array,
    column_values: Array,
    no_tap: int,
    relu: bool,
) -> None:
    for line in share(task, batch * out_height):
        image, top, bottom = line // out_height, row_bounds[line % out_height], row_bounds[line % out_height + 1]
        for pixel in range(out_width):
            left, right, at = column_bounds[pixel], column_bounds[pixel + 1], (line * out_width + pixel) * channels
            for c in range(0, channels, LANES):
                best, winner = splat(0 if relu else -math.inf), splat(no_tap)
                for i in range(top, bottom):
                    row = x + ((image * height + rows[i]) * width * channels + c)
                    for j in range(left, right):
                        value = load(row, columns[j] * channels, channels - c)
                        better = (value > best) | (value != value)
                        best, winner = (
                            where(better, value, best),
                            where(better, row_values[i] + column_values[j], winner),
                        )
                store(out, at + c, channels - c, best)
                if winners:
                    store(winners, at + c, channels - c, winner)


@kernel
def _gather(
    task: Task,
    x: Array,
    winners: Array,
    out: Array,
    batch: int,
    channels: int,
    height: int,
    width: int,
    out_height: int,
    out_width: int,
    row_bounds: Array,
    rows: Array,
    row_values: Array,
    column_bounds: Array,
    columns: Array,
    column_values: Array,
) -> None:
    """Sum each window: with weights or, given `winners`, only the values whose tap won."""
    for line in share(task, batch * out_height):
        image, top, bottom = line // out_height, row_bounds[line % out_height], row_bounds[line % out_height + 1]
        for pixel in range(out_width):
            left, right = column_bounds[pixel], column_bounds[pixel + 1]
            for c in range(0, channels, LANES):
                total = splat(0)
                for i in range(top, bottom):
                    for j in range(left, right):
                        at = ((image * height + rows[i]) * width + columns[j]) * channels + c
                        value = load(x, at, channels - c)
                        if winners:
                            won = load(winners, at, channels - c) == row_values[i] + column_values[j]
                            total += where(won, value, 0)
                        else:
                            total = fma(value, row_values[i] * column_values[j], total)
                store(out, (line * out_width + pixel) * channels + c, channels - c, total)
