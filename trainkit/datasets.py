"""These data sets have the names, arguments and folders of those in torchvision.datasets."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, int64
from trainkit.core.tensor import wrap
from trainkit.data.image_decoding import decode
from trainkit.data.kinds.arrays import fashion_mnist, idx
from trainkit.data.kinds.images import folders as images
from trainkit.data.kinds.images.folders import Location
from trainkit.data.sources import Arrays, Column, Position, Source
from trainkit.data.transforms.applying import draws_for
from trainkit.data.transforms.base import Transform
from trainkit.data.transforms.composition import Compose, Step
from trainkit.data.transforms.conversion import ToTensor
from trainkit.errors import InputError
from trainkit.support.arguments import Flag, checked
from trainkit.support.files import write_bytes
from trainkit.support.web.downloads import download
from trainkit.utils.data import Dataset

__all__ = ["MNIST", "FashionMNIST", "ImageFolder"]

_MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
_DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
# The MD5 sums that are published for the packed files.
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}


class _LabelledImages(Dataset[tuple[Any, Any]]):
    def __init__(self, root: Location, transform: Step | None, target_transform: Step | None) -> None:
        for name, step in ("transform", transform), ("target_transform", target_transform):
            if step is not None and (isinstance(step, type) or not callable(step)):
                raise InputError(f"{name} must be something to call, such as ToTensor() or Compose([...])")
        self.root, self.transform, self.target_transform = os.path.expanduser(root), transform, target_transform

    def _sample(self, image: Any, label: int) -> tuple[Any, Any]:
        image = image if self.transform is None else self.transform(image)
        return image, label if self.target_transform is None else self.target_transform(label)


class _TransformedArrays(Arrays):
    """This source applies a data set's transforms to whole batches, which is faster than image by image."""

    steps: list[Transform]

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        """Return the transformed images (N, C, H, W) and the labels (N,) of these samples."""
        pixels, labels = (column[indices] for column in self.arrays)
        for place, step in enumerate(self.steps):
            pixels = step._apply(pixels, draws_for(step, indices, (*position, "sample", place)))
        return [pixels, labels]

    def fingerprint(self) -> str:
        """Return a hash of the arrays and the transforms, so that a resume notices a change in either."""
        return hashlib.sha256(f"{super().fingerprint()} {self.steps}".encode()).hexdigest()[:32]


class MNIST(_LabelledImages):
    """MNIST holds handwritten digits (LeCun, Cortes and Burges). Each sample is a 28 x 28 grey image and its label.

    The IDX files are read from `root`/MNIST/raw, gzipped or not. With `download`, missing ones are fetched.
    """

    _folder_name = "MNIST"
    classes: ClassVar[list[str]] = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]

    @checked
    def __init__(
        self,
        root: Location,
        train: Flag = True,
        transform: Step | None = None,
        target_transform: Step | None = None,
        download: Flag = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train, self.raw_folder = train, os.path.join(self.root, self._folder_name, "raw")
        self.class_to_idx = {name: place for place, name in enumerate(self.classes)}
        if download:  # both parts, as scripts often ask only when they open the first
            for name in MNIST_CHECKSUMS:
                if self._find(name) is None:
                    self._keep(name, self._download(name))
        prefix = "train" if train else "t10k"
        pixels = self._read(f"{prefix}-images-idx3-ubyte.gz", rank=3)
        labels = self._read(f"{prefix}-labels-idx1-ubyte.gz", rank=1)
        if len(pixels) != len(labels):
            raise InputError(f"{self.raw_folder} has {len(pixels)} images for {len(labels)} labels; replace its files")
        self.data: Any = wrap(pixels.copy())
        self.targets: Any = wrap(labels.astype(int64))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._sample(Image.fromarray(np.asarray(self.data[index])), int(self.targets[index]))

    def _as_source(self) -> Source | None:
        """Return a source that transforms whole batches, or None if the transforms only work on single images."""
        steps = _steps_for_batches(self.transform) or []
        if self.target_transform is not None or not any(isinstance(step, ToTensor) for step in steps):
            return None
        pixels, labels = np.asarray(self.data)[:, None], np.asarray(self.targets, int64)
        source = _TransformedArrays(pixels, labels, name=self._folder_name, classes=self.classes)
        source.steps = steps
        return source

    def _find(self, name: str) -> Path | None:
        packed = Path(self.raw_folder, name)
        return next(filter(os.path.isfile, [packed.with_suffix(""), packed]), None)

    def _read(self, name: str, rank: int) -> NDArray:
        if (path := self._find(name)) is None:
            raise InputError(f"{self.raw_folder} has no {name}, packed or not; put it there, or pass download=True")
        content = path.read_bytes()
        return idx.read_idx(idx.unpacked(content) if path.suffix == ".gz" else content, rank, str(path))

    def _download(self, name: str) -> bytes:
        site = os.environ.get("TRAINKIT_MNIST_URL", _MNIST_URL)
        remedy = f"Put the file in {self.raw_folder}, or set TRAINKIT_MNIST_URL to a mirror."
        return idx.unpacked(download(site, name, MNIST_CHECKSUMS[name], _md5, remedy))

    def _keep(self, name: str, content: bytes) -> None:
        try:
            write_bytes(Path(self.raw_folder, name).with_suffix(""), content)
        except OSError as error:
            raise InputError(f"cannot write to {self.raw_folder}: {error.strerror}; give another root") from None


class FashionMNIST(MNIST):
    """Fashion-MNIST holds pictures of clothes (Xiao, Rasul and Vollgraf, 2017), kept in `root`/FashionMNIST/raw."""

    _folder_name = "FashionMNIST"
    classes = fashion_mnist.CLASSES

    def _download(self, name: str) -> bytes:
        return fashion_mnist.content_of(name)


class ImageFolder(_LabelledImages):
    """This data set reads RGB images from a subfolder for each class, as `tk.data.ImageFolder` finds them."""

    def __init__(
        self,
        root: Location,
        transform: Step | None = None,
        target_transform: Step | None = None,
        loader: Callable[[str], Any] | None = None,
    ) -> None:
        super().__init__(root, transform, target_transform)
        found = self._files = images.ImageFolder(self.root, mode="RGB", cache_mb=0)
        found.number_classes(sorted(found.classes))  # torchvision puts "10" before "2", and trained weights rely on it
        self.loader = loader or _read_rgb
        self.classes, self.targets = found.classes, found.targets.tolist()
        self.class_to_idx = {name: place for place, name in enumerate(self.classes)}
        self.samples = self.imgs = list(zip(map(str, found.paths), self.targets, strict=True))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._sample(self.loader(path), label)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _read_rgb(path: str) -> Image.Image:
    return decode(Path(path), "RGB")


def _steps_for_batches(transform: Any) -> list[Transform] | None:
    """Return the steps of a transform if each can take a whole batch, or else None."""
    if type(transform) is Compose:
        parts = list(map(_steps_for_batches, transform.transforms))
        return None if None in parts else [step for part in parts for step in part or ()]
    is_ours = isinstance(transform, Transform) and type(transform).__call__ in (Transform.__call__, ToTensor.__call__)
    return [transform] if is_ours else None
