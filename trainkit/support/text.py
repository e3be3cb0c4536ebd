"""This module formats text for terminals, notebooks and spreadsheets."""

import html
import re
from collections.abc import Iterable, Sequence
from unicodedata import combining, east_asian_width

from trainkit.errors import one_line, printable

NOT_MATH = "tex2jax_ignore mathjax_ignore"
"""These HTML classes keep a notebook from typesetting the text between two dollar signs."""
_UNSHOWN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    """Spell out control codes, and the marks that reverse the text after them, for a page or a figure.

    Unlike `printable`, this keeps the joiners and the spaces that Persian, Japanese and other scripts are written with.
    """
    return _UNSHOWN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, longest: int) -> str:
    """Cut the middle out of a text that is too long, as long names often differ at their ends."""
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def format_score(name: str, value: object) -> str:
    """Return a score's value with as many digits as are worth reading."""
    if not isinstance(value, float):
        return str(value)
    is_ordinary = 0.01 <= abs(value) < 1000 and "scale" not in name and name != "lr"
    return f"{value:.4f}" if is_ordinary else f"{value:.5g}"


def table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Lay out a table as plain text. The first `left` columns are aligned to the left, and the others to the right."""
    cells = [[printable(str(cell)).replace("\n", "\\n").replace("\t", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]

    def aligned(place: int, cell: str) -> str:
        gap = " " * (widths[place] - width_of(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(aligned(*item) for item in enumerate(row)).rstrip() for row in cells)


def html_table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1, note: str = "") -> str:
    """Lay out a table as `table` does, but in HTML, with the lines of `note` below it. All text is escaped."""

    def escaped(text: object) -> str:
        return html.escape(printable(str(text)))

    def row_of(tag: str, cells: Sequence[object]) -> str:
        styles = (f"text-align: {'left' if place < left else 'right'}; white-space: pre" for place in range(len(cells)))
        parts = (f'<{tag} style="{style}">{escaped(cell)}</{tag}>' for style, cell in zip(styles, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(row_of("td", row) for row in rows)
    whole = f"<table><thead>{row_of('th', header)}</thead>\n<tbody>{body}</tbody></table>"
    if note:
        whole += f'<p style="white-space: pre-wrap; font-family: monospace">{escaped(note)}</p>'
    return f'<div class="{NOT_MATH}">{whole}</div>'


def width_of(text: str) -> int:
    """Return the places that `text` takes on a terminal, where a Chinese character takes two."""
    return sum(2 if east_asian_width(char) in ("W", "F") else 1 for char in text if not combining(char))


def spreadsheet_text(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet does not take for a formula, on one line of printable text."""
    text = one_line(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9.]+(e[-+]?[0-9]+)?", text)
    return f"'{text}" if is_formula else text
