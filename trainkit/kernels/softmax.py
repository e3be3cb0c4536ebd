"""Softmax along the last axis of a C-ordered array, and the negative log-likelihood of labels."""

import math

from trainkit.kernels.elementary import exp, log
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.memory import NDArray, Shape, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, fma, keep_first, lane_max, lane_sum, splat, where


def softmax(x: NDArray, logarithm: bool) -> NDArray:
    out = empty(x.shape)
    if x.size:
        _softmax(tasks_for(4 * x.size), x, out, x.size // x.shape[-1], x.shape[-1], logarithm)
    return out


def softmax_gradient(y: NDArray, grad: NDArray, logarithm: bool) -> NDArray:
    out = empty(y.shape)
    if y.size:
        _softmax_gradient(tasks_for(4 * y.size), y, grad, out, y.size // y.shape[-1], y.shape[-1], logarithm)
    return out


def label_losses(scores: NDArray, labels: NDArray, weight: NDArray | None, ignored: int) -> NDArray:
    """Two rows: -weight[label] * scores[i, label] for each label, and weight[label]. Both are 0 if ignored."""
    out = empty((2, labels.size))
    _label_losses(tasks_for(labels.size), scores, labels, weight, out, labels.size, scores.shape[-1], ignored)
    return out


def label_losses_gradient(
    shape: Shape, labels: NDArray, weights: NDArray, grad: NDArray, divisor: float, log_probabilities: NDArray | None
) -> NDArray:
    """Zeros, with -weights[i] * grad[i] / divisor at each label that is a class. One grad may stand for all.

    Given a log-softmax's result, that goes on through it.
    """
    out, sizes = empty(shape), (labels.size, shape[-1], min(grad.size - 1, 1))
    _label_losses_gradient(tasks_for(2 * out.size), labels, weights, grad, divisor, log_probabilities, out, *sizes)
    return out


@kernel
def _softmax(task: Task, x: Array, out: Array, rows: int, length: int, logarithm: bool) -> None:
    for row in share(task, rows):
        source, target, top, total = x + row * length, out + row * length, splat(-math.inf), splat(0)
        for j in range(0, length, LANES):
            value = keep_first(length - j, load(source, j, length - j), -math.inf)
            top = where(value > top, value, top)
        top = lane_max(top)
        for j in range(0, length, LANES):
            total += keep_first(length - j, exp(load(source, j, length - j) - top), 0)
        total = log(lane_sum(total)) if logarithm else lane_sum(total)
        for j in range(0, length, LANES):
            shifted = load(source, j, length - j) - top
            store(target, j, length - j, shifted - total if logarithm else exp(shifted) / total)


@kernel
def _softmax_gradient(task: Task, y: Array, grad: Array, out: Array, rows: int, length: int, logarithm: bool) -> None:
    for row in share(task, rows):
        first, total = row * length, splat(0)
        for j in range(0, length, LANES):
            incoming = load(grad, first + j, length - j)
            total = total + incoming if logarithm else fma(incoming, load(y, first + j, length - j), total)
        total = lane_sum(total)
        for j in range(0, length, LANES):
            value, incoming = load(y, first + j, length - j), load(grad, first + j, length - j)
            result = fma(exp(value), -total, incoming) if logarithm else value * (incoming - total)
            store(out, first + j, length - j, result)


@kernel
def _label_losses(
    task: Task, scores: Array, labels: Array, weight: Array, out: Array, rows: int, classes: int, ignored: int
) -> None:
    for row in share(task, rows):
        label, loss, factor = labels[row], splat(0), splat(0)
        if label != ignored:
            factor = load(weight, label, 1) if weight else splat(1)
            loss = -factor * load(scores, row * classes + label, 1)
        store(out, row, 1, loss)
        store(out, rows + row, 1, factor)


@kernel
def _label_losses_gradient(
    task: Task,
    labels: Array,
    weights: Array,
    grad: Array,
    divisor: float,
    logs: Array,
    out: Array,
    rows: int,
    classes: int,
    grad_step: int,
) -> None:
    for row in share(task, rows):
        factor = weights[row] * (grad[row * grad_step] / divisor)
        for j in range(0, classes, LANES):
            at, count = row * classes + j, classes - j
            store(out, at, count, exp(load(logs, at, count)) * factor if logs else splat(0))
        if 0 <= labels[row] < classes:
            out[row * classes + labels[row]] -= factor
