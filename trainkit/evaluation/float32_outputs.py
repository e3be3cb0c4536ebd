"""Giving a model's outputs to the loss in float32, and mending those that overflowed float16."""

from typing import Any

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.ops.gradients import all_finite
from trainkit.support.nested import Nested, leaves, map_leaves


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def in_float32(output: Nested) -> Nested:
    """Return the output with all its floats as float32."""
    return map_leaves(lambda leaf: leaf.to(float32) if _is_float(leaf) and leaf.dtype != float32 else leaf, output)


def has_overflowed(output: Nested) -> bool:
    """Say whether any of the output's values is NaN or infinite."""
    return not all_finite(leaf.array for leaf in leaves(output) if _is_float(leaf))


def repaired(output: Nested, exact: Nested, samples: int) -> Nested:
    """Take the samples that overflowed from `exact`. The others stay, as a result must not depend on its batch."""
    rough = list(filter(_is_float, leaves(output)))
    if [tensor.shape for tensor in rough] != [leaf.shape for leaf in leaves(exact) if _is_float(leaf)]:
        return in_float32(exact)
    finite, remaining = np.ones(samples, bool), iter(rough)
    for tensor in rough:
        if tensor.shape[:1] == (samples,):
            finite &= np.isfinite(tensor.array).reshape(samples, -1).all(1)

    def merged(leaf: Any) -> Any:
        if not _is_float(leaf):
            return leaf
        values, kept = np.array(leaf.array, float32), next(remaining).array
        if leaf.shape[:1] == (samples,):
            values[finite] = kept[finite]
        return wrap(values)

    return map_leaves(merged, exact)
