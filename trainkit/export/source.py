"""This module opens what is to be exported, and guards the place where it goes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import BEST, LAST, PathLike, open_checkpoint
from trainkit.checkpoint.saving import stored_objects
from trainkit.errors import InputError
from trainkit.nn.module import Module

Source = Module | PathLike


def opened(source: Source, destination: Path) -> Module | Checkpoint:
    """Return the module or the run's best checkpoint, after checking that writing `destination` harms no run."""
    if destination.exists() and not destination.is_file():
        raise InputError(f"{destination} is a folder or a device; name a file")
    folder = destination.resolve().parent
    if folder.name == "checkpoints" and (folder / LAST).exists():
        raise InputError(f"{destination} is among a run's checkpoints; export to another folder")
    if isinstance(source, Module):
        return source
    checkpoint = open_checkpoint(source, BEST)
    if destination.exists() and destination.samefile(checkpoint.path):
        raise InputError(f"{destination} is the checkpoint being exported, and would be overwritten; use another name")
    return checkpoint


def contents(source: Module | Checkpoint, trust_code: bool) -> tuple[Module, list[Any], dict[str, Any]]:
    """Return the model, its transforms and the checkpoint's "about" section. A bare module has only the first."""
    if isinstance(source, Module):
        return source, [], {}
    found = stored_objects(source, ["model", "transforms"] if "about" in source.metadata else ["model"], trust_code)
    with source.interpreting():
        return found["model"], list(found.get("transforms", ())), dict(source.metadata.get("about", {}))


@contextlib.contextmanager
def writing(destination: Path) -> Iterator[None]:
    """Make the destination's folder, and report a failure to write in the block as an InputError."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {destination}: {error.strerror or error}") from None
