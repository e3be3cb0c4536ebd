"""PyTorch's older spellings, which many scripts still use."""

from typing import Any

import numpy as np

from trainkit.core.dtypes import DType, as_array, float32, int64
from trainkit.core.tensor import Size, Tensor, wrap
from trainkit.errors import InputError
from trainkit.ops.inputs import method


class TensorType:
    """Makes a tensor from values or from sizes, and stands for its dtype in `x.type(...)`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, *given: Any) -> Tensor:
        if len(given) == 1 and not isinstance(given[0], int | np.integer):
            if not isinstance(given[0], Size):
                return wrap(as_array(given[0]).astype(self.dtype))
            given = given[0]
        return wrap(np.zeros(given or 0, self.dtype))


FloatTensor, LongTensor = TensorType(float32), TensorType(int64)


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


@method
def double(input: Tensor) -> Tensor:
    """Counts as float32, as scripts ask before they divide. Floats are refused: they would gain no precision."""
    if input.is_floating_point():
        raise InputError("trainkit has no float64; use .float(), or .numpy().astype('float64')")
    return input.float()


@method
def nelement(input: Tensor) -> int:
    return input.numel()


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """The same values as a new leaf."""
    return data.detach().requires_grad_(requires_grad)
