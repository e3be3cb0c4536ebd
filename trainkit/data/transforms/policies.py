"""Transforms that choose among 14 changes for each image: RandAugment (Cubuk and others, 2020) and TrivialAugment
(Müller and Hutter, 2021). The changes and their ranges are torchvision's.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray
from trainkit.data.transforms import retouching
from trainkit.data.transforms.base import Fill
from trainkit.data.transforms.colour import ColorJitter
from trainkit.data.transforms.retouching import Retouch
from trainkit.data.transforms.warping import Interpolation, Matrix, affine_matrix, warped
from trainkit.errors import ArgumentError
from trainkit.support.arguments import Natural, checked, whole
from trainkit.support.registry import register

_MOVES = "shear x", "shear y", "shift x", "shift y", "turn"
_JITTERS = "brightness", "saturation", "contrast"
_CHANGES = "none", *_MOVES, *_JITTERS, "sharpness", "posterize", "solarize", "stretch", "equalize"
_Bins = Annotated[int, whole(2, 1000)]


class _Ranges(NamedTuple):
    """These are the strongest changes."""

    shear: float
    shift: float  # a share of the image's size if it is below 1, and else pixels
    turn: float
    factor: float  # how far from 1 a factor of brightness and the like may be
    bits_dropped: int


class _Policy(Retouch):
    _moves_pixels = True
    _ranges: _Ranges
    interpolation: str
    fill: Fill

    def _choices(self, draws: list[float]) -> Iterator[tuple[str, float]]:
        """Yield each change for one image, with a strength from -1 to 1."""
        raise NotImplementedError

    def _changed(self, image: NDArray, draws: list[float]) -> NDArray:
        for change, strength in self._choices(draws):
            if change in _MOVES:
                image = self._moved(image, change, strength, self.interpolation, self.fill)
            elif change != "none":
                image = self._recoloured(image, change, strength)
        return image

    def _apply_to_masks(self, masks: NDArray, draws: NDArray) -> NDArray:
        result = masks.copy()
        for mask, own in zip(result, draws.tolist(), strict=True):
            for change, strength in self._choices(own):
                if change in _MOVES:
                    mask[...] = self._moved(mask, change, strength, "nearest", 0)
        return result

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Image.Image:
        """Drop alpha, which would have to move with the colours."""
        is_grey = image.mode in ("1", "L", "LA")
        return super()._apply_to_pillow(
            image.convert("L" if is_grey else "RGB") if image.mode[0] not in "IF" else image, draws
        )

    def _moved(self, image: NDArray, change: str, strength: float, interpolation: str, fill: Fill) -> NDArray:
        height, width = image.shape[-2:]
        ranges, along_x = self._ranges, change.endswith("x")
        matrix: Matrix
        if change == "turn":
            matrix = affine_matrix((width / 2, height / 2), -strength * ranges.turn, (0, 0), 1, (0, 0))
        elif change.startswith("shear"):
            slope = strength * ranges.shear
            matrix = [1, slope, 0, 0, 1, 0, 0, 0, 1] if along_x else [1, 0, 0, slope, 1, 0, 0, 0, 1]
        else:
            pixels = int(strength * ranges.shift * (1 if ranges.shift >= 1 else width if along_x else height))
            matrix = [1, 0, -pixels, 0, 1, 0, 0, 0, 1] if along_x else [1, 0, 0, 0, 1, -pixels, 0, 0, 1]
        return warped(image, matrix, (height, width), interpolation, fill)

    def _recoloured(self, image: NDArray, change: str, strength: float) -> NDArray:
        factor = 1 + strength * self._ranges.factor
        if change in _JITTERS:
            return ColorJitter(**{change: (factor, factor)})._apply(image[None], np.zeros((1, ColorJitter._draws)))[0]
        if change == "sharpness":
            return retouching.sharpened(image, factor)
        if change == "posterize":
            return retouching.posterized(image, 8 - round(abs(strength) * self._ranges.bits_dropped))
        if change == "solarize":
            return retouching.solarized(image, retouching.white_of(image) * (1 - abs(strength)))
        return retouching.stretched(image) if change == "stretch" else retouching.equalized(image)


def _choice(for_change: float, for_sign: float, strength: float) -> tuple[str, float]:
    return _CHANGES[int(for_change * len(_CHANGES))], strength if for_sign < 0.5 else -strength


@register("transform")
class RandAugment(_Policy):
    """Applies `num_ops` random changes to each image, all at the strength `magnitude` of `num_magnitude_bins`."""

    _ranges = _Ranges(shear=0.3, shift=150 / 331, turn=30, factor=0.9, bits_dropped=4)

    @checked
    def __init__(
        self,
        num_ops: Annotated[int, whole(1, 100)] = 2,
        magnitude: Natural = 9,
        num_magnitude_bins: _Bins = 31,
        interpolation: Interpolation = "nearest",
        fill: Fill = 0,
    ) -> None:
        if magnitude >= num_magnitude_bins:
            raise ArgumentError(
                "RandAugment", {"magnitude": f"must be less than {num_magnitude_bins}, got {magnitude}"}
            )
        self.num_ops, self.magnitude, self.num_magnitude_bins = num_ops, magnitude, num_magnitude_bins
        self.interpolation, self.fill, self._draws = interpolation, fill, 2 * num_ops

    def _choices(self, draws: list[float]) -> Iterator[tuple[str, float]]:
        for for_change, for_sign in zip(draws[::2], draws[1::2], strict=True):
            yield _choice(for_change, for_sign, self.magnitude / (self.num_magnitude_bins - 1))


@register("transform")
class TrivialAugmentWide(_Policy):
    """Applies one random change to each image, at a random one of `num_magnitude_bins` strengths."""

    _draws, _ranges = 3, _Ranges(shear=0.99, shift=32, turn=135, factor=0.99, bits_dropped=6)

    @checked
    def __init__(
        self, num_magnitude_bins: _Bins = 31, interpolation: Interpolation = "nearest", fill: Fill = 0
    ) -> None:
        self.num_magnitude_bins, self.interpolation, self.fill = num_magnitude_bins, interpolation, fill

    def _choices(self, draws: list[float]) -> Iterator[tuple[str, float]]:
        yield _choice(draws[0], draws[1], int(draws[2] * self.num_magnitude_bins) / (self.num_magnitude_bins - 1))
