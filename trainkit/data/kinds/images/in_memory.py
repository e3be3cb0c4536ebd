"""This module opens images that a Python caller holds already: Pillow's objects, or the bytes of their files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray
from trainkit.data.image_decoding import decode, decode_held, planes
from trainkit.data.sources import Column, Position, Source
from trainkit.errors import InputError

_HELD = Image.Image, bytes, bytearray, memoryview


class ImagesInMemory(Source):
    """This data set gives each image the pixels that its file would give. Paths may be among them."""

    def __init__(self, images: Sequence[Any], mode: str) -> None:
        self._images, self._mode, self.name = images, mode, "the list of images"

    def __len__(self) -> int:
        return len(self._images)

    def _pixels(self, place: int) -> NDArray:
        image = self._images[place]
        if isinstance(image, _HELD):
            return planes(decode_held(image, self._mode, f"image {place} (counting from 0)"))
        return planes(decode(Path(image), self._mode))

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        return [list(map(self._pixels, indices.tolist()))]

    def fingerprint(self) -> str:
        return fingerprints.fingerprint({str(place): self._pixels(place) for place in range(len(self))})

    def sample_names(self) -> Iterator[str]:
        return (str(place if isinstance(image, _HELD) else image) for place, image in enumerate(self._images))


def open_held_images(given: Any, mode: str | None) -> ImagesInMemory | None:
    """Open an image or a list with one in it, for a model that takes this mode or no images. All else gives None."""
    images = given if isinstance(given, list | tuple) else [given]
    if not any(isinstance(image, _HELD) for image in images):
        return None
    if mode is None:
        raise InputError("the model was not trained on images, so it takes neither Pillow's objects nor bytes")
    for place, image in enumerate(images):
        if not isinstance(image, (*_HELD, str, os.PathLike)):
            raise InputError(f"item {place} among the images is a {type(image).__name__}; predict it on its own")
    return ImagesInMemory(images, mode)
