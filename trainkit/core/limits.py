"""These records give the range and the precision of a dtype, as Python numbers."""

from typing import Any

import ml_dtypes
import numpy as np

from trainkit.core.dtypes import FLOATS, as_dtype, float32
from trainkit.errors import InputError


class finfo:
    """This describes a dtype of floats. `eps` is the step above 1, and `tiny` is the smallest normal number."""

    def __init__(self, dtype: Any = float32) -> None:
        if as_dtype(dtype) not in FLOATS:
            raise InputError(f"finfo describes floats, got {as_dtype(dtype)}; use iinfo for whole numbers")
        limits = ml_dtypes.finfo(as_dtype(dtype))  # type: ignore[no-untyped-call]
        self.bits, self.eps = int(limits.bits), float(limits.eps)
        self.min, self.max = float(limits.min), float(limits.max)
        self.tiny = self.smallest_normal = float(limits.smallest_normal)

    def __repr__(self) -> str:
        return f"finfo(bits={self.bits}, min={self.min:g}, max={self.max:g}, eps={self.eps:g}, tiny={self.tiny:g})"


class iinfo:
    """This describes a dtype of whole numbers, by its `bits`, `min` and `max`."""

    def __init__(self, dtype: Any) -> None:
        if as_dtype(dtype).kind not in "iu":
            raise InputError(f"iinfo describes whole numbers, got {as_dtype(dtype)}; use finfo for floats")
        limits = np.iinfo(as_dtype(dtype))
        self.bits, self.min, self.max = int(limits.bits), int(limits.min), int(limits.max)

    def __repr__(self) -> str:
        return f"iinfo(bits={self.bits}, min={self.min}, max={self.max})"
