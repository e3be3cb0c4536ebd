"""This module finds the row that names a table's columns, and says so when that row may hold values."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from trainkit.errors import InputError, brief
from trainkit.support.advice import advice
from trainkit.support.notices import warn

Row = tuple[int, list[str]]  # with the line that it starts on

_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")


def tidy(text: str) -> str:
    """Give text that looks the same one spelling: composed accents, single spaces and no invisible marks."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


def loose_name(name: str) -> str:
    """Return a column's name without its letter case and spacing."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def count_matches(row: list[str], expected: Collection[str]) -> int:
    """Return how many of the expected names this row has."""
    return len(set(map(loose_name, row)) & set(map(loose_name, expected)))


def header_place(top: list[Row], expected: Collection[str]) -> int:
    """Return the index of the header among the first rows, which may begin with titles."""
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in top]
    width = max(Counter(len(row) for _, row in top).items(), key=lambda item: item[::-1])[0]
    used = min(max(filled), width)
    places = [place for place, (_, row) in enumerate(top) if 2 * filled[place] > used and len(row) >= used]
    matches = [count_matches(row, expected) for _, row in top]
    return max(range(len(top)), key=lambda place: (matches[place], place in places))


def has_row_names(top: list[Row], expected: Collection[str], is_quoted: bool, separator: str) -> bool:
    """Say whether the rows begin with a name for which the header has no field, as R's write.table makes them.

    `is_quoted` says that the header and the row below it both begin with a quote.
    """
    header, *rows = (row for _, row in top)
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0].strip() for row in rows]
    if len(set(names)) < len(names) or count_matches(rows[0], expected) > count_matches(header, expected):
        return False
    is_title = not count_matches(header, expected) and not _is_mostly_numbers(rows)
    if is_title:  # unless the row below it has no numbers only because no row has any
        return is_quoted and len(header) > 1 and not any(map(_numbers_in, rows))
    # A comma that should have been quoted also adds a field, so more must speak for row names.
    return is_quoted or separator == "\t" or (len(header) > 1 and names == [str(n + 1) for n in range(len(names))])


def check_names(top: list[Row], path: Path, expected: Collection[str]) -> None:
    """Refuse the first of these rows as a header if it is like the numbers below, and warn if it may hold values."""
    (line, header), rows = top[0], [row for _, row in top]
    setting = advice(
        python="pass header=False to tk.data.read_table (`header: false` in a recipe)",
        command="set `header: false` under `data`",
        init="add --header false (`header: false` in the recipe)",
    )
    remedy = f"If the table has no row of names, {setting}. If these are names, set it to true"
    if _is_mostly_numbers(rows) and not _is_series(_numbers_in(header)) and not count_matches(header, expected):
        raise InputError(f"{path}, row {line}: {brief(header)} looks like values. {remedy}")
    if _is_like_the_rest(rows):
        warn(f"{path}, row {line}: {brief(header)} was taken for the columns' names, and may be values. {remedy}.")


def _numbers_in(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if _NUMBER.fullmatch(cell.strip())]


def _is_mostly_numbers(rows: list[list[str]]) -> bool:
    """Say whether the first row has over half as many numbers as the row that has the most."""
    return 2 * len(_numbers_in(rows[0])) > max(len(_numbers_in(row)) for row in rows)


def _is_series(numbers: list[str]) -> bool:
    """Say whether numbers go up by one, as 0, 1, 2 or years do when they name columns."""
    if len(numbers) < 3 or not all(map(str.isdecimal, numbers)):
        return False
    return all(int(after) - int(before) == 1 for before, after in itertools.pairwise(numbers))


def _is_like_the_rest(rows: list[list[str]]) -> bool:
    """Say whether the first row fits its column in at least half of those that can tell. Free text cannot."""
    header, *below = rows
    if below.count(header) < 3:  # a header may be repeated where files were joined
        below = [row for row in below if row != header]
    fits = []
    for name, *values in zip(header, *(row for row in below if len(row) == len(header)), strict=True):
        if 2 * len(_numbers_in(values)) > len(values):
            fits.append(bool(_numbers_in([name])))
        elif name.strip() and (name in values or 2 * len(set(values)) <= len(values)):
            fits.append(name in values)
    return any(fits) and 2 * sum(fits) >= len(fits)
