"""`Transform`, the base of the built-in transforms, which work on whole batches and on single images."""

import contextlib
import copy
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, as_array, float32, uint8
from trainkit.core.random import rng
from trainkit.core.tensor import wrap
from trainkit.data.image_decoding import pixels_of
from trainkit.errors import InputError, ShapeError, brief
from trainkit.support.arguments import Configured

Size = tuple[int, int]
"""An image's height and width."""


def scaled(x: NDArray) -> NDArray:
    """Return uint8 pixels as floats from 0 to 1, and anything else as it is."""
    return np.divide(x, np.float32(255), dtype=float32) if x.dtype == uint8 else x


def as_image(pixels: NDArray) -> Image.Image:
    """Make a Pillow image of uint8 pixels of shape (C, H, W)."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def refuse_channels_last(shape: tuple[int, ...]) -> None:
    """Refuse a sample whose shape looks like (H, W, C)."""
    if len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4:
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


class Transform(Configured):
    """A built-in transform. It draws nothing itself: `_apply` gets `_draws` uniform numbers for each sample."""

    _draws = 0
    _moves_pixels = False  # then an image's mask must get it too
    _is_crop = False

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        raise NotImplementedError

    def _apply_to_masks(self, masks: NDArray, draws: NDArray) -> NDArray:
        """Move masks as the same draws move their images. Labels are never mixed, and new pixels get 0."""
        twin = copy.copy(self)
        vars(twin).update(interpolation="nearest", fill=0)
        return twin._apply(masks, draws)

    def _size_after(self, size: Size) -> Size:
        return size

    def __call__(self, image: Any) -> Any:
        """Transform one image. A Pillow image stays one while its pixels are bytes; anything else gives a tensor."""
        pixels = pixels_of(image) if isinstance(image, Image.Image) else as_array(image)
        draws = rng().random((1, self._draws)) if self._draws else np.empty((1, 0))
        if self._moves_pixels and _recorder.moves is not None:
            _recorder.moves.append((self, draws))
        result = self._apply(pixels[None], draws)[0]
        return as_image(result) if isinstance(image, Image.Image) and result.dtype == uint8 else wrap(result)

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
