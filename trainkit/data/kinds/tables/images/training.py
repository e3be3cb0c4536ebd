"""This module opens a table of images to train on: it settles the targets, and the folder of the images."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainkit.data.archives import on_disk
from trainkit.data.kinds.images.folders import CACHE_MB
from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.images import tags
from trainkit.data.kinds.tables.images.finding import Finder, folder_of, some_of
from trainkit.data.kinds.tables.images.source import ListedImages
from trainkit.data.kinds.tables.interpreting import targets_to_train_on
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import holds_yes_or_no
from trainkit.errors import InputError, as_given, brief, listing
from trainkit.support.advice import data_setting
from trainkit.support.notices import notify, warn

_TARGET_NAMES = "target", "label", "class", "labels", "tags", "category"


def finder_for(cells: Cells) -> Finder:
    """Return a finder that starts in the table's folder, or for a DataFrame in the current one."""
    return Finder(folder_of(cells.path) if isinstance(cells.path, Path) else Path())


def images_to_train_on(
    cells: Cells,
    options: Options,
    column: str,
    roots: Sequence[str | os.PathLike[str]] = (),
    *,
    mode: str | None = None,
    skip_damaged: bool = False,
    cache_mb: float = CACHE_MB,
) -> ListedImages:
    """Open the images that `column` lists.

    If the user gave an `image_root`, `roots` has it as a path from the table's folder, and then from the current one.
    """
    for key in (key for key in ("text", "features") if getattr(options, key) is not None):
        raise InputError(f"{data_setting(key)} has no use with a column of images, the only input; leave it out")
    cells.refuse_unknown(dict.fromkeys(options.targets, "which is to be the target") | {column: "which lists images"})
    column, finder = cells.name_of(column, ""), finder_for(cells)
    root = _root(cells, column, finder, roots)
    targets = [cells.name_of(name, "") for name in options.targets] or likely_targets(cells, column, options.drop)
    if column in targets:
        raise InputError(f"{brief(column)} lists the images, so it cannot be the target")
    for name in (name for name in (*options.categorical, *options.numeric) if cells.name_of(name, "") not in targets):
        raise InputError(f"with a column of images, only a target is `categorical` or `numeric`, not {brief(name)}")
    image: dict[str, Any] = {"name": column, "root": finder.relative(root), "table": Path(cells.path).name}
    image["full_root"] = os.path.abspath(as_given(str(root)))
    if _lists_labels(cells, targets, options):
        separator = tags.separator_in(cells[targets[0]].tolist())
        image["tags"] = {"name": targets[0], "separator": separator}
        labels = tags.tags_in(cells, targets[0], separator)
        cells, targets = tags.with_column_for_each(cells, targets[0], separator, labels), labels
        options = replace(options, task="multilabel")
    others = [name for name in cells.names if name and name not in (column, *targets)]
    options = replace(options, target=targets, drop=others, categorical=[*options.categorical, column])

    def read_targets(rows: Cells) -> Table:
        table = targets_to_train_on(rows, options)
        table.preprocessing["image"] = image
        return table

    source = ListedImages(
        cells, column, finder, root, read_targets, mode=mode, skip_damaged=skip_damaged, cache_mb=cache_mb
    )
    if repeated := [path for path, rows in Counter(source.paths).items() if rows > 1]:
        warn(
            f"{source.name} lists {len(repeated):,} of its images in several rows, and each row is a sample of its "
            f"own: {listing(repeated, 3)}. For several labels, give an image one row that has them all."
        )
    return source


def _root(cells: Cells, column: str, finder: Finder, readings: Sequence[str | os.PathLike[str]]) -> Path:
    names = cells[column].tolist()
    stated = [*map(finder.folder_at, readings[:1]), *(on_disk(Path(reading)) for reading in readings[1:])]
    if best := finder.best_of(stated, some_of(names)):
        return best[0]
    if not stated and (root := finder.root_for_training(cells.path, names)):
        return root
    places = " or ".join(dict.fromkeys(map(str, stated))) or f"{finder.beside} or the folders in it"
    raise InputError(
        f"the images that {cells.path} lists in {brief(column)}, such as {listing(map(brief, names[:3]))}, are not in "
        f"{places}. Name their folder with {data_setting('image_root')}"
    )


def likely_targets(cells: Cells, column: str, dropped: Sequence[str] = ()) -> list[str]:
    """Return the only other column, or one that is named as a target, or all if all are yes or no. Else ask."""
    unwanted = {column, "", *(cells.name_of(name, "which `drop` names") for name in dropped)}
    others = [name for name in cells.names if name not in unwanted]
    if len(others) > 1:
        others = [name for name in others if name.lower() != "id" and not columns.numbers_rows(name, cells[name])]
        others = [name for name in others if not columns.names_splits(cells[name])]
    if named := [name for usual in _TARGET_NAMES for name in others if name.lower() == usual]:
        return named[:1]
    if len(others) == 1 or (others and all(holds_yes_or_no(cells[name]) for name in others)):
        return others
    beside = f"also has {listing(map(brief, others), 20)}" if others else "has no column of labels"
    raise InputError(
        f"{cells.path} lists images in {brief(column)}, and {beside}. Name what to predict with "
        f"{data_setting('target')}, which may be several columns"
    )


def _lists_labels(cells: Cells, targets: list[str], options: Options) -> bool:
    """Say whether the target is one column whose cells each list several labels."""
    texts = cells[targets[0]]
    if len(targets) > 1 or options.categorical or options.numeric or holds_yes_or_no(texts):
        return False
    if options.task is None and tags.are_lists(texts.tolist()):
        notify(f"{brief(targets[0])} is read as lists of labels. If not, set {data_setting('task')} to classification.")
        return True
    return options.task == "multilabel"
