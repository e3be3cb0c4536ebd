"""This module reads a table's target column: which rows have a value, and which classes the values make."""

import numpy as np

from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.values import NA_WORDS, Categories, categories, counted, is_no_number
from trainkit.errors import InputError, brief, listing
from trainkit.support.advice import data_setting
from trainkit.support.notices import notify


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
    spellings = sorted(set(cells[target][missing].tolist()))
    notice = f"{cells.path}: left out row {listing(cells.lines[missing])}, where {brief(target)} is missing"
    notice += f" ({listing(map(brief, spellings))})."
    if not is_quantity and (words := [brief(text) for text in spellings if text.lower() in NA_WORDS]):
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
