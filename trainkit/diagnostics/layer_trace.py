"""This module lists the layers of one pass through a model, with their shapes, costs and times."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.observers import Observer
from trainkit.core.tape import Op
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.module import Module
from trainkit.nn.sequence import output_of
from trainkit.ops.autograd import FunctionCall
from trainkit.support.registry import kind_of


def _of_recurrent_layer(y: NDArray, x: NDArray, *others: Any) -> int:
    weights = [item for item in others[6:] if item is not None and item.ndim == 2]
    return y.size // y.shape[-1] * sum(weight.size for weight in weights)


# The multiplications of a product by its definition, from its first result and its arguments.
_MULTIPLICATIONS: dict[str, Callable[..., int]] = {
    "Conv": lambda y, x, weight, *_: y.size * weight[0].size,
    "ConvTranspose": lambda y, x, weight, *_: x.size * weight[0].size,
    "Linear": lambda y, x, *_: y.size * x.shape[-1],
    "MatMul": lambda y, a, b: y.size * a.shape[-1],
    "Attention": lambda y, q, k, *_: (q.size + y.size) * k.shape[-2],
    "Recurrent": _of_recurrent_layer,
}


@dataclass
class Layer:
    """This is one call of a built-in layer, or a stretch of ops in any other `forward`. Costs are for the batch."""

    name: str
    kind: str
    shape: Shape = ()
    output_bytes: int = 0
    parameters: int = 0  # those that no earlier layer uses
    flops: int = 0
    backward_flops: int = 0
    forward_seconds: float = 0.0
    backward_seconds: float = 0.0


@dataclass
class _Call:
    """This is a call of a module that has begun and not ended."""

    name: str
    module: Module
    layer: Layer | None = None  # the one that its ops go to
    ops: list[str] = field(default_factory=list)  # of that layer, unless they only prepare weights
    weights: list[str] = field(default_factory=list)


class LayerTrace(Observer):
    """Fills `layers` as the model runs, and adds their backward times if it still observes during backward.

    It follows ops and not only modules, so that it sees inside the user's `forward` and a functional model.
    """

    def __init__(self, model: Module) -> None:
        self.layers: list[Layer] = []
        self._names = {id(module): name for name, module in model.named_modules()}
        self._calls = [_Call("", model)]
        self._unused = {id(parameter): name for name, parameter in model.named_parameters()}
        self._from_weights: dict[int, NDArray] = {}  # held, so that their ids are not reused
        self._layer_of: WeakKeyDictionary[Op, Layer] = WeakKeyDictionary()
        self._starts: list[float] = []  # more than one while ops run inside a user's Function

    def module_entered(self, module: Module, args: tuple[Any, ...]) -> None:
        if id(module) in self._names:
            self._calls[-1].layer = None
            self._calls.append(_Call(self._names[id(module)], module))

    def module_left(self, module: Module, output: Any) -> None:
        if id(module) in self._names:
            call, output = self._calls.pop(), output_of(output)
            if _is_plain_layer(module) and isinstance(output, Tensor):
                layer = call.layer or self._begin(call)
                layer.shape, layer.output_bytes = tuple(output.shape), output.array.nbytes

    def _begin(self, call: _Call) -> Layer:
        call.layer, call.ops, call.weights = Layer(call.name, type(call.module).__name__), [], []
        self.layers.append(call.layer)
        return call.layer

    def _is_weight(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Parameter) or id(tensor.array) in self._from_weights

    def _only_prepares_weights(self, args: tuple[Any, ...]) -> bool:
        """Return whether all of an op's tensors are weights, as when it transposes one."""
        tensors = [item for item in args if isinstance(item, Tensor)]
        return bool(tensors) and all(map(self._is_weight, tensors))

    def before_forward(self, op: Op, args: tuple[Any, ...]) -> None:
        call, kind = self._calls[-1], type(op).__name__
        tensors = [item for item in args if isinstance(item, Tensor)]
        is_plain = _is_plain_layer(call.module)
        is_main_op = kind in _MULTIPLICATIONS or any(map(self._is_weight, tensors))
        layer = call.layer
        if layer is None or (is_main_op and call.ops and not is_plain):
            layer = self._begin(call)
        self._layer_of[op] = layer
        for tensor in tensors:
            if id(tensor) in self._unused:
                call.weights.append(self._unused.pop(id(tensor)))
                layer.parameters += tensor.numel()
        if not is_plain:
            if not self._only_prepares_weights(args) and not isinstance(op, FunctionCall):
                call.ops.append(kind)
            _describe(layer, call)
        self._starts.append(time.perf_counter())

    def after_forward(self, op: Op, args: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
        layer = self._layer_of[op]
        layer.forward_seconds += time.perf_counter() - self._starts.pop()
        if outputs:
            layer.shape, layer.output_bytes = tuple(outputs[-1].shape), outputs[-1].array.nbytes
        if count := _MULTIPLICATIONS.get(type(op).__name__):
            flops = 2 * count(outputs[0].array, *(arg.array if isinstance(arg, Tensor) else arg for arg in args))
            layer.flops += flops
            layer.backward_flops += flops * (2 * any(op.needs) if len(outputs) > 1 else sum(op.needs[:2]))
        if self._only_prepares_weights(args):
            self._from_weights |= {id(output.array): output.array for output in outputs}

    def before_backward(self, op: Op, grad: Any) -> None:
        self._starts.append(time.perf_counter())

    def after_backward(self, op: Op) -> None:
        seconds = time.perf_counter() - self._starts.pop()
        if op in self._layer_of:
            self._layer_of[op].backward_seconds += seconds


def _is_plain_layer(module: Module) -> bool:
    return kind_of(type(module)) == "layer" and next(module.children(), None) is None


def _describe(layer: Layer, call: _Call) -> None:
    """Name a stretch of ops after its weights, as in the state_dict."""
    first = call.weights[0] if call.weights else call.name
    layer.name = (first.rpartition(".")[0] or first) if len(call.weights) > 1 else first
    kinds = [kind for kind, _ in itertools.groupby(call.ops)]
    shown = kinds if len(kinds) <= 3 else [*kinds[:3], "..."]
    module_kind = type(call.module).__name__
    layer.kind = f"{module_kind}: {', '.join(shown)}" if shown else module_kind
