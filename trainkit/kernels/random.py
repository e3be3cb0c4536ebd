"""Random arrays and dropout. Value i of a stream depends on the stream and on i, and on nothing else."""

from typing import NamedTuple

import numpy as np

from trainkit.kernels.elementary import log, sine
from trainkit.kernels.launch import kernel, share, tasks_for
from trainkit.kernels.layout import canonical_order, empty_in_order, in_order
from trainkit.kernels.memory import NDArray, Shape, empty
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.philox import random_bits, random_vectors
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES, fma, sqrt, where

RUN = 4 * LANES  # the values that one call of `random_vectors` gives


class Stream(NamedTuple):
    """Philox's key and the upper half of its counter, as signed 64-bit numbers."""

    key: int
    number: int


def bits(stream: Stream, positions: NDArray) -> NDArray:
    """64 random bits, as uint64, for each of the int64 positions."""
    positions = np.ascontiguousarray(positions, np.int64)
    out = np.zeros(positions.shape, np.int64)
    _bits(tasks_for(4 * out.size), positions, out, out.size, *stream)
    return out.view(np.uint64)


def uniform(stream: Stream, shape: Shape, low: float, high: float) -> NDArray:
    out = empty(shape)
    _uniform(tasks_for(out.size), out, out.size, *stream, low, high - low)
    return out


def normal(stream: Stream, shape: Shape, mean: float, deviation: float) -> NDArray:
    out = empty(shape)
    _normal(tasks_for(out.size), out, out.size, *stream, mean, deviation)
    return out


def dropout(x: NDArray, stream: Stream, p: float) -> NDArray:
    """Zero a share p of the values and scale up the rest. The same stream drops the same places."""
    order = canonical_order(x.ndim)
    out = empty_in_order(x.shape, order, x.dtype)
    _dropout(tasks_for(2 * x.size), in_order(x, order), out, x.size, *stream, p, 1 / (1 - p) if p < 1 else 0)
    return out


@kernel
def _bits(task: Task, positions: Array, out: Array, count: int, key: int, stream: int) -> None:
    for i in share(task, count):
        out[i] = random_bits(key, stream, positions[i])


@kernel
def _uniform(task: Task, out: Array, count: int, key: int, stream: int, low: float, width: float) -> None:
    for run in share(task, (count + RUN - 1) // RUN):
        draws = random_vectors(key, stream, run * LANES)
        for i in range(4):
            at = run * RUN + i * LANES
            store(out, at, max(count - at, 0), fma(draws[i], width, low))


@kernel
def _normal(task: Task, out: Array, count: int, key: int, stream: int, mean: float, deviation: float) -> None:
    """The Box-Muller transform: two uniform vectors give two normal ones."""
    for run in share(task, (count + RUN - 1) // RUN):
        draws = random_vectors(key, stream, run * LANES)
        for i in range(4):
            radius, angle = sqrt(log(1 - draws[i & 2]) * -2), draws[i | 1] * 6.283185307179586
            at = run * RUN + i * LANES
            store(out, at, max(count - at, 0), fma(radius * sine(angle, i & 1), deviation, mean))


@kernel
def _dropout(task: Task, x: Array, out: Array, count: int, key: int, stream: int, p: float, scale: float) -> None:
    for run in share(task, (count + RUN - 1) // RUN):
        draws = random_vectors(key, stream, run * LANES)
        for i in range(4):
            at = run * RUN + i * LANES
            left = max(count - at, 0)
            store(out, at, left, load(x, at, left) * where(draws[i] < p, 0, scale))
