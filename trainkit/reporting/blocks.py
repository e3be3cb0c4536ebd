"""A page is plain data: sections, which hold blocks. page.html has a macro for each block, and escapes all text."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from markupsafe import Markup

from trainkit.figures.drawing import PANEL_INCHES, svg_element

_POINTS_IN_AN_INCH = 72
_MOST_CELLS = 12_000


class Paragraph(NamedTuple):
    """This is ordinary text."""

    text: str


class Notice(NamedTuple):
    """This text stands out. It warns, or says why a part could not be made."""

    text: str


class Code(NamedTuple):
    """This text keeps its lines and spaces."""

    text: str


class Facts(NamedTuple):
    """This is a list of names, each with its value."""

    pairs: Sequence[tuple[str, str]]


class Table(NamedTuple):
    """The first `left` columns hold text, and the others numbers. The row `marked` stands out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    marked: int | None = None

    @property
    def rows_that_fit(self) -> Sequence[Sequence[str]]:
        """These are the first rows, as many as keep the page small."""
        return self.rows[: _MOST_CELLS // len(self.header)]


class Figure(NamedTuple):
    """This is a chart, which `draw` puts on the axes that it is given."""

    description: str
    draw: Callable[[Any], None]
    inches: tuple[float, float] = PANEL_INCHES

    def svg(self) -> Markup:
        """Draw the chart as an element of the page."""
        return Markup(svg_element(self.draw, self.inches))

    @property
    def least_width(self) -> int:
        """A screen with fewer pixels than this scrolls the chart, since its text would get too small."""
        return round(0.9 * self.inches[0] * _POINTS_IN_AN_INCH)


class Figures(NamedTuple):
    """These charts stand side by side where there is room."""

    figures: Sequence[Figure]


class Legend(NamedTuple):
    """This gives the name that each colour, as #rrggbb, stands for."""

    entries: Sequence[tuple[str, str]]


class Picture(NamedTuple):
    """This is a small image, as a data: URL."""

    url: str
    caption: str


class Card(NamedTuple):
    """This shows one sample as the pictures, the sentence or the values that it is, with what the model made of it."""

    name: str
    verdict: Sequence[tuple[str, str]]
    pictures: Sequence[Picture] = ()
    sentence: str | None = None
    values: Sequence[tuple[str, str]] = ()


class Cards(NamedTuple):
    """These samples stand side by side where there is room."""

    cards: Sequence[Card]


class Folded(NamedTuple):
    """This block stays hidden until its summary is clicked."""

    summary: str
    block: Table | Code


Block: TypeAlias = Paragraph | Notice | Code | Facts | Table | Figures | Legend | Cards | Folded


class Section(NamedTuple):
    """A section has a heading, which the page's contents lead to."""

    title: str
    blocks: Sequence[Block]
    is_narrow: bool = False  # so that two may share the width of a large screen


class Page(NamedTuple):
    """This is a whole report. The `opening` stands between its title and its contents."""

    title: str
    opening: Sequence[Block]
    sections: Sequence[Section]


def number(value: Any) -> str:
    """Write a value for a table's cell, with a dash for one that is missing or undefined."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "\N{EN DASH}"
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if 999.95 <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 100_000 else f"{value:,.1f}"
    return f"{value:#.4g}" if value else "0"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, which gets an s unless there is one."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Write a share, and never round one that is not certain to 0% or 100%."""
    if 0.999 < share < 1:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def sentence(message: object) -> str:
    """Return an error's message with a full stop, to follow a colon."""
    return f"{str(message).rstrip('.')}."
