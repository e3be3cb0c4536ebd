"""This module reads a CSV or TSV file into columns of text. It finds the separator and header, and `csv` parses."""

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, brief, listing, suggestion
from trainkit.support.advice import advice
from trainkit.support.decoding import decode
from trainkit.support.notices import notify

SUFFIXES = ".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xls", ".ods"  # workbooks only to be refused with a remedy
TEXT = np.dtypes.StringDType()
Row = tuple[int, list[str]]  # with the line that it starts on

_SEPARATORS = "\t;,|"  # a tie goes to the first: decimal commas split the rows of a semicolon file evenly too
_ROWS_TO_LOOK_AT = 200
_ROWS_PER_PIECE = 512
_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z]{0,20}+[^\0-\x7f]\w{0,20}")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """This is a table as text: the name of each column, and an array of strings for it."""

    path: Path
    separator: str
    names: list[str]  # "" where the header has none
    columns: list[NDArray]
    lines: NDArray  # of each row in the file, from 1

    def place_of(self, name: str) -> int | None:
        """Return the index of the column `name`, or None. Letter case and spacing count only to tell two apart."""
        places = [place for place, own in enumerate(self.names) if own == name]
        places = places or [place for place, own in enumerate(self.names) if _loose_name(own) == _loose_name(name)]
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {brief(name)}; give each a name of its own")
        return places[0] if places else None

    def name_of(self, given: str, role: str) -> str:
        """Return the header's spelling of the column `given`. If there is none, the error gives its `role`."""
        if (place := self.place_of(given)) is None:
            raise InputError(f"{self.path} has no column {brief(given)}, {role}. {suggestion(given, self.names)}")
        return self.names[place]

    def __getitem__(self, name: str) -> NDArray:
        return self.columns[self.names.index(self.name_of(name, "which the model takes"))]

    def only(self, rows: NDArray) -> "Cells":
        """Return the table with only these rows, which are a mask or indices."""
        return replace(self, columns=[column[rows] for column in self.columns], lines=self.lines[rows])

    def fault(self, name: str, row: int, problem: str) -> InputError:
        """Return an error that names the file, row, column and value of a cell, and ends with `problem`."""
        return InputError(
            f"{self.path}, row {self.lines[row]}, column {brief(name)}: {brief(self[name][row])} {problem}"
        )


def tidy(text: str) -> str:
    """Give text that looks the same one spelling: composed accents, single spaces and no invisible marks."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


def _loose_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())


def read_cells(
    path: Path, expected: Collection[str] = (), known: Collection[str] = (), encoding: str | None = None
) -> Cells:
    """Read a CSV or TSV file into columns of text.

    `expected` are names that the header should have. `known` are categories, which are never taken for the label of
    a row of totals. `encoding` is the file's if it is not Unicode.
    """
    try:
        content = path.read_bytes().removesuffix(b"\x1a")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    content = _text_of(content, path, encoding).encode()
    separator = _separator(content, path, expected)
    rows = _rows(content, separator, path)
    top = list(itertools.islice(rows, _ROWS_TO_LOOK_AT))
    start = _header_place(top, path, expected)
    if titles := [line for line, row in top[:start] if not row[0].startswith("sep=")]:
        notify(f"{path}: the header is row {top[start][0]}; left out what is above it, in row {listing(titles)}.")
    cells = _gather_columns(itertools.chain(top[start + 1 :], rows), top[start][1], separator, path)
    _refuse_totals(cells, known)
    return cells


def _text_of(content: bytes, path: Path, encoding: str | None) -> str:
    """Decode the file. Refuse it if it is damaged, and show the user a sample if it is not Unicode."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text; save it as CSV")
    decoded = decode(content, encoding)
    text = decoded.text
    setting = advice(
        python="tk.data.read_table(path, encoding=...)", command="data.encoding (for trainkit init: --encoding)"
    )
    remedy = f"Save it as UTF-8, or name its encoding with {setting}"
    if decoded.damaged_line:
        problem = f"does not fit the encoding {encoding}" if encoding else "is in another or in mixed encodings"
        raise InputError(f"{path}, row {decoded.damaged_line}: the text is damaged or {problem}. {remedy}")
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, row {row}: zero bytes, as in UTF-16 with no byte-order mark. {remedy}")
    if not decoded.is_unicode and (sample := _WORD_BEYOND_ASCII.search(text)):
        notify(
            f"{path} is not Unicode, and was read as {encoding or decoded.encoding}, which gives {brief(sample[0])}. "
            f"Is that wrong? {remedy}."
        )
    return text


def _rows(content: bytes, separator: str, path: Path) -> Iterator[Row]:
    """Yield each row that is not empty, with the number of the line that it starts on."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {line}: {error}. Look for a quote that is not closed or doubled") from None


def _matches(row: list[str], expected: Collection[str]) -> int:
    return len(set(map(_loose_name, row)) & set(map(_loose_name, expected)))


def _separator(content: bytes, path: Path, expected: Collection[str]) -> str:
    """Return the separator that the file states, or else the one that gives the expected names and even rows."""
    if stated := re.match(rb'"?sep=([\t;,|])"?[\r\n]', content):
        return stated[1].decode()

    def merit(separator: str) -> tuple[int, int]:
        rows = []
        with contextlib.suppress(InputError):
            for _, row in itertools.islice(_rows(content, separator, path), _ROWS_TO_LOOK_AT):
                rows.append(row)
        even_rows = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        return max((_matches(row, expected) for row in rows), default=0), even_rows

    return max(_SEPARATORS, key=merit)


def _header_place(top: list[Row], path: Path, expected: Collection[str]) -> int:
    """Return the index of the header among the first rows, which may begin with titles."""
    if not top:
        raise InputError(f"{path} is empty")
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in top]
    width = max(Counter(len(row) for _, row in top).items(), key=lambda item: item[::-1])[0]
    used = min(max(filled), width)
    places = [place for place, (_, row) in enumerate(top) if 2 * filled[place] > used and len(row) >= used]
    matches = [_matches(row, expected) for _, row in top]
    if any(matches):
        return max(range(len(top)), key=lambda place: (matches[place], place in places))
    place = places[0]
    line, header = top[place]
    numbers = [cell.strip() for cell in header if _NUMBER.fullmatch(cell.strip())]
    steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers) if a.isdecimal() and b.isdecimal()}
    is_series = len(numbers) > 2 and steps == {1} and all(map(str.isdecimal, numbers))  # 0, 1, 2, or years
    below = max((sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in row) for _, row in top[place:]), default=0)
    if 2 * len(numbers) > below and not is_series:
        raise InputError(
            f"{path}, row {line}: {brief(header)} looks like values. "
            "A table needs a row above its values with a name for each column"
        )
    return place


def _gather_columns(rows: Iterator[Row], header: list[str], separator: str, path: Path) -> Cells:
    """Collect the rows below the header into columns, a piece at a time to save memory."""
    names, width = list(map(tidy, header)), len(header)
    needed = max(place + 1 for place, name in enumerate(names) if name)
    pieces: list[list[NDArray]] = [[] for _ in names]
    lines = []
    while piece := list(itertools.islice(rows, _ROWS_PER_PIECE)):
        for line, row in piece:
            if len(row) != width:
                if len(row) < needed or "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {line}: the header has {needed} fields and this row {len(row)}: {brief(row)}. "
                        f"Quote values that hold {separator!r}, keep the separators of empty ones, and remove notes"
                    )
                row[:] = (row + [""] * width)[:width]
        piece = [item for item in piece if item[1][-1] != header[-1] or list(map(tidy, item[1])) != names]
        lines.append(np.array([line for line, _ in piece], np.int64))
        for column, texts in zip(pieces, zip(*(row for _, row in piece), strict=True), strict=False):
            column.append(np.array(list(map(str.strip, texts)), TEXT))
    if not pieces[0]:
        raise InputError(f"{path} has a header and no rows below it")
    columns = [np.concatenate(pieces.pop(0)) for _ in names]
    kept = [place for place, name in enumerate(names) if name or (columns[place] != "").any()]
    return Cells(path, separator, [names[i] for i in kept], [columns[i] for i in kept], np.concatenate(lines))


def _refuse_totals(cells: Cells, known: Collection[str]) -> None:
    first = next(column for column in cells.columns if column[-1])
    if first[-1].lower() in map(str.lower, known):
        return
    if len(first) > 2 and _TOTAL.fullmatch(first[-1]) and np.count_nonzero(first == first[-1]) == 1:
        raise InputError(f"{cells.path}, row {cells.lines[-1]}: {first[-1]!r} looks like a row of totals; remove it")
