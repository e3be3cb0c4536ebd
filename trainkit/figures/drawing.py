"""This module has what all figures share: the way to matplotlib, the style, and turning a figure into a file."""

import contextlib
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

from trainkit.support.advice import advice
from trainkit.support.extras import import_extra
from trainkit.support.text import legible, shortened

PANEL_INCHES = 4.2, 3.2
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, and the viewer's fonts supply its letters
    "svg.image_inline": True,
    "svg.hashsalt": "trainkit",  # else the ids are random
}
_MOST_POINTS_AS_VECTORS = 200  # a longer line becomes a bitmap, whose size has a limit
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def matplotlib(submodule: str = "") -> Any:
    """Import matplotlib or one of its modules, or say how to install it."""
    return import_extra(f"matplotlib.{submodule}".rstrip("."), advice(python="history.plot()", command="trainkit plot"))


def styled() -> contextlib.AbstractContextManager[None]:
    """Return the context in which figures are made, where a name with dollar signs is no formula."""
    return matplotlib().rc_context(_STYLE)


def picture_of(figure: Any, file_format: str, **options: Any) -> bytes:
    """Return the figure as the contents of a file, such as a "png"."""
    picture = io.BytesIO()
    with styled():
        figure.savefig(picture, format=file_format, dpi=120, **options)
    return picture.getvalue()


def svg_element(draw: Callable[[Any], None], inches: tuple[float, float]) -> str:
    """Call `draw` on new axes, and return them as an <svg> element for an HTML page. matplotlib escapes the text."""
    with styled(), warnings.catch_warnings(action="ignore"):  # it would warn of each letter that its font lacks
        figure = matplotlib("figure").Figure(figsize=inches, layout="constrained")
        draw(axes := figure.add_subplot())
        for line in axes.lines:
            line.set_rasterized(len(line.get_xdata()) > _MOST_POINTS_AS_VECTORS)
        file = picture_of(figure, "svg", metadata=_NO_METADATA).decode()
    # Every figure numbers its groups from 1, and a page's ids must differ.
    return re.sub(r'<g id="[\w.]+"', "<g", file[file.index("<svg") :])


def lighten(axes: Any, grid: str = "both") -> None:
    """Give the axes a faint grid, and no frame above or to the right."""
    axes.grid(axis=grid, alpha=0.25)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def short_name(name: object, longest: int = 24) -> str:
    """Return a name as one short line."""
    return shortened(" ".join(legible(str(name)).split()), longest)
