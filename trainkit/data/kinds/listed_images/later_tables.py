"""This module opens a further table of images, to validate or predict, in the way that the training table was."""

import functools
from pathlib import Path
from typing import Any

from trainkit.data.archives import on_disk
from trainkit.data.kinds.base import Preprocessing
from trainkit.data.kinds.images.folders import CACHE_MB
from trainkit.data.kinds.images.kind import stored_options
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.formats import TableData
from trainkit.data.kinds.tables.images import tags
from trainkit.data.kinds.tables.images.finding import Finder, some_of
from trainkit.data.kinds.tables.images.source import ListedImages
from trainkit.data.kinds.tables.images.training import finder_for
from trainkit.data.kinds.tables.reading import cells_with, read_table_like
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify


def images_like(data: TableData, preprocessing: Preprocessing, with_targets: bool) -> ListedImages:
    """Open the images that a table lists. Without `with_targets`, it needs only their column."""
    image = preprocessing["image"]
    targets = [image["tags"]] if "tags" in image else target_columns(preprocessing)
    cells = cells_with([image, *targets] if with_targets else [image], data, preprocessing, with_targets)
    if with_targets and "tags" in image:
        labels = preprocessing["target"]["classes"]
        cells = tags.with_column_for_each(cells, image["tags"]["name"], image["tags"]["separator"], labels)
    read_targets = functools.partial(read_table_like, preprocessing=preprocessing, with_targets=with_targets)
    finder, options = finder_for(cells), stored_options(preprocessing)
    root = _root(cells, finder, image)
    return ListedImages(cells, image["name"], finder, root, read_targets, **options, cache_mb=CACHE_MB * with_targets)


def _root(cells: Cells, finder: Finder, image: dict[str, Any]) -> Path:
    """Find a later table's folder. One named like the table comes first, since test/1.jpg is not train/1.jpg."""
    names, usual = some_of(cells[image["name"]].tolist()), finder.folder_at(image["root"])
    own = [] if Path(cells.path).name == image["table"] else finder.named_for(cells.path)
    for folders in own, [usual], [finder.beside], [on_disk(Path(image["full_root"]))], finder.folders:
        if len(best := finder.best_of(folders, names)) > 1:
            raise InputError(
                f"the images that {cells.path} lists are in each of {listing(map(finder.relative, best))}; "
                "put the table into the right one, or write the folder before each name"
            )
        if best:
            if best[0] != finder.beside:
                notify(f"The images that {cells.path} lists are read from {best[0]}.")
            return best[0]
    raise InputError(
        f"the images that {cells.path} lists, such as {listing(map(brief, names[:3]))}, are neither near it nor in "
        f"{image['full_root']}. Put the table beside their folder, or list their full paths"
    )
