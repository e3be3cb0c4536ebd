"""Drawing runs for `trainkit plot` and `history.plot()`: their scores by epoch, and a confusion matrix."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, printable
from trainkit.run.state import RunState
from trainkit.support import files
from trainkit.support.advice import advice
from trainkit.support.arguments import is_real
from trainkit.support.extras import import_extra
from trainkit.support.notebooks import display, in_notebook, ipython_shell
from trainkit.support.notices import notify

FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
_STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "svg.fonttype": "none"}
_PANEL_INCHES = 4.2, 3.2
_MOST_CLASSES_WITH_COUNTS = 20
_MOST_CLASS_NAMES = 100
_WIDE_RANGE = 30  # a loss that spans more than this factor gets a logarithmic axis


class ConfusionMatrix(NamedTuple):
    """`counts[true, predicted]` is the number of samples of one class that the model took for another."""

    title: str
    classes: Sequence[str]
    counts: NDArray  # a row for each true class


def check_destination(path: Path) -> None:
    """Raise if a plot could not be written to `path`. Call it before any slow work."""
    _matplotlib()
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in {', '.join(FORMATS)}")


def write_plot(path: Path, runs: Mapping[str, RunState], confusion: ConfusionMatrix | None) -> None:
    """Draw a panel for each score, with a curve for each named run, and write it in the format of `path`'s suffix."""
    _write(_figure(runs, confusion, _matplotlib("figure").Figure), path)


def plot_history(state: RunState, path: Path | None) -> Any:
    """Draw one run's curves, write or show them as `History.plot` says, and return the figure."""
    if path is not None:
        check_destination(path)
    wants_window = path is None and not in_notebook()
    figure = _figure({"": state}, None, _matplotlib("pyplot").figure if wants_window else _matplotlib("figure").Figure)
    if path is not None:
        _write(figure, path)
    if in_notebook():
        _show_in_notebook(figure)
    elif wants_window and type(figure.canvas.manager) is _matplotlib("backend_bases").FigureManagerBase:
        notify("matplotlib has no window to show the plot in. To write it to a file, call history.plot('curves.png').")
    elif wants_window:
        _matplotlib("pyplot").show()
    return figure


def _show_in_notebook(figure: Any) -> None:
    """Show the figure now. If it is also this cell's value, it is not shown twice; a later cell can show it again."""
    shell, shown_in_cell = ipython_shell(), None

    def show() -> None:
        nonlocal shown_in_cell
        if shown_in_cell != shell.execution_count:
            shown_in_cell = shell.execution_count
            display({"image/png": base64.b64encode(_picture(figure, "png")).decode(), "text/plain": repr(figure)})

    figure._ipython_display_ = show
    show()


def _matplotlib(submodule: str = "") -> Any:
    return import_extra(f"matplotlib.{submodule}".rstrip("."), advice(python="history.plot()", command="trainkit plot"))


def _picture(figure: Any, file_format: str) -> bytes:
    picture = io.BytesIO()
    with _matplotlib().rc_context(_STYLE):
        figure.savefig(picture, format=file_format, dpi=120)
    return picture.getvalue()


def _lacks_letters(figure: Any) -> bool:
    font_manager, text = _matplotlib().font_manager, _matplotlib().text  # drawing the figure has imported both
    for label in figure.findobj(text.Text):
        font = font_manager.get_font(font_manager.findfont(label.get_fontproperties()))
        if not all(letter.isspace() or font.get_char_index(ord(letter)) for letter in label.get_text()):
            return True
    return False


def _write(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # it would warn of each letter that the font lacks
        picture = _picture(figure, path.suffix[1:].lower())
    if path.suffix.lower() != ".svg" and _lacks_letters(figure):
        notify("The font lacks some letters of the names. A .svg file leaves them to the viewer's fonts.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as file:
            file.write(picture)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _figure(runs: Mapping[str, RunState], confusion: ConfusionMatrix | None, new_figure: Callable[..., Any]) -> Any:
    numbers = (name for state in runs.values() for row in state.rows for name in row if is_real(row[name]))
    names = dict.fromkeys(str(name).removeprefix("val_") for name in numbers)
    scores = [name for name in names if name not in ("epoch", "step")]
    columns = 2 if len(scores) == 4 else min(len(scores), 3)
    rows = math.ceil(len(scores) / columns)
    width, height = _PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows + 0.25 * math.ceil((len(runs) + 2) / 4)
    side = min(max(3 + 0.35 * len(confusion.classes), 4.5), 13) if confusion else 0
    with _matplotlib().rc_context(_STYLE):
        figure = new_figure(figsize=(max(width, side), height + side), layout="constrained")
        top, bottom = figure.subfigures(2, height_ratios=[height, side]) if confusion else (figure, None)
        for place, score in enumerate(scores, start=1):
            _draw_curves(top.add_subplot(rows, columns, place), score, runs)
        _add_legend(top, runs)
        if confusion and bottom:
            _draw_confusion(bottom.add_subplot(), confusion)
    return figure


def _colour(place: int, count: int) -> Any:
    return f"C{place}" if count <= 10 else _matplotlib().colormaps["turbo"](place / count)


def _draw_curves(axes: Any, score: str, runs: Mapping[str, RunState]) -> None:
    drawn: list[float] = []
    for place, state in enumerate(runs.values()):
        colour, history = _colour(place, len(runs)), state.history()
        names = [name for name in (score, f"val_{score}") if name in history]
        for name in names:
            values = [value if is_real(value) and math.isfinite(value) else math.nan for value in history[name]]
            look = {"linestyle": "--", "linewidth": 1, "alpha": 0.7} if len(names) == 2 and name == score else {}
            axes.plot(range(1, len(values) + 1), values, color=colour, marker="." if len(values) < 4 else "", **look)
            if state.best and state.best["monitor"] == name:
                axes.plot(state.best["epoch"], state.best["score"], "o", color=colour, markeredgecolor="black")
            drawn += [value for value in values if not math.isnan(value)]
    ticker = _matplotlib("ticker")
    if score == "loss" and drawn and 0 < min(drawn) < max(drawn) / _WIDE_RANGE:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if max(drawn) < 1000 * min(drawn) else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set(title="learning rate" if score == "lr" else _label(score), xlabel="epoch")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _add_legend(figure: Any, runs: Mapping[str, RunState]) -> None:
    line = _matplotlib("lines").Line2D
    entries = [(line([], [], color=_colour(place, len(runs))), _label(name, 40)) for place, name in enumerate(runs)]
    entries = [(handle, name) for handle, name in entries if name]  # a history's one run has no name
    if any(str(name).startswith("val_") for state in runs.values() for row in state.rows for name in row):
        entries.append((line([], [], color="grey", linestyle="--"), "training (solid: validation)"))
    entries.append((line([], [], color="grey", linestyle="", marker="o", markeredgecolor="black"), "best epoch"))
    figure.legend(*zip(*entries, strict=True), loc="outside upper center", ncols=3, frameon=False)


def _draw_confusion(axes: Any, confusion: ConfusionMatrix) -> None:
    counts, size = confusion.counts, len(confusion.classes)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    # The square root keeps rare mistakes visible.
    scale = _matplotlib("colors").PowerNorm(0.5, 0, 1)
    image = axes.imshow(shares, cmap="Blues", norm=scale, interpolation="nearest")
    bar = axes.figure.colorbar(image, cax=axes.inset_axes([1.03, 0, 0.03, 1]), label="share of the true class")
    bar.set_ticks([0, 0.05, 0.25, 0.5, 1], labels=["0", "5%", "25%", "50%", "100%"])
    places = range(0, size, math.ceil(size / _MOST_CLASS_NAMES))
    names = [_label(confusion.classes[place]) for place in places]
    font = 9 if size <= 40 else 6
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if size <= 40 else {"rotation": 90}
    axes.set_xticks(places, names, fontsize=font, **(slant if max(map(len, names)) > 2 else {}))
    axes.set_yticks(places, names, fontsize=font)
    axes.set(title=printable(confusion.title), xlabel="predicted", ylabel="true")
    if size > _MOST_CLASSES_WITH_COUNTS:
        return
    for true, predicted in np.argwhere(counts):
        colour = "white" if shares[true, predicted] > 0.4 else "black"
        axes.text(predicted, true, counts[true, predicted], ha="center", va="center", color=colour, fontsize=8)


def _label(name: str, longest: int = 24) -> str:
    """Shorten a name for the picture by cutting out its middle, as long names often differ at their ends."""
    text = " ".join(printable(str(name)).split())
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
