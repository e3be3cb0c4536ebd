"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) has 70,000 pictures of clothes, 28 x 28 pixels, in ten classes."""

import hashlib
import os
from pathlib import Path

import numpy as np

from trainkit.core.dtypes import int64
from trainkit.data.kinds.arrays.idx import read_idx, unpacked
from trainkit.data.sources import Arrays
from trainkit.kernels.cache import cache_root
from trainkit.support.files import write_bytes
from trainkit.support.notices import notify
from trainkit.support.web.downloads import download

CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
SYSTEM_FOLDER = Path("/usr/share/datasets/fashion-mnist")
_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"

# Of the unpacked content, since copies differ in how they were compressed.
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte.gz": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte.gz": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte.gz": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


def full(part: str) -> Arrays:
    """Return the part "train" or "test", as uint8 images (N, 1, 28, 28) and their labels."""
    prefix = {"train": "train", "test": "t10k"}[part]
    names = {3: f"{prefix}-images-idx3-ubyte.gz", 1: f"{prefix}-labels-idx1-ubyte.gz"}
    images, labels = (read_idx(content_of(name), rank, name) for rank, name in names.items())
    return Arrays(images[:, None], labels.astype(int64), name=f"fashion-mnist:{part}", classes=CLASSES)


def mini(part: str) -> Arrays:
    """Return the first 500 training or 100 test pictures of each class, which ship with the package."""
    with np.load(Path(__file__).with_name("fashion_mnist_mini") / f"{part}.npz") as stored:
        return Arrays(stored["x"], stored["y"].astype(int64), name=f"fashion-mnist-mini:{part}", classes=CLASSES)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def content_of(name: str) -> bytes:
    """Return one of the four files, unpacked: the system's copy, the cached one, or else a download to the cache."""
    kept = cache_root() / "fashion-mnist" / name
    for path in SYSTEM_FOLDER / name, kept:
        if path.is_file() and _sha256(content := unpacked(path.read_bytes())) == CHECKSUMS[name]:
            return content
    remedy = (
        f"Install Debian's dataset-fashion-mnist, put the file in {kept.parent}, set TRAINKIT_FASHION_MNIST_URL "
        "to a mirror, or use fashion-mnist-mini, which needs no download."
    )
    site = os.environ.get("TRAINKIT_FASHION_MNIST_URL", _URL)
    packed = download(site, name, CHECKSUMS[name], lambda packed: _sha256(unpacked(packed)), remedy)
    try:
        write_bytes(kept, packed)
    except OSError as error:
        notify(f"Could not keep {kept} ({error.strerror}); set TRAINKIT_CACHE to a writable folder.")
    return unpacked(packed)
