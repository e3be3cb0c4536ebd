"""`tk.summary` and `tk.profile` show what each layer of a model holds and computes, and how long it takes."""

import dataclasses
import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import FLOATS, float32, int64
from trainkit.core.memory_limit import in_units
from trainkit.core.observers import observing
from trainkit.core.tape import propagate
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.data.transforms.base import scaled
from trainkit.diagnostics.layer_trace import Layer, LayerTrace
from trainkit.errors import InputError, brief
from trainkit.evaluation.memory import built_parameters, check_memory, saved_bytes
from trainkit.kernels.workers import get_num_threads
from trainkit.nn.input_spec import input_spec_of
from trainkit.nn.model_inputs import ModelInput, Tensors, call_model, is_shape, parts_by_path, with_indices_found
from trainkit.nn.modes import dry_run
from trainkit.nn.module import Module
from trainkit.ops.autograd import Function
from trainkit.support.arguments import Count, checked
from trainkit.support.nested import Nested, from_paths, leaves, name_of_path
from trainkit.support.text import html_table, table

_PROBE_SAMPLES = 2  # the fewest that BatchNorm takes


@dataclasses.dataclass(repr=False)
class Summary:
    """This is a table of a model's layers, to print or to show in a notebook. Costs are for a batch of `samples`."""

    layers: list[Layer]
    samples: int
    input_shape: Nested  # one sample's shape, or a dict or a tuple with that of each input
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
        """This is the number of floating-point operations in one sample's forward pass."""
        return sum(layer.flops for layer in self.layers) // self.samples

    def __repr__(self) -> str:
        return f"{table(*self._header_and_rows(), left=3)}\n\n{self._totals()}"

    def _repr_html_(self) -> str:
        return html_table(*self._header_and_rows(), left=3, note=self._totals())

    def _header_and_rows(self) -> tuple[list[str], list[list[str]]]:
        header = ["layer", "type", "output", "parameters", "FLOPs", "memory"]
        header += ["forward ms", "GFLOP/s", "backward ms", "GFLOP/s"] if self.seconds else []
        inputs = []
        for path, shape in parts_by_path(self.input_shape).items():
            cells = [name_of_path(path, "input") if path else "", "input", self._shape((self.samples, *shape))]
            inputs.append(cells + [""] * (len(header) - len(cells)))
        return header, [*inputs, *map(self._cells, self.layers)]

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
    """Return a model's layers with their shapes, parameters, FLOPs and memory.

    `input` is one sample's shape, such as (1, 28, 28), or a batch of inputs. For several inputs it is a dict of those
    with the names of the arguments of `forward`, or a tuple of them in their order. Weights, gradients and running
    statistics stay as they are.
    """
    tensors = _batch(model, input, _PROBE_SAMPLES)
    with dry_run(model, training=True, gradients=True):
        kept = saved_bytes(_outputs(model, tensors), model)  # this also gives lazy layers their sizes
    layers = _traced(model, tensors, with_backward=False)
    parameters = built_parameters(model)
    trained = [item for item in parameters if item.requires_grad]
    return Summary(
        layers,
        _PROBE_SAMPLES,
        from_paths({path: tuple(x.shape[1:]) for path, x in tensors.items()}),
        parameters=sum(item.numel() for item in parameters),
        trainable=sum(item.numel() for item in trained),
        weight_bytes=sum(item.array.nbytes for item in (*parameters, *model.buffers())),
        gradient_bytes=sum(item.array.nbytes for item in trained),
        activation_bytes=kept * batch_size // _PROBE_SAMPLES,
        batch_size=batch_size,
    )


@checked
def profile(model: Module, input: Any, batch_size: Count = 64, repeats: Count = 7) -> Summary:
    """Return a summary with each layer's forward and backward time: the median of `repeats` passes, after a warm-up."""
    found = summary(model, input, batch_size)
    check_memory(found.parameters, found.activation_bytes)
    tensors = _batch(model, input, batch_size)
    _warm_up, *traces = (_traced(model, tensors, with_backward=True) for _ in range(1 + repeats))
    _warm_up_times, *times = (_timed_pass(model, tensors) for _ in range(1 + repeats))
    forward, backward = zip(*times, strict=True)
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


def made_up_batch(item: ModelInput, samples: int) -> Tensor:
    """Return a batch for one input: random floats from 0 to 1, or zeros if it holds whole numbers."""
    shape = (samples, *item.shape)
    if item.dtype is None or item.dtype in FLOATS:
        return wrap(np.random.default_rng(0).random(shape, float32))
    return wrap(np.zeros(shape, item.dtype))


def _batch(model: Module, input: Any, samples: int) -> Tensors:
    """Return that many samples of each input. A given batch is repeated or cut, and a shape is filled."""
    if not isinstance(model, Module):
        raise InputError(f"a summary takes an nn.Module first, got {brief(model)}; wrap a function in nn.Functional")
    inputs, given = [], {}
    for path, part in parts_by_path(input).items():
        if isinstance(part, np.ndarray | Tensor) and part.ndim and len(part):
            rows = given[path] = scaled(as_tensor(part).numpy()[: max(samples, _PROBE_SAMPLES)])
            inputs.append(ModelInput(path, rows.shape[1:], rows.dtype))
        elif is_shape(part):
            inputs.append(ModelInput(path, tuple(part), int64 if not path and _starts_with_indices(model) else None))
        else:
            raise InputError(
                "the input must be one sample's shape, such as (1, 28, 28), or a batch, or a dict or tuple with one "
                f"of those for each input; got {brief(part)}"
            )

    def filled(inputs: Sequence[ModelInput], size: int = _PROBE_SAMPLES) -> Tensors:
        tensors = {}
        for item in inputs:
            rows = given.get(item.path)
            tensors[item.path] = made_up_batch(item, size) if rows is None else wrap(rows[np.arange(size) % len(rows)])
        return tensors

    if any(item.dtype is None for item in inputs):
        with dry_run(model, training=True, gradients=True):
            inputs = with_indices_found(inputs, filled, lambda tensors: call_model(model, tensors))
    return filled(inputs, samples)


def _starts_with_indices(model: Module) -> bool:
    first_layer = next(module for module in model.modules() if next(module.children(), None) is None)
    spec = input_spec_of(first_layer)
    return spec is not None and spec.whole_numbers


def _outputs(model: Module, tensors: Tensors) -> list[Tensor]:
    """Call the model, and return all the tensors that it gives."""
    output = call_model(model, tensors)
    outputs = [leaf for leaf in leaves(output) if isinstance(leaf, Tensor)]
    if not outputs:
        raise InputError(f"the model must return a tensor, or a dict or tuple of them; got {brief(output)}")
    return outputs


def _traced(model: Module, tensors: Tensors, with_backward: bool) -> list[Layer]:
    trace = LayerTrace(model)
    with dry_run(model, training=True, gradients=True):
        with observing(trace):
            outputs = _outputs(model, tensors)
        if with_backward:
            root = _Joined.apply(*outputs)  # no layer of the model, so the trace must not see it
            with observing(trace):
                _backward(root)
    return trace.layers


def _timed_pass(model: Module, tensors: Tensors) -> tuple[float, float]:
    """Return the seconds of one forward and one backward pass, in which layers are fused."""
    with dry_run(model, training=True, gradients=True):
        start = time.perf_counter()
        outputs = _outputs(model, tensors)
        forward = time.perf_counter() - start
        root = _Joined.apply(*outputs)
        start = time.perf_counter()
        _backward(root)
        return forward, time.perf_counter() - start


class _Joined(Function):
    """Stands in for a loss, so that one backward pass gives every output a gradient of ones."""

    @staticmethod
    def forward(ctx: Any, *outputs: Tensor) -> Tensor:
        ctx.gradients = tuple(wrap(np.ones_like(y.numpy())) if y.requires_grad else None for y in outputs)
        return wrap(np.zeros((), float32))

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        return ctx.gradients


def _backward(root: Tensor) -> None:
    if root.requires_grad:
        propagate(root, np.ones((), float32), False, lambda *delivery: None)


def _bytes(size: int) -> str:
    return in_units(size) if size >= 2**20 else f"{size / 1024:.1f} KiB" if size >= 1024 else f"{size} B"


def _short(count: int) -> str:
    for unit, size in ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return str(count)
