"""Direct convolution and its two gradients, as plans for `Product`.

Images are channels-last. Weights lie as (height, width, input channel, output channel).
"""

import bisect
import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels.epilogue import Epilogue
from trainkit.kernels.geometry import Axis
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import CHANNELS_LAST, empty_in_order, in_order, offsets, weight_order
from trainkit.kernels.memory import BFLOAT16, NDArray
from trainkit.kernels.product import Part, Product
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, splat

_WEIGHT_ORDER = weight_order(4)


class Direct:
    """The three passes for one set of shapes. Channel counts are a group's."""

    def __init__(
        self, batch: int, inputs: int, outputs: int, groups: int, down: Axis, across: Axis, dtype: np.dtype[Any]
    ) -> None:
        self._batch, self._inputs, self._outputs, self._groups = batch, inputs * groups, outputs * groups, groups
        self._down, self._across, self._dtype = down, across, dtype
        self._group_inputs, self._group_outputs = inputs, outputs
        self._is_padded = (down.padded, across.padded) != (down.size, across.size)
        self._depthwise = inputs == outputs == 1 < groups

    def prepare(self, x: NDArray) -> NDArray:
        """The input as `forward` and `weight_gradient` take it."""
        x = in_order(x, CHANNELS_LAST)
        if not self._is_padded:
            return x
        down, across, channels = self._down, self._across, self._inputs
        out = empty_in_order((self._batch, channels, down.padded, across.padded), CHANNELS_LAST, x.dtype)
        vertical = down.before, down.size, down.padded
        horizontal = across.before * channels, across.size * channels, across.padded * channels
        _pad(tasks_for(out.size), x, out, self._batch, *vertical, *horizontal)
        return out

    def forward(self, padded: NDArray, weight: NDArray, epilogue: Epilogue, out: NDArray) -> None:
        self._forward(padded, in_order(weight, _WEIGHT_ORDER), out, epilogue)

    def weight_gradient(self, padded: NDArray, grad: NDArray, out: NDArray) -> None:
        self._weight_gradient(padded, grad, out)

    def input_gradient(self, grad: NDArray, weight: NDArray, out: NDArray) -> None:
        self._input_gradient(grad, in_order(weight, _WEIGHT_ORDER), out)

    @functools.cached_property
    def _windows(self) -> Part:
        """A row for each output pixel, and a tap for each weight of one output channel."""
        down, across, pixel = self._down, self._across, self._inputs
        line = across.padded * pixel
        pixels = offsets(
            (self._batch, down.padded * line),
            (down.outputs, down.stride * line),
            (across.outputs, across.stride * pixel),
        )
        taps = offsets(
            (down.kernel, down.dilation * line), (across.kernel, across.dilation * pixel), (self._group_inputs, 1)
        )
        return Part(pixels, offsets((len(pixels), self._outputs)), taps, offsets((len(taps), self._outputs)))

    @functools.cached_property
    def _forward(self) -> Product:
        return self._product([self._windows], self._group_outputs, 1, self._group_inputs)

    @functools.cached_property
    def _weight_gradient(self) -> Product:
        pixels, outputs, taps, weights, _ = self._windows
        if self._dtype == BFLOAT16 and self._batch % 2 == 0:  # two images' terms in turn, to be paired
            each = self._down.outputs * self._across.outputs
            pixels, outputs = (t.reshape(-1, 2, each).swapaxes(1, 2).ravel() for t in (pixels, outputs))
        swapped = Part(a_rows=taps, c_rows=weights, a_taps=pixels, b_taps=outputs)
        return self._product([swapped], self._group_outputs, 1, self._group_inputs, len(taps) * self._outputs)

    @functools.cached_property
    def _input_gradient(self) -> Product:
        down, across, inputs, outputs = self._down, self._across, self._inputs, self._outputs
        grad_line, weight_pixel = across.outputs * outputs, self._group_inputs * outputs
        images = (self._batch, down.outputs * grad_line), (self._batch, down.size * across.size * inputs)
        channels = self._group_outputs

        @functools.cache
        def tables(rows: range, columns: range) -> tuple[NDArray, NDArray]:
            return (
                offsets((_shifts(down, rows), grad_line), (_shifts(across, columns), outputs), (channels, 1)),
                offsets((rows, across.kernel * weight_pixel), (columns, weight_pixel), (channels, 1)),
            )

        parts = []
        for y, x in itertools.product(_reaches(down), _reaches(across)):
            # A border's taps are a stretch of its phase's. Tables of their own would grow with the kernel's square.
            if len(y.used) == 1:
                taps, stretch, each = tables(y.taps, x.phase), x.used, channels
            else:
                taps, stretch, each = tables(y.phase, x.taps), y.used, len(x.used) * channels
            a_rows = offsets(images[0], (y.anchors, grad_line), (x.anchors, outputs))
            c_rows = offsets(images[1], (y.inputs, across.size * inputs), (x.inputs, inputs))
            parts.append(Part(a_rows, c_rows, *taps, used=range(stretch.start * each, stretch.stop * each)))
        return self._product(parts, self._group_inputs, outputs, self._group_outputs)

    def _product(self, parts: list[Part], columns: int, b_step: int, a_group: int, split_size: int = 0) -> Product:
        if self._depthwise:
            return Product(parts, self._groups, self._dtype, lanewise=True, split_size=split_size)
        starts = np.outer(np.arange(self._groups), [a_group, self._group_outputs, columns, columns])
        return Product(parts, columns, self._dtype, b_step, starts, split_size=split_size, interleaved=True)


class _Reach(NamedTuple):
    """Input positions that the same taps reach. By a tap, inputs[i] feeds the output anchors[i] + that tap's shift.

    Under a stride, only one `phase` of the taps ever meets a position. Near a border, only some of those are `used`.
    """

    inputs: list[int]
    anchors: list[int]
    phase: range
    used: range

    @property
    def taps(self) -> range:
        return self.phase[self.used.start : self.used.stop]


def _shifts(axis: Axis, taps: range) -> list[int]:
    return [-(tap * axis.dilation // axis.stride) for tap in taps]


def _reaches(axis: Axis) -> list[_Reach]:
    """Sorting positions by their taps deals with strides and borders at once, and multiplies no zeros."""
    period = axis.stride // math.gcd(axis.stride, axis.dilation)
    phases = {tap * axis.dilation % axis.stride: range(tap, axis.kernel, period) for tap in range(axis.kernel)[:period]}
    by_taps: dict[range, _Reach] = {}
    for position in range(axis.size):
        padded = position + axis.before
        phase = phases.get(padded % axis.stride, range(0))
        first = bisect.bisect_left(phase, (padded - (axis.outputs - 1) * axis.stride) / axis.dilation)
        end = bisect.bisect_right(phase, padded // axis.dilation)
        reach = by_taps.setdefault(phase[first:end], _Reach([], [], phase, range(first, end)))
        reach.inputs.append(position)
        reach.anchors.append(padded // axis.stride)
    return list(by_taps.values())


@kernel
def _pad(
    task: Task,
    x: Array,
    out: Array,
    batch: int,
    top: int,
    rows: int,
    out_rows: int,
    left: int,
    line: int,
    out_line: int,
) -> None:
    for item in share(task, batch * out_rows):
        target, row = out + item * out_line, item % out_rows - top
        filled = 0
        if 0 <= row < rows:
            source, filled = x + (item // out_rows * rows + row) * line, left + line
            for j in range(0, left, LANES):
                store(target, j, left - j, splat(0))
            for j in range(0, line, LANES):
                prefetch(source, j + AHEAD)
                prefetch(target, j + AHEAD)
                store(target, left + j, line - j, load(source, j, line - j))
        for j in range(filled, out_line, LANES):
            store(target, j, out_line - j, splat(0))
