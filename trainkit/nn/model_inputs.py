"""This module describes the inputs of a model that is run without its data, as a summary and an export do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trainkit.core.dtypes import DType, Shape, as_dtype, int64
from trainkit.core.observers import Observer, observing
from trainkit.core.tensor import Tensor
from trainkit.errors import InputError, brief, listing
from trainkit.nn.module import Module
from trainkit.ops.indexing import NotWholeNumbers
from trainkit.support.advice import advice
from trainkit.support.nested import Nested, Path, call_with, from_paths, name_of_path
from trainkit.support.signatures import signature_of

Tensors = dict[Path, Tensor]
"""One batch of a model's inputs, each under its path."""


@dataclass(frozen=True)
class ModelInput:
    """This is one of a model's inputs. A lone input has the empty path."""

    path: Path
    shape: Shape  # of one sample
    dtype: DType | None = None  # None means floats, unless the model turns out to take indices
    transformed: bool = False  # whether a run's transforms act on it

    @property
    def name(self) -> str:
        """This is the input's name in a table or a graph, such as "input", "input_1" or "image"."""
        return name_of_path(self.path, "input")


def parts_by_path(given: Nested, path: Path = ()) -> dict[Path, Any]:
    """Return the parts of a nest under their paths, where a shape such as (3, 8, 8) counts as one part."""
    if isinstance(given, Mapping) and given:
        items = list(given.items())
    elif isinstance(given, tuple | list) and any(hasattr(item, "__len__") for item in given):
        items = list(enumerate(given))
    else:
        return {path: given}
    return {inner: part for key, item in items for inner, part in parts_by_path(item, (*path, key)).items()}


def is_shape(value: Any) -> bool:
    """Return whether `value` is a tuple or a list of sizes above zero."""
    return isinstance(value, tuple | list) and all(isinstance(size, int) and size > 0 for size in value)


def inputs_of(about: Mapping[str, Any], shapes: Nested = None) -> list[ModelInput]:
    """Return the inputs that a checkpoint's "about" section records, or an empty list if it records none.

    `shapes` may give some of those inputs another shape. If it names others, it replaces them all.
    """
    recorded: dict[Path, ModelInput] = {}
    for item in about.get("inputs", ()):
        path = tuple(item["path"])
        recorded[path] = ModelInput(path, tuple(item["shape"]), as_dtype(item["dtype"]), item["transformed"])
    if shapes is None and not recorded:
        shapes = about.get("input_shape")
    given = {} if shapes is None else parts_by_path(shapes)
    if not all(map(is_shape, given.values())):
        raise InputError(
            "input_shape is the sizes of one sample, such as (3, 224, 224), or a dict or tuple with those of each "
            f"input; got {brief(shapes)}"
        )
    if given.keys() <= recorded.keys():
        return [replace(item, shape=tuple(given.get(path, item.shape))) for path, item in recorded.items()]
    return [ModelInput(path, tuple(shape), transformed=not path) for path, shape in given.items()]


def call_model(model: Module, tensors: Tensors) -> Nested:
    """Call the model as a `Trainer` does, and explain the failure if its `forward` has other arguments."""
    inputs = from_paths(tensors)
    try:
        return call_with(model, inputs)
    except TypeError:
        arguments = signature_of(model.forward)
        try:
            call_with(arguments.bind, inputs)
        except TypeError:
            names = listing(name_of_path(path, "input") for path in tensors)
            example = advice(
                python="{'image': (3, 32, 32), 'tokens': (16,)}", command="--input-shape image=3,32,32/tokens=16"
            )
            raise InputError(
                f"{type(model).__name__}.forward takes ({listing(arguments.parameters)}), and was given ({names}). "
                f"Give a shape for each argument, by name or in order, such as {example}"
            ) from None
        raise


def with_indices_found(
    inputs: Sequence[ModelInput], make_batch: Callable[[Sequence[ModelInput]], Tensors], run: Callable[[Tensors], Any]
) -> list[ModelInput]:
    """Run a model until it accepts a batch, and return its inputs with int64 for those that it takes as indices.

    Only inputs whose dtype is None can change. The runs also give lazy layers their weights.
    """
    while True:
        tensors = make_batch(inputs)
        try:
            with observing(_Origins(tensors)) as origins:
                run(tensors)
            return list(inputs)
        except NotWholeNumbers as error:
            undecided = {item.path for item in inputs if item.dtype is None}
            indices = undecided & (origins.of(error.values) or undecided)
            if not indices:
                raise
            inputs = [replace(item, dtype=int64) if item.path in indices else item for item in inputs]


class _Origins(Observer):
    """Follows which of the inputs each tensor was computed from."""

    needs_every_layer = False

    def __init__(self, tensors: Tensors) -> None:
        self._by_array = {id(tensor._array): {path} for path, tensor in tensors.items()}
        self._held = [tensor._array for tensor in tensors.values()]  # so that no id is reused

    def of(self, value: Any) -> set[Path]:
        """Return the paths of the inputs behind a tensor."""
        return self._by_array.get(id(value._array), set()) if isinstance(value, Tensor) else set()

    def after_forward(self, op: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        for output in outputs:
            self._by_array[id(output._array)] = {path for arg in args for path in self.of(arg)}
            self._held.append(output._array)
