"""`MixUp` (Zhang, Cissé, Dauphin and Lopez-Paz, 2018) and `CutMix` (Yun, Han, Oh, Chun, Choe and Yoo, 2019)."""

import math
from typing import Any

import numpy as np

from trainkit.core.dtypes import float32
from trainkit.core.random import rng
from trainkit.core.tensor import Tensor, as_tensor, wrap
from trainkit.data.transforms.base import refuse_channels_last
from trainkit.errors import InputError, ShapeError
from trainkit.support.advice import setting_name
from trainkit.support.arguments import Configured, OptionalCount, Positive, checked
from trainkit.support.registry import register


class Mixer(Configured):
    """A mixer blends each sample of a batch with the one before it, all in one proportion."""

    @checked
    def __init__(self, *, alpha: Positive = 1.0, num_classes: OptionalCount = None) -> None:
        self.alpha, self.num_classes = alpha, num_classes

    def _check_inputs(self, inputs: Tensor) -> None:
        """Refuse a batch that cannot be blended in this way."""
        raise NotImplementedError

    def _blend(self, inputs: Tensor, partners: Tensor) -> tuple[Tensor, float]:
        """Return the blends, and the share that `inputs` have in them. The draws do not depend on their number."""
        raise NotImplementedError

    def __call__(self, images: Any, labels: Any = None) -> tuple[Tensor, Tensor]:
        """Blend a batch, which may also come as one pair. Return it, and each class's share in each sample."""
        if labels is None:
            if not isinstance(images, tuple | list) or len(images) != 2:
                raise InputError(
                    f"{type(self).__name__} blends a whole batch and its labels. Put it at the end of "
                    f"{setting_name('data.augment')}, or call it with (images, labels)"
                )
            images, labels = images
        images = as_tensor(images)
        self._check_inputs(images)
        shares = self._as_shares(as_tensor(labels), len(images))
        blends, own = self._blend(images, images.roll(1, 0))
        return blends, shares * own + shares.roll(1, 0) * (1 - own)

    def _as_shares(self, labels: Tensor, count: int) -> Tensor:
        name, classes = type(self).__name__, self.num_classes
        if labels.ndim == 2 and labels.shape == (count, classes or labels.shape[1]):
            return labels if labels.is_floating_point() else labels.float()
        if labels.shape != (count,) or labels.is_floating_point():
            raise ShapeError(
                f"{name} takes whole numbers of shape ({count},) as labels, or shares of shape "
                f"({count}, {classes or 'classes'}); got {labels.dtype} of shape {labels.shape}"
            )
        if classes is None:
            raise InputError(f"{name} needs num_classes, to turn labels into each class's share")
        numbers = labels.numpy()
        if len(outside := numbers[(numbers < 0) | (numbers >= classes)]):
            raise InputError(f"{name} has num_classes={classes}, and got the label {outside[0]}")
        return wrap((numbers[:, None] == np.arange(classes)).astype(float32))


@register("transform")
class MixUp(Mixer):
    """Lays each sample of a batch over another, with a share from Beta(alpha, alpha). Both labels count by share."""

    def _check_inputs(self, inputs: Tensor) -> None:
        if inputs.ndim < 2 or not inputs.is_floating_point():
            raise InputError(
                f"MixUp blends a batch of floats, such as images, and got {inputs.dtype} of shape {inputs.shape}"
            )

    def _blend(self, inputs: Tensor, partners: Tensor) -> tuple[Tensor, float]:
        share = rng().beta(self.alpha, self.alpha)
        return inputs * share + partners * (1 - share), share


@register("transform")
class CutMix(Mixer):
    """Pastes a rectangle of another image into each of a batch. Both labels count by area, from Beta(alpha, alpha)."""

    def _check_inputs(self, inputs: Tensor) -> None:
        if inputs.ndim != 4:
            raise ShapeError(f"CutMix takes a batch of images (N, C, H, W), got the shape {inputs.shape}")
        refuse_channels_last(tuple(inputs.shape[1:]))

    def _blend(self, inputs: Tensor, partners: Tensor) -> tuple[Tensor, float]:
        side = math.sqrt(1 - rng().beta(self.alpha, self.alpha))
        height, width = inputs.shape[-2:]
        (top, bottom), (left, right) = _random_span(height, side), _random_span(width, side)
        blends = inputs.clone()
        blends[..., top:bottom, left:right] = partners[..., top:bottom, left:right]
        return blends, 1 - (bottom - top) * (right - left) / (height * width)


def _random_span(length: int, share: float) -> tuple[int, int]:
    """Return the ends of that share of a side, around a random pixel. What passes the edge is cut off."""
    centre, reach = rng().integers(length), int(length * share / 2)
    return max(centre - reach, 0), min(centre + reach, length)
