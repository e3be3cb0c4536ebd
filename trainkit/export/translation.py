"""This module turns a trace into an ONNX model, and checks that against the model's own outputs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from trainkit._version import __version__
from trainkit.core.dtypes import FLOATS, NDArray, float32
from trainkit.export.forms import FORMS
from trainkit.export.free_sizes import Varying
from trainkit.export.graph import Graph, Value, code_of, dtype_of, stored_dtype
from trainkit.export.tracing import NotExportable, Result, Step, Trace
from trainkit.support.notices import notify

OPSET, IR_VERSION = 18, 8
_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the nodes
_MOST_VALUES_TO_CHECK = 1024
_MOST_VALUES_TO_EVALUATE = 100_000  # onnx's evaluator pools in Python loops


def _needed_steps(trace: Trace) -> list[int]:
    """Return the numbers of the steps on which some output depends, in order."""
    needed = {output.step for output in trace.outputs.values() if isinstance(output, Result)}
    for number in reversed(range(len(trace.steps))):
        if number in needed:
            needed.update(arg.step for arg in trace.steps[number].args if isinstance(arg, Result))
    return sorted(needed)


def _declaration(name: str, value: Any) -> Any:
    """Describe one of the graph's inputs or outputs. A size that only follows from the free ones stays unnamed."""
    sizes = list(value.shape)
    for axis, size in enumerate(sizes):
        if isinstance(size, Varying):
            sizes[axis] = {None: None, 0: "batch", 1: "length"}.get(size.place, f"length_{size.place}")
    return helper.make_tensor_value_info(name, code_of(dtype_of(value)), sizes)


def translate(
    trace: Trace, input_names: Sequence[str], weight_names: Mapping[int, str], metadata: dict[str, str]
) -> Any:
    """Return the ONNX model of a trace that holds for any batch size, once onnx's checker has passed it."""
    names = [*input_names, *trace.outputs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise NotExportable(f"two of its inputs and outputs would be named {repeated[0]}; rename one")
    inputs = [Value(name, step.shape, step.dtype) for name, step in zip(input_names, trace.steps, strict=False)]
    graph, values = Graph(inputs, weight_names), dict(enumerate(inputs))

    def resolved(arg: Any) -> Any:
        if isinstance(arg, Step):
            return computed(arg)
        return values[arg.step] if isinstance(arg, Result) else arg

    def computed(step: Step) -> Value:
        if step.op not in FORMS:
            hint = "pass training=self.training to it" if step.op.__name__ == "Dropout" else "write it with other ops"
            raise NotExportable(f"it uses the op {step.op.__name__}; {hint}")
        dtype = stored_dtype(step.dtype)
        return Value(FORMS[step.op](graph, dtype, *map(resolved, step.args)), step.shape, dtype)

    for number in _needed_steps(trace):
        if number >= len(inputs):
            values[number] = computed(trace.steps[number])
    results = {name: resolved(output) for name, output in trace.outputs.items()}
    for name, output in results.items():
        graph.nodes.append(helper.make_node("Identity", [graph.name(output)], [name]))
    if sum(array.nbytes for array in graph.constants.values()) > _LARGEST_FILE:
        raise NotExportable("its weights exceed the 2 GB that one file holds; export them as .safetensors")
    outputs = [_declaration(name, output) for name, output in results.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "model", [_declaration(value.name, value) for value in inputs], outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="trainkit",
        producer_version=__version__,
    )
    helper.set_model_props(model, metadata)
    _check_and_fill(model, graph.used_constants())
    return model


def _check_and_fill(model: Any, constants: Mapping[str, NDArray]) -> None:
    """Store the constants in the model, and run onnx's checker on it.

    The checker copies all that it is given, so large weights stand in as inputs of their shape until it is done.
    """

    def store(name: str, array: NDArray) -> None:
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        model.graph.initializer.add(name=name, dims=array.shape, data_type=code_of(array.dtype), raw_data=content)

    input_count = len(model.graph.input)
    large = {name: array for name, array in constants.items() if array.size > _MOST_VALUES_TO_CHECK}
    model.graph.input.extend(_declaration(name, array) for name, array in large.items())
    for name, array in constants.items():
        if name not in large:
            store(name, array)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise NotExportable(f"onnx's checker refuses its graph ({error})") from None
    del model.graph.input[input_count:]
    for name, array in large.items():
        store(name, array)


def is_quick_to_evaluate(trace: Trace) -> bool:
    """Return whether the model computes so few values that onnx's slow evaluator can check its graph."""
    return sum(math.prod(step.shape) for step in trace.steps) <= _MOST_VALUES_TO_EVALUATE


def check_outputs(model: Any, trace: Trace, feeds: dict[str, NDArray], expected: Mapping[str, NDArray]) -> None:
    """Run the graph on inputs that no trace has seen, and refuse it unless it gives the `expected` outputs."""
    if any(step.dtype in FLOATS - {float32} for step in trace.steps):
        return  # the model rounds to 16 bits, and the graph does not
    try:
        with np.errstate(all="ignore"):
            outputs = ReferenceEvaluator(model).run(None, feeds)
    except Exception as error:  # it covers less than the standard does
        notify(f"onnx's evaluator cannot run the graph ({type(error).__name__}), so only traces have checked it.")
        return
    batch_size = len(next(iter(feeds.values())))
    for (name, wanted), found in zip(expected.items(), outputs, strict=True):
        wanted = wanted.astype(np.float64)
        tolerance = 1e-3 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) + 1e-5
        if np.shape(found) != wanted.shape or not np.allclose(found, wanted, 0, tolerance, equal_nan=True):
            raise NotExportable(
                f"on a new batch of {batch_size}, its graph gives another {name} than it does. "
                "It may branch on the batch size, or keep state between calls"
            )
