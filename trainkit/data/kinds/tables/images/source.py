"""`ListedImages` is a data set of the image files that a table lists, with that table's targets."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.images.finding import Finder
from trainkit.data.kinds.tables.table import Table
from trainkit.data.sources import Source
from trainkit.data.sources.class_numbers import renumbered
from trainkit.errors import InputError, as_given, brief, lines, listing, one_line
from trainkit.support.advice import advice

KIND = "table of images"


class ListedImages(ImageFiles):
    """This data set has the image that each row names in `column`, and the targets that `read_targets` finds."""

    preprocessing: dict[str, Any]

    def __init__(
        self,
        cells: Cells,
        column: str,
        finder: Finder,
        root: Path,
        read_targets: Callable[[Cells], Table],
        *,
        mode: str | None,
        skip_damaged: bool,
        cache_mb: float,
    ) -> None:
        self.name, table = as_given(str(cells.path)), read_targets(cells)
        cells = cells.only(np.isin(cells.lines, table.lines))  # a row with no target needs no image
        files = _files(cells, column, finder, root)
        self._take(files, mode, skip_damaged, cache_mb)
        if len(self.paths) < len(files):
            kept = set(self.paths)
            if not skip_damaged:
                raise InputError(f"{self.name} lists files that are not images: {listing(sorted(set(files) - kept))}")
            cells = cells.only(np.array([path in kept for path in files]))
            table = read_targets(cells)
        table.preprocessing = table.preprocessing | self.preprocessing | {"kind": KIND}
        self._take_targets(table)
        self.split, self.cells = table.split, cells

    def _take_targets(self, table: Table) -> None:
        self._table, self.preprocessing, self.targets = table, table.preprocessing, table.targets
        self.classes, self.labels_are_names = table.classes, table.labels_are_names

    @property
    def _remedy(self) -> str:
        return "Repair them, or remove their rows" + advice(python="", command=", or set data.skip_damaged=true")

    def _with(self, table: Any, rows: NDArray) -> "ListedImages":
        part = copy.copy(self)
        part.paths, part._digests, part._shapes = [self.paths[i] for i in rows], self._digests[rows], self._shapes[rows]
        part.split = part.cells = None
        part._take_targets(table)
        return part

    def parts(self, kept: NDArray, held: NDArray) -> tuple[Source, Source]:
        train, val = self._table.parts(kept, held)
        return self._with(train, kept), self._with(val, held)

    def _subset(self, indices: NDArray) -> Source:
        return self._with(self._table._subset(indices), indices)

    def number_classes(self, classes: list[str]) -> None:
        if self.classes is None or self.classes == classes or self.targets is None:
            return
        if not self.labels_are_names:
            raise InputError(f"{self.name} has the labels {listing(self.classes)}, and the model {listing(classes)}")
        self.targets, self.classes = renumbered(self.targets, self.classes, classes, self.name), list(classes)


def _files(cells: Cells, column: str, finder: Finder, root: Path) -> list[Path]:
    """Return each row's file, or name all the rows that have none or several."""
    names = cells[column].tolist()
    found = [finder.matches(name, root) for name in names]
    problems = [
        one_line(f"  row {line}: {brief(name)}" + (f" may be {listing(paths, 3)}" if paths else " is missing"))
        for line, name, paths in zip(cells.lines.tolist(), names, found, strict=True)
        if len(paths) != 1
    ]
    if problems:
        heading = f"{cells.path} lists images that {root} does not have exactly once. Mend or remove their rows:"
        raise InputError(lines(heading, *problems))
    return [paths[0] for paths in found]
