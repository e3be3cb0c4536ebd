"""What BatchNorm and GroupNorm work out for each channel, between their passes over the input.

Statistics are float32, of shape (outer, channels). A *table* has a line for each block and each kind of such values.
A line goes through the channels again and again, so that a whole vector can be loaded at any channel.
"""

from typing import NamedTuple

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import row_total
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.inlining import in_python, inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, splat, sqrt

MEAN, SCALE, SHIFT, _INVERSE_DEVIATION = range(4)  # in the table of `coefficients`
SLOPE, OFFSET = range(2)  # in that of `gradients`


class Grouping(NamedTuple):
    """Each of `outer` blocks has statistics of its own, shared by runs of `group_size` channels."""

    outer: int
    rows: int
    channels: int
    group_size: int


@inline
def period_of(channels: int) -> int:
    """Whole rounds of the channels that fill a vector. A line is one vector longer."""
    return (LANES + channels - 1) // max(channels, 1) * channels


@inline
def line_of(table: Array, outer: int, channels: int, kind: int, block: int) -> Array:
    return table + (kind * outer + block) * (period_of(channels) + LANES)


def _empty_table(kinds: int, grouping: Grouping) -> NDArray:
    return empty((kinds * grouping.outer, in_python(period_of)(grouping.channels) + LANES))


def group_means(partial_sums: NDArray, grouping: Grouping) -> NDArray:
    out = empty((grouping.outer, grouping.channels))
    _group_means(tasks_for(partial_sums.size), partial_sums, partial_sums.shape[1], out, *grouping)
    return out


def coefficients(
    mean: NDArray, variance: NDArray, weight: NDArray | None, bias: NDArray | None, grouping: Grouping, eps: float
) -> NDArray:
    table, (outer, _, channels, _) = _empty_table(4, grouping), grouping
    _coefficients(tasks_for(table.size), mean, variance, weight, bias, table, outer, channels, eps)
    return table


def gradients(sums: NDArray, table: NDArray, grouping: Grouping, measured: bool) -> tuple[NDArray, NDArray, NDArray]:
    """A table of slopes, which are zeros unless the statistics were `measured`, and the weight's and bias's gradients.

    `sums` has the two halves that `gradient_sums` gives.
    """
    shape = (grouping.channels,) if grouping.outer == 1 else (grouping.outer, grouping.channels)
    results = _empty_table(2, grouping), empty(shape), empty(shape)
    _gradients(tasks_for(sums.size), sums, sums[grouping.outer :], sums.shape[1], table, *results, *grouping, measured)
    return results


def move_towards(running: NDArray, new: NDArray, correction: float, share: float) -> None:
    """running = running * (1 - share) + new * correction * share."""
    _move_towards(1, running, new, running.size, correction, 1 - share, share)


@inline
def _total(partial_sums: Array, block: int, parts: int, channels: int, c: int) -> Vector:
    total = splat(0)
    for part in range(block * parts, (block + 1) * parts):
        total += load(partial_sums, part * channels + c, channels - c)
    return total


@inline
def _average(sums: Array, rows: int, channels: int, group_size: int) -> None:
    """Turn each channel's sum into its group's mean."""
    step, count = group_size if group_size > 1 else LANES, max(rows * group_size, 1)
    for first in range(0, channels, step):
        end = min(first + step, channels)
        total = row_total(sums + first, group_size) if group_size > 1 else load(sums, first, end - first)
        for c in range(first, end, LANES):
            store(sums, c, end - c, total / count)


@inline
def _repeat(line: Array, channels: int) -> None:
    for at in range(channels, period_of(channels) + LANES if channels else 0):
        line[at] = line[at - channels]


@kernel
def _group_means(
    task: Task, partial_sums: Array, parts: int, out: Array, outer: int, rows: int, channels: int, group_size: int
) -> None:
    for block in share(task, outer):
        for c in range(0, channels, LANES):
            store(out, block * channels + c, channels - c, _total(partial_sums, block, parts, channels, c))
        _average(out + block * channels, rows, channels, group_size)


@kernel
def _coefficients(
    task: Task,
    mean: Array,
    variance: Array,
    weight: Array,
    bias: Array,
    table: Array,
    outer: int,
    channels: int,
    eps: float,
) -> None:
    for block in share(task, outer):
        for c in range(0, channels, LANES):
            at, count = block * channels + c, channels - c
            inverse = 1 / sqrt(load(variance, at, count) + eps)
            scale = inverse * load(weight, c, count) if weight else inverse
            values = load(mean, at, count), scale, load(bias, c, count) if bias else splat(0), inverse
            for kind in range(4):
                store(line_of(table, outer, channels, kind, block), c, count, values[kind])
        for kind in range(4):
            _repeat(line_of(table, outer, channels, kind, block), channels)


@kernel
def _gradients(
    task: Task,
    sums: Array,
    moments: Array,
    parts: int,
    table: Array,
    slopes: Array,
    to_weight: Array,
    to_bias: Array,
    outer: int,
    rows: int,
    channels: int,
    group_size: int,
    measured: bool,
) -> None:
    for block in share(task, outer):
        scales = line_of(table, outer, channels, SCALE, block)
        inverses = line_of(table, outer, channels, _INVERSE_DEVIATION, block)
        slope, offset = line_of(slopes, outer, channels, SLOPE, block), line_of(slopes, outer, channels, OFFSET, block)
        for c in range(0, channels, LANES):
            at, count = block * channels + c, channels - c
            total, moment = _total(sums, block, parts, channels, c), _total(moments, block, parts, channels, c)
            store(to_bias, at, count, total)
            store(to_weight, at, count, moment * load(inverses, c, LANES))
            store(offset, c, count, total * load(scales, c, LANES))
            store(slope, c, count, moment * load(scales, c, LANES))
        for line in offset, slope:
            _average(line, rows, channels, group_size)
        for c in range(0, channels, LANES):
            count, inverse = channels - c, load(inverses, c, LANES)
            store(offset, c, count, -load(offset, c, count) if measured else splat(0))
            store(slope, c, count, -load(slope, c, count) * inverse * inverse if measured else splat(0))
        for line in offset, slope:
            _repeat(line, channels)


@kernel
def _move_towards(
    task: Task, running: Array, new: Array, size: int, correction: float, keep: float, take: float
) -> None:
    for at in range(0, size, LANES):
        count = size - at
        store(running, at, count, load(running, at, count) * keep + load(new, at, count) * correction * take)
