"""Transforms that blur, sharpen or recolour some images. Each change is a function of one image, (C, H, W)."""

import functools
from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, float32, uint8
from trainkit.core.portable_math import exp_of_array
from trainkit.data.transforms.base import Transform, between, in_dtype
from trainkit.data.transforms.colour import luma
from trainkit.data.transforms.pillow_images import values_of, with_values
from trainkit.errors import ShapeError
from trainkit.support.arguments import POSITIVE, NonNegative, Number, Probability, Rule, checked, several, whole
from trainkit.support.registry import register

_WIDTH = whole(1, 4095)
_ODD = Rule("an odd number up to 4,095", lambda value: _WIDTH.accepts(value) and value % 2 == 1, int, _WIDTH.schema)


def white_of(image: NDArray) -> int:
    """Return the value of white, which is 1 for floats and 255 for bytes."""
    return 1 if image.dtype in FLOATS else 255


def blurred(image: NDArray, kernel_size: tuple[int, ...], sigmas: tuple[float, ...]) -> NDArray:
    """Apply a Gaussian filter across and then down, with the edges mirrored. Both arguments are (across, down)."""
    values = image.astype(float32)
    for width, sigma in zip(kernel_size, sigmas, strict=True):
        reach, length = width // 2, values.shape[-1]
        if reach >= length:
            raise ShapeError(f"a blur of {width} pixels needs a larger image than {image.shape[-2:]}")
        weights = exp_of_array(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma))
        weights = (weights / functools.reduce(np.add, weights)).astype(float32)
        wide = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(reach, reach)], "reflect")
        terms = (wide[..., tap : tap + length] * weight for tap, weight in enumerate(weights))
        values = functools.reduce(np.add, terms).swapaxes(-1, -2)
    return in_dtype(values, image.dtype)


def sharpened(image: NDArray, factor: float) -> NDArray:
    """Move the image away from a smoothed copy by `factor`, where 1 changes nothing. The outermost pixels stay."""
    (height, width), values = image.shape[-2:], image.astype(float32)
    if min(height, width) < 3:
        return image
    inner = values[..., 1:-1, 1:-1]
    window = (values[..., row : row + height - 2, column : column + width - 2] for row, column in np.ndindex(3, 3))
    smooth = functools.reduce(np.add, window, inner * 4) / 13
    inner[...] = (smooth + (inner - smooth) * factor).clip(0, white_of(image))
    return in_dtype(values, image.dtype)


def inverted(image: NDArray) -> NDArray:
    """Return the negative."""
    return white_of(image) - image


def solarized(image: NDArray, threshold: float) -> NDArray:
    """Invert the values from `threshold` upwards."""
    return np.where(image >= threshold, inverted(image), image)


def _bytes(image: NDArray) -> NDArray:
    return image if image.dtype == uint8 else in_dtype(image.astype(float32) * 255, uint8)


def _like(values: NDArray, image: NDArray) -> NDArray:
    return values if image.dtype == uint8 else (values / np.float32(255)).astype(image.dtype)


def posterized(image: NDArray, bits: int) -> NDArray:
    """Keep the highest `bits` of each value's 8."""
    return _like(_bytes(image) & np.uint8(256 - (256 >> bits)), image)


def stretched(image: NDArray) -> NDArray:
    """Make each channel's darkest value black and its lightest white."""
    values = image.astype(float32)
    darkest, lightest = values.min((-2, -1), keepdims=True), values.max((-2, -1), keepdims=True)
    result = (values - darkest) * white_of(image) / np.where(lightest > darkest, lightest - darkest, 1)
    return in_dtype(np.where(lightest > darkest, result, values), image.dtype)


def equalized(image: NDArray) -> NDArray:
    """Spread each channel's 256 levels so that they are about equally common."""
    planes = []
    for plane in _bytes(image):
        counts = np.bincount(plane.ravel(), minlength=256)
        step = (plane.size - counts[plane.max()]) // 255
        levels = (counts.cumsum() - counts + step // 2) // step if step else np.arange(256)
        planes.append(levels.clip(0, 255).astype(uint8)[plane])
    return _like(np.stack(planes), image)


def greyed(image: NDArray) -> NDArray:
    """Turn the image grey, and keep its number of channels."""
    return in_dtype(luma(image.astype(float32)), image.dtype)[None].repeat(len(image), 0)


class Retouch(Transform):
    """This is the base of transforms that change the colours of a share p of the images, one by one."""

    _draws = 1
    p: float = 1

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        raise NotImplementedError

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        self._check_colours(batch)
        result = batch.copy()
        for place in np.flatnonzero(draws[:, 0] < self.p):
            image = self._changed(batch[place].reshape(-1, *batch.shape[-2:]), draws[place].tolist())
            result[place] = image.reshape(batch.shape[1:])
        return result

    def _check_colours(self, batch: NDArray) -> None:
        name = type(self).__name__
        if (batch.ndim == 4 and batch.shape[1] not in (1, 3)) or batch.dtype not in (uint8, *FLOATS):
            raise ShapeError(
                f"{name} takes uint8 or float images of 1 or 3 channels, got {batch.dtype} of {batch.shape[1:]}"
            )
        if batch.dtype != uint8 and not -0.5 <= batch.min() <= batch.max() <= 1.5:  # bicubic resizing overshoots
            raise ShapeError(f"{name} takes float pixels from 0 to 1; scale them, or put it before Normalize")

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        """Change the colours and leave alpha alone. Other modes than grey and RGB are converted to those."""
        if image.mode in ("1", "P", "PA", "CMYK", "HSV", "LAB", "YCbCr"):
            image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
        values = values_of(image)
        colours = 3 if len(values) > 2 else 1
        values[:colours] = self._apply(values[None, :colours], draws)[0]
        return with_values(image, values)


@register("transform")
class GaussianBlur(Retouch):
    """Blurs over `kernel_size` pixels, or [width, height]. `sigma` is one number, or [least, most]."""

    @checked
    def __init__(
        self, kernel_size: Annotated[Any, several(_ODD, 2)], sigma: Annotated[Any, several(POSITIVE, 2)] = (0.1, 2.0)
    ) -> None:
        self.kernel_size, self.sigma = kernel_size, sigma

    def _check_colours(self, batch: NDArray) -> None:
        """Any numbers can be blurred."""

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return blurred(image, self.kernel_size, (between(self.sigma, draws[0]),) * 2)


class _Sometimes(Retouch):
    @checked
    def __init__(self, p: Probability = 0.5) -> None:
        self.p = p


@register("transform")
class RandomGrayscale(Retouch):
    """Turns a share p of the images grey. They keep their number of channels."""

    @checked
    def __init__(self, p: Probability = 0.1) -> None:
        self.p = p

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return greyed(image)

    def _check_colours(self, batch: NDArray) -> None:
        if batch.ndim == 4 and batch.shape[1] not in (1, 3):
            raise ShapeError(f"RandomGrayscale takes images of 1 or 3 channels, got {batch.shape[1:]}")


@register("transform")
class RandomInvert(_Sometimes):
    """Turns a share p of the images into their negatives."""

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return inverted(image)


@register("transform")
class RandomAutocontrast(_Sometimes):
    """Stretches each channel of a share p of the images from black to white."""

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return stretched(image)


@register("transform")
class RandomEqualize(_Sometimes):
    """Flattens the histogram of each channel of a share p of the images."""

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return equalized(image)


@register("transform")
class RandomSolarize(Retouch):
    """Inverts the values from `threshold` upwards, in a share p of the images. White is 255 in bytes, 1 in floats."""

    @checked
    def __init__(self, threshold: Number, p: Probability = 0.5) -> None:
        self.threshold, self.p = threshold, p

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return solarized(image, self.threshold)


@register("transform")
class RandomPosterize(Retouch):
    """Keeps `bits` of each value's 8, in a share p of the images."""

    @checked
    def __init__(self, bits: Annotated[int, whole(0, 8)], p: Probability = 0.5) -> None:
        self.bits, self.p = bits, p

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return posterized(image, self.bits)


@register("transform")
class RandomAdjustSharpness(Retouch):
    """Sharpens a share p of the images. A factor of 1 changes nothing, and 0 blurs."""

    @checked
    def __init__(self, sharpness_factor: NonNegative, p: Probability = 0.5) -> None:
        self.sharpness_factor, self.p = sharpness_factor, p

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        return sharpened(image, self.sharpness_factor)
