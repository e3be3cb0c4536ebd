"""One pass through a model, as a list of its layers with their shapes, costs and times."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tape import Op, watching
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.module import Module
from trainkit.support.registry import kind_of

# The multiplications of a product by its definition, from its first two arguments and its result.
_MULTIPLICATIONS: dict[str, Callable[[NDArray, NDArray, NDArray], int]] = {
    "Conv": lambda x, weight, y: y.size * weight[0].size,
    "ConvTranspose": lambda x, weight, y: x.size * weight[0].size,
    "Linear": lambda x, weight, y: y.size * x.shape[-1],
    "MatMul": lambda a, b, y: y.size * a.shape[-1],
}


@dataclass
class Layer:
    """One call of a built-in layer, or a stretch of ops in any other `forward`. Costs are for the whole batch."""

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
    name: str
    module: Module
    layer: Layer | None = None  # the one that its ops go to
    ops: list[str] = field(default_factory=list)  # of that layer, unless they only prepare weights
    weights: list[str] = field(default_factory=list)


class LayerTrace:
    """Follows ops and not only modules, so that it sees inside the user's `forward` and a functional model."""

    def __init__(self, model: Module) -> None:
        self.layers: list[Layer] = []
        self._model, self._calls = model, [_Call("", model)]
        self._unused = {id(parameter): name for name, parameter in model.named_parameters()}
        self._from_weights: dict[int, NDArray] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with contextlib.ExitStack() as hooks, watching(self._watch):
            for name, module in self._model.named_modules():
                hooks.enter_context(module.register_forward_pre_hook(functools.partial(self._enter, name)))
                hooks.enter_context(module.register_forward_hook(self._leave))
            yield

    def _enter(self, name: str, module: Module, inputs: Any) -> None:
        self._calls[-1].layer = None
        self._calls.append(_Call(name, module))

    def _leave(self, module: Module, inputs: Any, output: Any) -> None:
        call = self._calls.pop()
        if _is_plain_layer(module) and isinstance(output, Tensor):
            layer = call.layer or self._begin(call)
            layer.shape, layer.output_bytes = tuple(output.shape), output.array.nbytes

    def _begin(self, call: _Call) -> Layer:
        call.layer, call.ops, call.weights = Layer(call.name, type(call.module).__name__), [], []
        self.layers.append(call.layer)
        return call.layer

    def _watch(self, op: Op, args: tuple[Any, ...]) -> None:
        call, kind = self._calls[-1], type(op).__name__
        tensors = [item for item in args if isinstance(item, Tensor)]
        are_weights = [isinstance(item, Parameter) or id(item.array) in self._from_weights for item in tensors]
        is_plain, prepares_weights = _is_plain_layer(call.module), bool(tensors) and all(are_weights)
        begins = not is_plain and call.ops and (any(are_weights) or kind in _MULTIPLICATIONS)
        layer = self._begin(call) if call.layer is None or begins else call.layer
        for tensor in tensors:
            if id(tensor) in self._unused:
                call.weights.append(self._unused.pop(id(tensor)))
                layer.parameters += tensor.numel()
        if not is_plain:
            call.ops += [] if prepares_weights or kind.startswith("_") else [kind]
            _describe(layer, call)
        forward, backward = op.forward, op.backward

        def timed_forward(*values: Any) -> NDArray:
            start = time.perf_counter()
            result = forward(*values)
            layer.forward_seconds += time.perf_counter() - start
            del op.forward  # else the op would hold itself, and its buffers would wait for the collector
            layer.shape, layer.output_bytes = result.shape, result.nbytes
            if kind in _MULTIPLICATIONS:
                flops = 2 * _MULTIPLICATIONS[kind](values[0], values[1], result)
                layer.flops += flops
                layer.backward_flops += flops * sum(op.needs[:2])
            if prepares_weights:
                self._from_weights[id(result)] = result
            return result

        def timed_backward(grad: NDArray) -> Any:
            start = time.perf_counter()
            gradients = backward(grad)
            layer.backward_seconds += time.perf_counter() - start
            del op.backward
            return gradients

        vars(op).update({"forward": timed_forward} | ({"backward": timed_backward} if any(op.needs) else {}))


def _is_plain_layer(module: Module) -> bool:
    return kind_of(type(module)) == "layer" and next(module.children(), None) is None


def _describe(layer: Layer, call: _Call) -> None:
    """Name a stretch of ops after its weights, as in the state_dict."""
    first = call.weights[0] if call.weights else call.name
    layer.name = (first.rpartition(".")[0] or first) if len(call.weights) > 1 else first
    kinds = [kind for kind, _ in itertools.groupby(call.ops)]
    layer.kind = f"{type(call.module).__name__}: {', '.join(kinds[:3])}{', ...' * (len(kinds) > 3)}".rstrip(": ")
