"""Transforms that move pixels as they are: flips, crops, borders and turns."""

from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, Shape
from trainkit.core.random import rng
from trainkit.data.transforms.base import Size, Transform, size_of
from trainkit.data.transforms.warping import Interpolation, RandomAffine
from trainkit.errors import InputError, ShapeError
from trainkit.support import arguments
from trainkit.support.arguments import Flag, Number, Probability, SizePair, checked, either, one_of, several, whole
from trainkit.support.registry import register

_MARGINS = either(several(whole(0, 4096), 2), several(whole(0, 4096), 4))
_PaddingMode = Annotated[str, one_of("constant", "edge", "reflect", "symmetric")]
_Colour = Annotated[Any, either(arguments.NUMBER, several(arguments.NUMBER, single=False))]
_Degrees = Annotated[Any, either(arguments.NON_NEGATIVE, several(arguments.NUMBER, 2, single=False))]


class _Flip(Transform):
    _draws, _moves_pixels = 1, True
    _axis: int

    @checked
    def __init__(self, p: Probability = 0.5) -> None:
        self.p = p

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        chosen, result = draws[:, 0] < self.p, batch.copy("K")
        result[chosen] = np.flip(batch[chosen], self._axis)
        return result


@register("transform")
class RandomHorizontalFlip(_Flip):
    """Mirrors a share p of the images."""

    _axis = -1


@register("transform")
class AlternatingFlip(_Flip):
    """Mirrors each image in every other epoch. Chance decides for each whether that begins with the first."""

    _axis, p = -1, 0.5

    def __init__(self) -> None:
        pass

    def _draws_for(self, indices: NDArray, position: tuple[Any, ...]) -> NDArray:
        if position[2:3] != ("transform",):
            raise InputError(
                "AlternatingFlip needs the epoch and the sample's number, so it works in a Trainer's or a recipe's "
                "`augment` alone; elsewhere use RandomHorizontalFlip"
            )
        seed, epoch = position[:2]
        first = super()._draws_for(indices, (seed, "alternating flip"))
        return np.where((first < self.p) == bool(epoch % 2), 1.0, 0.0)

    def _draws_for_call(self) -> NDArray:
        """Inside a Compose or a function of the user's, the loader's generator tells which sample this is."""
        *position, index = rng().seed, *rng().position
        return self._draws_for(np.array([index]), tuple(position))


@register("transform")
class RandomVerticalFlip(_Flip):
    """Turns a share p of the images upside down."""

    _axis = -2


def four_sides(padding: tuple[int, ...] | None) -> tuple[int, ...]:
    """Return the margins as (left, top, right, bottom)."""
    padding = padding or (0, 0)
    return padding if len(padding) == 4 else (*padding, *padding)


def _padded(batch: NDArray, margins: tuple[int, ...], mode: Any = "constant", fill: float = 0) -> NDArray:
    if not any(margins):
        return batch
    left, top, right, bottom = margins
    widths = [(0, 0)] * (batch.ndim - 2) + [(top, bottom), (left, right)]
    return np.pad(batch, widths, constant_values=fill) if mode == "constant" else np.pad(batch, widths, mode)


def _within_range(fill: float, batch: NDArray) -> float:
    """Return the nearest number to `fill` that the batch's dtype holds."""
    if batch.dtype in FLOATS:
        return fill
    limits = np.iinfo(batch.dtype if batch.dtype.kind in "iu" else np.uint8)
    return min(max(fill, limits.min), limits.max)


@register("transform")
class RandomCrop(Transform):
    """Cuts out `size` pixels at a random place. `padding` is one width, (sides, ends) or (left, top, right, bottom)."""

    _draws, _moves_pixels, _is_crop = 2, True, True

    @checked
    def __init__(
        self,
        size: SizePair,
        padding: Annotated[Any, _MARGINS.or_none()] = None,
        pad_if_needed: Flag = False,
        fill: Number = 0,
        padding_mode: _PaddingMode = "constant",
    ) -> None:
        self.size, self.padding, self.pad_if_needed = size, padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _size_after(self, size: Size) -> Size:
        left, top, right, bottom = four_sides(self.padding)
        if not self.pad_if_needed and (size[0] + top + bottom < self.size[0] or size[1] + left + right < self.size[1]):
            raise self._too_small(size)
        return self.size

    @staticmethod
    def get_params(img: Any, output_size: Size) -> tuple[int, int, int, int]:
        """Draw a window as (top, left, height, width), with which an image and its mask can be cropped alike."""
        crop = RandomCrop(output_size)
        (height, width), (down, across) = size_of(img), crop._size_after(size_of(img))
        return rng().integers(height - down + 1), rng().integers(width - across + 1), down, across

    def _too_small(self, shape: tuple[int, ...]) -> ShapeError:
        return ShapeError(
            f"RandomCrop cannot take {self.size[0]} x {self.size[1]} pixels from an image of shape {shape}; "
            "use a smaller size, more padding, or pad_if_needed"
        )

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        shape, fill = batch.shape[1:], _within_range(self.fill, batch)
        batch = _padded(batch, four_sides(self.padding), self.padding_mode, fill)
        batch = _padded(batch, self._missing_margins(batch.shape), self.padding_mode, fill)
        tops, lefts = self._corners(batch.shape, draws, shape).T
        windows = np.lib.stride_tricks.sliding_window_view(batch, self.size, axis=(-2, -1))
        return windows[np.arange(len(batch)), ..., tops, lefts, :, :]

    def _missing_margins(self, shape: Shape) -> tuple[int, ...]:
        """Return the border that `pad_if_needed` gives an image of this shape."""
        missing = max(self.size[1] - shape[-1], 0), max(self.size[0] - shape[-2], 0)
        return four_sides(missing if self.pad_if_needed else None)

    def _corners(self, padded: Shape, draws: NDArray, unpadded: Shape) -> NDArray:
        """Return a row (top, left) for each image's window."""
        room = padded[-2] - self.size[0] + 1, padded[-1] - self.size[1] + 1
        if min(room) < 1:
            raise self._too_small(unpadded)
        return (draws.astype(np.float64) * room).astype(np.int64)


@register("transform")
class CenterCrop(Transform):
    """Cuts `size` pixels out of the middle of each image. Smaller images get a border of the colour `fill`."""

    _moves_pixels = True

    @checked
    def __init__(self, size: SizePair, *, fill: _Colour = 0) -> None:
        self.size, self.fill = size, fill

    def _size_after(self, size: Size) -> Size:
        return self.size

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        height, width = self.size
        down, across = max(height - batch.shape[-2], 0), max(width - batch.shape[-1], 0)
        if down or across:
            batch = self._with_border(batch, (across // 2, down // 2, (across + 1) // 2, (down + 1) // 2))
        top, left = self._corner(batch.shape)
        return batch[..., top : top + height, left : left + width]

    def _corner(self, shape: Shape) -> tuple[int, int]:
        return round((shape[-2] - self.size[0]) / 2), round((shape[-1] - self.size[1]) / 2)

    def _with_border(self, batch: NDArray, margins: tuple[int, ...]) -> NDArray:
        fills = np.clip(self.fill, 0, 255) if batch.dtype == np.uint8 else np.asarray(self.fill)
        if fills.size == 1:
            return _padded(batch, margins, fill=fills.item())
        if batch.ndim != 4 or batch.shape[1] != len(fills):
            raise ShapeError(
                f"CenterCrop has a fill for {len(fills)} channels, and an image of shape {batch.shape[1:]}"
            )
        return np.stack([_padded(batch[:, channel], margins, fill=fill) for channel, fill in enumerate(fills)], 1)


@register("transform")
class Pad(Transform):
    """Adds a border. `padding` is one width, (sides, ends) or (left, top, right, bottom)."""

    _moves_pixels = True

    @checked
    def __init__(
        self,
        padding: Annotated[Any, _MARGINS],
        fill: Annotated[int, whole(0, 255)] = 0,
        padding_mode: _PaddingMode = "constant",
    ) -> None:
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _size_after(self, size: Size) -> Size:
        left, top, right, bottom = four_sides(self.padding)
        return size[0] + top + bottom, size[1] + left + right

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        return _padded(batch, four_sides(self.padding), self.padding_mode, self.fill)


@register("transform")
class RandomRotation(Transform):
    """Turns anticlockwise by up to `degrees` either way, or within (least, most)."""

    _draws, _moves_pixels = 1, True
    interpolation = "nearest"  # some checkpoints hold its attributes alone, and lack this one

    @checked
    def __init__(
        self, degrees: _Degrees, interpolation: Interpolation = "nearest", *, fill: Annotated[int, whole(0, 255)] = 0
    ) -> None:
        self.degrees, self.fill = degrees if isinstance(degrees, tuple) else (-degrees, degrees), fill
        self.interpolation = interpolation

    @staticmethod
    def get_params(degrees: Any) -> float:
        """Draw an angle from (least, most), by which an image and its mask can be turned alike."""
        return rng().uniform(*degrees)

    def _as_affine(self) -> RandomAffine:
        return RandomAffine([-angle for angle in self.degrees], interpolation=self.interpolation, fill=self.fill)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Any:
        if self.interpolation == "nearest":
            return super()._apply_to_pillow(image, draws)
        return self._as_affine()._apply_to_pillow(image, draws.repeat(RandomAffine._draws, 1))

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        if self.interpolation != "nearest":
            return self._as_affine()._apply(batch, draws.repeat(RandomAffine._draws, 1))
        (least, most), result = self.degrees, np.empty(batch.shape, batch.dtype)
        # Pillow turns the pixels' numbers and not their values, so that every dtype comes through exactly.
        numbers = Image.fromarray(
            np.arange(batch.shape[-2] * batch.shape[-1], dtype=np.int32).reshape(batch.shape[-2:])
        )
        for place, image in enumerate(batch):
            angle = least + (most - least) * float(draws[place, 0])
            origins = np.asarray(numbers.rotate(angle, fillcolor=-1))
            result[place] = image.reshape(*image.shape[:-2], -1).take(origins, -1)
            np.copyto(result[place], _within_range(self.fill, batch), "unsafe", where=origins < 0)
        return result
