"""This module formats text for terminals and spreadsheets."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import combining, east_asian_width

from trainkit.errors import printable


def table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Lay out a table as plain text. The first `left` columns are aligned to the left, and the others to the right."""
    cells = [[printable(str(cell)).replace("\n", "\\n").replace("\t", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def aligned(place: int, cell: str) -> str:
        gap = " " * (widths[place] - _width(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(aligned(*item) for item in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    """Return the places that `text` takes on a terminal, where a Chinese character takes two."""
    return sum(2 if east_asian_width(char) in ("W", "F") else 1 for char in text if not combining(char))


def spreadsheet_text(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet does not take for a formula, on one line of printable text."""
    text = printable(text).replace("\n", "\\n").replace("\t", "\\t")
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9.]+(e[-+]?[0-9]+)?", text)
    return f"'{text}" if is_formula else text
