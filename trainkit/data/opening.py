"""From what the user gives as data to a `Source`."""

import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.core.tensor import Tensor
from trainkit.data.kinds.arrays import fashion_mnist
from trainkit.data.kinds.images.folders import ImageFiles, ImageFolder
from trainkit.data.kinds.tables.reading import is_table, read_table, read_table_like
from trainkit.data.sources import Arrays, Samples, Source, batched
from trainkit.errors import InputError, brief, closest, listing, suggestion

_BUILT_IN = {"fashion-mnist": fashion_mnist.full, "fashion-mnist-mini": fashion_mnist.mini}
NAMES = [f"{name}:{part}" for name in _BUILT_IN for part in ("train", "test")]


def as_source(data: Any) -> Source:
    """(x, y), x alone, a location, or any object with `__len__` and `__getitem__`."""
    if isinstance(data, Source):
        source = data
    elif isinstance(data, str | os.PathLike):
        source = load(data)
    elif isinstance(data, np.ndarray | Tensor):
        source = Arrays(data)
    elif data and isinstance(data, tuple):
        source = Arrays(*data)
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__") and not hasattr(data, "keys"):
        source = batched(data) or Samples(data)
    else:
        raise InputError(
            f"data is (x, y), x alone, a path, or an object with __len__ and __getitem__; got {type(data).__name__}"
        )
    if not len(source):
        raise InputError(f"{source.name} is empty: it has no samples. Check how it was made")
    return source


def as_source_like(data: Any, preprocessing: dict[str, Any] | None, with_targets: bool = True) -> Source:
    """Data for a model whose training set had this `preprocessing`."""
    is_for_table = preprocessing is not None and preprocessing["kind"] == "table"
    if not isinstance(data, str | os.PathLike):
        source = as_source(data)
        if is_for_table and source.preprocessing != preprocessing:
            raise InputError(f"{source.name} is not scaled as the training table was; give the path of a CSV file")
        if isinstance(source, ImageFiles) and preprocessing and "mode" in preprocessing:
            source.read_in(preprocessing["mode"])
        return source
    check_location(data)
    if is_image_folder(data) and not is_for_table:
        known = preprocessing or {}
        return ImageFolder(data, mode=known.get("mode"), skip_damaged=bool(known.get("skip_damaged")))
    if is_table(data) != is_for_table:
        expected = "takes the columns of a table" if is_for_table else "was not trained on a table"
        raise InputError(f"the model {expected}, so it cannot take {data}")
    return read_table_like(data, preprocessing, with_targets) if preprocessing and is_for_table else as_source(data)


def is_image_folder(location: str | os.PathLike[str]) -> bool:
    return location not in NAMES and os.path.isdir(location) and not os.path.isfile(Path(location, "x.npy"))


def check_location(location: str | os.PathLike[str]) -> None:
    """Refuse what is neither a built-in data set's name nor on the disk."""
    path = Path(location)
    if location in NAMES or os.path.exists(path):
        return
    if re.fullmatch(r"[\w-]+:\w*|(fashion|mnist)[\w-]*", path.name, re.IGNORECASE):
        raise InputError(f"there is no data set named {brief(path.name)}. {suggestion(path.name, NAMES)}")
    raise missing_file(path)


def missing_file(path: Path) -> InputError:
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    meant = closest(path.name, neighbours[:2000])
    return InputError(f"{path} does not exist. " + (f"Did you mean {meant!r}?" if meant else "Check the path."))


def load(location: str | os.PathLike[str]) -> Source:
    """An image folder, a table, arrays in .npz or .npy files, or a built-in data set such as "fashion-mnist:train"."""
    check_location(location)
    if location in NAMES:
        name, part = str(location).split(":")
        return _BUILT_IN[name](part)
    path = Path(location)
    if is_image_folder(path):
        return ImageFolder(path)
    if path.is_dir() or path.suffix.lower() == ".npy":
        return _npy(path)
    if is_table(path):
        return read_table(path)
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path} is not data that trainkit reads; give an image folder, a table, or a .npz file")
    return _npz(path)


def _npz(path: Path) -> Arrays:
    how = "Write it with np.savez(path, x=inputs, y=labels)."
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path} is not a .npz file, or it was cut short. {how}")
        with np.load(path) as stored:
            keys = {key.lower(): key for key in sorted(stored)}
            if "x" not in keys or ("y" not in keys and len(stored) > 1):
                raise InputError(f"{path} needs arrays named x and y, and has: {listing(stored) or 'none'}. {how}")
            x, *y = (np.asarray(stored[keys[key]]) for key in ("x", "y") if key in keys)
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and NumPy each have their own errors for a damaged file
        if "pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not safe to load. Save samples of one shape as "
                "x.astype('float32'), and labels that are text as y.astype(str)"
            ) from None
        raise InputError(f"cannot read {path}: {error}. {how}") from None
    return _named_arrays(path, x, *y)


def _npy(path: Path) -> Arrays:
    """A folder with x.npy and perhaps y.npy, or one file of inputs. Only the targets are read into memory."""
    if not path.is_dir():
        return _named_arrays(path, _mapped(path))
    y = [np.array(_mapped(path / "y.npy"))] if os.path.lexists(path / "y.npy") else []
    if not y and (others := sorted({file.name for file in path.glob("[!.]*.npy")} - {"x.npy"})):
        raise InputError(f"{path} has x.npy and {listing(others)}; name the targets y.npy, or give x.npy alone")
    return _named_arrays(path, _mapped(path / "x.npy"), *y)


def _mapped(path: Path) -> NDArray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a damaged header can fail in many ways
        raise InputError(f"cannot read {path}: {error}. Write it with np.save, from numbers or text") from None


def _named_arrays(path: Path, x: NDArray, *y: NDArray) -> Arrays:
    is_grey = x.ndim == 3 and x.dtype == np.uint8
    return Arrays(x[:, None] if is_grey else x, *map(_as_targets, y), name=str(path))


def _as_targets(y: NDArray) -> NDArray:
    """Labels as integers and one-hot rows as floats, whichever way they were saved. No value changes."""
    if y.ndim and y.dtype.kind == "f" and y.size == len(y):
        is_whole = (np.abs(y.astype(np.float64)) <= 1 << 24).all() and (y == np.rint(y)).all()
        return y.astype(int64) if is_whole else y
    is_one_hot = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biu" and (y >= 0).all() and (y.sum(1) == 1).all()
    return y.astype(float32) if is_one_hot else y
