"""`RandomErasing` paints over a rectangle (Zhong, Zheng, Kang, Li and Yang, 2020). An image's mask stays whole."""

import functools
from typing import Annotated, Any

import numpy as np

from trainkit.core import portable_math
from trainkit.core.dtypes import FLOATS, NDArray
from trainkit.core.random import Generator
from trainkit.data.transforms.base import FILL, Size, Transform, between, per_channel
from trainkit.support.arguments import POSITIVE, PROBABILITY, Flag, Probability, checked, either, one_of, several
from trainkit.support.registry import register

_ATTEMPTS = 10
_NEAR_A_TIE = 1e-6  # in pixels; far more than any exp's error makes of a side
_log = functools.cache(portable_math.log)


def _rounded_sides(areas: NDArray, log_ratios: NDArray) -> NDArray:
    """Return the heights and widths of rectangles, on a new last axis.

    NumPy's exp differs between CPUs in its last bit, and the portable one is slow. So that decides near ties alone.
    """

    def sides(ratios: NDArray) -> NDArray:
        return np.sqrt(np.stack([areas * ratios, areas / ratios], -1))

    ratios = np.exp(log_ratios)
    found = sides(ratios)
    if (are_close := np.abs(found - np.floor(found) - 0.5) < _NEAR_A_TIE).any():
        doubtful = are_close.any(-1)
        ratios[doubtful] = list(map(portable_math.exp, log_ratios[doubtful]))
        found = sides(ratios)
    return np.rint(found)


@register("transform")
class RandomErasing(Transform):
    """Fills a rectangle in a share p of the images. `scale` bounds its share of the area, `ratio` its height / width.

    `value` is one number, one for each channel, or "random": standard normal noise in floats, and any bytes in bytes.
    """

    _draws = 4 + 2 * _ATTEMPTS

    @checked
    def __init__(
        self,
        p: Probability = 0.5,
        scale: Annotated[Any, several(PROBABILITY, 2, single=False)] = (0.02, 0.33),
        ratio: Annotated[Any, several(POSITIVE, 2, single=False)] = (0.3, 3.3),
        value: Annotated[Any, either(FILL, one_of("random"))] = 0,
        inplace: Flag = False,
    ) -> None:
        self.p, self.scale, self.ratio, self.value, self.inplace = p, scale, ratio, value, inplace

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        result, chosen = batch.copy(), np.flatnonzero(draws[:, 0] < self.p)
        value = None if self.value == "random" or not len(chosen) else per_channel(self.value, batch[0])
        windows = self._windows((batch.shape[-2], batch.shape[-1]), draws[chosen].astype(np.float64))
        for place, (top, left, down, across) in zip(chosen.tolist(), windows.tolist(), strict=True):
            if down and across:
                patch = result[place, ..., top : top + down, left : left + across]
                patch[...] = self._noise(patch, float(draws[place, 1])) if value is None else value
        return result

    def _windows(self, size: Size, draws: NDArray) -> NDArray:
        """Return a row (top, left, height, width) for each image: its first attempt that fits, or else an empty one."""
        areas = size[0] * size[1] * between(self.scale, draws[:, 4::2])
        attempts = _rounded_sides(areas, between(tuple(map(_log, self.ratio)), draws[:, 5::2]))
        fit = (attempts[..., 0] < size[0]) & (attempts[..., 1] < size[1])
        sides = np.where(fit.any(1, keepdims=True), attempts[np.arange(len(draws)), fit.argmax(1)], 0)
        return np.hstack([draws[:, 2:4] * (size - sides + 1), sides]).astype(np.int64)

    def _noise(self, patch: NDArray, draw: float) -> NDArray:
        generator = Generator(int(draw * (1 << 53)), "erasing")
        return (
            generator.normal(size=patch.shape) if patch.dtype in FLOATS else generator.integers(256, size=patch.shape)
        )
