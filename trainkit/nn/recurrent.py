"""Recurrent layers carry a state along a sequence. Their cells take one step, for loops that the user writes."""

import math
from typing import Annotated, Any, ClassVar

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.precision import product_dtype
from trainkit.core.random import rng
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import ShapeError
from trainkit.nn import init
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.module import Module
from trainkit.nn.sequence import OutputAndMore, sequence_spec
from trainkit.nn.utils.rnn import PackedSequence, checked_batch_sizes, checked_orders
from trainkit.ops import activation, creation
from trainkit.ops.inputs import check_shape, float_input
from trainkit.ops.recurrent import GATES, Recurrent
from trainkit.ops.shape import cat
from trainkit.support.arguments import Count, Flag, Probability, checked, one_of, only, whole
from trainkit.support.registry import register

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell"]

LayerCount = Annotated[int, whole(1, 1000)]
Nonlinearity = Annotated[str, one_of("tanh", "relu")]
_PARAMETERS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


class _Gated(Module):
    """This is the base of the layers and of the cells. Each direction of each layer has four parameters.

    Their names end in a suffix that says which that is, and their rows are the gates, one after another.
    """

    input_spec: ClassVar[InputSpec]
    mode: str
    input_size: int
    hidden_size: int
    bias: bool

    def _shapes(self, features: int) -> dict[str, Shape]:
        width = GATES[self.mode] * self.hidden_size
        return dict(zip(_PARAMETERS, [(width, features), (width, self.hidden_size), (width,), (width,)], strict=True))

    def _create(self, suffix: str, features: int) -> None:
        for name, shape in self._shapes(features).items():
            is_wanted = self.bias or name.startswith("weight")
            setattr(self, name + suffix, Parameter(creation.empty_weight(*shape)) if is_wanted else None)

    def reset_parameters(self) -> None:
        """Draw all weights and biases again, uniformly within 1 / sqrt(hidden_size)."""
        generator, bound = rng().spawn(), 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound, generator)

    def _checked_input(self, input: Any) -> Tensor:
        owner, spec = type(self).__name__, self.input_spec
        x = float_input(owner, input, *spec.ranks, layout=spec.all_layouts)
        if x.shape[-1] != self.input_size:
            raise ShapeError(f"{owner} with input_size {self.input_size} takes (..., {self.input_size}), got ", x.shape)
        return x

    def _checked_states(self, given: Any, shape: Shape) -> list[Tensor]:
        """Return the first states as a list: none if they are left out, two for an LSTM, and otherwise one."""
        if given is None:
            return []
        owner, states = type(self).__name__, list(given) if isinstance(given, tuple | list) else [given]
        if len(states) != (2 if self.mode == "LSTM" else 1):
            raise ShapeError(f"{owner} takes its state as {'a pair (h, c)' if self.mode == 'LSTM' else 'one tensor'}")
        states = [float_input(f"{owner}'s state", state) for state in states]
        for state in states:
            check_shape(owner, "state", state, shape)
        return states

    def _run(
        self, x: Tensor, states: list[Tensor], suffixes: list[str], batch_first: bool, batch_sizes: Shape | None
    ) -> tuple[Tensor, ...]:
        """Run the layer whose directions have these suffixes, and return its output and its last states."""
        parameters = []
        for suffix in suffixes:
            for name, shape in self._shapes(x.shape[-1]).items():
                parameters.append(getattr(self, name + suffix))
                check_shape(type(self).__name__, name + suffix, parameters[-1], shape)
        hidden, memory = [*states, None, None][:2]
        dtype = product_dtype(x._array, parameters[0]._array)
        return Recurrent.apply(x, hidden, memory, self.mode, batch_first, batch_sizes, dtype, *parameters)


class RNNBase(_Gated):
    """This is the base of `RNN`, `GRU` and `LSTM`.

    Call one with (L, N, input_size), with (N, L, input_size) if `batch_first`, with one sequence (L, input_size) or
    with a `PackedSequence`, and perhaps with the first state. It returns the last layer's hidden state at each step,
    with the directions side by side, and the last state. A state is (num_layers * directions, N, hidden_size), and an
    LSTM has a pair of them. `dropout` acts between the layers.
    """

    input_spec = sequence_spec("input_size")

    @checked
    def __init__(
        self,
        mode: Annotated[str, one_of(*GATES)],
        input_size: Count,
        hidden_size: Count,
        num_layers: LayerCount = 1,
        bias: Flag = True,
        batch_first: Flag = False,
        dropout: Probability = 0.0,
        bidirectional: Flag = False,
        proj_size: Annotated[int, only(0, "the hidden state is not projected")] = 0,
    ) -> None:
        super().__init__()
        self.mode = mode
        self.input_size, self.hidden_size, self.num_layers, self.bias = input_size, hidden_size, num_layers, bias
        self.batch_first, self.dropout, self.bidirectional, self.proj_size = batch_first, dropout, bidirectional, 0
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                self._create(suffix, hidden_size * (1 + bidirectional) if layer else input_size)
        _Gated.reset_parameters(self)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """These are the parameters, in a list for each direction of each layer."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[getattr(self, name + suffix) for name in _PARAMETERS[: 4 if self.bias else 2]] for suffix in suffixes]

    def flatten_parameters(self) -> None:
        """Do nothing. PyTorch needs this call on a GPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        count, output = self.num_layers * (1 + self.bidirectional), input
        if isinstance(input, PackedSequence):
            x = self._checked_input(float_input(type(self).__name__, input.data, 2, layout="(steps, features)"))
            sizes = checked_batch_sizes(input)
            sorting, unsorting = checked_orders(input)
            first = _in_order(self._checked_states(hx, (count, sizes[0], self.hidden_size)), sorting)
            x, last = self._run_layers(x, first, False, sizes)
            output, last = input._replace(data=x), _in_order(last, unsorting)
        elif (x := self._checked_input(input)).ndim == 2:
            first = [state.unsqueeze(1) for state in self._checked_states(hx, (count, self.hidden_size))]
            x, last = self._run_layers(x.unsqueeze(1), first, False, None)
            output, last = x.squeeze(1), [state.squeeze(1) for state in last]
        else:
            first = self._checked_states(hx, (count, x.shape[0 if self.batch_first else 1], self.hidden_size))
            output, last = self._run_layers(x, first, self.batch_first, None)
        return OutputAndMore(output, tuple(last) if self.mode == "LSTM" else last[0])

    def _run_layers(
        self, x: Tensor, first: list[Tensor], batch_first: bool, batch_sizes: Shape | None
    ) -> tuple[Tensor, list[Tensor]]:
        if not x.shape[1 if batch_first else 0]:
            raise ShapeError(f"{type(self).__name__} takes sequences of one step or more, got shape ", x.shape)
        by_layer, last = [state.chunk(self.num_layers) for state in first], []
        for layer in range(self.num_layers):
            if layer:
                x = activation.dropout(x, self.dropout, self.training)
            own = [parts[layer] for parts in by_layer]
            x, *states = self._run(x, own, self._suffixes(layer), batch_first, batch_sizes)
            last.append(states)
        return x, [cat(parts) for parts in zip(*last, strict=True)]


def _in_order(states: list[Tensor], indices: NDArray | None) -> list[Tensor]:
    return states if indices is None else [state[:, indices] for state in states]


class _WithFixedMode(RNNBase):
    """This is the base of layers whose class says which cell they run."""

    @checked
    def __init__(
        self,
        input_size: Count,
        hidden_size: Count,
        num_layers: LayerCount = 1,
        bias: Flag = True,
        batch_first: Flag = False,
        dropout: Probability = 0.0,
        bidirectional: Flag = False,
        proj_size: Annotated[int, only(0, "the hidden state is not projected")] = 0,
    ) -> None:
        settings = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        super().__init__(self.mode, input_size, hidden_size, *settings)


@register("layer")
class LSTM(_WithFixedMode):
    """Runs long short-term memory along sequences: (N, L, input_size) to (N, L, directions * hidden_size).

    With the gates i, f, g and o, each step computes c = sigmoid(f) * c + sigmoid(i) * tanh(g), and then
    h = sigmoid(o) * tanh(c). `RNNBase` describes the arguments and the states.
    """

    mode = "LSTM"


@register("layer")
class GRU(_WithFixedMode):
    """Runs gated recurrent units along sequences: (N, L, input_size) to (N, L, directions * hidden_size).

    With the gates r, z and n, each step computes h = lerp(tanh(n of x + sigmoid(r) * n of h), h, sigmoid(z)).
    `RNNBase` describes the arguments and the states.
    """

    mode = "GRU"


@register("layer")
class RNN(RNNBase):
    """Runs a plain recurrence along sequences: (N, L, input_size) to (N, L, directions * hidden_size).

    Each step computes h = nonlinearity(Linear(x) + Linear(h)). `RNNBase` describes the arguments and the states.
    """

    @checked
    def __init__(
        self,
        input_size: Count,
        hidden_size: Count,
        num_layers: LayerCount = 1,
        nonlinearity: Nonlinearity = "tanh",
        bias: Flag = True,
        batch_first: Flag = False,
        dropout: Probability = 0.0,
        bidirectional: Flag = False,
    ) -> None:
        self.nonlinearity, mode = nonlinearity, f"RNN_{nonlinearity.upper()}"
        super().__init__(mode, input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)


class _Cell(_Gated):
    """Call a cell with (N, input_size) and perhaps the state, (N, hidden_size). It returns the next state."""

    input_spec = InputSpec(("N, features", "features"), "input_size", size_axis=-1)

    @checked
    def __init__(self, input_size: Count, hidden_size: Count, bias: Flag = True) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._create("", input_size)
        _Gated.reset_parameters(self)

    def forward(self, input: Any, hx: Any = None) -> Any:
        x = self._checked_input(input)
        shape, batch = (*x.shape[:-1], self.hidden_size), math.prod(x.shape[:-1])
        first = [state.reshape(1, batch, self.hidden_size) for state in self._checked_states(hx, shape)]
        _, *last = self._run(x.reshape(1, batch, self.input_size), first, [""], False, None)
        last = [state.reshape(shape) for state in last]
        return OutputAndMore(*last) if self.mode == "LSTM" else last[0]


@register("layer")
class LSTMCell(_Cell):
    """Takes one step of an `LSTM`: (N, input_size) and the pair (h, c) to the next pair, each (N, hidden_size)."""

    mode = "LSTM"


@register("layer")
class GRUCell(_Cell):
    """Takes one step of a `GRU`: (N, input_size) and the state to the next state, (N, hidden_size)."""

    mode = "GRU"


@register("layer")
class RNNCell(_Cell):
    """Takes one step of an `RNN`: (N, input_size) and the state to the next state, (N, hidden_size)."""

    @checked
    def __init__(
        self, input_size: Count, hidden_size: Count, bias: Flag = True, nonlinearity: Nonlinearity = "tanh"
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, f"RNN_{nonlinearity.upper()}"
        super().__init__(input_size, hidden_size, bias)
