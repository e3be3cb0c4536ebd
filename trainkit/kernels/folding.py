"""Convolution with too few channels to fill a vector.

In channels-last memory, an image of C channels is also one of P * C channels and a P-th of the width. Convolving
that with shifted copies of the weights gives the same output, and uses more lanes. The copies are filled up with zeros,
and zero times NaN is NaN, so columns that the real windows skip are cleared first.
"""

import functools
import math
from typing import Any

import numpy as np

from trainkit.kernels.direct import Direct
from trainkit.kernels.epilogue import Epilogue
from trainkit.kernels.geometry import Axis
from trainkit.kernels.layout import CHANNELS_LAST, clone, in_order, inverse, weight_order
from trainkit.kernels.memory import FLOAT32, NDArray, dry_run, empty
from trainkit.kernels.simd.vector import LANES

_WEIGHT_ORDER = weight_order(4)
_ZERO = np.zeros(1, FLOAT32)
_MOST_WEIGHTS = 1 << 14
_ROW_COST = 8  # of writing an output, in taps


def _folded_axis(axis: Axis, factor: int) -> Axis:
    before = -(-axis.before // factor)
    kernel = ((factor - 1) * axis.stride + axis.span - 1 - axis.before) // factor + before + 1
    after = (axis.outputs // factor - 1) * axis.stride + kernel - before - axis.size // factor
    return Axis(axis.size // factor, kernel, axis.stride, 1, before, max(after, 0))


def choose_factor(inputs: int, outputs: int, down: Axis, across: Axis) -> int:
    """How many pixels to fold into one; 1 if it does not pay."""

    def cost(factor: int) -> float:
        axis, widths = _folded_axis(across, factor) if factor > 1 else across, (inputs * factor, outputs * factor)
        taps, vectors = down.kernel * axis.kernel, [-(-width // LANES) for width in widths]
        if factor > 1 and (taps * math.prod(widths) > _MOST_WEIGHTS or axis.outputs * factor != across.outputs):
            return math.inf
        backward = (taps * widths[1] + _ROW_COST) * vectors[0] if inputs > 3 else 0  # a first layer has none
        return (2 * (taps * widths[0] + _ROW_COST) * vectors[1] + backward) / factor * (1.15 if factor > 1 else 1)

    return min((factor for factor in (1, 2, 3, 4) if across.size % factor == 0), key=cost)


def _cleared(images: NDArray, columns: NDArray) -> NDArray:
    if len(columns):
        images = clone(images)
        images[..., columns] = 0
    return images


class Folded:
    """The three passes, as `Direct` has them, for one group."""

    def __init__(
        self, batch: int, inputs: int, outputs: int, down: Axis, across: Axis, dtype: np.dtype[Any], factor: int
    ) -> None:
        axis, self._factor = _folded_axis(across, factor), factor
        self._inner = Direct(batch, inputs * factor, outputs * factor, 1, down, axis, dtype)
        self._wide_shape = down.kernel, axis.kernel, inputs * factor, outputs * factor
        copy, row, tap, channel, output = np.indices((factor, down.kernel, across.kernel, inputs, outputs))
        column = copy * across.stride + tap * across.dilation - across.before + axis.before * factor
        where = row, column // factor, column % factor * inputs + channel, copy * outputs + output
        self._places = np.ravel_multi_index(where, self._wide_shape).reshape(factor, -1)
        self._sources = np.full(self._wide_shape, self._places.shape[1])
        self._sources.reshape(-1)[self._places] = np.arange(self._places.shape[1])
        self._across = across

    @functools.cached_property
    def _skipped(self) -> tuple[NDArray, NDArray]:
        """The input's columns that no window reads, and the output's columns whose windows read only padding."""
        across = self._across
        starts = np.arange(across.outputs) * across.stride - across.before
        is_read, is_fed = np.zeros(across.size, bool), np.zeros(across.outputs, bool)
        for tap in range(across.kernel):
            columns = starts + tap * across.dilation
            is_inside = (columns >= 0) & (columns < across.size)
            is_read[columns[is_inside]] = is_fed[is_inside] = True
        return np.flatnonzero(~is_read), np.flatnonzero(~is_fed)

    def _view(self, images: NDArray) -> NDArray:
        batch, channels, height, width = images.shape
        folded = images.transpose(CHANNELS_LAST).reshape(batch, height, width // self._factor, channels * self._factor)
        return folded.transpose(inverse(CHANNELS_LAST))

    def _spread(self, weight: NDArray) -> NDArray:
        values = np.concatenate([weight.transpose(_WEIGHT_ORDER).reshape(-1), _ZERO], dtype=FLOAT32)
        return values.take(self._sources).transpose(inverse(_WEIGHT_ORDER))

    def prepare(self, x: NDArray) -> NDArray:
        x = in_order(x, CHANNELS_LAST)
        return self._inner.prepare(self._view(x if dry_run.active else _cleared(x, self._skipped[0])))

    def forward(self, prepared: NDArray, weight: NDArray, epilogue: Epilogue, out: NDArray) -> None:
        self._inner.forward(prepared, self._spread(weight), epilogue.repeated(self._factor), out)

    def input_gradient(self, grad: NDArray, weight: NDArray, out: NDArray) -> None:
        self._inner.input_gradient(_cleared(grad, self._skipped[1]), self._spread(weight), out)

    def weight_gradient(self, prepared: NDArray, grad: NDArray, out: NDArray) -> None:
        wide = empty((math.prod(self._wide_shape),))
        self._inner.weight_gradient(prepared, grad, wide)
        total, *others = wide[self._places]
        for other in others:
            total += other
        out.transpose(_WEIGHT_ORDER).reshape(-1)[:] = total
