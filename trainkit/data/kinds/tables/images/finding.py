"""This module finds the files that a table lists: the folder that they are in, and each one's full name."""

import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from trainkit.data.archives import is_archive, on_disk
from trainkit.data.image_decoding import image_suffixes
from trainkit.data.kinds.tables.formats import is_zipped_table
from trainkit.errors import InputError, as_given, listing
from trainkit.support.advice import data_setting
from trainkit.support.files import is_leftover
from trainkit.support.notices import notify

_NAMES_TO_TRY = 64
_MOST_SUBFOLDERS = 200
_ARCHIVES_OF_IMAGES = re.compile(r"(?i)(?!.*\.[ct]sv\.).*(train|val|test|image|img|photo)")
_SPLITS = {"train": "train", "val": "val|dev", "test": "test|submission"}


def _key(name: str) -> str:
    """Return a name as every system would match it: macOS and Windows ignore letter case."""
    return unicodedata.normalize("NFC", name).casefold()


def _listed(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted((entry for entry in os.scandir(folder) if not is_leftover(entry.name)), key=lambda e: e.name)
    except (OSError, ValueError):  # it is no folder that can be read, so it holds none of the files
        return []


def is_named_as_image(name: str) -> bool:
    """Say whether a name ends as that of an image file does."""
    return os.path.splitext(name)[1].lower() in image_suffixes()


def some_of(names: Sequence[str]) -> list[str]:
    """Return a few names from all parts of a column."""
    return [name for name in names[:: max(1, len(names) // _NAMES_TO_TRY)] if name]


def folder_of(table: Path) -> Path:
    """Return the folder in which the user has a table. That of labels.csv.zip is the archive's, and not the cache's."""
    outer = Path(as_given(str(table))).parent
    return on_disk(outer.parent) if is_zipped_table(outer) else table.parent


class Finder:
    """This looks up listed names, and reads each folder once. `beside` is the table's own folder."""

    def __init__(self, beside: Path) -> None:
        self.beside = beside
        self._images_in = functools.cache(self._index)
        self._images_below = functools.cache(self._index_of_subfolders)

    def _index(self, folder: Path) -> dict[str, list[Path]]:
        """Return a folder's images by their names, and by their stems."""
        index = defaultdict(list)
        for entry in _listed(folder):
            if is_named_as_image(entry.name) and not entry.is_dir():
                for name in entry.name, os.path.splitext(entry.name)[0]:
                    index[_key(name)].append(folder / entry.name)
        return dict(index)

    def _index_of_subfolders(self, folder: Path) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = defaultdict(list)
        for entry in _listed(folder) if folder != self.beside else ():  # those beside the table are tried one by one
            for key, paths in self._images_in(folder / entry.name).items() if entry.is_dir() else ():
                index[key] += paths
        return dict(index)

    def matches(self, name: str, root: Path, looks_below: bool = True) -> list[Path]:
        """Return the files that a listed name may mean. It may lack its extension, or the subfolder that it is in."""
        path = root / name.strip().replace("\\", "/")
        found = self._images_in(path.parent).get(_key(path.name), []) if name.strip() else []
        if path in found or (not found and os.path.isfile(path)):
            return [path]
        return found or (self._images_below(root).get(_key(name.strip()), []) if looks_below else [])

    def hits(self, names: Sequence[str], root: Path, looks_below: bool = True) -> int:
        """Count the names that mean an image in this folder."""
        found = (self.matches(name, root, looks_below) for name in names)
        return sum(bool(paths) and is_named_as_image(paths[0].name) for paths in found)

    @functools.cached_property
    def folders(self) -> list[Path]:
        """These are the places where the images may be: the table's folder, and the two levels below it."""
        unpacked = []
        for archive in self.archives():
            try:
                unpacked.append(on_disk(archive))
            except InputError as error:
                notify(f"Not looking for images in {archive.name}: {error}.")
        return self._with_subfolders([*_subfolders(self.beside), *unpacked])

    def _with_subfolders(self, inside: list[Path]) -> list[Path]:
        deeper = (inner for folder in inside[:_MOST_SUBFOLDERS] for inner in _subfolders(folder))
        return [self.beside, *inside[:_MOST_SUBFOLDERS], *itertools.islice(deeper, _MOST_SUBFOLDERS)]

    def archives(self) -> list[Path]:
        """Return the archives beside the table that are named as if they held images, and are not unpacked there."""
        paths = [self.beside / entry.name for entry in _listed(self.beside) if _ARCHIVES_OF_IMAGES.match(entry.name)]
        return [path for path in paths if is_archive(path) and not (self.beside / path.name.split(".")[0]).is_dir()]

    def may_hold(self, name: str, root: Path) -> bool:
        """Say quickly whether a name may mean an image in a folder, since a wide table has many columns to try."""
        key = _key(name.strip())
        return "/" in key or "\\" in key or key in self._images_in(root) or key in self._images_below(root)

    def sees_images(self) -> bool:
        """Say whether there is an image file in any of `folders`, without unpacking archives."""
        return any(map(self._images_in, self._with_subfolders(_subfolders(self.beside))))

    def named_for(self, table: Path | str, usual_split: str | None = None) -> list[Path]:
        """Return the folders that go with a table by name, as test_images goes with test.csv."""
        stem = Path(table).stem.lower()
        split = next((split for split, words in _SPLITS.items() if re.search(words, stem)), usual_split)
        pattern = "|".join([f"(^|/){re.escape(stem)}(/|$)", *([_SPLITS[split]] if split else [])])
        return [folder for folder in self.folders[1:] if re.search(pattern, self.relative(folder).lower())]

    def best_of(self, folders: Sequence[Path], names: Sequence[str]) -> list[Path]:
        """Return those of the folders that hold the most of these names, or none if none holds any."""
        scores = {folder: (self.hits(names, folder), self.hits(names, folder, False)) for folder in folders}
        return [folder for folder, score in scores.items() if score[0] and score == max(scores.values())]

    def root_for_training(self, table: Path | str, names: Sequence[str]) -> Path | None:
        """Return the folder that holds a training table's images, or None if there is none."""
        names = some_of(names)
        best = self.best_of(self.folders, names)
        if self.beside in best:
            return self.beside
        if len(best := self.best_of(self.named_for(table, "train"), names) or best) > 1:
            raise InputError(
                f"the images that {table} lists are in each of {listing(map(self.relative, best))}; "
                f"name one with {data_setting('image_root')}"
            )
        return best[0] if best else None

    def relative(self, folder: Path) -> str:
        """Return a folder's path from the table's folder, or its full path if the two share none."""
        path, beside = (Path(os.path.realpath(as_given(str(item)))) for item in (folder, self.beside))
        return (Path(os.path.relpath(path, beside)) if path.parts[:2] == beside.parts[:2] else path).as_posix()

    def folder_at(self, relative: str | os.PathLike[str]) -> Path:
        """Return the folder at a path from the table's folder, which may lead into an archive or out of one."""
        if (given := as_given(str(self.beside))) == str(self.beside):
            return on_disk(self.beside / relative)
        return on_disk(Path(os.path.normpath(os.path.join(os.path.realpath(given), relative))))


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _listed(folder) if entry.is_dir()]
