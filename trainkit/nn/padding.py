"""Padding layers extend the last dims of their input.

`padding` is one width for all sides, or (left, right, top, bottom, front, back) as far as there are dims. A negative
width cuts.
"""

from typing import Annotated, Any

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ShapeError
from trainkit.nn.spatial import PerAxis, Spatial
from trainkit.ops.shape import pad
from trainkit.support.arguments import LARGEST_SIZE, NUMBER, either, one_of, several, whole
from trainkit.support.registry import register

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]

Widths = Annotated[Any, PerAxis(lambda axes: several(whole(-LARGEST_SIZE), 2 * axes))]
Filler = Annotated[float, either(NUMBER, one_of(-float("inf"), float("inf")))]


class Pad(Spatial):
    """This is the base of the padding layers. A subclass names its mode of `pad`."""

    _mode = "constant"

    def __init__(self, padding: Widths) -> None:
        super().__init__()
        self.padding = padding

    def forward(self, x: Tensor) -> Tensor:
        x, axes = as_tensor(x), self._spatial_axes
        if self._mode != "constant" and x.ndim not in (axes + 1, axes + 2):
            raise ShapeError(f"{type(self).__name__} takes an input of {axes + 1} or {axes + 2} dims, got ", x.shape)
        return pad(x, self.padding, self._mode)


class ConstantPad(Spatial):
    """This is the base of the layers that pad with a given value."""

    def __init__(self, padding: Widths, value: Filler) -> None:
        super().__init__()
        self.padding, self.value = padding, value

    def forward(self, x: Tensor) -> Tensor:
        return pad(as_tensor(x), self.padding, value=self.value)


@register("layer")
class ZeroPad1d(Pad, axes=1):
    """Pads (N, C, L) with zeros."""


@register("layer")
class ZeroPad2d(Pad, axes=2):
    """Pads (N, C, H, W) with zeros."""


@register("layer")
class ZeroPad3d(Pad, axes=3):
    """Pads (N, C, D, H, W) with zeros."""


@register("layer")
class ConstantPad1d(ConstantPad, axes=1):
    """Pads (N, C, L) with `value`."""


@register("layer")
class ConstantPad2d(ConstantPad, axes=2):
    """Pads (N, C, H, W) with `value`."""


@register("layer")
class ConstantPad3d(ConstantPad, axes=3):
    """Pads (N, C, D, H, W) with `value`."""


@register("layer")
class ReflectionPad1d(Pad, axes=1):
    """Pads (N, C, L) with its mirror image, in which the edge is not repeated."""

    _mode = "reflect"


@register("layer")
class ReflectionPad2d(Pad, axes=2):
    """Pads (N, C, H, W) with its mirror image, in which the edge is not repeated."""

    _mode = "reflect"


@register("layer")
class ReflectionPad3d(Pad, axes=3):
    """Pads (N, C, D, H, W) with its mirror image, in which the edge is not repeated."""

    _mode = "reflect"


@register("layer")
class ReplicationPad1d(Pad, axes=1):
    """Pads (N, C, L) by repeating its edge."""

    _mode = "replicate"


@register("layer")
class ReplicationPad2d(Pad, axes=2):
    """Pads (N, C, H, W) by repeating its edge."""

    _mode = "replicate"


@register("layer")
class ReplicationPad3d(Pad, axes=3):
    """Pads (N, C, D, H, W) by repeating its edge."""

    _mode = "replicate"


@register("layer")
class CircularPad1d(Pad, axes=1):
    """Pads (N, C, L) by wrapping around."""

    _mode = "circular"


@register("layer")
class CircularPad2d(Pad, axes=2):
    """Pads (N, C, H, W) by wrapping around."""

    _mode = "circular"


@register("layer")
class CircularPad3d(Pad, axes=3):
    """Pads (N, C, D, H, W) by wrapping around."""

    _mode = "circular"
