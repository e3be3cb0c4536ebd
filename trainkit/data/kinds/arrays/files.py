"""This module reads the .npz and .npy files that NumPy writes."""

import os
import zipfile
from pathlib import Path

import numpy as np

from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.data.sources import Arrays
from trainkit.errors import InputError, listing
from trainkit.support.notices import notify

_LARGEST_EXACT = 1 << 24  # above this, every float32 is whole, whatever it stands for


def read_npz(path: Path) -> Arrays:
    """Read the arrays named x and y from a .npz file."""
    how = "Write it with np.savez(path, x=inputs, y=labels)."
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path} is not a .npz file, or it was cut short. {how}")
        with np.load(path) as stored:
            keys = {key.lower(): key for key in sorted(stored)}
            if "x" not in keys or ("y" not in keys and len(stored) > 1):
                raise InputError(f"{path} needs arrays named x and y, and has: {listing(stored) or 'none'}. {how}")
            names = [keys[key] for key in ("x", "y") if key in keys]
            if any(_holds_objects(stored.zip, f"{name}.npy") for name in names):
                raise InputError(
                    f"{path} holds Python objects, which are not safe to load. Save samples of one shape as "
                    "x.astype('float32'), and labels that are text as y.astype(str)"
                )
            x, *y = (np.asarray(stored[name]) for name in names)
            _notify_of_unread(path, set(stored) - set(names))
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and NumPy each have their own errors for a damaged file
        raise InputError(f"cannot read {path}: {error}. {how}") from None
    return _named_arrays(path, x, *y)


def _notify_of_unread(path: Path, names: set[str]) -> None:
    """Name the arrays beside x and y, since the user may expect them to count as weights or as validation data."""
    if names:
        notify(
            f"{path}: only x and y are read, and not {listing(sorted(names))}. Validation data needs a file of its "
            "own, and sample weights need Python: fit((x, y, w))."
        )


def _holds_objects(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)  # later ones are for headers that we never need
        return is_first_version and np.lib.format.read_array_header_1_0(file)[2].hasobject


def read_npy(path: Path) -> Arrays:
    """Read a folder with x.npy and perhaps y.npy, or one file of inputs. Only the targets go into memory."""
    if not path.is_dir():
        return _named_arrays(path, _mapped(path))
    y = [np.array(_mapped(path / "y.npy"))] if os.path.lexists(path / "y.npy") else []
    others = {file.name for file in path.glob("[!.]*.npy")} - {"x.npy", "y.npy"}
    if others and not y:
        raise InputError(f"{path} has x.npy and {listing(sorted(others))}; name the targets y.npy, or give x.npy alone")
    _notify_of_unread(path, others)
    return _named_arrays(path, _mapped(path / "x.npy"), *y)


def _mapped(path: Path) -> NDArray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except Exception as error:  # a damaged header can fail in many ways
        raise InputError(f"cannot read {path}: {error}. Write it with np.save, from numbers or text") from None


def _named_arrays(path: Path, x: NDArray, *y: NDArray) -> Arrays:
    """Make a data set of x and perhaps y, named after its path. Grey pictures (N, H, W) gain a channel axis."""
    is_grey = x.ndim == 3 and x.dtype == np.uint8
    return Arrays(x[:, None] if is_grey else x, *map(_as_targets, y), name=str(path))


def _as_targets(y: NDArray) -> NDArray:
    """Return labels as integers and one-hot rows as floats, whichever way they were saved. No value changes."""
    if y.ndim and y.dtype.kind == "f" and y.size == len(y):
        is_whole = (np.abs(y.astype(np.float64)) <= _LARGEST_EXACT).all() and (y == np.rint(y)).all()
        return y.astype(int64) if is_whole else y
    has_rows_of_integers = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biu"
    is_one_hot = has_rows_of_integers and (y >= 0).all() and (y.sum(1) == 1).all()
    return y.astype(float32) if is_one_hot else y
