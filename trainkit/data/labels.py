"""These rules say when numbers stand for classes or count rows. Arrays and tables share them."""

import re

import numpy as np

from trainkit.core.dtypes import NDArray

FEW_CLASSES = 20
ROWS_TO_JUDGE_BY = 10


def are_few_whole_numbers(values: NDArray) -> bool:
    """Say whether values are whole, with just 2 distinct ones, or up to 20 and at least 3 samples for each."""
    distinct = np.unique(values)
    are_few = len(distinct) <= min(FEW_CLASSES, max(2, len(values) // 3))
    return bool(are_few and (distinct == np.rint(distinct)).all())


def look_like_classes(labels: NDArray, of_images: bool) -> bool:
    """Say whether whole numbers are classes that count from 0 or 1, and not counts or prices."""
    distinct = len(np.unique(labels))
    has_no_gaps = labels.min() >= 0 and labels.max() <= distinct
    return bool(has_no_gaps and (of_images or distinct <= max(FEW_CLASSES, len(labels) // 20)))


def count_rows(values: NDArray) -> bool:
    """Say whether values go up by one from 0 or 1, as row numbers do."""
    return bool(len(values) >= ROWS_TO_JUDGE_BY and values[0] in (0, 1) and (np.diff(values) == 1).all())


def values_of_names(names: list[str]) -> NDArray:
    """Return classes as the truths or numbers that their names spell, or else as text. "007" stays text."""
    if {name.lower() for name in names} == {"false", "true"} and len(names) == 2:
        return np.array([name.lower() == "true" for name in names])
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array(list(map(int, names)), np.int64)
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", name) for name in names):
        numbers = np.array(list(map(float, names)))
        if len(np.unique(numbers)) == len(names):  # the versions 1.1 and 1.10 are no numbers
            return numbers
    return np.array(names, object)
