"""One pass over a parameter, its gradient and its state, which all lie in the same memory order.

State is flushed to zero when it becomes subnormal, as a dead unit's momentum does.
"""

from trainkit.kernels.elementary import flush
from trainkit.kernels.launch import kernel, vector_share
from trainkit.kernels.simd.access import AHEAD, load, prefetch, store
from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import Vector, fma, splat, sqrt, where


@inline
def _read(array: Array, at: int, count: int) -> Vector:
    prefetch(array, at + AHEAD)
    return load(array, at, count)


@inline
def _decay_towards(state: Array, at: int, count: int, keep: float, value: Vector, take: float) -> Vector:
    """state = state * keep + value * take."""
    updated = flush(fma(_read(state, at, count), keep, value * take))
    store(state, at, count, updated)
    return updated


@kernel
def sgd(
    task: Task,
    weights: Array,
    grad: Array,
    size: int,
    sign: float,
    weight_decay: float,
    lr: float,
    velocity: Array,
    momentum: float,
    undamped: float,
    nesterov: bool,
) -> None:
    for at in vector_share(task, size):
        count = size - at
        weight = _read(weights, at, count)
        step = fma(weight, weight_decay, _read(grad, at, count) * sign)
        if velocity:
            moving = _decay_towards(velocity, at, count, momentum, step, undamped)
            step = fma(moving, momentum, step) if nesterov else moving
        store(weights, at, count, flush(fma(step, -lr, weight)))


@kernel
def adam(
    task: Task,
    weights: Array,
    grad: Array,
    size: int,
    sign: float,
    weight_decay: float,
    step_size: float,
    means: Array,
    squares: Array,
    largest_squares: Array,
    beta1: float,
    rest1: float,
    beta2: float,
    rest2: float,
    root_scale: float,
    eps: float,
    shrink: float,
) -> None:
    for at in vector_share(task, size):
        count = size - at
        weight = _read(weights, at, count)
        slope = fma(weight, weight_decay, _read(grad, at, count) * sign)
        mean = _decay_towards(means, at, count, beta1, slope, rest1)
        square = _decay_towards(squares, at, count, beta2, slope * slope, rest2)
        if largest_squares:
            largest = load(largest_squares, at, count)
            square = where(largest > square, largest, square)
            store(largest_squares, at, count, square)
        store(weights, at, count, flush(fma(mean / fma(sqrt(square), root_scale, eps), -step_size, weight * shrink)))


@kernel
def rmsprop(
    task: Task,
    weights: Array,
    grad: Array,
    size: int,
    sign: float,
    weight_decay: float,
    lr: float,
    squares: Array,
    means: Array,
    velocity: Array,
    alpha: float,
    rest: float,
    eps: float,
    momentum: float,
) -> None:
    for at in vector_share(task, size):
        count = size - at
        weight = _read(weights, at, count)
        slope = fma(weight, weight_decay, _read(grad, at, count) * sign)
        square = _decay_towards(squares, at, count, alpha, slope * slope, rest)
        mean = _decay_towards(means, at, count, alpha, slope, rest) if means else splat(0)
        variance = fma(mean, -mean, square)
        step = slope / (sqrt(where(variance < 0, 0, variance)) + eps)
        if velocity:
            step = _decay_towards(velocity, at, count, momentum, step, 1)
        store(weights, at, count, flush(fma(step, -lr, weight)))


@kernel
def adadelta(
    task: Task,
    weights: Array,
    grad: Array,
    size: int,
    sign: float,
    weight_decay: float,
    lr: float,
    squares: Array,
    step_squares: Array,
    rho: float,
    rest: float,
    eps: float,
) -> None:
    for at in vector_share(task, size):
        count = size - at
        weight = _read(weights, at, count)
        slope = fma(weight, weight_decay, _read(grad, at, count) * sign)
        square = _decay_towards(squares, at, count, rho, slope * slope, rest)
        step = sqrt(load(step_squares, at, count) + eps) / sqrt(square + eps) * slope
        _decay_towards(step_squares, at, count, rho, step * step, rest)
        store(weights, at, count, flush(fma(step, -lr, weight)))
