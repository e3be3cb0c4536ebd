"""`Transform`, the base of the built-in transforms, which work on whole batches and on single images."""

import contextlib
import copy
import threading
from collections.abc import Iterator
from typing import Annotated, Any, NoReturn

import numpy as np
from PIL import Image

from trainkit.core.dtypes import FLOATS, DType, NDArray, as_array, float32, uint8
from trainkit.core.random import Generator, rng
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.transforms.pillow_images import values_of, with_values
from trainkit.errors import InputError, ShapeError, brief
from trainkit.kernels import random as random_kernels
from trainkit.ops.autograd import Function
from trainkit.support.arguments import NUMBER, Configured, either, several

Size = tuple[int, int]
"""An image's height and width."""

FILL = either(NUMBER, several(NUMBER, single=False))
Fill = Annotated[Any, FILL.or_none()]
"""The colour of new pixels is one value, or one for each channel."""


def scaled(x: NDArray) -> NDArray:
    """Return uint8 pixels as floats from 0 to 1, and anything else as it is."""
    return np.divide(x, np.float32(255), dtype=float32) if x.dtype == uint8 else x


def has_channels_last(shape: tuple[int, ...]) -> bool:
    """Say whether a sample's shape looks like (H, W, C)."""
    return len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4


def refuse_channels_last(shape: tuple[int, ...]) -> None:
    """Refuse a sample whose shape looks like (H, W, C)."""
    if has_channels_last(shape):
        raise ShapeError(
            f"the images have shape {shape}, with the channels last, and trainkit takes (C, H, W); "
            "save x.transpose(0, 3, 1, 2)"
        )


def checked_transforms(given: Any, owner: str) -> list[Any]:
    """Return one transform or several as a list, and refuse whatever cannot be called."""
    transforms = [given] if callable(given) else list(given or ())
    for item in transforms:
        if not callable(item) or isinstance(item, type):
            raise InputError(f"{owner} takes transforms such as tk.data.Normalize(0.5, 0.2), got {brief(item)}")
    return transforms


def size_of(image: Any) -> Size:
    """Return the height and width of a Pillow image or a tensor."""
    return (image.height, image.width) if isinstance(image, Image.Image) else (image.shape[-2], image.shape[-1])


def between(span: Any, draw: Any) -> Any:
    """Return the number that each uniform draw picks from (least, most), or from -span to span."""
    least, most = span if isinstance(span, tuple) else (-span, span)
    return least + (most - least) * draw


def in_dtype(values: NDArray, dtype: DType) -> NDArray:
    """Return computed floats in an image's dtype. Whole numbers are rounded, and kept within the dtype's range."""
    if dtype in FLOATS:
        return values.astype(dtype)
    limits = np.iinfo(dtype if dtype.kind in "iu" else uint8)
    return np.rint(values).clip(limits.min, limits.max).astype(dtype)


def per_channel(fill: Any, image: NDArray) -> NDArray:
    """Return one value, or one for each channel, in a form that can be assigned to a part of the image."""
    values = in_dtype(np.array(fill or 0, np.float64).reshape(-1, 1, 1), image.dtype)
    if len(values) > 1 and image.shape[:-2] != (len(values),):
        raise ShapeError(f"the fill has {len(values)} values, for an image of shape {image.shape}")
    return values if len(values) > 1 else values[0]


class _RefusesGradient(Function):
    """This ties a transform's result to its input, so that backward fails where it would silently stop."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, result: Tensor, name: str) -> Tensor:
        ctx.name = name
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> NoReturn:
        raise InputError(
            f"no gradient flows through the transform {ctx.name}; .detach() its input, or use ops such as "
            "F.interpolate, flip and slices"
        )


class Transform(Configured):
    """A built-in transform. It draws nothing itself: `_apply` gets `_draws` uniform numbers for each sample."""

    _draws = 0
    _moves_pixels = False  # then an image's mask must get it too
    _is_crop = False

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        raise NotImplementedError

    def _draws_for(self, indices: NDArray, position: tuple[Any, ...]) -> NDArray:
        """Return the uniform numbers for each of these samples. They depend on no other sample."""
        if not (count := self._draws):
            return np.empty((len(indices), 0))
        bits = random_kernels.bits(Generator(*position).stream(), indices[:, None] * count + np.arange(count))
        return (bits >> np.uint64(11)) / float(1 << 53)

    def _draws_for_call(self) -> NDArray:
        """Return the uniform numbers for one call, as a row."""
        return rng().random((1, self._draws)) if self._draws else np.empty((1, 0))

    def _apply_to_masks(self, masks: NDArray, draws: NDArray) -> NDArray:
        """Move masks as the same draws move their images. Labels are never mixed, and new pixels get 0."""
        twin = copy.copy(self)
        vars(twin).update(interpolation="nearest", fill=0)
        return twin._apply(masks, draws)

    def _apply_to_pillow(self, image: Image.Image, draws: NDArray) -> Any:
        return with_values(image, self._apply(values_of(image)[None], draws)[0])

    def _size_after(self, size: Size) -> Size:
        return size

    def __call__(self, image: Any) -> Any:
        """Transform one image, or a batch (..., C, H, W) all alike.

        A Pillow image gives one of the same mode, and anything else a tensor.
        """
        return self._with_draws(image, self._draws_for_call())

    def _with_draws(self, image: Any, draws: NDArray) -> Any:
        if self._moves_pixels and _recorder.moves is not None:
            _recorder.moves.append((self, draws))
        if isinstance(image, Image.Image):
            return self._apply_to_pillow(image, draws)
        pixels = as_array(image)
        leading = pixels.shape[:-3] if self._is_batch(pixels.shape) else ()
        batch = pixels.reshape(-1, *pixels.shape[-3:]) if leading else pixels[None]
        changed = self._apply(batch, draws.repeat(len(batch), 0))
        result = wrap(changed.reshape(*leading, *changed.shape[1:]) if leading else changed[0])
        if isinstance(image, Tensor) and image.requires_grad:
            result = _RefusesGradient.apply(image, result.clone(), type(self).__name__)
        is_in_place = getattr(self, "inplace", False) and isinstance(image, Tensor) and image.dtype == result.dtype
        return image.copy_(result) if is_in_place else result

    def _is_batch(self, shape: tuple[int, ...]) -> bool:
        return len(shape) > 3

    def _check_images(self, batch: NDArray) -> None:
        if batch.ndim not in (3, 4):
            raise ShapeError(f"{type(self).__name__} takes images of shape (C, H, W), got {batch.shape[1:]}")


Move = tuple[Transform, NDArray]
"""A transform that moved pixels, and the numbers that it drew."""


class _Recorder(threading.local):
    moves: list[Move] | None = None


_recorder = _Recorder()


@contextlib.contextmanager
def recording_moves() -> Iterator[list[Move]]:
    """List the flips, crops and resizes that are called in this block, so that a mask can be given the same."""
    moves: list[Move] = []
    outer, _recorder.moves = _recorder.moves, moves
    try:
        yield moves
    finally:
        _recorder.moves = outer
