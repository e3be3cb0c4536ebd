"""Convolution and pooling share this code. Here a rank is the number of axes that a window slides along.

The kernels know images only, so a sequence runs as an image that is one pixel high,
and a volume as a batch of planes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from trainkit.core import strides
from trainkit.core.dtypes import Shape
from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.kernels.geometry import Axis
from trainkit.ops.inputs import float_input
from trainkit.ops.shape import Permute, Reshape
from trainkit.support.arguments import several, whole

Length = Annotated[Any, several(whole(1), 1)]
Margin = Annotated[Any, several(whole(0), 1)]

SIDES = {1: "L", 2: "H, W", 3: "D, H, W"}
_LAYOUTS = {rank: f"(N, C, {sides}) or (C, {sides})" for rank, sides in SIDES.items()}
ONE_PIXEL = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0)


def spatial_input(owner: str, input: Any, rank: int) -> Tensor:
    """Return the input as a tensor, after checking that it is floats of shape (N, C, *sides) or (C, *sides)."""
    x = float_input(owner, input, rank + 1, rank + 2, layout=_LAYOUTS[rank])
    if 0 in x._array.shape[-rank:]:
        raise ShapeError(f"{owner} takes sides of one value or more, got shape ", x.shape)
    return x


def per_axis(rank: int, *settings: Any) -> list[Any]:
    """Return the settings as tuples, which a cache can hash. A user may set a layer's to a list or to one number."""
    return [
        (each,) * rank if isinstance(each, int) else tuple(each) if isinstance(each, list) else each
        for each in settings
    ]


def image_axes(owner: str, shape: Shape, axes: Sequence[Axis]) -> list[Axis]:
    """Check that the window fits an input of this shape, and return how it slides down and across the image."""
    if any(axis.outputs < 1 for axis in axes):
        raise ShapeError(
            f"{owner}'s window of {' x '.join(str(axis.span) for axis in axes)} does not fit its input of shape ",
            shape,
            "; use more padding, a smaller kernel, fewer strides before it, or a larger input",
        )
    return [ONE_PIXEL, *axes][-2:]


def apply_to_images(op: type[Op], rank: int, x: Tensor, *arguments: Any) -> Tensor:
    """Apply an op that takes (N, C, H, W), adding the axes that `x` lacks and taking them off the result."""
    if x._array.ndim == rank + 1:
        return apply_to_images(op, rank, x.unsqueeze(0), *arguments).squeeze(0)
    return op.apply(x, *arguments) if rank == 2 else op.apply(x.unsqueeze(2), *arguments).squeeze(2)


def laid_out_like(x: Tensor, result: Tensor) -> Tensor:
    """Give a result in memory of its own the strides that PyTorch's would have for the input `x`. No value moves."""
    result._strides = strides.like_images(result.shape, [(x.shape, x._strides)])
    return result


def by_planes(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of images to each plane of volumes (N, C, D, H, W) or (C, D, H, W).

    With channels last in memory, the planes are a batch of images as they lie. The bare ops keep them so, where
    `reshape` would copy as PyTorch does.
    """
    *batch, channels, depth, height, width = x.shape
    order = (0, 2, 1, 3, 4) if batch else (1, 0, 2, 3)
    planes = function(Reshape.apply(Permute.apply(x, order), (math.prod(batch) * depth, channels, height, width)))
    volumes = Permute.apply(Reshape.apply(planes, (*batch, depth, *planes.shape[1:])), order)
    return laid_out_like(x, volumes) if batch else volumes


def along_depth(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of images to volumes, with each plane as one row. It must keep the length of the rows."""
    *batch, channels, depth, height, width = x.shape
    rows = function(Reshape.apply(x, (math.prod(batch), channels, depth, height * width)))
    volumes = Reshape.apply(rows, (*batch, channels, rows.shape[2], height, width))
    return laid_out_like(x, volumes) if batch else volumes
