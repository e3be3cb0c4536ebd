"""Transforms between Pillow's images and tensors."""

from typing import Any

from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, as_array, as_dtype, int16, int32, uint8
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.transforms.base import Transform, scaled
from trainkit.data.transforms.pillow_images import as_image, values_of
from trainkit.errors import ShapeError
from trainkit.support.arguments import Configured
from trainkit.support.registry import register


def _channels_first(image: Any, owner: str) -> NDArray:
    """Return an image as (C, H, W). Arrays come as (H, W, C) or (H, W), and tensors as (C, H, W) or (H, W)."""
    if isinstance(image, Image.Image):
        return values_of(image)
    pixels = as_array(image)
    if pixels.ndim not in (2, 3):
        raise ShapeError(f"{owner} takes one image, got the shape {pixels.shape}")
    return pixels[None] if pixels.ndim == 2 else pixels if isinstance(image, Tensor) else pixels.transpose(2, 0, 1)


@register("transform")
class ToTensor(Transform):
    """Turns a Pillow image or an (H, W, C) array into a (C, H, W) tensor. Bytes become floats from 0 to 1."""

    def __init__(self) -> None:
        pass

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        return scaled(batch)

    def __call__(self, image: Any) -> Tensor:
        return wrap(scaled(_channels_first(image, "ToTensor")))


class PILToTensor:
    """Turns a Pillow image or an (H, W, C) array into a (C, H, W) tensor of the same values."""

    def __call__(self, image: Any) -> Tensor:
        return wrap(_channels_first(image, "PILToTensor"))

    def __repr__(self) -> str:
        return "PILToTensor()"


class ConvertImageDtype:
    """Converts a tensor between bytes from 0 to 255 and floats from 0 to 1."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = as_dtype(dtype)

    def __call__(self, image: Tensor) -> Tensor:
        if image.dtype != self.dtype and not {image.dtype, self.dtype} <= {uint8, *FLOATS}:
            raise ShapeError(f"ConvertImageDtype converts uint8 and floats, not {image.dtype} to {self.dtype}")
        if self.dtype == uint8 != image.dtype:  # each byte stands for an equal share of the range
            return (image.float() * 255.999).clamp(0, 255).to(uint8)
        return (wrap(scaled(image.numpy())) if image.dtype == uint8 != self.dtype else image).to(self.dtype)

    def __repr__(self) -> str:
        return f"ConvertImageDtype({self.dtype})"


@register("transform")
class ToPILImage(Configured):
    """Turns a (C, H, W) tensor or an (H, W, C) array into a Pillow image. Floats go from 0 to 1."""

    def __init__(self) -> None:
        pass

    def __call__(self, image: Any) -> Image.Image:
        pixels = _channels_first(image, "ToPILImage")
        if len(pixels) > 4:
            raise ShapeError(f"ToPILImage takes an image of up to four channels, got {len(pixels)}")
        if len(pixels) == 1 and pixels.dtype == int16 and pixels.min() >= 0:
            return as_image(pixels.astype("<u2"))
        if len(pixels) == 1 and pixels.dtype in (int16, int32):
            return as_image(pixels.astype(int32))
        return as_image((pixels * 255 if pixels.dtype in FLOATS else pixels).clip(0, 255).astype(uint8))
