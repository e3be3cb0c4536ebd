"""Transforms for data sets, with the names and arguments of torchvision.transforms. Most are those of `tk.data`."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, as_array, uint8
from trainkit.core.random import rng
from trainkit.core.tensor import Tensor, wrap
from trainkit.data import (
    CenterCrop,
    ColorJitter,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from trainkit.data.image_decoding import pixels_of
from trainkit.data.loader import checked_transforms
from trainkit.data.transforms.base import Transform, as_image, padded, scaled
from trainkit.data.transforms.colour import _grey
from trainkit.errors import ShapeError
from trainkit.support.arguments import NON_NEGATIVE, NUMBER, Probability, checked, either, one_of, several, whole

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "Pad",
    "RandomApply",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
]

Step = Callable[[Any], Any]


class InterpolationMode:
    NEAREST, BILINEAR, BICUBIC = "nearest", "bilinear", "bicubic"


class Compose:
    """One transform after another."""

    def __init__(self, transforms: Iterable[Step]) -> None:
        self.transforms = checked_transforms(transforms, type(self).__name__)

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms})"


class RandomApply(Compose):
    """All of the transforms for a share p of the images, and none for the rest."""

    @checked
    def __init__(self, transforms: Iterable[Step], p: Probability = 0.5) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, image: Any) -> Any:
        return super().__call__(image) if rng().random() < self.p else image


class Lambda(Compose):
    def __init__(self, lambd: Step) -> None:
        super().__init__([lambd])


def _channels_first(image: Any, owner: str) -> NDArray:
    """Arrays come as (H, W, C) or (H, W), and tensors as (C, H, W) or (H, W)."""
    if isinstance(image, Image.Image):
        return pixels_of(image)
    pixels = as_array(image)
    if pixels.ndim not in (2, 3):
        raise ShapeError(f"{owner} takes one image, got the shape {pixels.shape}")
    return pixels[None] if pixels.ndim == 2 else pixels if isinstance(image, Tensor) else pixels.transpose(2, 0, 1)


class ToTensor(Transform):
    """A Pillow image or an (H, W, C) array as a (C, H, W) tensor. Bytes become floats from 0 to 1."""

    def __init__(self) -> None:
        pass

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        return scaled(batch)

    def __call__(self, image: Any) -> Tensor:
        return wrap(scaled(_channels_first(image, "ToTensor")))


class ToPILImage:
    """Floats go from 0 to 1."""

    def __call__(self, image: Any) -> Image.Image:
        pixels = _channels_first(image, "ToPILImage")
        if len(pixels) > 4:
            raise ShapeError(f"ToPILImage takes an image of up to four channels, got {len(pixels)}")
        return as_image((pixels * 255 if pixels.dtype in FLOATS else pixels).clip(0, 255).astype(uint8))


class Grayscale(Transform):
    @checked
    def __init__(self, num_output_channels: Annotated[int, one_of(1, 3)] = 1) -> None:
        self.num_output_channels = num_output_channels

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        if batch.ndim != 4 or batch.shape[1] not in (1, 3):
            raise ShapeError(f"Grayscale takes images of shape (1, H, W) or (3, H, W), got {batch.shape[1:]}")
        grey = _grey(batch.swapaxes(0, 1))
        grey = grey if batch.dtype in FLOATS else np.rint(grey)
        return grey.astype(batch.dtype)[:, None].repeat(self.num_output_channels, 1)


class Pad(Transform):
    """`padding` is one width, (sides, ends) or (left, top, right, bottom)."""

    @checked
    def __init__(
        self,
        padding: Annotated[Any, either(several(whole(0, 4096), 2), several(whole(0, 4096), 4))],
        fill: Annotated[int, whole(0, 255)] = 0,
        padding_mode: Annotated[str, one_of("constant", "edge", "reflect", "symmetric")] = "constant",
    ) -> None:
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _size_after(self, size: tuple[int, int]) -> tuple[int, int]:
        left, top, right, bottom = (self.padding * 2)[:4]
        return size[0] + top + bottom, size[1] + left + right

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        left, top, right, bottom = (self.padding * 2)[:4]
        fill = {"constant_values": self.fill} if self.padding_mode == "constant" else {}
        return padded(batch, left, top, right, bottom, self.padding_mode, **fill)


class RandomRotation(Transform):
    """Turns anticlockwise by up to `degrees` either way, or within (least, most). Takes the nearest pixel."""

    _draws = 1

    @checked
    def __init__(
        self,
        degrees: Annotated[Any, either(NON_NEGATIVE, several(NUMBER, 2, single=False))],
        *,
        fill: Annotated[int, whole(0, 255)] = 0,
    ) -> None:
        self.degrees, self.fill = degrees if isinstance(degrees, tuple) else (-degrees, degrees), fill

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        (least, most), result = self.degrees, np.empty(batch.shape, batch.dtype)
        for place in np.ndindex(batch.shape[:-2]):
            angle = least + (most - least) * float(draws[place[0], 0])
            plane = Image.fromarray(batch[place].astype(np.float32))
            result[place] = np.asarray(plane.rotate(angle, fillcolor=self.fill))
        return result


def steps_for_batches(transform: Any) -> list[Transform] | None:
    """The steps of a transform, if each can take a whole batch."""
    if type(transform) is Compose:
        parts = list(map(steps_for_batches, transform.transforms))
        return None if None in parts else [step for part in parts for step in part or ()]
    is_ours = isinstance(transform, Transform) and type(transform).__call__ in (Transform.__call__, ToTensor.__call__)
    return [transform] if is_ours else None
