"""This module opens a table, either afresh to train on, or in the way that a trained model expects."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.data.kinds.tables import columns, spellings
from trainkit.data.kinds.tables.cells import TEXT, Cells, read_cells
from trainkit.data.kinds.tables.columns import Fitted, Values
from trainkit.data.kinds.tables.interpreting import table_to_train_on, training_cells
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import rows_with_targets
from trainkit.data.kinds.tables.values import Categories, NumberReader, Numbers, categories, without_words, words_among
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify

PathLike = str | os.PathLike[str]


def read_table(
    path: PathLike,
    target: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    task: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    *,
    header: bool | None = None,
    numeric: Sequence[str] = (),
) -> Table:
    """Read a CSV or TSV file to train on. Whatever is not given is inferred, as docs/tables.md describes.

    `target` is the column to predict. `drop` lists columns to leave out, and `categorical` and `numeric` those that
    hold categories or numbers whatever they look like. `task` is "classification" or "regression", and `decimal` is
    "." or ",". `encoding`, such as "windows-1251", is for a file that is not Unicode. With `header=False`, the columns
    are named 1, 2, 3 and so on. The model reads later files in the same way.
    """
    options = Options(target, drop, categorical, task, decimal, encoding, header, numeric)
    return table_to_train_on(training_cells(Path(path), options), options)


def read_table_like(path: PathLike, preprocessing: dict[str, Any], with_targets: bool = True) -> Table:
    """Read a table in the way that `preprocessing`, from a training table, describes.

    Columns are found by name. If `with_targets` is false, the target column is not read and every row is kept.
    """
    inputs, target = preprocessing["columns"], preprocessing["target"]
    wanted, keeps_na = [*inputs, target] if with_targets else inputs, preprocessing.get("keeps_na", ())
    cells = _cells_with(wanted, Path(path), preprocessing, with_targets)
    for fitted in wanted:
        if "mean" in fitted:
            cells = _with_truths_as_digits(cells, fitted)
        if fitted["name"] in preprocessing.get("numeric", ()):
            cells = without_words(cells, fitted["name"])
    if with_targets:
        is_quantity = all(map(spellings.is_number, target.get("classes", ())))
        cells = rows_with_targets(cells, target["name"], is_quantity, target["name"] in keeps_na)
    usual = preprocessing["decimal"] if cells.separator == preprocessing["separator"] else None
    reader = NumberReader(cells, [fitted["name"] for fitted in wanted if "mean" in fitted], usual=usual, is_new=True)
    decimal, parsed = cells.mark_of_categories(reader.decimal), dict[str, Values]()
    for fitted in wanted:
        name = fitted["name"]
        if "mean" in fitted:
            parsed[name] = _known_numbers(cells, fitted, reader)
        elif "classes" in fitted:
            parsed[name] = _known_classes(cells, fitted, decimal, name in keeps_na)
        else:
            parsed[name] = _known_categories(cells, fitted, decimal, name in keeps_na)
    return Table(str(path), parsed, cells.lines, np.arange(len(cells.lines)), preprocessing)


def _cells_with(wanted: list[Fitted], path: Path, preprocessing: dict[str, Any], with_targets: bool) -> Cells:
    """Read a file's cells, and refuse it unless it has the wanted columns."""
    everything, has_header = [*preprocessing["columns"], preprocessing["target"]], "width" not in preprocessing
    known = [name for fitted in everything for name in fitted.get("categories", fitted.get("classes", ()))]
    names = [fitted["name"] for fitted in wanted]
    cells = read_cells(path, names, known, preprocessing.get("encoding"), has_header, to_predict=not with_targets)
    if not has_header:
        cells = _numbered_as_in_training(cells, preprocessing["width"], preprocessing["target"]["name"], with_targets)
    if absent := [brief(name) for name in names if cells.place_of(name) is None]:
        raise InputError(
            f"{path} lacks the model's column {listing(absent)}; it has {listing(map(brief, cells.names))}"
        )
    return cells


def _numbered_as_in_training(cells: Cells, width: int, target: str, with_targets: bool) -> Cells:
    """Name the columns of a file with no header. It has all those of the training file, or all but the target."""
    names, filled = [str(place + 1) for place in range(width)], len(cells.without_empty_end().names)
    if len(cells.names) == width - 1 and not with_targets:
        return replace(cells, names=[name for name in names if name != target])
    if not filled <= width <= len(cells.names):
        others = "" if with_targets else f", or {width - 1} without the target"
        raise InputError(
            f"{cells.path} has {filled} columns. The training file had no header, so they are matched by place: "
            f"it needs {width}{others}"
        )
    return cells


def _with_truths_as_digits(cells: Cells, fitted: Fitted) -> Cells:
    """Turn True and False into 1 and 0, in a column that held only those two numbers in training."""
    name, mean = fitted["name"], fitted["mean"]
    is_binary = math.isclose(fitted["std"] ** 2, mean * (1 - mean), abs_tol=1e-9) and fitted.get("is_whole", True)
    if not is_binary or not words_among(cells[name]).any():
        return cells
    digits = [spellings.TRUTHS.get(text.lower(), text) for text in cells[name].tolist()]
    return cells.with_column(name, np.array(digits, TEXT))


def _known_numbers(cells: Cells, fitted: Fitted, reader: NumberReader) -> Numbers:
    numbers = reader.numbers(fitted["name"], fitted)
    units, filled = {numbers.unit, fitted["unit"]}, ~np.isnan(numbers.values)
    if len(units) > 1 and ("%" in units or "" not in units) and filled.any():
        problem = f"had the unit {fitted['unit'] or 'of a bare number'} in training"
        raise cells.fault(fitted["name"], int(filled.argmax()), problem)
    return numbers


def _known_classes(cells: Cells, fitted: Fitted, decimal: str, keeps_na: bool) -> Categories:
    name, classes = fitted["name"], fitted["classes"]
    labels = spellings.respelled(categories(cells[name], keeps_na), classes, decimal)
    if (unknown := columns.places_in(classes, labels) < 0).any():
        problem = f"is a class that the training set lacks; it has {listing(map(brief, classes), 20)}"
        raise cells.fault(name, int(unknown.argmax()), problem)
    return labels


def _known_categories(cells: Cells, fitted: Fitted, decimal: str, keeps_na: bool) -> Categories:
    name, known = fitted["name"], fitted["categories"]
    found = spellings.respelled(columns.feature_categories(cells, name, keeps_na), known, decimal)
    if new := sorted(set(found.names) - {"", *known}):
        notify(
            f"{cells.path}: {brief(name)} has values that the model never learned: {listing(map(brief, new))}. "
            "They count as none of its categories."
        )
    return found
