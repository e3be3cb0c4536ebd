"""This module writes a model as an ONNX graph."""

import contextlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import PathLike
from trainkit.core.dtypes import FLOATS, as_dtype, float32, int32, int64
from trainkit.core.observers import Observer, observing
from trainkit.core.precision import autocast
from trainkit.core.writes import tick, written_since
from trainkit.data.kinds import TableKind
from trainkit.data.transforms import CenterCrop, Normalize
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import InputError, ShapeError, listing
from trainkit.export.free_sizes import BATCH_SIZES, for_any_size
from trainkit.export.lengths import Length, asked_for, candidates, cases_for, resized
from trainkit.export.pipeline import Pipeline
from trainkit.export.source import Source, contents, opened, writing
from trainkit.export.tracing import NotExportable
from trainkit.nn.attention import MultiheadAttention
from trainkit.nn.model_inputs import ModelInput, inputs_of, with_indices_found
from trainkit.nn.modes import dry_run
from trainkit.ops.attention import Attention
from trainkit.ops.recurrent import Recurrent
from trainkit.support.advice import advice
from trainkit.support.extras import import_extra
from trainkit.support.files import replacing
from trainkit.support.nested import Nested, is_container, leaves_by_path, name_of_path
from trainkit.support.notices import notify, warn

_CHECKED_BATCH = 4


def to_onnx(
    source: Source,
    path: PathLike,
    input_shape: Nested = None,
    *,
    input_dtype: Nested = None,
    classes: Sequence[str] | None = None,
    trust_code: bool = False,
    raw_columns: bool = False,
) -> None:
    """Write a module, a checkpoint or a run's best model as a float32 ONNX graph that takes any batch size.

    `input_shape` is that of one sample, and defaults to the stored one. For several inputs it is a dict of shapes with
    the names of the arguments of `forward`, or a tuple of shapes in their order. None in a shape leaves
    that length free. A model with attention or a recurrent layer has a free length anyway, if it can.

    An input is float32, or int64 if the model takes it as indices. `input_dtype` overrides that, with one dtype for
    all inputs, or with a dict or a tuple like that of the shapes.

    With `raw_columns`, the graph of a table's model has an input for each column, and encodes the values itself.
    """
    import_extra("onnx", "export to ONNX")
    path = Path(path)
    model, transforms, about = contents(opened(source, path), trust_code)
    inside, outside = _split_transforms(transforms)
    if input_shape is None and "text" in (about.get("preprocessing") or {}):
        input_shape = (None,)  # the stored length is only that of one batch
    input_shape, lengths = asked_for(input_shape)
    inputs = inputs_of(about, input_shape) or inputs_of({}, getattr(model, "input_shape", None))
    _check_inputs(inputs, is_normalized=bool(inside))
    preprocessing = about.get("preprocessing") or {}
    if raw_columns:
        _check_raw_columns(preprocessing, outside, states_input=input_shape is not None or input_dtype is not None)
    pipeline = Pipeline(model, inside, preprocessing.get("target") or {}, _with_dtypes(inputs, input_dtype))
    facts = {
        "classes": about.get("classes") if classes is None else list(map(str, classes)),
        "task": about.get("task"),
        "tasks": {name_of_path(["output", *head["path"]], ""): head["task"] for head in about.get("outputs", ())},
        "preprocessing": preprocessing,
        "transforms": outside,
        "views": about.get("views"),
    }
    with dry_run(model, trial=False), autocast(enabled=False):
        pipeline.inputs = _accepted_inputs(pipeline)
        metadata = {key: json.dumps(value) for key, value in facts.items() if value}
        graph = _checked_graph(pipeline, lengths, metadata) if lengths else _freest_graph(pipeline, metadata)
    if raw_columns:
        from trainkit.export.raw_columns import with_raw_columns  # imports onnx

        graph = with_raw_columns(graph, preprocessing)
    with writing(path), replacing(path) as file:
        file.write(graph.SerializeToString())
    if outside:
        names = listing(item.name for item in inputs if item.transformed)
        notify(f"The graph's {names or 'input'} is what these transforms give: {', '.join(outside)}")
    if views := about.get("views"):
        warn(
            f"the run averages its outputs over the views {views!r}, and the graph computes one view. "
            "For the run's scores, give the graph each view and take the mean of its outputs."
        )


def _check_raw_columns(preprocessing: dict[str, Any], outside: list[str], states_input: bool) -> None:
    setting = advice(python="raw_columns", command="--raw-columns")
    if preprocessing.get("kind") != TableKind.name:
        raise InputError(f"{setting} is for a run that was trained on a table, and this is not one; leave it out")
    if "text" in preprocessing:
        raise InputError(f"{setting} cannot split a text into tokens; leave it out, and give the graph tokens")
    if states_input:
        raise InputError(f"with {setting}, the table's columns decide the inputs; give no shape and no dtype")
    if outside:
        raise NotExportable(f"the transform {outside[0]} comes between the columns and the model")
    try:
        TableKind().check_stored(preprocessing)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint's description of its table is damaged: {error}") from None


def _split_transforms(transforms: list[Any]) -> tuple[list[Normalize], list[str]]:
    """Return the transforms that go into the graph, and the names of those that its user applies first."""
    inside, outside = [], []
    for transform in transforms:
        resizes = type(transform) in (Resize, CenterCrop)
        name = repr(transform) if resizes else getattr(transform, "__name__", type(transform).__name__)
        if type(transform) is Normalize:
            inside.append(transform)
        elif inside and not resizes:
            raise NotExportable(f"the transform {name} comes after Normalize; move it before, or into the model")
        else:
            outside.append(name)
    return inside, outside


def _check_inputs(inputs: Sequence[ModelInput], is_normalized: bool) -> None:
    """Check that the inputs are known, and that one of them gets the run's Normalize, if it has one."""
    if not inputs:
        example = advice(python="input_shape=(3, 224, 224)", command="--input-shape 3,224,224")
        raise InputError(f"the model does not record its input's shape; give that of one sample, such as {example}")
    if is_normalized and not any(item.transformed for item in inputs):
        raise InputError(
            f"the run does not record which of {listing(item.name for item in inputs)} gets its Normalize; "
            "give the shapes in the form of the training data, or leave them out"
        )


def _with_dtypes(inputs: Sequence[ModelInput], dtypes: Nested) -> list[ModelInput]:
    """Give the inputs the dtypes that the user asks for. A recorded dtype that no graph takes is widened."""
    paths = [item.path for item in inputs]
    given = leaves_by_path(dtypes) if is_container(dtypes) else dict.fromkeys(paths, dtypes)
    if unknown := [name_of_path(path, "input") for path in given if path not in paths]:
        raise InputError(f"input_dtype names {listing(unknown)}; the inputs are {listing(x.name for x in inputs)}")
    typed = []
    for item in inputs:
        dtype = item.dtype
        if given.get(item.path) is not None:
            dtype = as_dtype(given[item.path])
            if dtype not in (float32, int32, int64):
                raise InputError(f"an ONNX graph's input is float32, int32 or int64, got {dtype}")
        elif dtype is not None and dtype != int32:
            dtype = float32 if dtype in FLOATS else int64
        typed.append(replace(item, dtype=dtype))
    return typed


def _accepted_inputs(pipeline: Pipeline) -> list[ModelInput]:
    """Try the model for the first time, and return its inputs with the dtypes that it accepts."""
    try:
        return with_indices_found(
            pipeline.inputs, lambda inputs: pipeline.made_up_batch(inputs, BATCH_SIZES[0]), pipeline.run
        )
    except ShapeError as error:
        shapes = listing(f"{item.name} {item.shape}" if item.path else item.shape for item in pipeline.inputs)
        raise ShapeError(f"the model does not take samples of shape {shapes}: {error}") from error


def _freest_graph(pipeline: Pipeline, metadata: dict[str, str]) -> Any:
    """Return the graph with free lengths if it is a model of sequences that allows them, and otherwise without."""
    if not _takes_sequences(pipeline):
        return _checked_graph(pipeline, [], metadata)
    lengths: list[Length] = []
    reason = "it runs on no other"
    for length in candidates(pipeline.inputs):
        is_new = not any(set(length.paths) & set(other.paths) for other in lengths)
        if is_new and all(_runs_on(pipeline, length, size) for size in length.other_sizes):
            lengths.append(length)
    if lengths:
        try:
            return _checked_graph(pipeline, lengths, metadata)
        except NotExportable as error:
            reason = f"on others, {error.problem}"
    graph = _checked_graph(pipeline, [], metadata)
    notify(f"The graph takes sequences of one length only, since {reason}.")
    return graph


def _takes_sequences(pipeline: Pipeline) -> bool:
    with observing(_SequenceOps()) as seen:
        pipeline.run(pipeline.made_up_batch(pipeline.inputs, BATCH_SIZES[0]))
    return seen.found or any(isinstance(module, MultiheadAttention) for module in pipeline.model.modules())


class _SequenceOps(Observer):
    needs_every_layer = found = False

    def before_forward(self, op: Any, args: tuple[Any, ...]) -> None:
        self.found = self.found or isinstance(op, Attention | Recurrent)


def _with_long_size(pipeline: Pipeline, length: Length) -> Length:
    return replace(length, long_size=next((n for n in length.long_sizes if _runs_on(pipeline, length, n)), None))


def _runs_on(pipeline: Pipeline, length: Length, size: int) -> bool:
    try:
        pipeline.run(pipeline.made_up_batch(resized(pipeline.inputs, [length], [size]), BATCH_SIZES[0]))
    except Exception:  # the user's own code may refuse a length in any way, such as by an assert
        return False
    return True


def _checked_graph(pipeline: Pipeline, lengths: Sequence[Length], metadata: dict[str, str]) -> Any:
    """Trace the pipeline at several sizes, translate that to ONNX, and try the result on a new batch."""
    from trainkit.export import translation  # imports onnx

    model, start = pipeline.model, tick()
    state = {name: item.numpy() for name, item in itertools.chain(model.named_parameters(), model.named_buffers())}
    names = {id(array): name for name, array in state.items()}
    cases, single = cases_for([_with_long_size(pipeline, length) for length in lengths]), None
    traces = {case: pipeline.trace(resized(pipeline.inputs, lengths, case[1:]), case[0], names) for case in cases}
    with contextlib.suppress(ShapeError, IndexError):  # a bare squeeze() drops a batch of one; the graph keeps it
        single = pipeline.trace(pipeline.inputs, 1, names)
    for name, array in state.items():
        if written_since(array, start):
            raise NotExportable(f"forward changes {name} even in eval mode, and a graph keeps no state")
    input_names = [item.name for item in pipeline.inputs]
    graph = translation.translate(for_any_size(traces, single), input_names, names, metadata)
    if translation.is_quick_to_evaluate(traces[cases[0]]):
        tensors = pipeline.made_up_batch(resized(pipeline.inputs, lengths, cases[-1][1:]), _CHECKED_BATCH)
        feeds = {item.name: tensors[item.path].numpy().copy() for item in pipeline.inputs}  # forward may change them
        expected = {name: output.numpy() for name, output in pipeline.run(tensors).items()}
        translation.check_outputs(graph, traces[cases[0]], feeds, expected)
    return graph
