"""Cropping, flipping, padding and normalizing a batch of images in one pass."""

from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import steps_of
from trainkit.kernels.memory import FLOAT32, NDArray, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES

BORDER = -1  # among rows and columns, it stands for one of the fill's


class Scaling(NamedTuple):
    """It turns x into (x / white - shift - mean) / std, rounded after each step."""

    white: float
    shifts: NDArray  # (N, C)
    means: NDArray  # (C,)
    stds: NDArray  # (C,)


def pick(images: NDArray, rows: NDArray, columns: NDArray, fill: float, scaling: Scaling | None) -> NDArray:
    """Return out[n, c, y, x] = images[n, c, rows[n, y], columns[n, x]], in C order. Scaling makes it float32.

    The images are bytes or float32, in any memory order. `rows` and `columns` may have one line for all images.
    """
    count, channels = images.shape[:2]
    out = empty((count, channels, rows.shape[1], columns.shape[1]), FLOAT32 if scaling else images.dtype)
    lines = [_table(line, (count, line.shape[1]), np.int64) for line in (rows, columns)]
    white, shifts, means, stds = 1.0, None, None, None
    if scaling:
        white, shifts = scaling.white, _table(scaling.shifts, (count, channels), FLOAT32)
        means, stds = (_table(values, (channels,), FLOAT32) for values in (scaling.means, scaling.stds))
    _pick(tasks_for(out.size), images, out, *lines, shifts, means, stds, white, fill, *out.shape, *steps_of(images))
    return out


def _table(values: NDArray, shape: tuple[int, ...], dtype: Any) -> NDArray:
    table = np.empty(shape, dtype)
    table[...] = values
    return table


@kernel
def _pick(
    task: Task,
    images: Array,
    out: Array,
    rows: Array,
    columns: Array,
    shifts: Array,
    means: Array,
    stds: Array,
    white: float,
    fill: float,
    count: int,
    channels: int,
    height: int,
    width: int,
    image_step: int,
    channel_step: int,
    row_step: int,
    column_step: int,
) -> None:
    area = height * width
    for plane in share(task, count * channels):
        image, channel = plane // channels, plane % channels
        source, target = images + (image * image_step + channel * channel_step), out + plane * area
        own_columns = columns + image * width
        for y in range(height):
            row, line = rows[image * height + y], target + y * width
            for x in range(width):
                if row == BORDER or own_columns[x] == BORDER:
                    line[x] = fill
                else:
                    line[x] = source[row * row_step + own_columns[x] * column_step]
        if means:
            shift, mean, std = shifts[plane], means[channel], stds[channel]
            for at in range(0, area, LANES):
                store(target, at, area - at, (load(target, at, area - at) / white - shift - mean) / std)
