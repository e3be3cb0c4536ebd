"""This module lets a write to `.numpy()` of a tied copy, such as a flattened weight, reach the tensor that it views.

No strides over the weight's memory give that order of values, so NumPy gets a copy that reports the writes to it.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.writes import note_write

_WRITE_TO_FIRST_ARGUMENT = {np.copyto, np.put, np.put_along_axis, np.place, np.putmask, np.fill_diagonal}


def _plain(value: Any) -> Any:
    """Return the value with ordinary arrays, in the same memory, in place of tied ones."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, TiedArray) else value


@contextlib.contextmanager
def _writing_to(targets: Iterable[Any]) -> Iterator[None]:
    """Bring the tied arrays among the targets up to date, and after the block hand their values to their tensors."""
    ties = [target.tie for target in targets if isinstance(target, TiedArray) and target.tie is not None]
    for tensor, whole in ties:
        tensor._catch_up(always=True)
        whole[...] = tensor._array
        note_write(whole)
    yield
    for tensor, whole in ties:
        tensor.copy_(whole)


def _writing_method(method: Callable[..., None]) -> Any:
    def write(array: "TiedArray", *args: Any, **kwargs: Any) -> None:
        with _writing_to([array]):
            method(_plain(array), *args, **kwargs)

    return write


def _copying_method(method: Callable[..., Any]) -> Any:
    return lambda array, *args, **kwargs: method(_plain(array), *args, **kwargs)


class TiedArray(np.ndarray):
    """This array holds a tensor's values, and passes on what is written to it or to a view of it.

    Whatever is computed or copied from it is an ordinary array.
    """

    tie: tuple[Any, NDArray] | None  # the tensor, which is off the tape, and all of the memory that stands for it

    @classmethod
    def of(cls, tensor: Any) -> "TiedArray":
        """Return the array for a tensor that is a tied copy."""
        array = tensor._array.view(cls)
        array.tie = tensor.detach(), tensor._array
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.tie = source.tie if isinstance(source, TiedArray) and np.may_share_memory(self, source) else None

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        out = kwargs.get("out", ())
        with _writing_to(inputs[:1] if method == "at" else out):
            result = getattr(ufunc, method)(*_plain(inputs), **{key: _plain(value) for key, value in kwargs.items()})
        return out[0] if len(out) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _WRITE_TO_FIRST_ARGUMENT and "out" not in kwargs:
            return super().__array_function__(function, types, args, kwargs)
        with _writing_to([kwargs["out"]] if "out" in kwargs else args[:1]):
            return function(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return part if getattr(part, "tie", None) else _plain(part)

    def __repr__(self) -> str:
        return repr(_plain(self))

    __setitem__, fill = _writing_method(np.ndarray.__setitem__), _writing_method(np.ndarray.fill)
    sort, partition = _writing_method(np.ndarray.sort), _writing_method(np.ndarray.partition)
    put = _writing_method(np.ndarray.put)
    copy, astype = _copying_method(np.ndarray.copy), _copying_method(np.ndarray.astype)
    flatten, __reduce_ex__ = _copying_method(np.ndarray.flatten), _copying_method(np.ndarray.__reduce_ex__)
    __copy__, __deepcopy__ = _copying_method(np.ndarray.__copy__), _copying_method(np.ndarray.__deepcopy__)
