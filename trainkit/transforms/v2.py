"""The transforms under torchvision's newer names. None takes boxes or masks; MixUp and CutMix take labels."""

from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.data import transforms as _transforms
from trainkit.data.transforms import *  # noqa: F403
from trainkit.data.transforms.conversion import ConvertImageDtype, PILToTensor
from trainkit.transforms import functional

__all__ = ["ToDtype", "ToImage", "functional"]
__all__ += _transforms.__all__

ToImage = PILToTensor


class ToDtype:
    """Converts a tensor to `dtype`. With `scale`, bytes from 0 to 255 stand for floats from 0 to 1."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        self.dtype, self.scale = dtype, scale

    def __call__(self, image: Tensor) -> Tensor:
        return ConvertImageDtype(self.dtype)(image) if self.scale else image.to(self.dtype)

    def __repr__(self) -> str:
        return f"ToDtype({self.dtype}, scale={self.scale})"
