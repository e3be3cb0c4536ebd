"""Changes to the input, with torchvision's names. They work on whole batches, and on single images."""

from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, as_array, float32, uint8
from trainkit.core.random import rng
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.image_decoding import pixels_of
from trainkit.errors import ShapeError
from trainkit.support.arguments import (
    NUMBER,
    POSITIVE,
    Configured,
    Flag,
    Number,
    Probability,
    Rule,
    SizePair,
    checked,
    either,
    one_of,
    several,
    whole,
)
from trainkit.support.registry import register

Size = tuple[int, int]
"""Height and width."""

_Margins = Annotated[Any, either(several(whole(0, 4096), 2), several(whole(0, 4096), 4)).or_none()]
_PaddingMode = Annotated[str, one_of("constant", "edge", "reflect", "symmetric")]


def scaled(x: NDArray) -> NDArray:
    """uint8 pixels as floats from 0 to 1; anything else as it is."""
    return np.divide(x, np.float32(255), dtype=float32) if x.dtype == uint8 else x


def as_image(pixels: NDArray) -> Image.Image:
    """From uint8 of shape (C, H, W)."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


class Transform(Configured):
    """A built-in transform. `_apply` gets a batch, and `_draws` uniform numbers for each of its samples."""

    _draws = 0
    _is_crop = False

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        raise NotImplementedError

    def _size_after(self, size: Size) -> Size:
        return size

    def __call__(self, image: Any) -> Any:
        """A Pillow image stays one, as long as its pixels are bytes. Anything else gives a tensor."""
        pixels = pixels_of(image) if isinstance(image, Image.Image) else as_array(image)
        result = self._apply(pixels[None], rng().random((1, self._draws)) if self._draws else np.empty((1, 0)))[0]
        return as_image(result) if isinstance(image, Image.Image) and result.dtype == uint8 else wrap(result)

    def _check_images(self, batch: NDArray) -> None:
        if batch.ndim not in (3, 4):
            raise ShapeError(f"{type(self).__name__} takes images of shape (C, H, W), got {batch.shape[1:]}")


def _per_channel(item: Rule) -> Rule:
    """Tensors count as their values, since scripts compute these from their data."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [part.tolist() if isinstance(part, Tensor) else part for part in value]
        return value.tolist() if isinstance(value, Tensor) else value

    rule = several(item)
    return Rule(rule.expected, lambda x: rule.accepts(plain(x)), lambda x: rule.convert(plain(x)), rule.schema)


@register("transform")
class Normalize(Transform):
    """(x - mean) / std, with one value for all channels or one for each. Pixels are scaled to 0-1 first."""

    @checked
    def __init__(self, mean: Annotated[Any, _per_channel(NUMBER)], std: Annotated[Any, _per_channel(POSITIVE)]) -> None:
        self.mean, self.std = mean, std

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        channels = batch.shape[1] if batch.ndim > 1 else 1
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise ShapeError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds for samples of shape "
                f"{batch.shape[1:]}; give one of each, or one for each of the {channels} channels"
            )
        mean, std = (np.array(item, float32).reshape(-1, *[1] * (batch.ndim - 2)) for item in (self.mean, self.std))
        centered = np.subtract(scaled(batch), mean, dtype=float32)
        return np.divide(centered, std, out=centered)


class _Flip(Transform):
    _draws = 1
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
class RandomVerticalFlip(_Flip):
    """Turns a share p of the images upside down."""

    _axis = -2


def padded(
    batch: NDArray, left: int, top: int, right: int, bottom: int, mode: Any = "constant", **fill: Any
) -> NDArray:
    if not (left or top or right or bottom):
        return batch
    return np.pad(batch, [*[(0, 0)] * (batch.ndim - 2), (top, bottom), (left, right)], mode, **fill)


@register("transform")
class RandomCrop(Transform):
    """A window of `size` at a random place. `padding` is one width, (sides, ends) or (left, top, right, bottom)."""

    _draws, _is_crop = 2, True

    @checked
    def __init__(
        self,
        size: SizePair,
        padding: _Margins = None,
        pad_if_needed: Flag = False,
        fill: Number = 0,
        padding_mode: _PaddingMode = "constant",
    ) -> None:
        self.size, self.padding, self.pad_if_needed = size, padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _size_after(self, size: Size) -> Size:
        left, top, right, bottom = ((self.padding or (0, 0)) * 2)[:4]
        if not self.pad_if_needed and (size[0] + top + bottom < self.size[0] or size[1] + left + right < self.size[1]):
            raise self._too_small(size)
        return self.size

    def _too_small(self, shape: tuple[int, ...]) -> ShapeError:
        return ShapeError(
            f"RandomCrop cannot take {self.size[0]} x {self.size[1]} pixels from an image of shape {shape}; "
            "use a smaller size, more padding, or pad_if_needed"
        )

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        (height, width), shape = self.size, batch.shape[1:]
        fill = self.fill if batch.dtype in FLOATS else min(max(self.fill, 0), 255)
        how: dict[str, Any] = {"constant_values": fill} if self.padding_mode == "constant" else {}
        how["mode"] = self.padding_mode
        batch = padded(batch, *((self.padding or (0, 0)) * 2)[:4], **how)
        if self.pad_if_needed:
            batch = padded(batch, *[max(width - batch.shape[-1], 0), max(height - batch.shape[-2], 0)] * 2, **how)
        room = np.array(batch.shape[-2:]) - self.size + 1
        if room.min() < 1:
            raise self._too_small(shape)
        tops, lefts = (draws.astype(np.float64) * room).astype(np.int64).T
        windows = np.lib.stride_tricks.sliding_window_view(batch, self.size, axis=(-2, -1))
        return windows[np.arange(len(batch)), ..., tops, lefts, :, :]


@register("transform")
class CenterCrop(Transform):
    """The middle of each image. Smaller ones get a black border."""

    @checked
    def __init__(self, size: SizePair) -> None:
        self.size = size

    def _size_after(self, size: Size) -> Size:
        return self.size

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        height, width = self.size
        down, across = max(height - batch.shape[-2], 0), max(width - batch.shape[-1], 0)
        batch = padded(batch, across // 2, down // 2, (across + 1) // 2, (down + 1) // 2)
        top, left = round((batch.shape[-2] - height) / 2), round((batch.shape[-1] - width) / 2)
        return batch[..., top : top + height, left : left + width]
