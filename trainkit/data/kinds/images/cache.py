"""`ImageCache` keeps decoded images in memory, within a budget, for as long as their files stay as they were."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

from trainkit.core.dtypes import NDArray
from trainkit.data.image_decoding import stamp_of

_BYTES_BESIDE_PIXELS = 600  # an entry's array object, key, file name and place in the dict


class Cached(NamedTuple):
    """An image, with the file that it came from and that file's stamp from before it was read."""

    pixels: NDArray
    file: str
    stamp: int | None

    @property
    def size(self) -> int:
        """The bytes that it takes in the cache."""
        return self.pixels.nbytes + _BYTES_BESIDE_PIXELS


class ImageCache:
    """Keeps resized images until it is full. Every epoch reads every image, so replacing one would gain nothing."""

    def __init__(self, megabytes: float) -> None:
        self.budget, self.used = int(megabytes * 2**20), 0
        self._images: dict[Hashable, Cached] = {}
        self._lock = threading.Lock()

    @property
    def free_megabytes(self) -> float:
        """What is left of the budget."""
        return (self.budget - self.used) / 2**20

    def room_for_each(self, count: int) -> int:
        """Return how many bytes each of this many images may have, if all are to fit."""
        return self.budget // max(count, 1) - _BYTES_BESIDE_PIXELS

    def get(self, key: Hashable) -> NDArray | None:
        """Return that image's pixels, if they are here."""
        return None if (image := self._images.get(key)) is None else image.pixels

    def take(self, key: Hashable) -> Cached | None:
        """Remove that image and return it, if it is here."""
        with self._lock:
            if (image := self._images.pop(key, None)) is not None:
                self.used -= image.size
            return image

    def offer(self, key: Hashable, image: Cached) -> None:
        """Keep an image if there is room. A view is copied, since a crop would keep its whole image alive."""
        with self._lock:
            if self.used + image.size <= self.budget and key not in self._images:
                self._images[key] = image if image.pixels.base is None else image._replace(pixels=image.pixels.copy())
                self.used += image.size

    def offer_all_to(self, other: "ImageCache") -> None:
        """Let another cache have the images for which it has room."""
        for key, image in self._images.items():
            other.offer(key, image)

    def drop_outdated(self) -> None:
        """Forget the images whose files have changed or gone."""
        for key in [key for key, image in self._images.copy().items() if stamp_of(image.file) != image.stamp]:
            self.take(key)
