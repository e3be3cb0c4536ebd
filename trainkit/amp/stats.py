"""These figures tell how mixed precision is going in a run."""

import dataclasses
import enum
from typing import Any

import numpy as np

from trainkit.core.dtypes import DType


class PrecisionMode(enum.StrEnum):
    """This names a dtype that a run can compute in."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"

    @property
    def dtype(self) -> DType:
        """This is the NumPy dtype of that name."""
        return np.dtype(self.value)


@dataclasses.dataclass(frozen=True)
class MixedPrecisionStats:
    """This records a run's dtypes and loss scale, and how many of its steps overflowed or were skipped."""

    compute_dtype: PrecisionMode = PrecisionMode.FLOAT32
    param_dtype: PrecisionMode = PrecisionMode.FLOAT32
    current_scale: float = 1.0
    total_steps: int = 0
    successful_steps: int = 0
    skipped_steps: int = 0
    overflow_count: int = 0

    def __post_init__(self) -> None:
        for name in "compute_dtype", "param_dtype":
            object.__setattr__(self, name, PrecisionMode(getattr(self, name)))

    @property
    def overflow_rate(self) -> float:
        """This is the share of steps whose gradients were not finite."""
        return self.overflow_count / max(self.total_steps, 1)

    @property
    def success_rate(self) -> float:
        """This is the share of steps that updated the weights."""
        return self.successful_steps / max(self.total_steps, 1)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields and the rates, as JSON can hold them."""
        dtypes = {"compute_dtype": self.compute_dtype.value, "param_dtype": self.param_dtype.value}
        return vars(self) | dtypes | {"overflow_rate": self.overflow_rate, "success_rate": self.success_rate}

    def __repr__(self) -> str:
        return f"MixedPrecisionStats({', '.join(f'{name}={value!r}' for name, value in self.as_dict().items())})"

    def __str__(self) -> str:
        return (
            f"{self.compute_dtype} compute, {self.param_dtype} weights, loss scale {self.current_scale:g}; "
            f"{self.successful_steps} of {self.total_steps} steps successful ({self.success_rate:.1%}), "
            f"{self.skipped_steps} skipped, {self.overflow_count} overflows ({self.overflow_rate:.1%})"
        )
