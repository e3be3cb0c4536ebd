"""CIFAR-10 and CIFAR-100, from the files that their authors publish. Most are pickles, which are read as data alone."""

import io
import os
import pickle
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, uint8
from trainkit.data.kinds.images.folders import Location
from trainkit.data.sources import Source
from trainkit.data.transforms.composition import Step
from trainkit.datasets.base import LabelledImages, keep, md5
from trainkit.errors import InputError, brief
from trainkit.support.arguments import Flag, checked
from trainkit.support.web.downloads import download

_URL = "https://www.cs.toronto.edu/~kriz"
_LARGEST_FILE = 200 << 20
_IMAGE = 3, 32, 32
_IMAGE_BYTES = 3 * 32 * 32


class _Inert:
    """This stands in for whatever NumPy's pickles call, and only keeps what it is given."""

    given: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.given = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.given = state


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the older protocols
            return lambda text, encoding: text
        raise pickle.UnpicklingError(f"it would call {brief(f'{module}.{name}')}")


def _text(value: Any) -> Any:
    return value.decode("latin1") if isinstance(value, bytes) else value


def _unpickled(content: bytes) -> dict[str, Any]:
    """Return a pickled dict. Python 2's bytes come as Latin-1 text, and arrays as `_Inert`."""
    found = _DataUnpickler(io.BytesIO(content), encoding="latin1").load()
    return {_text(key): value for key, value in found.items()}


def _pixels(array: _Inert) -> NDArray:
    if len(array.given) == 5:  # the state that `_reconstruct` is followed by
        _, _, _, is_transposed, content = array.given
    else:
        content, _, _, order = array.given
        is_transposed = order == "F"
    values = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, uint8)
    rows = values.reshape(-1, _IMAGE_BYTES, order="F" if is_transposed else "C")
    return rows.reshape(-1, *_IMAGE)


class CIFAR10(LabelledImages):
    """CIFAR-10 holds 32 x 32 colour photos in 10 classes (Krizhevsky, 2009). `data` has the shape (N, 32, 32, 3).

    It reads the Python or the binary version from `root`, unpacked or as the .tar.gz. `download` fetches the first.
    """

    _name, _checksum = "cifar-10", "c58f30108f718f92721af3b95e74349a"
    _folders = "cifar-10-batches-py", "cifar-10-batches-bin"
    _train_files: tuple[str, ...] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _names_files, _prefix, _label_bytes = "test_batch", ("batches.meta", "batches.meta.txt"), "", 1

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
        self.train, parts = train, self._train_files if train else (self._test_file,)
        pickled = [f"{self._folders[0]}/{name}" for name in (self._names_files[0], *parts)]
        binary = [f"{self._folders[1]}/{name}" for name in (self._names_files[1], *(f"{part}.bin" for part in parts))]
        if files := self._unpacked(pickled):
            self._parse(files, self._from_pickles)
        elif files := self._unpacked(binary) or self._packed("binary", binary):
            self._parse(files, self._from_binary)
        else:
            if download and not self._archive("python").is_file():
                self._download()
            if not (files := self._packed("python", pickled)):
                wanted = f"{self._archive('python').name} nor a whole {self._folders[0]}"
                raise InputError(f"{self.root} has neither {wanted}; put one there, or pass download=True")
            self._parse(files, self._from_pickles)
        self.class_to_idx = {name: place for place, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._sample(Image.fromarray(np.asarray(self.data[index])), int(self.targets[index]))

    def _as_source(self) -> Source | None:
        return self._source_of_arrays(np.asarray(self.data).transpose(0, 3, 1, 2), type(self)._name)

    def _archive(self, version: str) -> Path:
        return Path(self.root, f"{self._name}-{version}.tar.gz")

    def _unpacked(self, names: list[str]) -> list[bytes]:
        paths = [Path(self.root, name) for name in names]
        return [path.read_bytes() for path in paths] if all(map(os.path.isfile, paths)) else []

    def _packed(self, version: str, names: list[str]) -> list[bytes]:
        """Return these files of the archive, if there is one. Nothing is written to the disk."""
        if not (path := self._archive(version)).is_file():
            return []
        found = {}
        try:
            with tarfile.open(path, "r|gz") as archive:
                for member in archive:
                    if member.name in names and member.isfile() and member.size <= _LARGEST_FILE:
                        found[member.name] = archive.extractfile(member).read()  # type: ignore[union-attr]
            return [found[name] for name in names]
        except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError) as error:
            raise InputError(f"{path} was cut short or is another file ({error}); replace it") from None

    def _download(self) -> None:
        site, path = os.environ.get("TRAINKIT_CIFAR_URL", _URL), self._archive("python")
        remedy = f"Put the file in {self.root}, or set TRAINKIT_CIFAR_URL to a mirror."
        keep(path, download(site, path.name, self._checksum, md5, remedy, _LARGEST_FILE))

    def _parse(self, files: list[bytes], parse: Callable[..., tuple[list[str], list[tuple[NDArray, Any]]]]) -> None:
        try:
            self.classes, parts = parse(*files)
            self.targets = [int(label) for _, labels in parts for label in labels]
            if any(len(images) != len(labels) for images, labels in parts):
                raise ValueError("the numbers of images and labels differ")
            if not set(self.targets) <= set(range(len(self.classes))):
                raise ValueError("a label has no class")
        except (pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(f"the files of {self._name} in {self.root} are damaged ({error}); replace them") from None
        self.data: Any = np.concatenate([images for images, _ in parts]).transpose(0, 2, 3, 1)

    def _from_pickles(self, names: bytes, *parts: bytes) -> tuple[list[str], list[tuple[NDArray, Any]]]:
        classes = list(map(_text, _unpickled(names)[f"{self._prefix}label_names"]))
        return classes, [(_pixels(part["data"]), part[f"{self._prefix}labels"]) for part in map(_unpickled, parts)]

    def _from_binary(self, names: bytes, *parts: bytes) -> tuple[list[str], list[tuple[NDArray, Any]]]:
        start = self._label_bytes
        tables = (np.frombuffer(part, uint8).reshape(-1, start + _IMAGE_BYTES) for part in parts)
        return names.decode().split(), [(rows[:, start:].reshape(-1, *_IMAGE), rows[:, start - 1]) for rows in tables]


class CIFAR100(CIFAR10):
    """CIFAR-100 holds photos like CIFAR-10's in 100 classes (Krizhevsky, 2009)."""

    _name, _checksum = "cifar-100", "eb9058c3a382ffc7106e4002c42a8d85"
    _folders, _train_files = ("cifar-100-python", "cifar-100-binary"), ("train",)
    _test_file, _names_files, _prefix, _label_bytes = "test", ("meta", "fine_label_names.txt"), "fine_", 2
