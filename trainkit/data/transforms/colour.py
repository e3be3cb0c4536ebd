"""Transforms that change the values of pixels and leave them in place."""

from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, NDArray, Shape, float32, uint8
from trainkit.core.random import Generator
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.image_decoding import pixels_of
from trainkit.data.transforms.base import Transform, scaled
from trainkit.data.transforms.pillow_images import as_image, is_deep, values_of, with_values
from trainkit.errors import ShapeError
from trainkit.support.arguments import (
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    Flag,
    NonNegative,
    Rule,
    checked,
    either,
    one_of,
    real,
    several,
)
from trainkit.support.registry import register

_FIXED_POINT = 1 << 20
# The principal components of ImageNet's colours, for pixels from 0 to 1. Each column is one direction.
_IMAGENET_SPREADS = 0.2175, 0.0188, 0.0045
_IMAGENET_DIRECTIONS = (-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203)


def _spread_or_range(spread: Rule, bound: Rule) -> Rule:
    pair = several(bound, 2, single=False)
    expected = f"[least, most], each {bound.expected}"
    in_order = Rule(expected, lambda value: pair.accepts(value) and value[0] <= value[1], pair.convert, pair.schema)
    return either(spread, in_order)


_Factor = Annotated[Any, _spread_or_range(NON_NEGATIVE, NON_NEGATIVE)]
_Turn = Annotated[
    Any,
    _spread_or_range(
        real("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5, minimum=0),
        real("a number from -0.5 to 0.5", lambda value: abs(value) <= 0.5),
    ),
]


def luma(image: NDArray) -> NDArray:
    """Return the luma of ITU-R BT.601."""
    return image[0] * 0.299 + image[1] * 0.587 + image[2] * 0.114 if len(image) == 3 else image[0]


def _blend(image: NDArray, other: Any, factor: float) -> NDArray:
    result = image * factor
    result += other * (1 - factor)
    return result.clip(0, 1, out=result)


def _brightness(image: NDArray, factor: float) -> NDArray:
    return _blend(image, 0.0, factor)


def _contrast(image: NDArray, factor: float) -> NDArray:
    steps = np.rint(luma(image) * _FIXED_POINT).astype(np.int64)  # whole numbers add up alike in any order
    return _blend(image, int(steps.sum()) / (steps.size * _FIXED_POINT), factor)


def _saturation(image: NDArray, factor: float) -> NDArray:
    return _blend(image, luma(image), factor) if len(image) == 3 else image


def _hue(image: NDArray, turn: float) -> NDArray:
    if len(image) != 3:
        return image
    (red, green, blue), value = image, image.max(0)
    chroma = value - image.min(0)
    divisor = np.where(chroma > 0, chroma, 1)
    from_green_or_blue = np.where(value == green, (blue - red) / divisor + 2, (red - green) / divisor + 4)
    sixths = np.where(value == red, (green - blue) / divisor, from_green_or_blue) + 6 * turn
    places = sixths + np.array([5, 3, 1], float32)[:, None, None]
    places -= np.floor(places / 6) * 6
    return value - chroma * np.minimum(places, 4 - places).clip(0, 1)


def _white_of(mode: str, brightest: float) -> int:
    """Return the value of white in an image of more than 8 bits. Only the 16-bit modes state it."""
    if mode == "F" and brightest <= 1.5:
        return 1
    return 255 if mode in ("I", "F") and brightest <= 255 * 1.5 else 65535


@register("transform")
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue, in a random order. Float pixels go from 0 to 1.

    Each is [least, most], or one number d for factors from 1 - d to 1 + d, and for hue -d to d of a full turn.
    """

    _draws = 8

    @checked
    def __init__(self, brightness: _Factor = 0, contrast: _Factor = 0, saturation: _Factor = 0, hue: _Turn = 0) -> None:
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        if (batch.ndim == 4 and batch.shape[1] not in (1, 3)) or batch.dtype not in (uint8, *FLOATS):
            raise ShapeError(
                f"ColorJitter takes uint8 or float images of 1 or 3 channels, got {batch.dtype} of {batch.shape[1:]}"
            )
        if batch.dtype != uint8 and not -0.5 <= batch.min() <= batch.max() <= 1.5:  # bicubic resizing overshoots
            raise ShapeError(
                f"ColorJitter takes float pixels from 0 to 1, got {batch.min()} to {batch.max()}; "
                "scale them, or put it before Normalize"
            )
        result = np.empty(batch.shape, uint8 if batch.dtype == uint8 else float32)
        for place, own in enumerate(draws.tolist()):
            image = self._jittered(scaled(batch[place]).astype(float32, copy=False).reshape(-1, *batch.shape[-2:]), own)
            result[place] = (np.rint(image * 255) if batch.dtype == uint8 else image).reshape(batch.shape[1:])
        return result

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        """Change the colours and leave alpha alone. A palette or one bit cannot hold the result, so those modes go."""
        if image.mode in ("1", "P", "PA"):
            image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
        if image.mode in ("CMYK", "HSV", "LAB", "YCbCr"):
            return self._apply_to_pillow(image.convert("RGB"), draws).convert(image.mode)
        values = values_of(image)
        if is_deep(image):
            white = _white_of(image.mode, values.max())
            changed = self._apply((values / white).astype(float32)[None], draws)[0] * white
            return with_values(image, (changed if image.mode == "F" else np.rint(changed)).astype(values.dtype))
        colours = 3 if len(values) > 2 else 1
        values[:colours] = self._apply(values[None, :colours], draws)[0]
        return with_values(image, values)

    def _jittered(self, image: NDArray, draws: list[float]) -> NDArray:
        factors = self.brightness, self.contrast, self.saturation
        ranges = [item if isinstance(item, tuple) else (max(0, 1 - item), 1 + item) for item in factors]
        ranges.append(self.hue if isinstance(self.hue, tuple) else (-self.hue, self.hue))
        for place in sorted(range(4), key=lambda place: draws[4 + place]):
            change, (least, most) = (_brightness, _contrast, _saturation, _hue)[place], ranges[place]
            if not least == most == (0 if change is _hue else 1):
                image = change(image, least + (most - least) * draws[place])
        return image


@register("transform")
class ColorNoise(Transform):
    """Adds one random colour to each image, along the principal components of ImageNet's colours, as AlexNet did.

    That is the sum of the columns of `eigenvectors`, each times its eigenvalue and a normal number with spread `std`.
    Pixels are scaled to 0-1 first, and the result is not clipped.
    """

    _draws = 1

    @checked
    def __init__(
        self,
        std: NonNegative = 0.1,
        eigenvalues: Annotated[Any, several(NON_NEGATIVE, 3, single=False)] = _IMAGENET_SPREADS,
        eigenvectors: Annotated[Any, several(several(NUMBER, 3, single=False), 3, single=False)] = _IMAGENET_DIRECTIONS,
    ) -> None:
        self.std, self.eigenvalues, self.eigenvectors = std, eigenvalues, eigenvectors

    def _noise_for(self, shape: Shape, draws: NDArray) -> NDArray:
        """Return a colour for each image of this shape."""
        if len(shape) != 3 or shape[0] != 3:
            raise ShapeError(f"ColorNoise takes colour images of shape (3, H, W), got {shape}")
        generators = (Generator(int(draw * (1 << 53)), "colour noise") for draw in draws[:, 0].tolist())
        amounts = np.array([own.normal(scale=self.std, size=3) for own in generators], np.float64) * self.eigenvalues
        first, second, third = (amounts[:, None] * self.eigenvectors).transpose(2, 0, 1)
        return (first + second + third).astype(float32)

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        if batch.dtype not in (uint8, *FLOATS):
            raise ShapeError(f"ColorNoise takes uint8 or float images, got {batch.dtype}")
        return np.add(scaled(batch), self._noise_for(batch.shape[1:], draws)[:, :, None, None], dtype=float32)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Tensor:
        return wrap(self._apply(values_of(image)[None], draws)[0])


@register("transform")
class Grayscale(Transform):
    """Turns images grey, in one channel or in three equal ones."""

    @checked
    def __init__(self, num_output_channels: Annotated[int, one_of(1, 3)] = 1) -> None:
        self.num_output_channels = num_output_channels

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        if batch.ndim != 4 or batch.shape[1] not in (1, 3):
            raise ShapeError(f"Grayscale takes images of shape (1, H, W) or (3, H, W), got {batch.shape[1:]}")
        grey = luma(batch.swapaxes(0, 1))
        grey = grey if batch.dtype in FLOATS else np.rint(grey)
        return grey.astype(batch.dtype)[:, None].repeat(self.num_output_channels, 1)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        if is_deep(image):  # it is grey already, and converting it to "L" would cut its values off
            image = with_values(image, values_of(image))
            return image if self.num_output_channels == 1 else as_image(pixels_of(image).repeat(3, 0))
        return as_image(self._apply(values_of(image if image.mode == "RGB" else image.convert("L"))[None], draws)[0])


def _per_channel(item: Rule) -> Rule:
    """Return a rule for a value or one for each channel. It takes tensors, as scripts compute them from data."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [part.tolist() if isinstance(part, Tensor) else part for part in value]
        return value.tolist() if isinstance(value, Tensor) else value

    rule = several(item)
    return Rule(rule.expected, lambda x: rule.accepts(plain(x)), lambda x: rule.convert(plain(x)), rule.schema)


@register("transform")
class Normalize(Transform):
    """Computes (x - mean) / std, with one value for all channels or one for each. Pixels are scaled to 0-1 first."""

    inplace = False  # a stored subclass may lack it

    @checked
    def __init__(
        self,
        mean: Annotated[Any, _per_channel(NUMBER)],
        std: Annotated[Any, _per_channel(POSITIVE)],
        inplace: Flag = False,
    ) -> None:
        self.mean, self.std, self.inplace = mean, std, inplace

    def _with_draws(self, image: Any, draws: NDArray) -> Any:
        if isinstance(image, Tensor) and image.requires_grad and image.ndim >= 3:
            self._apply(np.zeros((0, *image.shape[-3:]), float32), draws)  # it checks the number of channels
            mean, std = (Tensor(values).reshape(-1, 1, 1) for values in (self.mean, self.std))
            return image.sub_(mean).div_(std) if self.inplace else (image - mean) / std
        return super()._with_draws(image, draws)

    def _is_batch(self, shape: tuple[int, ...]) -> bool:
        """A sample of more than three dims, such as a volume, is one whose first dim alone fits the channels."""
        channels = max(len(self.mean), len(self.std))
        return len(shape) > 3 and (shape[-3] == channels or shape[0] != channels)

    def _statistics_for(self, shape: Shape) -> tuple[NDArray, NDArray]:
        """Return the means and the stds, if they suit a sample of this shape."""
        channels = shape[0] if shape else 1
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise ShapeError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds for samples of shape "
                f"{shape}; give one of each, or one for each of the {channels} channels"
            )
        return np.array(self.mean, float32), np.array(self.std, float32)

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        mean, std = (item.reshape(-1, *[1] * (batch.ndim - 2)) for item in self._statistics_for(batch.shape[1:]))
        centered = np.subtract(scaled(batch), mean, dtype=float32)
        return np.divide(centered, std, out=centered)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Tensor:
        return wrap(self._apply(values_of(image)[None], draws)[0])
