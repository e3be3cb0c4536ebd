"""This module decides what each column of a table is for, and turns its values into a model's input."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray, float32
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.values import Categories, Numbers, categories, counted, merged
from trainkit.errors import brief, listing

Values = Numbers | Categories
Fitted = dict[str, Any]  # a column in the checkpoint's `preprocessing`

MOST_CATEGORIES = 200
_MOST_NUMBERED_CLASSES = 20
_ROWS_TO_JUDGE_BY = 10
_TARGET_NAMES = "target", "label", "class"
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|row|no\.?|nr\.?|#|unnamed: 0)|.*[a-z](Id|ID)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"([0-9]{{4}}([-/.][0-9]{{1,2}}){{2}}|([0-9]{{1,2}}[-/.]){{2}}[0-9]{{2,4}}"
    rf"|[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}})([ t][0-9].*)?"
)


def likely_target(names: Sequence[str]) -> str:
    """Return the column named target, label or class, or else the last one that is not named id."""
    last = next((name for name in reversed(names) if name.lower() != "id"), names[-1])
    return next((name for usual in _TARGET_NAMES for name in names if name.lower() == usual), last)


def likely_task(target: Values) -> str:
    """Return "classification" for text or a few distinct whole numbers, and "regression" for other numbers."""
    if isinstance(target, Categories):
        return "classification"
    distinct = np.unique(target.values)
    are_few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(target.values) // 3))
    return "classification" if are_few and not target.unit and (distinct == np.rint(distinct)).all() else "regression"


def reason_to_leave_out(name: str, column: Values) -> str | None:
    """Return why a model cannot learn from this column (it holds dates, identifiers or nothing), or None."""
    if isinstance(column, Categories):
        counts = counted(column)
        del counts[""]
        if counts and all(map(_DATE.fullmatch, counts)):
            return "dates"
        distinct, rows = len(counts), counts.total()
        is_identifier = rows >= _ROWS_TO_JUDGE_BY and distinct > rows * (0.5 if distinct > MOST_CATEGORIES else 0.9)
    else:
        values = column.values[~np.isnan(column.values)]
        distinct, rows = len(np.unique(values)), len(values)
        if (values != np.rint(values)).any():
            return None
        is_identifier = distinct == rows >= _ROWS_TO_JUDGE_BY and bool((np.diff(values) == 1).all())
        is_identifier &= rows > 0 and values[0] in (0, 1)
    if not rows:
        return "empty"
    return "like an identifier" if is_identifier or (_IDENTIFIER.fullmatch(name) and 2 * distinct > rows) else None


def folded(text: str) -> str:
    """Remove from `text` what varies with typing: letter case, the letters' width and a final full stop."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


def feature_categories(cells: Cells, name: str) -> Categories:
    """Read an input column as categories, in which spellings that `folded` makes equal are one."""
    found = categories(cells[name])
    return merged(map(folded, found.names), found.codes)


def fit_column(name: str, column: Values, rows: NDArray) -> Fitted:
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


def sorted_classes(names: Sequence[str]) -> list[str]:
    """Sort the names of classes, by value if they are all whole numbers."""
    are_whole = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)
    return sorted(sorted(names), key=int) if are_whole else sorted(names)


def describe_column(fitted: Fitted) -> str:
    """Return a line for the user on a column's categories or statistics."""
    if "categories" in fitted:
        names = [brief(name) if name else "missing" for name in fitted["categories"]]
        return f"{len(names)} categories: {listing(names, 5)}"
    gaps = "; gaps get the mean" if fitted["has_gaps"] else ""
    return f"numbers, mean {fitted['mean']:.6g}, std {fitted['std']:.6g}{gaps}"
