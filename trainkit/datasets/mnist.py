"""MNIST and Fashion-MNIST, from their IDX files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, int64
from trainkit.core.tensor import wrap
from trainkit.data.kinds.arrays import fashion_mnist, idx
from trainkit.data.kinds.images.folders import Location
from trainkit.data.sources import Source
from trainkit.data.transforms.composition import Step
from trainkit.datasets.base import LabelledImages, keep, md5
from trainkit.errors import InputError
from trainkit.support.arguments import Flag, checked
from trainkit.support.web.downloads import download

_MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
_DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
# The MD5 sums that are published for the packed files.
MNIST_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}


class MNIST(LabelledImages):
    """MNIST holds handwritten digits (LeCun, Cortes and Burges). Each sample is a 28 x 28 grey image and its label.

    The IDX files are read from `root`/MNIST/raw, gzipped or not. With `download`, missing ones are fetched.
    """

    _folder_name = "MNIST"
    classes = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]  # noqa: RUF012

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
                    keep(Path(self.raw_folder, name).with_suffix(""), self._download(name))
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
        return self._source_of_arrays(np.asarray(self.data)[:, None], self._folder_name)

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
        return idx.unpacked(download(site, name, MNIST_CHECKSUMS[name], md5, remedy))


class FashionMNIST(MNIST):
    """Fashion-MNIST holds pictures of clothes (Xiao, Rasul and Vollgraf, 2017), kept in `root`/FashionMNIST/raw."""

    _folder_name = "FashionMNIST"
    classes = fashion_mnist.CLASSES

    def _download(self, name: str) -> bytes:
        return fashion_mnist.content_of(name)
