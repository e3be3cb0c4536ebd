"""The arguments of a layer that follow from its input."""

import math
from typing import Any

from trainkit import nn
from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.recipe.components import Component
from trainkit.recipe.sections.data import refuse_channels_last

_INPUT_SIZES = "in_channels", "in_features", "num_features", "num_channels"
INFERRED = *_INPUT_SIZES, "normalized_shape", "num_classes", "image_size"


def inferred_sizes(component: Component, x: Tensor, classes: int | None, is_data: bool) -> dict[str, Any]:
    """Those that the recipe leaves out. With `is_data`, no layer has changed `x` yet."""
    shape, parameters = x.shape, component.parameters
    wanted = [name for name in INFERRED if name in parameters and name not in component.arguments]
    if is_data and "in_channels" in parameters and (component.is_built_in or "in_channels" in wanted):
        refuse_channels_last(shape[1:])
    if component.is_built_in:
        _check_input(component, x)
    if len(shape) < 2 and set(wanted) & set(_INPUT_SIZES):
        raise ShapeError(f"{component.label} takes (N, features, ...), and gets (N,); save x as x[:, None]")
    known = {
        **dict.fromkeys(_INPUT_SIZES, shape[1] if len(shape) > 1 else None),
        "in_features": math.prod(shape[1:]) if len(shape) > 3 else math.prod(shape[-1:]),
        "normalized_shape": tuple(shape[1:] if len(shape) > 3 else shape[-1:]),
        "image_size": tuple(shape[2:]) if component.is_built_in else None,
        "num_classes": classes,
    }
    has_default = {name for name, item in parameters.items() if item.default is not item.empty}
    if unknown := [name for name in wanted if not known[name] and name not in has_default]:
        raise ArgumentError(component.label, dict.fromkeys(unknown, "does not follow from the data; give it"))
    # A default in the user's own class is their choice, unless it is for the size of the input.
    kept = () if component.is_built_in else ("num_classes", "normalized_shape", "num_features", "num_channels")
    return {name: known[name] for name in wanted if known[name] and not (name in kept and name in has_default)}


def _check_input(component: Component, x: Tensor) -> None:
    """In a recipe's terms; the layer's own message would speak of tensors and their methods."""
    name, shape, given = component.name, x.shape, component.arguments
    is_linear, is_conv = component.target in (nn.Linear, nn.LazyLinear), "in_channels" in component.parameters
    if is_linear and len(shape) > 3 and given.get("in_features") != shape[-1]:
        raise ShapeError(
            f"Linear takes an input of shape (N, features), such as (N, {math.prod(shape[1:])}), and gets "
            f"{with_n(shape)}; put Flatten before it"
        )
    is_along_one_axis = name.endswith(("Conv1d", "Pool1d"))
    if is_along_one_axis and len(shape) != 3:
        hint = "add {type: Unflatten, dim: 1, unflattened_size: [1, -1]}" if len(shape) == 2 else "images take 2d ones"
        raise ShapeError(f"{name} takes an input of shape (N, C, L), and gets {with_n(shape)}; {hint}")
    if (is_conv or name.endswith(("Conv2d", "Transpose2d", "Norm2d"))) and not is_along_one_axis and len(shape) != 4:
        hint = "give x a channel axis, x[:, None]" if len(shape) == 3 else "it works on images, before Flatten"
        raise ShapeError(f"{name} takes an input of shape (N, C, H, W), and gets {with_n(shape)}; {hint}")
    if name.endswith("Norm1d") and len(shape) == 4:
        raise ShapeError(f"{name} takes (N, C) or (N, C, L), and gets {with_n(shape)}; for images use BatchNorm2d")
    axis = len(shape) - 1 if is_linear else 1
    for size in _INPUT_SIZES if len(shape) > 1 else ():
        if given.get(size, shape[axis]) != shape[axis]:
            raise ShapeError(
                f"{name} with {size} {given[size]} takes an input of shape "
                f"{with_n((*shape[:axis], given[size], *shape[axis + 1 :]))}, and gets {with_n(shape)}; "
                f"write {shape[axis]}, or leave {size} out to have it inferred"
            )
    if (is_linear or is_conv) and not x.is_floating_point():
        raise InputError(
            f"{name} takes floats, and x holds {x.dtype}; save x as float32, or as uint8 if it holds pixels "
            "from 0 to 255, or add Normalize to data.transforms"
        )
    if component.target is nn.Embedding and x.is_floating_point():
        raise InputError("Embedding takes whole numbers, and gets floats; save x as int64 (uint8 counts as pixels)")


def with_n(shape: tuple[int, ...]) -> str:
    return f"({', '.join(['N', *map(str, shape[1:])])})"
