"""Transforms as functions with no randomness, with the names and arguments of torchvision.transforms.functional.

Each takes a Pillow image and returns one, or takes a tensor (..., C, H, W). Under a `Trainer`, masks follow them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.data import transforms
from trainkit.data.transforms import InterpolationMode, retouching
from trainkit.data.transforms.base import Fill, Size, Transform, in_dtype, scaled
from trainkit.data.transforms.warping import Interpolation, Matrix, Warp, affine_matrix, perspective_matrix
from trainkit.support.arguments import (
    NUMBER,
    POSITIVE,
    Count,
    Flag,
    Integer,
    NonNegative,
    Number,
    Positive,
    checked,
    several,
)

__all__ = [
    "InterpolationMode",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "center_crop",
    "convert_image_dtype",
    "crop",
    "equalize",
    "erase",
    "five_crop",
    "gaussian_blur",
    "get_dimensions",
    "get_image_num_channels",
    "get_image_size",
    "hflip",
    "invert",
    "normalize",
    "pad",
    "perspective",
    "pil_to_tensor",
    "posterize",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "solarize",
    "to_grayscale",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

_Point = Annotated[Any, several(NUMBER, 2, single=False)]
_Centre = Annotated[Any, several(NUMBER, 2, single=False).or_none()]


def _apply(transform: Transform, image: Any) -> Any:
    """Apply a transform whose ranges leave nothing to chance, without drawing."""
    return transform._with_draws(image, np.zeros((1, transform._draws)))


class _GivenWarp(Warp):
    _draws = 1  # the caller may have drawn the matrix, so masks must follow it as they follow a random transform

    def __init__(self, matrix: Matrix, size: Size, interpolation: str = "nearest", fill: Any = 0) -> None:
        self._given, self._size, self.interpolation, self.fill = matrix, size, interpolation, fill

    def _matrix(self, size: Size, draws: list[float]) -> Matrix:
        return self._given

    def _size_after(self, size: Size) -> Size:
        return self._size


class _GivenRetouch(retouching.Retouch):
    def __init__(self, change: Callable[[NDArray], NDArray]) -> None:
        self._change = change

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return self._change(image)


class _GivenBlur(transforms.GaussianBlur):
    """This takes its two sigmas as those across and down, and not as a range."""

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return retouching.blurred(image, self.kernel_size, self.sigma)


def get_dimensions(img: Any) -> list[int]:
    """Return [channels, height, width]."""
    if isinstance(img, Image.Image):
        return [len(img.getbands()), img.height, img.width]
    return [1, *img.shape][-3:]


def get_image_size(img: Any) -> list[int]:
    """Return [width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Any) -> int:
    """Return the number of channels."""
    return get_dimensions(img)[0]


def to_tensor(pic: Any) -> Tensor:
    """Turn a Pillow image or an (H, W, C) array into a (C, H, W) tensor. Bytes become floats from 0 to 1."""
    return transforms.ToTensor()(pic)


def pil_to_tensor(pic: Any) -> Tensor:
    """Turn a Pillow image into a (C, H, W) tensor of its own values."""
    return transforms.PILToTensor()(pic)


def to_pil_image(pic: Any) -> Image.Image:
    """Turn a (C, H, W) tensor or an (H, W, C) array into a Pillow image. Floats go from 0 to 1."""
    return transforms.ToPILImage()(pic)


def convert_image_dtype(image: Tensor, dtype: Any = float32) -> Tensor:
    """Convert between bytes from 0 to 255 and floats from 0 to 1."""
    return transforms.ConvertImageDtype(dtype)(image)


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """Return (tensor - mean) / std, with one value for all channels or one for each."""
    return transforms.Normalize(mean, std, inplace)(tensor)


def resize(img: Any, size: Any, interpolation: Any = "bilinear", max_size: Any = None, antialias: bool = True) -> Any:
    """Resize to (height, width), or so that the shorter side has the length `size`."""
    return transforms.Resize(size, interpolation, max_size, antialias)(img)


@checked
def crop(img: Any, top: Integer, left: Integer, height: Count, width: Count) -> Any:
    """Cut out a window. What lies beyond the image is black."""
    return _apply(_GivenWarp([1, 0, left, 0, 1, top, 0, 0, 1], (height, width)), img)


def center_crop(img: Any, output_size: Any) -> Any:
    """Cut a window out of the middle."""
    return transforms.CenterCrop(output_size)(img)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = "bilinear",
    antialias: bool = True,
) -> Any:
    """Cut out a window, and resize it."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Any, size: Any) -> tuple[Any, ...]:
    """Return the windows in the two upper corners, in the two lower ones, and in the middle."""
    middle, (_, height, width) = center_crop(img, size), get_dimensions(img)
    _, down, across = get_dimensions(middle)
    corners = [crop(img, top, left, down, across) for top in (0, height - down) for left in (0, width - across)]
    return *corners, middle


def pad(img: Any, padding: Any, fill: int = 0, padding_mode: str = "constant") -> Any:
    """Add a border of one width, of (sides, ends) or of (left, top, right, bottom)."""
    return transforms.Pad(padding, fill, padding_mode)(img)


def hflip(img: Any) -> Any:
    """Mirror the image."""
    return _apply(transforms.RandomHorizontalFlip(1), img)


def vflip(img: Any) -> Any:
    """Turn the image upside down."""
    return _apply(transforms.RandomVerticalFlip(1), img)


@checked
def affine(
    img: Any,
    angle: Number,
    translate: _Point,
    scale: Positive,
    shear: Annotated[Any, several(NUMBER)],
    interpolation: Interpolation = "nearest",
    fill: Fill = 0,
    center: _Centre = None,
) -> Any:
    """Shear by degrees along x or (x, y), scale and turn clockwise about `center`, and shift by (x, y) pixels."""
    _, height, width = get_dimensions(img)
    matrix = affine_matrix(center or (width / 2, height / 2), angle, translate, scale, (*shear, 0)[:2])
    return _apply(_GivenWarp(matrix, (height, width), interpolation, fill), img)


@checked
def rotate(
    img: Any,
    angle: Number,
    interpolation: Interpolation = "nearest",
    expand: Flag = False,
    center: _Centre = None,
    fill: Fill = 0,
) -> Any:
    """Turn anticlockwise by `angle` degrees. With `expand`, the result grows to hold all of the image."""
    _, height, width = get_dimensions(img)
    centre, size, shift = center or (width / 2, height / 2), (height, width), (0.0, 0.0)
    if expand:
        centre = width / 2, height / 2
        cos, sin = map(abs, affine_matrix(centre, angle, shift, 1, (0, 0))[:2])
        spans = (height, height * cos + width * sin), (width, width * cos + height * sin)
        down, across = (math.ceil((old + new) / 2) - math.floor((old - new) / 2) for old, new in spans)
        size = (down, across) if angle % 90 else (round(spans[0][1]), round(spans[1][1]))
        shift = (size[1] - width) / 2, (size[0] - height) / 2
    return _apply(_GivenWarp(affine_matrix(centre, -angle, shift, 1, (0, 0)), size, interpolation, fill), img)


@checked
def perspective(
    img: Any,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Interpolation = "bilinear",
    fill: Fill = 0,
) -> Any:
    """Move the four points (x, y) of `startpoints` to `endpoints`, and keep straight lines straight."""
    _, height, width = get_dimensions(img)
    return _apply(_GivenWarp(perspective_matrix(startpoints, endpoints), (height, width), interpolation, fill), img)


@checked
def gaussian_blur(img: Any, kernel_size: Any, sigma: Annotated[Any, several(POSITIVE, 2).or_none()] = None) -> Any:
    """Blur with a filter of `kernel_size`. Both arguments may be (across, down), and `sigma` follows from the size."""
    widths = transforms.GaussianBlur(kernel_size).kernel_size
    return _apply(_GivenBlur(widths, sigma or [0.15 * width + 0.35 for width in widths]), img)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Tensor:
    """Fill the window of `h` rows from `i` and `w` columns from `j` with `v`."""
    result = img if inplace else as_tensor(img).clone()
    result[..., i : i + h, j : j + w] = v
    return result


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """Multiply the values by the factor."""
    return _apply(transforms.ColorJitter(brightness=(brightness_factor,) * 2), img)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """Multiply each value's distance from the image's mean grey by the factor."""
    return _apply(transforms.ColorJitter(contrast=(contrast_factor,) * 2), img)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Multiply each value's distance from its pixel's grey by the factor."""
    return _apply(transforms.ColorJitter(saturation=(saturation_factor,) * 2), img)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Move the hues by a share of the full circle, from -0.5 to 0.5."""
    return _apply(transforms.ColorJitter(hue=(hue_factor,) * 2), img)


@checked
def adjust_gamma(img: Any, gamma: NonNegative, gain: Number = 1) -> Any:
    """Return gain * value ** gamma, for values from 0 to 1."""

    def change(image: NDArray) -> NDArray:
        curved = (wrap(scaled(image)).float().clamp(min=0).pow(gamma) * gain).clamp(0, 1)
        return in_dtype(curved.numpy() * retouching.white_of(image), image.dtype)

    return _apply(_GivenRetouch(change), img)


def adjust_sharpness(img: Any, sharpness_factor: float) -> Any:
    """Sharpen the image. A factor of 1 changes nothing, and 0 blurs."""
    return _apply(transforms.RandomAdjustSharpness(sharpness_factor, 1), img)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """Turn the image grey, in one channel or in three equal ones."""
    return transforms.Grayscale(num_output_channels)(img)


def invert(img: Any) -> Any:
    """Return the negative."""
    return _apply(transforms.RandomInvert(1), img)


def posterize(img: Any, bits: int) -> Any:
    """Keep the highest `bits` of each value's 8."""
    return _apply(transforms.RandomPosterize(bits, 1), img)


def solarize(img: Any, threshold: float) -> Any:
    """Invert the values from `threshold` upwards."""
    return _apply(transforms.RandomSolarize(threshold, 1), img)


def autocontrast(img: Any) -> Any:
    """Make each channel's darkest value black and its lightest white."""
    return _apply(transforms.RandomAutocontrast(1), img)


def equalize(img: Any) -> Any:
    """Flatten each channel's histogram."""
    return _apply(transforms.RandomEqualize(1), img)


to_grayscale = rgb_to_grayscale
