"""A model's output in float32, be it one tensor or tuples, lists and dicts of them."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.ops.gradients import all_finite


def _map_floats(change: Callable[[Tensor], Any], output: Any) -> Any:
    if isinstance(output, Tensor):
        return change(output) if output.is_floating_point() else output
    if isinstance(output, dict):
        changed = copy.copy(output)
        changed.update({key: _map_floats(change, item) for key, item in output.items()})
        return changed
    if type(output) in (tuple, list) or (isinstance(output, tuple) and hasattr(output, "_make")):
        return getattr(output, "_make", type(output))([_map_floats(change, item) for item in output])
    return output


def _floats(output: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _map_floats(found.append, output)
    return found


def in_float32(output: Any) -> Any:
    return _map_floats(lambda tensor: tensor if tensor.dtype == float32 else tensor.to(float32), output)


def has_overflowed(output: Any) -> bool:
    return not all_finite(tensor.array for tensor in _floats(output))


def repaired(output: Any, exact: Any, samples: int) -> Any:
    """`exact`, but for the samples that are finite in `output`: their results must not depend on their batch."""
    rough = _floats(output)
    if [tensor.shape for tensor in rough] != [tensor.shape for tensor in _floats(exact)]:
        return in_float32(exact)
    finite, remaining = np.ones(samples, bool), iter(rough)
    for tensor in rough:
        if tensor.shape[:1] == (samples,):
            finite &= np.isfinite(tensor.array).reshape(samples, -1).all(1)

    def merged(tensor: Tensor) -> Tensor:
        values, kept = np.array(tensor.array, float32), next(remaining).array
        if tensor.shape[:1] == (samples,):
            values[finite] = kept[finite]
        return wrap(values)

    return _map_floats(merged, exact)
