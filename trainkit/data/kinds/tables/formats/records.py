"""This module reads rows that are given as dicts, as they come from JSON or a database."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.kinds.tables.formats.typed import as_text
from trainkit.data.kinds.tables.header import tidy
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify

_NAME = "the list of rows"
_GAPS_OF_PANDAS = "NAType", "NaTType"


def are_records(data: Any) -> bool:
    """Say whether this is a dict, or a list of them."""
    rows = data if isinstance(data, list | tuple) else [data]
    return bool(rows) and all(isinstance(row, Mapping) for row in rows)


def record_cells(data: Any) -> Cells:
    """Return a row's dict, or a list of them, as columns of text. A key that only some rows lack is a gap in those."""
    rows = [data] if isinstance(data, Mapping) else data
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if partial := [brief(key) for key in keys if any(key not in row for row in rows)]:
        notify(f"Only some of the rows have {listing(partial)}. In the others, it counts as missing.")
    names, columns, typed = [tidy(str(key)) for key in keys], [], set()
    for key, name in zip(keys, names, strict=True):
        values = [None if type(value := row.get(key)).__name__ in _GAPS_OF_PANDAS else value for row in rows]
        if nested := [value for value in values if hasattr(value, "__len__") and not isinstance(value, str)]:
            raise InputError(
                f"a dict is one row, with one value for each column, and {brief(key)} has {brief(nested[0])}; "
                "give a list of dicts, or a DataFrame"
            )
        if all(value is None or (isinstance(value, Number) and not isinstance(value, bool)) for value in values):
            typed.add(name)
        columns.append(np.array(list(map(as_text, values)), TEXT))
    return Cells(_NAME, ",", names, columns, np.arange(len(rows)), frozenset(typed))
