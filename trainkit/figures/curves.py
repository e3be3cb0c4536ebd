"""These figures show the scores of runs by epoch."""

import math
from collections.abc import Mapping
from typing import Any

from trainkit.figures.drawing import lighten, matplotlib, short_name
from trainkit.run.state import RunState
from trainkit.support.arguments import is_real

_WIDE_RANGE = 30  # a loss that spans more than this factor gets a logarithmic axis


def score_names(runs: Mapping[str, RunState]) -> list[str]:
    """Return the scores that get a panel. One name stands for both training and validation."""
    numbers = (name for state in runs.values() for row in state.rows for name in row if is_real(row[name]))
    names = dict.fromkeys(str(name).removeprefix("val_") for name in numbers)
    return [name for name in names if name not in ("epoch", "step")]


def run_colour(place: int, count: int) -> str:
    """Return the colour of one of `count` runs, as #rrggbb."""
    return matplotlib("colors").to_hex(f"C{place}" if count <= 10 else matplotlib().colormaps["turbo"](place / count))


def draw_curves(axes: Any, score: str, runs: Mapping[str, RunState]) -> None:
    """Draw one score by epoch for each run, with training dashed, validation solid and a dot at the best epoch."""
    drawn: list[float] = []
    histories = [state.history() for state in runs.values()]
    is_validated = any(f"val_{score}" in history for history in histories)
    for place, (state, history) in enumerate(zip(runs.values(), histories, strict=True)):
        colour = run_colour(place, len(runs))
        names = [name for name in (score, f"val_{score}") if name in history]
        for name in names:
            values = [value if is_real(value) and math.isfinite(value) else math.nan for value in history[name]]
            look = {"linestyle": "--", "linewidth": 1, "alpha": 0.7} if is_validated and name == score else {}
            axes.plot(range(1, len(values) + 1), values, color=colour, marker="." if len(values) < 4 else "", **look)
            if state.best and state.best["monitor"] == name:
                axes.plot(state.best["epoch"], state.best["score"], "o", color=colour, markeredgecolor="black")
            drawn += [value for value in values if not math.isnan(value)]
    ticker = matplotlib("ticker")
    if score == "loss" and drawn and 0 < min(drawn) < max(drawn) / _WIDE_RANGE:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if max(drawn) < 1000 * min(drawn) else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set(title="learning rate" if score == "lr" else short_name(score), xlabel="epoch")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    lighten(axes)


def add_legend(figure: Any, runs: Mapping[str, RunState]) -> None:
    """Name the runs and the kinds of line above the panels."""
    line = matplotlib("lines").Line2D
    entries = [
        (line([], [], color=run_colour(place, len(runs))), short_name(name, 40)) for place, name in enumerate(runs)
    ]
    entries = [(handle, name) for handle, name in entries if name]  # a history's one run has no name
    if any(str(name).startswith("val_") for state in runs.values() for row in state.rows for name in row):
        entries.append((line([], [], color="grey", linestyle="--"), "training (solid: validation)"))
    entries.append((line([], [], color="grey", linestyle="", marker="o", markeredgecolor="black"), "best epoch"))
    figure.legend(*zip(*entries, strict=True), loc="outside upper center", ncols=3, frameon=False)
