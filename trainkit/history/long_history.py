"""Storing the history of a long run, so that a save does not work through all the epochs before it.

Rows are packed a block at a time, and only once, into lines of JSON in one array of bytes. That is file format.
"""

import json
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray

Rows = list[dict[str, Any]]

_ROWS_IN_BLOCK = 32


class HistoryPacker:
    """Packs the rows of one run's history, which only ever grows."""

    def __init__(self) -> None:
        self._packed, self._count = b"", 0

    def fields(self, rows: Rows) -> dict[str, Any]:
        """Return the fields that stand for `rows` in a checkpoint. A short history is stored as it is."""
        while self._count + _ROWS_IN_BLOCK < len(rows):
            self._packed += _line(rows[self._count : self._count + _ROWS_IN_BLOCK])
            self._count += _ROWS_IN_BLOCK
        earlier = {"earlier_rows": np.frombuffer(self._packed, np.uint8)} if self._count else {}
        return {"rows": rows[self._count :], **earlier}


def _line(block: Rows) -> bytes:
    """Spell a block as a list of names and then each row's values. A row with other names is spelt as a dict."""
    names = list(block[0])
    rows = [list(row.values()) if list(row) == names else row for row in block]
    return json.dumps([names, *rows], separators=(",", ":")).encode() + b"\n"


def all_rows(fields: dict[str, Any]) -> Rows:
    """Return the whole history, given the stored fields."""
    packed: NDArray = fields.get("earlier_rows", np.empty(0, np.uint8))
    rows: Rows = []
    for line in packed.tobytes().splitlines():
        names, *block = json.loads(line)
        rows += [row if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in block]
    return [*rows, *fields["rows"]]
