"""Convolution and pooling share this code. Here a rank is the number of axes that a window slides along.

The kernels know images only, so a sequence runs as an image that is one pixel high,
and a volume as a batch of planes.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from trainkit.core.dtypes import Shape
from trainkit.core.tape import Op
from trainkit.core.tensor import Tensor
from trainkit.errors import ShapeError
from trainkit.kernels.geometry import Axis
from trainkit.ops.inputs import float_input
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


def by_planes(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of images to each plane of volumes (N, C, D, H, W) or (C, D, H, W)."""
    planes = x.transpose(-4, -3)
    return function(planes.flatten(0, -4)).unflatten(0, planes.shape[:-3]).transpose(-4, -3).contiguous()


def along_depth(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of images to volumes, with each plane as one row. It must keep the length of the rows."""
    if x.ndim == 4:
        return along_depth(x.unsqueeze(0), function).squeeze(0)
    return function(x.flatten(-2)).unflatten(-1, x.shape[-2:]).contiguous()
