"""This module has `tk.save` and `tk.load`."""

import functools
import importlib.metadata
import os
import platform
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from trainkit._version import __version__
from trainkit.checkpoint import file, objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.checkpoint.learned_from import TrainingData, remember
from trainkit.checkpoint.serialization import get_safe_globals
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.tensor import Device, Tensor
from trainkit.errors import InputError
from trainkit.nn.module import Module

_WITH_OBJECTS = "saved"  # a value that is neither plain data nor a model, such as a dict with a model in it


@functools.cache
def provenance() -> dict[str, Any]:
    """Return the versions of the software, which every file records."""
    libraries = {name: importlib.metadata.version(name) for name in ("numba", "numpy")}
    versions = {"python": platform.python_version(), "trainkit": __version__, **libraries}
    return {"numerics_version": NUMERICS_VERSION, "versions": versions}


def save(obj: Any, path: PathLike | IO[bytes]) -> None:
    """Write a model with its code, or a value such as a state_dict, as one safetensors file.

    `path` may also be a file that is open for writing bytes.
    """
    if isinstance(obj, str | os.PathLike) or not (isinstance(path, str | os.PathLike) or hasattr(path, "write")):
        raise InputError(f"tk.save takes a model or a state_dict, then a path; got {type(obj).__name__} first")
    key, packed = _packed(obj)
    if isinstance(path, str | os.PathLike):
        return write_new(Path(path), {key: packed.description}, packed.arrays)
    with tempfile.TemporaryDirectory() as folder:  # the checksum is filled in last, and an open file may not seek
        write_new(whole := Path(folder, "saved"), {key: packed.description}, packed.arrays)
        with whole.open("rb") as written:
            shutil.copyfileobj(written, path)


def _packed(obj: Any) -> tuple[str, objects.Packed]:
    """Return an object's stored form, and its key in the metadata, which says what kind of object it is."""
    if isinstance(obj, Module):
        return "objects", objects.pack({"model": obj})
    try:
        packed = objects.pack_state("model", dict(obj) if isinstance(obj, Mapping) else obj)
    except InputError:  # it is not plain
        return _WITH_OBJECTS, objects.pack({_WITH_OBJECTS: obj})
    if isinstance(obj, Mapping):
        tensors = {f"model.{name}": item.numpy() for name, item in obj.items() if isinstance(item, Tensor)}
        packed.arrays.update(tensors | packed.arrays)  # tied ones go under each of their keys
    return "value", packed


def write_new(path: Path, metadata: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write a checkpoint with the software's versions, and make its folder if that is missing."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; name a file, such as model.safetensors")
    path.parent.mkdir(parents=True, exist_ok=True)
    file.write(path, provenance() | metadata, arrays)


def load(
    path: PathLike | IO[bytes], map_location: Any = None, *, trust_code: bool = False, weights_only: bool | None = None
) -> Any:
    """Load what `save` wrote, or a run folder's best model. A model comes in eval mode. `path` may be an open file.

    Stored code runs only with `trust_code`, whatever `weights_only` is. Without it, the classes that were given to
    `serialization.safe_globals` stand in for the stored ones. `map_location` can only lead to the CPU.
    """
    if map_location is not None and not callable(map_location):
        for device in map_location.values() if isinstance(map_location, Mapping) else [map_location]:
            Device(device)
    checkpoint = open_checkpoint(path, BEST) if isinstance(path, str | os.PathLike) else _from_open_file(path)
    metadata, arrays, allowed = checkpoint.metadata, checkpoint.arrays, get_safe_globals()
    if "value" in metadata:
        return objects.unpack_state(metadata["value"], arrays)
    if _WITH_OBJECTS in metadata:
        if trust_code and not weights_only:
            return objects.unpack(metadata[_WITH_OBJECTS], arrays, [_WITH_OBJECTS], trust_code)[_WITH_OBJECTS]
        return objects.unpack_allowed(metadata[_WITH_OBJECTS], arrays, _WITH_OBJECTS, allowed)
    if allowed and "objects" in metadata and (weights_only or not trust_code):
        model = _checked_model(checkpoint, objects.unpack_allowed(metadata["objects"], arrays, "model", allowed))
    elif weights_only:
        raise InputError(f"{checkpoint.path} holds a whole model; load it without weights_only, and take .state_dict()")
    else:
        model = stored_objects(checkpoint, ["model"], trust_code)["model"]
    with checkpoint.interpreting():
        about = metadata.get("about", {})
        remember(model, TrainingData(about.get("preprocessing"), about.get("classes")))
    return model.eval()


def _from_open_file(source: IO[bytes]) -> Checkpoint:
    with tempfile.TemporaryDirectory() as folder:  # the safetensors library opens paths only
        with (path := Path(folder, "copy of the open file")).open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return Checkpoint(path)


def _checked_model(checkpoint: Checkpoint, model: Any) -> Module:
    if not isinstance(model, Module):
        raise file.DamagedFile(checkpoint.path, "its model is not a module")
    return model


def stored_objects(checkpoint: Checkpoint, names: Iterable[str], trust_code: bool) -> dict[str, Any]:
    """Rebuild the objects that a checkpoint stores under these names, such as "model"."""
    if "objects" not in checkpoint.metadata:
        raise InputError(f"{checkpoint.path} holds a state_dict and no model; save the model itself with tk.save")
    found = objects.unpack(checkpoint.metadata["objects"], checkpoint.arrays, names, trust_code)
    _checked_model(checkpoint, found.get("model", Module()))
    return found
