"""This module runs a model as its graph will: from normalisation to the target's units, on made-up inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.observers import observing
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.transforms import Normalize
from trainkit.export.tracing import NotExportable, Recorder, Trace
from trainkit.nn.embedding import VectorTable
from trainkit.nn.model_inputs import ModelInput, Tensors, call_model
from trainkit.nn.module import Module
from trainkit.nn.sequence import OutputAndMore


@dataclass
class Pipeline:
    """This is all that a graph computes: the normalisations, the model, and the way back to a target's units."""

    model: Module
    normalizations: Sequence[Normalize]
    target: Mapping[str, Any]  # a table's regression target has its "mean" and "std" here
    inputs: Sequence[ModelInput]

    def made_up_batch(self, inputs: Sequence[ModelInput], size: int) -> Tensors:
        """Return random inputs. Each batch size gets other values, so that a value frozen into a trace shows."""
        generator, tensors = Generator(0, "export", size), {}
        table_lengths = [len(module.weight) for module in self.model.modules() if isinstance(module, VectorTable)]
        for item in inputs:
            shape = (size, *item.shape)
            if item.dtype is None or item.dtype == float32:
                tensors[item.path] = wrap(generator.random(shape))
            else:
                indices = generator.integers(0, min(table_lengths, default=2), shape)
                tensors[item.path] = wrap(indices.astype(item.dtype))
        return tensors

    def run(self, tensors: Tensors) -> dict[str, Tensor]:
        """Return the outputs for one batch, under their names in the graph."""
        size = len(tensors[self.inputs[0].path])
        normalized = {item.path: self._normalized(tensors[item.path]) for item in self.inputs if item.transformed}
        with drawing_from(Generator(0, "exported model", size)):
            outputs = _named(call_model(self.model, tensors | normalized), "output")
        if "std" in self.target:
            std, mean = (np.array(self.target[key], float32) for key in ("std", "mean"))
            outputs = {name: y.float() * std + mean for name, y in outputs.items()}
        return {name: y.detach() for name, y in outputs.items()}  # detach brings a view up to date

    def trace(self, inputs: Sequence[ModelInput], size: int, weight_names: Mapping[int, str]) -> Trace:
        """Record the ops that run on a made-up batch of that size. `weight_names` is keyed by the arrays' ids."""
        tensors = self.made_up_batch(inputs, size)
        recorder = Recorder([tensor.numpy() for tensor in tensors.values()], weight_names)
        with observing(recorder):
            return recorder.finish(self.run(tensors))

    def _normalized(self, x: Tensor) -> Tensor:
        along_channels = (-1, *[1] * (x.ndim - 2))
        for step in self.normalizations:
            mean, std = np.array(step.mean, float32), np.array(step.std, float32)
            x = (x - mean.reshape(along_channels)) / std.reshape(along_channels)
        return x


def _named(output: Any, name: str) -> dict[str, Tensor]:
    """Name each tensor of an output after the keys that lead to it, as in "output_mask"."""
    if isinstance(output, Tensor):
        return {name: output}
    if not isinstance(output, Mapping | tuple | list) or not output:
        raise NotExportable(f"its {name} is {type(output).__name__}; return tensors, alone or in a tuple or a dict")
    tensors: dict[str, Tensor] = {}
    for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
        tensors |= {} if item is None and isinstance(output, OutputAndMore) else _named(item, f"{name}_{key}")
    return tensors
