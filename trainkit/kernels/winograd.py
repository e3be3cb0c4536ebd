"""Convolution with fewer multiplications: when it pays, and how its work is cut up."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from trainkit.kernels import winograd_tiles as kernels
from trainkit.kernels.epilogue import BARE, Epilogue
from trainkit.kernels.geometry import Axis, ranges
from trainkit.kernels.launch import tasks_for
from trainkit.kernels.layout import CHANNELS_LAST, in_order, weight_order
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import column_sums
from trainkit.kernels.simd.bulk import is_huge
from trainkit.kernels.simd.inlining import in_python
from trainkit.kernels.simd.tile import PANEL_WIDTH, STRIP_HEIGHT
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.winograd_matrices import SCHEMES, Scheme
from trainkit.kernels.winograd_tiles import TILES_PER_CHUNK
from trainkit.kernels.workers import pool

Schemes = tuple[Scheme, ...]  # for the height and for the width
_Cutter = Callable[["Winograd", int], tuple[list[tuple[int, ...]], int]]

_FEWEST_CHANNELS, _MOST_CHANNELS = 16, 1024
_MOST_CHANNELS_FOR_8_POINTS = 512  # the error grows with both
_TRANSFORM_COST = 16  # in multiplications, for each channel of a tile's point
_WEIGHT_COST = 0.75  # of transforming the weights, in tiles for each image
_TILES_FOR_ONE_BLOCK = 32  # so few use each transformed weight once, so it need not go through memory
_TILES_PER_SEGMENT = 512
_SEGMENT_FLOATS = 1 << 22
_BLOCK_CHANNELS = 128
_WEIGHT_ORDER = weight_order(4)


def _padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


def choose_schemes(inputs: int, outputs: int, down: Axis, across: Axis, direct_speed: float) -> Schemes | None:
    """The cheapest way for one group, unless that is direct. Neither the batch nor the CPU has a say."""
    is_plain = all(a.stride == a.dilation == 1 and max(a.before, a.after) < a.kernel for a in (down, across))
    if not is_plain or min(inputs, outputs) < _FEWEST_CHANNELS or max(inputs, outputs) > _MOST_CHANNELS:
        return None
    most_points = 8 if max(inputs, outputs) <= _MOST_CHANNELS_FOR_8_POINTS else 6

    def cost(schemes: Schemes) -> float:
        tiles = math.prod(
            -(-axis.outputs // scheme.outputs) for axis, scheme in zip((down, across), schemes, strict=True)
        )
        products = inputs * outputs * (tiles + _WEIGHT_COST)
        return schemes[0].points * schemes[1].points * (products + tiles * _TRANSFORM_COST * (inputs + outputs))

    fitting = ([s for s in SCHEMES if s.taps == axis.kernel and s.points <= most_points] for axis in (down, across))
    best = min(itertools.product(*fitting), key=cost, default=None)
    direct = down.outputs * across.outputs * down.kernel * across.kernel * inputs * outputs / direct_speed
    return best if best and cost(best) < direct else None


class Winograd:
    """The three passes of a convolution with a stride of 1, as `Direct` has them. Channel counts are a group's."""

    def __init__(
        self, batch: int, inputs: int, outputs: int, groups: int, down: Axis, across: Axis, schemes: Schemes
    ) -> None:
        self._batch, self._inputs, self._outputs, self._groups = batch, inputs, outputs, groups
        self._axes, self._schemes = (down, across), schemes
        self._points = schemes[0].points * schemes[1].points
        along = [
            kernels.Along(
                *(SCHEMES.index(scheme), scheme.points, scheme.taps, scheme.outputs),
                *(-(-axis.outputs // scheme.outputs), axis.size, axis.outputs, axis.before),
            )
            for axis, scheme in zip(self._axes, schemes, strict=True)
        ]
        self._table, self._tiles = np.array(along, np.int64), batch * along[0].tiles * along[1].tiles
        self._counting = np.arange(max(inputs, TILES_PER_CHUNK) + 2 * STRIP_HEIGHT)
        self._cuts: dict[tuple[_Cutter, int], tuple[NDArray, NDArray]] = {}

    def prepare(self, x: NDArray) -> NDArray:
        return in_order(x, CHANNELS_LAST)

    def forward(self, x: NDArray, weight: NDArray, epilogue: Epilogue, out: NDArray) -> None:
        weight = in_order(weight, _WEIGHT_ORDER)
        for group in range(self._groups):
            own = slice(group * self._outputs, None)
            own_epilogue = epilogue.of_channels(own) if group else epilogue
            self._convolve(x[:, group * self._inputs :], weight[own], len(weight), own_epilogue, out[:, own])

    def input_gradient(self, grad: NDArray, weight: NDArray, out: NDArray) -> None:
        """It is a convolution too, with each filter mirrored, and inputs and outputs swapped."""
        for group in range(self._groups):
            own = slice(group * self._outputs, (group + 1) * self._outputs)
            mirrored = in_order(weight[own, :, ::-1, ::-1].swapaxes(0, 1), _WEIGHT_ORDER)
            self._reversed._convolve(grad[:, own], mirrored, self._inputs, BARE, out[:, group * self._inputs :])

    def weight_gradient(self, x: NDArray, grad: NDArray, out: NDArray) -> None:
        blocks, tile_offsets = self._cut(Winograd._cut_weight_gradient)
        sums = out if len(self._segments) == 1 else empty((len(self._segments), out.size))
        flat = sums.transpose(_WEIGHT_ORDER).reshape(-1) if sums is out else sums.reshape(-1)
        for group in range(self._groups):
            first = group * self._outputs
            kernels.weight_gradient(
                *(len(blocks), blocks, len(blocks), x[:, group * self._inputs :], grad[:, first:], flat[first:]),
                *(self._table, self._inputs, x.shape[1], grad.shape[1], tile_offsets, self._counting),
            )
        if sums is not out:
            column_sums(sums, 1, len(sums), out.size, out=out)

    def _convolve(self, x: NDArray, weight: NDArray, weight_row: int, epilogue: Epilogue, out: NDArray) -> None:
        inputs, outputs, (blocks, tile_offsets) = self._inputs, self._outputs, self._cut(Winograd._cut_forward)
        moved = None
        if self._tiles > _TILES_FOR_ONE_BLOCK:
            plane = in_python(kernels.plane_size)(inputs, PANEL_WIDTH)
            moved = empty((-(-outputs // PANEL_WIDTH), self._points, plane))
        tasks = 0 if moved is None else tasks_for(moved.size)
        kernels.transform_weights(tasks, weight, x, moved, self._table, inputs, outputs, weight_row)
        pixels = inputs * self._groups, outputs * self._groups
        kernels.convolve(
            *(len(blocks), blocks, len(blocks), x, weight, weight_row, moved, out, *epilogue),
            *(self._table, inputs, *pixels, in_python(is_huge)(out.size, outputs), tile_offsets, self._counting),
        )

    @functools.cached_property
    def _reversed(self) -> "Winograd":
        down, across = (
            Axis(axis.outputs, axis.kernel, 1, 1, axis.kernel - 1 - axis.before, axis.kernel - 1 - axis.after)
            for axis in self._axes
        )
        return Winograd(self._batch, self._outputs, self._inputs, self._groups, down, across, self._schemes)

    @functools.cached_property
    def _segments(self) -> list[tuple[int, int]]:
        """Of the weight gradient's sum over tiles. They depend on the shapes alone."""
        weights = self._groups * self._inputs * self._outputs * self._axes[0].kernel * self._axes[1].kernel
        count = max(1, min(64, self._tiles // _TILES_PER_SEGMENT, _SEGMENT_FLOATS // weights))
        return ranges(self._tiles, 1 << (count.bit_length() - 1), TILES_PER_CHUNK)

    def _cut(self, how: _Cutter) -> tuple[NDArray, NDArray]:
        """The blocks of work for the present threads, and where each tile starts in a plane."""
        key = how, pool.size
        if key not in self._cuts:
            blocks, channels = how(self, pool.size)
            self._cuts[key] = np.array(blocks, np.int64), self._counting * (_padded(channels) | LANES)
        return self._cuts[key]

    def _cut_forward(self, threads: int) -> tuple[list[tuple[int, ...]], int]:
        if self._tiles <= _TILES_FOR_ONE_BLOCK:
            return [(0, self._tiles, *columns) for columns in ranges(self._outputs, threads, PANEL_WIDTH)], self._inputs
        weights_stay_cached = self._points * self._inputs * self._outputs <= 1 << 20
        count = -(-self._tiles // (STRIP_HEIGHT if weights_stay_cached else 2 * STRIP_HEIGHT))
        shares = min(-(-threads // count), -(-self._outputs // PANEL_WIDTH))
        if shares == 1 or count * shares < threads:
            count = -(-count // threads) * threads
        tiles, columns = ranges(self._tiles, count, 6), ranges(self._outputs, shares, PANEL_WIDTH)
        return [(*some, *others) for some in tiles for others in columns], self._inputs

    def _cut_weight_gradient(self, threads: int) -> tuple[list[tuple[int, ...]], int]:
        down, across = -(-self._inputs // _BLOCK_CHANNELS), -(-self._outputs // (2 * _BLOCK_CHANNELS))
        while (blocks := len(self._segments) * down * across) < 4 * threads and blocks % threads:
            if self._outputs // across > max(self._inputs // down, PANEL_WIDTH):
                across += 1
            elif self._inputs // down >= 2 * LANES:
                down += 1
            else:
                break
        rows, columns = ranges(self._inputs, down, LANES), ranges(self._outputs, across, PANEL_WIDTH)
        size = self._groups * self._inputs * self._outputs * self._axes[0].kernel * self._axes[1].kernel
        table: list[tuple[int, ...]] = [
            (*tiles, *some, *others, number * size)
            for number, tiles in enumerate(self._segments)
            for some in rows
            for others in columns
        ]
        return table, max(end - first for first, end in rows)
