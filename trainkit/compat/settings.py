"""Scripts begin by choosing among PyTorch's global settings. Each has one value here, and another is refused."""

from typing import Annotated, Any

from trainkit.core.dtypes import DType, float32
from trainkit.core.tensor import Device
from trainkit.errors import InputError, brief
from trainkit.support.arguments import Count, checked, one_of


def get_default_dtype() -> DType:
    """Return float32, the dtype of new tensors of floats."""
    return float32


def set_default_dtype(d: Any) -> None:
    """Accept float32, which is always the default."""
    if getattr(d, "dtype", d) != float32:
        raise InputError(f"the default dtype is always float32, not {brief(d)}; convert a model with .to(dtype)")


def get_default_device() -> Device:
    """Return the CPU."""
    return Device()


def set_default_device(device: Any) -> None:
    """Accept the CPU, which is always the default."""
    Device(device or "cpu")


@checked
def set_float32_matmul_precision(precision: Annotated[str, one_of("highest", "high", "medium")]) -> None:
    """Do nothing. A lower setting only permits rounding, and products of float32 always keep its full precision."""


def get_float32_matmul_precision() -> str:
    """Return "highest", since products of float32 are never rounded to fewer bits."""
    return "highest"


@checked
def set_num_interop_threads(count: Count) -> None:
    """Do nothing, since ops run one after another. `set_num_threads` says how many threads each one gets."""
