"""Tables as plain text."""

import re
from collections.abc import Iterable, Sequence

from trainkit.errors import printable


def table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are aligned to the left, and the others to the right."""
    cells = [[printable(str(cell)).replace("\n", "\\n").replace("\t", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = ([f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet does not take for a formula, on one line and with no control codes."""
    text = printable(text).replace("\n", "\\n").replace("\t", "\\t")
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9.]+(e[-+]?[0-9]+)?", text)
    return f"'{text}" if is_formula else text
