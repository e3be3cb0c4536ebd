"""These variants of dropout drop whole channels, or keep the mean and variance that SELU needs."""

import math
from typing import Any

from trainkit.core.dtypes import Shape
from trainkit.core.tensor import Tensor
from trainkit.ops.activation import dropout
from trainkit.ops.composed_activations import SELU_ALPHA, SELU_SCALE, by_formula
from trainkit.ops.creation import ones, rand
from trainkit.ops.declaration import public
from trainkit.ops.inputs import float_input
from trainkit.ops.pointwise import where
from trainkit.ops.windows import SIDES
from trainkit.support.arguments import Flag, Probability

_SELU_FLOOR = -SELU_ALPHA * SELU_SCALE


def _drop_channels(rank: int, input: Any, p: float, training: bool, inplace: bool) -> Tensor:
    x = float_input(f"Dropout{rank}d", input, rank + 1, rank + 2, layout=f"(N, C, {SIDES[rank]}) or (C, {SIDES[rank]})")
    if not (training and p):
        return x
    mask = dropout(ones(*x.shape[:-rank], *[1] * rank, dtype=x.dtype), p)
    return x.mul_(mask) if inplace else x * mask


@public("F")
def dropout1d(input: Any, p: Probability = 0.5, training: Flag = True, inplace: Flag = False) -> Tensor:
    """Apply `dropout` to whole channels of sequences (N, C, L) or (C, L)."""
    return _drop_channels(1, input, p, training, inplace)


@public("F")
def dropout3d(input: Any, p: Probability = 0.5, training: Flag = True, inplace: Flag = False) -> Tensor:
    """Apply `dropout` to whole channels of volumes (N, C, D, H, W) or (C, D, H, W)."""
    return _drop_channels(3, input, p, training, inplace)


def _drop_to_floor(x: Tensor, mask_shape: Shape, p: float, inplace: bool) -> Tensor:
    scale = 0.0 if p == 1 else 1 / math.sqrt((1 - p) * (1 + p * _SELU_FLOOR * _SELU_FLOOR))
    is_dropped = rand(mask_shape) < p
    return by_formula(x, inplace, lambda x: (where(is_dropped, _SELU_FLOOR, x) - p * _SELU_FLOOR) * scale)


@public("F")
def alpha_dropout(input: Any, p: Probability = 0.5, training: Flag = False, inplace: Flag = False) -> Tensor:
    """Set each value to SELU's lowest with probability `p`, then restore a mean of 0 and a variance of 1."""
    x = float_input("AlphaDropout", input)
    return _drop_to_floor(x, x.shape, p, inplace) if training and p else x


@public("F")
def feature_alpha_dropout(input: Any, p: Probability = 0.5, training: Flag = False, inplace: Flag = False) -> Tensor:
    """Apply `alpha_dropout` to whole channels of (N, C, ...)."""
    x = float_input("FeatureAlphaDropout", input)
    return _drop_to_floor(x, (*x.shape[:2], *[1] * (x.ndim - 2)), p, inplace) if training and p else x
