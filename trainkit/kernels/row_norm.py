"""LayerNorm, RMSNorm and local response normalisation, which work along rows of adjacent values."""

from trainkit.kernels.elementary import exp, log
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import empty_like
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.reduce import sum_of_rows
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, Vector, fma, keep_first, lane_sum, splat, sqrt
from trainkit.kernels.workers import SCRATCH_FLOATS

LONGEST_RESPONSE_ROW = SCRATCH_FLOATS // 8


def layer_norm(
    x: NDArray, length: int, weight: NDArray, bias: NDArray | None, eps: float, centers: bool = True
) -> tuple[NDArray, NDArray]:
    """The result, and each row's mean and reciprocal deviation. Unless it `centers`, the mean counts as 0."""
    rows = x.size // length
    out, statistics = empty_like(x), empty((rows, 2))
    _layer_norm(tasks_for(x.size), x, weight, bias, out, statistics, rows, length, eps, centers)
    return out, statistics


def layer_norm_gradient(
    x: NDArray, grad: NDArray, weight: NDArray, statistics: NDArray, centers: bool = True
) -> tuple[NDArray, ...]:
    """The gradients of the input, the weight and the bias, in one pass."""
    rows, length = len(statistics), weight.size
    chunk = min(max(rows // 32, 4), 64)  # rows of each partial sum: enough sums for threads, too few to cost memory
    out, sums = empty_like(x), empty((2, -(-rows // chunk), length))
    _layer_norm_gradient(tasks_for(x.size), x, grad, weight, statistics, out, sums, rows, length, chunk, centers)
    return out, sum_of_rows(sums[0], weight.shape), sum_of_rows(sums[1], weight.shape)


@kernel
def _layer_norm(
    task: Task,
    x: Array,
    weight: Array,
    bias: Array,
    out: Array,
    statistics: Array,
    rows: int,
    length: int,
    eps: float,
    centers: bool,
) -> None:
    for row in share(task, rows):
        source, total, squares = x + row * length, splat(0), splat(0)
        for j in range(0, length if centers else 0, LANES):
            total += load(source, j, length - j)
        mean = lane_sum(total) / length
        for j in range(0, length, LANES):
            deviation = keep_first(length - j, load(source, j, length - j) - mean, 0)
            squares = fma(deviation, deviation, squares)
        scale = 1 / sqrt(lane_sum(squares) / length + eps)
        store(statistics, 2 * row, 2, keep_first(1, mean, scale))
        for j in range(0, length, LANES):
            count = length - j
            prefetch(source, j + AHEAD)
            prefetch(out, row * length + j + AHEAD)
            shift = load(bias, j, count) if bias else splat(0)
            store(
                out,
                row * length + j,
                count,
                fma((load(source, j, count) - mean) * scale, load(weight, j, count), shift),
            )


@kernel
def _layer_norm_gradient(
    task: Task,
    x: Array,
    grad: Array,
    weight: Array,
    statistics: Array,
    out: Array,
    sums: Array,
    rows: int,
    length: int,
    chunk: int,
    centers: bool,
) -> None:
    chunks = (rows + chunk - 1) // chunk
    for item in share(task, chunks):
        to_weight, to_bias = sums + item * length, sums + (chunks + item) * length
        for j in range(0, length, LANES):
            store(to_weight, j, length - j, splat(0))
            store(to_bias, j, length - j, splat(0))
        for row in range(item * chunk, min(item * chunk + chunk, rows)):
            mean, scale, total, weighted = statistics[2 * row], statistics[2 * row + 1], splat(0), splat(0)
            for j in range(0, length, LANES):
                at, count = row * length + j, length - j
                value, incoming = (load(x, at, count) - mean) * scale, load(grad, at, count)
                prefetch(x, at + AHEAD)
                prefetch(grad, at + AHEAD)
                prefetch(out, at + AHEAD)
                store(to_weight, j, count, fma(value, incoming, load(to_weight, j, count)))
                store(to_bias, j, count, load(to_bias, j, count) + incoming)
                incoming *= load(weight, j, count)
                total, weighted = total + incoming, fma(incoming, value, weighted)
            offset, slope = lane_sum(total) / length if centers else splat(0), lane_sum(weighted) / length
            for j in range(0, length, LANES):
                at, count = row * length + j, length - j
                value, incoming = (load(x, at, count) - mean) * scale, load(grad, at, count) * load(weight, j, count)
                store(out, at, count, (incoming - fma(value, slope, offset)) * scale)


def local_response_norm(x: NDArray, grad: NDArray | None, size: int, alpha: float, beta: float, k: float) -> NDArray:
    """x * (k + alpha * the mean square of `size` channels) ** -beta or, given `grad`, x's gradient."""
    out, channels = empty_like(x), x.shape[1]
    if x.size:
        _local_response(tasks_for(4 * x.size), x, grad, out, x.size // channels, channels, size, alpha / size, beta, k)
    return out


@inline
def _window_sum(values: Array, size: int) -> Vector:
    total = splat(0)
    for i in range(size):
        total += load(values, i, LANES)
    return total


@kernel
def _local_response(
    task: Task,
    x: Array,
    grad: Array,
    out: Array,
    rows: int,
    channels: int,
    size: int,
    alpha: float,
    beta: float,
    k: float,
) -> None:
    room = channels + size + 2 * LANES
    squares, ratios, direct = task.scratch, task.scratch + room, task.scratch + 2 * room
    for j in range(0, 2 * room, LANES):
        store(task.scratch, j, LANES, splat(0))
    for row in share(task, rows):
        first = row * channels
        for c in range(0, channels, LANES):
            value = load(x, first + c, channels - c)
            store(squares, size // 2 + c, LANES, value * value)
        for c in range(0, channels, LANES):
            value, base = load(x, first + c, channels - c), fma(_window_sum(squares + c, size), alpha, k)
            factor = 1 / (sqrt(base) * sqrt(sqrt(base))) if beta == 0.75 else exp(log(base) * -beta)
            if grad:
                scaled = load(grad, first + c, channels - c) * factor
                store(direct, c, LANES, scaled)
                store(ratios, (size - 1) // 2 + c, channels - c, scaled * value / base)
            else:
                store(out, first + c, channels - c, value * factor)
        for c in range(0, channels if grad else 0, LANES):
            indirect = load(x, first + c, channels - c) * _window_sum(ratios + c, size)
            store(out, first + c, channels - c, fma(indirect, splat(alpha) * beta * -2, load(direct, c, LANES)))
