"""This module works out what a column's text means: numbers in a local spelling, categories, or missing values."""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.header import tidy
from trainkit.errors import brief, listing
from trainkit.support.advice import data_setting
from trainkit.support.notices import warn

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "(null)", "<na>", "\\n", "?", "-", "--", "\u2013", "\u2014", "."}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "(blank)"}
)
NA_WORDS = frozenset({"na", "n/a", "nan", "null"})  # these may also be values: NA is North America, and Namibia
_NO_NUMBER = MISSING | {"none", "nil", "missing", "unknown"}  # among text, these may be categories
_UNIT = re.compile(r"[$€£¥₹%]|\b(?:USD|EUR|GBP|CHF)\b")
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+|[1-9][0-9]?(?:{indian}[0-9]{{2,3}})+"
        rf"(?<=[0-9]{{3}}))(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )
    for mark, group, indian in ((".", ",", ","), (",", ".", r"\."))
}
_GROUPING = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
# These are the minus sign, and the full-width forms that East Asian keyboards type.
_PLAIN_SIGNS = {0x2212: "-"} | {ord(sign) + 0xFEE0: sign for sign in "0123456789.,+-%"}
_ROWS_PER_PIECE = 4096
_LARGEST = 1e38


class Categories(NamedTuple):
    """This is a column of categories. `codes` has an index into `names` for each row."""

    names: list[str]  # "" is a missing value
    codes: NDArray
    spellings: dict[str, str] | None = None  # the names of cells that are written in an unusual way, if they are known


class Numbers(NamedTuple):
    """This is a column of numbers, with the unit that its cells carried, such as "%", or ""."""

    values: NDArray  # NaN where one is missing
    unit: str


class Dates(NamedTuple):
    """This is a column of dates, as the clock showed them: a time zone is left out, and so are parts of a second."""

    seconds: NDArray  # since 1970 began; NaN where one is missing
    dayfirst: bool | None  # None if no cell needed the order


def categories(texts: NDArray, keeps_na: bool = False) -> Categories:
    """Read a column of text as categories. Every spelling of a missing value becomes "", but NA if `keeps_na`."""
    spellings: dict[str, int] = {}
    codes = np.fromiter((spellings.setdefault(text, len(spellings)) for text in texts), np.int32, len(texts))
    missing = MISSING - {"-"} if "+" in spellings else MISSING
    missing = missing - NA_WORDS if keeps_na else missing
    names = ("" if name.lower() in missing else _without_zeros(name) for name in map(tidy, spellings))
    return merged(names, codes)


def merged(names: Iterable[str], codes: NDArray) -> Categories:
    """Return categories in which equal `names` have become one. `codes` are indices into `names`."""
    places: dict[str, int] = {}
    new_codes = np.array([places.setdefault(name, len(places)) for name in names], np.int32)
    return Categories(list(places), new_codes[codes])


def _without_zeros(name: str) -> str:
    """Turn 3.0 into 3. Programs write whole numbers like that once their column has a gap."""
    whole = re.fullmatch(r"(-?[0-9]+)[.,]00?", name)
    return whole[1] if whole else name


def _readings(text: str) -> tuple[float, float, str] | None:
    """Return the number read with a decimal point, the one read with a decimal comma, and the unit.

    A reading that is impossible is NaN, as are both for a missing value. Text that is no number gives None.
    """
    if is_no_number(text):
        return math.nan, math.nan, ""
    text = tidy(text).translate(_PLAIN_SIGNS)
    unit = found[0] if (found := _UNIT.search(text)) else ""
    text = re.sub(rf" ?{re.escape(unit)} ?", "", text, count=1) if unit else text
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return math.inf, math.inf, ""
    if text[:1] + text[-1:] == "()" or text.endswith("-"):  # as accountants write a negative
        text = "-" + text.removeprefix("(")[:-1]
    point, comma = (
        float(text.translate(_GROUPING[mark])) if spelling.fullmatch(text) else math.nan
        for mark, spelling in _SPELLINGS.items()
    )
    return None if math.isnan(point) and math.isnan(comma) else (point, comma, unit)


def is_no_number(text: str) -> bool:
    """Return whether `text` marks a missing value in a column of numbers."""
    return (text if text.isascii() else tidy(text)).lower() in _NO_NUMBER


def holds_numbers(texts: NDArray) -> bool:
    """Return whether most values are numbers and the rest look like slips. Codes and levels (1, 2, 3+) are not."""
    filled = texts[texts != ""]
    sample = [text for text in filled[:: len(filled) // 1000 + 1].tolist() if not is_no_number(text)]
    is_code = len(set(map(len, sample))) == 1 and any(re.fullmatch("0[0-9]{2,}", text) for text in sample)
    others = [text for text in sample if _readings(text) is None]
    are_levels = len(others) >= 3 and len(set(sample)) <= min(20, len(sample) // 3)
    are_common = 20 * len(others) > len(sample) and (are_levels or len(set(others)) > 10)
    return not is_code and not are_common and 2 * len(others) <= len(sample)


def words_among(texts: NDArray) -> NDArray:
    """Return a mask of the cells that hold neither a number nor a missing value."""
    words, read = np.zeros(len(texts), bool), functools.lru_cache(1 << 16)(_readings)
    for first in range(0, len(texts), _ROWS_PER_PIECE):
        if not _plain(piece := texts[first : first + _ROWS_PER_PIECE].tolist()):
            words[first : first + len(piece)] = [read(text) is None for text in piece]
    return words


def without_words(cells: Cells, name: str) -> Cells:
    """Empty the cells of a column that hold no number, with a warning."""
    if not (words := words_among(texts := cells[name])).any():
        return cells
    found = listing(map(brief, dict.fromkeys(texts[words].tolist())), 3)
    place = f"{cells.path}, row {listing(cells.lines[words])}, column {brief(name)}"
    warn(f"{place}: {found} is no number, and counts as missing.")
    return cells.with_column(name, np.where(words, "", texts))


class NumberReader:
    """This reads the columns `names` as numbers, and works out the decimal mark.

    1,234 and 1.234 are read by the mark that the rest of the column shows, or else the rest of the file. `stated` is
    the user's choice. `usual` is the mark of a training file with the same separator, or "" if that showed none.
    A file that `is_new` to a trained model has no settings of its own to advise.
    """

    def __init__(
        self, cells: Cells, names: list[str], stated: str | None = None, usual: str | None = None, is_new: bool = False
    ) -> None:
        self._cells, self._stated, self._is_new = cells, stated, is_new
        self._columns = {name: self._both_ways(name) for name in names}
        shown = {mark for point, comma, _ in self._columns.values() for mark in _marks(point, comma)}
        self._is_shown, self._usual = len(shown) == 1, usual
        self.decimal = stated or None
        if not stated and len(shown) < 2:
            self.decimal = shown.pop() if shown else usual or None

    def _both_ways(self, name: str) -> tuple[NDArray, NDArray, str]:
        """Return a column's values read with a decimal point, its values read with a decimal comma, and its unit."""
        texts, read = self._cells[name], functools.lru_cache(1 << 16)(_readings)
        point, comma = np.empty(len(texts)), np.empty(len(texts))
        units: dict[str, int] = {}
        for first in range(0, len(texts), _ROWS_PER_PIECE):
            rows = slice(first, first + _ROWS_PER_PIECE)
            if plain := _plain(texts[rows].tolist()):
                point[rows], comma[rows] = plain
                continue
            for row, text in enumerate(texts[rows].tolist(), first):
                if (reading := read(text)) is None:
                    lists = ", ".join(map(data_setting, ("categorical", "numeric"))) + f" or {data_setting('drop')}"
                    remedy = "Correct or empty it" + ("" if self._is_new else f", or list the column with {lists}")
                    raise self._cells.fault(name, row, f"is not a number, as the column's values should be. {remedy}")
                point[row], comma[row], unit = reading
                units.setdefault(unit, row)
        units.pop("", None)
        if len(units) > 1:
            raise self._cells.fault(name, max(units.values()), f"has another unit than {next(iter(units))}; use one")
        if "%" in units and (bare := ~np.isnan(np.fmin(point, comma)) & (np.strings.find(texts, "%") < 0)).any():
            raise self._cells.fault(name, int(bare.argmax()), "has no %, and others do; write them all in one way")
        return point, comma, next(iter(units), "")

    def numbers(self, name: str, fitted: dict[str, Any] | None = None) -> Numbers:
        """Return one column's numbers; ask for each only once. `fitted` is what training stored of the column."""
        point, comma, unit = self._columns.pop(name)
        marks, cells = _marks(point, comma), self._cells
        is_typed = cells.name_of(name, "") in cells.typed
        stated = "." if is_typed else self._stated
        mark = stated or (max(marks, key=lambda mark: marks[mark].sum()) if marks else self.decimal)
        for other in marks.keys() - {mark}:
            problem = f"has the decimal mark {other!r} in a column with {mark!r}; write them all in one way"
            raise cells.fault(name, int(marks[other].argmax()), problem)
        values, others = (comma, point) if mark == "," else (point, comma)
        unclear = np.zeros(len(values), bool)
        if mark is None and cells.separator != ",":
            unclear = (np.abs(point) > np.abs(comma)) | ((np.abs(point) < np.abs(comma)) & (cells.separator == ";"))
        if fitted and not marks and not self._is_shown and not is_typed:
            unclear |= self._unlike_training(values, others, fitted)
        if unclear.any():
            row = int(unclear.argmax())
            way = "add a 0 after three decimals" if fitted else f"set {data_setting('decimal')} to '.' or ','"
            problem = f"may be {point[row]:.15g} or {comma[row]:.15g}. Remove thousands separators, or {way}"
            raise cells.fault(name, row, problem)
        if (huge := np.abs(values) > _LARGEST).any():
            raise cells.fault(name, int(huge.argmax()), f"is infinite or beyond {brief(_LARGEST)}; correct or empty it")
        return Numbers(values + 0.0, unit)

    def _unlike_training(self, values: NDArray, others: NDArray, fitted: dict[str, Any]) -> NDArray:
        """Return a mask of the rows whose other reading suits the training data better.

        A file of a few rows may show no decimal mark, and the one assumed can be wrong by a factor of 1,000.
        """
        sizes, other_sizes = np.abs(values), np.abs(others)
        if fitted.get("is_whole"):
            return np.asarray(sizes < other_sizes)
        if self._usual is not None:
            return np.zeros(len(values), bool)
        is_large = math.hypot(fitted["mean"], fitted["std"]) > np.sqrt(sizes) * np.sqrt(other_sizes)
        return np.where(is_large, sizes < other_sizes, sizes > other_sizes)


def _marks(point: NDArray, comma: NDArray) -> dict[str, NDArray]:
    """Return, for each decimal mark, a mask of the rows that can only be read with that mark."""
    only = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    return {mark: rows for mark, rows in only.items() if rows.any()}


def _plain(texts: list[str]) -> tuple[NDArray, NDArray] | None:
    """Read bare digits with one kind of mark quickly, both ways. Return None if the texts need `_readings`."""
    joined = "\n".join(["" if text.lower() in _NO_NUMBER else text for text in texts])
    mark = "," if "," in joined else "."
    if re.search(rf"[^-+0-9eE\n{mark}]", joined):
        return None
    with contextlib.suppress(ValueError):
        values = np.array([float(text or "nan") for text in joined.replace(",", ".").split("\n")])
        if len(values) == len(texts) and mark not in joined:
            return values, values
        if len(values) == len(texts) and re.search(rf"[{mark}](?![0-9]{{3}}(?![0-9]))", joined):
            unread = np.full(len(values), np.nan)
            other = np.where([mark in text for text in texts], unread, values)
            return (values, other) if mark == "." else (other, values)
    return None


def counted(column: Categories, rows: NDArray | slice = slice(None)) -> Counter[str]:
    """Count how often each category occurs in these rows. Those that do not occur are left out."""
    counts = np.bincount(column.codes[rows]).tolist()
    return Counter({name: count for name, count in zip(column.names, counts, strict=False) if count})
