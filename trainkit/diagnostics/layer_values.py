"""This module watches every layer's output and its gradient during a step."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.observers import Observer
from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module
from trainkit.support import nested


def layer_label(name: str, module: Module) -> str:
    """Name a module for a message, as in "layer head.0 (Linear)". The empty name is the whole model's."""
    return f"layer {name} ({type(module).__name__})" if name else f"the model ({type(module).__name__})"


def _is_finite(values: NDArray) -> bool:
    return bool(np.isfinite(values).all())


class Watch(Observer):
    """Keeps `summarize(values)` of every module's float outputs, and of their gradients for modules without children.

    Run both forward and backward inside `with observing(Watch(model)) as watch`. Its `records` are then in the order
    of computation, and each is ("output" or "gradient", the module's name, the summary).
    """

    def __init__(self, model: Module, summarize: Callable[[NDArray], Any] = _is_finite) -> None:
        self.records: list[tuple[str, str, Any]] = []
        self.model, self._summarize = model, summarize
        self._names = {id(module): name for name, module in model.named_modules()}
        self._layers_ending_in: WeakKeyDictionary[Op, list[str]] = WeakKeyDictionary()

    def module_left(self, module: Module, output: Any) -> None:
        if (name := self._names.get(id(module))) is None:
            return
        for tensor in nested.leaves(output):
            if isinstance(tensor, Tensor) and tensor.is_floating_point():
                self.records.append(("output", name, self._summarize(tensor.numpy())))
                if tensor.grad_fn is not None and not module._children():
                    self._layers_ending_in.setdefault(tensor.grad_fn, []).append(name)

    def before_backward(self, op: Op, grad: Any) -> None:
        for name in self._layers_ending_in.get(op, ()):
            self.records.append(("gradient", name, self._summarize(grad)))

    def place(self, kind: str, name: str) -> str:
        """Say in words what a record of that kind and name is about."""
        label = layer_label(name, self.model.get_submodule(name))
        return f"the output of {label}" if kind == "output" else f"the gradient of the output of {label}"

    def first_not_finite(self) -> str | None:
        """Say where values were first infinite or NaN, if anywhere. This needs the default `summarize`."""
        for kind, name, finite in self.records:
            if not finite:
                return self.place(kind, name)
        for name, parameter in reversed(list(self.model.named_parameters())):
            if parameter.grad is not None and not _is_finite(parameter.grad.numpy()):
                layer, _, own_name = name.rpartition(".")
                return f"the {own_name} gradient of {layer_label(layer, self.model.get_submodule(layer))}"
        return None
