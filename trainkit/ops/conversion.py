"""These ops copy a tensor, or convert it to another dtype."""

from collections.abc import Callable
from typing import Any

from trainkit.core import dtypes, strides
from trainkit.core.dtypes import DType, NDArray
from trainkit.core.memory_format import check_memory_format
from trainkit.core.tape import PassesGradient
from trainkit.core.tensor import Device, Tensor
from trainkit.errors import InputError
from trainkit.kernels import layout
from trainkit.ops.declaration import named, public


class Cast(PassesGradient):
    """This op makes a copy, in any dtype."""

    stride_rule = strides.like_operands

    def forward(self, x: NDArray, dtype: DType) -> NDArray:
        return layout.clone(x) if dtype == x.dtype else dtypes.cast(x, dtype)


@public("tk", "Tensor")
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    """Return a copy in memory of its own. Gradients flow through it to the original."""
    check_memory_format(memory_format)
    return Cast.apply(input, input.dtype)


@public("Tensor", "Tensor.type", "Tensor.type_as")
def to(
    input: Tensor,
    *targets: Any,
    dtype: Any = None,
    device: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Tensor:
    """Return the tensor in a given dtype, or in another tensor's. Without `copy`, that may be the tensor itself.

    A device may be given too, and must be the CPU. `non_blocking` and `memory_format` have no effect.
    """
    check_memory_format(memory_format)
    input = clone(input) if copy else input
    for target in *targets, dtype, device:
        if isinstance(target, str):
            Device(target)
        elif target is not None:
            wanted = target.dtype if isinstance(target, Tensor) else dtypes.as_dtype(target)
            input = input if wanted == input.dtype else Cast.apply(input, wanted)
    return input


def _conversion(name: str, dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(input: Tensor, dtype: DType = dtype) -> Tensor:
        return to(input, dtype)

    return public(f"Tensor.{name}")(named(convert, f"to_{name}", f"Return the tensor as {dtype}, as `to` does."))


to_float = _conversion("float", dtypes.float32)
to_half = _conversion("half", dtypes.float16)
to_bfloat16 = _conversion("bfloat16", dtypes.bfloat16)
to_long = _conversion("long", dtypes.int64)
to_int = _conversion("int", dtypes.int32)
to_short = _conversion("short", dtypes.int16)
to_byte = _conversion("byte", dtypes.uint8)
to_bool = _conversion("bool", dtypes.boolean)


@public("Tensor")
def double(input: Tensor) -> Tensor:
    """Return whole numbers as float32, since scripts ask for this before they divide.

    Floats are refused: trainkit has no float64, so they would gain no precision.
    """
    if input.is_floating_point():
        raise InputError("trainkit has no float64; use .float(), or .numpy().astype('float64')")
    return input.float()


@public("Tensor", "Tensor.__pos__", "Tensor.pin_memory")
def cpu(input: Tensor) -> Tensor:
    """Return the tensor itself, which is on the CPU already."""
    return input
