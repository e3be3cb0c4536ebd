"""A recipe may leave out the arguments of a layer that follow from its input, and this module works them out.

A built-in layer says in its `input_spec` what it takes. The user's own classes are known by their arguments' names.
"""

import math
from collections.abc import Sequence
from typing import Any

from trainkit import nn
from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.data.transforms.base import refuse_channels_last
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.nn.input_spec import InputSpec, input_spec_of
from trainkit.recipe.components import Component
from trainkit.support.registry import classes_of, kind_of

# The advice for a layer that takes batches in this layout, and gets an input of that rank.
_ADVICE = {
    ("(N, C, L)", 2): "add {type: Unflatten, dim: 1, unflattened_size: [1, -1]}",
    ("(N, L, features)", 2): "put an Embedding before it for tokens, or save x as x[:, :, None] for one number a step",
    ("(N, C, H, W)", 2): "it works on images, before Flatten",
    ("(N, C, H, W)", 3): "give x a channel axis, x[:, None]",
}


def inferred_sizes(
    component: Component, x: Tensor, classes: int | None, is_data: bool, preprocessing: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Return the arguments that the recipe leaves out, for a layer that gets the batch `x`.

    `classes` is the number of classes in the labels, if any. With `is_data`, no layer has changed `x` yet.
    `preprocessing` is that of the training data.
    """
    shape, parameters, spec = x.shape, component.parameters, component.input_spec
    wanted = [name for name in component.inferable if name not in component.arguments]
    if is_data and "in_channels" in parameters and (component.is_built_in or "in_channels" in wanted):
        refuse_channels_last(shape[1:])
    if spec is not None:
        _check_rank(component, spec, shape)
        _check_size(component, spec, shape)
        _check_dtype(component, spec, x)
    if len(shape) < 2 and set(wanted) & set(component.size_arguments):
        raise ShapeError(f"{component.label} takes (N, features, ...), and gets (N,); save x as x[:, None]")
    features = shape[1:] if len(shape) > 3 else shape[-1:]  # all of an image, and otherwise the last axis
    known: dict[str, Any] = {"normalized_shape": features, "num_classes": classes, "image_size": None}
    if component.is_built_in:
        known |= {"image_size": shape[2:], "batch_first": True}
        if component.arguments.get("batch_first") is False:
            raise ArgumentError(
                component.label, {"batch_first": "must be true, as a recipe's batches are; leave it out"}
            )
        if takes_from_data := getattr(component.target, "_arguments_from_data", None):
            known = dict.fromkeys(wanted) | known | takes_from_data(preprocessing, classes, is_data)
    for name in set(wanted) & set(component.size_arguments):
        known[name] = shape[spec.size_axis] if spec else math.prod(features) if name == "in_features" else shape[1]
    has_default = {name for name, item in parameters.items() if item.default is not item.empty}
    if unknown := [name for name in wanted if not known[name] and name not in has_default]:
        raise ArgumentError(component.label, dict.fromkeys(unknown, "does not follow from the data; give it"))
    # A default in the user's own class is their choice, unless it is for the size of the input.
    kept = set() if component.is_built_in else has_default - {"in_channels", "in_features"}
    return {name: known[name] for name in wanted if known[name] and name not in kept}


def _check_rank(component: Component, spec: InputSpec, shape: Shape) -> None:
    """Refuse a wrong rank in a recipe's terms. The layer's own message would speak of tensors and their methods."""
    takes, rank = f"{component.name} takes an input of shape", len(shape)
    if spec.layouts and rank not in spec.batch_ranks:
        layouts = spec.batch_ranks.values()
        advice = [_ADVICE[layout, rank] for layout in layouts if (layout, rank) in _ADVICE]
        advice += [f"for that shape use {cls.__name__}" for cls in _relatives_taking(component.target, rank)]
        raise ShapeError("; ".join([f"{takes} {' or '.join(layouts)}, and gets {with_n(shape)}", *advice]))
    # A layer that works along the last axis could take images, but that is a mistake unless the recipe names the size.
    on_last_axis = not spec.layouts and spec.size_axis == -1
    if on_last_axis and rank > 3 and component.arguments.get(spec.size_argument) != shape[-1]:
        raise ShapeError(
            f"{takes} (N, features), such as (N, {math.prod(shape[1:])}), and gets {with_n(shape)}; "
            "put Flatten before it"
        )


def _relatives_taking(layer: Any, rank: int) -> list[type]:
    """Return the layers with this one's bases that take that rank as (N, C, ...), such as Conv2d for Conv1d."""

    def shared_bases(cls: type) -> set[type]:
        return {base for base in cls.__mro__ if not kind_of(base)} - set(nn.Module.__mro__)

    family = [cls for cls in classes_of("layer") if shared_bases(cls) and shared_bases(cls) == shared_bases(layer)]
    return [cls for cls in family if (spec := input_spec_of(cls)) and spec.ranks.get(rank, "").startswith("(N, C")]


def _check_size(component: Component, spec: InputSpec, shape: Shape) -> None:
    name = spec.size_argument
    if len(shape) > 1 and name in component.arguments and component.arguments[name] != shape[spec.size_axis]:
        expected = list(shape)
        expected[spec.size_axis] = component.arguments[name]
        raise ShapeError(
            f"{component.name} with {name} {component.arguments[name]} takes an input of shape {with_n(expected)}, "
            f"and gets {with_n(shape)}; write {shape[spec.size_axis]}, or leave {name} out to have it inferred"
        )


def _check_dtype(component: Component, spec: InputSpec, x: Tensor) -> None:
    if spec.whole_numbers and x.is_floating_point():
        raise InputError(
            f"{component.name} takes whole numbers, and gets floats; save x as int64 (uint8 counts as pixels)"
        )
    if not spec.whole_numbers and not x.is_floating_point():
        raise InputError(
            f"{component.name} takes floats, and x holds {x.dtype}; save x as float32, or as uint8 if it holds pixels "
            "from 0 to 255, or add Normalize to data.transforms"
        )


def with_n(shape: Sequence[int]) -> str:
    """Write a batch's shape with N for the number of samples, as in "(N, 3, 8, 8)"."""
    return f"({', '.join(['N', *map(str, shape[1:])])})"
