"""`tk.summary` and `tk.profile`: what each layer of a model holds, computes and takes."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import float32, int64
from trainkit.core.memory_limit import in_units
from trainkit.core.observers import observing
from trainkit.core.random import Generator, drawing_from
from trainkit.core.running_statistics import collecting
from trainkit.core.tape import enable_grad, propagate
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.data.transforms.base import scaled
from trainkit.diagnostics.layer_trace import Layer, LayerTrace
from trainkit.errors import InputError, brief
from trainkit.evaluation.heads import main_output
from trainkit.evaluation.memory import check_memory, saved_bytes
from trainkit.kernels.workers import get_num_threads
from trainkit.nn import Embedding, Module
from trainkit.nn.lazy import UninitializedParameter
from trainkit.nn.modes import in_mode
from trainkit.support.arguments import Count, checked
from trainkit.support.text import html_table, table

_PROBE_SAMPLES = 2  # the fewest that BatchNorm takes


@dataclasses.dataclass(repr=False)
class Summary:
    """A table of a model's layers, to print or to show in a notebook. Shapes and costs are for a batch of `samples`."""

    layers: list[Layer]
    samples: int
    input_shape: tuple[int, ...]
    parameters: int
    trainable: int
    weight_bytes: int
    gradient_bytes: int
    activation_bytes: int  # kept for backward, at `batch_size`
    batch_size: int
    seconds: tuple[float, float] | None = None  # of a profile: the whole forward and backward pass
    threads: int = dataclasses.field(default_factory=get_num_threads)

    @property
    def flops(self) -> int:
        """Of one sample's forward pass."""
        return sum(layer.flops for layer in self.layers) // self.samples

    def __repr__(self) -> str:
        return f"{table(*self._header_and_rows(), left=3)}\n\n{self._totals()}"

    def _repr_html_(self) -> str:
        return html_table(*self._header_and_rows(), left=3, note=self._totals())

    def _header_and_rows(self) -> tuple[list[str], list[list[str]]]:
        header = ["layer", "type", "output", "parameters", "FLOPs", "memory"]
        header += ["forward ms", "GFLOP/s", "backward ms", "GFLOP/s"] if self.seconds else []
        first = ["", "input", self._shape((self.samples, *self.input_shape)), *[""] * (len(header) - 3)]
        return header, [first, *map(self._cells, self.layers)]

    def _totals(self) -> str:
        lines = [
            f"parameters  {self.parameters:,}, of which {self.trainable:,} are trained",
            f"FLOPs       {_short(self.flops)} forward, for each sample",
            f"memory      {_bytes(self.weight_bytes)} of weights, {_bytes(self.gradient_bytes)} of gradients, "
            f"{_bytes(self.activation_bytes)} of activations for a batch of {self.batch_size}",
        ]
        if self.seconds:
            flops = sum(layer.flops + layer.backward_flops for layer in self.layers)
            forward, backward = self.seconds
            lines.append(
                f"time        {forward * 1e3:.2f} ms forward, {backward * 1e3:.2f} ms backward, "
                f"{flops / (forward + backward) / 1e9:.1f} GFLOP/s, with layers fused; threads: {self.threads}"
            )
        return "\n".join(lines)

    def _shape(self, shape: tuple[int, ...]) -> str:
        sizes = ["N" if (axis, size) == (0, self.samples) else str(size) for axis, size in enumerate(shape)]
        return f"({', '.join(sizes)})"

    def _cells(self, layer: Layer) -> list[str]:
        cells = [layer.name, layer.kind, self._shape(layer.shape), f"{layer.parameters:,}" if layer.parameters else ""]
        cells += [_short(layer.flops // self.samples) if layer.flops else ""]
        cells += [_bytes(layer.output_bytes // self.samples)]
        passes = (layer.forward_seconds, layer.flops), (layer.backward_seconds, layer.backward_flops)
        for seconds, flops in passes if self.seconds else ():
            cells += [f"{seconds * 1e3:.3f}", f"{flops / seconds / 1e9:.1f}" if flops and seconds else ""]
        return cells


@checked
def summary(model: Module, input: Any, batch_size: Count = 1) -> Summary:
    """The layers with their shapes, parameters, FLOPs and memory.

    `input` is one sample's shape, such as (1, 28, 28), or a batch of inputs. Weights, gradients and running statistics
    stay as they are.
    """
    x = _batch(model, input, _PROBE_SAMPLES)
    with _rehearsing(model):
        with drawing_from(Generator()):
            kept = saved_bytes(main_output(model(x)), model)  # this also gives lazy layers their sizes
        layers = _traced(model, x, with_backward=False)
    parameters = [item for item in model.parameters() if not isinstance(item, UninitializedParameter)]
    trained = [item for item in parameters if item.requires_grad]
    return Summary(
        layers,
        _PROBE_SAMPLES,
        tuple(x.shape[1:]),
        parameters=sum(item.numel() for item in parameters),
        trainable=sum(item.numel() for item in trained),
        weight_bytes=sum(item.array.nbytes for item in (*parameters, *model.buffers())),
        gradient_bytes=sum(item.array.nbytes for item in trained),
        activation_bytes=kept * batch_size // _PROBE_SAMPLES,
        batch_size=batch_size,
    )


@checked
def profile(model: Module, input: Any, batch_size: Count = 64, repeats: Count = 7) -> Summary:
    """A summary with each layer's forward and backward time: the median of `repeats` passes, after a warm-up."""
    found = summary(model, input, batch_size)
    check_memory(found.parameters, found.activation_bytes)
    x = _batch(model, input, batch_size)
    with _rehearsing(model):
        traces = [_traced(model, x, with_backward=True) for _ in range(1 + repeats)][1:]
        forward, backward = zip(*[_timed_pass(model, x) for _ in range(1 + repeats)][1:], strict=True)
    layers = [
        dataclasses.replace(
            copies[0],
            forward_seconds=statistics.median(layer.forward_seconds for layer in copies),
            backward_seconds=statistics.median(layer.backward_seconds for layer in copies),
        )
        for copies in zip(*traces, strict=False)
    ]
    seconds = statistics.median(forward), statistics.median(backward)
    return dataclasses.replace(found, layers=layers, samples=batch_size, seconds=seconds)


def _batch(model: Module, input: Any, samples: int) -> Tensor:
    if not isinstance(model, Module):
        raise InputError(f"a summary takes an nn.Module first, got {brief(model)}; wrap a function in nn.Functional")
    if isinstance(input, np.ndarray | Tensor) and input.ndim and len(input):
        return wrap(scaled(as_tensor(input).numpy()[np.arange(samples) % len(input)]))
    if not isinstance(input, tuple | list) or not all(isinstance(size, int) and size > 0 for size in input):
        raise InputError(f"the input must be one sample's shape, such as (1, 28, 28), or a batch; got {brief(input)}")
    first_layer = next(module for module in model.modules() if next(module.children(), None) is None)
    if isinstance(first_layer, Embedding):
        return wrap(np.zeros((samples, *input), int64))
    return wrap(np.random.default_rng(0).random((samples, *input), float32))


@contextlib.contextmanager
def _rehearsing(model: Module) -> Iterator[None]:
    """As in training, but with no lasting effect."""
    with in_mode(model, training=True), enable_grad(), collecting():
        yield


def _traced(model: Module, x: Tensor, with_backward: bool) -> list[Layer]:
    trace = LayerTrace(model)
    with observing(trace), drawing_from(Generator()):
        output = main_output(model(x))
        if with_backward:
            _backward(output)
    return trace.layers


def _timed_pass(model: Module, x: Tensor) -> tuple[float, float]:
    start = time.perf_counter()
    with drawing_from(Generator()):
        output = main_output(model(x))
    middle = time.perf_counter()
    _backward(output)
    return middle - start, time.perf_counter() - middle


def _backward(output: Tensor) -> None:
    if output.requires_grad:
        propagate(output, np.ones_like(output.array), False, lambda *delivery: None)


def _bytes(size: int) -> str:
    return in_units(size) if size >= 2**20 else f"{size / 1024:.1f} KiB" if size >= 1024 else f"{size} B"


def _short(count: int) -> str:
    for unit, size in ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return str(count)
