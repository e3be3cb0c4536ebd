"""Stacking single samples into the tensors of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, as_array
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.errors import InputError, ShapeError
from trainkit.ops.shape import stack


class Unstacked(list[NDArray]):
    """The arrays of samples that differ in shape. A transform may still bring them to one."""


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples into tensors, keeping the lists and dicts that they come in. Text stays as it is."""
    return collate(batch, "a batch", range(len(batch)))


def collate(samples: Sequence[Any], owner: str, numbers: Sequence[int], keeps_unequal: bool = False) -> Any:
    """Do the work of `default_collate`. An error calls the data `owner`, and its samples by their `numbers`.

    With `keeps_unequal`, arrays of different shapes are no error, and come back as `Unstacked`.
    """
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, Tensor | np.ndarray):
        for sample, number in zip(samples, numbers, strict=True):
            if sample.shape != first.shape and keeps_unequal:
                return Unstacked(map(as_array, samples))
            if sample.shape != first.shape:
                raise ShapeError(
                    f"{owner} has samples of different shapes: {tuple(first.shape)} for sample {numbers[0]} and "
                    f"{tuple(sample.shape)} for sample {number}. Bring them to one size with Resize or CenterCrop, "
                    "or give a DataLoader a collate_fn"
                )
        if any(isinstance(sample, Tensor) and sample.requires_grad for sample in samples):
            return stack(list(map(as_tensor, samples)))
        return wrap(as_array(np.stack(list(map(as_array, samples)))))
    if isinstance(first, int | float | np.number | np.bool_):
        return wrap(as_array(samples))
    if isinstance(first, Mapping):
        return {key: collate([sample[key] for sample in samples], owner, numbers, keeps_unequal) for key in first}
    if isinstance(first, tuple | list):
        if len(set(map(len, samples))) > 1:
            raise ShapeError(f"{owner} has lists of different lengths; pad them, or give a collate_fn")
        columns = [collate(column, owner, numbers, keeps_unequal) for column in zip(*samples, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    raise InputError(
        f"cannot make a batch of {type(first).__name__}; samples are tensors, arrays, numbers or text, "
        "or lists and dicts of them. For images, end the data set's transform with transforms.ToTensor()"
    )
