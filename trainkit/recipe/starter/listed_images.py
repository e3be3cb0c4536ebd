"""This module tells whether what `trainkit init` is given is a table that lists images, or a folder with one."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from trainkit.data.kinds import ImageKind, TableKind, kind_at
from trainkit.data.kinds.base import Settings
from trainkit.data.kinds.images.search import entries
from trainkit.data.kinds.images.splits import splits_among
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.formats import is_zipped_table, unpacked
from trainkit.data.kinds.tables.header import loose_name
from trainkit.data.kinds.tables.images.finding import Finder, folder_of, is_named_as_image, some_of
from trainkit.data.kinds.tables.interpreting import training_cells
from trainkit.data.kinds.tables.options import Options
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify

_NOT_FOR_TRAINING = re.compile("test|val|submission|readme|licen[cs]e", re.IGNORECASE)
_FOR_TRAINING = re.compile("train|label", re.IGNORECASE)
_FOR_OTHER_TABLES = "features", "text"
_BYTES_TO_LOOK_AT, _ROWS_TO_LOOK_AT = 4096, 1000


class Listing(NamedTuple):
    """This is a table that lists images in `column`, and any table beside it to validate on."""

    table: Path
    val: Path | None
    column: str


def with_tables_unpacked(paths: list[Path]) -> list[Path]:
    """Return these paths with the table itself in place of each archive such as train.csv.zip."""
    return [unpacked(path) if is_zipped_table(path) else path for path in paths]


def find_listing(path: Path, options: Settings) -> Listing | None:
    """Return the table of images that a path is or holds, or None if it is other data."""
    kind, is_stated = kind_at(path), options.get("image") is not None or options.get("image_root") is not None
    if not is_stated and any(options.get(key) is not None for key in _FOR_OTHER_TABLES):
        return None
    if isinstance(kind, TableKind):
        column = _column_of_images(path, options, is_stated)
        return None if column is None else Listing(path, None, column)
    if not isinstance(kind, ImageKind):
        return None
    inside = entries(path)
    if len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink():
        return find_listing(inside[0], options)
    tables = [entry for entry in with_tables_unpacked(inside) if TableKind().recognises(entry)]
    candidates = [table for table in tables if not _NOT_FOR_TRAINING.search(table.stem.replace("trainval", ""))]
    found = {}
    for table in [table for table in candidates if _FOR_TRAINING.search(table.stem)] or candidates:
        with contextlib.nullcontext() if _FOR_TRAINING.search(table.stem) else contextlib.suppress(InputError):
            if (column := _column_of_images(table, options, is_stated, in_folder=True)) is not None:
                found[table] = column
    if len(found) > 1:
        raise InputError(f"{path} has several tables that list images: {listing(found)}. Give init one of them")
    for table, column in found.items():
        by_stem = {other.with_suffix(""): other for other in tables}
        stem, others = splits_among(list(by_stem))
        return Listing(table, by_stem[others[0]] if others and stem == table.with_suffix("") else None, column)
    return None


def _column_of_images(table: Path, options: Settings, is_stated: bool, in_folder: bool = False) -> str | None:
    """Return the column whose values name image files. `in_folder` says that the user gave the table's folder."""
    if options.get("image") is not None:
        return str(options["image"])
    finder = Finder(folder_of(table))
    if not (is_stated or _mentions_images(table) or finder.sees_images() or (in_folder and finder.archives())):
        return None
    how_to_read: Settings = {key: options.get(key) for key in ("target", "encoding", "header", "sheet")}
    cells = training_cells(table, Options(**how_to_read))
    taken = {loose_name(name) for key in ("target", "drop") for name in options.get(key) or ()}
    samples = {
        name: names
        for name, column in zip(cells.names, cells.columns, strict=True)
        if name and loose_name(name) not in taken and (names := some_of(column[:_ROWS_TO_LOOK_AT].tolist()))
        if 2 * len(set(names)) > len(names)  # labels may be numbers that are files' stems too
    }
    root = options.get("image_root")
    folders = finder.folders if root is None else [finder.folder_at(root), finder.folder_at(os.path.abspath(root))]
    shares = {name: _share_found(names, folders, finder) for name, names in samples.items()}
    with_endings = [name for name, names in samples.items() if all(map(is_named_as_image, names))]
    found = [name for name in with_endings if shares[name]] or [name for name in samples if shares[name] > 0.5]
    if found and in_folder and not is_stated and not options.get("target"):
        return None if _folders_are_the_classes(cells, found[0], finder) else _the_one(found, table)
    if found or not (is_stated or with_endings):
        return _the_one(found, table) if found else None
    if not with_endings:
        raise InputError(f"no column of {table} names files in {root}; check it, or name the column with --image")
    if is_stated or len(cells.names) <= 2:
        return with_endings[0]  # opening it says where its files were looked for
    notify(f"{brief(with_endings[0])} names images that are not near {table}. To train on them, give --image-root.")
    return None


def _share_found(names: list[str], folders: list[Path], finder: Finder) -> float:
    """Return the largest share of these names that are images in one of the folders."""
    likely = (folder for folder in folders if any(finder.may_hold(name, folder) for name in names[::4]))
    return max((finder.hits(names, folder) for folder in likely), default=0) / len(names)


def _the_one(columns: list[str], table: Path) -> str:
    if len(columns) > 1:
        raise InputError(f"{table} names images in {listing(map(brief, columns))}; choose a column with --image")
    notify(f"{table} lists images in {brief(columns[0])}. For its other columns, give it to init with --features rich.")
    return columns[0]


def _mentions_images(table: Path) -> bool:
    """Look at a file's first bytes, so that a large table of other data is not read an extra time."""
    with contextlib.suppress(OSError), table.open("rb") as file:
        return bool(re.search(rb"(?i)\.(jpe?g|png|tiff?|bmp|webp)\b", file.read(_BYTES_TO_LOOK_AT)))
    return False


def _folders_are_the_classes(cells: Cells, column: str, finder: Finder) -> bool:
    """Say whether the listed images lie in several folders, and the table adds no labels to those folders' names."""
    names = cells[column].tolist()
    if (root := finder.root_for_training(cells.path, names)) is None:
        return False
    rows = range(0, len(names), max(1, len(names) // 64))
    parents = {row: paths[0].parent.name for row in rows if (paths := finder.matches(names[row], root))}
    if len(set(parents.values())) < 2:
        return False
    others = [texts for name, texts in zip(cells.names, cells.columns, strict=True) if name != column]
    says_the_same = any(all(texts[row] == parent for row, parent in parents.items()) for texts in others)
    return says_the_same or not _FOR_TRAINING.search(Path(cells.path).stem)
