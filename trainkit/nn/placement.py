"""Every built-in layer takes PyTorch's `device` and `dtype` by name. This module adds them.

They are no part of a layer's signature, and so none of recipes or checkpoints: the weights carry their dtype.
"""

import functools
from typing import Any

from trainkit.core.dtypes import FLOATS, as_dtype, float32
from trainkit.core.tensor import Device
from trainkit.errors import InputError
from trainkit.nn.module import Module
from trainkit.support.signatures import signature_of


def accept_device_and_dtype(layer: Any) -> None:
    """Make a layer's constructor take `device`, which must be the CPU, and `dtype`, which its tensors get."""
    construct = layer.__init__
    parameters = signature_of(construct).parameters.values()
    if any(item.kind is item.VAR_POSITIONAL for item in parameters):
        return

    @functools.wraps(construct)
    def __init__(self: Module, /, *args: Any, device: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        if device is not None:
            Device(device)
        dtype = float32 if dtype is None else as_dtype(dtype)
        if dtype not in FLOATS:
            raise InputError(f"{type(self).__name__} takes a dtype of floats, got {dtype}")
        construct(self, *args, **kwargs)
        if dtype != float32:
            Module.to(self, dtype)

    layer.__init__ = __init__
