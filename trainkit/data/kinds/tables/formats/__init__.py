"""This package turns DataFrames, Parquet files and workbooks into the `Cells` that a CSV file of their rows gives.

All later steps are shared with CSV files, so the same rows give the same model from any of them.
"""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trainkit.data.archives import is_archive, on_disk
from trainkit.data.kinds.tables import cells
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.formats import frames, workbooks
from trainkit.data.kinds.tables.formats.frames import is_frame
from trainkit.errors import InputError
from trainkit.support.advice import data_setting

__all__ = ["SUFFIXES", "TableData", "is_frame", "is_zipped_table", "open_cells", "refuse_unused", "unpacked"]

TableData = Any
"""This is the path of a table's file, or a DataFrame."""
SUFFIXES = (*cells.SUFFIXES, *workbooks.SUFFIXES, *frames.PARQUET_SUFFIXES)


def is_zipped_table(path: Path) -> bool:
    """Say whether a path is named as a table in an archive of its own, as Kaggle's train.csv.zip is."""
    return path.suffix.lower() == ".zip" and _suffix(path.stem) in SUFFIXES


def unpacked(path: Path) -> Path:
    """Return the place from which a path is read. An archive that holds nothing but a table stands for that table."""
    place = on_disk(path)
    if place != path and place.is_dir() and is_archive(on_disk(path.parent) / path.name):
        inside = list(place.iterdir())
        if len(inside) == 1 and inside[0].suffix.lower() in SUFFIXES and inside[0].is_file():
            return inside[0]
    return place


def _suffix(data: TableData) -> str:
    return Path(data).suffix.lower() if isinstance(data, str | os.PathLike) else ""


def is_workbook(data: TableData) -> bool:
    """Say whether this is the path of a spreadsheet's own file."""
    return _suffix(data) in workbooks.SUFFIXES


def has_own_names(data: TableData) -> bool:
    """Say whether this is a DataFrame or a Parquet file, whose columns have names without a header."""
    return is_frame(data) or _suffix(data) in frames.PARQUET_SUFFIXES


def open_cells(
    data: TableData,
    expected: Collection[str] = (),
    known: Collection[str] = (),
    encoding: str | None = None,
    header: bool | None = None,
    to_predict: bool = False,
    sheet: workbooks.Sheet | None = None,
    text: str | None = None,
) -> Cells:
    """Read a table of any format into columns of text. `cells.read_cells` describes the arguments."""
    if is_frame(data):
        return frames.frame_cells(data)
    if isinstance(data, Cells):
        return data
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"a table is a file's path, or a pandas or Polars DataFrame; got {type(data).__name__}")
    path = unpacked(Path(data))
    if has_own_names(path):
        return frames.parquet_cells(path)
    if is_workbook(path):
        return workbooks.sheet_cells(path, sheet, expected, known, header, to_predict)
    return cells.read_cells(path, expected, known, encoding, header, to_predict, text)


def refuse_unused(data: TableData, encoding: str | None, header: bool | None, sheet: str | None) -> None:
    """Refuse the settings of a training table that its format has no use for."""
    data = unpacked(Path(data)) if isinstance(data, str | os.PathLike) else data
    unused = {
        "sheet": sheet is not None and not is_workbook(data),
        "encoding": encoding is not None and (has_own_names(data) or is_workbook(data)),
        "header": header is False and has_own_names(data),
    }
    for key, owner in ("sheet", "workbooks"), ("encoding", "text files"), ("header", "text files and workbooks"):
        if unused[key]:
            name = frames.NAME if is_frame(data) else data
            raise InputError(f"{data_setting(key)} is for {owner}, and {name} is not one; leave it out")
