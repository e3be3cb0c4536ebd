"""This module lays out the picture of `trainkit plot` and `history.plot()`, and writes or shows it."""

import base64
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainkit.errors import InputError
from trainkit.figures.confusion import ConfusionMatrix, draw_confusion
from trainkit.figures.curves import add_legend, draw_curves, score_names
from trainkit.figures.drawing import PANEL_INCHES, matplotlib, picture_of, styled
from trainkit.run.state import RunState
from trainkit.support import files
from trainkit.support.notebooks import display, in_notebook, ipython_shell
from trainkit.support.notices import notify

FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"


def check_destination(path: Path) -> None:
    """Raise if a plot could not be written to `path`. Call it before any slow work."""
    matplotlib()
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {', '.join(FORMATS)}")


def write_plot(path: Path, runs: Mapping[str, RunState], confusion: ConfusionMatrix | None) -> None:
    """Draw a panel for each score, with a curve for each named run, and write it in the format of `path`'s suffix."""
    _write(_figure(runs, confusion, matplotlib("figure").Figure), path)


def plot_history(state: RunState, path: Path | None) -> Any:
    """Draw one run's curves, write or show them as `History.plot` says, and return the figure."""
    if path is not None:
        check_destination(path)
    wants_window = path is None and not in_notebook()
    figure = _figure({"": state}, None, matplotlib("pyplot").figure if wants_window else matplotlib("figure").Figure)
    if path is not None:
        _write(figure, path)
    if in_notebook():
        _show_in_notebook(figure)
    elif wants_window and type(figure.canvas.manager) is matplotlib("backend_bases").FigureManagerBase:
        notify("matplotlib has no window to show the plot in. To write it to a file, call history.plot('curves.png').")
    elif wants_window:
        matplotlib("pyplot").show()
    return figure


def _show_in_notebook(figure: Any) -> None:
    """Show the figure now. If it is also this cell's value, it is not shown twice; a later cell can show it again."""
    shell, shown_in_cell = ipython_shell(), None

    def show() -> None:
        nonlocal shown_in_cell
        if shown_in_cell != shell.execution_count:
            shown_in_cell = shell.execution_count
            display({"image/png": base64.b64encode(picture_of(figure, "png")).decode(), "text/plain": repr(figure)})

    figure._ipython_display_ = show
    show()


def _lacks_letters(figure: Any) -> bool:
    font_manager, text = matplotlib().font_manager, matplotlib().text  # drawing the figure has imported both
    for label in figure.findobj(text.Text):
        font = font_manager.get_font(font_manager.findfont(label.get_fontproperties()))
        if not all(letter.isspace() or font.get_char_index(ord(letter)) for letter in label.get_text()):
            return True
    return False


def _write(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # it would warn of each letter that the font lacks
        picture = picture_of(figure, path.suffix[1:].lower())
    if path.suffix.lower() != ".svg" and _lacks_letters(figure):
        notify("The font lacks some letters of the names. A .svg file leaves them to the viewer's fonts.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as file:
            file.write(picture)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _figure(runs: Mapping[str, RunState], confusion: ConfusionMatrix | None, new_figure: Callable[..., Any]) -> Any:
    scores = score_names(runs)
    columns = 2 if len(scores) == 4 else min(len(scores), 3)
    rows = math.ceil(len(scores) / columns)
    width, height = PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows + 0.25 * math.ceil((len(runs) + 2) / 4)
    side = min(max(3 + 0.35 * len(confusion.classes), 4.5), 13) if confusion else 0
    with styled():
        figure = new_figure(figsize=(max(width, side), height + side), layout="constrained")
        top, bottom = figure.subfigures(2, height_ratios=[height, side]) if confusion else (figure, None)
        for place, score in enumerate(scores, start=1):
            draw_curves(top.add_subplot(rows, columns, place), score, runs)
        add_legend(top, runs)
        if confusion and bottom:
            draw_confusion(bottom.add_subplot(), confusion)
    return figure
