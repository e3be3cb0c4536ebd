"""This module reads a CSV or TSV file into columns of text. It finds the separator and header, and `csv` parses."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables import quotes
from trainkit.data.kinds.tables.header import (
    Row,
    check_names,
    count_matches,
    has_row_names,
    header_place,
    loose_name,
    tidy,
)
from trainkit.errors import InputError, brief, lines, listing, suggestion
from trainkit.support.advice import advice
from trainkit.support.decoding import decode
from trainkit.support.notices import notify, warn

SUFFIXES = ".csv", ".tsv", ".tab", ".txt", ".data"
TEXT = np.dtypes.StringDType()

_SEPARATORS = "\t;,|"  # a tie goes to the first: decimal commas split the rows of a semicolon file evenly too
_STATED_SEPARATOR = re.compile(rb'"?sep=([\t;,|])"?[\r\n]')
_QUOTED_NAMES_BETWEEN_SPACES = re.compile(rb'"[^"\r\n]*"( "[^"\r\n]*")++[\r\n]')  # the default of R's write.table
_ROWS_TO_LOOK_AT = 200
_ROWS_PER_PIECE = 512
_LONGEST_CELL = 10_000_000
_WORDS_TO_SHOW = 4
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z]{0,20}+[^\0-\x7f](?:\w|[^\0-\x7f]){0,20}")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """This is a table as text: the name of each column, and an array of strings for it."""

    path: Path | str  # or what messages call a DataFrame
    separator: str
    names: list[str]  # "" where the header has none
    columns: list[NDArray]
    lines: NDArray  # of each row in the file, from 1
    typed: frozenset[str] = frozenset()  # columns that held numbers and not text, so their decimal mark is a point

    def place_of(self, name: str) -> int | None:
        """Return the index of the column `name`, or None. Letter case and spacing count only to tell two apart."""
        places = [place for place, own in enumerate(self.names) if own == name]
        places = places or [place for place, own in enumerate(self.names) if loose_name(own) == loose_name(name)]
        if len(places) > 1:
            raise InputError(f"{self.path} has {len(places)} columns named {brief(name)}; give each a name of its own")
        return places[0] if places else None

    def name_of(self, given: str, role: str) -> str:
        """Return the header's spelling of the column `given`. If there is none, the error gives its `role`."""
        if (place := self.place_of(given)) is None:
            raise InputError(f"{self.path} has no column {brief(given)}, {role}. {suggestion(given, self.names)}")
        return self.names[place]

    def refuse_unknown(self, roles: dict[str, str]) -> None:
        """Name all the columns among these that the table lacks, each with its role."""
        unknown = [name for name in roles if self.place_of(name) is None]
        if len(unknown) > 1:
            lacked = (f"  {brief(name)}, {roles[name]}. {suggestion(name, self.names)}" for name in unknown)
            raise InputError(lines(f"{self.path} has no column", *lacked))
        for name in unknown:
            self.name_of(name, roles[name])

    def __getitem__(self, name: str) -> NDArray:
        return self.columns[self.names.index(self.name_of(name, "which the model takes"))]

    def only(self, rows: NDArray) -> "Cells":
        """Return the table with only these rows, which are a mask or indices."""
        return replace(self, columns=[column[rows] for column in self.columns], lines=self.lines[rows])

    def at_lines(self, lines: NDArray) -> "Cells":
        """Return the table with only the rows on these lines of its file."""
        return self if len(lines) == len(self.lines) else self.only(np.isin(self.lines, lines))

    def with_column(self, name: str, texts: NDArray) -> "Cells":
        """Return the table with other text in one column."""
        replaced = self.place_of(name)
        return replace(self, columns=[texts if place == replaced else own for place, own in enumerate(self.columns)])

    def renamed(self, names: list[str]) -> "Cells":
        """Return the table with these names for its columns."""
        typed = frozenset(new for old, new in zip(self.names, names, strict=True) if old in self.typed)
        return replace(self, names=names, typed=typed)

    def without_empty_end(self) -> "Cells":
        """Return the table without the empty columns that separators at the ends of the lines make."""
        width = max((place + 1 for place, column in enumerate(self.columns) if (column != "").any()), default=0)
        return replace(self, names=self.names[:width], columns=self.columns[:width])

    def mark_of_categories(self, shown: str | None) -> str:
        """Return the decimal mark of numbers among categories, or "". `shown` is that of the other columns."""
        return shown or ("." if self.separator == "," else "")

    def fault(self, name: str, row: int, problem: str) -> InputError:
        """Return an error that names the file, row, column and value of a cell, and ends with `problem`."""
        return InputError(
            f"{self.path}, row {self.lines[row]}, column {brief(name)}: {brief(self[name][row])} {problem}"
        )


@contextlib.contextmanager
def _taking_long_cells() -> Iterator[None]:
    """Raise the csv module's limit on a cell for a while. It is too low for a document, and holds for the process."""
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_taking_long_cells()
def read_cells(
    path: Path,
    expected: Collection[str] = (),
    known: Collection[str] = (),
    encoding: str | None = None,
    header: bool | None = None,
    to_predict: bool = False,
    text: str | None = None,
) -> Cells:
    """Read a CSV or TSV file into columns of text.

    `expected` are names that the header should have. `known` are categories, which are never taken for the label of
    a row of totals. `encoding` is the file's if it is not Unicode. `header` says whether the file has one, if that is
    known. A file `to_predict` keeps its empty rows. `text` names a column of free text, which may be the only one.
    """
    try:
        content = path.read_bytes().removesuffix(b"\x1a")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    content = _text_of(content, path, encoding).encode()
    content, separator = _with_separator(content, path, () if header is False else expected, text)
    top = _top_rows(content, separator, path)
    start = top.pop(0)[0] if _STATED_SEPARATOR.match(content) else 0
    if header is not False and top:
        is_quoted = bool(re.match(rb'"[^\r\n]*[\r\n]+"', content))
        if has_row_names(top, expected, is_quoted, separator):
            notify(f"{path}: the header is one name short, so each row's first field is taken for its name, as in R.")
            top[0][1].insert(0, "")
    below = itertools.dropwhile(lambda row: row[0] <= start, _rows(content, separator, path))
    return _cells_below_header(top, below, separator, path, expected, known, header, to_predict, text)[0]


def cells_of_rows(
    rows: Callable[[], Iterator[Row]],
    path: Path,
    expected: Collection[str],
    known: Collection[str],
    header: bool | None,
    to_predict: bool,
) -> tuple[Cells, list[int]]:
    """Do as `read_cells` for rows that are split into cells already. Also return each column's place in the rows."""
    top = list(itertools.islice(filter(_is_filled, rows()), _ROWS_TO_LOOK_AT))
    return _cells_below_header(top, rows(), ",", path, expected, known, header, to_predict)


def _cells_below_header(
    top: list[Row],
    rows: Iterator[Row],
    separator: str,
    path: Path,
    expected: Collection[str],
    known: Collection[str],
    header: bool | None,
    to_predict: bool,
    text: str | None = None,
) -> tuple[Cells, list[int]]:
    """Find the header among the `top` rows, and return the rows below it with the places of the columns in use."""
    if not top:
        raise InputError(f"{path} is empty")
    if header is False:
        start, names = 0, [str(place + 1) for place in range(len(top[0][1]))]
    else:
        place = header_place(top, expected)
        if titles := [line for line, _ in top[:place]]:
            notify(f"{path}: the header is row {top[place][0]}; left out what is above it, in row {listing(titles)}.")
        if header is None:
            check_names(top[place:], path, expected)
        start, names = top[place]
    below = itertools.dropwhile(lambda row: row[0] <= start, rows)
    rows = _padding_empty(below, len(names), path) if to_predict else filter(_is_filled, below)
    cells = _gather_columns(rows, names, separator, path, has_header=header is not False)
    places = [place for place, name in enumerate(cells.names) if name or (cells.columns[place] != "").any()]
    cells = replace(cells, names=[cells.names[i] for i in places], columns=[cells.columns[i] for i in places])
    if text is None:  # a review may well be the one word "Average"
        _refuse_totals(cells, known)
    return cells, places


def _text_of(content: bytes, path: Path, encoding: str | None) -> str:
    """Decode the file. Refuse it if it is damaged, and show the user a sample if it is not Unicode."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text; save it as CSV, or end its name in .xlsx")
    decoded = decode(content, encoding)
    text = decoded.text
    setting = advice(
        python="tk.data.read_table(path, encoding=...)",
        command="data.encoding, or with --encoding for predict and evaluate",
        init="--encoding",
    )
    remedy = f"Save it as UTF-8, or name its encoding with {setting}"
    if decoded.damaged_line:
        problem = f"does not fit the encoding {encoding}" if encoding else "is in another or in mixed encodings"
        raise InputError(f"{path}, row {decoded.damaged_line}: the text is damaged or {problem}. {remedy}")
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, row {row}: zero bytes, as in UTF-16 with no byte-order mark. {remedy}")
    if not decoded.is_unicode and not text.isascii():
        words = dict.fromkeys(found[0] for found in itertools.islice(_WORD_BEYOND_ASCII.finditer(text), 1000))
        samples = ", ".join(map(brief, list(words)[:_WORDS_TO_SHOW]))
        (notify if encoding else warn)(
            f"{path} is not Unicode, and was read as {encoding or decoded.encoding}, which gives {samples}. "
            f"Is that wrong? {remedy}."
        )
    return text


def _rows(content: bytes, separator: str, path: Path) -> Iterator[Row]:
    """Yield each row, with the number of the line that it starts on."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {line}: {error}. Look for a quote that is not closed or doubled") from None


def _is_filled(row: Row) -> bool:
    return bool("".join(row[1]).strip())


def _top_rows(content: bytes, separator: str, path: Path) -> list[Row]:
    return list(itertools.islice(filter(_is_filled, _rows(content, separator, path)), _ROWS_TO_LOOK_AT))


def _padding_empty(rows: Iterator[Row], width: int, path: Path) -> Iterator[Row]:
    """Yield the rows, and give those with no values all their fields.

    A line with no separator is a row only in a table of one column, and a blank one only if more rows follow it.
    """
    empty: list[int] = []
    blank: list[int] = []
    for line, row in rows:
        is_filled = _is_filled((line, row))
        if not is_filled and (len(row) > 1 or width == 1):
            blank.append(line)
        if row:
            yield from ((number, [""] * width) for number in blank)
            empty += blank
            blank = []
        if is_filled:
            yield line, row
    if empty:
        notify(f"{path}: row {listing(empty)} is empty, and is predicted with every value missing.")


def _with_separator(content: bytes, path: Path, expected: Collection[str], text: str | None) -> tuple[bytes, str]:
    """Return the file with its separator. Quotes that cannot be quoting are escaped, so that they stay text."""
    first_line = re.split(rb"[\r\n]", content[:4096], maxsplit=1)[0]
    is_named_tsv = path.suffix.lower() in (".tsv", ".tab")
    if text is not None:
        has_one_name = loose_name(first_line.decode(errors="replace")) == loose_name(text)
        if has_one_name or (is_named_tsv and not expected and b"\t" not in content):
            return quotes.as_one_column(content, path), "\t"
    is_tsv = is_named_tsv or not re.search(rb"[,;|]", first_line)
    if is_tsv and b'"' in content and quotes.has_a_row_on_each_line(content):
        content = quotes.with_stray_quotes_escaped(content)
    return content, _separator(content, path, expected)


def _separator(content: bytes, path: Path, expected: Collection[str]) -> str:
    """Return the separator that the file states, or else the one that gives the expected names and even rows."""
    if stated := _STATED_SEPARATOR.match(content):
        return stated[1].decode()
    if _QUOTED_NAMES_BETWEEN_SPACES.match(content):
        return " "

    def merit(separator: str) -> tuple[int, int]:
        rows = []
        with contextlib.suppress(InputError):
            for _, row in itertools.islice(filter(_is_filled, _rows(content, separator, path)), _ROWS_TO_LOOK_AT):
                rows.append(row)
        even_rows = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        return max((count_matches(row, expected) for row in rows), default=0), even_rows

    return max(_SEPARATORS, key=merit)


def _gather_columns(rows: Iterator[Row], header: list[str], separator: str, path: Path, has_header: bool) -> Cells:
    """Collect the rows below the header into columns, a piece at a time to save memory."""
    names, width = list(map(tidy, header)), len(header)
    needed = max(place + 1 for place, name in enumerate(names) if name)
    model = "the header" if has_header else "the first row"
    pieces: list[list[NDArray]] = [[] for _ in names]
    lines = []
    while piece := list(itertools.islice(rows, _ROWS_PER_PIECE)):
        for line, row in piece:
            if len(row) != width:
                if len(row) < needed or "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {line}: {model} has {needed} fields and this row {len(row)}: {brief(row)}. "
                        f"Quote values that hold {separator!r}, keep the separators of empty ones, and remove notes"
                    )
                row[:] = (row + [""] * width)[:width]
        if has_header:  # which may be repeated, where files were joined
            piece = [item for item in piece if item[1][-1] != header[-1] or list(map(tidy, item[1])) != names]
        lines.append(np.array([line for line, _ in piece], np.int64))
        for column, texts in zip(pieces, zip(*(row for _, row in piece), strict=True), strict=False):
            column.append(np.array(list(map(str.strip, texts)), TEXT))
    if not pieces[0]:
        raise InputError(f"{path} has a header and no rows below it")
    columns = [np.concatenate(pieces.pop(0)) for _ in names]
    return Cells(path, separator, names, columns, np.concatenate(lines))


def _refuse_totals(cells: Cells, known: Collection[str]) -> None:
    first = next((column for column in cells.columns if column[-1]), None)
    if first is None or first[-1].lower() in map(str.lower, known):
        return
    if len(first) > 2 and _TOTAL.fullmatch(first[-1]) and np.count_nonzero(first == first[-1]) == 1:
        raise InputError(f"{cells.path}, row {cells.lines[-1]}: {first[-1]!r} looks like a row of totals; remove it")
