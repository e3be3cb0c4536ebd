"""What BatchNorm and GroupNorm work out for each channel, between their passes over the input.

Statistics are float32, of shape (outer, channels). A *table* holds several kinds of such values, one after another,
each row repeated for the rows that a pass treats as one. It ends in a spare vector, so whole ones can be loaded.
"""

from typing import NamedTuple

from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import row_total, rows_together
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.inlining import inline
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

    @property
    def together(self) -> int:
        return rows_together(self.rows, self.channels)

    def widened(self) -> tuple[int, int, int]:
        """The input's shape, with the rows that are treated as one side by side."""
        outer, rows, channels, _ = self
        together = rows_together(rows, channels)
        return outer, rows // together, channels * together


def group_means(partial_sums: NDArray, grouping: Grouping) -> NDArray:
    out = empty((grouping.outer, grouping.channels))
    _group_means(tasks_for(partial_sums.size), partial_sums, partial_sums.shape[1], out, *grouping)
    return out


def coefficients(
    mean: NDArray, variance: NDArray, weight: NDArray | None, bias: NDArray | None, grouping: Grouping, eps: float
) -> NDArray:
    outer, _, width = grouping.widened()
    table = empty((4 * outer * width + LANES,))
    _coefficients(tasks_for(table.size), mean, variance, weight, bias, table, outer, grouping.channels, width, eps)
    return table


def gradients(sums: NDArray, table: NDArray, grouping: Grouping, measured: bool) -> tuple[NDArray, NDArray, NDArray]:
    """From `gradient_sums`: a table of slopes, zeros unless statistics were `measured`; the weight's; the bias's."""
    outer, _, width = grouping.widened()
    shape = (grouping.channels,) if outer == 1 else (outer, grouping.channels)
    results = empty((2 * outer * width + LANES,)), empty(shape), empty(shape)
    _gradients(tasks_for(sums.size), sums, sums.shape[1], table, *results, *grouping, width, measured)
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
def _repeat(row: Array, channels: int, width: int) -> None:
    for c in range(0, channels if width > channels else 0, LANES):
        values = load(row, c, channels - c)
        for at in range(channels + c, width, channels):
            store(row, at, channels - c, values)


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
    width: int,
    eps: float,
) -> None:
    for block in share(task, outer):
        for c in range(0, channels, LANES):
            at, count = block * channels + c, channels - c
            inverse = 1 / sqrt(load(variance, at, count) + eps)
            scale = inverse * load(weight, c, count) if weight else inverse
            values = load(mean, at, count), scale, load(bias, c, count) if bias else splat(0), inverse
            for kind in range(4):
                store(table, (kind * outer + block) * width + c, count, values[kind])
        for kind in range(3):
            _repeat(table + (kind * outer + block) * width, channels, width)


@kernel
def _gradients(
    task: Task,
    sums: Array,
    parts: int,
    table: Array,
    slopes: Array,
    to_weight: Array,
    to_bias: Array,
    outer: int,
    rows: int,
    channels: int,
    group_size: int,
    width: int,
    measured: bool,
) -> None:
    for block in share(task, outer):
        scales, inverses = table + (SCALE * outer + block) * width, table + (_INVERSE_DEVIATION * outer + block) * width
        for kind in SLOPE, OFFSET:
            own, results = slopes + (kind * outer + block) * width, to_weight if kind == SLOPE else to_bias
            for c in range(0, channels, LANES):
                total = _total(sums, outer + block if kind == SLOPE else block, parts, channels, c)
                factor = load(inverses, c, LANES) if kind == SLOPE else splat(1)
                store(results, block * channels + c, channels - c, total * factor)
                store(own, c, channels - c, total * load(scales, c, LANES))
            _average(own, rows, channels, group_size)
            for c in range(0, channels, LANES):
                factor = load(inverses, c, LANES) if kind == SLOPE else splat(1)
                store(own, c, channels - c, -load(own, c, channels - c) * factor * factor if measured else splat(0))
            _repeat(own, channels, width)


@kernel
def _move_towards(
    task: Task, running: Array, new: Array, size: int, correction: float, keep: float, take: float
) -> None:
    for at in range(0, size, LANES):
        count = size - at
        store(running, at, count, load(running, at, count) * keep + load(new, at, count) * correction * take)
