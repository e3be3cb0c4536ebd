"""A first layer that whitens an image's patches, with filters that come from the training data and are not trained."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.core.eigenvectors import symmetric_eigen
from trainkit.core.precision import autocast
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.modes import is_trial
from trainkit.nn.module import Module
from trainkit.ops.conv import conv2d
from trainkit.ops.creation import zeros
from trainkit.ops.patches import unfold
from trainkit.support.arguments import Count, PaddingPair, Positive, SizePair, checked
from trainkit.support.registry import register

__all__ = ["PatchWhitening"]

_LARGEST_PATCH = 192  # values. The time to find the filters grows with the cube of this
_IMAGES_AT_ONCE = 32


class NotFittedError(InputError):
    """A `layer` that must first be fitted to data was called with `images`."""

    layer: "PatchWhitening"
    images: Tensor


@register("layer")
class PatchWhitening(Module):
    """Turns each patch of (N, C, H, W) into uncorrelated values of variance 1, followed by their negatives.

    That makes 2 * C * height * width channels, so that the activation after it loses nothing. A `Trainer` fits the
    layer to the training data before its first step; in a loop of your own, call `fit`. `eps` is added to each
    direction's variance, as a share of their mean, and keeps faint directions from being amplified without limit.
    """

    input_spec = InputSpec(("N, C, H, W",), size_argument="in_channels")
    weight: Tensor
    bias: Tensor
    images_seen: Tensor

    @checked
    def __init__(
        self,
        in_channels: Count,
        kernel_size: SizePair = 2,
        stride: SizePair = 1,
        padding: PaddingPair = 0,
        eps: Positive = 5e-4,
    ) -> None:
        super().__init__()
        self.in_channels, self.kernel_size, self.stride = in_channels, kernel_size, stride
        self.padding, self.eps = padding, eps
        if (values := in_channels * math.prod(kernel_size)) > _LARGEST_PATCH:
            problem = f"gives patches of {values:,} values over {in_channels} channels; the limit is {_LARGEST_PATCH}"
            raise ArgumentError("PatchWhitening", {"kernel_size": problem})
        self.register_buffer("weight", zeros(2 * values, in_channels, *kernel_size))
        self.register_buffer("bias", zeros(2 * values))
        self.register_buffer("images_seen", zeros((), dtype=int64))

    @property
    def out_channels(self) -> int:
        """The output has this many channels."""
        return len(self.weight)

    @property
    def is_fitted(self) -> bool:
        """This says whether the layer has its filters, from `fit` or from loaded weights."""
        return bool(self.images_seen._array)

    def reset_parameters(self) -> None:
        """Forget the filters, so that the next training fits them again."""
        for buffer in self.weight, self.bias, self.images_seen:
            buffer.zero_()

    def fit(self, images: Any) -> Self:
        """Find the filters from a batch of images as the layer will get them, or from an iterable of such batches.

        A batch may also be a tuple or a list that starts with the images, as a `DataLoader` gives it.
        """
        with no_grad(), autocast(enabled=False):
            count, mean, covariance = self._patch_statistics(
                [images] if isinstance(images, Tensor | np.ndarray) else images
            )
            if not np.isfinite(covariance).all():
                raise InputError("PatchWhitening cannot be fitted to images with NaN, infinite or huge values")
            variances, directions = symmetric_eigen(covariance)
            floor = self.eps * math.fsum(variances) / len(variances)
            if floor <= 0:
                raise InputError("PatchWhitening cannot be fitted to images whose patches are all the same")
            filters = directions / np.sqrt(np.maximum(variances, 0) + floor)[:, None]
            shifts = np.array([-math.fsum(row * mean) for row in filters])
            self.weight.copy_(np.concatenate([filters, -filters]).astype(float32).reshape(self.weight.shape))
            self.bias.copy_(np.concatenate([shifts, -shifts]).astype(float32))
            self.images_seen.fill_(count)
        return self

    def _patch_statistics(self, batches: Iterable[Any]) -> tuple[int, NDArray, NDArray]:
        """Return the number of images, and the mean and the covariance of their patches in float64."""
        groups = self._patches(batches)
        if (first := next(groups, None)) is None:
            raise InputError("PatchWhitening cannot be fitted to no images")
        origin = first.mean((0, 2), keepdim=True)  # float32 would lose small differences between values far from 0
        size = origin.numel()
        images, count, sums, products = 0, 0, np.zeros(size), np.zeros((size, size))
        for patches in itertools.chain([first], groups):
            centred = patches - origin
            sums += centred.sum((0, 2)).numpy()
            products += (centred @ centred.transpose(1, 2)).sum(0).numpy()
            images, count = images + len(patches), count + patches.numel() // size
        offset = sums / count
        return images, origin.numpy().ravel() + offset, products / count - offset[:, None] * offset

    def _patches(self, batches: Iterable[Any]) -> Iterator[Tensor]:
        """Yield the patches of a few images at a time, as (images, values, patches). None of them holds padding."""
        for batch in map(_images_of, batches):
            if self.input_spec.size_of(batch, "PatchWhitening") != self.in_channels or not batch.is_floating_point():
                raise ShapeError(
                    f"PatchWhitening takes floats of shape (N, {self.in_channels}, H, W), "
                    f"got {batch.dtype} of shape {batch.shape}"
                )
            for start in range(0, len(batch), _IMAGES_AT_ONCE):
                yield unfold(batch[start : start + _IMAGES_AT_ONCE].float(), self.kernel_size, stride=self.stride)

    def forward(self, x: Tensor) -> Tensor:
        self.input_spec.size_of(x, "PatchWhitening")
        if not self.is_fitted and not is_trial():
            error = NotFittedError(
                "PatchWhitening has no filters yet. Train the model with a Trainer, which fits them, load trained "
                "weights, or call the layer's fit(images) with some training images"
            )
            error.layer, error.images = self, x
            raise error
        return conv2d(x, self.weight, self.bias, self.stride, self.padding)


def _images_of(batch: Any) -> Tensor:
    has_labels = isinstance(batch, tuple | list) and len(batch) > 0 and getattr(batch[0], "ndim", 0) == 4
    return as_tensor(batch[0] if has_labels else batch)
