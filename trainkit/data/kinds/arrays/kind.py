"""`ArrayKind` opens a .npz file, .npy files, or a built-in data set by its name."""

import os
from pathlib import Path

from trainkit.data.kinds.arrays import fashion_mnist
from trainkit.data.kinds.arrays.files import read_npy, read_npz
from trainkit.data.kinds.base import DataKind, Location, Preprocessing, Settings
from trainkit.data.sources import Source
from trainkit.support.registry import register

_BUILT_IN = {"fashion-mnist": fashion_mnist.full, "fashion-mnist-mini": fashion_mnist.mini}
BUILT_IN_NAMES = [f"{name}:{part}" for name in _BUILT_IN for part in ("train", "test")]


@register("data kind")
class ArrayKind(DataKind):
    """Arrays go to the model as they are, so there is nothing to store and no recipe key."""

    name = "arrays"
    plural = "arrays"
    encodes_inputs = False

    def recognises(self, location: Location) -> bool:
        if os.path.isdir(location) and location not in BUILT_IN_NAMES:
            return os.path.isfile(Path(location, "x.npy"))
        return location in BUILT_IN_NAMES or Path(location).suffix.lower() in (".npz", ".npy")

    def open(self, location: Location, settings: Settings) -> Source:
        if location in BUILT_IN_NAMES:
            name, part = str(location).split(":")
            return _BUILT_IN[name](part)
        path = Path(location)
        return read_npy(path) if path.is_dir() or path.suffix.lower() == ".npy" else read_npz(path)

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        return self.open(location, {})
