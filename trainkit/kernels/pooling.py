"""Windows over channels-last images: the largest value of each, or a weighted sum.

A `Windows` table says which input positions each output position reads along one axis. Turned around, it
says which outputs each input feeds, so a gradient is gathered too, and no two threads write one value.
"""

import functools
import math

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import CHANNELS_LAST, empty_in_order, in_order
from trainkit.kernels.memory import FLOAT32, NDArray, dry_run
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.bulk import is_huge, store_output
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, fma, splat, where

_UINT8 = np.dtype(np.uint8)


class Windows:
    """Two tables with a row for each output position: the input positions that it reads, and a value for each.

    A value is a weight, or a tap's number. A position outside the input is not read, and is kept as -1.
    """

    def __init__(self, inputs: int, positions: NDArray, values: NDArray | float) -> None:
        self.inputs, self.outputs = inputs, len(positions)
        is_read = (positions >= 0) & (positions < inputs)
        self.positions = np.where(is_read, positions, -1).astype(np.int64)
        self.values = np.where(is_read, values, 0).astype(FLOAT32)

    @functools.cached_property
    def reversed(self) -> "Windows":
        outputs, taps = np.nonzero(self.positions >= 0)
        by_input = np.argsort(self.positions[outputs, taps], kind="stable")
        outputs, taps = outputs[by_input], taps[by_input]
        counts = np.bincount(self.positions[outputs, taps], minlength=self.inputs)
        is_fed = np.arange(counts.max(initial=0)) < counts[:, None]
        fed, values = np.full(is_fed.shape, -1), np.zeros(is_fed.shape, FLOAT32)
        fed[is_fed], values[is_fed] = outputs, self.values[outputs, taps]
        return Windows(self.outputs, fed, values)


def _output_for(x: NDArray, down: Windows, across: Windows, dtype: np.dtype) -> NDArray:
    return empty_in_order((*x.shape[:2], down.outputs, across.outputs), CHANNELS_LAST, dtype)


@functools.lru_cache(64)
def _pixel_tables(down: Windows, across: Windows, combine: np.ufunc) -> tuple[NDArray, NDArray, NDArray]:
    """Both axes at once: where each output pixel's taps start, and each tap's input pixel and value."""
    rows, row_values = (table[:, None, :, None] for table in (down.positions, down.values))
    columns, column_values = (table[None, :, None, :] for table in (across.positions, across.values))
    exists = (rows >= 0) & (columns >= 0)
    bounds = np.append(0, np.cumsum(exists.sum((2, 3))))
    return bounds, (rows * across.inputs + columns)[exists], combine(row_values, column_values)[exists]


def _geometry(x: NDArray, down: Windows, across: Windows, combine: np.ufunc) -> tuple[object, ...]:
    tables = (None,) * 3 if dry_run.active else _pixel_tables(down, across, combine)
    return *x.shape[:2], down.inputs * across.inputs, down.outputs * across.outputs, *tables


def window_sums(x: NDArray, down: Windows, across: Windows) -> NDArray:
    """Each window's sum, weighted by the product of the two axes' values."""
    out = _output_for(x, down, across, x.dtype)
    _gather(
        tasks_for(2 * (x.size + out.size)),
        in_order(x, CHANNELS_LAST),
        None,
        out,
        *_geometry(x, down, across, np.multiply),
    )
    return out


def window_maxima(
    x: NDArray, down: Windows, across: Windows, taps: int, relu: bool, remember: bool
) -> tuple[NDArray, NDArray | None]:
    """Each window's first maximum and, to `remember`, its tap: the sum of the two axes' values, under `taps`."""
    out = _output_for(x, down, across, x.dtype)
    winners = _output_for(x, down, across, _UINT8 if taps < 256 else FLOAT32) if remember else None
    _maxima(
        tasks_for(2 * x.size), in_order(x, CHANNELS_LAST), out, winners, *_geometry(x, down, across, np.add), taps, relu
    )
    return out, winners


def window_maxima_gradient(grad: NDArray, winners: NDArray, down: Windows, across: Windows) -> NDArray:
    down, across = down.reversed, across.reversed
    out = _output_for(grad, down, across, grad.dtype)
    _gather(
        tasks_for(2 * out.size), in_order(grad, CHANNELS_LAST), winners, out, *_geometry(grad, down, across, np.add)
    )
    return out


@inline
def _images(part: range, pixels: int) -> range:
    """Those that a part of the batch's pixels touches."""
    return range(part.start // pixels, (part.stop + pixels - 1) // pixels)


@inline
def _pixels(part: range, pixels: int, image: int) -> range:
    return range(max(part.start - image * pixels, 0), min(part.stop - image * pixels, pixels))


# Both kernels work on whole vectors, which may run on into a task's later pixels, but never past its last.


@kernel
def _maxima(
    task: Task,
    x: Array,
    out: Array,
    winners: Array,
    batch: int,
    channels: int,
    in_pixels: int,
    out_pixels: int,
    bounds: Array,
    sources: Array,
    values: Array,
    no_tap: int,
    relu: bool,
) -> None:
    part, size = share(task, batch * out_pixels), batch * in_pixels * channels
    ahead = max(AHEAD, 8 * channels)
    for image in _images(part, out_pixels):
        for pixel in _pixels(part, out_pixels, image):
            for c in range(0, channels, LANES):
                best, winner = splat(0 if relu else -math.inf), splat(no_tap)
                for tap in range(bounds[pixel], bounds[pixel + 1]):
                    at = (image * in_pixels + sources[tap]) * channels + c
                    prefetch(x, at + ahead)
                    value = load(x, at, size - at)
                    better = (value > best) | (value != value)
                    best, winner = where(better, value, best), where(better, values[tap], winner)
                at = (image * out_pixels + pixel) * channels + c
                store(out, at, part.stop * channels - at, best)
                if winners:
                    store(winners, at, part.stop * channels - at, winner)


@kernel
def _gather(
    task: Task,
    x: Array,
    winners: Array,
    out: Array,
    batch: int,
    channels: int,
    in_pixels: int,
    out_pixels: int,
    bounds: Array,
    sources: Array,
    values: Array,
) -> None:
    """Sum each window: with weights or, given `winners`, only the values whose tap won."""
    huge = is_huge(batch * out_pixels * channels, channels)
    part, size = share(task, batch * out_pixels), batch * in_pixels * channels
    for image in _images(part, out_pixels):
        for pixel in _pixels(part, out_pixels, image):
            for c in range(0, channels, LANES):
                total, first = splat(0), image * in_pixels * channels + c
                for tap in range(bounds[pixel], bounds[pixel + 1] if winners else 0):
                    at = first + sources[tap] * channels
                    total += where(load(winners, at, size - at) == values[tap], load(x, at, size - at), 0)
                for tap in range(bounds[pixel], 0 if winners else bounds[pixel + 1]):
                    at = first + sources[tap] * channels
                    total = fma(load(x, at, size - at), values[tap], total)
                at = (image * out_pixels + pixel) * channels + c
                store_output(out, at, part.stop * channels - at, total, huge)
