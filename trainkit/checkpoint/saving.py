"""This module has `tk.save` and `tk.load`."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trainkit._version import __version__
from trainkit.checkpoint import file, objects
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.tensor import Device, Tensor
from trainkit.errors import InputError
from trainkit.nn.module import Module


@functools.cache
def provenance() -> dict[str, Any]:
    """Return the versions of the software, which every file records."""
    libraries = {name: importlib.metadata.version(name) for name in ("numba", "numpy")}
    versions = {"python": platform.python_version(), "trainkit": __version__, **libraries}
    return {"numerics_version": NUMERICS_VERSION, "versions": versions}


def save(obj: Any, path: PathLike) -> None:
    """Write a model with its code, or a state_dict, as one safetensors file."""
    if isinstance(obj, Module):
        key, packed = "objects", objects.pack({"model": obj})
    elif isinstance(obj, Mapping):
        key, packed = "value", objects.pack_state("model", dict(obj))
        tensors = {f"model.{name}": item.numpy() for name, item in obj.items() if isinstance(item, Tensor)}
        packed.arrays.update(tensors | packed.arrays)  # tied ones go under each of their keys
    else:
        raise InputError(f"tk.save takes a model or a state_dict, then a path; got {type(obj).__name__} first")
    write_new(Path(path), {key: packed.description}, packed.arrays)


def write_new(path: Path, metadata: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write a checkpoint with the software's versions, and make its folder if that is missing."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; name a file, such as model.safetensors")
    path.parent.mkdir(parents=True, exist_ok=True)
    file.write(path, provenance() | metadata, arrays)


def load(
    path: PathLike, map_location: str | None = None, *, trust_code: bool = False, weights_only: bool | None = None
) -> Any:
    """Load the model of a file or a run folder's best model, in eval mode. A saved state_dict is returned as such.

    Stored code runs only with `trust_code`, whatever `weights_only` is. `map_location` can only be the CPU.
    """
    Device("cpu" if map_location is None else map_location)
    checkpoint = open_checkpoint(path, BEST)
    if "value" in checkpoint.metadata:
        return objects.unpack_state(checkpoint.metadata["value"], checkpoint.arrays)
    if weights_only:
        raise InputError(f"{checkpoint.path} holds a whole model; load it without weights_only, and take .state_dict()")
    return stored_objects(checkpoint, ["model"], trust_code)["model"].eval()


def stored_objects(checkpoint: Checkpoint, names: Iterable[str], trust_code: bool) -> dict[str, Any]:
    """Rebuild the objects that a checkpoint stores under these names, such as "model"."""
    if "objects" not in checkpoint.metadata:
        raise InputError(f"{checkpoint.path} holds a state_dict and no model; save the model itself with tk.save")
    found = objects.unpack(checkpoint.metadata["objects"], checkpoint.arrays, names, trust_code)
    if not isinstance(found.get("model", Module()), Module):
        raise file.DamagedFile(checkpoint.path, "its model is not a module")
    return found
