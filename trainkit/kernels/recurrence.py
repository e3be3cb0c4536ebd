"""One recurrent layer over whole sequences, in one direction or both, given the input's share of its gates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.kernels import recurrent_steps as kernels
from trainkit.kernels.launch import tasks_for
from trainkit.kernels.layout import copy_into
from trainkit.kernels.memory import NDArray, empty
from trainkit.kernels.simd.strided import BAND
from trainkit.kernels.simd.vector import LANES
from trainkit.kernels.workers import pool

CELLS = {"RNN_TANH": kernels.TANH, "RNN_RELU": kernels.RELU, "GRU": kernels.GRU, "LSTM": kernels.LSTM}
_MOST_TOGETHER = 48  # sequences that share each read of the weights, and stay in the cache
_PRODUCTS_PER_VALUE = 16  # how many multiplications take as long as a plain pass takes for a value


class Steps(NamedTuple):
    """At step t, sequence b is at position starts[t] + b * stride, if b is below counts[t]."""

    starts: NDArray
    counts: NDArray
    stride: int


class Trace(NamedTuple):
    """These are the values at each position that backward needs, as (position, direction, values)."""

    gates: NDArray
    previous: NDArray | None
    kept: NDArray | None


def run(
    cell: str,
    steps: Steps,
    gates: NDArray,
    weights: Sequence[NDArray],
    bias: NDArray,
    states: Sequence[NDArray],
    traced: bool,
) -> tuple[NDArray, list[NDArray], Trace]:
    """Return the hidden state at each position, the last states and the trace. `gates` is overwritten.

    There are hidden `weights` for each direction. The states are the hidden one and, for an LSTM, its memory.
    """
    positions, directions, width = gates.shape
    states = [copy_into(empty(state.shape), state) for state in states]
    shape = positions, directions, states[0].shape[2]
    has_kept = traced and cell in ("GRU", "LSTM")
    out, trace = empty(shape), Trace(gates, empty(shape) if traced else None, empty(shape) if has_kept else None)
    tasks, sums, description = _plan(cell, steps, states[0], width)
    bands, memory = _in_bands([weight.T for weight in weights]), states[1] if cell == "LSTM" else None
    kernels.run(tasks, gates, bands, bias, states[0], memory, sums, out, trace.previous, trace.kept, *description)
    return out, states, trace


def run_backward(
    cell: str, steps: Steps, trace: Trace, weights: Sequence[NDArray], grad: NDArray | None, to_last: Sequence[NDArray]
) -> tuple[NDArray, NDArray, list[NDArray]]:
    """Return the gradients of the input's share of the gates, of the hidden state's share, and of the first states."""
    directions, batch, size = to_last[0].shape
    to_hidden = copy_into(empty((directions, batch, _rounded_up(size, LANES)))[..., :size], to_last[0])
    to_memory = copy_into(empty(to_last[1].shape), to_last[1]) if cell == "LSTM" else None
    to_gates, to_sums = empty(trace.gates.shape), empty(trace.gates.shape) if cell == "GRU" else None
    tasks, sums, description = _plan(cell, steps, to_hidden, trace.gates.shape[2])
    read = trace.gates, _in_bands(weights), trace.previous, trace.kept, grad
    kernels.run_backward(tasks, *read, to_hidden, to_memory, sums, to_gates, to_sums, *description)
    to_first = [to_hidden] if to_memory is None else [to_hidden, to_memory]
    return to_gates, to_gates if to_sums is None else to_sums, to_first


def _plan(cell: str, steps: Steps, hidden: NDArray, width: int) -> tuple[int, NDArray, tuple[Any, ...]]:
    """Return the number of tasks, room for a step's sums, and the arguments that both kernels end with."""
    directions, batch, size = hidden.shape
    threads = min(pool.size, tasks_for(len(steps.starts) * hidden.size * width // _PRODUCTS_PER_VALUE))
    blocks = max(1, -(-threads // directions) * -(-batch * directions // (threads * _MOST_TOGETHER)))
    together = _rounded_up(max(1, -(-batch // blocks)), 2)
    sums = empty((directions, batch, _rounded_up(width, BAND) + LANES))  # an odd step keeps rows apart in the cache
    tasks = directions * -(-batch // together) if threads > 1 else 1
    sizes = len(steps.starts), steps.stride, directions, batch, together, size, width, sums.shape[2]
    return tasks, sums, (CELLS[cell], steps.starts, steps.counts, *sizes)


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _in_bands(matrices: Sequence[NDArray]) -> NDArray:
    """Lay matrices of one shape out as (matrix, band, row, column), with zeros after the last column."""
    rows, columns = matrices[0].shape
    whole, rest = divmod(columns, BAND)
    bands = empty((len(matrices), whole + bool(rest), rows, BAND))
    for packed, matrix in zip(bands, matrices, strict=True):
        copy_into(packed[:whole], matrix[:, : whole * BAND].reshape(rows, whole, BAND).swapaxes(0, 1))
        if rest:
            packed[whole] = 0
            np.copyto(packed[whole, :, :rest], matrix[:, whole * BAND :])
    return bands
