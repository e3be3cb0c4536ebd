"""Taking `fit(x, y)` and `evaluate(x, y)`, whose second argument may also be `val` or `batch_size`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.support.notices import notify

Method = TypeVar("Method", bound=Callable[..., Any])


def joining_x_and_y(second_argument: str) -> Callable[[Method], Method]:
    """Return a decorator that turns method(x, y, ...) into method((x, y), ...), where y is the targets of x."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if len(args) > 1 and args[1] is not None:
                is_needed_elsewhere = len(args) > 2 or second_argument in kwargs
                if is_needed_elsewhere or _are_targets(args[0], args[1], may_be_data=second_argument == "val"):
                    args = (args[0], args[1]), *args[2:]
            return method(self, *args, **kwargs)

        return cast(Method, call)

    return decorate


def _are_targets(x: Any, y: Any, may_be_data: bool) -> bool:
    """Say whether `y` is the targets of `x`. If it `may_be_data` for validation, it must not look like `x`."""
    if not may_be_data:
        return _is_array(y) or isinstance(y, dict | tuple)
    if isinstance(y, dict):
        return not isinstance(x, dict) or x.keys() != y.keys()
    if not _is_array(y) or not (_is_array(x) or isinstance(x, dict) or _are_like_arrays(x, len(y))):
        return False
    if not _is_array(x):
        return True
    x_shape, y_shape = _shape(x), _shape(y)
    if x_shape == y_shape:
        notify(
            "fit's second argument has the shape of its first, so it is taken for validation data. "
            "If it holds the targets, write fit((x, y)); if not, write val= to be spared this notice."
        )
    return x_shape[0] == y_shape[0] and x_shape[1:] != y_shape[1:]


def _is_array(value: Any) -> bool:
    """Say whether this is an array, or something that stands for one, such as a Series or a list of labels."""
    if isinstance(value, list):
        return bool(value) and all(np.isscalar(item) or isinstance(item, np.ndarray | Tensor) for item in value)
    return hasattr(value, "__array__") and np.ndim(value) > 0


def _are_like_arrays(inputs: Any, samples: int) -> bool:
    """Say whether a tuple holds several inputs for these samples. As (x, y) it would leave `val` with no targets."""
    return isinstance(inputs, tuple) and all(_is_array(item) and len(item) == samples for item in inputs)


def _shape(array: Any) -> tuple[int, ...]:
    return (len(array), *np.shape(array[0])) if isinstance(array, list) else np.shape(array)  # a list may be ragged
