"""A recurrent layer is one op, over all the steps of its sequences."""

import functools
import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, NDArray, Shape, cast, float32
from trainkit.core.tape import Gradients, MultiOutputOp
from trainkit.kernels import recurrence
from trainkit.kernels.epilogue import Epilogue
from trainkit.kernels.layout import contiguous, copy_into
from trainkit.kernels.matmul import matmul
from trainkit.kernels.memory import empty
from trainkit.kernels.recurrence import Steps, Trace
from trainkit.kernels.reduce import sum_of_rows
from trainkit.ops.shape import reshaped

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class Recurrent(MultiOutputOp):
    """This op runs one layer, and returns its output, its last hidden state and an LSTM's last memory.

    `x` is (length, batch, features), or has the batch first. With `batch_sizes` it is packed, (positions, features).
    The states are (directions, batch, size), or None for zeros. Each direction has four `parameters`: the weights of
    the input and of the hidden state, and their biases or None. It computes in float32, and rounds to `dtype`.
    """

    def forward(
        self,
        x: NDArray,
        hidden: NDArray | None,
        memory: NDArray | None,
        cell: str,
        batch_first: bool,
        batch_sizes: Shape | None,
        dtype: DType,
        *parameters: Any,
    ) -> list[NDArray]:
        input_weights, hidden_weights, input_biases, hidden_biases = (parameters[i::4] for i in range(4))
        directions, (width, size) = len(hidden_weights), hidden_weights[0].shape
        self.cell, self.steps, self.input_shape = cell, _steps(x.shape[:2], batch_first, batch_sizes), x.shape
        self.state_shape = directions, int(self.steps.counts[0]), size
        first = [self._or_zeros(hidden), self._or_zeros(memory)][: 1 + (cell == "LSTM")]

        rows, input_weight = cast(reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1])), float32), _joined(input_weights)
        gates = matmul(rows, input_weight.T, Epilogue(_joined_biases(input_biases, width))).reshape(
            len(rows), directions, width
        )
        hidden_bias = _joined_biases(hidden_biases, width)
        out, last, trace = recurrence.run(cell, self.steps, gates, hidden_weights, hidden_bias, first, any(self.needs))
        self.saved = rows, input_weight, *trace, *hidden_weights
        return [cast(result, dtype) for result in (out.reshape(*x.shape[:-1], directions * size), *last)]

    def backward(self, grads: list[NDArray | None]) -> Gradients:
        rows, input_weight, gates, previous, kept, *hidden_weights = self.saved
        grad = None if grads[0] is None else contiguous(cast(grads[0], float32))
        to_last = [self._or_zeros(to_state) for to_state in grads[1:]]
        trace = Trace(gates, previous, kept)
        to_gates, to_sums, to_first = recurrence.run_backward(
            self.cell, self.steps, trace, hidden_weights, grad, to_last
        )

        by_direction = gates.shape[1:]
        flat_gates = to_gates.reshape(len(rows), len(input_weight))
        to_x = matmul(flat_gates, input_weight).reshape(self.input_shape) if self.needs[0] else None
        to_states = [*to_first, None][:2]
        if not any(self.needs[7:]):
            return to_x, *to_states
        to_input_weights = np.split(matmul(rows.T, flat_gates, weight_gradient=True).T, len(hidden_weights))
        to_hidden_weights = matmul(previous.transpose(1, 2, 0), to_sums.swapaxes(0, 1), weight_gradient=True).mT
        to_input_biases = to_hidden_biases = sum_of_rows(flat_gates, by_direction)
        if to_sums is not to_gates:
            to_hidden_biases = sum_of_rows(to_sums.reshape(flat_gates.shape), by_direction)
        to_parameters = zip(to_input_weights, to_hidden_weights, to_input_biases, to_hidden_biases, strict=True)
        return to_x, *to_states, None, None, None, None, *(each for four in to_parameters for each in four)

    def _or_zeros(self, state: NDArray | None) -> NDArray:
        return np.zeros(self.state_shape, float32) if state is None else state


@functools.lru_cache(64)
def _steps(shape: Shape, batch_first: bool, batch_sizes: Shape | None) -> Steps:
    if batch_sizes is not None:
        counts = np.array(batch_sizes, np.int64)
        return Steps(np.cumsum(counts) - counts, counts, 1)
    length, batch = shape[::-1] if batch_first else shape
    times, counts = np.arange(length, dtype=np.int64), np.full(length, batch, np.int64)
    return Steps(times, counts, length) if batch_first else Steps(times * batch, counts, 1)


def _joined(weights: tuple[NDArray, ...]) -> NDArray:
    """Return the directions' input weights as one matrix, so that one product serves both."""
    if len(weights) == 1:
        return weights[0]
    width, features = weights[0].shape
    joined = empty((features, len(weights) * width)).T
    for part, weight in zip(np.split(joined, len(weights)), weights, strict=True):
        copy_into(part, weight)
    return joined


def _joined_biases(biases: tuple[NDArray | None, ...], width: int) -> NDArray:
    return np.concatenate([np.zeros(width, float32) if bias is None else cast(bias, float32) for bias in biases])
