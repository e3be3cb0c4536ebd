"""Running a model as its graph will: in eval mode, from normalisation to the target's units, on made-up input."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, NDArray, Shape, float32
from trainkit.core.observers import observing
from trainkit.core.precision import autocast
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.transforms import Normalize
from trainkit.export.tracing import NotExportable, Recorder, Trace
from trainkit.nn.embedding import Embedding
from trainkit.nn.module import Module


@contextlib.contextmanager
def inferring(model: Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with no_grad(), autocast(enabled=False):
            yield
    finally:
        for module, mode in modes:
            module.training = mode


@dataclass
class Pipeline:
    model: Module
    normalizations: Sequence[Normalize]
    target: Mapping[str, Any]
    input_shape: Shape
    input_dtype: DType

    def sample(self, batch: int) -> NDArray:
        """Other values for each batch size, so that a frozen one shows."""
        generator, shape = Generator(0, "export", batch), (batch, *self.input_shape)
        if self.input_dtype == float32:
            return generator.random(shape)
        rows = [len(module.weight) for module in self.model.modules() if isinstance(module, Embedding)]
        return generator.integers(0, min(rows, default=2), shape).astype(self.input_dtype)

    def run(self, array: NDArray) -> dict[str, Tensor]:
        x = wrap(array)
        for step in self.normalizations:
            mean, std = (np.array(item, float32).reshape(-1, *[1] * (x.ndim - 2)) for item in (step.mean, step.std))
            x = (x - mean) / std
        with drawing_from(Generator(0, "exported model", len(array))):
            outputs = _named(self.model(x), "output")
        if "std" in self.target:
            outputs = {name: y.float() * self.target["std"] + self.target["mean"] for name, y in outputs.items()}
        return {name: y.detach() for name, y in outputs.items()}  # which brings a view up to date

    def trace(self, batch: int, weights: Mapping[int, str]) -> Trace:
        x = self.sample(batch)
        recorder = Recorder(x, weights)
        with observing(recorder):
            return recorder.finish(self.run(x))


def _named(output: Any, name: str) -> dict[str, Tensor]:
    if isinstance(output, Tensor):
        return {name: output}
    if not isinstance(output, Mapping | tuple | list) or not output:
        raise NotExportable(f"its {name} is {type(output).__name__}; return tensors, alone or in a tuple or a dict")
    items = output.items() if isinstance(output, Mapping) else enumerate(output)
    return {inner: tensor for key, item in items for inner, tensor in _named(item, f"{name}_{key}").items()}
