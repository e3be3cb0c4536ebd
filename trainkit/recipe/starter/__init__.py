"""A first recipe for some data: `trainkit init`. docs/commands.md lists the rules that it follows."""

import os
from pathlib import Path

from trainkit.data import opening
from trainkit.data.kinds.tables.reading import is_table
from trainkit.errors import InputError
from trainkit.recipe.starter.arrays import draft_for_arrays
from trainkit.recipe.starter.draft import Draft, Location
from trainkit.recipe.starter.images import draft_for_folder
from trainkit.recipe.starter.pretrained import use_pretrained
from trainkit.recipe.starter.tables import draft_for_table

_TRAINING_NAMES = "train", "training"
_VALIDATION_NAMES = "val", "valid", "validation", "dev", "test", "testing"


def starter_recipe(
    data: str, destination: Path, target: str | None = None, pretrained: bool = False, encoding: str | None = None
) -> str:
    """The text of a recipe that is to be saved at `destination`."""
    draft = draft_for(data, target, encoding)
    if pretrained:
        use_pretrained(draft)
    return draft.text(destination.parent)


def draft_for(data: str, target: str | None, encoding: str | None = None) -> Draft:
    train, val = _locations(data)
    if isinstance(train, Path) and is_table(train):
        return draft_for_table(train, target, encoding)
    if encoding is not None:
        raise InputError(f"--encoding is for tables, and {data} is not a table; leave it out")
    if target is not None:
        raise InputError(f"--target names a column, and {data} is not a table; leave it out")
    return draft_for_folder(train, val) if isinstance(train, Path) and train.is_dir() else draft_for_arrays(train, val)


def _locations(data: str) -> tuple[Location, Location | None]:
    """Of the training data, and of validation data that comes with it."""
    name = data.lower() if ":" in data or os.path.exists(data) else f"{data.lower()}:train"
    if name in opening.NAMES:
        return name, name.replace(":train", ":test") if name.endswith(":train") else None
    opening.check_location(data)
    parts = _subfolders(Path(data))
    train = next((parts[name] for name in _TRAINING_NAMES if name in parts and _subfolders(parts[name])), None)
    if train is None:  # a folder of pictures named "train" is a class
        return Path(data), None
    return train, next((parts[name] for name in _VALIDATION_NAMES if name in parts and _subfolders(parts[name])), None)


def _subfolders(path: Path) -> dict[str, Path]:
    try:
        entries = sorted(path.iterdir()) if path.is_dir() else []
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return {item.name.lower(): item for item in entries if item.is_dir() and not item.name.startswith((".", "__"))}
