"""Catching what bypasses the tape: reading a tensor's values, and changing them in place.

The members concerned are replaced only while a trace runs, so that training pays nothing for export.
"""

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest.mock import patch

from trainkit.core.dtypes import NDArray
from trainkit.core.tape import Op, watching
from trainkit.core.tensor import Tensor
from trainkit.export.tracing import Recorder
from trainkit.kernels.layout import copy_into
from trainkit.ops import autograd, indexing, normalization, operators, views

# These only check the values, show them, or pass their array on as it is.
_HARMLESS_READERS: list[Any] = [
    *(Op.apply, Tensor.detach, Tensor.__repr__, autograd._Output.forward, normalization._channels_last),
    *(indexing.gather, indexing.embedding, indexing.one_hot, indexing._whole_numbers_first),
    *(views.in_place, views.writable, views.is_plain_write),
]
_HARMLESS = {inspect.unwrap(function).__code__ for function in _HARMLESS_READERS}
_ONE_AT_A_TIME = threading.Lock()


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith("trainkit.")


def _reading(frame: FrameType) -> str:
    """Which call took values out of a tensor, and who made it."""
    call = "numpy"
    while _is_ours(frame) and frame.f_back is not None:
        call, frame = frame.f_code.co_name, frame.f_back
    call = {"__bool__": "`if` or bool", "__array__": "NumPy"}.get(call, call.strip("_"))
    return (
        f"{frame.f_code.co_qualname} reads values that depend on the input ({call}), and a graph would freeze them. "
        "Keep to tensor ops, with tk.where in place of `if`"
    )


@contextlib.contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    """Other threads' tensors behave as ever."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as replaced:
        for owner, name, member in _replacements(recorder):
            replaced.enter_context(patch.object(owner, name, member, create=name == "array"))
        with watching(recorder.watch):
            yield


def _replacements(recorder: Recorder) -> list[tuple[Any, str, Any]]:
    plain_numpy, plain_overwrite, thread = Tensor.numpy, views._overwrite, threading.get_ident()

    def numpy(tensor: Tensor) -> NDArray:
        array, caller = plain_numpy(tensor), sys._getframe(1)
        reader = sys._getframe(2) if caller.f_code is Tensor.__array__.__code__ else caller
        if recorder.follows_input(tensor) and (reader.f_code not in _HARMLESS or threading.get_ident() != thread):
            recorder.refuse(_reading(caller))
        return array

    def get_array(tensor: Tensor) -> NDArray:
        if not _is_ours(caller := sys._getframe(1)) and recorder.follows_input(tensor):
            recorder.refuse(_reading(caller))
        return vars(tensor)["array"]

    def set_array(tensor: Tensor, array: NDArray) -> None:
        vars(tensor)["array"] = array

    def is_plain_write(target: Tensor, value: object) -> bool:
        """An assignment has to be an op to be seen."""
        return threading.get_ident() != thread and views.is_plain_write(target, value)

    def overwrite(target: Tensor, result: Tensor, start: int) -> None:
        """The root gets a new value, from which its views derive themselves again."""
        if not recorder.follows_input(result):
            return plain_overwrite(target, result, start)
        while (view := target._view) is not None:
            target, result = view.parent, view.merge(view.parent, result).to(view.parent.dtype).clone()
        value = recorder.result_of(result)
        copy_into(views.writable(target), result.array)
        recorder.bind(target.array, value)

    return [
        (Tensor, "numpy", numpy),
        (Tensor, "array", property(get_array, set_array)),
        (indexing, "is_plain_write", is_plain_write),
        (operators, "is_plain_write", is_plain_write),
        (views, "_overwrite", overwrite),
    ]
