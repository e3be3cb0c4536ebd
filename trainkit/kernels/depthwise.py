"""Depthwise convolution of float32 images with a vector of channels or more.

It does so little arithmetic that memory sets its speed, so it reads the input where it lies, with no padded copy.
Each sum takes its terms in the order that `Direct` would, and so has the same bits.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels.epilogue import BARE, Epilogue, channel_terms, finish
from trainkit.kernels.geometry import Axis, ranges
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import CHANNELS_LAST, in_order, weight_order
from trainkit.kernels.memory import FLOAT32, NDArray, empty
from trainkit.kernels.product import segment_count
from trainkit.kernels.product_blocks import CHUNK
from trainkit.kernels.reduce import column_sums
from trainkit.kernels.simd.access import load, prefetch, store
from trainkit.kernels.simd.bulk import is_huge
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, splat
from trainkit.kernels.workers import pool

_WEIGHT_ORDER = weight_order(4)
_TOGETHER = 4  # so many pixels of a row share each load of a weight, and hide each other's latency
_ENTRY = 1 + _TOGETHER
_NOWHERE = -1
_ZEROS = np.zeros(LANES, FLOAT32)
_BAND_CHANNELS = 512  # their weight gradients stay in the cache
_LONGEST_SIDE = 4096  # of an image, as the tables are made in Python


def suits_depthwise(channels: int, down: Axis, across: Axis, dtype: np.dtype[Any]) -> bool:
    """Whether `Depthwise` can take a convolution that has a group for each channel."""
    is_modest = down.kernel * across.kernel <= CHUNK and max(down.padded, across.padded) <= _LONGEST_SIDE
    return dtype == FLOAT32 and channels >= LANES and is_modest


class _Stencil(NamedTuple):
    """Positions along one axis that use the same taps, and for each tap the position that each of them reads."""

    targets: Sequence[int]
    taps: Sequence[int]
    sources: Sequence[Sequence[int]]


def _forward_stencils(axis: Axis, together: int) -> list[_Stencil]:
    taps, stencils = range(axis.kernel), []
    for first in range(0, axis.outputs, together):
        outputs = range(first, min(first + together, axis.outputs))
        reads = [[output * axis.stride + tap * axis.dilation - axis.before for output in outputs] for tap in taps]
        stencils.append(_Stencil(outputs, taps, [_inside(positions, axis.size) for positions in reads]))
    return stencils


def _backward_stencils(axis: Axis, together: int) -> list[_Stencil]:
    """Under a stride, each input meets only the taps of its own phase."""
    by_phase, stencils = defaultdict(list), []
    for tap in range(axis.kernel):
        by_phase[(tap * axis.dilation - axis.before) % axis.stride].append(tap)
    for start, phase in itertools.product(range(0, axis.size, together * axis.stride), range(axis.stride)):
        if inputs := range(start + phase, axis.size, axis.stride)[:together]:
            taps = by_phase[phase]
            reads = [[(at + axis.before - tap * axis.dilation) // axis.stride for at in inputs] for tap in taps]
            stencils.append(_Stencil(inputs, taps, [_inside(positions, axis.outputs) for positions in reads]))
    return stencils


def _inside(positions: list[int], size: int) -> list[int]:
    return [position if 0 <= position < size else _NOWHERE for position in positions]


def _table(stencils: list[_Stencil], tap_step: int, pixel_step: int, target_step: int) -> NDArray:
    """Entries of offsets for each stencil: (the number of taps, the targets), then for each tap (it, its sources)."""
    table = np.full((len(stencils), 1 + max(len(each.taps) for each in stencils), _ENTRY), _NOWHERE, np.int64)
    for entries, (targets, taps, sources) in zip(table, stencils, strict=True):
        entries[0, : 1 + len(targets)] = len(taps), *(target * target_step for target in targets)
        for entry, tap, positions in zip(entries[1:], taps, sources, strict=False):
            entry[: 1 + len(positions)] = tap * tap_step, *(max(at * pixel_step, _NOWHERE) for at in positions)
    return table


class Depthwise:
    """The three passes, as `Direct` has them."""

    def __init__(self, batch: int, channels: int, down: Axis, across: Axis) -> None:
        self._batch, self._channels, self._down, self._across = batch, channels, down, across
        self._input_size = down.size * across.size * channels
        self._output_size = down.outputs * across.outputs * channels

    def prepare(self, x: NDArray) -> NDArray:
        return in_order(x, CHANNELS_LAST)

    def forward(self, x: NDArray, weight: NDArray, epilogue: Epilogue, out: NDArray) -> None:
        sizes = self._batch, self._channels, self._input_size, self._output_size
        _filter(tasks_for(4 * out.size), x, in_order(weight, _WEIGHT_ORDER), out, *epilogue, *sizes, *self._forward)

    def input_gradient(self, grad: NDArray, weight: NDArray, out: NDArray) -> None:
        sizes = self._batch, self._channels, self._output_size, self._input_size
        _filter(tasks_for(4 * out.size), grad, in_order(weight, _WEIGHT_ORDER), out, *BARE, *sizes, *self._backward)

    def weight_gradient(self, x: NDArray, grad: NDArray, out: NDArray) -> None:
        channels, pixels = self._channels, grad.size // self._channels
        segments = ranges(pixels, segment_count(pixels, out.size), CHUNK) or [(0, 0)]
        bands = ranges(channels, max(-(-channels // _BAND_CHANNELS), -(-pool.size // len(segments))), LANES)
        if bands[-1][1] - bands[-1][0] < LANES:
            bands[-2:] = [(bands[-2][0], channels)]
        blocks = [(*some, *band, number * out.size) for number, some in enumerate(segments) for band in bands]
        sums = out if len(segments) == 1 else empty((len(segments), out.size))
        sizes = channels, self._input_size, self._across.outputs, self._down.kernel * self._across.kernel
        _weight_gradient(len(blocks), np.array(blocks, np.int64), x, grad, sums, *sizes, *self._forward)
        if sums is not out:
            column_sums(sums, 1, len(sums), out.size, out=out)

    @functools.cached_property
    def _forward(self) -> tuple[Any, ...]:
        rows, columns = _forward_stencils(self._down, 1), _forward_stencils(self._across, _TOGETHER)
        return self._tables(rows, columns, self._across.size, self._across.outputs)

    @functools.cached_property
    def _backward(self) -> tuple[Any, ...]:
        rows, columns = _backward_stencils(self._down, 1), _backward_stencils(self._across, _TOGETHER)
        return self._tables(rows, columns, self._across.outputs, self._across.size)

    def _tables(self, rows: list[_Stencil], columns: list[_Stencil], width: int, out_width: int) -> tuple[Any, ...]:
        """The last arguments of both kernels: what padding reads, then each axis's table, length and step."""
        pixel = self._channels
        down = _table(rows, self._across.kernel * pixel, width * pixel, out_width * pixel)
        across = _table(columns, pixel, pixel, pixel)
        return _ZEROS, down, len(down), down[0].size, across, len(across), across[0].size


@inline
def _read(line: Array, offset: int, zeros: Array) -> Vector:
    return load(zeros if offset == _NOWHERE else line + offset, 0, LANES)


@inline
def _pace(image_size: int, groups: int, channels: int) -> int:
    """How many values to fetch for each group of pixels and vector of channels, so as to keep up with the reading."""
    return image_size // (groups * ((channels + LANES - 1) // LANES)) + 1


@inline
def _fetch(x: Array, start: int, count: int) -> int:
    """Prefetch a stretch, and return its end. Windows jump about too much for the CPU to see what comes next."""
    for at in range(start, start + count, LANES):
        prefetch(x, at)
    return start + count


# Where the channels do not fill their last vector, both kernels move it back, so that it overlaps the one before.


@kernel
def _filter(
    task: Task,
    x: Array,
    weights: Array,
    out: Array,
    bias: Array,
    means: Array,
    scales: Array,
    shifts: Array,
    residual: Array,
    rectifier: Array,
    batch: int,
    channels: int,
    in_size: int,
    out_size: int,
    zeros: Array,
    rows: Array,
    row_count: int,
    row_step: int,
    columns: Array,
    column_count: int,
    column_step: int,
) -> None:
    epilogue, part = Epilogue(bias, means, scales, shifts, residual, rectifier), share(task, batch * row_count)
    pace, huge = _pace(in_size, row_count * column_count, channels), is_huge(batch * out_size, channels)
    for item in part:
        image, row = item // row_count, rows + item % row_count * row_step
        coming = (item + 2) * in_size // row_count
        for group in range(column_count):
            column = columns + group * column_step
            for first in range(0, channels, LANES):
                coming = _fetch(x, coming, pace)
                c = min(first, channels - LANES)
                s0 = s1 = s2 = s3 = splat(0)
                for i in range(row[0]):
                    above = row + (i + 1) * _ENTRY
                    line, taps = x + (image * in_size + above[1] + c), weights + (above[0] + c)
                    for j in range(0 if above[1] == _NOWHERE else column[0]):
                        entry = column + (j + 1) * _ENTRY
                        factor = load(taps, entry[0], LANES)
                        s0 = fma(_read(line, entry[1], zeros), factor, s0)
                        s1 = fma(_read(line, entry[2], zeros), factor, s1)
                        s2 = fma(_read(line, entry[3], zeros), factor, s2)
                        s3 = fma(_read(line, entry[4], zeros), factor, s3)
                terms, at = channel_terms(epilogue, c, LANES), image * out_size + row[1] + c
                finish(epilogue, terms, s0, out, at + column[1], LANES, huge)
                if column[2] != _NOWHERE:
                    finish(epilogue, terms, s1, out, at + column[2], LANES, huge)
                if column[3] != _NOWHERE:
                    finish(epilogue, terms, s2, out, at + column[3], LANES, huge)
                if column[4] != _NOWHERE:
                    finish(epilogue, terms, s3, out, at + column[4], LANES, huge)


@inline
def _gradient_at(grad: Array, channels: int, pixel: int, first: int, end: int) -> Vector:
    """A pixel outside the stretch that is being added up counts as 0."""
    prefetch(grad, (pixel + 4 * _TOGETHER) * channels)
    return load(grad, pixel * channels, LANES) if first <= pixel < end else splat(0)


@kernel
def _weight_gradient(
    task: Task,
    blocks: Array,
    x: Array,
    grad: Array,
    out: Array,
    channels: int,
    in_size: int,
    width: int,
    tap_count: int,
    zeros: Array,
    rows: Array,
    row_count: int,
    row_step: int,
    columns: Array,
    column_count: int,
    column_step: int,
) -> None:
    """A task's block is the first and the end of its pixels and of its channels; then its offset in `out`."""
    block = blocks + 5 * task.number
    size = (block[3] - block[2] + LANES - 1) // LANES * tap_count * LANES
    chains, totals = task.scratch, task.scratch + size
    for at in range(0, 2 * size, LANES):
        store(chains, at, LANES, splat(0))
    pace = _pace(in_size, row_count * column_count, channels) if block[3] - block[2] == channels else 0
    for chunk in range(block[0], block[1], CHUNK):
        pixel, end = chunk, min(chunk + CHUNK, block[1])
        while pixel < end:
            number, group = pixel // width, pixel % width // _TOGETHER
            row, column = rows + number % row_count * row_step, columns + group * column_step
            start = number * width + group * _TOGETHER
            stop, image = min(start + _TOGETHER, (number + 1) * width, end), x + number // row_count * in_size
            coming = ((number + 2) * column_count + group) * in_size // (row_count * column_count)
            for first in range(block[2], block[3], LANES):
                c, coming = min(first, block[3] - LANES), _fetch(x, coming, pace)
                g0 = _gradient_at(grad + c, channels, start, pixel, stop)
                g1 = _gradient_at(grad + c, channels, start + 1, pixel, stop)
                g2 = _gradient_at(grad + c, channels, start + 2, pixel, stop)
                g3 = _gradient_at(grad + c, channels, start + 3, pixel, stop)
                for i in range(row[0]):
                    offset = row[(i + 1) * _ENTRY + 1]
                    line, own = image + (offset + c), chains + ((first - block[2]) * tap_count + i * column[0] * LANES)
                    for j in range(0 if offset == _NOWHERE else column[0]):
                        entry = column + (j + 1) * _ENTRY
                        chain = fma(_read(line, entry[1], zeros), g0, load(own, j * LANES, LANES))
                        chain = fma(_read(line, entry[2], zeros), g1, chain)
                        chain = fma(_read(line, entry[3], zeros), g2, chain)
                        store(own, j * LANES, LANES, fma(_read(line, entry[4], zeros), g3, chain))
            pixel = stop
        for at in range(0, size, LANES):
            store(totals, at, LANES, load(totals, at, LANES) + load(chains, at, LANES))
            store(chains, at, LANES, splat(0))
    for first in range(block[2], block[3], LANES):
        for tap in range(tap_count):
            total = load(totals, (first - block[2]) * tap_count + tap * LANES, LANES)
            store(out, block[4] + tap * channels + min(first, block[3] - LANES), LANES, total)
