"""Looking inside a step, to say where its numbers go wrong."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from trainkit.amp import GradientScaler
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Tensor
from trainkit.errors import RunError
from trainkit.nn.module import Module

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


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


def _when(trainer: Trainer, done: int = 1) -> str:
    return f"at step {trainer.state.step + done} (epoch {trainer.state.epoch + 1})"


def _where(place: str | None) -> str:
    return f"The first values that are not finite are in {place or 'the loss itself'}."


def diverged(trainer: Trainer, what: str, place: str | None, done: int = 1) -> RunError:
    return RunError(
        f"{what} {_when(trainer, done)}. {_where(place)} Try a lower learning rate than {trainer.state.rate:.3g}, "
        "a warm-up, or clip_grad_norm, and check that the inputs and targets are scaled to about 1."
    )


def keeps_overflowing(trainer: Trainer, scaler: GradientScaler, place: str | None) -> RunError:
    scale = "the lowest loss scale" if scaler.config.dynamic else "the static loss scale"
    return RunError(
        f"{scaler.overflows_at_floor} steps in a row overflowed at {scale}, {scaler.get_scale():g}, the last one "
        f"{_when(trainer)}. {_where(place)} float16 ends at 65,504: scale the inputs to about 1, lower the learning "
        "rate or the loss scale, or use mixed_bfloat16, which has float32's range."
    )
