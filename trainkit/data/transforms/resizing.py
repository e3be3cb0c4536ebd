"""Transforms that resample images."""

import functools
import math
from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core import portable_math
from trainkit.core.dtypes import FLOATS, NDArray, float32, uint8
from trainkit.core.random import rng
from trainkit.data.image_decoding import PIXEL_LIMIT, planes
from trainkit.data.transforms.base import Size, Transform, size_of
from trainkit.data.transforms.pillow_images import is_deep, values_of, with_values
from trainkit.errors import ArgumentError, ShapeError
from trainkit.support.arguments import (
    POSITIVE,
    OptionalCount,
    Rule,
    SizePair,
    checked,
    is_whole,
    one_of,
    only,
    several,
    whole,
)
from trainkit.support.registry import register

# Pillow's other filters call libm, whose bits differ between systems.
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_CROP_ATTEMPTS = 10

_SIDES, _PAIR = several(whole(1)), several(POSITIVE, 2, single=False)
_SHORTER_SIDE_OR_SIZE = Rule(
    "the shorter side's length, or [height, width]",
    lambda value: _SIDES.accepts(value) and len(_SIDES.convert(value)) in (1, 2),
    lambda value: sides if len(sides := _SIDES.convert(value)) == 2 else sides[0],
    _SIDES.schema,
)
_RANGE = Rule("[least, most], both above 0", lambda x: _PAIR.accepts(x) and x[0] <= x[1], _PAIR.convert, _PAIR.schema)
_Range = Annotated[Any, _RANGE]
_Antialias = Annotated[bool, only(True, "shrinking always averages, as in Pillow")]

_PILLOWS_NAMES = {mode.value: mode.name.lower() for mode in Image.Resampling}


def interpolation_among(*names: str) -> Rule:
    """Return a rule for these names, which also takes Pillow's constants for them, such as `Image.BICUBIC`."""
    rule = one_of(*names)

    def named(value: Any) -> Any:
        return _PILLOWS_NAMES.get(value, value) if is_whole(value) else value

    return Rule(rule.expected, lambda value: rule.accepts(named(value)), named, rule.schema)


_Interpolation = Annotated[str, interpolation_among("bilinear", "bicubic", "nearest")]
_log = functools.cache(portable_math.log)


class InterpolationMode:
    """The names that `interpolation` takes, as torchvision spells them."""

    NEAREST, BILINEAR, BICUBIC = "nearest", "bilinear", "bicubic"


def resampled(batch: NDArray, size: Size, interpolation: str) -> NDArray:
    """Resize a batch of images. uint8 stays uint8, and floats become float32."""
    if batch.shape[-2:] == size:
        return batch.astype(float32, copy=False) if batch.dtype in FLOATS else batch
    _refuse_too_large(size)
    if interpolation == "nearest":
        rows, columns = (
            (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(batch.shape[-2:], size, strict=True)
        )
        picked = batch.take(rows, -2).take(columns, -1)
        return picked.astype(float32, copy=False) if batch.dtype in FLOATS else picked
    if batch.dtype in FLOATS:
        across = _resampled_rows(batch.astype(float32, copy=False).swapaxes(-1, -2), size[1], interpolation)
        return _resampled_rows(across.swapaxes(-1, -2), size[0], interpolation)
    if batch.dtype != uint8:
        raise ShapeError(f"{interpolation} resizing takes uint8 or float images, got {batch.dtype}; convert them")
    if batch.ndim == 4 and batch.shape[1] == 3:
        images = (Image.merge("RGB", [Image.fromarray(plane) for plane in image]) for image in batch)
    else:
        images = (Image.fromarray(plane) for plane in batch.reshape(-1, *batch.shape[-2:]))
    results = [planes(image.resize(size[::-1], _FILTERS[interpolation])) for image in images]
    return np.stack(results).reshape(*batch.shape[:-2], *size)


def _resampled_image(image: Image.Image, size: Size, interpolation: str) -> Image.Image:
    """Resize a Pillow image in its own mode, as Pillow does: a palette's numbers are not mixed, and alpha weighs."""
    _refuse_too_large(size)
    if image.mode in ("L", "RGB") or (image.mode == "F" and interpolation != "nearest"):
        return with_values(image, resampled(values_of(image)[None], size, interpolation)[0])
    if is_deep(image) and interpolation != "nearest":  # float64 holds every int32, and Pillow rounds after each axis
        values = values_of(image).astype(np.float64)
        for count in size[::-1]:
            values = np.floor(_resampled_rows(values.swapaxes(-1, -2), count, interpolation) + 0.5)
        return with_values(image, values.clip(-(2**31), 2**31 - 1).astype(np.int32))
    is_picked = interpolation == "nearest" or image.mode == "PA"
    resized = image.resize(size[::-1], Image.Resampling.NEAREST if is_picked else _FILTERS[interpolation])
    return with_values(image, values_of(resized))


def _refuse_too_large(size: Size) -> None:
    if size[0] * size[1] > PIXEL_LIMIT:
        raise ShapeError(f"cannot resize to {size[0]:,} x {size[1]:,}: the limit is {PIXEL_LIMIT:,} pixels")


def _resampled_rows(values: NDArray, count: int, interpolation: str) -> NDArray:
    """Resize to `count` rows with Pillow's filters, in a fixed order. Pillow's own float sums differ between CPUs."""
    step = values.shape[-2] / count
    stretch = max(step, 1.0)
    reach = stretch * (2 if interpolation == "bicubic" else 1)
    centres = (np.arange(count) + 0.5) * step
    taps = np.floor(centres - reach + 0.5).astype(np.int64) + np.arange(2 * math.ceil(reach) + 1)[:, None]
    x = np.abs(taps + 0.5 - centres) / stretch
    if interpolation == "bicubic":  # Keys's cubic, with a = -0.5
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5 * (x < 2))
    else:
        weights = np.maximum(1 - x, 0)
    weights = weights * ((taps >= 0) & (taps < values.shape[-2]))
    weights = (weights / functools.reduce(np.add, weights)).astype(values.dtype)
    terms = (values.take(rows, -2, mode="clip") * own[:, None] for rows, own in zip(taps, weights, strict=True))
    return functools.reduce(np.add, terms)


@register("transform")
class Resize(Transform):
    """Resizes to (height, width). One number is the shorter side's length: proportions stay, within `max_size`.

    With `keep_ratio`, they stay for any size: the image just covers the rectangle ("cover"), or just fits it ("fit").
    """

    _moves_pixels = True

    @checked
    def __init__(
        self,
        size: Annotated[Any, _SHORTER_SIDE_OR_SIZE],
        interpolation: _Interpolation = "bilinear",
        max_size: OptionalCount = None,
        antialias: _Antialias = True,
        *,
        keep_ratio: Annotated[str | None, one_of(None, "cover", "fit")] = None,
    ) -> None:
        if keep_ratio is not None and not isinstance(size, tuple):
            raise ArgumentError("Resize", {"keep_ratio": f"needs a size of [height, width], got {size}"})
        if max_size is not None and (isinstance(size, tuple) or max_size <= size):
            raise ArgumentError("Resize", {"max_size": f"needs a size that is one smaller number, got {size}"})
        self.size, self.interpolation, self.max_size, self.antialias = size, interpolation, max_size, antialias
        self.keep_ratio = keep_ratio

    def _size_after(self, size: Size) -> Size:
        if self.keep_ratio is not None:
            shrinkage = (min if self.keep_ratio == "cover" else max)(size[0] / self.size[0], size[1] / self.size[1])
            return max(1, round(size[0] / shrinkage)), max(1, round(size[1] / shrinkage))
        if not isinstance(self.size, int):
            return self.size
        shorter, longer = self.size, self.size * max(size) // min(size)
        if self.max_size is not None and longer > self.max_size:
            shorter, longer = max(1, self.max_size * shorter // longer), self.max_size
        return (shorter, longer) if size[0] <= size[1] else (longer, shorter)

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        return resampled(batch, self._size_after((batch.shape[-2], batch.shape[-1])), self.interpolation)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        return _resampled_image(image, self._size_after((image.height, image.width)), self.interpolation)

    def _apply_to_decoded(self, image: Image.Image) -> NDArray:
        """Give the pixels that `_apply` would, without copying the large image out of Pillow and back."""
        height, width = self._size_after((image.height, image.width))
        if self.interpolation in _FILTERS and height * width <= PIXEL_LIMIT:
            return planes(image.resize((width, height), _FILTERS[self.interpolation]))
        return resampled(planes(image)[None], (height, width), self.interpolation)[0]


@register("transform")
class RandomResizedCrop(Transform):
    """Resizes a random window to `size`. `scale` bounds its share of the area, and `ratio` its width / height."""

    _draws, _moves_pixels, _is_crop = 2 + 2 * _CROP_ATTEMPTS, True, True

    @checked
    def __init__(
        self,
        size: SizePair,
        scale: _Range = (0.08, 1.0),
        ratio: _Range = (3 / 4, 4 / 3),
        interpolation: _Interpolation = "bilinear",
        antialias: _Antialias = True,
    ) -> None:
        self.size, self.scale, self.ratio = size, scale, ratio
        self.interpolation, self.antialias = interpolation, antialias

    def _size_after(self, size: Size) -> Size:
        return self.size

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        results = []
        for image, own in zip(batch, draws.tolist(), strict=True):
            top, left, height, width = self._window(batch.shape[-2], batch.shape[-1], own)
            window = image[None, ..., top : top + height, left : left + width]
            results.append(resampled(window, self.size, self.interpolation))
        return np.concatenate(results)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        top, left, height, width = self._window(image.height, image.width, draws[0].tolist())
        return _resampled_image(image.crop((left, top, left + width, top + height)), self.size, self.interpolation)

    @staticmethod
    def get_params(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int]:
        """Draw a window as (top, left, height, width), with which an image and its mask can be cropped alike."""
        draws = rng().random(RandomResizedCrop._draws).tolist()
        return RandomResizedCrop(1, scale, ratio)._window(*size_of(img), draws)

    def _window(self, height: int, width: int, draws: list[float]) -> tuple[int, int, int, int]:
        (least, most), (tallest, widest) = self.scale, map(_log, self.ratio)
        for for_area, for_ratio in zip(draws[2::2], draws[3::2], strict=True):
            area = height * width * (least + (most - least) * for_area)
            ratio = portable_math.exp(tallest + (widest - tallest) * for_ratio)
            down, across = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < down <= height and 0 < across <= width:
                return int(draws[0] * (height - down + 1)), int(draws[1] * (width - across + 1)), down, across
        # No attempt fitted, so take the largest central window of an allowed shape.
        down = max(1, min(height, round(width / self.ratio[0])))
        across = max(1, min(width, round(height * self.ratio[1])))
        return (height - down) // 2, (width - across) // 2, down, across
