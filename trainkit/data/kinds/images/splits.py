"""This module tells the folders of splits, such as training_set and test_set, from the folders of classes."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from trainkit.data.kinds.images.search import entries, plain_name
from trainkit.data.sources import Source
from trainkit.data.sources.class_numbers import class_key
from trainkit.errors import InputError, listing
from trainkit.support.notices import notify, warn

_TRAINING_WORDS = "train", "training"
_VALIDATION_WORDS = "val", "valid", "validation", "validate", "dev", "eval", "evaluation", "test", "testing", "holdout"
_SPLIT_WORDS = *_TRAINING_WORDS, *_VALIDATION_WORDS  # the earlier one is preferred
_FILLER = "(?:set|data|dataset|image|img|pic|picture|photo|file|folder|dir|split|seg)s?"


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if os.path.isdir(entry)]


def _split_word(folder: Path) -> tuple[str, tuple[str, ...]] | None:
    """Return the word in a folder's name that names a split, and its other words, apart from those that say nothing."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", folder.name)]
    words = [re.sub(f"{_FILLER}$", "", word) for word in words]
    found = next((word for word in words if word in _SPLIT_WORDS), None)
    return None if found is None else (found, tuple(word for word in words if word and word != found))


def splits_among(folders: list[Path]) -> tuple[Path | None, list[Path]]:
    """Return the folder that is named for training, and those that go with it, with the best to validate on first.

    Other words in a name must be shared, as in signs_train and signs_test: train_station and test_tube are classes.
    """
    named = {folder: found for folder in folders if (found := _split_word(folder))}
    ranked = sorted(named, key=lambda folder: (len(named[folder][1]), _SPLIT_WORDS.index(named[folder][0])))
    for train in (folder for folder in ranked if named[folder][0] in _TRAINING_WORDS):
        rest = named[train][1]
        others = [item for item in ranked if named[item][0] in _VALIDATION_WORDS and named[item][1] in (rest, ())]
        if not rest or any(named[item][1] == rest for item in others):
            return train, others
    return None, []


def inside_repeats(folder: Path) -> Path:
    """Step into a lone subfolder of folders that repeats the name, as unpacking seg_train.zip into seg_train leaves."""
    while len(inside := _subfolders(folder)) == 1 and not inside[0].is_symlink() and _subfolders(inside[0]):
        outer, inner = Path(os.path.abspath(folder)), inside[0]
        is_same_split = _split_word(inner) is not None and _split_word(inner) == _split_word(outer)
        if inner.name.lower() != outer.name.lower() and not is_same_split:
            break
        folder = inner
    return folder


def _inside_lone_folders(folder: Path) -> Path:
    """Step into each lone subfolder of folders. Data to train on cannot be meant to have one class."""
    while len(inside := _subfolders(folder)) == 1 and not inside[0].is_symlink() and _subfolders(inside[0]):
        folder = inside[0]
    return folder


class SplitsAsClasses(InputError):
    """A folder's subfolders are splits. `open_for` opens it all the same, for a run that began so."""

    def __init__(self, message: str, names: list[str], read_as_classes: Callable[[], Source]) -> None:
        super().__init__(message)
        self.names, self._read_as_classes = names, read_as_classes

    def open_for(self, stored_classes: Sequence[str] | None) -> Source:
        """Open the folder with a warning if a stored run has these splits as its classes, or else raise this error."""
        if not set(self.names) & set(stored_classes or ()):
            raise self
        warn(f"this run takes the splits {listing(self.names)} for classes. For a sound result, run `init` again.")
        return self._read_as_classes()


def check_classes(root: Path, folders: list[Path], read_as_classes: Callable[[], Source]) -> None:
    """Refuse subfolders that are splits with classes inside, and warn of those that are only named like splits."""
    train, others = splits_among(folders)
    if train is None or not (others or len(folders) == 1):
        return
    names = [plain_name(folder) for folder in folders if folder in (train, *others)]
    if _subfolders(train):
        problem = f"{root} holds the splits {listing(names)}, which are not classes; give one of them, such as {train}"
        raise SplitsAsClasses(problem, names, read_as_classes)
    if others:
        warn(
            f"the folders {listing(names)} in {root} are named like splits, and are read as classes. If they are "
            f"splits, put each class's images in a subfolder of its own, such as {train / 'cats'}, and give {train}."
        )


def find_splits(root: Path) -> tuple[Path, list[Path]]:
    """Return the folder to train on, and those beside it that share a class with it. The first is to validate on."""
    root = _inside_lone_folders(root)
    folders = _subfolders(root)
    train, others = splits_among(folders)
    if train is not None and not _subfolders(train) and others and len(others) + 1 == len(folders):
        raise InputError(
            f"{root} holds the splits {listing(folder.name for folder in folders)}, and {train} has no classes. "
            f"Put the images of each class in a subfolder, such as {train / 'cats'}"
        )
    if train is None or not _subfolders(train):  # a folder of pictures named "train" is a class
        return root, []
    train, labelled = _inside_lone_folders(train), []
    classes = _class_keys(train)
    for other in others:
        candidates = inside_repeats(other), _inside_lone_folders(other)
        if found := next((folder for folder in candidates if classes & _class_keys(folder)), None):
            labelled.append(found)
        else:
            notify(f"Left out {other}, as it has no subfolder for any of the classes. `trainkit predict` can label it.")
    return train, labelled


def _class_keys(folder: Path) -> set[str | int]:
    return {class_key(plain_name(item)) for item in _subfolders(folder)}
