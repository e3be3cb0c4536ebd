"""These ops read images or volumes at any positions, as a spatial transformer does (Jaderberg et al., 2015).

A position is (x, y) or (x, y, z), each from -1 to 1. With `align_corners`, these are the centres of the outermost
pixels, and otherwise their outer edges.
"""

import itertools
import math
from typing import Annotated, Any

from trainkit.core.dtypes import float32, int64
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.ops.activation import hardtanh
from trainkit.ops.creation import arange
from trainkit.ops.declaration import public
from trainkit.ops.inputs import float_input
from trainkit.ops.interpolation import OptionalFlag
from trainkit.ops.pointwise import where
from trainkit.support.arguments import one_of, several, whole

Tap = tuple[Tensor, Any]
"""The pixels that are read along one axis, and their weights."""


@public("F")
def affine_grid(
    theta: Any, size: Annotated[Any, several(whole(0), single=False)], align_corners: OptionalFlag = None
) -> Tensor:
    """Return the grid (N, H, W, 2) to which matrices (N, 2, 3) move the pixels of images of `size` (N, C, H, W).

    For volumes, matrices (N, 3, 4) give a grid (N, D, H, W, 3).
    """
    theta, rank = float_input("affine_grid", theta).to(float32), len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1):
        raise ShapeError(f"affine_grid takes (N, 2, 3) for images or (N, 3, 4) for volumes, got {theta.shape}, {size}")
    *columns, grid = theta.reshape(size[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for axis, (column, side) in enumerate(zip(columns, reversed(size[2:]), strict=True)):
        places = (arange(side) * 2 + 1 - side) / (max(side - 1, 1) if align_corners else side)
        grid = grid + column * places.reshape(side, *[1] * (axis + 1))
    return grid.contiguous()


def _pixel_positions(coordinates: Tensor, side: int, padding_mode: str, align_corners: bool) -> Tensor:
    span, start = (side - 1, 0.0) if align_corners else (side, -0.5)
    places = (coordinates + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        places = places.abs() % (2 * span)
        places = where(places > span, 2 * span - places, places)
    return places + start if padding_mode == "zeros" else hardtanh(places + start, 0, side - 1)


def _taps(places: Tensor, side: int, mode: str) -> list[Tap]:
    """Return the pixels around each position. One that is outside the input has a weight of 0."""
    left = places.floor()
    near = [(places.round(), 1.0)] if mode == "nearest" else [(left, left + 1 - places), (left + 1, places - left)]
    inside = [(pixels >= 0) & (pixels < side) for pixels, _ in near]
    return [
        (where(is_inside, pixels, 0.0).to(int64), is_inside.to(float32) * weight)
        for is_inside, (pixels, weight) in zip(inside, near, strict=True)
    ]


@public("F")
def grid_sample(
    input: Any,
    grid: Any,
    mode: Annotated[str, one_of("bilinear", "nearest")] = "bilinear",
    padding_mode: Annotated[str, one_of("zeros", "border", "reflection")] = "zeros",
    align_corners: OptionalFlag = None,
) -> Tensor:
    """Read images (N, C, H, W) at the positions of `grid` (N, H', W', 2), giving (N, C, H', W').

    Volumes (N, C, D, H, W) take a grid (N, D', H', W', 3). `padding_mode` says what lies outside the input.
    """
    x = float_input("grid_sample", input, 4, 5, layout="(N, C, H, W) or (N, C, D, H, W)")
    grid, sides = float_input("grid_sample's grid", grid).to(float32), x.shape[2:]
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], len(sides)) or 0 in sides:
        raise ShapeError(f"grid_sample cannot read an input of shape {x.shape} with a grid of shape {grid.shape}")
    taps = [
        _taps(_pixel_positions(coordinates, side, padding_mode, bool(align_corners)), side, mode)
        for coordinates, side in zip(reversed(grid.unbind(-1)), sides, strict=True)
    ]
    samples, values = arange(x.shape[0]).reshape(-1, *[1] * len(sides)), x.movedim(1, -1)
    terms = []
    for corner in itertools.product(*taps):
        pixels, weights = zip(*corner, strict=True)
        terms.append(values[(samples, *pixels)] * math.prod(weights[1:], start=weights[0]).unsqueeze(-1))
    return sum(terms[1:], terms[0]).movedim(-1, 1).to(x.dtype).contiguous()
