"""Winograd convolution's kernels. Each takes a few tiles from memory, transforms them, multiplies them on the
register tile, and transforms them back, all within the thread's own cache.

A transformed tile has one value for each *point*. A *plane* holds one point of many tiles, so that for each point
the convolution is a plain matrix product. Channels go in panels of the register tile's width.
"""

from typing import Any, NamedTuple

from trainkit.kernels.compiler import renamed
from trainkit.kernels.epilogue import Epilogue, channel_terms, finish
from trainkit.kernels.launch import kernel, share
from trainkit.kernels.simd.access import load, prefetch, store
from trainkit.kernels.simd.formats import rounded_as
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.lines import line_transform
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.tile import (
    ADD,
    CONTINUE,
    PANEL_WIDTH,
    SET,
    STRIP_HEIGHT,
    multiply_panel,
    whole_vectors,
)
from trainkit.kernels.simd.vector import LANES, splat
from trainkit.kernels.winograd_matrices import SCHEMES, Scheme

TILES_PER_CHUNK = 64  # of the weight gradient's sum
_RUN = 16  # input channels whose weights are transformed together; a row of their points fits the first-level cache
_RUN_PLANE = _RUN * PANEL_WIDTH + LANES
_STAGED_ROW = 8 * PANEL_WIDTH + LANES
STAGING = 16 * _STAGED_ROW  # floats of scratch memory: a tile, and the tile half transformed


class Along(NamedTuple):
    """Tiles along the height or the width."""

    scheme: int
    points: int
    taps: int
    step: int  # outputs of a tile
    tiles: int
    inputs: int
    outputs: int
    before: int  # padding


@inline
def _along(table: Array) -> Along:
    return Along(table[0], table[1], table[2], table[3], table[4], table[5], table[6], table[7])


@inline
def plane_size(rows: int, row: int) -> int:
    """Room for whole strips, and an odd number of cache lines, so that planes fall on different cache sets."""
    return (rows + STRIP_HEIGHT - 1) // STRIP_HEIGHT * STRIP_HEIGHT * row | LANES


def _both_axes(matrix_of: Any) -> Any:
    lines = line_transform([matrix_of(scheme) for scheme in SCHEMES])

    def transform(schemes: Any, counts: Any, source: Any, target: Any, middle: Array, width: int) -> None:
        """`source` and `target` are (address, row step, column step). `counts` are columns in and rows out."""
        for axis in range(2):
            read = (middle, PANEL_WIDTH, _STAGED_ROW) if axis else source
            write = (target[0], target[2], target[1]) if axis else (middle, _STAGED_ROW, PANEL_WIDTH)
            lines(schemes[axis], read[0], read[1], read[2], write[0], write[1], write[2], counts[axis], width)

    return inline(renamed(transform, f"transform_{matrix_of.__name__}"))


_of_inputs, _of_weights = _both_axes(Scheme.of_inputs), line_transform([scheme.of_weights() for scheme in SCHEMES])
_of_gradient, _to_outputs = _both_axes(Scheme.of_output_gradient), _both_axes(Scheme.to_outputs)
_to_weight_gradient = _both_axes(Scheme.to_weight_gradient)


@inline
def _place(tile: int, down: Along, across: Along) -> tuple[int, int, int]:
    """The image, and the first output's row and column."""
    row = tile // across.tiles
    return row // down.tiles, row % down.tiles * down.step, tile % across.tiles * across.step


@inline
def _stage(images: Array, size: Any, pixel: int, corner: Any, extent: Any, count: int, staged: Array) -> None:
    """Copy `count` channels of a tile, with zeros outside the image. `corner` is (image, row, column)."""
    for i in range(extent[0]):
        for j in range(extent[1]):
            row, column, target = corner[1] + i, corner[2] + j, staged + (i * _STAGED_ROW + j * PANEL_WIDTH)
            source = images + ((corner[0] * size[0] + row) * size[1] + column) * pixel
            if 0 <= row < size[0] and 0 <= column < size[1]:
                for c in range(0, count, LANES):
                    prefetch(source, c + extent[0] * size[1] * pixel)  # for the tile below
                    store(target, c, LANES, load(source, c, count - c))
            else:
                for c in range(0, PANEL_WIDTH, LANES):
                    store(target, c, LANES, splat(0))


@inline
def _transform_inputs(x: Array, pixel: int, channels: int, tiles: Any, axes: Any, staged: Array, planes: Any) -> None:
    """`planes` is (address, the step between planes, the step between tiles)."""
    down, across = axes
    for tile in tiles:
        image, top, left = _place(tile, down, across)
        corner, extent = (image, top - down.before, left - across.before), (down.points, across.points)
        for c in range(0, channels, PANEL_WIDTH):
            count = min(PANEL_WIDTH, channels - c)
            _stage(x + c, (down.inputs, across.inputs), pixel, corner, extent, count, staged)
            target = planes[0] + ((tile - tiles.start) * planes[2] + c), across.points * planes[1], planes[1]
            schemes, source = (down.scheme, across.scheme), (staged, _STAGED_ROW, PANEL_WIDTH)
            _of_inputs(schemes, extent[::-1], source, target, staged + STAGING // 2, whole_vectors(count))


@inline
def _filters_down(weights: Array, inputs: int, row: int, like: Array, size: Any, axes: Any, halves: Array) -> None:
    """Round a run of filters to `like`'s dtype, and transform them along the height.

    `size` is (input channels, a panel's output channels). `halves` gets a plane for each row of points and column
    of taps, and the scratch memory after those is used too.
    """
    (down, across), (depth, columns) = axes, size
    width, staged = whole_vectors(columns), halves + down.points * across.taps * _RUN_PLANE
    for j in range(across.taps):
        for i in range(down.taps):
            source = weights + (i * across.taps + j) * inputs * row
            for channel in range(depth):
                for c in range(0, columns, LANES):
                    prefetch(source, (channel + _RUN) * row + c)
                    value = rounded_as(like, load(source, channel * row + c, columns - c))
                    store(staged, i * _RUN_PLANE + channel * width + c, LANES, value)
        target = halves + j * _RUN_PLANE
        _of_weights(down.scheme, staged, _RUN_PLANE, 0, target, across.taps * _RUN_PLANE, 0, 1, depth * width)


@inline
def _filters_across(halves: Array, point_row: int, size: Any, across: Along, planes: Array, plane: int) -> None:
    """Finish what `_filters_down` began, for one row of points."""
    source, length = halves + point_row * across.taps * _RUN_PLANE, size[0] * whole_vectors(size[1])
    _of_weights(across.scheme, source, _RUN_PLANE, 0, planes, plane, 0, 1, length)


@kernel
def transform_weights(
    task: Task, weights: Array, like: Array, out: Array, axes: Array, inputs: int, outputs: int, weight_row: int
) -> None:
    """To (panel, point, input channel, the panel's output channels)."""
    down, across, plane = _along(axes), _along(axes + 8), plane_size(inputs, PANEL_WIDTH)
    runs = (inputs + _RUN - 1) // _RUN
    for item in share(task, (outputs + PANEL_WIDTH - 1) // PANEL_WIDTH * runs):
        panel, start = item // runs, item % runs * _RUN
        size = min(_RUN, inputs - start), min(PANEL_WIDTH, outputs - panel * PANEL_WIDTH)
        source = weights + (start * weight_row + panel * PANEL_WIDTH)
        _filters_down(source, inputs, weight_row, like, size, (down, across), task.scratch)
        for i in range(down.points):
            target = out + ((panel * down.points + i) * across.points * plane + start * whole_vectors(size[1]))
            _filters_across(task.scratch, i, size, across, target, plane)


@kernel
def convolve(
    task: Task,
    blocks: Array,
    block_count: int,
    x: Array,
    weights: Array,
    weight_row: int,
    transformed: Array,
    y: Array,
    bias: Array,
    means: Array,
    scales: Array,
    shifts: Array,
    residual: Array,
    rectifier: Array,
    axes: Array,
    inputs: int,
    x_pixel: int,
    y_pixel: int,
    huge: bool,
    tile_offsets: Array,
    counting: Array,
) -> None:
    """A block is the first and the end of its tiles, and of its output channels.

    Unless the weights come `transformed`, a few of them at a time are transformed here.
    """
    epilogue = Epilogue(bias, means, scales, shifts, residual, rectifier)
    down, across, staged = _along(axes), _along(axes + 8), task.scratch
    points, run = down.points * across.points, inputs if transformed else _RUN
    weight_plane = plane_size(inputs, PANEL_WIDTH) if transformed else _RUN_PLANE
    for index in share(task, block_count):
        block = blocks + 4 * index
        tiles, count = range(block[0], block[1]), block[1] - block[0]
        in_plane, out_plane = plane_size(count, tile_offsets[1]), plane_size(count, PANEL_WIDTH)
        products, planes = staged + STAGING, staged + (STAGING + points * out_plane)
        point_row = planes + points * in_plane
        halves = point_row + across.points * _RUN_PLANE
        _transform_inputs(x, x_pixel, inputs, tiles, (down, across), staged, (planes, in_plane, tile_offsets[1]))
        for first in range(block[2], block[3], PANEL_WIDTH):
            columns = min(PANEL_WIDTH, block[3] - first)
            width = whole_vectors(columns)
            for start in range(0, inputs, run):
                size, how = (min(run, inputs - start), columns), CONTINUE if start else SET
                if not transformed:
                    source = weights + (start * weight_row + first)
                    _filters_down(source, inputs, weight_row, x, size, (down, across), halves)
                for i in range(down.points):
                    if transformed:
                        panels = transformed + (first // PANEL_WIDTH * points + i * across.points) * weight_plane
                    else:
                        panels = point_row
                        _filters_across(halves, i, size, across, panels, weight_plane)
                    for j in range(across.points):
                        point, panel = i * across.points + j, panels + j * weight_plane
                        left, sums = planes + (point * in_plane + start), products + point * out_plane
                        ahead = panel + weight_plane, LANES if transformed else 0
                        multiply_panel(left, tile_offsets, count, counting, size[0], panel, columns, sums, how, ahead)
            for tile in tiles:
                moved = products + (tile - block[0]) * width, across.points * out_plane, out_plane
                schemes, counts = (down.scheme, across.scheme), (across.points, down.step)
                _to_outputs(schemes, counts, moved, (staged, _STAGED_ROW, PANEL_WIDTH), staged + STAGING // 2, width)
                image, top, side = _place(tile, down, across)
                for c in range(0, columns, LANES):
                    terms = channel_terms(epilogue, first + c, columns - c)
                    for i in range(min(down.step, down.outputs - top)):
                        row = ((image * down.outputs + top + i) * across.outputs + side) * y_pixel + first + c
                        for j in range(min(across.step, across.outputs - side)):
                            total = load(staged, i * _STAGED_ROW + j * PANEL_WIDTH + c, LANES)
                            finish(epilogue, terms, total, y, row + j * y_pixel, columns - c, huge)


@kernel
def weight_gradient(
    task: Task,
    blocks: Array,
    block_count: int,
    x: Array,
    grad: Array,
    out: Array,
    axes: Array,
    inputs: int,
    x_pixel: int,
    grad_pixel: int,
    tile_offsets: Array,
    counting: Array,
) -> None:
    """A block is the first and the end of its tiles, input channels and output channels; then its offset in `out`."""
    down, across, staged = _along(axes), _along(axes + 8), task.scratch
    points, schemes = down.points * across.points, (down.scheme, across.scheme)
    tile_in, middle = (staged, _STAGED_ROW, PANEL_WIDTH), staged + STAGING // 2
    in_plane, grad_plane = plane_size(TILES_PER_CHUNK, tile_offsets[1]), plane_size(TILES_PER_CHUNK, PANEL_WIDTH)
    gradients, planes = staged + STAGING, staged + (STAGING + points * grad_plane)
    for index in share(task, block_count):
        block = blocks + 7 * index
        rows, all_sums = block[3] - block[2], planes + points * in_plane
        sum_plane = plane_size(rows, PANEL_WIDTH)
        for start in range(block[0], block[1], TILES_PER_CHUNK):
            tiles = range(start, min(start + TILES_PER_CHUNK, block[1]))
            moved = planes, in_plane, tile_offsets[1]
            _transform_inputs(x + block[2], x_pixel, rows, tiles, (down, across), staged, moved)
            for first in range(block[4], block[5], PANEL_WIDTH):
                columns = min(PANEL_WIDTH, block[5] - first)
                width, depth, later = whole_vectors(columns), tiles.stop - start, start > block[0]
                for tile in tiles:
                    corner, extent = _place(tile, down, across), (down.step, across.step)
                    _stage(grad + first, (down.outputs, across.outputs), grad_pixel, corner, extent, columns, staged)
                    target = gradients + (tile - start) * width, across.points * grad_plane, grad_plane
                    _of_gradient(schemes, (across.step, down.points), tile_in, target, middle, width)
                panel_sums = all_sums + (first - block[4]) // PANEL_WIDTH * points * sum_plane
                for point in range(points):
                    left, panel = planes + point * in_plane, gradients + point * grad_plane
                    sums = panel_sums + point * sum_plane
                    ahead = left + in_plane, LANES
                    multiply_panel(
                        left, counting, rows, tile_offsets, depth, panel, columns, sums, ADD if later else SET, ahead
                    )
                for row in range(rows if tiles.stop == block[1] else 0):
                    source = panel_sums + row * width, across.points * sum_plane, sum_plane
                    _to_weight_gradient(schemes, (across.points, down.taps), source, tile_in, middle, width)
                    for i in range(down.taps):
                        for j in range(across.taps):
                            at = block[6] + ((i * across.taps + j) * inputs + block[2] + row) * grad_pixel + first
                            for c in range(0, columns, LANES):
                                store(
                                    out, at + c, columns - c, load(staged, i * _STAGED_ROW + j * PANEL_WIDTH + c, LANES)
                                )
