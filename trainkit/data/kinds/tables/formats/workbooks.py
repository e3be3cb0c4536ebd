"""This module reads a sheet of an Excel or OpenDocument workbook through python-calamine."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from trainkit.data.kinds.tables.cells import Cells, cells_of_rows
from trainkit.data.kinds.tables.formats.typed import as_text
from trainkit.data.kinds.tables.header import Row, loose_name
from trainkit.errors import InputError, brief, listing, one_line, suggestion
from trainkit.support.advice import data_setting
from trainkit.support.extras import import_extra

SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_LARGEST_EXACT = 2**53


class Sheet(NamedTuple):
    """This names the sheet to read. A later file needs the training table's sheet only if it has several."""

    name: str | None = None
    is_for_later_file: bool = False


def sheet_cells(
    path: Path,
    wanted: Sheet | None,
    expected: Collection[str],
    known: Collection[str],
    header: bool | None,
    to_predict: bool,
) -> Cells:
    """Read one sheet into columns of text. `cells.read_cells` describes the other arguments."""
    calamine = import_extra("python_calamine", f"reading {path}", "python-calamine")
    try:
        with calamine.CalamineWorkbook.from_path(path) as workbook:
            sheet = _chosen_sheet(calamine, workbook, path, wanted or Sheet())
    except (OSError, calamine.CalamineError) as error:
        raise InputError(
            f"cannot read {path} as a workbook: {one_line(error)}. Remove any password, or save it as CSV"
        ) from None
    has_fractions: set[int] = set()

    def rows() -> Iterator[Row]:
        for line, row in enumerate(sheet.iter_rows(), 1):
            has_fractions.update(place for place, value in enumerate(row) if isinstance(value, float) and value % 1)
            yield line, list(map(_text, row))

    cells, places = cells_of_rows(rows, path, expected, known, header, to_predict)
    typed = frozenset(name for name, place in zip(cells.names, places, strict=True) if place in has_fractions)
    return replace(cells, typed=typed)


def _text(value: Any) -> str:
    """Return a cell's text. A workbook keeps all numbers as floats, and shows whole ones with no decimals."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT
    return as_text(int(value) if is_whole else value)


def _chosen_sheet(calamine: Any, workbook: Any, path: Path, wanted: Sheet) -> Any:
    """Return the sheet that is named, or else the only visible one that holds anything."""
    about = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in about]
    if wanted.name is not None:
        alike = [name for name in names if loose_name(name) == loose_name(wanted.name)]
        if alike:
            sheet = workbook.get_sheet_by_name(wanted.name if wanted.name in alike else alike[0])
            if not sheet.height:
                raise InputError(f"{path}: the sheet {brief(sheet.name)} is empty. It has {listing(map(brief, names))}")
            return sheet
        if not wanted.is_for_later_file:
            raise InputError(f"{path} has no sheet {brief(wanted.name)}. {suggestion(wanted.name, names)}")
    visible = (sheet.name for sheet in about if sheet.visible == calamine.SheetVisibleEnum.Visible)
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, visible) if sheet.height]
    if not filled:
        raise InputError(f"{path} is empty: there is nothing to see in its sheet {listing(map(brief, names))}")
    if len(filled) > 1:
        remedy = f"Name the one to read with {data_setting('sheet')}"
        if wanted.is_for_later_file:
            rename = "" if wanted.name is None else f", or name it {brief(wanted.name)} as in training"
            remedy = f"Save the one to read as a file of its own{rename}"
        raise InputError(f"{path} has the sheets {listing((brief(sheet.name) for sheet in filled), 20)}. {remedy}")
    return filled[0]
