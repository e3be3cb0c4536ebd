"""This module opens a table, either afresh to train on, or in the way that a trained model expects."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trainkit.data.kinds.tables import columns, formats, spellings
from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.kinds.tables.columns import Fitted
from trainkit.data.kinds.tables.formats import TableData
from trainkit.data.kinds.tables.formats.workbooks import Sheet
from trainkit.data.kinds.tables.images.source import ListedImages
from trainkit.data.kinds.tables.images.training import images_to_train_on
from trainkit.data.kinds.tables.interpreting import table_to_train_on, training_cells
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.rich.dates import DateReader
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import rows_with_targets, target_columns, yes_or_no
from trainkit.data.kinds.tables.text.table import TextTable, holds_text
from trainkit.data.kinds.tables.values import Categories, NumberReader, Numbers, categories, without_words, words_among
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify


def read_table(
    path: TableData,
    target: str | Sequence[str] | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    task: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    *,
    header: bool | None = None,
    numeric: Sequence[str] = (),
    features: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    text: str | None = None,
    tokenizer: str | None = None,
    max_length: int | None = None,
    split: Mapping[str, Any] | None = None,
    image: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
) -> Table | ListedImages:
    """Read a table to train on. Whatever is not given is inferred, as docs/tables.md describes.

    `path` is a CSV or TSV file, a workbook, a Parquet file, or a pandas or Polars DataFrame. `target` is the column to
    predict, or a list of them. `drop` lists columns to leave out, and `categorical` and `numeric` those that hold
    categories or numbers whatever they look like. `task` is "classification", "regression" or "multilabel", and
    `decimal` is "." or ",". `encoding`, such as "windows-1251", is for a file that is not Unicode, and `sheet` for a
    workbook that has several. With `header=False`, the columns are named 1, 2, 3 and so on.

    `split` decides the rows that `fit(table, val=0.2)` sets aside: {"group": "patient"} keeps each patient on one side,
    and {"time": "date"} takes the latest. It may also have a "seed".

    `features="rich"` reads dates, scales numbers robustly and keeps thousands of categories. `dayfirst` then says
    whether 01/02/2024 is in February, if no date shows it. The model reads later tables in the same way.

    `text` names a column of free text, which is then the only input, as docs/text.md describes. Its vocabulary is
    fitted, unless `tokenizer` is "hf:OWNER/REPO" or a tokenizer.json. Texts are cut to `max_length`.

    `image` names a column of image files, which are then the only input, as docs/listed-images.md describes.
    `image_root` is their folder, from the table's or the current one.
    """
    options = Options(target, drop, categorical, task, decimal, encoding, header, numeric, features, dayfirst, sheet)
    options = replace(options, text=text, tokenizer=tokenizer, max_length=max_length, split=split)
    if image is not None:
        roots = [] if image_root is None else [image_root, image_root]
        return images_to_train_on(training_cells(path, options, [str(image)]), options, str(image), roots)
    if image_root is not None:
        raise InputError("image_root is for a column of image files; name one with image=")
    return table_to_train_on(training_cells(path, options), options)


def read_table_like(data: TableData, preprocessing: dict[str, Any], with_targets: bool = True) -> Table:
    """Read a table in the way that `preprocessing`, from a training table, describes.

    Columns are found by name. If `with_targets` is false, the target column is not read and every row is kept.
    """
    inputs, targets = preprocessing["columns"], target_columns(preprocessing) if with_targets else []
    inputs = [preprocessing["text"]] if holds_text(preprocessing) else inputs
    wanted, keeps_na = [*inputs, *targets], preprocessing.get("keeps_na", ())
    cells = as_written = cells_with(wanted, data, preprocessing, with_targets)
    for fitted in wanted:
        if "mean" in fitted:
            cells = _with_truths_as_digits(cells, fitted)
        if fitted["name"] in preprocessing.get("numeric", ()):
            cells = without_words(cells, fitted["name"])
    for target in targets:
        is_quantity = all(map(spellings.is_number, target.get("classes", ())))
        cells = rows_with_targets(cells, target["name"], is_quantity, target["name"] in keeps_na)
    usual = preprocessing["decimal"] if cells.separator == preprocessing["separator"] else None
    reader = NumberReader(cells, [fitted["name"] for fitted in wanted if "mean" in fitted], usual=usual, is_new=True)
    decimal, parsed = cells.mark_of_categories(reader.decimal), dict[str, Any]()
    date_reader = DateReader(cells, [fitted["name"] for fitted in inputs if "dayfirst" in fitted])
    for fitted in wanted:
        name = fitted["name"]
        if "mean" in fitted:
            parsed[name] = _known_numbers(cells, fitted, reader)
        elif "classes" in fitted:
            parsed[name] = _known_classes(cells, fitted, decimal, name in keeps_na)
        elif "categories" in fitted:
            parsed[name] = _known_categories(cells, fitted, decimal, name in keeps_na)
        elif "dayfirst" in fitted:
            parsed[name] = date_reader.dates(name, fitted)
        elif "max_length" in fitted:
            parsed[name] = cells[name]
        else:
            parsed[name] = yes_or_no(cells, name)
    form = TextTable if holds_text(preprocessing) else Table
    table = form(str(cells.path), parsed, cells.lines, np.arange(len(cells.lines)), preprocessing)
    table.cells = as_written.at_lines(cells.lines)
    if with_targets:
        table.unmatched_truths = _truths_spelled_otherwise(cells, inputs)
    return table


def _truths_spelled_otherwise(cells: Cells, inputs: list[Fitted]) -> dict[str, Categories]:
    """Return the columns of yes and no that have a spelling which training did not have."""
    known = {fitted["name"]: fitted.get("categories", ()) for fitted in inputs}
    found = {name: columns.feature_categories(cells, name) for name in known if spellings.truths_in(known[name])}
    return {name: column for name, column in found.items() if set(column.names) - {"", *known[name]}}


def rescaled(table: Table, preprocessing: dict[str, Any]) -> Table:
    """Read a table that was scaled by its own rows again, for a model with this preprocessing.

    It is returned as it is if its rows, its decimal mark or the order of its dates would change.
    """
    if table.read_cells is None or table.preprocessing == preprocessing:
        return table
    own, theirs = _spellings(table.preprocessing), _spellings(preprocessing)
    if any(own[key] != theirs[key] for key in own.keys() & theirs.keys()):
        return table
    again = read_table_like(table.read_cells(), preprocessing)
    if not np.array_equal(again.lines, table.lines):
        return table
    notify(f"{table.name} was scaled by its own rows, so it is read again as the model's training table was.")
    return again


def _spellings(preprocessing: dict[str, Any]) -> dict[str | None, Any]:
    """Return whether each column of dates has its day first, and under None the decimal mark, where they are known."""
    found = {fitted["name"]: fitted.get("dayfirst") for fitted in preprocessing["columns"]}
    return {key: way for key, way in (found | {None: preprocessing["decimal"] or None}).items() if way is not None}


def cells_with(wanted: list[Fitted], data: TableData, preprocessing: dict[str, Any], with_targets: bool) -> Cells:
    """Read a table's cells, and refuse it unless it has the wanted columns."""
    everything, has_header = [*preprocessing["columns"], preprocessing["target"]], "width" not in preprocessing
    known = [name for fitted in everything for name in fitted.get("categories", fitted.get("classes", ()))]
    names, sheet = [fitted["name"] for fitted in wanted], Sheet(preprocessing.get("sheet"), is_for_later_file=True)
    encoding, text = preprocessing.get("encoding"), preprocessing.get("text", {}).get("name")
    cells = formats.open_cells(data, names, known, encoding, has_header, not with_targets, sheet, text)
    if not has_header and not isinstance(data, Cells):  # the keys of a dict have no order to go by
        targets = [fitted["name"] for fitted in target_columns(preprocessing)]
        cells = _numbered_as_in_training(cells, preprocessing["width"], targets, with_targets)
    if absent := [brief(name) for name in names if cells.place_of(name) is None]:
        raise InputError(
            f"{cells.path} lacks the model's column {listing(absent, len(absent))}; "
            f"it has {listing(map(brief, cells.names))}"
        )
    return cells


def _numbered_as_in_training(cells: Cells, width: int, targets: list[str], with_targets: bool) -> Cells:
    """Name the columns of a table by their places. It has all those of the training file, or all but the targets."""
    names, filled = [str(place + 1) for place in range(width)], len(cells.without_empty_end().names)
    if len(cells.names) == width - len(targets) and not with_targets:
        return cells.renamed([name for name in names if name not in targets])
    if not filled <= width <= len(cells.names):
        others = "" if with_targets else f", or {width - len(targets)} without the target"
        raise InputError(
            f"{cells.path} has {filled} columns. The training file had no header, so they are matched by place: "
            f"it needs {width}{others}"
        )
    return cells.renamed([str(place + 1) for place in range(len(cells.names))])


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
