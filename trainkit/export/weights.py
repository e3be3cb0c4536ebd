"""This module writes safetensors files that hold bare weights, or a checkpoint without its run."""

from pathlib import Path

from trainkit.checkpoint import objects
from trainkit.checkpoint.file import write_safetensors
from trainkit.checkpoint.folder import PathLike
from trainkit.checkpoint.saving import write_new
from trainkit.errors import InputError
from trainkit.export.source import Source, contents, opened, writing
from trainkit.nn.module import Module


def to_safetensors(source: Source, path: PathLike) -> None:
    """Write the state_dict as PyTorch loads it. No stored code runs."""
    path = Path(path)
    found = opened(source, path)
    if isinstance(found, Module):
        arrays = {key: tensor.numpy() for key, tensor in found.state_dict().items()}
    else:
        arrays = found.model_arrays()
    if not arrays:
        raise InputError("the model has no weights to export; a lazy layer has none before its first batch")
    with writing(path):
        write_safetensors(path, arrays, {"format": "pt"})


def to_model_only(source: Source, path: PathLike, trust_code: bool = False) -> None:
    """Write a checkpoint with the model, its code, class names and preprocessing, and nothing of its training."""
    path = Path(path)
    model, transforms, about = contents(opened(source, path), trust_code)
    if about:
        packed = objects.pack({"model": model, "transforms": transforms, "loss": None, "step": None})
        metadata = {"objects": packed.description, "about": about}
    else:
        packed = objects.pack({"model": model})
        metadata = {"objects": packed.description}
    with writing(path):
        write_new(path, metadata, packed.arrays)
