"""This module keeps PyTorch's older spellings, which many scripts still use."""

from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, as_array, float32, int64
from trainkit.core.tensor import Size, Tensor, wrap
from trainkit.ops.declaration import public


class TensorType:
    """A type such as `tk.FloatTensor` makes tensors from values or sizes, and names a dtype in `x.type(...)`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, *given: Any) -> Tensor:
        if len(given) == 1 and not isinstance(given[0], int | np.integer):
            if not isinstance(given[0], Size):
                return wrap(as_array(given[0], self.dtype).astype(self.dtype))
            given = given[0]
        return wrap(np.zeros(given or 0, self.dtype))


FloatTensor, LongTensor = TensorType(float32), TensorType(int64)


@public("tk")
def is_tensor(obj: Any) -> bool:
    """Return whether `obj` is a `Tensor`."""
    return isinstance(obj, Tensor)


@public("Tensor", "tk.numel")
def nelement(input: Tensor) -> int:
    """Return the number of values in the tensor."""
    return input.numel()


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """Return a new leaf tensor that shares `data`'s values."""
    return data.detach().requires_grad_(requires_grad)
