"""Many programs write a TSV file with no quoting at all. This module tells such quotes from those of CSV's rules."""

import re
from pathlib import Path

from trainkit.support.notices import warn

_LINE = re.compile(rb"[^\r\n]+")
_CELL_THAT_OPENS_A_QUOTE = re.compile(rb'(?<![^\t\r\n]) *+"[^\t\r\n]*+')
_WELL_QUOTED = re.compile(rb' *"(?:[^"]++|"")*+"')
_QUOTED_CELL_OR_LINE = re.compile(rb"%b(?![^\r\n])|[^\r\n]+" % _WELL_QUOTED.pattern)


def has_a_row_on_each_line(content: bytes) -> bool:
    """Say whether all lines have equally many tabs, which leaves no room for a quoted tab or line break."""
    counts = {line[0].count(b"\t") for line in _LINE.finditer(content) if not line[0].isspace()}
    return len(counts) == 1 and counts != {0}


def with_stray_quotes_escaped(content: bytes) -> bytes:
    """Quote each cell of a TSV file that starts with a quote and does not follow CSV's rules, so that it keeps it."""
    return _CELL_THAT_OPENS_A_QUOTE.sub(_quoted, content)


def as_one_column(content: bytes, path: Path) -> bytes:
    """Quote each line of a file of texts, unless it is quoted already. Commas, tabs and stray quotes then stay text."""
    if path.suffix.lower() != ".csv":  # there, two stray quotes are as likely as a quoted line break
        cells = _QUOTED_CELL_OR_LINE.finditer(content)
        if joined := next((cell for cell in cells if b"\n" in cell[0]), None):
            first, last = (content.count(b"\n", 0, place) + 1 for place in joined.span())
            warn(f"{path}: rows {first} to {last} are between quotes, so they are read as one text, as any such are.")
    return _QUOTED_CELL_OR_LINE.sub(_quoted, content)


def _quoted(cell: re.Match[bytes]) -> bytes:
    return cell[0] if _WELL_QUOTED.fullmatch(cell[0]) else b'"' + cell[0].replace(b'"', b'""') + b'"'
