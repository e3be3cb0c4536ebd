"""`RandomErasing` paints over a rectangle (Zhong, Zheng, Kang, Li and Yang, 2020). An image's mask stays whole."""

import functools
import math
from typing import Annotated, Any

from trainkit.core import portable_math
from trainkit.core.dtypes import FLOATS, NDArray
from trainkit.core.random import Generator
from trainkit.data.transforms.base import FILL, Size, Transform, between, per_channel
from trainkit.support.arguments import POSITIVE, PROBABILITY, Flag, Probability, checked, either, one_of, several
from trainkit.support.registry import register

_ATTEMPTS = 10
_log = functools.cache(portable_math.log)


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
        result = batch.copy()
        for image, own in zip(result, draws.tolist(), strict=True):
            if own[0] < self.p and (window := self._window((batch.shape[-2], batch.shape[-1]), own)):
                patch = image[..., window[0], window[1]]
                patch[...] = self._noise(patch, own[1]) if self.value == "random" else per_channel(self.value, image)
        return result

    def _window(self, size: Size, draws: list[float]) -> tuple[slice, slice] | None:
        for for_area, for_ratio in zip(draws[4::2], draws[5::2], strict=True):
            area = size[0] * size[1] * between(self.scale, for_area)
            ratio = portable_math.exp(between(tuple(map(_log, self.ratio)), for_ratio))
            down, across = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if down < size[0] and across < size[1]:
                top, left = int(draws[2] * (size[0] - down + 1)), int(draws[3] * (size[1] - across + 1))
                return slice(top, top + down), slice(left, left + across)
        return None

    def _noise(self, patch: NDArray, draw: float) -> NDArray:
        generator = Generator(int(draw * (1 << 53)), "erasing")
        return (
            generator.normal(size=patch.shape) if patch.dtype in FLOATS else generator.integers(256, size=patch.shape)
        )
