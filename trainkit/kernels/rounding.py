"""Rounding whole arrays that have no gaps, in their own memory order."""

from trainkit.kernels.launch import kernel, share, tasks_for, vector_share
from trainkit.kernels.memory import FLOAT16, NDArray
from trainkit.kernels.random import RUN, Stream
from trainkit.kernels.simd.access import load, store
from trainkit.kernels.simd.formats import round_at_random, rounded_as
from trainkit.kernels.simd.philox import random_vectors
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.threads import Task
from trainkit.kernels.simd.vector import LANES


def within_range_of(operand: NDArray, gradient: NDArray) -> NDArray:
    """A float32 weight gradient. From float16 operands it overflows and underflows, as it does on an accelerator."""
    if operand.dtype == FLOAT16:
        _round(tasks_for(gradient.size), gradient, operand, gradient.size)
    return gradient


def round_stochastically(x: NDArray, out: NDArray, stream: Stream) -> None:
    """To bfloat16, up or down at random, so that changes too small for it still count on average."""
    _round_stochastically(tasks_for(2 * x.size), x, out, x.size, *stream)


@kernel
def _round(task: Task, x: Array, like: Array, size: int) -> None:
    for at in vector_share(task, size):
        store(x, at, size - at, rounded_as(like, load(x, at, size - at)))


@kernel
def _round_stochastically(task: Task, x: Array, out: Array, size: int, key: int, stream: int) -> None:
    for run in share(task, (size + RUN - 1) // RUN):
        draws = random_vectors(key, stream, run * LANES)
        for i in range(4):
            at = run * RUN + i * LANES
            left = max(size - at, 0)
            store(out, at, left, round_at_random(load(x, at, left), draws[i]))
