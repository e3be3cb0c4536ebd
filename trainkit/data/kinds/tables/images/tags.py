"""This module reads a column in which each cell lists labels, such as "clear primary water"."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.sources.class_numbers import in_class_order
from trainkit.errors import InputError, brief

MOST_TAGS = 2_000


def separator_in(texts: Sequence[str]) -> str:
    """Return the mark between labels. It is a space only if there is no other, since a label may have several words."""
    return next((mark for mark in ";|," if any(mark in text for text in texts)), " ")


def _tags(text: str, separator: str) -> set[str]:
    return {tag for piece in re.split(re.escape(separator), text) if (tag := piece.strip())}


def are_lists(texts: Sequence[str]) -> bool:
    """Say whether a column's values are combinations of fewer labels, of which some also stand alone."""
    distinct = set(texts) - {""}
    separator = separator_in(list(distinct))
    lists = [_tags(text, separator) for text in distinct]
    combined = {tag for tags in lists if len(tags) > 1 for tag in tags}
    return len(set().union(*lists)) < len(distinct) and bool(combined & distinct)


def tags_in(cells: Cells, name: str, separator: str) -> list[str]:
    """Return all the labels that a training table's column has."""
    tags = in_class_order({tag for text in set(cells[name].tolist()) for tag in _tags(text, separator)})
    if not 2 <= len(tags) <= MOST_TAGS:
        raise InputError(f"{cells.path}: {brief(name)} lists {len(tags):,} labels, and needs 2 to {MOST_TAGS:,}")
    return tags


def with_column_for_each(cells: Cells, name: str, separator: str, tags: Sequence[str]) -> Cells:
    """Return the table with a column of 0 and 1 for each label, in place of the lists. An empty cell has none."""
    places, applies = {tag: place for place, tag in enumerate(tags)}, np.zeros((len(tags), len(cells.lines)), np.uint8)
    for row, text in enumerate(cells[name].tolist()):
        for tag in _tags(text, separator):
            if tag not in places:
                raise cells.fault(name, row, f"has the label {brief(tag)}, which the training set lacks")
            applies[places[tag], row] = 1
    kept = [place for place, own in enumerate(cells.names) if own not in places and place != cells.place_of(name)]
    names, columns = [cells.names[place] for place in kept], [cells.columns[place] for place in kept]
    return replace(cells, names=[*names, *tags], columns=[*columns, *applies.astype(TEXT)])
