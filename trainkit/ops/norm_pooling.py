"""These ops take the p-norm of windows: the p-th root of the sum of their p-th powers."""

import math
from collections.abc import Callable
from typing import Any

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.ops import pooling, volumes
from trainkit.ops.composed_activations import by_formula
from trainkit.ops.declaration import public
from trainkit.ops.pointwise import where
from trainkit.ops.windows import Length, spatial_input
from trainkit.support.arguments import Flag, Positive, SizePair

_AVERAGES: dict[int, Callable[..., Tensor]] = {1: pooling.avg_pool1d, 2: pooling.avg_pool2d, 3: volumes.avg_pool3d}


def lp_pool(input: Any, order: float, kernel: Shape, stride: Shape | None, ceil_mode: bool) -> Tensor:
    """Take the norm of windows along as many axes as `kernel` has sizes. A window of zeros has a gradient of 0."""

    def norms(x: Tensor) -> Tensor:
        sums = _AVERAGES[len(kernel)](x.pow(order), kernel, stride, 0, ceil_mode) * math.prod(kernel)
        return where(sums == 0, 0.0, where(sums == 0, 1.0, sums).pow(1 / order))

    return by_formula(spatial_input(f"LPPool{len(kernel)}d", input, len(kernel)), False, norms)


@public("F")
def lp_pool1d(
    input: Any, norm_type: Positive, kernel_size: Length, stride: pooling.OptionalLength = None, ceil_mode: Flag = False
) -> Tensor:
    """Take sum(input ** norm_type) ** (1 / norm_type) over each window of sequences (N, C, L) or (C, L)."""
    return lp_pool(input, norm_type, kernel_size, stride, ceil_mode)


@public("F")
def lp_pool2d(
    input: Any, norm_type: Positive, kernel_size: SizePair, stride: pooling.PoolStride = None, ceil_mode: Flag = False
) -> Tensor:
    """Take sum(input ** norm_type) ** (1 / norm_type) over each window of images (N, C, H, W) or (C, H, W)."""
    return lp_pool(input, norm_type, kernel_size, stride, ceil_mode)


@public("F")
def lp_pool3d(
    input: Any,
    norm_type: Positive,
    kernel_size: volumes.SizeTriple,
    stride: volumes.PoolStride = None,
    ceil_mode: Flag = False,
) -> Tensor:
    """Take sum(input ** norm_type) ** (1 / norm_type) over each window of volumes (N, C, D, H, W) or (C, D, H, W)."""
    return lp_pool(input, norm_type, kernel_size, stride, ceil_mode)
