"""This module keeps PyTorch's older spellings, which many scripts still use."""

from typing import Any

from trainkit.core.dtypes import DType, boolean, float16, float32, int32, int64, uint8
from trainkit.core.tensor import Tensor, values_or_zeros, wrap
from trainkit.ops.declaration import public


class TensorType:
    """A type such as `tk.FloatTensor` makes tensors from values or sizes, and names a dtype in `x.type(...)`."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, *given: Any) -> Tensor:
        return wrap(values_or_zeros(given, self.dtype))


FloatTensor, HalfTensor, BoolTensor = TensorType(float32), TensorType(float16), TensorType(boolean)
LongTensor, IntTensor, ByteTensor = TensorType(int64), TensorType(int32), TensorType(uint8)


@public("Tensor")
def new(input: Tensor, *given: Any) -> Tensor:
    """Return a tensor of this one's dtype, which holds a copy of the given data, or zeros of the given sizes."""
    return TensorType(input.dtype)(*given)


@public("tk")
def is_tensor(obj: Any) -> bool:
    """Return whether `obj` is a `Tensor`."""
    return isinstance(obj, Tensor)


@public("tk")
def is_floating_point(input: Tensor) -> bool:
    """Return whether the tensor's dtype is float32, float16 or bfloat16."""
    return input.is_floating_point()


@public("Tensor")
def ndimension(input: Tensor) -> int:
    """Return the number of dims."""
    return input.ndim


@public("Tensor", "tk.numel")
def nelement(input: Tensor) -> int:
    """Return the number of values in the tensor."""
    return input.numel()


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """Return a new leaf tensor that shares `data`'s values."""
    return data.detach().requires_grad_(requires_grad)
