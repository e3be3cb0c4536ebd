"""Tables as plain text."""

from collections.abc import Iterable, Sequence

from trainkit.errors import printable


def table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are aligned to the left, and the others to the right."""
    cells = [[printable(str(cell)).replace("\n", "\\n").replace("\t", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = ([f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in aligned)
