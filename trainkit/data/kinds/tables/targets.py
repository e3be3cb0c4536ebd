"""This module reads a table's target columns: which rows have a value, and what the values stand for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.data.kinds.tables import columns, spellings
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.columns import Fitted
from trainkit.data.kinds.tables.values import NA_WORDS, Categories, Numbers, categories, counted, is_no_number
from trainkit.data.sources.class_numbers import in_class_order
from trainkit.errors import InputError, brief, listing
from trainkit.support.advice import data_setting
from trainkit.support.notices import notify


def target_columns(preprocessing: dict[str, Any]) -> list[Fitted]:
    """Return what is stored of each column that the model predicts."""
    return list(preprocessing["target"].get("columns", [preprocessing["target"]]))


def fit_targets(names: Sequence[str], parsed: Mapping[str, Any], rows: NDArray, task: str) -> Fitted:
    """Return what a checkpoint stores of the target. That of several columns lists their facts, in their order."""
    if task == "multilabel":
        return {"name": ", ".join(names), "columns": [{"name": name} for name in names], "classes": list(names)}
    if isinstance(parsed[names[0]], Categories):
        return {"name": names[0], "classes": in_class_order(counted(parsed[names[0]], rows))}
    each = [columns.fit_column(name, parsed[name], rows) for name in names]
    each = [fitted | {"std": fitted["std"] or 1.0} for fitted in each]
    if len(each) == 1:
        return each[0]
    scales = {key: [fitted[key] for fitted in each] for key in ("mean", "std")}
    return {"name": ", ".join(names), "columns": each, **scales}


def encoded_targets(target: Fitted, parsed: Mapping[str, Any], rows: NDArray) -> NDArray:
    """Return these rows' targets: places among the classes, standardised numbers, or a 0 or 1 for each label."""
    if "columns" in target:
        return np.stack([encoded_targets(fitted, parsed, rows) for fitted in target["columns"]], 1)
    column = parsed[target["name"]]
    if "classes" in target:
        return columns.places_in(target["classes"], column)[rows].astype(int64)
    return columns.standardized(column.values[rows], target) if "std" in target else column.values[rows].astype(float32)


def holds_yes_or_no(texts: NDArray) -> bool:
    """Say whether a column has values, and all of them mean yes or no."""
    return bool(spellings.truths_in(categories(texts).names, "."))


def yes_or_no(cells: Cells, name: str) -> Numbers:
    """Read a label's column, which has no gaps, as 1 where the label applies and 0 where it does not."""
    found = categories(cells[name])
    truths = [spellings.truths_in([text], ".").get(text) for text in found.names]
    if None in truths:
        row = int((found.codes == truths.index(None)).argmax())
        raise cells.fault(name, row, "does not say whether the label applies; write 1 or 0, yes or no, true or false")
    return Numbers(np.array(truths, np.float64)[found.codes], "")


def rows_with_targets(cells: Cells, target: str, is_quantity: bool, keeps_na: bool = False) -> Cells:
    """Leave out the rows whose target is missing, with a notice. With `keeps_na`, NA is a class."""
    if is_quantity:
        missing = np.fromiter(map(is_no_number, cells[target]), bool)
    else:
        found = categories(cells[target], keeps_na)
        missing = np.array([not name for name in found.names])[found.codes]
    if missing.all():
        raise InputError(f"{cells.path} has no values in its target column, {brief(target)}")
    if not missing.any():
        return cells
    gaps = sorted(set(cells[target][missing].tolist()))
    notice = f"{cells.path}: left out row {listing(cells.lines[missing])}, where {brief(target)} is missing"
    notice += f" ({listing(map(brief, gaps))})."
    if not is_quantity and (words := [brief(text) for text in gaps if text.lower() in NA_WORDS]):
        notice += f" To train with {words[0]} as a class, list the column with {data_setting('categorical')}."
    notify(notice)
    return cells.only(~missing)


def check_classes(cells: Cells, target: str, found: Categories, is_stated: bool) -> None:
    """Refuse a target with one class. Labels that may be slips are refused too, unless the user stated its kind."""
    counts, seen = counted(found), dict[str, str]()
    if len(counts) < 2:
        raise InputError(
            f"{cells.path}: {brief(target)} has one class only, {brief(found.names[0])}. "
            f"Name the column to predict with {data_setting('target')}"
        )
    if is_stated:
        return
    way_out = f"If it is a class of its own, list {brief(target)} with {data_setting('categorical')}"
    for name, count in counts.most_common():
        first = seen.setdefault(columns.folded(name), name)
        if first != name or (name == "None" and 10 * count < len(found.codes)):
            problem = f"may be a spelling of {brief(first)}" if first != name else "may be a missing value"
            raise cells.fault(target, int((found.codes == found.names.index(name)).argmax()), f"{problem}. {way_out}")
    if len(counts) > max(20, len(found.codes) // 2):
        raise InputError(
            f"{cells.path}: {brief(target)} has {len(counts):,} values in {len(found.codes):,} rows, too many to be "
            f"classes. Name the column to predict with {data_setting('target')}"
        )
