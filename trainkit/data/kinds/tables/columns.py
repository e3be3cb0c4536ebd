"""This module decides what each column of a table is for, and turns its values into a model's input."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.kinds.tables.values import Categories, Dates, Numbers, categories, counted, holds_numbers, merged
from trainkit.data.labels import FEW_CLASSES, ROWS_TO_JUDGE_BY, are_few_whole_numbers, count_rows
from trainkit.errors import brief, listing

Values = Numbers | Categories | Dates
Fitted = dict[str, Any]  # a column in the checkpoint's `preprocessing`

MOST_CATEGORIES = 200
IDENTIFIER, DATES = "like an identifier", "dates"
_TARGET_NAMES = "target", "label", "class"
_NUMBERED = "case|customer|employee|order|passenger|patient|person|record|row|sample|serial|student|study|subject|user"
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|row|obs|no\.?|nr\.?|#)|.*[a-z](Id|ID)"
    rf"|(?i:({_NUMBERED})[\W_]?(id|no|nr|num|number)\.?)"
)
# pandas, R, readr and Arrow give these names to a saved index.
_INDEX = re.compile(r"(?i)unnamed: 0(\.[0-9]+)*|level_0|row[._ ]?(names?|num|number|nr|no)|\.\.\.1|__index_level_0__")
_SPLITS = {"train", "training"}, {"val", "valid", "validation", "dev", "test", "testing", "holdout"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"([0-9]{{4}}([-/.][0-9]{{1,2}}){{2}}|([0-9]{{1,2}}[-/.]){{2}}[0-9]{{2,4}}"
    rf"|[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}})([ t][0-9].*)?"
)


def likely_target(cells: Cells, names: Sequence[str]) -> str:
    """Return the column named target, label or class, or else the last one that is no id, index or split."""
    others = (name for name in reversed(names) if name.lower() != "id" and not _INDEX.fullmatch(name))
    last = next((name for name in others if not names_splits(cells[name])), names[-1])
    return next((name for usual in _TARGET_NAMES for name in names if name.lower() == usual), last)


def likely_task(target: Numbers | None) -> str:
    """Return "classification" for text, which is None, or a few distinct whole numbers, and else "regression"."""
    are_classes = target is None or (not target.unit and are_few_whole_numbers(target.values))
    return "classification" if are_classes else "regression"


def names_splits(texts: NDArray) -> bool:
    """Say whether a column has no values but "train" and words such as "test"."""
    training, others = _SPLITS
    if texts[0].lower() not in training | others:
        return False
    found = {text.lower() for text in set(texts.tolist())}
    return found <= training | others and bool(found & training) and bool(found & others)


def are_levels(distinct: int, rows: int) -> bool:
    """Say whether so few values in so many rows are better read as categories than as numbers."""
    return distinct <= min(FEW_CLASSES, rows // 3)


def numbers_rows(name: str, texts: NDArray) -> bool:
    """Say whether a column counts the file's rows, or holds numbers under the name of a saved index."""
    if _INDEX.fullmatch(name):
        return holds_numbers(texts)
    if len(texts) < ROWS_TO_JUDGE_BY or texts[:2].tolist() not in (["0", "1"], ["1", "2"]):
        return False
    return bool((texts == (int(texts[0]) + np.arange(len(texts))).astype(TEXT)).all())


def is_named_identifier(name: str, distinct: int, rows: int) -> bool:
    """Say whether a column has the name of an identifier, and mostly distinct values."""
    return bool(_IDENTIFIER.fullmatch(name) or _INDEX.fullmatch(name)) and 2 * distinct > rows


def reason_to_leave_out(name: str, column: Numbers | Categories) -> str | None:
    """Return why a model cannot learn from this column (it holds dates, identifiers or nothing), or None."""
    if isinstance(column, Categories):
        counts = counted(column)
        del counts[""]
        if counts and all(map(_DATE.fullmatch, counts)):
            return DATES
        distinct, rows = len(counts), counts.total()
        is_identifier = rows >= ROWS_TO_JUDGE_BY and distinct > rows * (0.5 if distinct > MOST_CATEGORIES else 0.9)
    else:
        values = column.values[~np.isnan(column.values)]
        distinct, rows = len(np.unique(values)), len(values)
        if (values != np.rint(values)).any():
            return None
        is_identifier = count_rows(values)
    if not rows:
        return "empty"
    return IDENTIFIER if is_identifier or is_named_identifier(name, distinct, rows) else None


def folded(text: str) -> str:
    """Remove from `text` what varies with typing: letter case, the letters' width and a final full stop."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


def feature_categories(cells: Cells, name: str, keeps_na: bool = False) -> Categories:
    """Read an input column as categories, in which spellings that `folded` makes equal are one."""
    found = categories(cells[name], keeps_na)
    return merged(map(folded, found.names), found.codes)


def fit_column(name: str, column: Numbers | Categories, rows: NDArray) -> Fitted:
    """Return what a checkpoint stores of a column: the categories, or the mean and spread, of these rows."""
    if isinstance(column, Categories):
        commonest = sorted(counted(column, rows).items(), key=lambda item: (-item[1], item[0]))[:MOST_CATEGORIES]
        return {"name": name, "categories": sorted(text for text, _ in commonest)}
    values = column.values[rows]
    known = values[~np.isnan(values)]
    if len(known) > 0 and known.min() < known.max():
        mean = math.fsum(known) / len(known)
        std = math.sqrt(math.fsum(np.square(known - mean)) / len(known))
    else:
        mean, std = float(known[0]) if len(known) else 0.0, 0.0
    kind = {"unit": column.unit, "is_whole": not (column.values % 1 > 0).any()}
    return {"name": name, "mean": mean, "std": std, "has_gaps": len(known) < len(values), **kind}


def width_of(fitted: Fitted) -> int:
    """Return how many inputs a column becomes: one for each category, or a number and perhaps a mark for gaps."""
    return len(fitted["categories"]) if "categories" in fitted else 1 + fitted["has_gaps"]


def standardized(values: NDArray, fitted: Fitted) -> NDArray:
    """Return (values - mean) / std. A column that was constant in training gives 0, as the model learned nothing."""
    with np.errstate(over="ignore"):
        return ((values - fitted["mean"]) / fitted["std"] if fitted["std"] else values * 0).astype(float32)


def places_in(known: Sequence[str], column: Categories) -> NDArray:
    """Return the index in `known` of each row's category, or -1 where it is not there."""
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in column.names], np.int32)[column.codes]


def describe_column(fitted: Fitted) -> str:
    """Return a line for the user on a column's categories or statistics."""
    if "categories" in fitted:
        names = [brief(name) if name else "missing" for name in fitted["categories"]]
        return f"{len(names)} categories: {listing(names, 5)}"
    gaps = "; gaps get the mean" if fitted["has_gaps"] else ""
    return f"numbers, mean {fitted['mean']:.6g}, std {fitted['std']:.6g}{gaps}"
