"""This module opens a table, either afresh to train on, or in the way that a trained model expects."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.cells import Cells, read_cells
from trainkit.data.kinds.tables.columns import Values
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.values import (
    Categories,
    NumberReader,
    categories,
    counted,
    holds_numbers,
    is_no_number,
    respelled,
)
from trainkit.errors import InputError, brief, listing
from trainkit.support.advice import advice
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
) -> Table:
    """Read a CSV or TSV file to train on. Whatever is not given is inferred, as docs/tables.md describes.

    `target` is the column to predict. `drop` lists columns to leave out, and `categorical` those that hold categories
    whatever they look like. `task` is "classification" or "regression", and `decimal` is "." or ",". `encoding`, such
    as "windows-1251", is for a file that is not Unicode, and for later files that the model is given.
    """
    if task not in (None, "classification", "regression") or decimal not in (None, ".", ","):
        raise InputError(f"task is classification or regression, and decimal '.' or ','; got {task!r}, {decimal!r}")
    cells = read_cells(Path(path), [target] if target else (), encoding=encoding)
    left_out = {cells.name_of(name, "which `drop` names"): "dropped" for name in drop}
    as_text = {cells.name_of(name, "which `categorical` names") for name in categorical}
    names = [cells.name_of(name, "") for name in cells.names if name and name not in left_out]
    if len(names) < 2:
        raise InputError(
            f"{path} needs a target and another column, and has {listing(map(brief, names)) or 'none'}; "
            "separate columns with commas, semicolons or tabs"
        )
    target = cells.name_of(target, "which is to be the target") if target else columns.likely_target(names)
    if target in left_out or (target in as_text and task == "regression"):
        setting = "drop" if target in left_out else "categorical"
        raise InputError(f"{brief(target)} is the target; take it out of `{setting}`")
    is_quantity = task == "regression" or (target not in as_text and holds_numbers(cells[target]))
    cells = _rows_with_targets(cells, target, is_quantity)
    numeric = [name for name in names if name != target and name not in as_text and holds_numbers(cells[name])]
    reader = NumberReader(cells, [*numeric, target] if is_quantity else numeric, decimal)
    parsed: dict[str, Values] = {}
    for name in (name for name in names if name != target):
        values = reader.numbers(name) if name in numeric else columns.feature_categories(cells, name)
        if name not in as_text and (reason := columns.reason_to_leave_out(name, values)):
            left_out[name] = reason
        else:
            parsed[name] = values
    left_out |= {f"column {place + 1}": "it has no name" for place, name in enumerate(cells.names) if not name}
    if not parsed:
        reasons = listing(f"{brief(name)} ({reason})" for name, reason in left_out.items())
        raise InputError(f"{path} has no column to learn from. Left out: {reasons}")
    parsed[target] = reader.numbers(target) if is_quantity else categories(cells[target])
    task = task or columns.likely_task(parsed[target])
    if task == "classification":
        parsed[target] = _classes(cells, target, is_stated=target in as_text)
    facts = {"kind": "table", "task": task, "target": {"name": target}, "left_out": left_out}
    facts |= {"separator": cells.separator, "decimal": reader.decimal or ""}
    if encoding:
        facts["encoding"] = encoding
    return Table.fitted(str(path), parsed, cells.lines, np.arange(len(cells.lines)), facts)


def _rows_with_targets(cells: Cells, target: str, is_quantity: bool) -> Cells:
    """Leave out the rows whose target is missing, with a notice."""
    if is_quantity:
        missing = np.fromiter(map(is_no_number, cells[target]), bool)
    else:
        found = categories(cells[target])
        missing = np.array([not name for name in found.names])[found.codes]
    if missing.all():
        raise InputError(f"{cells.path} has no values in its target column, {brief(target)}")
    if not missing.any():
        return cells
    spellings = listing(map(brief, sorted(set(cells[target][missing].tolist()))))
    notify(
        f"{cells.path}: left out row {listing(cells.lines[missing])}, where {brief(target)} is missing ({spellings})."
    )
    return cells.only(~missing)


def _classes(cells: Cells, target: str, is_stated: bool) -> Categories:
    """Read the target column as classes. Labels that may be slips are refused, unless the user stated its kind."""
    found = categories(cells[target])
    counts, seen = counted(found), dict[str, str]()
    if len(counts) < 2:
        raise InputError(f"{cells.path}: {brief(target)} has one class only, {brief(found.names[0])}; check the target")
    if is_stated:
        return found
    setting = advice(python="tk.data.read_table(path, categorical=[...])", command="data.categorical")
    way_out = f"If it is a class of its own, list {brief(target)} in {setting}"
    for name, count in counts.most_common():
        first = seen.setdefault(columns.folded(name), name)
        if first != name or (name == "None" and 10 * count < len(found.codes)):
            problem = f"may be a spelling of {brief(first)}" if first != name else "may be a missing value"
            raise cells.fault(target, int((found.codes == found.names.index(name)).argmax()), f"{problem}. {way_out}")
    if len(counts) > max(20, len(found.codes) // 2):
        setting = advice(python="tk.data.read_table(path, target=...)", command="data.target")
        raise InputError(
            f"{cells.path}: {brief(target)} has {len(counts):,} values in {len(found.codes):,} rows, too many to be "
            f"classes. Name the column to predict with {setting}"
        )
    return found


def read_table_like(path: PathLike, preprocessing: dict[str, Any], with_targets: bool = True) -> Table:
    """Read a table in the way that `preprocessing`, from a training table, describes.

    Columns are found by name. If `with_targets` is false, the target column is not read and every row is kept.
    """
    inputs, target = preprocessing["columns"], preprocessing["target"]
    wanted = [*inputs, target] if with_targets else inputs
    known = [name for fitted in (*inputs, target) for name in fitted.get("categories", fitted.get("classes", ()))]
    cells = read_cells(Path(path), [fitted["name"] for fitted in wanted], known, preprocessing.get("encoding"))
    if absent := [brief(fitted["name"]) for fitted in wanted if cells.place_of(fitted["name"]) is None]:
        raise InputError(
            f"{path} lacks the model's column {listing(absent)}; it has {listing(map(brief, cells.names))}"
        )
    if with_targets:
        cells = _rows_with_targets(cells, target["name"], all(map(str.isdecimal, target.get("classes", ()))))
    usual = preprocessing["decimal"] if cells.separator == preprocessing["separator"] else None
    reader = NumberReader(cells, [fitted["name"] for fitted in wanted if "mean" in fitted], usual=usual)
    parsed: dict[str, Values] = {}
    for fitted in wanted:
        name = fitted["name"]
        if "mean" in fitted:
            parsed[name] = numbers = reader.numbers(name, fitted)
            units, filled = {numbers.unit, fitted["unit"]}, ~np.isnan(numbers.values)
            if len(units) > 1 and ("%" in units or "" not in units) and filled.any():
                raise cells.fault(
                    name, int(filled.argmax()), f"had the unit {fitted['unit'] or 'of a bare number'} in training"
                )
        elif "classes" in fitted:
            parsed[name] = labels = respelled(categories(cells[name]), fitted["classes"])
            if (unknown := columns.places_in(fitted["classes"], labels) < 0).any():
                classes = listing(map(brief, fitted["classes"]), 20)
                raise cells.fault(
                    name, int(unknown.argmax()), f"is a class that the training set lacks; it has {classes}"
                )
        else:
            parsed[name] = found = respelled(columns.feature_categories(cells, name), fitted["categories"])
            if new := sorted(set(found.names) - {"", *fitted["categories"]}):
                notify(
                    f"{path}: {brief(name)} has values that the model never learned: {listing(map(brief, new))}. "
                    "They count as none of its categories."
                )
    return Table(str(path), parsed, cells.lines, np.arange(len(cells.lines)), preprocessing)
