"""Transforms that turn, shift, scale and shear images, or change their perspective.

Each finds, for the centre of every new pixel, a place in the old image. Places count pixels from the top left corner.
"""

import copy
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, float32
from trainkit.core.portable_math import cos_pi
from trainkit.data.transforms.base import Fill, Size, Transform, between, in_dtype, per_channel
from trainkit.data.transforms.resizing import interpolation_among
from trainkit.support.arguments import (
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    PROBABILITY,
    Probability,
    checked,
    either,
    several,
)
from trainkit.support.registry import register

Matrix = list[float]
"""Nine numbers, row by row, which take (x, y, 1) in the new image to a multiple of that in the old one."""

Interpolation = Annotated[str, interpolation_among("nearest", "bilinear")]
_Degrees = Annotated[Any, either(NON_NEGATIVE, several(NUMBER, 2, single=False))]
_Shear = either(NON_NEGATIVE, either(several(NUMBER, 2, single=False), several(NUMBER, 4, single=False)))


def _cos_and_sin(degrees: float) -> tuple[float, float]:
    """Return both, exactly for a multiple of a right angle."""
    values = cos_pi(degrees / 180), cos_pi(degrees / 180 - 0.5)
    return values if degrees % 90 else (round(values[0]), round(values[1]))


def affine_matrix(
    centre: Sequence[float], angle: float, shift: Sequence[float], scale: float, shear: Sequence[float]
) -> Matrix:
    """Return the matrix that undoes a shear, a scaling and a clockwise turn about `centre`, and then a shift."""
    (cos, sin), (cos_x, sin_x), (cos_y, sin_y) = map(_cos_and_sin, (angle, *shear))
    a, c = cos + sin * sin_y / cos_y, sin - cos * sin_y / cos_y
    b, d = -a * sin_x / cos_x - sin, -c * sin_x / cos_x + cos  # these four move a pixel, and their determinant is 1
    a, b, c, d = d / scale, -b / scale, -c / scale, a / scale
    x, y = centre[0] + shift[0], centre[1] + shift[1]
    return [a, b, centre[0] - a * x - b * y, c, d, centre[1] - c * x - d * y, 0, 0, 1]


def _from_unit_square(corners: Sequence[Sequence[float]]) -> Matrix:
    """Return the projection that takes the unit square's corners, clockwise from the top left, to these."""
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = corners
    across, down = x0 - x1 + x2 - x3, y0 - y1 + y2 - y3
    weight = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2)
    g, h = across * (y3 - y2) - (x3 - x2) * down, (x1 - x2) * down - across * (y1 - y2)
    top, middle = (
        [(p1 - p0) * weight + g * p1, (p3 - p0) * weight + h * p3, p0 * weight]
        for p0, p1, p3 in ((x0, x1, x3), (y0, y1, y3))
    )
    return [*top, *middle, g, h, weight]


def perspective_matrix(old: Sequence[Sequence[float]], new: Sequence[Sequence[float]]) -> Matrix:
    """Return the matrix under which four `new` corners show what was at the `old` ones. It needs no LAPACK."""
    a, b, c, d, e, f, g, h, i = _from_unit_square(new)
    columns = (
        (e * i - f * h, f * g - d * i, d * h - e * g),
        (c * h - b * i, a * i - c * g, b * g - a * h),
        (b * f - c * e, c * d - a * f, a * e - b * d),
    )
    onwards = _from_unit_square(old)
    return [onwards[row] * x + onwards[row + 1] * y + onwards[row + 2] * z for row in (0, 3, 6) for x, y, z in columns]


def warped(image: NDArray, matrix: Matrix, size: Size, interpolation: str, fill: Any) -> NDArray:
    """Return an image (..., H, W) of `size` in the same dtype. Pixels from beyond the edges get `fill`."""
    height, width = image.shape[-2:]
    framed = np.empty((*image.shape[:-2], height + 2, width + 2), image.dtype)
    framed[...] = per_channel(fill, image)
    framed[..., 1:-1, 1:-1] = image

    def at(rows: NDArray, columns: NDArray) -> NDArray:
        numbers = (rows.clip(-1, height) + 1) * (width + 2) + (columns.clip(-1, width) + 1)
        return framed.reshape(*image.shape[:-2], -1).take(numbers.astype(np.intp), -1)

    across, down = np.arange(size[1]) + 0.5, np.arange(size[0])[:, None] + 0.5
    x, y, depth = (matrix[row] * across + (matrix[row + 1] * down + matrix[row + 2]) for row in (0, 3, 6))
    with np.errstate(all="ignore"):  # what lies on the horizon is outside
        x, y = (np.nan_to_num(places / depth, nan=-9, posinf=-9, neginf=-9) for places in (x, y))
    if interpolation == "nearest":
        return at(np.floor(y), np.floor(x))
    left, top = np.floor(x - 0.5), np.floor(y - 0.5)
    rightwards, downwards = (x - 0.5 - left).astype(float32), (y - 0.5 - top).astype(float32)
    upper, lower = (at(row, left) * (1 - rightwards) + at(row, left + 1) * rightwards for row in (top, top + 1))
    return in_dtype(upper * (1 - downwards) + lower * downwards, image.dtype)


class Warp(Transform):
    """This is the base of transforms that give each image a matrix."""

    _moves_pixels = True
    interpolation: str
    fill: Any

    def _matrix(self, size: Size, draws: list[float]) -> Matrix | None:
        """Return the matrix for an image of this size, or None to leave it as it is."""
        raise NotImplementedError

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        size = batch.shape[-2], batch.shape[-1]
        result = np.empty((*batch.shape[:-2], *self._size_after(size)), batch.dtype)
        for place, (image, own) in enumerate(zip(batch, draws.tolist(), strict=True)):
            matrix = self._matrix(size, own)
            result[place] = (
                warped(image, matrix, self._size_after(size), self.interpolation, self.fill) if matrix else image
            )
        return result

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Any:
        twin = copy.copy(self)
        twin.interpolation = "nearest" if image.mode in ("1", "P", "PA") else self.interpolation
        return Transform._apply_to_pillow(twin, image, draws)


@register("transform")
class RandomAffine(Warp):
    """Turns clockwise by up to `degrees` either way, shifts by up to the shares `translate`, scales and shears.

    `degrees` and `scale` may be [least, most]. `shear` is degrees along x, or two such ranges in a list for x and y.
    """

    _draws = 6

    @checked
    def __init__(
        self,
        degrees: _Degrees,
        translate: Annotated[Any, several(PROBABILITY, 2, single=False).or_none()] = None,
        scale: Annotated[Any, several(POSITIVE, 2, single=False).or_none()] = None,
        shear: Annotated[Any, _Shear.or_none()] = None,
        interpolation: Interpolation = "nearest",
        fill: Fill = 0,
        center: Annotated[Any, several(NUMBER, 2, single=False).or_none()] = None,
    ) -> None:
        self.degrees, self.translate, self.scale, self.shear = degrees, translate, scale, shear
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _matrix(self, size: Size, draws: list[float]) -> Matrix:
        shares = self.translate or (0, 0)
        shift = round(between(shares[0] * size[1], draws[1])), round(between(shares[1] * size[0], draws[2]))
        along_x, along_y = (self.shear[:2], self.shear[2:]) if isinstance(self.shear, tuple) else (self.shear, 0)
        shear = between(along_x or 0, draws[4]), between(along_y or 0, draws[5])
        centre, scale = self.center or (size[1] / 2, size[0] / 2), between(self.scale or (1, 1), draws[3])
        return affine_matrix(centre, between(self.degrees, draws[0]), shift, scale, shear)


@register("transform")
class RandomPerspective(Warp):
    """Pulls each corner of a share p of the images inwards, by up to `distortion_scale` of half their size."""

    _draws = 9

    @checked
    def __init__(
        self,
        distortion_scale: Probability = 0.5,
        p: Probability = 0.5,
        interpolation: Interpolation = "bilinear",
        fill: Fill = 0,
    ) -> None:
        self.distortion_scale, self.p, self.interpolation, self.fill = distortion_scale, p, interpolation, fill

    def _matrix(self, size: Size, draws: list[float]) -> Matrix | None:
        if draws[0] >= self.p:
            return None

        def pulled(place: int, length: int, draw: float) -> int:
            inwards = int(draw * (int(self.distortion_scale * (length // 2)) + 1))
            return place - inwards if place else inwards

        old = [(0, 0), (size[1] - 1, 0), (size[1] - 1, size[0] - 1), (0, size[0] - 1)]
        pulls = zip(old, draws[1::2], draws[2::2], strict=True)
        return perspective_matrix(old, [(pulled(x, size[1], u), pulled(y, size[0], v)) for (x, y), u, v in pulls])
