"""This module finds the training data in what `trainkit init` is given, and any validation data beside it."""

import os
from pathlib import Path

from trainkit.data.kinds import DataKind, ImageKind, kind_at
from trainkit.data.kinds.arrays.kind import BUILT_IN_NAMES
from trainkit.data.kinds.base import Location, Settings
from trainkit.data.kinds.images.copies import warn_of_copied_files
from trainkit.data.kinds.images.search import entries
from trainkit.data.kinds.images.splits import find_splits, splits_among
from trainkit.data.kinds.masks.pairs import images_and_masks_in
from trainkit.data.kinds.tables.images.finding import is_named_as_image
from trainkit.data.opening import as_location
from trainkit.data.sources import Source
from trainkit.errors import InputError
from trainkit.recipe.starter.listed_images import find_listing, with_tables_unpacked
from trainkit.support.notices import notify


def find_data(data: str, options: Settings) -> tuple[Location, Location | None, str | None]:
    """Return the place of the training data, that of any validation data with it, and any column that lists images."""
    name = data.lower() if ":" in data or os.path.exists(data) else f"{data.lower()}:train"
    if name in BUILT_IN_NAMES:
        return name, name.replace(":train", ":test") if name.endswith(":train") else None, None
    path = Path(as_location(data))
    return find_listing(path, options) or (*_training_and_validation(path), None)


def _training_and_validation(path: Path) -> tuple[Path, Path | None]:
    if not isinstance(kind_at(path), ImageKind):
        return path, None
    if found := _folders_with_masks(path) or _splits_of_tables_or_arrays(path):
        return found
    train, others = find_splits(path)
    for unused in others[1:]:
        warn_of_copied_files(train, unused)
    return train, others[0] if others else None


def _folders_with_masks(folder: Path) -> tuple[Path, Path | None] | None:
    """Find images/ and masks/ in a lone subfolder, or in splits such as train/ and val/."""
    inside = [entry for entry in entries(folder) if os.path.isdir(entry)]
    train, others = (inside[0], []) if len(inside) == 1 else splits_among(inside)
    if train is None:
        return None
    if not images_and_masks_in(train):
        return _folders_with_masks(train) if len(inside) == 1 and not train.is_symlink() else None
    for other in others:
        if not images_and_masks_in(other):
            notify(f"Left out {other}, as it lacks images/ or masks/. `trainkit predict` can make its masks.")
    return train, next(filter(images_and_masks_in, others), None)


def _splits_of_tables_or_arrays(folder: Path) -> tuple[Path, Path | None] | None:
    """Find a lone table, or splits such as train.csv and val.csv or of .npy files, unless images may be there."""
    kinds = {entry: kind for entry in with_tables_unpacked(entries(folder)) if (kind := kind_at(entry))}
    if any(isinstance(kind, ImageKind) for kind in kinds.values()):
        return None
    by_stem = {entry if entry.is_dir() else entry.with_suffix(""): entry for entry in kinds}
    stem, others = splits_among(list(by_stem))
    if stem is None:
        is_alone = len(kinds) == 1 and not any(is_named_as_image(entry.name) for entry in entries(folder))
        return (next(iter(kinds)), None) if is_alone else None
    train = by_stem[stem]
    return train, next((by_stem[other] for other in others if kinds[by_stem[other]].name == kinds[train].name), None)


def can_validate_on(val: Location, kind: DataKind, train: Source) -> bool:
    """Say whether a table or arrays can be scored like the training data. If not, tell the user why."""
    try:
        source = kind.reopen(val, train.preprocessing or {}, with_targets=True)
        if source.targets is None and train.targets is not None:
            raise InputError("it has no targets")
        if train.classes:
            source.number_classes(train.classes)
    except InputError as error:
        notify(f"Left out {val}, and set part of the training data aside in its place: {error}.")
        return False
    return True
