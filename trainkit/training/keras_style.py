"""Taking data as Keras does: `fit(x, y)`, whose second argument may also be `val`, and lists of several arrays."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.data.batch_form import INPUTS, TARGETS, BatchForm
from trainkit.data.kinds.tables.formats import is_frame
from trainkit.errors import InputError, OtherSpelling
from trainkit.support.notices import notify
from trainkit.support.other_names import TRAINER_ARGUMENTS

Method = TypeVar("Method", bound=Callable[..., Any])


def joining_x_and_y(second_argument: str, form_of: Callable[[Any], BatchForm]) -> Callable[[Method], Method]:
    """Return a decorator that turns method(x, y, ...) into method((x, y), ...), where y is the targets of x.

    `form_of(trainer)` says what that trainer's model and losses expect of a batch.
    """

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if len(args) > 1 and args[1] is not None:
                is_needed_elsewhere = len(args) > 2 or second_argument in kwargs
                form = form_of(self)
                x, y = with_tuples_for_lists(args[:2], form)
                may_be_data = second_argument == "val" and not _are_several_targets(x, y, form)
                if is_needed_elsewhere or _are_targets(x, y, may_be_data):
                    args = (x, y), *args[2:]
            return method(self, *args, **kwargs)

        return cast(Method, call)

    return decorate


def explaining_keras_arguments(method: Method) -> Method:
    """Let a method answer the arguments that only Keras has with what to write in their place."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        for name in sorted(kwargs.keys() & TRAINER_ARGUMENTS.keys()):
            raise OtherSpelling(f"{method.__name__} has no argument {name}; {TRAINER_ARGUMENTS[name]}")
        return method(*args, **kwargs)

    return cast(Method, call)


def with_tuples_for_lists(data: Any, form: BatchForm) -> Any:
    """Return x or (x, y) with a tuple for each list that holds the model's several inputs, or its several targets.

    Any other list holds samples.
    """
    if not isinstance(data, tuple) or not data:
        is_several = INPUTS in form.tuple_columns and _is_list_of_columns(data) and len(data) == len(form.required)
        return tuple(data) if is_several else data
    columns = list(data)
    if isinstance(columns[INPUTS], list):
        columns[INPUTS] = with_tuples_for_lists(columns[INPUTS], form)
    has_listed_targets = len(columns) > TARGETS and _is_list_of_columns(columns[TARGETS])
    if has_listed_targets and _are_several_targets(columns[INPUTS], tuple(columns[TARGETS]), form):
        columns[TARGETS] = tuple(columns[TARGETS])
    return tuple(columns)


def _is_list_of_columns(value: Any) -> bool:
    """Say whether this is a list of arrays that all have one length."""
    if not isinstance(value, list) or not all(isinstance(item, np.ndarray | Tensor) and item.ndim for item in value):
        return False
    return len(set(map(len, value))) == 1


def _are_several_targets(x: Any, y: Any, form: BatchForm) -> bool:
    """Say whether `y` is a tuple with the targets of `x` for each of a tuple of losses."""
    if TARGETS not in form.tuple_columns or not isinstance(y, tuple) or len(y) < 2 or not _is_array(y[0]):
        return False
    inputs = tuple(x.values()) if isinstance(x, dict) else x if isinstance(x, tuple) else (x,)
    return _are_like_arrays((*inputs, *y), len(y[0]))


def _are_targets(x: Any, y: Any, may_be_data: bool) -> bool:
    """Say whether `y` is the targets of `x`. If it `may_be_data` for validation, it must not look like `x`."""
    if not may_be_data:
        return _is_array(y) or isinstance(y, dict | tuple)
    if isinstance(y, dict):
        return not isinstance(x, dict) or x.keys() != y.keys()
    if is_frame(x) and is_frame(y) and not set(x.columns).isdisjoint(y.columns):
        return False
    if _is_list_of_rows(x):
        x = np.asarray(x)
    if _is_list_of_rows(y) and _is_array(x):
        y = np.asarray(y)
    if not _is_array(y) or not (_is_array(x) or isinstance(x, dict) or _are_like_arrays(x, len(y))):
        return False
    if not _is_array(x):
        return True
    x_shape, y_shape = _shape(x), _shape(y)
    if len(y_shape) == 1 < len(x_shape) and x_shape[0] != y_shape[0]:  # such a y cannot be validation data either
        raise InputError(f"x has {x_shape[0]:,} samples and y has {y_shape[0]:,}; give one target for each sample")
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


def _is_list_of_rows(value: Any) -> bool:
    """Say whether this is a table of plain numbers, as `tolist` gives it."""
    if not isinstance(value, list) or not all(isinstance(row, list) and all(map(np.isscalar, row)) for row in value):
        return False
    return len(set(map(len, value))) == 1


def _are_like_arrays(inputs: Any, samples: int) -> bool:
    """Say whether a tuple holds several inputs for these samples. As (x, y) it would leave `val` with no targets."""
    return isinstance(inputs, tuple) and all(_is_array(item) and len(item) == samples for item in inputs)


def _shape(array: Any) -> tuple[int, ...]:
    return (len(array), *np.shape(array[0])) if isinstance(array, list) else np.shape(array)  # a list may be ragged
