"""These layers pass their input's values on unchanged, in another shape or in the same one."""

from typing import Annotated, Any

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.nn.module import Module
from trainkit.ops import shape
from trainkit.support.arguments import Integer, checked, several, whole
from trainkit.support.registry import register

__all__ = ["Flatten", "Identity", "Unflatten"]


@register("layer")
class Flatten(Module):
    """Joins the dims from `start_dim` to `end_dim`: (N, C, H, W) to (N, C * H * W)."""

    @checked
    def __init__(self, start_dim: Integer = 1, end_dim: Integer = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return shape.flatten(as_tensor(x), self.start_dim, self.end_dim)


@register("layer")
class Unflatten(Module):
    """Splits one dim into several: (N, C * H * W) to (N, C, H, W)."""

    @checked
    def __init__(self, dim: Integer, unflattened_size: Annotated[Any, several(whole(-1), single=False)]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, x: Tensor) -> Tensor:
        return shape.unflatten(x, self.dim, self.unflattened_size)


@register("layer")
class Identity(Module):
    """Returns its input."""

    def __init__(self, *unused: Any, **also_unused: Any) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return x
