"""This module copies a state_dict into a module's tensors, once it has checked that all of it fits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError, listing


class IncompatibleKeys(NamedTuple):
    """These are the module's keys that a state_dict lacked, and the state_dict's keys that the module lacks."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class WeightsMismatchError(ShapeError):
    """A state_dict does not fit a module. `details` has a line for each kind of mismatch, with its keys."""

    details = ""


def load(
    owner: str, tensors: dict[str, Tensor], given: Mapping[str, Any], strict: bool, assign: bool = False
) -> IncompatibleKeys:
    """Copy the `given` values into the `tensors` of the module named `owner`. With `strict`, the keys must agree."""
    values = {key: as_tensor(given[key]) for key in tensors if key in given}
    # Weights from before PyTorch counted batches have no such key, and it loads them too.
    missing = [key for key in tensors if key not in given and not key.endswith("num_batches_tracked")]
    unexpected = [key for key in given if key not in tensors]
    misshapen = [
        f"{key} is {value.shape} where the model has {tensors[key].shape}"
        for key, value in values.items()
        if value.shape != tensors[key].shape
    ]
    problems = {"other shapes": misshapen}
    if assign:
        problems["other kinds of number"] = [
            key for key, value in values.items() if value.is_floating_point() != tensors[key].is_floating_point()
        ]
    if strict:
        problems |= {"missing keys": missing, "unexpected keys": unexpected}
    if any(problems.values()):
        details = "\n".join(f"  {kind}: {listing(keys, 20)}" for kind, keys in problems.items() if keys)
        hint = "Leave out the keys that should not load, and pass strict=False."
        error = WeightsMismatchError(f"these weights do not fit {owner}:\n{details}\n  {hint}")
        error.details = details
        raise error
    with no_grad():
        for key, value in values.items():
            if assign:
                tensors[key].data, tensors[key].grad = value.detach(), None
            else:
                tensors[key].copy_(value)
    return IncompatibleKeys(missing, unexpected)
