"""Kernels that only some sizes use. They are compiled with the first product, so that a new shape compiles nothing."""

import functools
from typing import Any

import numpy as np

from trainkit.kernels import elementwise
from trainkit.kernels.layout import SMALLEST_KERNEL_COPY, copy_into
from trainkit.kernels.memory import FLOAT32
from trainkit.kernels.reduce import column_sums


@functools.cache
def compile_size_dependent_kernels(dtype: np.dtype[Any]) -> None:
    shape = SMALLEST_KERNEL_COPY // 2, 2
    for source, target in {(dtype, dtype), (FLOAT32, FLOAT32), (FLOAT32, dtype)}:
        copy_into(np.zeros(shape, target), np.zeros(shape, source))
        copy_into(np.zeros(shape, target), np.zeros(shape, source, order="F"))
    one = np.zeros(1, dtype)
    elementwise.add(one, one)
    elementwise.multiply(one, one)
    column_sums(np.zeros(1, FLOAT32), 1, 1, 1)
