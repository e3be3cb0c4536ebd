"""This module reads a column of dates. dateutil parses them, once the column has shown the order of day and month."""

import functools
import math
import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
from dateutil import parser

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.values import Dates, is_no_number
from trainkit.errors import brief
from trainkit.support.advice import data_setting

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:[0-9]{4}|[0-9]{2})"
# dateutil makes a date of nearly anything, such as "3" or "may", so a cell must have one of these shapes first.
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<date>[0-9]{4}(?:[-/.][0-9]{1,2}){2}"
    rf"|(?!.\.[0-9]+\...$|..\..\...$)(?P<first>[0-9]{{1,2}})[-/.](?P<second>[0-9]{{1,2}})[-/.]{_YEAR}"  # not 1.2.10
    rf"|{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[- ]{_DAY}[-, ]+{_YEAR}|[0-9]{{4}}[-/ ]{_MONTH}[-/ ]{_DAY}"
    rf"|(?P<month>[0-9]{{4}}[-/][0-9]{{2}}|[0-9]{{1,2}}/[0-9]{{4}}|{_MONTH}[- ][0-9]{{4}}))"
    r"(?:(?:,?\s+|t)(?P<time>[0-9]{1,2}(?::[0-9]{2}(?::[0-9]{2})?|(?=\s?[ap]m)))(?:[.,][0-9]+)?\s?(?P<half>[ap]m)?"
    r"(?:\s?(?:z|[a-z]{2,4}t|ut|utc|[-+][0-9]{2}(?::?[0-9]{2})?))*)?",
    re.IGNORECASE,
)
_THREE_SHORT_FIELDS = re.compile(r"([0-9]{2})[-/.][0-9]{2}[-/.]([0-9]{2})(?![0-9])")
_EPOCH = datetime(1970, 1, 1)
_ROWS_TO_SAMPLE = 200
_LAST_SHORT_YEAR = 68  # as in POSIX, 68 is 2068 and 69 is 1969


class _FixedCentury(parser.parserinfo):
    """dateutil picks the century of a short year by today's date, with which a run's inputs would change."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year >= 100 or century_specified:
            return year
        return year + (2000 if year <= _LAST_SHORT_YEAR else 1900)


_PARSER = parser.parser(_FixedCentury())


@functools.lru_cache(1 << 17)
def _parsed(text: str, dayfirst: bool = False) -> float:
    """Return the seconds of a date since 1970 began, or those of a time since midnight."""
    return (_PARSER.parse(text, default=_EPOCH, dayfirst=dayfirst) - _EPOCH).total_seconds()


def _seconds(text: str, dayfirst: bool) -> float | None:
    """Return a cell's moment, NaN if it is missing, or None if it is no date."""
    if (found := _DATE.fullmatch(text)) is None:
        return math.nan if is_no_number(text) or text == "NaT" else None
    try:
        day = _parsed(found["date"], dayfirst and bool(found["first"]))
        return day + (_parsed(found["time"] + (found["half"] or "")) if found["time"] else 0)
    except (ValueError, OverflowError):
        return None


def holds_dates(texts: NDArray) -> bool:
    """Say whether nearly all the values of a column are dates."""
    filled = texts[texts != ""]
    sample = [_seconds(text, False) for text in filled[:: len(filled) // _ROWS_TO_SAMPLE + 1].tolist()]
    return sum(found is not None and not math.isnan(found) for found in sample) > 4 * sample.count(None)


class _Order(NamedTuple):
    """This has the first row of a column that shows the day first, the month first, and neither, or None."""

    day_first: int | None
    month_first: int | None
    unclear: int | None


def _order_in(texts: NDArray) -> _Order:
    rows: dict[str, int] = {}
    for row, text in enumerate(texts):
        if not text[:3].isdecimal() and (found := _DATE.fullmatch(text)) and found["first"]:
            first, second = int(found["first"]), int(found["second"])
            if first != second and min(first, second) <= 12:
                rows.setdefault("day_first" if first > 12 else "month_first" if second > 12 else "unclear", row)
    return _Order(*map(rows.get, _Order._fields))


class DateReader:
    """This reads the columns `names` as dates, and works out whether 01/02/2024 has its day first.

    The column itself decides that, or else the file's other columns. `stated` is the user's choice.
    """

    def __init__(self, cells: Cells, names: Iterable[str], stated: bool | None = None) -> None:
        self._cells, self._stated = cells, stated
        self._orders = {name: _order_in(cells[name]) for name in names}
        shown = {True for order in self._orders.values() if order.day_first is not None}
        shown |= {False for order in self._orders.values() if order.month_first is not None}
        self._shown = shown.pop() if len(shown) == 1 else None

    def dates(self, name: str, fitted: dict[str, bool | None] | None = None) -> Dates:
        """Return one column's dates. `fitted` is what training stored of the column, if the file is a later one."""
        self._refuse_short_years_first(name)
        dayfirst, texts = self._dayfirst(name, fitted), self._cells[name]
        seconds = np.empty(len(texts))
        for row, text in enumerate(texts):
            if (found := _seconds(text, bool(dayfirst))) is None:
                lists = f", or list the column with {data_setting('categorical')} or {data_setting('drop')}"
                problem = "is not a date, as the column's values should be. Correct or empty it"
                raise self._cells.fault(name, row, problem + ("" if fitted else lists))
            seconds[row] = found
        return Dates(seconds, dayfirst)

    def _dayfirst(self, name: str, fitted: dict[str, bool | None] | None) -> bool | None:
        cells, (day_first, month_first, unclear) = self._cells, self._orders[name]
        if day_first is not None and month_first is not None:
            other = f"row {cells.lines[day_first]} has {brief(cells[name][day_first])}"
            raise cells.fault(name, month_first, f"has its month first, and {other}; write them all in one way")
        if (row := month_first if day_first is None else day_first) is not None:
            if self._stated not in (None, day_first is not None):
                problem = f"has its {'month' if self._stated else 'day'} first, against {data_setting('dayfirst')}"
                raise cells.fault(name, row, f"{problem}; correct one of them")
            return day_first is not None
        known = self._stated, None if unclear is None else self._shown, fitted and fitted["dayfirst"]
        dayfirst = next((order for order in known if isinstance(order, bool)), None)
        if dayfirst is None and unclear is not None:
            way = f"Is the day first? Set {data_setting('dayfirst')} to true or false"
            remedy = "Write the dates with their year first, as in 2024-12-31" if fitted else way
            raise cells.fault(name, unclear, f"may have its day or its month first, and no date shows which. {remedy}")
        return dayfirst

    def _refuse_short_years_first(self, name: str) -> None:
        """Refuse dates such as 24-12-31 if the first field varies as little as a year does, and the last as a day."""
        texts = self._cells[name]
        rows = range(0, len(texts), len(texts) // (5 * _ROWS_TO_SAMPLE) + 1)
        fields = {row: found.groups() for row in rows if (found := _THREE_SHORT_FIELDS.match(texts[row]))}
        firsts, lasts = ({pair[place] for pair in fields.values()} for place in (0, 1))
        if len(lasts) > 2 * len(firsts) + 4 and "00" < min(lasts) < max(lasts) <= "31" and max(lasts) >= "28":
            raise self._cells.fault(name, min(fields), "may have its year first. Write the years with four digits")
