"""Export as ONNX."""

import contextlib
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainkit.checkpoint.folder import PathLike
from trainkit.core.dtypes import DType, Shape, as_dtype, float32, int32, int64
from trainkit.core.writes import tick, written_since
from trainkit.data.transforms import CenterCrop, Normalize
from trainkit.data.transforms.resizing import Resize
from trainkit.errors import InputError, ShapeError, brief
from trainkit.export.batch import SIZES, for_any_batch
from trainkit.export.running import Pipeline, inferring
from trainkit.export.source import Source, contents, opened, writing
from trainkit.export.tracing import NotExportable
from trainkit.nn.module import Module
from trainkit.support.advice import advice
from trainkit.support.extras import import_extra
from trainkit.support.files import replacing
from trainkit.support.notices import notify

_CHECKED_BATCH = 4


def to_onnx(
    source: Source,
    path: PathLike,
    input_shape: Sequence[int] | None = None,
    *,
    input_dtype: DType | None = None,
    classes: Sequence[str] | None = None,
    trust_code: bool = False,
) -> None:
    """Write a float32 graph for any batch size. `input_shape` is that of one sample, and defaults to the stored one.

    The input is float32, or int64 if the model takes indices, unless `input_dtype` says otherwise.
    """
    import_extra("onnx", "export to ONNX")
    path = Path(path)
    model, transforms, about = contents(opened(source, path), trust_code)
    inside, outside = _split_transforms(transforms)
    preprocessing = about.get("preprocessing") or {}
    shape = _sample_shape(model, about.get("input_shape") if input_shape is None else input_shape)
    dtype = as_dtype(input_dtype or float32)
    if dtype not in (float32, int32, int64):
        raise InputError(f"an ONNX graph's input is float32, int32 or int64, got {dtype}")
    pipeline = Pipeline(model, inside, preprocessing.get("target") or {}, shape, dtype)
    facts = {
        "classes": about.get("classes") if classes is None else list(map(str, classes)),
        "task": about.get("task"),
        "preprocessing": preprocessing,
        "transforms": outside,
    }
    with inferring(model):
        _settle_input(pipeline, may_be_indices=input_dtype is None)
        graph = _traced(pipeline, {key: json.dumps(value) for key, value in facts.items() if value})
    with writing(path), replacing(path) as file:
        file.write(graph.SerializeToString())
    if outside:
        notify(f"The graph's input is what these transforms give: {', '.join(outside)}")


def _split_transforms(transforms: list[Any]) -> tuple[list[Normalize], list[str]]:
    """Those that go into the graph, and the names of those that its user applies first."""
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


def _sample_shape(model: Module, given: Sequence[int] | None) -> Shape:
    shape = getattr(model, "input_shape", None) if given is None else given
    if shape is None:
        example = advice(python="input_shape=(3, 224, 224)", command="--input-shape 3,224,224")
        raise InputError(f"the model does not record its input's shape; give that of one sample, such as {example}")
    if not isinstance(shape, tuple | list) or not all(isinstance(size, int) and size > 0 for size in shape):
        raise InputError(f"input_shape is the sizes of one sample, such as (3, 224, 224), got {brief(shape)}")
    return tuple(shape)


def _settle_input(pipeline: Pipeline, may_be_indices: bool) -> None:
    """A first run, which also gives lazy layers their weights."""
    try:
        pipeline.run(pipeline.sample(SIZES[0]))
    except ShapeError as error:
        if not (may_be_indices and "indices that are whole numbers" in str(error)):
            raise ShapeError(f"the model does not take samples of shape {pipeline.input_shape}: {error}") from error
        pipeline.input_dtype = int64
        _settle_input(pipeline, False)


def _traced(pipeline: Pipeline, metadata: dict[str, str]) -> Any:
    from trainkit.export import translation  # imports onnx

    model, start = pipeline.model, tick()
    state = {name: item.numpy() for name, item in itertools.chain(model.named_parameters(), model.named_buffers())}
    names = {id(array): name for name, array in state.items()}
    traces, single = [pipeline.trace(size, names) for size in SIZES], None
    with contextlib.suppress(ShapeError, IndexError):  # a bare squeeze() drops a batch of one; the graph keeps it
        single = pipeline.trace(1, names)
    for name, array in state.items():
        if written_since(array, start):
            raise NotExportable(f"forward changes {name} even in eval mode, and a graph keeps no state")
    graph = translation.translate(for_any_batch(traces, single), names, metadata)
    if translation.is_quick_to_evaluate(traces[0]):
        x = pipeline.sample(_CHECKED_BATCH)
        expected = {name: output.numpy() for name, output in pipeline.run(x.copy()).items()}
        translation.check_outputs(graph, traces[0], x, expected)
    return graph
