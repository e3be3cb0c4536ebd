"""`SummaryWriter` is tensorboardX's, which has the methods of PyTorch's and takes tensors as it takes arrays."""

import functools
from typing import Any

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.support.extras import import_extra
from trainkit.support.nested import map_leaves

__all__ = ["SummaryWriter"]


def _as_array(value: Any) -> Any:
    return np.array(value.float() if value.is_floating_point() else value) if isinstance(value, Tensor) else value


class SummaryWriter:
    """This writes a log for TensorBoard from a loop of your own, with methods such as `add_scalar` and `add_image`."""

    def __init__(self, log_dir: Any = None, *args: Any, **kwargs: Any) -> None:
        library = import_extra("tensorboardX", "SummaryWriter")
        self._writer = library.SummaryWriter(log_dir and str(log_dir), *args, **kwargs)
        self.log_dir = self._writer.logdir

    def __getattr__(self, name: str) -> Any:
        if name == "add_graph":
            raise AttributeError("trainkit's SummaryWriter has no add_graph; print(tk.summary(model, input)) instead")
        found = getattr(object.__getattribute__(self, "_writer"), name)

        def with_arrays(*args: Any, **kwargs: Any) -> Any:
            return found(*map_leaves(_as_array, args), **map_leaves(_as_array, kwargs))

        return functools.wraps(found)(with_arrays) if callable(found) else found

    def __enter__(self) -> "SummaryWriter":
        return self

    def __exit__(self, *error: object) -> None:
        self._writer.close()
