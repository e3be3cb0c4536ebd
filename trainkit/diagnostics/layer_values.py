"""Watching every layer's output and its gradient during a step."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.nn.module import Module


def layer_label(name: str, module: Module) -> str:
    return f"layer {name} ({type(module).__name__})" if name else f"the model ({type(module).__name__})"


class Watch(contextlib.ExitStack):
    """Keeps `summarize` of every module's output and of its gradient, in the order in which they are computed.

    A record is ("output" or "gradient", the module's name, the summary).
    """

    def __init__(self, model: Module, summarize: Callable[[NDArray], Any] | None = None) -> None:
        super().__init__()
        self.records: list[tuple[str, str, Any]] = []
        self.model, self._summarize = model, summarize or (lambda values: bool(np.isfinite(values).all()))
        for name, module in model.named_modules():
            self.enter_context(module.register_forward_hook(functools.partial(self._note_output, name)))

    def _note_output(self, name: str, module: Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.is_floating_point():
            self._note("output", name, output)
            if output.grad_fn is not None and not module._children():
                output.register_hook(functools.partial(self._note, "gradient", name))

    def _note(self, kind: str, name: str, tensor: Tensor) -> None:
        self.records.append((kind, name, self._summarize(tensor.numpy())))

    def place(self, kind: str, name: str) -> str:
        label = layer_label(name, self.model.get_submodule(name))
        return f"the output of {label}" if kind == "output" else f"the gradient of the output of {label}"

    def first_not_finite(self) -> str | None:
        for kind, name, finite in self.records:
            if not finite:
                return self.place(kind, name)
        for name, parameter in reversed(list(self.model.named_parameters())):
            if parameter.grad is not None and not np.isfinite(parameter.grad.numpy()).all():
                layer, _, own_name = name.rpartition(".")
                return f"the {own_name} gradient of {layer_label(layer, self.model.get_submodule(layer))}"
        return None
