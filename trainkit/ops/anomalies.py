"""Anomaly detection stops `backward` at the first op that gives a gradient of NaN, and says where the op was called."""

import contextlib
import os
import traceback
from typing import Any

import numpy as np

from trainkit.core.observers import Observer, observing

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _NaNWatch(Observer):
    """This gives each op a `backward` that checks its results."""

    def after_forward(self, op: Any, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        if hasattr(op, "parents"):
            frames = (
                item for item in traceback.walk_stack(None) if not item[0].f_code.co_filename.startswith(_OUR_FOLDER)
            )
            op.called_at = next((f", called at {frame.f_code.co_filename}:{line}," for frame, line in frames), "")

    def before_backward(self, op: Any, grad: Any) -> None:
        def checked_backward(grad: Any) -> Any:
            del op.backward
            gradients = op.backward(grad)
            for parent, gradient in zip(op.parents, gradients, strict=False):
                if parent is not None and gradient is not None and np.isnan(gradient).any():
                    raise RuntimeError(f"{type(op).__name__}{getattr(op, 'called_at', '')} gave a gradient of NaN")
            return gradients

        op.backward = checked_backward

    def after_backward(self, op: Any) -> None:
        vars(op).pop("backward", None)


_switch = contextlib.ExitStack()
_is_on = False


def _turn(mode: bool) -> bool:
    """Turn the detection on or off for this thread, and return whether it was on."""
    global _is_on
    was_on, _is_on = _is_on, mode
    _switch.close()
    if mode:
        _switch.enter_context(observing(_NaNWatch()))
    return was_on


class set_detect_anomaly:
    """Make `backward` raise at the first gradient that holds NaN, or stop that: at once, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._outer = _turn(mode and check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _turn(self._outer)


class detect_anomaly:
    """In this `with` block, `backward` raises at the first gradient that holds NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self._mode = check_nan

    def __enter__(self) -> None:
        self._outer = _turn(self._mode)

    def __exit__(self, *error: object) -> None:
        _turn(self._outer)
